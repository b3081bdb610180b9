//! The CPU back end. Threads work on tiles of rows, with a vectorised micro-kernel that is chosen
//! at run time.
//!
//! Every output value is summed by one thread in one fixed order, so results do not depend on the
//! number of threads.

mod bf16;
mod buffer;
mod convolution;
mod dots;
mod encoding;
mod features;
mod groups;
mod int8;
mod kernel_map;
mod keys;
mod level;
mod merge;
mod microkernel;
mod prefetch;
mod rows;
mod scan;
mod softmax;
mod sort;
mod vector;
mod weights;

use std::{fmt, num::NonZeroUsize, sync::Arc, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use self::{
    buffer::Memory, features::Features, groups::Groups, kernel_map::KernelMap, keys::Keys,
    level::Level, microkernel::Format, weights::Weights,
};
use crate::sparse::{
    Absent, Backend, Error, Operator, Pair, Pooling, Precision, Reduction, Result,
    backend::{ConvolutionJob, HostWeights, Places, Primitives},
    coordinate::{Bounds, Key, check_rows, delta},
};
pub use int8::DotProduct;
pub use prefetch::fetch_all;
pub use vector::InstructionSet;

/// The stack size of a worker thread. In an unoptimised build, an inlined kernel takes 1.7 MB,
/// which is nearly all of the default stack.
const STACK_BYTES: usize = 8 << 20;

/// Runs sparse operations on the processor's cores.
#[derive(Clone)]
pub struct Cpu {
    threads: Arc<ThreadPool>,
    memory: Memory,
    instructions: InstructionSet,
    format: Format,
}

impl Cpu {
    /// Creates a back end in fp32, with the widest vector instructions that the processor has. If
    /// `threads` is `None`, it starts one thread for each core.
    pub fn new(threads: Option<NonZeroUsize>) -> Result<Self> {
        Self::with_instruction_set(threads, InstructionSet::available()[0])
    }

    /// Like [`new`](Self::new), but with `instructions`, which must be one of
    /// [`InstructionSet::available`].
    pub fn with_instruction_set(
        threads: Option<NonZeroUsize>,
        instructions: InstructionSet,
    ) -> Result<Self> {
        if !InstructionSet::available().contains(&instructions) {
            return Err(Error::Unavailable(format!(
                "this processor has no {instructions}; choose one of InstructionSet::available()"
            )));
        }
        let count = threads.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let threads = ThreadPoolBuilder::new()
            .num_threads(count)
            .stack_size(STACK_BYTES)
            .thread_name(|index| format!("sparseg-{index}"))
            .build()
            .map_err(|error| {
                Error::Unavailable(format!(
                    "cannot start {count} threads: {error}; use fewer threads"
                ))
            })?;
        Ok(Self {
            threads: Arc::new(threads),
            memory: Memory::default(),
            instructions,
            format: Format::Fp32,
        })
    }

    /// Creates a back end in [`Precision::Bf16`], which needs AVX-512 with its BF16 extension.
    pub fn in_bf16(threads: Option<NonZeroUsize>) -> Result<Self> {
        if !bf16::is_available() {
            return Err(Error::Unavailable(
                "bf16 needs a processor with AVX-512 BF16; set precision to auto or fp32".into(),
            ));
        }
        Ok(Self { format: Format::Bf16, ..Self::new(threads)? })
    }

    /// Creates a back end in [`Precision::Int8`], which any processor can run.
    pub fn in_int8(threads: Option<NonZeroUsize>) -> Result<Self> {
        Self::with_dot_product(threads, DotProduct::available()[0])
    }

    /// Like [`in_int8`](Self::in_int8), but with `dot`, which must be one of
    /// [`DotProduct::available`].
    pub fn with_dot_product(threads: Option<NonZeroUsize>, dot: DotProduct) -> Result<Self> {
        if !DotProduct::available().contains(&dot) {
            return Err(Error::Unavailable(format!(
                "this processor has no {dot:?} for int8; choose one of DotProduct::available()"
            )));
        }
        let cpu = Self::with_instruction_set(threads, dot.instruction_set())?;
        Ok(Self { format: Format::Int8(dot), ..cpu })
    }

    pub(crate) fn gains_from_int8() -> bool {
        DotProduct::available()[0] != DotProduct::Portable
    }

    /// Runs `work` so that its parallel iterators use this back end's threads.
    pub(crate) fn on_threads<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.threads.install(work)
    }

    fn run<T: Send>(&self, work: impl FnOnce(&Memory) -> T + Send) -> Result<T> {
        Ok(self.on_threads(|| work(&self.memory)))
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.description())
    }
}

impl Backend for Cpu {
    fn description(&self) -> String {
        let threads = self.threads.current_num_threads();
        let has_vnni =
            matches!(self.format, Format::Int8(DotProduct::Avx512Vnni | DotProduct::AvxVnni));
        format!(
            "cpu ({}{}, {threads} thread{})",
            self.instructions,
            if has_vnni { " with VNNI" } else { "" },
            if threads == 1 { "" } else { "s" }
        )
    }

    fn precision(&self) -> Precision {
        match self.format {
            Format::Fp32 => Precision::Fp32,
            Format::Bf16 => Precision::Bf16,
            Format::Int8(_) => Precision::Int8,
        }
    }
}

