//! Per-thread and per-CPU lanes, and exact range queries on them. It knows nothing of files or terminals.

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
mod tid_index;
mod totals;
mod turn;

pub use crate::tracks;
pub use builder::{Builder, Setup};
pub use census::Census;
pub use cpu_lane::{CpuLane, CpuShares};
pub use group_index::{GroupIndex, MAX_THREADS_SUMMED, Running};
pub use history::History;
pub use load_curve::Load;
pub use model::{Process, Thread, Timeline};
pub use peaks::IntervalKind;
pub use shares::Shares;
pub use survey::{Findings, Survey};
pub use thread_lane::ThreadLane;
pub use tid_index::TidIndex;
pub use totals::Totals;
