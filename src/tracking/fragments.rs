//! Joins the fragments of one object. The network often gives different classes to the parts of one
//! object, especially if it was not trained on such objects.

use super::{
    boxes::{Footprint, Span, Xy},
    clusters::Cluster,
    detection::{Detection, Detector, MAX_CAR_LENGTH_M, MAX_CAR_WIDTH_M},
    measurement::{Expectation, MAX_COMPACT_LENGTH_M},
};
use crate::{map::Verdict, network::Category};

/// A part may stick out of its object's box by this much, as a swinging leg does.
const MARGIN_M: f32 = 0.4;
/// The width of the widest road vehicle, including its mirrors.
pub const MAX_VEHICLE_WIDTH_M: f32 = 2.7;
/// A fragment that is taller than this is a whole person, and not a limb.
const MIN_PERSON_HEIGHT_M: f32 = 1.1;

/// Moves each of the `unclassed` clusters that lies inside one of the `objects` into that object.
pub fn complete(objects: &mut [Detection], unclassed: &mut Vec<Cluster>, detector: &Detector) {
    for object in objects {
        let area = object.footprint.widened(MARGIN_M);
        let mut parts = unclassed.extract_if(.., |part| part.outline().all(|at| area.holds(at)));
        if let Some(mut whole) = parts.next() {
            parts.for_each(|part| whole.append(part));
            whole.append(std::mem::take(&mut object.cluster));
            let Detection { class, category, is_on_foot, .. } = *object;
            *object = Detection { class, category, is_on_foot, ..detector.describe(whole) };
        }
    }
}

/// Merges the detections that lie where a track is `expected` into one detection. `last` is the
/// track's latest detection, and `others` are the predicted centroids of the established tracks.
pub fn gather(
    last: &Detection,
    expected: &Expectation,
    others: &[Xy],
    detections: &mut Vec<Detection>,
    detector: &Detector,
) {
    let heading = expected.velocity[1].atan2(expected.velocity[0]);
    let footprint = Footprint::around(expected.outline.iter().copied(), heading);
    let is_vehicle = !last.is_on_foot
        && (last.category == Category::Vehicle || footprint.length() > MAX_CAR_WIDTH_M);
    let area = if is_vehicle { with_hidden_sides(footprint) } else { footprint }.widened(MARGIN_M);
    let mut is_part: Vec<bool> = if is_vehicle {
        detections.iter().map(|it| is_part_of_vehicle(it, &area)).collect()
    } else {
        parts_of_compact_object(detections, &area, expected.centroid, others)
    };
    // Reversed so that `pop` gives the flags in the order of the detections.
    is_part.reverse();
    let mut whole = Cluster::default();
    let mut parts: Vec<_> = detections.extract_if(.., |_| is_part.pop() == Some(true)).collect();
    if parts.is_empty() || (parts.len() == 1 && !is_vehicle) {
        detections.append(&mut parts);
        return;
    }
    let top = Span::of(parts.iter().map(|part| part.heights.high)).high;
    parts.into_iter().for_each(|part| whole.append(part.cluster));
    if is_vehicle {
        add_upper_part(&mut whole, &area, top, detector);
    }
    detections.push(detector.describe(whole));
}

/// Whether a detection lies within the width of the vehicle's `area`, and overlaps or nearly
/// touches it along its length.
fn is_part_of_vehicle(part: &Detection, area: &Footprint) -> bool {
    if !area.widened(part.footprint.length() + MARGIN_M).holds(part.centroid) {
        return false;
    }
    let [along, across] = area.axes.map(|axis| Span::along(part.cluster.outline(), axis));
    area.spans[0].gap_to(along) < MARGIN_M && area.spans[1].holds(across)
}

