//! The shape of a U-Net. `Architecture::build` is the only place that derives the names and sizes
//! of its layers.

use serde::{Deserialize, Serialize};

use crate::sparse::scan::MAX_LEVELS;

/// The most channels that a layer may have.
const MAX_WIDTH: usize = 4096;

/// The `architecture` object of a model file. A width is a number of channels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    /// The width of each stem convolution.
    pub stem: Vec<usize>,
    pub stem_kernel_size: u32,
    pub encoder: Vec<Stage>,
    pub decoder: Vec<Stage>,
    pub downsampling: Downsampling,
    pub skips: Skips,
    pub norm_epsilon: f64,
    /// Coarser results that the classifier also reads. 0 is the encoder's output, and n is the
    /// output of the nth decoder stage, counted from 1. They are interpolated to the input voxels,
    /// and their channels come before those of the last stage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classifier_taps: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// The width after the stage's downsampling or upsampling.
    pub entry_width: usize,
    /// The width of the stage's residual blocks.
    pub width: usize,
    pub blocks: usize,
    pub convs_per_block: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Downsampling {
    Convolution,
    MaxPooling,
    AveragePooling,
}

/// How a decoder stage merges the upsampled features with the encoder's features.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skips {
    Concatenation,
    Union,
}

/// Where a layer is in the network.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Stem(usize),
    Resample { half: Half, stage: usize },
    Conv { half: Half, stage: usize, block: usize, conv: usize },
    Shortcut { half: Half, stage: usize, block: usize },
    Classifier,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Half {
    Encoder,
    Decoder,
}

