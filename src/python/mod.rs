//! The extension module `sparseg._native`. Arrays are passed as bytes, and the Python code in
//! `python/sparseg` gives them their NumPy types.

mod logs;
mod pipeline;
mod reader;
mod viewer;

use std::{ffi::OsString, fmt::Display};

use pyo3::{exceptions::PyValueError, prelude::*};

fn value_error(why: impl Display) -> PyErr {
    PyValueError::new_err(why.to_string())
}

/// Runs the `sparseg` command, and returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crate::cli::run_with_viewer(arguments, Some(&mut viewer::RerunViewer::default())))
}

/// Returns the bytes of a built-in model's file. `name` is `semantickitti` or `open`.
#[pyfunction]
fn builtin_model(name: &str) -> PyResult<&'static [u8]> {
    crate::model::builtin_file(name).map_err(value_error)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        builtin_model, main,
        pipeline::{Pipeline, Results},
        reader::{Reader, Scan},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
