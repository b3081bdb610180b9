//! A voxel grid that keeps the mean of each voxel's points, and their votes for its class.

use nalgebra::Vector3;
use rustc_hash::FxHashMap;

/// The number of classes for which a voxel keeps votes. Few voxels ever see more classes.
const CANDIDATES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key([i32; 3]);

impl Key {
    pub fn of(place: &Vector3<f64>, size: f64) -> Self {
        Self(place.map(|metres| (metres / size).floor() as i32).into())
    }

    /// Returns this cell and its eight horizontal neighbours.
    pub fn with_neighbours(self) -> impl Iterator<Item = Self> {
        let [x, y, z] = self.0;
        (0..9).map(move |at| Self([x.wrapping_add(at % 3 - 1), y.wrapping_add(at / 3 - 1), z]))
    }

    fn corner(self, size: f64) -> Vector3<f64> {
        Vector3::from(self.0).cast() * size
    }
}

/// The data that one point adds to its voxel.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub intensity: f32,
    pub class: u8,
    /// The time since the first scan.
    pub seconds: f32,
}

#[derive(Clone, Copy)]
pub struct Voxel {
    /// The mean x, y, z and intensity of the points. The position is in metres from the corner.
    mean: [f32; 4],
    points: u32,
    classes: [u8; CANDIDATES],
    votes: [u16; CANDIDATES],
    /// The times of the first and the last sighting, in seconds.
    seen: [f32; 2],
}

impl Voxel {
    pub fn place(&self, key: Key, size: f64) -> Vector3<f64> {
        let [x, y, z, _] = self.mean;
        key.corner(size) + Vector3::new(x, y, z).cast()
    }

    pub fn intensity(&self) -> f32 {
        self.mean[3]
    }

    pub fn class(&self) -> u8 {
        let best = (0..CANDIDATES).max_by_key(|&slot| self.votes[slot]).unwrap_or(0);
        self.classes[best]
    }

    pub fn stay_seconds(&self) -> f32 {
        self.seen[1] - self.seen[0]
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        self.points = self.points.saturating_add(other.points);
        let share = other.points as f32 / self.points as f32;
        for (mean, theirs) in self.mean.iter_mut().zip(other.mean) {
            *mean += share * (theirs - *mean);
        }
        self.seen = [self.seen[0].min(other.seen[0]), self.seen[1].max(other.seen[1])];
        for (class, votes) in other.classes.into_iter().zip(other.votes) {
            if votes > 0 {
                self.vote(class, votes);
            }
        }
    }

    /// Counts votes with the Space-Saving algorithm: a new class takes over the slot with the
    /// fewest votes, and inherits them.
    fn vote(&mut self, class: u8, votes: u16) {
        let own = self.classes.iter().position(|&known| known == class);
        let slot = own.or((0..CANDIDATES).min_by_key(|&slot| self.votes[slot])).unwrap_or(0);
        self.classes[slot] = class;
        self.votes[slot] = self.votes[slot].saturating_add(votes);
        if self.votes[slot] == u16::MAX {
            self.votes = self.votes.map(|votes| votes / 2);
        }
    }
}

#[derive(Default)]
pub struct Voxels(FxHashMap<Key, Voxel>);

impl Voxels {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &Voxel)> + Clone {
        self.0.iter().map(|(&key, voxel)| (key, voxel))
    }

    #[inline(always)]
    pub fn add(&mut self, place: &Vector3<f64>, size: f64, sighting: Sighting) {
        let key = Key::of(place, size);
        let offset = (place - key.corner(size)).cast::<f32>();
        let voxel = Voxel {
            mean: [offset.x, offset.y, offset.z, sighting.intensity],
            points: 1,
            classes: [sighting.class; CANDIDATES],
            votes: [1, 0, 0, 0],
            seen: [sighting.seconds; 2],
        };
        self.insert(key, voxel);
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, voxel)| self.insert(key, voxel));
    }

    #[inline(always)]
    fn insert(&mut self, key: Key, voxel: Voxel) {
        self.0.entry(key).and_modify(|known| known.merge(&voxel)).or_insert(voxel);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn voxel_of(classes: impl IntoIterator<Item = u8>) -> Voxels {
        let mut voxels = Voxels::default();
        for (class, number) in classes.into_iter().zip(0u32..) {
            let place = Vector3::new(if number % 2 == 0 { -0.02 } else { -0.06 }, 0.0, 0.0);
            voxels.add(&place, 0.1, Sighting { intensity: 1.0, class, seconds: number as f32 });
        }
        voxels
    }

    #[test]
    fn a_voxel_has_the_mean_place_and_the_class_of_most_views() {
        let voxels = voxel_of([7, 1, 2, 7, 3, 4, 7, 5]);
        let (key, voxel) = voxels.iter().next().unwrap();
        assert_eq!((voxels.len(), voxel.class(), voxel.stay_seconds()), (1, 7, 7.0));
        assert!((voxel.place(key, 0.1).x + 0.04).abs() < 1e-6);
    }

    #[test]
    fn the_vote_holds_for_a_robot_that_stands_still_for_hours() {
        let voxels = voxel_of((0..500_000).map(|number| u8::from(number % 3 == 0)));
        assert_eq!(voxels.iter().next().unwrap().1.class(), 0);
    }
}
