//! Finds sparse returns that recur in one place from scan to scan, as the returns from a chain do.
//!
//! In thick snow, some flakes also appear where other flakes just were. So the test has a constant
//! false alarm rate (CFAR): the denser the noise around a place, the more scans must have hit it.

use std::collections::VecDeque;

use nalgebra::{Point3, Vector3};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// Two returns are in the same place if they are within about this distance along each axis.
const PLACE_SIZE_M: f64 = 0.05;
/// The density of the noise is measured over a cube of this size.
const SURROUNDINGS_SIZE_M: f64 = 0.5;
/// Flakes are seen only along the rings. There they are this many times denser than the mean over
/// the cube.
const CONCENTRATION: f64 = 2.0;
/// This is one second for a lidar that runs at 10 Hz.
const REMEMBERED_SCANS: usize = 10;
/// The mean number of flakes in a scan that may be mistaken for real obstacles.
const FALSE_ALARMS_PER_SCAN: f64 = 0.02;

type Cell = [i32; 3];

/// The sparse returns of one scan.
#[derive(Default, Clone)]
struct Sighting {
    /// The eight cells of `PLACE_SIZE_M` that are nearest to each return.
    places: FxHashSet<Cell>,
    /// The number of returns in each cube of `SURROUNDINGS_SIZE_M`.
    counts: FxHashMap<Cell, u32>,
}

/// The sparse returns of one lidar's latest scans.
#[derive(Default, Clone)]
pub struct Recurrence {
    sightings: VecDeque<Sighting>,
}

/// The cell coordinates wrap around, but only over a much longer distance than one second's drive.
fn cell_of(place: Point3<f64>, size: f64) -> Cell {
    [place.x, place.y, place.z].map(|metres| (metres / size).floor() as i64 as i32)
}

impl Recurrence {
    /// For each of a scan's sparse returns, whether it recurs. The positions must be in a frame
    /// that is fixed in the world.
    pub fn test(&self, returns: &[Point3<f64>]) -> Vec<bool> {
        let max_chance = FALSE_ALARMS_PER_SCAN / returns.len() as f64;
        returns.par_iter().map(|&place| self.chance_of_hits(place) < max_chance).collect()
    }

    pub fn remember(&mut self, returns: &[Point3<f64>]) {
        if self.sightings.len() == REMEMBERED_SCANS {
            self.sightings.pop_front();
        }
        self.sightings.push_back(Sighting::of(returns));
    }

    /// The probability that noise alone would hit a place in at least as many of the remembered
    /// scans as did hit it.
    fn chance_of_hits(&self, place: Point3<f64>) -> f64 {
        let cell = cell_of(place, PLACE_SIZE_M);
        let hits = self.sightings.iter().filter(|it| it.places.contains(&cell)).count();
        if hits == 0 {
            return 1.0;
        }
        let surroundings = cell_of(place, SURROUNDINGS_SIZE_M);
        let around: u32 = self.sightings.iter().filter_map(|it| it.counts.get(&surroundings)).sum();
        // The hits themselves do not count as noise. One return is added so that the estimated
        // density is never 0.
        let others = f64::from(around.saturating_sub(hits as u32) + 1);
        let share_of_volume = (2.0 * PLACE_SIZE_M / SURROUNDINGS_SIZE_M).powi(3);
        let expected = CONCENTRATION * share_of_volume * others / self.sightings.len() as f64;
        binomial_tail(self.sightings.len(), hits, 1.0 - (-expected).exp())
    }
}

impl Sighting {
    fn of(returns: &[Point3<f64>]) -> Self {
        let mut sighting = Self::default();
        sighting.places.reserve(8 * returns.len());
        for &place in returns {
            *sighting.counts.entry(cell_of(place, SURROUNDINGS_SIZE_M)).or_default() += 1;
            let [x, y, z] = cell_of(place - Vector3::repeat(PLACE_SIZE_M / 2.0), PLACE_SIZE_M);
            for corner in 0..8 {
                let [dx, dy, dz] = [corner & 1, corner >> 1 & 1, corner >> 2];
                sighting.places.insert([
                    x.wrapping_add(dx),
                    y.wrapping_add(dy),
                    z.wrapping_add(dz),
                ]);
            }
        }
        sighting
    }
}

/// The probability of at least `successes` in `trials`, if each succeeds with `chance`.
fn binomial_tail(trials: usize, successes: usize, chance: f64) -> f64 {
    let exactly = |count: usize| {
        let ways: f64 = (0..count).map(|at| (trials - at) as f64 / (at + 1) as f64).product();
        ways * chance.powi(count as i32) * (1.0 - chance).powi((trials - count) as i32)
    };
    (successes..=trials).map(exactly).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binomial_tail_matches_known_values() {
        assert!((binomial_tail(10, 8, 0.5) - 56.0 / 1024.0).abs() < 1e-12);
        assert!((binomial_tail(3, 0, 0.2) - 1.0).abs() < 1e-12);
    }

    #[test]
    fn in_clear_air_a_second_return_recurs_only_in_the_same_place() {
        let (mut recurrence, link) = (Recurrence::default(), Point3::new(5e5, -4e6, 0.8));
        assert_eq!(recurrence.test(&[link]), [false]);
        recurrence.remember(&[link]);
        assert_eq!(recurrence.test(&[link + Vector3::repeat(0.02)]), [true]);
        assert_eq!(recurrence.test(&[link + Vector3::x() * 0.2]), [false]);
    }
}
