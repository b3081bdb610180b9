//! `sparseg check`: compares a sensor with what the model expects, and suggests parameters.

mod body;
mod stacked;
mod table;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use nalgebra::Point2;

use self::{body::BodyFinder, table::table};
use super::{
    input::{Input, Scans},
    output,
    parameters::Parameters,
    replay::{Item, Numbered, Replay},
};
use crate::{
    cloud::{Cloud, is_return},
    config::Lidar,
    finding::{Finding, Subject},
    frame::Pose,
    network::Categories,
    pipeline::{Calibration, LabelledScan, Outputs, Pipeline},
};

/// Checks whether a sensor suits the model, and says which parameters to set
#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    input: Input,
    /// Exit with an error if any problem is found
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    scans: Scans,
    #[command(flatten)]
    parameters: Parameters,
}

/// The problems found in a series of scans.
#[derive(Default)]
struct Problems {
    /// For each subject: its first finding, the name of that scan, and the number of its findings.
    by_subject: BTreeMap<Subject, (Finding, String, usize)>,
    scans: usize,
}

impl Problems {
    fn add(&mut self, scan: &str, findings: &[Finding]) {
        self.scans += 1;
        for finding in findings {
            let (_, _, count) = self
                .by_subject
                .entry(finding.subject)
                .or_insert_with(|| (finding.clone(), scan.into(), 0));
            *count += 1;
        }
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        self.by_subject.values().map(|(Finding { text, .. }, first, count)| {
            match *count == self.scans {
                true => format!("Problem: {text}"),
                false => format!(
                    "Problem: {text} (in {count} of {} scans, first in {first})",
                    self.scans
                ),
            }
        })
    }
}

#[derive(Default)]
struct Sensor {
    /// The scan to show in the table, with its calibration. It is one of the largest so far.
    example: Option<(Cloud, Calibration)>,
    problems: Problems,
    body_finder: BodyFinder,
    /// The vehicle's pose at this sensor's previous scan.
    last_pose: Option<Pose>,
}

impl Sensor {
    fn add(&mut self, name: &str, scan: &LabelledScan) {
        let LabelledScan { message, calibration, .. } = scan;
        let Some(survey) = &calibration.survey else { return };
        let example = self.example.as_ref().and_then(|(_, it)| it.survey.as_ref());
        let is_better = example.is_none_or(|example| {
            let shows_first_ground = example.height().is_none() && survey.height().is_some();
            shows_first_ground || 2 * survey.returns > 3 * example.returns
        });
        if is_better {
            self.example = Some((message.cloud.clone(), calibration.clone()));
        }
        self.problems.add(name, &calibration.findings);
    }

    fn seek_body(&mut self, scan: &LabelledScan, pose: Option<Pose>, categories: &Categories) {
        let (cloud, calibration) = (&scan.message.cloud, &scan.calibration);
        let Some((last, now)) = std::mem::replace(&mut self.last_pose, pose).zip(pose) else {
            return;
        };
        let step = calibration.to_body_frame * last.inv_mul(&now).translation.vector.xy().cast();
        let in_body_frame = |[x, y, z]: [f32; 3]| {
            let place = calibration.to_body_frame * Point2::new(x, y);
            [place.x, place.y, z]
        };
        let points = cloud.positions().zip(calibration.positions(cloud)).zip(&scan.labels.classes);
        let returns = points
            .filter(|&((given, _), _)| is_return(given))
            .map(|((_, position), &class)| (in_body_frame(position), categories.of(class)));
        self.body_finder.add_scan(in_body_frame(calibration.extrinsics.origin()), returns, step);
    }
}

