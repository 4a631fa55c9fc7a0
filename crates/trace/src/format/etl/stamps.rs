//! The sequence number and flush time in the header of each buffer that runlane writes.
//!
//! A FILETIME is Windows' wall time, and *ticks* are the units of the trace's own clock. Windows' *merge step* (`xperf
//! -merge`) post-processes a recording and adds metadata to it.

use super::buffer::Buffer;
use super::file::Etl;
use super::header::LogfileHeader;
use crate::base::bytes::{patch, u64_at};

const FLUSH_TIME_OFFSET: usize = 0x10;
const SEQUENCE_OFFSET: usize = 0x18;

pub struct BufferStamper<'a> {
    logfile: &'a LogfileHeader,
    last_sequence: u64,
    /// Whether flush times are FILETIMEs, as after Windows' merge step, rather than ticks.
    are_filetimes: bool,
}

impl<'a> BufferStamper<'a> {
    /// A stamper for a new file, which numbers buffers on from the header buffer.
    pub fn from_start(etl: &'a Etl) -> BufferStamper<'a> {
        let start_filetime = etl.header.filetime(etl.header.clock.zero);
        let flush_time = |buffer: &Buffer| u64_at(&buffer.header, FLUSH_TIME_OFFSET);
        let are_filetimes = etl.buffers.iter().any(|buffer| flush_time(buffer) >= Some(start_filetime));
        let last_sequence =
            etl.buffers.first().and_then(|first| u64_at(&first.header, SEQUENCE_OFFSET)).unwrap_or(0);
        BufferStamper { logfile: &etl.header, last_sequence, are_filetimes }
    }

    /// A stamper for buffers that are added to the existing file, which numbers them on from its highest.
    pub fn after_all(etl: &'a Etl) -> BufferStamper<'a> {
        let sequences = etl.buffers.iter().filter_map(|buffer| u64_at(&buffer.header, SEQUENCE_OFFSET));
        BufferStamper { last_sequence: sequences.max().unwrap_or(0), ..BufferStamper::from_start(etl) }
    }

    /// Gives `buffer` the next sequence number, and the time of its last event as its flush time.
    pub fn apply(&mut self, buffer: &mut [u8], last_ticks: u64) {
        self.last_sequence = self.last_sequence.wrapping_add(1);
        let flush_time = if self.are_filetimes {
            self.logfile.filetime(self.logfile.clock.time(last_ticks))
        } else {
            last_ticks
        };
        patch(buffer, FLUSH_TIME_OFFSET, &flush_time.to_le_bytes());
        patch(buffer, SEQUENCE_OFFSET, &self.last_sequence.to_le_bytes());
    }
}
