//! Measures one side of a comparison: a series of lengths or of rates for every subject.
//!
//! Two traces, or two ranges of one, are being compared, and each is a *side*. A *subject* is what is compared: a
//! slice's name, a process, a function, or a *pool* (threads whose names differ only in their numbers). A *work item*
//! is what a thread does between two waits for work. A series of rates is a subject's time in each of the range's equal
//! windows. The *chosen* threads are those that the user asked to compare. `code` is a trace's stacks with their
//! function names.

use std::collections::BTreeMap;

use runlane_model::activity::NameId;
use runlane_trace::event::{Span, ThreadIndex};
use runlane_trace::stacks::StackId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::function_names::SideNames;
use super::series::{Case, LengthSeries, RateSeries, Windows};
use super::subjects::{BOTH, slices_of};
use super::{Common, ComparedSubject, Kind, Metric, Side};
use crate::LoadedTrace;
use crate::code::{Code, Depth, ProfileQuery, WaitKind, Weighing, Who};
use crate::delays::{self, Delay};
use crate::graph::{Idleness, SAMPLED_ERROR_NANOS};
use crate::policy::POLICY;
use crate::pools::without_numbers;
use runlane_model::timeline::IntervalKind;

pub struct SideFigures {
    /// The lengths of slices, of pools' work items, and of processes from start to exit.
    pub lengths: BTreeMap<ComparedSubject, LengthSeries>,
    /// The work items of the threads that were not chosen. They only serve to estimate the machine's drift.
    pub bystanders: BTreeMap<ComparedSubject, LengthSeries>,
    pub rates: BTreeMap<(ComparedSubject, Metric), RateSeries>,
    pub windows: Windows,
}

