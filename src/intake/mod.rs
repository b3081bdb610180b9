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
        /// The scan, in the lidar's frame, the vehicle's or the odometry's.
        cloud: StampedCloud,
    },
    /// From `/tf_static`.
    StaticTransforms(Vec<Transform>),
    /// From `/tf`.
    Transforms(Vec<Transform>),
    /// From an Odometry topic, or a file of poses.
    Pose(GivenPose),
    /// What follows is from another drive.
    Restart,
}

/// A frame, or a scan that cannot be in one.
pub type Released = Result<Frame, Box<(Scan, Error)>>;

/// Makes whole sweeps of the clouds on one topic. Those that are whole pass through at once.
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

    /// What has come so far.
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
    /// Whether a scan of it has been passed on.
    has_begun: bool,
    clock: Clock,
    /// Its last scan's time, and when that arrived.
    last: Option<(Duration, Duration)>,
    /// Seconds from its clock to the first lidar's.
    clock_offset: Option<f64>,
    /// Of its latest scan.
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
            let why = format!("a scan is from input {input}, but there are {count}; set inputs");
            return self
                .ready
                .push_back(Err((Scan::new(input, arrived, message), Error(why)).into()));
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
            tracing::info!("time jumped back by {seconds:.3} s; starting afresh");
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
            (lidar.clock, lidar.clock_offset) = Default::default();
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

    /// `None` if the scan has nothing to wait for.
    fn timeout_of(&self, scan: &Scan) -> Option<Duration> {
        let is_first = !self.lidars[scan.input].has_begun;
        let patience = self.lookup(scan).patience(is_first)?;
        scan.is_fresh.then_some(scan.arrived + patience)
    }

    /// Passes on the scans that have their transforms, or have waited for them until `now`.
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

    /// Finds how far each lidar moved between its own stamp and the first one that has a pose.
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
            "a lidar is late, so scans are labelled apart and nothing is fused: the stamps of \
             {earlier} and {later} are {:.3} s apart; synchronise the clocks, or raise sync_window_ms",
            gap.as_secs_f64()
        );
        Some(Finding::new(Subject::Clocks, text))
    }
}

fn stamp_finding(scan: &Scan) -> Option<Finding> {
    let problem = if !scan.is_fresh {
        "a scan's stamp is no later than the one before, so it stays out of the map"
    } else if scan.message.header.time().is_zero() && scan.odometry.is_some() {
        "the scans have no stamps, so they get the newest pose, which is inexact"
    } else {
        return None;
    };
    Some(Finding::new(
        Subject::Stamps,
        format!("{problem}; make the driver stamp them with ROS time"),
    ))
}
