//! What stands in one cell, and the evidence that it has gone.
//!
//! Rays pass beside, over and under thin things all the time. So only these clear a mark: rays
//! through the inside of something tall, rays through every layer of something thin, the very rays
//! that used to hit it, and ever new rays through what only one scan has shown.

use super::{
    Millis,
    terrain::{Polar, Xy},
};

/// A bit for each thin layer of a cell's column, from the ground upwards.
pub type Layers = u128;

/// Metres from a mark's place within which a ray passes through its cell.
const RAY_WIDTH: f32 = 0.05;
/// Metres that a ray must go on beyond a mark, for the cell's depth and the noise of ranges.
const MIN_BEYOND: f32 = 0.12;
/// Layers by which a remembered height may be off.
const HEIGHT_ERROR: u32 = 3;
/// Rays can miss a thin post, so one scan's evidence, or one pass of the rings, is not enough.
const MIN_ABSENCES: u8 = 2;
/// Hit in so many scans in a row from one place, a thing is missed only by being gone.
const STEADY_HITS: u8 = 5;
const MIN_MISSES: u8 = 8;
const MIN_DISPROOFS: u8 = 3;
/// Metres that a lidar may move and still fire the same rays.
const SAME_VIEWPOINT: f32 = 0.015;

#[derive(Debug, Clone, Default)]
pub struct Mark {
    pub cell: usize,
    /// Of its latest return, in cells.
    pub place: Xy,
    /// The z of its lowest layer in the vehicle's frame, and the thickness of each.
    pub base: f32,
    pub layer: f32,
    pub solid: Layers,
    /// What the current scan has hit, with how many returns, and the latest one's z.
    pub fresh: Layers,
    pub fresh_returns: u8,
    pub fresh_z: f32,
    /// The returns of earlier scans.
    pub support: u8,
    pub is_confirmed: bool,
    /// The scans that hit it or a cell beside it, counted up to 2.
    pub witnesses: u8,
    pub created: Millis,
    pub last_hit: Millis,
    /// The clusters of the last two scans that hit it, the latest first, or 0.
    pub owners: [u32; 2],
    pub is_moving: bool,
    /// Where the lidar was for its latest hits, in cells, and how steadily it hit it from there.
    pub viewpoint: Xy,
    pub has_one_viewpoint: bool,
    pub streak: u8,
    pub absence: Absence,
}

/// The evidence since the last hit.
#[derive(Debug, Clone, Default)]
pub struct Absence {
    swept: Layers,
    sweeps: u8,
    pierced: u8,
    misses: u8,
    disproofs: u8,
    last_disproof: Xy,
}

impl Mark {
    #[inline(always)]
    pub fn layer_of(&self, z: f32) -> Layers {
        1 << (((z - self.base) / self.layer) as u8).min(Layers::BITS as u8 - 1)
    }

    /// The last glimpse of a mover's limb is too small for a cluster, but still is the mover's.
    pub fn owner(&self) -> u32 {
        if self.owners[0] == 0 { self.owners[1] } else { self.owners[0] }
    }

    /// Whether anything was seen at about that height.
    pub fn holds(&self, z: f32) -> bool {
        dilated(self.layer_of(z), HEIGHT_ERROR) & self.solid != 0
    }

    pub fn top(&self) -> f32 {
        self.base + self.layer * (Layers::BITS - self.solid.leading_zeros()) as f32
    }

    pub fn cut_above(&mut self, z: f32) {
        if z < self.base + self.layer * (Layers::BITS - 1) as f32 {
            self.solid &= (self.layer_of(z) << 1) - 1;
        }
    }

    /// Takes in the current scan's returns, from a lidar at `viewpoint` and `range` metres away.
    pub fn absorb(&mut self, viewpoint: Xy, cell: f32, range: f32) {
        // Between two rings that hit it, a thing is solid too.
        let ring_gap = ((0.04 * range + 0.02) / self.layer) as u32;
        self.solid |= closed(self.fresh, ring_gap.div_ceil(2).min(16));
        if !self.is_seen_from(viewpoint, cell) {
            (self.viewpoint, self.has_one_viewpoint, self.streak) = (viewpoint, false, 0);
        }
        self.support = self.support.saturating_add(self.fresh_returns);
        (self.fresh, self.fresh_returns) = (0, 0);
    }

