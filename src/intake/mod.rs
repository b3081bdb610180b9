//! The first stage: groups clouds into frames, and gives each scan its poses from tf.

mod synchronizer;
mod tf_buffer;

use std::{collections::VecDeque, mem, time::Duration};

pub use self::tf_buffer::Transform;
use self::{
    synchronizer::{Group, Synchronizer},
    tf_buffer::{LookupError, TfBuffer},
};
use crate::{
    cloud::{Error, StampedCloud},
    config::Config,
    finding::{Finding, Subject},
    frame::{Frame, Pose, Scan},
};

/// A mount moves little, so one this old is better than no labels at all.
const MAX_MOUNT_AGE: Duration = Duration::from_secs(1);
/// A lidar whose first stamp is more seconds from the others' has a clock of its own.
const MAX_CLOCK_GAP: f64 = 1.0;
const MAX_WAITING_SCANS: usize = 50;

/// What a [`Pipeline`](crate::Pipeline) is fed.
#[derive(Debug, Clone)]
pub enum Event {
    /// A lidar's scan.
    Cloud {
        /// The lidar's place in the parameter `inputs`, or 0 if that is empty.
        input: usize,
        /// The scan, in the lidar's frame or the vehicle's.
        cloud: StampedCloud,
    },
    /// From `/tf_static`.
    StaticTransforms(Vec<Transform>),
    /// From `/tf`.
    Transforms(Vec<Transform>),
    /// What follows is from another drive.
    Restart,
}

/// A frame, or a scan that cannot be in one.
pub type Released = Result<Frame, Box<(Scan, Error)>>;

#[derive(Default)]
struct Lidar {
    waiting: VecDeque<Scan>,
    last_stamp: Option<Duration>,
    /// Seconds from its clock to the first lidar's.
    clock_offset: Option<f64>,
    /// Of its latest scan.
    findings: Vec<Finding>,
}

pub struct Intake {
    config: Config,
    tf: TfBuffer,
    lidars: Vec<Lidar>,
    synchronizer: Synchronizer<Scan>,
    ready: VecDeque<Released>,
    now: Duration,
    latest_time: Option<Duration>,
    is_restart: bool,
    findings: Vec<Finding>,
}

fn milliseconds(count: f64) -> Duration {
    Duration::from_secs_f64(count / 1e3)
}

impl Intake {
    pub fn new(config: &Config) -> Self {
        Self {
            config: config.clone(),
            tf: TfBuffer::default(),
            lidars: config.lidars().iter().map(|_| Lidar::default()).collect(),
            synchronizer: Synchronizer::new(
                config.lidars().len(),
                milliseconds(config.sync_window_ms),
            ),
            ready: VecDeque::new(),
            now: Duration::ZERO,
            latest_time: None,
            is_restart: false,
            findings: Vec::new(),
        }
    }

    pub fn reconfigure(&mut self, config: &Config) {
        self.synchronizer.window = milliseconds(config.sync_window_ms);
        self.config = config.clone();
    }

    pub fn push(&mut self, arrived: Duration, event: Event) {
        self.advance(arrived);
        match event {
            Event::Cloud { input, cloud } => self.receive(input, cloud, arrived),
            Event::StaticTransforms(all) => all.iter().for_each(|link| self.tf.insert_static(link)),
            Event::Transforms(all) => all.iter().for_each(|link| self.tf.insert_sample(link)),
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

    pub fn next_frame(&mut self) -> Option<Released> {
        self.ready.pop_front()
    }

    fn receive(&mut self, input: usize, message: StampedCloud, arrived: Duration) {
        let stamp = message.header.time();
        let mut scan = Scan { input, arrived, message, time: stamp, mount: None, pose: None };
        if input >= self.lidars.len() {
            let count = self.lidars.len();
            let why = format!("a scan is from input {input}, but there are {count}; set inputs");
            return self.ready.push_back(Err((scan, Error(why)).into()));
        }
        if let Some(last) = self.lidars[input].last_stamp.filter(|&last| stamp < last) {
            tracing::info!(
                "time jumped back by {:.3} s; starting afresh",
                (last - stamp).as_secs_f64()
            );
            self.restart();
            self.tf.rewind(last, stamp);
        }
        scan.time = self.on_common_clock(input, stamp);
        let lidar = &mut self.lidars[input];
        lidar.last_stamp = Some(stamp);
        lidar.waiting.push_back(scan);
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
            if gap.abs() > MAX_CLOCK_GAP { gap } else { 0.0 }
        });
        let shift = Duration::from_secs_f64(offset.abs());
        *self.latest_time.insert(if offset < 0.0 {
            stamp.saturating_sub(shift)
        } else {
            stamp + shift
        })
    }

    fn timeout_of(&self, scan: &Scan) -> Duration {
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
            self.attach_poses(scan);
        }
    }

    fn look_up(&self, scan: &Scan, target: &str, tolerance: Duration) -> Result<Pose, LookupError> {
        let header = &scan.message.header;
        self.tf.look_up(&header.frame_id, target, header.time(), tolerance)
    }

    fn should_wait(&self, scan: &Scan) -> bool {
        let mut targets = self.config.ground_frame.iter().chain(&self.config.odom_frame);
        targets.any(|target| {
            self.look_up(scan, target, Duration::ZERO).is_err_and(|why| why.may_come())
        })
    }

    /// Gives a scan its poses, and hands it to the synchronizer.
    fn attach_poses(&mut self, mut scan: Scan) {
        let frame = &scan.message.header.frame_id;
        let mut findings = Vec::new();
        if let Some(ground) = &self.config.ground_frame {
            let explain = |why: LookupError| why.explain(frame, "ground_frame", ground);
            if let Err(why) = self.look_up(&scan, ground, Duration::ZERO) {
                let text = format!("using the nearest mount, because {}", explain(why));
                findings.push(Finding::new(Subject::MountTransform, text));
            }
            match self.look_up(&scan, ground, MAX_MOUNT_AGE) {
                Ok(mount) => scan.mount = Some(mount),
                Err(why) => {
                    let why = explain(why);
                    return self.ready.push_back(Err((scan, why).into()));
                }
            }
        }
        if let Some(odom) = &self.config.odom_frame {
            match self.look_up(&scan, odom, Duration::ZERO) {
                Ok(pose) => scan.pose = Some(pose),
                Err(why) => {
                    let why = why.explain(frame, "odom_frame", odom);
                    let text = format!("scans have no pose and are labelled alone, because {why}");
                    findings.push(Finding::new(Subject::Pose, text));
                }
            }
        }
        self.lidars[scan.input].findings = findings;
        let groups = self.synchronizer.push(scan.input, scan.message.header.time(), self.now, scan);
        self.emit(groups);
    }

    fn emit(&mut self, groups: impl IntoIterator<Item = Group<Scan>>) {
        for group in groups {
            let of_lidars = self.lidars.iter().flat_map(|lidar| lidar.findings.clone());
            let mut findings: Vec<_> = of_lidars.chain(self.clock_finding()).collect();
            findings.sort_by_key(|finding| finding.subject);
            findings.dedup_by_key(|finding| finding.subject);
            Finding::update(&mut self.findings, findings);
            self.ready.push_back(Ok(Frame {
                scans: group.into_iter().map(|(_, scan)| scan).collect(),
                is_restart: mem::take(&mut self.is_restart),
                findings: self.findings.clone(),
            }));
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
