//! The plots of the HTML report, as SVG.

use html_escape::encode_text;

use super::{Report, ScanRecord, report::PROBABILITY_BINS, scores::ratio, tables::letter};

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 220.0;
/// The most steps in a plot. In a longer recording, each step covers several scans.
const MAX_STEPS: usize = 500;
const RUN_COLORS: [&str; 2] = ["#1f6feb", "#e8590c"];

pub fn css([red, green, blue]: [u8; 3]) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Adds axes to the SVG elements in `marks`, which lie in a box of `WIDTH` by `HEIGHT`. `top` is
/// the value at the upper edge. Each of `x_ticks` is a fraction of the width and its label.
fn frame(marks: &str, top: f64, unit: &str, x_ticks: &[(f64, String)]) -> String {
    let level = |quarter: u32| {
        let y = HEIGHT * (1.0 - f64::from(quarter) / 4.0);
        let value = top * f64::from(quarter) / 4.0;
        format!(
            "<path class=\"grid\" d=\"M0 {y}H{WIDTH}\"/>\
             <text x=\"-8\" y=\"{y}\" class=\"y\">{value} {unit}</text>"
        )
    };
    let tick = |(share, text): &(f64, String)| {
        format!(
            r#"<text x="{:.1}" y="{}" class="x">{}</text>"#,
            share * WIDTH,
            HEIGHT + 20.0,
            encode_text(text)
        )
    };
    format!(
        r#"<svg viewBox="-75 -12 {} {}">{marks}{}{}</svg>"#,
        WIDTH + 115.0,
        HEIGHT + 42.0,
        (0..=4).map(level).collect::<String>(),
        x_ticks.iter().map(tick).collect::<String>()
    )
}

/// Rounds `highest` up to a number that divides into four round steps, for the y axis.
fn round_top(highest: f64) -> f64 {
    let unit = 10f64.powf(highest.max(1.0).log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0, 10.0]
        .into_iter()
        .map(|factor| factor * unit)
        .find(|&top| top >= highest)
        .unwrap_or(highest)
}

fn steps(report: &Report) -> std::slice::Chunks<'_, ScanRecord> {
    report.per_scan.chunks(report.per_scan.len().div_ceil(MAX_STEPS).max(1))
}

fn scan_names(report: &Report) -> Vec<(f64, String)> {
    let count = report.per_scan.len();
    let name = |(index, scan): (usize, &ScanRecord)| {
        ((index as f64 + 0.5) / count as f64, scan.name.clone())
    };
    report.per_scan.iter().enumerate().step_by(count.div_ceil(8).max(1)).map(name).collect()
}

/// An SVG path of equally wide steps from left to right. `shares` gives each step's height as a
/// fraction of the plot's.
fn stairs(shares: &[f64]) -> String {
    let step = |(index, share): (usize, &f64)| {
        format!(
            "V{:.1}H{:.1}",
            HEIGHT * (1.0 - share),
            WIDTH * (index + 1) as f64 / shares.len() as f64
        )
    };
    let start = HEIGHT * (1.0 - shares.first().unwrap_or(&0.0));
    format!("M0 {start:.1}{}", shares.iter().enumerate().map(step).collect::<String>())
}

/// A plot with one line for each report.
fn lines(reports: &[Report], values: &[Vec<f64>], unit: &str, x_ticks: &[(f64, String)]) -> String {
    let top = round_top(values.iter().flatten().copied().fold(0.0, f64::max));
    let line = |(index, (values, color)): (usize, (&Vec<f64>, &str))| {
        let path = stairs(&values.iter().map(|value| value / top).collect::<Vec<_>>());
        let x = WIDTH + 8.0;
        let name = letter(reports, index);
        format!(
            "<path class=\"line\" stroke=\"{color}\" d=\"{path}\"/>\
             <text x=\"{x}\" y=\"{}\" style=\"fill:{color}\">{name}</text>",
            16 * (index + 1)
        )
    };
    frame(
        &values.iter().zip(RUN_COLORS).enumerate().map(line).collect::<String>(),
        top,
        unit,
        x_ticks,
    )
}

/// Plots each scan's total latency. A step that covers several scans shows the slowest one.
pub fn latency(reports: &[Report]) -> String {
    let slowest = |scans: &[ScanRecord]| {
        scans
            .iter()
            .filter_map(|scan| scan.microseconds.last())
            .max()
            .map_or(0.0, |&total| total as f64 / 1e3)
    };
    let values: Vec<_> =
        reports.iter().map(|report| steps(report).map(slowest).collect()).collect();
    lines(reports, &values, "ms", &scan_names(&reports[0]))
}

/// Plots a histogram of the labels' probabilities.
pub fn confidence(reports: &[Report]) -> String {
    let shares = |report: &Report| {
        let all = report.probability_histogram.iter().sum();
        report.probability_histogram.map(|points| 100.0 * ratio(points, all).unwrap_or(0.0)).into()
    };
    let edges = (0..=PROBABILITY_BINS).map(|bin| bin as f64 / PROBABILITY_BINS as f64);
    let x_ticks: Vec<_> = edges.map(|edge| (edge, edge.to_string())).collect();
    lines(reports, &reports.iter().map(shares).collect::<Vec<_>>(), "%", &x_ticks)
}

/// Plots each class's share of the points over time, as stacked areas. Each area reaches down to
/// the x axis, so the classes are drawn from last to first.
pub fn class_shares(report: &Report) -> String {
    let area = |(index, class): (usize, &crate::model::Class)| {
        let up_to = |scans: &[ScanRecord]| {
            let points =
                |count: usize| scans.iter().flat_map(|scan| &scan.class_points[..count]).sum();
            ratio(points(index + 1), points(report.classes.len())).unwrap_or(0.0)
        };
        let path = stairs(&steps(report).map(up_to).collect::<Vec<_>>());
        format!(
            r#"<path fill="{}" d="{path}V{HEIGHT}H0Z"><title>{}</title></path>"#,
            css(class.color),
            encode_text(&class.name)
        )
    };
    let areas: String = report.classes.iter().enumerate().rev().map(area).collect();
    frame(&areas, 100.0, "%", &scan_names(report))
}
