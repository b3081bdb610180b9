//! The measured height of the mount. It is a constant of the robot, so a nearby floor at another
//! level must not change it.

use super::ground::Ground;
use crate::preprocess::sample::SECTORS;

/// A ground whose height differs from the height in use by more than this contradicts that height.
pub const MAX_ERROR_M: f64 = 0.25;
/// A smaller difference in height than this is only the unevenness of the road.
pub const NOISE_M: f64 = 0.1;
/// This many consecutive stretches of driving must agree on a new height.
const SETTLING_STRETCHES: usize = 4;

#[derive(Default)]
pub struct MeasuredHeight {
    /// The height in metres, and the number of sectors in which its ground was seen.
    adopted: Option<(f64, usize)>,
    /// The recent heights from driving that agree with each other, but not with the adopted height.
    driven: Vec<f64>,
    /// The number of consecutive scans whose ground has contradicted the adopted height.
    misfits: usize,
}

impl MeasuredHeight {
    pub fn metres(&self) -> Option<f64> {
        self.adopted.map(|(metres, _)| metres)
    }

    /// Updates the height with one scan's level ground. The height is replaced if the scan has a
    /// much better view of the ground, or after `max_misfits` consecutive scans that contradict it.
    pub fn update(&mut self, ground: &Ground, max_misfits: usize) {
        let Some((metres, sectors)) = self.adopted else {
            return self.adopt(ground.height, ground.sectors);
        };
        let is_better_view = 2 * ground.sectors >= 3 * sectors;
        // A lower floor is often more visible than the robot's own floor, for example from a
        // walkway.
        let is_lower_floor = ground.height > metres + MAX_ERROR_M;
        let fits = (ground.height - metres).abs() <= MAX_ERROR_M;
        self.misfits = if fits { 0 } else { self.misfits.saturating_add(1) };
        if (is_better_view && !is_lower_floor) || self.misfits >= max_misfits {
            self.adopt(ground.height, ground.sectors);
        }
    }

    /// Updates the height with a measurement above ground that the robot has driven on.
    pub fn settle(&mut self, driven: f64) {
        if self.metres().is_some_and(|metres| (driven - metres).abs() <= NOISE_M) {
            return self.driven.clear();
        }
        self.driven.retain(|earlier| (earlier - driven).abs() <= NOISE_M);
        self.driven.push(driven);
        if self.driven.len() == SETTLING_STRETCHES {
            self.driven.sort_by(f64::total_cmp);
            // This counts as seen in all sectors, so that no better view of a plane replaces it.
            self.adopt(self.driven[SETTLING_STRETCHES / 2], SECTORS);
        }
    }

    fn adopt(&mut self, metres: f64, sectors: usize) {
        *self = Self { adopted: Some((metres, sectors.max(1))), ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ground(height: f64, sectors: usize) -> Ground {
        Ground { levelling: Default::default(), height, sectors, support: 1.0 }
    }

    #[test]
    fn a_lower_floor_is_taken_only_from_a_scan_that_stands_alone_or_by_driving_on_it() {
        let mut height = MeasuredHeight::default();
        height.update(&ground(0.8, 6), usize::MAX);
        height.update(&ground(1.8, 24), usize::MAX);
        let after_driving = [1.8, 1.81, 1.79, 1.8].map(|driven| {
            height.settle(driven);
            height.metres().unwrap()
        });
        assert_eq!(after_driving, [0.8, 0.8, 0.8, 1.8]);
        height.update(&ground(2.5, 6), 1);
        assert_eq!(height.metres(), Some(2.5));
    }
}
