//! Converts each kind of parameter value from and to YAML.

use std::{f64::consts::TAU, fmt::Display, num::NonZeroUsize, ops::RangeInclusive, path::PathBuf};

use serde_yaml::Value;
use strum::VariantArray;

use super::FrameChoice;

const AUTO: &str = "auto";
const MAX_THREADS: usize = 1024;
const MAX_INPUTS: usize = 32;

/// A description of the valid values, which completes the error "NAME must be ...".
pub type Expected = String;

pub fn number(value: &Value, range: RangeInclusive<f64>, unit: &str) -> Result<f64, Expected> {
    let expected = || format!("a number from {} to {} ({unit})", range.start(), range.end());
    value.as_f64().filter(|number| range.contains(number)).ok_or_else(expected)
}

pub fn metres(value: &Value) -> Result<f64, Expected> {
    number(value, -100.0..=100.0, "metres")
}

pub fn distance(value: &Value) -> Result<f64, Expected> {
    number(value, 0.0..=10_000.0, "metres")
}

pub fn radians(value: &Value) -> Result<f64, Expected> {
    let turn = (TAU * 10.0).ceil() / 10.0;
    number(value, -turn..=turn, "radians")
}

pub fn positive(value: &Value) -> Result<f64, Expected> {
    value
        .as_f64()
        .filter(|number| number.is_finite() && *number > 0.0)
        .ok_or("a number above 0".into())
}

pub fn threads(value: &Value) -> Result<Option<NonZeroUsize>, Expected> {
    if matches!(value.as_str(), Some(AUTO | "all")) {
        return Ok(None);
    }
    let count = value
        .as_f64()
        .filter(|count| count.fract() == 0.0 && (0.0..=MAX_THREADS as f64).contains(count));
    count
        .map(|count| NonZeroUsize::new(count as usize))
        .ok_or(format!("a whole number from 0 to {MAX_THREADS}"))
}

pub fn text(value: &Value) -> Result<String, Expected> {
    match value {
        Value::Null => Ok(String::new()),
        _ => value.as_str().map(String::from).ok_or("text".into()),
    }
}

pub fn optional_text<T: From<String>>(value: &Value) -> Result<Option<T>, Expected> {
    text(value).map(|text| (!text.is_empty()).then(|| text.into()))
}

pub fn show_text(text: Option<String>) -> Value {
    text.unwrap_or_default().into()
}

pub fn frame(value: &Value) -> Result<FrameChoice, Expected> {
    Ok(match text(value)?.as_str() {
        AUTO => FrameChoice::Auto,
        "" => FrameChoice::None,
        name => FrameChoice::Named(name.into()),
    })
}

pub fn show_frame(frame: FrameChoice) -> Value {
    show_text(frame.choose(|| Some(AUTO.into())))
}

pub fn topic(value: &Value) -> Result<Option<String>, Expected> {
    let is_valid = |topic: &str| {
        let relative = topic.strip_prefix("~/").or(topic.strip_prefix('/')).unwrap_or(topic);
        relative.split('/').all(is_ros_name)
    };
    let topic =
        optional_text::<String>(value).ok().filter(|name| name.as_deref().is_none_or(is_valid));
    topic.ok_or("a topic's name, such as /points".into())
}

pub fn topic_choice(value: &Value) -> Result<FrameChoice, Expected> {
    topic(value)?;
    frame(value)
}

fn is_ros_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// Parses a list of names, or text with commas. Empty names are dropped, because ROS cannot infer
/// the type of an empty list and its users write `[""]`. Text is accepted because `ros2 param set`
/// sends it.
pub fn names(value: &Value) -> Result<Vec<String>, Expected> {
    let items = match value {
        Value::Sequence(items) => items.iter().map(text).collect(),
        _ => text(value).map(|text| text.split(',').map(String::from).collect::<Vec<_>>()),
    };
    let items = items.map_err(|_| "a list of names, such as [a, b]")?;
    Ok(items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect())
}

pub fn inputs(value: &Value) -> Result<Vec<String>, Expected> {
    let names = names(value)?;
    let is_fine =
        |(index, name): (usize, &String)| is_ros_name(name) && !names[..index].contains(name);
    if names.len() > MAX_INPUTS || !names.iter().enumerate().all(is_fine) {
        return Err(format!(
            "up to {MAX_INPUTS} different names made of letters, digits and underscores, such \
             as [front, rear]"
        ));
    }
    Ok(names)
}

/// Parses a list of `CLASS=NUMBER`.
fn by_class(value: &Value, max: u8) -> Option<Vec<(String, u8)>> {
    let entry = |entry: &String| {
        let (class, number) = entry.rsplit_once('=')?;
        Some((class.trim().to_owned(), number.trim().parse().ok().filter(|number| *number <= max)?))
    };
    names(value).ok()?.iter().map(entry).collect()
}

pub fn remap(value: &Value) -> Result<Vec<(String, u8)>, Expected> {
    by_class(value, u8::MAX)
        .ok_or("a list of CLASS=ID with ids from 0 to 255, such as [truck=0, fence=255]".into())
}

pub fn costs(value: &Value) -> Result<Vec<(String, u8)>, Expected> {
    by_class(value, 100).ok_or(
        "a list of CLASS=COST with costs from 0 to 100, such as [road=50, terrain=100]".into(),
    )
}

pub fn show_by_class(entries: Vec<(String, u8)>) -> Value {
    entries.iter().map(|(class, number)| format!("{class}={number}")).collect()
}

pub fn switch(value: &Value) -> Result<bool, Expected> {
    super::yaml::as_switch(value).ok_or("true or false".into())
}

/// Parses the bounds of a box. An empty list means that there is no box.
pub fn bounds(value: &Value) -> Result<Option<[f64; 6]>, Expected> {
    let numbers: Option<Vec<_>> = match value {
        _ if names(value).is_ok_and(|names| names.is_empty()) => return Ok(None),
        Value::Sequence(items) => items.iter().map(|item| metres(item).ok()).collect(),
        _ => None,
    };
    let bounds = numbers.and_then(|numbers| <[f64; 6]>::try_from(numbers).ok());
    let bounds = bounds.filter(|bounds| bounds.chunks(2).all(|ends| ends[0] < ends[1]));
    bounds.map(Some).ok_or(
        "[x_min, x_max, y_min, y_max, z_min, z_max] in metres, each minimum below its maximum"
            .into(),
    )
}

pub fn show_bounds(bounds: Option<[f64; 6]>) -> Value {
    bounds.into_iter().flatten().collect()
}

pub fn show_path(path: Option<PathBuf>) -> Value {
    path.unwrap_or_default().to_string_lossy().into()
}

pub fn or_auto<T>(
    value: &Value,
    parse: fn(&Value) -> Result<T, Expected>,
) -> Result<Option<T>, Expected> {
    match value.as_str() {
        Some(AUTO | "") => Ok(None),
        _ => parse(value).map(Some).map_err(|expected| format!("{AUTO} or {expected}")),
    }
}

pub fn show_or_auto(value: Option<impl Into<Value>>) -> Value {
    value.map_or(AUTO.into(), Into::into)
}

pub fn choice<T: VariantArray + Display + Copy>(value: &Value) -> Result<T, Expected> {
    let words: Vec<_> = T::VARIANTS.iter().map(T::to_string).collect();
    let chosen = words.iter().position(|word| value.as_str() == Some(word));
    chosen.map(|index| T::VARIANTS[index]).ok_or_else(|| format!("one of {}", words.join(", ")))
}

pub fn word(chosen: impl Display) -> Value {
    chosen.to_string().into()
}
