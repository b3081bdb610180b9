//! The flags that say where the ground truth is.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::{
    cloud::Cloud,
    eval::{Report, TruthMap},
    model::Class,
};

#[derive(clap::Args)]
pub struct TruthFlags {
    /// The point field that holds the ground-truth ids [default: `label`, if the clouds have it]
    #[arg(long, value_name = "NAME")]
    truth_field: Option<String>,
    /// A YAML file that maps ground-truth ids to classes, with lines of `ID: CLASS` or `ID: ignore`
    /// [default: the ids of the model's data set]
    #[arg(long, value_name = "FILE")]
    truth_map: Option<PathBuf>,
}

impl TruthFlags {
    pub fn field(&self) -> &str {
        self.truth_field.as_deref().unwrap_or("label")
    }

    pub fn map(&self, classes: &[Class]) -> Result<TruthMap> {
        match &self.truth_map {
            Some(path) => TruthMap::read(path, classes),
            None => Ok(TruthMap::of_data_set(classes)),
        }
    }

    /// Refuses a scan with no ground truth, if the user has said that there is some.
    pub fn check_field(&self, cloud: &Cloud, scan: &str) -> Result<()> {
        let field = self.field();
        if self.are_given() && !cloud.is_empty() && cloud.layout().edited_column(field).is_none() {
            let fields = Vec::from_iter(cloud.layout().fields.iter().map(|field| &field.name));
            bail!("scan {scan} has no field {field:?}; give one of {fields:?} as --truth-field");
        }
        Ok(())
    }

    /// Fails if most ground-truth ids are not from the model's data set and no `--truth-map` is
    /// given.
    pub fn check_ids(&self, report: &Report) -> Result<()> {
        let unknown: u64 = report.unknown_ids.values().sum();
        if self.truth_map.is_none() && unknown > report.scores().points() {
            let ids = Vec::from_iter(report.unknown_ids.keys().take(20));
            bail!(
                "most points have ids that the model's data set lacks, such as {ids:?}; say what \
                 each id means with --truth-map"
            );
        }
        Ok(())
    }

    /// Whether the user has said that there is ground truth.
    pub fn are_given(&self) -> bool {
        self.truth_field.is_some() || self.truth_map.is_some()
    }
}
