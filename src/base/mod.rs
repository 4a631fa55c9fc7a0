//! What any program needs: errors, limits, progress and parallel work. It knows nothing of traces.

pub(crate) mod batch;
pub(crate) mod bytes;
pub(crate) mod capped;
pub mod contained;
pub(crate) mod error;
pub(crate) mod in_place;
pub(crate) mod limits;
pub mod monitor;
pub(crate) mod parallel;
pub(crate) mod prefetch;
pub(crate) mod secrets;
pub(crate) mod tid_table;
pub mod wire;
pub(crate) mod workers;
