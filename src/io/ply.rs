//! Reads the vertices of an ASCII or binary PLY file.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ply_rs_bw::{
    parser::{Parser, Reader},
    ply::{
        ElementDef, Encoding, Header, Property, PropertyAccess, PropertyAccessResult, PropertyDef,
        PropertyType, ScalarType,
    },
};

use super::{open, pcd::push_value};
use crate::cloud::{Cloud, Datatype, Layout, MAX_POINTS, check_limit};

const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_LINE_BYTES: u64 = 1 << 20;

/// The scalar properties of one element, packed and little-endian. Lists, such as the corners of a
/// face, are skipped.
struct Record(Vec<u8>);

impl PropertyAccess for Record {
    fn new() -> Self {
        Self(Vec::new())
    }

    fn set_property(&mut self, _: &str, property: Property) -> PropertyAccessResult {
        match property {
            Property::Char(value) => self.0.extend(value.to_le_bytes()),
            Property::UChar(value) => self.0.push(value),
            Property::Short(value) => self.0.extend(value.to_le_bytes()),
            Property::UShort(value) => self.0.extend(value.to_le_bytes()),
            Property::Int(value) => self.0.extend(value.to_le_bytes()),
            Property::UInt(value) => self.0.extend(value.to_le_bytes()),
            Property::Float(value) => self.0.extend(value.to_le_bytes()),
            Property::Double(value) => self.0.extend(value.to_le_bytes()),
            _ => return PropertyAccessResult::Ignored,
        }
        PropertyAccessResult::Set
    }
}

pub fn read(path: &Path) -> Result<Cloud> {
    let mut file = BufReader::new(open(path)?.0);
    let header = read_header(&mut file)?;
    for element in header.elements.values().filter(|element| !element.properties.is_empty()) {
        check_limit(element.count, MAX_POINTS, "points")?;
        let layout = (element.name == "vertex").then(|| layout_of(element));
        layout.iter().try_for_each(Layout::check)?;
        let mut data = Vec::new();
        for number in 1..=element.count {
            let record = read_record(&mut file, header.encoding, element).map_err(|why| {
                anyhow!(
                    "{} {number} of {} is missing or damaged ({why}); copy the file again",
                    element.name,
                    element.count
                )
            })?;
            if layout.is_some() {
                data.extend(record.0);
            }
        }
        if let Some(layout) = layout {
            return Ok(Cloud::new(layout, data)?);
        }
    }
    Err(anyhow!("the PLY file has no element `vertex`"))
}

/// Reads the header. Its comments are skipped, because they may be in any text encoding.
fn read_header(file: impl BufRead) -> Result<Header> {
    let mut text = String::new();
    for line in file.take(MAX_HEADER_BYTES).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_start_matches('\u{feff}').trim().to_owned();
        let line = if line.eq_ignore_ascii_case("ply") { "ply".into() } else { line };
        if line.is_empty() || line.starts_with("comment") || line.starts_with("obj_info") {
            continue;
        } else if Parser::<Record>::new().read_header_line(&line).is_err() {
            bail!(
                "its header has the line {:?}, which is not valid PLY; export the file again",
                line.chars().take(60).collect::<String>()
            );
        }
        text += &format!("{line}\n");
        if line == "end_header" {
            break;
        }
    }
    Parser::<Record>::new().read_header(&mut Reader::new(text.as_bytes())).map_err(|_| {
        anyhow!(
            "its header must have the lines ply, format, element, property and end_header, in that \
             order; export the file again"
        )
    })
}

fn read_ascii_record(file: &mut impl BufRead, element: &ElementDef) -> Result<Record> {
    let mut line = String::new();
    while line.trim().is_empty() && file.take(MAX_LINE_BYTES).read_line(&mut line)? > 0 {}
    let (mut words, mut record) = (line.split_whitespace(), Record::new());
    for PropertyDef { name, data_type } in element.properties.values() {
        let word = words.next().with_context(|| format!("it has no value for {name:?}"))?;
        let wrong = || format!("{word:?} is not a value of {name:?}");
        match data_type {
            PropertyType::Scalar(scalar) => {
                push_value(&mut record.0, datatype_of(scalar), word).with_context(wrong)?
            }
            PropertyType::List(..) => {
                words.by_ref().take(word.parse().ok().with_context(wrong)?).for_each(drop)
            }
        }
    }
    ensure!(words.next().is_none(), "it has more values than the header declares");
    Ok(record)
}

fn read_record(
    file: &mut impl BufRead,
    encoding: Encoding,
    element: &ElementDef,
) -> Result<Record> {
    let parser = Parser::new();
    let record = match encoding {
        Encoding::BinaryLittleEndian => parser.read_little_endian_element(file, element),
        Encoding::BinaryBigEndian => parser.read_big_endian_element(file, element),
        Encoding::Ascii => return read_ascii_record(file, element),
    };
    record.map_err(|_| anyhow!("the file ends too early"))
}

fn layout_of(vertex: &ElementDef) -> Layout {
    let fields = vertex.properties.values().filter_map(|property| {
        let PropertyType::Scalar(scalar) = &property.data_type else { return None };
        Some((property.name.as_str(), datatype_of(scalar), 1))
    });
    Layout::packed(vertex.count as u32, 1, fields)
}

fn datatype_of(scalar: &ScalarType) -> Datatype {
    match scalar {
        ScalarType::Char => Datatype::Int8,
        ScalarType::UChar => Datatype::Uint8,
        ScalarType::Short => Datatype::Int16,
        ScalarType::UShort => Datatype::Uint16,
        ScalarType::Int => Datatype::Int32,
        ScalarType::UInt => Datatype::Uint32,
        ScalarType::Float => Datatype::Float32,
        ScalarType::Double => Datatype::Float64,
    }
}
