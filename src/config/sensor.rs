//! The parameters of each lidar.

use std::array;

use smart_default::SmartDefault;

use super::Config;

/// The `sensor.*` parameters.
#[derive(Debug, Clone, PartialEq, SmartDefault)]
#[non_exhaustive]
pub struct SensorConfig {
    /// Where its clouds are published; if `None`, under the node's own name.
    pub topic: Option<String>,
    /// Metres above the ground; measured if `None`.
    pub height: Option<f64>,
    /// Metres forward of the vehicle's origin.
    pub x: f64,
    /// Metres to its left.
    pub y: f64,
    /// Radians about x, as in a URDF.
    pub roll: f64,
    /// Radians about y.
    pub pitch: f64,
    /// Radians about z.
    pub yaw: f64,
    /// Metres in one unit of the cloud.
    #[default = 1.0]
    pub scale: f64,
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

/// x_min, x_max, y_min, y_max, z_min and z_max, in metres in the vehicle's frame.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Body(pub [f32; 6]);

#[allow(missing_docs)]
impl Body {
    pub fn union(self, other: Self) -> Self {
        Self(array::from_fn(|end| {
            if end % 2 == 0 { self.0[end].min(other.0[end]) } else { self.0[end].max(other.0[end]) }
        }))
    }

    #[inline(always)]
    pub(crate) fn contains(&self, [x, y, z]: [f32; 3]) -> bool {
        self.covers(x, y) && (self.0[4]..=self.0[5]).contains(&z)
    }

    /// Seen from above.
    #[inline(always)]
    pub(crate) fn covers(&self, x: f32, y: f32) -> bool {
        (self.0[0]..=self.0[1]).contains(&x) && (self.0[2]..=self.0[3]).contains(&y)
    }
}

/// One lidar's view of the parameters, whether it is the only one or one of `inputs`.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Lidar<'a> {
    pub name: Option<&'a str>,
    pub sensor: &'a SensorConfig,
    pub config: &'a Config,
}

impl Lidar<'_> {
    /// What the names of its parameters begin with.
    pub fn group(&self) -> String {
        self.name.map_or("sensor".into(), |name| format!("sensors.{name}"))
    }

    /// Before remapping.
    pub fn input_topic(&self) -> String {
        let usual = || format!("~/input/{}", self.name.unwrap_or("pointcloud"));
        self.sensor.topic.clone().unwrap_or_else(usual)
    }

    pub(crate) fn body(&self) -> Option<Body> {
        self.config.body.map(|bounds| Body(bounds.map(|metres| metres as f32)))
    }
}

impl Config {
    /// Never empty.
    #[doc(hidden)]
    pub fn lidars(&self) -> Vec<Lidar<'_>> {
        (0..self.inputs.len().max(1)).map(|input| self.lidar(input)).collect()
    }

    #[doc(hidden)]
    pub fn lidar(&self, input: usize) -> Lidar<'_> {
        let name = self.inputs.get(input).map(String::as_str);
        let sensor = name.and_then(|name| self.sensors.get(name)).unwrap_or(&self.sensor);
        Lidar { name, sensor, config: self }
    }

    #[doc(hidden)]
    pub fn needs_transforms(&self) -> bool {
        self.ground_frame.is_some() || self.odom_frame.is_some()
    }
}
