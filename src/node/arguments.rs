//! Parses the ROS arguments. r2r is not enough for this: it ignores wildcards in parameter files,
//! lets a file override a later `-p`, and does not report where a topic was remapped to.

use std::ffi::OsString;

use anyhow::{Result, anyhow, bail};
use sparseg::config::{NODE_NAME, Source};
use tracing_subscriber::filter::LevelFilter;

const USAGE: &str = "sparseg_node [--ros-args [--params-file FILE] [-p NAME:=VALUE] [-r FROM:=TO]]";

pub struct Arguments {
    pub sources: Vec<Source>,
    pub log_level: LevelFilter,
    pub has_rosout: bool,
    remappings: Vec<String>,
}

impl Arguments {
    pub fn parse(words: impl Iterator<Item = OsString>) -> Result<Self> {
        let words = words.map(|word| {
            word.into_string()
                .map_err(|word| anyhow!("the argument {word:?} is not UTF-8, which ROS needs"))
        });
        let mut words = words.collect::<Result<Vec<_>, _>>()?.into_iter();
        let mut for_ros = false;
        let mut arguments = Self {
            sources: Vec::new(),
            log_level: LevelFilter::INFO,
            has_rosout: true,
            remappings: Vec::new(),
        };
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or_else(|| anyhow!("{word} needs a value"));
            match word.as_str() {
                "--ros-args" => for_ros = true,
                "--" => for_ros = false,
                _ if !for_ros => {
                    bail!("{word:?} must come after --ros-args; usage: {USAGE}");
                }
                "--params-file" => arguments.sources.push(Source::file(value()?.as_ref())?),
                "-p" | "--param" => {
                    arguments.sources.push(Source::assignment(&value()?)?.shared_with_other_nodes())
                }
                "-r" | "--remap" => arguments.remappings.push(value()?),
                "--log-level" => arguments.set_log_level(&value()?),
                "--enable-rosout-logs" => arguments.has_rosout = true,
                "--disable-rosout-logs" => arguments.has_rosout = false,
                "-e" | "--enclave" | "--log-config-file" | "--log-file-name" => drop(value()?),
                _ if word.starts_with("--enable-") || word.starts_with("--disable-") => {}
                _ => bail!("{word:?} is not a ROS argument; usage: {USAGE}"),
            }
        }
        Ok(arguments)
    }

    /// Takes `LEVEL` or `LOGGER:=LEVEL`. An unknown level needs no error here, as rcl rejects it.
    fn set_log_level(&mut self, given: &str) {
        let (logger, level) = given.split_once(":=").unwrap_or((NODE_NAME, given));
        if logger.rsplit('.').next() == Some(NODE_NAME) {
            self.log_level = level.parse().unwrap_or(LevelFilter::ERROR);
        }
    }

    /// The full name of a node's topic, after the first remapping that matches it.
    pub fn resolve_topic(&self, topic: &str, namespace: &str, node: &str) -> String {
        let namespace = namespace.trim_end_matches('/');
        let expand = |name: &str| {
            let name = name
                .replace("{node}", node)
                .replace("{ns}", namespace)
                .replace("{namespace}", namespace);
            match name.strip_prefix('~') {
                Some(private) => format!("{namespace}/{node}{private}"),
                None if name.starts_with('/') => name,
                None => format!("{namespace}/{name}"),
            }
        };
        let replacement = |rule: &String| {
            let rule = rule.replace("rostopic://", "");
            let (from, to) = rule.split_once(":=")?;
            let (owner, from) = from.split_once(':').unwrap_or((node, from));
            (owner == node && expand(from) == expand(topic)).then(|| expand(to))
        };
        self.remappings.iter().find_map(replacement).unwrap_or_else(|| expand(topic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_resolve_as_in_rcl() {
        for (rules, expected) in [
            ("", "/car/sparseg/input"),
            ("-r ~/input:=/points", "/points"),
            ("-r sparseg/input:=points", "/car/points"),
            ("-r /car/sparseg/input:=~/in", "/car/sparseg/in"),
            ("-r other:~/input:=/a -r sparseg:~/input:=/b -r ~/input:=/c", "/b"),
            ("-r __ns:=/car --remap rostopic://~/input:=/{node}/a", "/sparseg/a"),
        ] {
            let words =
                ["--ros-args"].into_iter().chain(rules.split_whitespace()).map(OsString::from);
            assert_eq!(
                Arguments::parse(words).unwrap().resolve_topic("~/input", "/car", "sparseg"),
                expected
            );
        }
    }
}
