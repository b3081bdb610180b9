//! Accuracy and intersection over union (IoU), computed from a confusion matrix.

use serde::{Deserialize, Serialize};

use crate::model::Class;

/// A confusion matrix of point counts, with a row for each true class and a column for each
/// predicted class. An extra last column counts the points that got no label.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confusion(pub Vec<Vec<u64>>);

pub(super) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Confusion {
    pub fn new(classes: usize) -> Self {
        Self(vec![vec![0; classes + 1]; classes])
    }

    /// Counts one point and returns `true`. If the point has no true class, it returns `false` and
    /// counts nothing.
    pub fn count(&mut self, truth: u8, predicted: u8) -> bool {
        let column = usize::from(predicted).min(self.0.len());
        let Some(row) = self.0.get_mut(usize::from(truth)) else { return false };
        row[column] += 1;
        true
    }

    pub fn add(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .flatten()
            .zip(other.0.iter().flatten())
            .for_each(|(sum, more)| *sum += more);
    }

    pub fn true_points(&self, class: usize) -> u64 {
        self.0[class].iter().sum()
    }
}

/// The scores of a confusion matrix. As in SemanticKITTI's scorer, points whose true class is noise
/// are left out, except from the IoU of the noise class itself. A real point that is labelled as
/// noise counts as an error.
pub struct Scores {
    pub confusion: Confusion,
    is_noise: Vec<bool>,
}

impl Scores {
    pub fn new(confusion: Confusion, classes: &[Class]) -> Self {
        Self { confusion, is_noise: classes.iter().map(Class::is_noise).collect() }
    }

    pub fn points(&self) -> u64 {
        self.real_classes().map(|class| self.confusion.true_points(class)).sum()
    }

    pub fn accuracy(&self) -> Option<f64> {
        ratio(self.real_classes().map(|class| self.confusion.0[class][class]).sum(), self.points())
    }

    /// The IoU of one class, or `None` if the class has no true point.
    pub fn iou(&self, class: usize) -> Option<f64> {
        let (right, true_points) =
            (self.confusion.0[class][class], self.confusion.true_points(class));
        let rows = self.confusion.0.iter().zip(&self.is_noise);
        let scored_rows = rows.filter(|&(_, &is_noise)| !is_noise || self.is_noise[class]);
        let predicted = scored_rows.map(|(row, _)| row[class]).sum::<u64>();
        ratio(right, true_points + predicted - right).filter(|_| true_points > 0)
    }

    /// The mean IoU of the classes that have at least one true point.
    pub fn miou_present(&self) -> Option<f64> {
        let count = self.ious().count();
        (count > 0).then(|| self.ious().sum::<f64>() / count as f64)
    }

    /// The mean IoU as SemanticKITTI defines it: a class with no true point counts as 0.
    pub fn miou_all(&self) -> Option<f64> {
        (self.points() > 0).then(|| self.ious().sum::<f64>() / self.real_classes().count() as f64)
    }

    fn ious(&self) -> impl Iterator<Item = f64> {
        self.real_classes().filter_map(|class| self.iou(class))
    }

    /// All classes except noise.
    fn real_classes(&self) -> impl Iterator<Item = usize> {
        (0..self.is_noise.len()).filter(|&class| !self.is_noise[class])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOISE: u8 = 19;

    /// Scores pairs of a true and a predicted class, for a model with 19 classes and noise.
    fn scores(pairs: &[(u8, u8)]) -> Scores {
        let mut confusion = Confusion::new(20);
        for &(truth, predicted) in pairs {
            confusion.count(truth, predicted);
        }
        Scores { confusion, is_noise: (0..20).map(|class| class == NOISE).collect() }
    }

    #[test]
    fn the_two_means_are_semantickittis() {
        let pairs = [(0, 0), (0, 8), (8, 8), (8, 8), (255, 0), (8, 255)];
        let near = |found: Option<f64>, expected: f64| (found.unwrap() - expected).abs() < 5e-5;
        let first = scores(&pairs[..5]);
        assert!(near(first.miou_all(), 0.0614) && near(first.miou_present(), 0.5833));
        assert_eq!((scores(&pairs).accuracy(), scores(&pairs).iou(8)), (Some(0.6), Some(0.5)));
    }

    #[test]
    fn true_noise_counts_only_for_its_own_iou_and_false_noise_is_a_miss() {
        let scores = scores(&[(0, 0), (0, NOISE), (NOISE, NOISE), (NOISE, 0), (NOISE, 0)]);
        assert_eq!((scores.points(), scores.accuracy()), (2, Some(0.5)));
        assert_eq!((scores.miou_present(), scores.miou_all()), (Some(0.5), Some(0.5 / 19.0)));
        assert_eq!((scores.iou(0), scores.iou(NOISE.into())), (Some(0.5), Some(0.25)));
    }
}
