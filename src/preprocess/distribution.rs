//! How the values of an intensity field are spread, and whether a model can make sense of them.

use super::sample::{Sample, median, quantile};
use crate::cloud::Column;

/// Fewer values than this say nothing about their field.
const MIN_VALUES: usize = 100;
/// A 99th percentile below this is on no byte's scale.
const MIN_BYTE_SCALE: f32 = 32.0;

/// Of a field's values in one scan.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Distribution {
    pub low: f32,
    pub median: f32,
    pub p99: f32,
    pub high: f32,
    /// From the 10th to the 90th percentile.
    spread: f32,
    /// The median beyond the middle range, as a share of the median within it.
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

    pub(super) fn is_evidence(&self) -> bool {
        self.count >= MIN_VALUES
    }

    /// What the brightest value seems to be, if the scale is a usual one.
    pub(super) fn usual_max(&self) -> Option<f32> {
        if self.low < 0.0 {
            None
        } else if self.is_float && self.p99 <= 1.0 {
            Some(1.0)
        } else {
            // Retroreflectors lie far above the rest on a scale that is not a byte.
            (self.p99 >= MIN_BYTE_SCALE).then_some(self.p99.max(255.0).round())
        }
    }

    /// How the values, up to `max`, differ from a reflectivity such as models are trained on.
    /// A `slack` above 1 lets them differ more.
    pub(super) fn oddity(&self, max: f32, slack: f32) -> Option<&'static str> {
        if !self.is_evidence() {
            None
        } else if self.spread < 0.08 * max / slack && self.median >= 0.15 * max / slack {
            Some("hardly varies")
        } else if self.median < 0.15 * max / slack {
            Some("is far darker than the model's")
        } else if self.median > max * (1.0 - 0.4 / slack) {
            Some("is far brighter than the model's")
        } else if self.fade < 0.5 / slack {
            Some("falls with range")
        } else {
            None
        }
    }
}
