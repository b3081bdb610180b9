//! Shows the parameters in use to `ros2 param`.

use std::sync::{Arc, Mutex};

use r2r::{Error, Node, Parameter, ParameterValue, RosParams, indexmap::IndexMap};
use serde_yaml::Value;
use sparseg::{Config, config::PARAMETERS};

const SIM_TIME: &str = "use_sim_time";

/// The future answers the parameter services.
pub fn serve(
    node: &mut Node,
    config: &Config,
) -> r2r::Result<impl Future<Output = ()> + Send + use<>> {
    Ok(node.make_derived_parameter_handler(Arc::new(Mutex::new(ReadOnly(config.clone()))))?.0)
}

struct ReadOnly(Config);

fn to_ros(value: Value) -> ParameterValue {
    match (value.as_i64(), value.as_f64(), value.as_str()) {
        (Some(integer), ..) => ParameterValue::Integer(integer),
        (_, Some(number), _) => ParameterValue::Double(number),
        (.., text) => ParameterValue::String(text.unwrap_or_default().into()),
    }
}

impl RosParams for ReadOnly {
    fn register_parameters(
        &mut self,
        _: &str,
        _: Option<Parameter>,
        known: &mut IndexMap<String, Parameter>,
    ) -> r2r::Result<()> {
        known.retain(|name, _| name == SIM_TIME);
        known.entry(SIM_TIME.into()).or_insert(Parameter::new(ParameterValue::Bool(false)));
        for parameter in PARAMETERS {
            known.insert(
                parameter.name.into(),
                Parameter {
                    value: to_ros(parameter.get(&self.0)),
                    description: parameter.description,
                },
            );
        }
        Ok(())
    }

    /// On an error r2r answers with what was registered, which never changes.
    fn get_parameter(&mut self, name: &str) -> r2r::Result<ParameterValue> {
        Err(Error::InvalidParameterName { name: name.into() })
    }

    fn set_parameter(&mut self, name: &str, value: &ParameterValue) -> r2r::Result<()> {
        self.check_parameter(name, value)
    }

    fn check_parameter(&self, name: &str, _: &ParameterValue) -> r2r::Result<()> {
        let msg =
            "parameters are read at start; change the parameter file and restart the node".into();
        Err(Error::ParameterValueConv { name: name.into(), msg })
    }
}
