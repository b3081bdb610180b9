//! The Python binding of the pipeline, which processes one scan per call.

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

/// A cloud as Python passes it: the bytes, the fields (each with its name, offset, type and count),
/// the point step, and whether the data is big-endian.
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
    /// `file` is a parameter file. Each of `assignments` is `NAME:=VALUE`, as for the flag `-p`.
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
                return Err(value_error(
                    "the Python API supports only one lidar; remove the parameter `inputs`",
                ));
            }
            let all = Output::Obstacles | Output::Static | Output::Objects | Output::Grid;
            let state = (pipeline::Pipeline::new(&config).map_err(to_python)?, Progress::default());
            Ok(Self {
                state: Mutex::new(state),
                wanted: if only_labels { Outputs::empty() } else { all },
            })
        })
    }

    /// Returns the name, id and colour of each class.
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

    /// Processes one cloud. `pose` is the first three rows of a 4 x 4 matrix, in row-major order.
    fn process(
        &self,
        py: Python,
        cloud: RawCloud,
        stamp: f64,
        pose: Option<[f64; 12]>,
    ) -> PyResult<Results> {
        detached(py, || {
            // A stamp of 0 is raised to 1 ns, because tf takes 0 to mean "the latest transform".
            let stamp = Duration::try_from_secs_f64(stamp)
                .ok()
                .filter(|it| it.as_secs() <= i32::MAX as u64);
            let stamp = stamp
                .ok_or_else(|| value_error("stamp must be in seconds, from 0 to 2^31"))?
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
/// An object as Python receives it: id, class, score, centre, size, yaw, velocity, age,
/// `is_moving`, `is_relative` and covariance.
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

/// Returns the pose's 4 x 4 matrix in row-major order.
pub fn rows_of(pose: &Pose) -> Vec<f64> {
    pose.to_matrix().transpose().as_slice().into()
}

#[pymethods]
impl Results {
    /// Returns each point's class and probability.
    fn labels<'py>(&self, py: Python<'py>) -> [Bytes<'py>; 2] {
        let labels = &self.0.scans[0].labels;
        [&labels.classes, bytemuck::cast_slice(&labels.probabilities)]
            .map(|bytes| PyByteArray::new(py, bytes))
    }

    /// Returns the masks of obstacle, ground and static points, and each point's object id.
    fn masks<'py>(&self, py: Python<'py>) -> [Bytes<'py>; 4] {
        let pipeline::LabelledScan { masks, object_ids, .. } = &self.0.scans[0];
        let [obstacles, ground, r#static] =
            [&masks.obstacles, &masks.ground, &masks.r#static].map(|it| bytemuck::cast_slice(it));
        [obstacles, ground, r#static, bytemuck::cast_slice(object_ids)]
            .map(|bytes| PyByteArray::new(py, bytes))
    }

    /// Returns the pose of the cloud's frame as a 4 x 4 matrix in row-major order, if it is known.
    fn pose(&self) -> Option<Vec<f64>> {
        let pose = self.0.own_pose()? * self.0.scans[0].calibration.extrinsics.mount;
        Some(rows_of(&pose))
    }

    fn objects(&self) -> Vec<RawObject> {
        self.0.objects.iter().map(raw_object).collect()
    }

    /// Returns the grid's costs, side length in cells, origin and resolution, and whether the grid
    /// is current.
    fn grid<'py>(&self, py: Python<'py>) -> PyResult<(Bytes<'py>, usize, [f64; 3], f64, bool)> {
        let grid =
            self.0.grid.as_ref().ok_or_else(|| {
                value_error("there is no grid, because only labels were requested")
            })?;
        Ok((
            PyByteArray::new(py, bytemuck::cast_slice(&grid.costs)),
            grid.side,
            grid.origin,
            grid.resolution,
            grid.is_current,
        ))
    }
}
