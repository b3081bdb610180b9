//! Selects scans of a recording by `--start`, `--end`, `--every` and `--shard`.

use std::{fmt, num::NonZeroUsize, ops::Range, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

/// A position in a recording.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    /// A scan's index, counted from 0.
    Scan(usize),
    /// The time since the first scan.
    Time(Duration),
}

impl FromStr for Mark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mark = match text.strip_suffix('s') {
            Some(seconds) => seconds
                .parse()
                .ok()
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .map(Self::Time),
            None => text.parse().ok().map(Self::Scan),
        };
        mark.ok_or("give a scan's number, such as 100, or seconds, such as 12.5s")
    }
}

impl Mark {
    fn is_reached(self, index: usize, elapsed: Duration) -> bool {
        match self {
            Self::Scan(scan) => index >= scan,
            Self::Time(time) => elapsed >= time,
        }
    }
}

/// One of `count` consecutive parts of equal length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// From 0 to `count - 1`.
    pub index: usize,
    pub count: NonZeroUsize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: NonZeroUsize::MIN };
}

impl FromStr for Shard {
    type Err = &'static str;

    /// Job schedulers count from 0 or from 1, so N/N means the same as 0/N.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (index, count) = text.split_once('/')?;
            let (index, count): (usize, NonZeroUsize) = (index.parse().ok()?, count.parse().ok()?);
            (index <= count.get()).then_some(Self { index: index % count, count })
        };
        parse().ok_or("give I/N, with I from 0 to N-1 or from 1 to N")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Selection {
    pub start: Option<Mark>,
    /// The first scan that is left out.
    pub end: Option<Mark>,
    pub every: NonZeroUsize,
    pub shard: Shard,
}

impl Selection {
    pub const ALL: Self =
        Self { start: None, end: None, every: NonZeroUsize::MIN, shard: Shard::WHOLE };

    /// Formats the selection as command line flags, without `--shard`.
    pub fn flags(&self) -> String {
        let flag = |name, mark| match mark {
            Some(Mark::Scan(index)) => format!("--{name} {index} "),
            Some(Mark::Time(time)) => format!("--{name} {}s ", time.as_secs_f64()),
            None => String::new(),
        };
        format!("{}{}--every {}", flag("start", self.start), flag("end", self.end), self.every)
    }
}

/// Steps through a recording's scans, and decides whether each one is selected.
pub struct Cursor {
    selection: Selection,
    pub index: usize,
    since_start: usize,
    /// This shard's range of indices, among the scans that the other flags select.
    stretch: Range<usize>,
    first_time: Option<Duration>,
}

impl Cursor {
    /// `all_times` returns the time of each scan. It is called only if there are several shards.
    pub fn new(selection: Selection, all_times: impl FnOnce() -> Vec<Duration>) -> Self {
        let whole = || Self {
            selection,
            index: 0,
            since_start: 0,
            stretch: 0..usize::MAX,
            first_time: None,
        };
        let (index, count) = (selection.shard.index, selection.shard.count.get());
        if count == 1 {
            return whole();
        }
        let (mut counter, mut selected) = (whole(), 0);
        for time in all_times() {
            if counter.has_ended(time) {
                break;
            }
            selected += usize::from(counter.take(time));
        }
        let border =
            |index: usize| (index as u128 * selected as u128).div_ceil(count as u128) as usize;
        // The last shard has no end, so that it includes any bad messages after the last scan.
        let end = if index + 1 == count { usize::MAX } else { border(index + 1) };
        Self { stretch: border(index)..end, ..whole() }
    }

    pub fn has_started(&self, time: Duration) -> bool {
        self.selection.start.is_none_or(|start| start.is_reached(self.index, self.elapsed(time)))
    }

    pub fn has_ended(&self, time: Duration) -> bool {
        self.selection.end.is_some_and(|end| end.is_reached(self.index, self.elapsed(time)))
            || self.since_start / self.selection.every >= self.stretch.end
    }

    /// Whether the next scan lies in this shard, even if `--every` skips it.
    pub fn is_in_shard(&self) -> bool {
        self.stretch.contains(&(self.since_start / self.selection.every))
    }

    /// Steps past a scan, and returns whether it is selected.
    pub fn take(&mut self, time: Duration) -> bool {
        self.first_time.get_or_insert(time);
        let has_started = self.has_started(time);
        let is_selected =
            has_started && self.since_start % self.selection.every == 0 && self.is_in_shard();
        self.since_start += usize::from(has_started);
        self.index += 1;
        is_selected
    }

    /// Progress through the selection, from 0 to 1. `of_all` is the progress through the whole
    /// recording.
    pub fn progress(&self, time: Duration, of_all: f64) -> f64 {
        let of_selected = match self.selection.end {
            Some(Mark::Scan(end)) => self.index as f64 / end as f64,
            Some(Mark::Time(end)) => self.elapsed(time).div_duration_f64(end),
            None => 0.0,
        };
        of_all.max(of_selected).min(1.0)
    }

    /// The time since the first scan.
    pub fn elapsed(&self, time: Duration) -> Duration {
        time.saturating_sub(self.first_time.unwrap_or(time))
    }
}
