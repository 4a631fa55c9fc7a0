//! The command line as clap sees it: the subcommands here, and their flags in the submodules.
//!
//! `--help`, completions and the man page are all generated from these definitions, so the doc comments on fields
//! and variants are text for users. Structs of flags have plain comments, which clap leaves alone.

mod files;
mod findings;
mod parse;
mod record;
mod reports;
mod resources;
mod symbols;
mod view;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueHint};
pub use files::*;
pub use findings::*;
pub use parse::parse;
pub use record::*;
pub use reports::*;
pub use resources::ResourceArgs;
pub use symbols::SymbolArgs;
pub use view::*;

const EXAMPLES: &str = "\
Examples:
  runlane demo                                     look around a built-in recording
  runlane record -- make -j8                       record a command, and see why it was slow
  runlane perf.data                                open a trace; press ? for the keys
  perf script | runlane -                          read standard input
  runlane explain perf.data                        what was slow, why, and what to try
  runlane compare before.data after.data           what got worse, and why
  runlane delays trace.etl --top 10                the longest waits for a CPU
  runlane why trace.dat --tid 4242                 who woke a thread, and who woke them
  runlane stacks perf.data --by function --top 20  in which code the time went
  runlane slices trace.pftrace --by name --top 10  which requests or frames were slow
  runlane mark add trace.etl --at 1.5s 'glitch'    save a comment into the trace
  runlane export trace.etl --from 1s --to 2s -o cut.pftrace

Exit codes: 0 for success, even on a trace that was read in part; 1 for a failure;
2 for wrong usage; 3 for a check that did not pass.";

/// Why was my thread slow? Record, view and explain traces in a terminal.
///
/// Reads Windows ETL, perf.data, trace.dat, ftrace text and Perfetto files, plain, compressed or in an archive.
#[derive(Parser)]
#[command(name = "runlane", version, after_help = EXAMPLES, max_term_width = 110)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
pub struct Cli {
    /// The trace to view, or - for standard input
    #[arg(required = true, value_hint = ValueHint::FilePath)]
    pub trace: Option<PathBuf>,
    /// Do not mask the passwords, tokens and keys in command lines and markers
    #[arg(long, global = true, display_order = 900)]
    pub keep_secrets: bool,
    #[command(flatten)]
    pub view: ViewArgs,
    #[command(flatten)]
    pub resources: ResourceArgs,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// View a scratch copy of a built-in real recording
    #[command(after_help = "Example:\n  runlane demo --light")]
    Demo(ViewArgs),
    /// Record a command, a process or the machine, then show what was slow
    #[command(
        after_help = "Examples:\n  runlane record -- make -j8\n  sudo runlane record -a --live\n  sudo runlane record -a --keep 10s --until 'ready > 50ms' --filter audio\n  runlane record --android --for 10s\n\nThe exit code is the command's."
    )]
    Record(RecordArgs),
    /// Say what was slow, why, whose fault it was, in which code, and what to try
    #[command(
        after_help = "Examples:\n  runlane explain perf.data\n  runlane explain trace.dat --slice request --at 1.2s\n  runlane explain trace.etl --format markdown --save-marks"
    )]
    Explain(ExplainArgs),
    /// List a thread's critical path: its own time, with each wait replaced by what its waker was doing
    #[command(after_help = "Example:\n  runlane path perf.data --tid 4242 --from 1s --to 1.2s")]
    Path(PathArgs),
    /// Say what changed between two traces, or two marked ranges of one: by how much, why, and in which code
    #[command(
        after_help = "Examples:\n  runlane compare before.data after.data\n  runlane compare before.dat after.dat --view\n  runlane compare trace.etl --marks 1,2 --format markdown"
    )]
    Compare(CompareArgs),
    /// Exit with 3 if a trace breaks a rule, or is significantly worse than a baseline
    #[command(
        after_help = "Examples:\n  runlane check trace.dat --fail-if 'slice:request.p99 > 50ms' --save-cut stall.dat\n  runlane check perf.data --filter audio --fail-if 'ready > 5ms'\n  runlane check after.data --baseline before.data"
    )]
    Check(CheckArgs),
    /// Summarise a trace: its contents, its problems and any missing symbols
    #[command(after_help = "Example:\n  runlane info perf.data --format json")]
    Info(InfoArgs),
    /// Time running, ready and waiting, for each thread, process or CPU
    #[command(after_help = "Example:\n  runlane threads trace.etl --from 2s --to 3s --sort ready --top 10")]
    Threads(ThreadsArgs),
    /// List thread exits
    #[command(after_help = "Example:\n  runlane exits trace.etl --filter powerpnt")]
    Exits(ListArgs),
    /// List the longest intervals that threads were ready but not running
    #[command(after_help = "Example:\n  runlane delays perf.data --filter audio --top 3")]
    Delays(DelaysArgs),
    /// Follow a thread's wait back through its wakers
    #[command(after_help = "Example:\n  runlane why perf.data --tid 4242 --at 1.25s")]
    Why(WhyArgs),
    /// Show in which code threads ran or waited: by stack, function or module, or as a flame graph
    #[command(
        after_help = "Examples:\n  runlane stacks trace.etl --tid 3308 --by module\n  runlane stacks perf.data --of off-cpu --filter server --top 5\n  runlane stacks perf.data --symbols sysroot --format svg > flame.svg"
    )]
    Stacks(StacksArgs),
    /// List the program's and the kernel's slices of work, or rank them by name
    #[command(
        after_help = "Examples:\n  runlane slices trace.pftrace --by name --top 10\n  runlane slices trace.dat --name request --filter server"
    )]
    Slices(NamedArgs),
    /// Summarise each counter, and each CPU's frequency and idle state
    #[command(after_help = "Example:\n  runlane counters trace.pftrace --from 1s --to 2s")]
    Counters(ListArgs),
    /// Time in interrupts, softirqs, ISRs and DPCs, by CPU, source or thread
    #[command(after_help = "Example:\n  runlane interrupts trace.etl --by source --top 5")]
    Interrupts(InterruptsArgs),
    /// List disk requests
    #[command(after_help = "Example:\n  runlane disk trace.etl --filter powerpnt")]
    Disk(ListArgs),
    /// List any events in the file with their fields, or count them by name
    #[command(
        after_help = "Examples:\n  runlane events trace.dat --by name\n  runlane events trace.etl --name Mark --text typing"
    )]
    Events(EventsArgs),
    /// Add, list, change or remove comment marks, which are saved into the trace
    #[command(
        subcommand,
        after_help = "Examples:\n  runlane mark add trace.etl --at 1.5s 'first glitch'\n  runlane mark list trace.etl"
    )]
    Mark(MarkCommand),
    /// Write a range as a smaller trace, or as CSV or JSON
    #[command(
        after_help = "Examples:\n  runlane export trace.etl --mark 3 -o cut.etl\n  runlane export trace.etl -o whole.pftrace"
    )]
    Export(ExportArgs),
    /// Print the viewer's screen
    #[command(after_help = "Example:\n  runlane snapshot perf.data --filter audio --format svg > audio.svg")]
    Snapshot(SnapshotArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(runlane completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(after_help = "Example:\n  runlane man | man -l -")]
    Man {
        /// Write a page for every subcommand into this folder instead
        #[arg(long, value_hint = ValueHint::DirPath)]
        dir: Option<PathBuf>,
    },
}
