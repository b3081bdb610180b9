//! Reads a ROS parameter file, in which values are grouped under patterns of node names.

use std::{fs, path::Path};

use serde_yaml::Value;

use super::{
    Error, NODE_NAME,
    yaml::{self, Tree},
};

const PARAMETERS_KEY: &str = "ros__parameters";

/// The parameter values for the nodes that match one pattern.
#[derive(Debug, Clone)]
pub struct Section {
    /// The parts of a node's full name. `*` matches one part, and `**` matches any number of parts.
    /// `None` for a `-p` that names no node.
    pub pattern: Option<Vec<String>>,
    pub values: Vec<(String, Value)>,
}

impl Section {
    pub fn applies_to(&self, node: &[String]) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| matches(pattern, node))
    }

    /// Whether the pattern ends in a wildcard, so that other nodes read this section too.
    pub fn is_shared(&self) -> bool {
        self.pattern.iter().filter_map(|pattern| pattern.last()).any(|last| is_wildcard(last))
    }

    /// The node's full name, if the pattern has no wildcard and ends in `sparseg`.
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
    let documents = yaml::documents(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Error(format!("{name} is not valid YAML: {error}")))?;
    let mut sections = Vec::new();
    for document in documents {
        collect_sections(document, &[], &mut sections)
            .map_err(|why| Error(format!("{name}: {why}")))?;
    }
    Ok(sections)
}

pub fn parts(name: &str) -> Vec<String> {
    name.split('/').filter(|part| !part.is_empty()).map(String::from).collect()
}

fn is_wildcard(part: &str) -> bool {
    matches!(part, "*" | "**")
}

fn matches(pattern: &[String], node: &[String]) -> bool {
    // `reached[n]` is true if the pattern so far matches the first n parts of the node's name.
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

/// Follows the nested namespaces and node names down to each `ros__parameters` key.
fn collect_sections(
    tree: Tree,
    path: &[String],
    sections: &mut Vec<Section>,
) -> Result<(), String> {
    let entries = match tree {
        Tree::Map(entries) => entries,
        Tree::Scalar(Value::Null) => return Ok(()),
        _ => {
            return Err(format!(
                "{:?} is not under a node's parameters; begin the file with\n{NODE_NAME}:\n  \
                 {PARAMETERS_KEY}:",
                path.join("/")
            ));
        }
    };
    for (key, tree) in entries {
        let values = match tree {
            _ if key != PARAMETERS_KEY => {
                collect_sections(tree, &[path, &parts(&key)].concat(), sections)?;
                continue;
            }
            Tree::Map(entries) if !path.is_empty() => flatten(entries),
            Tree::Scalar(Value::Null) if !path.is_empty() => Vec::new(),
            _ => {
                return Err(format!(
                    "{PARAMETERS_KEY} must be under a node's name, and must contain parameter \
                     names with their values"
                ));
            }
        };
        sections.push(Section { pattern: Some(path.to_vec()), values });
    }
    Ok(())
}

/// Turns nested names into dotted names, such as `range.max`.
fn flatten(group: Vec<(String, Tree)>) -> Vec<(String, Value)> {
    let expand = |(key, tree): (String, Tree)| match tree {
        Tree::Map(entries) => flatten(entries)
            .into_iter()
            .map(|(name, value)| (format!("{key}.{name}"), value))
            .collect(),
        _ => vec![(key, tree.into_value())],
    };
    group.into_iter().flat_map(expand).collect()
}
