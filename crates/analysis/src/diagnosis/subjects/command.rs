//! The recorded command: the process that the recorder started, with all its descendants. In a trace that does not
//! show one, a build or a script whose descendants did most of the running is taken for it.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Pid, RECORDER_HELPER, RecordedSwitches, Span, State, ThreadIndex};
use rustc_hash::FxHashMap;

use super::{Baseline, Following, Member, Members, Subject, SubjectKind, is_our_recorder};
use crate::LoadedTrace;
use crate::policy::POLICY;

/// Other recorders, which start the command as their child.
const RECORDERS: [&str; 2] = ["perf", "trace-cmd"];
/// Parents can form a cycle where pids are reused.
const MAX_GENERATIONS: usize = 256;

/// The parent of each process, as indices into the timeline's processes.
struct ProcessTree(Vec<Option<u32>>);

impl ProcessTree {
    fn of(timeline: &Timeline) -> ProcessTree {
        // Processes are in the order in which they appeared, so a reused pid stands for the latest before its child.
        let mut by_pid: FxHashMap<Pid, u32> =
            (0..).zip(&timeline.processes).map(|(index, own)| (own.pid, index)).collect();
        let mut parents = Vec::new();
        for (index, process) in (0..).zip(&timeline.processes) {
            let parent = process.origin.parent.and_then(|pid| by_pid.get(&pid)).copied();
            parents.push(parent.filter(|&parent| parent != index));
            by_pid.insert(process.pid, index);
        }
        ProcessTree(parents)
    }

    /// The process and then its ancestors.
    fn lineage(&self, process: Option<u32>) -> impl Iterator<Item = u32> {
        std::iter::successors(process, |&child| self.0[child as usize]).take(MAX_GENERATIONS)
    }
}

/// The command within `span`, if its first thread is among `threads`, which are sorted.
pub fn recorded_command(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Option<Subject> {
    let timeline = loaded.timeline;
    if !timeline.shows_scheduling() || threads.is_empty() {
        return None;
    }
    let tree = ProcessTree::of(timeline);
    let launched = if timeline.coverage.filter.is_some() {
        only_root(timeline)
    } else {
        recorders_child(timeline, &tree)
    };
    let is_chosen = |root: &ThreadIndex| threads.binary_search(root).is_ok();
    let root = launched.filter(is_chosen).or_else(|| build_root(timeline, &tree, threads, span))?;
    let process = timeline.thread(root).process;
    let is_own = |&thread: &ThreadIndex| {
        thread == root
            || tree.lineage(timeline.thread(thread).process).any(|ancestor| Some(ancestor) == process)
    };
    let own_threads: Vec<ThreadIndex> = timeline.thread_indices().filter(is_own).collect();
    // A process lasts until its last thread ends, which need not be its first.
    let life = timeline.history(root).life();
    let end = |thread: ThreadIndex| timeline.history(thread).life().to;
    let siblings = own_threads.iter().copied().filter(|&thread| timeline.thread(thread).process == process);
    let last =
        siblings.max_by_key(|&thread| end(thread)).filter(|&last| end(last) > life.to + POLICY.noticeable);
    let thread = last.unwrap_or(root);
    let member = Member {
        thread,
        span: Span::new(life.from, end(thread)).clipped_to(span),
        following: Following::Jobs,
    };
    let subject = Subject::new(SubjectKind::Command, Members::of(vec![member]), Baseline::Zero);
    Some(Subject { own_threads, is_asked_for: launched == Some(root), ..subject })
}

/// In a recording of some threads: the first of them, if it is at work as the recording starts and all the others were
/// born later. A process that the recorder only attached to is seldom so.
fn only_root(timeline: &Timeline) -> Option<ThreadIndex> {
    let is_followed =
        |&thread: &ThreadIndex| timeline.thread(thread).recorded_switches != RecordedSwitches::Neither;
    let followed = || timeline.thread_indices().filter(is_followed);
    let root = followed()
        .min_by_key(|&thread| (timeline.thread(thread).started, timeline.history(thread).life().from))?;
    let first_run =
        timeline.history(root).intervals_from(timeline.span.from).find(|own| own.state != State::Unknown)?;
    let is_launched = !timeline.is_cut && first_run.span.from <= timeline.span.from + POLICY.brief_wait;
    let are_others_born_later =
        followed().all(|thread| thread == root || timeline.thread(thread).started.is_some());
    (are_others_born_later && (is_launched || timeline.thread(root).exited.is_some())).then_some(root)
}

/// In a recording of the whole machine: the main thread of the recorder's child.
fn recorders_child(timeline: &Timeline, tree: &ProcessTree) -> Option<ThreadIndex> {
    let is_other_recorder = |thread: ThreadIndex| {
        let details = timeline.thread(thread);
        details.started.is_none() && details.name.as_deref().is_some_and(|name| RECORDERS.contains(&name))
    };
    let recorders = timeline
        .thread_indices()
        .filter(|&thread| is_our_recorder(timeline, thread) || is_other_recorder(thread));
    let recorders: Vec<u32> = recorders.filter_map(|thread| timeline.thread(thread).process).collect();
    let is_its_child = |&thread: &ThreadIndex| {
        let Some(process) = timeline.thread(thread).process else { return false };
        let name = |process: u32| &timeline.processes[process as usize].name;
        if name(process).as_deref() == Some(RECORDER_HELPER) {
            return false;
        }
        // Another recorder's helpers are copies of it, and keep its name.
        tree.0[process as usize]
            .is_some_and(|parent| recorders.contains(&parent) && name(parent) != name(process))
    };
    timeline.thread_indices().filter(|&thread| timeline.is_main_thread(thread)).find(is_its_child)
}

/// The thread, among `candidates`, whose descendants did most of the running in `span`, in several commands.
fn build_root(
    timeline: &Timeline,
    tree: &ProcessTree,
    candidates: &[ThreadIndex],
    span: Span,
) -> Option<ThreadIndex> {
    // For each process: the running of the threads that were started below it, and how many commands ended there.
    let mut below = vec![(0_u64, 0_u64); timeline.processes.len()];
    let mut all_running = 0_u64;
    for thread in timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, span)) {
        let details = timeline.thread(thread);
        let running = timeline.history(thread).totals(span).running;
        all_running = all_running.saturating_add(running);
        if details.started.is_none() {
            continue;
        }
        for ancestor in tree.lineage(details.process).skip(1) {
            let (sum, commands) = &mut below[ancestor as usize];
            *sum = sum.saturating_add(running);
            if details.exited.is_some() && timeline.is_main_thread(thread) {
                *commands += 1;
            }
        }
    }
    let tally = |thread: ThreadIndex| {
        timeline.thread(thread).process.map_or((0, 0), |process| below[process as usize])
    };
    let is_root = |&thread: &ThreadIndex| {
        let (running, commands) = tally(thread);
        commands >= POLICY.min_compared && (running > all_running / 2 || candidates.len() == 1)
    };
    let roots = || candidates.iter().copied().filter(is_root);
    // A recorder or a shell above the build has nearly the same descendants, so the lowest with nine tenths is taken.
    let max_running = roots().map(|thread| tally(thread).0).max()?;
    let large = roots().filter(|&thread| tally(thread).0 >= max_running - max_running / 10);
    large.min_by_key(|&thread| (tally(thread), timeline.thread(thread).tid))
}
