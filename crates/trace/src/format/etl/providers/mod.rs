//! The events of providers other than the kernel, and the three ways in which a file describes their layouts.
//!
//! | File | Its job |
//! |---|---|
//! | `event` | Parses an event's header |
//! | `schema` | The layout of an event's fields, and decoding by it |
//! | `manifest`, `merged`, `trace_logging` | Parse a schema from each of the three kinds of description |
//! | `catalog` | Collects a file's schemas, and finds the one for an event |

mod catalog;
mod event;
mod manifest;
mod merged;
mod schema;
mod trace_logging;

pub use catalog::Providers;
pub use event::{ProviderEvent, START, STOP};
pub use schema::Schema;
