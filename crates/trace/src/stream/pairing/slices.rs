//! The slices that are open on each track.
//!
//! An end closes only a slice of its own kind and key, so that one kind's missing events never shift another's.

use rustc_hash::FxHashMap;

use crate::base::limits;
use crate::event::{ActivityEvent, Emit, Leftover, Pid, Slice, SliceKind, Tid, Time};
use crate::format::step::Place;

/// Each with its name, which is empty for the owner's own track.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TrackKey {
    Thread(i32, String),
    Process(Option<Pid>, String),
}

/// A beginning, or what an end adds to it.
pub struct Opening {
    pub time: Time,
    pub name: String,
    pub kind: SliceKind,
    pub key: u64,
    pub place: Place,
    pub pid: Option<Pid>,
    pub arguments: Option<String>,
    pub peer: Option<(Tid, Time)>,
    /// The thread that recorded this event.
    pub writer: Option<Tid>,
}

impl Opening {
    /// .NET writes some starts twice, the second time in a later version: the same fields, and more after them.
    fn restates(&self, earlier: &Opening) -> bool {
        let (Some(own), Some(first)) = (&self.arguments, &earlier.arguments) else { return false };
        (self.kind, self.key) == (SliceKind::Provider, earlier.key)
            && own.strip_prefix(first.trim_end_matches('}')).is_some_and(|more| more.starts_with(','))
    }
}

struct Open {
    opening: Opening,
    serial: u64,
    parent: Option<u64>,
    depth: u32,
    row: u32,
    /// Of the slices directly within it that have ended.
    children_nanos: u64,
}

#[derive(Default)]
struct Track {
    /// In the order in which they began.
    open: Vec<Open>,
    /// The kinds and keys of those that were too deep and have yet to end, with how many there are of each.
    too_deep: FxHashMap<(SliceKind, u64), u64>,
}

#[derive(Default)]
pub struct Slices {
    /// Only those on which something is open.
    tracks: FxHashMap<TrackKey, Track>,
    serial: u64,
}

impl Track {
    fn last_with(&self, kind: SliceKind, key: u64) -> Option<usize> {
        self.open.iter().rposition(|open| (open.opening.kind, open.opening.key) == (kind, key))
    }

    fn place(&self, opening: Opening, serial: u64) -> Open {
        let parent = match opening.place {
            Place::Thread => self.open.last(),
            Place::BesideThread | Place::Process => {
                self.last_with(opening.kind, opening.key).map(|at| &self.open[at])
            }
            Place::Overlapping => None,
        };
        // Slices that overlap in a chain would otherwise go down without end.
        let mut row = parent.map_or(0, |parent| (parent.row + 1) % limits::SLICE_DEPTH as u32);
        let mut taken: Vec<u32> =
            self.open.iter().map(|open| open.row).filter(|&taken| taken >= row).collect();
        taken.sort_unstable();
        row += (row..).zip(taken).take_while(|(free, taken)| free == taken).count() as u32;
        let depth = match opening.place {
            Place::Thread => self.open.len() as u32,
            _ => parent.map_or(0, |parent| parent.depth + 1),
        };
        Open { opening, serial, parent: parent.map(|parent| parent.serial), depth, row, children_nanos: 0 }
    }

    fn close(&mut self, key: &TrackKey, open: Open, until: Time, is_ended: bool, out: &mut impl Emit) {
        let Opening { time, name, kind, pid, arguments, peer, writer, .. } = open.opening;
        let nanos = if is_ended { until - time } else { 0 };
        if let Some(parent) = self.open.iter_mut().rfind(|other| Some(other.serial) == open.parent) {
            parent.children_nanos = parent.children_nanos.saturating_add(nanos);
        }
        let (tid, track) = match key {
            TrackKey::Thread(tid, track) => (super::tid(*tid), track),
            TrackKey::Process(_, track) => (None, track),
        };
        out.emit_activity(ActivityEvent::Slice(Slice {
            time,
            end: is_ended.then_some(until),
            name,
            kind,
            tid,
            pid,
            track: Some(track.clone()).filter(|track| !track.is_empty()),
            depth: open.depth,
            self_nanos: nanos.saturating_sub(open.children_nanos),
            arguments,
            peer,
            ended_by: if is_ended && tid.is_none() { writer } else { None },
            row: open.row,
            until,
        }));
    }

    /// Their ends will never be known.
    fn give_up(&mut self, key: &TrackKey, time: Time, is_lost: impl Fn(&Open) -> bool, out: &mut impl Emit) {
        let lost: Vec<Open> = self.open.extract_if(.., |open| is_lost(open)).collect();
        lost.into_iter().rev().for_each(|open| self.close(key, open, time, false, out));
    }
}

