//! Storage beside a chunk's records for data that does not fit in a record: a marker's text, a command line, a stack.
//!
//! A *chunk* is a piece of the file that decodes on its own.

use crate::base::bytes;

/// A range of bytes in the [`Payloads`] of the record's own chunk. The default is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Payload {
    start: u32,
    end: u32,
}

/// The payloads of one chunk's records, end to end.
#[derive(Default)]
pub struct Payloads {
    bytes: Vec<u8>,
}

impl Payloads {
    pub fn add(&mut self, bytes: &[u8]) -> Payload {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(bytes);
        Payload { start, end: self.bytes.len() as u32 }
    }

    pub fn reserve(&mut self, count: usize) {
        self.bytes.reserve(count);
    }

    pub fn get(&self, payload: Payload) -> &[u8] {
        self.bytes.get(payload.start as usize..payload.end as usize).unwrap_or_default()
    }

    /// The payload as text, or `None` if it is empty.
    pub fn text(&self, payload: Payload) -> Option<String> {
        Some(bytes::text(self.get(payload))).filter(|text| !text.is_empty())
    }
}
