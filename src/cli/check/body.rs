//! Finds the returns from the robot's own body and load. They stay in the same place relative to
//! the lidar while the robot drives. Walls, and people or vehicles that keep pace, are excluded.

use std::collections::{BTreeMap, BTreeSet};

use nalgebra::{Vector2, Vector3};

use crate::network::Category;

const CELL_M: f32 = 0.1;
const REACH_M: f32 = 8.0;
/// Returns below this height are ignored, because the ground also looks the same in every scan.
const MIN_HEIGHT_M: f32 = 0.25;
/// Returns more than this far above the lidar are ignored, because a ceiling also looks the same in
/// every scan.
const MAX_RISE_M: f32 = 1.0;
/// A scan counts only if the robot has moved this far since the last one that counted.
const MIN_STEP_M: f32 = 0.1;
const MIN_SCANS: u32 = 5;
const MAX_SCANS: u32 = 100;
/// A cell can belong to a part of the body if it is hit in this share of the scans. The share is
/// low because dark paint gives returns only now and then.
const LOW_HIT_SHARE: f32 = 0.1;
/// A part must also have one cell that is hit in more than this share of the scans. Together, the
/// two shares are a threshold with hysteresis.
const HIGH_HIT_SHARE: f32 = 0.5;
/// A part belongs to the body if it is within this distance of the lidar.
const MAX_DISTANCE_M: f32 = 2.5;
/// A part also belongs to the body if it is within this distance of another part of the body.
const MAX_GAP_M: f32 = 1.5;
/// A cluster that lies to one side of the lidar and is longer than this is a wall, or a vehicle
/// that drives alongside.
const MAX_LENGTH_ASIDE_M: f32 = 1.5;
/// A cluster is a person if more than this share of its hits is labelled as a person.
const PERSON_SHARE: f32 = 0.2;
const MARGIN_CELLS: i32 = 1;

type Cell = [i32; 3];

/// The number of scans that hit a cell: in total, labelled as a person, and labelled as noise.
#[derive(Default, Clone, Copy)]
struct Hits {
    all: u32,
    as_person: u32,
    as_noise: u32,
}

#[derive(Default)]
pub struct BodyFinder {
    hits: BTreeMap<Cell, Hits>,
    /// For each 2D cell, the number of scans that saw ground there.
    ground: BTreeMap<[i32; 2], u32>,
    scans: u32,
    lidar: Vector3<f32>,
    /// The motion since the last scan that counted.
    step: Vector2<f32>,
    /// The sum of all counted steps, which gives the robot's axis of travel.
    heading: Vector2<f32>,
}

impl BodyFinder {
    /// Adds a scan. All arguments are in the frame of the parameter `body`. `step` is the motion
    /// since the previous scan.
    pub fn add_scan(
        &mut self,
        lidar: [f32; 3],
        returns: impl Iterator<Item = ([f32; 3], Category)>,
        step: Vector2<f32>,
    ) {
        self.step += step;
        if self.step.norm() < MIN_STEP_M || self.scans == MAX_SCANS {
            return;
        }
        // Flip backward steps, so that reversing does not cancel out the heading.
        self.heading += self.step * self.step.dot(&self.heading).signum();
        self.step = Vector2::zeros();
        self.lidar = lidar.into();
        self.scans += 1;

        let mut categories = BTreeMap::<Cell, Category>::new();
        let mut ground = BTreeSet::new();
        for (position, category) in returns {
            let offset = Vector3::from(position) - self.lidar;
            if offset.xy().norm() > REACH_M || offset.z > MAX_RISE_M {
                continue;
            }
            let cell = position.map(|metres| (metres / CELL_M).floor() as i32);
            if position[2] > MIN_HEIGHT_M {
                categories.insert(cell, category);
            } else if category == Category::Ground {
                ground.insert([cell[0], cell[1]]);
            }
        }
        for (cell, category) in categories {
            let hits = self.hits.entry(cell).or_default();
            hits.all += 1;
            hits.as_person += u32::from(category == Category::Human);
            hits.as_noise += u32::from(category == Category::Noise);
        }
        for place in ground {
            *self.ground.entry(place).or_default() += 1;
        }
    }

    /// The bounding box of all parts with a margin, in the form of the parameter `body`. Returns
    /// `None` if the robot has not driven far enough, or if no part was found.
    pub fn body(&self) -> Option<[f32; 6]> {
        if self.scans < MIN_SCANS {
            return None;
        }
        let mut candidates = self.recurring_clusters();
        candidates.retain(|cells| self.may_be_a_part(cells));
        let mut body = Vec::<Cell>::new();
        loop {
            let is_joined = |cells: &mut Vec<Cell>| {
                distance(cells, self.lidar.xy()) < MAX_DISTANCE_M
                    || body.iter().any(|&cell| distance(cells, centre_of(cell)) < MAX_GAP_M)
            };
            let joined: Vec<_> = candidates.extract_if(.., is_joined).flatten().collect();
            if joined.is_empty() {
                break;
            }
            body.extend(joined);
        }
        let mut bounds = [0.0; 6];
        for axis in 0..3 {
            let along = || body.iter().map(|cell| cell[axis]);
            // Dividing by 10 gives numbers that print with fewer digits than multiplying by 0.1.
            bounds[2 * axis] = (along().min()? - MARGIN_CELLS) as f32 / CELL_M.recip();
            bounds[2 * axis + 1] = (along().max()? + 1 + MARGIN_CELLS) as f32 / CELL_M.recip();
        }
        Some(bounds)
    }

