//! Loads a document's activity: its slices, counters, interrupts and disk requests, which are read after its timeline.

use std::sync::Arc;
use std::time::Duration;

use runlane_model::activity::Activity;
use runlane_model::load::activity::{has_activity, load_activity};
use runlane_trace::base::error::Error;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, SliceKind, Span};
use runlane_trace::stream::Trace;

use crate::report::inventory::{self, Inventory};
use crate::ui::jobs::{BackgroundQuery, Job, TimelineReader};

/// Labelled lines for the page about the trace.
type Facts = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct ActivityLoader {
    pub loaded: Option<Arc<Activity>>,
    /// From the first slice to the last, not counting the slices that stand for Android's display frames.
    pub slices_extent: Option<Span>,
    /// Why the activity could not be read.
    pub failure: Option<String>,
    facts: Facts,
    /// The counts of the file's events.
    contents: BackgroundQuery<(), Facts>,
    job: Option<Job<Result<(Activity, Facts), Error>>>,
    /// Whether the file has activity, so that loading it takes a pass: one read of all its events. If not, the job ends
    /// at once.
    takes_a_pass: bool,
}

impl ActivityLoader {
    /// Call this once the timeline is complete.
    pub fn start(&mut self, trace: &Arc<Trace>, reader: &TimelineReader) {
        self.takes_a_pass = has_activity(trace);
        let trace = Arc::clone(trace);
        self.job = Some(reader.spawn(move |timeline, monitor| {
            let activity = load_activity(&trace, timeline, Kinds::ACTIVITY, monitor)?;
            let problems = activity
                .problems
                .list()
                .iter()
                .map(|problem| ("problem", crate::report::info::problem(problem)));
            let facts = inventory::tracks_facts(&activity).into_iter().chain(problems).collect();
            Ok((activity, facts))
        }));
    }

    /// Takes in the job's result, if it has ended.
    pub fn update(&mut self) {
        match Job::finish(&mut self.job, Duration::ZERO) {
            Some(Ok((activity, facts))) => {
                let rows = activity.tracks.iter().flat_map(|track| &track.rows);
                // Rows of frames are left out, since Android adds frames from before the recording, where nothing else
                // is known.
                let rows = rows.filter(|row| {
                    row.spans.labels().next().is_some_and(|first| first.kind != SliceKind::Frame)
                });
                self.slices_extent = rows.filter_map(|row| row.spans.extent()).reduce(Span::joined);
                self.facts = facts;
                self.loaded = Some(Arc::new(activity));
            }
            Some(Err(error)) => self.failure = Some(error.kind.to_string()),
            None => {}
        }
    }

    /// The progress of the pass over the file, while that is under way.
    pub fn monitor(&self) -> Option<&Monitor> {
        let job = self.job.as_ref()?;
        if self.takes_a_pass { Some(&job.monitor) } else { None }
    }

    /// Counts the file's events, which takes a pass of its own. Call this for each frame that shows the facts.
    pub fn count_contents(&mut self, trace: &Arc<Trace>, reader: &TimelineReader) {
        let trace = Arc::clone(trace);
        self.contents.ask((), reader, move |_, (), monitor| match Inventory::of(&trace, monitor) {
            Ok(inventory) => inventory.facts(),
            Err(error) => vec![("problem", format!("Its events were not counted: {}", error.kind))],
        });
    }

    pub fn facts(&self) -> Facts {
        let failure =
            self.failure.iter().map(|failure| ("problem", format!("Its tracks were not read: {failure}")));
        let contents =
            self.contents.answer().cloned().unwrap_or_else(|| vec![("events", "counting…".to_owned())]);
        self.facts.iter().cloned().chain(failure).chain(contents).collect()
    }
}
