//! When and in which threads a function, a module or a stack ran or waited.

use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Time};
use runlane_trace::stacks::StackId;
use rustc_hash::FxHashMap;

use super::{Code, Depth, FunctionId, Place, Query};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Function(FunctionId),
    /// A place in [`Functions::modules`](super::Functions::modules).
    Module(Option<u32>),
    /// Any that passes through the same functions, once folded.
    Stack(StackId),
}

/// For each thread, in order. Samples that follow on each other are one interval.
#[derive(Default)]
pub struct Places(FxHashMap<ThreadIndex, Vec<Span>>);

impl Code {
    fn holds(&self, place: &Place, subject: Subject) -> bool {
        let mut functions = self.functions_of(if place.is_off_cpu {
            self.folded(place.stack, Depth::Folded)
        } else {
            place.stack
        });
        match subject {
            Subject::Function(wanted) => functions.any(|function| function == wanted),
            Subject::Module(wanted) => functions.any(|function| self.functions[function].module == wanted),
            Subject::Stack(wanted) => functions.eq(self.functions_of(wanted)),
        }
    }

    pub fn places_of(
        &self,
        timeline: &Timeline,
        query: &Query,
        subject: Subject,
        monitor: &Monitor,
    ) -> Places {
        let mut known: Vec<[Option<bool>; 2]> = vec![[None; 2]; self.stacks.table.stack_count()];
        let mut places = Places::default();
        let is_time = self.weighs_time(super::Weighing::Cpu);
        for thread in query.threads(timeline).into_iter().take_while(|_| !monitor.is_stopped()) {
            let mut spans: Vec<Span> = Vec::new();
            let mut follows_one: bool = false;
            self.visit_places(timeline, query, thread, monitor, |place| {
                let is_held = *known[place.stack.at()][usize::from(place.is_off_cpu)]
                    .get_or_insert_with(|| self.holds(&place, subject));
                let is_sample = place.span.nanos() == 0 && !place.is_off_cpu && is_time;
                let continues = |last: &&mut Span| {
                    follows_one && is_sample && place.span.from - last.to <= place.weight.saturating_mul(2)
                };
                match spans.last_mut().filter(continues) {
                    _ if !is_held => {}
                    Some(last) => last.to = place.span.to,
                    None => spans.push(place.span),
                }
                follows_one = is_held;
            });
            spans.sort_by_key(|span| span.from);
            spans.dedup_by(|next, last| (next.from <= last.to).then(|| *last = last.joined(*next)).is_some());
            places.0.extend((!spans.is_empty()).then_some((thread, spans)));
        }
        places
    }
}

impl Places {
    pub fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// In no order.
    pub fn all(&self) -> impl Iterator<Item = (ThreadIndex, Span)> {
        self.0.iter().flat_map(|(&thread, spans)| spans.iter().map(move |&span| (thread, span)))
    }

    /// `span` does not include its end.
    pub fn touch(&self, thread: ThreadIndex, span: Span) -> bool {
        let spans = self.0.get(&thread).map_or(&[][..], Vec::as_slice);
        spans.get(spans.partition_point(|own| own.to < span.from)).is_some_and(|own| own.from < span.to)
    }

    /// How many come before a thread's place at a time, in the order of time and then of threads.
    pub fn rank(&self, here: (Time, ThreadIndex)) -> usize {
        self.0.iter().map(|(&thread, spans)| spans.partition_point(|span| (span.from, thread) < here)).sum()
    }

    pub fn after(&self, here: (Time, ThreadIndex)) -> Option<(Span, ThreadIndex)> {
        let next = |(&thread, spans): (_, &Vec<Span>)| {
            Some((*spans.get(spans.partition_point(|span| (span.from, thread) <= here))?, thread))
        };
        self.0.iter().filter_map(next).min_by_key(|&(span, thread)| (span.from, thread))
    }

    pub fn before(&self, here: (Time, ThreadIndex)) -> Option<(Span, ThreadIndex)> {
        let last = |(&thread, spans): (_, &Vec<Span>)| {
            Some((*spans[..spans.partition_point(|span| (span.from, thread) < here)].last()?, thread))
        };
        self.0.iter().filter_map(last).max_by_key(|&(span, thread)| (span.from, thread))
    }
}
