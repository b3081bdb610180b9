//! The first and last steps of a scan: from points to keys and features, and from logits to
//! predictions.

use std::{array, time::Instant};

use super::{
    Cpu,
    convolution::convolve_into,
    encoding::{Grid, Selection},
    features::{CHANNEL_BLOCK, Features, TILE_ROWS, pitch},
    groups::Groups,
    keys::Keys,
    level::Level,
    softmax::{Tile, predict},
    vector::vectorized,
};
use crate::sparse::{
    Result,
    coordinate::{Bounds, pack},
    encoding::{Encoding, LidarPoint, Origin, VoxelPoint},
    scan::{CLASS_BLOCK, Outcome, Pass, Prediction, ScanBackend, ScanNetwork},
};

pub struct ScanState<'a> {
    points: &'a [LidarPoint],
    outcome: &'a mut Outcome,
    stage_began: Instant,
}

impl Cpu {
    fn with_scan<T: Send>(
        &self,
        points: &[LidarPoint],
        outcome: &mut Outcome,
        network: impl FnOnce(&mut ScanState) -> Result<T> + Send,
    ) -> Result<T> {
        outcome.stages.clear();
        self.run(|_| network(&mut ScanState { points, outcome, stage_began: Instant::now() }))?
    }
}

impl ScanBackend for Cpu {
    type ScanState<'a> = ScanState<'a>;
    type Session = ();

    fn run_scan(
        &self,
        (): &mut (),
        points: &[LidarPoint],
        bounds: Bounds,
        outcome: &mut Outcome,
        network: &impl ScanNetwork<Self>,
    ) -> Result<()> {
        self.with_scan(points, outcome, |scan| network.predict(scan, bounds))
    }

    fn inspect_scan<T: Send>(
        &self,
        points: &[LidarPoint],
        network: impl FnOnce(&mut ScanState) -> Result<T> + Send,
    ) -> Result<T> {
        self.with_scan(points, &mut Outcome::default(), network)
    }

    fn point_keys(&self, scan: &ScanState, encoding: &Encoding) -> Result<Level> {
        let points = scan.points;
        let grid = Grid::new(encoding);
        let origin = match encoding.origin {
            Origin::Sensor => [0; 4],
            Origin::Minimum => {
                let lower =
                    |a: LidarPoint, b: LidarPoint| array::from_fn(|axis| a[axis].min(b[axis]));
                let lowest = points.iter().copied().reduce(lower).unwrap_or_default();
                grid.locate(lowest).cell.map(|cell| cell as i32)
            }
        };
        Ok(Keys::from_fn(
            &self.memory,
            points.len(),
            #[inline(always)]
            move |row| {
                let [x, y, z, _] = grid.locate(points[row]).cell;
                pack([0, x as i32 - origin[0], y as i32 - origin[1], z as i32 - origin[2]])
            },
        )
        .into())
    }

    fn voxel_features(
        &self,
        scan: &ScanState,
        encoding: &Encoding,
        voxels: &Groups,
    ) -> Result<Features> {
        let points = scan.points;
        let grid = Grid::new(encoding);
        let selection = Selection::new(encoding);
        let pitch = pitch(encoding.features.len());
        Ok(Features::from_tiles(
            &self.memory,
            voxels.len(),
            encoding.features.len(),
            #[inline(always)]
            |tile, values| {
                // Gather the points first, so that the cache misses for many scattered points
                // overlap.
                let first = tile * TILE_ROWS;
                let members = voxels.members_of_each(first..first + values.len() / pitch);
                let mut members: Vec<_> =
                    members.map(|(voxel, row)| (voxel, points[row])).collect();
                if encoding.reduction == VoxelPoint::First {
                    members.dedup_by_key(|(voxel, _)| *voxel);
                }
                values.fill(0.0);
                let mut counts = [0.0; TILE_ROWS];
                for (voxel, point) in members {
                    selection
                        .add_features(&grid.sources(point), &mut values[voxel * pitch..][..pitch]);
                    counts[voxel] += 1.0;
                }
                for (sums, count) in values.chunks_exact_mut(pitch).zip(counts) {
                    for block in sums.as_chunks_mut::<CHANNEL_BLOCK>().0 {
                        *block = block.map(|sum| sum / count);
                    }
                }
            },
        ))
    }

    fn classify(&self, scan: &mut ScanState, pass: Pass<Self>) -> Result<()> {
        let mut of_voxel = self.memory.buffer::<Prediction>(pass.points_of_voxel.len());
        let Outcome { predictions, distributions, voxels_per_level, .. } = scan.outcome;
        let pitch = pass.classifier.weights.outputs.next_multiple_of(CLASS_BLOCK);
        distributions
            .resize(if scan.outcome.wants_distributions { of_voxel.len() * pitch } else { 0 }, 0);
        let mut tile_distributions = distributions.chunks_mut(TILE_ROWS * pitch);
        let tiles = of_voxel.chunks_mut(TILE_ROWS).enumerate().map(|(tile, predictions)| Tile {
            first_voxel: tile * TILE_ROWS,
            predictions,
            distributions: tile_distributions.next().unwrap_or_default(),
        });
        convolve_into(&self.memory, &pass.classifier, tiles.collect(), |logits, tile| {
            vectorized(
                #[inline(always)]
                || predict(logits, tile),
            );
        });
        predictions.resize(scan.points.len(), bytemuck::Zeroable::zeroed());
        pass.points_of_voxel.spread(&of_voxel, predictions);
        *voxels_per_level = pass.levels.iter().map(|level| level.len()).collect();
        Ok(())
    }

    fn count_rows(&self, keys: &Level) -> Result<Option<usize>> {
        Ok(Some(keys.len()))
    }

    fn release_memory(&self) {
        self.memory.release();
    }

    fn end_stage(&self, scan: &mut ScanState, name: &'static str) -> Result<()> {
        let now = Instant::now();
        scan.outcome.stages.push((name, now - scan.stage_began));
        scan.stage_began = now;
        Ok(())
    }
}
