//! The terminal viewer.
//!
//! | Part | Holds |
//! |---|---|
//! | [`App`] | The documents, the panes, which pane has the focus, the prompt or message, and any comparison |
//! | `Document` | An open trace: its timeline, activity, derived tracks, stacks and marks |
//! | `Pane` | A view of one document: its range, cursor, selection, lanes and jumps |
//! | `Dock` | A pane's panels, of which one is shown |
//!
//! A key becomes an `Action`, and a function in `commands` carries it out. Then [`App::update`] takes in background
//! results and asks for new ones, `App::prepare` queries the visible lanes, and `draw` paints without changing anything.
//! Whatever could be slow runs in `jobs`. Figures and sentences come from `report`, as the subcommands' do.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *jump* is
//! a move of the cursor and the view that Backspace undoes.

mod app;
mod commands;
mod document;
mod draw;
mod editor;
mod jobs;
mod keys;
mod layout;
mod pane;
mod panels;
mod shell;
mod snapshot;
mod terminal;
mod theme;

pub use app::{App, LiveSource};
pub use document::{Feed, Options};
pub use keys::{key_table, parse_keys};
pub use snapshot::SnapshotFormat;
pub use terminal::run;
pub use theme::{Colours, Theme};
