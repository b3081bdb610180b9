//! Values in bytes: as ROS 2's CDR has them, or packed and little-endian as in ROS 1 and MCAP.

use super::Failure;

const CDR_BIG_ENDIAN: [u8; 2] = [0, 0];
const CDR_LITTLE_ENDIAN: [u8; 2] = [0, 1];

pub struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
    is_bigendian: bool,
    pub is_packed: bool,
}

impl<'a> Reader<'a> {
    /// `encoding` is as a bag names it.
    pub fn new(encoding: &str, message: &'a [u8]) -> Result<Self, Failure> {
        let (bytes, is_bigendian) = match (encoding, message) {
            ("ros1", _) => return Ok(Self::packed(message)),
            ("cdr", [a, b, _, _, rest @ ..])
                if [CDR_BIG_ENDIAN, CDR_LITTLE_ENDIAN].contains(&[*a, *b]) =>
            {
                (rest, [*a, *b] == CDR_BIG_ENDIAN)
            }
            ("cdr", _) => Err("the message does not begin as plain CDR does")?,
            _ => {
                Err(format!("the message is encoded as {encoding:?}; only cdr and ros1 are read"))?
            }
        };
        Ok(Self { bytes, position: 0, is_bigendian, is_packed: false })
    }

    pub fn packed(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0, is_bigendian: false, is_packed: true }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.position..).unwrap_or_default()
    }

    pub fn u16(&mut self) -> Result<u16, Failure> {
        self.number().map(u16::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Failure> {
        self.number().map(u64::from_le_bytes)
    }

    pub fn u8(&mut self) -> Result<u8, Failure> {
        self.number().map(u8::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Failure> {
        self.number().map(u32::from_le_bytes)
    }

    pub fn f64s<const N: usize>(&mut self) -> Result<[f64; N], Failure> {
        let mut values = [0.0; N];
        values
            .iter_mut()
            .try_for_each(|value| self.number().map(|bytes| *value = f64::from_le_bytes(bytes)))?;
        Ok(values)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Failure> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    pub fn string(&mut self) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(self.bytes()?).trim_end_matches('\0').into())
    }

    /// It grows with the items that are there, whatever number is claimed.
    pub fn sequence<T>(
        &mut self,
        most: usize,
        item: fn(&mut Self) -> Result<T, Failure>,
    ) -> Result<Vec<T>, Failure> {
        let count = self.u32()? as usize;
        if count > most {
            Err(format!("a list in the message has {count} items, past the limit of {most}"))?;
        }
        (0..count).map(|_| item(self)).collect()
    }

    /// In little-endian order.
    fn number<const SIZE: usize>(&mut self) -> Result<[u8; SIZE], Failure> {
        if !self.is_packed {
            self.position = self.position.next_multiple_of(SIZE);
        }
        let mut bytes: [u8; SIZE] = self.take(SIZE)?.try_into()?;
        if self.is_bigendian {
            bytes.reverse();
        }
        Ok(bytes)
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Failure> {
        let (end, size) = (self.position + length, self.bytes.len());
        let taken = self.bytes.get(self.position..end);
        self.position = end;
        Ok(taken.ok_or_else(|| format!("the message needs {end} bytes or more, and has {size}"))?)
    }
}
