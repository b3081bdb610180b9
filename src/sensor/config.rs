//! What a user declares about a sensor.

use super::body::Body;
use crate::sparse::encoding::Encoding;

/// The `intensity_field` that turns intensity off.
pub const NO_FIELD: &str = "none";

/// All that bears on one sensor.
#[derive(Debug, Clone, PartialEq)]
pub struct Setup {
    /// `sensor` or `sensors.NAME`, for messages.
    pub group: String,
    pub config: SensorConfig,
    pub range: RangeConfig,
    pub ground_frame: Option<String>,
    pub body: Option<Body>,
    pub encoding: Encoding,
    pub is_street_model: bool,
}

/// The `sensor.*` parameters.
#[derive(Debug, Clone, PartialEq)]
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
    pub scale: f64,
    /// The field that holds intensity; found by its name if `None`, and `none` turns intensity off.
    pub intensity_field: Option<String>,
    /// The intensity of the brightest return; decided from the scans if `None`.
    pub intensity_max: Option<f64>,
}

impl Default for SensorConfig {
    fn default() -> Self {
        Self {
            topic: None,
            height: None,
            x: 0.0,
            y: 0.0,
            roll: 0.0,
            pitch: 0.0,
            yaw: 0.0,
            scale: 1.0,
            intensity_field: None,
            intensity_max: None,
        }
    }
}

/// The `range.*` parameters: points outside them get no label.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RangeConfig {
    /// Metres from the sensor.
    pub min: f64,
    /// Metres from the sensor.
    pub max: f64,
}

impl Default for RangeConfig {
    fn default() -> Self {
        Self { min: 0.5, max: 200.0 }
    }
}

impl RangeConfig {
    /// The same range in a cloud whose unit is `scale` metres.
    pub(super) fn in_units_of(&self, scale: f64) -> Self {
        Self { min: self.min / scale, max: self.max / scale }
    }

    /// False for a missing return too: NaN, infinity or all zeros.
    #[inline(always)]
    pub(super) fn contains(&self, position: [f32; 3]) -> bool {
        let squared: f64 = position.iter().map(|&axis| f64::from(axis) * f64::from(axis)).sum();
        squared > 0.0 && (self.min * self.min..=self.max * self.max).contains(&squared)
    }
}
