//! Counts what happens to each scan, and puts it into diagnostic statuses (REP 107).

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use r2r::diagnostic_msgs::msg::{DiagnosticStatus, KeyValue};
use sparseg::{
    Config, Segmenter, SensorFit, Timing,
    program::{Percentiles, milliseconds},
};

/// Rates and warnings are about this much of the past.
const RECENT: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
/// Percentiles are over this many scans.
const TIMINGS_KEPT: usize = 200;

#[derive(Clone, Copy)]
enum Level {
    Ok,
    Warn,
    Error,
}

/// How often something has happened, in all and lately.
#[derive(Default)]
struct Counter {
    total: u64,
    recent: VecDeque<Instant>,
}

impl Counter {
    fn count(&mut self) {
        let now = Instant::now();
        self.total += 1;
        self.recent.push_back(now);
        self.recent.drain(..self.recent.partition_point(|&time| now - time > RECENT));
    }

    fn within(&self, span: Duration, now: Instant) -> bool {
        self.recent.back().is_some_and(|&last| now - last <= span)
    }

    fn hertz(&self, now: Instant) -> f64 {
        match (self.recent.front(), self.recent.back()) {
            (Some(&first), Some(&last)) if last > first && self.within(LONGEST_SILENCE, now) => {
                (self.recent.len() - 1) as f64 / (last - first).as_secs_f64()
            }
            _ => 0.0,
        }
    }
}

#[derive(Default)]
struct Record {
    topic: String,
    publishers: usize,
    heard: Counter,
    processed: Counter,
    dropped: Counter,
    rejected: Counter,
    last_rejection: String,
    last_logged: Option<Instant>,
    timings: VecDeque<Timing>,
    fit: SensorFit,
}

type Values = Vec<(String, String)>;

fn values<const N: usize>(pairs: [(&str, String); N]) -> Values {
    pairs.map(|(key, value)| (key.into(), value)).into()
}

#[derive(Clone)]
pub struct Monitor {
    node: String,
    device: String,
    setup: Values,
    record: Arc<Mutex<Record>>,
}

impl Monitor {
    pub fn new(node: &str, config: &Config, segmenter: &Segmenter) -> Self {
        let model =
            config.model.as_ref().map_or("built in".into(), |path| path.display().to_string());
        let setup = values([
            ("device", segmenter.device()),
            ("precision", segmenter.precision().to_string()),
            ("model", model),
        ]);
        let record = Record { fit: segmenter.sensor_fit().clone(), ..Record::default() };
        Self {
            node: node.into(),
            device: segmenter.device(),
            setup,
            record: Arc::new(Mutex::new(record)),
        }
    }

    pub fn discovered(&self, topic: &str, publishers: usize) {
        let mut record = self.record();
        (record.topic, record.publishers) = (topic.into(), publishers);
    }

    pub fn heard(&self, displaced_another: bool) {
        let mut record = self.record();
        record.heard.count();
        if displaced_another {
            record.dropped.count();
        }
    }

    pub fn processed(&self, timing: &Timing, fit: &SensorFit) {
        let mut record = self.record();
        record.processed.count();
        if record.timings.len() == TIMINGS_KEPT {
            record.timings.pop_front();
        }
        record.timings.push_back(timing.clone());
        record.fit.clone_from(fit);
    }

    pub fn rejected(&self, why: String) {
        let mut record = self.record();
        record.rejected.count();
        let since_logged = record.last_logged.map_or(Duration::MAX, |time| time.elapsed());
        if since_logged > RECENT || (why != record.last_rejection && since_logged > RECENT / 50) {
            tracing::warn!("rejected a cloud: {why}");
            record.last_logged = Some(Instant::now());
        }
        record.last_rejection = why;
    }

    /// Of one scan.
    pub fn timing(&self, timing: &Timing) -> DiagnosticStatus {
        let times = with_total(timing)
            .map(|(stage, time)| (format!("{stage}_ms"), milliseconds(time).to_string()));
        let voxels = timing
            .voxels
            .iter()
            .zip(0..)
            .map(|(count, level)| (format!("voxels_stride_{}", 1 << level), count.to_string()));
        self.status(
            "timing",
            (Level::Ok, format!("{:.1} ms", milliseconds(timing.total))),
            times.chain(voxels).collect(),
        )
    }

