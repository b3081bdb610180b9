//! Kernel maps, stored as a list of links for each tile of output rows and each offset. A link
//! connects an input row to an output row.
//!
//! A lidar voxel has only 4 to 9 of its 27 neighbours, so missing neighbours are not stored. Both
//! coordinate maps are sorted, so the neighbours can be found by a merge. For the same reason, an
//! offset's links ascend in both input and output row. Swapping input and output therefore gives
//! the links of the opposite offset.

use std::{ops::Range, ptr};

use rayon::prelude::*;

use super::{
    InstructionSet,
    features::TILE_ROWS,
    groups::Groups,
    keys::Keys,
    merge::{self, Link, Offset},
};
use crate::sparse::{
    Pair,
    coordinate::{CORNERS, Key, unpack},
};

#[derive(Default)]
pub struct Tile {
    links: Vec<Link>,
    /// The range of `links` that belongs to each offset, in the kernel's order.
    spans: Vec<Range<usize>>,
}

impl Tile {
    fn new(offsets: usize) -> Self {
        Self {
            links: Vec::with_capacity(TILE_ROWS * offsets.div_ceil(3)),
            spans: vec![0..0; offsets],
        }
    }

    /// Yields each offset's index and its links. Within one offset, no two links have the same
    /// output.
    #[inline(always)]
    pub fn offsets(&self) -> impl Iterator<Item = (usize, &[Link])> {
        (0..self.spans.len()).map(|offset| (offset, self.links_of(offset)))
    }

    #[inline(always)]
    fn links_of(&self, offset: usize) -> &[Link] {
        &self.links[self.spans[offset].clone()]
    }

    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// One more than the highest input row that the tile reads.
    pub fn input_end(&self) -> usize {
        let lasts = self.offsets().filter_map(|(_, links)| links.last());
        lasts.map(|link| link.input as usize + 1).max().unwrap_or(0)
    }

    fn add(&mut self, offset: usize, append: impl FnOnce(&mut Vec<Link>)) {
        let start = self.links.len();
        append(&mut self.links);
        self.spans[offset] = start..self.links.len();
    }
}

pub struct KernelMap {
    pub tiles: Vec<Tile>,
    pub input_rows: usize,
    pub output_rows: usize,
    pub offsets: usize,
}

impl KernelMap {
    pub fn search(
        instructions: InstructionSet,
        inputs: &Keys,
        outputs: &Keys,
        offsets: &[[i32; 3]],
    ) -> Self {
        let mut ascending: Vec<Offset> = offsets.iter().copied().zip(0..).collect();
        ascending.sort_unstable();
        let opposites = || ascending.iter().zip(ascending.iter().rev());
        if !ptr::eq(inputs, outputs) || opposites().any(|(a, b)| a.0 != b.0.map(|axis| -axis)) {
            return Self::search_for(instructions, inputs, outputs, &ascending, offsets.len());
        }
        // For a symmetric kernel within one map, search for only half of the offsets. The other
        // half has the same links, with input and output swapped.
        let half = Self::search_for(
            instructions,
            inputs,
            outputs,
            &ascending[..offsets.len().div_ceil(2)],
            offsets.len(),
        );
        let turned: Vec<_> = opposites()
            .take(offsets.len() / 2)
            .map(|(a, b)| Turned::new(&half, a.1, b.1))
            .collect();
        half.turn(&turned, |tile| {
            let mut whole = Tile::new(offsets.len());
            let searched = &half.tiles[tile];
            whole.links.extend_from_slice(&searched.links);
            whole.spans.clone_from(&searched.spans);
            whole
        })
    }

    /// Links each cell to its parent, with the offsets of `corners`. This needs no search.
    pub fn of_children(cells: &[Key], parents: &[Key], children: &Groups) -> Self {
        let link_tile = |(index, parents): (usize, &[Key])| {
            let first = index * TILE_ROWS;
            let mut links = [[Link::default(); TILE_ROWS]; CORNERS];
            let mut counts = [0; CORNERS];
            for (parent, child) in children.members_of_each(first..first + parents.len()) {
                let from = unpack(parents[parent]);
                let to = unpack(cells[child]);
                let step = |axis: usize| usize::from(from[axis + 1] != to[axis + 1]) << axis;
                let corner = step(0) | step(1) | step(2);
                links[corner][counts[corner]] = Link { input: child as u32, output: parent as u32 };
                counts[corner] += 1;
            }
            let mut tile = Tile::new(CORNERS);
            for (corner, (links, count)) in links.iter().zip(counts).enumerate() {
                tile.add(corner, |all| all.extend_from_slice(&links[..count]));
            }
            tile
        };
        let tiles = parents.par_chunks(TILE_ROWS).enumerate().map(link_tile).collect();
        Self { tiles, input_rows: cells.len(), output_rows: parents.len(), offsets: CORNERS }
    }

