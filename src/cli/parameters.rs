//! The flags `--params-file` and `-p`. They are applied in the order of the command line.

use std::{fmt, path::PathBuf};

use crate::config::{Config, Error, Source, node_name};
use clap::{ArgMatches, Args, Command, FromArgMatches};

#[derive(Args)]
#[command(next_help_heading = "Parameters")]
struct Flags {
    /// A ROS parameter file, such as config/sparseg.yaml
    #[arg(long, value_name = "FILE")]
    params_file: Vec<PathBuf>,
    /// Set one parameter, such as model:=open or sensor.height:=1.9. If several files or values
    /// set the same parameter, the last one wins
    #[arg(short, long, value_name = "NAME:=VALUE")]
    param: Vec<String>,
    /// The node whose parameters to use, if the files name several nodes
    #[arg(long, value_name = "/NAMESPACE/NAME")]
    node: Option<String>,
}

#[derive(Clone)]
enum Override {
    File(PathBuf),
    Assignment(String),
}

impl Override {
    /// Parses a value of `--versus`: a parameter file, a model, or an assignment.
    fn of_change(text: &str) -> Self {
        let lower = text.to_lowercase();
        if text.contains(":=") {
            Self::Assignment(text.into())
        } else if lower.ends_with(".yaml") || lower.ends_with(".yml") {
            Self::File(text.into())
        } else {
            Self::Assignment(format!("model:={}", serde_json::Value::from(text)))
        }
    }
}

#[derive(Clone)]
pub struct Parameters {
    overrides: Vec<Override>,
    node: Option<String>,
}

impl Parameters {
    pub fn config(&self) -> Result<Config, Error> {
        self.resolve().map(|(config, _)| config)
    }

    /// Returns the configuration, and the full name of the node that it is for.
    pub fn resolve(&self) -> Result<(Config, String), Error> {
        let read = |given: &Override| match given {
            Override::File(path) => Source::file(path),
            Override::Assignment(text) => Source::assignment(text),
        };
        let sources = self.overrides.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let node = node_name(&sources, self.node.as_deref())?;
        Ok((Config::from_sources(&sources, Some(&node))?, node))
    }

    /// The parameters of the second run, or `None` if `--versus` gave no `changes`.
    pub fn versus(&self, changes: &[String]) -> anyhow::Result<Option<(Self, Config)>> {
        if changes.is_empty() {
            return Ok(None);
        }
        let other = self.changed(changes.iter().map(|text| Override::of_change(text)).collect());
        let (ours, theirs) = (self.config()?, other.config()?);
        anyhow::ensure!(
            (&ours.inputs, ours.sync_window_ms) == (&theirs.inputs, theirs.sync_window_ms),
            "--versus needs the same scans in both runs; give both the same values of the \
             parameters inputs and sync_window_ms"
        );
        Ok(Some((other, theirs)))
    }

    /// Applies `changes`. If they include parameter files, these replace the current files. Their
    /// assignments are applied last.
    fn changed(&self, changes: Vec<Override>) -> Self {
        let is_file = |given: &Override| matches!(given, Override::File(_));
        let (mut overrides, assignments): (Vec<_>, Vec<_>) = changes.into_iter().partition(is_file);
        let keeps_files = overrides.is_empty();
        overrides
            .extend(self.overrides.iter().filter(|given| keeps_files || !is_file(given)).cloned());
        overrides.extend(assignments);
        Self { overrides, node: self.node.clone() }
    }
}

impl fmt::Display for Parameters {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let words = self.overrides.iter().map(|given| match given {
            Override::File(path) => path.display().to_string(),
            Override::Assignment(text) => text.clone(),
        });
        match self.overrides.is_empty() {
            true => out.write_str("default parameters"),
            false => out.write_str(&words.collect::<Vec<_>>().join(" ")),
        }
    }
}

impl FromArgMatches for Parameters {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let Flags { params_file, param, node } = Flags::from_arg_matches(matches)?;
        let places = |flag| matches.indices_of(flag).into_iter().flatten();
        let files = places("params_file").zip(params_file.into_iter().map(Override::File));
        let mut placed: Vec<_> =
            files.chain(places("param").zip(param.into_iter().map(Override::Assignment))).collect();
        placed.sort_by_key(|(place, _)| *place);
        Ok(Self { overrides: placed.into_iter().map(|(_, given)| given).collect(), node })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl Args for Parameters {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}
