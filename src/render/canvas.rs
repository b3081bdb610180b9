use std::convert::Infallible;

use embedded_graphics::{
    mono_font::{MonoTextStyle, iso_8859_1::FONT_10X20},
    pixelcolor::Rgb888,
    prelude::*,
    primitives::{PrimitiveStyle, StyledDrawable},
    text::{Baseline, Text},
};

/// An RGB image. Anything drawn outside its bounds is ignored.
pub struct Canvas {
    size: Size,
    pixels: Vec<[u8; 3]>,
}

fn rgb([red, green, blue]: [u8; 3]) -> Rgb888 {
    Rgb888::new(red, green, blue)
}

impl Canvas {
    pub fn new(width: i32, height: i32, background: [u8; 3]) -> Self {
        Self {
            size: Size::new(width as u32, height as u32),
            pixels: vec![background; (width * height) as usize],
        }
    }

    pub fn fill(
        &mut self,
        shape: impl StyledDrawable<PrimitiveStyle<Rgb888>, Color = Rgb888>,
        color: [u8; 3],
    ) {
        let Ok(_) = shape.draw_styled(&PrimitiveStyle::with_fill(rgb(color)), self);
    }

    pub fn stroke(
        &mut self,
        shape: impl StyledDrawable<PrimitiveStyle<Rgb888>, Color = Rgb888>,
        color: [u8; 3],
    ) {
        let Ok(_) = shape.draw_styled(&PrimitiveStyle::with_stroke(rgb(color), 2), self);
    }

    pub fn write(&mut self, text: &str, top_left: Point, color: [u8; 3]) {
        let Ok(_) = Text::with_baseline(
            text,
            top_left,
            MonoTextStyle::new(&FONT_10X20, rgb(color)),
            Baseline::Top,
        )
        .draw(self);
    }

    /// Returns the width and height, and the RGB bytes in row-major order.
    pub fn pixels(&self) -> ([u16; 2], &[u8]) {
        ([self.size.width as u16, self.size.height as u16], self.pixels.as_flattened())
    }

    pub fn png(&self) -> Result<Vec<u8>, png::EncodingError> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.size.width, self.size.height);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        writer.finish()?;
        Ok(file)
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        self.size
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(point, color) in
            pixels.into_iter().filter(|Pixel(point, _)| bounds.contains(*point))
        {
            self.pixels[point.y as usize * self.size.width as usize + point.x as usize] =
                [color.r(), color.g(), color.b()];
        }
        Ok(())
    }
}
