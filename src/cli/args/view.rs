//! The flags of the viewer and of its snapshots.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::SymbolArgs;
use crate::report::time_arg::{RangeArg, TimeArg};
use crate::ui::SnapshotFormat;

// What the viewer or a snapshot shows at first, and how it is drawn.
#[derive(Args, Default)]
pub struct DisplayArgs {
    /// Only threads that match: a tid, a pid or part of a name; commas separate alternatives, and !TEXT excludes
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// Start on this thread's lane
    #[arg(long, value_name = "N")]
    pub tid: Option<u32>,
    /// Start with the cursor here
    #[arg(long, value_name = "TIME")]
    pub at: Option<TimeArg>,
    /// Draw with ASCII only
    #[arg(long)]
    pub ascii: bool,
    /// Use colours for a light background; COLORFGBG can also select them
    #[arg(long)]
    pub light: bool,
    #[command(flatten)]
    pub range: RangeArg,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

#[derive(Args, Default)]
pub struct ViewArgs {
    /// Never write to the trace; marks can still be saved into a copy
    #[arg(long)]
    pub read_only: bool,
    #[command(flatten)]
    pub display: DisplayArgs,
}

#[derive(Args)]
pub struct SnapshotArgs {
    /// The trace, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub trace: PathBuf,
    /// Columns and rows
    #[arg(long, value_name = "WxH", default_value = "160x45", value_parser = parse_screen_size)]
    pub size: (u16, u16),
    /// Plain text, text with colours, or a picture
    #[arg(long, value_enum, default_value_t = SnapshotFormat::Text)]
    pub format: SnapshotFormat,
    #[command(flatten)]
    pub display: DisplayArgs,
}

/// Parses `WIDTHxHEIGHT`.
fn parse_screen_size(text: &str) -> Result<(u16, u16), String> {
    const MAX_CELLS: u16 = 2000;
    let parse_side = |side: &str| side.trim().parse().ok().filter(|cells| (1..=MAX_CELLS).contains(cells));
    let size = text
        .split_once(['x', 'X'])
        .and_then(|(width, height)| Some((parse_side(width)?, parse_side(height)?)));
    size.ok_or_else(|| format!("write the size as 160x45, each from 1 to {MAX_CELLS}"))
}
