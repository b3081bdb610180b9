//! The JSON form of a report. It holds the scores, for scripts to read, and then the counts from
//! which they are computed.

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Confusion, Report, Scores, report::BANDS};

const FORMAT_KEY: &str = "sparseg_report";
const FORMAT_VERSION: u64 = 1;
/// The limit on a count in a file. No real run reaches it, and a million such counts can be added
/// without overflow.
const LARGEST_COUNT: u64 = 1 << 44;

fn headline(scores: &Scores) -> Value {
    json!({
        "accuracy": scores.accuracy(),
        "miou_present": scores.miou_present(),
        "miou_all": scores.miou_all(),
        "scored_points": scores.points(),
    })
}

/// Merges the entries of several JSON objects into one object.
fn joined<const N: usize>(objects: [Value; N]) -> Value {
    let entries = objects.into_iter().filter_map(|object| match object {
        Value::Object(entries) => Some(entries),
        _ => None,
    });
    entries.flatten().collect()
}

impl Report {
    /// Converts the first report to JSON. A second report goes under the key `versus`.
    pub fn to_json(reports: &[Self]) -> Value {
        let [first, rest @ ..] = reports else { return Value::Null };
        let scores = first.scores();
        let class = |(index, class)| {
            joined([
                json!(class),
                json!({
                    "iou": scores.iou(index),
                    "true_points": scores.confusion.true_points(index),
                    "predicted_points": first.predicted_points(index),
                    "confidence": first.confidence(index),
                }),
            ])
        };
        let band = |index: usize| {
            let limits = json!({ "from_m": BANDS[index], "to_m": BANDS.get(index + 1) });
            joined([limits, headline(&first.scores_in(index))])
        };
        let latencies: Value =
            first.latencies().map(|(stage, times)| (stage, json!(times))).collect();
        let classes: Value = first.classes.iter().enumerate().map(class).collect();
        let mut object = joined([
            json!({ FORMAT_KEY: FORMAT_VERSION, "scans": first.per_scan.len() }),
            headline(&scores),
            json!({
                "latency_ms": latencies,
                "by_distance": (0..BANDS.len()).map(band).collect::<Value>(),
                "confusion": scores.confusion,
            }),
            json!(first),
            json!({ "classes": classes }),
        ]);
        if !first.scene_counts.is_empty() {
            let scores = first.scene_counts.scores().into_iter();
            object["scene"] = scores.map(|score| (score.key, json!(score.value))).collect();
        }
        for (class, counts) in &first.object_counts.by_class {
            let false_per_scan = first.object_counts.false_per_scan(counts);
            object["objects"][class] = json!({
                "true": counts.r#true,
                "found": counts.found,
                "false_per_scan": false_per_scan,
            });
        }
        if !rest.is_empty() {
            object["versus"] = Self::to_json(rest);
        }
        object
    }

    /// Reads back the one or two reports that [`to_json`](Self::to_json) wrote.
    pub fn from_json(text: &str) -> Result<Vec<Self>> {
        let invalid = |why: &dyn std::fmt::Display| {
            anyhow!("this is not a whole report ({why}); make one with `sparseg eval --json`")
        };
        let first: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|why| invalid(&why))?;
        let read = |object: &Value| match object[FORMAT_KEY].as_u64() {
            Some(FORMAT_VERSION) => {
                let report = Self::deserialize(object).map_err(|why| invalid(&why))?;
                if !report.is_consistent() {
                    return Err(invalid(&"its counts are inconsistent"));
                }
                Ok(report)
            }
            Some(version) => bail!(
                "the report has format version {version}, which this sparseg cannot read; \
                 update sparseg"
            ),
            None => Err(invalid(&format!("it has no key {FORMAT_KEY}"))),
        };
        [Some(&first), first.get("versus")].into_iter().flatten().map(read).collect()
    }

    /// Whether the arrays have matching lengths, and the counts are in range.
    /// Other code relies on this when it indexes and adds them.
    fn is_consistent(&self) -> bool {
        let classes = self.classes.len();
        let fits = |counts: &[u64], length| {
            counts.len() == length && counts.iter().all(|&count| count < LARGEST_COUNT)
        };
        let is_square = |band: &Confusion| {
            band.0.len() == classes && band.0.iter().all(|row| fits(row, classes + 1))
        };
        self.confusion_by_distance.len() == BANDS.len()
            && self.confusion_by_distance.iter().all(is_square)
            && self.probability_millionths.len() == classes
            && fits(&self.probability_histogram, self.probability_histogram.len())
            && self.unknown_ids.values().all(|&count| count < LARGEST_COUNT)
            && self.skipped_messages < LARGEST_COUNT
            && self.per_scan.iter().all(|scan| {
                fits(&scan.class_points, classes) && fits(&scan.microseconds, self.stages.len())
            })
            && !self.sources.is_empty()
            && self.sources.iter().all(|source| source.shard[0] < source.shard[1])
    }
}
