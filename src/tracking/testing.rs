//! Small detections for the unit tests.

use std::time::Duration;

use super::{
    boxes::{Span, Xy},
    clusters::{Cluster, Pillar},
    detection::Detection,
    motion_test::Snapshot,
};
use crate::{
    cloud::UNLABELLED,
    frame::{Point, Pose},
    network::Category,
};

/// A detection of 12 posts in a row. They are 1.5 m high and have no class.
pub fn row_of_posts(from: Xy, to: Xy) -> Detection {
    let heights = Span { low: 0.2, high: 1.7 };
    let place = |share: f32| [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * share);
    let pillars = (0..12u8).map(|at| Pillar { place: place(f32::from(at) / 11.0), heights });
    let cluster = Cluster { rows: (0..12).collect(), pillars: pillars.collect() };
    Detection {
        class: UNLABELLED,
        category: Category::Static,
        is_on_foot: false,
        score: 1.0,
        footprint: cluster.footprint(),
        heights,
        centroid: place(0.5),
        cluster,
    }
}

/// A snapshot with no rays, of a vehicle at the origin, at the time of scan number `scan`.
pub fn no_rays(scan: u32) -> Snapshot {
    let time = Duration::from_millis(100) * scan;
    Snapshot { time, pose: Pose::identity(), blur_rad: 0.0, sweeps: Vec::new() }
}

pub fn points(positions: impl IntoIterator<Item = [f32; 3]>) -> Vec<Point> {
    positions.into_iter().map(|[x, y, z]| Point { x, y, z: z.into(), ..Point::default() }).collect()
}
