//! Checks the parameters against a model, and changes them while the pipeline runs.

use super::{ClassTable, Error};
use crate::{
    config::{self, Config, Lidar},
    model::{self, Model},
    network::Network,
    preprocess::{Expectations, IntensityUse},
    sparse::encoding::{Encoding, Source},
};

/// Parameters that have been checked against their model.
#[derive(Clone)]
pub struct Settings {
    /// The parameters.
    pub config: Config,
    pub(crate) table: ClassTable,
    /// The model as it was loaded. Its file may have been replaced since.
    pub(super) model: Model,
}

/// New settings that are already checked and whose model is loaded, so that applying them is quick
/// and cannot fail.
pub struct Change {
    /// The settings after the change.
    pub settings: Settings,
    pub(super) network: Option<Network>,
    /// The indices of the lidars that must be calibrated again.
    pub(super) recalibrated: Vec<usize>,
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

    /// Prepares a change to `config`, which must have the same `inputs`.
    ///
    /// `named` lists the parameters that the user set, even to the same value. Setting `model`
    /// reloads its file. Setting a lidar's height, roll, pitch, scale or intensity calibrates that
    /// lidar again.
    pub fn change_to(&self, config: &Config, named: &[&str]) -> Result<Change, Error> {
        let is_named = |lidar: &Lidar| {
            let measured = ["height", "roll", "pitch", "scale", "intensity_field", "intensity_max"];
            measured.iter().any(|name| named.contains(&&*format!("{}.{name}", lidar.group())))
        };
        let lidars = config.lidars().into_iter().enumerate();
        let recalibrated =
            lidars.filter(|(_, lidar)| is_named(lidar)).map(|(input, _)| input).collect();
        let reloads = named.contains(&"model") || config.model != self.config.model;
        let model = if reloads { load_model(config)? } else { self.model.clone() };
        let settings = Self::new(config, model)?;
        let choice = |config: &Config| (config.device, config.precision, config.threads);
        let network = (reloads || choice(config) != choice(&self.config))
            .then(|| Network::open(config, &settings.model))
            .transpose()?;
        Ok(Change { settings, network, recalibrated })
    }

    /// The checksum that identifies the model.
    pub(crate) fn model_crc32(&self) -> u32 {
        self.model.description.crc32
    }

    pub(crate) fn encoding(&self) -> &Encoding {
        &self.model.description.input
    }

    pub(super) fn expectations(&self) -> Expectations {
        let encoding = self.encoding();
        let intensity = match [Source::Intensity, Source::HasIntensity].map(|it| encoding.uses(it))
        {
            [false, _] => IntensityUse::Ignored,
            [true, true] => IntensityUse::Optional,
            [true, false] => IntensityUse::Required,
        };
        let fewest_beams = encoding.beams.map(|[fewest, _]| fewest);
        Expectations { intensity, fewest_beams, default_height: encoding.sensor_height }
    }

    /// Whether the labels and tracks that were made with the `old` settings are still valid.
    pub(super) fn can_keep_labels_of(&self, old: &Self) -> bool {
        self.model_crc32() == old.model_crc32() && self.table.categories == old.table.categories
    }
}

impl Change {
    /// Combines this change with a `later` one.
    pub fn then(self, later: Self) -> Self {
        let recalibrated = [self.recalibrated, later.recalibrated].concat();
        Self { settings: later.settings, network: later.network.or(self.network), recalibrated }
    }
}