impl Slices {
    pub fn begin(&mut self, key: TrackKey, opening: Opening, out: &mut impl Emit) {
        let track = self.tracks.entry(key.clone()).or_default();
        let time = opening.time;
        // Neither of these can lie within another. Two sets of events can record the same system call.
        if matches!(opening.kind, SliceKind::SystemCall | SliceKind::Work)
            && let Some(at) = track.last_with(opening.kind, opening.key)
        {
            if opening.kind == SliceKind::SystemCall && track.open[at].opening.name == opening.name {
                return;
            }
            track.give_up(&key, time, |open| open.opening.kind == opening.kind, out);
        }
        if let Some(last) = track.open.last_mut().filter(|last| opening.restates(&last.opening)) {
            return last.opening.arguments = opening.arguments;
        }
        if track.open.len() >= limits::SLICE_DEPTH {
            out.emit_activity(ActivityEvent::Leftover(time, Leftover::TooDeep));
            // Where ends say what they close, the oldest is the likeliest never to get one.
            if opening.place != Place::Overlapping && opening.kind != SliceKind::Provider {
                return *track.too_deep.entry((opening.kind, opening.key)).or_default() += 1;
            }
            let oldest = track.open[0].serial;
            track.give_up(&key, time, |open| open.serial == oldest, out);
        }
        self.serial += 1;
        let open = track.place(opening, self.serial);
        track.open.push(open);
    }

    pub fn end(&mut self, key: &TrackKey, ending: Opening, out: &mut impl Emit) {
        let track = self.tracks.get_mut(key);
        let Some((track, at)) =
            track.and_then(|track| track.last_with(ending.kind, ending.key).map(|at| (track, at)))
        else {
            return self.end_of_nothing(key, &ending, out);
        };
        if let Some(count @ 1..) = track.too_deep.get_mut(&(ending.kind, ending.key)) {
            return *count -= 1;
        }
        let mut open = track.open.remove(at);
        // A thread that ends a slice is no longer in a call that it made within it, so that call failed.
        track.give_up(
            key,
            ending.time,
            |inner| inner.serial > open.serial && inner.opening.kind == SliceKind::Binder,
            out,
        );
        open.opening.arguments = joined(open.opening.arguments.take(), ending.arguments);
        open.opening.writer = ending.writer;
        track.close(key, open, ending.time, true, out);
        if track.open.is_empty() {
            self.tracks.remove(key);
        }
    }

    fn end_of_nothing(&mut self, key: &TrackKey, ending: &Opening, out: &mut impl Emit) {
        match self.tracks.get_mut(key).and_then(|track| track.too_deep.get_mut(&(ending.kind, ending.key))) {
            Some(count @ 1..) => *count -= 1,
            // Every new thread begins by returning from one.
            _ if ending.kind == SliceKind::SystemCall => {}
            _ => out.emit_activity(ActivityEvent::Leftover(ending.time, Leftover::UnmatchedEnd)),
        }
    }

    /// One that needs no pairing.
    pub fn whole(&mut self, key: TrackKey, opening: Opening, end: Time, out: &mut impl Emit) {
        let mut idle = Track::default();
        let track = self.tracks.get_mut(&key).unwrap_or(&mut idle);
        let open = track.place(opening, 0);
        track.close(&key, open, end, true, out);
    }

    /// Tells a binder call which thread took it.
    pub fn set_peer(&mut self, key: &TrackKey, call: u64, peer: (Tid, Time)) {
        if let Some(track) = self.tracks.get_mut(key)
            && let Some(at) = track.last_with(SliceKind::Binder, call)
        {
            track.open[at].opening.peer = Some(peer);
        }
    }

    fn give_up(&mut self, time: Time, is_lost: impl Fn(&Open) -> bool, out: &mut impl Emit) {
        let mut tracks: Vec<(&TrackKey, &mut Track)> = self.tracks.iter_mut().collect();
        tracks.sort_by_key(|&(key, _)| key);
        for (key, track) in tracks {
            track.give_up(key, time, &is_lost, out);
        }
        self.tracks.retain(|_, track| !track.open.is_empty());
    }

    pub fn give_up_all(&mut self, time: Time, out: &mut impl Emit) {
        self.give_up(time, |_| true, out);
    }

    /// Only those that an end could mistake for another. An end with a key of its own closes the right slice or none.
    pub fn give_up_recorded_by_kernel(&mut self, time: Time, out: &mut impl Emit) {
        self.give_up(
            time,
            |open| open.opening.place != Place::Overlapping && open.opening.kind != SliceKind::TrackEvent,
            out,
        );
    }

    pub fn give_up_key(&mut self, kind: SliceKind, key: u64, time: Time, out: &mut impl Emit) {
        self.give_up(time, |open| (open.opening.kind, open.opening.key) == (kind, key), out);
    }

    /// A later thread with its tid starts afresh.
    pub fn give_up_thread(&mut self, tid: i32, time: Time, out: &mut impl Emit) {
        for name in ["", "system calls"] {
            let key = TrackKey::Thread(tid, name.to_owned());
            if let Some(mut track) = self.tracks.remove(&key) {
                track.give_up(&key, time, |_| true, out);
            }
        }
    }
}

/// The fields of two JSON objects together. The second's win.
fn joined(first: Option<String>, second: Option<String>) -> Option<String> {
    let (Some(one), Some(other)) = (&first, &second) else { return first.or(second) };
    let mut fields: crate::format::listing::Fields = serde_json::from_str(one).ok()?;
    fields.extend(serde_json::from_str::<crate::format::listing::Fields>(other).ok()?);
    serde_json::to_string(&fields).ok()
}
