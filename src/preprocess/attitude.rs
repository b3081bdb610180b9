//! A measured roll and pitch: taken at once where nothing else is known, and then watched.

use std::f64::consts::PI;

use nalgebra::UnitQuaternion;

use super::{
    ground::{Ground, MAX_TILT},
    sample::SECTORS,
};

/// A ramp or a crest passes in fewer scans.
const SCANS_FOR_A_CHANGE: usize = 30;
/// Metres. A mount that was knocked keeps its height, while a slope ahead passes under or over the
/// wheels.
const SAME_HEIGHT: f64 = 0.1;

#[derive(Default)]
pub struct MeasuredAttitude {
    /// Turns the given axes so that the ground is level.
    pub levelling: UnitQuaternion<f64>,
    /// The widest view of ground that agreed with it.
    confirmation: Option<Ground>,
    /// Other ground, and in how many scans in a row.
    rival: Option<(Ground, usize)>,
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

    /// Takes one scan's ground, and returns whether the levelling has changed. An attitude that
    /// `is_given` yields only to a lasting contradiction.
    pub fn update(&mut self, ground: &Ground, is_given: bool) -> bool {
        let widest = self.confirmation.map_or(0, |known| known.sectors);
        if ground.tilt_after(&self.levelling) <= MAX_TILT {
            self.confirmation =
                self.confirmation.filter(|_| widest > ground.sectors).or(Some(*ground));
            self.rival = None;
            return false;
        }
        let is_alike =
            |(rival, _): &(Ground, usize)| ground.tilt_after(&rival.levelling) <= MAX_TILT;
        let (first, scans) = self.rival.filter(is_alike).unwrap_or((*ground, 0));
        self.rival = Some((first, scans + 1));
        let may_be_a_slope =
            self.confirmation.is_some_and(|known| misses_the_wheels(ground, known.height));
        let is_far_better = !is_given && ground.sectors >= 2 * widest;
        if !is_far_better && (scans + 1 < SCANS_FOR_A_CHANGE || may_be_a_slope) {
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

fn misses_the_wheels(ground: &Ground, height: f64) -> bool {
    (height - ground.height).abs() > SAME_HEIGHT && 4 * ground.sectors < 3 * SECTORS
}
