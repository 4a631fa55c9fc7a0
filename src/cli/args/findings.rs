//! The flags of `explain`, `path`, `compare` and `check`, the subcommands that look for causes.

use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};
use runlane_analysis::rules::Rule;

use super::{ReportArgs, SymbolArgs};
use crate::report::rule_arg::parse_rule;
use crate::report::time_arg::{RangeArg, TimeArg, mark_ids};

/// The output formats of the subcommands that print prose as well as tables.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DocumentFormat {
    Table,
    Json,
    Csv,
    /// A report for a bug tracker
    Markdown,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// The trace, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub trace: PathBuf,
    /// Only threads that match: a tid, a pid or part of a name; commas separate alternatives, and !TEXT excludes
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// Only this thread, with a breakdown of its time
    #[arg(long, value_name = "N", conflicts_with = "filter")]
    pub tid: Option<u32>,
    /// Only the slices with this name, or else whose names contain it, with a breakdown of their time
    #[arg(long, value_name = "NAME")]
    pub slice: Option<String>,
    /// Only the slice, the thread's work or the findings at this time
    #[arg(long, value_name = "TIME", conflicts_with_all = ["from", "to", "mark"])]
    pub at: Option<TimeArg>,
    /// Save each finding into the trace as a mark, unless it is already marked
    #[arg(long)]
    pub save_marks: bool,
    /// JSON and CSV give times as nanoseconds from time zero
    #[arg(long, value_enum, default_value_t = DocumentFormat::Table)]
    pub format: DocumentFormat,
    /// Only the first N findings
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub range: RangeArg,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

// Which threads `compare` and `check` look at.
#[derive(Args)]
pub struct ThreadChoiceArgs {
    /// Only threads that match: a tid, a pid or part of a name; commas separate alternatives, and !TEXT excludes
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// Only this thread, and the threads with the same name in the other trace
    #[arg(long, value_name = "N", conflicts_with = "filter")]
    pub tid: Option<u32>,
}

#[derive(Args)]
pub struct CompareArgs {
    /// The earlier trace
    #[arg(value_hint = ValueHint::FilePath)]
    pub before: PathBuf,
    /// The later trace. Without it, --marks names two ranges of BEFORE
    #[arg(value_hint = ValueHint::FilePath)]
    pub after: Option<PathBuf>,
    /// Only the ranges of these marks, the first in BEFORE and the second in AFTER
    #[arg(long, value_name = "ID,ID", value_parser = mark_ids)]
    pub marks: Option<[u32; 2]>,
    /// Open both in the viewer
    #[arg(long, conflicts_with_all = ["format", "top"])]
    pub view: bool,
    /// JSON and CSV also have the changes that are not significant
    #[arg(long, value_enum, default_value_t = DocumentFormat::Table)]
    pub format: DocumentFormat,
    /// Only the first N changes
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub threads: ThreadChoiceArgs,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// The trace, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub trace: PathBuf,
    /// 'METRIC[.STAT] > TIME'. METRIC is ready, waiting, blocked, running or slice:NAME; STAT is max (the default), p50, p99 or total
    #[arg(long, value_name = "RULE", required_unless_present = "baseline", value_parser = parse_rule)]
    pub fail_if: Vec<Rule>,
    /// Further rules after one --fail-if. If the flag took several values, it would swallow the trace's path too.
    #[arg(hide = true, value_name = "RULE", requires = "fail_if", value_parser = parse_rule)]
    pub more_rules: Vec<Rule>,
    /// Also fail if anything is significantly worse than in this trace
    #[arg(long, value_name = "TRACE", value_hint = ValueHint::FilePath)]
    pub baseline: Option<PathBuf>,
    /// On a failure, export a short trace around the worst case, with a mark on the case and with symbols
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub save_cut: Option<PathBuf>,
    /// Let --save-cut replace an existing file, though never a trace that is being read
    #[arg(long, requires = "save_cut")]
    pub force: bool,
    /// JSON and CSV give times as nanoseconds from time zero
    #[arg(long, value_enum, default_value_t = DocumentFormat::Table)]
    pub format: DocumentFormat,
    /// Show only N rules, the broken ones first, and N changes
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub threads: ThreadChoiceArgs,
    #[command(flatten)]
    pub range: RangeArg,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

#[derive(Args)]
pub struct PathArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    /// The thread
    #[arg(long, value_name = "N")]
    pub tid: u32,
    /// Only the first N rows
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub range: RangeArg,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}
