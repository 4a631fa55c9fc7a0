//! What the command line says about a trace to be opened.

use std::path::{Path, PathBuf};

use runlane_symbols::SymbolSources;

use crate::report::time_arg::{RangeArg, TimeArg};
use crate::ui::theme::Theme;

#[derive(Clone)]
pub struct Options {
    pub path: PathBuf,
    pub is_demo: bool,
    /// The trace is a copy of the last seconds of a recording that is under way. `path` is that recording's file.
    pub is_live: bool,
    pub read_only: bool,
    /// The range to show first.
    pub range: RangeArg,
    pub filter: String,
    /// The thread to select first.
    pub tid: Option<u32>,
    /// Where to put the cursor first.
    pub at: Option<TimeArg>,
    pub theme: Theme,
    pub symbols: SymbolSources,
}

impl Options {
    pub fn new(path: &Path) -> Options {
        Options {
            path: path.to_owned(),
            is_demo: false,
            is_live: false,
            read_only: false,
            range: RangeArg::default(),
            filter: String::new(),
            tid: None,
            at: None,
            theme: Theme::default(),
            symbols: SymbolSources::default(),
        }
    }
}
