//! The pipeline, fed one scan at a time.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use pyo3::{exceptions::PyRuntimeError, prelude::*, types::PyByteArray};

use super::{logs::detached, reader::Scan, value_error};
use crate::{
    cloud::{self, Cloud, Field, Layout, StampedCloud},
    config::{Config, FrameChoice, Source},
    frame::{Frame, Pose, pose_of_matrix},
    io::recording::{FILE_FRAME, FILE_ODOM_FRAME, Progress},
    pipeline::{self, Error, Event, GivenPose, Output, Outputs, Rejection, Transform},
};

/// The bytes, each field's name, offset, type and count, the step, and whether it is big-endian.
type RawCloud<'a> = (&'a [u8], Vec<(String, u32, u8, u32)>, u32, bool);

#[pyclass(frozen, module = "sparseg._native")]
pub struct Pipeline {
    state: Mutex<(pipeline::Pipeline, Progress)>,
    wanted: Outputs,
}

fn to_python(error: Error) -> PyErr {
    match error {
        Error::Engine(crate::sparse::Error::Device(_)) => {
            PyRuntimeError::new_err(error.to_string())
        }
        _ => value_error(error),
    }
}

#[pymethods]
impl Pipeline {
    /// `assignments` are as `-p` takes them.
    #[new]
    fn new(
        py: Python,
        file: Option<PathBuf>,
        assignments: Vec<String>,
        only_labels: bool,
    ) -> PyResult<Self> {
        detached(py, || {
            let sources = file.iter().map(|path| Source::file(path));
            let sources = sources.chain(assignments.iter().map(|text| Source::assignment(text)));
            let config = Config::from_sources(
                &sources.collect::<Result<Vec<_>, _>>().map_err(value_error)?,
                None,
            );
            let mut config = config.map_err(value_error)?;
            if only_labels {
                config.odom_frame = FrameChoice::None;
            }
            if config.inputs.len() > 1 {
                return Err(value_error("Python takes the scans of one lidar; leave out inputs"));
            }
            let all = Output::Obstacles | Output::Static | Output::Objects | Output::Grid;
            let state = (pipeline::Pipeline::new(&config).map_err(to_python)?, Progress::default());
            Ok(Self {
                state: Mutex::new(state),
                wanted: if only_labels { Outputs::empty() } else { all },
            })
        })
    }

    /// Each one's name, id and colour.
    fn classes(&self, py: Python) -> Vec<(String, u32, (u8, u8, u8))> {
        py.detach(|| {
            self.lock()
                .0
                .classes()
                .iter()
                .map(|it| (it.name.clone(), it.id, it.color.into()))
                .collect()
        })
    }

    /// `pose` is the first three rows of a matrix.
    fn process(
        &self,
        py: Python,
        cloud: RawCloud,
        stamp: f64,
        pose: Option<[f64; 12]>,
    ) -> PyResult<Results> {
        detached(py, || {
            // To tf, a stamp of 0 is no time at all.
            let stamp = Duration::try_from_secs_f64(stamp)
                .ok()
                .filter(|it| it.as_secs() <= i32::MAX as u64);
            let stamp = stamp
                .ok_or_else(|| value_error("stamp must be seconds, from 0 to 2^31"))?
                .max(Duration::from_nanos(1));
            let cloud = StampedCloud::new(stamp, FILE_FRAME, cloud_of(cloud).map_err(value_error)?);
            let pose = pose.map(|rows| pose_of_matrix(&rows)).transpose().map_err(value_error)?;
            let pipeline = &mut self.lock().0;
            if let Some(pose) = pose {
                let parent =
                    pipeline.settings().config.odom_frame.name().unwrap_or(FILE_ODOM_FRAME).into();
                let transform = Transform { stamp, parent, child: FILE_FRAME.into(), pose };
                let source = "the argument pose".into();
                pipeline
                    .push(stamp, Event::Pose(GivenPose { transform, source, overrules_tf: true }));
            }
            pipeline.push(stamp, Event::Cloud { input: 0, cloud });
            pipeline.flush();
            let released = pipeline.next_frame();
            self.finish(pipeline, released)
        })
    }

