//! The two halves of the pipeline: the labels, and the scene.

use std::{sync::mpsc::channel, thread, time::Duration};

use sparseg::{
    Cloud, Pose,
    cloud::StampedCloud,
    frame::Frame,
    pipeline::{Event, Labelled, Output, Outputs, Pipeline, Results, Scene, Transform},
};

use crate::{pipeline, yard};

const SETTINGS: &str = "sensor.height:=1.73";

/// Returns a frame of a robot that drives through a yard. If it `has_odometry`, its pose is on tf.
fn frame(pipeline: &mut Pipeline, number: u64, has_odometry: bool) -> Frame {
    let (stamp, metres) = (Duration::from_millis(1000 + 100 * number), 0.1 * number as f32);
    if has_odometry {
        let pose = Pose::translation(metres.into(), 0.0, 1.73);
        let link = Transform { stamp, parent: "odom".into(), child: "lidar".into(), pose };
        pipeline.push(stamp, Event::Transforms(vec![link]));
    }
    let points = yard(3000, 6.0).into_iter().map(|[x, y, z, i]| [x - metres, y, z, i]);
    let cloud = Cloud::from_xyzi(&Vec::from_iter(points)).unwrap();
    pipeline
        .push(stamp, Event::Cloud { input: 0, cloud: StampedCloud::new(stamp, "lidar", cloud) });
    pipeline.flush();
    pipeline.next_frame().unwrap().unwrap()
}

fn process(pipeline: &mut Pipeline, number: u64, has_odometry: bool, wanted: Outputs) -> Results {
    let frame = frame(pipeline, number, has_odometry);
    pipeline.process(&frame, wanted).unwrap().remove(0).unwrap()
}

#[test]
fn a_scene_that_lags_on_another_thread_gives_the_same_results() {
    let summary = |results: Results| {
        let (scan, grid) = (&results.scans[0], results.grid.unwrap());
        assert!(grid.costs.contains(&100));
        (scan.labels.classes.clone(), scan.masks.obstacles.clone(), grid.costs)
    };
    let mut whole = pipeline(SETTINGS);
    let expected = (0..5).map(|number| summary(process(&mut whole, number, true, Outputs::all())));

    let (mut first_half, (sender, labelled)) = (pipeline(SETTINGS), channel::<Labelled>());
    for number in 0..5 {
        let frame = frame(&mut first_half, number, true);
        sender.send(first_half.label(&frame, Outputs::all()).unwrap().remove(0).unwrap()).unwrap();
    }
    drop(sender);
    let found = thread::spawn(move || {
        let mut scene = Scene::default();
        Vec::from_iter(labelled.into_iter().map(|it| summary(scene.complete(it))))
    });
    assert!(expected.eq(found.join().unwrap()));
}

#[test]
fn the_scene_runs_only_if_it_is_wanted_or_may_be() {
    let runs = |pipeline: &mut Pipeline, number, has_odometry, wanted: Output| {
        let stages = process(pipeline, number, has_odometry, wanted.into()).timing.stages;
        stages.iter().any(|(name, _)| *name == "occupancy")
    };
    let live = &mut pipeline(SETTINGS);
    assert!(!runs(live, 0, false, Output::Labeled));
    assert!(runs(live, 1, false, Output::Grid) && runs(live, 2, false, Output::Labeled));
    assert!(runs(&mut pipeline(SETTINGS), 0, true, Output::Labeled));

    let offline = &mut pipeline(SETTINGS);
    offline.fix_outputs();
    assert!(!runs(offline, 0, true, Output::Labeled));
}
