//! Counts what happens to each scan, for the diagnostics.

mod counter;
mod losses;
mod report;

use std::{
    collections::VecDeque,
    fmt::Display,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use sparseg::{Config, Finding, Segmenter, SensorFit, io::ros::Status, pipeline::Results};

use self::{counter::Counter, losses::Losses};

/// Percentiles are over this many scans.
const TIMINGS_KEPT: usize = 200;

/// A scan's stages and total, its `latency` since it arrived, and its `age` since its stamp.
type Times = Vec<(&'static str, Duration)>;

#[derive(Default)]
struct Lidar {
    silence: String,
    heard: Counter,
    losses: Losses,
    lost: Counter,
    /// Scans that went through the network without one of each other lidar.
    unfused: Counter,
    processed: Counter,
    rejected: Counter,
    /// If its last scan was rejected.
    is_failing: bool,
    rejection: String,
    fit: SensorFit,
}

struct Record {
    node: String,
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
    /// About transforms and clocks.
    findings: Vec<Finding>,
    failure: Option<String>,
}

impl Record {
    fn note_device(&mut self, segmenter: &Segmenter) {
        self.device = segmenter.device();
        self.precision = segmenter.precision().to_string();
        self.device_warning = segmenter.device_warning().map(String::from);
    }
}

#[derive(Clone)]
pub struct Monitor(Arc<Mutex<Record>>);

impl Monitor {
    pub fn new(node: &str, segmenter: &Segmenter) -> Self {
        let monitor = Self(Arc::new(Mutex::new(Record {
            node: node.into(),
            began: Instant::now(),
            config: Config::default(),
            device: String::new(),
            precision: String::new(),
            device_warning: None,
            lidars: segmenter.sensor_fits().iter().map(|_| Lidar::default()).collect(),
            dropped: Counter::default(),
            slow: Counter::default(),
            last_rejection: String::new(),
            times: VecDeque::new(),
            findings: Vec::new(),
            failure: None,
        })));
        monitor.reconfigured(segmenter);
        monitor
    }

    pub fn reconfigured(&self, segmenter: &Segmenter) {
        let mut record = self.record();
        record.config = segmenter.settings().config.clone();
        record.note_device(segmenter);
        record
            .lidars
            .iter_mut()
            .zip(segmenter.sensor_fits())
            .for_each(|(lidar, fit)| lidar.fit.clone_from(fit));
    }

    pub fn explain_silence(&self, input: usize, why: String) {
        self.record().lidars[input].silence = why;
    }

    pub fn heard(&self, input: usize, stamp: Duration) {
        let lidar = &mut self.record().lidars[input];
        lidar.heard.add(1);
        lidar.lost.add(lidar.losses.before(stamp));
    }

    /// A newer scan has taken the place of one that was waiting.
    pub fn dropped(&self) {
        self.record().dropped.add(1);
    }

    /// These scans went through the network together.
    pub fn fused(&self, results: &Results, segmenter: &Segmenter) {
        let mut record = self.record();
        record.findings.clone_from(&results.findings);
        record.note_device(segmenter);
        if results.scans.len() < record.lidars.len() {
            results.scans.iter().for_each(|scan| record.lidars[scan.input].unfused.add(1));
        }
    }

    pub fn processed(&self, input: usize, times: Times, fit: &SensorFit) {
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
        lidar.fit.clone_from(fit);
    }

    pub fn rejected(&self, input: usize, why: &dyn Display) {
        tracing::warn!("rejected a cloud: {why}");
        let mut record = self.record();
        record.last_rejection = why.to_string();
        let lidar = &mut record.lidars[input];
        lidar.rejected.add(1);
        (lidar.is_failing, lidar.rejection) = (true, why.to_string());
    }

    /// The node is about to exit.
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
