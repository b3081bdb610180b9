//! Counts the beams of a spinning lidar, from whatever its cloud gives away.

use std::{
    collections::BTreeSet,
    f32::consts::{PI, TAU},
};

use crate::cloud::{Cloud, is_return};

const RING_FIELDS: [&str; 4] = ["ring", "channel", "laser_id", "beam"];
const MAX_BEAMS: usize = 256;
/// Solid-state lidars number their few emitters too, but each covers an area.
const MAX_POINTS_IN_A_RING: usize = 8192;
const MIN_RING_GAP: f32 = 0.05 * PI / 180.0;
const MAX_RING_WIDTH: f32 = 0.6 * PI / 180.0;

pub fn count(cloud: &Cloud) -> Option<usize> {
    let returns: &[_] = &cloud.positions().filter(|&at| is_return(at)).collect::<Vec<_>>();
    let plausible = |&beams: &usize| {
        (1..=MAX_BEAMS).contains(&beams) && returns.len() <= beams * MAX_POINTS_IN_A_RING
    };
    let layout = cloud.layout();
    // Drivers disagree on which side of an organised cloud is the beams.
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

/// Beams that start at the origin each keep one elevation.
fn by_elevation(returns: &[[f32; 3]]) -> Option<usize> {
    let mut elevations: Vec<_> = returns.iter().map(|&[x, y, z]| z.atan2(x.hypot(y))).collect();
    elevations.sort_unstable_by(f32::total_cmp);
    let rings: Vec<_> = elevations
        .chunk_by(|low, high| high - low < MIN_RING_GAP)
        .filter(|ring| ring.len() > 20 && ring[ring.len() - 1] - ring[0] < MAX_RING_WIDTH)
        .map(<[f32]>::len)
        .collect();
    (10 * rings.iter().sum::<usize>() >= 9 * returns.len()).then_some(rings.len())
}

/// A scan that is stored ring after ring goes round once for each beam, always the same way.
fn by_turns(returns: &[[f32; 3]]) -> Option<usize> {
    let azimuths: Vec<_> = returns.iter().map(|&[x, y, _]| y.atan2(x)).collect();
    let steps = azimuths.windows(2).map(|pair| (pair[1] - pair[0] + PI).rem_euclid(TAU) - PI);
    let (net, all) = steps.fold((0.0, 0.0), |(net, all), step| (net + step, all + step.abs()));
    let turns = (net.abs() / TAU).round() as usize;
    (turns > 1 && net.abs() > 0.8 * all).then_some(turns)
}