impl SideFigures {
    /// Measures `side`. `common` says what each side recorded. The slice names in `recurring` are subjects as they
    /// stand. Other slices are grouped by their names without numbers.
    pub fn of(
        side: &Side,
        common: Common,
        recurring: &FxHashSet<&str>,
        function_names: SideNames,
    ) -> SideFigures {
        let LoadedTrace { timeline, activity, code, ref monitor, .. } = side.loaded;
        let mut figures = SideFigures {
            lengths: BTreeMap::new(),
            bystanders: BTreeMap::new(),
            rates: BTreeMap::new(),
            windows: Windows::of(side.span),
        };
        // Stacks decide where a work item ends, so they are used on both sides or on neither.
        let shared_code = if common.switch_stacks == BOTH { code } else { None };
        let comparable = LoadedTrace::new(timeline, activity, shared_code).with_monitor(monitor);
        let living = timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, side.span));
        for thread in living.take_while(|_| !monitor.is_stopped()) {
            let pool = common.pool(timeline, thread);
            let is_chosen = side.threads.binary_search(&thread).is_ok();
            if common.has_work_items() {
                let series = if is_chosen { &mut figures.lengths } else { &mut figures.bystanders };
                add_work_items(
                    series.entry(pool.clone()).or_default(),
                    &pool,
                    &comparable,
                    thread,
                    side.span,
                );
            }
            if is_chosen && common.switches == BOTH {
                figures.add_states(side, common, &pool, thread);
                figures.add_stalls(&comparable, common, side.span, &pool, thread);
                figures.add_process_lifetime(side, &pool, thread);
            }
            for of in [Weighing::Cpu, Weighing::OffCpu] {
                if let Some(code) = code
                    && is_chosen
                    && common.has_stacks(of)
                {
                    figures.add_stacks(side, (code, function_names), of, &pool, thread);
                }
            }
        }
        if common.slices == BOTH {
            figures.add_slices(side, common, recurring);
        }
        figures.lengths.retain(|_, lengths| lengths.count > 0);
        // Sort each series, now that it is complete.
        figures.lengths.values_mut().chain(figures.bystanders.values_mut()).for_each(LengthSeries::seal);
        figures
    }

    /// The series for a subject and a metric, which is added if it is new. It notes that `pool` contributes to it.
    fn rates(&mut self, subject: ComparedSubject, metric: Metric, pool: &ComparedSubject) -> &mut RateSeries {
        let rates = self.rates.entry((subject, metric)).or_default();
        if !rates.pools.contains(pool) {
            rates.pools.insert(pool.clone());
        }
        rates
    }

    /// Adds a thread's running time to its pool and its process, and its ready time to its pool.
    fn add_states(&mut self, side: &Side, common: Common, pool: &ComparedSubject, thread: ThreadIndex) {
        let Windows(window_edges) = &self.windows;
        let shares = side.loaded.timeline.history(thread).shares(window_edges);
        let mut add = |subject: ComparedSubject, metric: Metric| {
            let rates = self.rates(subject, metric, pool);
            for (window, share) in shares.iter().enumerate() {
                rates.add(window, thread, if metric == Metric::Ready { share.ready } else { share.running });
            }
        };
        add(pool.clone(), Metric::Running);
        if let Some(process) = process_of(pool) {
            add(process, Metric::Running);
        }
        if common.has_readiness() {
            add(pool.clone(), Metric::Ready);
        }
    }

    /// Adds a thread's blocked waits to its pool, and notes its longest such wait and its longest ready interval.
    fn add_stalls(
        &mut self,
        loaded: &LoadedTrace,
        common: Common,
        span: Span,
        pool: &ComparedSubject,
        thread: ThreadIndex,
    ) {
        let mut waits = Vec::new();
        let min_nanos =
            if common.sampled_states.contains(&true) { SAMPLED_ERROR_NANOS } else { POLICY.brief_wait };
        loaded.for_each_wait(thread, span, min_nanos, &mut |wait, idleness| {
            if idleness == Idleness::Blocked {
                waits.push(wait.clipped_to(span));
            }
        });
        let windows = self.windows.clone();
        if !waits.is_empty() {
            let rates = self.rates(pool.clone(), Metric::Blocked, pool);
            for wait in waits {
                for window in windows.holding(wait.from)..=windows.holding(wait.to) {
                    rates.add(window, thread, wait.clipped_to(windows.span(window)).nanos());
                }
                rates.note_longest(Case { thread: Some(thread), span: wait });
            }
        }
        if let Some(rates) = self.rates.get_mut(&(pool.clone(), Metric::Ready)) {
            let mut note = |delay: Delay| {
                rates.note_longest(Case { thread: Some(thread), span: delay.interval.span.clipped_to(span) })
            };
            delays::for_each_long(
                loaded.timeline,
                thread,
                IntervalKind::Ready,
                span,
                POLICY.noticeable,
                |delay| {
                    note(delay);
                    Some(delay.interval.span.nanos())
                },
            );
            if let Some(delay) = delays::unfinished(loaded.timeline, thread) {
                note(delay);
            }
        }
    }

    /// If `thread` is a process's main thread, and starts and exits within the range, adds its life as the process's
    /// length.
    fn add_process_lifetime(&mut self, side: &Side, pool: &ComparedSubject, thread: ThreadIndex) {
        let timeline = side.loaded.timeline;
        let info = timeline.thread(thread);
        let is_main = timeline.process_of(thread).is_some_and(|process| process.pid.0 == info.tid.0);
        let (Some(started), Some(exited)) = (info.started, info.exited) else { return };
        let span = Span::new(started, exited);
        if is_main
            && side.span.holds(span)
            && let Some(process) = process_of(pool)
        {
            let lengths = self.lengths.entry(process).or_default();
            lengths.add(Case { thread: Some(thread), span });
            lengths.pools.insert(pool.clone());
        }
    }

    /// Adds a thread's samples, or else its waits, to the rates of the functions that they are in. Only waits for a
    /// lock, the disk or a page count, since any other may be a wait for work.
    fn add_stacks(
        &mut self,
        side: &Side,
        (code, function_names): (&Code, SideNames),
        of: Weighing,
        pool: &ComparedSubject,
        thread: ThreadIndex,
    ) {
        // `visit_entries` takes the thread as an argument, and ignores `who`.
        let query = ProfileQuery { of, who: Who::Threads(Vec::new()), span: side.span, depth: Depth::Folded };
        let is_counted = |stack: StackId| {
            of == Weighing::Cpu
                || matches!(
                    code.wait_kind(stack),
                    Some(WaitKind::Lock | WaitKind::Disk | WaitKind::PageFault)
                )
        };
        let mut names: FxHashMap<StackId, Option<&str>> = FxHashMap::default();
        let mut sums: FxHashMap<(&str, usize), u64> = FxHashMap::default();
        code.visit_entries(side.loaded.timeline, &query, thread, &side.loaded.monitor, |entry| {
            let name = names.entry(entry.stack).or_insert_with(|| {
                if is_counted(entry.stack) {
                    function_names.own_function_name(code, entry.stack)
                } else {
                    None
                }
            });
            let Some(name) = *name else { return };
            for window in self.windows.holding(entry.span.from)..=self.windows.holding(entry.span.to) {
                let within = entry.span.clipped_to(self.windows.span(window)).nanos();
                let sum = sums.entry((name, window)).or_default();
                *sum = sum.saturating_add(if entry.is_off_cpu { within } else { entry.weight });
            }
        });
        let (kind, metric) = if of == Weighing::Cpu {
            (Kind::Function, Metric::Running)
        } else {
            (Kind::Wait, Metric::Waiting)
        };
        for ((name, window), nanos) in sums {
            let subject = ComparedSubject { kind, name: name.to_owned(), process: pool.process.clone() };
            self.rates(subject, metric, pool).add(window, thread, nanos);
        }
    }

    /// Adds the lengths of the chosen threads' slices, and of the asynchronous slices of their processes.
    fn add_slices(&mut self, side: &Side, common: Common, recurring: &FxHashSet<&str>) {
        let LoadedTrace { timeline, activity, ref monitor, .. } = side.loaded;
        let chosen_processes: FxHashSet<Option<u32>> =
            side.threads.iter().map(|&thread| timeline.thread(thread).process).collect();
        let mut indices: FxHashMap<ComparedSubject, usize> = FxHashMap::default();
        let mut series: Vec<LengthSeries> = Vec::new();
        for track in activity.tracks.iter().take_while(|_| !monitor.is_stopped()) {
            let thread = track.holder.thread;
            let is_chosen = match thread {
                Some(thread) => side.threads.binary_search(&thread).is_ok(),
                None => {
                    side.threads.len() == timeline.thread_indices().count()
                        || chosen_processes.contains(&track.holder.process)
                }
            };
            if !is_chosen {
                continue;
            }
            let pool = thread.map(|thread| common.pool(timeline, thread));
            let process = common.process_name(timeline, track.holder.process);
            let mut known: FxHashMap<NameId, usize> = FxHashMap::default();
            for (span, label) in slices_of(track, side.span) {
                let index = *known.entry(label.name).or_insert_with(|| {
                    let name = activity.names.get(label.name);
                    let name = if recurring.contains(name) { name.to_owned() } else { without_numbers(name) };
                    let subject = ComparedSubject { kind: Kind::Slice, name, process: process.clone() };
                    let index = *indices.entry(subject).or_insert(series.len());
                    if index == series.len() {
                        series.push(LengthSeries::default());
                    }
                    series[index].pools.extend(pool.clone());
                    index
                });
                series[index].add(Case { thread, span });
            }
        }
        self.lengths.extend(
            indices.into_iter().map(|(subject, index)| (subject, std::mem::take(&mut series[index]))),
        );
    }
}

/// The subject for a pool's process, if that has a name.
fn process_of(pool: &ComparedSubject) -> Option<ComparedSubject> {
    if pool.process.is_empty() {
        return None;
    }
    Some(ComparedSubject { kind: Kind::Process, name: pool.process.clone(), process: pool.process.clone() })
}

/// Adds a thread's whole work items in `span` to the series of its pool.
fn add_work_items(
    lengths: &mut LengthSeries,
    pool: &ComparedSubject,
    loaded: &LoadedTrace,
    thread: ThreadIndex,
    span: Span,
) {
    let count_before = lengths.count;
    loaded.for_each_work_item(thread, span, &mut |item| {
        if item.is_whole {
            lengths.add(Case { thread: Some(thread), span: item.span });
        }
    });
    if lengths.count > count_before {
        lengths.threads += 1;
    }
    if lengths.pools.is_empty() {
        lengths.pools.insert(pool.clone());
    }
}
