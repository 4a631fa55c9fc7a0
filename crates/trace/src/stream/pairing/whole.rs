//! Nests slices that are recorded whole, with their ends, as they begin. Such slices may come in any order, so those
//! that begin at one instant are held back and then opened, the longest first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::slices::{OpenSlices, SliceEdge, TrackKey};
use crate::event::{Emit, Time};
use crate::format::step::key_of;

#[derive(Default)]
pub struct WholeSlices {
    /// The slices that began at the latest step's time, each with its end.
    beginning: Vec<(TrackKey, SliceEdge, Time)>,
    /// The ends of the open slices, by time, and then innermost first.
    ends: BTreeMap<(Time, Reverse<u64>), (TrackKey, SliceEdge)>,
    opened_count: u64,
}

impl WholeSlices {
    pub fn add(&mut self, track: TrackKey, begin: SliceEdge, end: Time) {
        self.beginning.push((track, begin, end));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.beginning.is_empty() && self.ends.is_empty()
    }

    /// Opens the slices that began before `time`, and ends those that have ended by then.
    pub fn advance_to(&mut self, time: Time, slices: &mut OpenSlices, out: &mut impl Emit) {
        if self.beginning.first().is_some_and(|(_, begin, _)| begin.time < time) {
            self.open_held(slices, out);
        }
        while let Some(next) = self.ends.first_entry().filter(|next| next.get().1.time <= time) {
            let (track, ending) = next.remove();
            slices.end(&track, ending, out);
        }
    }

    fn open_held(&mut self, slices: &mut OpenSlices, out: &mut impl Emit) {
        self.beginning.sort_by_key(|&(.., end)| Reverse(end));
        for (track, begin, end) in self.beginning.drain(..) {
            if end == begin.time {
                slices.emit_whole(track, begin, end, out);
                continue;
            }
            self.opened_count += 1;
            // With a key of its own, the slice is closed by no other end.
            let key = key_of(self.opened_count);
            let ending = SliceEdge { time: end, name: String::new(), arguments: None, key, ..begin };
            self.ends.insert((end, Reverse(self.opened_count)), (track.clone(), ending));
            slices.begin(track, SliceEdge { key, ..begin }, out);
        }
    }

    /// Ends every slice, at its own time.
    pub fn finish(&mut self, slices: &mut OpenSlices, out: &mut impl Emit) {
        self.open_held(slices, out);
        self.advance_to(Time::MAX, slices, out);
    }
}
