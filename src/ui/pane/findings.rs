//! A pane's findings: those of all the threads that its filter shows, or the explanation of one thing that the user
//! asked about. They are worked out in the background.
//!
//! A *finding* is a cause of slowness, with its victim, its culprit and its cost. A *critical path* is the chain of
//! work and waits, across threads, that decided how long something took. The *activity* is what a trace holds beside
//! scheduling: slices, counters, interrupts and disk requests.

use std::sync::Arc;

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{self, Explanation, Question, Route, Topic};
use runlane_analysis::filter::Filter;
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex, Time};
use rustc_hash::FxHashMap;

use crate::explaining;
use crate::ui::document::{Document, LoadedStacks};
use crate::ui::jobs::BackgroundQuery;

#[derive(Clone, PartialEq)]
pub enum ExplainRequest {
    About(Question),
    /// Explain a selection, on a thread's lane or else among the threads that match the filter.
    Selection(Option<ThreadIndex>, Filter, Span),
    /// Explain whatever the thread was working on at that time.
    At(ThreadIndex, Time),
}

pub struct FindingsAnswer {
    pub explanation: Explanation,
    /// The activity and stacks that the explanation's ids index. The document may have replaced its own since.
    activity: Arc<Activity>,
    stacks: Option<Arc<LoadedStacks>>,
}

impl FindingsAnswer {
    pub fn loaded<'a>(&'a self, timeline: &'a Timeline) -> LoadedTrace<'a> {
        LoadedTrace::new(timeline, &self.activity, self.stacks.as_ref().map(|stacks| &stacks.code))
    }
}

/// A critical path that is drawn over the lanes.
pub struct CriticalPath {
    pub route: Route,
    pub legs: Vec<diagnosis::Leg>,
    /// Each thread's spans on the path, in time order.
    spans: FxHashMap<ThreadIndex, Vec<Span>>,
}

impl CriticalPath {
    pub fn new(route: Route) -> CriticalPath {
        let mut spans: FxHashMap<ThreadIndex, Vec<Span>> = FxHashMap::default();
        for step in &route.steps {
            spans.entry(step.thread).or_default().push(step.span);
        }
        for thread_spans in spans.values_mut() {
            thread_spans.sort_by_key(|span| span.from);
        }
        CriticalPath { legs: route.legs(), route, spans }
    }

    /// Whether the path runs through `thread` at any time in `cell`.
    pub fn passes(&self, thread: ThreadIndex, cell: Span) -> bool {
        let Some(spans) = self.spans.get(&thread) else { return false };
        let next = spans.partition_point(|span| span.to <= cell.from);
        spans.get(next).is_some_and(|span| span.from < cell.to)
    }
}

#[derive(Default)]
pub struct FindingsState {
    /// What the user asked to have explained. With `None`, the findings are those of the whole filter.
    pub request: Option<ExplainRequest>,
    /// The pane is to act on the answer when it comes: to open the panel on the first finding, or to draw the path.
    pub is_awaited: bool,
    pub critical_path: Option<CriticalPath>,
    // Each question includes the version of the stacks, so that new names ask it again.
    overall: BackgroundQuery<(ExplainRequest, u64), FindingsAnswer>,
    requested: BackgroundQuery<(ExplainRequest, u64), FindingsAnswer>,
}

impl FindingsState {
    /// Starts or collects the work. Call this for each frame. It waits for the activity, and for local symbols.
    pub fn follow(&mut self, filter: Filter, document: &Document) {
        let Some((activity, stacks)) = document.activity_and_stacks() else { return };
        let Some(trace) = document.trace.clone() else { return };
        let whole_filter = ExplainRequest::About(Question::new(Topic::Matching(filter), None));
        let (query, request) = match self.request.clone() {
            Some(request) => (&mut self.requested, request),
            None => (&mut self.overall, whole_filter),
        };
        query.ask(
            (request, document.stacks.version),
            &document.reader,
            move |timeline, (request, _), monitor| {
                let code = stacks.as_ref().map(|stacks| &stacks.code);
                let loaded = LoadedTrace::new(timeline, &activity, code).with_monitor(monitor);
                let question = match request {
                    ExplainRequest::About(question) => question,
                    ExplainRequest::Selection(thread, filter, span) => {
                        Question::about_span(&loaded, thread, filter, span)
                    }
                    ExplainRequest::At(thread, time) => Question::about_the_work_at(&loaded, thread, time),
                };
                let explanation = explaining::explain(&trace, &loaded, &question);
                FindingsAnswer { explanation, activity: activity.clone(), stacks: stacks.clone() }
            },
        );
    }

    /// Replaces the request. `None` goes back to the findings of the whole filter.
    pub fn ask(&mut self, request: Option<ExplainRequest>) {
        self.is_awaited = request.is_some();
        self.request = request;
        self.requested = BackgroundQuery::default();
        self.critical_path = None;
    }

    /// Starts the search for the whole filter's findings again, if it was stopped.
    pub fn resume(&mut self) {
        if self.overall.answer().is_none() && !self.overall.is_working() {
            self.overall = BackgroundQuery::default();
        }
    }

    pub fn answer(&self) -> Option<&FindingsAnswer> {
        if self.request.is_some() { self.requested.answer() } else { self.overall.answer() }
    }

    /// The findings of the whole filter, whatever else the user has asked about.
    pub fn overall_answer(&self) -> Option<&FindingsAnswer> {
        self.overall.answer()
    }

    pub fn is_working(&self) -> bool {
        self.requested.is_working() || self.overall.is_working()
    }

    /// Returns whether any work was under way.
    pub fn stop(&mut self) -> bool {
        self.is_awaited = false;
        let was_explaining = self.requested.cancel();
        let was_searching = self.overall.cancel();
        was_explaining || was_searching
    }
}