impl Place {
    /// The prefix of the names of this layer's tensors in a model file.
    pub fn name(self) -> String {
        let side = |half| if half == Half::Encoder { "encoder" } else { "decoder" };
        match self {
            Self::Stem(conv) => format!("stem.{conv}"),
            Self::Resample { half: Half::Encoder, stage } => format!("encoder.{stage}.down"),
            Self::Resample { half: Half::Decoder, stage } => format!("decoder.{stage}.up"),
            Self::Conv { half, stage, block, conv } => {
                format!("{}.{stage}.blocks.{block}.convs.{conv}", side(half))
            }
            Self::Shortcut { half, stage, block } => {
                format!("{}.{stage}.blocks.{block}.shortcut", side(half))
            }
            Self::Classifier => "classifier".into(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct LayerShape {
    pub place: Place,
    /// The kernel size along each axis.
    pub size: u32,
    pub inputs: usize,
    pub outputs: usize,
}

impl LayerShape {
    pub fn kernel_shape(&self) -> [usize; 3] {
        [self.size.pow(3) as usize, self.inputs, self.outputs]
    }
}

/// All layers of a U-Net. Each stage is its resampling layer and its blocks. An encoder stage that
/// pools has no resampling layer.
pub struct Layers<L> {
    pub stem: Vec<L>,
    pub encoder: Vec<(Option<L>, Vec<Block<L>>)>,
    pub decoder: Vec<(L, Vec<Block<L>>)>,
    pub classifier: L,
}

/// A residual block.
pub struct Block<L> {
    pub inner: Vec<L>,
    pub last: L,
    /// Present only if the block changes the width.
    pub shortcut: Option<L>,
}

impl Architecture {
    /// Builds each layer by calling `make`. If the architecture is inconsistent, `invalid` turns
    /// the reason into the caller's error type.
    pub fn build<L, E>(
        &self,
        features: usize,
        classes: usize,
        invalid: fn(String) -> E,
        mut make: impl FnMut(LayerShape) -> Result<L, E>,
    ) -> Result<Layers<L>, E> {
        self.check().map_err(invalid)?;
        let mut layer =
            |place, size, inputs, outputs| make(LayerShape { place, size, inputs, outputs });
        let mut width = features;
        let mut stem = Vec::new();
        let mut encoder = Vec::new();
        let mut decoder = Vec::new();
        for (conv, &outputs) in self.stem.iter().enumerate() {
            stem.push(layer(Place::Stem(conv), self.stem_kernel_size, width, outputs)?);
            width = outputs;
        }
        let mut skips = Vec::new();
        for (stage, shape) in self.encoder.iter().enumerate() {
            let half = Half::Encoder;
            let convolves = self.downsampling == Downsampling::Convolution;
            if !convolves && shape.entry_width != width {
                return Err(invalid(format!(
                    "pooling keeps the width {width}, but encoder stage {stage} has entry_width \
                     {}; set it to {width}",
                    shape.entry_width
                )));
            }
            let down = convolves
                .then(|| layer(Place::Resample { half, stage }, 2, width, shape.entry_width))
                .transpose()?;
            encoder.push((down, shape.build_blocks(half, stage, shape.entry_width, &mut layer)?));
            skips.push(width);
            width = shape.width;
        }
        let mut tapped = 0;
        for ((stage, shape), skip) in self.decoder.iter().enumerate().zip(skips.into_iter().rev()) {
            let half = Half::Decoder;
            let concatenates = self.skips == Skips::Concatenation;
            if !concatenates && shape.entry_width != skip {
                return Err(invalid(format!(
                    "decoder stage {stage} has entry_width {}, but a union adds it to a skip of \
                     width {skip}; set it to {skip}",
                    shape.entry_width
                )));
            }
            let up = layer(Place::Resample { half, stage }, 2, width, shape.entry_width)?;
            let merged = shape.entry_width + if concatenates { skip } else { 0 };
            decoder.push((up, shape.build_blocks(half, stage, merged, &mut layer)?));
            tapped += if self.classifier_taps.contains(&stage) { width } else { 0 };
            width = shape.width;
        }
        Ok(Layers {
            stem,
            encoder,
            decoder,
            classifier: layer(Place::Classifier, 1, tapped + width, classes)?,
        })
    }

    fn check(&self) -> Result<(), String> {
        let stages = || self.encoder.iter().chain(&self.decoder);
        let mut widths = stages()
            .flat_map(|stage| [stage.entry_width, stage.width])
            .chain(self.stem.iter().copied());
        let rules: [(bool, String); 8] = [
            (!self.stem.is_empty(), "a stem".into()),
            (
                [1, 3, 5, 7].contains(&self.stem_kernel_size),
                "a stem kernel size of 1, 3, 5 or 7".into(),
            ),
            (
                self.encoder.len() == self.decoder.len(),
                "as many decoder stages as encoder stages".into(),
            ),
            (self.encoder.len() < MAX_LEVELS, format!("fewer than {MAX_LEVELS} encoder stages")),
            (
                widths.all(|width| (1..=MAX_WIDTH).contains(&width)),
                format!("widths of 1 to {MAX_WIDTH}"),
            ),
            (
                stages().all(|stage| stage.blocks > 0 && stage.convs_per_block > 0),
                "a convolution in every stage".into(),
            ),
            (
                self.classifier_taps.iter().all(|&tap| tap < self.decoder.len()),
                "classifier_taps that are less than the number of decoder stages".into(),
            ),
            (self.norm_epsilon >= 0.0, "a norm_epsilon that is not negative".into()),
        ];
        require("the architecture", rules)
    }
}

/// Fails at the first rule that does not hold, and says what `subject` must have.
pub(super) fn require(
    subject: &str,
    rules: impl IntoIterator<Item = (bool, String)>,
) -> Result<(), String> {
    for (holds, rule) in rules {
        if !holds {
            return Err(format!("{subject} must have {rule}"));
        }
    }
    Ok(())
}

impl Stage {
    fn build_blocks<L, E>(
        &self,
        half: Half,
        stage: usize,
        entering: usize,
        layer: &mut impl FnMut(Place, u32, usize, usize) -> Result<L, E>,
    ) -> Result<Vec<Block<L>>, E> {
        let build_block = |block| {
            let inputs = if block == 0 { entering } else { self.width };
            let mut conv = |conv| {
                layer(
                    Place::Conv { half, stage, block, conv },
                    3,
                    if conv == 0 { inputs } else { self.width },
                    self.width,
                )
            };
            let inner = (0..self.convs_per_block - 1).map(&mut conv).collect::<Result<_, E>>()?;
            let last = conv(self.convs_per_block - 1)?;
            let shortcut = (inputs != self.width)
                .then(|| layer(Place::Shortcut { half, stage, block }, 1, inputs, self.width));
            Ok(Block { inner, last, shortcut: shortcut.transpose()? })
        };
        (0..self.blocks).map(build_block).collect()
    }
}
