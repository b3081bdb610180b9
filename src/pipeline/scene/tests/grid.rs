//! Tests of the map over time: it keeps obstacles that are out of view, clears those that have
//! left, and survives faults.

use crate::frame::Pose;

use super::world::{
    Block, ON_A_CAR, ON_A_ROBOT, Outcome, PERSON, ROAD, ROAD_COST, Random, Robot, View, WALL,
};

fn parcel() -> Block {
    Block::standing([4.2, 0.0], [0.4, 0.6, 0.2], ROAD)
}

fn wall() -> Block {
    Block::standing([3.0, 5.0], [4.0, 0.3, 2.0], WALL)
}

/// Drives until the parcel is below the lowest beam, and then waits while `spoil` alters each view.
fn wait_at_the_parcel(spoil: impl Fn(u8, &mut View)) -> Outcome {
    let mut robot = Robot::default();
    let mut see = |scan: u8| {
        let mut view = ON_A_ROBOT.scan(0.15 * f32::from(scan.min(22)), &[parcel(), wall()]);
        if let Some(waited) = scan.checked_sub(25) {
            spoil(waited, &mut view);
        }
        robot.see(view)
    };
    (0..70).map(&mut see).last().unwrap()
}

#[test]
fn the_grid_fills_in_keeps_what_it_cannot_see_and_clears_what_has_left() {
    let parcel = Block::standing([7.0, 0.0], [0.3, 0.3, 0.2], ROAD);
    let visitor = Block::standing([9.0, 5.0], [0.3, 0.45, 1.75], PERSON);
    let (mut robot, places) = (Robot::default(), [[7.0, 0.0], [9.0, 5.0], [0.0, 1.0]]);
    let first = robot.see(ON_A_CAR.scan(0.0, &[parcel, visitor]));
    assert_eq!(places.map(|place| first.highest_cost(place)), [100, 100, -1]);
    let last = (1..=12u8)
        .map(|scan| robot.see(ON_A_CAR.scan(0.5 * f32::from(scan), &[parcel])))
        .last()
        .unwrap();
    assert_eq!(places.map(|place| last.highest_cost(place)), [100, ROAD_COST, ROAD_COST]);
}

#[test]
fn a_thin_bar_stays_from_its_first_sighting_at_any_speed() {
    let mut random = Random(11);
    for _ in 0..12 {
        let (z, step) = (1.0 + 0.75 * random.value(), 0.2 + 0.16 * random.value());
        let bar = Block { low: [6.0, -2.0, z], high: [6.03, 2.0, z + 0.03], probabilities: WALL };
        let (mut robot, mut was_seen) = (Robot::default(), false);
        for scan in 0..(5.5 / step) as u16 + 5 {
            let view = ON_A_ROBOT.scan((step * f32::from(scan)).min(5.5), &[bar]);
            was_seen |= view.points.rows.iter().any(|point| point.z > 0.15 && point.y.abs() < 0.2);
            let cost = robot.see(view).highest_cost([6.0, 0.0]);
            assert!(cost == 100 || !was_seen, "{z} m up, {step} m a scan: lost in scan {scan}");
        }
    }
}

#[test]
fn a_low_thing_in_the_blind_ring_outlasts_skipped_scans_and_follows_a_jump_of_the_odometry() {
    let skipped =
        wait_at_the_parcel(|scan, view| view.pose = view.pose.filter(|_| !(3..12).contains(&scan)));
    assert_eq!([[4.0, 0.0], [3.0, 0.0]].map(|at| skipped.highest_cost(at)), [100, ROAD_COST]);
    let jump = Pose::translation(0.0, 2.0, 0.3);
    let jumped =
        wait_at_the_parcel(|_, view| view.points.given_pose = view.pose.map(|it| jump * it));
    assert_eq!([[4.0, 2.0], [4.0, 0.0]].map(|at| jumped.highest_cost(at) == 100), [true, false]);
}

#[test]
fn with_a_blind_lidar_or_no_poses_nothing_stays_free_and_nothing_lethal_is_lost() {
    let blind = |_, view: &mut View| {
        view.points.rows.clear();
        view.probabilities.clear();
        (view.points.sweeps[0].rows, view.points.sweeps[0].is_blind) = (0..0, true);
    };
    for last in [wait_at_the_parcel(blind), wait_at_the_parcel(|_, view| view.pose = None)] {
        assert!(!last.grid.is_current && !last.grid.costs.contains(&ROAD_COST));
        assert_eq!(last.highest_cost([4.0, 0.0]), 100);
    }
}

#[test]
fn a_mast_that_rides_along_leaves_no_trail() {
    let mut robot = Robot::default();
    let mut see = |scan: u8| {
        let x = 0.2 * f32::from(scan);
        let mirror =
            Block { low: [x - 1.0, 0.5, 0.58], high: [x - 0.9, 0.7, 0.63], probabilities: WALL };
        robot.see(ON_A_ROBOT.scan(x, &[mirror]))
    };
    let last = (0..=30).map(&mut see).last().unwrap();
    assert_eq!([[5.1, 0.6], [3.0, 0.6]].map(|at| last.highest_cost(at) == 100), [true, false]);
}

