//! Answers drawn from a trace in memory. Nothing here reads a file or writes a sentence.
//!
//! - `ranking`: each thread's or process's totals in a range.
//! - `delays`, `contention` and `burns`: long ready intervals and waits, who ran instead, and sustained running.
//! - `activity`: slices, counters, interrupts and disk requests, summed over a range.
//! - `code`: stacks joined to the timeline, as profiles and flame graphs.
//! - `graph`: who waited for whom, and whether a thread was idle or blocked. `labels`: the cause of each interval.
//! - `objects`: waits, summed by the file, socket or lock that they were on.
//! - `diagnosis`: accounts for the time that somebody waited for, and ranks it by the thresholds in `policy`.
//! - `compare`: finds what changed between two traces.
//! - `rules` and `blind_spots`: checks a limit, and whether the trace could hide a breach of it.
//! - `filter`, `pools` and `sampling`: choosing threads, grouping them by name, and choosing among very many spans.
//! - [`LoadedTrace`]: the parts of a trace that the larger analyses take together.

pub mod activity;
pub mod blind_spots;
mod burns;
pub mod cgroups;
pub mod code;
pub mod compare;
pub mod contention;
pub mod delays;
pub mod diagnosis;
pub mod filter;
pub mod graph;
pub mod labels;
mod loaded;
pub mod objects;
pub mod policy;
pub mod pools;
pub mod ranking;
pub mod rules;
mod sampling;

pub use loaded::LoadedTrace;
