//! The events that a caller can ask a stream for.

use crate::event::{
    ActivityEvent, CompactContextSwitch, ContextSwitch, CounterValue, DiskRequest, Event, Interrupt, Kinds,
    Mark, Process, Slice, ThreadExit, ThreadInfo, ThreadStart, WakeUp,
};

/// A type of event that [`Stream::on`](crate::Stream::on) can deliver. Only runlane implements it.
pub trait StreamEvent: Selected {}

/// Picks one type of event out of the stream. This trait is not exported, so that it can change.
pub trait Selected {
    /// The kinds that a pass must decode for this type.
    const KINDS: Kinds;
    /// The content of `event`, if it is of this type.
    fn select(event: &Event) -> Option<&Self>;
}

/// Implements [`StreamEvent`] for types that are variants of [`Event`].
macro_rules! stream_events {
    ($($event:ty = $variant:ident in $kinds:ident;)*) => {$(
        impl StreamEvent for $event {}

        impl Selected for $event {
            const KINDS: Kinds = Kinds::$kinds;

            fn select(event: &Event) -> Option<&Self> {
                if let Event::$variant(event) = event { Some(event) } else { None }
            }
        }
    )*};
}

stream_events! {
    ContextSwitch = Switch in SWITCHES;
    CompactContextSwitch = CompactSwitch in COMPACT_SWITCHES;
    WakeUp = WakeUp in WAKE_UPS;
    ThreadStart = ThreadStart in STARTS;
    ThreadExit = ThreadExit in EXITS;
    ThreadInfo = ThreadInfo in THREAD_INFO;
    Process = Process in PROCESSES;
    Mark = Mark in MARKS;
}

/// Implements [`StreamEvent`] for types that are variants of [`ActivityEvent`].
macro_rules! activity_events {
    ($($event:ty = $variant:ident in $kinds:ident;)*) => {$(
        impl StreamEvent for $event {}

        impl Selected for $event {
            const KINDS: Kinds = Kinds::$kinds;

            fn select(event: &Event) -> Option<&Self> {
                let Event::Activity(event) = event else { return None };
                if let ActivityEvent::$variant(event) = &**event { Some(event) } else { None }
            }
        }
    )*};
}

activity_events! {
    Slice = Slice in SLICES;
    CounterValue = Counter in COUNTERS;
    Interrupt = Interrupt in INTERRUPTS;
    DiskRequest = Disk in DISK;
}
