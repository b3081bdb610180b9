//! Turns events, in the order of their arrival, into moments: scans with their poses.

use std::{collections::VecDeque, mem, time::Duration};

use super::synchronizer::{Group, Synchronizer};
use crate::{
    cloud::StampedCloud,
    config::Config,
    segmenter::{Error, Scan},
    sensor::{Finding, Missing, Pose, Subject, Transform, Transforms},
};

/// A mount moves little, so one this old is better than no labels at all.
const STALEST_MOUNT: Duration = Duration::from_secs(1);
/// A lidar whose first stamp is farther than this from the others' has a clock of its own.
const SAME_CLOCK: f64 = 1.0;
const MAX_WAITING_SCANS: usize = 50;

pub enum Event {
    Cloud {
        input: usize,
        cloud: StampedCloud,
    },
    /// From `/tf_static`.
    StaticTransforms(Vec<Transform>),
    /// From `/tf`, each with its stamp.
    Transforms(Vec<(Duration, Transform)>),
    /// What follows is from another drive.
    Restart,
}

/// A scan, with what tf says of its stamp.
pub struct Arrival {
    pub input: usize,
    pub arrived: Duration,
    pub cloud: StampedCloud,
    /// Its stamp, on the clock of the first lidar that was heard.
    pub(super) time: Duration,
    /// The sensor's pose in `ground_frame`, and in `odom_frame`.
    pub(super) mount: Option<Pose>,
    pub(super) pose: Option<Pose>,
}

impl Arrival {
    pub(super) fn scan(&self) -> Scan<'_> {
        Scan { input: self.input, frame: &self.cloud.header.frame, cloud: &self.cloud.cloud }
    }
}

pub struct Rejection {
    pub input: usize,
    pub arrived: Duration,
    pub why: Error,
}

impl Rejection {
    pub(super) fn new(scan: &Arrival, why: impl Into<Error>) -> Self {
        Self { input: scan.input, arrived: scan.arrived, why: why.into() }
    }
}

/// The scans that are labelled together, or else one that has no mount.
#[derive(Default)]
pub struct Moment {
    pub scans: Vec<Arrival>,
    pub rejected: Vec<Rejection>,
    pub(super) is_restart: bool,
    pub(super) findings: Option<Vec<Finding>>,
}

#[derive(Default)]
struct Lidar {
    waiting: VecDeque<Arrival>,
    last_stamp: Option<Duration>,
    /// Seconds from its clock to the first lidar's.
    clock_offset: Option<f64>,
    /// Of its latest scan.
    findings: Vec<Finding>,
}

pub struct Intake {
    config: Config,
    transforms: Transforms,
    lidars: Vec<Lidar>,
    synchronizer: Synchronizer<Arrival>,
    ready: VecDeque<Moment>,
    now: Duration,
    latest_time: Option<Duration>,
    is_restart: bool,
}

fn milliseconds(count: f64) -> Duration {
    Duration::from_secs_f64(count / 1e3)
}

impl Intake {
    pub fn new(config: &Config) -> Self {
        Self {
            config: config.clone(),
            transforms: Transforms::default(),
            lidars: config.lidars().iter().map(|_| Lidar::default()).collect(),
            synchronizer: Synchronizer::new(
                config.lidars().len(),
                milliseconds(config.sync_window_ms),
            ),
            ready: VecDeque::new(),
            now: Duration::ZERO,
            latest_time: None,
            is_restart: false,
        }
    }

    pub fn reconfigure(&mut self, config: &Config) {
        self.synchronizer.window = milliseconds(config.sync_window_ms);
        self.config = config.clone();
    }

    pub fn push(&mut self, arrived: Duration, event: Event) {
        self.advance(arrived);
        match event {
            Event::Cloud { input, cloud } => self.hear(input, cloud, arrived),
            Event::StaticTransforms(all) => {
                all.iter().for_each(|link| self.transforms.insert_static(link))
            }
            Event::Transforms(all) => {
                all.iter().for_each(|(stamp, link)| self.transforms.insert_sample(*stamp, link))
            }
            Event::Restart => self.restart(),
        }
        self.release(self.now);
    }

    pub fn deadline(&self) -> Option<Duration> {
        let waits =
            self.lidars.iter().filter_map(|lidar| Some(self.timeout_of(lidar.waiting.front()?)));
        waits.chain(self.synchronizer.deadline()).min()
    }

    pub fn advance(&mut self, now: Duration) {
        self.now = self.now.max(now);
        self.release(self.now);
        let group = self.synchronizer.expire(self.now);
        self.emit(group);
    }

    pub fn flush(&mut self) {
        self.release(Duration::MAX);
        let group = self.synchronizer.close();
        self.emit(group);
    }

    pub fn next_moment(&mut self) -> Option<Moment> {
        self.ready.pop_front()
    }

    fn hear(&mut self, input: usize, cloud: StampedCloud, arrived: Duration) {
        let stamp = cloud.header.stamp();
        if let Some(last) = self.lidars[input].last_stamp.filter(|&last| stamp < last) {
            tracing::info!(
                "time jumped back by {:.3} s; starting afresh",
                (last - stamp).as_secs_f64()
            );
            self.restart();
            self.transforms.rewind(last, stamp);
        }
        let time = self.on_common_clock(input, stamp);
        let lidar = &mut self.lidars[input];
        lidar.last_stamp = Some(stamp);
        lidar.waiting.push_back(Arrival { input, arrived, cloud, time, mount: None, pose: None });
    }

