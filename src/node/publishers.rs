//! The node's output topics.

use anyhow::Result;
use r2r::{Node, PublisherUntyped, QosProfile};
use sparseg::{
    Config,
    io::ros::{DIAGNOSTIC_ARRAY, LABEL_INFO, encode_output, message_type},
    pipeline::{Output, Outputs, Results, Settings, Topic},
};

/// A lidar's index, and the reason why one of its messages could not be published.
pub type Failure = (usize, anyhow::Error);

#[derive(Clone)]
pub struct Publishers {
    outputs: Vec<(Topic, PublisherUntyped)>,
    pub timing: PublisherUntyped,
    pub label_info: PublisherUntyped,
}

pub fn has_subscribers(publisher: &PublisherUntyped) -> bool {
    publisher.get_inter_process_subscription_count().is_ok_and(|count| count > 0)
}

impl Publishers {
    pub fn new(node: &mut Node, config: &Config) -> Result<Self> {
        // A reliable publisher works with any subscriber. A subscriber that stalls only misses
        // older results.
        let mut advertise = |topic: &str, kind: &str, is_latched: bool| {
            let qos = QosProfile::default().reliable();
            let qos =
                if is_latched { qos.keep_last(1).transient_local() } else { qos.keep_last(5) };
            node.create_publisher_untyped(&format!("~/{topic}"), kind, qos)
        };
        let mut outputs = Vec::new();
        for topic in Topic::all_of(Outputs::all(), config) {
            // Nav2's static layer needs a latched grid.
            let publisher =
                advertise(&topic.name, message_type(topic.output), topic.output == Output::Grid)?;
            outputs.push((topic, publisher));
        }
        let timing = advertise("debug/timing", DIAGNOSTIC_ARRAY, false)?;
        let label_info = advertise("output/label_info", LABEL_INFO, true)?;
        Ok(Self { outputs, timing, label_info })
    }

    /// The outputs that have a subscriber, on any of their topics.
    pub fn subscribed(&self) -> Outputs {
        let subscribed = self.outputs.iter().filter(|(_, publisher)| has_subscribers(publisher));
        subscribed.map(|(topic, _)| topic.output).collect()
    }

    pub fn publish(
        &self,
        outputs: Outputs,
        results: &Results,
        settings: &Settings,
    ) -> Vec<Failure> {
        let mut failures = Vec::new();
        for (topic, publisher) in &self.outputs {
            if outputs.contains(topic.output)
                && has_subscribers(publisher)
                && let Some(message) = encode_output(topic, results, settings)
                && let Err(why) = message.and_then(|bytes| Ok(publisher.publish_raw(&bytes)?))
            {
                failures.push((topic.input.unwrap_or(results.scans[0].input), why));
            }
        }
        failures
    }

    /// Publishes a grid even if there is no subscriber, to replace the latched one.
    pub fn replace_grid(&self, message: &[u8]) -> Result<()> {
        let mut grids = self.outputs.iter().filter(|(topic, _)| topic.output == Output::Grid);
        Ok(grids.try_for_each(|(_, publisher)| publisher.publish_raw(message))?)
    }
}
