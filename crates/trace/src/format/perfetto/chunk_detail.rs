//! What a Perfetto chunk's `detail` holds. Its low bits are the chunk's *location*: what it is, and which file its
//! bytes are in. The bits above are the generation of interned kernel symbols that its events refer to.
//!
//! A *chunk* is a piece of the file that decodes on its own. `detail` is a number in it for the reader's own use. A
//! *generation* numbers one set of interned kernel symbols, since a writer reuses their ids after clearing its state. A
//! *generic kernel* is Perfetto's term for one other than Linux and Windows.

use crate::format::reader::Chunk;

/// The body of one packet in the trace file.
pub const IN_FILE: u32 = 0;
/// The body of one packet that was compressed, in the temporary file of unpacked packets.
pub const IN_UNPACKED: u32 = 1;
/// A run of the small packets that generic kernels write, each with its tag and length, in the temporary file of
/// unpacked packets.
pub const GENERIC_RUN: u32 = 2;
/// Resolved track events, in their own temporary file.
pub const TRACK_EVENTS: u32 = 3;
const LOCATION_BITS: u32 = 2;

pub fn encode(location: u32, generation: u32) -> u32 {
    location | generation << LOCATION_BITS
}

pub fn location(chunk: &Chunk) -> u32 {
    chunk.detail % (1 << LOCATION_BITS)
}

pub fn generation(chunk: &Chunk) -> u32 {
    chunk.detail >> LOCATION_BITS
}
