//! A ROS parameter file: values, under patterns of node names.

use std::{fs, path::Path};

use serde_yaml::Value;

use super::{Error, NODE_NAME};

const PARAMETERS_KEY: &str = "ros__parameters";

/// Values for the nodes that a pattern names.
#[derive(Debug, Clone)]
pub struct Section {
    /// The parts of a node's full name, where `*` is any one and `**` any number of them.
    /// `None` for a `-p` without a node, which must be ours.
    pub pattern: Option<Vec<String>>,
    pub values: Vec<(String, Value)>,
}

impl Section {
    pub fn applies_to(&self, node: &[String]) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| matches(pattern, node))
    }

    /// Whether nodes of other names read it too.
    pub fn is_shared(&self) -> bool {
        self.pattern.iter().filter_map(|pattern| pattern.last()).any(|last| is_wildcard(last))
    }

    /// The one node that it is for, if that is called as ours is.
    pub fn our_node(&self) -> Option<&Vec<String>> {
        self.pattern.as_ref().filter(|pattern| {
            pattern.last().is_some_and(|last| last == NODE_NAME)
                && !pattern.iter().any(|part| is_wildcard(part))
        })
    }
}

pub fn read(path: &Path) -> Result<Vec<Section>, Error> {
    let name = path.display();
    let text = fs::read_to_string(path)
        .map_err(|error| Error(format!("cannot read the parameter file {name}: {error}")))?;
    let mut document: Value = serde_yaml::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Error(format!("{name} is not valid YAML: {error}")))?;
    let mut sections = Vec::new();
    document
        .apply_merge()
        .map_err(|error| error.to_string())
        .and_then(|()| collect_sections(&document, &[], &mut sections))
        .map_err(|why| Error(format!("{name}: {why}")))?;
    Ok(sections)
}

pub fn parts(name: &str) -> Vec<String> {
    name.split('/').filter(|part| !part.is_empty()).map(String::from).collect()
}

fn is_wildcard(part: &str) -> bool {
    matches!(part, "*" | "**")
}

fn matches(pattern: &[String], node: &[String]) -> bool {
    // For each number of the node's parts, whether the pattern so far can stand for just those.
    let mut reached = vec![false; node.len() + 1];
    reached[0] = true;
    for part in pattern {
        let follows = |end: usize| match part.as_str() {
            "**" => reached[..=end].contains(&true),
            _ => end > 0 && reached[end - 1] && (part == "*" || *part == node[end - 1]),
        };
        reached = (0..=node.len()).map(follows).collect();
    }
    reached[node.len()]
}

fn entries(value: &Value) -> Option<impl Iterator<Item = (String, &Value)>> {
    let text = |key: &Value| {
        key.as_str().map_or_else(
            || serde_yaml::to_string(key).unwrap_or_default().trim().into(),
            String::from,
        )
    };
    Some(value.as_mapping()?.iter().map(move |(key, value)| (text(key), value)))
}

/// Keys nest, as namespaces and a node's name, down to `ros__parameters`.
fn collect_sections(
    value: &Value,
    path: &[String],
    sections: &mut Vec<Section>,
) -> Result<(), String> {
    let misplaced = || {
        format!(
            "{:?} is not under a node's parameters; begin the file with\n{NODE_NAME}:\n  \
             {PARAMETERS_KEY}:",
            path.join("/")
        )
    };
    if value.is_null() {
        return Ok(());
    }
    for (key, value) in entries(value).ok_or_else(misplaced)? {
        if key != PARAMETERS_KEY {
            collect_sections(value, &[path, &parts(&key)].concat(), sections)?;
        } else if path.is_empty() || !(value.is_mapping() || value.is_null()) {
            return Err(format!(
                "{PARAMETERS_KEY} must be under a node's name, and hold names and values"
            ));
        } else {
            sections.push(Section { pattern: Some(path.to_vec()), values: flatten(value) });
        }
    }
    Ok(())
}

/// Nested names become dotted ones.
fn flatten(group: &Value) -> Vec<(String, Value)> {
    let expand = |(key, value): (String, &Value)| match value {
        Value::Mapping(_) => flatten(value)
            .into_iter()
            .map(|(name, value)| (format!("{key}.{name}"), value))
            .collect(),
        _ => vec![(key, value.clone())],
    };
    entries(group).into_iter().flatten().flat_map(expand).collect()
}
