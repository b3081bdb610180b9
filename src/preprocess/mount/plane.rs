//! Fits a plane to the lowest points around the origin, by RANSAC.

use nalgebra::{Matrix3, Vector3};

use crate::preprocess::sample::{SECTORS, sector_of};

/// Only points within this many metres of the origin are used.
const RADIUS: f32 = 20.0;
/// The size of a cell, in metres. With larger cells, a room has too few bare cells.
const CELL: f32 = 0.25;
/// The inlier threshold, in metres. It is less than the height of a kerb, so that road and pavement
/// are different planes.
pub const TOLERANCE: f32 = 0.05;
/// A point more than this many metres below a plane is evidence that the plane is not the ground.
const CLEARANCE: f32 = 0.25;
/// The ground can be at most this many metres above the origin. The origin of a vehicle's frame may
/// be slightly below the road.
const MAX_OFFSET: f32 = 0.5;
/// The most times that a plane is refitted to its inliers. On a crowned road, fewer refits leave
/// the plane wherever the best candidate happened to be.
const REFITS: usize = 10;
const ITERATIONS: usize = 200;
const MIN_CELLS: usize = 40;
/// At least this share of all cells must be inliers, because any cloud has a level plane through a
/// few cells.
const MIN_SHARE: f32 = 0.1;

/// The weight of a point in a fit. Near ground counts more, because the vehicle stands on it.
pub fn weight(x: f32, y: f32) -> f32 {
    1.0 / (x * x + y * y + 9.0)
}

/// The plane `z = slope[0] * x + slope[1] * y + offset`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Plane {
    pub slope: [f32; 2],
    pub offset: f32,
}

impl Plane {
    /// How far a point lies above the plane, measured along z.
    #[inline(always)]
    pub fn height_of(&self, [x, y, z]: [f32; 3]) -> f32 {
        z - (self.slope[0] * x + self.slope[1] * y + self.offset)
    }

    pub fn is_inlier(&self, point: [f32; 3]) -> bool {
        self.height_of(point).abs() < TOLERANCE
    }

    pub fn normal(&self) -> Vector3<f64> {
        Vector3::new(-self.slope[0], -self.slope[1], 1.0).cast::<f64>().normalize()
    }

    /// Fits a plane by weighted least squares. `stiffness`, in square metres, pulls the slope
    /// towards 0.
    pub fn fit(points: impl IntoIterator<Item = [f32; 3]>, stiffness: f64) -> Option<Self> {
        let mut normal = Matrix3::zeros();
        let mut moments = Vector3::zeros();
        for [x, y, z] in points {
            let place = Vector3::new(x, y, 1.0).cast::<f64>();
            let weight = f64::from(weight(x, y));
            normal += weight * place * place.transpose();
            moments += weight * f64::from(z) * place;
        }
        normal += Matrix3::from_diagonal(&[1.0, 1.0, 0.0].into()) * stiffness * normal.m33;
        let solution = (normal.try_inverse()? * moments).cast::<f32>();
        Some(Self { slope: [solution.x, solution.y], offset: solution.z })
    }

    /// Finds the plane with the most `cells` on it and the fewest below it. Returns `None` if that
    /// plane has too few inliers to be the ground.
    pub fn ransac(cells: &[[f32; 3]], max_slope: f32) -> Option<Self> {
        if cells.len() < MIN_CELLS {
            return None;
        }
        let is_plausible = |plane: &Self| {
            plane.slope[0].hypot(plane.slope[1]) < max_slope && plane.offset < MAX_OFFSET
        };
        // The weights are integers, so that the compiler can vectorise their sum.
        let [xs, ys, zs] = [0, 1, 2].map(|axis| Vec::from_iter(cells.iter().map(|at| at[axis])));
        let weights: Vec<_> = cells.iter().map(|&[x, y, _]| (1e5 * weight(x, y)) as i32).collect();
        let score = |plane: &Self| {
            let heights =
                xs.iter().zip(&ys).zip(&zs).map(|((&x, &y), &z)| plane.height_of([x, y, z]));
            let vote = |(height, &weight): (f32, &i32)| {
                (if height.abs() < TOLERANCE { weight } else { 0 })
                    - if height < -CLEARANCE { weight / 2 } else { 0 }
            };
            heights.zip(&weights).map(vote).sum::<i32>()
        };
        // Irrational step sizes spread the triples evenly over the cells, without a random number
        // generator.
        let pick = |candidate: usize, step: f64| {
            cells[((candidate as f64 * step.sqrt()).fract() * cells.len() as f64) as usize]
        };
        let candidates = (1..=ITERATIONS).filter_map(|candidate| {
            Self::fit([2.0, 3.0, 5.0].map(|step| pick(candidate, step)), 0.0).filter(is_plausible)
        });
        let plane = candidates.max_by_key(score)?.refitted(cells).filter(is_plausible)?;
        let enough = MIN_CELLS.max((MIN_SHARE * cells.len() as f32) as usize);
        if plane.inliers(cells).count() >= enough { Some(plane) } else { None }
    }

    fn refitted(mut self, cells: &[[f32; 3]]) -> Option<Self> {
        for _ in 0..REFITS {
            let next = Self::fit(self.inliers(cells), 0.0)?;
            if next == self {
                break;
            }
            self = next;
        }
        Some(self)
    }

    fn inliers(self, cells: &[[f32; 3]]) -> impl Iterator<Item = [f32; 3]> {
        cells.iter().copied().filter(move |&cell| self.is_inlier(cell))
    }
}

pub fn is_near(&[x, y, _]: &[f32; 3]) -> bool {
    x * x + y * y < RADIUS * RADIUS
}

/// Returns the lowest point of each *bare* cell, which is a cell with no object standing in it.
/// Other cells are left out, because the lowest returns of a wall are not the floor. All `points`
/// must satisfy `is_near`.
pub fn bare_cells(points: &[[f32; 3]], max_slope: f32) -> Vec<[f32; 3]> {
    let side = (2.0 * RADIUS / CELL) as usize;
    let cell_of = |point: &[f32; 3]| {
        let [row, column] =
            [0, 1].map(|axis| (((point[axis] + RADIUS) / CELL) as usize).min(side - 1));
        row * side + column
    };
    let mut slot_of_cell = vec![u16::MAX; side * side];
    let mut cells: Vec<([f32; 3], bool)> = Vec::new();
    for point in points {
        match cells.get_mut(usize::from(slot_of_cell[cell_of(point)])) {
            Some((lowest, _)) if point[2] < lowest[2] => *lowest = *point,
            Some(_) => {}
            None => {
                slot_of_cell[cell_of(point)] = cells.len() as u16;
                cells.push((*point, true));
            }
        }
    }
    let standing = 2.0 * TOLERANCE + 1.5 * CELL * max_slope..1.0;
    for point in points {
        let (lowest, is_bare) = &mut cells[usize::from(slot_of_cell[cell_of(point)])];
        *is_bare &= !standing.contains(&(point[2] - lowest[2]));
    }
    let is_low = |[x, y, z]: [f32; 3]| z < MAX_OFFSET + max_slope * (x * x + y * y).sqrt();
    cells.into_iter().filter(|&(at, is_bare)| is_bare && is_low(at)).map(|(at, _)| at).collect()
}

/// How many sectors hold more than a stray point or two.
pub fn count_sectors(points: impl IntoIterator<Item = [f32; 3]>) -> usize {
    let mut counts = [0; SECTORS];
    points.into_iter().for_each(|[x, y, _]| counts[sector_of(x, y)] += 1);
    counts.iter().filter(|&&count| count >= 3).count()
}
