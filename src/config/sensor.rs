//! The parameters of each lidar.

use smart_default::SmartDefault;

use super::{Config, FrameChoice};

/// The `sensor.*` parameters.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct SensorConfig {
    /// The topic of the lidar's clouds. `None` selects a topic under the node's `~/input`.
    pub topic: Option<String>,
    /// The height above the ground, in metres. If `None`, it is measured.
    pub height: Option<f64>,
    /// The distance ahead of the vehicle's origin, in metres. If `None`, it comes from tf, or is 0.
    pub x: Option<f64>,
    /// The distance to the left of the vehicle's origin, in metres. `None` works as for `x`.
    pub y: Option<f64>,
    /// The rotation about x, in radians, as in a URDF. If `None`, it comes from tf, or is measured.
    pub roll: Option<f64>,
    /// The rotation about y, in radians. `None` works as for `roll`.
    pub pitch: Option<f64>,
    /// The rotation about z, in radians. If `None`, it comes from tf, or is 0.
    pub yaw: Option<f64>,
    /// The unit of the cloud's coordinates, in metres. If `None`, it is detected.
    pub scale: Option<f64>,
    /// Whether scans are corrected for the motion during a sweep. If `None`, they are corrected
    /// unless they seem to be deskewed already.
    pub deskew: Option<bool>,
    /// The name of the intensity field. `None` looks for the usual names, and `Some("none")` turns
    /// intensity off.
    pub intensity_field: Option<String>,
    /// The intensity of a white surface. If `None`, it is estimated from the scans.
    pub intensity_max: Option<f64>,
}

/// The `range.*` parameters. Points outside this range get no label.
#[derive(Debug, Clone, PartialEq, SmartDefault)]
#[non_exhaustive]
pub struct RangeConfig {
    /// The smallest distance from the lidar, in metres.
    #[default = 0.5]
    pub min: f64,
    /// The largest distance from the lidar, in metres.
    #[default = 200.0]
    pub max: f64,
}

/// The parameters that apply to one lidar.
#[derive(Debug, Clone, Copy)]
pub struct Lidar<'a> {
    /// The name in `inputs`, or `None` if that parameter is empty.
    pub name: Option<&'a str>,
    /// This lidar's own parameters.
    pub sensor: &'a SensorConfig,
    /// All parameters.
    pub config: &'a Config,
}

impl Lidar<'_> {
    /// The prefix of this lidar's parameters: `sensor`, or `sensors.NAME`.
    pub fn group(&self) -> String {
        self.name.map_or("sensor".into(), |name| format!("sensors.{name}"))
    }

    /// The topic of this lidar's clouds, before any remapping.
    pub fn input_topic(&self) -> String {
        let usual = || format!("~/input/{}", self.name.unwrap_or("pointcloud"));
        self.sensor.topic.clone().unwrap_or_else(usual)
    }
}

impl Config {
    /// The parameters of each lidar. There is always at least one.
    pub fn lidars(&self) -> Vec<Lidar<'_>> {
        (0..self.inputs.len().max(1)).map(|input| self.lidar(input)).collect()
    }

    /// The parameters of the lidar at this index of `inputs`.
    pub fn lidar(&self, input: usize) -> Lidar<'_> {
        let name = self.inputs.get(input).map(String::as_str);
        let sensor = name.and_then(|name| self.sensors.get(name)).unwrap_or(&self.sensor);
        Lidar { name, sensor, config: self }
    }

    /// Whether transforms from tf are used, if there are any.
    pub fn uses_transforms(&self) -> bool {
        self.ground_frame != FrameChoice::None || self.odom_frame != FrameChoice::None
    }

    /// Whether the user has named a frame, so that tf must have it.
    pub(crate) fn needs_transforms(&self) -> bool {
        self.ground_frame.name().or(self.odom_frame.name()).is_some()
    }
}
