//! The protobuf wire format. Generated types would allocate for every event, and drop unknown fields.

use crate::base::bytes::{put_varint, take_varint};

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub number: u32,
    /// 0 unless it is a varint.
    pub value: u64,
    /// Empty unless it is length-delimited.
    pub bytes: &'a [u8],
    /// With its tag, for copying.
    pub encoded: &'a [u8],
}

/// A message's fields, up to the first that makes no sense.
#[derive(Clone)]
pub struct Fields<'a> {
    rest: &'a [u8],
}

pub fn fields(message: &[u8]) -> Fields<'_> {
    Fields { rest: message }
}

impl Field<'_> {
    /// Of a `fixed64` or a `double`.
    pub fn fixed(&self) -> Option<u64> {
        self.encoded.last_chunk().filter(|_| self.encoded[0] & 7 == 1).map(|&bytes| u64::from_le_bytes(bytes))
    }

    pub fn is_bytes(&self) -> bool {
        self.encoded[0] & 7 == 2
    }
}

impl Fields<'_> {
    /// After the walk: `Some` if it reached the end.
    pub fn finished(&self) -> Option<()> {
        self.rest.is_empty().then_some(())
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        let mut rest = self.rest;
        let tag = take_varint(&mut rest)?;
        let (value, bytes) = match tag & 7 {
            0 => (take_varint(&mut rest)?, &[][..]),
            2 => {
                let length = usize::try_from(take_varint(&mut rest)?).ok()?;
                (0, rest.split_off(..length)?)
            }
            1 => (0, rest.split_off(..8).map(|_| &[][..])?),
            5 => (0, rest.split_off(..4).map(|_| &[][..])?),
            _ => return None,
        };
        let number = u32::try_from(tag >> 3).ok().filter(|&number| number != 0)?;
        let encoded = self.rest.split_off(..self.rest.len() - rest.len())?;
        Some(Field { number, value, bytes, encoded })
    }
}

pub fn find(message: &[u8], number: u32) -> Option<Field<'_>> {
    fields(message).find(|field| field.number == number)
}

pub fn number(message: &[u8], number: u32) -> Option<u64> {
    find(message, number).map(|field| field.value)
}

/// The fields numbered 1 to `N - 1`, each at its number. `None` if the message is damaged.
#[inline]
pub fn small<const N: usize>(message: &[u8]) -> Option<[Option<Field<'_>>; N]> {
    let mut found = [None; N];
    let mut walk = fields(message);
    for field in &mut walk {
        if let Some(slot) = found.get_mut(field.number as usize) {
            *slot = Some(field);
        }
    }
    walk.finished().map(|()| found)
}

pub fn packed(mut bytes: &[u8]) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || take_varint(&mut bytes))
}

/// The numbers of a repeated field, packed or not.
pub fn repeated(message: &[u8], number: u32) -> impl Iterator<Item = u64> {
    let own = fields(message).filter(move |field| field.number == number);
    own.flat_map(|field| packed(field.bytes).chain((!field.is_bytes()).then_some(field.value)))
}

/// A message being written.
#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn number(mut self, field: u32, value: u64) -> Message {
        put_varint(&mut self.0, u64::from(field) << 3);
        put_varint(&mut self.0, value);
        self
    }

    pub fn fixed(mut self, field: u32, value: u64) -> Message {
        put_varint(&mut self.0, u64::from(field) << 3 | 1);
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn optional_bytes(self, field: u32, bytes: Option<impl AsRef<[u8]>>) -> Message {
        bytes.into_iter().fold(self, |message, bytes| message.bytes(field, bytes))
    }

    pub fn optional(self, field: u32, value: Option<u64>) -> Message {
        value.into_iter().fold(self, |message, value| message.number(field, value))
    }

    pub fn bytes(mut self, field: u32, bytes: impl AsRef<[u8]>) -> Message {
        self.push(field, bytes.as_ref());
        self
    }

    pub fn push(&mut self, field: u32, bytes: &[u8]) {
        put_varint(&mut self.0, u64::from(field) << 3 | 2);
        put_varint(&mut self.0, bytes.len() as u64);
        self.0.extend(bytes);
    }

    /// As it stands in a Perfetto trace, whose packets are field 1 of the file.
    pub fn into_packet(self) -> Vec<u8> {
        Message::default().bytes(1, self).0
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
