//! When the machine was asleep: the long silences between the two `suspend_resume` events of a step.
//!
//! A clock that counts sleep jumps once, and which step the jump falls in depends on the kind of sleep.

use super::Translator;
use crate::event::{Emit, Event, Span, Time};
use crate::format::linux::SuspendStep;

/// A step of unknown name may be one that only waits for devices.
const SHORTEST_SLEEP_NANOS: u64 = 1_000_000;
const SHORTEST_UNNAMED_SLEEP_NANOS: u64 = 100_000_000;

#[derive(Clone, Copy)]
pub(super) struct Suspending {
    last_event: Time,
    shortest_sleep: u64,
}

impl Translator {
    pub(super) fn suspend_step(&mut self, time: Time, step: SuspendStep) {
        let shortest_sleep = if step.is_named { SHORTEST_SLEEP_NANOS } else { SHORTEST_UNNAMED_SLEEP_NANOS };
        self.suspending = step.begins.then_some(Suspending { last_event: time, shortest_sleep });
    }

    /// Takes the time of any event within a step.
    #[cold]
    pub(super) fn notice_sleep(&mut self, time: Time, out: &mut impl Emit) {
        let Some(step) = &mut self.suspending else { return };
        let silence = Span::new(step.last_event, time);
        step.last_event = silence.to;
        if silence.nanos() >= step.shortest_sleep {
            out.emit(Event::Suspension(silence));
        }
    }
}
