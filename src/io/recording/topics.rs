//! Chooses a bag's topics for the lidars, the odometry and tf.

use anyhow::{Result, bail};

use crate::{
    config::{Config, Lidar},
    intake::odometry_topic,
    io::bag::Topic,
};

/// Chooses each lidar's topic: from `given`, or else from the parameters, or else the only cloud
/// topic whose name contains the lidar's name. A single unnamed lidar gets the only cloud topic.
pub fn choose(all: &[Topic], given: &[String], config: &Config, node: &str) -> Result<Vec<String>> {
    let clouds: Vec<_> = all.iter().filter(|topic| topic.has_clouds() && topic.count > 0).collect();
    if clouds.is_empty() {
        let others: String = all
            .iter()
            .map(|topic| format!("\n  {:?} ({} of {:?})", topic.name, topic.count, topic.kind))
            .collect();
        let cure = all.iter().find_map(|topic| how_to_decode(&topic.kind));
        let cure = cure.unwrap_or("record a topic of that type");
        bail!("the bag has no PointCloud2 messages; {cure}. It has:{others}");
    }
    let width = clouds.iter().map(|topic| topic.name.len()).max().unwrap_or(0);
    let flag = |topic: &&Topic| {
        format!(
            "\n  --topic {:width$}   ({} scans)",
            topic.name.escape_debug().to_string(),
            topic.count
        )
    };
    let flags: String = clouds.iter().map(flag).collect();

    let lidars = config.lidars();
    if !given.is_empty() && given.len() != lidars.len() {
        bail!(
            "got {} --topic for {} lidar(s); give one --topic for each name in the parameter \
             inputs, in the same order. Set the names as in -p 'inputs:=[front, rear]'",
            given.len(),
            lidars.len()
        );
    }
    let namespace = node.rsplit_once('/').map_or("", |(namespace, _)| namespace);
    let mut chosen = Vec::new();
    for (index, lidar) in lidars.iter().enumerate() {
        let named = given.get(index).or(lidar.sensor.topic.as_ref());
        let candidates: Vec<_> = match named {
            Some(name) => {
                let full = [
                    name.replacen('~', node, 1),
                    format!("{namespace}/{name}"),
                    format!("/{name}"),
                ];
                full.iter()
                    .find_map(|full| clouds.iter().find(|topic| topic.name == *full))
                    .into_iter()
                    .collect()
            }
            None => clouds.iter().filter(|topic| is_named_after(topic, lidar)).collect(),
        };
        match (candidates.as_slice(), named, lidar.name) {
            ([only], ..) if !chosen.contains(&only.name) => chosen.push(only.name.clone()),
            ([only], ..) => {
                bail!("two lidars are on {}. Choose one for each:{flags}", only.name)
            }
            (_, Some(name), _) => {
                bail!("the bag has no point clouds on {name}. Choose one:{flags}")
            }
            (_, _, None) => {
                bail!("the bag has {} point cloud topics. Choose one:{flags}", clouds.len())
            }
            (_, _, Some(name)) => bail!(
                "cannot tell which topic is {name}'s. Set sensors.{name}.topic, or choose one for \
                 each of {:?}, in that order:{flags}",
                config.inputs
            ),
        }
    }
    Ok(chosen)
}

/// If a message type holds raw lidar packets or compressed clouds, returns instructions for
/// converting it with its maker's tool.
fn how_to_decode(kind: &str) -> Option<&'static str> {
    let is = |words: &[&str]| words.iter().all(|word| kind.contains(word));
    if is(&["ouster", "PacketMsg"]) {
        Some(
            "decode its packets with `ros2 launch ouster_ros replay.launch.xml bag_file:=BAG`, and \
             record /ouster/points while that runs",
        )
    } else if is(&["VelodyneScan"]) {
        Some(
            "decode its packets with `ros2 launch velodyne_pointcloud \
             velodyne_transform_node-VLP16-launch.py`, or the file for your model. Then play the \
             bag, and record /velodyne_points",
        )
    } else if is(&["RslidarPacket"]) {
        Some(
            "decode its packets with `ros2 launch rslidar_sdk start.py`, with `msg_source: 2` in \
             that package's config.yaml. Then play the bag, and record /rslidar_points",
        )
    } else if is(&["hesai", "Udp"]) {
        Some(
            "decode its packets with `ros2 launch hesai_ros_driver start.py`, with `source_type: \
             3` in that package's config.yaml. Then play the bag, and record /lidar_points",
        )
    } else if is(&["CompressedPointCloud2"]) {
        Some(
            "unpack its clouds with `ros2 run point_cloud_transport republish --ros-args -p \
             in_transport:=draco -p out_transport:=raw -r in/draco:=TOPIC -r out:=/points`, with \
             your format in place of draco. Then play the bag, and record /points. For Cloudini's \
             format, run `cloudini_rosbag_converter -f BAG.mcap -o NEW.mcap -d`",
        )
    } else {
        None
    }
}

