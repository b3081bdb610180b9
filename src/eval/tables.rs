//! Arranges a report's figures in tables, for both the terminal and the HTML page. Two reports are
//! shown side by side.

use std::collections::BTreeSet;

use super::{Report, Scores, report::BANDS, scores::ratio};
use crate::table::aligned;

/// The number of scans in SemanticKITTI's validation set.
const SCANS_OF_A_BENCHMARK: usize = 4071;

pub struct Table {
    pub title: &'static str,
    /// The first row names the columns, and the first column the rows.
    pub rows: Vec<Vec<String>>,
}

/// The suffix that names a report (" A" or " B"), or an empty string if there is only one report.
pub fn letter(reports: &[Report], index: usize) -> String {
    if reports.len() > 1 { format!(" {}", char::from(b'A' + index as u8)) } else { String::new() }
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}", 100.0 * share))
}

/// Builds a table in which each column appears once for each report. With two reports, the first
/// column also gets their difference. `columns` holds each column's name and number of decimals.
/// `cell` is called with the indices of the report, the row and the column.
fn side_by_side(
    title: &'static str,
    reports: &[Report],
    rows: impl IntoIterator<Item = String>,
    columns: &[(&str, usize)],
    cell: impl Fn(usize, usize, usize) -> Option<f64>,
) -> Table {
    let mut head = vec![String::new()];
    for (column, (name, _)) in columns.iter().enumerate() {
        head.extend(
            (0..reports.len())
                .map(|index| format!("{name}{}", letter(reports, index)).trim().to_owned()),
        );
        if column == 0 && reports.len() == 2 {
            head.push("B - A".into());
        }
    }
    let line = |(row, name): (usize, String)| {
        let mut cells = vec![name];
        for (column, &(_, digits)) in columns.iter().enumerate() {
            let values: Vec<_> =
                (0..reports.len()).map(|report| cell(report, row, column)).collect();
            cells.extend(
                values
                    .iter()
                    .map(|value| value.map_or("-".into(), |number| format!("{number:.digits$}"))),
            );
            if let (0, &[a, b]) = (column, &values[..]) {
                cells.push(a.zip(b).map_or("-".into(), |(a, b)| format!("{:+.digits$}", b - a)));
            }
        }
        cells
    };
    Table {
        title,
        rows: [head].into_iter().chain(rows.into_iter().enumerate().map(line)).collect(),
    }
}

fn headline(scores: &Scores) -> [Option<f64>; 3] {
    [scores.accuracy(), scores.miou_present(), scores.miou_all()].map(|share| Some(100.0 * share?))
}

/// Builds all tables. Those that need ground truth are left out if there is none.
pub fn figures(reports: &[Report]) -> Vec<Table> {
    let all_scores: Vec<_> = reports.iter().map(Report::scores).collect();
    let has_truth = all_scores.iter().any(|scores| scores.points() > 0);
    let names =
        ["accuracy", "miou_present (classes with a true point)", "miou_all (an absent class is 0)"];
    let scores =
        side_by_side("Scores", reports, names.map(String::from), &[("%", 1)], |report, row, _| {
            headline(&all_scores[report])[row]
        });

    let mut classes = Vec::new();
    for class in reports.iter().flat_map(|report| &report.classes) {
        if !classes.contains(&class.name) {
            classes.push(class.name.clone());
        }
    }
    let columns = [("IoU %", 1), ("true points", 0), ("share %", 1), ("confidence %", 1)];
    let first = if has_truth { 0 } else { 2 };
    let by_class = side_by_side(
        "Classes",
        reports,
        classes.clone(),
        &columns[first..],
        |index, row, column| {
            let report = &reports[index];
            let scores = &all_scores[index];
            let class = report.classes.iter().position(|class| class.name == classes[row])?;
            match first + column {
                0 => Some(100.0 * scores.iou(class)?),
                1 => Some(scores.confusion.true_points(class) as f64),
                2 => Some(
                    100.0
                        * ratio(
                            report.predicted_points(class),
                            report.probability_histogram.iter().sum(),
                        )?,
                ),
                _ => Some(100.0 * report.confidence(class)?),
            }
        },
    );

    let bands = BANDS.iter().enumerate().map(|(index, from)| {
        BANDS.get(index + 1).map_or(format!("{from} m and more"), |to| format!("{from} to {to} m"))
    });
    let columns = [("accuracy %", 1), ("miou_present %", 1), ("points", 0)];
    let by_distance = side_by_side(
        "Distance from the sensor",
        reports,
        bands,
        &columns,
        |report, band, column| {
            let scores = reports[report].scores_in(band);
            if column < 2 { headline(&scores)[column] } else { Some(scores.points() as f64) }
        },
    );

    let stages = &reports[0].stages;
    let columns = [("p50 ms", 1), ("p99 ms", 1), ("max ms", 1)];
    let latency =
        side_by_side("Latency", reports, stages.clone(), &columns, |report, stage, column| {
            let (_, times) =
                reports[report].latencies().find(|(name, _)| *name == stages[stage])?;
            Some([times.p50, times.p99, times.max][column])
        });
    let tables = if has_truth { vec![scores, by_class, by_distance] } else { vec![by_class] };
    tables.into_iter().chain(objects(reports)).chain(scene(reports)).chain([latency]).collect()
}

