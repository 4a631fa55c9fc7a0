//! What each thread and each CPU did, with exact range queries. It knows nothing of files or terminals.
//!
//! A thread's *lane* is its life as a sequence of *intervals*: running, ready, waiting or unknown. A CPU's lane is a
//! sequence of *CPU slices*, each with one occupant. Lanes only grow, and nothing in them is ever revised. Many queries
//! take *edges*: ascending times, such as the borders of the screen's columns. All lengths are in nanoseconds.
//!
//! - `model`: the [`Timeline`], with its threads and processes. `tid_index` finds the thread that had a tid.
//! - `builder`: turns events into lanes. `survey` first works out what the recording covers, and `census` counts
//!   threads.
//! - `lane_store`, `thread_row` and `peaks`: how a thread's lane is stored.
//! - `thread_lane`, `shares` and `totals`: the queries on a thread's lane. `history` extends them past a cut's edges.
//! - `cpu_lane`: how a CPU's lane is stored and queried.
//! - `group_index` and `load_curve`: sums over many threads.

mod builder;
mod census;
mod cpu_lane;
mod group_index;
mod history;
mod lane_store;
mod load_curve;
mod model;
mod peaks;
mod shares;
mod survey;
mod thread_lane;
mod thread_row;
mod tid_index;
mod totals;

pub use builder::{Builder, Setup};
pub use census::ThreadCensus;
pub use cpu_lane::{CpuLane, CpuShares};
pub use group_index::{GroupIndex, MAX_THREADS_SUMMED, Running};
pub use history::History;
pub use load_curve::Load;
pub use model::{Process, Thread, Timeline};
pub use peaks::IntervalKind;
pub use shares::Shares;
pub use survey::{InferredCoverage, Survey};
pub use thread_lane::ThreadLane;
pub use tid_index::TidIndex;
pub use totals::Totals;
