//! A trace's slices, counters, interrupts and disk requests, stored for range queries and tied to its threads.
//!
//! It is built whole, after the timeline, and never changes. It reads no file.

mod builder;
mod disk;
mod interrupts;
mod names;
mod slices;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use builder::Builder;
pub use disk::{Device, Disks, Request};
pub use interrupts::{CpuInterrupts, Interrupts, Source};
pub use names::{NameId, Names};
pub use slices::{SliceId, SliceLabel, SliceRow, SliceTrack, StoredSlice};

pub use crate::store::column::Fixed;
pub use crate::store::levels::{Bounds, Levels};
pub use crate::store::spans::Spans;
use crate::timeline::TidIndex;
use runlane_trace::event::{Leftover, Pid, Problems, Span, ThreadIndex, Tid, Time};

/// Whose a track or a counter is. The ids are the trace's own, and the indices the timeline's, where it has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Holder {
    pub tid: Option<Tid>,
    pub pid: Option<Pid>,
    pub cpu: Option<u32>,
    pub thread: Option<ThreadIndex>,
    pub process: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Counter {
    pub name: NameId,
    pub holder: Holder,
    pub values: Levels,
}

#[derive(Serialize, Deserialize)]
pub struct Activity {
    pub names: Names,
    /// Each owner's own comes before its named ones.
    pub tracks: Vec<SliceTrack>,
    pub counters: Vec<Counter>,
    pub interrupts: Interrupts,
    pub disks: Disks,
    pub leftovers: BTreeMap<Leftover, u64>,
    /// From the first thing in it to the last.
    pub extent: Option<Span>,
    pub threads: TidIndex,
    /// Beyond those of the load.
    pub problems: Problems,
}

impl Activity {
    pub fn is_empty(&self) -> bool {
        self.extent.is_none()
    }

    pub fn slice_count(&self) -> usize {
        self.tracks.iter().flat_map(|track| &track.rows).map(|row| row.spans.len()).sum()
    }

    pub fn slice(&self, id: SliceId) -> StoredSlice<'_> {
        let track = &self.tracks[id.track as usize];
        let (span, label) = track.rows[id.row as usize].spans.get(id.at as usize);
        StoredSlice { id, span, label, track, name: self.names.get(label.name) }
    }

    /// The slices of one row that touch `span`, in order.
    pub fn slices_in(
        &self,
        track: u32,
        row: u32,
        span: Span,
    ) -> impl Iterator<Item = (SliceId, Span, SliceLabel)> {
        let spans = &self.tracks[track as usize].rows[row as usize].spans;
        let places = spans.touching(span);
        places
            .clone()
            .zip(spans.iter(places))
            .map(move |(at, (span, label))| (SliceId { track, row, at: at as u32 }, span, label))
    }

    /// Its own, then any others.
    pub fn tracks_of(&self, thread: ThreadIndex) -> Range<u32> {
        let place = |before: fn(&Option<ThreadIndex>, &Option<ThreadIndex>) -> bool| {
            self.tracks.partition_point(|track| before(&track.holder.thread, &Some(thread))) as u32
        };
        place(PartialOrd::lt)..place(PartialOrd::le)
    }

    /// The slices that a thread is in at `time`, track by track and the outermost first.
    pub fn stack_at(&self, thread: ThreadIndex, time: Time) -> Vec<StoredSlice<'_>> {
        let rows = self.tracks_of(thread).flat_map(|track| {
            (0..self.tracks[track as usize].rows.len() as u32).map(move |row| (track, row))
        });
        let in_row = |(track, row): (u32, u32)| {
            self.slices_in(track, row, Span::new(time, time)).find(|(_, span, _)| time < span.to)
        };
        rows.filter_map(in_row).map(|(id, ..)| self.slice(id)).collect()
    }
}
