//! Feeds scans to the pipeline as if from a stationary robot, and prints what it finds.
//!
//!     cargo run --release --example pipeline SCAN...

use std::{env, error::Error, time::Duration};

use sparseg::{
    Config, Pipeline, Pose,
    cloud::StampedCloud,
    io::read_scan,
    pipeline::{Event, Output, Results, Transform},
};

fn main() -> Result<(), Box<dyn Error>> {
    let mut pipeline = Pipeline::new(&Config::default())?;

    for (number, path) in (1..).zip(env::args_os().skip(1)) {
        let stamp = Duration::from_millis(100) * number;
        let pose = Pose::identity(); // A moving robot gets this from its odometry.
        let odometry = Transform { stamp, parent: "odom".into(), child: "lidar".into(), pose };
        pipeline.push(stamp, Event::Transforms(vec![odometry]));
        let cloud = StampedCloud::new(stamp, "lidar", read_scan(path.as_ref())?);
        pipeline.push(stamp, Event::Cloud { input: 0, cloud });

        while let Some(frame) = pipeline.next_frame() {
            let wanted = Output::Obstacles | Output::Objects | Output::Grid;
            for results in pipeline.process(&frame?, wanted)? {
                print(&results?, &pipeline);
            }
        }
    }
    Ok(())
}

fn print(results: &Results, pipeline: &Pipeline) {
    let obstacles =
        results.scans[0].masks.obstacles.iter().filter(|&&is_obstacle| is_obstacle).count();
    let ahead = results.grid.as_ref().map_or(-1, |grid| grid.cost_at([6.0, 0.0]));
    println!("{obstacles} obstacle points; the cell 6 m ahead costs {ahead}");
    for object in &results.objects {
        let class =
            pipeline.classes().get(usize::from(object.class)).map_or("unknown", |it| &it.name);
        println!(
            "  {class} {} at {:.1?}, moving at {:.1?}",
            object.id, object.centre, object.velocity
        );
    }
}
