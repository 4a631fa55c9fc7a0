//! For a build or a script: the commands that set its total time, and how many CPUs it kept busy.

use std::collections::BTreeMap;

use runlane_trace::event::{Span, ThreadIndex, Time};
use serde::{Deserialize, Serialize};

use super::account::{Account, scaled};
use super::subjects::Subject;
use crate::LoadedTrace;
use crate::policy::POLICY;

/// The number of equal parts for which the running is given.
const PARALLELISM_COLUMNS: u64 = 48;

/// One process on a build's critical path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// The first of its threads on the path.
    pub thread: ThreadIndex,
    pub at: Time,
    /// Its time on the path.
    pub nanos: u64,
    pub is_inferred: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub root: ThreadIndex,
    pub span: Span,
    /// In the order in which the path first comes to each.
    pub commands: Vec<Command>,
    /// How many commands the build ran.
    pub processes: usize,
    /// The running of all its threads, in each of equal parts of the span.
    pub running: Vec<u64>,
}

impl Build {
    /// `None` unless the command ran several others, and spent most of its time in them.
    pub(super) fn of(loaded: &LoadedTrace, command: &Subject, account: &Account) -> Option<Build> {
        let timeline = loaded.timeline;
        let member = command.longest()?;
        let root = member.thread;
        let span = member.span;
        let root_process = timeline.thread(root).process;
        let living = || command.own_threads.iter().copied().filter(|&thread| timeline.lives_in(thread, span));
        let is_command = |&thread: &ThreadIndex| {
            let details = timeline.thread(thread);
            timeline.is_main_thread(thread) && details.exited.is_some() && details.process != root_process
        };
        let processes = living().filter(is_command).count();
        let mut by_process: BTreeMap<Option<u32>, Command> = BTreeMap::new();
        for share in &account.shares {
            let step = share.step;
            let first = Command { thread: step.thread, at: step.span.from, nanos: 0, is_inferred: false };
            let command = by_process.entry(timeline.thread(step.thread).process).or_insert(first);
            command.nanos += share.nanos;
            command.is_inferred |= step.is_inferred;
        }
        let roots_own = by_process.get(&root_process).map_or(0, |command| command.nanos);
        if (processes as u64) < POLICY.min_compared || roots_own >= span.nanos() / 2 {
            return None;
        }
        let mut commands: Vec<Command> = by_process.into_values().collect();
        commands.sort_by_key(|command| (command.at, command.thread));
        let edges: Vec<Time> = (0..=PARALLELISM_COLUMNS)
            .map(|edge| span.from + scaled(span.nanos(), edge, PARALLELISM_COLUMNS))
            .collect();
        let mut running = vec![0_u64; PARALLELISM_COLUMNS as usize];
        for thread in living() {
            for (sum, shares) in running.iter_mut().zip(timeline.history(thread).shares(&edges)) {
                *sum = sum.saturating_add(shares.running);
            }
        }
        Some(Build { root, span, commands, processes, running })
    }
}
