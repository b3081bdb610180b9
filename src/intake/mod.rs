//! The first stage: groups clouds into frames, and gives each scan its poses from tf.

mod clock;
mod frames;
mod given_poses;
mod namespaces;
mod poses;
mod synchronizer;
mod tf_buffer;
mod twins;
mod wedges;

use std::{collections::VecDeque, mem, time::Duration};

use self::{
    clock::{Clock, Stamp},
    given_poses::GivenPoses,
    poses::Lookup,
    synchronizer::{Group, Synchronizer},
    tf_buffer::TfBuffer,
    twins::TwinJoiner,
    wedges::WedgeAssembler,
};
pub use self::{
    given_poses::GivenPose,
    namespaces::{namespaces_of, odometry_topic},
    tf_buffer::Transform,
};
use crate::{
    cloud::{Error, StampedCloud},
    config::Config,
    finding::{Finding, Subject},
    frame::{Frame, Scan, shifted},
};

/// If a lidar's first stamp is more than this many seconds from the other lidars' stamps, the lidar
/// has its own clock.
const MAX_CLOCK_GAP: f64 = 1.0;
const MAX_WAITING_SCANS: usize = 50;

/// An input to a [`Pipeline`](crate::Pipeline).
#[derive(Debug, Clone)]
pub enum Event {
    /// A lidar's scan.
    Cloud {
        /// The lidar's index in the parameter `inputs`, or 0 if that parameter is empty.
        input: usize,
        /// The scan. It may be in the frame of the lidar, of the vehicle or of the odometry.
        cloud: StampedCloud,
    },
    /// Transforms from `/tf_static`.
    StaticTransforms(Vec<Transform>),
    /// Transforms from `/tf`.
    Transforms(Vec<Transform>),
    /// A pose from an Odometry topic, or from a file of poses.
    Pose(GivenPose),
    /// The events that follow are from another drive.
    Restart,
}

/// A frame, or a rejected scan with the reason.
pub type Released = Result<Frame, Box<(Scan, Error)>>;

/// Assembles the clouds of one topic into whole sweeps. A cloud that is already a whole sweep
/// passes through at once.
#[derive(Default)]
pub struct SweepAssembler {
    twins: TwinJoiner,
    wedges: WedgeAssembler,
}

impl SweepAssembler {
    /// Returns the sweeps that are now complete.
    pub fn push(&mut self, message: StampedCloud) -> Vec<StampedCloud> {
        self.twins.push(message).into_iter().flat_map(|it| self.wedges.push(it)).collect()
    }

    /// Returns the clouds that are still held, even if their sweep is incomplete.
    pub fn flush(&mut self) -> Vec<StampedCloud> {
        let mut sweeps: Vec<_> =
            self.twins.flush().into_iter().flat_map(|it| self.wedges.push(it)).collect();
        sweeps.extend(self.wedges.flush());
        sweeps
    }
}

#[derive(Default)]
struct Lidar {
    assembler: SweepAssembler,
    waiting: VecDeque<Scan>,
    /// Whether any scan of this lidar has left `waiting`.
    has_begun: bool,
    clock: Clock,
    /// The time of the lidar's last scan, and the time at which that scan arrived.
    last: Option<(Duration, Duration)>,
    /// The seconds to add to this lidar's stamps to get the first lidar's clock.
    clock_offset: Option<f64>,
    /// The findings for the lidar's latest scan.
    findings: Vec<Finding>,
}

