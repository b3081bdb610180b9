//! Plays the topics of a bag that the node would have subscribed to.

use std::{
    collections::BTreeSet,
    ops::ControlFlow::{self, Continue},
    time::Duration,
};

use anyhow::{Result, bail};

use super::{
    Content, FILE_ODOM_FRAME, Playback, Record, Visit, pose_event,
    poses::{PoseFile, STAMP_ROUNDING},
    topics::{self, TfTopics},
};
use crate::{
    cloud::{StampedCloud, tf_name},
    config::Config,
    intake::{Event, GivenPose, Intake, Transform},
    io::{
        bag::{Bag, Message, Topic},
        ros::{decode_cloud, decode_odometry, decode_transforms},
    },
};

pub struct BagRecording {
    pub bag: Bag,
    /// One topic for each lidar.
    cloud_topics: Vec<String>,
    tf: TfTopics,
    odometry_topic: Option<String>,
    is_odometry_topic_named: bool,
    /// The poses given with `--poses`. They are the poses of the first lidar.
    pub(super) poses: Option<PoseFile>,
}

impl BagRecording {
    /// `node` is the node's full name.
    pub(super) fn new(
        bag: Bag,
        given_topics: &[String],
        poses: Option<PoseFile>,
        config: &Config,
        node: &str,
    ) -> Result<Self> {
        let cloud_topics = topics::choose(bag.topics(), given_topics, config, node)?;
        let tf = TfTopics::choose(bag.topics(), &cloud_topics, node);
        if config.needs_transforms() {
            tf.check()?;
        }
        let odometry_topic = topics::odometry(bag.topics(), &cloud_topics, config, node)?;
        let first_lidar = bag.topics().iter().filter(|topic| topic.name == cloud_topics[0]);
        let clouds: u64 = first_lidar.map(|topic| topic.count).sum();
        if let Some(PoseFile { source, poses, stamps, .. }) = &poses
            && stamps.is_empty()
            && poses.len() as u64 != clouds
        {
            bail!(
                "{source} has {} poses for {clouds} clouds; give one line for each cloud, or use \
                 the TUM format, which has stamps",
                poses.len()
            );
        }
        Ok(Self {
            bag,
            cloud_topics,
            tf,
            odometry_topic: odometry_topic.filter(|_| poses.is_none()),
            is_odometry_topic_named: config.odom_topic.name().is_some(),
            poses,
        })
    }

    pub(super) fn play(&self, playback: &Playback, visit: &mut Visit) -> ControlFlow<()> {
        if playback.with_transforms {
            let content = Content::Event(Event::StaticTransforms(self.first_static_transforms()));
            visit(Record { time: Duration::ZERO, progress: 0.0, content })?;
        }
        let inputs = self.bag.topics().iter().filter(|topic| self.input_of(topic).is_some());
        let clouds: f64 = inputs.map(|topic| topic.count as f64).sum();
        let mut clouds_read = 0.0;
        let mut pose_player = PosePlayer::default();
        let is_subscribed = |topic: &Topic| {
            let has_poses = self.tf.is_static(topic).is_some() || self.is_odometry(topic);
            self.input_of(topic).is_some() || (playback.with_transforms && has_poses)
        };
        self.bag.read(
            |topic| playback.with_copies || is_subscribed(topic),
            |message| {
                let Message { topic, time, .. } = message;
                clouds_read += f64::from(self.input_of(topic).is_some());
                let mut visit =
                    |content| visit(Record { time, progress: clouds_read / clouds, content });
                let data = message.data();
                if let (true, Ok(data)) = (playback.with_copies, &data) {
                    let (topic, is_latched) = (topic.name.clone(), topic.is_latched);
                    visit(Content::Copy { topic, is_latched, data: data.to_vec() })?;
                }
                if !is_subscribed(topic) {
                    return Continue(());
                }
                let event = data.and_then(|data| self.event_of(topic, &data));
                if let (Some(poses), Some(0)) = (&self.poses, self.input_of(topic)) {
                    if let Ok(Event::Cloud { cloud, .. }) = &event {
                        let odom = playback.odom_frame.name().unwrap_or(FILE_ODOM_FRAME);
                        for (stamp, line) in pose_player.due_before(cloud, poses) {
                            let pose =
                                pose_event(cloud, stamp, poses.poses[line], odom, &poses.source);
                            visit(Content::Event(pose))?;
                        }
                    }
                    pose_player.clouds += 1;
                }
                let place = || format!("{} at {:.3} s", topic.name, time.as_secs_f64());
                visit(event.map_or_else(
                    |why| Content::BadMessage(format!("{}: {why}", place())),
                    Content::Event,
                ))
            },
        )
    }

