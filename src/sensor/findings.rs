//! Where a surveyed scan is at odds with the model or the parameters, and what to set.
#![allow(missing_docs)] // Public only for the two programs.

use std::f64::consts::FRAC_PI_2;

use super::{
    Setup,
    ground::{Attitude, Ground},
    height::{MAX_ERROR, MeasuredHeight},
    mount::Mount,
    survey::{MAX_TILT, Survey},
};

/// A share of the fewest beams that the model saw. A beam that hits nothing may go uncounted.
const MIN_BEAMS_SHARE: f64 = 0.75;
/// A height from a view of fewer sectors can be far off.
const MIN_SECTORS: usize = 3;
/// Traffic can hide the ground for a moment.
const MAX_SCANS_WITHOUT_GROUND: usize = 4;

/// What a finding is about. It is the same from scan to scan, while its figures change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Units,
    Origin,
    Attitude,
    Height,
    NoGround,
    NarrowView,
    Range,
    Beams,
    Room,
    Intensity,
    MountTransform,
    Pose,
    Clocks,
}

/// A reason to expect poor labels.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// What it is about.
    pub subject: Subject,
    /// With its cure, in words.
    pub text: String,
    /// The sensor's parameters that cure it, by their last name.
    pub settings: Vec<(&'static str, f64)>,
}

impl Finding {
    pub(crate) fn new(subject: Subject, text: String) -> Self {
        Self { subject, text, settings: Vec::new() }
    }

    /// Replaces `standing` by `latest`, and logs what is new. One that lasts keeps its first words.
    pub(crate) fn renew(standing: &mut Vec<Self>, latest: Vec<Self>) {
        let first_words = |finding: Self| {
            let earlier = standing.iter().find(|earlier| earlier.subject == finding.subject);
            earlier.cloned().unwrap_or_else(|| {
                tracing::warn!("{}", finding.text);
                finding
            })
        };
        *standing = latest.into_iter().map(first_words).collect();
    }
}

pub struct Inspector<'a> {
    pub survey: &'a Survey,
    pub mount: &'a Mount,
    pub setup: &'a Setup,
    pub measured: &'a MeasuredHeight,
    pub scans_without_ground: usize,
}

