//! The flags that say where the ground truth is.

use std::path::PathBuf;

use anyhow::Result;

use crate::{eval::TruthMap, model::Class};

#[derive(clap::Args)]
pub struct TruthFlags {
    /// The clouds' field that holds the true ids [default: label, if there is one]
    #[arg(long, value_name = "NAME")]
    truth_field: Option<String>,
    /// YAML lines of `ID: CLASS` or `ID: ignore` [default: the ids of the model's data set]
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

    /// Whether the user has said that there is ground truth.
    pub fn are_given(&self) -> bool {
        self.truth_field.is_some() || self.truth_map.is_some()
    }
}
