use std::collections::BTreeMap;

use crate::{
    cloud::{Cloud, is_return},
    config::Lidar,
    finding::{Finding, Subject},
    pipeline::{Calibration, Pipeline},
    preprocess::{BodyFinder, CalibratedScan},
};
use anyhow::{Result, bail};
use nalgebra::Point2;

use super::{
    check_table::table,
    input::{Input, Scans},
    output,
    parameters::Parameters,
    replay::{Item, Numbered, Replay},
};

/// The search for the body gives up after this many scans, and begins anew after each such span.
const SCANS_FOR_THE_BODY: usize = 50;

/// Says whether a sensor suits the model, and which parameters to set
#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    input: Input,
    /// Fail if there is any problem
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    scans: Scans,
    #[command(flatten)]
    parameters: Parameters,
}

/// Each subject's first finding, and the scans that had one.
#[derive(Default)]
struct Problems {
    by_subject: BTreeMap<Subject, (Finding, String, usize)>,
    scans: usize,
}

impl Problems {
    fn add(&mut self, scan: &str, findings: &[Finding]) {
        self.scans += 1;
        for finding in findings {
            self.by_subject
                .entry(finding.subject)
                .or_insert_with(|| (finding.clone(), scan.into(), 0))
                .2 += 1;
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
    /// One of its largest scans so far, with its calibration.
    example: Option<(Cloud, Calibration)>,
    problems: Problems,
    body_finder: BodyFinder,
    body: Option<[f32; 6]>,
}

impl Sensor {
    fn add(&mut self, name: &str, each: &CalibratedScan, seeks_body: bool) {
        let (cloud, calibration) = (&each.scan.message.cloud, &each.calibration);
        let Some(survey) = &calibration.survey else { return };
        let example_returns = self
            .example
            .as_ref()
            .and_then(|(_, calibration)| Some(calibration.survey.as_ref()?.returns));
        if example_returns.is_none_or(|returns| 2 * survey.returns > 3 * returns) {
            self.example = Some((cloud.clone(), calibration.clone()));
        }
        self.problems.add(name, &calibration.findings);
        if seeks_body && self.body.is_none() {
            let in_body_frame = |[x, y, z]: [f32; 3]| {
                let place = calibration.to_body_frame * Point2::new(x, y);
                [place.x, place.y, z]
            };
            let points = cloud.positions().zip(calibration.positions(cloud));
            let returns =
                points.filter(|&(given, _)| is_return(given)).map(|(_, at)| in_body_frame(at));
            self.body_finder.add_scan(
                in_body_frame(calibration.extrinsics.origin()),
                returns,
                each.vehicle_pose(),
            );
            if self.problems.scans.is_multiple_of(SCANS_FOR_THE_BODY) {
                self.body = std::mem::take(&mut self.body_finder).body();
            }
        }
    }
}

impl Check {
    pub fn run(self) -> Result<()> {
        let (config, node) = self.parameters.resolve()?;
        let recording = self.input.open(&config, &node)?;
        let selection = self.scans.selection();
        let mut pipeline = Pipeline::new(&config)?;
        let mut sensors: Vec<_> = config.lidars().iter().map(|_| Sensor::default()).collect();
        let mut of_all = Problems::default();
        let replay =
            Replay { recording: &recording, selection, with_truth: false, with_copies: false };
        let summary = replay.visit(&mut pipeline, false, &mut |pipeline, item, summary| {
            let Item::Scans(Numbered { name, content: frame, .. }) = item else { return Ok(()) };
            let (scans, rejected) = pipeline.skip(&frame);
            summary.reject(&name, rejected);
            summary.scans += usize::from(!scans.is_empty());
            of_all.add(&name, &frame.findings);
            for each in &scans {
                sensors[each.scan.input].add(&name, each, config.body.is_none());
            }
            Ok(())
        })?;
        summary.check(selection)?;

        let mut shared: Vec<_> = of_all.lines().collect();
        shared.extend(summary.first_skip.iter().map(|why| {
            format!(
                "Problem: {} messages or files cannot be used; the first is {why}",
                summary.skipped
            )
        }));
        let mut sections = Vec::new();
        let mut yaml = Vec::new();
        for (lidar, sensor) in config.lidars().iter().zip(&sensors) {
            let Some((cloud, calibration @ Calibration { survey: Some(survey), .. })) =
                &sensor.example
            else {
                let skipped = summary
                    .first_skip
                    .iter()
                    .map(|why| format!(". It skipped {why}"))
                    .collect::<String>();
                bail!(
                    "the input has no readable scan of {} with 1000 returns beyond range.min, or \
                     with ground in it; give a fuller one{skipped}",
                    lidar.name.unwrap_or("the sensor")
                );
            };
            let heading = lidar.name.map(|name| format!("== {name} ==\n")).unwrap_or_default();
            sections.push(heading + &table(cloud, calibration, survey, pipeline.settings()));
            let problems: Vec<_> = sensor.problems.lines().collect();
            let is_fine = problems.is_empty() && shared.is_empty();
            sections.push(if is_fine {
                "The sensor suits the model.".into()
            } else {
                problems.join("\n")
            });
            yaml.extend(intensity_hint(lidar, calibration));
        }
        sections.push(format!("Poses come from {}.", pipeline.pose_source()));
        sections.push(shared.join("\n"));
        let bodies =
            sensors.iter().filter_map(|sensor| sensor.body.or_else(|| sensor.body_finder.body()));
        if let Some(bounds) = bodies.reduce(union) {
            sections.push("Some points stay fixed to the sensor while the scene moves. If they are the robot itself, set body.".into());
            yaml.push(format!("body: {bounds:?}"));
        }
        let has_problems = sensors.iter().any(|sensor| !sensor.problems.by_subject.is_empty());
        sections.push(to_paste(&yaml, &node, has_problems || !shared.is_empty()));
        sections.retain(|section| !section.is_empty());
        output::print(&sections.join("\n\n"))?;

        let count = shared.len()
            + sensors.iter().map(|sensor| sensor.problems.by_subject.len()).sum::<usize>();
        if self.strict && count > 0 {
            bail!("found {count} problem(s), as listed");
        }
        summary.check_files()
    }
}

fn union(a: [f32; 6], b: [f32; 6]) -> [f32; 6] {
    std::array::from_fn(|end| if end % 2 == 0 { a[end].min(b[end]) } else { a[end].max(b[end]) })
}

/// A comment in YAML.
fn intensity_hint(lidar: &Lidar, calibration: &Calibration) -> Option<String> {
    let max = calibration.intensity_decision.as_ref()?.suggested_max?;
    Some(format!(
        "# {}.intensity_max: {max:.1}   # if that is what a white surface gives",
        lidar.group()
    ))
}

fn to_paste(lines: &[String], node: &str, has_problems: bool) -> String {
    // ROS refuses a node's section that has only comments in it.
    if lines.iter().all(|line| line.starts_with('#')) {
        // A problem's own line says what to set.
        let verdict = (!has_problems).then(|| "There is nothing to set.".to_owned());
        return Vec::from_iter(verdict.into_iter().chain(lines.iter().cloned())).join("\n");
    }
    let node = if node == "/sparseg" {
        "/**/sparseg".into()
    } else {
        serde_json::Value::from(node).to_string()
    };
    let lines: String = lines.iter().map(|line| format!("\n    {line}")).collect();
    format!("# Paste into your parameter file:\n{node}:\n  ros__parameters:{lines}")
}
