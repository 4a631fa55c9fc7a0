//! Answers drawn from a timeline: totals, delays, who ran instead, wake chains, and their causes.

pub mod activity;
pub mod blind_spots;
pub mod burns;
pub mod chain;
pub mod code;
pub mod compare;
pub mod contention;
pub mod delays;
pub mod diagnosis;
pub mod filter;
mod loaded;
pub mod pools;
pub mod ranking;
pub mod rules;
pub mod troubles;

pub use loaded::LoadedTrace;
