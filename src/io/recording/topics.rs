//! Which of a bag's topics each lidar is on.

use crate::{
    Config,
    config::Lidar,
    io::{Failure, bag::Topic},
};

/// One for each lidar: from `given`, in their order, or from the parameters, or the only one.
pub fn choose(
    all: &[Topic],
    given: &[String],
    config: &Config,
    node: &str,
) -> Result<Vec<String>, Failure> {
    let clouds: Vec<_> = all.iter().filter(|topic| topic.has_clouds() && topic.count > 0).collect();
    if clouds.is_empty() {
        let others: String = all
            .iter()
            .map(|topic| format!("\n  {:?} ({} of {:?})", topic.name, topic.count, topic.kind))
            .collect();
        Err(format!(
            "the bag has no PointCloud2 messages; record a topic of that type. It has:{others}"
        ))?;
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
        Err(format!(
            "{} --topic for {} lidar(s); give one for each name in the parameter inputs, in its \
             order, as in -p 'inputs:=[front, rear]'",
            given.len(),
            lidars.len()
        ))?;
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
                Err(format!("two lidars are on {}. Choose one for each:{flags}", only.name))?
            }
            (_, Some(name), _) => {
                Err(format!("the bag has no point clouds on {name}. Choose one:{flags}"))?
            }
            (_, _, None) => {
                Err(format!("the bag has {} point cloud topics. Choose one:{flags}", clouds.len()))?
            }
            (_, _, Some(name)) => Err(format!(
                "cannot tell which topic is {name}'s. Set sensors.{name}.topic, or choose one for \
                 each of {:?}, in that order:{flags}",
                config.inputs
            ))?,
        }
    }
    Ok(chosen)
}

/// Any topic will do for the only lidar.
fn is_named_after(topic: &Topic, lidar: &Lidar) -> bool {
    lidar.name.is_none_or(|name| topic.name.contains(name))
}
