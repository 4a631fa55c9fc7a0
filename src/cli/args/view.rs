//! The flags of the viewer and of its snapshots.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::SymbolArgs;
use crate::report::time_arg::{RangeArg, TimeArg};
use crate::ui::SnapshotFormat;

#[derive(Args, Default)]
pub struct LookArgs {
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
    /// Shade for a light background, which COLORFGBG also selects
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
    pub look: LookArgs,
}

#[derive(Args)]
pub struct SnapshotArgs {
    /// The trace, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub trace: PathBuf,
    /// Columns and rows
    #[arg(long, value_name = "WxH", default_value = "160x45", value_parser = size)]
    pub size: (u16, u16),
    /// Plain text, text with colours, or a picture
    #[arg(long, value_enum, default_value_t = SnapshotFormat::Text)]
    pub format: SnapshotFormat,
    #[command(flatten)]
    pub look: LookArgs,
}

fn size(text: &str) -> Result<(u16, u16), String> {
    let side = |side: &str| side.trim().parse().ok().filter(|side| (1..=2000).contains(side));
    let size = text.split_once(['x', 'X']).and_then(|(width, height)| side(width).zip(side(height)));
    size.ok_or_else(|| "write the size as 160x45, each from 1 to 2000".to_owned())
}
