//! Where a sensor sits on its vehicle.

use nalgebra::{Isometry3, Matrix3, Rotation3, Vector3};

use super::SensorConfig;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Mount {
    /// From the sensor's axes to the vehicle's.
    pub rotation: Rotation3<f64>,
    pub scale: f64,
    pub x: f64,
    pub y: f64,
    pub height: Option<f64>,
}

impl Mount {
    pub fn declared(config: &SensorConfig) -> Self {
        let SensorConfig { x, y, height, roll, pitch, yaw, scale, .. } = *config;
        Self { rotation: Rotation3::from_euler_angles(roll, pitch, yaw), scale, x, y, height }
    }

    /// `pose` is the sensor's in a frame on the ground.
    pub fn at(pose: Isometry3<f64>, scale: f64) -> Self {
        let (rotation, place) = (pose.rotation.to_rotation_matrix(), pose.translation);
        Self { rotation, scale, x: place.x, y: place.y, height: Some(place.z) }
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
