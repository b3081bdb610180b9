//! Euclidean clustering, seen from above.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::boxes::Xy;
use crate::frame::Points;

/// How points join up.
pub struct Rules {
    pub cell: f32,
    /// Cells this far apart are joined, and a little farther with range.
    pub gap: f32,
    /// Along a ray, also this share of the range: rays that graze a long side land far apart.
    pub radial_gap: f32,
}

#[derive(Default)]
pub struct Cluster {
    pub rows: Vec<u32>,
    /// One point of each cell.
    pub outline: Vec<Xy>,
    /// The lowest and the highest z in each cell.
    pub spans: Vec<[f32; 2]>,
}

impl Cluster {
    pub fn append(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.outline.extend(other.outline);
        self.spans.extend(other.spans);
    }

    /// A point in the middle of its outline.
    pub fn middle(&self) -> Xy {
        [0, 1].map(|axis| {
            self.outline.iter().map(|at| at[axis]).sum::<f32>() / self.outline.len() as f32
        })
    }
}

struct Cell {
    key: [i32; 2],
    first: Xy,
    span: [f32; 2],
    cluster: usize,
}

/// The cells that no cluster has taken yet.
struct Untaken {
    index_of_cell: FxHashMap<[i32; 2], usize>,
    /// By the low byte of x and y. Most searches find nothing, which this shows without hashing.
    counts: Vec<u32>,
}

impl Untaken {
    fn new(index_of_cell: FxHashMap<[i32; 2], usize>) -> Self {
        let mut counts = vec![0; 1 << 16];
        index_of_cell.keys().for_each(|&key| counts[Self::slot(key)] += 1);
        Self { index_of_cell, counts }
    }

    #[inline(always)]
    fn slot([x, y]: [i32; 2]) -> usize {
        usize::from(u16::from_be_bytes([x as u8, y as u8]))
    }

    #[inline(always)]
    fn take(&mut self, key: [i32; 2]) -> Option<usize> {
        let count = Some(&mut self.counts[Self::slot(key)]).filter(|count| **count > 0)?;
        self.index_of_cell.remove(&key).inspect(|_| *count -= 1)
    }
}

/// The connected components, the largest first.
pub fn connect(points: &Points, rows: impl Iterator<Item = usize>, rules: &Rules) -> Vec<Cluster> {
    let key_of = |place: Xy| place.map(|metres| (metres / rules.cell + 1e5) as i32);
    let (mut index_of_cell, mut cells, mut members) =
        (FxHashMap::default(), Vec::<Cell>::new(), Vec::new());
    let mut index = 0;
    for row in rows {
        let [x, y, z] = points.rows[row].position();
        let key = key_of([x, y]);
        // Neighbours in a cloud are often in one cell.
        if cells.get(index).is_none_or(|cell| cell.key != key) {
            index = *index_of_cell.entry(key).or_insert(cells.len());
        }
        match cells.get_mut(index) {
            Some(Cell { span, .. }) => *span = [span[0].min(z), span[1].max(z)],
            None => cells.push(Cell { key, first: [x, y], span: [z; 2], cluster: 0 }),
        }
        members.push((row as u32, index));
    }
    let (mut untaken, mut clusters) = (Untaken::new(index_of_cell), Vec::new());
    for first in 0..cells.len() {
        let mut frontier = Vec::from_iter(untaken.take(cells[first].key));
        let mut cluster = Cluster::default();
        while let Some(index) = frontier.pop() {
            let Cell { key: [x, y], first: at, span, .. } = cells[index];
            let range = at[0].hypot(at[1]);
            let reach = (rules.gap + 0.005 * range.min(50.0)) / rules.cell;
            for dx in -(reach as i32)..=reach as i32 {
                let half = ((reach * reach) as i32 - dx * dx).isqrt();
                frontier.extend((-half..half + 1).filter_map(|dy| untaken.take([x + dx, y + dy])));
            }
            for step in reach as i32 + 1..=(rules.radial_gap * range / rules.cell) as i32 {
                for share in [-1.0, 1.0].map(|side| 1.0 + side * step as f32 * rules.cell / range) {
                    let [x, y] = key_of(at.map(|metres| metres * share));
                    let [dx, dy] = if at[0].abs() > at[1].abs() { [0, 1] } else { [1, 0] };
                    frontier.extend(
                        (-1..=1).filter_map(|side| untaken.take([x + side * dx, y + side * dy])),
                    );
                }
            }
            cells[index].cluster = clusters.len();
            cluster.outline.push(at);
            cluster.spans.push(span);
        }
        clusters.extend((!cluster.outline.is_empty()).then_some(cluster));
    }
    members.into_iter().for_each(|(row, index)| clusters[cells[index].cluster].rows.push(row));
    clusters.sort_by_key(|cluster| Reverse(cluster.rows.len()));
    clusters
}
