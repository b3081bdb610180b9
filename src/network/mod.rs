//! The third stage: runs the model on its device, and post-processes the class probabilities.

mod categories;
mod device;
mod label_filter;
mod semantics;

use std::{array, mem};

use rayon::prelude::*;

pub use self::{
    categories::{Categories, Category, HALF, Probabilities},
    device::Device,
    label_filter::LabelFilter,
    semantics::{Label, Semantics},
};
use crate::{
    config::Config,
    frame::{Point, Points},
    model::Model,
    shares::{fill_in_shares, share_of},
    sparse::{Result, encoding::LidarPoint, scan::Outcome},
    timing::Timing,
};

pub struct Network {
    pub device: Device,
    input: Vec<LidarPoint>,
    outcome: Outcome,
}

impl Network {
    pub fn open(config: &Config, model: &Model) -> Result<Self> {
        let (input, outcome) = Default::default();
        Ok(Self { device: Device::open(config, model)?, input, outcome })
    }

    /// Runs the network and fills `semantics`, whose memory is reused. Adds the times of the
    /// device's own stages to `timing`.
    pub fn predict(
        &mut self,
        points: &Points,
        with_distributions: bool,
        semantics: &mut Semantics,
        timing: &mut Timing,
    ) -> Result<()> {
        let reach = self.load(points);
        self.outcome.wants_distributions = with_distributions;
        self.device.predict(&self.input, reach, &mut self.outcome)?;
        timing.stages.extend(&self.outcome.stages);
        timing.voxels.clone_from(&self.outcome.voxels_per_level);
        self.device.cpu.on_threads(|| semantics.fill(points, &self.outcome));
        mem::swap(&mut semantics.distributions, &mut self.outcome.distributions);
        Ok(())
    }

    /// Returns one row of logits for each point that is in range.
    pub fn logits(&mut self, points: &Points) -> Result<Vec<f32>> {
        let reach = self.load(points);
        self.device.logits(&self.input, reach)
    }

    pub fn release_memory(&mut self) {
        self.input = Vec::new();
        self.outcome = Outcome::default();
        self.device.release_memory();
    }

    /// Converts the points to the sensor height and intensity scale of the model's training data.
    /// Returns their largest absolute coordinate along each axis.
    fn load(&mut self, points: &Points) -> [f32; 3] {
        let encoding = &self.device.model.description.input;
        let (height, gain) = (encoding.sensor_height, encoding.intensity_max as f32);
        let in_model_frame = |it: &Point| [it.x, it.y, (it.z - height) as f32, it.intensity * gain];
        let input = &mut self.input;
        input.resize(points.rows.len(), LidarPoint::default());
        let [x, y, z, _] = self.device.cpu.on_threads(|| {
            let written = fill_in_shares(input, |row| {
                let point = &points.rows[row];
                point.is_in_range.then(|| in_model_frame(point))
            });
            input.truncate(written);
            let reach_of = |rows: &[LidarPoint]| rows.iter().copied().fold([0.0; 4], farther);
            input.par_chunks(share_of(written)).map(reach_of).reduce(|| [0.0; 4], farther)
        });
        [x, y, z]
    }
}

/// The larger of `reach` and the absolute value of `row`, in each lane. Unlike `f32::max`, this
/// comparison compiles to one vector instruction.
fn farther(reach: [f32; 4], row: LidarPoint) -> [f32; 4] {
    array::from_fn(|axis| if row[axis].abs() > reach[axis] { row[axis].abs() } else { reach[axis] })
}