impl Inspector<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let place = match self.origin() {
            Some(origin) => vec![Some(origin)],
            None => vec![self.room(), self.ground(), self.range()],
        };
        [self.units()].into_iter().chain(place).chain([self.beams()]).flatten().collect()
    }

    fn units(&self) -> Option<Finding> {
        let width = self.survey.millimetres?;
        let problem =
            format!("the cloud is {width:.0} units wide, so it seems to be in millimetres");
        Some(self.suggest(Subject::Units, problem, vec![("scale", self.mount.scale / 1e3)]))
    }

    fn origin(&self) -> Option<Finding> {
        let text = format!(
            "the points lie {:.0} m from the origin, so they seem to be in map coordinates; give \
             clouds in the sensor's or the vehicle's frame",
            self.survey.median_range
        );
        self.survey.is_far_from_origin.then(|| Finding::new(Subject::Origin, text))
    }

    fn room(&self) -> Option<Finding> {
        let text = "the sensor seems to be indoors, and this model is for streets; set model: open";
        (self.survey.is_room && self.setup.is_street_model)
            .then(|| Finding::new(Subject::Room, text.into()))
    }

    fn ground(&self) -> Option<Finding> {
        let Some(ground) = self.survey.ground else { return self.no_ground() };
        if self.measured.outweighs(&ground) && ground.attitude == Attitude::Level {
            return None;
        }
        self.attitude(&ground).or_else(|| self.height(&ground)).or_else(|| self.narrow_view())
    }

    fn no_ground(&self) -> Option<Finding> {
        let Setup { group, encoding, .. } = self.setup;
        let fallback = match (self.mount.height, self.measured.metres()) {
            (None, None) => format!("the model's height of {} m", encoding.sensor_height),
            (None, Some(height)) if self.scans_without_ground > MAX_SCANS_WITHOUT_GROUND => {
                format!("the last measured height of {height} m")
            }
            _ => return None,
        };
        let angles = format!(", and {group}.roll and {group}.pitch if the sensor is not level");
        let angles = if self.survey.is_room { "" } else { &angles };
        let text = format!("found no ground, so using {fallback}; set {group}.height{angles}");
        Some(Finding::new(Subject::NoGround, text))
    }

    fn attitude(&self, ground: &Ground) -> Option<Finding> {
        let up = self.mount.rotation.inverse() * ground.up;
        let rounded = |radians: f64| (radians * 1e3).round() / 1e3 + 0.0;
        let mut mount = vec![
            ("height", ground.height),
            ("roll", rounded(up.y.atan2(up.z))),
            ("pitch", rounded(-up.x.atan2(up.y.hypot(up.z)))),
        ];
        let problem = match ground.attitude {
            Attitude::Level if ground.tilt() <= MAX_TILT => return None,
            Attitude::Level | Attitude::Tilted => {
                format!("the sensor seems to be tilted by {:.2} rad", ground.tilt())
            }
            Attitude::UpsideDown => "the sensor seems to be upside down".into(),
            Attitude::OnItsSide => "the sensor seems to lie on its side".into(),
            Attitude::Optical => {
                mount.push(("yaw", rounded(-FRAC_PI_2)));
                "the cloud seems to be in a camera's optical frame".into()
            }
        };
        Some(self.remount(Subject::Attitude, problem, mount))
    }

    fn height(&self, ground: &Ground) -> Option<Finding> {
        let in_use = self.mount.height.or(self.measured.metres())?;
        if (in_use - ground.height).abs() <= MAX_ERROR {
            return None;
        }
        let mut problem =
            format!("the ground lies {} m below the sensor, not {in_use:.3} m", ground.height);
        if self.mount.height.is_none() {
            problem += " as measured before, and is measured again if that lasts";
        }
        Some(self.remount(Subject::Height, problem, vec![("height", ground.height)]))
    }

    fn narrow_view(&self) -> Option<Finding> {
        let height = self.measured.metres().filter(|_| self.survey.sectors < MIN_SECTORS)?;
        let text = format!(
            "the view is too narrow to be sure of the measured height of {height} m; set {}.height",
            self.setup.group
        );
        Some(Finding::new(Subject::NarrowView, text))
    }

    fn range(&self) -> Option<Finding> {
        let max = self.setup.range.max;
        let text = format!("most returns lie beyond range.max ({max} m); raise it");
        (f64::from(self.survey.median_range) > max).then(|| Finding::new(Subject::Range, text))
    }

    fn beams(&self) -> Option<Finding> {
        let (beams, [fewest, _]) = self.survey.beams.zip(self.setup.encoding.beams)?;
        let text = format!(
            "the sensor has {beams} beams, and the model never saw fewer than {fewest}; use a \
             model that was trained on a sensor like this"
        );
        ((beams as f64) < MIN_BEAMS_SHARE * f64::from(fewest))
            .then(|| Finding::new(Subject::Beams, text))
    }

    fn suggest(
        &self,
        subject: Subject,
        problem: String,
        settings: Vec<(&'static str, f64)>,
    ) -> Finding {
        let group = &self.setup.group;
        let words: Vec<_> =
            settings.iter().map(|(name, value)| format!("{group}.{name}: {value}")).collect();
        Finding { subject, text: format!("{problem}; set {}", words.join(", ")), settings }
    }

    fn remount(
        &self,
        subject: Subject,
        problem: String,
        settings: Vec<(&'static str, f64)>,
    ) -> Finding {
        match &self.setup.ground_frame {
            Some(frame) => Finding::new(
                subject,
                format!("{problem}; check the transforms, and that {frame:?} lies on the ground"),
            ),
            None => self.suggest(subject, problem, settings),
        }
    }
}
