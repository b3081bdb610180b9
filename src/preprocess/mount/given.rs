//! What the parameters and tf say of a mount, before anything is measured.

use std::ops::RangeInclusive;

use nalgebra::{Isometry2, UnitQuaternion, Vector2, Vector3};

use super::height::MAX_ERROR_M;
use crate::{
    config::{Lidar, SensorConfig},
    frame::{Body, CloudFrame, Mount, Pose},
};

/// Where tf puts the lidar at least this far over the vehicle's frame, the mount is a real one.
const MIN_REAL_LIFT_M: f64 = 0.2;
/// That frame is then no higher than the axle of a lorry.
const MAX_BASE_HEIGHT_M: f64 = 0.6;

/// A named `ground_frame` decides alone. Otherwise a declared value wins over tf's.
pub struct Given {
    /// Of the cloud's frame, in a vehicle's frame that may be off the ground.
    mount: Pose,
    /// How high that vehicle's frame is, unless that is to be measured.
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
    /// With `ignores_place`, the declared x, y and height are not those of the cloud's frame.
    pub fn new(
        lidar: Lidar,
        cloud_frame: CloudFrame,
        tf: Option<&Mount>,
        ignores_place: bool,
    ) -> Self {
        let is_named = lidar.config.ground_frame.name().is_some();
        let declared = match is_named || cloud_frame == CloudFrame::World {
            true => SensorConfig::default(),
            false if ignores_place => {
                SensorConfig { x: None, y: None, height: None, ..lidar.sensor.clone() }
            }
            false => lidar.sensor.clone(),
        };
        let from_tf = tf.map(|mount| mount.pose);
        let Pose { rotation, translation: at } = from_tf.unwrap_or_default();
        let z = if declared.height.is_some() { 0.0 } else { at.z };
        let place = [declared.x.unwrap_or(at.x), declared.y.unwrap_or(at.y), z];
        Self {
            mount: Pose::from_parts(place.into(), with_declared_angles(rotation, &declared)),
            base_height: declared.height.or(is_named.then_some(0.0)),
            is_upright: tf.is_some()
                || cloud_frame != CloudFrame::Lidar
                || declared.roll.or(declared.pitch).is_some(),
            is_tilt_open: !is_named && declared.roll.and(declared.pitch).is_none(),
            cloud_frame,
            declared,
            from_tf,
        }
    }

    /// To the axes in which the ground is looked for: the vehicle's, around the lidar if that is
    /// the cloud's origin, and else around the vehicle's origin.
    pub fn to_survey_frame(&self) -> Pose {
        match self.cloud_frame {
            CloudFrame::World => self.mount,
            _ => Pose::from_parts(Default::default(), self.mount.rotation),
        }
    }

    /// The place of the survey frame's origin in the vehicle's frame.
    pub fn survey_origin(&self) -> Vector3<f64> {
        self.mount.translation.vector - self.to_survey_frame().translation.vector
    }

    /// The heights that the vehicle's frame may have, unless nothing says.
    pub fn likely_base_heights(&self) -> Option<RangeInclusive<f64>> {
        let is_real = self.from_tf.is_some() && self.survey_origin().z >= MIN_REAL_LIFT_M;
        is_real.then_some(-MAX_ERROR_M..=MAX_BASE_HEIGHT_M)
    }

    /// With what was measured.
    pub fn mount(&self, levelling: &UnitQuaternion<f64>, base_height: f64) -> Pose {
        let mut mount = self.to_survey_frame();
        if *levelling != UnitQuaternion::identity() {
            mount = levelling * mount;
            mount.rotation = with_declared_angles(mount.rotation, &self.declared);
        }
        mount.translation.vector += self.survey_origin() + Vector3::z() * base_height;
        mount
    }

    /// From the cloud's true frame to the one that tf has for it. Tf places and heads the lidar in
    /// the world, but its roll and pitch give way to those in `mount`.
    pub fn correction(&self, mount: &Pose) -> Pose {
        let Some(tf) = self.from_tf.filter(|_| self.cloud_frame != CloudFrame::World) else {
            return Pose::identity();
        };
        let heading = self.declared.yaw.map_or(0.0, |yaw| tf.rotation.euler_angles().2 - yaw);
        let true_rotation = UnitQuaternion::from_euler_angles(0.0, 0.0, heading) * mount.rotation;
        Pose::from_parts(Default::default(), tf.rotation.inverse() * true_rotation)
    }

    /// Unless `ground_frame` is named, `body` is around the lidar as `sensor.*` alone places it.
    pub fn body(&self, lidar: Lidar) -> Option<Body> {
        let bounds = lidar.config.body?.map(|metres| metres as f32);
        Some(Body { bounds, from_vehicle: self.to_body_frame(lidar) })
    }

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
