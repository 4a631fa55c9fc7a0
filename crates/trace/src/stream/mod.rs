//! An open trace and its stream: consumers, the passes that they run in, and time order.

mod activity;
mod catalog;
mod consumers;
mod content;
mod pairing;
mod pass;
mod raw_events;
mod stream_event;
mod trace;

pub use catalog::{Catalog, EventKind};
pub use consumers::{Consumer, ConsumerSchedule, Outcome, Progress, StopHandle, Stream};
pub use content::Metadata;
pub use pass::run_pass;
pub use raw_events::{EventQuery, RawEvent, Toward};
pub use stream_event::StreamEvent;
pub use trace::Trace;
pub use trace::{CacheUse, Learned, Recording};
