//! Messages from a bag, in ROS 2's encoding or ROS 1's.

use std::{fmt, marker::PhantomData, time::Duration};

use byteorder::{BigEndian, LittleEndian};
use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor},
};

use super::definitions::is_livox;
use crate::{
    Transform,
    cloud::{Cloud, Datatype, Field, Header, Layout, MOST_FIELDS, MOST_POINTS, StampedCloud},
    io::{Failure, packed::Packed},
};

const MAX_TRANSFORMS: usize = 1 << 16;

#[derive(Deserialize)]
struct PointCloud2<'a> {
    header: Header,
    height: u32,
    width: u32,
    fields: AtMost<(String, u32, u8, u32), MOST_FIELDS>,
    is_bigendian: u8,
    point_step: u32,
    row_step: u32,
    data: &'a [u8],
    is_dense: u8,
}

#[derive(Deserialize)]
struct LivoxMessage {
    header: Header,
    _timebase_count_and_id: (u64, u32, [u8; 4]),
    /// A time, a position, and then reflectivity, tag and line.
    points: AtMost<(u32, [f32; 3], [u8; 3]), MOST_POINTS>,
}

/// `Prefix` is what an encoding has before each header.
type TfMessage<Prefix> = AtMost<(Prefix, Header, String, [f64; 3], [f64; 4]), MAX_TRANSFORMS>;

/// `kind` is `PointCloud2`'s name, or that of Livox's `CustomMsg`.
pub fn decode_cloud(kind: &str, encoding: &str, message: &[u8]) -> Result<StampedCloud, Failure> {
    if is_livox(kind) {
        return livox_cloud(decode_stamped(encoding, message)?);
    }
    let message: PointCloud2 = decode_stamped(encoding, message)?;
    let PointCloud2 { header, height, width, point_step, row_step, .. } = message;
    let field = |(name, offset, datatype, count): (_, _, u8, _)| {
        datatype.try_into().map(|datatype| Field { name, offset, datatype, count })
    };
    let fields = message.fields.0.into_iter().map(field).collect::<Result<_, _>>()?;
    let is_bigendian = message.is_bigendian != 0;
    let layout = Layout { width, height, fields, point_step, row_step, is_bigendian };
    let cloud = Cloud::new(layout, message.data.into())?;
    Ok(StampedCloud { header, is_dense: message.is_dense != 0, cloud })
}

fn livox_cloud(LivoxMessage { header, points, .. }: LivoxMessage) -> Result<StampedCloud, Failure> {
    let floats = ["x", "y", "z"].map(|name| (name, Datatype::Float32, 1));
    let bytes = ["reflectivity", "tag", "line"].map(|name| (name, Datatype::Uint8, 1));
    let fields = floats.into_iter().chain([("offset_time", Datatype::Uint32, 1)]).chain(bytes);
    let layout = Layout { point_step: 20, ..Layout::packed(points.0.len() as u32, 1, fields) };
    let record = |(time, position, [reflectivity, tag, line]): (u32, [f32; 3], [u8; 3])| {
        let [x, y, z] = position.map(f32::to_le_bytes);
        [x, y, z, time.to_le_bytes(), [reflectivity, tag, line, 0]]
    };
    let records: Vec<_> = points.0.into_iter().map(record).collect();
    let cloud = Cloud::new(layout, records.into_flattened().into_flattened())?;
    Ok(StampedCloud { header, is_dense: false, cloud })
}

/// Of a `TFMessage`, each with its stamp.
pub fn decode_transforms(
    encoding: &str,
    message: &[u8],
) -> Result<Vec<(Duration, Transform)>, Failure> {
    fn stamped<Prefix>(message: TfMessage<Prefix>) -> Vec<(Duration, Transform)> {
        let convert = |(_, header, child, translation, rotation): (_, Header, _, _, _)| {
            (header.stamp(), Transform { parent: header.frame, child, translation, rotation })
        };
        message.0.into_iter().map(convert).collect()
    }
    match encoding {
        "ros1" => decode(encoding, message).map(stamped::<u32>),
        _ => decode(encoding, message).map(stamped::<()>),
    }
}

/// In ROS 1 a header begins with a sequence number.
fn decode_stamped<'a, T: Deserialize<'a>>(encoding: &str, message: &'a [u8]) -> Result<T, Failure> {
    let skipped = if encoding == "ros1" { size_of::<u32>() } else { 0 };
    decode(encoding, message.get(skipped..).unwrap_or_default())
}

/// `encoding` is as a bag names it.
fn decode<'a, T: Deserialize<'a>>(encoding: &str, message: &'a [u8]) -> Result<T, Failure> {
    let damaged = |why: &dyn fmt::Display| format!("the message is cut short or damaged ({why})");
    let decoded = match (encoding, message) {
        ("ros1", _) => return Ok(Packed(message).read().map_err(|why| damaged(&why))?),
        ("cdr", [0, 0, _, _, body @ ..]) => cdr_encoding::from_bytes::<T, BigEndian>(body),
        ("cdr", [0, 1, _, _, body @ ..]) => cdr_encoding::from_bytes::<T, LittleEndian>(body),
        ("cdr", _) => Err("the message does not begin as plain CDR does")?,
        _ => Err(format!("the message is encoded as {encoding:?}; only cdr and ros1 are read"))?,
    };
    Ok(decoded.map_err(|why| damaged(&why))?.0)
}

/// A list that is refused as soon as it passes its limit.
struct AtMost<T, const LIMIT: usize>(Vec<T>);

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
