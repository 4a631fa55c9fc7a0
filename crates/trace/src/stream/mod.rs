//! An open trace, and passes over its events in time order.
//!
//! - `trace` opens a file, and `content` holds its metadata and index. `sketched` opens one with a sketch of that.
//! - `consumers` and `stream_event` are the public API, and `pass` runs one pass for them or to load a timeline.
//! - `activity` and `pairing` make whole slices, interrupts and disk requests out of their beginnings and ends.
//! - `catalog` and `raw_events` list every event of the file by name, with its fields.

mod activity;
mod catalog;
mod consumers;
mod content;
mod pairing;
mod pass;
mod raw_events;
mod sketched;
mod stream_event;
mod trace;

pub use catalog::{Catalog, EventKind};
pub use consumers::{Consumer, ConsumerSchedule, Outcome, Progress, StopHandle, Stream};
pub use content::Metadata;
pub use pass::{run_pass, run_pass_inlined};
pub use raw_events::{EventQuery, RawEvent, Toward};
pub use sketched::piece_bytes_for;
pub use stream_event::StreamEvent;
pub use trace::Trace;
pub use trace::{CacheUse, PassFacts, Recording};
