//! Counts the beams of a spinning lidar, from the cloud's fields, its layout or its geometry.

use std::{
    collections::BTreeSet,
    f32::consts::{PI, TAU},
};

use crate::cloud::{Cloud, is_return};

const RING_FIELDS: [&str; 4] = ["ring", "channel", "laser_id", "beam"];
const MAX_BEAMS: usize = 256;
/// Solid-state lidars also number their few emitters, but each emitter gives far more points than a
/// ring. This limit rejects them.
const MAX_POINTS_IN_A_RING: usize = 8192;
/// The smallest gap in elevation between two rings, in radians.
const MIN_RING_GAP: f32 = 0.05 * PI / 180.0;
/// The largest spread in elevation within one ring, in radians.
const MAX_RING_WIDTH: f32 = 0.6 * PI / 180.0;

pub fn count(cloud: &Cloud) -> Option<usize> {
    let returns: &[_] = &cloud.positions().filter(|&at| is_return(at)).collect::<Vec<_>>();
    let plausible = |&beams: &usize| {
        (1..=MAX_BEAMS).contains(&beams) && returns.len() <= beams * MAX_POINTS_IN_A_RING
    };
    let layout = cloud.layout();
    // Drivers disagree on whether the beams are the rows or the columns of an organised cloud.
    let short_side = Some(layout.width.min(layout.height) as usize).filter(|&side| side > 1);
    (by_field(cloud).filter(plausible))
        .or(short_side.filter(plausible))
        .or_else(|| by_elevation(returns).filter(plausible))
        .or_else(|| by_turns(returns).filter(plausible))
}

fn by_field(cloud: &Cloud) -> Option<usize> {
    let rings = RING_FIELDS.into_iter().find_map(|name| cloud.values(name))?;
    Some(rings.map(f32::to_bits).collect::<BTreeSet<_>>().len())
}

/// Counts clusters of elevation. This works if the beams start at the origin, because each beam
/// then has a constant elevation.
fn by_elevation(returns: &[[f32; 3]]) -> Option<usize> {
    let mut elevations: Vec<_> = returns.iter().map(|&[x, y, z]| z.atan2(x.hypot(y))).collect();
    elevations.sort_unstable_by(f32::total_cmp);
    let rings: Vec<_> = elevations
        .chunk_by(|low, high| high - low < MIN_RING_GAP)
        .filter(|ring| ring.len() > 20 && ring[ring.len() - 1] - ring[0] < MAX_RING_WIDTH)
        .map(<[f32]>::len)
        .collect();
    let is_mostly_rings = 10 * rings.iter().sum::<usize>() >= 9 * returns.len();
    if is_mostly_rings { Some(rings.len()) } else { None }
}

/// Counts full turns in azimuth. A scan that is stored ring by ring makes one turn for each beam,
/// always in the same direction.
fn by_turns(returns: &[[f32; 3]]) -> Option<usize> {
    let azimuths: Vec<_> = returns.iter().map(|&[x, y, _]| y.atan2(x)).collect();
    let steps = azimuths.windows(2).map(|pair| (pair[1] - pair[0] + PI).rem_euclid(TAU) - PI);
    let (net, all) = steps.fold((0.0, 0.0), |(net, all), step| (net + step, all + step.abs()));
    let turns = (net.abs() / TAU).round() as usize;
    if turns > 1 && net.abs() > 0.8 * all { Some(turns) } else { None }
}
