//! A point cloud in the form of ROS's `PointCloud2`: raw bytes, and a description of their fields.

mod field;
mod outputs;
mod stamped;
mod times;

use std::{slice::ChunksExact, sync::Arc};

pub(crate) use field::{Column, PositionReader};
pub use field::{Datatype, Field};
pub(crate) use stamped::tf_name;
pub use stamped::{Header, StampedCloud, Time};
pub(crate) use times::PointTimes;

/// The maximum number of points in one cloud.
pub const MAX_POINTS: usize = 8_000_000;
/// The maximum size of one cloud, in bytes.
pub const MAX_BYTES: usize = 512 << 20;
/// The maximum number of fields in one point.
pub const MAX_FIELDS: usize = 1024;
/// The class of a point that has no label.
pub const UNLABELLED: u8 = 255;

/// Why a cloud was refused. The text gives the numbers that disagree, or the limit.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// How a cloud's points are stored in its bytes. The members are the same as in `PointCloud2`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    /// The number of points in a row.
    pub width: u32,
    /// The number of rows, which is 1 for an unorganised cloud.
    pub height: u32,
    /// The fields of a point, in any order and at any alignment.
    pub fields: Vec<Field>,
    /// Bytes from one point to the next.
    pub point_step: u32,
    /// Bytes from one row to the next. A wrong value is ignored if the rows have no padding.
    pub row_step: u32,
    /// The byte order of every field.
    pub is_bigendian: bool,
}

impl Layout {
    /// Creates a layout of little-endian fields with no padding between them.
    pub(crate) fn packed<'a>(
        width: u32,
        height: u32,
        fields: impl IntoIterator<Item = (&'a str, Datatype, u32)>,
    ) -> Self {
        let mut point_step = 0u32;
        let place = |(name, datatype, count): (&str, Datatype, u32)| {
            // Some files name their axes in capitals.
            let name =
                if ["X", "Y", "Z"].contains(&name) { name.to_lowercase() } else { name.into() };
            let field = Field { name, offset: point_step, datatype, count };
            point_step = point_step.saturating_add(field.bytes().try_into().unwrap_or(u32::MAX));
            field
        };
        let fields = fields.into_iter().map(place).collect();
        Self {
            width,
            height,
            fields,
            point_step,
            row_step: width.saturating_mul(point_step),
            is_bigendian: false,
        }
    }

    pub(crate) fn points(&self) -> usize {
        self.width as usize * self.height as usize
    }

