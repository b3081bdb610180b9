//! Builds a small custom network with only `sparseg::sparse`. The network finds the rim of a disc.
//!
//!     cargo run --release --example own_network

use sparseg::sparse::{
    Backend, Convolution, CoordinateManager, Cpu, Cuda, Kernel, Operator, Point, Pooling,
    Precision, Reduction, Result, SparseTensor, TensorField,
};

const VOXEL_SIZE: f32 = 0.25;
const RADIUS: f32 = 2.0;

struct RimFinder<B: Backend> {
    missing_sides: Convolution<B>,
    halving: Kernel,
}

impl<B: Backend> RimFinder<B> {
    fn new(backend: &B) -> Result<Self> {
        // The cell counts 4 and each neighbour -1, so the sum is the number of missing neighbours.
        let weights = [4.0, -1.0, -1.0, -1.0, -1.0];
        let missing_sides =
            Convolution::new(backend, Kernel::cross([3, 3, 1])?, [1, 1], &weights, None)?;
        Ok(Self {
            missing_sides: missing_sides.with_relu(),
            halving: Kernel::cube(2)?.with_stride(2)?,
        })
    }

    /// Scores each cell with the largest number of missing neighbours in its 2 x 2 x 2 block,
    /// multiplied by the mean number over the cloud.
    fn forward(&self, occupied: &SparseTensor<B>) -> Result<SparseTensor<B>> {
        let open = occupied.convolve(&self.missing_sides)?;
        let nearby = open.pool(Pooling::Max, &self.halving)?.pool_transposed(
            Pooling::Sum,
            &self.halving,
            open.key(),
        )?;
        let mean = open.pool_globally(Pooling::Average)?.broadcast(open.key())?;
        nearby.combine(&mean, Operator::Multiply)
    }
}

fn find_rim<B: Backend>(backend: &B) -> Result<()> {
    // A golden-angle spiral fills the disc evenly.
    let radii: Vec<_> = (0..4000).map(|seed| RADIUS * (seed as f32 / 4000.0).sqrt()).collect();
    let point = |(seed, radius): (usize, &f32)| {
        let (sine, cosine) = (seed as f32 * 2.399_963).sin_cos();
        Point::new(0, [radius * cosine, radius * sine, 0.0].map(|metres| metres / VOXEL_SIZE))
    };
    let points: Vec<_> = radii.iter().enumerate().map(point).collect();

    let manager = CoordinateManager::new(backend);
    let field = TensorField::new(&manager, &points, &vec![1.0; points.len()], 1)?;
    let scores = RimFinder::new(backend)?.forward(&field.quantize(Reduction::Max)?)?;
    let scores = scores.slice(&field)?.features()?;

    let rim: Vec<_> = radii.iter().zip(scores).filter(|(_, score)| *score > 0.0).collect();
    let innermost = rim.iter().fold(RADIUS, |least, (radius, _)| least.min(**radius));
    println!("on {}", backend.description());
    println!(
        "{} of {} points are near the rim, from {innermost:.2} m outwards",
        rim.len(),
        points.len()
    );
    println!("{:?}", manager.statistics());
    Ok(())
}

fn main() -> Result<()> {
    match Cuda::new(Precision::Fp32) {
        Ok(gpu) => find_rim(&gpu),
        Err(_) => find_rim(&Cpu::new(None)?),
    }
}
