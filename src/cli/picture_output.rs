//! Top-down pictures: one file for each scan, or one animation.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::Result;

use super::{output::PendingFile, replay::Numbered};
use crate::{
    model::Class,
    pipeline::Results,
    render::{Canvas, View},
};

/// The shortest and longest duration of a GIF frame, in hundredths of a second. Browsers slow down
/// a shorter frame, and a longer one makes the animation look stuck.
const FRAME_DELAYS: [f64; 2] = [2.0, 50.0];
const DEFAULT_PERIOD_S: f64 = 0.1;
/// The speed of the colour quantizer, from 1 (best) to 30 (fastest). It matters only for a picture
/// with more than 256 colours.
const QUANTIZER_SPEED: i32 = 20;

/// Draws all scans of a recording at one scale, which is set by the first scan that has points.
#[derive(Default)]
pub struct Painter {
    half_side: Option<f32>,
}

impl Painter {
    pub fn paint(&mut self, frame: &Numbered<Results>, classes: &[Class]) -> Canvas {
        let mut view = View::of(&frame.content);
        self.half_side = self.half_side.or(view.half_side);
        view.half_side = self.half_side;
        let caption = [format!("scan {}", frame.name), format!("at {:.2} s", frame.seconds)];
        view.picture_of_classes(&frame.content.all_classes(), classes, &caption)
    }
}

pub struct GifOutput {
    file: PendingFile,
    painter: Painter,
    /// `None` until the first picture, which sets the size of the animation.
    encoder: Option<gif::Encoder<BufWriter<File>>>,
    last_seconds: Option<f64>,
}

impl GifOutput {
    pub fn new(path: &Path) -> Result<Self> {
        let file = PendingFile::new(path)?;
        Ok(Self { file, painter: Painter::default(), encoder: None, last_seconds: None })
    }

    pub fn write(&mut self, frame: &Numbered<Results>, classes: &[Class]) -> Result<()> {
        let canvas = self.painter.paint(frame, classes);
        let ([width, height], pixels) = canvas.pixels();
        let mut picture = gif::Frame::from_rgb_speed(width, height, pixels, QUANTIZER_SPEED);
        let last_seconds = self.last_seconds.replace(frame.seconds);
        let period = last_seconds.map_or(DEFAULT_PERIOD_S, |last| frame.seconds - last);
        picture.delay = (100.0 * period).round().clamp(FRAME_DELAYS[0], FRAME_DELAYS[1]) as u16;
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            None => {
                let file = BufWriter::new(File::create(self.file.draft_path())?);
                let mut encoder = gif::Encoder::new(file, width, height, &[])?;
                encoder.set_repeat(gif::Repeat::Infinite)?;
                self.encoder.insert(encoder)
            }
        };
        encoder.write_frame(&picture).map_err(|why| self.file.error(why))
    }

    pub fn finish(self) -> Result<()> {
        if let Some(encoder) = self.encoder {
            encoder.into_inner()?.flush()?;
            self.file.move_into_place()?;
        }
        Ok(())
    }
}
