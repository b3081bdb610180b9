//! Measures a level sensor's height from the ground around it.

use std::collections::BTreeMap;

use nalgebra::{Matrix3, Vector3};

use crate::sparse::encoding::LidarPoint;

const RADIUS: f64 = 20.0;
const CELL: f64 = 0.5;
/// Less than a kerb, so that road and pavement are different planes.
const TOLERANCE: f64 = 0.05;
const STEEPEST_SLOPE: f64 = 0.15;
const CANDIDATES: usize = 400;
const FEWEST_CELLS: usize = 40;
/// Of all cells. Any cloud has some level plane through a few of them.
const SMALLEST_SHARE: f64 = 0.1;

/// z = plane . (x, y, 1)
type Plane = Vector3<f64>;

#[derive(Clone, Copy)]
struct Sample {
    place: Vector3<f64>,
    z: f64,
    /// Near ground counts more: it is what the vehicle stands on.
    weight: f64,
}

impl Sample {
    fn lies_on(&self, plane: &Plane) -> bool {
        (plane.dot(&self.place) - self.z).abs() < TOLERANCE
    }
}

/// To the millimetre, so that the logged value, once declared, gives the same labels.
pub fn height_above(points: &[LidarPoint]) -> Option<f64> {
    let samples = lowest_in_each_cell(points);
    if samples.len() < FEWEST_CELLS {
        return None;
    }
    let on = |plane: Plane| samples.iter().filter(move |sample| sample.lies_on(&plane));
    let support = |plane: Plane| on(plane).map(|sample| sample.weight).sum::<f64>();
    // Steps of irrational size spread the triples evenly, with no random state.
    let pick = |candidate: usize, step: f64| {
        &samples[((candidate as f64 * step.sqrt()).fract() * samples.len() as f64) as usize]
    };
    let candidates = (1..=CANDIDATES)
        .filter_map(|candidate| fit([2.0, 3.0, 5.0].map(|step| pick(candidate, step))));
    let (_, mut plane) =
        candidates.map(|plane| (support(plane), plane)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    for _ in 0..3 {
        plane = fit(on(plane))?;
    }
    let enough = FEWEST_CELLS.max((SMALLEST_SHARE * samples.len() as f64) as usize);
    (on(plane).count() >= enough).then(|| (-plane.z * 1e3).round() / 1e3)
}

fn lowest_in_each_cell(points: &[LidarPoint]) -> Vec<Sample> {
    let mut cells = BTreeMap::new();
    for [x, y, z, _] in points.iter().map(|point| point.map(f64::from)) {
        if x * x + y * y < RADIUS * RADIUS {
            let sample =
                Sample { place: Vector3::new(x, y, 1.0), z, weight: 1.0 / (x * x + y * y + 9.0) };
            let lowest =
                cells.entry([x, y].map(|axis| (axis / CELL).floor() as i32)).or_insert(sample);
            if z < lowest.z {
                *lowest = sample;
            }
        }
    }
    cells.into_values().collect()
}

/// By least squares, if that is level enough to be ground.
fn fit<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Option<Plane> {
    let (mut normal, mut moments) = (Matrix3::zeros(), Vector3::zeros());
    for Sample { place, z, weight } in samples {
        normal += *weight * place * place.transpose();
        moments += weight * z * place;
    }
    Some(normal.try_inverse()? * moments).filter(|plane| plane.xy().norm() < STEEPEST_SLOPE)
}
