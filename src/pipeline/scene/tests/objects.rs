//! Tests of obstacles and tracks, with both right and wrong class probabilities.

use crate::{map::Verdict, tracking::Object};

use super::world::{Block, CAR, ON_A_CAR, ON_A_ROBOT, PERSON, ROAD, Random, Robot, View, WALL};

const PERSON_SIZE: [f32; 3] = [0.3, 0.45, 1.75];
const CAR_SIZE: [f32; 3] = [4.3, 1.8, 1.5];

fn verdicts(view: &View) -> Vec<Verdict> {
    Robot::default().see(view.clone()).verdicts
}

#[test]
fn a_low_thing_is_an_obstacle_even_if_it_is_called_road() {
    let mut random = Random(3);
    for lidar in [ON_A_CAR, ON_A_ROBOT].repeat(15) {
        let (range, bearing) = (7.0 + 2.0 * random.value(), 3.2 * random.value());
        let size = [0.6, 1.0, 0.3].map(|middle: f32| middle * (1.0 + 0.5 * random.value()));
        let thing = Block::standing([range * bearing.cos(), range * bearing.sin()], size, ROAD);
        let view = lidar.scan(0.0, &[thing]);
        let mut is_seen = false;
        let mut is_found = false;
        for ((point, block), verdict) in
            view.points.rows.iter().zip(&view.struck).zip(verdicts(&view))
        {
            is_seen |= point.position()[2] > 0.13;
            is_found |= verdict.is_obstacle();
            let is_beside = |axis: usize| {
                (thing.low[axis] - 0.5..thing.high[axis] + 0.5).contains(&point.position()[axis])
            };
            let is_at_it = block.is_some() || [0, 1].into_iter().all(is_beside);
            assert!(is_at_it || verdict == Verdict::Ground, "{:?}", point.position());
        }
        assert!(is_found || !is_seen, "{size:?} at {range} m");
    }
}

#[test]
fn a_box_that_one_ring_meets_below_min_height_is_an_obstacle() {
    // The ring at -5 degrees hits these boxes 5 to 9 cm above the ground. The next ring passes over
    // them.
    for (index, range) in [5.85f32, 6.0, 6.15, 6.3].into_iter().enumerate() {
        let side = if index % 2 == 0 { 1.0 } else { -1.0 };
        let parcel = Block::standing([side * (range + 0.2), 0.1], [0.4, 0.4, 0.15], ROAD);
        let view = ON_A_ROBOT.scan(0.0, &[parcel]);
        assert!(view.points.rows.iter().all(|point| point.position()[2] < 0.1));
        let pairs = || view.struck.iter().zip(verdicts(&view));
        assert!(pairs().any(|(_, verdict)| verdict.is_obstacle()), "{range} m");
        assert!(pairs().all(|(block, verdict)| block.is_some() || verdict == Verdict::Ground));
    }
}

#[test]
fn a_plate_that_dense_rings_show_to_be_low_is_ground() {
    let plate = Block::standing([5.0, 0.0], [0.6, 0.6, 0.06], ROAD);
    let view = ON_A_CAR.scan(0.0, &[plate]);
    assert!(verdicts(&view).iter().all(|&verdict| verdict == Verdict::Ground));
}

#[test]
fn far_ground_needs_a_surer_network_than_near_ground() {
    let mut view = ON_A_CAR.scan(0.0, &[]);
    view.probabilities.iter_mut().for_each(|it| it.ground = 215);
    for (point, verdict) in view.points.rows.iter().zip(verdicts(&view)) {
        let range = point.position()[0].hypot(point.position()[1]);
        assert!(range > 15.0 || verdict == Verdict::Ground);
        assert!(range < 20.0 || verdict.is_obstacle());
    }
}

#[test]
fn a_ceiling_is_overhead_even_if_it_is_called_road() {
    let ceiling = Block { low: [-50.0, -50.0, 2.6], high: [50.0, 50.0, 2.8], probabilities: ROAD };
    let view = ON_A_ROBOT.scan(0.0, &[ceiling]);
    for ((point, block), verdict) in view.points.rows.iter().zip(&view.struck).zip(verdicts(&view))
    {
        assert_eq!(verdict == Verdict::Ground, block.is_none());
        if block.is_some() && point.position()[0].hypot(point.position()[1]) < 12.0 {
            assert_eq!(verdict, Verdict::Overhead);
        }
    }
}

/// Drives along x at 5 m/s, and returns the objects of each scan. `blocks_at` takes the time in
/// seconds.
fn track(scans: u32, blocks_at: impl Fn(f32) -> Vec<Block>) -> Vec<Vec<Object>> {
    let mut robot = Robot::default();
    let step = |scan: u32| {
        robot.see(ON_A_CAR.scan(0.5 * scan as f32, &blocks_at(0.1 * scan as f32))).objects
    };
    (0..scans).map(step).collect()
}

