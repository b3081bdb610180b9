use std::{
    hint::black_box,
    num::NonZeroUsize,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::json;
use sparseg::{
    Cloud, Timing, Transform,
    cloud::{Header, StampedCloud},
    io::{read_scan_as, ros::encode_output},
    pipeline::{Event, Pipeline, Wanted},
    program::{Failure, Memory},
    timing::Percentiles,
};

use crate::{input::BinFormat, output, parameters::Parameters};

const USUAL_DURATION: Duration = Duration::from_secs(5);
const MIN_RUNS: usize = 5;
const FRAME: &str = "lidar";
const PERIOD: Duration = Duration::from_millis(100);
/// With `odom_frame`, so that the memory and the grid meet new places as on a drive.
const METRES_A_SCAN: f64 = 0.5;

/// Times the pipeline, from points in memory to labels in memory
#[derive(clap::Args)]
pub struct Bench {
    /// A .bin, .pcd.bin, .pcd or .ply file
    scan: PathBuf,
    #[command(flatten)]
    bin: BinFormat,
    /// Also make these outputs, as messages: all, or names as for `segment`
    #[arg(long, value_name = "NAME,...")]
    outputs: Option<Wanted>,
    /// How many runs to time [default: five seconds' worth, and at least five]
    #[arg(long)]
    runs: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    parameters: Parameters,
}

impl Bench {
    pub fn run(self) -> Result<(), Failure> {
        let config = self.parameters.config()?;
        let cloud = read_scan_as(&self.scan, self.bin.floats_per_point)?;
        let mut pipeline = Pipeline::new(&config)?;
        // The first scan measures the sensor, allocates memory and records the GPU's graph.
        let Timing { stages, voxels, .. } = self.time_once(&mut pipeline, &cloud, 1)?;

        let began = Instant::now();
        let mut runs = Vec::new();
        let is_enough = |count: usize| match self.runs {
            Some(wanted) => count >= wanted.get(),
            None => count >= MIN_RUNS && began.elapsed() >= USUAL_DURATION,
        };
        while !is_enough(runs.len()) {
            runs.push(self.time_once(&mut pipeline, &cloud, runs.len() as u32 + 2)?);
        }
        let names = stages.iter().map(|(name, _)| *name).chain(["total"]);
        let rows = names.filter_map(|name| {
            Some((name, Percentiles::of(runs.iter().filter_map(|run| run.of(name)))?))
        });

        let device = pipeline.segmenter().device();
        let precision = pipeline.segmenter().precision();
        let memory = Memory::Peak.megabytes();
        if self.json {
            let mut report = json!({
                "device": device,
                "precision": precision.to_string(),
                "points": cloud.len(),
                "voxels": voxels,
                "runs": runs.len(),
                "peak_memory_mb": memory,
            });
            rows.for_each(|(name, times)| report[format!("{name}_ms")] = json!(times));
            return output::print(&report.to_string());
        }
        let table: String = rows
            .map(|(name, times)| format!("\n{name:<9}{:>10.2}{:>10.2}", times.p50, times.p99))
            .collect();
        output::print(&format!(
            "{device}, {precision}, {} runs\n{} points; voxels at each stride: \
             {voxels:?}{}\n\nstage        p50 ms    p99 ms{table}",
            runs.len(),
            cloud.len(),
            memory
                .map(|megabytes| format!("\npeak host memory: {megabytes} MB"))
                .unwrap_or_default(),
        ))
    }

    fn time_once(
        &self,
        pipeline: &mut Pipeline,
        cloud: &Cloud,
        number: u32,
    ) -> Result<Timing, Failure> {
        let stamp = PERIOD * number;
        if let Some(parent) = pipeline.settings().config.odom_frame.clone() {
            let translation = [METRES_A_SCAN * f64::from(number), 0.0, 0.0];
            let pose = Transform {
                parent,
                child: FRAME.into(),
                translation,
                rotation: [0.0, 0.0, 0.0, 1.0],
            };
            pipeline.push(stamp, Event::Transforms(vec![(stamp, pose)]));
        }
        let cloud = StampedCloud {
            header: Header::new(stamp, FRAME),
            is_dense: false,
            cloud: cloud.clone(),
        };
        pipeline.push(stamp, Event::Cloud { input: 0, cloud });
        pipeline.flush();
        let moment = pipeline.next_moment().unwrap_or_default();
        let mut all = pipeline.process(moment, self.outputs.unwrap_or_default())?;
        let mut results = all.pop().unwrap_or_default();
        if let Some(rejection) = results.rejected.pop() {
            return Err(rejection.why.into());
        }
        if let Some(wanted) = self.outputs {
            let began = Instant::now();
            for topic in wanted.topics(&pipeline.settings().config) {
                black_box(encode_output(&topic, &results, pipeline.settings()).transpose()?);
            }
            results.timing.stages.push(("messages", began.elapsed()));
            results.timing.total += began.elapsed();
        }
        Ok(results.timing)
    }
}
