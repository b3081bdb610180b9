//! The returns of one moment's clouds, in the model's frame and units.

use std::{array, ops::Range};

use super::{Setup, intensity::Reader, mount::Mount};
use crate::{
    cloud::{Cloud, is_return},
    sparse::encoding::LidarPoint,
};

/// The returns of each cloud in turn. Missing returns and the body are left out.
#[derive(Default)]
pub struct ModelPoints {
    /// Those that get a label.
    pub points: Vec<LidarPoint>,
    /// Each one's place in its cloud.
    pub indices: Vec<u32>,
    /// Their largest magnitude along each axis.
    pub reach: [f32; 3],
    /// The returns outside `range`, each with its place in its cloud.
    pub out_of_range: Vec<(u32, [f32; 3])>,
    pub clouds: Vec<Span>,
}

/// Where one cloud's returns are.
#[derive(Clone)]
pub struct Span {
    pub points: Range<usize>,
    pub out_of_range: Range<usize>,
}

impl ModelPoints {
    pub fn clear(&mut self) {
        self.points.clear();
        self.indices.clear();
        self.reach = [0.0; 3];
        self.out_of_range.clear();
        self.clouds.clear();
    }

    /// The places in the cloud at `index` of its labelled returns, and then of its others.
    pub fn indices_of(&self, index: usize) -> impl Iterator<Item = usize> {
        let Span { points, out_of_range } = self.clouds[index].clone();
        let others = self.out_of_range[out_of_range].iter().map(|(place, _)| place);
        self.indices[points].iter().chain(others).map(|&place| place as usize)
    }

    pub(super) fn append(
        &mut self,
        cloud: &Cloud,
        mount: &Mount,
        intensity: &Reader,
        setup: &Setup,
    ) {
        let first = self.points.len();
        let first_out_of_range = self.out_of_range.len();
        let model_height = setup.encoding.sensor_height;
        let to_model_frame = mount.placement(model_height);
        let reader = cloud.layout().position_reader();
        let range = setup.range.in_units_of(mount.scale);
        let is_body = |[x, y, z]: [f32; 3]| {
            setup.body.is_some_and(|body| body.contains([x, y, z + model_height as f32]))
        };
        let mut reach = self.reach;
        for (record, index) in cloud.records().zip(0..) {
            let position = reader.position(record);
            let at = to_model_frame(position);
            if is_body(at) {
                continue;
            } else if range.contains(position) {
                reach = array::from_fn(|axis| {
                    if at[axis].abs() > reach[axis] { at[axis].abs() } else { reach[axis] }
                });
                self.points.push([at[0], at[1], at[2], intensity.read(record)]);
                self.indices.push(index);
            } else if is_return(position) {
                self.out_of_range.push((index, at));
            }
        }
        self.reach = reach;
        self.clouds.push(Span {
            points: first..self.points.len(),
            out_of_range: first_out_of_range..self.out_of_range.len(),
        });
    }
}
