//! Answers drawn from a trace in memory. Nothing here reads a file or writes a sentence.
//!
//! - `ranking`: each thread's or process's totals in a range.
//! - `delays`, `contention` and `chain`: long ready intervals and waits, who ran instead, and who woke whom.
//! - `burns` and `troubles`: sustained running, and one ranking of that together with delays.
//! - `activity`: slices, counters, interrupts and disk requests, summed over a range.
//! - `code`: stacks joined to the timeline, as profiles and flame graphs.
//! - `diagnosis`: finds the causes of slowness.
//! - `compare`: finds what changed between two traces.
//! - `rules` and `blind_spots`: checks a limit, and whether the trace could hide a breach of it.
//! - `filter` and `pools`: choosing threads, and grouping them by name.
//! - [`LoadedTrace`]: the parts of a trace that the larger analyses take together.

pub mod activity;
pub mod blind_spots;
pub mod burns;
pub mod chain;
pub mod code;
pub mod compare;
pub mod contention;
pub mod delays;
pub mod diagnosis;
pub mod filter;
mod loaded;
pub mod pools;
pub mod ranking;
pub mod rules;
pub mod troubles;

pub use loaded::LoadedTrace;
