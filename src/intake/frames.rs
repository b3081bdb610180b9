//! Finds the robot's frames in tf, by the names of REP 105.

use super::tf_buffer::TfBuffer;
use crate::{
    cloud::tf_name,
    config::{Config, FrameChoice},
    frame::CloudFrame,
};

const FOOTPRINT: &str = "base_footprint";
const BASE: &str = "base_link";
const ODOM: &str = "odom";
/// `camera_init` is the odometry's frame in LOAM and FAST-LIO.
const WORLDS: [&str; 4] = [ODOM, "map", "world", "camera_init"];
const LIDARS: [&str; 9] =
    ["lidar", "laser", "velodyne", "livox", "ouster", "os_", "hesai", "pandar", "unilidar"];

/// The frames that matter for one cloud.
pub struct Frames {
    pub cloud: CloudFrame,
    /// The vehicle's.
    pub base: Option<String>,
    pub is_base_on_ground: bool,
    pub odom: Option<String>,
}

impl Frames {
    pub fn of(cloud: &str, tf: &TfBuffer, config: &Config) -> Self {
        let cloud = tf_name(cloud);
        let is_world = |frame: &str| {
            config.odom_frame.name() == Some(frame) || WORLDS.iter().any(|it| is_named(frame, it))
        };
        let base = config.ground_frame.choose(|| {
            // A frame that is reached only by way of the world may be another robot's.
            let is_ours = |frame: &str| {
                is_world(cloud) || tf.common_ancestor(cloud, frame).is_some_and(|it| !is_world(it))
            };
            let found = tf.nearest(cloud, |frame| is_base(frame) && is_ours(frame));
            let found =
                found.or_else(|| tf.only_moving_child(cloud).filter(|_| is_world(cloud)))?;
            let footprint = found.replace(BASE, FOOTPRINT);
            Some(if is_base(&footprint) && tf.common_ancestor(cloud, &footprint).is_some() {
                footprint
            } else {
                found.into()
            })
        });
        let odom = config.odom_frame.choose(|| {
            let own = base.as_ref().map(|_| cloud).filter(|cloud| is_world(cloud));
            let from = base.as_deref().unwrap_or(cloud);
            let found = tf.nearest(from, |frame| frame != from && is_named(frame, ODOM));
            found.or(own).map(String::from)
        });
        let kind = match &base {
            Some(base) if base != cloud && is_world(cloud) => CloudFrame::World,
            _ if is_base(cloud) || config.ground_frame.name() == Some(cloud) => CloudFrame::Vehicle,
            _ => CloudFrame::Lidar,
        };
        let is_base_on_ground = matches!(config.ground_frame, FrameChoice::Named(_))
            || base.as_ref().is_some_and(|base| is_named(base, FOOTPRINT));
        Self { cloud: kind, base, is_base_on_ground, odom }
    }
}

pub fn is_lidar(frame: &str) -> bool {
    let frame = frame.to_lowercase();
    LIDARS.iter().any(|word| frame.contains(word))
}

fn is_base(frame: &str) -> bool {
    is_named(frame, FOOTPRINT) || is_named(frame, BASE)
}

/// With any robot's prefix, as in `robot1/odom` or `robot1_odom`.
fn is_named(frame: &str, name: &str) -> bool {
    frame.strip_suffix(name).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with(['/', '_']))
}
