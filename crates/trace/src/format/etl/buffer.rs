//! Buffers, which an ETL is a sequence of. Each has a header and then one CPU's events, which may be compressed.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::contents::BufferContents;
use super::header::{BUFFER_HEADER_BYTES, LogfileHeader};
use super::xpress;
use crate::base::bytes::{array, u16_at, u32_at};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel};
use crate::event::Problems;
use crate::format::reader::Scratch;
use crate::os::source::{Source, Window};

// The offsets of the fields in a buffer's header.
/// The buffer's size in the file.
pub const SIZE_OFFSET: usize = 0;
/// A second copy of the used length, which can be wrong in the first buffer.
pub const SAVED_BYTES_OFFSET: usize = 0x04;
const CLOCK_OFFSET: usize = 0x20;
pub const CPU_OFFSET: usize = 0x28;
pub const STATE_OFFSET: usize = 0x2C;
/// The used length: the header and the events, once they are decompressed.
pub const USED_BYTES_OFFSET: usize = 0x30;
pub const FLAGS_OFFSET: usize = 0x34;
pub const TYPE_OFFSET: usize = 0x36;

/// The CPU's number has 11 bits rather than 8.
pub const FLAG_WIDE_CPU: u16 = 0x20;
pub const FLAG_COMPRESSED: u16 = 0x40;

#[derive(Clone, Serialize, Deserialize)]
pub struct Buffer {
    /// Where the buffer lies in the file. The range can pass the end of a truncated file.
    pub bytes: Range<u64>,
    #[serde(with = "serde_bytes")]
    pub header: [u8; BUFFER_HEADER_BYTES],
    /// Empty until the buffer has been scanned.
    pub contents: BufferContents,
}

impl Buffer {
    /// `None` unless `header`, which is at `offset` in the file, is a plausible buffer header.
    fn parse(header: &[u8], offset: u64, logfile: &LogfileHeader) -> Option<Buffer> {
        let header = array(header, 0)?;
        let size = u32_at(&header, SIZE_OFFSET)?;
        let used = u32_at(&header, USED_BYTES_OFFSET)?;
        let buffer =
            Buffer { bytes: offset..offset + u64::from(size), header, contents: BufferContents::default() };
        let sizes_agree = if buffer.is_compressed() {
            // A compressed buffer may take up to twice the stated buffer size. That is a safe limit, since data that
            // does not compress grows only by an eighth.
            used <= logfile.buffer_size && size / 2 <= logfile.buffer_size
        } else if logfile.is_compressed() || offset == 0 {
            used <= size && u64::from(size) <= limits::RECORD_BYTES
        } else {
            used <= size && size == logfile.buffer_size
        };
        let has_room_for_header = used.min(size) as usize >= BUFFER_HEADER_BYTES;
        let is_plausible = sizes_agree && has_room_for_header && (buffer.cpu() as usize) < limits::CPUS;
        if is_plausible { Some(buffer) } else { None }
    }

    /// The 16-bit field at `offset` in the header.
    pub fn field(&self, offset: usize) -> u16 {
        u16_at(&self.header, offset).unwrap_or(0)
    }

    pub fn cpu(&self) -> u32 {
        let mask = if self.field(FLAGS_OFFSET) & FLAG_WIDE_CPU != 0 { 0x7FF } else { 0xFF };
        u32::from(self.field(CPU_OFFSET) & mask)
    }

    pub fn is_compressed(&self) -> bool {
        self.field(FLAGS_OFFSET) & FLAG_COMPRESSED != 0
    }

    /// Whether this is neither the first buffer, which holds the logfile header, nor one of the other special types.
    pub fn is_ordinary(&self) -> bool {
        self.field(TYPE_OFFSET) == 0 && self.bytes.start > 0
    }

    /// The file offset at which the events start.
    pub fn events_offset(&self) -> u64 {
        self.bytes.start + BUFFER_HEADER_BYTES as u64
    }

    fn events_len(&self) -> usize {
        u32_at(&self.header, USED_BYTES_OFFSET).unwrap_or(0) as usize - BUFFER_HEADER_BYTES
    }

