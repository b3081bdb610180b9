//! Labels one scan, and counts the points of each class.
//!
//!     cargo run --release --example segmenter SCAN

use std::{env, error::Error};

use sparseg::{Config, Segmenter, io::read_scan};

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args_os().nth(1).ok_or("usage: segmenter SCAN")?;
    let mut segmenter = Segmenter::new(&Config::default())?;
    let labels = segmenter.segment(&read_scan(path.as_ref())?)?;
    for (index, class) in (0..).zip(segmenter.classes()) {
        let points = labels.classes.iter().filter(|&&label| label == index).count();
        println!("{points:>8} {}", class.name);
    }
    Ok(())
}
