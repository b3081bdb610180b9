//! Finds the robot's frames from the shape of the tf tree.
//!
//! The vehicle's frame is a frame that carries the lidar. A fixed frame lies on the other side of a
//! link that *travels*, that is, whose translation changes horizontally. The names of REP 105
//! decide if the shape is ambiguous, for example while the robot stands still.

use std::time::Duration;

use super::tf_buffer::TfBuffer;
use crate::{
    cloud::tf_name,
    config::{Config, FrameChoice},
    frame::CloudFrame,
};

const FOOTPRINT: &str = "base_footprint";
const BASE: &str = "base_link";
const ODOM: &str = "odom";
/// `camera_init` is the odometry's frame in LOAM and FAST-LIO.
const WORLDS: [&str; 4] = ["map", "world", "earth", "camera_init"];
const LIDARS: [&str; 9] =
    ["lidar", "laser", "velodyne", "livox", "ouster", "os_", "hesai", "pandar", "unilidar"];
/// The lidar must be at least this far above an unnamed vehicle frame. A nearer frame may be the
/// lidar's own housing, which tilts with the lidar.
const MIN_LIDAR_RISE_M: f64 = 0.2;

/// The frames that matter for one cloud.
pub struct Frames {
    pub cloud: CloudFrame,
    /// The name of the vehicle's frame.
    pub base: Option<String>,
    pub is_base_on_ground: bool,
    /// The name of the odometry's fixed frame.
    pub odom: Option<String>,
}

impl Frames {
    pub fn of(cloud: &str, tf: &TfBuffer, config: &Config) -> Self {
        let tree = Tree { tf, cloud: tf_name(cloud), named_odom: config.odom_frame.name() };
        let is_in_world = tree.is_cloud_in_world();
        let base = config.ground_frame.choose(|| {
            let found = if is_in_world { tree.vehicle_under_cloud() } else { tree.vehicle() }?;
            Some(tree.footprint_of(found))
        });
        let odom = config.odom_frame.choose(|| {
            let found = match base.as_deref() {
                Some(base) if is_in_world => tree.nearest_odom(base).or(Some(tree.cloud)),
                base => tree.fixed_frame(base.unwrap_or(tree.cloud)),
            };
            found.map(String::from)
        });
        let cloud = tree.cloud;
        let kind = match &base {
            Some(base) if base != cloud && is_in_world => CloudFrame::World,
            _ if is_base(cloud) || config.ground_frame.name() == Some(cloud) => CloudFrame::Vehicle,
            _ => CloudFrame::Lidar,
        };
        let is_base_on_ground = matches!(config.ground_frame, FrameChoice::Named(_))
            || base.as_ref().is_some_and(|base| is_named(base, FOOTPRINT));
        Self { cloud: kind, base, is_base_on_ground, odom }
    }
}

/// The tree around one cloud's frame.
struct Tree<'a> {
    tf: &'a TfBuffer,
    cloud: &'a str,
    named_odom: Option<&'a str>,
}

impl<'a> Tree<'a> {
    fn has_world_name(&self, frame: &str) -> bool {
        self.named_odom == Some(frame)
            || frame.contains(ODOM)
            || WORLDS.iter().any(|name| is_named(frame, name))
    }

    /// Whether the cloud's frame is a world frame. A frame that is rigidly mounted on the robot is
    /// a lidar's frame, whatever its name is.
    fn is_cloud_in_world(&self) -> bool {
        let is_over_vehicle =
            self.tf.moving_children(self.cloud).any(|it| is_base(it) && self.tf.has_travelled(it));
        let is_mounted = !self.tf.is_moving(self.cloud)
            && self.tf.moving_children(self.cloud).next().is_none()
            && self.tf.lineage(self.cloud).any(|frame| !self.has_world_name(frame));
        !is_base(self.cloud) && (self.has_world_name(self.cloud) || is_over_vehicle) && !is_mounted
    }

