//! Ray-cast worlds, in which the true motion is known.

use super::*;

const PERIOD: Duration = Duration::from_millis(100);
/// The lowest and the highest corner.
type Block = [[f64; 3]; 2];
const FLOOR: Block = [[-1e6, -1e6, -2.0], [1e6, 1e6, -1.0]];

/// From -1 to 1.
fn random(seed: u64) -> f64 {
    let mixed =
        (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mixed.rotate_right(32).wrapping_mul(0x94d0_49bb_1331_11eb) >> 40) as f64 / f64::from(1 << 23)
        - 1.0
}

/// Sheds on both sides of the x axis, around `x`. Each seed has other ones.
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

/// By 16 beams with a centimetre of noise.
fn scan(blocks: &[Block], pose: &Pose, seed: u64) -> Vec<Vector3<f32>> {
    let hit = |ray: u64| {
        let up = (2.0 * (ray % 16) as f64 - 15.0).to_radians();
        let around = ((ray / 16) as f64 + random(seed)).to_radians();
        let local = Vector3::new(up.cos() * around.cos(), up.cos() * around.sin(), up.sin());
        let (origin, direction) = (pose.translation.vector, pose * local);
        let range_of = |block: &Block| {
            let (mut enter, mut leave) = (0.0f64, 30.0f64);
            for axis in 0..3 {
                let [a, b] = block.map(|corner| (corner[axis] - origin[axis]) / direction[axis]);
                (enter, leave) = (enter.max(a.min(b)), leave.min(a.max(b)));
            }
            (enter < leave).then_some(enter)
        };
        let range = blocks.iter().filter_map(range_of).reduce(f64::min)?;
        Some((local * (range + 0.017 * random(seed << 20 | ray))).cast())
    };
    (0..16 * 360).filter_map(hit).collect()
}

/// It weaves and rocks.
fn driven(metres: f64) -> Pose {
    let turn =
        Vector3::new(0.01 * metres.sin(), 0.01 * (1.3 * metres).sin(), 0.2 * (metres / 4.0).sin());
    Pose::new(Vector3::new(metres, (metres / 5.0).sin(), 0.0), turn)
}

/// The poses of so many scans. `see` gives each one's points and given pose.
fn poses(count: u32, see: impl Fn(u32) -> (Vec<Vector3<f32>>, Option<Pose>)) -> Vec<Option<Pose>> {
    let mut odometry = Odometry::default();
    let pose = |number: u32| {
        let (points, given) = see(number);
        Some(odometry.update(&points, PERIOD * number, given)?.pose)
    };
    (0..count).map(pose).collect()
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
        assert_eq!(poses(8, |number| (see(number), None))[1..], [None; 7]);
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
