//! Which of several robots' topics are ours, alike for the node and for a bag.

use crate::config::{Config, FrameChoice};

/// Each namespace that holds `name`, from the root down, with its last slash.
pub fn namespaces_of(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(at, _)| &name[..=at])
}

/// The topic that `odom_topic` chooses among the `offered` Odometry topics. `ours` are the full
/// names of the node, and then of its cloud topics. `theirs` are all other topics of clouds and tf.
pub fn odometry_topic(
    offered: &[&str],
    ours: &[&str],
    theirs: &[&str],
    config: &Config,
) -> Option<String> {
    if config.odom_frame == FrameChoice::None {
        return None;
    } else if let Some(name) = config.odom_topic.name() {
        let namespace = namespaces_of(ours[0]).last().unwrap_or("/");
        return Some(if name.starts_with('/') {
            name.into()
        } else {
            format!("{namespace}{name}")
        });
    }
    let depth = |topic: &str| {
        let is_ours = |space: &&str| ours.iter().any(|name| name.starts_with(space));
        namespaces_of(topic).take_while(is_ours).count()
    };
    let is_another_robots = |topic: &str| {
        let own_space = namespaces_of(topic).nth(depth(topic));
        own_space.is_some_and(|space| theirs.iter().any(|name| name.starts_with(space)))
    };
    let is_candidate =
        |topic: &&str| !topic.ends_with("/output/odometry") && !is_another_robots(topic);
    let candidates: Vec<_> = offered.iter().copied().filter(is_candidate).collect();
    let deepest = candidates.iter().map(|topic| depth(topic)).max()?;
    let mut nearest = candidates.into_iter().filter(|topic| depth(topic) == deepest);
    config
        .odom_topic
        .choose(|| nearest.next().filter(|_| nearest.next().is_none()).map(String::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_robots_only_odometry_is_taken() {
        let chosen = |offered: &[&str], cloud| {
            odometry_topic(offered, &["/sparseg", cloud], &["/b/points"], &Config::default())
        };
        let filtered = "/odometry/filtered";
        assert_eq!(chosen(&[filtered, "/sparseg/output/odometry"], "/points").unwrap(), filtered);
        assert_eq!(chosen(&["/a/odom", "/c/odom", "/odom"], "/a/points").unwrap(), "/a/odom");
        assert_eq!(chosen(&["/odom", filtered], "/points"), None);
        assert_eq!(chosen(&["/b/odom"], "/a/points"), None);
    }
}
