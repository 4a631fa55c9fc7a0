//! Pairs the beginnings of slices with their ends, and gives each slice its depth and its row on its track.
//!
//! An end closes only a slice of its own kind and key, so that one kind's missing events never shift another's. To
//! *give up* a slice is to emit it without an end, because its end will never be known.
//!
//! A *slice* is a named piece of a program's or the kernel's work. A *track* holds slices of one thread or process, and
//! is drawn as rows. A *leftover* reports a beginning or an end that could not be made part of a slice.

use rustc_hash::FxHashMap;

use crate::base::limits;
use crate::event::{ActivityEvent, Emit, Leftover, Pid, Slice, SliceKind, Tid, Time};
use crate::format::listing::Fields;
use crate::format::step::SlicePlacement;

/// The name of the track on which a thread's system calls lie.
pub const SYSTEM_CALL_TRACK: &str = "system calls";

/// Identifies a track by its owner and its name. The name is empty for the owner's main track.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TrackKey {
    Thread(i32, String),
    Process(Option<Pid>, String),
}

/// The beginning or the end of a slice.
pub struct SliceEdge {
    pub time: Time,
    pub name: String,
    pub kind: SliceKind,
    /// An end closes the latest open slice of its track that has the same kind and key.
    pub key: u64,
    /// Which kind of track the slice is on, and how it nests there.
    pub place: SlicePlacement,
    pub pid: Option<Pid>,
    pub arguments: Option<String>,
    /// See [`Slice::peer`].
    pub peer: Option<(Tid, Time)>,
    /// The thread that recorded this event.
    pub writer: Option<Tid>,
}

impl SliceEdge {
    /// Whether this beginning only repeats `earlier`. .NET writes some starts twice, the second time in a later version
    /// of the event, which has the same fields and more after them.
    fn restates(&self, earlier: &SliceEdge) -> bool {
        let (Some(arguments), Some(earlier_arguments)) = (&self.arguments, &earlier.arguments) else {
            return false;
        };
        (self.kind, self.key) == (SliceKind::Provider, earlier.key)
            && arguments
                .strip_prefix(earlier_arguments.trim_end_matches('}'))
                .is_some_and(|more| more.starts_with(','))
    }
}

struct OpenSlice {
    begin: SliceEdge,
    /// A number that identifies the slice, and is higher for a later beginning.
    serial: u64,
    /// The serial number of the enclosing slice.
    parent: Option<u64>,
    depth: u32,
    row: u32,
    /// The total length of the slices directly within this slice that have ended.
    children_nanos: u64,
}

#[derive(Default)]
struct OpenTrack {
    /// The open slices, in the order in which they began.
    open: Vec<OpenSlice>,
    /// By kind and key, how many slices were dropped for lying too deep and have yet to end.
    too_deep: FxHashMap<(SliceKind, u64), u64>,
}

#[derive(Default)]
pub struct OpenSlices {
    /// The tracks on which something is open.
    tracks: FxHashMap<TrackKey, OpenTrack>,
    /// The serial number of the latest slice.
    serial: u64,
}

impl OpenTrack {
    /// The index of the latest open slice with this kind and key.
    fn last_with(&self, kind: SliceKind, key: u64) -> Option<usize> {
        self.open.iter().rposition(|open| (open.begin.kind, open.begin.key) == (kind, key))
    }

    /// Finds the parent, the depth and the row of a new slice.
    fn lay_out(&self, begin: SliceEdge, serial: u64) -> OpenSlice {
        let parent = match begin.place {
            SlicePlacement::Thread => self.open.last(),
            SlicePlacement::BesideThread | SlicePlacement::Process => {
                self.last_with(begin.kind, begin.key).map(|index| &self.open[index])
            }
            SlicePlacement::Overlapping => None,
        };
        // The row wraps around, since slices that overlap in a chain would otherwise descend without end.
        let mut row = parent.map_or(0, |parent| (parent.row + 1) % limits::SLICE_DEPTH as u32);
        // From there, the slice takes the first row that no open slice has.
        let mut taken: Vec<u32> =
            self.open.iter().map(|open| open.row).filter(|&taken| taken >= row).collect();
        taken.sort_unstable();
        for taken_row in taken {
            if taken_row != row {
                break;
            }
            row += 1;
        }
        let depth = match begin.place {
            SlicePlacement::Thread => self.open.len() as u32,
            _ => parent.map_or(0, |parent| parent.depth + 1),
        };
        OpenSlice { begin, serial, parent: parent.map(|parent| parent.serial), depth, row, children_nanos: 0 }
    }

