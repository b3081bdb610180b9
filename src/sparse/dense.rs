use super::{
    Backend, CoordinateManager, Reduction, Result, SparseTensor,
    coordinate::checked,
    error::{check_length, check_width, invalid},
    tensor::Extent,
};

const MAX_VALUES: usize = 1 << 32;

/// A dense array with the shape \[batch, channels, x\], \[batch, channels, x, y\] or \[batch,
/// channels, x, y, z\]. The last axis varies fastest.
#[derive(Debug, Clone, PartialEq)]
pub struct Dense {
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl Dense {
    /// Creates an array. Fails unless the number of `values` matches `shape`.
    pub fn new(shape: &[usize], values: Vec<f32>) -> Result<Self> {
        check_length("a dense array", value_count(shape)?, values.len())?;
        Ok(Self { shape: shape.to_vec(), values })
    }

    /// The batch size, the number of channels, and the sizes of one to three spatial axes.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// All values, with the last axis varying fastest.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    fn sides(&self) -> [usize; 3] {
        [2, 3, 4].map(|axis| self.shape.get(axis).copied().unwrap_or(1))
    }

    /// The indices in `values` of one cell's channels.
    fn indices(&self, batch: usize, cell: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        let channels = self.shape[1];
        let cells = self.sides().iter().product::<usize>();
        (0..channels).map(move |channel| (batch * channels + channel) * cells + cell)
    }
}

fn value_count(shape: &[usize]) -> Result<usize> {
    if !(3..=5).contains(&shape.len()) {
        return invalid(format!(
            "the shape {shape:?} must have 3 to 5 axes: batch, channels and 1 to 3 spatial axes"
        ));
    }
    match shape.iter().try_fold(1usize, |count, &side| count.checked_mul(side.max(1))) {
        Some(..=MAX_VALUES) => Ok(shape.iter().product()),
        _ => invalid(format!("the shape {shape:?} is past the limit of {MAX_VALUES} values")),
    }
}

impl<B: Backend> SparseTensor<B> {
    /// Creates a tensor from the cells of `dense` in which at least one channel is not zero. The
    /// tensor, and all tensors computed from it, remember the array's shape for
    /// [`to_dense`](Self::to_dense).
    pub fn from_dense(manager: &CoordinateManager<B>, dense: &Dense) -> Result<Self> {
        let [xs, ys, zs] = dense.sides();
        let mut coordinates = Vec::new();
        let mut features = Vec::new();
        for batch in 0..dense.shape[0] {
            for cell in 0..xs * ys * zs {
                let row = dense.indices(batch, cell).map(|index| dense.values[index]);
                if row.clone().any(|value| value != 0.0) {
                    let coordinate = [batch, cell / (ys * zs), cell / zs % ys, cell % zs];
                    coordinates.push(checked(coordinate.map(|axis| axis as i64))?);
                    features.extend(row);
                }
            }
        }
        let tensor =
            Self::new(manager, &coordinates, 1, &features, dense.shape[1], Reduction::First)?;
        let mut extent = dense.shape.clone();
        extent.remove(1);
        Ok(Self { extent: Some(Extent(extent)), ..tensor })
    }

    /// Converts a tensor that derives from [`from_dense`](Self::from_dense) back to a dense array.
    /// Each spatial axis has its original size, divided by the tensor's stride and rounded up.
    pub fn to_dense(&self) -> Result<Dense> {
        let Some(Extent(extent)) = &self.extent else {
            return invalid(
                "to_dense needs a tensor that came from dense arrays of a single shape; use \
                 to_dense_in, and give it a shape and an origin",
            );
        };
        let sides = extent[1..].iter().zip(self.stride()).map(|(side, stride)| match stride {
            0 => 1,
            _ => side.div_ceil(stride as usize),
        });
        let shape: Vec<_> = [extent[0], self.width].into_iter().chain(sides).collect();
        self.to_dense_in(&shape, [0; 3])
    }

    /// Converts the tensor to a dense array of `shape`. Along each spatial axis, index `i` holds
    /// the coordinate `origin + i * stride`. Fails if a row's coordinate has no such index.
    pub fn to_dense_in(&self, shape: &[usize], origin: [i32; 3]) -> Result<Dense> {
        let mut dense = Dense::new(shape, vec![0.0; value_count(shape)?])?;
        check_width("to_dense", self.width, shape[1])?;
        let sides = dense.sides();
        let stride = self.stride().map(|stride| i64::from(stride.max(1)));
        for (coordinate, row) in self.coordinates()?.iter().zip(self.features()?.chunks(self.width))
        {
            let cell = (0..3).try_fold(0, |cell, axis| {
                let distance = i64::from(coordinate[axis + 1]) - i64::from(origin[axis]);
                let index = usize::try_from(distance / stride[axis]).ok()?;
                (distance % stride[axis] == 0 && index < sides[axis])
                    .then(|| cell * sides[axis] + index)
            });
            let batch = coordinate[0] as usize;
            let Some(cell) = cell.filter(|_| batch < shape[0]) else {
                return invalid(format!(
                    "coordinate {coordinate:?} is outside the array of shape {shape:?} at origin \
                     {origin:?} and stride {stride:?}; enlarge the shape or move the origin"
                ));
            };
            for (index, &value) in dense.indices(batch, cell).zip(row) {
                dense.values[index] = value;
            }
        }
        Ok(dense)
    }
}
