//! Turns the counts into diagnostic statuses (REP 107). Each key appears in only one status.

use std::{cmp::Reverse, time::Duration};

use sparseg::{
    finding::{Finding, Subject},
    io::ros::{Level, Status},
    memory::Memory,
    timing::Percentiles,
};

use super::{
    Lidar, Record,
    counter::{Counter, RECENT},
};

/// A finding is reported for this long, so that it appears in at least two reports.
const FINDING_LIFETIME: Duration = Duration::from_millis(2500);

type Values = Vec<(String, String)>;
type Problem = (Level, String);

/// Builds key-value pairs. The keys of a named lidar get its name as a prefix.
fn values<const N: usize>(lidar: Option<&str>, pairs: [(&str, String); N]) -> Values {
    let full = |key| lidar.map_or(String::from(key), |name| format!("{name}.{key}"));
    pairs.map(|(key, value)| (full(key), value)).into()
}

fn warning(finding: &Finding) -> Problem {
    (Level::Warn, finding.text.clone())
}

fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or("not known yet".into(), |value| value.to_string())
}

impl Record {
    pub(super) fn statuses(&self) -> Vec<Status> {
        let sensors = self.named_lidars().map(|(name, lidar)| self.sensor(name, lidar));
        [self.input(), self.latency(), self.device()]
            .into_iter()
            .chain(sensors)
            .chain(self.transforms())
            .collect()
    }

    fn warnings(&self, is_about: impl Fn(Subject) -> bool) -> Vec<Problem> {
        let recent = self.findings.values().filter(|(_, seen)| seen.elapsed() <= FINDING_LIFETIME);
        recent.filter(|(finding, _)| is_about(finding.subject)).map(|(it, _)| warning(it)).collect()
    }

    fn transforms(&self) -> Option<Status> {
        if !self.config.uses_transforms() {
            return None;
        }
        let ok_message = or_unknown(self.times.back().map(|_| match self.has_pose {
            true => format!("poses come from {}", self.pose_source),
            false => "the pose is not known, so the map holds only one scan".into(),
        }));
        Some(self.status(
            "transforms",
            self.warnings(|subject| subject != Subject::Clocks),
            ok_message,
            values(None, [("pose_source", self.pose_source.clone())]),
        ))
    }

    fn input(&self) -> Status {
        let mut problems = Vec::new();
        for (name, lidar) in self.named_lidars() {
            let named = |(level, text): Problem| {
                (level, name.map_or(text.clone(), |name| format!("{name}: {text}")))
            };
            problems.extend(self.problem_of(lidar).map(named));
        }
        problems.extend(self.warnings(|subject| subject == Subject::Clocks));
        if self.dropped.within(RECENT) {
            let text = "clouds come faster than they can be labelled, so older ones are dropped";
            problems.push((Level::Warn, text.into()));
        }
        self.status("input", problems, "labelling every cloud".into(), self.counts())
    }

    fn problem_of(&self, lidar: &Lidar) -> Option<Problem> {
        if !lidar.heard.within(self.timeout()) {
            let level =
                if self.began.elapsed() < self.timeout() { Level::Warn } else { Level::Error };
            Some((level, lidar.silence.clone()))
        } else if lidar.is_failing || lidar.rejected.within(RECENT) {
            let has_stopped = lidar.is_failing && !lidar.processed.within(self.timeout());
            Some((
                if has_stopped { Level::Error } else { Level::Warn },
                format!("rejected a cloud: {}", lidar.rejection),
            ))
        } else if lidar.lost.within(RECENT) {
            let text = format!(
                "gaps in the stamps show about {} scans lost in transport; the driver \
                 needs the large-cloud profile too (config/fastdds_large_clouds.xml)",
                lidar.lost.lately()
            );
            Some((Level::Warn, text))
        } else {
            None
        }
    }

    fn counts(&self) -> Values {
        let total = |counter: fn(&Lidar) -> &Counter| {
            self.lidars.iter().map(|lidar| counter(lidar).total).sum::<u64>()
        };
        let hertz = |lidars: &[&Lidar], counter: fn(&Lidar) -> &Counter| {
            format!(
                "{:.1}",
                lidars.iter().map(|lidar| counter(lidar).hertz(self.timeout())).sum::<f64>()
            )
        };
        let rates = |name, lidars: &[&Lidar]| {
            let lost: u64 = lidars.iter().map(|lidar| lidar.lost.total).sum();
            values(
                name,
                [
                    ("input_rate_hz", hertz(lidars, |lidar| &lidar.heard)),
                    ("output_rate_hz", hertz(lidars, |lidar| &lidar.processed)),
                    ("lost", lost.to_string()),
                ],
            )
        };
        let processed = total(|lidar| &lidar.processed);
        let rejected = total(|lidar| &lidar.rejected);
        let mut all = values(
            None,
            [
                // A scan is counted only when the node has finished with it, so that the totals
                // always add up.
                ("received", (processed + self.dropped.total + rejected).to_string()),
                ("processed", processed.to_string()),
                ("dropped", self.dropped.total.to_string()),
                ("rejected", rejected.to_string()),
                ("last_rejection", self.last_rejection.clone()),
            ],
        );
        all.extend(rates(None, &self.lidars.iter().collect::<Vec<_>>()));
        for (name, lidar) in self.named_lidars().filter(|(name, _)| name.is_some()) {
            all.extend(rates(name, &[lidar]));
            all.extend(values(name, [("unfused", lidar.unfused.total.to_string())]));
        }
        all
    }