fn objects(reports: &[Report]) -> Option<Table> {
    let names = reports.iter().flat_map(|report| report.object_counts.by_class.keys().cloned());
    let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
    let columns = [("false per scan", 1), ("found", 0), ("true", 0)];
    let table = side_by_side("Objects", reports, names.clone(), &columns, |report, row, column| {
        let all = &reports[report].object_counts;
        let counts = all.by_class.get(&names[row]).copied().unwrap_or_default();
        Some([all.false_per_scan(&counts)?, counts.found as f64, counts.r#true as f64][column])
    });
    (!names.is_empty()).then_some(table)
}

/// The table of scene scores. It has only the rows for which at least one report has a value.
fn scene(reports: &[Report]) -> Option<Table> {
    let scores: Vec<_> = reports.iter().map(|report| report.scene_counts.scores()).collect();
    let is_scored = |&row: &usize| scores.iter().any(|of_report| of_report[row].value.is_some());
    let rows: Vec<_> = (0..scores[0].len()).filter(is_scored).collect();
    let names = rows.iter().map(|&row| scores[0][row].name.to_owned());
    let table =
        side_by_side("Obstacles and objects", reports, names, &[("", 2)], |report, row, _| {
            let score = &scores[report][rows[row]];
            Some(score.value? * if score.name.ends_with('%') { 100.0 } else { 1.0 })
        });
    (!rows.is_empty()).then_some(table)
}

/// The confusion matrix, without its empty rows and columns.
pub struct Matrix {
    /// The name of every class, followed by "no label".
    pub names: Vec<String>,
    /// The predicted class of each column, as an index into `names`.
    pub predicted: Vec<usize>,
    /// For each row, the true class and the fraction of its points in each column.
    pub rows: Vec<(usize, Vec<f64>)>,
}

impl Matrix {
    pub fn of(report: &Report) -> Self {
        let confusion = report.confusion();
        let count = report.classes.len();
        let predicted: Vec<_> =
            (0..=count).filter(|&class| confusion.0.iter().any(|row| row[class] > 0)).collect();
        let row = |class: usize| {
            let share =
                |&column: &usize| ratio(confusion.0[class][column], confusion.true_points(class));
            Some((class, predicted.iter().map(share).collect::<Option<_>>()?))
                .filter(|_| !predicted.is_empty())
        };
        let names =
            report.classes.iter().map(|class| class.name.clone()).chain(["no label".into()]);
        Self { names: names.collect(), rows: (0..count).filter_map(row).collect(), predicted }
    }

    /// Formats a fraction as a whole percentage, or returns `None` if it is below 0.5%.
    pub fn cell(share: f64) -> Option<String> {
        (share >= 0.005).then(|| format!("{:.0}", 100.0 * share))
    }
}

/// The lines above the tables: what was run, and any warnings about the figures.
pub fn remarks(reports: &[Report]) -> Vec<String> {
    let first = &reports[0];
    let mut inputs: Vec<_> = first.sources.iter().map(|source| source.input.as_str()).collect();
    inputs.dedup();
    let mut remarks = vec![format!("{} scans of {}", first.per_scan.len(), inputs.join(", "))];
    for (index, report) in reports.iter().enumerate() {
        let letter = letter(reports, index);
        let source = &report.sources[0];
        remarks.push(format!(
            "Run{letter}: {}; on {} in {}",
            report.title, source.device, source.precision
        ));
        for warning in &report.warnings {
            let is_common = reports.iter().all(|report| report.warnings.contains(warning));
            let whose = if is_common { "" } else { &letter };
            if index == 0 || !is_common {
                remarks.push(format!("Warning{whose}: {warning}"));
            }
        }
        if !report.unknown_ids.is_empty() {
            let ids: Vec<_> = report.unknown_ids.keys().take(20).collect();
            remarks.push(format!(
                "Warning{letter}: {} points are not scored because they have unknown ids, such as \
                 {ids:?}; list these ids in a --truth-map file",
                report.unknown_ids.values().sum::<u64>()
            ));
        }
    }
    if first.skipped_messages > 0 {
        remarks.push(format!("Warning: {} messages or files were skipped", first.skipped_messages));
    }
    if first.scores().points() == 0 {
        remarks.push("There is no ground truth, so there are no scores.".into());
    } else if first.per_scan.len() < SCANS_OF_A_BENCHMARK {
        remarks.push("Scores on so few scans are not comparable with published ones.".into());
    }
    remarks
}

pub fn text(reports: &[Report]) -> String {
    let mut sections = vec![remarks(reports).join("\n")];
    sections.extend(figures(reports).iter().map(|table| titled(table.title, &table.rows, 2)));
    for (index, report) in reports.iter().enumerate() {
        let Matrix { names, predicted, rows } = Matrix::of(report);
        let head = [String::new()].into_iter().chain(predicted.iter().map(|&class| {
            if class < report.classes.len() { class.to_string() } else { "none".into() }
        }));
        let line = |(class, shares): &(usize, Vec<f64>)| {
            let cell = |&share: &f64| Matrix::cell(share).unwrap_or(".".into());
            [format!("{class:>2} {}", names[*class])]
                .into_iter()
                .chain(shares.iter().map(cell))
                .collect()
        };
        let title = format!(
            "Confusion{}: % of each true class, by predicted class_id",
            letter(reports, index)
        );
        let table: Vec<_> = [head.collect()].into_iter().chain(rows.iter().map(line)).collect();
        if !rows.is_empty() {
            sections.push(titled(&title, &table, 1));
        }
    }
    // Names come from users' files, so replace any control characters before they reach a terminal.
    sections.join("\n\n").replace(|letter: char| letter.is_control() && letter != '\n', " ")
}

fn titled(title: &str, rows: &[Vec<String>], gap: u16) -> String {
    format!("{title}\n{}", aligned(rows.to_vec(), 1, gap)).replace('\n', "\n  ")
}
