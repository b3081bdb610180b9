//! Ray-cast worlds, in which the true motion is known.

use std::time::Duration;

use nalgebra::{Point3, Vector3};

use super::{
    deskew_trial::DeskewTrial,
    local_map::LocalMap,
    localizer::{Localizer, Located},
    sampling::{View, thin_out},
};
use crate::frame::{Pose, PoseStatus};

const PERIOD: Duration = Duration::from_millis(100);
const HEIGHT: f64 = 1.0;
/// A box, given by its lowest and its highest corner.
type Block = [[f64; 3]; 2];
const FLOOR: Block = [[-1e6, -1e6, -2.0], [1e6, 1e6, -HEIGHT]];

/// A pseudo-random number from -1 to 1.
fn random(seed: u64) -> f64 {
    let mixed =
        (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mixed.rotate_right(32).wrapping_mul(0x94d0_49bb_1331_11eb) >> 40) as f64 / f64::from(1 << 23)
        - 1.0
}

/// Sheds on both sides of the x axis, around `x`. Each seed gives different sheds.
fn yard(seed: u64, x: f64) -> Vec<Block> {
    let shed = |number: i64| {
        let draw = |which: u64| random((seed << 40) ^ ((number as u64) << 4) ^ which);
        let side = if number % 2 == 0 { 1.0 } else { -1.0 };
        let [x, y] = [4.0 * number as f64 + draw(0), side * (8.0 + 3.0 * draw(1))];
        let [length, width] = [1.8 + draw(2), 1.8 + draw(3)];
        [[x - length, y - width, -1.0], [x + length, y + width, 3.0 + draw(4)]]
    };
    let middle = (x / 4.0) as i64;
    (middle - 7..=middle + 7).map(shed).chain([FLOOR]).collect()
}

fn corridor(half_width: f64, ceiling: f64) -> Vec<Block> {
    let wall = |y: f64| [[-1e6, y, -1.0], [1e6, y + 1.0, 3.0]];
    let ceiling = [[-1e6, -9.0, ceiling], [1e6, 9.0, ceiling + 1.0]];
    vec![FLOOR, wall(half_width), wall(-half_width - 1.0), ceiling]
}

/// A scan of 16 beams with a centimetre of noise. Its origin is on the ground under the lidar.
fn scan(blocks: &[Block], pose: &Pose, seed: u64) -> Vec<Vector3<f32>> {
    sweep(blocks, |_| *pose, seed).into_iter().map(|(point, _)| point).collect()
}

/// Returns each point with its time within the sweep, from -0.5 to 0.5. `pose_at` gives the pose at
/// such a time.
fn sweep(blocks: &[Block], pose_at: impl Fn(f64) -> Pose, seed: u64) -> Vec<(Vector3<f32>, f64)> {
    let hit = |ray: u64| {
        let up = (2.0 * (ray % 16) as f64 - 15.0).to_radians();
        let share = (ray / 16) as f64 / 720.0 - 0.5;
        let around = (360.0 * share + random(seed)).to_radians();
        let local = Vector3::new(up.cos() * around.cos(), up.cos() * around.sin(), up.sin());
        let (pose, mount) = (pose_at(share), Vector3::z() * HEIGHT);
        let (origin, direction) = ((pose * Point3::from(mount)).coords - mount, pose * local);
        let range_of = |block: &Block| {
            let (mut enter, mut leave) = (0.0f64, 30.0f64);
            for axis in 0..3 {
                let [a, b] = block.map(|corner| (corner[axis] - origin[axis]) / direction[axis]);
                (enter, leave) = (enter.max(a.min(b)), leave.min(a.max(b)));
            }
            (enter < leave).then_some(enter)
        };
        let range = blocks.iter().filter_map(range_of).reduce(f64::min)?;
        Some(((mount + local * (range + 0.017 * random(seed << 20 | ray))).cast(), share))
    };
    (0..16 * 720).filter_map(hit).collect()
}

/// The pose after `metres` of a drive that weaves and rocks.
fn driven(metres: f64) -> Pose {
    let turn =
        Vector3::new(0.01 * metres.sin(), 0.01 * (1.3 * metres).sin(), 0.2 * (metres / 4.0).sin());
    Pose::new(Vector3::new(metres, (metres / 5.0).sin(), 0.0), turn)
}

/// Localizes `count` scans. `see` gives each scan's points and given pose. `is_parked` says whether
/// a point is on a parked car.
fn locate(
    count: u32,
    is_parked: impl Fn(&Vector3<f32>) -> bool,
    see: impl Fn(u32) -> (Vec<Vector3<f32>>, Option<Pose>),
) -> Vec<Located> {
    let mut localizer = Localizer::default();
    let located = |number: u32| {
        let (all, given) = see(number);
        let points: Vec<_> = all.iter().copied().filter(|point| !is_parked(point)).collect();
        let view = View { samples: thin_out(&points), points, ..View::default() };
        let scenery = || all.iter().copied().filter(|point| point.z > 0.2).collect();
        localizer.locate(&view, &scenery, PERIOD * number, given)
    };
    (0..count).map(located).collect()
}

