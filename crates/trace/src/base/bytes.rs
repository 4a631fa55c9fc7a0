//! Reading numbers and strings out of untrusted bytes. Every read can fail, and none can panic.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endian {
    #[default]
    Little,
    Big,
}

#[inline]
pub fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    if let Some(found) = at.checked_add(N).and_then(|end| bytes.get(at..end)) {
        return found.try_into().ok();
    }
    // Without this a decoder's last step seems unlikely to be reached, and is compiled as if it were rare.
    std::hint::cold_path();
    None
}

macro_rules! integers {
    ($($type:ident: $read:ident $write:ident),*) => {$(
        /// Little-endian.
        #[inline]
        pub fn $read(bytes: &[u8], at: usize) -> Option<$type> {
            array(bytes, at).map($type::from_le_bytes)
        }

        impl Endian {
            #[inline]
            pub fn $read(self, bytes: &[u8], at: usize) -> Option<$type> {
                $read(bytes, at).map(|value| if self == Endian::Big { value.swap_bytes() } else { value })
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
    /// An unsigned number of 1, 2, 4 or 8 bytes.
    #[inline]
    pub fn sized_at(self, bytes: &[u8], at: usize, size: usize) -> Option<u64> {
        match size {
            4 => self.u32_at(bytes, at).map(u64::from),
            8 => self.u64_at(bytes, at),
            2 => self.u16_at(bytes, at).map(u64::from),
            1 => bytes.get(at).copied().map(u64::from),
            _ => None,
        }
    }
}

/// Overwrites bytes that the caller knows to exist.
pub fn patch(bytes: &mut [u8], at: usize, value: &[u8]) {
    bytes[at..at + value.len()].copy_from_slice(value);
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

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

    /// Up to the next NUL, which is consumed.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let string = self.take(memchr::memchr(0, self.rest)?)?;
        self.u8();
        Some(string)
    }

    /// Bytes behind a 32-bit length.
    pub fn sized32(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    /// Bytes behind a 64-bit length.
    pub fn sized64(&mut self) -> Option<&'a [u8]> {
        let length = self.u64()?;
        self.take(usize::try_from(length).ok()?)
    }
}

/// Takes a base-128 number off the front.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some(u64::from(*byte));
    }
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate().take(10) {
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

/// With an ellipsis in place of all beyond `most` bytes.
pub fn text_up_to(bytes: &[u8], most: usize) -> String {
    let mut text = text(&bytes[..bytes.len().min(most + 4)]);
    if text.len() > most {
        text.truncate(text.floor_char_boundary(most));
        text.push('…');
    }
    text
}

/// Small steps either way become small numbers.
#[inline]
pub fn zigzag(step: u64) -> u64 {
    step << 1 ^ (step as i64 >> 63) as u64
}

#[inline]
pub fn unzigzag(number: u64) -> u64 {
    number >> 1 ^ (number & 1).wrapping_neg()
}
