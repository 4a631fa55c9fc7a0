//! Where a field lies in a tracepoint's binary payload, according to the tracepoint's *format description*: the text
//! of its `format` file in tracefs, which perf.data and trace.dat embed.

use std::marker::PhantomData;

use crate::base::bytes::Endian;

#[derive(Clone, Copy, Debug)]
pub struct FieldLayout {
    /// Bytes from the start of the payload.
    pub offset: usize,
    pub size: usize,
    pub(super) storage: Storage,
    /// The field holds an address, and the payload lacks the data at that address.
    pub(super) is_pointer: bool,
}

/// Where the data of an array or a string is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    /// In the field itself.
    Inline,
    /// `__data_loc`: the field holds a length, and an offset from the start of the payload.
    DataLoc,
    /// `__rel_loc`: the field holds a length, and an offset from the end of the field.
    RelLoc,
}

/// The offset of a field's low bytes, so that a `Number` can be read from it however wide the field is.
#[derive(Clone, Copy, Debug)]
pub(super) struct LowBytes<Number> {
    pub offset: u32,
    number: PhantomData<Number>,
}

/// Finds the field called `name` in a format description.
pub fn field(description: &str, name: &str) -> Option<FieldLayout> {
    // An empty name stands for a value that only other formats have.
    if name.is_empty() {
        return None;
    }
    description.lines().find_map(|line| {
        let (declaration, _) = line.trim_start().strip_prefix("field")?.split_once(';')?;
        let declared = declaration.rsplit([' ', ':']).next()?.split('[').next()?;
        // An array's length can be an expression with spaces in it.
        let is_match = declared == name || declaration.contains(&format!(" {name}["));
        if is_match { FieldLayout::parse(line) } else { None }
    })
}

impl FieldLayout {
    /// Parses a line such as `field:char comm[16]; offset:8; size:16; signed:0;`.
    pub(super) fn parse(line: &str) -> Option<FieldLayout> {
        let (declaration, rest) = line.split_once(';')?;
        let number = |key: &str| {
            let (_, after_key) = rest.split_once(key)?;
            after_key.split(';').next()?.trim().parse::<u16>().ok().map(usize::from)
        };
        let storage = if declaration.contains("__data_loc") {
            Storage::DataLoc
        } else if declaration.contains("__rel_loc") {
            Storage::RelLoc
        } else {
            Storage::Inline
        };
        Some(FieldLayout {
            offset: number("offset:")?,
            size: number("size:")?,
            storage,
            is_pointer: declaration.contains('*'),
        })
    }

    /// The data of an array or a string. `None` if it lies beyond the payload's end.
    #[inline]
    pub fn bytes_in(self, payload: &[u8], endian: Endian) -> Option<&[u8]> {
        if self.storage == Storage::Inline {
            let rest = payload.get(self.offset..)?;
            // An array with no length runs to the end. Old kernels declare it as a single `char`.
            return if self.size <= 1 { Some(rest) } else { rest.get(..self.size) };
        }
        let location = endian.u32_at(payload, self.low_bytes::<u32>(endian)?.offset as usize)? as usize;
        // The low 16 bits are the offset of the data, and the high 16 bits its length in bytes.
        let offset = location & 0xFFFF;
        let length = location >> 16 & 0xFFFF;
        let base = if self.storage == Storage::RelLoc { self.offset + self.size } else { 0 };
        payload.get(base + offset..)?.get(..length)
    }

    /// `None` if the field is narrower than a `Number`.
    pub(super) fn low_bytes<Number>(self, endian: Endian) -> Option<LowBytes<Number>> {
        let high_bytes = self.size.checked_sub(size_of::<Number>())?;
        let offset = self.offset + if endian == Endian::Big { high_bytes } else { 0 };
        Some(LowBytes { offset: offset as u32, number: PhantomData })
    }
}
