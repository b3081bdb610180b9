//! Labels every point of a lidar scan with a sparse U-Net, on an NVIDIA GPU or a CPU.
//!
//! ```no_run
//! use sparseg::{Config, Segmenter, io::read_scan};
//!
//! let mut segmenter = Segmenter::new(&Config::default())?;
//! let labels = segmenter.segment(&read_scan("000000.bin".as_ref())?)?;
//! let first = segmenter.classes().get(usize::from(labels.classes[0]));
//! println!("the first point is {}", first.map_or("unlabelled", |class| &class.name));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`sparse`] is the engine underneath, and builds other sparse networks too.
//!
//! Modules that these pages do not show serve the two programs, and may change in any release.

pub mod cloud;
pub mod config;
mod cpu;
mod cuda;
#[doc(hidden)]
pub mod eval;
#[doc(hidden)]
pub mod interrupt;
pub mod io;
pub mod model;
#[doc(hidden)]
pub mod pipeline;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod render;
#[doc(hidden)]
pub mod scene;
mod segmenter;
mod sensor;
pub mod sparse;
#[doc(hidden)]
pub mod timing;

pub use cloud::Cloud;
pub use config::Config;
#[doc(hidden)]
pub use segmenter::{Change, ClassTable, Settings};
pub use segmenter::{Error, Labels, Scan, Segmenter, Timing};
#[doc(hidden)]
pub use sensor::{Body, BodyFinder, Finding, Pose, Subject, Survey};
pub use sensor::{SensorFit, Transform};
