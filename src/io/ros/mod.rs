//! The few ROS messages that sparseg reads from bags and writes into them, with no ROS installed.

mod definitions;

use std::{collections::BTreeMap, time::Duration};

use super::{
    Failure,
    wire::{Reader, Writer},
};
use crate::{
    Scan, Timing, Transform,
    cloud::{Cloud, Field, Layout, MOST_FIELDS},
    timing::milliseconds,
};
pub use definitions::definition;

pub const POINT_CLOUD: &str = "sensor_msgs/msg/PointCloud2";
pub const DIAGNOSTIC_ARRAY: &str = "diagnostic_msgs/msg/DiagnosticArray";
pub const LABEL_INFO: &str = "vision_msgs/msg/LabelInfo";
const MOST_TRANSFORMS: usize = 1 << 16;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    pub seconds: i32,
    pub nanoseconds: u32,
    pub frame: String,
}

impl Header {
    pub fn new(stamp: Duration, frame: &str) -> Self {
        Self {
            seconds: stamp.as_secs() as i32,
            nanoseconds: stamp.subsec_nanos(),
            frame: frame.into(),
        }
    }

    /// One from before 1970 counts as 0.
    pub fn stamp(&self) -> Duration {
        Duration::new(self.seconds.try_into().unwrap_or(0), self.nanoseconds)
    }

    fn read(reader: &mut Reader) -> Result<Self, Failure> {
        if reader.is_packed {
            let _ros1_sequence_number = reader.u32()?;
        }
        Ok(Self {
            seconds: reader.u32()? as i32,
            nanoseconds: reader.u32()?,
            frame: reader.string()?,
        })
    }

    /// Every message that we write begins with one.
    fn begin(&self) -> Writer {
        let mut writer = Writer::default();
        writer.number(self.seconds.to_le_bytes()).u32(self.nanoseconds).string(&self.frame);
        writer
    }
}

/// A `PointCloud2` whose cloud has been checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CloudMessage {
    pub header: Header,
    pub is_dense: bool,
    pub cloud: Cloud,
}

impl CloudMessage {
    pub fn scan(&self, input: usize) -> Scan<'_> {
        Scan { input, frame: &self.header.frame, cloud: &self.cloud }
    }

    /// Another cloud of the same time and frame.
    pub fn with(&self, cloud: Cloud) -> Self {
        Self { header: self.header.clone(), is_dense: self.is_dense, cloud }
    }

    pub fn decode(encoding: &str, message: &[u8]) -> Result<Self, Failure> {
        let reader = &mut Reader::new(encoding, message)?;
        let (header, height, width) = (Header::read(reader)?, reader.u32()?, reader.u32()?);
        let fields = reader.sequence(MOST_FIELDS, |reader| {
            let (name, offset) = (reader.string()?, reader.u32()?);
            Ok(Field { name, offset, datatype: reader.u8()?.try_into()?, count: reader.u32()? })
        })?;
        let (is_bigendian, point_step, row_step) =
            (reader.u8()? != 0, reader.u32()?, reader.u32()?);
        let layout = Layout { width, height, fields, point_step, row_step, is_bigendian };
        let (data, is_dense) = (reader.bytes()?, reader.u8()? != 0);
        Ok(Self { header, is_dense, cloud: Cloud::new(layout, data.to_vec())? })
    }

    pub fn encode(&self) -> Vec<u8> {
        let (layout, mut writer) = (self.cloud.layout(), self.header.begin());
        writer.u32(layout.height).u32(layout.width).u32(layout.fields.len() as u32);
        for Field { name, offset, datatype, count } in &layout.fields {
            writer.string(name).u32(*offset).u8(*datatype as u8).u32(*count);
        }
        writer.u8(layout.is_bigendian.into()).u32(layout.point_step).u32(layout.row_step);
        writer.bytes(self.cloud.data()).u8(self.is_dense.into());
        writer.0
    }
}

/// Of a `TFMessage`.
pub fn decode_transforms(encoding: &str, message: &[u8]) -> Result<Vec<Transform>, Failure> {
    Reader::new(encoding, message)?.sequence(MOST_TRANSFORMS, |reader| {
        let (parent, child) = (Header::read(reader)?.frame, reader.string()?);
        Ok(Transform { parent, child, translation: reader.f64s()?, rotation: reader.f64s()? })
    })
}

pub fn encode_label_info(header: &Header, names: &BTreeMap<u8, String>, threshold: f32) -> Vec<u8> {
    let mut writer = header.begin();
    writer.u32(names.len() as u32);
    for (&id, name) in names {
        writer.number(u16::from(id).to_le_bytes()).string(name);
    }
    writer.number(threshold.to_le_bytes());
    writer.0
}

/// A `DiagnosticStatus`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    pub level: Level,
    pub name: String,
    pub message: String,
    pub hardware_id: String,
    pub values: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Ok,
    Warn,
    Error,
}

impl Status {
    /// What `~/debug/timing` says of one scan.
    pub fn of_timing(node: &str, device: &str, timing: &Timing) -> Self {
        let times = timing
            .with_total()
            .map(|(stage, time)| (format!("{stage}_ms"), milliseconds(time).to_string()));
        let voxels = timing
            .voxels
            .iter()
            .zip(0..)
            .map(|(count, level)| (format!("voxels_stride_{}", 1 << level), count.to_string()));
        Self {
            level: Level::Ok,
            name: format!("{node}: timing"),
            message: format!("{:.1} ms", milliseconds(timing.total)),
            hardware_id: device.into(),
            values: times.chain(voxels).collect(),
        }
    }

    /// As a `DiagnosticArray` of one.
    pub fn encode(&self, header: &Header) -> Vec<u8> {
        let mut writer = header.begin();
        writer.u32(1).u8(self.level as u8).string(&self.name).string(&self.message);
        writer.string(&self.hardware_id).u32(self.values.len() as u32);
        for (key, value) in &self.values {
            writer.string(key).string(value);
        }
        writer.0
    }
}
