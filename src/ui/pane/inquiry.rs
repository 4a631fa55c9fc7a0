//! A pane's findings: those of all that its filter shows, or the explanation of one thing that the user asked about.

use std::sync::Arc;

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{self, Explanation, Question, Route, Subject};
use runlane_analysis::filter::Filter;
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex, Time};
use rustc_hash::FxHashMap;

use crate::ui::document::{Document, Known};
use crate::ui::jobs::Query;

#[derive(Clone, PartialEq)]
pub enum Asked {
    About(Question),
    /// Whatever a thread was working on.
    At(ThreadIndex, Time),
}

pub struct Answer {
    pub explanation: Explanation,
    /// The tracks and stacks that the explanation's ids index. The document may have replaced its own since.
    activity: Arc<Activity>,
    stacks: Option<Arc<Known>>,
}

impl Answer {
    pub fn loaded<'a>(&'a self, timeline: &'a Timeline) -> LoadedTrace<'a> {
        LoadedTrace::new(timeline, &self.activity, self.stacks.as_ref().map(|known| &known.code))
    }
}

/// A critical path in the lanes.
pub struct Drawn {
    pub route: Route,
    pub legs: Vec<diagnosis::Leg>,
    /// Each thread's part of it, in order.
    spans: FxHashMap<ThreadIndex, Vec<Span>>,
}

impl Drawn {
    pub fn new(route: Route) -> Drawn {
        let mut spans: FxHashMap<ThreadIndex, Vec<Span>> = FxHashMap::default();
        route.steps.iter().for_each(|step| spans.entry(step.thread).or_default().push(step.span));
        spans.values_mut().for_each(|own| own.sort_by_key(|span| span.from));
        Drawn { legs: route.legs(), route, spans }
    }

    pub fn passes(&self, thread: ThreadIndex, cell: Span) -> bool {
        let own = self.spans.get(&thread).map_or(&[][..], Vec::as_slice);
        own.get(own.partition_point(|span| span.to <= cell.from)).is_some_and(|next| next.from < cell.to)
    }
}

#[derive(Default)]
pub struct Inquiry {
    pub asked: Option<Asked>,
    /// Once the answer is there, the panel opens on the first finding, or the path of what was asked is drawn.
    pub is_awaited: bool,
    pub drawn: Option<Drawn>,
    /// Each question has the version of the stacks.
    of_all: Query<(Asked, u64), Answer>,
    of_one: Query<(Asked, u64), Answer>,
}

impl Inquiry {
    /// Call it for each frame. It waits for the tracks, and for the names that this machine has.
    pub fn follow(&mut self, filter: Filter, document: &Document) {
        let Some((activity, stacks)) = document.tracks_and_stacks() else { return };
        let all = Asked::About(Question { subject: Subject::Matching(filter), span: None });
        let (query, asked) = match self.asked.clone() {
            Some(asked) => (&mut self.of_one, asked),
            None => (&mut self.of_all, all),
        };
        query.ask(
            (asked, document.stacks.version),
            &document.reading,
            move |timeline, (asked, _), monitor| {
                let code = stacks.as_ref().map(|known| &known.code);
                let loaded = LoadedTrace::new(timeline, &activity, code).with_monitor(monitor);
                let question = match asked {
                    Asked::About(question) => question,
                    Asked::At(thread, time) => Question::about_the_work_at(&loaded, thread, time),
                };
                let explanation = diagnosis::explain(&loaded, &question);
                Answer { explanation, activity: activity.clone(), stacks: stacks.clone() }
            },
        );
    }

    pub fn ask(&mut self, asked: Option<Asked>) {
        self.is_awaited = asked.is_some();
        self.asked = asked;
        self.of_one = Query::default();
        self.drawn = None;
    }

    /// After a stop, the search starts again.
    pub fn resume(&mut self) {
        if self.of_all.answer().is_none() && !self.of_all.is_working() {
            self.of_all = Query::default();
        }
    }

    pub fn answer(&self) -> Option<&Answer> {
        if self.asked.is_some() { self.of_one.answer() } else { self.of_all.answer() }
    }

    pub fn is_working(&self) -> bool {
        self.of_one.is_working() || self.of_all.is_working()
    }

    /// Whether it was working.
    pub fn stop(&mut self) -> bool {
        self.is_awaited = false;
        self.of_one.cancel() | self.of_all.cancel()
    }
}
