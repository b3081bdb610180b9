//! Messages as ROS 2's CDR. A tuple or a struct here has the members of its message, in order.

use serde::{Serialize, Serializer};

use crate::{
    Settings, Transform,
    cloud::{Field, Header, StampedCloud},
    io::Failure,
};

const LITTLE_ENDIAN_CDR: [u8; 4] = [0, 1, 0, 0];
/// For all that surrounds a message's bulk.
const HEADROOM: usize = 1024;

/// Encodes a message. `bulk` is its rough size, so that the buffer is allocated once.
pub fn cdr(message: &impl Serialize, bulk: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::with_capacity(bulk + HEADROOM);
    bytes.extend(LITTLE_ENDIAN_CDR);
    cdr_encoding::to_writer::<_, byteorder::LittleEndian, _>(&mut bytes, message)?;
    Ok(bytes)
}

/// Written with one copy, and not byte by byte.
pub struct Bytes<'a>(pub &'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

pub fn encode_cloud(
    StampedCloud { header, is_dense, cloud }: &StampedCloud,
) -> Result<Vec<u8>, Failure> {
    let layout = cloud.layout();
    let field = |Field { name, offset, datatype, count }: &Field| {
        (name.clone(), *offset, *datatype as u8, *count)
    };
    let fields: Vec<_> = layout.fields.iter().map(field).collect();
    let shape = (
        layout.height,
        layout.width,
        fields,
        layout.is_bigendian,
        layout.point_step,
        layout.row_step,
    );
    cdr(&(header, shape, Bytes(cloud.data()), is_dense), cloud.data().len())
}

pub fn encode_label_info(header: &Header, settings: &Settings) -> Result<Vec<u8>, Failure> {
    let names = settings.table.class_names();
    let class_map: Vec<_> = names.into_iter().map(|(id, name)| (u16::from(id), name)).collect();
    cdr(&(header, class_map, settings.config.min_probability as f32), 0)
}

/// As a `TFMessage` of one, with `header`'s stamp.
pub fn encode_transform(header: &Header, transform: &Transform) -> Result<Vec<u8>, Failure> {
    let Transform { parent, child, translation, rotation } = transform;
    cdr(&vec![(header.in_frame(parent), child, translation, rotation)], 0)
}
