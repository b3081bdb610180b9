//! The table that `check` prints: the properties of one scan, next to what the model expects.

use crate::{
    cloud::{Cloud, Layout, is_return},
    pipeline::{Calibration, Settings},
    preprocess::{Survey, rounded_angles},
    table::aligned,
};

pub fn table(
    cloud: &Cloud,
    calibration: &Calibration,
    survey: &Survey,
    settings: &Settings,
) -> String {
    let Layout { width, height, fields, point_step, is_bigendian, .. } = cloud.layout();
    let model = settings.encoding();
    let missing =
        100.0 * cloud.positions().filter(|&at| !is_return(at)).count() as f64 / cloud.len() as f64;
    let order = if *is_bigendian { "big" } else { "little" };
    let fields: Vec<_> = fields
        .iter()
        .map(|field| format!("{} ({:?})", field.name.escape_debug(), field.datatype))
        .collect();
    let no_ground = || "no ground found".to_owned();
    let intensity =
        calibration.intensity_decision.as_ref().and_then(|decision| decision.distribution).map(
            |values| {
                format!(
                    "{} to {}; median {}, 99% {}",
                    values.low, values.high, values.median, values.p99
                )
            },
        );
    let [roll, pitch, yaw] = rounded_angles(&calibration.extrinsics.mount);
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
            match model.beams {
                Some([fewest, most]) if fewest < most => format!("{fewest} to {most}"),
                Some([_, only]) => only.to_string(),
                None => "not recorded".into(),
            },
        ),
        (
            "density",
            format!("about {} returns, half within {:.1} m", survey.returns, survey.median_range),
            format!("from {} to {} m", settings.config.range.min, settings.config.range.max),
        ),
        (
            "height",
            survey.height().map_or_else(no_ground, |metres| format!("{metres} m")),
            format!("{} m; points are shifted to match", model.sensor_height),
        ),
        (
            "tilt",
            survey.tilt().map_or_else(no_ground, |radians| format!("{radians:.3} rad")),
            "level; a tilt over 0.06 rad is removed".into(),
        ),
        ("mount", format!("roll {roll:.3}, pitch {pitch:.3}, yaw {yaw:.3} rad"), String::new()),
        (
            "unit",
            format!("{} m", calibration.extrinsics.scale),
            "1 m; points are scaled to match".into(),
        ),
        ("intensity", intensity.unwrap_or("none".into()), format!("0 to {}", model.intensity_max)),
    ];
    let lines =
        aligned(rows.map(|(name, found, expected)| vec![name.into(), found, expected]), 3, 3);
    let decision = calibration.intensity_decision.as_ref().map_or("", |it| &it.description);
    format!("{lines}\n\nFields: {}\nIntensity: {decision}", fields.join(", "))
}
