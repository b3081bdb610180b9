//! Where a sensor sits on its vehicle.

use std::array;

use nalgebra::{Matrix3, Rotation3, Vector3};

use super::{Pose, SensorConfig, Setup};
use crate::cloud::Error;

/// Along any axis, as for a declared mount.
const MAX_OFFSET: f64 = 100.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Mount {
    /// From the sensor's axes to the vehicle's.
    pub rotation: Rotation3<f64>,
    pub scale: f64,
    pub x: f64,
    pub y: f64,
    pub height: Option<f64>,
}

impl Default for Mount {
    fn default() -> Self {
        Self::declared(&SensorConfig::default())
    }
}

impl Mount {
    pub fn declared(config: &SensorConfig) -> Self {
        let SensorConfig { x, y, height, roll, pitch, yaw, scale, .. } = *config;
        Self { rotation: Rotation3::from_euler_angles(roll, pitch, yaw), scale, x, y, height }
    }

    /// `pose` is that of `frame` in `ground_frame`.
    pub fn at(pose: Pose, frame: &str, setup: &Setup) -> Result<Self, Error> {
        let place = pose.translation.vector;
        if place.amax() > MAX_OFFSET {
            return Err(Error(format!(
                "the transforms put {frame:?}, the frame of {}, {:.0} m from ground_frame; \
                 publish them in metres, and choose a frame that moves with the robot",
                setup.group,
                place.norm()
            )));
        }
        let rotation = pose.rotation.to_rotation_matrix();
        Ok(Self {
            rotation,
            scale: setup.config.scale,
            x: place.x,
            y: place.y,
            height: Some(place.z),
        })
    }

    pub fn pose(&self) -> Pose {
        let place = [self.x, self.y, self.height.unwrap_or_default()];
        Pose::from_parts(place.into(), self.rotation.into())
    }

    /// To metres from the point that is `origin_height` above the vehicle's origin.
    pub fn placement(&self, origin_height: f64) -> impl Fn([f32; 3]) -> [f32; 3] + use<> {
        let rise = self.height.unwrap_or_default() - origin_height;
        let shift = [self.x, self.y, rise].map(|metres| metres as f32);
        let turn = self.turn();
        #[inline(always)]
        move |position| {
            let turned = turn(position);
            array::from_fn(|axis| turned[axis] + shift[axis])
        }
    }

    /// To metres along the vehicle's axes. A level sensor's points keep their very bits.
    pub fn turn(&self) -> impl Fn([f32; 3]) -> [f32; 3] + Sync + use<> {
        let matrix = self.rotation.matrix() * self.scale;
        let turned = matrix != Matrix3::identity();
        #[inline(always)]
        move |position| match turned {
            true => (matrix * Vector3::from(position).cast::<f64>()).cast::<f32>().into(),
            false => position,
        }
    }
}
