//! Converts a cloud's axes and unit to metres in the vehicle's frame.

use nalgebra::{Matrix3, Point3, Vector3};

use crate::frame::{Point, Pose};

/// Where a lidar sits on its vehicle, and the unit of its clouds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Extrinsics {
    /// The pose of the cloud's frame in the vehicle's frame, whose origin is on the ground.
    pub mount: Pose,
    /// Metres in one unit of the cloud.
    pub scale: f64,
    /// Where the rays start, in the vehicle's frame. It is `None` if they start at the origin of
    /// the cloud's frame.
    pub lidar: Option<[f64; 3]>,
}

impl Extrinsics {
    /// Where the rays start, in the vehicle's frame.
    pub fn origin(&self) -> [f32; 3] {
        self.lidar.map_or(self.mount.translation.vector, Vector3::from).cast().into()
    }

    pub(crate) fn to_vehicle_frame(self) -> impl Fn([f32; 3]) -> Point + use<> {
        let (rotate, shift) = (self.to_vehicle_axes(), self.mount.translation);
        #[inline(always)]
        move |position| {
            let [x, y, z] = rotate(position);
            let (x, y, z) = (x + shift.x as f32, y + shift.y as f32, f64::from(z) + shift.z);
            Point { x, y, z, ..Point::default() }
        }
    }

    /// Returns a function that rotates and scales a position. The points of a level lidar in metres
    /// stay the same, bit for bit.
    pub(super) fn to_vehicle_axes(self) -> impl Fn([f32; 3]) -> [f32; 3] {
        let matrix = self.mount.rotation.to_rotation_matrix().matrix() * self.scale;
        let is_identity = matrix == Matrix3::identity();
        #[inline(always)]
        move |position| {
            if is_identity {
                position
            } else {
                (matrix * Vector3::from(position).cast::<f64>()).cast::<f32>().into()
            }
        }
    }

    /// Returns a function that gives a position's squared distance from the lidar, in square
    /// metres.
    pub(super) fn squared_range(&self) -> impl Fn([f32; 3]) -> f64 + use<> {
        let in_cloud = |lidar| self.mount.inverse_transform_point(&Point3::from(lidar)).coords;
        let (lidar, scale) = (self.lidar.map(in_cloud).unwrap_or_default(), self.scale);
        #[inline(always)]
        move |position| (Vector3::from(position).cast::<f64>() * scale - lidar).norm_squared()
    }
}

/// A mount's roll, pitch and yaw as they are shown to the user, rounded to a milliradian.
pub fn rounded_angles(mount: &Pose) -> [f64; 3] {
    let angles: [f64; 3] = mount.rotation.euler_angles().into();
    // Adding 0 turns a rounded -0 into 0.
    angles.map(|radians| (radians * 1e3).round() / 1e3 + 0.0)
}
