//! Converts between ROS parameter values and YAML values.

use r2r::rcl_interfaces::msg::ParameterValue;
use serde_yaml::Value;

use crate::text::without_nul;

const BOOL: u8 = 1;
const INTEGER: u8 = 2;
const DOUBLE: u8 = 3;
const STRING: u8 = 4;
const BYTES: u8 = 5;
const BOOLS: u8 = 6;
const INTEGERS: u8 = 7;
const DOUBLES: u8 = 8;
const STRINGS: u8 = 9;

pub fn to_yaml(value: ParameterValue) -> Value {
    match value.type_ {
        BOOL => value.bool_value.into(),
        INTEGER => value.integer_value.into(),
        DOUBLE => value.double_value.into(),
        STRING => value.string_value.into(),
        BYTES => value.byte_array_value.into(),
        BOOLS => value.bool_array_value.into(),
        INTEGERS => value.integer_array_value.into(),
        DOUBLES => value.double_array_value.into(),
        STRINGS => value.string_array_value.into(),
        _ => Value::Null,
    }
}

/// Converts a value to ROS. A list must hold only text or only numbers, as all of sparseg's do.
pub fn to_ros(value: &Value) -> ParameterValue {
    let of = |type_| ParameterValue { type_, ..ParameterValue::default() };
    match value {
        Value::Bool(switch) => ParameterValue { bool_value: *switch, ..of(BOOL) },
        Value::Number(number) => match number.as_i64() {
            Some(integer_value) => ParameterValue { integer_value, ..of(INTEGER) },
            None => {
                ParameterValue { double_value: number.as_f64().unwrap_or_default(), ..of(DOUBLE) }
            }
        },
        Value::String(text) => ParameterValue { string_value: without_nul(text), ..of(STRING) },
        Value::Sequence(items) if items.iter().any(Value::is_number) => {
            let double_array_value = items.iter().filter_map(Value::as_f64).collect();
            ParameterValue { double_array_value, ..of(DOUBLES) }
        }
        Value::Sequence(items) => {
            let string_array_value =
                items.iter().filter_map(Value::as_str).map(without_nul).collect();
            ParameterValue { string_array_value, ..of(STRINGS) }
        }
        _ => ParameterValue::default(),
    }
}
