//! What runlane itself keeps in a trace. It knows no format.

pub mod activity_codec;
pub mod attachment;
pub mod block;
mod plan_check;
pub mod plan_codec;
pub mod stacks_codec;
