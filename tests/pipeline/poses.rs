//! Scans get their poses by tf2's rules.

use std::time::Duration;

use sparseg::{
    Cloud, Pose,
    cloud::StampedCloud,
    pipeline::{Event, Outputs, Pipeline, Results, Transform},
};

use crate::{pipeline, yard};

/// Times are in ms.
struct Drive(Pipeline);

impl Drive {
    fn new() -> Self {
        Self(pipeline("odom_frame:=odom sensor.height:=1.73"))
    }

    /// The lidar is `x` metres along, and has turned by `yaw`.
    fn pose(&mut self, arrival: u64, stamp: u64, x: f64, yaw: f64) -> Vec<Results> {
        let pose = Pose::new([x, 0.0, 1.73].into(), [0.0, 0.0, yaw].into());
        let stamp = Duration::from_millis(stamp);
        let link = Transform { stamp, parent: "odom".into(), child: "/lidar".into(), pose };
        self.push(arrival, Event::Transforms(vec![link]))
    }

    fn scan(&mut self, arrival: u64, stamp: u64) -> Vec<Results> {
        let cloud = Cloud::from_xyzi(&yard(500, 4.0)).unwrap();
        let cloud = StampedCloud::new(Duration::from_millis(stamp), "lidar", cloud);
        self.push(arrival, Event::Cloud { input: 0, cloud })
    }

    fn push(&mut self, arrival: u64, event: Event) -> Vec<Results> {
        self.0.push(Duration::from_millis(arrival), event);
        let mut all = Vec::new();
        while let Some(frame) = self.0.next_frame() {
            all.extend(self.0.process(&frame.unwrap(), Outputs::all()).unwrap());
        }
        all.into_iter().map(Result::unwrap).collect()
    }
}

#[track_caller]
fn assert_pose(results: &[Results], x: f64, yaw: f64) {
    let [Results { pose, header, findings, .. }] = results else {
        panic!("{} results", results.len())
    };
    let pose = pose.unwrap();
    assert!((pose.translation.x - x).abs() < 1e-9 && pose.translation.z.abs() < 1e-9, "{pose}");
    assert!((pose.rotation.angle() - yaw).abs() < 1e-9, "{pose}");
    assert_eq!((header.frame_id.as_str(), findings.len()), ("odom", 0));
}

#[test]
fn a_scan_waits_for_a_late_pose_and_gets_it_interpolated() {
    let mut drive = Drive::new();
    drive.pose(0, 5000, 1.0, 0.0);
    assert!(drive.scan(10, 5025).is_empty());
    assert_pose(&drive.pose(90, 5100, 3.0, 0.8), 1.5, 0.2);
}

#[test]
fn without_a_pose_a_scan_is_labelled_alone_and_the_cause_is_named() {
    for (pose_stamp, words) in [
        (None, "joins the cloud's frame \"lidar\" to odom_frame \"odom\""),
        (Some(4999), "0.001 s after the newest transform from \"odom\" to \"lidar\""),
        (Some(4_005_000), "4000.000 s before the oldest"),
    ] {
        let mut drive = Drive::new();
        pose_stamp.map(|stamp| drive.pose(0, stamp, 1.0, 0.0));
        let mut all = drive.scan(10, 5000);
        all.extend(drive.push(511, Event::Transforms(Vec::new())));
        let [Results { pose, header, findings, .. }] = &all[..] else { panic!("{words}") };
        assert!(pose.is_none() && header.frame_id == "lidar");
        assert!(findings[0].text.contains(words), "{}", findings[0].text);
    }
}

#[test]
fn when_time_jumps_back_nothing_of_the_old_drive_is_left() {
    let mut drive = Drive::new();
    let mut lap = |start: u64, x: f64| {
        let step = |scan: u64| {
            drive.pose(start + 100 * scan, 5000 + 100 * scan, x, 0.0);
            let mut results = drive.scan(start + 100 * scan, 5000 + 100 * scan);
            // sparseg waits for a third old stamp, because one or two may be an accident.
            if start == 0 || scan >= 2 {
                assert_pose(&results, x, 0.0);
            }
            assert_eq!(results[0].is_first, scan == if start == 0 { 0 } else { 2 });
            results.remove(0).scans.remove(0).labels.probabilities
        };
        (0..30).map(step).collect::<Vec<_>>()
    };
    let first = lap(0, 0.0);
    assert_ne!(first[0], first[1]);
    assert_eq!(lap(3000, 0.0)[2..], first[..28]);
    lap(6000, 7.0);
}

#[test]
fn odometry_is_found_under_a_robots_prefix_and_may_always_be_late() {
    let mut drive = Drive(pipeline("sensor.height:=1.73"));
    let link = |stamp, parent: &str, child: &str, x| {
        let (stamp, pose) = (Duration::from_millis(stamp), Pose::translation(x, 0.0, 0.0));
        Event::Transforms(vec![Transform {
            stamp,
            parent: parent.into(),
            child: child.into(),
            pose,
        }])
    };
    let mut all = Vec::new();
    for time in (5000..6000).step_by(100) {
        all.extend(drive.push(time, link(time - 400, "rover/odom", "lidar", time as f64 / 1e3)));
        all.extend(drive.scan(time, time));
    }
    let seen = all.iter().map(|it| (it.header.frame_id.as_str(), it.pose.unwrap().translation.x));
    let expected = (0..6).map(|scan| ("rover/odom", f64::from(5400 + 100 * scan) / 1e3));
    assert_eq!(Vec::from_iter(seen), Vec::from_iter(expected));
}

#[test]
fn once_scans_stop_the_last_grid_is_replaced_by_one_with_nothing_free() {
    let mut drive = Drive::new();
    drive.pose(0, 5000, 0.0, 0.0);
    let grid = drive.scan(0, 5000).remove(0).grid.unwrap();
    let deadline = drive.0.deadline().unwrap();
    assert!(grid.is_current && grid.costs.contains(&0) && deadline < Duration::from_secs(5));
    assert_eq!(drive.0.expired_grid(deadline / 2), None);
    let expired = drive.0.expired_grid(deadline).unwrap();
    assert!(expired.lethal_cells().eq(grid.lethal_cells()) && !expired.costs.contains(&0));
    assert_eq!(drive.0.deadline(), None);
}
