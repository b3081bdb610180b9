//! The pipeline that turns clouds and transforms into labels, obstacles, objects and a cost grid.
//!
//! It has two halves. [`Pipeline::label`] computes the labels, and [`Scene::complete`] adds the
//! results of the map and the tracker. [`Pipeline::process`] runs both. A caller can also run the
//! second half on another thread while the next frame is labelled, with the same results.
//!
//! No result depends on a clock, apart from the timings. The pipeline takes the time from the
//! stamps, and from the times that its caller passes in.

mod class_table;
mod clouds;
mod findings;
mod labelled;
mod outputs;
mod results;
mod scene;
mod segmenter;
mod settings;
#[cfg(test)]
mod stage_tests;

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use self::class_table::ClassTable;
pub use self::{
    labelled::Labelled,
    outputs::{Output, Outputs, Topic},
    results::{LabelledScan, Labels, Masks, Rejection, Results},
    scene::Scene,
    segmenter::Segmenter,
    settings::{Change, Settings},
};
use self::{
    labelled::{Outdated, Rows, SceneInput, SpareRows},
    results::vehicle_frame,
};
use crate::{
    cloud,
    config::{self, Config, FrameChoice},
    finding::Finding,
    frame::{self, Frame, Scan},
    intake::Intake,
    model::{self, Class, Model},
    network::{LabelFilter, Network},
    odometry::{self, Odometry},
    preprocess::{CalibratedScan, Preprocessor},
    sparse,
    timing::Timing,
};
pub use crate::{
    intake::{Event, GivenPose, SweepAssembler, Transform, namespaces_of, odometry_topic},
    map::CostGrid,
    network::Device,
    odometry::{Estimate, Velocity},
    preprocess::{Calibration, Extrinsics},
    tracking::Object,
};