    /// Runs all the checks that do not need the data.
    pub(crate) fn check(&self) -> Result<(), Error> {
        check_limit(self.points(), MAX_POINTS, "points")?;
        check_limit(self.points() * self.point_step as usize, MAX_BYTES, "bytes")?;
        check_limit(self.fields.len(), MAX_FIELDS, "fields")?;
        if self.points() == 0 {
            return Ok(());
        }
        let end = |field: &Field| field.offset as usize + field.bytes();
        if let Some(field) = self.fields.iter().find(|field| end(field) > self.point_step as usize)
        {
            let name = &field.name;
            let end = end(field);
            let step = self.point_step;
            return Err(Error(format!(
                "field {name:?} ends at byte {end}, but point_step is {step}; fix the program that \
                 made the cloud"
            )));
        }
        for axis in ["x", "y", "z"] {
            let count = self.fields.iter().filter(|field| field.name == axis).count();
            if count != 1 {
                return Err(Error(format!(
                    "a cloud needs exactly one field named {axis:?}, and this has {count}; its \
                     fields are {:?}",
                    self.names()
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.fields.iter().map(|field| field.name.as_str()).collect()
    }

    pub(crate) fn position_reader(&self) -> PositionReader {
        // Only an empty cloud may lack x, y or z.
        PositionReader::new(["x", "y", "z"].map(|axis| self.column(axis).unwrap_or(Column::UNUSED)))
    }

    pub(crate) fn column(&self, name: &str) -> Option<Column> {
        let field = self.fields.iter().find(|field| field.name == name)?;
        Some(Column {
            offset: field.offset as usize,
            datatype: field.datatype,
            is_bigendian: self.is_bigendian,
        })
    }

    /// Finds the field `name`, even if a point cloud editor has changed its letter case or added
    /// CloudCompare's prefix `scalar_`.
    pub(crate) fn edited_column(&self, name: &str) -> Option<Column> {
        let is_edited =
            |field: &&Field| field.name.trim_start_matches("scalar_").eq_ignore_ascii_case(name);
        self.column(name).or_else(|| self.column(&self.fields.iter().find(is_edited)?.name))
    }
}

/// Whether a point is a real return. Drivers mark a missing return with NaN, infinity or all zeros.
pub(crate) fn is_return(position: [f32; 3]) -> bool {
    position != [0.0; 3] && position.iter().all(|axis| axis.is_finite())
}

pub(crate) fn check_limit(found: usize, limit: usize, unit: &str) -> Result<(), Error> {
    if found > limit {
        return Err(Error(format!(
            "{found} {unit} are past the limit of {limit} {unit} for one cloud; split it or \
             downsample it"
        )));
    }
    Ok(())
}

/// A cloud whose layout and data agree, and whose rows have no padding. Clones share the data.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cloud {
    layout: Layout,
    data: Arc<Vec<u8>>,
}

impl Cloud {
    /// Creates a cloud. Fails unless `data` matches `layout`, the cloud is within the size limits,
    /// and it has the fields x, y and z.
    pub fn new(mut layout: Layout, mut data: Vec<u8>) -> Result<Self, Error> {
        check_limit(data.len(), MAX_BYTES, "bytes")?;
        layout.check()?;
        let Layout { width, height, point_step, row_step, .. } = layout;
        let rows = height as usize;
        let row_bytes = width as usize * point_step as usize;
        let padded = row_step as usize;
        if data.len() != rows * row_bytes {
            if padded < row_bytes || data.len() != rows * padded {
                return Err(Error(format!(
                    "the data has {} bytes, but height {height} x width {width} x point_step \
                     {point_step} is {} (row_step is {row_step}); fix the program that made the \
                     cloud",
                    data.len(),
                    rows * row_bytes,
                )));
            }
            (1..rows).for_each(|row| {
                data.copy_within(row * padded..row * padded + row_bytes, row * row_bytes)
            });
            data.truncate(rows * row_bytes);
        }
        layout.row_step = width.saturating_mul(point_step);
        Ok(Self { layout, data: data.into() })
    }

    /// Creates an unorganised cloud with the fields x, y, z and intensity.
    pub fn from_xyzi(points: &[[f32; 4]]) -> Result<Self, Error> {
        check_limit(points.len(), MAX_POINTS, "points")?;
        let fields = ["x", "y", "z", "intensity"].map(|name| (name, Datatype::Float32, 1));
        let layout = Layout {
            is_bigendian: cfg!(target_endian = "big"),
            ..Layout::packed(points.len() as u32, 1, fields)
        };
        Self::new(layout, bytemuck::cast_slice(points).to_vec())
    }

    /// How the points are stored in [`data`](Self::data).
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The raw bytes of the points.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// The number of points, missing returns included.
    pub fn len(&self) -> usize {
        self.layout.points()
    }

    /// Whether the cloud has no points.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each point's x, y and z.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = [f32; 3]> {
        let read = self.layout.position_reader();
        self.records().map(move |record| read.position(record))
    }

    /// Each point's value of the field `name`, or `None` if there is no such field. If the field
    /// has several values, this gives the first.
    pub fn values(&self, name: &str) -> Option<impl ExactSizeIterator<Item = f32>> {
        let column = self.layout.column(name)?;
        Some(self.records().map(move |record| column.read(record)))
    }

    pub(crate) fn records(&self) -> ChunksExact<'_, u8> {
        self.data.chunks_exact(self.layout.point_step.max(1) as usize)
    }
}
