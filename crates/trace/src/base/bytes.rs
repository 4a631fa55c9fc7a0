//! Reading numbers and strings out of untrusted bytes, and writing them. Every read can fail, and none can panic.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endian {
    #[default]
    Little,
    Big,
}

/// The `N` bytes at `offset`.
#[inline]
pub fn array<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    if let Some(found) = offset.checked_add(N).and_then(|end| bytes.get(offset..end)) {
        return found.try_into().ok();
    }
    // Without this hint the compiler takes a decoder's last read for unlikely to be reached, and optimises it as cold.
    std::hint::cold_path();
    None
}

/// For each integer type, defines a little-endian read, a read and a write in either byte order, and a cursor's read.
macro_rules! integers {
    ($($type:ident: $read:ident $write:ident),*) => {$(
        /// Reads a little-endian number.
        #[inline]
        pub fn $read(bytes: &[u8], offset: usize) -> Option<$type> {
            array(bytes, offset).map($type::from_le_bytes)
        }

        impl Endian {
            #[inline]
            pub fn $read(self, bytes: &[u8], offset: usize) -> Option<$type> {
                $read(bytes, offset).map(|value| if self == Endian::Big { value.swap_bytes() } else { value })
            }

            pub fn $write(self, out: &mut Vec<u8>, value: $type) {
                out.extend(if self == Endian::Big { value.to_be_bytes() } else { value.to_le_bytes() });
            }
        }

        impl Cursor<'_> {
            pub fn $type(&mut self) -> Option<$type> {
                self.endian.$read(self.take(size_of::<$type>())?, 0)
            }
        }
    )*};
}

integers!(u16: u16_at put_u16, u32: u32_at put_u32, u64: u64_at put_u64);

impl Endian {
    /// Reads an unsigned number of `size` bytes, which must be 1, 2, 4 or 8.
    #[inline]
    pub fn sized_at(self, bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
        match size {
            4 => self.u32_at(bytes, offset).map(u64::from),
            8 => self.u64_at(bytes, offset),
            2 => self.u16_at(bytes, offset).map(u64::from),
            1 => bytes.get(offset).copied().map(u64::from),
            _ => None,
        }
    }
}

/// Overwrites the bytes at `offset`. Panics unless they all exist.
pub fn patch(bytes: &mut [u8], offset: usize, value: &[u8]) {
    bytes[offset..offset + value.len()].copy_from_slice(value);
}

/// The bytes before the first NUL, or all bytes if there is none.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// Decodes UTF-8, replacing what is invalid.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Reads values one after another from the front of a slice.
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    pub endian: Endian,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Cursor { rest: bytes, endian }
    }

    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    /// Takes a NUL-terminated string. The NUL is consumed, but not returned.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let string = self.take(memchr::memchr(0, self.rest)?)?;
        self.u8();
        Some(string)
    }

    /// Takes a 32-bit length and then that many bytes.
    pub fn sized32(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    /// Takes a 64-bit length and then that many bytes.
    pub fn sized64(&mut self) -> Option<&'a [u8]> {
        let length = self.u64()?;
        self.take(usize::try_from(length).ok()?)
    }
}

/// The length of the varint of `u64::MAX`.
const MAX_VARINT_BYTES: usize = 10;

/// Takes a varint (a base-128 number, as in protobuf) off the front of `bytes`.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some(u64::from(*byte));
    }
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate().take(MAX_VARINT_BYTES) {
        value |= u64::from(byte & 0x7F) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Some(value);
        }
    }
    None
}

pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Like [`text`], but an ellipsis replaces everything past `max_bytes`.
pub fn text_up_to(bytes: &[u8], max_bytes: usize) -> String {
    // One character more is decoded, to learn whether anything follows the limit.
    const MAX_CHAR_BYTES: usize = 4;
    let mut text = text(&bytes[..bytes.len().min(max_bytes + MAX_CHAR_BYTES)]);
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes));
        text.push('…');
    }
    text
}

/// Zigzag-encodes a wrapping difference, so that a small one of either sign becomes a small number.
#[inline]
pub fn zigzag(delta: u64) -> u64 {
    delta << 1 ^ (delta as i64 >> 63) as u64
}

#[inline]
pub fn unzigzag(number: u64) -> u64 {
    number >> 1 ^ (number & 1).wrapping_neg()
}
