//! The parameters of each lidar.

use smart_default::SmartDefault;

use super::{Config, FrameChoice};

/// The `sensor.*` parameters.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct SensorConfig {
    /// Where its clouds are published; if `None`, under the node's own name.
    pub topic: Option<String>,
    /// Metres above the ground; measured if `None`.
    pub height: Option<f64>,
    /// Metres forward of the vehicle's origin; from tf, or else 0, if `None`.
    pub x: Option<f64>,
    /// Metres to its left.
    pub y: Option<f64>,
    /// Radians about x, as in a URDF; from tf, or else measured, if `None`.
    pub roll: Option<f64>,
    /// Radians about y.
    pub pitch: Option<f64>,
    /// Radians about z; from tf, or else 0, if `None`.
    pub yaw: Option<f64>,
    /// Metres in one unit of the cloud; measured if `None`.
    pub scale: Option<f64>,
    /// Whether the motion during a sweep is taken out; if `None`, unless that has been done.
    pub deskew: Option<bool>,
    /// The field that holds intensity; found by its name if `None`, and `none` turns intensity off.
    pub intensity_field: Option<String>,
    /// The intensity of the brightest return; decided from the scans if `None`.
    pub intensity_max: Option<f64>,
}

/// The `range.*` parameters: points outside them get no label.
#[derive(Debug, Clone, PartialEq, SmartDefault)]
#[non_exhaustive]
pub struct RangeConfig {
    /// Metres from the sensor.
    #[default = 0.5]
    pub min: f64,
    /// Metres from the sensor.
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

    /// The topic of its clouds, before any remapping.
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
