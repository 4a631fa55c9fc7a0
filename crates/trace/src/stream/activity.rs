//! Where a pass gets its slices, counters, interrupts and disk requests.

use std::iter::Peekable;

use super::Trace;
use super::pairing::Pairer;
use crate::event::{Emit, Kinds, ProblemKind, Problems, Time};
use crate::format::payloads::Payloads;
use crate::format::reader::{Reader, Record};
use crate::stored::activity_codec::{StoredActivity, TRACKS};

pub enum ActivitySource<'a> {
    Recorded(Box<Pairer<'a>>),
    /// A cut stores them whole, since one end of each may lie outside it.
    Stored(Box<Peekable<StoredActivity>>),
}

impl<'a> ActivitySource<'a> {
    /// Also the kinds to decode for it and for the rest of `wanted`.
    pub fn new(
        trace: &'a Trace,
        reader: &'a dyn Reader,
        wanted: Kinds,
        problems: &mut Problems,
    ) -> (Option<ActivitySource<'a>>, Kinds) {
        if !wanted.any_of(Kinds::ACTIVITY) {
            return (None, wanted);
        }
        match TRACKS.read(trace.stored()) {
            Some(Ok(stored)) => {
                return (
                    Some(ActivitySource::Stored(Box::new(stored.peekable()))),
                    wanted.without(Kinds::ACTIVITY),
                );
            }
            Some(Err(reason)) => problems.add(ProblemKind::UnreadableBlock, 1, || reason),
            None => {}
        }
        (
            Some(ActivitySource::Recorded(Box::new(Pairer::new(reader)))),
            wanted | Kinds::NOTICES | Kinds::BARE_EXITS,
        )
    }

    /// Takes each record before anything else does.
    pub fn record(&mut self, record: &Record, payloads: &Payloads, out: &mut impl Emit) {
        match self {
            ActivitySource::Recorded(pairer) => pairer.record(record, payloads, out),
            ActivitySource::Stored(stored) => {
                while let Some(event) = stored.next_if(|event| event.span().to <= record.time) {
                    out.emit_activity(event);
                }
            }
        }
    }

    /// `end` is that of the recording.
    pub fn finish(self, end: Time, out: &mut impl Emit) {
        match self {
            ActivitySource::Recorded(mut pairer) => pairer.finish(end, out),
            ActivitySource::Stored(stored) => stored.for_each(|event| out.emit_activity(event)),
        }
    }
}

impl Trace {
    /// Whether it may have any. Some formats tell only once a pass has been made.
    #[doc(hidden)]
    pub fn has_activity(&self) -> bool {
        TRACKS.is_in(self.stored())
            || self.metadata().has_unseen_activity
            || self.seen.lock().any_of(Kinds::ACTIVITY)
    }
}
