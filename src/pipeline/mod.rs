//! The way of a scan through time. The node and the command line only feed it and carry its
//! results away.
//!
//! It reads no clock: time is the stamps, and the times of arrival that come with the events.
#![allow(missing_docs)] // Public only for the two programs.

mod clouds;
mod intake;
mod outputs;
mod results;
mod scenery;
mod synchronizer;

use std::time::{Duration, Instant};

use self::{intake::Intake, scenery::Scenery};
use crate::{
    config::Config,
    segmenter::{Change, Error, Segmenter, Settings, Timing},
    sensor::Finding,
    sparse,
};
pub use intake::{Arrival, Event, Moment, Rejection};
pub use outputs::{Output, Topic, Wanted};
pub use results::{LabelledScan, Results, Role, Scene};

pub struct Pipeline {
    intake: Intake,
    segmenter: Segmenter,
    scenery: Scenery,
    /// About transforms and clocks. Each sensor keeps its own.
    findings: Vec<Finding>,
}

impl Pipeline {
    pub fn new(config: &Config) -> Result<Self, Error> {
        Segmenter::new(config).map(Self::around)
    }

    pub fn around(segmenter: Segmenter) -> Self {
        let settings = segmenter.settings();
        Self {
            intake: Intake::new(&settings.config),
            scenery: Scenery::new(settings),
            segmenter,
            findings: Vec::new(),
        }
    }

    /// Labels a moment. A scan that cannot be labelled is rejected, and costs the others nothing.
    /// The only error is a device that has failed.
    pub fn process(&mut self, mut moment: Moment, wanted: Wanted) -> Result<Vec<Results>, Error> {
        let began = Instant::now();
        let rejected = self.calibrate(&mut moment);
        let mut all = vec![Results { rejected, ..Results::default() }];
        let mut groups = Vec::from_iter((!moment.scans.is_empty()).then_some(moment.scans));
        while let Some(scans) = groups.pop() {
            match self.label(&scans, wanted, began) {
                Ok(outcome) => {
                    all.push(outcome.into_results(scans, &self.segmenter, &self.findings))
                }
                Err(error @ Error::Engine(sparse::Error::Device(_))) => return Err(error),
                Err(why) if scans.len() == 1 => {
                    all[0].rejected.push(Rejection::new(&scans[0], why))
                }
                Err(_) => groups.extend(scans.into_iter().rev().map(|scan| vec![scan])),
            }
        }
        if self.segmenter.has_excess_memory() {
            self.scenery.release_memory();
            self.segmenter.release_memory();
        }
        Ok(all)
    }

    fn label(
        &mut self,
        scans: &[Arrival],
        wanted: Wanted,
        began: Instant,
    ) -> Result<results::Draft, Error> {
        let Self { segmenter, scenery, .. } = self;
        let plan = wanted.plan(&segmenter.settings().config);
        let mut timing = Timing::default();

        bring_to_model_frame(segmenter, scans)?;
        timing.stages.push(("prepare", began.elapsed()));
        segmenter.predict(plan.memory || plan.groups, &mut timing)?;
        let view = scenery.view_from(segmenter, scans);
        if plan.memory {
            timing.stage("memory", || scenery.blend_with_earlier_scans(segmenter, &view));
        }
        let mut draft = results::Draft::new(segmenter, scans, view, plan);
        if plan.groups {
            timing.stage("groups", || scenery.sum_groups(segmenter, scans, &mut draft));
        }
        if plan.obstacles {
            timing.stage("obstacles", || scenery.find_obstacles(segmenter, &mut draft));
        }
        if plan.objects {
            timing.stage("objects", || scenery.track_objects(segmenter, &mut draft));
        }
        if plan.grid {
            timing.stage("grid", || scenery.update_grid(segmenter, &mut draft));
        }
        Ok(draft.timed(Timing { total: began.elapsed(), ..timing }))
    }

    /// Updates each sensor's calibration, and removes unusable scans from the moment. Call it for
    /// skipped moments too, so that later ones get the same labels.
    pub fn calibrate(&mut self, moment: &mut Moment) -> Vec<Rejection> {
        if moment.is_restart {
            self.scenery.forget();
        }
        let mut rejected = std::mem::take(&mut moment.rejected);
        moment.scans.retain(|scan| {
            let outcome = self.segmenter.calibrate(scan.scan(), scan.mount);
            outcome.map_err(|why| rejected.push(Rejection::new(scan, why))).is_ok()
        });
        if let Some(findings) = moment.findings.take() {
            Finding::renew(&mut self.findings, findings);
        }
        rejected
    }

    /// Events must come in the order of their arrival, which may be on any clock.
    pub fn push(&mut self, arrived: Duration, event: Event) {
        self.intake.push(arrived, event);
    }

    /// When the next wait for a transform or for another lidar times out.
    pub fn deadline(&self) -> Option<Duration> {
        self.intake.deadline()
    }

    /// Says that nothing more has arrived by `now`.
    pub fn advance(&mut self, now: Duration) {
        self.intake.advance(now);
    }

    /// Says that nothing which is waited for will come.
    pub fn flush(&mut self) {
        self.intake.flush();
    }

    pub fn next_moment(&mut self) -> Option<Moment> {
        self.intake.next_moment()
    }

    /// `change` must come from this pipeline's settings, and all moments must have been taken.
    pub fn apply(&mut self, change: Change) {
        self.intake.reconfigure(&change.settings.config);
        self.scenery.reconfigure(self.segmenter.settings(), &change.settings);
        self.segmenter.apply(change);
    }

    pub fn segmenter(&self) -> &Segmenter {
        &self.segmenter
    }

    pub fn settings(&self) -> &Settings {
        self.segmenter.settings()
    }

    /// What is wrong with transforms and clocks, as of the latest moment.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

fn bring_to_model_frame(segmenter: &mut Segmenter, scans: &[Arrival]) -> Result<(), Error> {
    segmenter.begin_moment(scans.iter().map(|scan| &scan.cloud.cloud))?;
    scans.iter().for_each(|scan| segmenter.bring_to_model_frame(scan.scan()));
    Ok(())
}
