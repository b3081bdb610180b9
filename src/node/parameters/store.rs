//! Holds the current parameters, and changes them atomically.

use std::sync::Arc;

use anyhow::{Result, bail};
use r2r::{Node, Publisher, QosProfile, rcl_interfaces::msg::*};
use serde_yaml::Value;
use sparseg::{Config, config::Setting, pipeline::Settings};
use tokio::sync::watch;

use super::value::{to_ros, to_yaml};
use crate::{clock::Clock, inbox::Inbox, text::without_nul};

const SIM_TIME: &str = "use_sim_time";

pub struct Store {
    settings: Settings,
    inbox: Arc<Inbox>,
    config: watch::Sender<Config>,
    events: Publisher<ParameterEvent>,
    node: String,
    clock: Clock,
}

impl Store {
    pub fn new(
        node: &mut Node,
        settings: &Settings,
        clock: Clock,
        inbox: Arc<Inbox>,
    ) -> r2r::Result<(Self, watch::Receiver<Config>)> {
        let (config, receiver) = watch::channel(settings.config.clone());
        let store = Self {
            settings: settings.clone(),
            inbox,
            config,
            events: node.create_publisher("/parameter_events", QosProfile::parameter_events())?,
            node: node.fully_qualified_name()?,
            clock,
        };
        Ok((store, receiver))
    }

    pub fn names(&self) -> Vec<String> {
        self.settings
            .config
            .settings()
            .into_iter()
            .map(|setting| setting.name)
            .chain([SIM_TIME.into()])
            .collect()
    }

    /// The descriptor and the value of a parameter. An unknown parameter has the type "not set".
    pub fn get(&self, name: &str) -> (ParameterDescriptor, ParameterValue) {
        let (value, description, read_only) = match self.settings.config.setting(name) {
            Ok(Setting { parameter, value, .. }) => {
                (value, parameter.description, parameter.is_fixed())
            }
            Err(_) if name == SIM_TIME => {
                let description = "If true, the node takes the time from /clock.";
                (self.clock.is_simulated().into(), description, true)
            }
            Err(_) => (Value::Null, "", true),
        };
        let value = to_ros(&value);
        let descriptor = ParameterDescriptor {
            name: name.into(),
            type_: value.type_,
            description: description.into(),
            read_only,
            // Both 50 and 50.0 are accepted, and some numbers may also be `auto`.
            dynamic_typing: true,
            ..ParameterDescriptor::default()
        };
        (descriptor, value)
    }

    pub fn set(&mut self, parameters: &[Parameter]) -> SetParametersResult {
        let reason = self.change(parameters).err().map(|why| without_nul(&why.to_string()));
        reason.iter().for_each(|why| tracing::warn!("refused a parameter: {why}"));
        SetParametersResult { successful: reason.is_none(), reason: reason.unwrap_or_default() }
    }

    fn change(&mut self, parameters: &[Parameter]) -> Result<()> {
        let mut config = self.settings.config.clone();
        let mut use_sim_time = self.clock.is_simulated().into();
        for Parameter { name, value } in parameters {
            match name.as_str() {
                SIM_TIME => use_sim_time = to_yaml(value.clone()),
                _ => config.set(name, &to_yaml(value.clone()))?,
            }
        }
        let at_start = |name: &str| {
            format!("{name} is read only at start; change the parameter file and restart the node")
        };
        if use_sim_time != self.clock.is_simulated() {
            bail!(at_start(SIM_TIME));
        }
        let before = self.settings.config.settings();
        let changed =
            config.settings().into_iter().zip(before).filter(|(new, old)| new.value != old.value);
        let changed: Vec<_> = changed.map(|(new, _)| new).collect();
        if let Some(fixed) = changed.iter().find(|setting| setting.parameter.is_fixed()) {
            bail!(at_start(&fixed.name));
        } else if config.sensor != self.settings.config.sensor && !config.inputs.is_empty() {
            bail!(
                "sensor.* cannot be changed, because this node has the named inputs {:?}; set \
                 sensors.NAME.* for one of them instead",
                config.inputs
            );
        }

        let named: Vec<_> = parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        let change = self.settings.change_to(&config, &named)?;
        self.settings = change.settings.clone();
        self.inbox.put_change(change);
        self.config.send_replace(config);
        self.announce(changed);
        Ok(())
    }

    fn announce(&self, changed: Vec<Setting>) {
        let parameter = |Setting { name, value, .. }| {
            tracing::info!("{name} is now {}", serde_json::to_string(&value).unwrap_or_default());
            Parameter { name, value: to_ros(&value) }
        };
        let event = ParameterEvent {
            stamp: r2r::Clock::to_builtin_time(&self.clock.now()),
            node: self.node.clone(),
            changed_parameters: changed.into_iter().map(parameter).collect(),
            ..ParameterEvent::default()
        };
        if let Err(error) = self.events.publish(&event) {
            tracing::warn!("cannot publish /parameter_events: {error}");
        }
    }
}
