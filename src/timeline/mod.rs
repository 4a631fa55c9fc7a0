//! Per-thread and per-CPU lanes, and exact range queries on them. It knows nothing of files or terminals.

mod builder;
mod census;
mod cpu_lane;
mod history;
mod lane_store;
mod load_curve;
mod model;
mod peaks;
mod process_index;
mod survey;
mod thread_lane;
mod totals;
mod turn;

pub use builder::{Builder, Setup};
pub use census::Census;
pub use cpu_lane::{CpuLane, CpuShares};
pub use history::History;
pub use load_curve::Load;
pub use model::{Process, Thread, Timeline};
pub use peaks::Stretch;
pub use process_index::{MAX_THREADS_SUMMED, ProcessIndex, Running};
pub use survey::{Findings, Survey};
pub use thread_lane::{Shares, ThreadLane};
pub use totals::Totals;
