//! Finds when the machine was asleep: in the long silences between the two `suspend_resume` events of a step.
//!
//! A *step* is one stage of suspending or resuming, and a *silence* is a time without any event. A clock that counts
//! sleep leaps forward once for each sleep. Which step that happens in depends on the kind of sleep, so several steps
//! are watched.

use crate::event::{Emit, Event, Span, Time};
use crate::format::linux::SuspendStep;

/// The shortest silence that counts as sleep, in a step in which the machine is known to sleep.
const MIN_SLEEP_NANOS: u64 = 1_000_000;
/// The shortest silence that counts as sleep in a step of unknown name, which may only be waiting for devices.
const MIN_UNNAMED_SLEEP_NANOS: u64 = 100_000_000;

#[derive(Clone, Copy)]
struct OpenStep {
    last_event: Time,
    min_sleep_nanos: u64,
}

#[derive(Default)]
pub struct SleepDetector {
    step: Option<OpenStep>,
}

impl SleepDetector {
    pub fn begin_or_end_step(&mut self, time: Time, step: SuspendStep) {
        let min_sleep_nanos = if step.is_named { MIN_SLEEP_NANOS } else { MIN_UNNAMED_SLEEP_NANOS };
        self.step = step.begins.then_some(OpenStep { last_event: time, min_sleep_nanos });
    }

    #[inline]
    pub fn is_within_step(&self) -> bool {
        self.step.is_some()
    }

    /// Takes the time of each event within a step, and emits a suspension if a long silence came before it.
    #[cold]
    pub fn observe(&mut self, time: Time, out: &mut impl Emit) {
        let Some(step) = &mut self.step else { return };
        let silence = Span::new(step.last_event, time);
        step.last_event = silence.to;
        if silence.nanos() >= step.min_sleep_nanos {
            out.emit(Event::Suspension(silence));
        }
    }
}
