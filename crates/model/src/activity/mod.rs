//! A trace's *activity*: its slices, counters, interrupts, disk requests and calls, stored for range queries and tied
//! to the timeline's threads. A *slice* is a named span of work, such as an atrace marker or a system call.
//!
//! The activity is built whole by `builder`, after the timeline, and never changes. It reads no file. `slices`,
//! `interrupts` and `disk` each store one kind of item, in rows within which no two overlap. So a row's starts and ends
//! are both sorted, and finding what lies under a screen cell is a binary search. `calls` has what threads
//! blocked in, `cgroups` where processes were, `flows` links slices, `frames` finds the frames among them, and `names` stores each name once.

mod builder;
mod calls;
mod cgroups;
mod disk;
mod flows;
mod frames;
mod interrupts;
mod names;
mod slices;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use builder::ActivityBuilder;
pub use calls::{Call, CallId, CallSighting, Calls, borrowing_reach};
pub use cgroups::Cgroups;
pub use disk::{Device, Disks, NamedDisk, Request};
pub use flows::FlowLink;
pub use frames::{Frame, Frames};
pub use interrupts::{CpuInterrupts, Interrupts, Source};
pub use names::{NameId, Names};
pub use slices::{SliceId, SliceLabel, SliceRow, SliceTrack, StoredSlice};

pub use crate::store::column::Fixed;
pub use crate::store::levels::{Bounds, Levels};
pub use crate::store::spans::Spans;
use crate::timeline::TidIndex;
use runlane_trace::event::{Leftover, Pid, Problems, SliceKind, Span, ThreadIndex, Tid, Time};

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
    pub cgroups: Cgroups,
    /// Sorted by the thread that they arrive at, and then by when they do.
    flows: Vec<FlowLink>,
    pub frames: Frames,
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

    /// What people call a device: `vdb`, or where the trace has no name for it, what its requests give.
    pub fn disk_name(&self, device: NameId) -> &str {
        self.names.get(self.disks.named.get(&device).map_or(device, |disk| disk.name))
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

    /// The slices of one track, row by row.
    pub fn slices_of(&self, track: u32) -> impl Iterator<Item = StoredSlice<'_>> {
        let rows = 0..self.tracks[track as usize].rows.len() as u32;
        rows.flat_map(move |row| self.slices_in(track, row, Span::ALL)).map(|(id, ..)| self.slice(id))
    }

    /// The slices of a kind that has a track of its own beside a thread's main one.
    pub fn slices_beside(
        &self,
        thread: ThreadIndex,
        kind: SliceKind,
    ) -> impl Iterator<Item = StoredSlice<'_>> {
        let is_of_kind =
            move |&track: &u32| self.slices_of(track).next().is_some_and(|first| first.label.kind == kind);
        self.tracks_of(thread).filter(is_of_kind).flat_map(|track| self.slices_of(track))
    }

    /// The slices whose names `is_wanted` accepts, in the order of their starts, and the outer of two first.
    pub fn slices_named(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<StoredSlice<'_>> {
        let wanted: Vec<bool> =
            (0..self.names.count() as u32).map(|id| is_wanted(self.names.get(NameId(id)))).collect();
        let mut slices = Vec::new();
        if !wanted.contains(&true) {
            return slices;
        }
        for (track, stored) in (0..).zip(&self.tracks) {
            for (row, stored) in (0..).zip(&stored.rows) {
                let found = (0..).zip(stored.spans.labels()).filter(|(_, label)| wanted[label.name.at()]);
                slices.extend(found.map(|(at, _)| self.slice(SliceId { track, row, at })));
            }
        }
        slices.sort_by_key(|slice| (slice.span.from, slice.id));
        slices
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
