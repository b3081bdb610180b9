//! Which field is intensity and what its scale is, decided once for each layout.

use super::SensorConfig;
use crate::{
    cloud::{Column, Error, Layout},
    sparse::encoding::{Encoding, Source},
};

/// In order of preference.
const USUAL_NAMES: [&str; 7] =
    ["intensity", "i", "remission", "reflectance", "reflectivity", "signal", "intensities"];
/// Fewer equal values than this may be chance.
const FEWEST_TO_CALL_CONSTANT: usize = 100;
/// A 99th percentile below this is on no byte's scale, and a wrong scale is worse than none.
const DIMMEST_BYTE_SCALE: f32 = 32.0;

/// Of the values in the scan that decided.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Distribution {
    pub low: f32,
    pub median: f32,
    pub p99: f32,
    pub high: f32,
}

impl Distribution {
    fn of(mut values: Vec<f32>) -> Option<Self> {
        values.sort_unstable_by(f32::total_cmp);
        let (&low, &high) = values.first().zip(values.last())?;
        Some(Self {
            low,
            median: values[values.len() / 2],
            p99: values[values.len() * 99 / 100],
            high,
        })
    }
}

#[derive(Clone)]
pub struct Reader {
    column: Option<Column>,
    gain: f32,
    pub description: String,
    pub distribution: Option<Distribution>,
    /// The `intensity_max` that the values suggest, where their scale is unknown.
    pub suggested_max: Option<f64>,
}

impl Reader {
    /// In the model's units, or NaN for none.
    #[inline(always)]
    pub fn read(&self, record: &[u8]) -> f32 {
        let value = self.column.map_or(f32::NAN, |column| column.read(record) * self.gain);
        if value.is_finite() { value } else { f32::NAN }
    }
}

#[derive(Default)]
pub struct Intensity {
    /// By the field's name and type: where in a point it lies does not change its meaning.
    decided: Vec<(Option<(String, u8)>, Reader)>,
}

impl Intensity {
    /// `None` if there are no `returns` to read. `group` begins the names of `config`'s parameters.
    pub fn reader<'a>(
        &mut self,
        layout: &Layout,
        returns: impl Iterator<Item = &'a [u8]>,
        config: &SensorConfig,
        group: &str,
        encoding: &Encoding,
    ) -> Result<Option<&Reader>, Error> {
        let mut returns = returns.peekable();
        if returns.peek().is_none() {
            return Ok(None);
        }
        let field = find_field(layout, config, group)?;
        let kind = field.map(|(name, column)| (name.to_owned(), column.datatype as u8));
        let index =
            self.decided.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
                let reader = decide(field, returns, config, group, encoding);
                tracing::info!("{group} intensity: {}", reader.description);
                self.decided.push((kind, reader));
                self.decided.len() - 1
            });
        let reader = &mut self.decided[index].1;
        reader.column = reader.column.and(field).map(|(_, column)| column);
        Ok(Some(reader))
    }
}

fn find_field<'a>(
    layout: &Layout,
    config: &'a SensorConfig,
    group: &str,
) -> Result<Option<(&'a str, Column)>, Error> {
    let named = |name: &'a str| Some((name, layout.column(name)?));
    match &config.intensity_field {
        None => Ok(USUAL_NAMES.into_iter().find_map(named)),
        Some(name) => named(name).map(Some).ok_or_else(|| {
            Error(format!(
                "{group}.intensity_field is {name:?}, but the cloud's fields are {:?}; name one of \
                 those",
                layout.names()
            ))
        }),
    }
}

fn decide<'a>(
    field: Option<(&str, Column)>,
    returns: impl Iterator<Item = &'a [u8]>,
    config: &SensorConfig,
    group: &str,
    encoding: &Encoding,
) -> Reader {
    let values: Vec<_> = returns
        .filter_map(|record| Some(field?.1.read(record)))
        .filter(|value| value.is_finite())
        .collect();
    let (count, distribution) = (values.len(), Distribution::of(values));
    let unused = |why: String| Reader {
        column: None,
        gain: 1.0,
        description: format!("not used, {why}"),
        distribution,
        suggested_max: None,
    };
    let Some((name, column)) = field else {
        return unused("the cloud has no such field".into());
    };
    let scaled = |max: f64, how: &str| Reader {
        column: Some(column),
        gain: (encoding.intensity_max / max) as f32,
        description: format!("field {name:?}, 0 to {max} ({how})"),
        distribution,
        suggested_max: None,
    };
    if let Some(max) = config.intensity_max {
        return scaled(max, "declared");
    }
    let Distribution { low, p99, high, .. } = distribution.unwrap_or_default();
    let optional = encoding.uses(Source::HasIntensity);
    if optional && low == high && count >= FEWEST_TO_CALL_CONSTANT {
        return unused(format!("field {name:?} is always {low}"));
    } else if column.datatype.is_float() && low >= 0.0 && high <= 1.0 {
        return scaled(1.0, "found");
    }
    let is_count = low >= 0.0 && p99 >= DIMMEST_BYTE_SCALE;
    // Retroreflectors lie far above the rest on a scale that is not a byte.
    let guess = if is_count { p99.max(255.0) } else { high.max(1.0) }.round().into();
    let reader = if optional && !is_count {
        unused(format!(
            "field {name:?} runs from {low} to {high} on an unknown scale; set \
             {group}.intensity_max to use it"
        ))
    } else {
        scaled(guess, &format!("guessed; set {group}.intensity_max"))
    };
    Reader { suggested_max: Some(guess), ..reader }
}
