//! The outcome of looking for symbols: names for frames, and why some modules have none.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use runlane_trace::stacks::{FrameId, ModuleId, StackTable, Symbol, Symbols};
use rustc_hash::FxHashMap;

use super::demangle::demangled;

/// Why a module's frames have no names. Later variants are more informative, so of several reasons the greatest is
/// kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MissingSymbols {
    /// No file was found.
    NotFound,
    /// The trace does not say which build the module was, so a file that merely has its name is not trusted.
    NoIdentity,
    /// A server's address, and what went wrong.
    Server(String, String),
    /// This file is of another build of the module.
    OtherBuild(PathBuf),
    /// A file, and why it cannot be read.
    Unreadable(PathBuf, String),
    /// Only this debug file was found. The binary is needed too, to relate the frames' offsets to addresses.
    NoBinary(PathBuf),
    /// The binary is of the right build, but has no debug information, and may name only what it exports.
    Stripped,
}

impl MissingSymbols {
    pub fn unreadable(path: &Path, reason: impl Display) -> MissingSymbols {
        MissingSymbols::Unreadable(path.to_owned(), reason.to_string())
    }
}

/// The names that have been found so far for the frames of one stack table.
#[derive(Clone, Default)]
pub struct Names {
    /// Indexed by [`FrameId`].
    pub(super) frames: Vec<Option<Symbols>>,
    /// The modules whose symbols are missing or incomplete, and why.
    pub lacks: FxHashMap<ModuleId, MissingSymbols>,
}

impl Names {
    /// The names that the trace itself gives, demangled.
    pub fn given(table: &StackTable) -> Names {
        let readable = |symbols: &Symbols| -> Symbols {
            let may_be_mangled = symbols.iter().any(|symbol| symbol.function.starts_with(['_', '?']));
            if !may_be_mangled {
                return symbols.clone();
            }
            let demangle =
                |symbol: &Symbol| Symbol { function: demangled(&symbol.function).into(), ..symbol.clone() };
            symbols.iter().map(demangle).collect()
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