fn known(located: Vec<Located>) -> Vec<Option<Pose>> {
    located.into_iter().map(|it| (it.status == PoseStatus::Known).then_some(it.pose)).collect()
}

fn poses(count: u32, see: impl Fn(u32) -> (Vec<Vector3<f32>>, Option<Pose>)) -> Vec<Option<Pose>> {
    known(locate(count, |_| false, see))
}

fn in_yard(seed: u64, metres: f64, number: u32) -> Vec<Vector3<f32>> {
    scan(&yard(seed, metres), &driven(metres), number.into())
}

#[track_caller]
fn assert_near(found: Option<Pose>, truth: Pose, metres: f64) {
    let error = truth.inv_mul(&found.expect("there should be a pose"));
    assert!(error.translation.vector.norm() < metres && error.rotation.angle() < 0.01, "{error}");
}

#[test]
fn it_follows_a_drive_that_begins_at_any_speed() {
    for (seed, step) in [(1, 0.03), (2, 0.3), (3, 1.3), (4, 3.0)] {
        let found = poses(12, |number| (in_yard(seed, step * f64::from(number), number), None));
        for (number, pose) in found.into_iter().enumerate() {
            let metres = step * number as f64;
            assert_near(pose, driven(metres), 0.03 + 0.005 * metres);
        }
    }
}

#[test]
fn a_lidar_that_stands_still_keeps_exactly_its_pose() {
    let found = poses(30, |number| (in_yard(5, 0.0, number), None));
    assert_eq!(found, [Some(Pose::identity()); 30]);
}

#[test]
fn a_corridor_or_a_bare_field_gives_no_pose_unless_odometry_is_given() {
    for blocks in [corridor(2.0, 99.0), corridor(0.8, 1.5), corridor(1.4, 2.2), vec![FLOOR]] {
        let truth = |number: u32| Pose::translation(0.2 * f64::from(number), 0.0, 0.0);
        let see = |number: u32| scan(&blocks, &truth(number), number.into());
        assert_eq!(poses(8, |number| (see(number), None)), [None; 8]);
        let far_away = Pose::translation(5e5, 4e6, 0.0);
        let found = poses(8, |number| (see(number), Some(far_away * truth(number))));
        assert_near(found[7], truth(7), 0.03);
    }
}

#[test]
fn a_given_creep_along_a_corridor_is_not_taken_for_standing_still() {
    let truth = |number: u32| Pose::translation(0.005 * f64::from(number), 0.0, 0.0);
    let see = |number: u32| scan(&corridor(1.4, 2.2), &truth(number), number.into());
    assert_near(poses(21, |number| (see(number), Some(truth(number))))[20], truth(20), 0.02);
}

#[test]
fn scans_correct_a_given_odometry_that_is_stretched_or_jumps() {
    let found = poses(12, |number| {
        let metres = 0.4 * f64::from(number);
        let given = Pose::translation(1.1 * metres, if number > 6 { 50.0 } else { 0.0 }, 0.0);
        (in_yard(6, metres, number), Some(given))
    });
    assert_near(found[11], driven(4.4), 0.05);
}

#[test]
fn one_bad_scan_is_skipped_and_another_place_starts_afresh() {
    let found = poses(16, |number| {
        let metres = 0.3 * f64::from(number);
        match number {
            3 => (Vec::new(), None),
            5 | 9.. => (in_yard(8, metres, number), None),
            _ => (in_yard(7, metres, number), None),
        }
    });
    let unposed = Vec::from_iter((0..16).filter(|&number| found[number].is_none()));
    assert_eq!(unposed, [3, 5, 9, 10, 11]);
    assert_near(found[8], driven(2.4), 0.04);
    let step = found[12].zip(found[15]).map(|(from, to)| from.inv_mul(&to));
    assert_near(step, driven(3.6).inv_mul(&driven(4.5)), 0.04);
}

#[test]
fn a_parked_car_shows_that_the_lidar_stands_still_in_a_bare_street() {
    let car = [[7.0, 1.0, -0.8], [11.0, 2.8, 0.5]];
    for step in [0.0, 0.005, 0.1] {
        let street = [corridor(6.0, 99.0), vec![car]].concat();
        let is_on_car = |at: &Vector3<f32>| (0.9..2.9).contains(&at.y) && at.z > 0.1 && at.x > 0.0;
        let found = known(locate(10, is_on_car, |number| {
            let pose = Pose::translation(step * f64::from(number), 0.0, 0.0);
            (scan(&street, &pose, number.into()), None)
        }));
        if step == 0.0 {
            assert!(found[3].is_some() && found[3..] == [found[3]; 7]);
        } else {
            assert_eq!(found, [None; 10], "at {step} m a scan");
        }
    }
}

