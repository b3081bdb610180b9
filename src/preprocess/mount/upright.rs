//! Tells which way is up, and so a floor from a ceiling.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, PI};

use nalgebra::{UnitQuaternion, Vector3};

use super::{
    ground::{Ground, levelling_of, near_after},
    height::MAX_ERROR_M,
    plane::TOLERANCE,
};
use crate::preprocess::sample::{SECTORS, quantile, sector_of};

// Evidence is in log odds of being upright.
/// Most lidars are upright, and more so where tf or a parameter says it.
const PRIOR: f32 = 2.0;
const PRIOR_IF_GIVEN: f32 = 4.0;
/// A plane with none across from it is most likely the floor, and more so out of doors.
const ONLY_PLANE: f32 = 3.5;
const NO_WALLS: f32 = 2.0;
/// It takes this much to turn a cloud over. Between this and 0, neither way is taken.
const SURELY_INVERTED: f32 = -1.0;
/// The evidence of what stands in a room is in standard deviations, so chance often gives it one.
const SURELY_HANGING: f32 = -2.0;
/// Metres from a small robot's lidar to a floor that it does not see.
pub const USUAL_HEIGHT: f64 = 0.8;
/// Even a narrow street is open for farther than this, along its length.
const ROOM_REACH: f32 = 14.0;
/// A plane that is closer to the origin is the ground of a cloud in a vehicle's frame, or a roof.
const MIN_LIDAR_HEIGHT_M: f64 = 0.15;

/// What is known of the way up, in the axes of the points.
#[derive(Clone, Copy)]
pub enum Up {
    Unknown,
    /// It is z, as tf or a parameter says.
    Given,
    /// A given pose has it so. The world of a SLAM may itself be upside down, so a clear scan
    /// of an open place overrules it.
    Posed(Vector3<f64>),
    /// The robot has turned about this axis, which is up or down.
    TurnedAbout(Vector3<f64>),
}

/// The ground, in whichever direction it lies. `None` if there is none, or it may be a ceiling.
pub fn find_ground(points: &[[f32; 3]], up: Up) -> Option<Ground> {
    let turned = |roll, yaw| UnitQuaternion::from_euler_angles(roll, 0.0, yaw);
    // This goes first, because in an optical frame a wall ahead or behind would pass for ground.
    if is_optical(points) {
        let ground = Ground::under(points, &turned(-FRAC_PI_2, 0.0))?;
        return Some(Ground { levelling: turned(0.0, -FRAC_PI_2) * ground.levelling, ..ground });
    }
    let along = |axis: &Vector3<f64>, prior| below_or_above(points, &levelling_of(axis), prior);
    let along_z = |prior| along(&Vector3::z(), prior).filter(|it| !may_be_a_wall(points, it));
    let is_sideways = |axis: &Vector3<f64>| axis.z.abs() < FRAC_1_SQRT_2;
    match up {
        Up::Given => along(&Vector3::z(), PRIOR_IF_GIVEN),
        Up::Posed(up) if is_sideways(&up) => along_z(PRIOR).or_else(|| along(&up, PRIOR)),
        Up::Posed(up) if up.z > 0.0 => along_z(PRIOR_IF_GIVEN),
        Up::Posed(_) => along_z(0.0),
        Up::TurnedAbout(axis) if is_sideways(&axis) => {
            along(&axis, PRIOR).filter(|_| !is_walled_in(points, &levelling_of(&axis)))
        }
        Up::TurnedAbout(_) | Up::Unknown => along_z(PRIOR),
    }
}

/// Below or above the origin, once the points are turned by `turn`.
fn below_or_above(points: &[[f32; 3]], turn: &UnitQuaternion<f64>, prior: f32) -> Option<Ground> {
    let upside_down = UnitQuaternion::from_euler_angles(PI, 0.0, 0.0) * turn;
    let below = Ground::under(points, turn);
    let above = Ground::under(points, &upside_down).filter(|it| it.height > MIN_LIDAR_HEIGHT_M);
    let Some(above) = above else { return below };
    let below = below.filter(|it| it.height > MIN_LIDAR_HEIGHT_M || it.sectors >= above.sectors);
    if below.is_some_and(|it| it.height.abs() <= TOLERANCE.into()) {
        return below;
    }

    let is_room = is_walled_in(points, &above.levelling);
    let nearer =
        1.5 * (above.height / below.map_or(USUAL_HEIGHT, |it| it.height.max(0.1))).ln() as f32;
    let larger = match below {
        Some(below) => (below.support / above.support).ln().clamp(-ONLY_PLANE, ONLY_PLANE),
        None if is_room => -ONLY_PLANE,
        None => -ONLY_PLANE - NO_WALLS,
    };
    let standing = match below.filter(|below| below.support > above.support) {
        Some(below) => evidence_of_standing(points, &below),
        None => -evidence_of_standing(points, &above),
    };
    // Out of doors, the crowns of trees look like things that hang.
    let standing = if is_room || below.is_some() { standing } else { standing.min(0.0) };
    // A low lidar that is upside down sees a room just as a high one that is upright does. Only
    // what stands in the room tells them apart, and that is too weak to overrule what is given.
    let is_told_apart = standing < SURELY_HANGING && prior < PRIOR_IF_GIVEN;
    let is_ambiguous = is_room && prior > 0.0 && !is_told_apart;
    match prior + nearer + larger + standing {
        ..SURELY_INVERTED if is_ambiguous => None,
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

fn is_walled_in(points: &[[f32; 3]], levelling: &UnitQuaternion<f64>) -> bool {
    let levelling = levelling.cast::<f32>();
    let mut reaches = vec![Vec::new(); SECTORS];
    let mut below_and_above = [[false; 2]; SECTORS];
    for &point in points {
        let [x, y, z] = (levelling * Vector3::from(point)).into();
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

#[cfg(test)]
mod tests {
    use super::*;

    /// A bare room 2.8 m high, as 32 beams see it from 2.3 m up and `x` metres along.
    fn room_from_above(x: f32) -> Vec<[f32; 3]> {
        let walls = [[-6.0 - x, 8.0 - x], [-5.0, 5.0], [-2.3, 0.5]];
        let hit = |index: usize| {
            let azimuth = (index / 32) as f32 * 1.3f32.to_radians();
            let elevation = ((index % 32) as f32 * 1.3 - 25.0).to_radians();
            let flat = elevation.cos();
            let ray = [flat * azimuth.cos(), flat * azimuth.sin(), elevation.sin()];
            let reaches =
                ray.iter().zip(walls).map(|(step, [low, high])| (low / step).max(high / step));
            let range = reaches.fold(f32::INFINITY, f32::min);
            ray.map(|step| step * range)
        };
        (0..32 * 276).map(hit).collect()
    }

    #[test]
    fn a_high_lidar_in_a_bare_room_is_turned_over_nowhere() {
        for step in 0..30 {
            let points = room_from_above(0.1 * step as f32);
            for up in [Up::Unknown, Up::Posed(Vector3::z()), Up::Given] {
                let ground = find_ground(&points, up);
                assert!(ground.is_none_or(|it| it.levelling.angle() < 0.1), "at step {step}");
            }
        }
    }
}