pub struct Intake {
    config: Config,
    tf: TfBuffer,
    given: GivenPoses,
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
            given: GivenPoses::default(),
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
            Event::Pose(pose) => self.given.insert(pose),
            Event::Restart => {
                self.restart();
                self.given = GivenPoses::default();
            }
        }
        self.release(self.now);
    }

    pub fn deadline(&self) -> Option<Duration> {
        let waits = self.lidars.iter().filter_map(|lidar| self.timeout_of(lidar.waiting.front()?));
        waits.chain(self.synchronizer.deadline()).min()
    }

    pub fn advance(&mut self, now: Duration) {
        self.now = self.now.max(now);
        self.release(self.now);
        let group = self.synchronizer.expire(self.now);
        self.emit(group);
    }

    pub fn flush(&mut self) {
        for input in 0..self.lidars.len() {
            for sweep in self.lidars[input].assembler.flush() {
                self.enqueue(Scan::new(input, self.now, sweep));
            }
        }
        self.release(Duration::MAX);
        let group = self.synchronizer.close();
        self.emit(group);
    }

    pub fn next_frame(&mut self) -> Option<Released> {
        self.ready.pop_front()
    }

    fn receive(&mut self, input: usize, message: StampedCloud, arrived: Duration) {
        let count = self.lidars.len();
        let Some(lidar) = self.lidars.get_mut(input) else {
            let why = format!(
                "a scan is from input {input}, but inputs are numbered from 0 and there are only \
                 {count}; set inputs to list every lidar"
            );
            self.ready.push_back(Err((Scan::new(input, arrived, message), Error(why)).into()));
            return;
        };
        for sweep in lidar.assembler.push(message) {
            self.enqueue(Scan::new(input, arrived, sweep));
        }
    }

    fn enqueue(&mut self, mut scan: Scan) {
        let (input, stamp) = (scan.input, scan.message.header.time());
        let verdict = self.lidars[input].clock.judge(stamp);
        if let Stamp::Restart(from) = verdict {
            let seconds = (from - stamp).as_secs_f64();
            tracing::info!("the stamps jumped back by {seconds:.3} s, so a new drive begins");
            self.restart();
            self.tf.rewind(from, stamp);
            self.given.buffer.rewind(from, stamp);
            self.lidars[input].clock.judge(stamp);
        }
        scan.is_fresh = verdict != Stamp::Stale;
        scan.time = match (verdict, self.lidars[input].last) {
            (Stamp::Fresh | Stamp::Restart(_), _) => self.on_common_clock(input, scan.time),
            (_, Some((time, arrived))) => time + scan.arrived.saturating_sub(arrived),
            (_, None) => self.latest_time.unwrap_or(scan.arrived),
        };
        let lidar = &mut self.lidars[input];
        lidar.last = Some((scan.time, scan.arrived));
        lidar.waiting.push_back(scan);
    }

    fn restart(&mut self) {
        self.flush();
        self.is_restart = true;
        self.latest_time = None;
        for lidar in &mut self.lidars {
            lidar.clock = Clock::default();
            lidar.clock_offset = None;
        }
    }

    fn on_common_clock(&mut self, input: usize, stamp: Duration) -> Duration {
        let offset = *self.lidars[input].clock_offset.get_or_insert_with(|| {
            let gap =
                self.latest_time.map_or(0.0, |latest| latest.as_secs_f64() - stamp.as_secs_f64());
            if gap.abs() > MAX_CLOCK_GAP { gap } else { 0.0 }
        });
        *self.latest_time.insert(shifted(stamp, offset))
    }

    fn lookup(&self, scan: &Scan) -> Lookup<'_> {
        Lookup::new(scan, &self.tf, &self.given, &self.config)
    }

    /// The time until which the scan waits for its transforms, or `None` if it need not wait.
    fn timeout_of(&self, scan: &Scan) -> Option<Duration> {
        let is_first = !self.lidars[scan.input].has_begun;
        let max_wait = self.lookup(scan).max_wait(is_first)?;
        if scan.is_fresh { Some(scan.arrived + max_wait) } else { None }
    }

    /// Passes on the scans that have their transforms, or whose wait has timed out by `now`.
    fn release(&mut self, now: Duration) {
        loop {
            let is_ready = |lidar: &&Lidar| {
                lidar.waiting.front().is_some_and(|scan| {
                    self.timeout_of(scan).is_none_or(|timeout| now > timeout)
                        || lidar.waiting.len() > MAX_WAITING_SCANS
                })
            };
            let fronts = self.lidars.iter().filter(is_ready).map(|lidar| &lidar.waiting[0]);
            let first = fronts.min_by_key(|scan| scan.arrived).map(|scan| scan.input);
            let Some(scan) = first.and_then(|input| self.lidars[input].waiting.pop_front()) else {
                return;
            };
            self.lidars[scan.input].has_begun = true;
            self.attach_poses(scan);
        }
    }

    /// Gives a scan its poses, and hands it to the synchronizer.
    fn attach_poses(&mut self, mut scan: Scan) {
        let mut findings = match self.lookup(&scan).attach(&mut scan) {
            Ok(findings) => findings,
            Err(why) => return self.ready.push_back(Err((scan, why).into())),
        };
        findings.extend(stamp_finding(&scan));
        self.lidars[scan.input].findings = findings;
        let middle = shifted(scan.message.header.time(), scan.middle());
        let groups = self.synchronizer.push(scan.input, middle, self.now, scan);
        self.emit(groups);
    }

    /// Finds how far each lidar moved between its own stamp and the stamp of the first scan that
    /// has a pose.
    fn align(&self, scans: &mut [Scan]) {
        let mut posed = scans.iter_mut().filter(|scan| scan.odometry.is_some());
        let Some(leader) = posed.next().map(|scan| scan.message.header.time()) else { return };
        for scan in posed.filter(|scan| scan.message.header.time() != leader) {
            let then = self.lookup(scan).extrapolated_pose(leader);
            if let Some((then, odometry)) = then.zip(scan.odometry.as_mut()) {
                odometry.to_frame_time = then.inv_mul(&odometry.pose);
            }
        }
    }

    fn emit(&mut self, groups: impl IntoIterator<Item = Group<Scan>>) {
        for group in groups {
            let of_lidars = self.lidars.iter().flat_map(|lidar| lidar.findings.clone());
            let mut findings: Vec<_> = of_lidars.chain(self.clock_finding()).collect();
            findings.sort_by_key(|finding| finding.subject);
            findings.dedup_by_key(|finding| finding.subject);
            Finding::update(&mut self.findings, findings);
            let mut scans: Vec<_> = group.into_iter().map(|(_, scan)| scan).collect();
            self.align(&mut scans);
            self.ready.push_back(Ok(Frame {
                scans,
                is_restart: mem::take(&mut self.is_restart),
                findings: self.findings.clone(),
            }));
        }
    }

    fn clock_finding(&self) -> Option<Finding> {
        let (inputs, gap) = self.synchronizer.disagreement()?;
        let [earlier, later] = inputs.map(|input| &self.config.inputs[input]);
        let text = format!(
            "a lidar is late, so each lidar's scans are labelled separately and nothing is fused: \
             the stamps of {earlier} and {later} are {:.3} s apart; synchronise the lidars' \
             clocks, or raise sync_window_ms",
            gap.as_secs_f64()
        );
        Some(Finding::new(Subject::Clocks, text))
    }
}

fn stamp_finding(scan: &Scan) -> Option<Finding> {
    let problem = if !scan.is_fresh {
        "a scan's stamp is not later than that of the scan before, so the scan is left out of the \
         map"
    } else if scan.message.header.time().is_zero() && scan.odometry.is_some() {
        "the scans have no stamps, so each scan gets the newest pose, which may be inaccurate"
    } else {
        return None;
    };
    Some(Finding::new(
        Subject::Stamps,
        format!(
            "{problem}; stamp each scan with the time at which it was taken (in ROS, use ROS time)"
        ),
    ))
}
