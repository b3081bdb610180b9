//! Which field is intensity and what its scale is. In doubt, a model that can runs without it.

use super::{
    Setup,
    config::NO_FIELD,
    distribution::Distribution,
    findings::{Finding, Subject},
    sample::Sample,
};
use crate::{
    cloud::{Column, Error, Layout},
    sparse::encoding::Source,
};

/// In order of preference, in any case, and after CloudCompare's `scalar_` too.
const USUAL_NAMES: [&str; 7] =
    ["intensity", "i", "remission", "reflectance", "reflectivity", "signal", "intensities"];
/// So many scans in a row overturn a decision.
const SCANS_FOR_A_CHANGE: usize = 3;
/// A scale that is in use stays so through more oddity than it would be chosen with.
const SLACK_ONCE_CHOSEN: f32 = 2.0;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Reader {
    column: Option<Column>,
    gain: f32,
}

impl Reader {
    pub fn scaled(self, factor: f64) -> Self {
        Self { gain: self.gain * factor as f32, ..self }
    }

    /// In the model's units, or NaN for none.
    #[inline(always)]
    pub fn read(&self, record: &[u8]) -> f32 {
        let value = self.column.map_or(f32::NAN, |column| column.read(record) * self.gain);
        if value.is_finite() { value } else { f32::NAN }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Decision {
    /// The field to read and its brightest value, unless intensity is left out.
    scale: Option<(String, f64)>,
    pub description: String,
    /// Of the scan that decided.
    pub distribution: Option<Distribution>,
    /// The `intensity_max` that the values suggest, where their scale is unknown.
    pub suggested_max: Option<f64>,
}

#[derive(Default)]
pub struct Intensity {
    pub decision: Option<Decision>,
    /// Those that it was decided among.
    fields: Vec<String>,
    dissenting_scans: usize,
    /// For the latest scan.
    pub reader: Reader,
    pub finding: Option<Finding>,
}

struct Candidate<'a> {
    name: &'a str,
    distribution: Distribution,
}

impl Intensity {
    pub fn watch(&mut self, layout: &Layout, sample: &Sample, setup: &Setup) -> Result<(), Error> {
        self.reader = Reader::default();
        if sample.records.is_empty() {
            return Ok(());
        }
        let candidates = candidates(layout, sample, setup)?;
        let fresh = decide(&candidates, setup);
        let fits = self.decision.as_ref().is_some_and(|held| held.fits(&candidates, &fresh, setup));
        self.dissenting_scans = if fits { 0 } else { self.dissenting_scans + 1 };
        let is_provisional = |held: &Decision| !held.distribution.is_some_and(|d| d.is_evidence());
        let fields = || candidates.iter().map(|candidate| candidate.name);
        if self.decision.as_ref().is_none_or(is_provisional)
            || !fields().eq(&self.fields)
            || self.dissenting_scans >= SCANS_FOR_A_CHANGE
        {
            if self.decision.as_ref().is_none_or(|held| held.description != fresh.description) {
                tracing::info!("{} intensity: {}", setup.group, fresh.description);
            }
            self.decision = Some(fresh);
            self.fields = fields().map(String::from).collect();
            self.dissenting_scans = 0;
        }

        let scale = self.decision.as_ref().and_then(|decision| decision.scale.as_ref());
        self.finding = self.problem(scale, &candidates, setup);
        if let Some((name, max)) =
            scale.filter(|_| self.dissenting_scans == 0 || !is_optional(setup))
        {
            let gain = (setup.encoding.intensity_max / max) as f32;
            self.reader = Reader { column: layout.column(name), gain };
        }
        Ok(())
    }

