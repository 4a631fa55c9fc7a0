//! The flags of the subcommands that list and sum what a trace holds.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, ValueHint};
use runlane_analysis::activity::interrupts;
use runlane_analysis::code::Weighing;
use runlane_analysis::ranking::Measure;

use super::SymbolArgs;
use crate::report::table::ReportFormat;
use crate::report::time_arg::{RangeArg, TimeArg};

// The trace to read and the output format.
#[derive(Args)]
pub struct ReportArgs {
    /// The trace, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub trace: PathBuf,
    /// JSON and CSV give times as nanoseconds from time zero
    #[arg(long, value_enum, default_value_t)]
    pub format: ReportFormat,
}

#[derive(Args)]
pub struct InfoArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

// The flags of every subcommand that lists rows over a range.
#[derive(Args)]
pub struct ListArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    /// Only threads that match: a tid, a pid or part of a name; commas separate alternatives, and !TEXT excludes
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// Only the first N rows [default for delays: 20]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub range: RangeArg,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ThreadGrouping {
    Thread,
    Process,
    Cpu,
}

#[derive(Args)]
pub struct ThreadsArgs {
    /// What each row is
    #[arg(long, value_enum, default_value_t = ThreadGrouping::Thread)]
    pub by: ThreadGrouping,
    /// The column to sort threads or processes by, largest first
    #[arg(long, default_value = "running", value_parser = PossibleValuesParser::new(Measure::ALL.map(Measure::name)).map(measure_named))]
    pub sort: Measure,
    #[command(flatten)]
    pub list: ListArgs,
}

fn measure_named(name: String) -> Measure {
    Measure::ALL.into_iter().find(|measure| measure.name() == name).unwrap_or_default()
}

#[derive(Args)]
pub struct DelaysArgs {
    /// List the longest waits instead
    #[arg(long)]
    pub waits: bool,
    #[command(flatten)]
    pub list: ListArgs,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

#[derive(Args)]
pub struct WhyArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    /// The thread
    #[arg(long, value_name = "N")]
    pub tid: u32,
    /// Explain the wait that it is in at this time, or else its last one, instead of its longest
    #[arg(long, value_name = "TIME", conflicts_with_all = ["from", "to", "mark"])]
    pub at: Option<TimeArg>,
    #[command(flatten)]
    pub range: RangeArg,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum StackGrouping {
    Stack,
    Function,
    Module,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum StacksFormat {
    Table,
    Json,
    Csv,
    /// A line for each stack, as flame graph tools read them, with weights in nanoseconds
    Folded,
    /// A flame graph
    Svg,
    /// For `go tool pprof` and its like
    Pprof,
}

#[derive(Args)]
pub struct StacksArgs {
    /// The trace, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub trace: PathBuf,
    /// What to measure [default: cpu, or off-cpu for a trace without samples]
    #[arg(long, value_enum)]
    pub of: Option<WeighingArg>,
    /// What each row is
    #[arg(long, value_enum, default_value_t = StackGrouping::Stack)]
    pub by: StackGrouping,
    /// JSON and CSV give times as nanoseconds
    #[arg(long, value_enum, default_value_t = StacksFormat::Table)]
    pub format: StacksFormat,
    /// Only threads that match: a tid, a pid or part of a name; commas separate alternatives, and !TEXT excludes
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// Only this thread. 0 gives the samples of idle CPUs, which are otherwise left out
    #[arg(long, value_name = "N", conflicts_with = "filter")]
    pub tid: Option<u32>,
    /// Only the first N rows
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub range: RangeArg,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum TimeOrName {
    Time,
    Name,
}

// The flags shared by `slices` and `events`, which both list things that have names.
#[derive(Args)]
pub struct NamedArgs {
    /// List each one in time order, or sum them up by name
    #[arg(long, value_enum, default_value_t = TimeOrName::Time)]
    pub by: TimeOrName,
    /// Only those whose name contains this text, ignoring case
    #[arg(long, value_name = "TEXT")]
    pub name: Option<String>,
    /// Only those of this thread
    #[arg(long, value_name = "N", conflicts_with = "filter")]
    pub tid: Option<u32>,
    #[command(flatten)]
    pub list: ListArgs,
}

#[derive(Args)]
pub struct EventsArgs {
    /// Only events whose name or field values contain this text, ignoring case
    #[arg(long, value_name = "TEXT")]
    pub text: Option<String>,
    #[command(flatten)]
    pub named: NamedArgs,
}

#[derive(Args)]
pub struct InterruptsArgs {
    /// What each row is
    #[arg(long, value_enum, default_value_t)]
    pub by: InterruptsBy,
    #[command(flatten)]
    pub list: ListArgs,
}

/// Mirrors `Weighing`, whose crate does not depend on clap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum WeighingArg {
    /// CPU samples, each weighted by its sampling period
    #[default]
    Cpu,
    /// The time from each switch out to the next switch in
    OffCpu,
    /// CPU and off-CPU time together
    Wall,
    /// The stacks that woke these threads, weighted by the off-CPU time that each wake-up ended
    Wakers,
    /// The stacks of parked goroutines, weighted by the time that all of them spent there
    Goroutines,
}

impl From<WeighingArg> for Weighing {
    fn from(choice: WeighingArg) -> Weighing {
        match choice {
            WeighingArg::Cpu => Weighing::Cpu,
            WeighingArg::OffCpu => Weighing::OffCpu,
            WeighingArg::Wall => Weighing::Wall,
            WeighingArg::Wakers => Weighing::Wakers,
            WeighingArg::Goroutines => Weighing::Goroutines,
        }
    }
}

/// Mirrors `interrupts::By`, whose crate does not depend on clap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum InterruptsBy {
    #[default]
    Cpu,
    /// The device, vector or driver
    Source,
    /// The time that interrupts took from each running thread
    Thread,
}

impl From<InterruptsBy> for interrupts::By {
    fn from(choice: InterruptsBy) -> interrupts::By {
        match choice {
            InterruptsBy::Cpu => interrupts::By::Cpu,
            InterruptsBy::Source => interrupts::By::Source,
            InterruptsBy::Thread => interrupts::By::Thread,
        }
    }
}
