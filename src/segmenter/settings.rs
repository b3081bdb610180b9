//! Parameters that were checked against a model, and changing them while scans go on.
#![allow(missing_docs)] // Public only for the two programs.

use super::{ClassTable, Error, device::Engine};
use crate::{
    config::{self, Config, Lidar},
    model::{self, Model},
};

#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    pub table: ClassTable,
    /// The model as it was loaded. Its file may have been replaced since.
    pub(crate) model: Model,
}

/// New settings, checked and with their model loaded, so that applying them is quick and cannot
/// fail.
pub struct Change {
    pub settings: Settings,
    pub(super) engine: Option<Engine>,
    /// The inputs whose sensors are to be measured anew.
    pub(super) remeasured: Vec<usize>,
}

pub fn load_model(config: &Config) -> Result<Model, model::Error> {
    config.model.as_deref().map_or_else(Model::builtin, Model::named)
}

impl Settings {
    pub(super) fn new(config: &Config, model: Model) -> Result<Self, config::Error> {
        config.check_for(&model.description.input)?;
        let table = ClassTable::new(config, model.classes())?;
        Ok(Self { config: config.clone(), table, model })
    }

    /// `config` must have the same inputs. `named` are the parameters that the user set: naming
    /// `model` reads its file again, and naming one of a sensor's measures that sensor again.
    pub fn change_to(&self, config: &Config, named: &[&str]) -> Result<Change, Error> {
        let is_named = |lidar: &Lidar| {
            let measured = ["height", "intensity_field", "intensity_max"];
            measured.iter().any(|name| named.contains(&&*format!("{}.{name}", lidar.group())))
        };
        let lidars = config.lidars().into_iter().enumerate();
        let remeasured =
            lidars.filter(|(_, lidar)| is_named(lidar)).map(|(input, _)| input).collect();
        let reloads = named.contains(&"model") || config.model != self.config.model;
        let model = if reloads { load_model(config)? } else { self.model.clone() };
        let settings = Self::new(config, model)?;
        let choice = |config: &Config| (config.device, config.precision, config.threads);
        let engine = (reloads || choice(config) != choice(&self.config))
            .then(|| Engine::open(config, &settings.model))
            .transpose()?;
        Ok(Change { settings, engine, remeasured })
    }

    /// It tells the model from any other.
    pub fn model_crc32(&self) -> u32 {
        self.model.description.crc32
    }

    /// The training sensor's height, brightest intensity and beams.
    pub fn expected(&self) -> (f64, f64, Option<[u32; 2]>) {
        let input = &self.model.description.input;
        (input.sensor_height, input.intensity_max, input.beams)
    }
}

impl Change {
    /// This change and then `later`, as one.
    pub fn then(self, later: Self) -> Self {
        let remeasured = [self.remeasured, later.remeasured].concat();
        Self { settings: later.settings, engine: later.engine.or(self.engine), remeasured }
    }
}