    /// A problem that running without intensity does not solve.
    fn problem(
        &self,
        scale: Option<&(String, f64)>,
        candidates: &[Candidate],
        setup: &Setup,
    ) -> Option<Finding> {
        let Setup { group, config, encoding, .. } = setup;
        let needs_it = encoding.uses(Source::Intensity) && !is_optional(setup);
        let values = scale.and_then(|(name, _)| find(candidates, name));
        let text = match (values.filter(|values| values.is_evidence()), config.intensity_max) {
            (Some(values), Some(max))
                if f64::from(values.median) > max || f64::from(values.p99) < 0.02 * max =>
            {
                format!(
                    "{group}.intensity_max is {max}, but the values have a median of {} and reach \
                     {}; correct it, or set it to auto",
                    values.median, values.high
                )
            }
            (Some(_), None) if needs_it && self.dissenting_scans > 0 => {
                format!("the scale of intensity seems to have changed; set {group}.intensity_max")
            }
            (Some(values), _) if needs_it && values.low == values.high => {
                "the model needs intensity, and this one never varies; use a built-in model".into()
            }
            (None, _) if needs_it && scale.is_none() && !is_turned_off(setup) => format!(
                "the model needs intensity, and the cloud has none; set {group}.intensity_field, \
                 or use a built-in model"
            ),
            _ => return None,
        };
        Some(Finding::new(Subject::Intensity, text))
    }
}

impl Decision {
    /// Whether it holds for a later scan, which alone would give `fresh`.
    fn fits(&self, candidates: &[Candidate], fresh: &Self, setup: &Setup) -> bool {
        let Some((name, max)) = &self.scale else { return fresh.scale.is_none() };
        let Some(values) = find(candidates, name) else { return false };
        if setup.config.intensity_max.is_some() || !values.is_evidence() {
            true
        } else if is_optional(setup) {
            values.oddity(*max as f32, SLACK_ONCE_CHOSEN).is_none()
        } else {
            fresh.scale.as_ref().is_some_and(|(_, fresh)| (0.25..4.0).contains(&(fresh / max)))
        }
    }

    fn unused(why: &str, distribution: Option<Distribution>) -> Self {
        Self { description: format!("not used, {why}"), distribution, ..Self::default() }
    }
}

fn is_optional(setup: &Setup) -> bool {
    setup.encoding.uses(Source::HasIntensity)
}

fn is_turned_off(setup: &Setup) -> bool {
    setup.config.intensity_field.as_deref() == Some(NO_FIELD)
}

fn find(candidates: &[Candidate], name: &str) -> Option<Distribution> {
    candidates.iter().find(|candidate| candidate.name == name).map(|found| found.distribution)
}

/// The likeliest first.
fn candidates<'a>(
    layout: &'a Layout,
    sample: &Sample,
    setup: &Setup,
) -> Result<Vec<Candidate<'a>>, Error> {
    let mut names = layout.names();
    match &setup.config.intensity_field {
        _ if is_turned_off(setup) => names.clear(),
        Some(declared) if !names.contains(&declared.as_str()) => {
            return Err(Error(format!(
                "{}.intensity_field is {declared:?}, but the cloud's fields are {names:?}; name \
                 one of those, or {NO_FIELD}",
                setup.group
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

fn decide(candidates: &[Candidate], setup: &Setup) -> Decision {
    let varies = |candidate: &&Candidate| candidate.distribution.low < candidate.distribution.high;
    match candidates.iter().find(varies).or(candidates.first()) {
        _ if is_turned_off(setup) => Decision::unused("as declared", None),
        None => Decision::unused("the cloud has no such field", None),
        Some(candidate) => judge(candidate, setup),
    }
}

fn judge(&Candidate { name, distribution }: &Candidate, setup: &Setup) -> Decision {
    let Distribution { low, high, .. } = distribution;
    let group = &setup.group;
    let unused = |why: String| Decision::unused(&why, Some(distribution));
    let scaled = |max: f64, how: &str| Decision {
        scale: Some((name.into(), max)),
        description: format!("field {name:?}, 0 to {max} ({how})"),
        distribution: Some(distribution),
        suggested_max: None,
    };
    if !setup.encoding.uses(Source::Intensity) {
        return unused("the model reads geometry alone".into());
    } else if let Some(max) = setup.config.intensity_max {
        return scaled(max, "declared");
    } else if distribution.is_empty() {
        return Decision::unused(&format!("field {name:?} holds no numbers"), None);
    } else if is_optional(setup) && low == high && distribution.is_evidence() {
        return unused(format!("field {name:?} is always {low}"));
    }
    let max = distribution.usual_max();
    let oddity = max.map_or(Some("is on an unknown scale"), |max| distribution.oddity(max, 1.0));
    let guess = max.unwrap_or(high.max(1.0).round()).into();
    let decision = match oddity.filter(|_| is_optional(setup)) {
        Some(oddity) => unused(format!(
            "field {name:?} runs from {low} to {high} and {oddity}; set {group}.intensity_max to \
             use it"
        )),
        None if max == Some(1.0) => return scaled(1.0, "found"),
        None => scaled(guess, &format!("guessed; set {group}.intensity_max")),
    };
    Decision { suggested_max: Some(guess), ..decision }
}
