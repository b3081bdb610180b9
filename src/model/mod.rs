//! Model files, and the U-Net that they describe.

pub(crate) mod architecture;
mod budget;
mod class;
mod file;
mod import;
pub(crate) mod labeller;
pub(crate) mod self_test;
mod summary;
mod unet;

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use self::file::FoldedLayer;
pub use class::{Class, ClassGroup};
pub(crate) use file::Description;
pub use import::{Clamp, ImportOptions, import, read_classes};
pub use unet::UNet;

/// The most classes that a model can have.
pub const MAX_CLASSES: usize = 254;
/// The largest size of a model file or checkpoint, in bytes.
pub const MAX_BYTES: u64 = 4 << 30;
const SEMANTICKITTI: &str = "semantickitti";
const OPEN: &str = "open";
/// The name of the model that [`Model::builtin`] returns.
pub const DEFAULT_NAME: &str = if cfg!(feature = "builtin-model") { SEMANTICKITTI } else { OPEN };

/// Why a model could not be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be read.
    #[error("cannot read {path}: {cause}; check the path")]
    Unreadable {
        /// The path of the file.
        path: PathBuf,
        /// The error from the operating system.
        cause: std::io::Error,
    },
    /// The file does not hold a usable model. The text says why.
    #[error("{0}")]
    Invalid(String),
    /// The model `semantickitti` was requested in a build without the feature `builtin-model`.
    #[error(
        "this build leaves out the non-commercial model; set the parameter `model` to open, or to \
         a model file"
    )]
    NoBuiltin,
}

/// The contents of the built-in model file called `name`, which is `semantickitti` or `open`.
pub(crate) fn builtin_file(name: &str) -> Result<&'static [u8], Error> {
    match name {
        OPEN => Ok(include_bytes!("../../weights/open.safetensors")),
        #[cfg(feature = "builtin-model")]
        SEMANTICKITTI => Ok(include_bytes!("../../weights/semantickitti.safetensors")),
        _ => Err(Error::NoBuiltin),
    }
}

/// A trained network, with its classes and its input settings.
///
/// Loading checks the model, and folds each batch norm into its layer.
#[derive(Clone)]
pub struct Model {
    pub(crate) description: Description,
    layers: Arc<HashMap<String, FoldedLayer>>,
    pub(crate) is_builtin: bool,
}

impl Model {
    /// Loads the default model. That is `semantickitti`, which is for non-commercial use only. In a
    /// build without the feature `builtin-model`, it is `open`.
    pub fn builtin() -> Result<Self, Error> {
        Self::compiled_in(DEFAULT_NAME)
    }

    /// Loads a model as the parameter `model` does. `name` is the path of a model file, or
    /// `semantickitti` or `open` for a built-in model. An existing file of that name comes first.
    pub fn named(name: &Path) -> Result<Self, Error> {
        match name.to_str().map(str::to_lowercase).as_deref() {
            Some(builtin @ (SEMANTICKITTI | OPEN)) if !name.is_file() => Self::compiled_in(builtin),
            _ if name.extension().is_none() && !name.exists() => Err(Error::Invalid(format!(
                "there is no model {name:?}; give {SEMANTICKITTI}, {OPEN} or the path of a model file"
            ))),
            _ => Self::load(name),
        }
    }

    fn compiled_in(name: &str) -> Result<Self, Error> {
        Self::from_bytes(builtin_file(name)?).map(|model| Self { is_builtin: true, ..model })
    }

    /// Reads a model file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::from_bytes(&read_limited(path)?)
            .map_err(|error| Error::Invalid(format!("{}: {error}", path.display())))
    }

    /// Reads a model from the contents of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        file::read(bytes).map_err(Error::Invalid)
    }

    /// The classes, in the order of the network's outputs.
    pub fn classes(&self) -> &[Class] {
        &self.description.classes
    }

    /// The height of the training sensor above the ground, in metres.
    pub fn sensor_height(&self) -> f64 {
        self.description.input.sensor_height
    }

    /// Where the weights come from.
    pub fn origin(&self) -> &str {
        &self.description.origin
    }

    /// The licence of the weights.
    pub fn licence(&self) -> &str {
        &self.description.licence
    }
}

fn read_limited(path: &Path) -> Result<Vec<u8>, Error> {
    let unreadable = |cause| Error::Unreadable { path: path.into(), cause };
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    if size > MAX_BYTES {
        return Err(Error::Invalid(format!(
            "{} has {size} bytes, which is past the limit of 4 GiB for a model",
            path.display()
        )));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}
