//! The specification: convolution and pooling over every cell of a dense f64 grid.

use std::collections::BTreeSet;

use sparseg::sparse::{Coordinate, Pooling};

pub struct Grid {
    lowest: [i32; 4],
    sides: [i32; 4],
    width: usize,
    /// A cell is zero if the tensor has no row for it.
    values: Vec<f64>,
    occupied: Vec<bool>,
}

impl Grid {
    pub fn new(coordinates: &[Coordinate], features: &[f32], width: usize) -> Self {
        let along = |axis: usize| coordinates.iter().map(move |coordinate| coordinate[axis]);
        let lowest = [0, 1, 2, 3].map(|axis| along(axis).min().unwrap_or(0));
        let sides = [0, 1, 2, 3].map(|axis| along(axis).max().unwrap_or(0) - lowest[axis] + 1);
        let cells = sides.iter().product::<i32>() as usize;
        let mut grid = Self {
            lowest,
            sides,
            width,
            values: vec![0.0; cells * width],
            occupied: vec![false; cells],
        };
        for (&coordinate, row) in coordinates.iter().zip(features.chunks(width)) {
            let cell = grid.cell(coordinate).unwrap();
            grid.occupied[cell] = true;
            grid.values[cell * width..]
                .iter_mut()
                .zip(row)
                .for_each(|(sum, &value)| *sum += f64::from(value));
        }
        grid
    }

    fn cell(&self, coordinate: Coordinate) -> Option<usize> {
        (0..4).try_fold(0, |cell, axis| {
            let index = coordinate[axis] - self.lowest[axis];
            (0..self.sides[axis])
                .contains(&index)
                .then(|| cell * self.sides[axis] as usize + index as usize)
        })
    }

    pub fn convolve(
        &self,
        outputs: &[Coordinate],
        offsets: &[[i32; 3]],
        weights: &[f32],
        bias: &[f32],
    ) -> Vec<f32> {
        let row = |&output: &Coordinate| {
            let mut sums: Vec<_> = bias.iter().copied().map(f64::from).collect();
            for (&offset, matrix) in offsets.iter().zip(weights.chunks(self.width * bias.len())) {
                let Some(cell) = self.cell(moved(output, offset)) else { continue };
                for (input, weights) in
                    self.values[cell * self.width..].iter().zip(matrix.chunks(bias.len()))
                {
                    sums.iter_mut()
                        .zip(weights)
                        .for_each(|(sum, &weight)| *sum += input * f64::from(weight));
                }
            }
            sums.into_iter().map(|sum| sum as f32)
        };
        outputs.iter().flat_map(row).collect()
    }

    pub fn pool(&self, outputs: &[Coordinate], offsets: &[[i32; 3]], pooling: Pooling) -> Vec<f32> {
        let value = |output: Coordinate, channel: usize| {
            let cells = offsets
                .iter()
                .filter_map(|&offset| self.cell(moved(output, offset)))
                .filter(|&cell| self.occupied[cell]);
            let values = cells.map(|cell| self.values[cell * self.width + channel]);
            let pooled = match pooling {
                Pooling::Max => values.reduce(f64::max).unwrap_or(0.0),
                Pooling::Average => values.clone().sum::<f64>() / values.count().max(1) as f64,
                _ => values.sum(),
            };
            pooled as f32
        };
        outputs
            .iter()
            .flat_map(|&output| (0..self.width).map(move |channel| value(output, channel)))
            .collect()
    }
}

pub fn moved([batch, x, y, z]: Coordinate, [dx, dy, dz]: [i32; 3]) -> Coordinate {
    [batch, x + dx, y + dy, z + dz]
}

pub fn floored([batch, x, y, z]: Coordinate, stride: [u32; 3]) -> Coordinate {
    let floor = |value: i32, stride: u32| {
        (f64::from(value) / f64::from(stride)).floor() as i32 * stride as i32
    };
    [batch, floor(x, stride[0]), floor(y, stride[1]), floor(z, stride[2])]
}

pub fn sorted(coordinates: impl IntoIterator<Item = Coordinate>) -> Vec<Coordinate> {
    coordinates.into_iter().collect::<BTreeSet<_>>().into_iter().collect()
}