    fn latency(&self) -> Status {
        let mut values = Values::new();
        let mut summary = None;
        for (stage, _) in self.times.back().into_iter().flatten() {
            let times = self.times.iter().flatten().filter(|(name, _)| name == stage);
            let Some(Percentiles { p50, p99, max }) = Percentiles::of(times.map(|(_, time)| *time))
            else {
                continue;
            };
            let ranks = [("p50", p50), ("p99", p99), ("max", max)];
            values
                .extend(ranks.map(|(rank, time)| (format!("{stage}_{rank}_ms"), time.to_string())));
            summary = summary.or((*stage == "latency").then(|| format!("{p50:.1} ms per scan")));
        }
        // A few slow scans, such as the first one, do not cause a warning.
        let slow = self.slow.lately();
        let all = self.lidars.iter().map(|lidar| lidar.processed.lately()).sum();
        let problem = (10 * slow > all).then(|| {
            let budget = self.config.diagnostics.latency_budget_ms;
            (
                Level::Warn,
                format!(
                    "{slow} of the last {all} scans took longer than the budget of {budget} ms"
                ),
            )
        });
        self.status("latency", Vec::from_iter(problem), or_unknown(summary), values)
    }

    fn device(&self) -> Status {
        let memory = Memory::of_process();
        let values = values(
            None,
            [
                ("device", self.device.clone()),
                ("precision", self.precision.clone()),
                (
                    "model",
                    self.config
                        .model
                        .as_ref()
                        .map_or(sparseg::model::DEFAULT_NAME.into(), |path| {
                            path.display().to_string()
                        }),
                ),
                ("memory_mb", or_unknown(memory.map(|memory| memory.current_mb))),
                ("peak_memory_mb", or_unknown(memory.map(|memory| memory.peak_mb))),
            ],
        );
        let failure = self.failure.iter().map(|why| (Level::Error, why.clone()));
        let warning = self.device_warning.iter().map(|why| (Level::Warn, why.clone()));
        self.status("device", failure.chain(warning).collect(), self.device.clone(), values)
    }

    fn sensor(&self, name: Option<&str>, lidar: &Lidar) -> Status {
        let calibration = lidar.calibration.as_ref();
        let has_lasted = lidar.blind_since.is_some_and(|since| since.elapsed() > self.timeout());
        let problem = |finding: &Finding| match finding.subject {
            Subject::Blind if has_lasted => (Level::Error, finding.text.clone()),
            _ => warning(finding),
        };
        let intensity = calibration.and_then(|it| it.intensity_description());
        self.status(
            &name.map_or("sensor".into(), |name| format!("sensor {name}")),
            calibration.iter().flat_map(|it| &it.findings).map(problem).collect(),
            or_unknown(calibration.filter(|it| it.is_surveyed()).map(|_| "suits the model")),
            values(
                name,
                [
                    ("height_m", or_unknown(calibration.and_then(|it| it.height))),
                    ("intensity", or_unknown(intensity)),
                ],
            ),
        )
    }

    /// Builds a status whose message lists the problems, worst first. With no problems, the message
    /// is `ok_message`.
    fn status(
        &self,
        task: &str,
        mut problems: Vec<Problem>,
        ok_message: String,
        values: Values,
    ) -> Status {
        problems.sort_by_key(|problem| Reverse(problem.0));
        let texts: Vec<_> = problems.iter().map(|(_, text)| text.as_str()).collect();
        let (level, message) = problems
            .first()
            .map_or((Level::Ok, ok_message), |(level, _)| (*level, texts.join(". ")));
        Status { level, values, ..Status::new(&self.node, task, &self.device, message) }
    }

    fn named_lidars(&self) -> impl Iterator<Item = (Option<&str>, &Lidar)> {
        self.config.lidars().into_iter().map(|lidar| lidar.name).zip(&self.lidars)
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.config.diagnostics.timeout_s)
    }
}
