//! Parameter files and `-p name:=value`, with the meaning that rclcpp gives them.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use serde_yaml::Value;

use super::{
    Config, Error, NODE_NAME, Setting,
    file::{self, Section, parts},
    yaml,
};

/// Parameters that every ROS node has. They are accepted without a check.
const GENERIC: [&str; 3] = ["use_sim_time", "start_type_description_service", "qos_overrides"];

/// An unknown name counts as a misspelling if it is within this edit distance of a known one.
const MAX_TYPOS: usize = 2;

/// A parameter file, or a single assignment.
#[derive(Debug, Clone)]
pub struct Source {
    name: String,
    sections: Vec<Section>,
}

impl Source {
    /// Reads a ROS parameter file, as given to `--params-file`.
    pub fn file(path: &Path) -> Result<Self, Error> {
        Ok(Self { name: path.display().to_string(), sections: file::read(path)? })
    }

    /// Parses `name:=value` or `node:name:=value`, as given to `-p`.
    pub fn assignment(assignment: &str) -> Result<Self, Error> {
        let name = format!("-p {assignment}");
        let (target, text) = assignment
            .split_once(":=")
            .ok_or_else(|| Error(format!("{name} is not of the form name:=value")))?;
        // Only numbers, booleans, quoted strings and lists are parsed as YAML. Other values stay
        // text, because YAML would read a path with a colon as a map.
        let is_typed = |value: &Value| {
            value.is_number() || value.is_bool() || text.starts_with(['"', '\'', '['])
        };
        let value = serde_yaml::from_str(text).ok().filter(is_typed).unwrap_or_else(|| text.into());
        let (pattern, parameter) = match target.split_once(':') {
            Some((node, parameter)) => (Some(vec!["**".into(), node.into()]), parameter),
            None => (None, target),
        };
        let sections = vec![Section { pattern, values: vec![(parameter.into(), value)] }];
        Ok(Self { name, sections })
    }

    /// Accepts unknown names, because they may be meant for another node: a launch file's
    /// `SetParameter` reaches every node as a `-p`. A misspelt dotted name is still an error.
    pub fn shared_with_other_nodes(mut self) -> Self {
        for section in &mut self.sections {
            if !section.values.iter().any(|(name, _)| is_misspelt_in_a_group(name)) {
                section.pattern.get_or_insert(vec!["**".into()]);
            }
        }
        self
    }
}

/// The full name of the `chosen` node. By default, it is the only node called `sparseg` in the
/// sources.
pub fn node_name(sources: &[Source], chosen: Option<&str>) -> Result<String, Error> {
    let full = |parts: &[String]| format!("/{}", parts.join("/"));
    let sections = sources.iter().flat_map(|source| &source.sections);
    let mut nodes: BTreeSet<_> = match chosen {
        Some(node) => [full(&parts(node))].into(),
        None => sections.filter_map(Section::our_node).map(|node| full(node)).collect(),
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

/// The value of the ROS parameter `use_sim_time` for the node whose full name is `node`.
pub fn use_sim_time(sources: &[Source], node: &str) -> Result<bool, Error> {
    let last = given_to(sources, node).into_iter().rfind(|given| given.name == "use_sim_time");
    last.map_or(Some(false), |given| yaml::as_switch(given.value))
        .ok_or(Error("use_sim_time must be true or false".into()))
}

fn given_to<'a>(sources: &'a [Source], node: &str) -> Vec<Given<'a>> {
    let mut all = Vec::new();
    for (source, Source { sections, .. }) in sources.iter().enumerate() {
        for section in sections.iter().filter(|section| section.applies_to(&parts(node))) {
            let is_shared = section.is_shared();
            let values = section.values.iter();
            all.extend(values.map(|(name, value)| Given { source, name, value, is_shared }));
        }
    }
    all
}

/// One parameter value from one source.
struct Given<'a> {
    source: usize,
    name: &'a str,
    value: &'a Value,
    /// Whether other nodes receive this value too.
    is_shared: bool,
}

impl Given<'_> {
    /// Applies the value, and returns whether it was meant for this node. Only the last value for a
    /// name is checked and stored, because an earlier one may be another node's `model` or
    /// `device`.
    fn apply(&self, config: &mut Config, is_last: bool) -> Result<bool, Error> {
        let Self { name, value, .. } = *self;
        if name.split('.').next().is_some_and(|group| GENERIC.contains(&group)) {
            return Ok(true);
        }
        match config.setting(name) {
            Ok(_) if is_last => config.set(name, value).map(|()| true),
            Ok(_) => Ok(true),
            Err(_) if self.is_shared => {
                if let (..=MAX_TYPOS, closest) = config.closest_name(name) {
                    tracing::warn!(
                        "{name:?} is unknown, and is ignored as another node's parameter; did you \
                         mean {closest:?}?"
                    );
                }
                Ok(false)
            }
            Err(unknown) => Err(unknown),
        }
    }
}

/// Whether `name` has a dot and is close to a known name, as `sensor.hieght` is. A close name
/// without a dot, such as `mode`, may be another node's parameter.
fn is_misspelt_in_a_group(name: &str) -> bool {
    name.contains('.') && (1..=MAX_TYPOS).contains(&Config::default().closest_name(name).0)
}

impl Config {
    /// Reads the parameters of the node whose full name is `node`, such as `/robot/sparseg`. `None`
    /// selects the only node called `sparseg` in the sources. Later sources override earlier ones.
    pub fn from_sources(sources: &[Source], node: Option<&str>) -> Result<Self, Error> {
        let node = node_name(sources, node)?;
        let mut given = given_to(sources, &node);
        // `sensors.NAME.*` inherits from `sensor.*`, so it is applied last.
        given.sort_by_key(|given| given.name.starts_with("sensors."));
        let last: HashMap<_, _> =
            given.iter().enumerate().map(|(index, given)| (given.name, index)).collect();

        let mut config = Self::default();
        let mut used = vec![false; sources.len()];
        for (index, given) in given.iter().enumerate() {
            used[given.source] |= given
                .apply(&mut config, last[given.name] == index)
                .map_err(|error| Error(format!("{}: {error}", sources[given.source].name)))?;
        }
        for (source, _) in sources.iter().zip(used).filter(|(_, used)| !used) {
            tracing::warn!(
                "nothing in {} applies to the node {node}; check its node and parameter names",
                source.name
            );
        }
        Ok(config)
    }

    /// Sets one parameter by its name. It checks the value itself, but not whether the value fits
    /// the other parameters.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<(), Error> {
        let parameter = self.setting(name)?.parameter;
        let Some(input) = input_of(name) else { return parameter.set(self, name, value) };
        let sensor = self.sensors.get(input).unwrap_or(&self.sensor).clone();
        let mut alone = Self { sensor, ..Self::default() };
        parameter.set(&mut alone, name, value)?;
        self.sensors.insert(input.into(), alone.sensor);
        Ok(())
    }

    /// Looks up one parameter. If there is none of that name, the error suggests a similar one.
    pub fn setting(&self, name: &str) -> Result<Setting, Error> {
        self.settings().into_iter().find(|setting| setting.name == name).ok_or_else(|| {
            Error(
                match input_of(name).filter(|input| !self.inputs.iter().any(|known| known == input))
                {
                    Some(input) => format!(
                        "{name:?} is for the sensor {input:?}, but inputs is {:?}; add that \
                         name to inputs",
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

    /// The edit distance to the closest known parameter name, and that name.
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
