//! The viewer's text search, over threads, slices, marks, counters, functions, blocked calls and raw events.
//!
//! *Activity* is a trace's slices, counters, interrupts and disk requests. A `Code` is a trace's stacks with the
//! function names found for them. A scope's *audience* is the threads and processes that it takes in.

use std::ops::ControlFlow;
use std::sync::Arc;

use runlane_analysis::activity::{Scope, slices};
use runlane_analysis::code::{self, Code, CodeTarget, Depth, FunctionId, Weighing, Who};
use runlane_model::activity::{Activity, CallId, SliceId};
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Time};
use runlane_trace::format::listing::ShownIn;
use runlane_trace::stream::{EventQuery, RawEvent, Trace};

/// Limit on the hits of each kind.
pub const MAX_HITS: usize = 100_000;
/// Limit on the matching functions whose occurrences are looked up, since each takes a walk over all stacks.
const MAX_FUNCTIONS: usize = 16;

/// One search result.
#[derive(Clone, Debug)]
pub enum Hit {
    Thread(ThreadIndex),
    /// An index into the activity's counters.
    Counter(u32),
    Slice(SliceId, Time),
    /// An index into the timeline's recorded marks, and the mark's time.
    Mark(usize, Time),
    /// The function's name, a thread that was in the function, and when.
    Function(Arc<str>, ThreadIndex, Span),
    /// A thread was seen in a call whose name, object or holder matches.
    Call(ThreadIndex, CallId, Time),
    Event(Arc<RawEvent>),
}

impl Hit {
    /// When the hit starts. Threads and counters have no time.
    pub fn time(&self) -> Option<Time> {
        match self {
            Hit::Thread(_) | Hit::Counter(_) => None,
            Hit::Slice(_, time) | Hit::Mark(_, time) | Hit::Call(.., time) => Some(*time),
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
            Hit::Call(..) => "call",
            Hit::Event(_) => "event",
        }
    }
}

/// A case-insensitive search for `text` within the range and threads of `scope`.
pub struct Search<'a> {
    pub text: &'a str,
    pub scope: &'a Scope,
    pub timeline: &'a Timeline,
    pub activity: &'a Activity,
    pub monitor: &'a Monitor,
}

