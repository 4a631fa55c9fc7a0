//! A trace's *activity*: its slices, counters, interrupts, disk requests and calls, stored for range queries and tied
//! to the timeline's threads. A *slice* is a named span of work, such as an atrace marker or a system call.
//!
//! The activity is built whole by `builder`, after the timeline, and never changes. It reads no file. `slices`,
//! `interrupts` and `disk` each store one kind of item, in rows within which no two overlap. So a row's starts and ends
//! are both sorted, and finding what lies under a screen cell is a binary search. `calls` has what threads
//! blocked in, and `names` stores each name once.

mod builder;
mod calls;
mod disk;
mod interrupts;
mod names;
mod slices;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use builder::ActivityBuilder;
pub use calls::{Call, CallId, CallSighting, Calls, borrowing_reach};
pub use disk::{Device, Disks, Request};
pub use interrupts::{CpuInterrupts, Interrupts, Source};
pub use names::{NameId, Names};
pub use slices::{SliceId, SliceLabel, SliceRow, SliceTrack, StoredSlice};

pub use crate::store::column::Fixed;
pub use crate::store::levels::{Bounds, Levels};
pub use crate::store::spans::Spans;
use crate::timeline::TidIndex;
use runlane_trace::event::{Leftover, Pid, Problems, Span, ThreadIndex, Tid, Time};

/// The owner of a track or a counter. `tid`, `pid` and `cpu` are the trace's own ids. `thread` and `process` are
/// indices into the timeline, where that knows the owner.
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

#[derive(Default, Serialize, Deserialize)]
pub struct Activity {
    pub names: Names,
    /// Sorted by thread, with the tracks of no thread first. An owner's unnamed track comes before its named ones.
    pub tracks: Vec<SliceTrack>,
    pub counters: Vec<Counter>,
    pub interrupts: Interrupts,
    pub disks: Disks,
    pub calls: Calls,
    /// How many events were left out, for each reason.
    pub leftovers: BTreeMap<Leftover, u64>,
    /// The span from the earliest item to the latest, or `None` if there are no items.
    pub extent: Option<Span>,
    pub threads: TidIndex,
    /// Problems met while reading the activity, apart from kinds that the timeline already reports.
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
        let indices = spans.touching(span);
        let slices = indices.clone().zip(spans.iter(indices));
        slices.map(move |(index, (span, label))| (SliceId { track, row, at: index as u32 }, span, label))
    }

    /// The indices of a thread's tracks: its unnamed one first, then any named ones.
    pub fn tracks_of(&self, thread: ThreadIndex) -> Range<u32> {
        let first = self.tracks.partition_point(|track| track.holder.thread < Some(thread));
        let end = self.tracks.partition_point(|track| track.holder.thread <= Some(thread));
        first as u32..end as u32
    }

    /// The slices that a thread is in at `time`, track by track and the outermost first.
    pub fn stack_at(&self, thread: ThreadIndex, time: Time) -> Vec<StoredSlice<'_>> {
        let mut stack = Vec::new();
        for track in self.tracks_of(thread) {
            for row in 0..self.tracks[track as usize].rows.len() as u32 {
                let mut touching = self.slices_in(track, row, Span::new(time, time));
                if let Some((id, ..)) = touching.find(|(_, span, _)| time < span.to) {
                    stack.push(self.slice(id));
                }
            }
        }
        stack
    }
}
