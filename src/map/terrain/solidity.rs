//! Whether geometry contradicts the network, where that calls a return noise.
//!
//! A solid thing stops the rays around a return. Snow, rain and dust let nearly all of them pass.

use super::{
    noise::{Located, is_same_echo},
    polar::{ROWS, Return, column_width, columns_around, row_of},
};

/// No flake or drop is wider, so the returns that lie closer together may all be of one.
const MAX_FLAKE_SIZE_M: f32 = 0.03;

/// The rays that pass a return within these angles to each side.
struct Window {
    across_rad: f32,
    upwards_rad: f32,
    /// A ray that ends within this of the return's range is stopped by the same thing.
    depth_m: f32,
    /// The rays that may pass for each that is stopped.
    max_passing: usize,
}

/// About one ray wide, and three rings of a 16-beam lidar long.
const NARROW_RAD: f32 = 0.005;
const LONG_RAD: f32 = 0.075;
/// A rough surface, a post and a bar. At a surface's corner, three rays in four pass.
const WINDOWS: [Window; 3] = [
    Window { across_rad: 0.02, upwards_rad: 0.04, depth_m: 0.12, max_passing: 3 },
    Window { across_rad: NARROW_RAD, upwards_rad: LONG_RAD, depth_m: 0.06, max_passing: 2 },
    Window { across_rad: LONG_RAD / 2.0, upwards_rad: NARROW_RAD, depth_m: 0.06, max_passing: 2 },
];

impl Located<'_> {
    pub fn is_solid(&self) -> bool {
        WINDOWS.iter().any(|window| self.stops_rays_in(window))
    }

    fn stops_rays_in(&self, window: &Window) -> bool {
        let point = self.point;
        let [near, far] = [point.range - window.depth_m, point.range + window.depth_m];
        let beside = (window.across_rad / column_width(1.0)).ceil() as usize;
        let rays_in = |rows: std::ops::Range<usize>| {
            columns_around(self.column, beside)
                .flat_map(move |column| self.polar.returns_in(column, rows.clone()))
                .filter(|ray| (ray.slope - point.slope).abs() < window.upwards_rad)
                .filter(|ray| ray.offset_of(point.xy).abs() < window.across_rad * point.range)
        };
        // A lower ring may land on the ground right under a flake.
        let stopped = rays_in(row_of(near.max(0.0))..row_of(far) + 1)
            .filter(|ray| (near..far).contains(&ray.range) && !ray.probabilities.is_ground());
        // One neighbour may be another flake, so it takes two.
        let mut neighbours = stopped.clone().filter(|ray| is_apart(ray, point));
        let Some(first) = neighbours.next() else { return false };
        if neighbours.all(|ray| is_same_echo(ray, first)) {
            return false;
        }
        let mut passing = rays_in(row_of(far)..ROWS).filter(|ray| ray.range >= far);
        passing.nth(window.max_passing * stopped.count()).is_none()
    }
}

fn is_apart(a: &Return, b: &Return) -> bool {
    let [x, y, z] = [a.xy[0] - b.xy[0], a.xy[1] - b.xy[1], a.z - b.z];
    x * x + y * y + z * z > MAX_FLAKE_SIZE_M * MAX_FLAKE_SIZE_M
}
