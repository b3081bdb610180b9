//! The topic and message types that all bag formats share.

use std::{collections::BTreeMap, ops::ControlFlow, time::Duration};

use anyhow::{Result, bail};

use crate::{
    cloud::MAX_BYTES,
    io::{read_up_to, ros},
};

/// The size of the largest cloud, plus room for its header and field descriptions.
pub const LONGEST_MESSAGE: usize = MAX_BYTES + (1 << 20);
pub const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    /// The message type, such as `sensor_msgs/msg/PointCloud2`, or `sensor_msgs/PointCloud2` in ROS
    /// 1.
    pub kind: String,
    /// The serialization format of the messages: `cdr` or `ros1`.
    pub encoding: String,
    /// The message definition: its format, such as `ros2msg`, and its text.
    pub schema: Option<(String, Vec<u8>)>,
    pub is_latched: bool,
    pub count: u64,
}

impl Topic {
    /// Creates a ROS 2 topic with no messages.
    pub fn new(name: &str, kind: &str) -> Self {
        let schema = ros::definition(kind).map(|text| ("ros2msg".into(), text.into_bytes()));
        Self {
            name: name.into(),
            kind: kind.into(),
            encoding: "cdr".into(),
            schema,
            is_latched: false,
            count: 0,
        }
    }

    pub fn has_clouds(&self) -> bool {
        self.kind.replace("/msg/", "/") == "sensor_msgs/PointCloud2" || ros::is_livox(&self.kind)
    }

    pub fn has_transforms(&self) -> bool {
        self.kind.replace("/msg/", "/").ends_with("/TFMessage") || self.kind == "tf/tfMessage"
    }

    pub fn has_odometry(&self) -> bool {
        self.kind.replace("/msg/", "/") == "nav_msgs/Odometry"
    }

    /// Sets `is_latched` from rosbag2's `offered_qos_profiles`. A policy is a number there, or a
    /// name in later distributions.
    pub(super) fn offering(mut self, profiles: &str) -> Self {
        let latches = |line: &str| {
            matches!(
                line.trim_start_matches([' ', '-']),
                "durability: 1" | "durability: transient_local"
            )
        };
        self.is_latched = self.name == "/tf_static" || profiles.lines().any(latches);
        self
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Message<'a> {
    pub topic: &'a Topic,
    /// When the message was recorded.
    pub time: Duration,
    pub(super) data: &'a [u8],
}

impl Message<'_> {
    /// Returns the serialized message, decompressed if rosbag2 compressed each message separately.
    /// CDR data never starts with zstd's magic number, so the two cannot be confused.
    pub fn data(&self) -> Result<std::borrow::Cow<'_, [u8]>> {
        if self.topic.encoding != "cdr" || !self.data.starts_with(&ZSTD_MAGIC) {
            return Ok(self.data.into());
        }
        let data = read_up_to(zstd::Decoder::with_buffer(self.data)?, LONGEST_MESSAGE + 1)?;
        check_length(data.len() as u64)?;
        Ok(data.into())
    }
}

pub fn check_length(length: u64) -> Result<usize> {
    if length > LONGEST_MESSAGE as u64 {
        bail!("a record has {length} bytes or more, past the limit of 512 MiB");
    }
    Ok(length as usize)
}

pub type Visit<'a> = dyn FnMut(Message) -> ControlFlow<()> + 'a;

/// A file's topics, by the id that its messages use to refer to them.
pub type Channels = BTreeMap<u32, Topic>;
/// A callback that receives the reason why a part of a file cannot be read.
pub type Damaged<'a> = dyn Fn(String) + 'a;
