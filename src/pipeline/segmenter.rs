//! A simple interface that labels one cloud at a time.

use std::time::Duration;

use super::{Error, Event, Labels, Outputs, Pipeline, settings::load_model};
use crate::{
    cloud::{Cloud, StampedCloud},
    config::{Config, FrameChoice},
    frame::{Frame, Points, Prediction},
    model::{Class, Model},
};

/// Labels the clouds of one lidar, without stamps or transforms. For anything more, use
/// [`Pipeline`].
pub struct Segmenter(Pipeline);

impl Segmenter {
    /// Loads the model that `config` names, onto its device.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Self::with_model(config, &load_model(config)?)
    }

    /// Uses `model`, and ignores the model that `config` names.
    pub fn with_model(config: &Config, model: &Model) -> Result<Self, Error> {
        Pipeline::with_model(&Config { odom_frame: FrameChoice::None, ..config.clone() }, model)
            .map(Self)
    }

    /// Labels every point. After an error the segmenter is ready for the next cloud.
    pub fn segment(&mut self, cloud: &Cloud) -> Result<Labels, Error> {
        let frame = self.frame_of(cloud)?;
        let outcome = self.0.process(&frame, Outputs::empty())?.swap_remove(0);
        Ok(outcome.map_err(|rejection| rejection.why)?.scans.swap_remove(0).labels)
    }

    /// The network's output for each point and class, or NaN where a point gets no label.
    pub fn logits(&mut self, cloud: &Cloud) -> Result<Vec<f32>, Error> {
        let (frame, width) = (self.frame_of(cloud)?, self.classes().len());
        let Pipeline { preprocessor, network, .. } = &mut self.0;
        let scan = preprocessor.calibrate(&frame.scans[0], &Prediction::default())?;
        let points = &mut Points::default();
        let prepare = || preprocessor.run(&[scan], &Prediction::default(), points);
        network.device.cpu.on_threads(prepare)?;
        let labelled = points.rows.iter().filter(|point| point.is_in_range);
        let mut logits = vec![f32::NAN; cloud.len() * width];
        for (point, row) in labelled.zip(network.logits(points)?.chunks(width)) {
            logits[point.index as usize * width..][..width].copy_from_slice(row);
        }
        Ok(logits)
    }

    /// The model's classes.
    pub fn classes(&self) -> &[Class] {
        self.0.classes()
    }

    fn frame_of(&mut self, cloud: &Cloud) -> Result<Frame, Error> {
        let cloud = StampedCloud::new(Duration::ZERO, "", cloud.clone());
        self.0.push(Duration::ZERO, Event::Cloud { input: 0, cloud });
        self.0.flush();
        let frame = self.0.next_frame().expect("a flush releases every scan");
        frame.map_err(|rejection| rejection.why)
    }
}