    fn vehicle_under_cloud(&self) -> Option<&'a str> {
        let mut children = self.tf.moving_children(self.cloud);
        let only_child = children.next().filter(|_| children.next().is_none());
        self.tf.nearest(self.cloud, is_base).or(only_child)
    }

    fn vehicle(&self) -> Option<&'a str> {
        let above = self.tf.lineage(self.cloud).skip(1);
        let below_world = above.take_while(|frame| !self.has_world_name(frame));
        let holders: Vec<_> = [self.cloud].into_iter().chain(below_world).collect();
        // A sensor kit or an arm can have its own base link. The vehicle's base link is the topmost
        // one.
        if let Some(topmost) = holders.iter().rfind(|frame| is_base(frame)) {
            return Some(topmost);
        }
        let is_ours = |frame: &str| {
            self.tf.common_ancestor(self.cloud, frame).is_some_and(|it| holders.contains(&it))
        };
        if let Some(beside) = self.tf.nearest(self.cloud, |frame| is_base(frame) && is_ours(frame))
        {
            return Some(beside);
        }
        let travelling = holders.iter().find(|frame| self.tf.has_travelled(frame));
        let top = travelling.or(holders.last())?;
        let mount = self.tf.look_up(self.cloud, top, Duration::ZERO, Duration::MAX).ok()?;
        // If `top` has no moving link to a parent, and the lidar moves relative to it, then `top`
        // may itself be a world frame.
        let is_vehicle = self.tf.is_moving(top) || !self.tf.moves_between(self.cloud, top);
        if is_vehicle && mount.translation.z >= MIN_LIDAR_RISE_M { Some(top) } else { None }
    }

    fn footprint_of(&self, base: &str) -> String {
        let footprint = base.replace(BASE, FOOTPRINT);
        if is_base(&footprint) && self.tf.common_ancestor(self.cloud, &footprint).is_some() {
            footprint
        } else {
            base.into()
        }
    }

    fn nearest_odom(&self, from: &'a str) -> Option<&'a str> {
        self.tf.nearest(from, |frame| frame != from && is_named(frame, ODOM))
    }

    /// Finds the odometry's frame. A static link to a world frame is usually published only for a
    /// viewer, so it does not count as odometry, unless that frame is named `odom`.
    fn fixed_frame(&self, vehicle: &'a str) -> Option<&'a str> {
        let tf = self.tf;
        let above = || {
            let mut links = tf.lineage(vehicle).zip(tf.lineage(vehicle).skip(1));
            let fixed = links.find(|&(child, parent)| {
                tf.has_travelled(child) || (tf.is_moving(child) && self.has_world_name(parent))
            });
            fixed.map(|(_, parent)| parent)
        };
        // KISS-ICP publishes its world frame as a child of the robot. Object trackers also publish
        // children of the robot, but those are not world frames.
        let below = || {
            let mut children = tf
                .lineage(self.cloud)
                .take_while(|it| !self.has_world_name(it))
                .flat_map(|frame| tf.moving_children(frame));
            children.find(|&child| {
                let is_leaf = tf.frames().filter(|frame| *frame == child).count() == 1;
                let is_odometry = tf.has_travelled(child) && tf.began_at_parent(child);
                is_leaf
                    && child != self.cloud
                    && !is_base(child)
                    && (self.has_world_name(child) || is_odometry)
            })
        };
        self.nearest_odom(vehicle).or_else(above).or_else(below)
    }
}

pub fn is_lidar(frame: &str) -> bool {
    let frame = frame.to_lowercase();
    LIDARS.iter().any(|word| frame.contains(word))
}

/// Whether `frame` is a vehicle's base frame. A lidar's own base link, such as
/// `velodyne_base_link`, is not.
fn is_base(frame: &str) -> bool {
    let last_part = frame.rsplit('/').next().unwrap_or(frame);
    (is_named(frame, FOOTPRINT) || is_named(frame, BASE)) && !is_lidar(last_part)
}

/// Whether `frame` is `name` with any robot's prefix, as in `robot1/odom` or `robot1_odom`.
fn is_named(frame: &str, name: &str) -> bool {
    frame.strip_suffix(name).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with(['/', '_']))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{frame::Pose, intake::Transform};

    /// Returns the kind of the cloud's frame, the vehicle's frame and the fixed frame.
    ///
    /// Each link is written as its parent, a symbol and its child. `-` is static and 0.5 m up, `.`
    /// is static and 4 cm up, `=` is on /tf and at rest, `@` only rotates, `>` travels from its
    /// parent's origin, and `*` travels from elsewhere.
    fn found(cloud: &str, links: &str) -> String {
        let mut tf = TfBuffer::default();
        for link in links.split(", ") {
            let [parent, kind, child] = link.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            for second in [1.0, 2.0] {
                let pose = match kind {
                    "." => Pose::translation(0.0, 0.0, 0.04),
                    "@" => Pose::new([0.0, 0.0, 0.5].into(), [0.0, 0.0, second].into()),
                    ">" => Pose::translation(second - 1.0, 0.0, 0.0),
                    "*" => Pose::translation(second + 3.0, 0.0, 0.0),
                    _ => Pose::translation(0.0, 0.0, 0.5),
                };
                let stamp = Duration::from_secs_f64(second);
                let transform =
                    Transform { stamp, parent: parent.into(), child: child.into(), pose };
                if "-.".contains(kind) {
                    tf.insert_static(&transform)
                } else {
                    tf.insert_sample(&transform)
                }
            }
        }
        let Frames { cloud, base, odom, .. } = Frames::of(cloud, &tf, &Config::default());
        format!("{cloud:?} {} {}", base.unwrap_or("?".into()), odom.unwrap_or("?".into()))
    }

    #[test]
    fn the_frames_of_real_stacks_are_found() {
        for (cloud, links, expected) in [
            ("s", "map > odom, odom = base_link, base_link - s", "Lidar base_link odom"),
            ("s", "map = base_link, base_link - s", "Lidar base_link map"),
            ("s", "a * b, b - s", "Lidar b a"),
            ("s", "a * b, b * c, c - s", "Lidar c b"),
            ("s", "a * b, b @ mast, mast - s", "Lidar b a"),
            ("s", "a * s", "Lidar ? a"),
            ("body", "camera_init = body", "Lidar ? camera_init"),
            ("s", "camera_init > body, body . s", "Lidar ? camera_init"),
            ("camera_init", "camera_init = body", "World body camera_init"),
            ("start", "start > base_link", "World base_link start"),
            ("map", "map = odom, odom = base_link", "World base_link odom"),
            ("s", "s = odom_lidar", "Lidar ? odom_lidar"),
            ("s", "base_link - s, base_link > origin", "Lidar base_link origin"),
            ("s", "base_link - kit_base_link, kit_base_link - s", "Lidar base_link ?"),
            ("s", "base_footprint - base_link, base_link - s", "Lidar base_footprint ?"),
            ("s", "base_link - base_footprint, base_link - s", "Lidar base_footprint ?"),
            ("world", "odom > base_link, base_link - world", "Lidar base_link odom"),
            ("world", "a > b, b - world", "Lidar b a"),
            ("s", "r1/odom > r1/base_link, r1/base_link - s", "Lidar r1/base_link r1/odom"),
        ] {
            assert_eq!(found(cloud, links), expected, "{links}");
        }
    }

    #[test]
    fn joints_housings_tracked_things_and_other_robots_are_not_mistaken() {
        for (links, expected) in [
            ("chassis @ s", "Lidar ? ?"),
            ("chassis = s", "Lidar ? ?"),
            ("base_link * hand, hand - s", "Lidar base_link ?"),
            ("os_sensor . s", "Lidar ? ?"),
            ("velodyne_base_link . s", "Lidar ? ?"),
            ("map - s", "Lidar ? ?"),
            ("s * tag", "Lidar ? ?"),
            ("map - s, map > base_link", "Lidar ? ?"),
        ] {
            assert_eq!(found("s", links), expected, "{links}");
        }
    }
}
