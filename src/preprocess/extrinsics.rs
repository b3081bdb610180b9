//! From a cloud's axes and unit to metres in the vehicle's frame.

use nalgebra::{Matrix3, UnitQuaternion, Vector3};

use crate::{
    cloud::Error,
    config::{Lidar, SensorConfig},
    frame::{Point, Pose, Scan},
};

/// Metres along any axis, as for a declared mount.
const MAX_OFFSET: f64 = 100.0;

/// Where a lidar sits on its vehicle, and the unit of its clouds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Extrinsics {
    /// The lidar's pose in the vehicle's frame, whose origin is on the ground.
    pub mount: Pose,
    /// Metres in one unit of the cloud.
    pub scale: f64,
}

impl Extrinsics {
    /// At a height of 0, if none is declared.
    pub(super) fn declared(sensor: &SensorConfig) -> Self {
        let SensorConfig { x, y, height, roll, pitch, yaw, scale, .. } = *sensor;
        let rotation = UnitQuaternion::from_euler_angles(roll, pitch, yaw);
        Self { mount: Pose::from_parts([x, y, height.unwrap_or(0.0)].into(), rotation), scale }
    }

    /// From tf if the scan has its mount from there, and otherwise as declared.
    pub(super) fn of(scan: &Scan, lidar: Lidar) -> Result<Self, Error> {
        match scan.mount {
            None => Ok(Self::declared(lidar.sensor)),
            Some(mount) if mount.translation.vector.amax() <= MAX_OFFSET => {
                Ok(Self { mount, scale: lidar.sensor.scale })
            }
            Some(mount) => Err(Error(format!(
                "the transforms put {:?}, the frame of {}, {:.0} m from ground_frame; publish them \
                 in metres, and choose a frame that moves with the robot",
                scan.message.header.frame_id,
                lidar.group(),
                mount.translation.vector.norm()
            ))),
        }
    }

    pub fn origin(&self) -> [f32; 3] {
        self.mount.translation.vector.cast().into()
    }

    pub fn to_vehicle_frame(&self) -> impl Fn([f32; 3]) -> Point + use<> {
        let (rotate, shift) = (self.to_vehicle_axes(), self.mount.translation);
        #[inline(always)]
        move |position| {
            let [x, y, z] = rotate(position);
            let (x, y, z) = (x + shift.x as f32, y + shift.y as f32, f64::from(z) + shift.z);
            Point { x, y, z, ..Point::default() }
        }
    }

    /// Rotates and scales, about the lidar. A level lidar's points stay the same, bit for bit.
    pub(super) fn to_vehicle_axes(self) -> impl Fn([f32; 3]) -> [f32; 3] {
        let matrix = self.mount.rotation.to_rotation_matrix().matrix() * self.scale;
        let is_identity = matrix == Matrix3::identity();
        #[inline(always)]
        move |position| match is_identity {
            true => position,
            false => (matrix * Vector3::from(position).cast::<f64>()).cast::<f32>().into(),
        }
    }

    /// Whether a cloud's position is a return from `min` to `max` metres away.
    pub(super) fn range_filter(&self, min: f64, max: f64) -> impl Fn([f32; 3]) -> bool + use<> {
        let squares = (min / self.scale).powi(2)..=(max / self.scale).powi(2);
        #[inline(always)]
        move |position| {
            let squared: f64 = position.iter().map(|&axis| f64::from(axis).powi(2)).sum();
            squared > 0.0 && squares.contains(&squared)
        }
    }
}