    /// The kernel map in the opposite direction, with negated offsets.
    pub fn reversed(&self) -> Self {
        let turned: Vec<_> =
            (0..self.offsets).map(|offset| Turned::new(self, offset, offset)).collect();
        self.turn(&turned, |_| Tile::new(self.offsets))
    }

    pub fn pairs(&self) -> Vec<Pair> {
        let mut pairs = Vec::new();
        for (first_row, tile) in (0..).step_by(TILE_ROWS).zip(&self.tiles) {
            for (offset, links) in tile.offsets() {
                pairs.extend(links.iter().map(|link| Pair {
                    offset,
                    output: first_row + link.output as usize,
                    input: link.input as usize,
                }));
            }
        }
        pairs
    }

    fn search_for(
        instructions: InstructionSet,
        inputs: &Keys,
        outputs: &Keys,
        ascending: &[Offset],
        offsets: usize,
    ) -> Self {
        // Within one map, each row is its own neighbour at the centre.
        let (centres, others): (Vec<Offset>, Vec<Offset>) =
            ascending.iter().partition(|offset| offset.0 == [0; 3] && ptr::eq(inputs, outputs));
        let link_tile = |(index, outputs): (usize, &[Key])| {
            let mut tile = Tile::new(offsets);
            let itself = |row: u32| Link { input: (index * TILE_ROWS) as u32 + row, output: row };
            for centre in &centres {
                tile.add(centre.1, |all| all.extend((0..outputs.len() as u32).map(itself)));
            }
            merge::link(instructions, inputs, outputs, &others, |offset, links| {
                tile.add(offset, |all| all.extend_from_slice(links))
            });
            tile
        };
        let tiles = outputs.par_chunks(TILE_ROWS).enumerate().map(link_tile).collect();
        Self { tiles, input_rows: inputs.len(), output_rows: outputs.len(), offsets }
    }

    /// Builds a map whose outputs are this map's inputs. Each tile begins as the result of `start`,
    /// and then gets the swapped links of `turned`.
    fn turn(&self, turned: &[Turned], start: impl Fn(usize) -> Tile + Sync) -> Self {
        let complete = |index: usize| {
            let mut tile = start(index);
            for offset in turned {
                tile.add(offset.to, |links| {
                    offset.append_links(self, (index * TILE_ROWS) as u32, links)
                });
            }
            tile
        };
        let tiles =
            (0..self.input_rows.div_ceil(TILE_ROWS)).into_par_iter().map(complete).collect();
        Self {
            tiles,
            input_rows: self.output_rows,
            output_rows: self.input_rows,
            offsets: self.offsets,
        }
    }
}

/// One offset's links, to be read with input and output swapped.
struct Turned {
    from: usize,
    to: usize,
    /// For each tile, one more than the highest input row in that tile or any earlier tile.
    reached: Vec<u32>,
}

impl Turned {
    fn new(map: &KernelMap, from: usize, to: usize) -> Self {
        let advance = |reached: &mut u32, tile: &Tile| {
            *reached = tile.links_of(from).last().map_or(*reached, |link| link.input + 1);
            Some(*reached)
        };
        Self { from, to, reached: map.tiles.iter().scan(0, advance).collect() }
    }

    fn append_links(&self, map: &KernelMap, first_row: u32, turned: &mut Vec<Link>) {
        let end_row = first_row + TILE_ROWS as u32;
        let first_tile = self.reached.partition_point(|&reached| reached <= first_row);
        for (index, tile) in map.tiles.iter().enumerate().skip(first_tile) {
            let links = tile.links_of(self.from);
            // Counting is used because a binary search would wait for one cache line after another.
            let before = |row| links.iter().filter(|link| link.input < row).count();
            let (start, end) = (before(first_row), before(end_row));
            let turn = |link: &Link| Link {
                input: (index * TILE_ROWS) as u32 + link.output,
                output: link.input - first_row,
            };
            turned.extend(links[start..end].iter().map(turn));
            if self.reached[index] >= end_row {
                break;
            }
        }
    }
}
