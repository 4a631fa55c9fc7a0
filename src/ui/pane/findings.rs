//! A pane's findings: those of all that its filter shows, or the explanation of one thing that the user asked about.

use std::sync::Arc;

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{self, Explanation, Question, Route, Subject};
use runlane_analysis::filter::Filter;
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex, Time};
use rustc_hash::FxHashMap;

use crate::ui::document::{Document, LoadedStacks};
use crate::ui::jobs::BackgroundQuery;

#[derive(Clone, PartialEq)]
pub enum ExplainRequest {
    About(Question),
    /// Whatever a thread was working on.
    At(ThreadIndex, Time),
}

pub struct FindingsAnswer {
    pub explanation: Explanation,
    /// The tracks and stacks that the explanation's ids index. The document may have replaced its own since.
    activity: Arc<Activity>,
    stacks: Option<Arc<LoadedStacks>>,
}

impl FindingsAnswer {
    pub fn loaded<'a>(&'a self, timeline: &'a Timeline) -> LoadedTrace<'a> {
        LoadedTrace::new(timeline, &self.activity, self.stacks.as_ref().map(|stacks| &stacks.code))
    }
}

/// A critical path in the lanes.
pub struct CriticalPath {
    pub route: Route,
    pub legs: Vec<diagnosis::Leg>,
    /// Each thread's part of it, in order.
    spans: FxHashMap<ThreadIndex, Vec<Span>>,
}

impl CriticalPath {
    pub fn new(route: Route) -> CriticalPath {
        let mut spans: FxHashMap<ThreadIndex, Vec<Span>> = FxHashMap::default();
        route.steps.iter().for_each(|step| spans.entry(step.thread).or_default().push(step.span));
        spans.values_mut().for_each(|own| own.sort_by_key(|span| span.from));
        CriticalPath { legs: route.legs(), route, spans }
    }

    pub fn passes(&self, thread: ThreadIndex, cell: Span) -> bool {
        let own = self.spans.get(&thread).map_or(&[][..], Vec::as_slice);
        own.get(own.partition_point(|span| span.to <= cell.from)).is_some_and(|next| next.from < cell.to)
    }
}

#[derive(Default)]
pub struct FindingsState {
    pub request: Option<ExplainRequest>,
    /// Once the answer is there, the panel opens on the first finding, or the path of what was asked is drawn.
    pub is_awaited: bool,
    pub critical_path: Option<CriticalPath>,
    /// Each question has the version of the stacks.
    overall: BackgroundQuery<(ExplainRequest, u64), FindingsAnswer>,
    requested: BackgroundQuery<(ExplainRequest, u64), FindingsAnswer>,
}

impl FindingsState {
    /// Call it for each frame. It waits for the tracks, and for the names that this machine has.
    pub fn follow(&mut self, filter: Filter, document: &Document) {
        let Some((activity, stacks)) = document.activity_and_stacks() else { return };
        let all = ExplainRequest::About(Question { subject: Subject::Matching(filter), span: None });
        let (query, request) = match self.request.clone() {
            Some(request) => (&mut self.requested, request),
            None => (&mut self.overall, all),
        };
        query.ask(
            (request, document.stacks.version),
            &document.reader,
            move |timeline, (request, _), monitor| {
                let code = stacks.as_ref().map(|stacks| &stacks.code);
                let loaded = LoadedTrace::new(timeline, &activity, code).with_monitor(monitor);
                let question = match request {
                    ExplainRequest::About(question) => question,
                    ExplainRequest::At(thread, time) => Question::about_the_work_at(&loaded, thread, time),
                };
                let explanation = diagnosis::explain(&loaded, &question);
                FindingsAnswer { explanation, activity: activity.clone(), stacks: stacks.clone() }
            },
        );
    }

    pub fn ask(&mut self, request: Option<ExplainRequest>) {
        self.is_awaited = request.is_some();
        self.request = request;
        self.requested = BackgroundQuery::default();
        self.critical_path = None;
    }

    /// After a stop, the search starts again.
    pub fn resume(&mut self) {
        if self.overall.answer().is_none() && !self.overall.is_working() {
            self.overall = BackgroundQuery::default();
        }
    }

    pub fn answer(&self) -> Option<&FindingsAnswer> {
        if self.request.is_some() { self.requested.answer() } else { self.overall.answer() }
    }

    pub fn is_working(&self) -> bool {
        self.requested.is_working() || self.overall.is_working()
    }

    /// Whether it was working.
    pub fn stop(&mut self) -> bool {
        self.is_awaited = false;
        self.requested.cancel() | self.overall.cancel()
    }
}
