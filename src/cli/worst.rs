//! Keeps the few worst scans of an evaluation, and draws them.

use crate::{
    cloud::UNLABELLED,
    eval::{Picture, Report, ScanRecord, Specimen, Truth},
    pipeline::Results,
    render::{Comparison, View, class_colors},
};
use anyhow::Result;

use super::ranking::Lowest;

struct Candidate {
    scan: ScanRecord,
    view: View,
    /// The ground truth, in the classes of the first run.
    truth: Option<Vec<u8>>,
    /// The labels from each run.
    predictions: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct Worst(Lowest<Merit, Candidate>);

/// Scans are ranked by accuracy. Those with no ground truth come after them, ranked by confidence.
#[derive(PartialEq, PartialOrd)]
enum Merit {
    Accuracy(f64),
    Confidence(f64),
}

impl Merit {
    fn of(scan: &ScanRecord) -> Self {
        match scan.accuracy() {
            Some(accuracy) => Self::Accuracy(accuracy),
            None => Self::Confidence(scan.confidence().unwrap_or(f64::INFINITY)),
        }
    }
}

impl Worst {
    /// Keeps a scan of the first run if it is among the worst so far.
    pub fn consider(&mut self, scan: &ScanRecord, results: &Results, truths: &[Option<Truth>]) {
        self.0.offer(Merit::of(scan), || {
            let truth = truths.iter().zip(&results.scans).flat_map(|(truth, scan)| match truth {
                Some(truth) => truth.classes.clone(),
                None => vec![UNLABELLED; scan.labels.classes.len()],
            });
            let truth = truths.iter().any(Option::is_some).then(|| truth.collect());
            let predictions = vec![results.all_classes()];
            Candidate { scan: scan.clone(), view: View::of(results), truth, predictions }
        });
    }

    /// Adds the second run's labels to a scan, if that scan was kept.
    pub fn compare(&mut self, scan: &ScanRecord, results: &Results) {
        if let Some(kept) = self.0.items_mut().find(|kept| kept.scan.index == scan.index) {
            kept.predictions.push(results.all_classes());
        }
    }

    pub fn specimens(self, reports: &[Report]) -> Result<Vec<Specimen>> {
        self.0.into_items().map(|candidate| candidate.draw(reports)).collect()
    }
}

impl Candidate {
    fn draw(self, reports: &[Report]) -> Result<Specimen> {
        let mut pictures = Vec::new();
        let mut add = |caption: &str, colors: Vec<Option<[u8; 3]>>| {
            self.view
                .picture(colors.into_iter())
                .map(|png| pictures.push(Picture { caption: caption.into(), png }))
        };
        if let Some(truth) = &self.truth {
            add("Truth", class_colors(truth, &reports[0].classes).collect())?;
        }
        let captions: &[_] =
            if reports.len() > 1 { &["Prediction A", "Prediction B"] } else { &["Prediction"] };
        for ((caption, labels), report) in captions.iter().zip(&self.predictions).zip(reports) {
            add(caption, class_colors(labels, &report.classes).collect())?;
        }
        if let Some(truth) = &self.truth {
            let verdict = |(&truth, &class): (&u8, &u8)| Comparison::of(truth, class).color();
            let caption = if reports.len() > 1 { "Errors of A, in red" } else { "Errors, in red" };
            add(caption, truth.iter().zip(&self.predictions[0]).map(verdict).collect())?;
        }
        Ok(Specimen::scored(&self.scan, pictures))
    }
}