    /// Takes whether the current scan hit it, or a cell beside it.
    pub fn count_hit(&mut self, is_hit: bool) {
        self.witnesses = (self.witnesses + u8::from(is_hit)).min(2);
        if self.streak < STEADY_HITS {
            self.streak = if is_hit { self.streak + 1 } else { 0 };
        }
    }

    pub fn is_seen_from(&self, viewpoint: Xy, cell: f32) -> bool {
        (0..2).all(|axis| (viewpoint[axis] - self.viewpoint[axis]).abs() * cell < SAME_VIEWPOINT)
    }

    /// Takes off what one sweep's rays show to be gone. `place` is in the vehicle's frame.
    pub fn trace(&mut self, polar: &Polar, place: Xy, is_same_view: bool, is_watched: bool) {
        let column = self.base..self.base + self.layer * Layers::BITS as f32;
        let (mut passed, mut stopped) = (0, 0);
        let from = if is_same_view { f32::MIN } else { MIN_BEYOND };
        polar.trace(place, RAY_WIDTH, from, |z, beyond| {
            let layer = if column.contains(&z) { self.layer_of(z) } else { 0 };
            *(if beyond > MIN_BEYOND { &mut passed } else { &mut stopped }) |= layer;
        });
        let (solid, absence) = (closed(self.solid, 1), &mut self.absence);
        let pierced = passed & eroded(solid, HEIGHT_ERROR);
        absence.pierced = absence.pierced.saturating_add(u8::from(pierced != 0));
        if absence.pierced >= MIN_ABSENCES {
            self.solid &= !runs_with(solid, pierced);
        }
        absence.swept |= passed;
        // Rays cannot pass the lowest layers, which are in the ground.
        let unswept = !absence.swept & Layers::MAX << (2 * HEIGHT_ERROR);
        let uncovered = runs_with(solid, dilated(unswept, HEIGHT_ERROR));
        if solid & !uncovered != 0 {
            (absence.sweeps, absence.swept) = (absence.sweeps.saturating_add(1), 0);
            self.solid &= if absence.sweeps >= MIN_ABSENCES { uncovered } else { Layers::MAX };
        }
        let has_moved =
            (0..2).any(|axis| (place[axis] - absence.last_disproof[axis]).abs() > RAY_WIDTH);
        if self.witnesses < 2 && has_moved && passed & self.solid != 0 {
            (absence.disproofs, absence.last_disproof) = (absence.disproofs + 1, place);
            self.solid = if absence.disproofs >= MIN_DISPROOFS { 0 } else { self.solid };
        }
        // Against the sky, the ray that used to hit it returns nothing.
        let is_unhindered =
            self.streak >= STEADY_HITS && is_watched && dilated(stopped, 1) & solid == 0;
        if is_same_view && (is_unhindered || (self.has_one_viewpoint && passed & self.solid != 0)) {
            absence.misses += 1;
            self.solid = if absence.misses >= MIN_MISSES { 0 } else { self.solid };
        }
    }
}

fn dilated(layers: Layers, by: u32) -> Layers {
    (0..by).fold(layers, |layers, _| layers | layers << 1 | layers >> 1)
}

fn eroded(layers: Layers, by: u32) -> Layers {
    (0..by).fold(layers, |layers, _| layers & layers << 1 & layers >> 1)
}

/// Fills the gaps of up to twice `by` layers.
fn closed(layers: Layers, by: u32) -> Layers {
    let between = (Layers::MAX >> layers.leading_zeros().min(127))
        & (Layers::MAX << layers.trailing_zeros().min(127));
    layers | !dilated(!dilated(layers, by), by) & between
}

/// The unbroken runs of `layers` that hold one of `seeds`.
fn runs_with(layers: Layers, seeds: Layers) -> Layers {
    // Adding a seed carries through the run above it.
    let upwards =
        |layers: Layers, seeds: Layers| (layers.wrapping_add(seeds) ^ layers | seeds) & layers;
    let seeds = seeds & layers;
    upwards(layers, seeds) | upwards(layers.reverse_bits(), seeds.reverse_bits()).reverse_bits()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_are_closed_and_taken_by_the_run() {
        assert_eq!(closed(0b1000_0100_1000, 1), 0b1000_0111_1000);
        assert_eq!(runs_with(0b111_0111_1011, 0b1_0010_0100), 0b111_0111_1000);
        assert_eq!(runs_with(0b111_0111_1011, 0b0101_0000), 0b0111_1000);
    }
}
