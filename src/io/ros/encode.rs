//! Encodes messages in CDR, the serialization format of ROS 2.

use anyhow::Result;
use serde::Serialize;

use super::{decode::AtMost, messages::*};
use crate::{
    cloud::{Field, Header, Layout, StampedCloud},
    pipeline::{Settings, Transform},
};

const LITTLE_ENDIAN_CDR: [u8; 4] = [0, 1, 0, 0];
/// Bytes reserved for the parts of a message other than its bulk data.
const HEADROOM: usize = 1024;

/// Encodes a message. `bulk` is its rough size, so that the buffer is allocated once.
pub fn cdr(message: &impl Serialize, bulk: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(bulk + HEADROOM);
    bytes.extend(LITTLE_ENDIAN_CDR);
    cdr_encoding::to_writer::<_, byteorder::LittleEndian, _>(&mut bytes, message)?;
    Ok(bytes)
}

/// Encodes a `PointCloud2`.
pub fn encode_cloud(StampedCloud { header, is_dense, cloud }: &StampedCloud) -> Result<Vec<u8>> {
    let Layout { width, height, fields, point_step, row_step, is_bigendian } =
        cloud.layout().clone();
    let field = |Field { name, offset, datatype, count }| PointField {
        name,
        offset,
        datatype: datatype as u8,
        count,
    };
    let message = PointCloud2 {
        header: header.clone(),
        height,
        width,
        fields: AtMost(fields.into_iter().map(field).collect()),
        is_bigendian: is_bigendian.into(),
        point_step,
        row_step,
        data: cloud.data(),
        is_dense: (*is_dense).into(),
    };
    cdr(&message, cloud.data().len())
}

/// Encodes a `LabelInfo` with the name of each published class id.
pub fn encode_label_info(header: &Header, settings: &Settings) -> Result<Vec<u8>> {
    let class = |(id, class_name): (u8, _)| VisionClass { class_id: id.into(), class_name };
    let class_map = settings.table.class_names().into_iter().map(class).collect();
    cdr(&LabelInfo { header, class_map, threshold: settings.config.min_probability as f32 }, 0)
}

/// Encodes the transforms as one `TFMessage`.
pub fn encode_transforms(transforms: Vec<Transform>) -> Result<Vec<u8>> {
    let message = |Transform { stamp, parent, child, pose }| {
        let (translation, rotation) = (pose.translation.into(), pose.rotation.coords.into());
        let header = Header::new(stamp, &parent);
        TransformStamped { seq: (), header, child_frame_id: child, translation, rotation }
    };
    cdr(&Vec::from_iter(transforms.into_iter().map(message)), 0)
}
