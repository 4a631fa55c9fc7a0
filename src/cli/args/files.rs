//! The flags of `mark` and `export`, the subcommands that write files.

use std::path::PathBuf;

use clap::builder::TypedValueParser;
use clap::{Args, Subcommand, ValueHint};

use super::{ReportArgs, SymbolArgs};
use crate::export::ExportFormat;
use crate::report::time_arg::{RangeArg, TimeArg};

fn mark_id_parser() -> impl TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(..=i64::from(runlane_trace::event::MAX_MARK_ID))
}

// Identifies one existing mark.
#[derive(Args)]
pub struct MarkSelector {
    /// The mark's id
    #[arg(long, value_name = "N", value_parser = mark_id_parser())]
    pub id: u32,
    /// The mark's time, if several marks have that id
    #[arg(long, value_name = "TIME")]
    pub at: Option<TimeArg>,
}

#[derive(Args)]
pub struct MarkListArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    /// Only marks that contain this text, ignoring case
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// Only the marks of this thread
    #[arg(long, value_name = "N")]
    pub tid: Option<u32>,
    /// Only the first N rows
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub range: RangeArg,
}

#[derive(Subcommand)]
pub enum MarkCommand {
    /// Add a mark on an instant or a range
    #[command(
        after_help = "Examples:\n  runlane mark add trace.etl --at 1.5s 'first glitch'\n  runlane mark add perf.data --at @8745.81 --to @8745.9 --id 7"
    )]
    Add {
        #[command(flatten)]
        report: ReportArgs,
        /// 1.5s, 250ms, 40us or 900ns from time zero; @SECONDS on the trace's clock; or an RFC 3339 time
        #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
        at: TimeArg,
        /// The end of a range
        #[arg(long, value_name = "TIME")]
        to: Option<TimeArg>,
        /// The mark's id [default: the next free one]
        #[arg(long, value_name = "N", value_parser = mark_id_parser())]
        id: Option<u32>,
        /// The thread that the mark is about
        #[arg(long, value_name = "N")]
        tid: Option<u32>,
        /// The comment, up to 255 characters
        text: Option<String>,
    },
    /// List added and recorded marks
    #[command(after_help = "Example:\n  runlane mark list trace.etl --from 1s --to 2s --filter glitch")]
    List(MarkListArgs),
    /// Change a mark's text
    #[command(after_help = "Example:\n  runlane mark edit trace.etl --id 1 'the real cause'")]
    Edit {
        #[command(flatten)]
        report: ReportArgs,
        #[command(flatten)]
        selector: MarkSelector,
        /// The new comment
        text: String,
    },
    /// Remove a mark
    #[command(after_help = "Example:\n  runlane mark remove trace.etl --id 1")]
    Remove {
        #[command(flatten)]
        report: ReportArgs,
        #[command(flatten)]
        selector: MarkSelector,
    },
    /// Remove every added mark, which restores the recording
    #[command(after_help = "Example:\n  runlane mark clear trace.etl")]
    Clear(ReportArgs),
    /// Add the marks in a JSON array, as `mark list --format json` prints it
    #[command(
        after_help = "Example:\n  echo '[{\"at\": \"1.5s\", \"to\": \"2s\", \"text\": \"GC\"}]' | runlane mark import trace.etl"
    )]
    Import {
        #[command(flatten)]
        report: ReportArgs,
        /// The JSON file [default: standard input]
        #[arg(value_hint = ValueHint::FilePath)]
        file: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct ExportArgs {
    /// The trace, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub trace: PathBuf,
    /// The file to write, or - for standard output. It is compressed or archived if its name ends in .gz, .zst, .xz, .bz2, .zip or .tar
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub output: PathBuf,
    /// The format to write [default: by the extension .pftrace, .csv or .json, and otherwise native]
    #[arg(long, value_enum)]
    pub format: Option<ExportFormat>,
    /// Replace an existing file, though never the trace itself
    #[arg(long)]
    pub force: bool,
    /// For CSV and JSON, only threads that match: a tid, a pid or part of a name; commas separate alternatives, and !TEXT excludes
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    #[command(flatten)]
    pub range: RangeArg,
    /// Store function names in the exported trace, so that it opens without the binaries
    #[arg(long)]
    pub with_symbols: bool,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}
