//! Brings a sensor's points into the model's frame and units.

mod beams;
mod config;
mod ground;
mod intensity;
mod mount;
mod survey;
mod transforms;

use std::array;

use self::{
    intensity::{Intensity, Reader},
    mount::Mount,
};
use crate::{
    cloud::{Cloud, Error},
    sparse::encoding::{Encoding, LidarPoint},
};
pub use config::{RangeConfig, SensorConfig};
pub use survey::Survey;
pub use transforms::{Transform, Transforms};

/// What is known about a sensor: declared, or decided from its first usable scan and then held.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct SensorFit {
    /// The height in use, in metres.
    pub height: Option<f64>,
    /// How intensity is read, in words.
    pub intensity: Option<String>,
    /// Why labels may be poor, and what to set.
    pub warnings: Vec<String>,
    #[doc(hidden)]
    pub survey: Option<Survey>,
    mount: Option<Mount>,
}

impl SensorFit {
    /// From the last cloud's positions to metres from the ground under the vehicle's origin.
    #[doc(hidden)]
    pub fn to_vehicle_frame(&self) -> impl Fn([f32; 3]) -> [f32; 3] + use<> {
        let mount = self.mount.unwrap_or_else(|| Mount::declared(&SensorConfig::default()));
        let (turn, shift) = (mount.turn(), [mount.x, mount.y, self.height.unwrap_or_default()]);
        move |position| {
            let turned = turn(position);
            array::from_fn(|axis| turned[axis] + shift[axis] as f32)
        }
    }
}

/// The points that get a label, of one cloud after another, in the model's frame.
#[derive(Default)]
pub struct ModelPoints {
    pub points: Vec<LidarPoint>,
    /// Each one's place in its cloud.
    pub indices: Vec<u32>,
    /// The largest magnitude along each axis.
    pub reach: [f32; 3],
}

impl ModelPoints {
    pub fn clear(&mut self) {
        self.points.clear();
        self.indices.clear();
        self.reach = [0.0; 3];
    }
}

/// All that bears on one sensor.
#[derive(Debug, Clone, PartialEq)]
pub struct Setup {
    /// `sensor` or `sensors.NAME`, for messages.
    pub group: String,
    pub config: SensorConfig,
    pub range: RangeConfig,
    pub ground_frame: Option<String>,
    pub encoding: Encoding,
}

pub struct Sensor {
    setup: Setup,
    intensity: Intensity,
    pub fit: SensorFit,
}

impl Sensor {
    pub fn new(setup: Setup) -> Self {
        let height = setup.config.height.filter(|_| setup.ground_frame.is_none());
        Self {
            setup,
            intensity: Intensity::default(),
            fit: SensorFit { height, ..SensorFit::default() },
        }
    }

    /// What was decided stays so, unless it rests on something that changed.
    pub fn reconfigure(&mut self, setup: Setup) {
        let intensity = |Setup { config, encoding, .. }: &Setup| {
            (config.intensity_field.clone(), config.intensity_max, encoding.clone())
        };
        if intensity(&setup) != intensity(&self.setup) {
            self.intensity = Intensity::default();
        }
        // A finding may name the very thing that changed, and the model's height is its own.
        let unsettled =
            !self.fit.warnings.is_empty() || setup.encoding.beams != self.setup.encoding.beams;
        if unsettled && setup != self.setup {
            self.fit.mount = None;
        }
        self.setup = setup;
    }

    /// Decides whatever is still open and `cloud` can tell.
    pub fn measure(
        &mut self,
        cloud: &Cloud,
        frame: &str,
        transforms: &Transforms,
    ) -> Result<(), Error> {
        self.adapt(cloud, frame, transforms).map(drop)
    }

    /// Appends the points that are in range.
    pub fn bring_to_model_frame(
        &mut self,
        cloud: &Cloud,
        frame: &str,
        transforms: &Transforms,
        kept: &mut ModelPoints,
    ) -> Result<(), Error> {
        let (mount, Some(intensity)) = self.adapt(cloud, frame, transforms)? else { return Ok(()) };
        let own = self.setup.encoding.sensor_height;
        let shift = [mount.x, mount.y, self.fit.height.unwrap_or(own) - own].map(|by| by as f32);
        let (read, turn) = (cloud.layout().position_reader(), mount.turn());
        let (range, mut reach) = (self.setup.range.in_units_of(mount.scale), kept.reach);
        for (record, index) in cloud.records().zip(0..) {
            let position = read.position(record);
            if range.contains(position) {
                let turned = turn(position);
                let at: [f32; 3] = array::from_fn(|axis| turned[axis] + shift[axis]);
                reach = array::from_fn(|axis| {
                    if at[axis].abs() > reach[axis] { at[axis].abs() } else { reach[axis] }
                });
                kept.points.push([at[0], at[1], at[2], intensity.read(record)]);
                kept.indices.push(index);
            }
        }
        kept.reach = reach;
        Ok(())
    }

    /// There is no reader for a cloud without returns.
    fn adapt(
        &mut self,
        cloud: &Cloud,
        frame: &str,
        transforms: &Transforms,
    ) -> Result<(Mount, Option<Reader>), Error> {
        let Setup { group, config, ground_frame, encoding, .. } = &self.setup;
        let mount = match ground_frame {
            Some(ground) => Mount::at(transforms.pose(frame, ground)?, config.scale),
            None => Mount::declared(config),
        };
        if self.fit.mount != Some(mount) {
            self.fit =
                SensorFit { height: mount.height, mount: Some(mount), ..SensorFit::default() };
        }
        let (layout, anywhere) = (cloud.layout(), RangeConfig { min: 0.0, max: f32::MAX.into() });
        let read = layout.position_reader();
        let returns = cloud.records().filter(|record| anywhere.contains(read.position(record)));
        let Some(reader) =
            self.intensity.reader(layout, returns, config, group, encoding)?.cloned()
        else {
            return Ok((mount, None));
        };
        self.fit.intensity = Some(reader.description.clone());
        if self.fit.survey.is_none()
            && let Some(survey) = Survey::of(cloud, &mount, &self.setup)
        {
            let (intensity, suggested_intensity_max) = (reader.distribution, reader.suggested_max);
            self.settle(Survey { intensity, suggested_intensity_max, ..survey });
        }
        Ok((mount, Some(reader)))
    }

    fn settle(&mut self, survey: Survey) {
        let Setup { group, encoding, .. } = &self.setup;
        if let (None, Some(height)) = (self.fit.height, survey.usable_height()) {
            tracing::info!("{group}.height measured as {height} m");
            self.fit.height = Some(height);
        }
        self.fit.height.get_or_insert(encoding.sensor_height);
        self.fit.warnings = survey.findings.iter().map(|finding| finding.text.clone()).collect();
        self.fit.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.fit.survey = Some(survey);
    }
}
