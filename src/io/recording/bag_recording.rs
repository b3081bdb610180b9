//! A bag, with the topics that the node would have heard.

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
    /// One for each lidar.
    cloud_topics: Vec<String>,
    tf: TfTopics,
    odometry_topic: Option<String>,
    is_odometry_topic_named: bool,
    /// From `--poses`. They are the first lidar's.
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
                "{source} has {} poses for {clouds} clouds; give one line for each, or TUM's form \
                 with their stamps",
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
        let is_heard = |topic: &Topic| {
            let has_poses = self.tf.is_static(topic).is_some() || self.is_odometry(topic);
            self.input_of(topic).is_some() || (playback.with_transforms && has_poses)
        };
        self.bag.read(
            |topic| playback.with_copies || is_heard(topic),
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
                if !is_heard(topic) {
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
        // The run itself says what is wrong with the bag.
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

    /// Each static transform's first value. It holds from the start, because a recorder may hear a
    /// latched message late.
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

/// Puts the lines of a file of poses among the first lidar's clouds.
#[derive(Default)]
struct PosePlayer {
    clouds: usize,
    lines: usize,
}

impl PosePlayer {
    /// The lines that `cloud` needs and that have not been played, each with its stamp.
    fn due_before(&mut self, cloud: &StampedCloud, file: &PoseFile) -> Vec<(Duration, usize)> {
        /// Poses up to the end of the longest sweep are needed to deskew it.
        const LOOK_AHEAD: Duration = Duration::from_millis(600);
        let stamp = cloud.header.time();
        if file.stamps.is_empty() {
            return Vec::from_iter(
                (self.clouds < file.poses.len()).then_some((stamp, self.clouds)),
            );
        }
        let end = (file.stamps.partition_point(|&it| it <= stamp + LOOK_AHEAD) + 1)
            .min(file.stamps.len());
        let mut due: Vec<_> = (self.lines..end).map(|line| (file.stamps[line], line)).collect();
        // A stamp that was rounded in the file may just miss the first or the last cloud's.
        for line in [0, file.stamps.len() - 1] {
            if file.stamps[line].abs_diff(stamp) <= STAMP_ROUNDING {
                due.push((stamp, line));
            }
        }
        self.lines = self.lines.max(end);
        due
    }
}
