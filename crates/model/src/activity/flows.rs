//! The links of *flows*, by which a program says that work in one slice led to work in another.

use runlane_trace::event::{Span, ThreadIndex, Time};
use serde::{Deserialize, Serialize};

use super::{Activity, StoredSlice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlowLink {
    pub from: ThreadIndex,
    pub to: ThreadIndex,
    /// From when the work left one thread until it arrived at the other.
    pub span: Span,
}

impl Activity {
    pub fn has_flows(&self) -> bool {
        !self.flows.is_empty()
    }

    /// The links that arrive at `thread` within `span`, in order.
    pub fn flows_to(&self, thread: ThreadIndex, span: Span) -> &[FlowLink] {
        let first = self.flows.partition_point(|link| (link.to, link.span.to) < (thread, span.from));
        let end = self.flows.partition_point(|link| (link.to, link.span.to) <= (thread, span.to));
        &self.flows[first..end]
    }

    /// The slices of a thread's main track that touch `time`, the outermost first. Of two that meet there, the later
    /// counts.
    pub fn slices_touching(&self, thread: ThreadIndex, time: Time) -> Vec<StoredSlice<'_>> {
        let Some(track) = self.main_track_of(thread) else { return Vec::new() };
        let rows = 0..self.tracks[track as usize].rows.len() as u32;
        let touching = rows.filter_map(|row| self.slices_in(track, row, Span::new(time, time)).last());
        touching.map(|(id, ..)| self.slice(id)).collect()
    }

    /// When the first slice of a thread's main track begins at or after `time`.
    pub(super) fn next_slice_start(&self, thread: ThreadIndex, time: Time) -> Option<Time> {
        let rows = &self.tracks[self.main_track_of(thread)? as usize].rows;
        let next = rows.iter().filter_map(|row| {
            let index = row.spans.starting_before(time);
            (index < row.spans.len()).then(|| row.spans.get(index).0.from)
        });
        next.min()
    }

    /// The time that `thread` spent in no slice before the outermost one that it is in at `time`.
    pub fn gap_before_work(&self, thread: ThreadIndex, time: Time) -> Option<Span> {
        let outermost = &self.tracks[self.main_track_of(thread)? as usize].rows.first()?.spans;
        let index = outermost.touching(Span::new(time, time)).next_back()?;
        let from = index.checked_sub(1).map_or(Time::MIN, |previous| outermost.get(previous).0.to);
        Some(Span::new(from, outermost.get(index).0.from))
    }

    fn main_track_of(&self, thread: ThreadIndex) -> Option<u32> {
        self.tracks_of(thread).next().filter(|&track| self.tracks[track as usize].name.is_none())
    }
}
