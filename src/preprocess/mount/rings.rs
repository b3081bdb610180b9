//! Finds the position of a spinning lidar from its rings. Each ring has a constant elevation, but
//! only when it is seen from the point where the rays start.

use nalgebra::Vector3;

/// The width of an elevation bin, as rise over run. It is about a tenth of a degree.
const BIN: f32 = 0.002;
const BINS: usize = 1000;
/// A viewpoint is clearly better than another if its sharpness is higher by this factor.
const CLEAR_RATIO: f32 = 1.2;
/// A viewpoint shows rings if it is sharper by this factor than the points `BLUR_M` above and below
/// it.
const CONTRAST: f32 = 1.5;
const BLUR_M: f32 = 0.3;
/// Points higher than this above the ground belong to objects, which can show the rings.
pub const MIN_STANDING_HEIGHT_M: f32 = 0.2;
const MIN_POINTS: usize = 200;
const MAX_POINTS: usize = 1200;

/// A measure of how tightly the points cluster in elevation: the number of pairs that share a bin,
/// per point.
fn sharpness(points: impl Iterator<Item = [f32; 3]>) -> f32 {
    let (mut counts, mut pairs, mut all) = ([0u32; BINS + 1], 0, 0);
    for [x, y, z] in points {
        let bin = z / (x * x + y * y).sqrt() / BIN + BINS as f32 / 2.0;
        if (0.0..BINS as f32).contains(&bin) {
            // Each point counts in two bins, so that a ring on the border between bins is as sharp
            // as any other ring.
            for count in &mut counts[bin as usize..][..2] {
                pairs += *count;
                *count += 1;
            }
        }
        all += 1;
    }
    pairs as f32 / all.max(1) as f32
}

/// Takes at most `MAX_POINTS` of the points. Returns `None` if there are too few to show rings.
fn thinned(points: &[[f32; 3]]) -> Option<Vec<[f32; 3]>> {
    let kept: Vec<_> = points.iter().copied().step_by(points.len() / MAX_POINTS + 1).collect();
    if kept.len() < MIN_POINTS { None } else { Some(kept) }
}

fn sharpness_from(origin: Vector3<f32>, points: &[[f32; 3]]) -> f32 {
    sharpness(points.iter().map(|&at| (Vector3::from(at) - origin).into()))
}

fn shows_rings(origin: Vector3<f32>, points: &[[f32; 3]]) -> bool {
    let blurred =
        [-BLUR_M, BLUR_M].map(|rise| sharpness_from(origin + Vector3::z() * rise, points));
    sharpness_from(origin, points) > CONTRAST * blurred[0].max(blurred[1])
}

/// Whether the rings show that the rays start at the origin. `points` must not include the ground.
pub fn rays_start_at_origin(points: &[[f32; 3]]) -> bool {
    thinned(points).is_some_and(|points| shows_rings(Vector3::zeros(), &points))
}

/// Finds the lidar's position, or returns `None` if no position is clearly the best.
///
/// `points` must be levelled, with the ground at z = 0. They must not include the ground, because
/// rings on level ground look sharp from any height.
pub fn find_origin(points: &[[f32; 3]], guess: [f32; 3]) -> Option<[f32; 3]> {
    let points = thinned(points)?;
    let seen_from = |origin: Vector3<f32>| (sharpness_from(origin, &points), origin);
    let by_sharpness = |a: &(f32, _), b: &(f32, _)| a.0.total_cmp(&b.0);
    // A coarse search along the vehicle's centre line comes first, from 2 m behind to 4 m ahead,
    // and up to 3.5 m high.
    let places = (-8..=16).flat_map(|x| (2..=70).map(move |z| (x as f32 * 0.25, z as f32 * 0.05)));
    let views = places.map(|(x, z)| seen_from(Vector3::new(guess[0] + x, guess[1], z)));
    let mut best = views.max_by(by_sharpness)?;
    for step in [0.2, 0.2, 0.1, 0.1, 0.05, 0.05, 0.025] {
        let shifts =
            (0..27).map(|at| Vector3::new(at % 3 - 1, at / 3 % 3 - 1, at / 9 - 1).cast::<f32>());
        let around =
            shifts.map(|shift| best.1 + shift.component_mul(&Vector3::new(step, step, step / 5.0)));
        best = around.map(seen_from).max_by(by_sharpness)?;
    }
    if !shows_rings(best.1, &points) {
        return None;
    }
    let is_elsewhere = best.0 > CLEAR_RATIO * seen_from(guess.into()).0;
    Some(if is_elsewhere { best.1.into() } else { guess })
}
