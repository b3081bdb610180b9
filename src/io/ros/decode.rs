//! Decodes the messages of a bag, in the encoding of ROS 2 or ROS 1.

use std::{fmt, marker::PhantomData};

use anyhow::{Result, anyhow, bail};
use byteorder::{BigEndian, LittleEndian};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, SeqAccess, Visitor},
};

use super::{definitions::is_livox, messages::*};
use crate::{
    cloud::{Cloud, Datatype, Field, Layout, StampedCloud},
    io::packed::Packed,
    pipeline::Transform,
};

const MAX_TRANSFORMS: usize = 1 << 16;

/// Decodes a `PointCloud2` or a Livox `CustomMsg`. `kind` is the name of the message type.
pub fn decode_cloud(kind: &str, encoding: &str, message: &[u8]) -> Result<StampedCloud> {
    if is_livox(kind) {
        return livox_cloud(decode_stamped(encoding, message)?);
    }
    let message: PointCloud2 = decode_stamped(encoding, message)?;
    let PointCloud2 { header, height, width, point_step, row_step, .. } = message;
    let field = |PointField { name, offset, datatype, count }| {
        datatype.try_into().map(|datatype| Field { name, offset, datatype, count })
    };
    let fields = message.fields.0.into_iter().map(field).collect::<Result<_, _>>()?;
    let is_bigendian = message.is_bigendian != 0;
    let layout = Layout { width, height, fields, point_step, row_step, is_bigendian };
    let cloud = Cloud::new(layout, message.data.into())?;
    Ok(StampedCloud { header, is_dense: message.is_dense != 0, cloud })
}

fn livox_cloud(LivoxCustomMsg { header, points, .. }: LivoxCustomMsg) -> Result<StampedCloud> {
    let floats = ["x", "y", "z"].map(|name| (name, Datatype::Float32, 1));
    let bytes = ["reflectivity", "tag", "line"].map(|name| (name, Datatype::Uint8, 1));
    let fields = floats.into_iter().chain([("offset_time", Datatype::Uint32, 1)]).chain(bytes);
    let layout = Layout { point_step: 20, ..Layout::packed(points.0.len() as u32, 1, fields) };
    let record = |LivoxPoint { offset_time, xyz, reflectivity, tag, line }| {
        let [x, y, z] = xyz.map(f32::to_le_bytes);
        [x, y, z, offset_time.to_le_bytes(), [reflectivity, tag, line, 0]]
    };
    let records: Vec<_> = points.0.into_iter().map(record).collect();
    let cloud = Cloud::new(layout, records.into_flattened().into_flattened())?;
    Ok(StampedCloud { header, is_dense: false, cloud })
}

/// Decodes the transforms in a `TFMessage`.
pub fn decode_transforms(encoding: &str, message: &[u8]) -> Result<Vec<Transform>> {
    fn stamped<Seq>(all: AtMost<TransformStamped<Seq>, MAX_TRANSFORMS>) -> Vec<Transform> {
        let convert = |it: TransformStamped<Seq>| {
            Transform::from_message(it.header, it.child_frame_id, it.translation, it.rotation)
        };
        all.0.into_iter().map(convert).collect()
    }
    match encoding {
        "ros1" => decode(encoding, message).map(stamped::<u32>),
        _ => decode(encoding, message).map(stamped::<()>),
    }
}

/// Decodes the pose in a `nav_msgs/Odometry`.
pub fn decode_odometry(encoding: &str, message: &[u8]) -> Result<Transform> {
    let it: OdometryPose = decode_stamped(encoding, message)?;
    Ok(Transform::from_message(it.header, it.child_frame_id, it.position, it.orientation))
}

/// Decodes a message that starts with a header. In ROS 1, the header's sequence number is skipped.
fn decode_stamped<'a, T: Deserialize<'a>>(encoding: &str, message: &'a [u8]) -> Result<T> {
    let skipped = if encoding == "ros1" { size_of::<u32>() } else { 0 };
    decode(encoding, message.get(skipped..).unwrap_or_default())
}

/// `encoding` is the bag's name for the format: `cdr` or `ros1`.
fn decode<'a, T: Deserialize<'a>>(encoding: &str, message: &'a [u8]) -> Result<T> {
    let damaged = |why: &dyn fmt::Display| anyhow!("the message is cut short or damaged ({why})");
    let decoded = match (encoding, message) {
        ("ros1", _) => return Packed(message).read().map_err(|why| damaged(&why)),
        ("cdr", [0, 0, _, _, body @ ..]) => cdr_encoding::from_bytes::<T, BigEndian>(body),
        ("cdr", [0, 1, _, _, body @ ..]) => cdr_encoding::from_bytes::<T, LittleEndian>(body),
        ("cdr", _) => bail!("the message does not start with a plain CDR header"),
        _ => bail!("the message is encoded as {encoding:?}; only cdr and ros1 are supported"),
    };
    Ok(decoded.map_err(|why| damaged(&why))?.0)
}

/// A list whose deserialization fails as soon as it has more than `LIMIT` items.
#[derive(Serialize)]
pub struct AtMost<T, const LIMIT: usize>(pub Vec<T>);

impl<'a, T: Deserialize<'a>, const LIMIT: usize> Deserialize<'a> for AtMost<T, LIMIT> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'a, T: Deserialize<'a>, const LIMIT: usize> Visitor<'a> for AtMost<T, LIMIT> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element_seed(PhantomData)? {
            if self.0.len() == LIMIT {
                return Err(Error::custom(format!("a list in it is past the limit of {LIMIT}")));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}
