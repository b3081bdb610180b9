//! NumPy's `.npy` files, as OpenPCDet keeps its scans.

use std::{io::BufReader, path::Path};

use anyhow::{Result, anyhow, bail};
use npyz::{NpyFile, Order, WriteOptions, WriterBuilder};

use super::open;
use crate::cloud::{Cloud, Datatype, Layout, MAX_FIELDS, MAX_POINTS, check_limit};

const CURE: &str = "save an N x 3 or N x 4 array of float32 or float64: x, y, z and any intensity";

/// Columns after the fourth are kept as `extra_0` and so on.
pub fn read(path: &Path) -> Result<Cloud> {
    let file =
        NpyFile::new(BufReader::new(open(path)?.0)).map_err(|why| anyhow!("{why}; {CURE}"))?;
    let &[rows, columns @ (3..)] = file.shape() else {
        bail!("its shape is {:?}; {CURE}", file.shape())
    };
    let (rows, columns, order) = (rows as usize, columns as usize, file.order());
    check_limit(rows, MAX_POINTS, "points")?;
    check_limit(columns, MAX_FIELDS, "fields")?;
    let extras = (0..).map(|number| format!("extra_{number}"));
    let names = ["x", "y", "z", "intensity"].map(String::from).into_iter().chain(extras);
    let names: Vec<_> = names.take(columns).collect();
    let layout =
        Layout::packed(rows as u32, 1, names.iter().map(|name| (&**name, Datatype::Float32, 1)));
    layout.check()?;

    let values: Result<Vec<_>, _> = match file.try_data::<f32>().map_err(NpyFile::try_data::<f64>) {
        Ok(singles) => singles.collect(),
        Err(Ok(doubles)) => doubles.map(|value| value.map(|double| double as f32)).collect(),
        Err(Err(file)) => bail!("it holds {}; {CURE}", file.dtype().descr()),
    };
    let values = values.map_err(|why| anyhow!("the file is cut short ({why}); copy it again"))?;
    let value = |at: usize| match order {
        Order::C => values[at],
        Order::Fortran => values[at % columns * rows + at / columns],
    };
    Ok(Cloud::new(layout, (0..values.len()).map(value).flat_map(f32::to_le_bytes).collect())?)
}

/// The contents of a `.npy` file with the u32 values of a `.label` file.
pub fn npy_file(labels: &[u8]) -> std::io::Result<Vec<u8>> {
    let (mut file, words) = (Vec::new(), labels.as_chunks().0);
    let mut writer = WriteOptions::new()
        .default_dtype()
        .shape(&[words.len() as u64])
        .writer(&mut file)
        .begin_nd()?;
    writer.extend(words.iter().map(|&word| u32::from_le_bytes(word)))?;
    writer.finish()?;
    Ok(file)
}
