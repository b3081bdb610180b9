//! Euclidean clustering, seen from above.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::boxes::{Footprint, Span, Xy, heading};
use crate::frame::Point;

/// The distances within which points belong to the same cluster.
pub struct Linkage {
    /// Cells within this distance of each other are joined. A cell's side is half of this distance.
    pub gap_m: f32,
    /// Along a ray, cells are also joined within this share of their range. Rays that graze a long
    /// side land far apart.
    pub radial_share: f32,
}

/// The points of one cell, reduced to a vertical line.
#[derive(Debug, Clone, Copy)]
pub struct Pillar {
    /// The position of the cell's first point.
    pub place: Xy,
    pub heights: Span,
}

#[derive(Debug, Default, Clone)]
pub struct Cluster {
    /// The indices of the cluster's points in the frame.
    pub rows: Vec<u32>,
    pub pillars: Vec<Pillar>,
}

impl Cluster {
    pub fn append(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.pillars.extend(other.pillars);
    }

    pub fn outline(&self) -> impl ExactSizeIterator<Item = Xy> + Clone {
        self.pillars.iter().map(|pillar| pillar.place)
    }

    pub fn footprint(&self) -> Footprint {
        Footprint::around(self.outline(), heading(self.outline()))
    }
}

/// The cells that no cluster has taken yet.
struct Untaken {
    index_of_cell: FxHashMap<[i32; 2], usize>,
    /// The number of cells for each low byte of x and y. Most searches find no cell, and a count of
    /// 0 shows that without hashing.
    counts: Vec<u32>,
}

impl Untaken {
    fn new(index_of_cell: FxHashMap<[i32; 2], usize>) -> Self {
        let mut counts = vec![0; 1 << u16::BITS];
        for &cell in index_of_cell.keys() {
            counts[Self::slot(cell)] += 1;
        }
        Self { index_of_cell, counts }
    }

    #[inline(always)]
    fn slot([x, y]: [i32; 2]) -> usize {
        usize::from(u16::from_be_bytes([x as u8, y as u8]))
    }

    #[inline(always)]
    fn take(&mut self, cell: [i32; 2]) -> Option<usize> {
        let count = &mut self.counts[Self::slot(cell)];
        if *count == 0 {
            return None;
        }
        let index = self.index_of_cell.remove(&cell)?;
        *count -= 1;
        Some(index)
    }
}

impl Linkage {
    /// Clusters the `points` whose indices are in `rows`. The largest cluster comes first. The
    /// allowed gap grows with the range, because neighbouring rays diverge by `ray_spacing_rad`.
    pub fn connect(
        &self,
        points: &[Point],
        rows: impl Iterator<Item = usize>,
        ray_spacing_rad: f32,
    ) -> Vec<Cluster> {
        let mut index_of_cell = FxHashMap::default();
        let (mut pillars, mut members) = (Vec::<Pillar>::new(), Vec::new());
        let (mut last_cell, mut index) = (None, 0);
        for row in rows {
            let [x, y, z] = points[row].position();
            let cell = self.cell_of([x, y]);
            // Consecutive points are often in the same cell, which saves a lookup.
            if last_cell.replace(cell) != Some(cell) {
                index = *index_of_cell.entry(cell).or_insert(pillars.len());
            }
            let heights = Span { low: z, high: z };
            match pillars.get_mut(index) {
                Some(pillar) => pillar.heights = pillar.heights.joined(heights),
                None => pillars.push(Pillar { place: [x, y], heights }),
            }
            members.push((row as u32, index));
        }

        let mut untaken = Untaken::new(index_of_cell);
        let (mut clusters, mut cluster_of_pillar) = (Vec::new(), vec![0; pillars.len()]);
        for first in &pillars {
            let Some(first) = untaken.take(self.cell_of(first.place)) else { continue };
            let (mut cluster, mut frontier) = (Cluster::default(), vec![first]);
            while let Some(index) = frontier.pop() {
                self.visit_cells_near(pillars[index].place, ray_spacing_rad, |cell| {
                    frontier.extend(untaken.take(cell));
                });
                cluster_of_pillar[index] = clusters.len();
                cluster.pillars.push(pillars[index]);
            }
            clusters.push(cluster);
        }
        for (row, index) in members {
            clusters[cluster_of_pillar[index]].rows.push(row);
        }
        clusters.sort_by_key(|cluster| Reverse(cluster.rows.len()));
        clusters
    }

    fn cell_size(&self) -> f32 {
        self.gap_m / 2.0
    }

    /// Cell coordinates are limited to 16 bits, so that adding an offset to them cannot overflow.
    #[inline(always)]
    fn cell_of(&self, place: Xy) -> [i32; 2] {
        place.map(|metres| i32::from((metres / self.cell_size() - f32::from(i16::MIN)) as u16))
    }

    #[inline(always)]
    fn visit_cells_near(&self, place: Xy, ray_spacing_rad: f32, mut visit: impl FnMut([i32; 2])) {
        let ([x, y], range) = (self.cell_of(place), place[0].hypot(place[1]));
        let gap = self.gap_m + (ray_spacing_rad * range).min(self.gap_m);
        let reach = gap / self.cell_size();
        for dx in -(reach as i32)..=reach as i32 {
            let half = ((reach * reach) as i32 - dx * dx).isqrt();
            for dy in -half..=half {
                visit([x + dx, y + dy]);
            }
        }
        let [dx, dy] = if place[0].abs() > place[1].abs() { [0, 1] } else { [1, 0] };
        for step in reach as i32 + 1..=(self.radial_share * range / self.cell_size()) as i32 {
            let share = step as f32 * self.cell_size() / range;
            for scale in [1.0 - share, 1.0 + share] {
                let [x, y] = self.cell_of(place.map(|metres| metres * scale));
                for side in -1..=1 {
                    visit([x + side * dx, y + side * dy]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tracking::testing::points;

    fn sizes(radial_share: f32, places: &[Xy]) -> Vec<usize> {
        let points = points(places.iter().map(|&[x, y]| [x, y, 1.0]));
        let clusters =
            Linkage { gap_m: 0.4, radial_share }.connect(&points, 0..points.len(), 0.003);
        clusters.iter().map(|cluster| cluster.rows.len()).collect()
    }

    #[test]
    fn near_points_join_and_the_largest_cluster_is_first() {
        assert_eq!(
            sizes(0.0, &[[-5.0, 0.0], [5.0, 0.0], [5.0, 0.3], [5.0, 0.6], [1e9, 1e9]]),
            [3, 1, 1]
        );
    }

    #[test]
    fn the_gap_is_wider_only_along_a_ray() {
        assert_eq!(sizes(0.08, &[[20.0, 0.1], [21.2, 0.1]]), [2]);
        assert_eq!(sizes(0.08, &[[20.0, 0.1], [20.0, 1.3]]), [1, 1]);
    }
}
