//! Tells which way is up, and so a floor from a ceiling.

use std::f64::consts::{FRAC_PI_2, PI};

use nalgebra::{UnitQuaternion, Vector3};

use super::{
    ground::{Ground, near_after},
    height::MAX_ERROR_M,
    sample::{SECTORS, quantile, sector_of},
};

// Evidence is in log odds of being upright.
/// Most lidars are upright, and more so where tf or a parameter says it.
const PRIOR: f32 = 2.0;
const PRIOR_IF_GIVEN: f32 = 4.0;
/// A plane with none across from it is most likely the floor, and more so out of doors.
const ONLY_PLANE: f32 = 3.5;
const NO_WALLS: f32 = 2.0;
/// It takes this much to turn a cloud over. Between this and 0, neither way is taken.
const SURELY_INVERTED: f32 = -1.0;
/// Metres from a small robot's lidar to a floor that it does not see.
pub const USUAL_HEIGHT: f64 = 0.8;
/// Even a narrow street is open for farther than this, along its length.
const ROOM_REACH: f32 = 14.0;

/// The ground, in whichever direction it lies. `None` if there is none, or it may be a ceiling.
pub fn find_ground(points: &[[f32; 3]], is_given_upright: bool) -> Option<Ground> {
    let turned = |roll, yaw| UnitQuaternion::from_euler_angles(roll, 0.0, yaw);
    // This goes first, because in an optical frame a wall ahead or behind would pass for ground.
    if is_optical(points) {
        let ground = Ground::under(points, &turned(-FRAC_PI_2, 0.0))?;
        return Some(Ground { levelling: turned(0.0, -FRAC_PI_2) * ground.levelling, ..ground });
    }
    let ground = below_or_above(points, is_given_upright)?;
    (is_given_upright || !may_be_a_wall(points, &ground)).then_some(ground)
}

fn below_or_above(points: &[[f32; 3]], is_given_upright: bool) -> Option<Ground> {
    let upside_down = UnitQuaternion::from_euler_angles(PI, 0.0, 0.0);
    let below = Ground::under(points, &UnitQuaternion::identity());
    // Ground at the origin's own height is a vehicle's frame, and is found from both sides.
    let above = Ground::under(points, &upside_down).filter(|it| it.height > 0.15);
    let Some(above) = above.filter(|_| below.is_none_or(|it| it.height.abs() > 0.05)) else {
        return below;
    };

    let nearer =
        1.5 * (above.height / below.map_or(USUAL_HEIGHT, |it| it.height.max(0.1))).ln() as f32;
    let larger = match below {
        Some(below) => (below.support / above.support).ln().clamp(-ONLY_PLANE, ONLY_PLANE),
        None if is_walled_in(points) => -ONLY_PLANE,
        None => -ONLY_PLANE - NO_WALLS,
    };
    let standing = match below.filter(|below| below.support > above.support) {
        Some(below) => evidence_of_standing(points, &below),
        None => -evidence_of_standing(points, &above),
    };
    let prior = if is_given_upright { PRIOR_IF_GIVEN } else { PRIOR };
    // A low lidar that is upside down sees a room just as a high one that is upright does. Only
    // what stands in the room tells them apart.
    let is_empty_room = standing > SURELY_INVERTED && is_walled_in(points);
    match prior + nearer + larger + standing {
        ..SURELY_INVERTED if is_empty_room => None,
        ..SURELY_INVERTED => Some(above),
        0.0.. => below,
        _ => None,
    }
}

/// To a lidar that lies on its side, a wall is the ground. The true ground then looks like a wall
/// that is larger and nearer than that, and taller than most.
fn may_be_a_wall(points: &[[f32; 3]], ground: &Ground) -> bool {
    let to_level = ground.levelling.cast::<f32>();
    let is_high = |at: &[f32; 3]| (to_level * Vector3::from(*at)).z > ROOM_REACH / 2.0;
    let high = Vec::from_iter(points.iter().copied().filter(is_high));
    let sides = [[FRAC_PI_2, 0.0], [-FRAC_PI_2, 0.0], [0.0, FRAC_PI_2], [0.0, -FRAC_PI_2]];
    let is_likelier = |[roll, pitch]: [f64; 2]| {
        let turn = UnitQuaternion::from_euler_angles(roll, pitch, 0.0);
        let Some(side) = Ground::level_after(points, &turn) else { return false };
        let is_on_it = |at: &&[f32; 3]| {
            let depth = -(side.levelling * Vector3::from(**at).cast::<f64>()).z;
            (depth - side.height).abs() < MAX_ERROR_M
        };
        side.support > ground.support && 2 * high.iter().filter(is_on_it).count() > high.len()
    };
    !high.is_empty() && sides.into_iter().any(is_likelier)
}

/// Things stand on a floor, so that more rays pass just over their tops than just under them.
fn evidence_of_standing(points: &[[f32; 3]], floor: &Ground) -> f32 {
    const COLUMNS: f32 = 120.0;
    const JUMP: f32 = 0.5;
    const MAX_EVIDENCE: f32 = 4.0;
    let ray = |[x, y, z]: [f32; 3]| {
        let range = (x * x + y * y).sqrt();
        let is_furniture = (0.3..1.6).contains(&(z + floor.height as f32));
        ((y.atan2(x) / std::f32::consts::TAU * COLUMNS).floor(), z / range, range, is_furniture)
    };
    let mut rays: Vec<_> = near_after(points, &floor.levelling).into_iter().map(ray).collect();
    rays.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let [mut tops, mut bottoms] = [0.0f32; 2];
    for pair in rays.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        let [(_, _, lower, is_lower_thing), (_, _, upper, is_upper_thing)] = [pair[0], pair[1]];
        tops += f32::from(is_lower_thing && upper > lower + JUMP);
        bottoms += f32::from(is_upper_thing && lower > upper + JUMP);
    }
    ((tops - bottoms) / (tops + bottoms + 1.0).sqrt()).clamp(-MAX_EVIDENCE, MAX_EVIDENCE)
}

/// z forward and y down. A lidar sees little along its own axis, and a scene is wider than high.
fn is_optical(points: &[[f32; 3]]) -> bool {
    let share = |is_so: fn(&&[f32; 3]) -> bool| {
        points.iter().filter(is_so).count() as f32 / points.len() as f32
    };
    let [x, y, z] = [0, 1, 2].map(|axis| points.iter().map(|at| at[axis].abs()).sum::<f32>());
    let along_z = share(|[x, y, z]| z * z > x * x + y * y);
    (along_z > 0.6 && share(|at| at[2] > 0.0) > 0.99) || (along_z > 0.2 && y < 0.4 * x.min(z))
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
        .map(|(reaches, sides)| sides == [true; 2] && quantile(reaches, 0.9) < ROOM_REACH)
        .collect();
    10 * seen.iter().filter(|&&is_closed| is_closed).count() >= 8 * seen.len()
}
