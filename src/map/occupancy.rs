//! The obstacles of the map: one mark for each cell that obstacle returns have hit.

use std::time::Duration;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{
    ground::Tilt,
    mark::{Absence, Mark, Observation},
    occupants::{Occupant, Occupants},
    polar::Xy,
    terrain::View,
    window::{Placement, Window},
};
use crate::frame::Point;

const NO_MARK: u32 = u32::MAX;
/// The number of returns that confirm a mark. They are counted over its cell and the eight cells
/// around it. A neighbour counts if the current scan hit it, or if it is at the height of the hit.
const MIN_RETURNS: u32 = 3;
/// A mark that is not confirmed, or that a moving object made, is removed after this long without a
/// hit.
const MARK_TIMEOUT: Duration = Duration::from_millis(700);
/// An obstacle that has been hit in one place for this long is settled: it is part of the scenery.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// Two returns that are closer than this may be from the same surface, given the range noise.
const SAME_SURFACE_CELLS: f32 = 1.7;
/// A mark within this range of a lidar is cleared unless it is hit, because the robot is there.
const LIDAR_RADIUS_M: f32 = 0.2;

/// One lidar's evidence about the marks.
pub struct LidarEvidence<'a> {
    /// The lidar's index in the parameter `inputs`.
    pub lidar: usize,
    pub view: &'a View,
    /// The slope of the top of the lidar's field of view, for each column of its polar grid.
    pub highest_slopes: Vec<f32>,
    /// Whether the robot has stood still for some seconds.
    pub is_waiting: bool,
}

impl LidarEvidence<'_> {
    fn observation_of(&self, place: Xy) -> Observation<'_> {
        let rays = &self.view.polar;
        let (column, range) = rays.locate(place);
        let highest = rays.origin[2] + self.highest_slopes[column] * range;
        Observation { lidar: self.lidar, rays, place, highest, is_waiting: self.is_waiting }
    }
}

#[derive(Default)]
pub struct Occupancy {
    pub marks: Vec<Mark>,
    /// For each cell, an index into `marks`, or `NO_MARK`.
    mark_of_cell: Vec<u32>,
    /// For each cell, whether it or one of its neighbours has a settled mark.
    pub is_settled: Vec<bool>,
    /// For each cell with a mark, whether the current scan hit a confirmed mark on the same
    /// surface, in that cell or in a neighbour. It is a field only so that its memory is reused.
    is_hit: Vec<bool>,
}

impl Occupancy {
    pub fn carry(&mut self, old: &Window, new: &Window) {
        let shift = new.shift_from(old).map(|cells| cells as f32);
        let shifted = |[x, y]: [f32; 2]| [x + shift[0], y + shift[1]];
        self.marks.retain_mut(|mark| {
            let Some(cell) = new.index(shifted(old.centre_of(mark.cell))) else { return false };
            mark.cell = cell;
            mark.place = shifted(mark.place);
            true
        });
        new.carry(old, &mut self.is_settled, false);
        self.index(new);
    }

    pub fn clear(&mut self) {
        self.marks.clear();
        self.mark_of_cell.fill(NO_MARK);
        self.is_settled.fill(false);
    }

    pub fn tilt(&mut self, placement: &Placement, tilt: Tilt) {
        for mark in &mut self.marks {
            mark.base += tilt.at(placement.to_vehicle(mark.place));
        }
    }

    pub fn is_confirmed(&self, cell: usize) -> bool {
        self.mark_at(cell).is_some_and(|mark| mark.is_confirmed)
    }

    /// Adds an obstacle return. `create` makes the mark if the cell has none.
    #[inline(always)]
    pub fn hit(
        &mut self,
        placement: &Placement,
        cell: usize,
        point: &Point,
        occupant: &Occupant,
        now: Duration,
        create: impl FnOnce() -> Mark,
    ) {
        if self.mark_of_cell[cell] == NO_MARK {
            self.mark_of_cell[cell] = self.marks.len() as u32;
            self.marks.push(create());
        }
        let mark = &mut self.marks[self.mark_of_cell[cell] as usize];
        mark.set_occupant(occupant, now);
        mark.fresh |= mark.layer_of(point.z as f32);
        mark.returns = mark.returns.saturating_add(1);
        mark.place = placement.to_cells([point.x, point.y]);
    }

    /// Confirms the marks that have enough returns, and adds one sweep's hits to their layers.
    pub fn absorb(&mut self, placement: &Placement, lidar: usize, view: &View, now: Duration) {
        for index in 0..self.marks.len() {
            let mark = &self.marks[index];
            if mark.fresh != 0 && !mark.is_confirmed {
                let around =
                    placement.window.around(mark.cell).filter_map(|cell| self.mark_at(cell));
                let level =
                    around.filter(|other| other.is_level_with(mark.fresh) || other.fresh != 0);
                let returns: u32 = level.map(|other| u32::from(other.returns)).sum();
                self.marks[index].is_confirmed = returns >= MIN_RETURNS;
            }
        }
        for mark in self.marks.iter_mut().filter(|mark| mark.fresh != 0) {
            let place = placement.to_vehicle(mark.place);
            let (_, range) = view.polar.locate(place);
            mark.absorb(lidar, place, view.polar.sensor.ring_gap_at(range), now);
        }
    }

