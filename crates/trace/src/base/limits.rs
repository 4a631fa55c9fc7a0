//! Limits on input, far above real use, so that a damaged file cannot exhaust memory. docs/formats.md lists them.

use super::error::{ErrorKind, Fallible};

pub const CPUS: usize = 8192;
pub const THREADS: usize = 1_000_000;
pub const MARKS: usize = 100_000;
/// Archives and compressed files nested in each other.
pub const ARCHIVE_DEPTH: usize = 3;
/// Ring buffers in one trace.dat.
pub const INSTANCES: usize = 256;
pub const ARCHIVE_ENTRIES: usize = 2000;
/// A buffer, packet, page, line or metadata section, packed or unpacked.
pub const RECORD_BYTES: u64 = 64 << 20;
/// A block of marks, or the description that is stored with an exported time range.
pub const BLOCK_BYTES: u64 = 512 << 20;
/// Events held at once to put them in time order.
pub const HELD_EVENTS: usize = 16_000_000;
/// A deeper stack keeps its innermost frames.
pub const STACK_DEPTH: usize = 1024;
/// Distinct addresses in all stacks.
pub const FRAMES: usize = 8_000_000;
/// Nodes of the stack table, each a distinct pair of a frame and its caller's stack.
pub const CALLS: usize = 48_000_000;
/// Definitions of an ETL's stack keys.
pub const STACK_KEYS: usize = 8_000_000;
/// A binary, a debug file or a PDB, and any one section of it once unpacked.
pub const SYMBOL_FILE_BYTES: u64 = 8 << 30;
/// A kallsyms, a JIT map or a source file, each of which is read whole.
pub const SYMBOL_TEXT_BYTES: u64 = 512 << 20;

/// Slices open at once on one track.
pub const SLICE_DEPTH: usize = 512;
/// The name of a slice, a counter or a track. A longer name is truncated.
pub const NAME_BYTES: usize = 1024;
/// Distinct names of slices, and distinct names of counters.
pub const NAMES: usize = 4_000_000;
/// Tracks of slices, and counters.
pub const TRACKS: usize = 2_000_000;
/// Flows that have begun and not ended.
pub const OPEN_FLOWS: usize = 1_000_000;
/// Fields of one event, and items of one list in a field.
pub const FIELDS: usize = 256;
/// The text of one field. A longer text is truncated.
pub const FIELD_BYTES: usize = 4096;
/// Levels of fields nested in fields.
pub const FIELD_DEPTH: usize = 8;

/// The most bytes that a compressed file of `packed` bytes may unpack to.
pub fn unpacked_bytes(packed: u64) -> u64 {
    const MAX_RATIO: u64 = 250;
    const ALWAYS_ALLOWED_BYTES: u64 = 1 << 30;
    packed.saturating_mul(MAX_RATIO).max(ALWAYS_ALLOWED_BYTES)
}

pub fn check_cpus(count: u64) -> Fallible<u32> {
    if count > CPUS as u64 {
        return Err(ErrorKind::Limit(format!("it has {count} CPUs, more than {CPUS}")));
    }
    Ok(count as u32)
}

/// Checks a size against [`RECORD_BYTES`]. The error calls the record `what`.
pub fn check_record(what: &str, bytes: u64) -> Fallible<usize> {
    if bytes > RECORD_BYTES {
        return Err(ErrorKind::Limit(format!(
            "{what} takes {bytes} bytes, more than {} MiB",
            RECORD_BYTES >> 20
        )));
    }
    Ok(bytes as usize)
}

pub fn check_threads(count: usize) -> Fallible<()> {
    if count > THREADS {
        return Err(ErrorKind::Limit(format!("it has more than {THREADS} threads")));
    }
    Ok(())
}