#[test]
fn neither_a_lorry_that_keeps_pace_nor_a_lift_drags_the_given_pose_along() {
    let lorry = |x: f64| [[x + 4.0, -1.2, -0.6], [x + 16.0, 1.3, 3.0]];
    for step in [0.1, 0.3, 1.5] {
        let truth = |number: u32| Pose::translation(step * f64::from(number), 0.0, 0.0);
        let found = poses(12, |number| {
            let street = [corridor(6.0, 99.0), vec![lorry(step * f64::from(number))]].concat();
            (scan(&street, &truth(number), number.into()), Some(truth(number)))
        });
        assert_near(found[11], truth(11), 0.05);
    }
    let walls = [0, 1].into_iter().flat_map(|axis| {
        [-1.2, 1.1].map(|at| {
            let mut wall = [[-2.0, -2.0, -1.0], [2.0, 2.0, 2.0]];
            (wall[0][axis], wall[1][axis]) = (at, at + 0.1);
            wall
        })
    });
    // The ceiling is so low that the lidar sees it.
    let lift: Vec<_> = walls.chain([[[-2.0, -2.0, 0.15], [2.0, 2.0, 0.3]]]).collect();
    let truth = |number: u32| Pose::translation(0.0, 0.0, 0.1 * f64::from(number));
    let found =
        poses(12, |number| (scan(&lift, &Pose::identity(), number.into()), Some(truth(number))));
    assert!((found[11].unwrap().translation.vector - truth(11).translation.vector).norm() < 0.05);
}

#[test]
fn in_a_bare_field_a_jump_of_the_given_odometry_is_reported_and_not_followed() {
    let truth = |number: u32| Pose::translation(0.1 * f64::from(number), 0.0, 0.0);
    let jumps = [Pose::translation(0.0, 1.0, 0.0), Pose::rotation(Vector3::z() * 0.35)];
    for (jump, frames) in
        [(jumps[0], 5..99), (jumps[1], 5..99), (Pose::translation(1e3, 0.0, 0.0), 5..6)]
    {
        let found = locate(
            10,
            |_| false,
            |number| {
                let given =
                    if frames.contains(&number) { jump * truth(number) } else { truth(number) };
                (scan(&[FLOOR], &truth(number), number.into()), Some(given))
            },
        );
        assert!(found[4].given_error.is_none() && found[5].given_error.is_some());
        assert!(found[1..].iter().all(|it| !it.is_fresh_start));
        assert_near(Some(found[9].pose), truth(9), 0.02);
    }
}

#[test]
fn the_scans_go_on_while_the_given_odometry_is_missing() {
    let found = poses(12, |number| {
        let metres = 0.3 * f64::from(number);
        (in_yard(11, metres, number), Some(driven(metres)).filter(|_| !(3..9).contains(&number)))
    });
    for (number, pose) in (0..).zip(found) {
        assert_near(pose, driven(0.3 * f64::from(number)), 0.04);
    }
}

#[test]
fn the_version_that_registers_better_shows_whether_clouds_arrive_deskewed() {
    for (seed, step, turn) in [(12, 1.0, 0.0), (14, 0.0, 0.1), (15, 0.5, -0.004), (16, 2.5, 0.0)] {
        for has_arrived_deskewed in [false, true] {
            let pose_at =
                |scans: f64| Pose::new(Vector3::x() * step * scans, Vector3::z() * turn * scans);
            let mut trial = DeskewTrial::default();
            for number in 0..30u32 {
                let (scans, mut view) = (f64::from(number), View::default());
                let middle = pose_at(scans);
                let blocks = yard(seed, step * scans);
                for (raw, share) in sweep(&blocks, |share| pose_at(scans + share), number.into()) {
                    let correction = middle.inv_mul(&pose_at(scans + share)).cast::<f32>();
                    let straight = correction * Point3::from(raw);
                    let arrived = if has_arrived_deskewed { straight } else { raw.into() };
                    view.points.push((correction * arrived).coords);
                    view.corrections.push(correction * arrived - arrived);
                    if raw.z > 0.2 {
                        view.trial_points.push([(correction * arrived).coords, arrived.coords]);
                    }
                }
                trial.update(&view, &middle);
            }
            assert_eq!(
                trial.are_clouds_deskewed(),
                has_arrived_deskewed,
                "{step} m and {turn} rad"
            );
        }
    }
}

#[test]
fn unrelated_scans_have_no_pose() {
    assert_eq!(
        poses(8, |number| (in_yard(20 + u64::from(number), 0.0, number), None))[1..],
        [None; 7]
    );
}

#[test]
fn the_poses_are_the_same_for_any_number_of_threads() {
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| poses(5, |number| (in_yard(9, 0.5 * f64::from(number), number), None)))
    });
    assert!(one == three && one.iter().all(Option::is_some));
}

#[test]
fn the_map_does_not_grow_with_the_drive() {
    let (mut map, points) = (LocalMap::default(), &in_yard(10, 0.0, 0)[..300]);
    let mut cells_after_driving = |scans: std::ops::Range<u32>| {
        scans.for_each(|number| map.add(points, &Pose::translation(number.into(), 0.0, 0.0)));
        map.cell_count()
    };
    let (early, late) = (cells_after_driving(0..200), cells_after_driving(200..10_000));
    assert!(early > 1000 && late <= early + early / 20, "{early}, and then {late}");
}
