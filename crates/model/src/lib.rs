//! A trace in memory: its timeline and tracks in packed storage, loading them, and the cache.

pub mod activity;
pub mod load;
pub mod store;
pub mod timeline;
pub mod tracks;
