//! Reads and writes PCD, the file format of the Point Cloud Library (PCL).

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read},
    path::Path,
    str::FromStr,
};

use anyhow::{Context, Result, anyhow, bail};

use super::{open, read_up_to};
use crate::cloud::{Cloud, Datatype, Field, Layout, MAX_BYTES};

const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_LINE_BYTES: u64 = 1 << 20;
/// At best, LZF encodes 264 bytes in 3.
const MAX_COMPRESSION_RATIO: usize = 88;
/// The field name that PCL uses for padding.
const PADDING: &str = "_";

pub fn read(path: &Path) -> Result<Cloud> {
    let mut reader = BufReader::new(open(path)?.0);
    let header = Header::read(&mut reader)?;
    let mut layout = header.layout()?;
    layout.check()?;
    let data = match header.words("DATA")?.join(" ").to_lowercase().as_str() {
        _ if layout.points() == 0 => Vec::new(),
        "ascii" => read_ascii(reader, &layout, header.lines)?,
        "binary" => read_binary(reader, &layout)?,
        "binary_compressed" => read_compressed(reader, &layout)?,
        other => bail!("DATA is {other:?}; it must be ascii, binary or binary_compressed"),
    };
    layout.fields.retain(|field| field.name != PADDING);
    Ok(Cloud::new(layout, data)?)
}

struct Header {
    entries: HashMap<String, Vec<String>>,
    lines: usize,
}

impl Header {
    fn read(reader: impl BufRead) -> Result<Self> {
        let mut entries = HashMap::new();
        for (line, lines) in reader.take(MAX_HEADER_BYTES).split(b'\n').zip(1..) {
            let line = String::from_utf8_lossy(&line?).into_owned();
            let mut words = line.trim_start_matches('\u{feff}').split_whitespace();
            let Some(key) = words.next().map(str::to_uppercase) else { continue };
            let is_last = key == "DATA";
            entries.insert(key, words.map(String::from).collect());
            if is_last {
                return Ok(Self { entries, lines });
            }
        }
        Err(anyhow!("this is not a PCD file, or is cut short: its header has no DATA line"))
    }

    fn words(&self, key: &str) -> Result<&[String]> {
        Ok(self.entries.get(key).ok_or_else(|| anyhow!("the PCD header has no {key} line"))?)
    }

    fn number(&self, key: &str) -> Result<Option<u32>> {
        self.entries.get(key).map(|words| parse(key, &words.join(" "))).transpose()
    }

    fn layout(&self) -> Result<Layout> {
        let names = self.words("FIELDS")?;
        let sizes = self.words("SIZE")?;
        let types = self.words("TYPE")?;
        let ones = vec!["1".into(); names.len()];
        let counts = self.words("COUNT").unwrap_or(&ones);
        let lengths = [names.len(), sizes.len(), types.len(), counts.len()];
        if lengths != [names.len(); 4] {
            bail!(
                "FIELDS, SIZE, TYPE and COUNT must be equally long, but they have {lengths:?} \
                 entries; fix the header"
            );
        }
        let field = |index: usize| {
            let name = &names[index];
            let size = parse("SIZE", &sizes[index])? as usize;
            let letter = &types[index];
            let datatype = Datatype::ALL.into_iter().find(|&known| {
                known.size() == size && letter.eq_ignore_ascii_case(type_letter(known))
            });
            let datatype = datatype.ok_or_else(|| {
                anyhow!(
                    "field {name:?} has TYPE {letter} and SIZE {size}, which is not a numeric \
                     type"
                )
            })?;
            Ok((name.as_str(), datatype, parse("COUNT", &counts[index])?))
        };
        let mut fields = (0..names.len()).map(field).collect::<Result<Vec<_>>>()?;
        fields.retain(|&(name, _, count)| name != PADDING || count > 0);

        let points = self.number("POINTS")?;
        let height = self.number("HEIGHT")?.unwrap_or(1);
        let width = self
            .number("WIDTH")?
            .or(points)
            .context("the PCD header has neither WIDTH nor POINTS")?;
        let layout = Layout::packed(width, height, fields);
        match points {
            Some(points) if points as usize != layout.points() => Err(anyhow!(
                "POINTS is {points}, but WIDTH {width} x HEIGHT {height} is {}",
                layout.points()
            )),
            _ => Ok(layout),
        }
    }
}

