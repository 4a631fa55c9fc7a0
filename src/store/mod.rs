//! Packed, append-only rows with range queries. It does not know what the rows mean.

pub mod arena;
pub mod packed;
pub mod rows;
