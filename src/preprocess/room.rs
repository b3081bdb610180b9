//! Whether a level sensor is indoors.

use super::{
    ground::Ground,
    plane::{Plane, count_sectors, is_near, lowest_in_each_cell},
    sample::{SECTORS, quantile, sector_of},
};

/// Even a narrow street is open for farther than this, along its length.
const ROOM_REACH: f32 = 14.0;
/// The same for a sensor that looks one way only, and may be facing a house.
const NARROW_VIEW_REACH: f32 = 5.0;

/// `too_near` counts the returns that are not among `points` because of `range.min`.
pub fn is_room(points: &[[f32; 3]], too_near: usize) -> bool {
    // A ceiling with no floor may just be the ground, seen by a sensor that is upside down.
    let is_roofed = || has_ceiling(points) && Ground::level_under(points).is_some();
    is_walled_in(points) || is_roofed() || is_on_a_desk(points, too_near)
}

/// Most returns are within reach, and they are not the ground.
fn is_on_a_desk(points: &[[f32; 3]], too_near: usize) -> bool {
    let within_reach = points.iter().filter(|[x, y, z]| x * x + y * y + z * z < 1.0).count();
    2 * (within_reach + too_near) > points.len() + too_near && Ground::level_under(points).is_none()
}

fn is_walled_in(points: &[[f32; 3]]) -> bool {
    let mut reaches = vec![Vec::new(); SECTORS];
    let mut below_and_above = [[false; 2]; SECTORS];
    for &[x, y, z] in points {
        let sector = sector_of(x, y);
        reaches[sector].push(x.hypot(y));
        below_and_above[sector][usize::from(z > 0.0)] = true;
    }
    let seen: Vec<_> = (reaches.iter_mut().zip(below_and_above))
        .filter(|(reaches, _)| reaches.len() >= 20)
        .map(|(reaches, sides)| (quantile(reaches, 0.9), sides == [true; 2]))
        .collect();
    let limit = if seen.len() >= SECTORS * 3 / 4 { ROOM_REACH } else { NARROW_VIEW_REACH };
    let closed = seen.iter().filter(|&&(reach, has_wall)| has_wall && reach < limit).count();
    closed >= 2 && 10 * closed >= 9 * seen.len()
}

/// A level plane that holds much of what is overhead, as leaves do not.
fn has_ceiling(points: &[[f32; 3]]) -> bool {
    let overhead = points.iter().copied().filter(|at| is_near(at) && at[2] > 0.5);
    let highest = lowest_in_each_cell(overhead.map(|[x, y, z]| [x, y, -z]));
    Plane::ransac(&highest, 0.05).is_some_and(|ceiling| {
        let inliers: Vec<_> =
            highest.iter().copied().filter(|&cell| ceiling.is_inlier(cell)).collect();
        3 * inliers.len() > highest.len() && count_sectors(inliers) >= SECTORS / 2
    })
}