    pub(super) fn frame_times(&self, config: &Config) -> Vec<Duration> {
        let (mut intake, mut times) = (Intake::new(config), Vec::new());
        let mut drain = |intake: &mut Intake| {
            while let Some(released) = intake.next_frame() {
                times.extend(released.map(|frame| frame.arrived()));
            }
        };
        // Logging is off here, because the real run reports the bag's problems.
        let _silence = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
        let _ =
            self.play(&Playback::for_config(config), &mut |Record { time, content, .. }| {
                if let Content::Event(event) = content {
                    intake.push(time, event);
                    drain(&mut intake);
                }
                Continue(())
            });
        intake.flush();
        drain(&mut intake);
        times
    }

    fn input_of(&self, topic: &Topic) -> Option<usize> {
        self.cloud_topics.iter().position(|name| *name == topic.name && topic.has_clouds())
    }

    fn is_odometry(&self, topic: &Topic) -> bool {
        self.odometry_topic.as_ref() == Some(&topic.name) && topic.has_odometry()
    }

    fn event_of(&self, topic: &Topic, data: &[u8]) -> Result<Event> {
        let Topic { name, kind, encoding, .. } = topic;
        Ok(match (self.input_of(topic), self.tf.is_static(topic)) {
            (Some(input), _) => Event::Cloud { input, cloud: decode_cloud(kind, encoding, data)? },
            (_, Some(true)) => Event::StaticTransforms(decode_transforms(encoding, data)?),
            (_, Some(false)) => Event::Transforms(decode_transforms(encoding, data)?),
            (None, None) => Event::Pose(GivenPose {
                transform: decode_odometry(encoding, data)?,
                source: name.as_str().into(),
                overrules_tf: self.is_odometry_topic_named,
            }),
        })
    }

    /// The first value of each static transform. It is applied from the start of the bag, because a
    /// recorder may receive a latched message late.
    fn first_static_transforms(&self) -> Vec<Transform> {
        let mut children = BTreeSet::new();
        let mut firsts = Vec::new();
        let _ = self.bag.read(
            |topic| self.tf.is_static(topic) == Some(true),
            |message| {
                let links = message
                    .data()
                    .and_then(|data| decode_transforms(&message.topic.encoding, &data));
                let links = links.into_iter().flatten();
                firsts
                    .extend(links.filter(|link| children.insert(tf_name(&link.child).to_owned())));
                Continue(())
            },
        );
        firsts
    }
}

/// Interleaves the lines of a pose file with the first lidar's clouds.
#[derive(Default)]
struct PosePlayer {
    clouds: usize,
    lines: usize,
}

impl PosePlayer {
    /// Returns the stamp and index of each line that `cloud` needs and that has not been played
    /// yet.
    fn due_before(&mut self, cloud: &StampedCloud, file: &PoseFile) -> Vec<(Duration, usize)> {
        /// Deskewing needs poses up to the end of the sweep. This is the longest sweep.
        const LOOK_AHEAD: Duration = Duration::from_millis(600);
        let stamp = cloud.header.time();
        if file.stamps.is_empty() {
            let has_pose = self.clouds < file.poses.len();
            return if has_pose { vec![(stamp, self.clouds)] } else { Vec::new() };
        }
        let end = (file.stamps.partition_point(|&it| it <= stamp + LOOK_AHEAD) + 1)
            .min(file.stamps.len());
        let mut due: Vec<_> = (self.lines..end).map(|line| (file.stamps[line], line)).collect();
        // Because of rounding, the file's stamps may just fail to cover the first or the last
        // cloud. That pose is then also played with the cloud's stamp.
        for line in [0, file.stamps.len() - 1] {
            if file.stamps[line].abs_diff(stamp) <= STAMP_ROUNDING {
                due.push((stamp, line));
            }
        }
        self.lines = self.lines.max(end);
        due
    }
}
