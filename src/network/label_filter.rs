//! Steady labels: blends each voxel's probabilities with those of earlier scans at the same place.

use std::{
    array,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use nalgebra::Vector3;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Categories, Category, HALF, Label, Semantics};
use crate::{
    cpu::fetch_all,
    frame::{Motion, Points, Pose, PoseStatus, cell_key},
    sparse::scan::CLASS_BLOCK,
};

/// The size of the cells in which the history is kept, in metres.
const CELL: f64 = 0.3;
/// The history is multiplied by `DECAY` in each tick. A tick is this long, or one scan if that is
/// shorter.
const TICK: Duration = Duration::from_millis(100);
const DECAY: f32 = 0.8;
/// A cell's history is dropped after this many ticks without a visit. By then, about a thirtieth of
/// its weight is left.
const LIFETIME: f64 = 15.0;
/// The fixed-point scale of a cell's sums: small enough that the faded sum of all scans fits in 16
/// bits.
const UNIT: u16 = 32;
/// Further voxels in a cell are ignored, so that the sum of their distributions fits in 16 bits.
const MAX_VOXELS_IN_A_CELL: u16 = 250;
/// Makes the index of every cell within `range.max` positive, so that a cast rounds it down.
const BIAS: f32 = 65_536.0;

/// The cells are divided among this many shards, which are updated in parallel. Strips of cells
/// along x are assigned to the shards in turn.
const SHARDS: usize = 4;
const CELLS_IN_A_STRIP: u64 = 16;
/// The visit index of a voxel that is not blended.
const NO_VISIT: u32 = u32::MAX;
/// A shard prefetches the history of the cell that is this many visits ahead, because the histories
/// are scattered in memory.
const VISITS_AHEAD: usize = 16;

type Block = [u16; CLASS_BLOCK];

/// The bookkeeping of one cell.
#[derive(Clone, Copy)]
struct Slot {
    last_tick: f64,
    /// The cell's index in `Shard::visits`, for the last scan that saw the cell.
    visit: u32,
}

/// What the current scan sees in one cell.
struct Visit {
    slot: u32,
    voxels: u16,
    /// The number of ticks since the cell's previous visit.
    age: f32,
}

#[derive(Default)]
pub struct LabelFilter {
    shards: [Shard; SHARDS],
    tick: f64,
    last_purge: f64,
    last_time: Option<Duration>,
    // For each voxel of the current scan: the position of one of its points, its cell, and the
    // index of its visit in that cell's shard.
    positions: Vec<[f32; 3]>,
    cells: Vec<Option<u64>>,
    visits: Vec<AtomicU32>,
}

#[derive(Default)]
struct Shard {
    slot_of_cell: FxHashMap<u64, u32>,
    slots: Vec<Slot>,
    free_slots: Vec<u32>,
    /// Each slot's history: the faded sum of its earlier distributions.
    histories: Vec<Block>,
    /// The voxels of the current scan that belong to this shard, each with its cell.
    voxels: Vec<(u32, u64)>,
    visits: Vec<Visit>,
    /// For each visit, the sum of its voxels' distributions. `remember` then replaces that sum with
    /// the cell's faded history, which excludes the current scan.
    sums: Vec<Block>,
}

fn shard_of(cell: u64) -> usize {
    ((cell >> 42) / CELLS_IN_A_STRIP) as usize % SHARDS
}