impl Check {
    pub fn run(self) -> Result<()> {
        let (config, node) = self.parameters.resolve()?;
        let recording = self.input.open(&config, &node)?;
        let selection = self.scans.selection();
        let mut pipeline = Pipeline::new(&config)?;
        let mut sensors: Vec<_> = config.lidars().iter().map(|_| Sensor::default()).collect();
        let mut shared_problems = Problems::default();
        let replay =
            Replay { recording: &recording, selection, with_truth: false, with_copies: false };
        let categories = pipeline.settings().table.categories.clone();
        let summary = replay.label(&mut pipeline, Outputs::empty(), |item| {
            let Item::Scans(Numbered { name, content: results, .. }) = item else { return Ok(()) };
            shared_problems.add(&name, &results.findings);
            for scan in &results.scans {
                let sensor = &mut sensors[scan.input];
                sensor.add(&name, scan);
                if results.is_first {
                    sensor.last_pose = None;
                }
                if config.body.is_none() {
                    sensor.seek_body(scan, results.own_pose(), &categories);
                }
            }
            Ok(())
        })?;
        summary.check(selection)?;

        let mut shared: Vec<_> = shared_problems.lines().collect();
        shared.extend(summary.first_skip.iter().map(|why| {
            format!(
                "Problem: {} messages or files cannot be used; the first is {why}",
                summary.skipped
            )
        }));
        let mut sections = Vec::new();
        let mut hints = Vec::new();
        let mut count = shared.len();
        for (lidar, sensor) in config.lidars().iter().zip(&sensors) {
            let Some((cloud, calibration @ Calibration { survey: Some(survey), .. })) =
                &sensor.example
            else {
                let skipped = summary
                    .first_skip
                    .iter()
                    .map(|why| format!(". The first skipped message was {why}"))
                    .collect::<String>();
                bail!(
                    "the input has no readable scan from {} that has ground or at least 1000 \
                     returns beyond range.min; use a recording with more points{skipped}",
                    lidar.name.unwrap_or("the sensor")
                );
            };
            let heading = lidar.name.map(|name| format!("== {name} ==\n")).unwrap_or_default();
            sections.push(heading + &table(cloud, calibration, survey, pipeline.settings()));
            let mut problems: Vec<_> = sensor.problems.lines().collect();
            if stacked::is_stack(cloud) {
                problems.push(stacked::PROBLEM.into());
            }
            count += problems.len();
            let is_fine = problems.is_empty() && shared.is_empty();
            sections.push(if is_fine {
                "The sensor suits the model.".into()
            } else {
                problems.join("\n")
            });
            hints.extend(intensity_hint(lidar, calibration));
        }
        sections.push(format!("Poses come from {}.", pipeline.pose_source()));
        sections.extend(summary.lack_of_poses(&config).map(|lack| format!("{lack}.")));
        sections.push(shared.join("\n"));
        let has_advice = count > 0 || !hints.is_empty();
        sections.extend(hints);
        let bodies = sensors.iter().filter_map(|sensor| sensor.body_finder.body());
        if let Some(bounds) = bodies.reduce(union) {
            sections.push(
                "Some points stay fixed to the sensor while the scene moves. If they are the \
                 robot itself, set the parameter body."
                    .into(),
            );
            sections.push(to_paste(&format!("body: {bounds:?}"), &node));
        } else if !has_advice {
            sections.push("There is nothing to set.".into());
        }
        sections.retain(|section| !section.is_empty());
        output::print(&sections.join("\n\n"))?;

        if self.strict && count > 0 {
            bail!("the check failed; see the lines that start with \"Problem\"");
        }
        summary.check_files()
    }
}

fn union(a: [f32; 6], b: [f32; 6]) -> [f32; 6] {
    std::array::from_fn(|end| if end % 2 == 0 { a[end].min(b[end]) } else { a[end].max(b[end]) })
}

/// Suggests setting `intensity_max`, if the data does not show the intensity scale.
fn intensity_hint(lidar: &Lidar, calibration: &Calibration) -> Option<String> {
    if !calibration.intensity_decision.as_ref()?.is_scale_unknown {
        return None;
    }
    Some(format!(
        "Optional: the labels may improve if you set {}.intensity_max to the intensity of a white \
         surface. Look this up in the lidar's manual. It is often 100 or 255. Compare the results \
         before you keep the setting.",
        lidar.group()
    ))
}

/// The text of a parameter file that sets one parameter, for the user to paste.
fn to_paste(line: &str, node: &str) -> String {
    let node = if node == "/sparseg" {
        "/**/sparseg".into()
    } else {
        serde_json::Value::from(node).to_string()
    };
    format!("# Paste into your parameter file:\n{node}:\n  ros__parameters:\n    {line}")
}