fn parse(key: &str, word: &str) -> Result<u32> {
    word.parse()
        .map_err(|_| anyhow!("{key} has {word:?}, but it must be a whole number below 2^32"))
}

fn type_letter(datatype: Datatype) -> &'static str {
    match datatype {
        Datatype::Float32 | Datatype::Float64 => "F",
        Datatype::Int8 | Datatype::Int16 | Datatype::Int32 | Datatype::Int64 => "I",
        _ => "U",
    }
}

fn cut_short(found: usize, expected: usize, unit: &str) -> anyhow::Error {
    anyhow!(
        "the file is cut short: it has {found} of the {expected} {unit} that its header declares; \
         copy it again"
    )
}

/// Reads binary data. Trailing zeros are allowed, because PCL pads the file to a whole memory page.
fn read_binary(mut reader: impl Read, layout: &Layout) -> Result<Vec<u8>> {
    let expected = layout.points() * layout.point_step as usize;
    let data = read_up_to(&mut reader, expected)?;
    if data.len() < expected {
        return Err(cut_short(data.len(), expected, "bytes"));
    }
    if read_up_to(reader, 1 << 16)?.iter().any(|byte| !b"\0\r\n".contains(byte)) {
        bail!(
            "there is more data than the {} points that the header declares; fix the header",
            layout.points()
        );
    }
    Ok(data)
}

fn read_compressed(mut reader: impl Read, layout: &Layout) -> Result<Vec<u8>> {
    let sizes = read_up_to(&mut reader, 8)?;
    let &[packed, unpacked] = sizes.as_chunks().0 else {
        return Err(cut_short(sizes.len(), 8, "bytes of sizes"));
    };
    let [packed, unpacked] = [packed, unpacked].map(|bytes| u32::from_le_bytes(bytes) as usize);
    // Padding is not stored.
    let stored = || layout.fields.iter().filter(|field| field.name != PADDING);
    let expected = layout.points() * stored().map(Field::bytes).sum::<usize>();
    if unpacked != expected || unpacked > packed * MAX_COMPRESSION_RATIO {
        bail!(
            "the file is damaged: it says that {packed} compressed bytes unpack to {unpacked} \
             bytes, and its header needs {expected}; copy the file again"
        );
    }
    let compressed = read_up_to(reader, packed.min(MAX_BYTES))?;
    if compressed.len() < packed {
        return Err(cut_short(compressed.len(), packed, "compressed bytes"));
    }
    let columns =
        lzf::decompress(&compressed, expected).ok().filter(|columns| columns.len() == expected);
    // Some writers store the data uncompressed if compression does not make it smaller.
    let columns = if columns.is_none() && packed == expected { Some(compressed) } else { columns };
    let columns = columns.context("the compressed data is damaged; copy the file again")?;

    let mut data = vec![0; layout.points() * layout.point_step as usize];
    let mut rest = &columns[..];
    for field in stored() {
        for (record, value) in
            data.chunks_mut(layout.point_step as usize).zip(rest.chunks(field.bytes()))
        {
            record[field.offset as usize..][..value.len()].copy_from_slice(value);
        }
        rest = &rest[layout.points() * field.bytes()..];
    }
    Ok(data)
}

