//! Finds when each point of a cloud was measured. Drivers differ in the field, unit and clock that
//! they use for this.

use std::{f32::consts::PI, ops::Range};

use super::{Column, Datatype, StampedCloud, is_return};

/// The names that drivers give to the time field, in order of preference.
const NAMES: [&str; 5] = ["time", "t", "timestamp", "time_stamp", "offset_time"];
/// The units that drivers use, in seconds. At most one of them gives a duration within `SPANS`.
const UNITS: [f64; 4] = [1.0, 1e-3, 1e-6, 1e-9];
/// The plausible durations of a sweep or a partial sweep, in seconds.
const SPANS: Range<f64> = 0.002..0.6;
const SAMPLES: usize = 600;

/// Reads the field that holds each point's time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PointTimes {
    field: TimeField,
    first_value: f64,
    share_per_value: f64,
    /// Seconds from the cloud's stamp to its first point.
    pub start: f64,
    /// Seconds from the cloud's first point to its last.
    pub span: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct TimeField {
    low: Column,
    /// The upper 32 bits, if separate. Isaac Sim writes a 64-bit time as two 32-bit words.
    high: Option<Column>,
}

impl TimeField {
    #[inline(always)]
    fn read(self, record: &[u8]) -> f64 {
        let high = self.high.map_or(0.0, |high| high.read_f64(record) * 4_294_967_296.0);
        high + self.low.read_f64(record)
    }
}

impl PointTimes {
    /// Finds the cloud's time field. Returns `None` if there is none, or its values are not
    /// plausible.
    pub fn of(message: &StampedCloud) -> Option<Self> {
        let layout = message.cloud.layout();
        NAMES.into_iter().find_map(|name| {
            let field = layout.fields.iter().find(|field| field.name == name)?;
            let low = layout.column(name)?;
            let has_two_words = field.datatype == Datatype::Uint32 && field.count == 2;
            let high = has_two_words.then_some(Column { offset: low.offset + 4, ..low });
            Self::in_field(message, TimeField { low, high })
        })
    }

    /// How far through the sweep a point was measured, from 0 to 1.
    #[inline(always)]
    pub fn share(&self, record: &[u8]) -> f32 {
        (((self.field.read(record) - self.first_value) * self.share_per_value) as f32)
            .clamp(0.0, 1.0)
    }

    /// Seconds from the stamp to the middle of the sweep.
    pub fn middle(&self) -> f64 {
        self.start + self.span / 2.0
    }

    fn in_field(message: &StampedCloud, field: TimeField) -> Option<Self> {
        let (cloud, reader) = (&message.cloud, message.cloud.layout().position_reader());
        let stride = (cloud.len() / SAMPLES) | 1;
        let pairs = cloud.records().zip(cloud.records().skip(1)).step_by(stride);
        let mut samples: Vec<_> = pairs
            .filter(|(record, _)| is_return(reader.position(record)))
            .map(|(record, next)| {
                let ([x, y, _], value) = (reader.position(record), field.read(record));
                Sample { value, azimuth: y.atan2(x), step: (field.read(next) - value).abs() }
            })
            .collect();
        samples.sort_by(|a, b| a.value.total_cmp(&b.value));
        let first_value = samples.first()?.value;
        let values = samples.last()?.value - first_value;
        let unit = UNITS.into_iter().find(|unit| SPANS.contains(&(values * unit)))?;
        // Point times are relative to the stamp, or are absolute on the stamp's clock. If they are
        // on any other clock, the sweep is assumed to start at the stamp.
        let origins = [0.0, message.header.time().as_secs_f64()];
        let starts = origins.map(|origin| first_value * unit - origin);
        let start = starts.into_iter().find(|start| start.abs() < SPANS.end).unwrap_or(0.0);
        let (share_per_value, span) = (values.recip(), values * unit);
        is_sweep(&samples, values).then_some(Self {
            field,
            first_value,
            share_per_value,
            start,
            span,
        })
    }
}

struct Sample {
    value: f64,
    azimuth: f32,
    /// The absolute difference between `value` and the value of the next point in the cloud.
    step: f64,
}

/// Whether the values look like real times, which change smoothly with the order of the points or
/// with their azimuth. `samples` must be sorted by time.
fn is_sweep(samples: &[Sample], span: f64) -> bool {
    let in_order = samples.iter().filter(|sample| sample.step < span / 20.0).count();
    let is_near = |pair: &&[Sample]| (pair[1].azimuth - pair[0].azimuth).abs() < PI / 10.0;
    2 * in_order.max(samples.windows(2).filter(is_near).count()) > samples.len()
}
