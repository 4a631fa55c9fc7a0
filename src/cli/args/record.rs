//! The flags of `record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint};
use runlane_analysis::rules::Rule;

use super::SymbolArgs;
use crate::report::rule_arg::parse_rule;
use crate::report::time_arg::parse_duration;

#[derive(Args)]
pub struct RecordArgs {
    /// The file to write [default: runlane.data, or the next such name that is free]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "output")]
    pub force: bool,
    /// Print the findings, to standard error, instead of opening the viewer
    #[arg(long)]
    pub no_view: bool,
    /// Show the viewer while recording. The command's output comes afterwards
    #[arg(long, conflicts_with_all = ["no_view", "keep", "until"])]
    pub live: bool,
    /// Record the whole machine, which needs privilege
    #[arg(short, long)]
    pub all: bool,
    /// Attach to a process, with its threads and all its descendants. Repeatable, or a list such as 12,34
    #[arg(short, long, value_name = "PID", conflicts_with = "all", value_parser = parse_pids)]
    pid: Vec<Pids>,
    /// Attach to the processes of a service, a container or any cgroup, named by its unit, its id or its path
    #[arg(long, value_name = "NAME", conflicts_with_all = ["all", "pid", "android"])]
    pub cgroup: Option<String>,
    /// Go on recording until the last child has exited too, as for a command that starts a daemon
    #[arg(long, conflicts_with_all = ["all", "android"])]
    pub wait_children: bool,
    /// End the recording after this long
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Be a flight recorder: keep only the last TIME, in memory, until it is saved [default with --until: 10s, or twice the rule's limit]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub keep: Option<Duration>,
    /// Save the time around the first stall that breaks this rule, written as for `check --fail-if`. Repeatable
    #[arg(long, value_name = "RULE", value_parser = parse_rule)]
    pub until: Vec<Rule>,
    /// The threads that rules and findings are about: a tid, a pid or part of a name; commas separate alternatives, and !TEXT excludes
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// CPU samples per second [default: 499 on Linux, and none on Android]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=20_000))]
    pub frequency: Option<u64>,
    /// Do not ask Node and .NET for the names of their code, which is done through the command's environment
    #[arg(long)]
    pub no_runtime_flags: bool,
    /// Record an Android device through adb. COMMAND, such as `adb shell am start`, runs on this machine
    #[arg(long)]
    pub android: bool,
    /// On Windows, also record this provider of events, such as your program's own. A name with `*` before it is an EventSource's. Repeatable
    #[arg(long, value_name = "NAME", conflicts_with = "android")]
    pub provider: Vec<String>,
    /// Record with `wpr`, as on Windows. This lets tests use a fake `wpr` on any system
    #[arg(long, hide = true, conflicts_with = "android")]
    pub wpr: bool,
    #[command(flatten)]
    pub symbols: SymbolArgs,
    /// The command to record. With -a, -p or --cgroup, the recording lasts as long as the command runs
    #[arg(trailing_var_arg = true, value_name = "COMMAND", value_hint = ValueHint::CommandWithArguments, help_heading = None)]
    command: Vec<OsString>,
}

/// The value of one `-p` flag.
#[derive(Clone)]
struct Pids(Vec<u32>);

/// Parses pids separated by commas or whitespace, as `pgrep` and `pidof` print them.
fn parse_pids(text: &str) -> Result<Pids, String> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    match words.map(str::parse).collect::<Result<Vec<u32>, _>>() {
        Ok(pids) if !pids.is_empty() => Ok(Pids(pids)),
        _ => Err("write a pid, or several as 12,34".to_owned()),
    }
}

impl RecordArgs {
    /// After `-p $(pidof NAME)`, clap takes every pid but the first for the command. Returns those pids, or `None`
    /// if the words are a real command.
    fn trailing_pids(&self) -> Option<Vec<u32>> {
        if self.pid.is_empty() {
            return None;
        }
        self.command.iter().map(|word| word.to_str()?.parse().ok()).collect()
    }

    /// All the processes to attach to.
    pub fn pids(&self) -> Vec<u32> {
        let from_flags = self.pid.iter().flat_map(|Pids(pids)| pids).copied();
        from_flags.chain(self.trailing_pids().unwrap_or_default()).collect()
    }

    /// The command to run. Empty if none was given.
    pub fn command(&self) -> &[OsString] {
        if self.trailing_pids().is_some() { &[] } else { &self.command }
    }
}
