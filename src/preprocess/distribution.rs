//! The distribution of an intensity field's values, and whether it resembles what the models were
//! trained on.

use super::sample::{Sample, median, quantile};
use crate::cloud::Column;

/// Fewer values than this are too few to judge a field.
const MIN_VALUES: usize = 100;
/// If the 99th percentile is below this threshold, the values are not on a scale of 0 to 255.
const MIN_BYTE_SCALE: f32 = 32.0;

/// Statistics of one field's values in one scan.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Distribution {
    pub low: f32,
    pub median: f32,
    pub p99: f32,
    pub high: f32,
    /// The difference between the 90th and the 10th percentile.
    spread: f32,
    /// The median value of the farther half of the points, divided by that of the nearer half.
    fade: f32,
    count: usize,
    is_float: bool,
}

impl Distribution {
    pub(super) fn of(sample: &Sample, column: Column) -> Self {
        let squared_ranges = sample.positions.iter().map(|[x, y, z]| x * x + y * y + z * z);
        let values = sample.records.iter().map(|record| column.read(record));
        let pairs: Vec<_> =
            squared_ranges.zip(values).filter(|(_, value)| value.is_finite()).collect();
        let middle = median(pairs.iter().map(|&(range, _)| range));
        let near = median(pairs.iter().filter(|pair| pair.0 <= middle).map(|pair| pair.1));
        let far = median(pairs.iter().filter(|pair| pair.0 >= middle).map(|pair| pair.1));
        let mut values: Vec<_> = pairs.into_iter().map(|(_, value)| value).collect();
        let [low, p10, median, p90, p99, high] =
            [0.0, 0.1, 0.5, 0.9, 0.99, 1.0].map(|share| quantile(&mut values, share));
        let is_float = column.datatype.is_float();
        Self {
            low,
            median,
            p99,
            high,
            spread: p90 - p10,
            fade: far / near,
            count: values.len(),
            is_float,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn has_enough_values(&self) -> bool {
        self.count >= MIN_VALUES
    }

    /// The likely top of the scale, or `None` if the scale is not a usual one.
    pub(super) fn usual_max(&self) -> Option<f32> {
        if self.low < 0.0 {
            None
        } else if self.is_float && self.p99 <= 1.0 {
            Some(1.0)
        } else if self.p99 >= MIN_BYTE_SCALE {
            // The largest value is not used, because retroreflectors can lie far above the rest.
            Some(self.p99.max(255.0).round())
        } else {
            None
        }
    }

    /// Says how the values, on a scale of 0 to `max`, differ from the reflectivity that the models
    /// are trained on. Returns `None` if they are similar. A `slack` above 1 widens the thresholds.
    pub(super) fn oddity(&self, max: f32, slack: f32) -> Option<&'static str> {
        if !self.has_enough_values() {
            None
        } else if self.spread < 0.08 * max / slack && self.median >= 0.15 * max / slack {
            Some("hardly varies")
        } else if self.median < 0.15 * max / slack {
            Some("is much darker than the model's training data")
        } else if self.median > max * (1.0 - 0.4 / slack) {
            Some("is much brighter than the model's training data")
        } else if self.fade < 0.5 / slack {
            Some("falls with range")
        } else {
            None
        }
    }
}
