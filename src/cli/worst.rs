//! Keeps the few worst scans of an evaluation, and draws them.

use crate::{
    cloud::UNLABELLED,
    eval::{Picture, Report, ScanRecord, Specimen, Truth},
    model::Class,
    pipeline::Results,
    render::{Comparison, View},
};
use anyhow::Result;

const KEPT: usize = 3;

struct Candidate {
    scan: ScanRecord,
    view: View,
    /// In the first run's classes.
    truth: Option<Vec<u8>>,
    /// For each run.
    predictions: Vec<Vec<u8>>,
}

/// The worst first: by accuracy, or with no truth by confidence.
#[derive(Default)]
pub struct Worst(Vec<Candidate>);

fn merit(scan: &ScanRecord) -> (bool, f64) {
    (scan.accuracy().is_none(), scan.accuracy().or(scan.confidence()).unwrap_or(f64::INFINITY))
}

impl Worst {
    /// For the first run.
    pub fn consider(&mut self, scan: &ScanRecord, results: &Results, truths: &[Option<Truth>]) {
        let place = self.0.partition_point(|kept| merit(&kept.scan) <= merit(scan));
        if place < KEPT {
            let truth = truths.iter().zip(&results.scans).flat_map(|(truth, scan)| match truth {
                Some(truth) => truth.classes.clone(),
                None => vec![UNLABELLED; scan.labels.classes.len()],
            });
            let truth = truths.iter().any(Option::is_some).then(|| truth.collect());
            let predictions = vec![results.all_classes()];
            self.0.insert(
                place,
                Candidate { scan: scan.clone(), view: View::of(results), truth, predictions },
            );
            self.0.truncate(KEPT);
        }
    }

    /// For the second run.
    pub fn compare(&mut self, scan: &ScanRecord, results: &Results) {
        if let Some(kept) = self.0.iter_mut().find(|kept| kept.scan.index == scan.index) {
            kept.predictions.push(results.all_classes());
        }
    }

    pub fn specimens(self, reports: &[Report]) -> Result<Vec<Specimen>> {
        self.0.into_iter().map(|candidate| candidate.draw(reports)).collect()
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
        let colors = |labels: &[u8], classes: &[Class]| {
            labels.iter().map(|&label| Some(classes.get(usize::from(label))?.color)).collect()
        };
        if let Some(truth) = &self.truth {
            add("Truth", colors(truth, &reports[0].classes))?;
        }
        let captions: &[_] =
            if reports.len() > 1 { &["Prediction A", "Prediction B"] } else { &["Prediction"] };
        for ((caption, labels), report) in captions.iter().zip(&self.predictions).zip(reports) {
            add(caption, colors(labels, &report.classes))?;
        }
        if let Some(truth) = &self.truth {
            let verdict = |(&truth, &class): (&u8, &u8)| Comparison::of(truth, class).color();
            let caption = if reports.len() > 1 { "Errors of A, in red" } else { "Errors, in red" };
            add(caption, truth.iter().zip(&self.predictions[0]).map(verdict).collect())?;
        }
        Ok(Specimen::scored(&self.scan, pictures))
    }
}
