//! Writes a site as a PCD, PLY, LAS or LAZ file.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::{Result, bail};
use nalgebra::Point3;

use super::SitePoint;
use crate::{
    model::{Class, ClassGroup},
    pipeline::ClassTable,
};

/// Beyond this distance from the origin, `f32` values are about 8 mm or more apart.
const SINGLE_PRECISION_REACH_M: f64 = 65_536.0;
const LAS_STEP_M: f64 = 0.001;
/// The LAS 1.4 point format that has a colour, and a whole byte for the class.
const LAS_POINT_FORMAT: u8 = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum SiteFormat {
    Pcd,
    Ply,
    Las,
    Laz,
}

impl SiteFormat {
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok(match extension.as_str() {
            "pcd" => Self::Pcd,
            "ply" => Self::Ply,
            "las" => Self::Las,
            "laz" => Self::Laz,
            _ => bail!(
                "{}: the map's file name must end in .pcd, .ply, .las or .laz",
                path.display()
            ),
        })
    }

    /// Returns an error if this format cannot store the position precisely enough.
    pub fn check_reach(self, place: &Point3<f64>) -> Result<()> {
        if self == Self::Pcd && is_far(place) {
            bail!(
                "the poses are {:.0} km from their origin, which is too far for the 32-bit floats \
                 of a .pcd file; write a .las, .laz or .ply file instead",
                place.coords.amax() / 1e3
            );
        }
        Ok(())
    }

    /// Writes the points to a file, and returns their number.
    pub fn write(
        self,
        path: &Path,
        points: impl Iterator<Item = SitePoint> + Clone,
        table: &ClassTable,
    ) -> Result<usize> {
        let (mut file, count) = (BufWriter::new(File::create(path)?), points.clone().count());
        match self {
            Self::Pcd => write_pcd(&mut file, points, count, table)?,
            Self::Ply => write_ply(&mut file, points, count, table)?,
            Self::Las | Self::Laz => file = write_las(file, points, self == Self::Laz, table)?,
        }
        file.flush()?;
        Ok(count)
    }
}

fn is_far(place: &Point3<f64>) -> bool {
    place.coords.amax() > SINGLE_PRECISION_REACH_M
}

fn write_pcd(
    file: &mut impl Write,
    points: impl Iterator<Item = SitePoint>,
    count: usize,
    table: &ClassTable,
) -> Result<()> {
    write!(
        file,
        "VERSION 0.7\nFIELDS x y z intensity rgb class_id\nSIZE 4 4 4 4 4 1\nTYPE F F F F F U\n\
         COUNT 1 1 1 1 1 1\nWIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\n\
         DATA binary\n"
    )?;
    for SitePoint { position, intensity, class } in points {
        let ([x, y, z], [red, green, blue]) =
            (position.cast::<f32>().into(), table.color_of(class));
        file.write_all([x, y, z, intensity].map(f32::to_le_bytes).as_flattened())?;
        file.write_all(&[blue, green, red, 0, table.published_ids[usize::from(class)]])?;
    }
    Ok(())
}

fn write_ply(
    file: &mut impl Write,
    points: impl Iterator<Item = SitePoint> + Clone,
    count: usize,
    table: &ClassTable,
) -> Result<()> {
    let needs_doubles = points.clone().any(|point| is_far(&point.position));
    let axis = if needs_doubles { "double" } else { "float" };
    write!(
        file,
        "ply\nformat binary_little_endian 1.0\nelement vertex {count}\nproperty {axis} x\n\
         property {axis} y\nproperty {axis} z\nproperty float intensity\nproperty uchar red\n\
         property uchar green\nproperty uchar blue\nproperty uchar class_id\nend_header\n"
    )?;
    for SitePoint { position, intensity, class } in points {
        for &metres in &position.coords {
            if needs_doubles {
                file.write_all(&metres.to_le_bytes())?;
            } else {
                file.write_all(&(metres as f32).to_le_bytes())?;
            }
        }
        file.write_all(&intensity.to_le_bytes())?;
        file.write_all(&table.color_of(class))?;
        file.write_all(&[table.published_ids[usize::from(class)]])?;
    }
    Ok(())
}

fn write_las(
    file: BufWriter<File>,
    points: impl Iterator<Item = SitePoint> + Clone,
    is_compressed: bool,
    table: &ClassTable,
) -> Result<BufWriter<File>> {
    let near = points.clone().next().map(|point| point.position).unwrap_or_default();
    let from = |metres: f64| las::Transform { scale: LAS_STEP_M, offset: metres.round() };
    let mut header = las::Builder::from((1, 4));
    header.point_format = las::point::Format::new(LAS_POINT_FORMAT)?;
    header.point_format.is_compressed = is_compressed;
    header.transforms = las::Vector { x: from(near.x), y: from(near.y), z: from(near.z) };
    header.generating_software = "sparseg".into();
    header.has_wkt_crs = true;

    // LAS expects intensities and colours to be scaled to 16 bits.
    let brightest = points.clone().map(|point| point.intensity).fold(f32::MIN_POSITIVE, f32::max);
    let codes = Vec::from_iter(table.classes.iter().map(asprs_code));
    let mut writer = las::Writer::new(file, header.into_header()?)?;
    for SitePoint { position, intensity, class } in points {
        let [red, green, blue] = table.color_of(class).map(|byte| u16::from_le_bytes([byte; 2]));
        let code = codes.get(usize::from(class)).copied().unwrap_or(UNCLASSIFIED);
        writer.write_point(las::Point {
            x: position.x,
            y: position.y,
            z: position.z,
            intensity: (intensity / brightest * f32::from(u16::MAX)) as u16,
            return_number: 1,
            number_of_returns: 1,
            classification: las::point::Classification::new(code)?,
            user_data: table.published_ids[usize::from(class)],
            color: Some(las::Color { red, green, blue }),
            gps_time: Some(0.0),
            ..las::Point::default()
        })?;
    }
    Ok(writer.into_inner()?)
}

const UNCLASSIFIED: u8 = 1;

/// Returns the standard LAS class code, as defined by the American Society for Photogrammetry and
/// Remote Sensing (ASPRS).
fn asprs_code(class: &Class) -> u8 {
    const GROUND: u8 = 2;
    const HIGH_VEGETATION: u8 = 5;
    const BUILDING: u8 = 6;
    const ROAD_SURFACE: u8 = 11;
    if class.is_among(&["road", "parking", "lane-marking", "driveable-surface"]) {
        ROAD_SURFACE
    } else if class.group() == ClassGroup::Ground {
        GROUND
    } else if class.is_among(&["vegetation", "trunk"]) {
        HIGH_VEGETATION
    } else if class.is_among(&["building", "wall", "manmade"]) {
        BUILDING
    } else {
        UNCLASSIFIED
    }
}