    pub fn report(&self, now: Instant) -> Vec<DiagnosticStatus> {
        let record = self.record();
        let SensorFit { height, intensity, warning, .. } = &record.fit;
        let unknown = || "not known yet".to_owned();
        let sensor = values([
            ("height_m", height.map_or_else(unknown, |metres| metres.to_string())),
            ("intensity", intensity.clone().unwrap_or_else(unknown)),
        ]);
        let total = Percentiles::of(record.timings.iter().map(|timing| timing.total));
        vec![
            self.status("input", record.input_health(now), record.input_values(now)),
            self.status(
                "latency",
                (
                    Level::Ok,
                    total.map_or_else(unknown, |total| format!("{:.1} ms a scan", total.p50)),
                ),
                record.latencies(),
            ),
            self.status("device", (Level::Ok, self.device.clone()), self.setup.clone()),
            self.status(
                "sensor",
                warning.clone().map_or((Level::Ok, "no problem found".into()), |warning| {
                    (Level::Warn, warning)
                }),
                sensor,
            ),
        ]
    }

    fn status(
        &self,
        task: &str,
        (level, message): (Level, String),
        values: Values,
    ) -> DiagnosticStatus {
        // r2r panics on a NUL in a string.
        let clean = |text: String| text.replace('\0', "");
        DiagnosticStatus {
            level: level as u8,
            name: format!("{}: {task}", self.node),
            message: clean(message),
            hardware_id: self.device.clone(),
            values: values
                .into_iter()
                .map(|(key, value)| KeyValue { key, value: clean(value) })
                .collect(),
        }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn with_total(timing: &Timing) -> impl Iterator<Item = (&'static str, Duration)> {
    timing.stages.iter().copied().chain([("total", timing.total)])
}

impl Record {
    fn input_health(&self, now: Instant) -> (Level, String) {
        if self.rejected.within(RECENT, now) {
            let level = if self.processed.within(RECENT, now) { Level::Warn } else { Level::Error };
            (level, format!("rejected a cloud: {}", self.last_rejection))
        } else if !self.heard.within(LONGEST_SILENCE, now) {
            let why = if self.publishers == 0 {
                "nothing publishes it; start the driver, or remap the input"
            } else {
                "its publisher is silent, or is not sending PointCloud2"
            };
            (Level::Error, format!("no clouds on {}: {why}", self.topic))
        } else if self.dropped.within(RECENT, now) {
            (
                Level::Warn,
                "clouds come faster than they can be labelled, so older ones are dropped".into(),
            )
        } else {
            (Level::Ok, "labelling every cloud".into())
        }
    }

    fn input_values(&self, now: Instant) -> Values {
        let [processed, dropped, rejected] =
            [&self.processed, &self.dropped, &self.rejected].map(|counter| counter.total);
        values([
            // A scan counts once its fate is known, so that the totals always add up.
            ("received", (processed + dropped + rejected).to_string()),
            ("processed", processed.to_string()),
            ("dropped", dropped.to_string()),
            ("rejected", rejected.to_string()),
            ("input_rate_hz", format!("{:.1}", self.heard.hertz(now))),
            ("output_rate_hz", format!("{:.1}", self.processed.hertz(now))),
            ("last_rejection", self.last_rejection.clone()),
        ])
    }

    fn latencies(&self) -> Values {
        let mut values = Values::new();
        for (index, (stage, _)) in self.timings.back().into_iter().flat_map(with_total).enumerate()
        {
            let times = self.timings.iter().filter_map(|timing| with_total(timing).nth(index));
            if let Some(Percentiles { p50, p99, max }) =
                Percentiles::of(times.map(|(_, time)| time))
            {
                values.extend(
                    [("p50", p50), ("p99", p99), ("max", max)]
                        .map(|(rank, time)| (format!("{stage}_{rank}_ms"), time.to_string())),
                );
            }
        }
        values
    }
}
