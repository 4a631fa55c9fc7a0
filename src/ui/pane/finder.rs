//! The search that a pane's user has made. What is in memory is found first, and then the file's events.

use std::sync::Arc;
use std::time::Duration;

use runlane_analysis::activity::Scope;
use runlane_model::activity::Activity;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::Time;
use rustc_hash::FxHashSet;

use crate::search::{Hit, Search};
use crate::ui::document::Document;
use crate::ui::jobs::{BRIEF_WAIT, Job};
use crate::ui::keys::Direction;

#[derive(Default)]
pub struct Finder {
    /// Empty if there is no search.
    pub text: String,
    /// Threads and counters, then the rest in time order.
    pub hits: Vec<Hit>,
    /// The one that was last gone to.
    pub visited: Option<usize>,
    /// Where that left the cursor.
    pub place: Option<Time>,
    /// A step to take once there is somewhere to go.
    pub awaited: Option<Direction>,
    /// It waits for the trace to load.
    unstarted: Option<Scope>,
    in_memory: Option<Job<Vec<Hit>>>,
    in_events: Option<Job<Vec<Hit>>>,
}

impl Finder {
    pub fn new(text: &str, scope: Scope) -> Finder {
        Finder {
            text: text.to_owned(),
            awaited: Some(Direction::Next),
            unstarted: Some(scope),
            ..Finder::default()
        }
    }

    pub fn update(&mut self, document: &Document) {
        let (Some(activity), Some(trace)) = (&document.activity_loader.loaded, &document.trace) else {
            return;
        };
        if let Some(scope) = self.unstarted.take() {
            let shared = (self.text.clone(), scope, Arc::clone(activity));
            let (text, scope, activity) = shared.clone();
            let code = document.stacks.loaded.clone();
            self.in_memory = Some(document.reader.spawn(move |timeline, monitor| {
                Search { text: &text, scope: &scope, timeline, activity: &activity, monitor }
                    .in_memory(code.as_ref().map(|stacks| &stacks.code))
            }));
            let (text, scope, activity) = shared;
            let trace = Arc::clone(trace);
            self.in_events = Some(document.reader.spawn(move |timeline, monitor| {
                Search { text: &text, scope: &scope, timeline, activity: &activity, monitor }
                    .in_events(&trace)
            }));
        }
        if let Some(hits) = Job::finish(&mut self.in_memory, BRIEF_WAIT) {
            self.hits = hits;
        }
        if self.in_memory.is_none()
            && let Some(events) = Job::finish(&mut self.in_events, Duration::ZERO)
        {
            self.add_events(events, activity);
        }
    }

    /// But for those that are a slice or a mark that was found already.
    fn add_events(&mut self, events: Vec<Hit>, activity: &Activity) {
        let ends = |hit: &Hit| match *hit {
            Hit::Slice(id, start) => vec![start, activity.slice(id).span.to],
            Hit::Mark(_, time) => vec![time],
            _ => Vec::new(),
        };
        let stacks: FxHashSet<Time> = self.hits.iter().flat_map(ends).collect();
        let mut all: Vec<(Hit, bool)> =
            self.hits.drain(..).enumerate().map(|(at, hit)| (hit, Some(at) == self.visited)).collect();
        all.extend(
            events
                .into_iter()
                .filter(|event| event.time().is_none_or(|time| !stacks.contains(&time)))
                .map(|event| (event, false)),
        );
        all.sort_by_key(|(hit, _)| hit.time());
        self.visited = all.iter().position(|&(_, is_visited)| is_visited);
        self.hits = all.into_iter().map(|(hit, _)| hit).collect();
    }

    pub fn is_working(&self) -> bool {
        self.unstarted.is_some() || self.in_memory.is_some() || self.in_events.is_some()
    }

    /// Of the search through events, while that goes on.
    pub fn monitor(&self) -> Option<&Monitor> {
        self.in_events.as_ref().map(|job| &job.monitor).filter(|monitor| !monitor.is_stopped())
    }

    /// Whether it was working. What it has found stays.
    pub fn stop(&mut self) -> bool {
        let was_working = self.monitor().is_some() || self.unstarted.take().is_some();
        self.in_memory.iter().chain(&self.in_events).for_each(|job| job.monitor.stop());
        was_working
    }
}
