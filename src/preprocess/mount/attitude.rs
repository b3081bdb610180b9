//! The lidar's measured roll and pitch. If nothing else is known, the first measurement is used at
//! once. Later scans can confirm or replace it.

use std::f64::consts::PI;

use nalgebra::UnitQuaternion;

use super::{
    ground::{Ground, MAX_TILT},
    height::NOISE_M,
};
use crate::preprocess::sample::SECTORS;

/// A measured mount is replaced after this many consecutive scans show a different ground. A jolt
/// lasts for fewer scans.
pub const SCANS_FOR_A_CHANGE: usize = 10;
/// A given tilt is replaced only after the ground has contradicted it over this distance. By then,
/// the robot has reached any slope that was ahead of it.
const DRIVE_FOR_A_CHANGE_M: f64 = 10.0;

/// What is known about the attitude before a scan's ground is measured.
#[derive(Clone, Copy)]
pub enum Prior {
    /// No attitude is given, and the motion since the last scan is unknown.
    Alone,
    /// No attitude is given, but the motion since the last scan is known.
    Following,
    /// The attitude is given. The value is the distance that the robot has driven so far, in
    /// metres.
    Given(f64),
}

#[derive(Default)]
pub struct MeasuredAttitude {
    /// The rotation, applied after the given mount, that makes the ground level.
    pub levelling: UnitQuaternion<f64>,
    /// Of all ground planes that agreed with `levelling`, the one that was seen in the most
    /// sectors.
    confirmation: Option<Ground>,
    rival: Option<Rival>,
}

/// A ground plane that contradicts the levelling, and that consecutive scans have shown.
#[derive(Clone, Copy)]
struct Rival {
    first: Ground,
    scans: usize,
    /// The distance that had been driven when `first` was seen, in metres.
    metres: f64,
}

impl MeasuredAttitude {
    /// Whether some scan has contradicted the levelling, and no scan has confirmed it.
    pub fn is_in_doubt(&self) -> bool {
        self.confirmation.is_none() && self.rival.is_some()
    }

    /// Whether `ground` is a gentle slope near a lidar whose declared height is `height`.
    pub fn is_slope(&self, ground: &Ground, height: f64) -> bool {
        ground.tilt_after(&self.levelling) <= 2.0 * MAX_TILT && is_nearby_slope(ground, height)
    }

    /// Updates the attitude with one scan's ground. Returns whether the levelling has changed.
    pub fn update(&mut self, ground: &Ground, prior: Prior) -> bool {
        let widest = self.confirmation.map_or(0, |known| known.sectors);
        if ground.tilt_after(&self.levelling) <= MAX_TILT {
            self.confirmation =
                self.confirmation.filter(|_| widest > ground.sectors).or(Some(*ground));
            self.rival = None;
            return false;
        }
        let metres = if let Prior::Given(metres) = prior { metres } else { 0.0 };
        let is_alike = |rival: &Rival| ground.tilt_after(&rival.first.levelling) <= MAX_TILT;
        let mut rival =
            self.rival.filter(is_alike).unwrap_or(Rival { first: *ground, scans: 0, metres });
        rival.scans += 1;
        self.rival = Some(rival);
        let may_be_a_slope =
            self.confirmation.is_some_and(|known| is_nearby_slope(ground, known.height));
        let is_replaced = match prior {
            Prior::Alone => true,
            Prior::Following => {
                ground.sectors >= 2 * widest
                    || (rival.scans >= SCANS_FOR_A_CHANGE && !may_be_a_slope)
            }
            Prior::Given(_) => metres - rival.metres >= DRIVE_FOR_A_CHANGE_M && !may_be_a_slope,
        };
        if !is_replaced {
            return false;
        }
        // Most lidars are mounted level, either upright or upside down. A small remaining tilt is
        // that of the road.
        let nominal = [0.0, PI].map(|roll| UnitQuaternion::from_euler_angles(roll, 0.0, 0.0));
        let levelling = nominal
            .into_iter()
            .find(|it| ground.tilt_after(it) <= MAX_TILT)
            .unwrap_or(ground.levelling);
        *self = Self { levelling, confirmation: Some(*ground), rival: None };
        true
    }
}

/// Whether `ground` is a nearby slope, and not the surface under the wheels. If the mount was
/// knocked, the lidar's height above the ground stays the same. The plane of a slope passes above
/// or below the wheels, and is not seen all around.
fn is_nearby_slope(ground: &Ground, height: f64) -> bool {
    (height - ground.height).abs() > NOISE_M && 4 * ground.sectors < 3 * SECTORS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_given_tilt_is_replaced_only_after_driving_and_a_guess_at_once() {
        let levelling = UnitQuaternion::from_euler_angles(0.0, 0.5, 0.0);
        let bank = Ground { levelling, height: 1.0, sectors: 8, support: 1.0 };
        let mut given = MeasuredAttitude::default();
        assert!((0..100).all(|_| !given.update(&bank, Prior::Given(3.0))));
        assert_eq!(
            [12.0, 13.5].map(|metres| given.update(&bank, Prior::Given(metres))),
            [false, true]
        );
        let level = Ground { levelling: UnitQuaternion::identity(), ..bank };
        assert_eq!(
            [Prior::Following, Prior::Alone].map(|it| given.update(&level, it)),
            [false, true]
        );
    }
}
