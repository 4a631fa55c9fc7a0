//! Building blocks that know no trace format.
//!
//! - Failure: `error`, `limits` on input, `contained` panics, `capped` sums.
//! - Threads: `workers`, `parallel` work, and the `monitor` of its progress.
//! - Input: `bytes`, protobuf's `wire` format, a `command_line`'s telling argument, and masking `secrets`.
//! - Speed in hot loops: `in_place`, `prefetch` and `tid_table`.

pub mod bytes;
pub mod capped;
pub mod command_line;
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
