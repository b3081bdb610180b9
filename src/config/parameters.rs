//! The one definition of each parameter: its name, meaning and valid values.
#![allow(missing_docs)] // Public only for the node.

use std::{f64::consts::TAU, num::NonZeroUsize, ops::RangeInclusive};

use serde_yaml::Value;

use super::{Config, Device, Error, PrecisionChoice};

const AUTO: &str = "auto";
const MOST_THREADS: usize = 1024;
const DEVICES: [(&str, Device); 3] =
    [(AUTO, Device::Auto), ("cpu", Device::Cpu), ("cuda", Device::Cuda)];
const PRECISIONS: [(&str, PrecisionChoice); 4] = [
    (AUTO, PrecisionChoice::Auto),
    ("fp32", PrecisionChoice::Fp32),
    ("fp16", PrecisionChoice::Fp16),
    ("bf16", PrecisionChoice::Bf16),
];

/// What a value should have been.
type Expected = String;

pub struct Parameter {
    pub name: &'static str,
    pub description: &'static str,
    read: fn(&Config) -> Value,
    write: fn(&mut Config, &Value) -> Result<(), Expected>,
}

impl Parameter {
    pub fn get(&self, config: &Config) -> Value {
        (self.read)(config)
    }

    pub fn set(&self, config: &mut Config, value: &Value) -> Result<(), Error> {
        (self.write)(config, value).map_err(|expected| {
            let shown = serde_yaml::to_string(value).unwrap_or_default();
            Error(format!(
                "{} must be {expected}, not {}",
                self.name,
                shown.trim().replace('\n', " ")
            ))
        })
    }
}

/// A parameter that has the name of its field in `Config`.
macro_rules! parameter {
    ($first:ident $(.$rest:ident)*, $description:literal, $show:expr, $parse:expr) => {
        Parameter {
            name: concat!(stringify!($first) $(, ".", stringify!($rest))*),
            description: $description,
            read: |config| $show(config.$first $(.$rest)*.clone()),
            write: |config, value| $parse(value).map(|parsed| config.$first $(.$rest)* = parsed),
        }
    };
}

pub const PARAMETERS: &[Parameter] = &[
    parameter!(model, "Path of a model file; empty for the built-in model", show_path, path),
    parameter!(
        device,
        "auto, cpu or cuda; auto falls back to the CPU and says why",
        |own| word(own, &DEVICES),
        |value| choice(value, &DEVICES)
    ),
    parameter!(
        precision,
        "auto, fp32, or fp16 on a GPU; auto is fp16 on a GPU and fp32 on a CPU",
        |own| word(own, &PRECISIONS),
        |value| choice(value, &PRECISIONS)
    ),
    parameter!(
        threads,
        "CPU threads; 0 for one a core",
        |own: Option<NonZeroUsize>| own.map_or(0, usize::from).into(),
        threads
    ),
    parameter!(
        sensor.height,
        "Metres above the ground; auto measures it in the first usable scan",
        show_or_auto,
        |value| or_auto(value, metres)
    ),
    parameter!(sensor.x, "Metres forward of the vehicle's origin", Value::from, metres),
    parameter!(sensor.y, "Metres to the left of the vehicle's origin", Value::from, metres),
    parameter!(sensor.roll, "Radians about x, as in a URDF", Value::from, radians),
    parameter!(sensor.pitch, "Radians about y, as in a URDF", Value::from, radians),
    parameter!(sensor.yaw, "Radians about z, as in a URDF", Value::from, radians),
    parameter!(
        sensor.intensity_field,
        "The field that holds intensity; auto finds it by its name",
        show_or_auto,
        |value| or_auto(value, text)
    ),
    parameter!(
        sensor.intensity_max,
        "The brightest intensity; auto decides from the first scan",
        show_or_auto,
        |value| or_auto(value, positive)
    ),
    parameter!(
        range.min,
        "Metres from the sensor; nearer points get no label",
        Value::from,
        distance
    ),
    parameter!(
        range.max,
        "Metres from the sensor; farther points get no label",
        Value::from,
        distance
    ),
];

fn number(value: &Value, range: RangeInclusive<f64>, unit: &str) -> Result<f64, Expected> {
    let expected = || format!("a number from {} to {} ({unit})", range.start(), range.end());
    value.as_f64().filter(|number| range.contains(number)).ok_or_else(expected)
}

fn metres(value: &Value) -> Result<f64, Expected> {
    number(value, -100.0..=100.0, "metres")
}

fn distance(value: &Value) -> Result<f64, Expected> {
    number(value, 0.0..=10_000.0, "metres")
}

fn radians(value: &Value) -> Result<f64, Expected> {
    let turn = (TAU * 10.0).ceil() / 10.0;
    number(value, -turn..=turn, "radians")
}

fn positive(value: &Value) -> Result<f64, Expected> {
    value
        .as_f64()
        .filter(|number| number.is_finite() && *number > 0.0)
        .ok_or("a number above 0".into())
}

fn threads(value: &Value) -> Result<Option<NonZeroUsize>, Expected> {
    if matches!(value.as_str(), Some(AUTO | "all")) {
        return Ok(None);
    }
    let count = value
        .as_f64()
        .filter(|count| count.fract() == 0.0 && (0.0..=MOST_THREADS as f64).contains(count));
    count
        .map(|count| NonZeroUsize::new(count as usize))
        .ok_or(format!("a whole number from 0 to {MOST_THREADS}"))
}

fn text(value: &Value) -> Result<String, Expected> {
    match value {
        Value::Null => Ok(String::new()),
        _ => value.as_str().map(String::from).ok_or("text".into()),
    }
}

fn path(value: &Value) -> Result<Option<std::path::PathBuf>, Expected> {
    text(value).map(|path| (!path.is_empty()).then(|| path.into()))
}

fn show_path(path: Option<std::path::PathBuf>) -> Value {
    path.unwrap_or_default().to_string_lossy().into()
}

fn or_auto<T>(
    value: &Value,
    parse: fn(&Value) -> Result<T, Expected>,
) -> Result<Option<T>, Expected> {
    match value.as_str() {
        Some(AUTO | "") => Ok(None),
        _ => parse(value).map(Some).map_err(|expected| format!("{AUTO} or {expected}")),
    }
}

fn show_or_auto(own: Option<impl Into<Value>>) -> Value {
    own.map_or(AUTO.into(), Into::into)
}

fn choice<T: Copy>(value: &Value, choices: &[(&str, T)]) -> Result<T, Expected> {
    let chosen = choices.iter().find(|(word, _)| value.as_str() == Some(word));
    let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
    chosen.map(|&(_, choice)| choice).ok_or_else(|| format!("one of {}", words()))
}

fn word<T: PartialEq>(own: T, choices: &[(&str, T)]) -> Value {
    choices.iter().find(|(_, choice)| *choice == own).map_or(AUTO, |(word, _)| word).into()
}
