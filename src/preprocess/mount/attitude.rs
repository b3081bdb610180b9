//! A measured roll and pitch: taken at once where nothing else is known, and then watched.

use std::f64::consts::PI;

use nalgebra::UnitQuaternion;

use super::{
    ground::{Ground, MAX_TILT},
    height::NOISE_M,
};
use crate::preprocess::sample::SECTORS;

/// A measured mount gives way to other ground after so many scans. A jolt passes in fewer.
pub const SCANS_FOR_A_CHANGE: usize = 10;
/// A given tilt gives way only after this much driving. By then the robot is on any slope ahead.
const DRIVE_FOR_A_CHANGE_M: f64 = 10.0;

/// What a scan's ground is weighed against.
#[derive(Clone, Copy)]
pub enum Standing {
    /// Nothing says which way is up, and the scan does not follow the last one.
    Alone,
    /// Nothing says which way is up.
    Following,
    /// The attitude is given. With the metres that the robot has driven so far.
    Given(f64),
}

#[derive(Default)]
pub struct MeasuredAttitude {
    /// Turns the given axes so that the ground is level.
    pub levelling: UnitQuaternion<f64>,
    /// The widest view of ground that agreed with it.
    confirmation: Option<Ground>,
    rival: Option<Rival>,
}

/// Other ground, which some scans in a row have shown.
#[derive(Clone, Copy)]
struct Rival {
    first: Ground,
    scans: usize,
    /// The metres driven before the first.
    metres: f64,
}

impl MeasuredAttitude {
    /// Whether the ground has only ever spoken against it.
    pub fn is_in_doubt(&self) -> bool {
        self.confirmation.is_none() && self.rival.is_some()
    }

    /// Whether `ground` is a gentle slope ahead of a lidar that is declared to be `height` up.
    pub fn is_slope(&self, ground: &Ground, height: f64) -> bool {
        ground.tilt_after(&self.levelling) <= 2.0 * MAX_TILT && misses_the_wheels(ground, height)
    }

    /// Takes one scan's ground, and returns whether the levelling has changed.
    pub fn update(&mut self, ground: &Ground, standing: Standing) -> bool {
        let widest = self.confirmation.map_or(0, |known| known.sectors);
        if ground.tilt_after(&self.levelling) <= MAX_TILT {
            self.confirmation =
                self.confirmation.filter(|_| widest > ground.sectors).or(Some(*ground));
            self.rival = None;
            return false;
        }
        let metres = if let Standing::Given(metres) = standing { metres } else { 0.0 };
        let is_alike = |rival: &Rival| ground.tilt_after(&rival.first.levelling) <= MAX_TILT;
        let mut rival =
            self.rival.filter(is_alike).unwrap_or(Rival { first: *ground, scans: 0, metres });
        rival.scans += 1;
        self.rival = Some(rival);
        let may_be_a_slope =
            self.confirmation.is_some_and(|known| misses_the_wheels(ground, known.height));
        let gives_way = match standing {
            Standing::Alone => true,
            Standing::Following => {
                ground.sectors >= 2 * widest
                    || (rival.scans >= SCANS_FOR_A_CHANGE && !may_be_a_slope)
            }
            Standing::Given(_) => metres - rival.metres >= DRIVE_FOR_A_CHANGE_M && !may_be_a_slope,
        };
        if !gives_way {
            return false;
        }
        // Most lidars are meant to be level, one way up or the other. The rest is the road's tilt.
        let nominal = [0.0, PI].map(|roll| UnitQuaternion::from_euler_angles(roll, 0.0, 0.0));
        let levelling = nominal
            .into_iter()
            .find(|it| ground.tilt_after(it) <= MAX_TILT)
            .unwrap_or(ground.levelling);
        *self = Self { levelling, confirmation: Some(*ground), rival: None };
        true
    }
}

/// A mount that was knocked keeps its height, while a slope ahead passes under or over the wheels.
fn misses_the_wheels(ground: &Ground, height: f64) -> bool {
    (height - ground.height).abs() > NOISE_M && 4 * ground.sectors < 3 * SECTORS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_given_tilt_gives_way_only_after_driving_and_a_guess_at_once() {
        let levelling = UnitQuaternion::from_euler_angles(0.0, 0.5, 0.0);
        let bank = Ground { levelling, height: 1.0, sectors: 8, support: 1.0 };
        let mut given = MeasuredAttitude::default();
        assert!((0..100).all(|_| !given.update(&bank, Standing::Given(3.0))));
        assert_eq!(
            [12.0, 13.5].map(|metres| given.update(&bank, Standing::Given(metres))),
            [false, true]
        );
        let level = Ground { levelling: UnitQuaternion::identity(), ..bank };
        assert_eq!(
            [Standing::Following, Standing::Alone].map(|it| given.update(&level, it)),
            [false, true]
        );
    }
}
