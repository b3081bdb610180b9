//! One typed launcher for each kernel in `kernels/`. Its parameters are in the kernel's order.

use super::{
    arguments::{
        ConvolutionJob, Feature, Histogram, Levels, Probe, Reduction, SortItems, Stride, VoxelGrid,
    },
    arrays::{Features, Groups, KernelMap, Keys, Rows},
    buffer::Buffer,
    device::{Device, THREADS},
    launch::{Argument, Launch, Nullable},
};
use crate::sparse::{Coordinate, Result, coordinate::Key, encoding::LidarPoint, scan::Prediction};

/// This must match `kernels/tile.cuh`.
const CONVOLUTION_THREADS: usize = 128;

/// A graph orders its launches by the buffers that they write. Every argument that a kernel writes
/// must therefore be marked `#[out]`.
macro_rules! words {
    (out $argument:tt) => { Argument::written_words $argument };
    ($argument:tt) => { Argument::words $argument };
}

macro_rules! launchers {
    ($($threads:ident: $kernel:ident($($(#[$access:ident])? $argument:ident: $kind:ty),*);)*) => {
        pub const NAMES: &[&str] = &[$(stringify!($kernel)),*];

        #[cfg(test)]
        const SHAPES: &[(usize, usize)] = &[$(($threads, [$(stringify!($argument)),*].len())),*];

        $(
            /// # Safety
            /// The buffers must be large enough for the row counts that are stored on the device.
            #[allow(clippy::too_many_arguments)]
            pub unsafe fn $kernel(device: &Device, blocks: usize, $($argument: $kind),*) -> Result<()> {
                let arguments = vec![$(words!($($access)? ($argument))),*];
                let launch = Launch { kernel: stringify!($kernel), blocks, threads: $threads, arguments };
                // SAFETY: the caller guarantees that the buffers are large enough.
                unsafe { device.launch(launch) }
            }
        )*
    };
}

launchers! {
    THREADS: floor_keys(input: &Keys, stride: &Stride, #[out] output: &Buffer<Key>);
    THREADS: spread_keys(input: &Keys, deltas: &Buffer<i64>, offsets: &u32, #[out] output: &Keys);
    THREADS: join_keys(first: &Keys, second: &Keys, #[out] output: &Keys);

    THREADS: rank_keys(
        input: &Keys, lowest: &Coordinate, sides: &[u32; 4], stride: &Stride,
        #[out] items: &SortItems, #[out] histograms: &Buffer<Histogram>
    );
    THREADS: count_digits(
        items: &SortItems, count: &Rows, shift: &u32, #[out] histograms: &Buffer<Histogram>
    );
    THREADS: scatter_digits(
        items: &SortItems, count: &Rows, shift: &u32, histograms: &Buffer<Histogram>,
        #[out] sorted: &SortItems
    );
    THREADS: count_groups(ranks: &Buffer<u64>, count: &Rows, #[out] groups_in_span: &Buffer<u32>);
    THREADS: write_groups(
        input: &Keys, ranks: &Buffer<u64>, groups_in_span: &Buffer<u32>, #[out] groups: &Groups,
        #[out] map: &Keys, capacity: &u32
    );

    THREADS: count_parents(
        children: &Keys, stride: &Stride, #[out] tallies: &Buffer<u32>,
        #[out] parents_in_span: &Buffer<u32>
    );
    THREADS: write_parents(
        children: &Keys, stride: &Stride, tallies: &Buffer<u32>, parents_in_span: &Buffer<u32>,
        #[out] parents: &Keys, capacity: &u32, #[out] children_of: &Buffer<i32>,
        #[out] parent_of: &Buffer<i32>
    );

    THREADS: find_neighbours(
        inputs: &Keys, outputs: &Keys, probes: &Buffer<Probe>, offsets: &u32,
        #[out] neighbours: &Buffer<i32>, #[out] items: &SortItems,
        #[out] histograms: &Buffer<Histogram>
    );
    THREADS: link_to_parents(
        children: &Rows, parent_of: &Buffer<i32>, children_of: &Buffer<i32>,
        #[out] neighbours: &Buffer<i32>, #[out] items: &SortItems,
        #[out] histograms: &Buffer<Histogram>
    );
    THREADS: rank_outputs(
        map: &KernelMap, outputs: &Rows, #[out] items: &SortItems,
        #[out] histograms: &Buffer<Histogram>
    );

    CONVOLUTION_THREADS: convolve_fp16(job: &ConvolutionJob);
    CONVOLUTION_THREADS: convolve_wide_fp16(job: &ConvolutionJob);
    CONVOLUTION_THREADS: convolve_fp32(job: &ConvolutionJob);
    CONVOLUTION_THREADS: classify_fp16(
        job: &ConvolutionJob, #[out] of_voxel: &Buffer<Prediction>,
        #[out] distributions: &Buffer<u8>
    );
    CONVOLUTION_THREADS: classify_fp32(
        job: &ConvolutionJob, #[out] of_voxel: &Buffer<Prediction>,
        #[out] distributions: &Buffer<u8>
    );

    THREADS: pool_rows(
        input: &Features, map: &KernelMap, reduction: &Reduction, #[out] output: &Features
    );
    THREADS: reduce_groups(
        input: &Features, groups: &Groups, reduction: &Reduction, seed: &u64,
        #[out] output: &Features
    );
    THREADS: gather_rows(
        input: &Features, map: &Keys, keys: &Buffer<Key>, #[out] output: &Features
    );
    THREADS: interpolate_rows(
        input: &Features, map: &Keys, stride: &Stride, keys: &Buffer<Key>,
        fractions: &Nullable<[f32; 3]>, renormalize: &u32, #[out] output: &Features
    );
    THREADS: combine_rows(
        left: &Features, right: &Features, multiply: &u32, #[out] output: &Features
    );
    THREADS: concatenate_rows(left: &Features, right: &Features, #[out] output: &Features);
    THREADS: relu_rows(input: &Features, #[out] output: &Features);

    THREADS: find_lowest_cell(
        points: &Buffer<LidarPoint>, count: &Rows, grid: &VoxelGrid,
        #[out] lowest: &Buffer<Coordinate>
    );
    THREADS: locate_points(
        points: &Buffer<LidarPoint>, grid: &VoxelGrid, origin: &Buffer<Coordinate>,
        #[out] keys: &Keys
    );
    THREADS: encode_voxels(
        points: &Buffer<LidarPoint>, grid: &VoxelGrid, features: &Buffer<Feature>, voxels: &Groups,
        max_points: &u32, #[out] output: &Features
    );
    THREADS: spread_predictions(
        of_voxel: &Buffer<Prediction>, voxel_of_point: &Buffer<u32>, count: &Rows, levels: &Levels,
        #[out] voxels: &Buffer<u32>, #[out] of_point: &Buffer<Prediction>
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::context::PTX;

    #[test]
    fn each_kernel_has_one_launcher_with_its_threads_and_as_many_parameters() {
        assert_eq!(PTX.matches(".entry ").count(), NAMES.len());
        for (name, (threads, parameters)) in NAMES.iter().zip(SHAPES) {
            let (_, rest) = PTX.split_once(&format!(".entry {name}(")).unwrap();
            let (head, _) = rest.split_once('{').unwrap();
            assert_eq!(head.matches(".param ").count(), *parameters, "{name}");
            assert!(head.contains(&format!(".maxntid {threads},")), "{name}");
        }
    }
}
