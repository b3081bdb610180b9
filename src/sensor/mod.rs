//! Brings a sensor's points into the model's frame and units.

mod ground;
mod intensity;

use std::array;

use nalgebra::{Rotation3, Vector3};

use self::intensity::Intensity;
use crate::{
    cloud::{Cloud, Error},
    sparse::encoding::{Encoding, LidarPoint},
};

/// A scan with fewer points is too sparse to conclude that the sensor sees no ground.
const FEWEST_POINTS_TO_JUDGE: usize = 1000;

/// The `sensor.*` parameters.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct SensorConfig {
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
    /// The field that holds intensity; found by its name if `None`.
    pub intensity_field: Option<String>,
    /// The intensity of the brightest return; decided from the first scan if `None`.
    pub intensity_max: Option<f64>,
}

impl SensorConfig {
    /// From the sensor's axes to the vehicle's. A level sensor's points keep their very bits.
    pub(crate) fn rotation(&self) -> impl Fn([f32; 3]) -> [f32; 3] + use<> {
        let turned = [self.roll, self.pitch, self.yaw] != [0.0; 3];
        let rotation = Rotation3::from_euler_angles(self.roll, self.pitch, self.yaw);
        #[inline(always)]
        move |position| match turned {
            true => (rotation * Vector3::from(position).cast::<f64>()).cast::<f32>().into(),
            false => position,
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
    /// False for a missing return too: NaN, infinity or all zeros.
    #[inline(always)]
    fn contains(&self, position: [f32; 3]) -> bool {
        let squared: f64 = position.iter().map(|&axis| f64::from(axis) * f64::from(axis)).sum();
        squared > 0.0 && (self.min * self.min..=self.max * self.max).contains(&squared)
    }
}

/// What is known about the sensor: declared, or decided from the first usable scan and then held.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct SensorFit {
    /// The height in use, in metres.
    pub height: Option<f64>,
    /// How intensity is read, in words.
    pub intensity: Option<String>,
    /// Why labels may be poor, and what to set.
    pub warning: Option<String>,
}

/// The points that get a label, in the model's frame.
#[derive(Default)]
pub(crate) struct ModelPoints {
    pub points: Vec<LidarPoint>,
    /// Each one's place in its cloud.
    pub indices: Vec<u32>,
    /// The largest magnitude along each axis.
    pub reach: [f32; 3],
}

pub(crate) struct Sensor {
    config: SensorConfig,
    range: RangeConfig,
    encoding: Encoding,
    intensity: Intensity,
    pub fit: SensorFit,
}

impl Sensor {
    pub fn new(config: &SensorConfig, range: &RangeConfig, encoding: &Encoding) -> Self {
        Self {
            config: config.clone(),
            range: range.clone(),
            encoding: encoding.clone(),
            intensity: Intensity::default(),
            fit: SensorFit { height: config.height, ..SensorFit::default() },
        }
    }

    pub fn bring_to_model_frame(
        &mut self,
        cloud: &Cloud,
        kept: &mut ModelPoints,
    ) -> Result<(), Error> {
        self.keep_returns(cloud, kept)?;
        let height = self.height(&kept.points);
        let shift = [self.config.x, self.config.y, height - self.encoding.sensor_height, 0.0]
            .map(|metres| metres as f32);
        let mut reach = [0.0; 4];
        for point in &mut kept.points {
            *point = array::from_fn(|axis| point[axis] + shift[axis]);
            reach = array::from_fn(|axis| {
                if point[axis].abs() > reach[axis] { point[axis].abs() } else { reach[axis] }
            });
        }
        kept.reach = [reach[0], reach[1], reach[2]];
        Ok(())
    }

    /// Turned to the vehicle's axes, with intensity in the model's units.
    fn keep_returns(&mut self, cloud: &Cloud, kept: &mut ModelPoints) -> Result<(), Error> {
        kept.points.clear();
        kept.indices.clear();
        let read = cloud.layout().position_reader();
        let returns = cloud.records().filter(|record| self.range.contains(read.position(record)));
        let Some(intensity) =
            self.intensity.reader(cloud.layout(), returns, &self.config, &self.encoding)?
        else {
            return Ok(());
        };
        self.fit.intensity = Some(intensity.description.clone());

        let rotate = self.config.rotation();
        for (index, record) in cloud.records().enumerate() {
            let position = read.position(record);
            if self.range.contains(position) {
                let [x, y, z] = rotate(position);
                kept.points.push([x, y, z, intensity.read(record)]);
                kept.indices.push(index as u32);
            }
        }
        Ok(())
    }

    fn height(&mut self, points: &[LidarPoint]) -> f64 {
        let own = self.encoding.sensor_height;
        if self.fit.height.is_none() {
            if let Some(height) = ground::height_above(points) {
                tracing::info!("sensor.height measured as {height} m");
                self.fit.height = Some(height);
            } else if points.len() >= FEWEST_POINTS_TO_JUDGE {
                let warning = format!(
                    "found no level ground, so using the model's height of {own} m; set \
                     sensor.height, and sensor.roll and sensor.pitch if the sensor is not level"
                );
                tracing::warn!("{warning}");
                (self.fit.height, self.fit.warning) = (Some(own), Some(warning));
            }
        }
        self.fit.height.unwrap_or(own)
    }
}
