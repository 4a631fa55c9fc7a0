//! Finds when, and in which threads, a function, a module or a stack ran or waited. Each such span of one thread is a
//! *place*.
//!
//! A `Code` is a trace's stacks, with the function names that have been found for them. To *fold* a stack is to drop
//! its innermost frames that are only the tracer's or the scheduler's. An *entry* is one sample, or one time off the
//! CPU.

use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Time};
use runlane_trace::stacks::StackId;
use rustc_hash::FxHashMap;

use super::{Code, Depth, FunctionId, ProfileEntry, ProfileQuery};

/// The code to search for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeTarget {
    Function(FunctionId),
    /// An index into [`Functions::modules`](super::Functions::modules), or `None` for code in no module.
    Module(Option<u32>),
    /// Any stack that passes through the same functions as this one, once folded.
    Stack(StackId),
}

/// For each thread, the spans in which it was in the code, in time order. Consecutive samples make one span.
#[derive(Default)]
pub struct Places(FxHashMap<ThreadIndex, Vec<Span>>);

impl Code {
    fn entry_matches(&self, entry: &ProfileEntry, target: CodeTarget) -> bool {
        let stack = if entry.is_off_cpu { self.folded(entry.stack, Depth::Folded) } else { entry.stack };
        let mut functions = self.functions_of(stack);
        match target {
            CodeTarget::Function(wanted) => functions.any(|function| function == wanted),
            CodeTarget::Module(wanted) => functions.any(|function| self.functions[function].module == wanted),
            CodeTarget::Stack(wanted) => functions.eq(self.functions_of(wanted)),
        }
    }

    /// The places, among the samples or waits that `query` selects, whose stacks hold `target`.
    pub fn places_of(
        &self,
        timeline: &Timeline,
        query: &ProfileQuery,
        target: CodeTarget,
        monitor: &Monitor,
    ) -> Places {
        // For each stack, whether it matches on the CPU and off it, once that has been worked out.
        let mut matches: Vec<[Option<bool>; 2]> = vec![[None; 2]; self.stacks.table.stack_count()];
        let mut places = Places::default();
        let samples_weigh_time = self.weighs_time(super::Weighing::Cpu);
        for thread in query.threads(timeline).into_iter().take_while(|_| !monitor.is_stopped()) {
            let mut spans: Vec<Span> = Vec::new();
            let mut previous_matched = false;
            self.visit_entries(timeline, query, thread, monitor, |entry| {
                let [on_cpu, off_cpu] = &mut matches[entry.stack.at()];
                let cached_match = if entry.is_off_cpu { off_cpu } else { on_cpu };
                let is_match = *cached_match.get_or_insert_with(|| self.entry_matches(&entry, target));
                if is_match {
                    let is_sample = entry.span.nanos() == 0 && !entry.is_off_cpu && samples_weigh_time;
                    // A sample within two periods of a matching one continues its span.
                    let max_gap = entry.weight.saturating_mul(2);
                    match spans.last_mut() {
                        Some(last)
                            if previous_matched && is_sample && entry.span.from - last.to <= max_gap =>
                        {
                            last.to = entry.span.to
                        }
                        _ => spans.push(entry.span),
                    }
                }
                previous_matched = is_match;
            });
            if !spans.is_empty() {
                sort_and_join(&mut spans);
                places.0.insert(thread, spans);
            }
        }
        places
    }
}

/// Sorts spans by start, and joins those that touch.
fn sort_and_join(spans: &mut Vec<Span>) {
    spans.sort_by_key(|span| span.from);
    spans.dedup_by(|next, last| {
        let touches = next.from <= last.to;
        if touches {
            *last = last.joined(*next);
        }
        touches
    });
}

impl Places {
    pub fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// All the places, with the threads in no order.
    pub fn all(&self) -> impl Iterator<Item = (ThreadIndex, Span)> {
        self.0.iter().flat_map(|(&thread, spans)| spans.iter().map(move |&span| (thread, span)))
    }

    /// Whether any place of `thread` touches `span`, not counting the end of `span`.
    pub fn touch(&self, thread: ThreadIndex, span: Span) -> bool {
        let spans = self.0.get(&thread).map_or(&[][..], Vec::as_slice);
        spans
            .get(spans.partition_point(|place| place.to < span.from))
            .is_some_and(|place| place.from < span.to)
    }

    /// How many places come before `here`, in the order of start and then of thread.
    pub fn rank(&self, here: (Time, ThreadIndex)) -> usize {
        self.0.iter().map(|(&thread, spans)| spans.partition_point(|span| (span.from, thread) < here)).sum()
    }

    /// The first place after `here`, in the order of start and then of thread.
    pub fn after(&self, here: (Time, ThreadIndex)) -> Option<(Span, ThreadIndex)> {
        let next = |(&thread, spans): (_, &Vec<Span>)| {
            Some((*spans.get(spans.partition_point(|span| (span.from, thread) <= here))?, thread))
        };
        self.0.iter().filter_map(next).min_by_key(|&(span, thread)| (span.from, thread))
    }

    /// The last place before `here`, in the order of start and then of thread.
    pub fn before(&self, here: (Time, ThreadIndex)) -> Option<(Span, ThreadIndex)> {
        let last = |(&thread, spans): (_, &Vec<Span>)| {
            Some((*spans[..spans.partition_point(|span| (span.from, thread) < here)].last()?, thread))
        };
        self.0.iter().filter_map(last).max_by_key(|&(span, thread)| (span.from, thread))
    }
}
