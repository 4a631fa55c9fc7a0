//! A track of slices: rows within which no two slices overlap, at twenty bytes a slice. A nested slice lies in a later
//! row than the slice around it. A *slice* is a named span of work, and a track's *holder* is the thread or process
//! that it belongs to.

use runlane_trace::base::limits;
use runlane_trace::event::{Slice, SliceKind, Span, Tid, Time};
use serde::{Deserialize, Serialize};

use super::{Holder, NameId};
use crate::store::column::{Column, Fixed};
use crate::store::spans::Spans;

const NO_TID: u32 = u32::MAX;

/// Where a slice is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SliceId {
    pub track: u32,
    pub row: u32,
    /// The slice's index in its row.
    pub at: u32,
}

/// What is stored of every slice, beside its span.
#[derive(Clone, Copy, Debug)]
pub struct SliceLabel {
    pub name: NameId,
    /// The total length of the slices directly within this one. `u32::MAX` means that it is in the [`SliceExtra`].
    children_nanos: u32,
    /// How many slices this one lies within.
    pub depth: u16,
    pub kind: SliceKind,
    /// False if the trace does not show the slice's end. Its span then ends where the trace stops showing it.
    pub is_ended: bool,
}

impl Fixed for SliceLabel {
    const BYTES: usize = 12;

    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        self.name.0.write(out);
        self.children_nanos.write(out);
        self.depth.write(out);
        out.extend_from_slice(&[self.kind as u8, self.is_ended.into()]);
    }

    #[inline]
    fn read(bytes: &[u8]) -> SliceLabel {
        SliceLabel {
            name: NameId(u32::read(&bytes[..4])),
            children_nanos: u32::read(&bytes[4..8]),
            depth: u16::read(&bytes[8..10]),
            kind: SliceKind::ALL[usize::from(bytes[10])],
            is_ended: bytes[11] != 0,
        }
    }
}

/// The fields that few slices need, kept apart so that labels stay small.
#[derive(Default, Serialize, Deserialize)]
struct SliceExtra {
    arguments: Option<Box<str>>,
    peer: Option<(Tid, Time)>,
    children_nanos: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SliceRow {
    pub spans: Spans<SliceLabel>,
    /// The extras of the slices that have any, each with its slice's index, sorted by that index.
    extras: Vec<(u32, SliceExtra)>,
    /// On a track of no thread: for each slice, the tid that ended it, or [`NO_TID`]. Empty on other tracks.
    ended_by: Column<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct SliceTrack {
    pub holder: Holder,
    /// `None` for the holder's default track.
    pub name: Option<NameId>,
    pub rows: Vec<SliceRow>,
}

/// A slice, looked up from its id.
#[derive(Clone, Copy)]
pub struct StoredSlice<'a> {
    pub id: SliceId,
    pub span: Span,
    pub label: SliceLabel,
    pub name: &'a str,
    pub track: &'a SliceTrack,
}

impl SliceRow {
    fn extra(&self, index: u32) -> Option<&SliceExtra> {
        let position = self.extras.binary_search_by_key(&index, |&(slice, _)| slice).ok()?;
        let (_, extra) = &self.extras[position];
        Some(extra)
    }

    /// The length of the slice at `index`, less that of its children. `span` and `label` must be that slice's.
    #[inline]
    pub fn self_nanos(&self, index: usize, span: Span, label: SliceLabel) -> u64 {
        let children_nanos = if label.children_nanos == u32::MAX {
            self.extra(index as u32).map_or(0, |extra| extra.children_nanos)
        } else {
            label.children_nanos.into()
        };
        span.nanos() - children_nanos
    }

    /// The index and the arguments of each slice that has arguments.
    pub fn all_arguments(&self) -> impl Iterator<Item = (u32, &str)> {
        self.extras.iter().filter_map(|(index, extra)| Some((*index, extra.arguments.as_deref()?)))
    }

    pub fn heap_bytes(&self) -> usize {
        self.spans.heap_bytes()
            + size_of_val(&self.extras[..])
            + self.all_arguments().map(|(_, text)| text.len()).sum::<usize>()
    }
}

impl SliceTrack {
    /// Puts a slice in the row that it asks for, or else the first later row with room. Returns false if there is none.
    /// Slices must arrive in the order of their ends.
    pub(super) fn add(&mut self, slice: &Slice, name: NameId) -> bool {
        let span = Span::new(slice.time, slice.until);
        let has_room = |row: &usize| self.rows.get(*row).is_none_or(|row| row.spans.has_room_from(span.from));
        let Some(row) = (slice.row as usize..2 * limits::SLICE_DEPTH).find(has_room) else { return false };
        if row >= self.rows.len() {
            self.rows.resize_with(row + 1, SliceRow::default);
        }
        let row = &mut self.rows[row];
        let is_ended = slice.end.is_some();
        let children_nanos = if is_ended { span.nanos().saturating_sub(slice.self_nanos) } else { 0 };
        let label = SliceLabel {
            name,
            children_nanos: children_nanos.min(u32::MAX.into()) as u32,
            depth: slice.depth as u16,
            kind: slice.kind,
            is_ended,
        };
        if slice.arguments.is_some() || slice.peer.is_some() || label.children_nanos == u32::MAX {
            let extra = SliceExtra {
                arguments: slice.arguments.as_deref().map(Box::from),
                peer: slice.peer,
                children_nanos,
            };
            row.extras.push((row.spans.len() as u32, extra));
        }
        if self.holder.tid.is_none() {
            row.ended_by.push(slice.ended_by.map_or(NO_TID, |tid| tid.0));
        }
        row.spans.push(span, label);
        true
    }

    /// Drops empty rows and finishes the others for queries. No slice may be added afterwards.
    pub(super) fn seal(&mut self) {
        self.rows.retain(|row| !row.spans.is_empty());
        for row in &mut self.rows {
            row.spans.seal();
            row.extras.shrink_to_fit();
        }
    }
}

impl<'a> StoredSlice<'a> {
    fn row(&self) -> &'a SliceRow {
        &self.track.rows[self.id.row as usize]
    }

    /// The slice's length, or `None` if it was left open.
    pub fn nanos(&self) -> Option<u64> {
        self.label.is_ended.then(|| self.span.nanos())
    }

    /// The slice's length less that of the slices directly within it, or `None` if it was left open.
    pub fn self_nanos(&self) -> Option<u64> {
        self.label.is_ended.then(|| self.row().self_nanos(self.id.at as usize, self.span, self.label))
    }

    /// What was recorded with the slice, as a JSON object.
    pub fn arguments(&self) -> Option<&'a str> {
        self.row().extra(self.id.at)?.arguments.as_deref()
    }

    /// For an asynchronous slice, the thread that recorded its end, if the trace says.
    pub fn ended_by(&self) -> Option<Tid> {
        if self.track.holder.tid.is_some() {
            return None;
        }
        let tid = self.row().ended_by.get(self.id.at as usize);
        (tid != NO_TID).then_some(Tid(tid))
    }

    /// For a binder call or reply: the thread at the other end, and when its part began.
    pub fn peer(&self) -> Option<(Tid, Time)> {
        self.row().extra(self.id.at)?.peer
    }
}
