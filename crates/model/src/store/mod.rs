//! Packed, append-only rows with range queries. It does not know what the rows mean.

pub mod arena;
pub mod column;
pub mod curve;
pub mod instants;
pub mod levels;
pub mod packed;
pub mod rows;
pub mod spans;
