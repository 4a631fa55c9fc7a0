//! Where a pass gets its *activity*: slices, counters, interrupts and disk requests.
//!
//! Activity takes a pass of its own, after the timeline's, so a command that needs only the scheduler never decodes it.
//!
//! A *pass* is one read of a trace's events, in time order. A *cut* is a time range of a trace, exported as a trace of
//! its own.

use std::iter::Peekable;

use super::Trace;
use super::pairing::Pairer;
use crate::event::{Emit, Kinds, ProblemKind, Problems, Time};
use crate::format::payloads::Payloads;
use crate::format::reader::{Reader, Record};
use crate::stored::activity_codec::{StoredActivity, TRACKS};

pub enum ActivitySource<'a> {
    /// The activity is paired up from the trace's records.
    Recorded(Box<Pairer<'a>>),
    /// The trace is a cut, which stores its activity already paired up, since one end of an item may lie outside the
    /// cut's range.
    Stored(Box<Peekable<StoredActivity>>),
}

impl<'a> ActivitySource<'a> {
    /// Returns the source, if `wanted` includes activity, and all the kinds that the pass must then decode.
    pub fn new(
        trace: &'a Trace,
        reader: &'a dyn Reader,
        wanted: Kinds,
        problems: &mut Problems,
    ) -> (Option<ActivitySource<'a>>, Kinds) {
        if !wanted.intersects(Kinds::ACTIVITY) {
            return (None, wanted);
        }
        match TRACKS.read(trace.stored()) {
            Some(Ok(stored)) => {
                let source = ActivitySource::Stored(Box::new(stored.peekable()));
                return (Some(source), wanted.without(Kinds::ACTIVITY));
            }
            Some(Err(reason)) => problems.add(ProblemKind::UnreadableBlock, 1, || reason),
            None => {}
        }
        let source = ActivitySource::Recorded(Box::new(Pairer::new(reader)));
        // Losses of events, which are among the `NOTICES`, and thread exits end open slices.
        (Some(source), wanted | Kinds::NOTICES | Kinds::EXITS_ONLY)
    }

    /// Takes in `record`, and emits the items that have ended by its time. The pass calls this before it translates
    /// the record into other events.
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

    /// Emits all remaining items. `end` is the end of the recording.
    pub fn finish(self, end: Time, out: &mut impl Emit) {
        match self {
            ActivitySource::Recorded(mut pairer) => pairer.finish(end, out),
            ActivitySource::Stored(stored) => {
                for event in *stored {
                    out.emit_activity(event);
                }
            }
        }
    }
}

impl Trace {
    /// Whether the trace may have any activity. For some formats that is known only after a pass.
    #[doc(hidden)]
    pub fn has_activity(&self) -> bool {
        TRACKS.is_in(self.stored())
            || self.metadata().has_unindexed_activity
            || self.seen.lock().intersects(Kinds::ACTIVITY)
    }
}
