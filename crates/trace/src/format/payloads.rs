//! Room beside a chunk's records for what does not fit in one: a marker's text, a command line, a stack.

use crate::base::bytes;

/// A place in its own chunk's [`Payloads`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Payload {
    start: u32,
    end: u32,
}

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

    pub fn get(&self, payload: Payload) -> &[u8] {
        self.bytes.get(payload.start as usize..payload.end as usize).unwrap_or_default()
    }

    /// `None` for an empty one.
    pub fn text(&self, payload: Payload) -> Option<String> {
        Some(bytes::text(self.get(payload))).filter(|text| !text.is_empty())
    }
}
