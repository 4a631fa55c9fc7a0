//! The viewer. Keys become actions, actions change the [`Viewer`], and `draw` paints it.

mod actions;
mod cells;
mod draw;
mod jobs;
mod keys;
mod lanes;
mod markbook;
mod panels;
mod snapshot;
mod terminal;
mod theme;
mod viewer;
mod viewport;

pub use keys::{key_table, parse_keys};
pub use snapshot::SnapshotFormat;
pub use terminal::run;
pub use theme::{Colours, Theme};
pub use viewer::{Options, Viewer};