    /// Emits a slice that is no longer among the open slices. Unless `is_ended`, it is given up at `until`.
    fn close(
        &mut self,
        track_key: &TrackKey,
        open: OpenSlice,
        until: Time,
        is_ended: bool,
        out: &mut impl Emit,
    ) {
        let SliceEdge { time, name, kind, pid, arguments, peer, writer, .. } = open.begin;
        let nanos = if is_ended { until - time } else { 0 };
        if let Some(parent) = self.open.iter_mut().rfind(|other| Some(other.serial) == open.parent) {
            parent.children_nanos = parent.children_nanos.saturating_add(nanos);
        }
        let (tid, track) = match track_key {
            TrackKey::Thread(tid, track) => (super::known_tid(*tid), track),
            TrackKey::Process(_, track) => (None, track),
        };
        out.emit_activity(ActivityEvent::Slice(Slice {
            time,
            end: is_ended.then_some(until),
            name,
            kind,
            tid,
            pid,
            track: if track.is_empty() { None } else { Some(track.clone()) },
            depth: open.depth,
            self_nanos: nanos.saturating_sub(open.children_nanos),
            arguments,
            peer,
            ended_by: if is_ended && tid.is_none() { writer } else { None },
            row: open.row,
            until,
        }));
    }

    /// Gives up the open slices that satisfy `is_lost`, the latest first.
    fn give_up(
        &mut self,
        track_key: &TrackKey,
        time: Time,
        is_lost: impl Fn(&OpenSlice) -> bool,
        out: &mut impl Emit,
    ) {
        let lost: Vec<OpenSlice> = self.open.extract_if(.., |open| is_lost(open)).collect();
        for open in lost.into_iter().rev() {
            let is_ended = false;
            self.close(track_key, open, time, is_ended, out);
        }
    }
}

impl OpenSlices {
    pub fn begin(&mut self, track_key: TrackKey, begin: SliceEdge, out: &mut impl Emit) {
        let track = self.tracks.entry(track_key.clone()).or_default();
        let time = begin.time;
        // System calls do not nest, and nor do work items, so an open one has lost its end. But two sets of events can
        // record the same system call, and then the second beginning is ignored.
        if matches!(begin.kind, SliceKind::SystemCall | SliceKind::Work)
            && let Some(index) = track.last_with(begin.kind, begin.key)
        {
            if begin.kind == SliceKind::SystemCall && track.open[index].begin.name == begin.name {
                return;
            }
            track.give_up(&track_key, time, |open| open.begin.kind == begin.kind, out);
        }
        // A thread that is about to stop its runtime may find that another has done so, and ask again.
        if begin.kind == SliceKind::Pause && !track.open.is_empty() {
            return;
        }
        if let Some(last) = track.open.last_mut()
            && begin.restates(&last.begin)
        {
            last.begin.arguments = begin.arguments;
            return;
        }
        if track.open.len() >= limits::SLICE_DEPTH {
            out.emit_activity(ActivityEvent::Leftover(time, Leftover::TooDeep));
            // Where slices nest strictly, the new slice is dropped, and later its end.
            if begin.place != SlicePlacement::Overlapping && begin.kind != SliceKind::Provider {
                *track.too_deep.entry((begin.kind, begin.key)).or_default() += 1;
                return;
            }
            // Otherwise each end names the slice that it closes. Room is made by giving up the oldest slice, which is
            // the likeliest never to get an end.
            let oldest = track.open[0].serial;
            track.give_up(&track_key, time, |open| open.serial == oldest, out);
        }
        self.serial += 1;
        let open = track.lay_out(begin, self.serial);
        track.open.push(open);
    }

