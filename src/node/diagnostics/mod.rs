//! Counts what happens to each scan, for the diagnostics.

mod counter;
mod losses;
mod report;

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Display,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use smart_default::SmartDefault;
use sparseg::{
    Config,
    finding::{Finding, Subject},
    io::ros::Status,
    pipeline::{Calibration, Device, Pipeline, Results},
};

use self::{counter::Counter, losses::Losses};

/// The number of recent scans from which the percentiles are computed.
const TIMINGS_KEPT: usize = 200;

/// The times of one scan: each stage, the total, the `latency` since its arrival, and the `age`
/// since its stamp.
type Times = Vec<(&'static str, Duration)>;

#[derive(Default)]
struct Lidar {
    /// The message to report if no clouds arrive.
    silence: String,
    heard: Counter,
    losses: Losses,
    lost: Counter,
    /// Scans that were labelled without a scan from every other lidar.
    unfused: Counter,
    processed: Counter,
    rejected: Counter,
    /// Whether the lidar's last scan was rejected.
    is_failing: bool,
    rejection: String,
    calibration: Option<Calibration>,
    blind_since: Option<Instant>,
}

#[derive(SmartDefault)]
struct Record {
    node: String,
    #[default(Instant::now())]
    began: Instant,
    config: Config,
    device: String,
    precision: String,
    device_warning: Option<String>,
    lidars: Vec<Lidar>,
    dropped: Counter,
    slow: Counter,
    last_rejection: String,
    times: VecDeque<Times>,
    /// The findings in `Results::findings`, each with the time at which it was last seen. The time
    /// is kept because a finding may come and go between two reports.
    findings: BTreeMap<Subject, (Finding, Instant)>,
    has_pose: bool,
    pose_source: String,
    failure: Option<String>,
}

impl Record {
    fn note_device(&mut self, device: &Device) {
        self.device = device.name();
        self.precision = device.precision().to_string();
        self.device_warning.clone_from(&device.warning);
    }
}

#[derive(Clone)]
pub struct Monitor(Arc<Mutex<Record>>);

impl Monitor {
    pub fn new(node: &str, pipeline: &Pipeline) -> Self {
        let lidars = pipeline.calibrations().map(|_| Lidar::default()).collect();
        let record = Record { node: node.into(), lidars, ..Record::default() };
        let monitor = Self(Arc::new(Mutex::new(record)));
        monitor.reconfigured(pipeline);
        monitor
    }

    pub fn reconfigured(&self, pipeline: &Pipeline) {
        let mut record = self.record();
        record.config = pipeline.settings().config.clone();
        record.note_device(pipeline.device());
        record
            .lidars
            .iter_mut()
            .zip(pipeline.calibrations())
            .for_each(|(lidar, calibration)| lidar.calibration = Some(calibration.clone()));
    }

    pub fn explain_silence(&self, input: usize, why: String) {
        self.record().lidars[input].silence = why;
    }

    pub fn heard(&self, input: usize, stamp: Duration) {
        let lidar = &mut self.record().lidars[input];
        lidar.heard.add(1);
        lidar.lost.add(lidar.losses.before(stamp));
    }

    /// Counts a waiting scan that was replaced by a newer one.
    pub fn dropped(&self) {
        self.record().dropped.add(1);
    }

    pub fn found(&self, findings: &[Finding]) {
        let stamped = findings.iter().map(|it| (it.subject, (it.clone(), Instant::now())));
        self.record().findings.extend(stamped);
    }

    /// Records a group of scans that were labelled together.
    pub fn labelled(&self, results: &Results, pipeline: &Pipeline) {
        let mut record = self.record();
        record.has_pose = results.odometry.is_some();
        record.pose_source = pipeline.pose_source();
        record.note_device(pipeline.device());
        if results.scans.len() < record.lidars.len() {
            results.scans.iter().for_each(|scan| record.lidars[scan.input].unfused.add(1));
        }
    }

    pub fn processed(&self, input: usize, times: Times, calibration: &Calibration) {
        let mut record = self.record();
        let budget = record.config.diagnostics.latency_budget_ms;
        let is_slow = times
            .iter()
            .any(|(name, time)| *name == "latency" && time.as_secs_f64() * 1e3 > budget);
        record.slow.add(is_slow.into());
        if record.times.len() == TIMINGS_KEPT {
            record.times.pop_front();
        }
        record.times.push_back(times);
        let lidar = &mut record.lidars[input];
        lidar.processed.add(1);
        lidar.is_failing = false;
        lidar.blind_since =
            calibration.is_blind.then(|| lidar.blind_since.unwrap_or_else(Instant::now));
        lidar.calibration = Some(calibration.clone());
    }

    pub fn rejected(&self, input: usize, why: &dyn Display) {
        tracing::warn!("rejected a cloud: {why}");
        let mut record = self.record();
        record.last_rejection = why.to_string();
        let lidar = &mut record.lidars[input];
        lidar.rejected.add(1);
        lidar.is_failing = true;
        lidar.rejection = why.to_string();
    }

    /// Records the failure that makes the node exit.
    pub fn failed(&self, why: String) {
        self.record().failure = Some(why);
    }

    pub fn report(&self) -> Vec<Status> {
        self.record().statuses()
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