/// Why a pipeline could not be made, or could not label a scan.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The parameters are wrong.
    #[error(transparent)]
    Config(#[from] config::Error),
    /// The model cannot be loaded.
    #[error(transparent)]
    Model(#[from] model::Error),
    /// The cloud does not fit the parameters, or has no mount.
    #[error(transparent)]
    Cloud(#[from] cloud::Error),
    /// The device is missing or failed, or a value overflowed.
    #[error(transparent)]
    Engine(#[from] sparse::Error),
}

/// Labels the scans of one vehicle's lidars. Call [`push`](Self::push) for each message that
/// arrives, and then [`process`](Self::process) for each frame that
/// [`next_frame`](Self::next_frame) returns.
pub struct Pipeline {
    settings: Arc<Settings>,
    intake: Intake,
    preprocessor: Preprocessor,
    network: Network,
    odometry: Odometry,
    label_filter: LabelFilter,
    spare_rows: SpareRows,
    /// The scene that `process` uses.
    scene: Scene,
    demand: Demand,
    outdated: Outdated,
    /// The name of the tf frame whose motion `odometry` follows.
    vehicle_frame: Option<String>,
    /// The latest given odometry. Once any has been received, the outputs are in its frame.
    given_odometry: Option<frame::Odometry>,
    logged_pose_source: String,
    findings: Vec<Finding>,
    /// An estimate of the memory that the last frame needed, in bytes.
    last_load: usize,
}

/// Decides whether the scene runs for a frame when no wanted output needs it.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    /// The scene has not run yet. It starts when an output needs it, or when odometry is given, so
    /// that a late subscriber finds a complete map.
    NotStarted,
    /// The scene has started and keeps running, because the map is lost if it misses frames.
    Started,
    /// The caller wants the same outputs for every frame, so the scene runs only if they need it.
    Fixed,
}

impl Pipeline {
    /// Loads the model that `config` names, onto its device.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Self::with_model(config, &settings::load_model(config)?)
    }

    /// Uses `model`, and ignores the model that `config` names.
    pub fn with_model(config: &Config, model: &Model) -> Result<Self, Error> {
        let settings = Settings::new(config, model.clone())?;
        Ok(Self {
            intake: Intake::new(config),
            preprocessor: Preprocessor::new(config, settings.expectations()),
            network: Network::open(config, model)?,
            label_filter: LabelFilter::default(),
            spare_rows: SpareRows::default(),
            demand: Demand::NotStarted,
            outdated: Outdated::Nothing,
            odometry: Odometry::default(),
            vehicle_frame: None,
            scene: Scene::default(),
            given_odometry: None,
            logged_pose_source: String::new(),
            findings: Vec::new(),
            last_load: 0,
            settings: Arc::new(settings),
        })
    }

    /// Computes the `wanted` outputs for a frame, usually as one [`Results`]. A scan that cannot be
    /// labelled becomes a [`Rejection`], and does not affect the other scans. The call itself fails
    /// only if the device fails.
    pub fn process(
        &mut self,
        frame: &Frame,
        wanted: Outputs,
    ) -> Result<Vec<Result<Results, Rejection>>, Error> {
        let outcomes = self.label(frame, wanted)?.into_iter();
        Ok(outcomes.map(|outcome| Ok(self.scene.complete(outcome?))).collect())
    }

    /// The first half of [`process`](Self::process). Pass every [`Labelled`] to the same [`Scene`],
    /// in order.
    pub fn label(
        &mut self,
        frame: &Frame,
        wanted: Outputs,
    ) -> Result<Vec<Result<Labelled, Rejection>>, Error> {
        let began = Instant::now();
        let (scans, rejected) = self.calibrate(frame);
        let mut all = Vec::from_iter(rejected.into_iter().map(Err));
        let mut batches = Vec::from_iter((!scans.is_empty()).then_some(&scans[..]));
        while let Some(batch) = batches.pop() {
            match (self.label_scans(batch, frame, wanted, began), batch) {
                (Ok(labelled), _) => all.push(Ok(labelled)),
                (Err(error @ Error::Engine(sparse::Error::Device(_))), _) => return Err(error),
                (Err(why), [only]) => all.push(Err(Rejection::new(&only.scan, why))),
                // Try each scan alone, to find the one that fails.
                (Err(_), _) => batches.extend(batch.chunks(1).rev()),
            }
        }
        self.trim_memory(&frame.scans, all.iter().flatten().map(Labelled::results));
        Ok(all)
    }

    fn label_scans(
        &mut self,
        scans: &[CalibratedScan],
        frame: &Frame,
        wanted: Outputs,
        began: Instant,
    ) -> Result<Labelled, Error> {
        let runs_scene = self.runs_scene(wanted);
        let Settings { config, table, .. } = &*self.settings;
        let follows_motion = config.odom_frame != FrameChoice::None;
        let smooths = follows_motion && config.steady_labels;
        let (threads, mut timing) = (self.network.device.cpu.clone(), Timing::default());
        let mut rows = self.spare_rows.take();
        let Rows { points, semantics } = &mut rows;

        let (mut results, odometry) = threads.on_threads(|| {
            self.preprocessor.run(scans, &self.odometry.predict(), points)?;
            timing.stages.push(("prepare", began.elapsed()));
            self.network.predict(points, runs_scene || smooths, semantics, &mut timing)?;
            let mut lap = Instant::now();
            let mut odometry = odometry::Outcome::alone();
            if follows_motion {
                let category_of = |row| table.categories.of(semantics.label_of(row).class);
                let (_, to_vehicle) = vehicle_frame(scans, config);
                odometry = self.odometry.update(points, category_of, &to_vehicle, config);
                timing.lap("odometry", &mut lap);
            }
            if smooths {
                self.label_filter.smooth(semantics, points, &odometry.motion, &table.categories);
                timing.lap("memory", &mut lap);
            }
            let odom_frame = self.given_odometry.as_ref().map(|given| given.frame.as_str());
            let labels = results::label_scans(scans, points, semantics, wanted, config);
            Ok::<_, Error>((Results::new(scans, labels, &odometry, odom_frame, config), odometry))
        })?;

        let findings = findings::of_odometry(&odometry, CalibratedScan::leader(scans));
        Finding::update(&mut self.findings, findings);
        results.is_restart = frame.is_restart;
        results.findings = [&self.findings[..], &frame.findings].concat();
        results.timing = Timing { total: began.elapsed(), ..timing };
        let rows = self.spare_rows.share(rows);
        let for_scene = runs_scene.then(|| SceneInput {
            rows,
            motion: odometry.motion,
            has_lost_track: odometry.has_lost_track,
            outdated: mem::take(&mut self.outdated),
            threads,
        });
        let (settings, arrived) = (self.settings.clone(), frame.arrived());
        Ok(Labelled { results, wanted, settings, arrived, for_scene })
    }

    fn runs_scene(&mut self, wanted: Outputs) -> bool {
        let is_wanted = wanted.iter().any(|output| output.needs_scene(&self.settings.config));
        if self.demand == Demand::NotStarted && (is_wanted || self.given_odometry.is_some()) {
            self.demand = Demand::Started;
        }
        // Without `odom_frame`, the map keeps nothing from one scan to the next.
        let remembers = self.settings.config.odom_frame != FrameChoice::None;
        let runs = is_wanted || (self.demand == Demand::Started && remembers);
        if !runs {
            self.outdated = Outdated::Everything;
        }
        runs
    }

    /// Promises that the same outputs will be wanted for every frame. The map and the tracker then
    /// run only if those outputs need them. By default they are kept up to date for outputs that
    /// may be wanted later.
    pub fn fix_outputs(&mut self) {
        self.demand = Demand::Fixed;
    }

    fn calibrate(&mut self, frame: &Frame) -> (Vec<CalibratedScan>, Vec<Rejection>) {
        if frame.is_restart {
            self.preprocessor.restart();
            self.forget_drive();
        }
        let prediction = self.odometry.predict();
        let (mut scans, mut rejected) = (Vec::<CalibratedScan>::new(), Vec::new());
        for scan in &frame.scans {
            match self.preprocessor.calibrate(scan, &prediction) {
                Ok(calibrated) => scans.push(calibrated),
                Err(why) => rejected.push(Rejection::new(scan, why)),
            }
        }
        if scans.iter().any(|each| each.calibration.is_remounted) {
            self.forget_history();
        }
        self.note_frames(&scans);
        (scans, rejected)
    }

    /// Adds an event. Push events in the order of their arrival. `arrived` may come from any clock,
    /// but always from the same one.
    pub fn push(&mut self, arrived: Duration, event: Event) {
        self.intake.push(arrived, event);
    }

    /// The next frame whose scans have their poses, or have waited long enough for them. A scan
    /// that lacks its transform to `ground_frame` is rejected.
    pub fn next_frame(&mut self) -> Option<Result<Frame, Rejection>> {
        let released = self.intake.next_frame()?;
        Some(released.map_err(|refused| Rejection::new(&refused.0, refused.1)))
    }

    /// The next time at which a wait for a transform or for another lidar ends, or the last grid
    /// expires.
    pub fn deadline(&self) -> Option<Duration> {
        self.intake.deadline().into_iter().chain(self.scene.deadline()).min()
    }

    /// Calls [`Scene::expired_grid`] on the scene that [`process`](Self::process) uses.
    pub fn expired_grid(&mut self, now: Duration) -> Option<CostGrid> {
        self.scene.expired_grid(now)
    }

    /// Advances the time to `now`, which ends the waits that have timed out.
    pub fn advance(&mut self, now: Duration) {
        self.intake.advance(now);
    }

    /// Ends every wait, as at the end of a recording.
    pub fn flush(&mut self) {
        self.intake.flush();
    }

    /// The model's classes.
    pub fn classes(&self) -> &[Class] {
        self.settings.model.classes()
    }

    /// The calibration of each lidar, as of its latest scan.
    pub fn calibrations(&self) -> impl Iterator<Item = &Calibration> {
        self.preprocessor.calibrations()
    }

    /// The processor that runs the network.
    pub fn device(&self) -> &Device {
        &self.network.device
    }

    /// The current settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Changes the parameters between two frames. Create the change with [`Settings::change_to`]
    /// from this pipeline's settings, and process all waiting frames first.
    pub fn apply(&mut self, Change { settings, network, recalibrated }: Change) {
        let old = mem::replace(&mut self.settings, Arc::new(settings));
        let new = &self.settings;
        self.intake.reconfigure(&new.config);
        self.preprocessor.reconfigure(&new.config, new.expectations(), &recalibrated);
        if let Some(network) = network {
            self.network = network;
        }
        if new.config.odom_frame != old.config.odom_frame {
            self.forget_drive();
        } else if !new.can_keep_labels_of(&old) {
            self.label_filter = LabelFilter::default();
            self.outdated = self.outdated.max(Outdated::Classes);
        }
    }

    /// Describes where the poses come from.
    pub fn pose_source(&self) -> String {
        findings::pose_source(self.given_odometry.as_ref(), &self.settings.config)
    }

    /// Skips a frame without labelling it. The frame still calibrates the lidars, so that later
    /// frames get the same labels. The map, the tracks and the odometry restart after it.
    pub(crate) fn skip(&mut self, frame: &Frame) {
        self.calibrate(frame);
        self.forget_history();
    }

    /// Detects a change of the vehicle's tf frame or of the given odometry, and logs the source of
    /// the poses when it changes.
    fn note_frames(&mut self, scans: &[CalibratedScan]) {
        if scans.is_empty() {
            return;
        }
        let (vehicle_frame, _) = vehicle_frame(scans, &self.settings.config);
        if self.vehicle_frame.as_deref() != Some(vehicle_frame) {
            self.vehicle_frame = Some(vehicle_frame.into());
            self.forget_history();
        }
        if let Some(given) = &CalibratedScan::leader(scans).scan.odometry {
            if self.given_odometry.as_ref().is_some_and(|last| last.frame != given.frame) {
                self.odometry.forget_given();
            }
            self.given_odometry = Some(given.clone());
        }
        let source = self.pose_source();
        if source != self.logged_pose_source && self.settings.config.odom_frame != FrameChoice::None
        {
            tracing::info!("poses come from {source}");
            self.logged_pose_source = source;
        }
    }

    fn forget_drive(&mut self) {
        self.given_odometry = None;
        self.odometry = Odometry::default();
        self.outdated = Outdated::Everything;
    }

    fn forget_history(&mut self) {
        self.odometry.restart();
        self.outdated = Outdated::Everything;
    }

    /// Frees the stages' buffers when the load jumps: after an unusually large frame, and when a
    /// series of large frames ends.
    fn trim_memory<'a>(&mut self, scans: &[Scan], results: impl Iterator<Item = &'a Results>) {
        const BYTES_PER_POINT: usize = 100;
        const BYTES_PER_VOXEL: usize = 600;
        const LARGE_LOAD: usize = 200_000_000;
        let points: usize = scans.iter().map(|scan| scan.message.cloud.len()).sum();
        let voxels = results.flat_map(|it| it.timing.voxels.clone()).reduce(|a, b| a + b);
        // A rejected cloud has no voxel count, so assume one voxel for each point.
        let load = BYTES_PER_POINT * points + BYTES_PER_VOXEL * voxels.unwrap_or(points);
        let last_load = mem::replace(&mut self.last_load, load);
        if load.max(last_load) > LARGE_LOAD.max(3 * load.min(last_load)) {
            self.spare_rows = SpareRows::default();
            self.network.release_memory();
            self.label_filter = LabelFilter::default();
        }
    }
}
