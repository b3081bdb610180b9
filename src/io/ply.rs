//! The vertices of a PLY file, ASCII or binary.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Result, anyhow};
use ply_rs_bw::{
    parser::{Parser, Reader},
    ply::{
        ElementDef, Encoding, Property, PropertyAccess, PropertyAccessResult, PropertyType,
        ScalarType,
    },
};

use super::open;
use crate::cloud::{Cloud, Datatype, Layout, MAX_POINTS, check_limit};

const LONGEST_HEADER: u64 = 1 << 20;
const LONGEST_LINE: u64 = 1 << 20;

/// An element's scalars, packed and little-endian. Lists, such as a face's corners, are left out.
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
    if file.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
        file.consume('\u{feff}'.len_utf8());
    }
    let header = Parser::<Record>::new()
        .read_header(&mut Reader::new((&mut file).take(LONGEST_HEADER)))
        .map_err(|why| anyhow!("this is not a whole PLY header ({why}); export the file again"))?;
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
            data.extend(layout.as_ref().map_or(&[][..], |_| &record.0));
        }
        if let Some(layout) = layout {
            return Ok(Cloud::new(layout, data)?);
        }
    }
    Err(anyhow!("the PLY file has no element `vertex`"))
}

fn read_record(
    file: &mut impl BufRead,
    encoding: Encoding,
    element: &ElementDef,
) -> Result<Record> {
    let parser = Parser::new();
    Ok(match encoding {
        Encoding::BinaryLittleEndian => parser.read_little_endian_element(file, element)?,
        Encoding::BinaryBigEndian => parser.read_big_endian_element(file, element)?,
        Encoding::Ascii => {
            let mut line = String::new();
            while line.trim().is_empty() && file.take(LONGEST_LINE).read_line(&mut line)? > 0 {}
            parser.read_ascii_element(line.trim(), element)?
        }
    })
}

fn layout_of(vertex: &ElementDef) -> Layout {
    let fields = vertex.properties.values().filter_map(|property| {
        let PropertyType::Scalar(scalar) = &property.data_type else { return None };
        let datatype = match scalar {
            ScalarType::Char => Datatype::Int8,
            ScalarType::UChar => Datatype::Uint8,
            ScalarType::Short => Datatype::Int16,
            ScalarType::UShort => Datatype::Uint16,
            ScalarType::Int => Datatype::Int32,
            ScalarType::UInt => Datatype::Uint32,
            ScalarType::Float => Datatype::Float32,
            ScalarType::Double => Datatype::Float64,
        };
        Some((property.name.as_str(), datatype, 1))
    });
    Layout::packed(vertex.count as u32, 1, fields)
}
