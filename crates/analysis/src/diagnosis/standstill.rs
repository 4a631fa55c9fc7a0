//! What every thread of a stuck program is waiting in, as a debugger would list it.

use runlane_trace::event::{RecordedSwitches, Span, ThreadIndex, Time};
use serde::{Deserialize, Serialize};

use super::Finding;
use super::subjects::is_our_recorder;
use crate::LoadedTrace;
use crate::graph::ThreadWait;
use crate::policy::POLICY;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standstill {
    pub time: Time,
    pub waits: Vec<ThreadWait>,
    /// The threads that were not waiting then.
    pub others: Vec<ThreadIndex>,
}

impl Standstill {
    /// `None` unless a finding is a hang, or a process that the recorder attached to waited for all of `span`.
    pub(super) fn of(loaded: &LoadedTrace, findings: &[Finding], span: Span) -> Option<Standstill> {
        let timeline = loaded.timeline;
        if loaded.activity.calls.is_empty() {
            return None;
        }
        let hang = findings.iter().find(|finding| finding.is_ongoing || !finding.cycle.is_empty());
        let end = span.to.shifted(-1);
        let time = match hang {
            Some(deadlock) if !deadlock.is_ongoing => {
                deadlock.cycle.iter().fold(span, |together, wait| together.clipped_to(wait.span)).middle()
            }
            _ => end,
        };
        let is_of_some_threads = timeline.coverage.filter.is_some();
        let process = |thread: ThreadIndex| timeline.thread(thread).process;
        let is_concerned = |thread: ThreadIndex| {
            let in_cycle = hang.iter().flat_map(|hang| &hang.cycle).map(|wait| wait.thread);
            let mut stuck = in_cycle.chain(hang.map(|hang| hang.loser));
            is_of_some_threads || stuck.any(|stuck| process(stuck) == process(thread))
        };
        let is_listed = |&thread: &ThreadIndex| {
            timeline.lives_in(thread, Span::new(time, time))
                && timeline.thread(thread).recorded_switches != RecordedSwitches::Neither
                && !is_our_recorder(timeline, thread)
                && is_concerned(thread)
        };
        let mut standstill = Standstill { time, waits: Vec::new(), others: Vec::new() };
        for thread in timeline.thread_indices().filter(is_listed) {
            match loaded.thread_wait_at(thread, time) {
                Some(wait) => standstill.waits.push(wait),
                None => standstill.others.push(thread),
            }
        }
        let has_stood_still = |wait: &ThreadWait| {
            timeline.is_main_thread(wait.thread)
                && timeline.thread(wait.thread).started.is_none()
                && wait.span.clipped_to(span).nanos() >= span.nanos() - span.nanos() / POLICY.major_divisor
                && loaded.never_ends(wait.thread, wait.span)
        };
        (hang.is_some() || standstill.waits.iter().any(has_stood_still)).then_some(standstill)
    }
}