#[test]
fn the_grid_is_exact_far_from_the_origin_and_its_corner_seldom_moves() {
    let (mut robot, far) = (Robot::default(), Pose::translation(5e5, 9.3e6, 0.0));
    let mut corners = Vec::new();
    for scan in 0..40u8 {
        let mut view = ON_A_ROBOT.scan(0.2 * f32::from(scan), &[wall()]);
        view.pose = view.pose.map(|pose| far * pose);
        view.points.given_pose = view.pose;
        let grid = robot.see(view).grid;
        assert!(
            grid.lethal_cells()
                .all(|[x, y]| (x - 5e5 - 3.0).abs() < 2.11 && (y - 9.3e6 - 5.0).abs() < 0.25)
        );
        corners.push(grid.origin);
    }
    corners.dedup();
    assert_eq!(corners.len(), 3);
}

/// Drives 3 m to the origin, so that the robot has seen the floor 1 m ahead, and then waits there.
/// `blocks_at` takes the seconds since the robot stopped.
fn arrive_and_wait(seconds: u8, blocks_at: impl Fn(f32) -> Vec<Block>) -> Outcome {
    let mut robot = Robot::default();
    for step in 1..=10u8 {
        robot.see(ON_A_ROBOT.scan(0.3 * f32::from(step) - 3.0, &blocks_at(0.0)));
    }
    let mut see = |scan: u8| robot.see(ON_A_ROBOT.scan(0.0, &blocks_at(0.1 * f32::from(scan))));
    (0..10 * seconds).map(&mut see).last().unwrap()
}

#[test]
fn someone_who_falls_under_the_lowest_beam_stays_lethal_and_who_walks_on_leaves_free_ground() {
    let person = |y: f32, height| vec![Block::standing([1.0, y], [0.3, 0.4, height], PERSON)];
    let fallen = arrive_and_wait(4, |time| {
        person((2.0 - 1.5 * time).max(0.0), if time < 2.5 { 1.7 } else { 0.2 })
    });
    assert_eq!(fallen.highest_cost([1.0, 0.0]), 100);
    let passed = arrive_and_wait(3, |time| person(2.0 - 1.5 * time, 1.7));
    assert_eq!([passed.highest_cost([1.0, 0.0]), passed.grid.cost_at([0.85, 0.0])], [ROAD_COST; 2]);
}

#[test]
fn the_place_of_something_low_that_walks_under_the_lowest_beam_is_not_free() {
    let dog =
        |time: f32| Block::standing([0.5, (4.0 - 1.5 * time).max(0.0)], [0.3, 0.6, 0.35], WALL);
    assert_eq!(arrive_and_wait(1, |time| vec![dog(time)]).grid.cost_at([0.5, 0.0]), ROAD_COST);
    assert_eq!(arrive_and_wait(4, |time| vec![dog(time)]).grid.cost_at([0.5, 0.0]), -1);
}

#[test]
fn a_quay_has_an_edge_and_the_limit_of_a_lidars_range_has_none() {
    let cost_at_the_edge = |returns: fn(f32, f32) -> bool| {
        let mut robot = Robot::default();
        let mut see = |scan: u8| {
            let x = 0.2 * f32::from(scan);
            robot.see(ON_A_ROBOT.scan(x, &[]).retain(|point| returns(x + point.x, point.x)))
        };
        (0..=33).map(&mut see).last().unwrap().highest_cost([7.2, 0.0])
    };
    assert_eq!(cost_at_the_edge(|in_world, _| in_world < 7.0), 100);
    assert_eq!(cost_at_the_edge(|_, ahead| ahead < 4.0), ROAD_COST);
}

#[test]
fn a_bar_that_a_waiting_robot_forgets_is_found_again_before_it_gets_there() {
    let mut random = Random(4);
    for _ in 0..4 {
        let (z, stop) = (1.05 + 0.2 * random.value(), 1.5 + 0.5 * random.value());
        let bar = Block { low: [7.0, -2.0, z], high: [7.05, 2.0, z + 0.05], probabilities: WALL };
        let way = (0..10u8).map(|step| stop * f32::from(step) / 10.0).chain([stop; 42]);
        let on = (1..).map(|step| stop + 0.1 * step as f32).take_while(|&x| x < 5.5);
        let mut robot = Robot::default();
        let last = way.chain(on).map(|x| robot.see(ON_A_ROBOT.scan(x, &[bar]))).last().unwrap();
        assert_eq!(last.highest_cost([7.0, 0.0]), 100, "{z} m up, after a stop at {stop} m");
    }
}

#[test]
fn the_lane_opens_once_a_barrier_has_risen() {
    let arm = Block { low: [5.0, -2.0, 0.95], high: [5.1, 2.0, 1.05], probabilities: WALL };
    let mut robot = Robot::default();
    let mut see = |scan: u8| {
        let x = (0.1 * f32::from(scan) - 3.0).min(0.0);
        let arms = &[arm][..usize::from(scan < 20)];
        robot.see(ON_A_ROBOT.scan(x, arms)).grid.lethal_cells().count()
    };
    let lethal = Vec::from_iter((0..75).map(&mut see));
    assert!(lethal[25] > 30 && lethal[74] == 0, "{lethal:?}");
}
