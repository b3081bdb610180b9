//! Decides which field holds the intensity, and what its scale is. In case of doubt, a model that
//! can run without intensity gets none.

use super::{distribution::Distribution, sample::Sample};
use crate::{
    cloud::{Column, Error, Layout},
    config::Lidar,
    finding::{Finding, Subject},
};

/// The `intensity_field` that turns intensity off.
const NO_FIELD: &str = "none";
/// The usual field names, in order of preference. They match in upper or lower case, and also with
/// CloudCompare's prefix `scalar_`.
const USUAL_NAMES: [&str; 7] =
    ["intensity", "i", "remission", "reflectance", "reflectivity", "signal", "intensities"];
/// A decision is changed after this many consecutive scans that contradict it.
const SCANS_FOR_A_CHANGE: usize = 3;
/// Once a scale is in use, the thresholds of `Distribution::oddity` are widened by this factor.
const HYSTERESIS: f32 = 2.0;

/// What a model does with intensity.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IntensityUse {
    Ignored,
    Optional,
    Required,
}

use IntensityUse::*;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Reader {
    column: Option<Column>,
    gain: f32,
    /// The most likely intensity field, even if the model does not get its values.
    pub recorded: Option<Column>,
}

impl Reader {
    /// Reads a point's intensity, scaled so that the top of its scale is 1. Returns NaN if there is
    /// none.
    #[inline(always)]
    pub fn read(&self, record: &[u8]) -> f32 {
        let value = self.column.map_or(f32::NAN, |column| column.read(record) * self.gain);
        if value.is_finite() { value } else { f32::NAN }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Decision {
    /// The name of the field to read and the top of its scale, or `None` if intensity is not used.
    scale: Option<(String, f64)>,
    pub description: String,
    /// The distribution of the values in the scan on which the decision was made.
    pub distribution: Option<Distribution>,
    /// Whether the values do not show their scale, so that declaring `intensity_max` may help.
    pub is_scale_unknown: bool,
}

#[derive(Default)]
pub struct IntensityWatcher {
    pub decision: Option<Decision>,
    /// The candidate fields from which `decision` was chosen.
    fields: Vec<String>,
    outlier_scans: usize,
    pub finding: Option<Finding>,
}

struct Candidate<'a> {
    name: &'a str,
    distribution: Distribution,
}

impl IntensityWatcher {
    /// Returns how to read this scan's intensity.
    pub fn update(
        &mut self,
        layout: &Layout,
        sample: &Sample,
        lidar: Lidar,
        usage: IntensityUse,
    ) -> Result<Reader, Error> {
        if sample.records.is_empty() {
            return Ok(Reader::default());
        }
        let candidates = candidates(layout, sample, lidar)?;
        let fresh = decide(&candidates, lidar, usage);
        let fits =
            self.decision.as_ref().is_some_and(|held| held.fits(&candidates, &fresh, lidar, usage));
        self.outlier_scans = if fits { 0 } else { self.outlier_scans + 1 };
        let is_provisional =
            |held: &Decision| !held.distribution.is_some_and(|d| d.has_enough_values());
        let fields = || candidates.iter().map(|candidate| candidate.name);
        if self.decision.as_ref().is_none_or(is_provisional)
            || !fields().eq(&self.fields)
            || self.outlier_scans >= SCANS_FOR_A_CHANGE
        {
            if self.decision.as_ref().is_none_or(|held| held.description != fresh.description) {
                tracing::info!("{} intensity: {}", lidar.group(), fresh.description);
            }
            self.decision = Some(fresh);
            self.fields = fields().map(String::from).collect();
            self.outlier_scans = 0;
        }

        let scale = self.decision.as_ref().and_then(|decision| decision.scale.as_ref());
        self.finding = self.problem(scale, &candidates, lidar, usage);
        let scale = scale.filter(|_| self.outlier_scans == 0 || usage != Optional);
        let reader = |(name, max): &(String, f64)| Reader {
            column: layout.column(name),
            gain: max.recip() as f32,
            recorded: None,
        };
        let reader = scale.map(reader).unwrap_or_default();
        let likeliest = candidates.first().and_then(|candidate| layout.column(candidate.name));
        Ok(Reader { recorded: reader.column.or(likeliest), ..reader })
    }

