//! Passes the frames of `sparseg view` to the module `sparseg._viewer`, which draws them in Rerun.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use pyo3::{
    prelude::*,
    types::{PyBytes, PyDict},
};

use super::pipeline::{raw_object, rows_of};
use crate::{
    cli::Viewer,
    model::Class,
    render::{Comparison, Shot},
};

/// Holds the Python viewer. It is `None` until `open` is called, so that other commands work
/// without Rerun.
#[derive(Default)]
pub struct RerunViewer(Option<Py<PyAny>>);

/// Runs `work` with the GIL. An exception becomes an error with only its message, which already
/// gives the cause and the cure.
fn in_python<T>(work: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| work(py).map_err(|error| anyhow!("{}", error.value(py))))
}

impl Viewer for RerunViewer {
    fn open(&mut self, file: Option<&Path>, classes: &[Class]) -> Result<()> {
        let classes = classes.iter().map(|it| (&it.name, it.id, <(u8, u8, u8)>::from(it.color)));
        let arguments = (file, Vec::from_iter(classes));
        self.0 = Some(in_python(|py| {
            Ok(py.import("sparseg._viewer")?.call_method1("Viewer", arguments)?.unbind())
        })?);
        Ok(())
    }

    fn show(&mut self, shot: Shot) -> Result<()> {
        let viewer = self.0.as_ref().context("the viewer is not open")?;
        in_python(|py| viewer.call_method(py, "show", (), Some(&keywords(py, shot)?)).map(drop))
    }

    fn close(&mut self) -> Result<()> {
        let Some(viewer) = self.0.take() else { return Ok(()) };
        in_python(|py| viewer.call_method0(py, "close").map(drop))
    }
}

fn keywords(py: Python, shot: Shot) -> PyResult<Bound<PyDict>> {
    let codes = |all: Vec<Comparison>| Vec::from_iter(all.into_iter().map(|it| it as u8));
    let grid = shot.grid.map(|(grid, corner)| {
        let costs = PyBytes::new(py, bytemuck::cast_slice(&grid.costs));
        (costs, grid.side, grid.resolution, rows_of(&corner))
    });
    let keywords = PyDict::new(py);
    keywords.set_item("index", shot.index)?;
    keywords.set_item("seconds", shot.seconds)?;
    keywords.set_item("pose", rows_of(&shot.pose))?;
    keywords.set_item("is_new_path", shot.is_new_path)?;
    keywords.set_item("positions", bytemuck::cast_slice::<_, u8>(&shot.positions))?;
    keywords.set_item("classes", shot.classes)?;
    keywords.set_item("probabilities", bytemuck::cast_slice::<_, u8>(&shot.probabilities))?;
    keywords.set_item("errors", shot.errors.map(codes))?;
    keywords.set_item("disagreements", shot.disagreements.map(codes))?;
    keywords.set_item("objects", Vec::from_iter(shot.objects.iter().map(raw_object)))?;
    keywords.set_item("grid", grid)?;
    keywords.set_item("stages", shot.stages)?;
    keywords.set_item("warnings", shot.warnings)?;
    Ok(keywords)
}
