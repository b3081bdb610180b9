use std::collections::BTreeMap;

use serde_yaml::Value;
use sparseg::{Cloud, SensorFit, Settings, Survey, cloud::Layout, config::Lidar, program::Failure};

use crate::{
    output,
    parameters::Parameters,
    replay::{self, Input},
};

/// Says whether a sensor suits the model, and which parameters to set
#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    parameters: Parameters,
}

impl Check {
    pub fn run(self) -> Result<(), Failure> {
        let (config, node) = self.parameters.resolve()?;
        let recording = self.input.open(&config, &node)?;
        // Of each lidar, the cloud that it was measured on, or else its last.
        let mut clouds = BTreeMap::<usize, (Cloud, bool)>::new();
        let segmenter = replay::segmenter_for(&recording, &config, |frame, segmenter| {
            for (input, (_, message)) in &frame.scans {
                if clouds.get(input).is_none_or(|(_, was_usable)| !was_usable) {
                    let is_usable = segmenter.sensor_fits()[*input].survey.is_some();
                    clouds.insert(*input, (message.cloud.clone(), is_usable));
                }
            }
        })?;

        let (mut sections, mut yaml) = (Vec::new(), String::new());
        for (input, (lidar, fit)) in config.lidars().iter().zip(segmenter.sensor_fits()).enumerate()
        {
            let (Some((cloud, _)), Some(survey)) = (clouds.get(&input), &fit.survey) else {
                return Err(format!(
                    "the input has no readable scan of {} with 1000 returns beyond range.min, or \
                     with ground in it; give a fuller one",
                    lidar.name.unwrap_or("the sensor")
                ))?;
            };
            let heading = lidar.name.map(|name| format!("== {name} ==\n")).unwrap_or_default();
            sections.push(heading + &table(cloud, fit, survey, segmenter.settings()));
            sections.push(match fit.warnings.as_slice() {
                [] => "The sensor suits the model.".into(),
                found => found
                    .iter()
                    .map(|text| format!("Problem: {text}"))
                    .collect::<Vec<_>>()
                    .join("\n"),
            });
            yaml += &to_paste(lidar, survey, config.ground_frame.is_some());
        }
        sections.push(match yaml.as_str() {
            "" => "There is nothing to set.".into(),
            _ => {
                format!("# Paste into your parameter file:\n/**/sparseg:\n  ros__parameters:{yaml}")
            }
        });
        output::print(&sections.join("\n\n"))
    }
}

fn table(cloud: &Cloud, fit: &SensorFit, survey: &Survey, settings: &Settings) -> String {
    let Layout { width, height, fields, point_step, is_bigendian, .. } = cloud.layout();
    let (own_height, brightest, beams) = settings.expected();
    let is_missing = |at: &[f32; 3]| *at == [0.0; 3] || !at.iter().all(|axis| axis.is_finite());
    let missing = 100.0 * cloud.positions().filter(is_missing).count() as f64 / cloud.len() as f64;
    let order = if *is_bigendian { "big" } else { "little" };
    let fields: Vec<_> = fields
        .iter()
        .map(|own| format!("{} {:?}@{}", own.name.escape_debug(), own.datatype, own.offset))
        .collect();
    let no_ground = || "no ground found".to_owned();
    let intensity = survey
        .intensity
        .map(|own| format!("{} to {}; median {}, 99% {}", own.low, own.high, own.median, own.p99));
    let rows = [
        ("", "This sensor".into(), "The model".into()),
        (
            "layout",
            format!("{height} x {width} points, {point_step} bytes each, {order}-endian"),
            "any".into(),
        ),
        ("missing", format!("{missing:.1}% of points have no return"), "any".into()),
        (
            "beams",
            survey.beams.map_or("no rings found".into(), |count| count.to_string()),
            match beams {
                Some([fewest, most]) if fewest < most => format!("{fewest} to {most}"),
                Some([_, only]) => only.to_string(),
                None => "not recorded".into(),
            },
        ),
        (
            "density",
            format!("{} returns, half within {:.1} m", survey.returns, survey.median_range),
            format!("from {} to {} m", settings.config.range.min, settings.config.range.max),
        ),
        (
            "height",
            survey.height().map_or_else(no_ground, |metres| format!("{metres} m")),
            format!("{own_height} m; points are shifted to it"),
        ),
        (
            "tilt",
            survey.tilt().map_or_else(no_ground, |radians| format!("{radians:.3} rad")),
            "level".into(),
        ),
        ("intensity", intensity.unwrap_or("none".into()), format!("0 to {brightest}")),
    ];
    let width = rows.iter().map(|(_, found, _)| found.len()).max().unwrap_or(0);
    let lines: String = rows
        .iter()
        .map(|(name, found, expected): &(&str, String, String)| {
            format!("{name:<11}{found:<width$}   {expected}\n")
        })
        .collect();
    format!(
        "{lines}\nFields: {}\nIntensity: {}",
        fields.join(", "),
        fit.intensity.as_deref().unwrap_or_default()
    )
}

/// Lines of YAML, each after a line break.
fn to_paste(lidar: &Lidar, survey: &Survey, has_ground_frame: bool) -> String {
    let is_open = !has_ground_frame && lidar.sensor.height.is_none();
    let mut settings =
        BTreeMap::from_iter(survey.height().filter(|_| is_open).map(|metres| ("height", metres)));
    settings.extend(survey.findings.iter().flat_map(|finding| finding.settings.clone()));
    let group = lidar.group();
    let lines = settings.into_iter().map(|(name, value)| {
        let value = serde_yaml::to_string(&Value::from(value)).unwrap_or_default();
        format!("\n    {group}.{name}: {}", value.trim())
    });
    let optional = survey.suggested_intensity_max.map(|max| {
        format!("\n    # {group}.intensity_max: {max:.1}   # if that is what a white surface gives")
    });
    lines.chain(optional).collect()
}
