//! Accuracy and intersection over union.

use serde::{Deserialize, Serialize};

/// Points by true class and then by predicted class. The last column is for no label.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confusion(pub Vec<Vec<u64>>);

pub(super) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Confusion {
    pub fn new(classes: usize) -> Self {
        Self(vec![vec![0; classes + 1]; classes])
    }

    /// A point with no true class is not scored. Returns whether it was.
    pub fn count(&mut self, truth: u8, predicted: u8) -> bool {
        let column = usize::from(predicted).min(self.0.len());
        self.0.get_mut(usize::from(truth)).map(|row| row[column] += 1).is_some()
    }

    pub fn add(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .flatten()
            .zip(other.0.iter().flatten())
            .for_each(|(sum, more)| *sum += more);
    }

    pub fn points(&self) -> u64 {
        self.0.iter().flatten().sum()
    }

    pub fn true_points(&self, class: usize) -> u64 {
        self.0[class].iter().sum()
    }

    pub fn accuracy(&self) -> Option<f64> {
        ratio(self.classes().map(|class| self.0[class][class]).sum(), self.points())
    }

    /// `None` for a class that has no true point.
    pub fn iou(&self, class: usize) -> Option<f64> {
        let right = self.0[class][class];
        let predicted = self.0.iter().map(|row| row[class]).sum::<u64>();
        ratio(right, self.true_points(class) + predicted - right)
            .filter(|_| self.true_points(class) > 0)
    }

    /// The mean over the classes with at least one true point.
    pub fn miou_present(&self) -> Option<f64> {
        let count = self.ious().count();
        (count > 0).then(|| self.ious().sum::<f64>() / count as f64)
    }

    /// SemanticKITTI's mean, in which a class that is absent counts as 0.
    pub fn miou_all(&self) -> Option<f64> {
        (self.points() > 0).then(|| self.ious().sum::<f64>() / self.0.len() as f64)
    }

    fn ious(&self) -> impl Iterator<Item = f64> {
        self.classes().filter_map(|class| self.iou(class))
    }

    fn classes(&self) -> std::ops::Range<usize> {
        0..self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_means_are_semantickittis() {
        let mut confusion = Confusion::new(19);
        for (truth, predicted) in [(0, 0), (0, 8), (8, 8), (8, 8), (255, 0)] {
            confusion.count(truth, predicted);
        }
        let near = |found: Option<f64>, expected: f64| (found.unwrap() - expected).abs() < 5e-5;
        assert!(near(confusion.miou_all(), 0.0614) && near(confusion.miou_present(), 0.5833));
        confusion.count(8, 255);
        assert_eq!((confusion.accuracy(), confusion.iou(8)), (Some(0.6), Some(0.5)));
    }
}
