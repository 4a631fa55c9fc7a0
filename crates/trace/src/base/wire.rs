//! Reads and writes the protobuf wire format. Generated types would allocate for every event, and would drop the
//! unknown fields that an exported time range of a trace must keep.

use crate::base::bytes::{put_varint, take_varint};

// A field's tag is its number, shifted left over one of these wire types.
const WIRE_TYPE_BITS: u32 = 3;
const WIRE_TYPE_MASK: u8 = (1 << WIRE_TYPE_BITS) - 1;
const VARINT: u8 = 0;
const FIXED_64: u8 = 1;
const LENGTH_DELIMITED: u8 = 2;
const FIXED_32: u8 = 5;

/// One field of a message.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub number: u32,
    /// The value of a varint field, and 0 for any other.
    pub value: u64,
    /// The content of a length-delimited field, and empty for any other.
    pub bytes: &'a [u8],
    /// The whole field with its tag, for copying.
    pub encoded: &'a [u8],
}

/// An iterator over a message's fields. It stops at the first malformed field.
#[derive(Clone)]
pub struct Fields<'a> {
    rest: &'a [u8],
}

pub fn fields(message: &[u8]) -> Fields<'_> {
    Fields { rest: message }
}

impl Field<'_> {
    fn wire_type(&self) -> u8 {
        self.encoded[0] & WIRE_TYPE_MASK
    }

    /// The bits of a `fixed64` or `double` field.
    pub fn fixed(&self) -> Option<u64> {
        let bytes = self.encoded.last_chunk()?;
        (self.wire_type() == FIXED_64).then(|| u64::from_le_bytes(*bytes))
    }

    #[inline]
    pub fn is_bytes(&self) -> bool {
        self.wire_type() == LENGTH_DELIMITED
    }
}

impl Fields<'_> {
    /// Returns `Some` if iteration has reached the end of the message, and `None` if it stopped at damage.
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
        let mut value = 0;
        let mut bytes: &[u8] = &[];
        match tag as u8 & WIRE_TYPE_MASK {
            VARINT => value = take_varint(&mut rest)?,
            LENGTH_DELIMITED => {
                let length = usize::try_from(take_varint(&mut rest)?).ok()?;
                bytes = rest.split_off(..length)?;
            }
            FIXED_64 => rest = rest.get(8..)?,
            FIXED_32 => rest = rest.get(4..)?,
            _ => return None,
        }
        let number = u32::try_from(tag >> WIRE_TYPE_BITS).ok().filter(|&number| number != 0)?;
        let encoded = self.rest.split_off(..self.rest.len() - rest.len())?;
        Some(Field { number, value, bytes, encoded })
    }
}

/// The first field with this number.
pub fn find(message: &[u8], number: u32) -> Option<Field<'_>> {
    fields(message).find(|field| field.number == number)
}

/// The varint value of the first field with this number.
pub fn number(message: &[u8], number: u32) -> Option<u64> {
    find(message, number).map(|field| field.value)
}

/// The fields numbered below `N`, indexed by number. Of a repeated field the last counts. Returns `None` if the
/// message is damaged.
#[inline]
pub fn by_number<const N: usize>(message: &[u8]) -> Option<[Option<Field<'_>>; N]> {
    let mut found = [None; N];
    let mut walk = fields(message);
    for field in &mut walk {
        if let Some(slot) = found.get_mut(field.number as usize) {
            *slot = Some(field);
        }
    }
    walk.finished().map(|()| found)
}

/// The varints in the content of a packed field.
pub fn packed(mut bytes: &[u8]) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || take_varint(&mut bytes))
}

/// The values of a repeated varint field, packed or not.
pub fn repeated(message: &[u8], number: u32) -> impl Iterator<Item = u64> {
    fields(message).filter(move |field| field.number == number).flat_map(|field| {
        let unpacked_value = if field.is_bytes() { None } else { Some(field.value) };
        packed(field.bytes).chain(unpacked_value)
    })
}

/// A message being written. Each method appends one field, whose number is `field`.
#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn put_tag(&mut self, field: u32, wire_type: u8) {
        put_varint(&mut self.0, u64::from(field) << WIRE_TYPE_BITS | u64::from(wire_type));
    }

    /// Appends a varint.
    pub fn number(mut self, field: u32, value: u64) -> Message {
        self.put_tag(field, VARINT);
        put_varint(&mut self.0, value);
        self
    }

    /// Appends a `fixed64`, or the bits of a `double`.
    pub fn fixed(mut self, field: u32, value: u64) -> Message {
        self.put_tag(field, FIXED_64);
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn optional_bytes(self, field: u32, bytes: Option<impl AsRef<[u8]>>) -> Message {
        match bytes {
            Some(bytes) => self.bytes(field, bytes),
            None => self,
        }
    }

    /// Appends a varint, if there is one.
    pub fn optional(self, field: u32, value: Option<u64>) -> Message {
        match value {
            Some(value) => self.number(field, value),
            None => self,
        }
    }

    pub fn bytes(mut self, field: u32, bytes: impl AsRef<[u8]>) -> Message {
        self.push(field, bytes.as_ref());
        self
    }

    /// Like [`Self::bytes`], through a reference.
    pub fn push(&mut self, field: u32, bytes: &[u8]) {
        self.put_tag(field, LENGTH_DELIMITED);
        put_varint(&mut self.0, bytes.len() as u64);
        self.0.extend(bytes);
    }

    /// Wraps the message as a packet of a Perfetto trace.
    pub fn into_packet(self) -> Vec<u8> {
        const PACKET_FIELD: u32 = 1;
        let Message(encoded) = Message::default().bytes(PACKET_FIELD, self);
        encoded
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