/// For each detection, whether it is a part of the compact object that is expected in `area`. No
/// detection is a part if together they would be more than one person.
fn parts_of_compact_object(
    detections: &[Detection],
    area: &Footprint,
    centroid: Xy,
    others: &[Xy],
) -> Vec<bool> {
    let is_part = |part: &Detection| {
        let distance = |[x, y]: Xy| (x - part.centroid[0]).hypot(y - part.centroid[1]);
        part.cluster.outline().all(|place| area.holds(place))
            && others.iter().all(|&other| distance(other) >= distance(centroid))
    };
    let are_parts: Vec<bool> = detections.iter().map(is_part).collect();
    let parts =
        detections.iter().zip(&are_parts).filter(|(_, is_part)| **is_part).map(|(it, _)| it);
    let people =
        parts.clone().filter(|it| it.is_on_foot && it.heights.length() > MIN_PERSON_HEIGHT_M);
    let together = Footprint::around(parts.clone().flat_map(|it| it.cluster.outline()), area.yaw);
    let longest = parts.map(|it| it.footprint.length()).fold(MAX_COMPACT_LENGTH_M, f32::max);
    if people.count() > 1 || together.length() > longest {
        return vec![false; detections.len()];
    }
    are_parts
}

/// Extends a footprint away from the lidar to the size of a car, because the lidar sees only the
/// sides that face it.
fn with_hidden_sides(mut footprint: Footprint) -> Footprint {
    let least_sizes = [MAX_CAR_LENGTH_M - 2.0 * MARGIN_M, MAX_VEHICLE_WIDTH_M];
    for (span, size) in footprint.spans.iter_mut().zip(least_sizes) {
        if span.low > 0.0 {
            span.high = span.high.max(span.low + size);
        } else if span.high < 0.0 {
            span.low = span.low.min(span.high - size);
        }
    }
    footprint
}

/// Adds the overhead points above a vehicle to its cluster, from `top` up to the first vertical
/// gap.
fn add_upper_part(vehicle: &mut Cluster, area: &Footprint, mut top: f32, detector: &Detector) {
    let Detector { points, probabilities, terrain, .. } = detector;
    let mut over = Vec::new();
    for (row, &verdict) in terrain.verdicts.iter().enumerate() {
        let point = &points.rows[row];
        // A point of a movable class is in a cluster already.
        if verdict == Verdict::Overhead
            && !probabilities[row].is_movable()
            && area.holds([point.x, point.y])
        {
            over.push((point.z as f32, row as u32));
        }
    }
    over.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (z, row) in over {
        if z > top + MARGIN_M {
            break;
        }
        top = top.max(z);
        vehicle.rows.push(row);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tracking::testing::row_of_posts;

    #[test]
    fn a_cars_side_is_part_of_its_rear_and_a_car_in_the_next_lane_is_not() {
        let rear = row_of_posts([10.0, 2.0], [10.0, 3.8]);
        let area =
            with_hidden_sides(Footprint::around(rear.cluster.outline(), 0.0)).widened(MARGIN_M);
        assert!(is_part_of_vehicle(&row_of_posts([12.0, 2.0], [14.0, 2.0]), &area));
        assert!(!is_part_of_vehicle(&row_of_posts([10.0, 1.0], [14.0, 1.0]), &area));
    }

    #[test]
    fn a_limb_is_gathered_but_a_companion_and_another_tracks_object_are_not() {
        let person = |y| Detection { is_on_foot: true, ..row_of_posts([5.0, y], [5.0, y + 0.3]) };
        let limb = Detection { heights: Span { low: 0.1, high: 0.6 }, ..person(0.4) };
        let area = person(0.0).footprint.widened(0.5);
        let parts = |second: &Detection, others: &[Xy]| {
            parts_of_compact_object(&[person(0.0), second.clone()], &area, [5.0, 0.15], others)
        };
        assert_eq!(parts(&limb, &[]), [true, true]);
        assert_eq!(parts(&limb, &[[5.0, 0.6]]), [true, false]);
        assert_eq!(parts(&person(0.4), &[]), [false, false]);
    }
}