#[test]
fn a_parked_car_stands_still_while_its_outline_changes() {
    for objects in track(40, |_| vec![Block::standing([12.0, 4.0], CAR_SIZE, CAR)]) {
        let [Object { id: 1, velocity: [vx, vy], yaw, .. }] = objects[..] else {
            panic!("{objects:?}")
        };
        assert!([vx, vy] == [0.0; 2] && (2.0 * yaw).sin().abs() < 0.2, "{objects:?}");
    }
}

#[test]
fn a_moving_car_has_its_speed() {
    let all = track(12, |time| vec![Block::standing([25.0 - 8.0 * time, 4.0], CAR_SIZE, CAR)]);
    let [Object { id, velocity: [vx, vy], .. }] = all[11][..] else { panic!("{all:?}") };
    assert!(all.iter().all(|objects| objects.iter().any(|it| it.id == id)), "{all:?}");
    assert!((vx + 8.0).abs() < 0.5 && vy.abs() < 0.5, "{vx}, {vy}");
}

#[test]
fn companions_stay_apart_and_keep_their_ids_through_an_occlusion() {
    let all = track(16, |time| {
        let walker = |y| Block::standing([12.0 + 1.4 * time, y], PERSON_SIZE, PERSON);
        let screen = Block::standing([9.0, 0.0], [0.1, 8.0, 3.0], WALL);
        let mut blocks = vec![walker(1.0), walker(1.6)];
        blocks.extend((0.55..1.05).contains(&time).then_some(screen));
        blocks
    });
    let ids_from_the_right = |objects: &[Object]| {
        let mut objects = objects.to_vec();
        objects.sort_by(|a, b| a.centre[1].total_cmp(&b.centre[1]));
        objects.iter().map(|object| object.id).collect::<Vec<_>>()
    };
    assert_eq!([0, 8, 15].map(|scan| all[scan].len()), [2, 0, 2]);
    assert_eq!(ids_from_the_right(&all[15]), ids_from_the_right(&all[0]));
    assert!(all[15].iter().all(|object| (object.velocity[0] - 1.4).abs() < 0.3));
}

#[test]
fn what_moves_is_tracked_whatever_its_class_and_its_way() {
    for velocity in [[0.0, 1.0], [-1.0, 0.0], [1.5, 0.0]] {
        let (mut robot, crate_) = (Robot::default(), Block::standing([5.0, -4.0], [1.0; 3], WALL));
        let mut see = |scan: u8| {
            let place =
                [0, 1].map(|axis| [5.0, 0.0][axis] + velocity[axis] * f32::from(scan) / 10.0);
            robot
                .see(ON_A_ROBOT.scan(0.0, &[crate_, Block::standing(place, [0.6, 0.6, 0.9], WALL)]))
        };
        let last = (0..10).map(&mut see).last().unwrap();
        let [Object { class: 255, velocity: found, .. }] = last.objects[..] else {
            panic!("{:?}", last.objects)
        };
        assert!((0..2).all(|axis| (found[axis] - velocity[axis]).abs() < 0.25), "{found:?}");
    }
}

#[test]
fn a_new_object_is_published_at_once_and_has_a_speed_once_it_is_confirmed() {
    let all = track(7, |time| vec![Block::standing([12.0, 1.4 * time], PERSON_SIZE, PERSON)]);
    let (first, last) = (all[0][0], all[6][0]);
    assert_eq!((first.age, first.is_moving, all[1][0].velocity), (0.0, false, [0.0; 2]));
    assert!(last.is_moving && !last.is_relative && (last.age - 0.6).abs() < 1e-6, "{last:?}");
    assert!(0.0 < last.covariance[0][0] && last.covariance[0][0] < first.covariance[0][0]);
}

#[test]
fn a_load_is_no_track_and_a_car_and_a_person_that_keep_pace_are() {
    let all = track(12, |time| {
        let at = |x: f32, y| [5.0 * time + x, y];
        vec![
            Block::standing(at(2.2, 0.0), [1.0, 1.2, 1.4], CAR),
            Block::standing(at(1.0, 3.5), CAR_SIZE, CAR),
            Block::standing(at(-2.0, 0.0), PERSON_SIZE, PERSON),
        ]
    });
    let found = Vec::from_iter(all[11].iter().map(|it| (it.class, it.velocity[0].round())));
    assert_eq!(found, [(3, 5.0), (2, 5.0)], "{:?}", all[11]);
}

#[test]
fn with_no_pose_a_speed_is_relative_and_says_so() {
    let mut robot = Robot::default();
    let mut see = |scan: u8| {
        let view =
            ON_A_CAR.scan(0.3 * f32::from(scan), &[Block::standing([12.0, 4.0], CAR_SIZE, CAR)]);
        robot.see(View { pose: None, ..view }).objects[0]
    };
    let last = (0..8).map(&mut see).last().unwrap();
    assert!(last.is_relative && (last.velocity[0] + 3.0).abs() < 0.3, "{last:?}");
}
