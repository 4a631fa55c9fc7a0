//! What runlane itself keeps in a trace. It knows no format.

pub mod activity_codec;
pub mod block;
mod plan_check;
pub mod plan_codec;
mod stacks_codec;
