//! Finding a text among threads, slices, marks, counters, functions and events.

use std::ops::ControlFlow;
use std::sync::Arc;

use runlane_analysis::activity::{Scope, slices};
use runlane_analysis::code::{self, Code, Depth, FunctionId, Subject, Weighing, Who};
use runlane_model::activity::{Activity, SliceId};
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Time};
use runlane_trace::format::listing::Shown;
use runlane_trace::stream::{EventQuery, RawEvent, Trace};

/// Of each kind.
pub const MAX_HITS: usize = 100_000;
/// Each takes a walk of all stacks.
const MAX_FUNCTIONS: usize = 16;

#[derive(Clone, Debug)]
pub enum Hit {
    Thread(ThreadIndex),
    Counter(u32),
    Slice(SliceId, Time),
    /// A place among the timeline's recorded marks.
    Mark(usize, Time),
    Function(Arc<str>, ThreadIndex, Span),
    Event(Arc<RawEvent>),
}

impl Hit {
    /// `None` for what is at no one time.
    pub fn time(&self) -> Option<Time> {
        match self {
            Hit::Thread(_) | Hit::Counter(_) => None,
            Hit::Slice(_, time) | Hit::Mark(_, time) => Some(*time),
            Hit::Function(_, _, span) => Some(span.from),
            Hit::Event(event) => Some(event.time),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Hit::Thread(_) => "thread",
            Hit::Counter(_) => "counter",
            Hit::Slice(..) => "slice",
            Hit::Mark(..) => "mark",
            Hit::Function(..) => "function",
            Hit::Event(_) => "event",
        }
    }
}

/// A text matches in any case, and only within the scope.
pub struct Search<'a> {
    pub text: &'a str,
    pub scope: &'a Scope,
    pub timeline: &'a Timeline,
    pub activity: &'a Activity,
    pub monitor: &'a Monitor,
}

impl Search<'_> {
    /// All but events: threads and counters, then the rest in time order.
    pub fn in_memory(&self, code: Option<&Code>) -> Vec<Hit> {
        let Search { timeline, activity, scope, .. } = *self;
        let lowercase = self.text.to_lowercase();
        let named = activity.names.having(self.text);
        let audience = scope.audience(timeline);
        let has_it = |text: &str| text.to_lowercase().contains(&lowercase);
        let is_it = |&index: &ThreadIndex| {
            let thread = timeline.thread(index);
            let process = timeline.process_of(index).and_then(|process| process.name.as_deref());
            thread.name.as_deref().or(process).is_some_and(has_it) || thread.tid.to_string() == lowercase
        };
        let mut hits: Vec<Hit> =
            scope.filter.threads(timeline).filter(is_it).take(MAX_HITS).map(Hit::Thread).collect();
        let counters = (0..).zip(&activity.counters).filter(|(_, counter)| {
            named[counter.name.at()] && (counter.holder.cpu.is_some() || audience.has(counter.holder))
        });
        hits.extend(counters.take(MAX_HITS).map(|(place, _)| Hit::Counter(place)));
        let mut found = slices::by_time(activity, timeline, scope, &named, self.monitor);
        found.truncate(MAX_HITS);
        for (track, own) in (0..).zip(&activity.tracks).filter(|(_, track)| audience.has(track.holder)) {
            for (row, slices) in (0..).zip(&own.rows) {
                let by_argument = slices.all_arguments().filter(|&(at, arguments)| {
                    !named[slices.spans.label(at as usize).name.at()] && has_it(arguments)
                });
                found.extend(by_argument.take(MAX_HITS.saturating_sub(found.len())).map(|(at, _)| SliceId {
                    track,
                    row,
                    at,
                }));
            }
        }
        hits.extend(found.into_iter().map(|id| Hit::Slice(id, activity.slice(id).span.from)));
        let marks = timeline.recorded_marks.iter().enumerate().filter(|(_, mark)| {
            has_it(&mark.text)
                && (mark.thread.is_none() || audience.has_tid(activity, mark.thread, mark.time))
        });
        hits.extend(marks.take(MAX_HITS).map(|(place, mark)| Hit::Mark(place, mark.time)));
        hits.extend(code.map(|code| self.functions(code, &has_it)).unwrap_or_default());
        hits.sort_by_key(Hit::time);
        // An instant, and a slice with no end, are marks too.
        hits.dedup_by(
            |next, last| matches!((last, next), (Hit::Slice(_, one), Hit::Mark(_, other)) if one == other),
        );
        hits
    }

    fn functions(&self, code: &Code, has_it: &dyn Fn(&str) -> bool) -> Vec<Hit> {
        let of = if code.has(Weighing::Wall) { Weighing::Wall } else { Weighing::Cpu };
        let query = code::Query {
            of,
            who: Who::Matching(self.scope.filter.clone()),
            span: self.scope.span,
            depth: Depth::Folded,
        };
        let mut functions: Vec<(u32, &code::Function)> =
            (0..).zip(&code.functions.list).filter(|(_, function)| has_it(&function.name)).collect();
        // The shorter a name, the more of it was typed.
        functions.sort_by_key(|(_, function)| function.name.len());
        let mut hits = Vec::new();
        for (id, function) in functions.into_iter().take(MAX_FUNCTIONS) {
            let places =
                code.places_of(self.timeline, &query, Subject::Function(FunctionId(id)), self.monitor);
            hits.extend(
                places
                    .all()
                    .take(MAX_HITS - hits.len())
                    .map(|(thread, span)| Hit::Function(Arc::clone(&function.name), thread, span)),
            );
        }
        hits
    }

    /// It reads the whole file. If it is stopped or fails, it gives those that it had found.
    pub fn in_events(&self, trace: &Trace) -> Vec<Hit> {
        let audience = self.scope.audience(self.timeline);
        let mut hits = Vec::new();
        let is_of = |tid, time| audience.has_tid(self.activity, tid, time);
        let query =
            EventQuery { span: self.scope.span, name: "", text: &self.text.to_lowercase(), is_of: &is_of };
        let _ = trace.visit_events(&query, self.monitor, &mut |event| {
            // These were found already, as what they stand for.
            let is_new = event.shown != Shown::Markers;
            hits.extend(is_new.then(|| Hit::Event(Arc::new(event.clone()))));
            if hits.len() < MAX_HITS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        hits
    }
}