    /// Reads and decompresses the buffer's events, as far as that is possible. The flag says whether the returned
    /// bytes hold all of the buffer's events.
    pub fn events<'a>(&self, source: &Source, scratch: &'a mut Scratch) -> io::Result<(&'a [u8], bool)> {
        let wanted = self.events_len();
        if !self.is_compressed() {
            let data =
                source.read(self.events_offset()..self.events_offset() + wanted as u64, &mut scratch.read)?;
            return Ok((data, data.len() == wanted));
        }
        let packed = source.read(self.events_offset()..self.bytes.end, &mut scratch.read)?;
        let is_whole = xpress::decompress(packed, wanted, &mut scratch.unpacked);
        // A stream that is merely truncated is right as far as it goes. A damaged one may not be.
        let is_usable = is_whole || self.bytes.end > source.len();
        Ok((if is_usable { &scratch.unpacked } else { &[] }, is_whole))
    }
}

/// Gives `visit` the events of each buffer in turn, while other cores read and decompress the following buffers.
/// `stage` names the work in the progress display.
pub fn visit_in_order(
    source: &Source,
    buffers: &[&Buffer],
    stage: &'static str,
    monitor: &Monitor,
    mut visit: impl FnMut(&[u8]) -> Fallible<()>,
) -> Fallible<()> {
    let unpack = |buffer: &&Buffer, scratch: &mut Scratch| -> io::Result<Vec<u8>> {
        let (events, _) = buffer.events(source, scratch)?;
        Ok(events.to_vec())
    };
    monitor.begin(stage, buffers.len() as u64);
    parallel::in_order(buffers, unpack, |results| {
        for (done, events) in (0..).zip(results) {
            monitor.advance_to(done)?;
            visit(&events?)?;
        }
        Ok(())
    })
}

/// Walks the file from one buffer header to the next. Damage is reported in `problems` and skipped.
pub fn find_all(
    source: &Source,
    logfile: &LogfileHeader,
    monitor: &Monitor,
    problems: &mut Problems,
) -> Fallible<Vec<Buffer>> {
    let mut buffers = Vec::new();
    let mut offset = 0;
    let mut scratch = Vec::new();
    while offset < source.len() {
        // This only checks for cancellation. The scan that follows reports the progress.
        monitor.advance_to(0)?;
        let header = source.read(offset..offset + BUFFER_HEADER_BYTES as u64, &mut scratch)?;
        if let Some(buffer) = Buffer::parse(header, offset, logfile) {
            if buffer.bytes.end > source.len() {
                problems.truncated("a buffer", offset);
            }
            offset = buffer.bytes.end;
            buffers.push(buffer);
        } else if offset == 0 {
            return Err(ErrorKind::damaged("its first buffer"));
        } else if header.len() < BUFFER_HEADER_BYTES {
            problems.truncated("a buffer", offset);
            break;
        } else {
            // A file that was allocated ahead ends in zeros.
            if header.iter().any(|&byte| byte != 0) || buffers.len() < logfile.buffers_written as usize {
                problems.damaged("the buffer", offset);
            }
            offset = next_plausible(source, logfile, offset)?;
        }
    }
    if buffers.len() < logfile.buffers_written as usize
        && problems.list().is_empty()
        && !logfile.is_circular()
    {
        problems.truncated(&format!("its {} buffers", logfile.buffers_written), source.len());
    }
    Ok(buffers)
}

/// The offset at which to look for a buffer after the damaged one at offset `damaged`.
fn next_plausible(source: &Source, logfile: &LogfileHeader, damaged: u64) -> io::Result<u64> {
    if !logfile.is_compressed() {
        return Ok(damaged + u64::from(logfile.buffer_size));
    }
    // Compressed buffers are not aligned, so every offset is tried. In a real header the clock field is zero, and the
    // two used lengths agree.
    let mut window = Window::default();
    for offset in damaged + 1..source.len() {
        let header = window.at(source, offset, BUFFER_HEADER_BYTES)?;
        let agrees = u32_at(header, SAVED_BYTES_OFFSET) == u32_at(header, USED_BYTES_OFFSET)
            && array(header, CLOCK_OFFSET) == Some([0; 8]);
        if agrees && Buffer::parse(header, offset, logfile).is_some_and(|buffer| buffer.is_compressed()) {
            return Ok(offset);
        }
    }
    Ok(source.len())
}