impl LabelFilter {
    /// Blends each voxel's distribution and label with the history of its cell.
    pub fn smooth(
        &mut self,
        semantics: &mut Semantics,
        points: &Points,
        motion: &Motion,
        categories: &Categories,
    ) {
        if motion.is_fresh_start {
            self.shards.iter_mut().for_each(Shard::clear);
        }
        if motion.status == PoseStatus::Skipped {
            return;
        }
        self.advance(points.time);
        self.locate(semantics, points, &motion.pose, categories);
        let (pitch, blocks) = (categories.pitch(), categories.pitch() / CLASS_BLOCK);
        self.visits.resize_with(self.cells.len(), AtomicU32::default);
        self.shards.iter_mut().for_each(|shard| shard.voxels.clear());
        for (voxel, cell) in (0..).zip(&self.cells) {
            if let Some(cell) = *cell {
                self.shards[shard_of(cell)].voxels.push((voxel, cell));
            }
        }
        let update = |shard: &mut Shard| {
            shard.update(&semantics.distributions, blocks, self.tick, &self.visits)
        };
        self.shards.par_iter_mut().for_each(update);

        let [no_movable, no_ground, all] =
            [&[Category::Vehicle, Category::Human][..], &[Category::Ground], &[]]
                .map(|left_out| mask(categories, left_out));
        let voxels = (
            semantics.distributions.par_chunks_exact_mut(pitch),
            &mut semantics.labels,
            &self.cells,
            &self.visits,
        );
        let scratch = || vec![[0; CLASS_BLOCK]; blocks];
        voxels.into_par_iter().for_each_init(
            scratch,
            |blended, (distribution, label, cell, visit)| {
                let visit = visit.load(Relaxed);
                let Some(cell) = cell.filter(|_| visit != NO_VISIT) else { return };
                // A remembered vehicle never outvotes ground, and remembered ground never outvotes
                // a vehicle.
                let mask = match categories.sums(distribution) {
                    [ground, ..] if ground > HALF => &no_movable,
                    [_, vehicle, ..] if vehicle > HALF => &no_ground,
                    _ => &all,
                };
                let history =
                    self.shards[shard_of(cell)].sums[visit as usize * blocks..].iter().zip(mask);
                let shares = distribution.as_chunks::<CLASS_BLOCK>().0;
                for ((sums, shares), (history, mask)) in blended.iter_mut().zip(shares).zip(history)
                {
                    *sums = array::from_fn(|lane| {
                        (u16::from(shares[lane]) * UNIT).wrapping_add(history[lane] & mask[lane])
                    });
                }
                normalize(blended, distribution, label);
            },
        );
    }

    fn advance(&mut self, time: Duration) {
        let elapsed = time.saturating_sub(self.last_time.replace(time).unwrap_or(time));
        self.tick += elapsed.div_duration_f64(TICK).clamp(1.0, 2.0 * LIFETIME);
        if self.tick - self.last_purge >= LIFETIME / 3.0 {
            self.last_purge = self.tick;
            self.shards.par_iter_mut().for_each(|shard| shard.purge(self.tick));
        }
    }

    /// Finds each voxel's cell. People and noise get no cell, so they are neither blended nor
    /// remembered. They therefore appear at once, and leave no trail.
    fn locate(
        &mut self,
        semantics: &Semantics,
        points: &Points,
        pose: &Pose,
        categories: &Categories,
    ) {
        self.positions.resize(semantics.labels.len(), [0.0; 3]);
        for (point, &voxel) in points.rows.iter().zip(&semantics.voxel_of_point) {
            if let Some(of_voxel) = self.positions.get_mut(voxel as usize) {
                *of_voxel = point.position();
            }
        }
        let cell_of = cell_finder(pose);
        let distributions = semantics.distributions.par_chunks_exact(categories.pitch());
        let cells = (distributions, &semantics.labels, &self.positions).into_par_iter().map(
            |(distribution, label, &position)| {
                let [.., human, noise] = categories.sums(distribution);
                let is_passing = human.max(noise) > HALF
                    || matches!(categories.of(label.class), Category::Human | Category::Noise);
                (!is_passing).then(|| cell_of(position))
            },
        );
        cells.collect_into_vec(&mut self.cells);
    }
}

