//! Finds out which way is up, to tell a floor from a ceiling.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, PI};

use nalgebra::{UnitQuaternion, Vector3};

use super::{
    ground::{Ground, levelling_of, near_after},
    height::MAX_ERROR_M,
    plane::TOLERANCE,
};
use crate::preprocess::sample::{SECTORS, quantile, sector_of};

// All evidence is in log odds that the lidar is upright.
/// The prior: most lidars are upright. It is stronger if tf or a parameter says so.
const PRIOR: f32 = 2.0;
const PRIOR_IF_GIVEN: f32 = 4.0;
/// A plane with no opposite plane is most likely the floor.
const ONLY_PLANE: f32 = 3.5;
/// The additional evidence for such a plane if there are no walls around, as outdoors.
const NO_WALLS: f32 = 2.0;
/// Below this total, the lidar counts as upside down. Between this total and 0, no decision is
/// made.
const SURELY_INVERTED: f32 = -1.0;
/// Below this value of `evidence_of_standing`, the objects in a room clearly hang from the top. The
/// unit is standard deviations, so chance alone often gives -1.
const SURELY_HANGING: f32 = -2.0;
/// The height of a small robot's lidar in metres. It is assumed if the floor is not visible.
pub const USUAL_HEIGHT: f64 = 0.8;
/// The extent of a room, in metres. Even a narrow street is open for a longer distance along its
/// length.
const ROOM_REACH: f32 = 14.0;
/// A plane closer to the origin than this is either a vehicle's roof, or the ground of a cloud in
/// the vehicle's frame.
const MIN_LIDAR_HEIGHT_M: f64 = 0.15;

/// What is known about the up direction, in the axes of the points.
#[derive(Clone, Copy)]
pub enum Up {
    Unknown,
    /// Up is +z, according to tf or a parameter.
    Given,
    /// The up direction according to a given pose. The world frame of a SLAM system may itself be
    /// upside down, so a clear scan of an open place overrules this direction.
    FromPose(Vector3<f64>),
    /// The robot has turned about this axis, so the axis points either up or down.
    TurnedAbout(Vector3<f64>),
}

/// Finds the ground in any direction. Returns `None` if there is no ground, or if the plane may be
/// a ceiling.
pub fn find_ground(points: &[[f32; 3]], up: Up) -> Option<Ground> {
    let turned = |roll, yaw| UnitQuaternion::from_euler_angles(roll, 0.0, yaw);
    // This test comes first, because in an optical frame a wall ahead or behind would be mistaken
    // for the ground.
    if is_optical(points) {
        let ground = Ground::under(points, &turned(-FRAC_PI_2, 0.0))?;
        return Some(Ground { levelling: turned(0.0, -FRAC_PI_2) * ground.levelling, ..ground });
    }
    let along = |axis: &Vector3<f64>, prior| below_or_above(points, &levelling_of(axis), prior);
    let along_z = |prior| along(&Vector3::z(), prior).filter(|it| !may_be_a_wall(points, it));
    let is_sideways = |axis: &Vector3<f64>| axis.z.abs() < FRAC_1_SQRT_2;
    match up {
        Up::Given => along(&Vector3::z(), PRIOR_IF_GIVEN),
        Up::FromPose(up) if is_sideways(&up) => along_z(PRIOR).or_else(|| along(&up, PRIOR)),
        Up::FromPose(up) if up.z > 0.0 => along_z(PRIOR_IF_GIVEN),
        Up::FromPose(_) => along_z(0.0),
        Up::TurnedAbout(axis) if is_sideways(&axis) => {
            along(&axis, PRIOR).filter(|_| !is_walled_in(points, &levelling_of(&axis)))
        }
        Up::TurnedAbout(_) | Up::Unknown => along_z(PRIOR),
    }
}

