//! What stands on the ground: a mark for each cell that returns have hit.

use rayon::prelude::*;

use super::{
    Millis,
    ground::Tilt,
    mark::{Absence, Layers, Mark},
    terrain::{DENSE_REACH, Limits, Terrain},
    window::{Placement, Window},
};
use crate::frame::{Point, Sweep};

const NO_MARK: u32 = u32::MAX;
/// The returns that confirm a mark, in its cell and those around it: near the lidar, and beyond.
const MIN_SUPPORT: [u8; 2] = [5, 3];
/// A mark that is not confirmed, or was made by something that moved, lapses after this long.
const LAPSE_MS: Millis = 700;
/// What has been in one place for this long is a part of the scenery.
const SETTLED_MS: Millis = 1000;
/// Metres that a mark's column reaches under the ground, and over the robot's height.
const COLUMN_MARGINS: [f32; 2] = [0.04, 0.52];
/// Cells within which two returns may be of one surface, by their noise.
const SAME_SURFACE: f32 = 1.7;
/// Nothing stays where the lidar has been, within so many metres.
const LIDAR_RADIUS: f32 = 0.2;

/// One lidar's part in an update.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub sweep: &'a Sweep,
    pub terrain: &'a Terrain,
}

#[derive(Default)]
pub struct Occupancy {
    pub marks: Vec<Mark>,
    mark_of_cell: Vec<u32>,
    /// Whether each cell is at or beside a mark that has settled.
    pub is_settled: Vec<bool>,
    /// For each cell that the current scan has hit or hit beside: the square of the cells from its
    /// mark to the nearest such return.
    nearest_hits: Vec<f32>,
}

