//! The fields of a point, and how to read their values.

use super::Error;

/// The type of a field. Casting it to `u8` gives the `datatype` number of a `PointField`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Datatype {
    Int8 = 1,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Float32,
    Float64,
    Int64,
    Uint64,
    Bool,
}

impl Datatype {
    pub(crate) const ALL: [Self; 11] = {
        use Datatype::*;
        [Int8, Uint8, Int16, Uint16, Int32, Uint32, Float32, Float64, Int64, Uint64, Bool]
    };

    /// The size of one value, in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Int8 | Self::Uint8 | Self::Bool => 1,
            Self::Int16 | Self::Uint16 => 2,
            Self::Int32 | Self::Uint32 | Self::Float32 => 4,
            Self::Int64 | Self::Uint64 | Self::Float64 => 8,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }
}

impl TryFrom<u8> for Datatype {
    type Error = Error;

    fn try_from(number: u8) -> Result<Self, Error> {
        let known = Self::ALL.into_iter().find(|&datatype| datatype as u8 == number);
        known.ok_or_else(|| {
            Error(format!(
                "a field has datatype {number}, which is not one of PointField's numeric types; \
                 fix the program that made the cloud"
            ))
        })
    }
}

/// A named value of each point: a `PointField`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    /// The field's name, such as `x` or `intensity`.
    pub name: String,
    /// The offset from the start of the point, in bytes.
    pub offset: u32,
    /// The type of each value.
    pub datatype: Datatype,
    /// The number of values in the field. Some drivers write 0, which is read as 1.
    pub count: u32,
}

impl Field {
    pub(crate) fn bytes(&self) -> usize {
        self.datatype.size() * self.count.max(1) as usize
    }
}

/// Reads one field of any type, alignment and byte order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Column {
    pub offset: usize,
    pub datatype: Datatype,
    pub is_bigendian: bool,
}

impl Column {
    pub const UNUSED: Self = Self { offset: 0, datatype: Datatype::Uint8, is_bigendian: false };

    #[inline(always)]
    pub fn read(self, record: &[u8]) -> f32 {
        match self.datatype {
            Datatype::Float32 => f32::from_le_bytes(self.bytes(record)),
            _ => self.read_f64(record) as f32,
        }
    }

    /// Reads the value as an `f64`, which is exact for every integer of up to 32 bits.
    #[inline(always)]
    pub fn read_f64(self, record: &[u8]) -> f64 {
        match self.datatype {
            Datatype::Float32 => f32::from_le_bytes(self.bytes(record)).into(),
            Datatype::Float64 => f64::from_le_bytes(self.bytes(record)),
            Datatype::Int8 => i8::from_le_bytes(self.bytes(record)).into(),
            Datatype::Uint8 | Datatype::Bool => u8::from_le_bytes(self.bytes(record)).into(),
            Datatype::Int16 => i16::from_le_bytes(self.bytes(record)).into(),
            Datatype::Uint16 => u16::from_le_bytes(self.bytes(record)).into(),
            Datatype::Int32 => i32::from_le_bytes(self.bytes(record)).into(),
            Datatype::Uint32 => u32::from_le_bytes(self.bytes(record)).into(),
            Datatype::Int64 => i64::from_le_bytes(self.bytes(record)) as f64,
            Datatype::Uint64 => u64::from_le_bytes(self.bytes(record)) as f64,
        }
    }

    /// Returns the value's bytes in little-endian order.
    #[inline(always)]
    fn bytes<const SIZE: usize>(self, record: &[u8]) -> [u8; SIZE] {
        let mut bytes = [0; SIZE];
        bytes.copy_from_slice(&record[self.offset..][..SIZE]);
        if self.is_bigendian {
            bytes.reverse();
        }
        bytes
    }
}

#[derive(Clone, Copy)]
pub(crate) struct PositionReader {
    axes: [Column; 3],
    /// Whether a point starts with x, y and z as little-endian `f32`. Nearly every driver uses this
    /// layout, so it has a fast path.
    is_usual: bool,
}

impl PositionReader {
    pub fn new(axes: [Column; 3]) -> Self {
        let usual = [0, 4, 8].map(|offset| Column {
            offset,
            datatype: Datatype::Float32,
            is_bigendian: false,
        });
        Self { axes, is_usual: axes == usual }
    }

    #[inline(always)]
    pub fn position(&self, record: &[u8]) -> [f32; 3] {
        match record.as_chunks().0 {
            &[x, y, z, ..] if self.is_usual => [x, y, z].map(f32::from_le_bytes),
            _ => self.axes.map(|axis| axis.read(record)),
        }
    }
}
