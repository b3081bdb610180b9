//! Parameter files and `-p name:=value`, with the meaning that rclcpp gives them.

use std::{collections::BTreeSet, path::Path};

use serde_yaml::Value;

use super::{
    Config, Error, NODE_NAME, Setting,
    file::{self, Section, parts},
};

/// Parameters of every ROS node, which are not ours to judge.
const GENERIC: [&str; 3] = ["use_sim_time", "start_type_description_service", "qos_overrides"];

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
        self.0.push(Source { name: path.display().to_string(), sections: file::read(path)? });
        Ok(())
    }

    /// Adds `name:=value` or `node:name:=value`, as `-p` does.
    pub fn add_assignment(&mut self, assignment: &str) -> Result<(), Error> {
        let name = format!("-p {assignment}");
        let (target, text) = assignment
            .split_once(":=")
            .ok_or_else(|| Error(format!("{name} is not of the form name:=value")))?;
        // Whatever else YAML makes of it, such as a map of a path with a colon in it, is text.
        let meant = |value: &Value| {
            value.is_number() || value.is_bool() || text.starts_with(['"', '\'', '['])
        };
        let value = serde_yaml::from_str(text).ok().filter(meant).unwrap_or_else(|| text.into());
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
        let node = parts(&self.node_name(node)?);
        let mut config = Config::default();
        // A sensor's own values come last, wherever they stand: they build on `sensor.*`.
        let mut used = vec![false; self.0.len()];
        for of_named_sensors in [false, true] {
            for (Source { name: source, sections }, used) in self.0.iter().zip(&mut used) {
                for section in sections.iter().filter(|section| section.applies_to(&node)) {
                    for (name, value) in &section.values {
                        if name.starts_with("sensors.") == of_named_sensors {
                            *used |= apply(&mut config, name, value, section.is_shared())
                                .map_err(|error| Error(format!("{source}: {error}")))?;
                        }
                    }
                }
            }
        }
        for (source, _) in self.0.iter().zip(used).filter(|(_, used)| !used) {
            tracing::warn!("nothing in {} applies to the node /{}", source.name, node.join("/"));
        }
        Ok(config)
    }

    /// The last value that the node is given for `name`, whether or not that is one of ours.
    #[doc(hidden)]
    pub fn last_value(&self, node: &str, name: &str) -> Option<&Value> {
        let node = parts(node);
        let values =
            self.sections().filter(|own| own.applies_to(&node)).flat_map(|own| &own.values);
        values.filter(|(own, _)| own == name).map(|(_, value)| value).last()
    }

    /// The full name of the node that [`resolve`](Self::resolve) takes.
    #[doc(hidden)]
    pub fn node_name(&self, chosen: Option<&str>) -> Result<String, Error> {
        let full = |parts: &[String]| format!("/{}", parts.join("/"));
        let mut nodes: BTreeSet<_> = match chosen {
            Some(node) => [full(&parts(node))].into(),
            None => self.sections().filter_map(Section::our_node).map(|node| full(node)).collect(),
        };
        if nodes.len() > 1 {
            let flags: String = nodes.iter().map(|node| format!("\n  --node {node}")).collect();
            return Err(Error(format!(
                "the parameter files name {} nodes. Choose one:{flags}",
                nodes.len()
            )));
        }
        Ok(nodes.pop_first().unwrap_or(format!("/{NODE_NAME}")))
    }

    fn sections(&self) -> impl Iterator<Item = &Section> {
        self.0.iter().flat_map(|source| &source.sections)
    }
}

/// Returns whether the value was meant for this node. A `shared` one may be another node's.
fn apply(config: &mut Config, name: &str, value: &Value, shared: bool) -> Result<bool, Error> {
    if name.split('.').next().is_some_and(|group| GENERIC.contains(&group)) {
        return Ok(true);
    }
    match config.setting(name) {
        Err(_) if shared => {
            if let (..=2, closest) = config.closest_name(name) {
                tracing::warn!(
                    "{name:?} is taken to be another node's parameter; did you mean {closest:?}?"
                );
            }
            Ok(false)
        }
        _ => config.set(name, value).map(|()| true),
    }
}

impl Config {
    /// Checks the value alone, and not how it goes with the others.
    #[doc(hidden)]
    pub fn set(&mut self, name: &str, value: &Value) -> Result<(), Error> {
        let parameter = self.setting(name)?.parameter;
        let Some(input) = input_of(name) else { return parameter.set(self, name, value) };
        let sensor = self.sensors.get(input).unwrap_or(&self.sensor).clone();
        let mut alone = Self { sensor, ..Self::default() };
        parameter.set(&mut alone, name, value)?;
        self.sensors.insert(input.into(), alone.sensor);
        Ok(())
    }

    /// The error suggests a name.
    #[doc(hidden)]
    pub fn setting(&self, name: &str) -> Result<Setting, Error> {
        self.settings().into_iter().find(|setting| setting.name == name).ok_or_else(|| {
            Error(
                match input_of(name).filter(|input| !self.inputs.iter().any(|own| own == input)) {
                    Some(input) => format!(
                        "{name:?} is for the sensor {input:?}, but inputs is {:?}; add it there",
                        self.inputs
                    ),
                    None => format!(
                        "there is no parameter {name:?}; did you mean {:?}?",
                        self.closest_name(name).1
                    ),
                },
            )
        })
    }

    fn closest_name(&self, name: &str) -> (usize, String) {
        let distance = |known: &str| {
            let without_group = known.rsplit('.').next().unwrap_or(known);
            strsim::damerau_levenshtein(name, known)
                .min(3 + strsim::damerau_levenshtein(name, without_group))
        };
        let names = self.settings().into_iter().map(|setting| setting.name);
        names.map(|known| (distance(&known), known)).min().unwrap_or_default()
    }
}

/// The NAME of `sensors.NAME.*`.
fn input_of(parameter: &str) -> Option<&str> {
    Some(parameter.strip_prefix("sensors.")?.split_once('.')?.0)
}
