//! Prints and writes the results of an evaluation. Also has `sparseg merge`, which joins reports.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::eval::{self, Disagreement, Report, Specimen};
use anyhow::{Context, Result, anyhow, bail};

use super::{guard::Guard, output};

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
pub struct Delivery {
    /// Print one JSON object instead of the tables
    #[arg(long)]
    json: bool,
    /// Also write the report as one self-contained HTML page
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Fail if miou_present, the mean IoU of the classes in the ground truth, is below this value
    /// (from 0 to 1)
    #[arg(long, value_name = "SHARE", value_parser = share)]
    min_miou: Option<f64>,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("give a number from 0 to 1, such as 0.55 for 55%")
}

impl Delivery {
    /// Checks the report's path before the evaluation, which may take hours.
    pub fn check(&self) -> Result<()> {
        let is_page = |path: &&Path| {
            path.extension().is_some_and(|extension| {
                extension.eq_ignore_ascii_case("html") || extension.eq_ignore_ascii_case("htm")
            })
        };
        match self.report.as_deref() {
            Some(path) if !is_page(&path) => {
                bail!("{}: a report's name must end in .html", path.display())
            }
            Some(path) => output::check_writable(path, false),
            None => Ok(()),
        }
    }

    /// Refuses a report path that leads to one of the inputs, for example through a link.
    pub fn check_against(&self, guard: &mut Guard) -> Result<()> {
        self.report.as_deref().map_or(Ok(()), |path| guard.check(path))
    }

    pub fn deliver(
        &self,
        reports: &[Report],
        specimens: &[Specimen],
        disagreement: Option<&Disagreement>,
    ) -> Result<()> {
        output::print(&if self.json {
            Report::to_json(reports).to_string()
        } else {
            eval::text(reports)
        })?;
        if let Some(path) = &self.report {
            output::write(path, eval::page(reports, specimens, disagreement).as_bytes())?;
            tracing::info!("wrote {}", path.display());
        }
        let Some(minimum) = self.min_miou else { return Ok(()) };
        for report in reports {
            let miou = report
                .scores()
                .miou_present()
                .context("--min-miou needs ground truth, but no point was scored")?;
            if miou < minimum {
                bail!(
                    "miou_present is {miou:.4} with {}, below --min-miou {minimum}",
                    report.title
                );
            }
        }
        Ok(())
    }
}

/// Joins the JSON reports of shards, or of several recordings, into one
#[derive(clap::Args)]
pub struct Merge {
    /// Files with the output of `sparseg eval --json`
    #[arg(required = true, value_name = "FILE.json")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    delivery: Delivery,
}

impl Merge {
    pub fn run(self) -> Result<()> {
        self.delivery.check()?;
        self.delivery
            .check_against(&mut Guard::of_files(self.files.iter().map(PathBuf::as_path)))?;
        let mut merged = Vec::<Report>::new();
        for path in &self.files {
            let mut merge_file = || -> Result<()> {
                let reports = Report::from_json(&fs::read_to_string(path)?)?;
                if merged.is_empty() {
                    merged = reports;
                    return Ok(());
                } else if merged.len() != reports.len() {
                    bail!(
                        "only some of the reports were made with --versus; use it for all of them \
                         or for none"
                    );
                }
                merged.iter_mut().zip(reports).try_for_each(|(all, more)| all.merge(more))
            };
            merge_file().map_err(|why| anyhow!("{}: {why}", path.display()))?;
        }
        merged.iter().try_for_each(Report::check_complete)?;
        self.delivery.deliver(&merged, &[], None)
    }
}