impl Shard {
    /// Adds the shard's voxels to the history. For each voxel whose cell already has a history, it
    /// stores the index of the visit in `visit_of_voxel`.
    fn update(
        &mut self,
        distributions: &[u8],
        blocks: usize,
        tick: f64,
        visit_of_voxel: &[AtomicU32],
    ) {
        self.visits.clear();
        // Each step is a separate short loop, so that the processor can overlap the cache misses of
        // many cells.
        let voxels = std::mem::take(&mut self.voxels);
        let slots: Vec<_> = voxels.iter().map(|&(_, cell)| self.slot_of(cell, blocks)).collect();
        let visits: Vec<_> = slots.into_iter().map(|slot| self.visit(slot, tick)).collect();
        self.sums.clear();
        self.sums.resize(self.visits.len() * blocks, [0; CLASS_BLOCK]);
        let distributions = distributions.as_chunks::<CLASS_BLOCK>().0;
        for (voxel, index) in voxels.iter().map(|&(voxel, _)| voxel as usize).zip(visits) {
            let visit = &mut self.visits[index as usize];
            visit_of_voxel[voxel]
                .store(if visit.age <= LIFETIME as f32 { index } else { NO_VISIT }, Relaxed);
            if visit.voxels < MAX_VOXELS_IN_A_CELL {
                visit.voxels += 1;
                let shares = &distributions[voxel * blocks..][..blocks];
                for (sums, shares) in self.sums[index as usize * blocks..].iter_mut().zip(shares) {
                    *sums = array::from_fn(|lane| sums[lane].wrapping_add(shares[lane].into()));
                }
            }
        }
        self.voxels = voxels;
        self.remember(blocks);
    }

    /// Empties the shard but keeps its allocations, because every scan may be a fresh start.
    fn clear(&mut self) {
        self.slot_of_cell.clear();
        self.slots.clear();
        self.free_slots.clear();
        self.histories.clear();
    }

    fn purge(&mut self, tick: f64) {
        self.slot_of_cell.retain(|_, slot| {
            let is_alive = tick - self.slots[*slot as usize].last_tick <= LIFETIME;
            if !is_alive {
                self.free_slots.push(*slot);
            }
            is_alive
        });
    }

    #[inline(always)]
    fn slot_of(&mut self, cell: u64, blocks: usize) -> u32 {
        *self.slot_of_cell.entry(cell).or_insert_with(|| {
            self.free_slots.pop().unwrap_or_else(|| {
                self.slots.push(Slot { last_tick: f64::NEG_INFINITY, visit: 0 });
                self.histories.resize(self.slots.len() * blocks, [0; CLASS_BLOCK]);
                self.slots.len() as u32 - 1
            })
        })
    }

    /// Returns the slot's index in `visits`, and adds a visit if the current scan has none for this
    /// slot yet.
    fn visit(&mut self, index: u32, tick: f64) -> u32 {
        let slot = &mut self.slots[index as usize];
        let age = (tick - slot.last_tick) as f32;
        if age > 0.0 {
            *slot = Slot { last_tick: tick, visit: self.visits.len() as u32 };
            self.visits.push(Visit { slot: index, voxels: 0, age });
        }
        slot.visit
    }

