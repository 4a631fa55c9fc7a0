//! A pane's text search. It looks first through what is in memory, and then through the file's events.
//!
//! A *hit* is one match. A *scope* is the time range and the threads that a query covers. The *activity* is what a
//! trace holds beside scheduling: slices, counters, interrupts and disk requests.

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
    /// Threads and counters, then the other hits in time order.
    pub hits: Vec<Hit>,
    /// The index of the hit that the user last went to.
    pub visited: Option<usize>,
    /// Where going to that hit left the cursor.
    pub visited_cursor: Option<Time>,
    /// The direction in which the user asked to move, until there is a hit to go to.
    pub awaited: Option<Direction>,
    /// The scope of a search that is waiting for the trace to load.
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

    /// Starts the search once the activity has loaded, and takes in its hits.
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

    /// Merges events into the hits, except those at the time of a slice or a mark that was found already.
    fn add_events(&mut self, events: Vec<Hit>, activity: &Activity) {
        let event_times = |hit: &Hit| match *hit {
            Hit::Slice(id, start) => vec![start, activity.slice(id).span.to],
            Hit::Mark(_, time) => vec![time],
            _ => Vec::new(),
        };
        let found_times: FxHashSet<Time> = self.hits.iter().flat_map(event_times).collect();
        // Each hit carries whether it is the visited one, so that `visited` can follow it through the sort.
        let mut merged: Vec<(Hit, bool)> =
            self.hits.drain(..).enumerate().map(|(index, hit)| (hit, Some(index) == self.visited)).collect();
        for event in events {
            if event.time().is_none_or(|time| !found_times.contains(&time)) {
                merged.push((event, false));
            }
        }
        merged.sort_by_key(|(hit, _)| hit.time());
        self.visited = merged.iter().position(|&(_, is_visited)| is_visited);
        self.hits = merged.into_iter().map(|(hit, _)| hit).collect();
    }

    pub fn is_working(&self) -> bool {
        self.unstarted.is_some() || self.in_memory.is_some() || self.in_events.is_some()
    }

    /// The progress of the search through events, while that goes on.
    pub fn monitor(&self) -> Option<&Monitor> {
        self.in_events.as_ref().map(|job| &job.monitor).filter(|monitor| !monitor.is_stopped())
    }

    /// Returns whether any work was under way. The hits so far stay.
    pub fn stop(&mut self) -> bool {
        let is_searching_events = self.monitor().is_some();
        let was_working = is_searching_events || self.unstarted.is_some();
        if !is_searching_events {
            self.unstarted = None;
        }
        for job in self.in_memory.iter().chain(&self.in_events) {
            job.monitor.stop();
        }
        was_working
    }
}
