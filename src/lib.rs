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
//! [`sparse`] is the engine underneath. It can run other sparse networks too.
//!
//! The ROS node uses only what these pages show, so you can write a node of your own in the same
//! way. [`io::ros`] encodes and decodes its messages.

pub mod cli;
pub mod cloud;
pub mod config;
mod cpu;
mod cuda;
// Public only so that the fuzzer can feed it damaged reports.
#[doc(hidden)]
pub mod eval;
pub mod finding;
pub mod frame;
mod intake;
mod interrupt;
pub mod io;
mod map;
pub mod memory;
pub mod model;
mod network;
mod odometry;
pub mod pipeline;
mod preprocess;
#[cfg(feature = "python")]
mod python;
mod render;
mod shares;
mod site;
pub mod sparse;
mod table;
pub mod timing;
mod tracking;

pub use cloud::Cloud;
pub use config::Config;
pub use frame::Pose;
pub use pipeline::{Error, Labels, Pipeline, Segmenter};