    /// Fades each visited cell's history, and adds the visit's mean distribution to that history.
    fn remember(&mut self, blocks: usize) {
        let visits = self.visits.iter().zip(self.sums.chunks_exact_mut(blocks));
        for (index, (visit, sums)) in visits.enumerate() {
            if let Some(later) = self.visits.get(index + VISITS_AHEAD) {
                fetch_all(&self.histories[later.slot as usize * blocks..][..blocks]);
            }
            let fade = match visit.age {
                1.0 => DECAY,
                age if age <= LIFETIME as f32 => DECAY.powf(age),
                _ => 0.0,
            };
            let scale = f32::from(UNIT) / f32::from(visit.voxels);
            let whole = scale as u16;
            let [fade, fraction] =
                [fade, scale - f32::from(whole)].map(|it| (it * 65_536.0) as u16);
            for (history, sums) in
                self.histories[visit.slot as usize * blocks..].iter_mut().zip(sums)
            {
                let faded = history.map(|sum| multiply_high(sum, fade));
                *history = array::from_fn(|lane| {
                    let mean = sums[lane]
                        .wrapping_mul(whole)
                        .wrapping_add(multiply_high(sums[lane], fraction));
                    faded[lane].wrapping_add(mean)
                });
                *sums = faded;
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
    let sums = blended.as_flattened();
    let total = f32::from(sums.iter().copied().fold(0, u16::wrapping_add)).max(256.0);
    let mut best = usize::from(label.class);
    if 2.0 * f32::from(sums[best]) < total {
        best = (0..sums.len())
            .fold(best, |best, class| if sums[class] > sums[best] { class } else { best });
    }
    *label = Label { class: best as u8, probability: f32::from(sums[best]) / total };
    let scale = (255.5 * 65_536.0 / total) as u16;
    for (share, &sum) in distribution.iter_mut().zip(sums) {
        *share = multiply_high(sum, scale) as u8;
    }
}

/// A mask over the classes. All bits of a class are set, unless its category is in `left_out`.
fn mask(categories: &Categories, left_out: &[Category]) -> Vec<Block> {
    let of_class =
        |class: usize| if left_out.contains(&categories.of(class as u8)) { 0 } else { u16::MAX };
    let firsts = (0..categories.pitch()).step_by(CLASS_BLOCK);
    firsts.map(|first| array::from_fn(|lane| of_class(first + lane))).collect()
}

/// Returns a function that gives the key of a position's cell in the world. The keys repeat every
/// 600 km, which is far more than a robot drives within `LIFETIME`.
fn cell_finder(pose: &Pose) -> impl Fn([f32; 3]) -> u64 {
    let turn = (pose.rotation.to_rotation_matrix().into_inner() / CELL).cast::<f32>();
    let origin = pose.translation.vector / CELL;
    let whole = origin.map(|cells| cells.floor() as i64);
    let rest = origin.map(|cells| (cells - cells.floor()) as f32 + BIAS);
    move |position| {
        let cells = turn * Vector3::from(position) + rest;
        cell_key([0, 1, 2].map(|axis| whole[axis].wrapping_add(i64::from(cells[axis] as i32))))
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
    const NOISE: u8 = 4;

    /// Shows the filter one fixed place as `class` with a probability of 0.6, from a vehicle at `x`
    /// metres. Returns the blended class.
    fn see(filter: &mut LabelFilter, scan: u32, x: f64, class: u8) -> u8 {
        let class_named =
            |name| serde_yaml::from_str(&format!("{{name: {name}, id: 0, color: [0, 0, 0]}}"));
        let classes: [Class; 5] =
            ["road", "sidewalk", "person", "car", "noise"].map(|name| class_named(name).unwrap());
        let categories = Categories::new(&classes, &classes.each_ref().map(Class::group));
        let mut distribution = [25, 25, 25, 25, 25, 0, 0, 0];
        distribution[usize::from(class)] = 153;
        let labels = vec![Label { class, probability: 0.6 }];
        let mut semantics =
            Semantics { voxel_of_point: vec![0], labels, distributions: distribution.into() };
        let point =
            Point { x: 5.0 - (x % 100.0) as f32, z: 0.1, is_in_range: true, ..Point::default() };
        let pose = Pose::translation(500_000.0 + x, -4e6, 0.0);
        let motion = Motion { status: PoseStatus::Known, pose, ..Motion::default() };
        let points = Points { rows: vec![point], time: TICK * scan, ..Points::default() };
        filter.smooth(&mut semantics, &points, &motion, &categories);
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
        for mover in [PERSON, CAR, NOISE] {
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
        assert!(
            filter.shards.iter().map(|it| it.slots.len()).sum::<usize>() < 2 * LIFETIME as usize
        );
    }
}
