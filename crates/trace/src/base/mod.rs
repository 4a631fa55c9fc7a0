//! What any program needs: errors, limits, progress and parallel work. It knows nothing of traces.

pub(crate) mod batch;
pub mod bytes;
pub mod capped;
pub mod contained;
pub mod error;
pub(crate) mod in_place;
pub mod limits;
pub mod monitor;
pub mod parallel;
pub mod prefetch;
pub mod secrets;
pub mod tid_table;
pub mod wire;
pub mod workers;
