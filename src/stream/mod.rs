//! The stream: consumers, the passes that they run in, and time order.

mod consumers;
mod merge;
mod pass;

pub use consumers::{Consumer, ConsumerSchedule, Outcome, Progress, StopHandle, Stream};
pub(crate) use pass::run_pass;
