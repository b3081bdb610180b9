//! A serde deserializer for little-endian values with no padding, as used by ROS 1 and MCAP.

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error as _, SeqAccess, Visitor, value::Error},
    forward_to_deserialize_any,
};

/// The bytes that are still to be read.
pub struct Packed<'a>(pub &'a [u8]);

impl<'a> Packed<'a> {
    /// Reads a number, a tuple, a struct, a string, a byte array or a list. The last three start
    /// with their length as a `u32`.
    pub fn read<T: Deserialize<'a>>(&mut self) -> Result<T, Error> {
        T::deserialize(self)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Error> {
        self.0.split_off(..length).ok_or_else(|| Error::custom("unexpected end of input"))
    }

    fn counted_bytes(&mut self) -> Result<&'a [u8], Error> {
        let length = self.read::<u32>()?;
        self.take(length as usize)
    }
}

macro_rules! deserialize_numbers {
    ($($deserialize:ident, $visit:ident, $kind:ty;)*) => {$(
        fn $deserialize<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            let bytes = self.take(size_of::<$kind>())?.try_into().map_err(Error::custom)?;
            visitor.$visit(<$kind>::from_le_bytes(bytes))
        }
    )*};
}

impl<'a> Deserializer<'a> for &mut Packed<'a> {
    type Error = Error;

    deserialize_numbers! {
        deserialize_u8, visit_u8, u8;
        deserialize_u16, visit_u16, u16;
        deserialize_u32, visit_u32, u32;
        deserialize_u64, visit_u64, u64;
        deserialize_i32, visit_i32, i32;
        deserialize_f32, visit_f32, f32;
        deserialize_f64, visit_f64, f64;
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_bytes(self.counted_bytes()?)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(String::from_utf8_lossy(self.counted_bytes()?).trim_end_matches('\0'))
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let count = self.read::<u32>()?;
        self.deserialize_tuple(count as usize, visitor)
    }

    fn deserialize_tuple<V: Visitor<'a>>(
        self,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(Items { source: self, count })
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_any<V: Visitor<'a>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("this type of value is not supported"))
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i64 char str byte_buf option unit unit_struct newtype_struct tuple_struct map
        enum identifier ignored_any
    }
}

struct Items<'s, 'a> {
    source: &'s mut Packed<'a>,
    count: usize,
}

impl<'a> SeqAccess<'a> for Items<'_, 'a> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        let Some(rest) = self.count.checked_sub(1) else { return Ok(None) };
        self.count = rest;
        seed.deserialize(&mut *self.source).map(Some)
    }
}
