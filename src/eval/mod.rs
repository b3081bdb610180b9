//! Scores against ground truth, and the reports that show them.

mod html;
mod json;
mod plots;
mod report;
mod scores;
mod tables;
mod truth;

pub use html::{Picture, Specimen, page};
pub use report::{Report, ScanRecord, Source};
pub use scores::Confusion;
pub use tables::text;
pub use truth::TruthMap;

type Failure = Box<dyn std::error::Error + Send + Sync>;