    fn restart(&mut self) {
        self.flush();
        self.is_restart = true;
        self.latest_time = None;
        self.lidars.iter_mut().for_each(|lidar| lidar.clock_offset = None);
    }

    fn on_common_clock(&mut self, input: usize, stamp: Duration) -> Duration {
        let offset = *self.lidars[input].clock_offset.get_or_insert_with(|| {
            let gap =
                self.latest_time.map_or(0.0, |latest| latest.as_secs_f64() - stamp.as_secs_f64());
            if gap.abs() > SAME_CLOCK { gap } else { 0.0 }
        });
        let shift = Duration::from_secs_f64(offset.abs());
        *self.latest_time.insert(if offset < 0.0 {
            stamp.saturating_sub(shift)
        } else {
            stamp + shift
        })
    }

    fn timeout_of(&self, scan: &Arrival) -> Duration {
        scan.arrived + milliseconds(self.config.transform_timeout_ms)
    }

    /// Passes on the scans that have their transforms, or have waited for them until `now`.
    fn release(&mut self, now: Duration) {
        loop {
            let is_ready = |lidar: &&Lidar| {
                lidar.waiting.front().is_some_and(|scan| {
                    now > self.timeout_of(scan)
                        || lidar.waiting.len() > MAX_WAITING_SCANS
                        || !self.should_wait(scan)
                })
            };
            let fronts = self.lidars.iter().filter(is_ready).map(|lidar| &lidar.waiting[0]);
            let first = fronts.min_by_key(|scan| scan.arrived).map(|scan| scan.input);
            let Some(scan) = first.and_then(|input| self.lidars[input].waiting.pop_front()) else {
                return;
            };
            self.place(scan);
        }
    }

    fn look_up(&self, scan: &Arrival, target: &str, tolerance: Duration) -> Result<Pose, Missing> {
        let header = &scan.cloud.header;
        self.transforms.pose(&header.frame, target, header.stamp(), tolerance)
    }

    fn should_wait(&self, scan: &Arrival) -> bool {
        let mut targets = self.config.ground_frame.iter().chain(&self.config.odom_frame);
        targets.any(|target| {
            self.look_up(scan, target, Duration::ZERO).is_err_and(|why| why.may_come())
        })
    }

    /// Gives a scan its poses, and hands it to the synchronizer.
    fn place(&mut self, mut scan: Arrival) {
        let frame = &scan.cloud.header.frame;
        let mut findings = Vec::new();
        if let Some(ground) = &self.config.ground_frame {
            let explain = |missing: Missing| missing.explain(frame, "ground_frame", ground);
            if let Err(missing) = self.look_up(&scan, ground, Duration::ZERO) {
                let text = format!("using the nearest mount, because {}", explain(missing));
                findings.push(Finding::new(Subject::MountTransform, text));
            }
            match self.look_up(&scan, ground, STALEST_MOUNT) {
                Ok(mount) => scan.mount = Some(mount),
                Err(missing) => {
                    let rejected = vec![Rejection::new(&scan, explain(missing))];
                    return self.ready.push_back(Moment { rejected, ..Moment::default() });
                }
            }
        }
        if let Some(odom) = &self.config.odom_frame {
            match self.look_up(&scan, odom, Duration::ZERO) {
                Ok(pose) => scan.pose = Some(pose),
                Err(missing) => {
                    let why = missing.explain(frame, "odom_frame", odom);
                    let text = format!("scans have no pose and are labelled alone, because {why}");
                    findings.push(Finding::new(Subject::Pose, text));
                }
            }
        }
        self.lidars[scan.input].findings = findings;
        let groups = self.synchronizer.push(scan.input, scan.cloud.header.stamp(), self.now, scan);
        self.emit(groups);
    }

    fn emit(&mut self, groups: impl IntoIterator<Item = Group<Arrival>>) {
        for group in groups {
            let of_lidars = self.lidars.iter().flat_map(|lidar| lidar.findings.clone());
            let mut findings: Vec<_> = of_lidars.chain(self.clock_finding()).collect();
            findings.sort_by_key(|finding| finding.subject);
            findings.dedup_by_key(|finding| finding.subject);
            self.ready.push_back(Moment {
                scans: group.into_iter().map(|(_, scan)| scan).collect(),
                rejected: Vec::new(),
                is_restart: mem::take(&mut self.is_restart),
                findings: Some(findings),
            });
        }
    }

    fn clock_finding(&self) -> Option<Finding> {
        let (inputs, gap) = self.synchronizer.disagreement()?;
        let [earlier, later] = inputs.map(|input| &self.config.inputs[input]);
        let text = format!(
            "a lidar is late, so scans are labelled apart and nothing is fused: the stamps of \
             {earlier} and {later} are {:.3} s apart; synchronise the clocks, or raise sync_window_ms",
            gap.as_secs_f64()
        );
        Some(Finding::new(Subject::Clocks, text))
    }
}
