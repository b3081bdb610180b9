//! `sparseg bench`: times the pipeline on one scan.

use std::{
    hint::black_box,
    num::NonZeroUsize,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use crate::{
    cloud::{Cloud, StampedCloud},
    frame::Pose,
    io::{read_scan_as, ros::encode_output, scan_suffix},
    memory::Memory,
    pipeline::{Event, Outputs, Pipeline, Topic, Transform},
    table::aligned,
    timing::{Percentiles, Timing},
};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{input::BinFormat, output, parameters::Parameters};

const DEFAULT_DURATION: Duration = Duration::from_secs(5);
const MIN_RUNS: usize = 5;
const FRAME: &str = "lidar";
const DEFAULT_PERIOD: Duration = Duration::from_millis(100);

/// Times the pipeline, from points in memory to labels in memory
#[derive(clap::Args)]
pub struct Bench {
    /// A .bin, .pcd.bin, .pcd, .ply or .npy file
    scan: PathBuf,
    #[command(flatten)]
    bin: BinFormat,
    /// Also compute these outputs and encode them as messages. Give `all`, or names as for `sparseg
    /// segment`
    #[arg(long, value_name = "NAME,...", value_parser = output::parse_names)]
    outputs: Option<Outputs>,
    /// The number of runs to time [default: as many as fit in five seconds, and at least five]
    #[arg(long)]
    runs: Option<NonZeroUsize>,
    /// Start this many runs per second, as a lidar would [default: no pause between runs]
    #[arg(long, value_name = "HZ", value_parser = parse_rate)]
    rate: Option<f64>,
    /// Print one JSON object instead of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    parameters: Parameters,
}

fn parse_rate(text: &str) -> Result<f64> {
    let rate = text.parse().unwrap_or(f64::NAN);
    ensure!((0.1..=1000.0).contains(&rate), "give a number of scans per second, from 0.1 to 1000");
    Ok(rate)
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let config = self.parameters.config()?;
        ensure!(
            scan_suffix(&self.scan).is_some(),
            "bench takes one .bin, .pcd.bin, .pcd, .ply or .npy file; to time a bag or a folder, \
             run `sparseg eval`"
        );
        let cloud = read_scan_as(&self.scan, self.bin.floats_per_point)?;
        let mut pipeline = Pipeline::new(&config)?;
        pipeline.fix_outputs();
        // Warm-up run. The first scan calibrates the sensor, allocates memory and records the CUDA
        // graph.
        let Timing { stages, voxels, .. } = self.time_once(&mut pipeline, &cloud, 1)?;
        pipeline.device().start_profiler()?;

        let began = Instant::now();
        let mut last_start = began;
        let mut runs = Vec::new();
        let is_enough = |count: usize| match self.runs {
            Some(wanted) => count >= wanted.get(),
            None => count >= MIN_RUNS && began.elapsed() >= DEFAULT_DURATION,
        };
        while !is_enough(runs.len()) {
            // During a pause the processor clocks down and its caches go cold, so runs at a fixed
            // rate can be slower than runs without a pause.
            if let Some(period) = self.period() {
                thread::sleep(period.saturating_sub(last_start.elapsed()));
                last_start = Instant::now();
            }
            runs.push(self.time_once(&mut pipeline, &cloud, runs.len() as u32 + 2)?);
        }
        let names = stages.iter().map(|(name, _)| *name).chain(["total"]);
        let rows = names.filter_map(|name| {
            let times =
                runs.iter().flat_map(Timing::with_total).filter(|(stage, _)| *stage == name);
            Some((name, Percentiles::of(times.map(|(_, time)| time))?))
        });

        let device = pipeline.device().name();
        let precision = pipeline.device().precision();
        let memory = Memory::of_process().map(|memory| memory.peak_mb);
        if self.json {
            let mut report = json!({
                "device": device,
                "precision": precision.to_string(),
                "points": cloud.len(),
                "voxels": voxels,
                "runs": runs.len(),
                "rate_hz": self.rate,
                "peak_memory_mb": memory,
            });
            rows.for_each(|(name, times)| report[format!("{name}_ms")] = json!(times));
            return output::print(&report.to_string());
        }
        let head = ["stage", "p50 ms", "p99 ms"].map(String::from).to_vec();
        let rows = rows.map(|(name, it)| {
            vec![name.into(), format!("{:.2}", it.p50), format!("{:.2}", it.p99)]
        });
        let table = aligned([head].into_iter().chain(rows), 1, 4);
        output::print(&format!(
            "{device}, {precision}, {} runs{}\n{} points; voxels at each stride: \
             {voxels:?}{}\n\n{table}",
            runs.len(),
            self.rate.map(|rate| format!(" at {rate} Hz")).unwrap_or_default(),
            cloud.len(),
            memory
                .map(|megabytes| format!("\npeak host memory: {megabytes} MB"))
                .unwrap_or_default(),
        ))
    }

    fn period(&self) -> Option<Duration> {
        self.rate.map(|rate| Duration::from_secs_f64(rate.recip()))
    }

    fn time_once(&self, pipeline: &mut Pipeline, cloud: &Cloud, number: u32) -> Result<Timing> {
        let stamp = self.period().unwrap_or(DEFAULT_PERIOD) * number;
        if let Some(parent) = pipeline.settings().config.odom_frame.name().map(String::from) {
            let pose = Pose::identity();
            pipeline.push(
                stamp,
                Event::Transforms(vec![Transform { stamp, parent, child: FRAME.into(), pose }]),
            );
        }
        let cloud = StampedCloud::new(stamp, FRAME, cloud.clone());
        pipeline.push(stamp, Event::Cloud { input: 0, cloud });
        pipeline.flush();
        let frame = pipeline.next_frame().context("the pipeline made no frame from the scan")??;
        let mut results = pipeline.process(&frame, self.outputs.unwrap_or_default())?.remove(0)?;
        if let Some(wanted) = self.outputs {
            let began = Instant::now();
            for topic in Topic::all_of(wanted, &pipeline.settings().config) {
                black_box(encode_output(&topic, &results, pipeline.settings()).transpose()?);
            }
            results.timing.stages.push(("messages", began.elapsed()));
            results.timing.total += began.elapsed();
        }
        Ok(results.timing)
    }
}