/// Rotates the points by `turn`, and decides whether the ground is the plane below the origin or
/// the plane above it.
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
    // Outdoors, the crowns of trees look like hanging objects.
    let standing = if is_room || below.is_some() { standing } else { standing.min(0.0) };
    // A room looks the same to a low lidar that is upside down and to a high lidar that is upright.
    // Only the objects in the room tell the two apart, and that evidence is too weak to overrule a
    // given attitude.
    let is_told_apart = standing < SURELY_HANGING && prior < PRIOR_IF_GIVEN;
    let is_ambiguous = is_room && prior > 0.0 && !is_told_apart;
    match prior + nearer + larger + standing {
        ..SURELY_INVERTED if is_ambiguous => None,
        ..SURELY_INVERTED => Some(above),
        0.0.. => below,
        _ => None,
    }
}

/// Whether `ground` may be a wall, seen by a lidar that lies on its side. The true ground then
/// looks like an unusually tall wall that has more support than `ground`.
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

/// The evidence that objects stand on `floor`, in standard deviations. If they do, more rays pass
/// just above an object than just below one.
fn evidence_of_standing(points: &[[f32; 3]], floor: &Ground) -> f32 {
    const COLUMNS: f32 = 120.0;
    const JUMP: f32 = 0.5;
    const MAX_EVIDENCE: f32 = 4.0;
    struct Ray {
        column: f32,
        slope: f32,
        range: f32,
        is_on_furniture: bool,
    }
    let ray = |[x, y, z]: [f32; 3]| {
        let range = (x * x + y * y).sqrt();
        Ray {
            column: (y.atan2(x) / std::f32::consts::TAU * COLUMNS).floor(),
            slope: z / range,
            range,
            is_on_furniture: (0.3..1.6).contains(&(z + floor.height as f32)),
        }
    };
    let mut rays: Vec<_> = near_after(points, &floor.levelling).into_iter().map(ray).collect();
    rays.sort_unstable_by(|a, b| a.column.total_cmp(&b.column).then(a.slope.total_cmp(&b.slope)));
    let [mut tops, mut bottoms] = [0.0f32; 2];
    for pair in rays.windows(2).filter(|pair| pair[0].column == pair[1].column) {
        let (lower, upper) = (&pair[0], &pair[1]);
        tops += f32::from(lower.is_on_furniture && upper.range > lower.range + JUMP);
        bottoms += f32::from(upper.is_on_furniture && lower.range > upper.range + JUMP);
    }
    ((tops - bottoms) / (tops + bottoms + 1.0).sqrt()).clamp(-MAX_EVIDENCE, MAX_EVIDENCE)
}

/// Whether the points are in a camera's optical frame, with z forward and y down. In a usual frame,
/// a lidar sees little along its z axis, and a scene is wider than it is high.
fn is_optical(points: &[[f32; 3]]) -> bool {
    let share = |is_so: fn(&&[f32; 3]) -> bool| {
        points.iter().filter(is_so).count() as f32 / points.len() as f32
    };
    let [x, y, z] = [0, 1, 2].map(|axis| points.iter().map(|at| at[axis].abs()).sum::<f32>());
    let along_z = share(|[x, y, z]| z * z > x * x + y * y);
    (along_z > 0.6 && share(|at| at[2] > 0.0) > 0.99) || (along_z > 0.2 && y < 0.4 * x.min(z))
}

/// Whether the lidar is in a room: most sectors have returns above and below the lidar, and end
/// within `ROOM_REACH`.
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

    /// A bare room that is 2.8 m high, scanned by 32 beams from a height of 2.3 m at position `x`.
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
    fn a_high_lidar_in_a_bare_room_is_never_taken_to_be_upside_down() {
        for step in 0..30 {
            let points = room_from_above(0.1 * step as f32);
            for up in [Up::Unknown, Up::FromPose(Vector3::z()), Up::Given] {
                let ground = find_ground(&points, up);
                assert!(ground.is_none_or(|it| it.levelling.angle() < 0.1), "at step {step}");
            }
        }
    }
}