    /// Removes the marks whose obstacles have left, and the marks that have timed out.
    ///
    /// Returns the cells of the removed marks that were confirmed, because the obstacle may still
    /// be lying there below the rays. The marks of a moving track that is still in sight are not
    /// returned, because it is known where that object went.
    pub fn review(
        &mut self,
        placement: &Placement,
        all_evidence: &[LidarEvidence],
        occupants: &Occupants,
        now: Duration,
    ) -> Vec<usize> {
        self.find_hit_cells(&placement.window, now);
        let seen: FxHashMap<u64, Occupant> =
            occupants.seen.iter().map(|it| (it.serial, *it)).collect();
        let has_moved_on =
            |mark: &Mark| seen.get(&mark.occupant.serial).is_some_and(|it| it.is_moving);
        self.marks.retain(|mark| mark.last_hit == now || !has_moved_on(mark));
        self.marks.par_iter_mut().for_each(|mark| {
            // An object that moves, or may move again, never becomes settled.
            if mark.occupant.is_moving || mark.occupant.may_fall {
                mark.since = mark.last_hit;
            }
            if mark.last_hit == now {
                mark.absence = Absence::default();
                return;
            }
            // If the mark's track is still in sight, the object has not fallen here.
            if seen.contains_key(&mark.occupant.serial) {
                mark.occupant.may_fall = false;
            }
            review_mark(mark, placement, all_evidence, self.is_hit[mark.cell]);
        });
        let has_timed_out = |mark: &Mark| {
            (mark.occupant.is_moving || !mark.is_confirmed) && now - mark.last_hit > MARK_TIMEOUT
        };
        let gone = self.marks.extract_if(.., |mark| mark.solid == 0 || has_timed_out(mark));
        let vacated = gone.filter(|mark| mark.is_confirmed).map(|mark| mark.cell).collect();
        self.index(&placement.window);
        self.find_settled_cells(&placement.window);
        vacated
    }

    fn find_hit_cells(&mut self, window: &Window, now: Duration) {
        self.is_hit.clear();
        self.is_hit.resize(window.len(), false);
        for mark in self.marks.iter().filter(|mark| mark.last_hit == now && mark.is_confirmed) {
            for cell in window.around(mark.cell) {
                let Some(other) = self.marks.get(self.mark_of_cell[cell] as usize) else {
                    continue;
                };
                let [x, y] = [0, 1].map(|axis| other.place[axis] - mark.place[axis]);
                self.is_hit[cell] |= x * x + y * y < SAME_SURFACE_CELLS.powi(2);
            }
        }
    }

    fn find_settled_cells(&mut self, window: &Window) {
        self.is_settled.fill(false);
        for mark in &self.marks {
            if mark.is_confirmed && mark.last_hit - mark.since >= SETTLING_TIME {
                window.around(mark.cell).for_each(|cell| self.is_settled[cell] = true);
            }
        }
    }

    #[inline(always)]
    fn mark_at(&self, cell: usize) -> Option<&Mark> {
        self.marks.get(self.mark_of_cell[cell] as usize)
    }

    /// Rebuilds `mark_of_cell` from `marks`.
    fn index(&mut self, window: &Window) {
        self.mark_of_cell.clear();
        self.mark_of_cell.resize(window.len(), NO_MARK);
        for (mark, index) in self.marks.iter().zip(0..) {
            self.mark_of_cell[mark.cell] = index;
        }
    }
}

/// Applies the lidars' evidence to a mark that the current frame has not hit.
fn review_mark(
    mark: &mut Mark,
    placement: &Placement,
    all_evidence: &[LidarEvidence],
    is_hit_nearby: bool,
) {
    let place = placement.to_vehicle(mark.place);
    for LidarEvidence { view, .. } in all_evidence {
        let (column, range) = view.polar.locate(place);
        // Layers may turn out to be overhead, because the ground is known better than when the mark
        // was made.
        mark.cut_above(view.relief.levels(column, range).overhead);
        let top = [place[0], place[1], mark.top() - mark.layer];
        if range < LIDAR_RADIUS_M || view.body.is_some_and(|body| body.contains(top)) {
            mark.solid = 0;
        }
    }
    if is_hit_nearby {
        mark.absence = Absence::default();
        return;
    }
    // A person who stood here and has vanished may have fallen, and be lying below the rays.
    let may_have_fallen = mark.occupant.may_fall
        && !mark.occupant.is_moving
        && !all_evidence.iter().any(|evidence| evidence.view.sees_down_to_the_ground(place));
    if mark.solid != 0 && !may_have_fallen {
        mark.review(all_evidence.iter().map(|evidence| evidence.observation_of(place)));
    }
}
