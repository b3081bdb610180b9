//! Finds the scans and classes in which the two runs of `eval --versus` disagree most, and draws
//! those scans.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{Seek, Write},
    os::unix::fs::FileExt,
};

use anyhow::{Context, Result};

use super::ranking::Lowest;
use crate::{
    cloud::UNLABELLED,
    eval::{Disagreement, Picture, ScanRecord, Specimen},
    model::Class,
    pipeline::Results,
    render::{Comparison, View, class_colors},
};

const KEPT_PAIRS: usize = 10;

struct Candidate {
    share: f64,
    name: String,
    view: View,
    labels: [Vec<u8>; 2],
}

pub struct Disagreements {
    /// The first run's labels. They are kept on disk, because a long recording would fill the
    /// memory.
    spool: File,
    /// The offset and length of each scan's labels in `spool`, keyed by scan index.
    spans: HashMap<usize, (u64, usize)>,
    /// The number of points for each pair of classes (first run, second run). Points that neither
    /// run labelled are not counted.
    pairs: BTreeMap<[u8; 2], u64>,
    /// The scans in which the largest share of points differ.
    worst: Lowest<Reverse<f64>, Candidate>,
}

impl Disagreements {
    pub fn new() -> Result<Self> {
        let spool = tempfile::tempfile().context("cannot make a temporary file; check TMPDIR")?;
        Ok(Self { spool, spans: HashMap::new(), pairs: BTreeMap::new(), worst: Lowest::default() })
    }

    /// Stores the labels of a scan of the first run.
    pub fn remember(&mut self, scan: &ScanRecord, results: &Results) -> Result<()> {
        let labels = results.all_classes();
        self.spans.insert(scan.index, (self.spool.stream_position()?, labels.len()));
        self.spool
            .write_all(&labels)
            .context("cannot write a temporary file; free some space in TMPDIR")
    }

    /// Compares a scan of the second run with the stored labels of the first run.
    pub fn compare(&mut self, scan: &ScanRecord, results: &Results) -> Result<()> {
        let second = results.all_classes();
        let span = self.spans.get(&scan.index).filter(|(_, length)| *length == second.len());
        let Some(&(start, length)) = span else { return Ok(()) };
        let mut first = vec![0; length];
        self.spool.read_exact_at(&mut first, start)?;

        let (mut labelled, mut different) = (0u32, 0u32);
        for pair in first.iter().zip(&second).map(|(&a, &b)| [a, b]) {
            if pair != [UNLABELLED; 2] {
                *self.pairs.entry(pair).or_default() += 1;
                labelled += 1;
                different += u32::from(pair[0] != pair[1]);
            }
        }
        let share = f64::from(different) / f64::from(labelled.max(1));
        if different > 0 {
            self.worst.offer(Reverse(share), || Candidate {
                share,
                name: scan.name.clone(),
                view: View::of(results),
                labels: [first, second],
            });
        }
        Ok(())
    }

    /// Summarises the comparison. The labels of both runs are indices into `classes`.
    pub fn finish(self, classes: &[Class]) -> Result<Disagreement> {
        let all = self.pairs.values().sum::<u64>().max(1) as f64;
        let mut different = Vec::from_iter(self.pairs.into_iter().filter(|([a, b], _)| a != b));
        different.sort_by_key(|&(_, points)| Reverse(points));
        let name = |class: u8| classes.get(usize::from(class)).map_or("unlabelled", |it| &it.name);
        let named = |&(pair, points): &([u8; 2], u64)| {
            (pair.map(|class| name(class).to_owned()), points as f64 / all)
        };
        Ok(Disagreement {
            share: different.iter().map(|(_, points)| points).sum::<u64>() as f64 / all,
            pairs: different.iter().take(KEPT_PAIRS).map(named).collect(),
            scans: self.worst.into_items().map(|it| it.draw(classes)).collect::<Result<_>>()?,
        })
    }
}

impl Candidate {
    fn draw(&self, classes: &[Class]) -> Result<Specimen> {
        let mut pictures = Vec::new();
        for (caption, labels) in ["Prediction A", "Prediction B"].into_iter().zip(&self.labels) {
            let colors = class_colors(labels, classes);
            pictures.push(Picture { caption: caption.into(), png: self.view.picture(colors)? });
        }
        let pairs = self.labels[0].iter().zip(&self.labels[1]);
        // `UNLABELLED` is the highest value, so the lower label is a real class unless neither run
        // labelled the point. A point that only one run labelled thus shows as different.
        let colors = pairs.map(|(&a, &b)| Comparison::of(a.min(b), a.max(b)).color());
        let png = self.view.picture(colors)?;
        pictures.push(Picture { caption: "Disagreement, in red".into(), png });
        let title = format!("Scan {}: {:.1}% of points differ", self.name, 100.0 * self.share);
        Ok(Specimen { title, pictures })
    }
}
