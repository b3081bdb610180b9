//! Scores against ground truth, and the reports that show them.

mod html;
mod json;
mod objects;
mod plots;
mod report;
mod scene_scorer;
mod scene_scores;
mod scores;
mod shared_classes;
mod tables;
mod truth;

pub use html::{Disagreement, Picture, Specimen, page};
pub use objects::ObjectCounts;
pub use report::{Report, ScanRecord, Source};
pub use scene_scorer::SceneScorer;
pub use scene_scores::SceneCounts;
pub use scores::{Confusion, Scores};
pub use shared_classes::SharedClasses;
pub use tables::text;
pub use truth::{Truth, TruthMap};