    /// Finds a problem that running without intensity does not solve.
    fn problem(
        &self,
        scale: Option<&(String, f64)>,
        candidates: &[Candidate],
        lidar: Lidar,
        usage: IntensityUse,
    ) -> Option<Finding> {
        let (group, needs_it) = (lidar.group(), usage == Required);
        let values = scale.and_then(|(name, _)| find(candidates, name));
        let text = match (
            values.filter(|values| values.has_enough_values()),
            lidar.sensor.intensity_max,
        ) {
            (Some(values), Some(max))
                if f64::from(values.median) > max || f64::from(values.p99) < 0.02 * max =>
            {
                format!(
                    "{group}.intensity_max is {max}, but the intensities have a median of {} and a \
                     maximum of {}; correct {group}.intensity_max, or set it to auto",
                    values.median, values.high
                )
            }
            (Some(_), None) if needs_it && self.outlier_scans > 0 => format!(
                "the scale of the intensities seems to have changed; set {group}.intensity_max"
            ),
            (Some(values), _) if needs_it && values.low == values.high => {
                "the model needs intensity, but all points have the same value; use a built-in \
                 model, which can run without intensity"
                    .into()
            }
            (None, _) if needs_it && scale.is_none() && !is_turned_off(lidar) => format!(
                "the model needs intensity, but the cloud has none; set {group}.intensity_field, \
                 or use a built-in model, which can run without intensity"
            ),
            _ => return None,
        };
        Some(Finding::new(Subject::Intensity, text))
    }
}

impl Decision {
    /// Whether this decision is still valid for a later scan. `fresh` is the decision that the
    /// later scan would give by itself.
    fn fits(
        &self,
        candidates: &[Candidate],
        fresh: &Self,
        lidar: Lidar,
        usage: IntensityUse,
    ) -> bool {
        let Some((name, max)) = &self.scale else { return fresh.scale.is_none() };
        let Some(values) = find(candidates, name) else { return false };
        if lidar.sensor.intensity_max.is_some() || !values.has_enough_values() {
            true
        } else if usage == Optional {
            values.oddity(*max as f32, HYSTERESIS).is_none()
        } else {
            fresh.scale.as_ref().is_some_and(|(_, fresh)| (0.25..4.0).contains(&(fresh / max)))
        }
    }

    fn unused(why: &str, distribution: Option<Distribution>) -> Self {
        Self { description: format!("not used, because {why}"), distribution, ..Self::default() }
    }
}

fn is_turned_off(lidar: Lidar) -> bool {
    lidar.sensor.intensity_field.as_deref() == Some(NO_FIELD)
}

fn find(candidates: &[Candidate], name: &str) -> Option<Distribution> {
    candidates.iter().find(|candidate| candidate.name == name).map(|found| found.distribution)
}

/// The fields that may hold the intensity, with the most likely field first.
fn candidates<'a>(
    layout: &'a Layout,
    sample: &Sample,
    lidar: Lidar,
) -> Result<Vec<Candidate<'a>>, Error> {
    let mut names = layout.names();
    match &lidar.sensor.intensity_field {
        _ if is_turned_off(lidar) => names.clear(),
        Some(declared) if !names.contains(&declared.as_str()) => {
            return Err(Error(format!(
                "{}.intensity_field is {declared:?}, but the cloud's fields are {names:?}; set it \
                 to one of these fields, or to {NO_FIELD}",
                lidar.group()
            )));
        }
        Some(declared) => names.retain(|name| name == declared),
        None => {
            let rank = |name: &&str| {
                let name = name.to_ascii_lowercase();
                USUAL_NAMES.iter().position(|usual| *usual == name.trim_start_matches("scalar_"))
            };
            names.retain(|name| rank(name).is_some());
            names.sort_by_key(rank);
            names.truncate(USUAL_NAMES.len());
        }
    }
    let candidate = |name| {
        Some(Candidate { name, distribution: Distribution::of(sample, layout.column(name)?) })
    };
    Ok(names.into_iter().filter_map(candidate).collect())
}

fn decide(candidates: &[Candidate], lidar: Lidar, usage: IntensityUse) -> Decision {
    let varies = |candidate: &&Candidate| candidate.distribution.low < candidate.distribution.high;
    match candidates.iter().find(varies).or(candidates.first()) {
        _ if is_turned_off(lidar) => Decision::unused("intensity_field is none", None),
        None => Decision::unused("the cloud has no intensity field", None),
        Some(candidate) => judge(candidate, lidar, usage),
    }
}

fn judge(
    &Candidate { name, distribution }: &Candidate,
    lidar: Lidar,
    usage: IntensityUse,
) -> Decision {
    let Distribution { low, high, .. } = distribution;
    let group = lidar.group();
    let unused = |why: String| Decision::unused(&why, Some(distribution));
    let scaled = |max: f64, how: &str| Decision {
        scale: Some((name.into(), max)),
        description: format!("field {name:?}, 0 to {max} ({how})"),
        distribution: Some(distribution),
        is_scale_unknown: false,
    };
    if usage == Ignored {
        return unused("the model uses only the positions of the points".into());
    } else if let Some(max) = lidar.sensor.intensity_max {
        return scaled(max, "declared");
    } else if distribution.is_empty() {
        return Decision::unused(&format!("field {name:?} holds no numbers"), None);
    } else if usage == Optional && low == high && distribution.has_enough_values() {
        return unused(format!("field {name:?} is always {low}"));
    }
    let max = distribution.usual_max();
    let oddity = max.map_or(Some("is on an unknown scale"), |max| distribution.oddity(max, 1.0));
    let guess = max.unwrap_or(high.max(1.0).round()).into();
    let decision = match oddity.filter(|_| usage == Optional) {
        Some(oddity) => unused(format!(
            "field {name:?} ranges from {low} to {high} and {oddity}; set {group}.intensity_max to \
             use it"
        )),
        None if max == Some(1.0) => return scaled(1.0, "recognised from its values"),
        None => scaled(guess, &format!("guessed; set {group}.intensity_max if that is wrong")),
    };
    Decision { is_scale_unknown: true, ..decision }
}
