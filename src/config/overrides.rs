//! Parameter files and `-p name:=value`, with the meaning that rclcpp gives them.

use std::{collections::BTreeSet, fs, path::Path};

use serde_yaml::Value;

use super::{Config, Error, NODE_NAME, PARAMETERS};

const PARAMETERS_KEY: &str = "ros__parameters";
/// Parameters of every ROS node, which are not ours to judge.
const GENERIC: [&str; 3] = ["use_sim_time", "start_type_description_service", "qos_overrides"];

/// Values for the nodes that a pattern names.
#[derive(Debug, Clone)]
struct Section {
    /// The parts of a node's full name, where `*` is any one and `**` any number of them.
    /// `None` for a `-p` without a node, which must be ours.
    pattern: Option<Vec<String>>,
    values: Vec<(String, Value)>,
}

#[derive(Debug, Clone)]
struct Source {
    name: String,
    sections: Vec<Section>,
}

/// Parameter files and single assignments, of which the later wins.
#[derive(Debug, Clone, Default)]
pub struct Overrides(Vec<Source>);

impl Overrides {
    /// Adds a ROS parameter file, as `--params-file` does.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        let name = path.display().to_string();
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
        self.0.push(Source { name, sections });
        Ok(())
    }

    /// Adds `name:=value` or `node:name:=value`, as `-p` does.
    pub fn add_assignment(&mut self, assignment: &str) -> Result<(), Error> {
        let name = format!("-p {assignment}");
        let (target, text) = assignment
            .split_once(":=")
            .ok_or_else(|| Error(format!("{name} is not of the form name:=value")))?;
        // What YAML makes no scalar of, such as a path with a colon in it, is text.
        let scalar = |value: &Value| {
            value.is_number()
                || value.is_bool()
                || (value.is_string() && text.starts_with(['"', '\'']))
        };
        let value = serde_yaml::from_str(text).ok().filter(scalar).unwrap_or_else(|| text.into());
        let (pattern, parameter) = match target.split_once(':') {
            Some((node, parameter)) => (Some(vec!["**".into(), node.into()]), parameter),
            None => (None, target),
        };
        self.0.push(Source {
            name,
            sections: vec![Section { pattern, values: vec![(parameter.into(), value)] }],
        });
        Ok(())
    }

    /// The parameters of the node whose full name is `node`, such as `/robot/sparseg`. With `None`,
    /// that is the one node called `sparseg` that the files name.
    pub fn resolve(&self, node: Option<&str>) -> Result<Config, Error> {
        let node = node.map_or_else(|| self.only_node(), |node| Ok(parts(node)))?;
        let mut config = Config::default();
        for Source { name, sections } in &self.0 {
            let ours = |section: &&Section| {
                section.pattern.as_ref().is_none_or(|pattern| matches(pattern, &node))
            };
            let mut used = 0;
            for section in sections.iter().filter(ours) {
                used += section
                    .apply(&mut config)
                    .map_err(|error| Error(format!("{name}: {error}")))?;
            }
            if used == 0 {
                tracing::warn!("nothing in {name} applies to the node /{}", node.join("/"));
            }
        }
        Ok(config)
    }

    fn only_node(&self) -> Result<Vec<String>, Error> {
        let patterns = self
            .0
            .iter()
            .flat_map(|source| &source.sections)
            .filter_map(|section| section.pattern.as_ref());
        let is_ours = |pattern: &&Vec<String>| {
            pattern.last().is_some_and(|last| last == NODE_NAME)
                && !pattern.iter().any(|part| is_wildcard(part))
        };
        let mut nodes: BTreeSet<_> = patterns.filter(is_ours).collect();
        if nodes.len() > 1 {
            let flags: String =
                nodes.iter().map(|node| format!("\n  --node /{}", node.join("/"))).collect();
            return Err(Error(format!(
                "the parameter files name {} nodes. Choose one:{flags}",
                nodes.len()
            )));
        }
        Ok(nodes.pop_first().cloned().unwrap_or_else(|| parts(NODE_NAME)))
    }
}

impl Section {
    /// Returns how many of its values were meant for this node.
    fn apply(&self, config: &mut Config) -> Result<usize, Error> {
        let shared = self
            .pattern
            .as_ref()
            .is_some_and(|pattern| pattern.last().is_some_and(|last| is_wildcard(last)));
        let mut used = 0;
        for (name, value) in &self.values {
            if let Some(parameter) = PARAMETERS.iter().find(|parameter| parameter.name == name) {
                parameter.set(config, value)?;
            } else if !name.split('.').next().is_some_and(|group| GENERIC.contains(&group)) {
                let (distance, closest) = closest_parameter(name);
                if !shared {
                    return Err(Error(format!(
                        "there is no parameter {name:?}; did you mean {closest:?}?"
                    )));
                } else if distance <= 2 {
                    tracing::warn!(
                        "{name:?} is taken to be another node's parameter; did you mean \
                         {closest:?}?"
                    );
                }
                continue;
            }
            used += 1;
        }
        Ok(used)
    }
}

fn closest_parameter(name: &str) -> (usize, &'static str) {
    let distance = |known: &str| {
        let without_group = known.split_once('.').map_or(known, |(_, rest)| rest);
        strsim::damerau_levenshtein(name, known)
            .min(3 + strsim::damerau_levenshtein(name, without_group))
    };
    PARAMETERS
        .iter()
        .map(|parameter| (distance(parameter.name), parameter.name))
        .min()
        .unwrap_or_default()
}

fn parts(name: &str) -> Vec<String> {
    name.split('/').filter(|part| !part.is_empty()).map(String::from).collect()
}

fn is_wildcard(part: &str) -> bool {
    matches!(part, "*" | "**")
}

fn matches(pattern: &[String], node: &[String]) -> bool {
    match pattern {
        [] => node.is_empty(),
        [any, rest @ ..] if any == "**" => {
            (0..=node.len()).any(|skipped| matches(rest, &node[skipped..]))
        }
        [part, rest @ ..] => node
            .split_first()
            .is_some_and(|(own, others)| (part == "*" || part == own) && matches(rest, others)),
    }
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
