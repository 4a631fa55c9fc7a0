//! Scheduler traces as files and as streams of events: the formats, time order, and the marks saved in them.
//!
//! The `runlane` package exports the documented items. The hidden modules are for runlane's other crates, and each
//! uses only those above it:
//!
//! | Module | What it holds |
//! |---|---|
//! | `base` | Errors, limits, progress, parallel work, byte and protobuf parsing, masking of credentials |
//! | `os` | Files, permissions, memory, the cache and signals |
//! | `event` | The shared types: times, ids, events, intervals, coverage, marks, the plan of a cut |
//! | `stacks` | Call stacks, each stored once, and when they occurred |
//! | `stored` | The blocks that runlane itself stores in a trace |
//! | `format` | A reader and a writer for each file format |
//! | `stream` | An open [`Trace`], and passes over its events in time order |
//! | `marks` | The rules for marks, and saving them safely |
//!
//! A *cut* is a time range of a trace, exported as a file of its own. *Activity* is what a trace holds beside
//! scheduling: slices, counters, interrupts and disk requests.
#![warn(missing_docs)]

#[doc(hidden)]
pub mod base;
#[doc(hidden)]
pub mod event;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod marks;
#[doc(hidden)]
pub mod os;
#[doc(hidden)]
pub mod stacks;
#[doc(hidden)]
pub mod stored;
#[doc(hidden)]
pub mod stream;

#[doc(inline)]
pub use base::error::{Error, ErrorKind};
#[doc(inline)]
pub use event::{
    CompactContextSwitch, ContextSwitch, CounterValue, DiskOperation, DiskRequest, Interrupt, InterruptKind,
    Level, MAX_MARK_CHARS, MAX_MARK_ID, Mark, Pid, Problem, ProblemKind, Process, ProcessChange, Slice,
    SliceKind, ThreadExit, ThreadInfo, ThreadStart, ThreadState, Tid, Time, WaitReason, WakeContext, WakeUp,
};
#[doc(inline)]
pub use marks::{MarkError, Unsaved};
#[doc(inline)]
pub use stream::{
    Consumer, ConsumerSchedule, Outcome, Progress, RawEvent, StopHandle, Stream, StreamEvent, Trace,
};
