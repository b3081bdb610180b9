//! Random mounts in random places: only ground that the robot can reach is ever free.

use std::time::Duration;

use nalgebra::{UnitQuaternion, Vector3};
use sparseg::{
    Cloud,
    cloud::{Header, StampedCloud},
    pipeline::{CostGrid, Event, Output, Transform},
};

use crate::{common::Random, pipeline};

/// The lowest and the highest corner.
type Block = [[f32; 3]; 2];

fn floor(x: [f32; 2], y: [f32; 2], z: f32) -> Block {
    [[x[0], y[0], z - 5.0], [x[1], y[1], z]]
}

/// The robot stands at the origin, on the first block. It can reach no other.
fn place(kind: u32, random: &mut Random) -> Vec<Block> {
    let (wide, depth) = ([-90.0, 90.0], 0.9 + 0.3 * random.value());
    let wall = |y: f32| [[-90.0, y, -3.0], [90.0, y + 0.3, 4.0]];
    let half = 1.4 + 0.3 * random.value();
    match kind {
        // A street, a walkway, a dock, and a corridor with a ceiling.
        0 => vec![floor(wide, [-7.0, 9.0], 0.0), wall(-7.3), wall(9.0)],
        1 => vec![floor(wide, [-half, half], 0.0), floor(wide, wide, -depth)],
        2 => vec![floor([-90.0, 6.0], wide, 0.0), floor(wide, wide, -depth)],
        _ => vec![
            floor(wide, [-3.0, 4.0], 0.0),
            wall(-3.3),
            wall(4.0),
            [[-90.0, -9.0, 2.8], [90.0, 9.0, 3.0]],
        ],
    }
}

/// Returns a scan in the lidar's frame. The lidar sees 22 degrees up and down, and has no rings.
fn scan(
    blocks: &[Block],
    height: f32,
    attitude: &UnitQuaternion<f32>,
    random: &mut Random,
) -> Cloud {
    let mut points = Vec::new();
    for ray in 0..64 * 720u16 {
        let up = (f32::from(ray / 720) * 0.7 - 22.0 + 0.35 * random.value()).to_radians();
        let around = (f32::from(ray % 720) * 0.5 + 0.1).to_radians();
        let own = Vector3::new(up.cos() * around.cos(), up.cos() * around.sin(), up.sin());
        let (eye, aim) = ([0.0, 0.0, height], attitude * own);
        let range_to = |block: &Block| {
            let ends = |axis: usize| block.map(|corner| (corner[axis] - eye[axis]) / aim[axis]);
            let enter = (0..3).map(ends).map(|[a, b]| a.min(b)).fold(0.0, f32::max);
            let leave = (0..3).map(ends).map(|[a, b]| a.max(b)).fold(60.0, f32::min);
            (0.0 < enter && enter < leave).then_some(enter)
        };
        if let Some(range) = blocks.iter().filter_map(range_to).reduce(f32::min) {
            let at = own * (range + 0.01 * random.value());
            points.push([at.x, at.y, at.z, f32::NAN]);
        }
    }
    Cloud::from_xyzi(&points).unwrap()
}

fn grid_of(cloud: Cloud, mount: Option<(f32, UnitQuaternion<f32>)>) -> CostGrid {
    let mut pipeline = pipeline("");
    if let Some((lift, attitude)) = mount {
        let (header, turn) = (Header::new(Duration::ZERO, "base_link"), attitude.cast::<f64>());
        let link = Transform::from_message(
            header,
            "lidar".into(),
            [0.0, 0.0, lift.into()],
            turn.coords.into(),
        );
        pipeline.push(Duration::ZERO, Event::StaticTransforms(vec![link]));
    }
    let cloud = StampedCloud::new(Duration::ZERO, "lidar", cloud);
    pipeline.push(Duration::ZERO, Event::Cloud { input: 0, cloud });
    pipeline.flush();
    let frame = pipeline.next_frame().unwrap().unwrap();
    pipeline.process(&frame, Output::Grid.into()).unwrap().remove(0).unwrap().grid.unwrap()
}

#[test]
fn no_cell_is_free_unless_the_robot_can_reach_it() {
    let mut random = Random(7);
    for case in 0..32u32 {
        let (kind, has_tf) = (case % 4, case / 4 % 2 == 0);
        let blocks = place(kind, &mut random);
        let (height, base) = (0.9 + 0.3 * random.value(), 0.15 + 0.15 * random.value());
        let roll = if has_tf && random.below(3) == 0 { std::f32::consts::PI } else { 0.0 };
        let pitch = if has_tf { 0.1 * random.value() } else { 0.0 };
        let attitude = UnitQuaternion::from_euler_angles(roll, pitch, 0.0);
        let cloud = scan(&blocks, height, &attitude, &mut random);
        let grid = grid_of(cloud, has_tf.then_some((height - base, attitude)));

        let [low, high] = blocks[0].map(|corner| corner.map(f64::from));
        let steps = || (-100..100).map(|step| 0.1 * f64::from(step) + 0.05);
        let is_free = |place: &[f64; 2]| (0..100).contains(&grid.cost_at(*place));
        let free =
            Vec::from_iter(steps().flat_map(|x| steps().map(move |y| [x, y])).filter(is_free));
        let is_off = |place: &&[f64; 2]| {
            (0..2).any(|axis| !(low[axis] - 0.2..high[axis] + 0.2).contains(&place[axis]))
        };
        assert_eq!(free.iter().find(is_off), None, "case {case}");
        // The first metre that the lowest beam reaches.
        let near = f64::from(height / (22f32.to_radians() + pitch).tan()) + 0.2;
        let in_lane =
            free.iter().filter(|[x, y]| (near..near + 1.0).contains(x) && y.abs() < 0.5).count();
        assert!(!has_tf || in_lane > 50, "case {case}: {in_lane} of 100 cells");
    }
}
