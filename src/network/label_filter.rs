//! Steady labels: blends each voxel's probabilities with what earlier scans saw at that place.

use std::{array, time::Duration};

use nalgebra::Vector3;
use rustc_hash::FxHashMap;

use super::{Categories, Category, HALF, Label, Semantics};
use crate::{
    frame::{Points, Pose},
    sparse::scan::CLASS_BLOCK,
};

/// Metres.
const CELL: f64 = 0.3;
/// The past fades by `DECAY` in each tick. A tick is this long, or one scan if that is shorter.
const TICK: Duration = Duration::from_millis(100);
const DECAY: f32 = 0.8;
/// In ticks. By then a thirtieth is left.
const LIFETIME: f64 = 15.0;
/// The fixed-point scale of a cell's sums: small enough that the faded sum of all scans fits in 16
/// bits.
const UNIT: u16 = 32;
const MAX_VOXELS_IN_A_CELL: u16 = 250;
/// Makes the index of every cell within `range.max` positive, so that a cast rounds it down.
const BIAS: f32 = 65_536.0;

type Block = [u16; CLASS_BLOCK];

#[derive(Clone, Copy)]
struct Slot {
    last_tick: f64,
    /// Its place among the visits of the scan that last saw it.
    visit: u32,
}

/// What the current scan sees in one cell.
struct Visit {
    slot: u32,
    voxels: u16,
    /// Ticks since the visit before.
    age: f32,
}

#[derive(Default)]
pub struct LabelFilter {
    slot_of_cell: FxHashMap<u64, u32>,
    slots: Vec<Slot>,
    free_slots: Vec<u32>,
    /// Each slot's faded sum of distributions.
    pasts: Vec<Block>,
    tick: f64,
    last_purge: f64,
    last_time: Option<Duration>,
    // Buffers for the current scan.
    positions: Vec<[f32; 3]>,
    visits: Vec<Visit>,
    presents: Vec<Block>,
}

impl LabelFilter {
    /// Blends each voxel's distribution and label with the past. It needs a pose to do so.
    pub fn smooth(&mut self, semantics: &mut Semantics, points: &Points, categories: &Categories) {
        let Some(pose) = &points.pose else { return };
        let Semantics { voxel_of_point, labels, distributions } = semantics;
        self.positions.resize(labels.len(), [0.0; 3]);
        for (point, &voxel) in
            points.rows.iter().zip(&*voxel_of_point).filter(|(it, _)| it.is_in_range)
        {
            self.positions[voxel as usize] = point.position();
        }
        self.advance(points.time);
        let blocks = categories.pitch() / CLASS_BLOCK;
        let cell_of = cell_finder(pose);
        let [no_movable, no_ground, all] =
            [&[Category::Vehicle, Category::Human][..], &[Category::Ground], &[]]
                .map(|left_out| mask(categories, left_out));
        let mut blended = vec![[0; CLASS_BLOCK]; blocks];
        // Each step has a short loop, so that the processor waits for many scattered cells at once.
        let cells: Vec<_> = self.positions.iter().map(|&position| cell_of(position)).collect();
        let slots: Vec<_> = cells.into_iter().map(|cell| self.slot_of(cell, blocks)).collect();
        let visits: Vec<_> = slots.into_iter().map(|slot| self.visit(slot)).collect();
        self.fade(blocks);
        let voxels = distributions.chunks_exact_mut(categories.pitch()).zip(labels);
        for ((distribution, label), index) in voxels.zip(visits) {
            let [ground, vehicle, human] = categories.sums(distribution);
            // People are neither outvoted nor remembered: they appear at once, and leave no trail.
            if human > HALF || categories.of(label.class) == Category::Human {
                continue;
            }
            let visit = &mut self.visits[index as usize];
            let shares = distribution.as_chunks::<CLASS_BLOCK>().0;
            if visit.voxels < MAX_VOXELS_IN_A_CELL {
                visit.voxels += 1;
                for (sums, shares) in
                    self.presents[index as usize * blocks..].iter_mut().zip(shares)
                {
                    *sums = array::from_fn(|lane| sums[lane].wrapping_add(shares[lane].into()));
                }
            }
            if visit.age <= LIFETIME as f32 {
                // A remembered vehicle never outvotes ground, and remembered ground never outvotes
                // a vehicle.
                let mask = if ground > HALF {
                    &no_movable
                } else if vehicle > HALF {
                    &no_ground
                } else {
                    &all
                };
                let past = self.pasts[visit.slot as usize * blocks..].iter().zip(mask);
                for ((sums, shares), (past, mask)) in blended.iter_mut().zip(shares).zip(past) {
                    *sums = array::from_fn(|lane| {
                        (u16::from(shares[lane]) * UNIT).wrapping_add(past[lane] & mask[lane])
                    });
                }
                normalize(&blended, distribution, label);
            }
        }
        self.remember(blocks);
    }

