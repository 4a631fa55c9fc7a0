//! The outcome of looking for symbols: names for frames, and why some modules have none.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use runlane_trace::stacks::{FrameId, ModuleId, StackTable, Symbol, Symbols};
use rustc_hash::FxHashMap;

use super::demangle::demangled;

/// Why a module's frames have no names. Of several reasons, a later one tells more.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    NotFound,
    /// The trace does not say which build it was, so a file that merely has its name is not believed.
    NoIdentity,
    /// A server's address, and what went wrong.
    Server(String, String),
    OtherBuild(PathBuf),
    Unreadable(PathBuf, String),
    /// Only the binary says how its offsets relate to the debug file's addresses.
    NoBinary(PathBuf),
    /// The file is right, but names only what it exports.
    Stripped(PathBuf),
}

impl Lack {
    pub fn unreadable(path: &Path, reason: impl Display) -> Lack {
        Lack::Unreadable(path.to_owned(), reason.to_string())
    }
}

#[derive(Clone, Default)]
pub struct Names {
    pub(super) frames: Vec<Option<Symbols>>,
    pub lacks: FxHashMap<ModuleId, Lack>,
}

impl Names {
    /// Those that the trace itself gives.
    pub fn given(table: &StackTable) -> Names {
        let readable =
            |symbols: &Symbols| match symbols.iter().any(|symbol| symbol.function.starts_with(['_', '?'])) {
                true => symbols
                    .iter()
                    .map(|symbol| Symbol { function: demangled(&symbol.function).into(), ..symbol.clone() })
                    .collect(),
                false => symbols.clone(),
            };
        Names {
            frames: table.frames().iter().map(|frame| frame.given.as_ref().map(readable)).collect(),
            lacks: FxHashMap::default(),
        }
    }

    pub fn of(&self, frame: FrameId) -> Option<&Symbols> {
        self.frames[frame.at()].as_ref()
    }
}
