//! The way of a scan, from clouds and transforms to labels, obstacles, objects and a cost grid.
//!
//! The pipeline reads no clock. Time is the stamps, and the times that its caller passes in.

mod class_table;
mod clouds;
mod findings;
mod outputs;
mod results;
mod scene;
mod segmenter;
mod settings;

use std::{
    mem,
    time::{Duration, Instant},
};

#[doc(hidden)]
pub use self::{
    class_table::ClassTable,
    outputs::Topic,
    settings::{Change, Settings},
};
pub use self::{
    outputs::{Output, Outputs},
    results::{LabelledScan, Labels, Masks, Rejection, Results},
    segmenter::Segmenter,
};
use self::{
    results::{Products, vehicle_frame},
    scene::Scene,
};
#[doc(hidden)]
pub use crate::intake::{SweepAssembler, namespaces_of, odometry_topic};
use crate::{
    cloud,
    config::{self, Config, FrameChoice},
    finding::Finding,
    frame::{self, Frame, Scan},
    intake::Intake,
    map::MAX_GRID_AGE,
    model::{self, Class, Model},
    network::{Categorizer, Device, LabelFilter, Network},
    odometry::{self, Odometry},
    preprocess::{CalibratedScan, Preprocessor},
    sparse,
    timing::Timing,
};
pub use crate::{
    intake::{Event, GivenPose, Transform},
    map::CostGrid,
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

/// Labels the scans of one vehicle's lidars. [`push`](Self::push) what arrives, and
/// [`process`](Self::process) each [frame](Self::next_frame) that is then ready.
pub struct Pipeline {
    settings: Settings,
    intake: Intake,
    preprocessor: Preprocessor,
    network: Network,
    label_filter: LabelFilter,
    categorizer: Categorizer,
    odometry: Odometry,
    /// The frame whose motion `odometry` follows.
    vehicle_frame: Option<String>,
    scene: Scene,
    /// The latest. Once there has been any, the outputs are in its frame.
    given_odometry: Option<frame::Odometry>,
    logged_pose_source: String,
    /// The last grid that was given out, and when its frame arrived.
    last_grid: Option<(Duration, CostGrid)>,
    findings: Vec<Finding>,
    /// About how many bytes the last frame took.
    last_load: usize,
}

impl Pipeline {
    /// Loads the model that `config` names, onto its device.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Self::with_model(config, &settings::load_model(config)?)
    }

    /// Uses `model`, whatever `config` names.
    pub fn with_model(config: &Config, model: &Model) -> Result<Self, Error> {
        let settings = Settings::new(config, model.clone())?;
        Ok(Self {
            intake: Intake::new(config),
            preprocessor: Preprocessor::new(config, settings.expectations()),
            network: Network::open(config, model)?,
            label_filter: LabelFilter::default(),
            categorizer: Categorizer::default(),
            odometry: Odometry::default(),
            vehicle_frame: None,
            scene: Scene::default(),
            given_odometry: None,
            logged_pose_source: String::new(),
            last_grid: None,
            findings: Vec::new(),
            last_load: 0,
            settings,
        })
    }

    fn run(
        &mut self,
        scans: &[CalibratedScan],
        wanted: Outputs,
        began: Instant,
    ) -> Result<Results, Error> {
        let runs_scene = self.runs_scene(wanted);
        let Settings { config, table, .. } = &self.settings;
        let follows_motion = config.odom_frame != FrameChoice::None;
        // A map that remembers needs to know what moves.
        let tracks = follows_motion || wanted.iter().any(|output| output.needs_tracks(config));
        let smooths = follows_motion && config.steady_labels;
        let (threads, mut timing) = (self.network.device.cpu.clone(), Timing::default());

        let points =
            threads.on_threads(|| self.preprocessor.run(scans, &self.odometry.predict()))?;
        timing.stages.push(("prepare", began.elapsed()));
        let semantics = self.network.predict(points, runs_scene || smooths, &mut timing)?;
        let products = threads.on_threads(|| {
            let mut lap = Instant::now();
            let mut odometry = odometry::Outcome::alone();
            if follows_motion {
                let category_of = |row| table.categories.of(semantics.label_of(row).class);
                odometry = self.odometry.update(
                    points,
                    category_of,
                    &vehicle_frame(scans, config).1,
                    config,
                );
                timing.lap("odometry", &mut lap);
            }
            let motion = &odometry.motion;
            if smooths {
                self.label_filter.smooth(semantics, points, motion, &table.categories);
                timing.lap("memory", &mut lap);
            }
            let (mut scene, mut grid) = (None, None);
            if runs_scene {
                let probabilities = self.categorizer.run(semantics, &table.categories);
                timing.lap("groups", &mut lap);
                scene = Some(self.scene.update(
                    points,
                    probabilities,
                    motion,
                    tracks.then_some(&table.classes),
                    config,
                    &mut timing,
                ));
            }
            if !wanted.is_disjoint(Output::Grid | Output::Occupied) {
                grid = Some(self.scene.grid(&table.costs, config, &mut timing));
            }
            Products { points, semantics, odometry, scene, grid }
        });

        let findings = findings::of_frame(&products, CalibratedScan::leader(scans), wanted);
        Finding::update(&mut self.findings, findings);
        let odom_frame = self.given_odometry.as_ref().map(|given| given.frame.as_str());
        let mut results =
            threads.on_threads(|| Results::new(scans, products, wanted, odom_frame, config));
        results.findings.clone_from(&self.findings);
        results.timing = Timing { total: began.elapsed(), ..timing };
        Ok(results)
    }

    /// With given odometry the map takes in every frame, whoever is listening.
    fn runs_scene(&self, wanted: Outputs) -> bool {
        let is_wanted = wanted.iter().any(|output| output.needs_scene(&self.settings.config));
        is_wanted || self.given_odometry.is_some()
    }

    /// Makes the `wanted` outputs of a frame: usually one [`Results`]. A scan that cannot be
    /// labelled is rejected, and costs the others nothing. The only error is a failed device.
    pub fn process(
        &mut self,
        frame: &Frame,
        wanted: Outputs,
    ) -> Result<Vec<Result<Results, Rejection>>, Error> {
        let began = Instant::now();
        let (scans, rejected) = self.calibrate(frame);
        self.note_frames(&scans);
        // A map that has missed a frame no longer knows where the vehicle is.
        if !self.runs_scene(wanted) {
            self.scene.restart();
        }
        let mut all = Vec::from_iter(rejected.into_iter().map(Err));
        let mut batches = Vec::from_iter((!scans.is_empty()).then_some(&scans[..]));
        while let Some(batch) = batches.pop() {
            match (self.run(batch, wanted, began), batch) {
                (Ok(mut results), _) => {
                    results.findings.extend_from_slice(&frame.findings);
                    if let Some(grid) = &results.grid {
                        self.last_grid = Some((frame.arrived(), grid.clone()));
                    }
                    all.push(Ok(results));
                }
                (Err(error @ Error::Engine(sparse::Error::Device(_))), _) => return Err(error),
                (Err(why), [only]) => all.push(Err(Rejection::new(&only.scan, why))),
                (Err(_), _) => batches.extend(batch.chunks(1).rev()),
            }
        }
        self.trim_memory(&frame.scans, all.iter().flatten());
        Ok(all)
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
        (scans, rejected)
    }

    /// Takes events in the order of their arrival. `arrived` may be on any one clock.
    pub fn push(&mut self, arrived: Duration, event: Event) {
        self.intake.push(arrived, event);
    }

    /// The next frame whose scans have their poses, or have waited long enough for them. A scan
    /// that lacks its transform to `ground_frame` is rejected.
    pub fn next_frame(&mut self) -> Option<Result<Frame, Rejection>> {
        let released = self.intake.next_frame()?;
        Some(released.map_err(|refused| Rejection::new(&refused.0, refused.1)))
    }

    /// When the next wait for a transform or for another lidar times out, or the last grid expires.
    pub fn deadline(&self) -> Option<Duration> {
        self.intake.deadline().into_iter().chain(self.grid_deadline()).min()
    }

    /// The last grid with nothing free in it, once no new one has been made for some seconds. A
    /// grid never times out by itself, so this must take its place.
    pub fn expired_grid(&mut self, now: Duration) -> Option<CostGrid> {
        self.grid_deadline().filter(|&deadline| deadline <= now)?;
        self.last_grid.take().map(|(_, grid)| grid.expired())
    }

    fn grid_deadline(&self) -> Option<Duration> {
        self.last_grid.as_ref().map(|(arrived, _)| *arrived + MAX_GRID_AGE)
    }

    /// Says that nothing more has arrived by `now`.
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

    /// Each lidar's, as of its latest scan.
    pub fn calibrations(&self) -> impl Iterator<Item = &Calibration> {
        self.preprocessor.calibrations()
    }

    #[doc(hidden)]
    pub fn device(&self) -> &Device {
        &self.network.device
    }

    #[doc(hidden)]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// `change` must come from this pipeline's settings, and all frames must have been taken.
    #[doc(hidden)]
    pub fn apply(&mut self, Change { settings, network, recalibrated }: Change) {
        let old = mem::replace(&mut self.settings, settings);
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
            self.scene.forget_classes();
        }
    }

    /// Where the poses come from, in words.
    #[doc(hidden)]
    pub fn pose_source(&self) -> String {
        findings::pose_source(self.given_odometry.as_ref(), &self.settings.config)
    }

    /// Takes a frame that is not labelled. It still calibrates the lidars, so that later frames get
    /// the same labels, but those cannot build on it.
    #[doc(hidden)]
    pub fn skip(&mut self, frame: &Frame) -> (Vec<CalibratedScan>, Vec<Rejection>) {
        let (scans, rejected) = self.calibrate(frame);
        self.note_frames(&scans);
        self.forget_history();
        (scans, rejected)
    }

    /// Notices another frame for the vehicle, and another given odometry.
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
        self.scene.restart();
    }

    fn forget_history(&mut self) {
        self.odometry.restart();
        self.scene.restart();
    }

    /// Frees the stages' buffers after an outsized frame, and after a run of large ones.
    fn trim_memory<'a>(&mut self, scans: &[Scan], results: impl Iterator<Item = &'a Results>) {
        const BYTES_A_POINT: usize = 100;
        const BYTES_A_VOXEL: usize = 600;
        const LARGE_LOAD: usize = 200_000_000;
        let points: usize = scans.iter().map(|scan| scan.message.cloud.len()).sum();
        let voxels = results.flat_map(|it| it.timing.voxels.clone()).reduce(|a, b| a + b);
        // A cloud that was refused may have had a voxel for each point.
        let load = BYTES_A_POINT * points + BYTES_A_VOXEL * voxels.unwrap_or(points);
        let last_load = mem::replace(&mut self.last_load, load);
        if load.max(last_load) > LARGE_LOAD.max(3 * load.min(last_load)) {
            self.preprocessor.release_memory();
            self.network.release_memory();
            self.categorizer = Categorizer::default();
            self.label_filter = LabelFilter::default();
        }
    }
}
