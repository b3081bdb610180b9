//! Parameters that were checked against a model, and changing them while scans go on.
#![allow(missing_docs)] // Public only for the two programs.

use super::{Error, Outputs, Segmenter, device};
use crate::{
    config::{self, Config},
    model::{self, Description, Model, labeller::Labeller},
};

#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    pub outputs: Outputs,
    pub(super) description: Description,
}

/// New settings with all the slow work and all that can fail behind them.
pub struct Change {
    pub settings: Settings,
    labeller: Option<Box<dyn Labeller>>,
}

pub fn load_model(config: &Config) -> Result<Model, model::Error> {
    config.model.as_deref().map_or_else(Model::builtin, Model::load)
}

impl Settings {
    pub(super) fn new(config: &Config, description: &Description) -> Result<Self, config::Error> {
        config.check_for(&description.input)?;
        let outputs = Outputs::new(config, &description.classes)?;
        Ok(Self { config: config.clone(), outputs, description: description.clone() })
    }

    /// `config` must have the same inputs. `reload` reads the model again even if its path is the same.
    pub fn change_to(&self, config: &Config, reload: bool) -> Result<Change, Error> {
        let engine = |own: &Config| (own.model.clone(), own.device, own.precision, own.threads);
        if !reload && engine(config) == engine(&self.config) {
            return Ok(Change { settings: Self::new(config, &self.description)?, labeller: None });
        }
        let model = load_model(config)?;
        let settings = Self::new(config, &model.description)?;
        Ok(Change { settings, labeller: Some(device::open(config, &model)?) })
    }

    /// Of the sensor that the model was trained on: its height, brightest intensity and beams.
    pub fn expected(&self) -> (f64, f64, Option<[u32; 2]>) {
        let input = &self.description.input;
        (input.sensor_height, input.intensity_max, input.beams)
    }
}

impl Change {
    /// This change and then `later`, as one.
    pub fn then(self, later: Self) -> Self {
        Self { settings: later.settings, labeller: later.labeller.or(self.labeller) }
    }
}

#[doc(hidden)]
impl Segmenter {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// `change` must come from this segmenter's settings.
    pub fn apply(&mut self, Change { settings, labeller }: Change) {
        let setups = settings.config.setups(&settings.description.input);
        self.sensors.iter_mut().zip(setups).for_each(|(sensor, setup)| sensor.reconfigure(setup));
        self.settings = settings;
        if let Some(labeller) = labeller {
            self.labeller = labeller;
        }
    }
}
