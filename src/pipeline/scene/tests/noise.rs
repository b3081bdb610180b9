//! Tests that a return labelled `noise` is dropped only if the geometry agrees.

use super::world::{Block, Lidar, NOISE, ON_A_CAR, ON_A_ROBOT, Outcome, Random, Robot, View, WALL};

const FLAKE: Option<usize> = Some(usize::MAX);

/// Adds snow: ends a `share` of the rays early, at 1 to 7 m, and labels those returns as noise.
fn snow_on(view: &mut View, share: f32, random: &mut Random) {
    let [_, _, height] = view.points.sweeps[0].origins[0];
    for (row, point) in view.points.rows.iter_mut().enumerate() {
        let flake_range = 4.0 + 1.5 * (random.value() + random.value());
        let scale = flake_range / point.x.hypot(point.y);
        let z = height + (point.z as f32 - height) * scale;
        if random.value().abs() < share && scale < 0.9 && z > 0.15 {
            (point.x, point.y, point.z) = (point.x * scale, point.y * scale, z.into());
            (view.probabilities[row], view.struck[row]) = (NOISE, FLAKE);
        }
    }
}

/// Counts the returns from the block `struck` that are too high to drive over. Returns how many of
/// them are obstacles, and how many there are.
fn count_obstacles(view: &View, outcome: &Outcome, struck: Option<usize>) -> [usize; 2] {
    let is_its = |&row: &usize| view.struck[row] == struck && view.points.rows[row].z > 0.15;
    let rows = (0..view.struck.len()).filter(is_its);
    [rows.clone().filter(|&row| outcome.verdicts[row].is_obstacle()).count(), rows.count()]
}

#[test]
fn thick_snow_leaves_the_lane_open_for_a_robot_that_stands_or_drives() {
    let mut random = Random(5);
    let fence = Block::standing([12.0, 0.0], [0.2, 60.0, 4.0], WALL);
    for (lidar, step) in [(ON_A_CAR, 0.0), (ON_A_CAR, 0.1), (ON_A_ROBOT, 0.0), (ON_A_ROBOT, 0.1)] {
        let mut robot = Robot::default();
        for scan in 0..15u8 {
            let mut view = lidar.scan(step * f32::from(scan), &[fence]);
            snow_on(&mut view, 0.1, &mut random);
            let outcome = robot.see(view.clone());
            let [obstacles, flakes] = count_obstacles(&view, &outcome, FLAKE);
            assert!(flakes > 300 && 100 * obstacles <= flakes, "{obstacles} of {flakes}");
            let is_in_lane = |[x, y]: [f64; 2]| (0.0..10.0).contains(&x) && y.abs() < 0.6;
            assert!(!outcome.grid.lethal_cells().any(is_in_lane), "scan {scan}, {step} m each");
        }
    }
}

#[test]
fn what_is_solid_is_an_obstacle_at_once_even_if_it_is_called_noise() {
    let mut random = Random(8);
    let sizes = [[0.3, 0.45, 1.75], [0.5, 0.5, 0.5], [0.06, 0.06, 1.5], [4.3, 1.8, 1.5]];
    for lidar in [ON_A_CAR, ON_A_ROBOT].repeat(5) {
        for size in sizes {
            let (range, bearing) = (5.0 + 1.5 * random.value(), 3.2 * random.value());
            let place = [range * bearing.cos(), range * bearing.sin()];
            let view = lidar.scan(0.0, &[Block::standing(place, size, NOISE)]);
            let outcome = Robot::default().see(view.clone());
            let [obstacles, all] = count_obstacles(&view, &outcome, Some(0));
            assert!(all > 0 && 10 * obstacles >= 9 * all, "{obstacles} of {all}: {size:?}");
            assert!(outcome.grid.lethal_cells().count() > 0, "{size:?} at {place:?}");
        }
    }
}

/// A view of a wire that returns only every fifth ray. All its returns are labelled as noise.
fn faint_wire(lidar: Lidar, z: f32) -> View {
    let wire = Block { low: [4.0, -1.0, z], high: [4.01, 1.0, z + 0.04], probabilities: NOISE };
    let wall = Block::standing([9.0, 0.0], [0.2, 20.0, 4.0], WALL);
    let (mut view, without) = (lidar.scan(0.0, &[wall, wire]), lidar.scan(0.0, &[wall]));
    assert_eq!(view.struck.len(), without.struck.len());
    for row in (0..view.struck.len()).filter(|row| row % 5 != 0) {
        (view.points.rows[row], view.struck[row]) = (without.points.rows[row], without.struck[row]);
        view.probabilities[row] = without.probabilities[row];
    }
    view
}

#[test]
fn a_sparse_thing_that_comes_back_is_an_obstacle_also_in_snow_and_with_no_pose() {
    let mut random = Random(2);
    for (lidar, z) in [(ON_A_CAR, 1.0), (ON_A_ROBOT, 0.65)] {
        for (share, has_pose, scans) in [(0.0, true, 5), (0.0, false, 5), (0.1, true, 10)] {
            let (mut robot, mut found) = (Robot::default(), Vec::new());
            for _ in 0..scans {
                let mut view = faint_wire(lidar, z);
                view.pose = view.pose.filter(|_| has_pose);
                snow_on(&mut view, share, &mut random);
                let outcome = robot.see(view.clone());
                let [obstacles, all] = count_obstacles(&view, &outcome, Some(1));
                found.push((obstacles as f32 / all as f32, outcome.highest_cost([4.0, 0.0])));
            }
            let (first, last) = (found[0], found[scans - 1]);
            assert!(first.0 < 0.5 && last.0 > 0.8, "{found:?}");
            assert!(last.1 == 100, "{has_pose}, {found:?}");
        }
    }
}

#[test]
fn a_hole_stays_lethal_even_if_its_floor_is_called_noise() {
    let mut view = ON_A_CAR.scan(0.0, &[]);
    for (row, point) in view.points.rows.iter_mut().enumerate() {
        if point.x > 5.0 && point.y.abs() < 0.3 * point.x {
            // Move the point along its ray, to a floor that is 0.6 m lower.
            let scale = (1.73 + 0.6) / 1.73;
            (point.x, point.y, point.z) = (point.x * scale, point.y * scale, -0.6);
            view.probabilities[row] = NOISE;
        }
    }
    let outcome = Robot::default().see(view);
    assert_eq!(outcome.highest_cost([5.0, 0.0]), 100);
    for x in [5.5, 6.0, 7.0, 8.0] {
        assert!(matches!(outcome.grid.cost_at([x, 0.0]), -1 | 100), "free at {x} m");
    }
}
