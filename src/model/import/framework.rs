//! The names that each framework gives to the layers' tensors.

use std::fmt;

use crate::model::architecture::{Half, Place};

/// Every MinkUNet of these frameworks has this many encoder stages, and as many decoder stages.
pub const STAGES: usize = 4;

/// The sparse convolution library that a network is built on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Library {
    TorchSparse,
    MinkowskiEngine,
    Spconv,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Framework {
    Mmdetection3d(Library),
    Spvnas,
    Pointcept,
}

impl Framework {
    pub const ALL: [Self; 5] = [
        Self::Mmdetection3d(Library::TorchSparse),
        Self::Mmdetection3d(Library::MinkowskiEngine),
        Self::Mmdetection3d(Library::Spconv),
        Self::Spvnas,
        Self::Pointcept,
    ];

    pub fn library(self) -> Library {
        match self {
            Self::Mmdetection3d(library) => library,
            Self::Spvnas => Library::TorchSparse,
            Self::Pointcept => Library::Spconv,
        }
    }

    /// The name of the layer's kernel, and the name of its batch norm module. For the classifier,
    /// the second name is that of its bias.
    pub fn names(self, place: Place) -> (String, String) {
        use Library::*;
        let (kernel, rest) = match (self.library(), place) {
            (_, Place::Classifier) => ("weight", "bias"),
            (_, Place::Stem(0)) if self == Self::Spvnas => ("0.kernel", "1"),
            (_, Place::Stem(_)) if self == Self::Spvnas => ("3.kernel", "4"),
            (_, Place::Shortcut { .. }) if self == Self::Pointcept => ("proj.0.weight", "proj.1"),

            (TorchSparse, Place::Shortcut { .. }) => ("downsample.0.kernel", "downsample.1"),
            (TorchSparse, Place::Conv { conv: 1, .. }) => ("net.3.kernel", "net.4"),
            (TorchSparse, _) => ("net.0.kernel", "net.1"),

            (MinkowskiEngine, Place::Shortcut { .. }) => {
                ("downsample.net.0.kernel", "downsample.net.1.bn")
            }
            (MinkowskiEngine, Place::Conv { conv: 0, .. }) => ("conv1.kernel", "norm1.bn"),
            (MinkowskiEngine, Place::Conv { .. }) => ("conv2.kernel", "norm2.bn"),
            (MinkowskiEngine, _) => ("net.0.kernel", "net.1.bn"),

            (Spconv, Place::Shortcut { .. }) => ("downsample.0.weight", "downsample.1"),
            (Spconv, Place::Conv { conv: 0, .. }) => ("conv1.weight", "bn1"),
            (Spconv, Place::Conv { .. }) => ("conv2.weight", "bn2"),
            (Spconv, _) => ("0.weight", "1"),
        };
        let module = self.module(place);
        (format!("{module}.{kernel}"), format!("{module}.{rest}"))
    }

    fn module(self, place: Place) -> String {
        let (half, stage, block) = match (self, place) {
            (Self::Mmdetection3d(_), Place::Stem(conv)) => {
                return format!("backbone.conv_input.{conv}");
            }
            (Self::Mmdetection3d(_), Place::Classifier) => return "decode_head.conv_seg".into(),
            (Self::Spvnas, Place::Stem(_)) => return "stem".into(),
            (Self::Spvnas, Place::Classifier) => return "classifier.0".into(),
            (Self::Pointcept, Place::Stem(_)) => return "backbone.conv_input".into(),
            (Self::Pointcept, Place::Classifier) => return "backbone.final".into(),
            (_, Place::Resample { half, stage }) => (half, stage, None),
            (
                _,
                Place::Conv { half, stage, block, .. } | Place::Shortcut { half, stage, block },
            ) => (half, stage, Some(block)),
        };
        let within = match (half, block) {
            (_, None) => "0".into(),
            (Half::Encoder, Some(block)) => format!("{}", block + 1),
            (Half::Decoder, Some(block)) => format!("1.{block}"),
        };
        // Pointcept numbers its decoder stages from the finest, which runs last.
        let from_finest = STAGES - 1 - stage;
        match (self, half, block) {
            (Self::Mmdetection3d(_), Half::Encoder, _) => {
                format!("backbone.encoder.{stage}.{within}")
            }
            (Self::Mmdetection3d(_), Half::Decoder, _) => {
                format!("backbone.decoder.{stage}.{within}")
            }
            (Self::Spvnas, Half::Encoder, _) => format!("stage{}.{within}", stage + 1),
            (Self::Spvnas, Half::Decoder, _) => format!("up{}.{within}", stage + 1),
            (Self::Pointcept, Half::Encoder, None) => format!("backbone.down.{stage}"),
            (Self::Pointcept, Half::Encoder, Some(block)) => {
                format!("backbone.enc.{stage}.block{block}")
            }
            (Self::Pointcept, Half::Decoder, None) => format!("backbone.up.{from_finest}"),
            (Self::Pointcept, Half::Decoder, Some(block)) => {
                format!("backbone.dec.{from_finest}.block{block}")
            }
        }
    }
}

impl fmt::Display for Framework {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Mmdetection3d(Library::TorchSparse) => "mmdetection3d on TorchSparse",
            Self::Mmdetection3d(Library::MinkowskiEngine) => "mmdetection3d on MinkowskiEngine",
            Self::Mmdetection3d(Library::Spconv) => "mmdetection3d on spconv",
            Self::Spvnas => "SPVNAS's MinkUNet",
            Self::Pointcept => "Pointcept's SpUNet",
        })
    }
}
