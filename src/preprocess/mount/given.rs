//! What the parameters and tf say about a mount, before anything is measured.

use std::ops::RangeInclusive;

use nalgebra::{Isometry2, UnitQuaternion, Vector2, Vector3};

use super::height::MAX_ERROR_M;
use crate::{
    config::{Lidar, SensorConfig},
    frame::{Body, CloudFrame, Mount, Pose},
};

/// A mount on tf counts as realistic if it puts the lidar at least this far above the vehicle's
/// frame.
const MIN_REAL_LIFT_M: f64 = 0.2;
/// With a realistic mount, the vehicle's frame is at most this far above the ground: the height of
/// a lorry's axle.
const MAX_BASE_HEIGHT_M: f64 = 0.6;

/// The given parts of a mount. If `ground_frame` is named, only tf counts. Otherwise a declared
/// parameter takes precedence over tf.
pub struct Given {
    /// The pose of the cloud's frame in the vehicle's frame. That vehicle frame may be above the
    /// ground.
    mount: Pose,
    /// The height of the vehicle's frame above the ground in metres, or `None` if it must be
    /// measured.
    pub base_height: Option<f64>,
    /// Whether anything says which way is up.
    pub is_upright: bool,
    /// Whether a measured roll or pitch may be applied.
    pub is_tilt_open: bool,
    pub cloud_frame: CloudFrame,
    declared: SensorConfig,
    from_tf: Option<Pose>,
}

impl Given {
    /// With `ignores_place`, the declared x, y and height are ignored, because they describe the
    /// lidar and not the cloud's frame.
    pub fn new(
        lidar: Lidar,
        cloud_frame: CloudFrame,
        tf: Option<&Mount>,
        ignores_place: bool,
    ) -> Self {
        let is_named = lidar.config.ground_frame.name().is_some();
        let declared = if is_named || cloud_frame == CloudFrame::World {
            SensorConfig::default()
        } else if ignores_place {
            SensorConfig { x: None, y: None, height: None, ..lidar.sensor.clone() }
        } else {
            lidar.sensor.clone()
        };
        let from_tf = tf.map(|mount| mount.pose);
        let Pose { rotation, translation: at } = from_tf.unwrap_or_default();
        let z = if declared.height.is_some() { 0.0 } else { at.z };
        let place = [declared.x.unwrap_or(at.x), declared.y.unwrap_or(at.y), z];
        Self {
            mount: Pose::from_parts(place.into(), with_declared_angles(rotation, &declared)),
            base_height: if is_named { Some(0.0) } else { declared.height },
            is_upright: tf.is_some()
                || cloud_frame != CloudFrame::Lidar
                || declared.roll.or(declared.pitch).is_some(),
            is_tilt_open: !is_named && declared.roll.and(declared.pitch).is_none(),
            cloud_frame,
            declared,
            from_tf,
        }
    }

    /// The transform from the cloud's frame to the *survey frame*, in which the ground is searched
    /// for. The survey frame has the vehicle's axes. Its origin is the cloud's origin, or the
    /// vehicle's origin if the cloud is in a world frame.
    pub fn to_survey_frame(&self) -> Pose {
        match self.cloud_frame {
            CloudFrame::World => self.mount,
            _ => Pose::from_parts(Default::default(), self.mount.rotation),
        }
    }

    /// The position of the survey frame's origin in the vehicle's frame.
    pub fn survey_origin(&self) -> Vector3<f64> {
        self.mount.translation.vector - self.to_survey_frame().translation.vector
    }

    /// The plausible heights of the vehicle's frame above the ground, or `None` if tf has no
    /// realistic mount.
    pub fn likely_base_heights(&self) -> Option<RangeInclusive<f64>> {
        let is_real = self.from_tf.is_some() && self.survey_origin().z >= MIN_REAL_LIFT_M;
        is_real.then_some(-MAX_ERROR_M..=MAX_BASE_HEIGHT_M)
    }

    /// The complete mount: the given mount with the measured `levelling` and `base_height` applied.
    pub fn mount(&self, levelling: &UnitQuaternion<f64>, base_height: f64) -> Pose {
        let mut mount = self.to_survey_frame();
        if *levelling != UnitQuaternion::identity() {
            mount = levelling * mount;
            mount.rotation = with_declared_angles(mount.rotation, &self.declared);
        }
        mount.translation.vector += self.survey_origin() + Vector3::z() * base_height;
        mount
    }

    /// The rotation from the cloud's true frame to the frame that tf has for the cloud. The lidar's
    /// position and heading in the world come from tf, but its roll and pitch come from `mount`.
    pub fn correction(&self, mount: &Pose) -> Pose {
        let Some(tf) = self.from_tf.filter(|_| self.cloud_frame != CloudFrame::World) else {
            return Pose::identity();
        };
        let heading = self.declared.yaw.map_or(0.0, |yaw| tf.rotation.euler_angles().2 - yaw);
        let true_rotation = UnitQuaternion::from_euler_angles(0.0, 0.0, heading) * mount.rotation;
        Pose::from_parts(Default::default(), tf.rotation.inverse() * true_rotation)
    }

    /// The box of the parameter `body`, with the transform to its frame.
    pub fn body(&self, lidar: Lidar) -> Option<Body> {
        let bounds = lidar.config.body?.map(|metres| metres as f32);
        Some(Body { bounds, from_vehicle: self.to_body_frame(lidar) })
    }

    /// The transform from the vehicle's frame to the frame in which `body` is given.
    ///
    /// If `ground_frame` is named, or the cloud is in a world frame, the two frames are the same.
    /// Otherwise the body's frame is the one in which the cloud's frame is at `sensor.x`,
    /// `sensor.y` and `sensor.yaw`. Each of the three is 0 unless it is declared, whatever tf says.
    pub fn to_body_frame(&self, lidar: Lidar) -> Isometry2<f32> {
        if lidar.config.ground_frame.name().is_some() || self.cloud_frame == CloudFrame::World {
            return Isometry2::identity();
        }
        let [x, y, yaw] =
            [self.declared.x, self.declared.y, self.declared.yaw].map(Option::unwrap_or_default);
        let in_use = Isometry2::new(
            self.mount.translation.vector.xy(),
            self.mount.rotation.euler_angles().2,
        );
        (Isometry2::new(Vector2::new(x, y), yaw) * in_use.inverse()).cast()
    }
}

fn with_declared_angles(
    rotation: UnitQuaternion<f64>,
    sensor: &SensorConfig,
) -> UnitQuaternion<f64> {
    if sensor.roll.or(sensor.pitch).or(sensor.yaw).is_none() {
        return rotation;
    }
    let (roll, pitch, yaw) = rotation.euler_angles();
    let [roll, pitch, yaw] =
        [sensor.roll.unwrap_or(roll), sensor.pitch.unwrap_or(pitch), sensor.yaw.unwrap_or(yaw)];
    UnitQuaternion::from_euler_angles(roll, pitch, yaw)
}
