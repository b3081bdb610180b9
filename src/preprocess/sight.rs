//! Detects whether a lidar is blind, in all of its field of view or in a part of it.

use super::sample::{SECTORS, Sample, sector_of};
use crate::finding::{Finding, Subject};

/// A lidar is blind if it gives at most this share of the most returns that it has given so far.
const MIN_SHARE: f32 = 0.01;
/// Rays that point down more steeply than this slope are expected to hit something, unlike rays
/// into the sky.
const DOWNWARD_SLOPE: f32 = -0.1;
/// A sector that has once had this many downward returns is expected to have returns in every scan.
const MIN_DOWNWARD_RETURNS: usize = 10;
/// A sector must be blind for this many consecutive scans, because a passer-by can hide it briefly.
const MIN_BLIND_SCANS: u32 = 10;
/// This many sectors must be blind for a warning, because a mast can hide one sector permanently.
const MIN_BLIND_SECTORS: usize = 2;

#[derive(Default)]
pub struct Sight {
    pub is_blind: bool,
    most_returns: usize,
    has_looked_down: [bool; SECTORS],
    blind_scans: [u32; SECTORS],
}

impl Sight {
    pub fn update(&mut self, sample: &Sample) {
        let [mut seen, mut downward, mut covered] = [[0; SECTORS]; 3];
        let near = sample.too_near.iter().copied();
        for ([x, y, z], is_cover) in sample.positions.iter().map(|&at| (at, false)).chain(near) {
            let sector = sector_of(x, y);
            covered[sector] += usize::from(is_cover);
            seen[sector] += usize::from(!is_cover);
            downward[sector] +=
                usize::from(!is_cover && z < DOWNWARD_SLOPE * (x * x + y * y).sqrt());
        }
        let [returns, covers] = [seen, covered].map(|counts| counts.iter().sum::<usize>());
        self.most_returns = self.most_returns.max(returns);
        self.is_blind = returns as f32 <= MIN_SHARE * self.most_returns.max(covers) as f32;
        for sector in 0..SECTORS {
            self.has_looked_down[sector] |= downward[sector] >= MIN_DOWNWARD_RETURNS;
            let is_silent = self.has_looked_down[sector] && seen[sector] == 0;
            let is_blind = is_silent || covered[sector] > 10 * seen[sector].max(1);
            self.blind_scans[sector] =
                if is_blind { self.blind_scans[sector].saturating_add(1) } else { 0 };
        }
    }

    pub fn finding(&self) -> Option<Finding> {
        let cure = "clean or uncover the lidar, and check its driver; if the robot itself blocks \
                    the view, set the parameter body";
        if self.is_blind {
            return Some(Finding::new(Subject::Blind, format!("the lidar sees nothing; {cure}")));
        }
        let sectors = self.blind_scans.iter().filter(|&&scans| scans >= MIN_BLIND_SCANS).count();
        let text = format!(
            "the lidar is blind in {} degrees of its field of view; {cure}",
            sectors * 360 / SECTORS
        );
        (sectors >= MIN_BLIND_SECTORS).then(|| Finding::new(Subject::BlindSector, text))
    }
}

/// Some simulators and drivers report a ray that hit nothing as a point at the maximum range. These
/// points lie exactly on a sphere. If the sample has such a sphere, this returns the range in
/// metres from which a point is a missing return.
pub fn full_range(sample: &Sample) -> Option<f64> {
    const MIN_RANGE: f32 = 3.0;
    const TOLERANCE: f32 = 0.001;
    /// The farthest ring on level ground also lies on a sphere, but all its points have the same
    /// elevation.
    const MIN_ELEVATION_SPREAD: f32 = 0.05;
    let farthest = sample.ranges.iter().copied().fold(0.0, f32::max);
    let limit = farthest * (1.0 - TOLERANCE);
    let on_sphere =
        sample.positions.iter().zip(&sample.ranges).filter(|(_, range)| **range > limit);
    let heights: Vec<_> = on_sphere.map(|(position, _)| position[2]).collect();
    let [low, high] = [f32::min, f32::max].map(|pick| heights.iter().copied().reduce(pick));
    let is_sphere = farthest > MIN_RANGE
        && heights.len() > 20.max(sample.ranges.len() / 100)
        && high? - low? > MIN_ELEVATION_SPREAD * farthest
        && is_all_at(&sample.ranges, limit, farthest);
    if is_sphere { Some(limit.into()) } else { None }
}

/// Whether the shell from `limit` to `farthest` holds far more points than a thicker shell just
/// inside it.
fn is_all_at(ranges: &[f32], limit: f32, farthest: f32) -> bool {
    let inner = limit - 10.0 * (farthest - limit)..=limit;
    let outer = ranges.iter().filter(|&&range| range > limit).count();
    outer > 3 * ranges.iter().filter(|&range| inner.contains(range)).count()
}