impl Search<'_> {
    /// Searches everything but raw events. Threads and counters come first, then the other hits in time order.
    pub fn in_memory(&self, code: Option<&Code>) -> Vec<Hit> {
        let Search { timeline, activity, scope, .. } = *self;
        let lowercase = self.text.to_lowercase();
        let name_matches = activity.names.having(self.text);
        let audience = scope.audience(timeline);
        let text_matches = |text: &str| text.to_lowercase().contains(&lowercase);

        let thread_matches = |&index: &ThreadIndex| {
            let thread = timeline.thread(index);
            let process = timeline.process_of(index).and_then(|process| process.name.as_deref());
            thread.name.as_deref().or(process).is_some_and(text_matches)
                || thread.tid.to_string() == lowercase
        };
        let mut hits: Vec<Hit> =
            scope.filter.threads(timeline).filter(thread_matches).take(MAX_HITS).map(Hit::Thread).collect();

        let counters = (0..).zip(&activity.counters).filter(|(_, counter)| {
            let belongs_to_a_cpu = counter.holder.cpu.is_some();
            name_matches[counter.name.at()] && (belongs_to_a_cpu || audience.has(counter.holder))
        });
        hits.extend(counters.take(MAX_HITS).map(|(index, _)| Hit::Counter(index)));

        // Slices match by name, or else by their arguments.
        let mut slice_ids = slices::by_time(activity, timeline, scope, &name_matches, self.monitor);
        slice_ids.truncate(MAX_HITS);
        for (track_index, track) in
            (0..).zip(&activity.tracks).filter(|(_, track)| audience.has(track.holder))
        {
            for (row_index, row) in (0..).zip(&track.rows) {
                let by_argument = row.all_arguments().filter(|&(index, arguments)| {
                    !name_matches[row.spans.label(index as usize).name.at()] && text_matches(arguments)
                });
                for (index, _) in by_argument.take(MAX_HITS.saturating_sub(slice_ids.len())) {
                    slice_ids.push(SliceId { track: track_index, row: row_index, at: index });
                }
            }
        }
        hits.extend(slice_ids.into_iter().map(|id| Hit::Slice(id, activity.slice(id).span.from)));

        let marks = timeline.recorded_marks.iter().enumerate().filter(|(_, mark)| {
            text_matches(&mark.text)
                && (mark.thread.is_none() || audience.has_tid(activity, mark.thread, mark.time))
        });
        hits.extend(marks.take(MAX_HITS).map(|(index, mark)| Hit::Mark(index, mark.time)));

        let call_matches = |id: CallId| {
            let call = activity.calls.get(id);
            [call.name, call.object, call.holder_name]
                .into_iter()
                .flatten()
                .any(|name| name_matches[name.at()])
        };
        let call_hits = scope.filter.threads(timeline).flat_map(|thread| {
            let sightings = activity.calls.sightings_in(thread, scope.span).iter();
            sightings
                .filter(|seen| call_matches(seen.call))
                .map(move |seen| Hit::Call(thread, seen.call, seen.span.middle()))
        });
        hits.extend(call_hits.take(MAX_HITS));

        if let Some(code) = code {
            hits.extend(self.function_hits(code, &text_matches));
        }
        hits.sort_by_key(Hit::time);
        // An instant slice, or a slice with no end, is also a recorded mark. Keep only the slice.
        hits.dedup_by(|next, previous| match (previous, next) {
            (Hit::Slice(_, slice_time), Hit::Mark(_, mark_time)) => slice_time == mark_time,
            _ => false,
        });
        hits
    }

    /// Finds when each thread was in the functions whose names match.
    fn function_hits(&self, code: &Code, text_matches: &dyn Fn(&str) -> bool) -> Vec<Hit> {
        // Search the stacks of both running and waiting if the trace has them, and otherwise only CPU samples.
        let of = if code.has(Weighing::Wall) { Weighing::Wall } else { Weighing::Cpu };
        let query = code::ProfileQuery {
            of,
            who: Who::Matching(self.scope.filter.clone()),
            span: self.scope.span,
            depth: Depth::Folded,
        };
        let mut functions: Vec<(u32, &code::Function)> =
            (0..).zip(&code.functions.list).filter(|(_, function)| text_matches(&function.name)).collect();
        // Shorter names are closer matches.
        functions.sort_by_key(|(_, function)| function.name.len());
        let mut hits = Vec::new();
        for (id, function) in functions.into_iter().take(MAX_FUNCTIONS) {
            let occurrences =
                code.places_of(self.timeline, &query, CodeTarget::Function(FunctionId(id)), self.monitor);
            for (thread, span) in occurrences.all().take(MAX_HITS - hits.len()) {
                hits.push(Hit::Function(Arc::clone(&function.name), thread, span));
            }
        }
        hits
    }

    /// Searches raw events, which reads the whole file. If cancelled or on an error, returns the hits found so far.
    pub fn in_events(&self, trace: &Trace) -> Vec<Hit> {
        let audience = self.scope.audience(self.timeline);
        let mut hits = Vec::new();
        let is_in_scope = |tid, time| audience.has_tid(self.activity, tid, time);
        let query = EventQuery {
            span: self.scope.span,
            name: "",
            text: &self.text.to_lowercase(),
            is_of: &is_in_scope,
        };
        let _ = trace.visit_events(&query, self.monitor, &mut |event| {
            // `in_memory` has already found marker events, as slices, counters or marks, and calls.
            if !matches!(event.shown, ShownIn::Markers | ShownIn::Calls) {
                hits.push(Hit::Event(Arc::new(event.clone())));
            }
            if hits.len() < MAX_HITS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        hits
    }
}