impl Occupancy {
    pub fn carry(&mut self, old: &Window, new: &Window) {
        let shift = new.shift_from(old).map(|cells| cells as f32);
        self.marks.retain_mut(|mark| {
            let shifted = |[x, y]: [f32; 2]| [x + shift[0], y + shift[1]];
            (mark.place, mark.viewpoint) = (shifted(mark.place), shifted(mark.viewpoint));
            new.index(shifted(old.centre_of(mark.cell))).map(|cell| mark.cell = cell).is_some()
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
        self.marks
            .iter_mut()
            .for_each(|mark| mark.base += tilt.at(placement.to_vehicle(mark.place)));
    }

    pub fn is_confirmed(&self, cell: usize) -> bool {
        self.mark_at(cell).is_some_and(|mark| mark.is_confirmed)
    }

    /// Adds a return that stands on the ground.
    #[inline(always)]
    pub fn hit(
        &mut self,
        placement: &Placement,
        cell: usize,
        point: &Point,
        owner: u32,
        create: impl FnOnce() -> Mark,
    ) {
        if self.mark_of_cell[cell] == NO_MARK {
            self.mark_of_cell[cell] = self.marks.len() as u32;
            self.marks.push(Mark { cell, ..create() });
        }
        let (mark, z) = (&mut self.marks[self.mark_of_cell[cell] as usize], point.z as f32);
        mark.owners = [owner, mark.owners[usize::from(mark.fresh != 0)]];
        mark.fresh |= mark.layer_of(z);
        mark.fresh_returns = mark.fresh_returns.saturating_add(1);
        (mark.place, mark.fresh_z) = (placement.to_cells([point.x, point.y]), z);
    }

    /// A mark with nothing in it yet.
    pub fn blank(
        placement: &Placement,
        terrain: &Terrain,
        point: &Point,
        limits: Limits,
        now: Millis,
    ) -> Mark {
        let [under, over] = COLUMN_MARGINS;
        let layer = (under + limits.max_height + over) / Layers::BITS as f32;
        let base = terrain.levels_at([point.x, point.y]).ground.min(point.z as f32) - under;
        let viewpoint = placement.to_cells([terrain.polar.origin[0], terrain.polar.origin[1]]);
        Mark {
            base,
            layer,
            viewpoint,
            has_one_viewpoint: true,
            created: now,
            last_hit: now,
            ..Mark::default()
        }
    }

    /// Confirms what one sweep's returns support, and takes them in.
    pub fn absorb(&mut self, placement: &Placement, terrain: &Terrain, now: Millis) {
        let [x, y, _] = terrain.polar.origin;
        let (viewpoint, cell) = (placement.to_cells([x, y]), placement.window.cell as f32);
        let range_of =
            |mark: &Mark| cell * (mark.place[0] - viewpoint[0]).hypot(mark.place[1] - viewpoint[1]);
        for index in 0..self.marks.len() {
            let mark = &self.marks[index];
            if mark.fresh != 0 && !mark.is_confirmed {
                let around =
                    || placement.window.around(mark.cell).filter_map(|cell| self.mark_at(cell));
                let support = |other: &Mark| {
                    u32::from(other.fresh_returns)
                        + if other.holds(mark.fresh_z) { other.support.into() } else { 0 }
                };
                let needed = MIN_SUPPORT[usize::from(range_of(mark) > DENSE_REACH)];
                let is_confirmed = around().map(support).sum::<u32>() >= needed.into();
                // Noise carries a return of a steady thing into the next cell now and then.
                let alike = around()
                    .filter(|it| it.holds(mark.fresh_z) && it.is_seen_from(viewpoint, cell));
                let streak = alike.map(|it| it.streak).max().unwrap_or(0);
                (self.marks[index].is_confirmed, self.marks[index].streak) = (is_confirmed, streak);
            }
        }
        for mark in self.marks.iter_mut().filter(|mark| mark.fresh != 0) {
            mark.absorb(viewpoint, cell, range_of(mark));
            mark.last_hit = now;
        }
    }

    /// Clears what has left or lapsed. `movers` are the owners that this scan shows to be moving.
    /// Returns the cells where a mover was lost from view.
    pub fn review(
        &mut self,
        placement: &Placement,
        views: &[View],
        movers: &[u32],
        limits: Limits,
        now: Millis,
    ) -> Vec<usize> {
        let window = &placement.window;
        self.nearest_hits.clear();
        self.nearest_hits.resize(window.len(), f32::INFINITY);
        for mark in self.marks.iter().filter(|mark| mark.last_hit == now && mark.is_confirmed) {
            for cell in window.around(mark.cell) {
                let Some(other) = self.mark_at(cell) else { continue };
                let [x, y] = [0, 1].map(|axis| other.place[axis] - mark.place[axis]);
                self.nearest_hits[cell] = self.nearest_hits[cell].min(x * x + y * y);
            }
        }
        self.marks.par_iter_mut().with_min_len(256).for_each(|mark| {
            let is_movers = movers.contains(&mark.owner());
            let nearest_hit = self.nearest_hits[mark.cell].sqrt();
            mark.count_hit(nearest_hit.is_finite());
            if mark.last_hit == now {
                mark.is_moving = is_movers;
                // Ages are kept short, since the clock wraps around.
                let age =
                    if is_movers { 0 } else { now.wrapping_sub(mark.created).min(SETTLED_MS) };
                (mark.created, mark.absence) = (now.wrapping_sub(age), Absence::default());
            } else if is_movers {
                mark.solid = 0;
            } else {
                for view in views {
                    review_mark(mark, placement, view, nearest_hit < SAME_SURFACE, limits);
                }
            }
        });
        let has_lapsed = |mark: &Mark| {
            (mark.is_moving || !mark.is_confirmed) && now.wrapping_sub(mark.last_hit) > LAPSE_MS
        };
        let gone = self.marks.extract_if(.., |mark| mark.solid == 0 || has_lapsed(mark));
        let lost =
            gone.filter(|mark| mark.is_moving && mark.solid != 0).map(|mark| mark.cell).collect();
        self.index(window);
        self.is_settled.fill(false);
        let has_settled = |mark: &&Mark| {
            mark.is_confirmed && mark.last_hit.wrapping_sub(mark.created) >= SETTLED_MS
        };
        for mark in self.marks.iter().filter(has_settled) {
            window.around(mark.cell).for_each(|cell| self.is_settled[cell] = true);
        }
        lost
    }

    #[inline(always)]
    fn mark_at(&self, cell: usize) -> Option<&Mark> {
        self.marks.get(self.mark_of_cell[cell] as usize)
    }

    fn index(&mut self, window: &Window) {
        self.mark_of_cell.clear();
        self.mark_of_cell.resize(window.len(), NO_MARK);
        self.marks.iter().zip(0..).for_each(|(mark, index)| self.mark_of_cell[mark.cell] = index);
    }
}

/// Of a mark that the current scan has not hit.
fn review_mark(
    mark: &mut Mark,
    placement: &Placement,
    view: &View,
    is_hit_nearby: bool,
    limits: Limits,
) {
    let (View { sweep, terrain }, place) = (view, placement.to_vehicle(mark.place));
    let [x, y, _] = terrain.polar.origin;
    // The ground may be known better by now than when the mark was made.
    let levels = terrain.levels_at(place);
    mark.cut_above(levels.overhead);
    let is_ground =
        mark.top() < levels.obstacle - 0.3 * limits.min_height && terrain.is_bridged(place);
    let is_robot = (place[0] - x).abs().max((place[1] - y).abs()) < LIDAR_RADIUS
        || sweep
            .body
            .is_some_and(|body| body.contains([place[0], place[1], mark.top() - mark.layer]));
    if is_ground || is_robot {
        mark.solid = 0;
    } else if is_hit_nearby {
        mark.absence = Absence::default();
    } else if mark.solid != 0 {
        let is_same_view =
            mark.is_seen_from(placement.to_cells([x, y]), placement.window.cell as f32);
        mark.trace(&terrain.polar, place, is_same_view, is_same_view && terrain.watches(place));
    }
}
