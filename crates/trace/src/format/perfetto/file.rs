//! An open Perfetto trace: what indexing found out, which decoding, listing, stacks and cuts all work from.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *chunk* is a piece of the file that decodes on
//! its own. A *generic kernel* is Perfetto's term for one other than Linux and Windows.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::chunk_detail::{self, IN_FILE, TRACK_EVENTS};
use super::ftrace_names::FtraceNames;
use super::samples::SampleIndex;
use super::track_events::TrackEvents;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::format::linux::KernelNames;
use crate::format::linux::state::StateTable;
use crate::format::reader::{Chunk, MarkRecords};
use crate::os::source::Source;

pub struct PerfettoFile {
    pub source: Source,
    /// A temporary file with the chunks that were in compressed packets, and with generic kernels' events.
    pub unpacked: Option<Source>,
    pub states: StateTable,
    /// Nanoseconds to add to an ftrace time to get the boot clock's.
    pub clock_offset: i64,
    /// The packets that hold runlane's marks.
    pub mark_packets: MarkRecords,
    /// runlane wrote the file, as a time range of another trace.
    pub is_cut: bool,
    pub samples: SampleIndex,
    pub ftrace_names: FtraceNames,
    /// The trace's architecture, by which system call numbers are given names.
    pub legend: KernelNames,
    /// The trace has packets that [`TrackEvents`] makes tracks of.
    pub has_track_events: bool,
    /// Read on first use.
    pub track_events: OnceLock<TrackEvents>,
    /// By field number, how many packets hold data that runlane does not read.
    pub unlisted: BTreeMap<u32, u64>,
}

impl PerfettoFile {
    /// The file that a chunk's bytes are in.
    pub fn source_of(&self, chunk: &Chunk) -> &Source {
        let temporary_file = match chunk_detail::location(chunk) {
            IN_FILE => None,
            TRACK_EVENTS => self.track_events.get().map(|events| &events.source),
            _ => self.unpacked.as_ref(),
        };
        temporary_file.unwrap_or(&self.source)
    }

    /// The first call walks the whole file.
    pub fn track_events(&self, monitor: &Monitor) -> Fallible<&TrackEvents> {
        if let Some(events) = self.track_events.get() {
            return Ok(events);
        }
        let events = TrackEvents::read(&self.source, &self.samples.shared_clocks, monitor)?;
        Ok(self.track_events.get_or_init(|| events))
    }

    /// The track events that `chunk` is part of. `None` for any other kind of chunk.
    pub fn track_events_of(&self, chunk: &Chunk) -> Option<&TrackEvents> {
        if chunk.detail == TRACK_EVENTS { self.track_events.get() } else { None }
    }
}
