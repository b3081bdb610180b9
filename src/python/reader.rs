//! Reads a recording on a separate thread, and gives Python one scan at a time.

use std::{
    ops::ControlFlow::{Break, Continue},
    path::PathBuf,
    sync::{
        Mutex, PoisonError,
        mpsc::{Receiver, RecvTimeoutError, sync_channel},
    },
    thread,
    time::Duration,
};

use pyo3::{prelude::*, types::PyBytes};

use super::{logs::detached, value_error};
use crate::{
    config::Config,
    io::recording::{Choices, RecordedScan, Recording, Skipped},
};

/// A field's name, offset, type and count.
type RawField<'a> = (&'a str, u32, u8, u32);

/// How often to check for Ctrl-C while waiting for a scan.
const SIGNAL_CHECK_PERIOD: Duration = Duration::from_millis(100);

#[pyclass(frozen, module = "sparseg._native")]
pub struct Reader(Mutex<Receiver<Result<RecordedScan, Skipped>>>);

#[pymethods]
impl Reader {
    #[new]
    fn new(
        py: Python,
        path: PathBuf,
        topic: Option<String>,
        floats_per_point: Option<usize>,
        poses: Option<PathBuf>,
    ) -> PyResult<Self> {
        let choices = Choices { topics: Vec::from_iter(topic), floats_per_point, poses };
        let recording = detached(py, || {
            Recording::open(&path, &choices, &Config::default(), "/sparseg")
                .map_err(|why| value_error(with_python_names(&why.to_string())))
        })?;
        let (sender, scans) = sync_channel(1);
        thread::spawn(move || {
            recording.scans(&mut |scan| sender.send(scan).map_or(Break(()), Continue))
        });
        Ok(Self(Mutex::new(scans)))
    }

    /// Returns the next scan, or `None` at the end of the recording.
    fn next(&self, py: Python) -> PyResult<Option<Scan>> {
        loop {
            let wait = || {
                self.0
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .recv_timeout(SIGNAL_CHECK_PERIOD)
            };
            match detached(py, || Ok(wait()))? {
                Ok(Ok(scan)) => return Ok(Some(Scan(scan))),
                Ok(Err(Skipped::File(why))) => return Err(value_error(why)),
                Ok(Err(Skipped::Message(why))) => tracing::warn!("skipped {why}"),
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
            }
        }
    }
}

#[pyclass(frozen, module = "sparseg._native")]
pub struct Scan(pub RecordedScan);

#[pymethods]
impl Scan {
    /// Returns the scan's name, stamp in seconds, and frame id.
    fn header(&self) -> (&str, f64, &str) {
        let header = &self.0.message.header;
        (&self.0.name, header.time().as_secs_f64(), &header.frame_id)
    }

    /// Returns the cloud in the form that `Pipeline.process` takes.
    fn cloud<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>, Vec<RawField<'_>>, u32, bool) {
        let (cloud, layout) = (&self.0.message.cloud, self.0.message.cloud.layout());
        let fields = layout
            .fields
            .iter()
            .map(|it| (it.name.as_str(), it.offset, it.datatype as u8, it.count));
        (PyBytes::new(py, cloud.data()), fields.collect(), layout.point_step, layout.is_bigendian)
    }
}

/// Replaces the command line's flag in a message by the argument of `read`.
fn with_python_names(message: &str) -> String {
    // An indented line is a choice that is ready to paste.
    message.replace("\n  --topic ", "\n  topic=").replace("--topic", "the argument topic")
}
