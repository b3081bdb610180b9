//! NumPy's `.npy` files, which OpenPCDet uses for its scans.

use std::{
    io::{BufReader, Read},
    path::Path,
};

use anyhow::{Result, anyhow, bail, ensure};
use npyz::{DType, Endianness, NpyFile, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::{open, read_up_to};
use crate::cloud::{Cloud, Datatype, Layout, MAX_FIELDS, MAX_POINTS, check_limit};

const CURE: &str =
    "save an N x 3 or N x 4 array of float32 or float64: x, y, z and optionally intensity";
/// An array with at most this many rows, and more than [`MAX_USUAL_FIELDS`] columns, is read as
/// transposed: it has one row for each of x, y, z and so on.
const MAX_TRANSPOSED_ROWS: usize = 6;
/// When the shape is ambiguous, an axis that is longer than this is taken to count points, not
/// fields.
const MAX_USUAL_FIELDS: usize = 32;

pub fn read(path: &Path) -> Result<Cloud> {
    let mut file = BufReader::new(open(path)?.0);
    let header = NpyHeader::from_reader(&mut file).map_err(|why| anyhow!("{why}; {CURE}"))?;
    match header.dtype() {
        DType::Record(fields) => read_records(&header, &fields, file),
        _ => read_floats(NpyFile::with_header(header, file)),
    }
}

/// Whether the file looks like sparseg's output: one 32-bit label for each point.
pub fn holds_labels(path: &Path) -> bool {
    let header = open(path).ok().and_then(|(file, _)| NpyHeader::from_reader(file).ok());
    header.is_some_and(|it| it.shape().len() == 1 && it.dtype().descr() == "'<u4'")
}

/// The height and the width of a cloud whose points are in an array of this shape.
fn extent(shape: &[u64]) -> Result<[usize; 2]> {
    let [height, width] = match *shape {
        [points] => [1, points as usize],
        [height, width] => [height as usize, width as usize],
        _ => bail!("it has too many dimensions; {CURE}"),
    };
    check_limit(height.max(1).saturating_mul(width.max(1)), MAX_POINTS, "points")?;
    Ok([height, width])
}

/// Reads a plain array of floats. A point's values after the fourth become the fields `extra_0`,
/// `extra_1` and so on.
fn read_floats(file: NpyFile<impl Read>) -> Result<Cloud> {
    let size = |axis: usize| file.shape()[axis] as usize;
    let (point_axes, field_axis) = match file.shape().len() {
        2 if size(0) <= MAX_TRANSPOSED_ROWS && size(1) > MAX_USUAL_FIELDS => (1..2, 0),
        2 => (0..1, 1),
        3 if size(2) <= MAX_USUAL_FIELDS => (0..2, 2),
        _ => bail!("its shape is {:?}; {CURE}", file.shape()),
    };
    let columns = size(field_axis);
    ensure!(columns >= 3, "its shape is {:?}; {CURE}", file.shape());
    check_limit(columns, MAX_FIELDS, "fields")?;
    let [height, width] = extent(&file.shape()[point_axes.clone()])?;
    let extras = (0..).map(|number| format!("extra_{number}"));
    let names = ["x", "y", "z", "intensity"].map(String::from).into_iter().chain(extras);
    let names: Vec<_> = names.take(columns).collect();
    let fields = names.iter().map(|name| (&**name, Datatype::Float32, 1));
    let layout = Layout::packed(width as u32, height as u32, fields);
    layout.check()?;

    let [row_stride, point_stride, field_stride] =
        [point_axes.start, point_axes.end - 1, field_axis].map(|it| file.strides()[it] as usize);
    let values: Result<Vec<_>, _> = match file.try_data::<f32>().map_err(NpyFile::try_data::<f64>) {
        Ok(singles) => singles.collect(),
        Err(Ok(doubles)) => doubles.map(|value| value.map(|double| double as f32)).collect(),
        Err(Err(file)) => bail!("it holds {}; {CURE}", file.dtype().descr()),
    };
    let values = values.map_err(|why| anyhow!("the file is cut short ({why}); copy it again"))?;
    let mut data = Vec::with_capacity(size_of_val(&values[..]));
    for point in 0..height * width {
        let first = point / width * row_stride + point % width * point_stride;
        data.extend((0..columns).flat_map(|it| values[first + it * field_stride].to_le_bytes()));
    }
    Ok(Cloud::new(layout, data)?)
}

/// Reads a structured array, whose bytes can be used as a cloud's data without conversion.
fn read_records(header: &NpyHeader, fields: &[npyz::Field], file: impl Read) -> Result<Cloud> {
    let [height, width] = extent(header.shape())?;
    ensure!(
        height == 1 || header.order() == Order::C,
        "the array is in Fortran order; save it in C order"
    );
    check_limit(fields.len(), MAX_FIELDS, "fields")?;
    let mut typed = Vec::new();
    for field in fields {
        let Some((datatype, count)) = datatype_of(&field.dtype) else {
            bail!(
                "the field {:?} holds {}; save only little-endian numbers",
                field.name,
                field.dtype.descr()
            );
        };
        typed.push((field.name.as_str(), datatype, count));
    }
    let mut layout = Layout::packed(width as u32, height as u32, typed);
    // NumPy saves the padding between two fields as a field with no name.
    layout.fields.retain(|field| !field.name.is_empty());
    layout.check()?;
    let bytes = height * width * layout.point_step as usize;
    let data = read_up_to(file, bytes)?;
    ensure!(data.len() == bytes, "the file is cut short; copy it again");
    Ok(Cloud::new(layout, data)?)
}

/// Returns a field's type and its number of values, or `None` if the type is not supported.
fn datatype_of(dtype: &DType) -> Option<(Datatype, u32)> {
    use {Datatype::*, TypeChar::Float, TypeChar::Int, TypeChar::Uint};
    let plain = match dtype {
        DType::Plain(plain) if plain.endianness() != Endianness::Big => plain,
        DType::Array(length, inner) => {
            let (datatype, count) = datatype_of(inner)?;
            return Some((datatype, count.checked_mul((*length).try_into().ok()?)?));
        }
        _ => return None,
    };
    let datatype = match (plain.type_char(), plain.size_field()) {
        (TypeChar::RawData, bytes) => return Some((Uint8, bytes.try_into().ok()?)),
        (TypeChar::Bool, 1) => Bool,
        (Int, 1) => Int8,
        (Int, 2) => Int16,
        (Int, 4) => Int32,
        (Int, 8) => Int64,
        (Uint, 1) => Uint8,
        (Uint, 2) => Uint16,
        (Uint, 4) => Uint32,
        (Uint, 8) => Uint64,
        (Float, 4) => Float32,
        (Float, 8) => Float64,
        _ => return None,
    };
    Some((datatype, 1))
}

/// Converts the contents of a `.label` file to the contents of a `.npy` file with the same u32
/// values.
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