/// The Odometry topic to play, if any.
pub fn odometry(
    all: &[Topic],
    clouds: &[String],
    config: &Config,
    node: &str,
) -> Result<Option<String>> {
    let names = |is_wanted: &dyn Fn(&Topic) -> bool| {
        let wanted = all.iter().filter(|topic| topic.count > 0 && is_wanted(topic));
        Vec::from_iter(wanted.map(|topic| topic.name.as_str()))
    };
    let offered = names(&Topic::has_odometry);
    let theirs =
        names(&|it| (it.has_clouds() || it.name.ends_with("/tf")) && !clouds.contains(&it.name));
    let ours = Vec::from_iter([node].into_iter().chain(clouds.iter().map(String::as_str)));
    let chosen = odometry_topic(&offered, &ours, &theirs, config);
    if let Some(name) = chosen.as_deref().filter(|name| !offered.contains(name)) {
        bail!(
            "the bag has no Odometry on {name}; set odom_topic to auto, or to one of {offered:?}"
        );
    }
    Ok(chosen)
}

/// Whether the topic's name contains the lidar's name. Every topic matches an unnamed lidar.
fn is_named_after(topic: &Topic, lidar: &Lidar) -> bool {
    lidar.name.is_none_or(|name| topic.name.contains(name))
}

/// The topics that are used as `/tf` and `/tf_static`. A bag with several robots has several of
/// each.
#[derive(Default)]
pub struct TfTopics {
    moving: Option<String>,
    fixed: Option<String>,
    /// The candidate namespaces, if none of them could be chosen.
    ambiguous: Vec<String>,
}

impl TfTopics {
    /// Chooses the tf topics in the deepest namespace that contains the node or a cloud topic. If
    /// there is no such namespace, a topic is chosen only if it is the only candidate.
    pub fn choose(all: &[Topic], clouds: &[String], node: &str) -> Self {
        let mut ambiguous = Vec::new();
        let [moving, fixed] = ["tf", "tf_static"].map(|name| {
            let namespaces = all.iter().filter_map(|topic| topic.name.strip_suffix(name));
            let namespaces: Vec<_> =
                namespaces.filter(|space| space.is_empty() || space.ends_with('/')).collect();
            let is_ours = |space: &&&str| {
                node.starts_with(**space) || clouds.iter().any(|topic| topic.starts_with(**space))
            };
            let only = namespaces.first().filter(|_| namespaces.len() == 1);
            let chosen = namespaces.iter().filter(is_ours).max_by_key(|space| space.len()).or(only);
            ambiguous.extend(
                namespaces.iter().filter(|_| chosen.is_none()).map(|space| space.to_string()),
            );
            chosen.map(|space| format!("{space}{name}"))
        });
        ambiguous.sort();
        ambiguous.dedup();
        Self { moving, fixed, ambiguous }
    }

    pub fn check(&self) -> Result<()> {
        let flags: String = self
            .ambiguous
            .iter()
            .map(|space| format!("\n  --node {}sparseg", space.escape_debug()))
            .collect();
        if !flags.is_empty() {
            bail!("the bag has the transforms of several robots. Choose one:{flags}");
        }
        Ok(())
    }

    /// Returns true for the chosen `/tf_static`, false for the chosen `/tf`, and `None` for any
    /// other topic.
    pub fn is_static(&self, topic: &Topic) -> Option<bool> {
        let is = |chosen: &Option<String>| chosen.as_ref() == Some(&topic.name);
        (is(&self.fixed) || is(&self.moving)).then(|| is(&self.fixed))
    }
}
