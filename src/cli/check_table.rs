//! What `check` prints of one scan, beside what the model expects.

use sparseg::{
    Cloud, SensorFit, Settings, Survey,
    cloud::{Layout, is_return},
};

pub fn table(cloud: &Cloud, fit: &SensorFit, survey: &Survey, settings: &Settings) -> String {
    let Layout { width, height, fields, point_step, is_bigendian, .. } = cloud.layout();
    let (own_height, brightest, beams) = settings.expected();
    let missing =
        100.0 * cloud.positions().filter(|&at| !is_return(at)).count() as f64 / cloud.len() as f64;
    let order = if *is_bigendian { "big" } else { "little" };
    let fields: Vec<_> = fields
        .iter()
        .map(|field| format!("{} {:?}@{}", field.name.escape_debug(), field.datatype, field.offset))
        .collect();
    let no_ground = || "no ground found".to_owned();
    let intensity =
        fit.intensity_decision.as_ref().and_then(|decision| decision.distribution).map(|values| {
            format!(
                "{} to {}; median {}, 99% {}",
                values.low, values.high, values.median, values.p99
            )
        });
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
            format!("about {} returns, half within {:.1} m", survey.returns, survey.median_range),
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
