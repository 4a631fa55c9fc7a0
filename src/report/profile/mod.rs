//! Writes a *profile*, a list of stacks with their weights, in the formats that are not tables.

pub mod pprof;
pub mod svg;
pub mod text;
