//! Decides which topics belong to this robot if there are several robots. The node and the bag
//! reader use the same rules.

use crate::config::{Config, FrameChoice};

/// Each namespace that contains `name`, from the root down. Each ends with a slash.
pub fn namespaces_of(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(at, _)| &name[..=at])
}

/// Chooses among the `offered` Odometry topics, according to the parameter `odom_topic`. `ours`
/// holds the node's full name, followed by its cloud topics. `theirs` holds all other cloud and tf
/// topics.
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
    fn odometry_is_chosen_only_if_this_robot_has_exactly_one_topic() {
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
