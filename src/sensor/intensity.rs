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

pub struct Reader {
    column: Option<Column>,
    gain: f32,
    pub description: String,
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
    /// `None` if there are no `returns` to read.
    pub fn reader<'a>(
        &mut self,
        layout: &Layout,
        returns: impl Iterator<Item = &'a [u8]>,
        config: &SensorConfig,
        encoding: &Encoding,
    ) -> Result<Option<&Reader>, Error> {
        let mut returns = returns.peekable();
        if returns.peek().is_none() {
            return Ok(None);
        }
        let field = find_field(layout, config)?;
        let kind = field.map(|(name, column)| (name.to_owned(), column.datatype as u8));
        let index =
            self.decided.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
                let reader = decide(field, returns, config, encoding);
                tracing::info!("intensity: {}", reader.description);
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
) -> Result<Option<(&'a str, Column)>, Error> {
    let named = |name: &'a str| Some((name, layout.column(name)?));
    match &config.intensity_field {
        None => Ok(USUAL_NAMES.into_iter().find_map(named)),
        Some(name) => named(name).map(Some).ok_or_else(|| {
            Error(format!(
                "sensor.intensity_field is {name:?}, but the cloud's fields are {:?}; name one of \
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
    encoding: &Encoding,
) -> Reader {
    let unused =
        |why: String| Reader { column: None, gain: 1.0, description: format!("not used, {why}") };
    let Some((name, column)) = field else {
        return unused("the cloud has no such field".into());
    };
    let scaled = |max: f64, how: &str| Reader {
        column: Some(column),
        gain: (encoding.intensity_max / max) as f32,
        description: format!("field {name:?}, 0 to {max} ({how})"),
    };
    if let Some(max) = config.intensity_max {
        return scaled(max, "declared");
    }
    let mut values: Vec<_> =
        returns.map(|record| column.read(record)).filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f32::total_cmp);
    let (&low, &high) = values.first().zip(values.last()).unwrap_or((&0.0, &0.0));
    let optional = encoding.uses(Source::HasIntensity);
    if optional && low == high && values.len() >= FEWEST_TO_CALL_CONSTANT {
        unused(format!("field {name:?} is always {low}"))
    } else if column.datatype.is_float() && low >= 0.0 && high <= 1.0 {
        scaled(1.0, "found")
    } else if optional {
        unused(format!(
            "field {name:?} runs from {low} to {high} on an unknown scale; set \
             sensor.intensity_max to use it"
        ))
    } else {
        // Retroreflectors lie far above the rest on a scale that is not a byte.
        let usual_high = values.get(values.len() * 99 / 100).copied().unwrap_or(0.0);
        scaled(usual_high.max(255.0).into(), "guessed; set sensor.intensity_max")
    }
}
