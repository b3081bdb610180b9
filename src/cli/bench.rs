use std::{
    num::NonZeroUsize,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::json;
use sparseg::{
    Segmenter, Timing,
    io::read_scan,
    program::{Failure, Memory},
    timing::Percentiles,
};

use crate::{output, parameters::Parameters};

const USUAL_DURATION: Duration = Duration::from_secs(5);
const FEWEST_RUNS: usize = 5;

/// Times the pipeline, from points in memory to labels in memory
#[derive(clap::Args)]
pub struct Bench {
    /// A KITTI .bin, nuScenes .pcd.bin or .pcd file
    scan: PathBuf,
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
        let (config, cloud) = (self.parameters.config()?, read_scan(&self.scan)?);
        let mut segmenter = Segmenter::new(&config)?;
        // The first scan measures the sensor, allocates memory and records the GPU's graph.
        let Timing { stages, voxels, .. } = segmenter.segment(&cloud)?.timing;

        let (began, mut runs) = (Instant::now(), Vec::new());
        while self
            .runs
            .map_or(runs.len() < FEWEST_RUNS || began.elapsed() < USUAL_DURATION, |wanted| {
                runs.len() < wanted.get()
            })
        {
            runs.push(segmenter.segment(&cloud)?.timing);
        }
        let stage = |index: usize| Percentiles::of(runs.iter().map(|run| run.stages[index].1));
        let total = Percentiles::of(runs.iter().map(|run| run.total));
        let rows = stages
            .iter()
            .enumerate()
            .map(|(index, (name, _))| (*name, stage(index)))
            .chain([("total", total)]);
        let rows = rows.filter_map(|(name, times)| Some((name, times?)));

        let (device, precision, memory) =
            (segmenter.device(), segmenter.precision(), Memory::Peak.megabytes());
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
}
