//! Subscribes to one lidar with the same reliability as its driver, and explains why no clouds
//! arrive.
//!
//! The two must match. A reliable subscription receives nothing from a best-effort driver, and a
//! best-effort subscription loses many large clouds from a reliable driver.

use futures::{FutureExt, StreamExt, stream::BoxStream};
use r2r::{Node, QosProfile, qos::ReliabilityPolicy, sensor_msgs::msg::PointCloud2};
use sparseg::{
    config::Reliability,
    io::ros::{POINT_CLOUD, is_livox},
};

/// The queue is deep enough that DDS drops no scans. The inbox drops them instead, and counts them.
const QUEUE_DEPTH: usize = 5;

type Clouds = BoxStream<'static, PointCloud2>;

pub struct Subscription {
    /// The topic's name before remapping.
    name: String,
    /// The topic's full name after remapping.
    pub topic: String,
    reliability: Reliability,
    /// This subscription is never dropped, because r2r ends a subscription only when a message
    /// arrives on it.
    first: Clouds,
    /// A second subscription, for best-effort drivers. While it exists, it receives from every
    /// driver, and the messages on `first` are discarded as duplicates.
    best_effort: Option<Clouds>,
}

impl Subscription {
    pub fn new(
        node: &mut Node,
        name: String,
        topic: String,
        reliability: Reliability,
    ) -> r2r::Result<Self> {
        let first = subscribe(node, &name, reliability == Reliability::BestEffort)?;
        tracing::info!("waiting for clouds on {topic}");
        Ok(Self { name, topic, reliability, first, best_effort: None })
    }

    /// Returns the clouds that have arrived. Call it after each spin, because r2r's queue drops the
    /// newest message when it is full.
    pub fn arrived(&mut self) -> Vec<PointCloud2> {
        let first = arrived(&mut self.first);
        self.best_effort.as_mut().map_or(first, arrived)
    }

    /// With `reliability: auto`, adapts the subscription to the current publishers. Returns the
    /// likely reason to report if no clouds arrive.
    pub fn match_publishers(&mut self, node: &mut Node) -> r2r::Result<String> {
        let (drivers, others): (Vec<_>, Vec<_>) = node
            .get_publishers_info_by_topic(&self.topic, false)?
            .into_iter()
            .partition(|publisher| publisher.topic_type == POINT_CLOUD);
        let best_effort = drivers
            .iter()
            .filter(|driver| driver.qos_profile.reliability == ReliabilityPolicy::BestEffort)
            .count();
        let wanted = best_effort > 0;
        if self.reliability == Reliability::Auto
            && !drivers.is_empty()
            && wanted != self.best_effort.is_some()
        {
            let word = if wanted { "best effort" } else { "reliable" };
            tracing::info!("subscribing to {} as {word}, like its publisher", self.topic);
            self.best_effort = wanted.then(|| subscribe(node, &self.name, true)).transpose()?;
        }
        Ok(match (drivers.len(), others.first()) {
            (0, None) => {
                "it has no publisher; start the driver, or set the input to its topic".into()
            }
            (0, Some(other)) if is_livox(&other.topic_type) => {
                "its type is Livox's CustomMsg; set the driver's xfer_format to 0, for PointCloud2"
                    .into()
            }
            (0, Some(other)) => {
                format!("its type is {}; make the driver publish PointCloud2", other.topic_type)
            }
            (all, _) if self.reliability == Reliability::Reliable && best_effort == all => {
                "incompatible QoS: its publisher is best effort, but the parameter reliability is \
                 set to reliable; set it to auto"
                    .into()
            }
            _ => "its publisher is silent, or its clouds are lost in transport; check the driver, \
                  and start it with the DDS profile config/fastdds_large_clouds.xml"
                .into(),
        })
    }
}

fn subscribe(node: &mut Node, name: &str, is_best_effort: bool) -> r2r::Result<Clouds> {
    let qos = QosProfile::default().keep_last(QUEUE_DEPTH);
    Ok(node
        .subscribe(name, if is_best_effort { qos.best_effort() } else { qos.reliable() })?
        .boxed())
}

pub fn arrived<T>(messages: &mut BoxStream<T>) -> Vec<T> {
    std::iter::from_fn(|| messages.next().now_or_never()?).collect()
}
