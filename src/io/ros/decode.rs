//! Messages from a bag, in ROS 2's encoding or ROS 1's.

use std::time::Duration;

use super::definitions::is_livox;
use crate::{
    Transform,
    cloud::{Cloud, Datatype, Field, Header, Layout, MOST_FIELDS, MOST_POINTS, StampedCloud},
    io::{Failure, wire::Reader},
};

const MAX_TRANSFORMS: usize = 1 << 16;

fn header(reader: &mut Reader) -> Result<Header, Failure> {
    if reader.is_packed {
        let _ros1_sequence_number = reader.u32()?;
    }
    Ok(Header {
        seconds: reader.u32()? as i32,
        nanoseconds: reader.u32()?,
        frame: reader.string()?,
    })
}

/// `kind` is `PointCloud2`'s name, or that of Livox's `CustomMsg`.
pub fn decode_cloud(kind: &str, encoding: &str, message: &[u8]) -> Result<StampedCloud, Failure> {
    let reader = &mut Reader::new(encoding, message)?;
    let header = header(reader)?;
    if is_livox(kind) {
        return Ok(StampedCloud { header, is_dense: false, cloud: livox_points(reader)? });
    }
    let (height, width) = (reader.u32()?, reader.u32()?);
    let fields = reader.sequence(MOST_FIELDS, |reader| {
        let (name, offset) = (reader.string()?, reader.u32()?);
        Ok(Field { name, offset, datatype: reader.u8()?.try_into()?, count: reader.u32()? })
    })?;
    let (is_bigendian, point_step, row_step) = (reader.u8()? != 0, reader.u32()?, reader.u32()?);
    let layout = Layout { width, height, fields, point_step, row_step, is_bigendian };
    let (data, is_dense) = (reader.bytes()?, reader.u8()? != 0);
    Ok(StampedCloud { header, is_dense, cloud: Cloud::new(layout, data.to_vec())? })
}

fn livox_points(reader: &mut Reader) -> Result<Cloud, Failure> {
    let _timebase_count_id_and_reserved = (reader.u64()?, reader.u32()?, reader.take(4)?);
    let points = reader.sequence(MOST_POINTS, |reader| {
        let time = reader.u32()?;
        let [x, y, z] = [reader.u32()?, reader.u32()?, reader.u32()?].map(u32::to_le_bytes);
        Ok([x, y, z, time.to_le_bytes(), [reader.u8()?, reader.u8()?, reader.u8()?, 0]])
    })?;
    let floats = ["x", "y", "z"].map(|name| (name, Datatype::Float32, 1));
    let bytes = ["reflectivity", "tag", "line"].map(|name| (name, Datatype::Uint8, 1));
    let fields = floats.into_iter().chain([("offset_time", Datatype::Uint32, 1)]).chain(bytes);
    let layout = Layout { point_step: 20, ..Layout::packed(points.len() as u32, 1, fields) };
    Ok(Cloud::new(layout, points.into_flattened().into_flattened())?)
}

/// Of a `TFMessage`, each with its stamp.
pub fn decode_transforms(
    encoding: &str,
    message: &[u8],
) -> Result<Vec<(Duration, Transform)>, Failure> {
    Reader::new(encoding, message)?.sequence(MAX_TRANSFORMS, |reader| {
        let (header, child) = (header(reader)?, reader.string()?);
        let (translation, rotation) = (reader.f64s()?, reader.f64s()?);
        Ok((header.stamp(), Transform { parent: header.frame, child, translation, rotation }))
    })
}