    fn advance(&mut self, time: Duration) {
        let elapsed = time.saturating_sub(self.last_time.replace(time).unwrap_or(time));
        self.tick += elapsed.div_duration_f64(TICK).clamp(1.0, 2.0 * LIFETIME);
        if self.tick - self.last_purge >= LIFETIME / 3.0 {
            self.last_purge = self.tick;
            self.slot_of_cell.retain(|_, slot| {
                let is_alive = self.tick - self.slots[*slot as usize].last_tick <= LIFETIME;
                self.free_slots.extend((!is_alive).then_some(*slot));
                is_alive
            });
        }
        self.visits.clear();
        self.presents.clear();
    }

    fn slot_of(&mut self, cell: u64, blocks: usize) -> u32 {
        *self.slot_of_cell.entry(cell).or_insert_with(|| {
            self.free_slots.pop().unwrap_or_else(|| {
                self.slots.push(Slot { last_tick: f64::NEG_INFINITY, visit: 0 });
                self.pasts.resize(self.slots.len() * blocks, [0; CLASS_BLOCK]);
                self.slots.len() as u32 - 1
            })
        })
    }

    /// The slot's place among this scan's visits.
    fn visit(&mut self, index: u32) -> u32 {
        let slot = &mut self.slots[index as usize];
        let age = (self.tick - slot.last_tick) as f32;
        if age > 0.0 {
            *slot = Slot { last_tick: self.tick, visit: self.visits.len() as u32 };
            self.visits.push(Visit { slot: index, voxels: 0, age });
        }
        slot.visit
    }

    /// Ages each visited cell's past, and makes room for its present.
    fn fade(&mut self, blocks: usize) {
        for &Visit { slot, age, .. } in &self.visits {
            let fade = match age {
                1.0 => DECAY,
                _ if age <= LIFETIME as f32 => DECAY.powf(age),
                _ => 0.0,
            };
            let fade = (fade * 65_536.0) as u16;
            for past in &mut self.pasts[slot as usize * blocks..][..blocks] {
                *past = past.map(|sum| multiply_high(sum, fade));
            }
        }
        self.presents.resize(self.visits.len() * blocks, [0; CLASS_BLOCK]);
    }

    /// Adds each visited cell's mean distribution to its past.
    fn remember(&mut self, blocks: usize) {
        for (visit, present) in self.visits.iter().zip(self.presents.chunks_exact(blocks)) {
            let scale = f32::from(UNIT) / f32::from(visit.voxels.max(1));
            let whole = scale as u16;
            let fraction = (scale.fract() * 65_536.0) as u16;
            for (past, sums) in self.pasts[visit.slot as usize * blocks..].iter_mut().zip(present) {
                *past = array::from_fn(|lane| {
                    let mean = sums[lane]
                        .wrapping_mul(whole)
                        .wrapping_add(multiply_high(sums[lane], fraction));
                    past[lane].wrapping_add(mean)
                });
            }
        }
    }
}

#[inline(always)]
fn multiply_high(a: u16, b: u16) -> u16 {
    (u32::from(a).wrapping_mul(b.into()) >> 16) as u16
}

#[inline(always)]
fn normalize(blended: &[Block], distribution: &mut [u8], label: &mut Label) {
    let lanes = blended.iter().fold([0u16; CLASS_BLOCK], |sums, block| {
        array::from_fn(|lane| sums[lane].wrapping_add(block[lane]))
    });
    let total = f32::from(lanes.into_iter().fold(0, u16::wrapping_add)).max(256.0);
    let sums = blended.as_flattened();
    let mut best = usize::from(label.class);
    if 2.0 * f32::from(sums[best]) < total {
        best = (0..sums.len())
            .fold(best, |best, class| if sums[class] > sums[best] { class } else { best });
    }
    *label = Label { class: best as u8, probability: f32::from(sums[best]) / total };
    let scale = (255.5 * 65_536.0 / total) as u16;
    for (shares, block) in distribution.as_chunks_mut::<CLASS_BLOCK>().0.iter_mut().zip(blended) {
        *shares = block.map(|sum| multiply_high(sum, scale) as u8);
    }
}

