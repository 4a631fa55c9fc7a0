//! Answers drawn from slices, counters, interrupts and disk requests.

pub mod counters;
pub mod disk;
pub mod interrupts;
pub mod slices;

use runlane_model::activity::{Activity, Holder};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, Tid, Time};

use crate::filter::Filter;

/// What a question is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub span: Span,
    pub filter: Filter,
    /// Only this thread's.
    pub tid: Option<Tid>,
}

/// Which threads and processes a scope takes in.
pub struct Audience<'a> {
    scope: &'a Scope,
    threads: Vec<bool>,
    /// A process is in if any of its threads is.
    processes: Vec<bool>,
}

impl Scope {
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
            timeline.thread(thread).process.inspect(|&process| audience.processes[process as usize] = true);
        }
        audience
    }
}

impl Audience<'_> {
    pub fn has(&self, holder: Holder) -> bool {
        let Scope { filter, tid, .. } = self.scope;
        let is_matched = match (holder.thread, holder.process) {
            _ if filter.is_empty() => true,
            (Some(thread), _) => self.threads[thread.at()],
            (None, Some(process)) => self.processes[process as usize],
            (None, None) => {
                filter.matches_any(&[holder.tid.map(|tid| tid.0), holder.pid.map(|pid| pid.0)], &[])
            }
        };
        is_matched && (tid.is_none() || holder.tid == *tid)
    }

    /// For whichever thread had a tid at a time.
    #[inline]
    pub fn has_tid(&self, activity: &Activity, tid: Option<Tid>, time: Time) -> bool {
        let thread =
            tid.filter(|_| !self.scope.filter.is_empty()).and_then(|tid| activity.threads.at(tid, time));
        self.has(Holder { tid, thread, ..Holder::default() })
    }
}