    pub fn end(&mut self, track_key: &TrackKey, ending: SliceEdge, out: &mut impl Emit) {
        let Some(track) = self.tracks.get_mut(track_key) else {
            report_unmatched_end(&ending, out);
            return;
        };
        // The end belongs to a slice that was dropped for lying too deep.
        if let Some(count @ 1..) = track.too_deep.get_mut(&(ending.kind, ending.key)) {
            *count -= 1;
            return;
        }
        let Some(index) = track.last_with(ending.kind, ending.key) else {
            report_unmatched_end(&ending, out);
            return;
        };
        let mut open = track.open.remove(index);
        // A thread that ends a slice has left any binder call that it made within the slice, so that call failed.
        track.give_up(
            track_key,
            ending.time,
            |inner| inner.serial > open.serial && inner.begin.kind == SliceKind::Binder,
            out,
        );
        open.begin.arguments = merged_arguments(open.begin.arguments.take(), ending.arguments);
        open.begin.writer = ending.writer;
        let is_ended = true;
        track.close(track_key, open, ending.time, is_ended, out);
        if track.open.is_empty() {
            self.tracks.remove(track_key);
        }
    }

    /// Emits a slice whose beginning and end are both known.
    pub fn emit_whole(&mut self, track_key: TrackKey, begin: SliceEdge, end: Time, out: &mut impl Emit) {
        let mut empty_track = OpenTrack::default();
        let track = self.tracks.get_mut(&track_key).unwrap_or(&mut empty_track);
        // The slice is never open, so it needs no serial number. Those start at 1.
        let no_serial = 0;
        let open = track.lay_out(begin, no_serial);
        let is_ended = true;
        track.close(&track_key, open, end, is_ended, out);
    }

    /// Notes, in the open binder slice with the key `call`, which thread received the call and when.
    pub fn set_peer(&mut self, track_key: &TrackKey, call: u64, peer: (Tid, Time)) {
        if let Some(track) = self.tracks.get_mut(track_key)
            && let Some(index) = track.last_with(SliceKind::Binder, call)
        {
            track.open[index].begin.peer = Some(peer);
        }
    }

    /// Gives up the slices that satisfy `is_lost`, on all tracks and in a repeatable order.
    fn give_up(&mut self, time: Time, is_lost: impl Fn(&OpenSlice) -> bool, out: &mut impl Emit) {
        let mut tracks: Vec<(&TrackKey, &mut OpenTrack)> = self.tracks.iter_mut().collect();
        tracks.sort_by_key(|&(track_key, _)| track_key);
        for (track_key, track) in tracks {
            track.give_up(track_key, time, &is_lost, out);
        }
        self.tracks.retain(|_, track| !track.open.is_empty());
    }

    pub fn give_up_all(&mut self, time: Time, out: &mut impl Emit) {
        self.give_up(time, |_| true, out);
    }

    /// After a loss of events, gives up the slices for which a later slice's end could be mistaken. An end with a key
    /// of its own closes the right slice or none, so such slices stay open.
    pub fn give_up_at_loss(&mut self, time: Time, out: &mut impl Emit) {
        self.give_up(
            time,
            |open| {
                open.begin.place != SlicePlacement::Overlapping && open.begin.kind != SliceKind::TrackEvent
            },
            out,
        );
    }

    pub fn give_up_key(&mut self, kind: SliceKind, key: u64, time: Time, out: &mut impl Emit) {
        self.give_up(time, |open| (open.begin.kind, open.begin.key) == (kind, key), out);
    }

    /// Gives up a thread's slices, so that a later thread with the same tid starts afresh.
    pub fn give_up_thread(&mut self, tid: i32, time: Time, out: &mut impl Emit) {
        for name in ["", SYSTEM_CALL_TRACK] {
            let track_key = TrackKey::Thread(tid, name.to_owned());
            if let Some(mut track) = self.tracks.remove(&track_key) {
                track.give_up(&track_key, time, |_| true, out);
            }
        }
    }
}

fn report_unmatched_end(ending: &SliceEdge, out: &mut impl Emit) {
    // Every new thread begins by returning from a system call, so that is no sign of missing events.
    if ending.kind != SliceKind::SystemCall {
        out.emit_activity(ActivityEvent::Leftover(ending.time, Leftover::UnmatchedEnd));
    }
}

/// The fields of two JSON objects together. Where both have a field, the value of `second` wins.
fn merged_arguments(first: Option<String>, second: Option<String>) -> Option<String> {
    let (Some(first_json), Some(second_json)) = (&first, &second) else { return first.or(second) };
    let mut fields: Fields = serde_json::from_str(first_json).ok()?;
    fields.extend(serde_json::from_str::<Fields>(second_json).ok()?);
    serde_json::to_string(&fields).ok()
}
