//! Packed, append-only containers with range queries. They do not know what their values mean.
//!
//! - `rows` keeps a lane's rows in bit-packed blocks (`packed`), which lie in an `arena`. `curve` is a step function
//!   built on those rows.
//! - `column` is a list that need not fit in memory. `instants` (sorted times) and `spans` (labelled spans that do not
//!   overlap) are built on it.
//! - `levels` holds a counter's values.

pub mod arena;
pub mod column;
pub mod curve;
pub mod instants;
pub mod levels;
pub mod packed;
pub mod rows;
pub mod spans;
