//! Subscribes to tf and to an Odometry topic. Topics in the robot's namespace are preferred.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use r2r::{Node, QosProfile, nav_msgs::msg::Odometry, tf2_msgs::msg::TFMessage};
use sparseg::{
    Config,
    io::ros::{ODOMETRY, POINT_CLOUD, TF_MESSAGE},
    pipeline::{Event, GivenPose, namespaces_of, odometry_topic},
};

use crate::{incoming, subscription::arrived};

/// The same queue depth as in tf2's listener.
const DEPTH: usize = 100;

struct Subscribed<T> {
    topic: Arc<str>,
    messages: BoxStream<'static, T>,
}

pub struct PoseInput {
    /// The node's full name, followed by the full names of its cloud topics.
    ours: Vec<String>,
    /// Always subscribed, because `ground_frame` or `odom_frame` may be set later.
    tf_static: Subscribed<TFMessage>,
    /// Subscribed only once `ground_frame` or `odom_frame` is not empty, because `/tf` can be busy.
    tf: Option<Subscribed<TFMessage>>,
    odometry: Option<Subscribed<Odometry>>,
}

impl PoseInput {
    pub fn new(node: &mut Node, cloud_topics: impl Iterator<Item = String>) -> r2r::Result<Self> {
        let ours = [node.fully_qualified_name()?].into_iter().chain(cloud_topics).collect();
        let tf_static = subscribe(node, "/tf_static", latched())?;
        Ok(Self { ours, tf_static, tf: None, odometry: None })
    }

    /// Updates the subscriptions according to the topics that are now published.
    pub fn discover(&mut self, node: &mut Node, config: &Config) -> r2r::Result<()> {
        if let Some(topic) = self.namespaced(node, "tf_static", Some(&self.tf_static))? {
            self.tf_static = subscribe(node, &topic, latched())?;
        }
        if config.uses_transforms() {
            let root = self.tf.is_none().then(|| "/tf".into());
            if let Some(topic) = self.namespaced(node, "tf", self.tf.as_ref())?.or(root) {
                self.tf = Some(subscribe(node, &topic, QosProfile::default().keep_last(DEPTH))?);
            }
        }
        if self.odometry.is_none()
            && let Some(topic) = self.odometry_topic(node, config)?
        {
            // A best-effort subscription works with any publisher. A lost pose is interpolated.
            let qos = QosProfile::default().keep_last(DEPTH).best_effort();
            self.odometry = Some(subscribe(node, &topic, qos)?);
        }
        Ok(())
    }

    /// Returns the transforms and poses that have arrived. Call it after each spin.
    pub fn arrived(&mut self, config: &Config) -> Vec<Event> {
        let links = |it: TFMessage| it.transforms.into_iter().map(incoming::transform).collect();
        let fixed = arrived(&mut self.tf_static.messages).into_iter().map(links);
        let mut events: Vec<_> = fixed.map(Event::StaticTransforms).collect();
        if let Some(tf) = &mut self.tf {
            events.extend(arrived(&mut tf.messages).into_iter().map(links).map(Event::Transforms));
        }
        if let Some(Subscribed { topic, messages }) = &mut self.odometry {
            events.extend(arrived(messages).into_iter().map(|message| {
                let overrules_tf = config.odom_topic.name().is_some();
                let transform = incoming::odometry(message);
                Event::Pose(GivenPose { transform, source: topic.clone(), overrules_tf })
            }));
        }
        events
    }

    /// Finds the topic `name` in the deepest namespace, of the node or its clouds, where it has a
    /// publisher. Returns `None` unless that is deeper than the `current` topic.
    fn namespaced(
        &self,
        node: &Node,
        name: &str,
        current: Option<&Subscribed<TFMessage>>,
    ) -> r2r::Result<Option<String>> {
        let mut deepest = None;
        let mut length = current.map_or(name.len() + 1, |current| current.topic.len());
        for namespace in self.ours.iter().flat_map(|name| namespaces_of(name)) {
            let topic = format!("{namespace}{name}");
            if topic.len() > length && !node.get_publishers_info_by_topic(&topic, false)?.is_empty()
            {
                length = topic.len();
                deepest = Some(topic);
            }
        }
        Ok(deepest)
    }

    fn odometry_topic(&self, node: &Node, config: &Config) -> r2r::Result<Option<String>> {
        let all = node.get_topic_names_and_types()?;
        let (mut offered, mut theirs) = (Vec::new(), Vec::new());
        for (topic, kinds) in &all {
            let is = |kind: &str| kinds.iter().any(|it| it == kind);
            if is(ODOMETRY) && !node.get_publishers_info_by_topic(topic, false)?.is_empty() {
                offered.push(topic.as_str());
            } else if (is(POINT_CLOUD) || is(TF_MESSAGE)) && !self.ours.contains(topic) {
                theirs.push(topic.as_str());
            }
        }
        let ours: Vec<_> = self.ours.iter().map(String::as_str).collect();
        Ok(odometry_topic(&offered, &ours, &theirs, config))
    }
}

fn latched() -> QosProfile {
    QosProfile::default().keep_last(DEPTH).transient_local()
}

fn subscribe<T: r2r::WrappedTypesupport + Send + 'static>(
    node: &mut Node,
    topic: &str,
    qos: QosProfile,
) -> r2r::Result<Subscribed<T>> {
    Ok(Subscribed { topic: topic.into(), messages: node.subscribe(topic, qos)?.boxed() })
}
