//! Read Windows and Linux scheduler traces as a stream of events, and keep comment marks in them.
//!
//! Open a [`Trace`], register consumers on its [`Stream`], and process it. Memory stays bounded whatever
//! the size of the file, and events arrive in time order.
//!
//! ```
//! # fn main() -> Result<(), runlane::Error> {
//! let trace = runlane::Trace::open("assets/demo.pftrace")?;
//! let mut switches = 0;
//! let mut stream = trace.stream();
//! stream.use_context_switches(|_| switches += 1);
//! stream.process()?;
//! assert_eq!(switches, 2074);
//! # Ok(())
//! # }
//! ```
//!
//! [`Trace::comment_mark_at`] saves a mark into the file. `examples/` has complete programs.
//!
//! What is documented here keeps working in later releases. Hidden items may change at any time.
//! With `default-features = false` the package is only this library, without the viewer, clap or TLS.

#[cfg(feature = "program")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "program")]
mod explaining;
#[cfg(feature = "program")]
#[doc(hidden)]
pub mod export;
#[cfg(feature = "program")]
#[doc(hidden)]
pub mod naming;
#[cfg(feature = "program")]
#[doc(hidden)]
pub mod report;
#[cfg(feature = "program")]
#[doc(hidden)]
pub mod search;
#[cfg(feature = "program")]
#[doc(hidden)]
pub mod ui;

pub use runlane_trace::{
    CompactContextSwitch, Consumer, ConsumerSchedule, ContextSwitch, CounterValue, DiskOperation,
    DiskRequest, Error, ErrorKind, Interrupt, InterruptKind, Level, MAX_MARK_CHARS, MAX_MARK_ID, Mark,
    MarkError, Outcome, Pid, Problem, ProblemKind, Process, ProcessChange, Progress, RawEvent, Slice,
    SliceKind, StopHandle, Stream, StreamEvent, ThreadExit, ThreadInfo, ThreadStart, ThreadState, Tid, Time,
    Trace, Unsaved, WaitReason, WakeContext, WakeUp,
};
