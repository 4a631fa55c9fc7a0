//! The sequence number and flush time of each buffer that we make.

use super::Etl;
use super::header::Logfile;
use crate::base::bytes::{patch, u64_at};

const FLUSH_TIME_AT: usize = 0x10;
const SEQUENCE_AT: usize = 0x18;

pub struct Stamps<'a> {
    logfile: &'a Logfile,
    last_sequence: u64,
    /// Merging turns flush times from the trace's own clock into FILETIMEs.
    are_filetimes: bool,
}

impl<'a> Stamps<'a> {
    /// For a new file.
    pub fn from_start(etl: &'a Etl) -> Stamps<'a> {
        let flush_time = |buffer: &super::buffer::Buffer| u64_at(&buffer.header, FLUSH_TIME_AT);
        let are_filetimes = etl
            .buffers
            .iter()
            .any(|buffer| flush_time(buffer) >= Some(etl.header.filetime(etl.header.clock.zero)));
        let last_sequence =
            etl.buffers.first().and_then(|first| u64_at(&first.header, SEQUENCE_AT)).unwrap_or(0);
        Stamps { logfile: &etl.header, last_sequence, are_filetimes }
    }

    /// For buffers that join the file's own.
    pub fn after_all(etl: &'a Etl) -> Stamps<'a> {
        let sequences = etl.buffers.iter().filter_map(|buffer| u64_at(&buffer.header, SEQUENCE_AT));
        Stamps { last_sequence: sequences.max().unwrap_or(0), ..Stamps::from_start(etl) }
    }

    /// A buffer is flushed once its last event is written.
    pub fn apply(&mut self, buffer: &mut [u8], last_ticks: u64) {
        self.last_sequence = self.last_sequence.wrapping_add(1);
        let filetime = || self.logfile.filetime(self.logfile.clock.time(last_ticks));
        patch(buffer, FLUSH_TIME_AT, &if self.are_filetimes { filetime() } else { last_ticks }.to_le_bytes());
        patch(buffer, SEQUENCE_AT, &self.last_sequence.to_le_bytes());
    }
}