    /// The connected components of the cells that are hit repeatedly.
    fn recurring_clusters(&self) -> Vec<Vec<Cell>> {
        let [low, high] =
            [LOW_HIT_SHARE, HIGH_HIT_SHARE].map(|share| (share * self.scans as f32).max(2.0));
        // The network may label an isolated return from the body as noise. Real noise, such as
        // snow, does not stay in one cell for most scans, so such a cell counts anyway.
        let recurs =
            |hits: &Hits| (hits.all - hits.as_noise) as f32 >= low || hits.all as f32 > high;
        let recurring = self.hits.iter().filter(|(_, hits)| recurs(hits));
        let mut unvisited: BTreeSet<Cell> = recurring.map(|(&cell, _)| cell).collect();
        let mut clusters = Vec::new();
        while let Some(first) = unvisited.pop_first() {
            let mut cells = vec![first];
            let mut visited = 0;
            while let Some(&[x, y, z]) = cells.get(visited) {
                let around = (0..27).map(|at| [x + at % 3 - 1, y + at / 3 % 3 - 1, z + at / 9 - 1]);
                cells.extend(around.filter(|cell| unvisited.remove(cell)));
                visited += 1;
            }
            if cells.iter().any(|cell| self.hits[cell].all as f32 > high) {
                clusters.push(cells);
            }
        }
        clusters
    }

    fn may_be_a_part(&self, cells: &[Cell]) -> bool {
        let sum = |count: fn(Hits) -> u32| cells.iter().map(|it| count(self.hits[it])).sum::<u32>();
        let is_person = sum(|it| it.as_person) as f32 > PERSON_SHARE * sum(|it| it.all) as f32;
        !is_person && !self.runs_alongside(cells) && !self.lies_beyond_open_ground(cells)
    }

    fn runs_alongside(&self, cells: &[Cell]) -> bool {
        let ahead = self.heading.normalize();
        let span = |axis: Vector2<f32>| {
            let along = cells.iter().map(|&cell| axis.dot(&(centre_of(cell) - self.lidar.xy())));
            [along.clone().fold(f32::MAX, f32::min), along.fold(f32::MIN, f32::max)]
        };
        let [back, front] = span(ahead);
        let [right, left] = span(Vector2::new(-ahead.y, ahead.x));
        let is_to_one_side = right > 0.0 || left < 0.0;
        (is_to_one_side && front - back > MAX_LENGTH_ASIDE_M) || front - back > REACH_M
    }

    /// Whether ground is visible between the lidar and the cluster. If so, the cluster is not part
    /// of the robot, because the robot would hide that ground.
    fn lies_beyond_open_ground(&self, cells: &[Cell]) -> bool {
        let range_of =
            |cell: &&Cell| ((centre_of(**cell) - self.lidar.xy()).norm() / CELL_M) as u32;
        let Some(nearest) = cells.iter().min_by_key(range_of) else { return false };
        let direction = (centre_of(*nearest) - self.lidar.xy()).normalize();
        (0..range_of(&nearest).saturating_sub(2)).any(|steps| {
            let place = self.lidar.xy() / CELL_M + direction * steps as f32;
            let seen = self.ground.get(&[place.x, place.y].map(|cells| cells.floor() as i32));
            seen.is_some_and(|&scans| scans as f32 > LOW_HIT_SHARE * self.scans as f32)
        })
    }
}

fn centre_of([x, y, _]: Cell) -> Vector2<f32> {
    Vector2::new(x as f32 + 0.5, y as f32 + 0.5) * CELL_M
}

/// The horizontal distance from `place` to the nearest of `cells`.
fn distance(cells: &[Cell], place: Vector2<f32>) -> f32 {
    cells.iter().map(|&cell| (centre_of(cell) - place).norm()).fold(f32::MAX, f32::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    type Return = ([f32; 3], Category);

    /// A row of lidar returns along x.
    fn row([first, last]: [f32; 2], y: f32, z: f32, category: Category) -> Vec<Return> {
        let count = ((last - first) / 0.05) as u8;
        (0..=count).map(|at| ([first + 0.05 * f32::from(at), y, z], category)).collect()
    }

    /// The body found for a robot with a mast behind its lidar. `others` gives each scan's other
    /// returns.
    fn body(step: f32, others: impl Fn(u32) -> Vec<Return>) -> Option<[f32; 6]> {
        let mut finder = BodyFinder::default();
        for scan in 0..20 {
            let returns = others(scan).into_iter().chain([([-0.55, 0.05, 0.85], Category::Static)]);
            finder.add_scan([0.0, 0.0, 1.0], returns, Vector2::x() * step);
        }
        finder.body()
    }

    const MAST_ALONE: Option<[f32; 6]> = Some([-0.7, -0.4, -0.1, 0.2, 0.7, 1.0]);

    #[test]
    fn a_bonnet_that_returns_only_now_and_then_is_covered_once_the_robot_drives() {
        let bonnet = |scan: u32| {
            let end = if scan.is_multiple_of(5) { 2.32 } else { 2.02 };
            row([2.02, end], 0.05, 0.65, Category::Vehicle)
        };
        assert_eq!(body(0.3, bonnet), Some([-0.7, 2.4, -0.1, 0.2, 0.5, 1.0]));
        assert_eq!(body(0.0, bonnet), None);
    }

    #[test]
    fn a_person_and_a_vehicle_that_keep_pace_are_left_out() {
        assert_eq!(body(0.3, |_| row([0.0, 0.4], 0.8, 1.2, Category::Human)), MAST_ALONE);
        assert_eq!(body(0.3, |_| row([-2.0, 2.0], 1.2, 0.8, Category::Vehicle)), MAST_ALONE);
        let cart_ahead = |_| {
            let floor = row([1.0, 1.8], 0.05, 0.0, Category::Ground);
            [floor, row([2.0, 2.5], 0.05, 0.5, Category::Static)].concat()
        };
        assert_eq!(body(0.3, cart_ahead), MAST_ALONE);
    }
}