/// All bits for each class, unless its category is `left_out`.
fn mask(categories: &Categories, left_out: &[Category]) -> Vec<Block> {
    let of_class =
        |class: usize| if left_out.contains(&categories.of(class as u8)) { 0 } else { u16::MAX };
    let firsts = (0..categories.pitch()).step_by(CLASS_BLOCK);
    firsts.map(|first| array::from_fn(|lane| of_class(first + lane))).collect()
}

/// Cells repeat every 600 km, far beyond what a lifetime's drive covers.
fn cell_finder(pose: &Pose) -> impl Fn([f32; 3]) -> u64 {
    let turn = (pose.rotation.to_rotation_matrix().into_inner() / CELL).cast::<f32>();
    let origin = pose.translation.vector / CELL;
    let whole = origin.map(|cells| cells.floor() as i64);
    let rest = origin.map(|cells| (cells - cells.floor()) as f32 + BIAS);
    move |position| {
        let cells = turn * Vector3::from(position) + rest;
        let bits = |axis: usize| {
            whole[axis].wrapping_add(i64::from(cells[axis] as i32)) as u64 & 0x1f_ffff
        };
        bits(0) << 42 | bits(1) << 21 | bits(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{frame::Point, model::Class};

    const ROAD: u8 = 0;
    const SIDEWALK: u8 = 1;
    const PERSON: u8 = 2;
    const CAR: u8 = 3;

    /// Sees one place of the world as `class`, with a probability of 0.6, from `x` metres along.
    fn see(filter: &mut LabelFilter, scan: u32, x: f64, class: u8) -> u8 {
        let class_named =
            |name| serde_yaml::from_str(&format!("{{name: {name}, id: 0, color: [0, 0, 0]}}"));
        let classes: [Class; 4] =
            ["road", "sidewalk", "person", "car"].map(|name| class_named(name).unwrap());
        let categories = Categories::new(&classes, &classes.each_ref().map(Class::group));
        let mut distribution = [34, 34, 34, 34, 0, 0, 0, 0];
        distribution[usize::from(class)] = 153;
        let labels = vec![Label { class, probability: 0.6 }];
        let mut semantics =
            Semantics { voxel_of_point: vec![0], labels, distributions: distribution.into() };
        let point =
            Point { x: 5.0 - (x % 100.0) as f32, z: 0.1, is_in_range: true, ..Point::default() };
        let pose = Some(Pose::translation(500_000.0 + x, -4e6, 0.0));
        let points = Points { rows: vec![point], sweeps: Vec::new(), time: TICK * scan, pose };
        filter.smooth(&mut semantics, &points, &categories);
        semantics.labels[0].class
    }

    fn labels(seen: &[u8]) -> Vec<u8> {
        let mut filter = LabelFilter::default();
        (0..).zip(seen).map(|(scan, &class)| see(&mut filter, scan, scan.into(), class)).collect()
    }

    #[test]
    fn a_flicker_is_outvoted_and_a_lasting_change_is_not() {
        let seen = [ROAD, ROAD, ROAD, SIDEWALK, ROAD, SIDEWALK, SIDEWALK, SIDEWALK];
        assert_eq!(labels(&seen)[..5], [ROAD; 5]);
        assert_eq!(labels(&seen)[7], SIDEWALK);
    }

    #[test]
    fn what_moves_appears_at_once_and_leaves_no_trail() {
        for mover in [PERSON, CAR] {
            let seen = [[ROAD; 8], [mover; 8], [ROAD; 8]].concat();
            assert_eq!(labels(&seen), seen);
        }
    }

    #[test]
    fn memory_is_bounded_on_any_drive() {
        let mut filter = LabelFilter::default();
        for scan in 0..2000 {
            see(&mut filter, 0, f64::from(scan) * 100.0, ROAD);
        }
        assert!(filter.slots.len() < 2 * LIFETIME as usize);
    }
}
