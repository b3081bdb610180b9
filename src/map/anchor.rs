//! The map's own frame. It is the odometry's, but goes on smoothly where that jumps.

use nalgebra::{Isometry2, UnitQuaternion, Vector3};

use crate::frame::{Pose, scaled};

/// Metres and radians by which a pose may differ from the expected one, unquestioned.
const USUAL_SURPRISE: [f64; 2] = [0.2, 0.08];
/// No vehicle could make a surprise that is so many times as large.
const IMPOSSIBLE: f64 = 2.5;
/// Metres, or radians, a second in each second.
const MAX_ACCELERATION: f64 = 4.0;
/// Metres a second, for a vehicle whose speed is not known yet.
const MAX_SPEED: f64 = 60.0;
/// An odometry that seems to jump more often in a row is right.
const MAX_JUMPS: u32 = 2;
/// A scan agrees with the map if at least this share of what stands in it is marked there.
const MIN_AGREEMENT: f32 = 0.1;
/// Radians. A frame that is tilted more against the vehicle is a tilted lidar's.
const MAX_TILT: f64 = 0.35;

/// What became of the map's frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Smooth,
    /// The odometry jumped, and the map stayed.
    Jumped,
    /// The odometry jumped, and the map fits nowhere.
    Lost,
}

/// It is made at the first pose.
pub struct Anchor {
    pub map_from_odom: Pose,
    /// The vehicle's in the map's frame.
    pub pose: Pose,
    /// Its last step, and the seconds that took.
    velocity: Option<(Pose, f64)>,
    jumps: u32,
    is_released: bool,
}

/// Seen from above.
pub fn planar(pose: &Pose) -> Isometry2<f64> {
    let ahead = pose.rotation * Vector3::x();
    Isometry2::new(pose.translation.vector.xy(), ahead.y.atan2(ahead.x))
}

fn tilt(pose: &Pose) -> f64 {
    (pose.rotation * Vector3::z()).z.clamp(-1.0, 1.0).acos()
}

impl Anchor {
    pub fn new(odometry: &Pose) -> Self {
        let levelling: UnitQuaternion<f64> = if tilt(odometry) > MAX_TILT {
            odometry.rotation.inverse()
        } else {
            Default::default()
        };
        let map_from_odom = Pose::from_parts(Default::default(), levelling);
        Self {
            map_from_odom,
            pose: map_from_odom * odometry,
            velocity: None,
            jumps: 0,
            is_released: false,
        }
    }

    /// The next pose begins a new drive.
    pub fn release(&mut self) {
        self.is_released = true;
    }

    /// `agreement` says how well the scan fits the map from a pose, if it shows enough to tell.
    pub fn update(
        &mut self,
        odometry: &Pose,
        seconds: f64,
        agreement: impl Fn(&Pose) -> Option<f32>,
    ) -> Step {
        if self.is_released {
            *self = Self::new(odometry);
        }
        let reported = self.map_from_odom * odometry;
        let expected = self
            .velocity
            .map_or(self.pose, |(step, took)| self.pose * scaled(&step, seconds / took));
        let surprise = planar(&expected).inv_mul(&planar(&reported));
        let leeway = match self.velocity {
            Some(_) => MAX_ACCELERATION * seconds * seconds / 2.0,
            None => MAX_SPEED * seconds,
        };
        let [metres, radians] = USUAL_SURPRISE.map(|usual| usual + leeway);
        let size = (surprise.translation.vector.norm() / metres)
            .max(surprise.rotation.angle().abs() / radians);
        let step = match size > 1.0 && self.jumps < MAX_JUMPS {
            true => judge(agreement(&reported), agreement(&expected), size > IMPOSSIBLE),
            false => Step::Smooth,
        };
        if step == Step::Lost || tilt(&reported) > 2.0 * MAX_TILT {
            *self = Self::new(odometry);
            return Step::Lost;
        } else if step == Step::Jumped {
            (self.map_from_odom, self.pose) = (expected * odometry.inverse(), expected);
            self.map_from_odom.rotation.renormalize();
            self.jumps += 1;
        } else {
            self.velocity =
                (seconds > 0.0).then(|| (self.pose.inv_mul(&reported), seconds)).or(self.velocity);
            (self.pose, self.jumps) = (reported, 0);
        }
        step
    }
}

fn judge(reported: Option<f32>, expected: Option<f32>, is_impossible: bool) -> Step {
    match reported.zip(expected) {
        Some((reported, expected)) if expected > 1.5 * reported + MIN_AGREEMENT => Step::Jumped,
        _ if !is_impossible => Step::Smooth,
        Some((reported, expected)) if reported.max(expected) < MIN_AGREEMENT => Step::Lost,
        Some((reported, expected)) if expected < 0.9 * reported => Step::Smooth,
        _ => Step::Jumped,
    }
}