impl Primitives for Cpu {
    type Keys = Level;
    type Groups = Groups;
    type KernelMap = KernelMap;
    type Features = Features;
    type Weights = Weights;

    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.threads, &other.threads)
    }

    fn upload_keys(&self, keys: &[Key]) -> Result<Level> {
        self.run(|memory| Keys::from_fn(memory, keys.len(), |row| keys[row]).into())
    }

    fn download_keys(&self, keys: &Level) -> Result<Vec<Key>> {
        Ok(keys.to_vec())
    }

    fn floor_keys(&self, keys: &Level, stride: [u32; 3]) -> Result<Level> {
        self.run(|memory| keys.floored(memory, stride).into())
    }

    fn spread_keys(&self, keys: &Level, offsets: &[[i32; 3]]) -> Result<Level> {
        let count = keys.len() * offsets.len();
        check_rows(count)?;
        let key = |row: usize| {
            keys[row / offsets.len()].wrapping_add_signed(delta(offsets[row % offsets.len()]))
        };
        self.run(|memory| Keys::from_fn(memory, count, key).into())
    }

    fn join_keys(&self, first: &Level, second: &Level) -> Result<Level> {
        check_rows(first.len() + second.len())?;
        self.upload_keys(&[&first[..], &second[..]].concat())
    }

    fn group(&self, keys: &Level, bounds: Bounds, stride: [u32; 3]) -> Result<(Level, Groups)> {
        let (map, groups) = self.run(|memory| groups::group(memory, keys, bounds, stride))?;
        Ok((map.into(), groups))
    }

    fn halve(&self, map: &Level, bounds: Bounds, stride: [u32; 3]) -> Result<Level> {
        self.run(|memory| map.halved(memory, bounds, stride))
    }

    fn kernel_map(
        &self,
        input_map: &Level,
        output_map: &Level,
        offsets: &[[i32; 3]],
        reverse: Option<&KernelMap>,
    ) -> Result<KernelMap> {
        self.run(|_| match (output_map.children_in(input_map, offsets), reverse) {
            (Some(children), _) => KernelMap::of_children(input_map, output_map, children),
            (None, Some(reverse)) => reverse.reversed(),
            (None, None) => KernelMap::search(self.instructions, input_map, output_map, offsets),
        })
    }

    fn download_pairs(&self, map: &KernelMap) -> Result<Vec<Pair>> {
        Ok(map.pairs())
    }

    fn upload_features(&self, rows: &Level, values: &[f32], width: usize) -> Result<Features> {
        self.run(|memory| {
            Features::from_rows(memory, rows.len(), width, |row, out| {
                out[..width].copy_from_slice(&values[row * width..][..width]);
            })
        })
    }

    fn download_features(&self, features: &Features) -> Result<Vec<f32>> {
        Ok((0..features.rows).flat_map(|row| features.channels(row)).copied().collect())
    }

    fn upload_weights(&self, weights: HostWeights) -> Result<Self::Weights> {
        Ok(Weights::pack(&weights, self.instructions, self.format))
    }

    fn convolve(&self, job: ConvolutionJob<Self>) -> Result<Features> {
        let packing = job.weights.packing_for(&convolution::inputs_of(&job));
        if let Some(more) = job.concatenated.filter(|_| !packing.can_split_at(job.input.width)) {
            let input = &self.concatenate(job.input, more)?;
            return self.convolve(ConvolutionJob { input, concatenated: None, ..job });
        }
        self.run(|memory| convolution::convolve(memory, &job, self.format))
    }

    fn pool(&self, input: &Features, map: &KernelMap, pooling: Pooling) -> Result<Features> {
        self.run(|memory| rows::pool(memory, input, map, pooling).signed_like(&[input]))
    }

    fn reduce(&self, input: &Features, groups: &Groups, reduction: Reduction) -> Result<Features> {
        self.run(|memory| rows::reduce(memory, input, groups, reduction).signed_like(&[input]))
    }

    fn gather(&self, input: &Features, map: &Level, keys: &Level) -> Result<Features> {
        self.run(|memory| {
            Features::from_rows(memory, keys.len(), input.width, |row, out| {
                if let Ok(found) = map.binary_search(&keys[row]) {
                    out.copy_from_slice(input.row(found));
                }
            })
            .signed_like(&[input])
        })
    }

    fn interpolate(
        &self,
        input: &Features,
        map: &Level,
        stride: [u32; 3],
        places: Places<Self>,
        absent: Absent,
    ) -> Result<Features> {
        self.run(|memory| {
            rows::interpolate(memory, input, map, stride, &places, absent).signed_like(&[input])
        })
    }

    fn combine(&self, left: &Features, right: &Features, operator: Operator) -> Result<Features> {
        let combined = self.run(|memory| match operator {
            Operator::Add => left.zip(memory, right, |left, right| left + right),
            Operator::Multiply => left.zip(memory, right, |left, right| left * right),
        })?;
        Ok(combined.signed_like(&[left, right]))
    }

    fn concatenate(&self, left: &Features, right: &Features) -> Result<Features> {
        self.run(|memory| {
            Features::from_rows(memory, left.rows, left.width + right.width, |row, out| {
                out[..left.width].copy_from_slice(left.channels(row));
                out[left.width..][..right.width].copy_from_slice(right.channels(row));
            })
            .signed_like(&[left, right])
        })
    }

    fn relu(&self, input: &Features) -> Result<Features> {
        self.run(|memory| {
            let positive =
                input.zip(memory, input, |value, _| if value < 0.0 { 0.0 } else { value });
            Features { is_non_negative: true, ..positive }
        })
    }
}
