//! Adds a segmented frame to the map.

use std::time::Duration;

use super::{
    Map,
    grid::{LETHAL, UNKNOWN},
    mark::Mark,
    occupancy::LidarEvidence,
    occupants::Occupants,
    terrain::{Presence, Terrain, Verdict, View},
};
use crate::{
    frame::{Points, Sweep},
    network::Probabilities,
};

/// A robot that has stood still for this long is assumed to be waiting for its path to clear.
const MIN_WAITING_TIME: Duration = Duration::from_secs(3);

/// A frame's points, with the results of the network, the segmentation and the tracker.
#[derive(Clone, Copy)]
struct SegmentedFrame<'a> {
    points: &'a Points,
    probabilities: &'a [Probabilities],
    terrain: &'a Terrain,
    occupants: &'a Occupants,
}

impl Map {
    /// Adds the ground and the obstacles that a frame shows, and clears what it shows to be gone.
    pub fn integrate(
        &mut self,
        points: &Points,
        probabilities: &[Probabilities],
        terrain: &Terrain,
        occupants: &Occupants,
    ) {
        self.has_stale_sweep = terrain.views.iter().any(|view| !view.is_live);
        if self.is_live() {
            self.transient_costs.clear();
        }
        let mut all_evidence = Vec::new();
        for (sweep, view) in points.sweeps.iter().zip(&terrain.views) {
            let lidar = &mut self.lidars[sweep.input];
            lidar.recurrence.remember(&view.sparse_places);
            if !view.is_live {
                continue;
            }
            lidar.last_seen = if sweep.is_blind { None } else { Some(self.now) };
            lidar.field_of_view.widen(&view.polar);
            let highest_slopes = lidar.field_of_view.highest_slopes();
            all_evidence.push(LidarEvidence {
                lidar: sweep.input,
                view,
                highest_slopes,
                is_waiting: self.now - self.standing_since > MIN_WAITING_TIME,
            });
            self.add_sweep(
                sweep,
                view,
                SegmentedFrame { points, probabilities, terrain, occupants },
            );
        }
        self.review(&all_evidence, occupants);
    }

    fn add_sweep(&mut self, sweep: &Sweep, view: &View, frame: SegmentedFrame) {
        let SegmentedFrame { points, probabilities, terrain, occupants } = frame;
        let (placement, now) = (&self.placement, self.now);
        let cell_of = |row: usize| placement.index([points.rows[row].x, points.rows[row].y]);
        let add_ground = || {
            for row in sweep.rows.clone().filter(|&row| terrain.verdicts[row].is_ground()) {
                if let Some(cell) = cell_of(row) {
                    self.ground.add(
                        cell,
                        &points.rows[row],
                        probabilities[row],
                        terrain.verdicts[row],
                    );
                }
            }
            self.ground.add_shores(placement, view);
            self.ground.add_drops(placement, view)
        };
        let mark_obstacles = || {
            for row in sweep.rows.clone().filter(|&row| terrain.verdicts[row].is_obstacle()) {
                let (point, Some(cell)) = (&points.rows[row], cell_of(row)) else { continue };
                let is_carried = terrain.presences[row] == Presence::Carried;
                match terrain.verdicts[row] {
                    Verdict::Hazard => self.transient_costs.push((cell, LETHAL)),
                    Verdict::Sparse => self.transient_costs.push((cell, UNKNOWN)),
                    // A part of the robot blocks its cell, but must leave no trail.
                    Verdict::Obstacle if is_carried && !self.occupancy.is_confirmed(cell) => {
                        self.transient_costs.push((cell, LETHAL));
                    }
                    Verdict::Obstacle => self.occupancy.hit(
                        placement,
                        cell,
                        point,
                        occupants.of_row(row),
                        now,
                        || {
                            let bottom =
                                view.levels_at([point.x, point.y]).ground.min(point.z as f32);
                            Mark::new(cell, bottom, bottom + self.limits.max_height, now)
                        },
                    ),
                    _ => continue,
                }
                self.own_parts.add(point);
            }
            self.occupancy.absorb(placement, sweep.input, view, now);
        };
        let (edges, ()) = rayon::join(add_ground, mark_obstacles);
        self.transient_costs.extend(edges.into_iter().map(|cell| (cell, LETHAL)));
    }

    /// Clears the marks and the ground that this frame's evidence no longer supports.
    fn review(&mut self, all_evidence: &[LidarEvidence], occupants: &Occupants) {
        let views: Vec<_> = all_evidence.iter().map(|lidar| lidar.view).collect();
        if self.is_live() {
            for vacated in self.occupancy.review(&self.placement, all_evidence, occupants, self.now)
            {
                // The lidar saw only the near side of the obstacle, so the cells around the mark
                // are hidden too.
                self.placement.window.around(vacated).for_each(|cell| self.ground.hide(cell));
            }
        }
        for lost in &occupants.lost {
            self.ground.hide_around(&self.placement, lost, self.limits.min_height, &views);
        }
        self.ground.review(&self.placement, &views);
    }
}
