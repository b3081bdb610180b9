//! Separates people who walk side by side. Their arms touch, but their heads and chests are apart.

use super::{
    boxes::{Footprint, Span, Xy, dot, heading},
    clusters::Cluster,
};
use crate::frame::Point;

/// The distance from the top of the head down to the hips.
const UPPER_BODY_M: f32 = 0.7;
/// The largest width of one person above the hips. A wider cluster may be several people.
const MAX_WIDTH_M: f32 = 0.8;
/// An outstretched arm has fewer than one in this many of a person's points.
const POINTS_PER_ARM_POINT: usize = 30;

/// In the gap between two people, the points are at least this many times sparser than the mean.
const MIN_VALLEY_RATIO: f32 = 1.5;

/// Adds one cluster for each person to `people`.
pub fn split_companions(cluster: Cluster, points: &[Point], people: &mut Vec<Cluster>) {
    let positions = cluster.rows.iter().map(|&row| points[row as usize].position());
    let Some((axis, cut)) = gap_between_chests(positions) else {
        people.push(cluster);
        return;
    };
    let is_before = |place: Xy| dot(place, axis) < cut;
    let (rows_before, rows_after): (Vec<_>, Vec<_>) = cluster.rows.iter().partition(|&&row| {
        let point = &points[row as usize];
        is_before([point.x, point.y])
    });
    let (pillars_before, pillars_after): (Vec<_>, Vec<_>) =
        cluster.pillars.iter().partition(|it| is_before(it.place));
    if pillars_before.is_empty() || pillars_after.is_empty() {
        people.push(cluster);
        return;
    }
    split_companions(Cluster { rows: rows_before, pillars: pillars_before }, points, people);
    split_companions(Cluster { rows: rows_after, pillars: pillars_after }, points, people);
}

/// Finds where to split a group of standing people. Returns the axis along which the group is
/// widest, and the coordinate on that axis where the points are sparsest.
fn gap_between_chests(positions: impl Iterator<Item = [f32; 3]> + Clone) -> Option<(Xy, f32)> {
    let heights = Span::of(positions.clone().map(|[_, _, z]| z));
    let hips = heights.high - UPPER_BODY_M;
    // A person who is lying down is long too, and must not be split.
    if heights.low > hips {
        return None;
    }
    let chests: Vec<Xy> = positions.filter(|at| at[2] > hips).map(|[x, y, _]| [x, y]).collect();
    let [axis, _] = Footprint::around(chests.iter().copied(), heading(chests.iter().copied())).axes;
    let mut places: Vec<_> = chests.iter().map(|&place| dot(place, axis)).collect();
    places.sort_unstable_by(f32::total_cmp);
    let arm = places.len() / POINTS_PER_ARM_POINT;
    let bodies = Span { low: *places.get(arm)?, high: places[places.len() - 1 - arm] };
    if bodies.length() < MAX_WIDTH_M {
        return None;
    }
    // The sparsest position is where a fixed number of consecutive points spans the longest
    // distance.
    let allowed = bodies.widened(-MAX_WIDTH_M / 3.0);
    let spreads = places.windows(2 * arm + 2).map(|few| Span::of(few.iter().copied()));
    let inside = spreads.filter(|it| (allowed.low..allowed.high).contains(&it.middle()));
    let sparsest = inside.max_by(|a, b| a.length().total_cmp(&b.length()))?;
    let usual = bodies.length() * (2 * arm + 1) as f32 / places.len() as f32;
    (sparsest.length() > MIN_VALLEY_RATIO * usual).then_some((axis, sparsest.middle()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(ys: &[f32], height: f32) -> Option<f32> {
        let positions = ys.iter().flat_map(|&y| [[5.0, y, 0.1], [5.0, y, height]]);
        gap_between_chests(positions).map(|(axis, cut)| cut * axis[1])
    }

    #[test]
    fn two_people_are_split_but_not_one_person_standing_or_lying() {
        let pair = [0.0, 0.1, 0.2, 0.3, 0.4, 0.7, 0.8, 0.9, 1.0, 1.1];
        assert!(cut(&pair, 1.7).is_some_and(|y| (y - 0.55).abs() < 0.01));
        assert_eq!([cut(&pair[..5], 1.7), cut(&pair, 0.3)], [None, None]);
    }
}
