//! The summary of a model that `sparseg info` prints.

use std::fmt;

use serde::Serialize;

use super::{Class, Model, architecture::Stage};
use crate::{sparse::encoding::Feature, table::aligned};

/// The spelling of an enum value in a model file.
fn word(value: impl Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_default().trim_matches('"').into()
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

fn stage(stage: &Stage) -> String {
    format!("{} ({} x {})", stage.width, stage.blocks, stage.convs_per_block)
}

fn feature(Feature { source, scale, limit }: &Feature) -> String {
    let scaled = if *scale == 1.0 { String::new() } else { format!(" x {scale}") };
    format!(
        "{}{scaled}{}",
        word(source),
        limit.map(|limit| format!(" (limited to ±{limit})")).unwrap_or_default()
    )
}

fn beams([fewest, most]: [u32; 2]) -> String {
    if fewest == most { format!("; {most} beams") } else { format!("; {fewest} to {most} beams") }
}

impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let network = &self.description.architecture;
        let input = &self.description.input;
        let weights: usize =
            self.layers.values().map(|layer| layer.weights.len() + layer.bias.len()).sum();
        let taps = if network.classifier_taps.is_empty() {
            "the last stage".into()
        } else {
            format!("stages {:?} and the last", network.classifier_taps)
        };
        let rows = [
            ("origin", self.origin().into()),
            ("licence", self.licence().into()),
            ("weights", format!("{:.2} million", weights as f64 / 1e6)),
            (
                "stem",
                format!(
                    "{}; kernel size {}",
                    list(&network.stem, usize::to_string),
                    network.stem_kernel_size
                ),
            ),
            (
                "encoder",
                format!("{}: width (blocks x convolutions)", list(&network.encoder, stage)),
            ),
            ("decoder", list(&network.decoder, stage)),
            ("down", word(network.downsampling)),
            ("skips", word(network.skips)),
            ("classifier", format!("reads {taps}")),
            (
                "voxels",
                format!(
                    "{} m; rounding {}; origin {}; reduction {}",
                    input.voxel_size,
                    word(input.rounding),
                    word(input.origin),
                    word(input.reduction)
                ),
            ),
            (
                "clamp",
                input.clamp.map_or("none".into(), |[low, high]| format!("{low:?} to {high:?}")),
            ),
            ("features", list(&input.features, feature)),
            (
                "sensor",
                format!(
                    "{} m above the ground; intensity 0 to {}{}",
                    input.sensor_height,
                    input.intensity_max,
                    input.beams.map(beams).unwrap_or_default()
                ),
            ),
        ];
        // Control characters in the file's text could otherwise act as commands to the terminal.
        let printable = |text: &str| text.replace(char::is_control, " ");
        let facts = rows.map(|(name, text): (&str, String)| vec![name.into(), printable(&text)]);
        let head = ["class_id", "id", "color", "group", "name"].map(String::from).to_vec();
        let class = |(index, class): (usize, &Class)| {
            let Class { name, id, color: [red, green, blue], .. } = class;
            let color = format!("#{red:02x}{green:02x}{blue:02x}");
            vec![index.to_string(), id.to_string(), color, word(class.group()), printable(name)]
        };
        let classes = [head].into_iter().chain(self.classes().iter().enumerate().map(class));
        write!(out, "{}\n\n{}", aligned(facts, 2, 2), aligned(classes, 5, 2))
    }
}
