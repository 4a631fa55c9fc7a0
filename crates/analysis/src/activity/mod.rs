//! Answers drawn from a trace's activity, with a module for each kind: slices, counters, interrupts and disk requests.
//! A [`Scope`] says which time and which threads a question is about.

pub mod counters;
pub mod disk;
pub mod interrupts;
pub mod slices;

use runlane_model::activity::{Activity, Holder};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, Tid, Time};

use crate::filter::Filter;

/// The time and the threads that a question is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub span: Span,
    pub filter: Filter,
    /// If set, only what belongs to this tid counts.
    pub tid: Option<Tid>,
}

/// The threads and processes that a scope takes in, worked out once so that each test is quick.
pub struct Audience<'a> {
    scope: &'a Scope,
    /// By thread index, whether the thread passes the filter.
    threads: Vec<bool>,
    /// By process index, whether any of the process's threads passes the filter.
    processes: Vec<bool>,
}

impl Scope {
    /// A scope of all threads.
    pub fn of(span: Span) -> Scope {
        Scope { span, filter: Filter::default(), tid: None }
    }

    pub fn audience<'a>(&'a self, timeline: &Timeline) -> Audience<'a> {
        let mut audience = Audience {
            scope: self,
            threads: vec![false; timeline.threads.len()],
            processes: vec![false; timeline.processes.len()],
        };
        for thread in self.filter.threads(timeline) {
            audience.threads[thread.at()] = true;
            if let Some(process) = timeline.thread(thread).process {
                audience.processes[process as usize] = true;
            }
        }
        audience
    }
}

impl Audience<'_> {
    /// Whether the owner of a track, a counter or a request is in the scope.
    pub fn has(&self, holder: Holder) -> bool {
        let Scope { filter, tid, .. } = self.scope;
        let is_matched = match (holder.thread, holder.process) {
            _ if filter.is_empty() => true,
            (Some(thread), _) => self.threads[thread.at()],
            (None, Some(process)) => self.processes[process as usize],
            (None, None) => {
                let ids = [holder.tid.map(|tid| tid.0), holder.pid.map(|pid| pid.0)];
                let no_names = &[];
                filter.matches_any(&ids, no_names)
            }
        };
        is_matched && (tid.is_none() || holder.tid == *tid)
    }

    /// Whether the thread that had `tid` at `time` is in the scope.
    #[inline]
    pub fn has_tid(&self, activity: &Activity, tid: Option<Tid>, time: Time) -> bool {
        // Only a filter needs the thread, so the look-up is skipped without one.
        let thread = match tid {
            Some(tid) if !self.scope.filter.is_empty() => activity.threads.at(tid, time),
            _ => None,
        };
        self.has(Holder { tid, thread, ..Holder::default() })
    }
}
