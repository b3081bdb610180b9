//! A measured height. It is one constant of the robot, so other ground does not change it.

use super::ground::Ground;
use crate::preprocess::sample::SECTORS;

/// Ground this far from the height in use does not fit it.
pub const MAX_ERROR_M: f64 = 0.25;
/// Less than this is the road's own unevenness.
pub const NOISE_M: f64 = 0.1;
/// So many stretches of driving in a row must agree on another height.
const SETTLING_STRETCHES: usize = 4;

#[derive(Default)]
pub struct MeasuredHeight {
    /// The height in metres, and the number of sectors in which its ground was seen.
    adopted: Option<(f64, usize)>,
    /// What driving has shown, for as long as that has differed from it.
    driven: Vec<f64>,
    /// The scans in a row whose only ground has not fitted it.
    misfits: usize,
}

impl MeasuredHeight {
    pub fn metres(&self) -> Option<f64> {
        self.adopted.map(|(metres, _)| metres)
    }

    /// Takes one scan's level ground. It gives way after `max_misfits` scans in a row that do not
    /// fit it.
    pub fn update(&mut self, ground: &Ground, max_misfits: usize) {
        let Some((metres, sectors)) = self.adopted else {
            return self.adopt(ground.height, ground.sectors);
        };
        let is_better_view = 2 * ground.sectors >= 3 * sectors;
        // A lower floor is often in better view than the robot's own, as from a walkway.
        let is_lower_floor = ground.height > metres + MAX_ERROR_M;
        let fits = (ground.height - metres).abs() <= MAX_ERROR_M;
        self.misfits = if fits { 0 } else { self.misfits.saturating_add(1) };
        if (is_better_view && !is_lower_floor) || self.misfits >= max_misfits {
            self.adopt(ground.height, ground.sectors);
        }
    }

    /// Takes the height over ground that the robot has driven on.
    pub fn settle(&mut self, driven: f64) {
        if self.metres().is_some_and(|metres| (driven - metres).abs() <= NOISE_M) {
            return self.driven.clear();
        }
        self.driven.retain(|earlier| (earlier - driven).abs() <= NOISE_M);
        self.driven.push(driven);
        if self.driven.len() == SETTLING_STRETCHES {
            self.driven.sort_by(f64::total_cmp);
            // No view of a plane is better than this.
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
