//! For a build or a script: the chain of commands that set its total time, and how many CPUs it kept busy.

use runlane_trace::event::{Pid, Span, ThreadIndex, Time};
use rustc_hash::FxHashMap;

use super::LoadedTrace;
use super::waits::Link;

/// A program that starts a few helpers is no build.
const MIN_COMMANDS: usize = 5;
/// Processes that hand over more often than this are talking to each other, and are no chain of commands.
const MAX_HAND_OVERS: usize = 10_000;
const PARALLELISM_COLUMNS: u64 = 48;
/// Parents can form a circle where pids are reused.
const MAX_GENERATIONS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Command {
    /// The first of its threads on the path.
    pub thread: ThreadIndex,
    pub at: Time,
    /// Of the critical path.
    pub nanos: u64,
    pub is_inferred: bool,
}

#[derive(Clone, Debug)]
pub struct Build {
    pub root: ThreadIndex,
    pub span: Span,
    /// In the order in which the path first comes to each.
    pub commands: Vec<Command>,
    pub processes: usize,
    /// The running of all of them, in equal parts of the span.
    pub running: Vec<u64>,
}

impl LoadedTrace<'_> {
    /// That of the first of `candidates` whose descendants did most of the running in `span`.
    pub(super) fn build(&self, candidates: &[ThreadIndex], span: Span) -> Option<Build> {
        let timeline = self.timeline;
        let places: FxHashMap<Pid, usize> =
            timeline.processes.iter().enumerate().map(|(at, process)| (process.pid, at)).collect();
        let ancestors = |thread: ThreadIndex| {
            let parent = |&process: &usize| {
                places
                    .get(&timeline.processes[process].origin.parent?)
                    .copied()
                    .filter(|&parent| parent != process)
            };
            std::iter::successors(timeline.thread(thread).process.map(|process| process as usize), parent)
                .take(MAX_GENERATIONS)
        };
        // For each process: the running of the threads that were started below it, and how many of them have ended.
        let mut below = vec![(0_u64, 0_usize); timeline.processes.len()];
        let mut all_running = 0_u64;
        for thread in timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, span)) {
            let own = timeline.thread(thread);
            let running = timeline.history(thread).totals(span).running;
            let is_command = own.exited.is_some()
                && timeline.process_of(thread).is_some_and(|process| process.pid.0 == own.tid.0);
            all_running = all_running.saturating_add(running);
            for ancestor in ancestors(thread).skip(1).filter(|_| own.started.is_some()) {
                below[ancestor] =
                    (below[ancestor].0.saturating_add(running), below[ancestor].1 + usize::from(is_command));
            }
        }
        let tally = |thread: ThreadIndex| {
            timeline.thread(thread).process.map_or((0, 0), |process| below[process as usize])
        };
        let is_root = |&thread: &ThreadIndex| {
            tally(thread).1 >= MIN_COMMANDS && (tally(thread).0 > all_running / 2 || candidates.len() == 1)
        };
        // A recorder or a shell above the build has nearly the same descendants, so the lowest with nine tenths is taken.
        let most = candidates.iter().copied().filter(is_root).map(|thread| tally(thread).0).max()?;
        let roots =
            candidates.iter().copied().filter(is_root).filter(|&thread| tally(thread).0 >= most - most / 10);
        let root = roots.min_by_key(|&thread| (tally(thread), timeline.thread(thread).tid))?;
        let process = timeline.thread(root).process? as usize;
        let span = timeline.history(root).life().clipped_to(span);
        let edges: Vec<Time> = (0..=PARALLELISM_COLUMNS)
            .map(|edge| {
                span.from
                    + (u128::from(span.nanos()) * u128::from(edge) / u128::from(PARALLELISM_COLUMNS)) as u64
            })
            .collect();
        let mut running = vec![0_u64; PARALLELISM_COLUMNS as usize];
        for thread in timeline
            .thread_indices()
            .filter(|&thread| timeline.lives_in(thread, span) && ancestors(thread).any(|own| own == process))
        {
            running
                .iter_mut()
                .zip(timeline.history(thread).shares(&edges))
                .for_each(|(sum, shares)| *sum = sum.saturating_add(shares.running));
        }
        let commands = self.commands(root, span)?;
        // A path that is mostly the root's own is that of a service with helpers.
        let own: u64 = commands
            .iter()
            .filter(|command| timeline.thread(command.thread).process == Some(process as u32))
            .map(|command| command.nanos)
            .sum();
        (own < span.nanos() / 2).then_some(Build { root, span, commands, processes: tally(root).1, running })
    }

    /// It goes back as the path of an asynchronous slice does, but only notes whose time it is.
    fn commands(&self, root: ThreadIndex, span: Span) -> Option<Vec<Command>> {
        let mut commands = FxHashMap::default();
        let mut to = span.to;
        let mut on = Link { thread: root, is_inferred: false };
        for _ in (0..MAX_HAND_OVERS).take_while(|_| !self.monitor.is_stopped()) {
            let thread = on.thread;
            let earlier = self.timeline.history(thread).intervals_back_from(to.shifted(-1));
            let mut within =
                earlier.filter(|own| own.span.nanos() > 0).take_while(|own| own.span.to > span.from);
            let woken = within.find_map(|own| Some((own.span.to.min(to), self.link_back(thread, own)?)));
            let born = || {
                self.timeline
                    .thread(thread)
                    .started
                    .filter(|&born| born > span.from && born <= to)
                    .zip(self.creator(thread))
            };
            let next = woken.or_else(born);
            let from = next.map_or(span.from, |(time, _)| time);
            let first = Command { thread, at: from, nanos: 0, is_inferred: false };
            let own = commands.entry(self.timeline.thread(thread).process).or_insert(first);
            *own = Command {
                thread,
                at: from,
                nanos: own.nanos + (to - from),
                is_inferred: own.is_inferred || on.is_inferred,
            };
            let Some((_, link)) = next else {
                let mut commands: Vec<Command> = commands.into_values().collect();
                commands.sort_by_key(|command| (command.at, command.thread));
                return Some(commands);
            };
            on = link;
            to = from;
        }
        None
    }
}
