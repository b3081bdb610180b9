//! Labels every point of a lidar scan with a sparse U-Net, on an NVIDIA GPU or a CPU.
//!
//! [`Pipeline`] takes clouds and transforms, and gives labels, obstacles, tracked objects and a
//! cost grid. [`Segmenter`] labels one cloud:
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
//! Modules that these pages do not show serve the programs, and may change in any release.

#[doc(hidden)]
pub mod cli;
pub mod cloud;
pub mod config;
mod cpu;
mod cuda;
#[doc(hidden)]
pub mod eval;
pub mod finding;
pub mod frame;
mod intake;
pub mod io;
mod map;
pub mod model;
#[doc(hidden)]
pub mod network;
mod odometry;
pub mod pipeline;
#[doc(hidden)]
pub mod preprocess;
#[doc(hidden)]
pub mod process;
#[cfg(feature = "python")]
mod python;
#[doc(hidden)]
pub mod render;
mod shares;
mod site;
pub mod sparse;
#[doc(hidden)]
pub mod table;
pub mod timing;
mod tracking;

pub use cloud::Cloud;
pub use config::Config;
pub use frame::Pose;
pub use pipeline::{Error, Labels, Pipeline, Segmenter};
