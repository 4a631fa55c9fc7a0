//! Reads another program's memory, which may change at any moment or be nonsense. Every read may fail, and has a bound.

use std::sync::Arc;

use runlane_trace::base::bytes::{text, until_nul};

use crate::linux::sys;

/// No one structure of a runtime that is read whole is larger.
const MAX_READ_BYTES: u64 = 4 << 20;
const MAX_C_STRING_BYTES: usize = 128;

#[derive(Clone)]
pub enum RemoteMemory {
    Process(u32),
    /// These bytes, repeated at every address. Tests and the fuzzer read it.
    Repeating(Arc<[u8]>),
}

impl RemoteMemory {
    /// Returns how much of `buffer` was filled.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        match self {
            RemoteMemory::Process(pid) => sys::read_memory(*pid, address, buffer).unwrap_or(0),
            RemoteMemory::Repeating(bytes) => {
                let Some(start) = address.checked_rem(bytes.len() as u64) else { return 0 };
                let from_start = bytes[start as usize..].iter().chain(bytes.iter().cycle());
                buffer.iter_mut().zip(from_start).map(|(to, &from)| *to = from).count()
            }
        }
    }

    /// At most `length` bytes. There are fewer where the mapping ends.
    pub fn up_to(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let count = self.read(address, &mut bytes);
        bytes.truncate(count);
        bytes
    }

    pub fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        if length > MAX_READ_BYTES {
            return None;
        }
        Some(self.up_to(address, length as usize)).filter(|bytes| bytes.len() as u64 == length)
    }

    /// An unsigned number of `width` bytes, which is at most 8.
    pub fn number(&self, address: u64, width: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, bytes.get_mut(..width)?) == width).then_some(u64::from_le_bytes(bytes))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.number(address, 8)
    }

    /// A word that is not null.
    pub fn pointer(&self, address: u64) -> Option<u64> {
        self.word(address).filter(|&pointer| pointer != 0)
    }

    pub fn c_string(&self, address: u64) -> String {
        text(until_nul(&self.up_to(address, MAX_C_STRING_BYTES)))
    }
}

/// An address plus an offset. Both may be nonsense, and a sum that wraps is only one more address that cannot be read.
pub fn at(address: u64, offset: u64) -> u64 {
    address.wrapping_add(offset)
}
