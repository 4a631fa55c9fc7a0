//! A trace in memory: its timeline and its activity in packed storage, and the code that loads them.
//!
//! - `store`: packed containers with range queries, which do not know what their values mean.
//! - `timeline`: what each thread and each CPU did, built from the scheduler's events.
//! - `activity`: slices, counters, interrupts and disk requests, tied to the timeline's threads.
//! - `tracks`: one interface to all that the viewer draws along the time axis.
//! - `load`: fills a timeline, its activity and its stacks from an open trace, or from the cache.

pub mod activity;
pub mod load;
pub mod store;
pub mod timeline;
pub mod tracks;
