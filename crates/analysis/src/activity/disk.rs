//! Lists the disk requests in a range, and finds the request whose completion ended a wait.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *scope* is
//! the time and the threads that a question is about.

use runlane_model::activity::{Activity, Holder};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex, Time};

use super::Scope;
use crate::graph::chain;

/// A completion reaches the thread that waits for it within this time, even through a worker thread.
const MAX_HAND_OVER_NANOS: u64 = 1_000_000;
/// The most completions before a wake-up that are looked at. One interrupt completes only a batch of requests, so the
/// one sought is among the latest.
const MAX_SEARCHED: usize = 256;

/// The indices of the scope's requests that touch its span, sorted by start.
pub fn by_time(activity: &Activity, timeline: &Timeline, scope: &Scope) -> Vec<u32> {
    let in_scope = scope.audience(timeline);
    let requests =
        (0..).zip(&activity.disks.requests).take_while(|(_, request)| request.span.from <= scope.span.to);
    let wanted = requests.filter(|(_, request)| {
        request.span.to >= scope.span.from
            && in_scope.has(Holder { tid: request.tid, thread: request.thread, ..Holder::default() })
    });
    wanted.map(|(index, _)| index).collect()
}

/// The request that a wait was for. No event names it, so it is inferred from when the request and the wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitedRequest {
    /// An index into `Disks::requests`.
    pub request: u32,
    /// True if one interrupt both completed the request and woke the thread. Otherwise the thread issued the request,
    /// which completed just before the wake-up.
    pub is_by_one_interrupt: bool,
}

/// The request that ended the thread's `wait`. If several requests fit, the latest that the thread issued itself wins,
/// or else the latest of all.
pub fn ending(
    activity: &Activity,
    timeline: &Timeline,
    thread: ThreadIndex,
    wait: Span,
) -> Option<WaitedRequest> {
    let wake = chain::wake_around(timeline, thread, wait.from).map(|woken| woken.wake);
    let woken_at = wake.map_or(wait.to, |wake| wake.time);
    // Whether one outermost interrupt on `cpu` covers both a request's `end` and the wake-up, and the wake-up came from
    // that CPU. It gives `None` where the trace cannot tell.
    let shares_an_interrupt = |cpu: Option<u32>, end: Time| {
        let outer = &activity.interrupts.cpus.get(cpu? as usize)?.outer;
        let holds_both = outer
            .iter(outer.touching(Span::new(end, end)))
            .any(|(interrupt, _)| interrupt.contains(woken_at));
        Some(holds_both && wake?.waker.cpu() == cpu)
    };
    let mut latest_of_another_thread = None;
    for index in activity.disks.completed_by(woken_at).take(MAX_SEARCHED) {
        let request = &activity.disks.requests[index as usize];
        if request.span.to < wait.from {
            break;
        }
        let is_by_one_interrupt = shares_an_interrupt(request.cpu, request.span.to) == Some(true);
        let is_issuer = request.thread == Some(thread);
        let is_just_before = woken_at - request.span.to <= MAX_HAND_OVER_NANOS.min(wait.nanos() / 2);
        let waited = WaitedRequest { request: index, is_by_one_interrupt };
        if is_issuer && (is_by_one_interrupt || is_just_before) {
            return Some(waited);
        }
        if is_by_one_interrupt && latest_of_another_thread.is_none() {
            latest_of_another_thread = Some(waited);
        }
    }
    latest_of_another_thread
}
