//! What runlane itself stores in a trace file. This module knows no trace format.
//!
//! Everything is stored in a `block`. `plan_codec` encodes the plan of a cut, and `plan_check` validates it. A cut's
//! stacks (`stacks_codec`) and tracks (`activity_codec`) are large, and each is an `attachment` that is decoded on
//! demand.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. Its *plan* stores what its events alone cannot
//! give. Its *tracks* are its slices, counters, interrupts and disk requests.

pub mod activity_codec;
pub mod attachment;
pub mod block;
mod plan_check;
pub mod plan_codec;
pub mod stacks_codec;