fn read_ascii(mut reader: impl BufRead, layout: &Layout, header_lines: usize) -> Result<Vec<u8>> {
    let values = || {
        layout
            .fields
            .iter()
            .flat_map(|field| std::iter::repeat_n(field, field.count.max(1) as usize))
    };
    let expected: usize = layout.fields.iter().map(|field| field.count.max(1) as usize).sum();
    let mut data = Vec::new();
    let mut line = Vec::new();
    let mut points = 0;
    for number in header_lines + 1.. {
        line.clear();
        if (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = String::from_utf8_lossy(&line);
        let words: Vec<_> = text.split_whitespace().collect();
        if words.is_empty() {
            continue;
        } else if words.len() != expected {
            bail!("line {number} has {} values, but the header declares {expected}", words.len());
        } else if points == layout.points() {
            bail!(
                "line {number} is past the {points} points that the header declares; fix the \
                 header"
            );
        }
        for (field, word) in values().zip(words) {
            let wrong = || {
                anyhow!(
                    "line {number}: {word:?} is not a value of field {:?} ({:?})",
                    field.name,
                    field.datatype
                )
            };
            push_value(&mut data, field.datatype, word).ok_or_else(wrong)?;
        }
        points += 1;
    }
    if points < layout.points() {
        Err(cut_short(points, layout.points(), "points"))
    } else {
        Ok(data)
    }
}

/// Parses `word` and appends its little-endian bytes. Returns `None` if it is not a valid value.
pub(super) fn push_value(data: &mut Vec<u8>, datatype: Datatype, word: &str) -> Option<()> {
    /// Also accepts `7.0`, which is how writers that store everything as floats print 7.
    fn integer<T: FromStr + TryFrom<i64>>(word: &str) -> Option<T> {
        let whole =
            || word.parse::<f64>().ok().filter(|value| value.fract() == 0.0 && value.abs() < 1e15);
        word.parse().ok().or_else(|| (whole()? as i64).try_into().ok())
    }
    /// Microsoft's C library writes NaN as `-nan(ind)`, `1.#QNAN` or `-1.#IND`, and infinity as
    /// `1.#INF`. All of these are read as NaN.
    fn float<T: FromStr>(word: &str) -> Option<T> {
        let unsigned = word.trim_start_matches(['-', '+']);
        let is_missing = ["nan(", "1.#QNAN", "1.#SNAN", "1.#IND", "1.#INF"]
            .iter()
            .any(|start| unsigned.starts_with(start));
        if is_missing { "nan" } else { word }.parse().ok()
    }
    match datatype {
        Datatype::Float32 => data.extend(float::<f32>(word)?.to_le_bytes()),
        Datatype::Float64 => data.extend(float::<f64>(word)?.to_le_bytes()),
        Datatype::Int8 => data.extend(integer::<i8>(word)?.to_le_bytes()),
        Datatype::Uint8 | Datatype::Bool => data.extend(integer::<u8>(word)?.to_le_bytes()),
        Datatype::Int16 => data.extend(integer::<i16>(word)?.to_le_bytes()),
        Datatype::Uint16 => data.extend(integer::<u16>(word)?.to_le_bytes()),
        Datatype::Int32 => data.extend(integer::<i32>(word)?.to_le_bytes()),
        Datatype::Uint32 => data.extend(integer::<u32>(word)?.to_le_bytes()),
        Datatype::Int64 => data.extend(integer::<i64>(word)?.to_le_bytes()),
        Datatype::Uint64 => data.extend(integer::<u64>(word)?.to_le_bytes()),
    }
    Some(())
}

const SIGNATURE: &str = "# Written by sparseg\n";

/// Whether the file holds sparseg's results: it starts with [`SIGNATURE`], or it has the fields
/// `class_id` and `probability`.
pub fn holds_results(path: &Path) -> bool {
    const HEADER_BYTES: usize = 4096;
    let Ok((file, _)) = open(path) else { return false };
    let start = read_up_to(file, HEADER_BYTES).unwrap_or_default();
    let header = String::from_utf8_lossy(&start);
    header.starts_with(SIGNATURE) || header.contains(" class_id probability")
}

/// Returns the contents of a binary `.pcd` file with the cloud's shape and fields, without padding.
pub fn pcd_file(cloud: &Cloud) -> Vec<u8> {
    let Layout { width, height, fields, is_bigendian, .. } = cloud.layout();
    let line = |word: fn(&Field) -> String| fields.iter().map(word).collect::<Vec<_>>().join(" ");
    let header = format!(
        "{SIGNATURE}VERSION 0.7\nFIELDS {}\nSIZE {}\nTYPE {}\nCOUNT {}\nWIDTH {width}\nHEIGHT \
         {height}\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {}\nDATA binary\n",
        line(|field| if field.name.is_empty() {
            PADDING.into()
        } else {
            field.name.replace(char::is_whitespace, "_")
        }),
        line(|field| field.datatype.size().to_string()),
        line(|field| type_letter(field.datatype).into()),
        line(|field| field.count.max(1).to_string()),
        cloud.len(),
    );
    let mut file = header.into_bytes();
    for record in cloud.records() {
        for field in fields {
            for value in
                record[field.offset as usize..][..field.bytes()].chunks(field.datatype.size())
            {
                if *is_bigendian { file.extend(value.iter().rev()) } else { file.extend(value) }
            }
        }
    }
    file
}