    fn process_recorded(&self, py: Python, scan: &Scan) -> PyResult<Results> {
        detached(py, || {
            let (pipeline, progress) = &mut *self.lock();
            let released = scan.0.push_to(pipeline, progress);
            self.finish(pipeline, released)
        })
    }
}

impl Pipeline {
    fn lock(&self) -> MutexGuard<'_, (pipeline::Pipeline, Progress)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn finish(
        &self,
        pipeline: &mut pipeline::Pipeline,
        released: Option<Result<Frame, Rejection>>,
    ) -> PyResult<Results> {
        let frame =
            released.expect("a flush releases every scan").map_err(|it| to_python(it.why))?;
        let outcome = pipeline.process(&frame, self.wanted).map_err(to_python)?.swap_remove(0);
        outcome.map(Results).map_err(|it| to_python(it.why))
    }
}

fn cloud_of((data, fields, point_step, is_bigendian): RawCloud) -> Result<Cloud, cloud::Error> {
    let field = |(name, offset, datatype, count): (_, _, u8, _)| {
        Ok(Field { name, offset, datatype: datatype.try_into()?, count })
    };
    let fields = fields.into_iter().map(field).collect::<Result<_, cloud::Error>>()?;
    let width =
        data.len().checked_div(point_step as usize).unwrap_or(0).try_into().unwrap_or(u32::MAX);
    let layout = Layout { width, height: 1, fields, point_step, row_step: 0, is_bigendian };
    layout.check()?;
    Cloud::new(layout, data.to_vec())
}

#[pyclass(frozen, module = "sparseg._native")]
pub struct Results(pipeline::Results);

type Bytes<'py> = Bound<'py, PyByteArray>;
/// Its id, class, score, centre, size, yaw, velocity, age, two flags and covariance.
type RawObject = (u16, u8, f32, [f64; 3], [f32; 3], f32, [f32; 2], f32, bool, bool, [[f32; 2]; 2]);

pub fn raw_object(it: &pipeline::Object) -> RawObject {
    (
        it.id,
        it.class,
        it.score,
        it.centre,
        it.size,
        it.yaw,
        it.velocity,
        it.age,
        it.is_moving,
        it.is_relative,
        it.covariance,
    )
}

/// Its matrix, one row after another.
pub fn rows_of(pose: &Pose) -> Vec<f64> {
    pose.to_matrix().transpose().as_slice().into()
}

#[pymethods]
impl Results {
    /// The classes and their probabilities.
    fn labels<'py>(&self, py: Python<'py>) -> [Bytes<'py>; 2] {
        let labels = &self.0.scans[0].labels;
        [&labels.classes, bytemuck::cast_slice(&labels.probabilities)]
            .map(|bytes| PyByteArray::new(py, bytes))
    }

    /// The masks of obstacles, ground and what is static, and each point's object.
    fn masks<'py>(&self, py: Python<'py>) -> [Bytes<'py>; 4] {
        let pipeline::LabelledScan { masks, object_ids, .. } = &self.0.scans[0];
        let [obstacles, ground, r#static] =
            [&masks.obstacles, &masks.ground, &masks.r#static].map(|it| bytemuck::cast_slice(it));
        [obstacles, ground, r#static, bytemuck::cast_slice(object_ids)]
            .map(|bytes| PyByteArray::new(py, bytes))
    }

    /// The pose of the cloud's frame, as a matrix with one row after another.
    fn pose(&self) -> Option<Vec<f64>> {
        let pose = self.0.own_pose()? * self.0.scans[0].calibration.extrinsics.mount;
        Some(rows_of(&pose))
    }

    fn objects(&self) -> Vec<RawObject> {
        self.0.objects.iter().map(raw_object).collect()
    }

    /// Its costs, side, origin, resolution, and whether it is current.
    fn grid<'py>(&self, py: Python<'py>) -> PyResult<(Bytes<'py>, usize, [f64; 3], f64, bool)> {
        let grid = self.0.grid.as_ref().ok_or_else(|| value_error("only labels were asked for"))?;
        Ok((
            PyByteArray::new(py, bytemuck::cast_slice(&grid.costs)),
            grid.side,
            grid.origin,
            grid.resolution,
            grid.is_current,
        ))
    }
}
