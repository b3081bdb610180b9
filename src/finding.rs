//! Warnings about a sensor or its transforms.

/// What a finding is about. It stays the same from scan to scan, while the figures change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Subject {
    Blind,
    BlindSector,
    Units,
    Origin,
    Attitude,
    Height,
    NoGround,
    Range,
    Beams,
    Intensity,
    MountTransform,
    Pose,
    Jump,
    Stamps,
    Clocks,
    Objects,
    Precision,
    LostPose,
}

/// A reason to expect poor results.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// What it is about.
    pub subject: Subject,
    /// The problem and its cure.
    pub text: String,
}

impl Finding {
    pub(crate) fn new(subject: Subject, text: String) -> Self {
        Self { subject, text }
    }

    /// Replaces `current` by `latest`, and logs what is new. A lasting finding keeps its first text.
    pub(crate) fn update(current: &mut Vec<Self>, latest: Vec<Self>) {
        let first_of = |finding: Self| {
            let earlier = current.iter().find(|earlier| earlier.subject == finding.subject);
            earlier.cloned().unwrap_or_else(|| {
                tracing::warn!("{}", finding.text);
                finding
            })
        };
        *current = latest.into_iter().map(first_of).collect();
    }
}
