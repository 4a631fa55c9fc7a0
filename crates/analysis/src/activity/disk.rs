//! Disk requests in a range, and the one that ended a wait.

use runlane_model::activity::{Activity, Holder};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex, Time};

use super::Scope;
use crate::chain;

/// A completion reaches its waiter within this, even through a worker thread.
const LONGEST_HAND_OVER_NANOS: u64 = 1_000_000;
/// One interrupt completes a batch at most.
const MAX_SEARCHED: usize = 256;

/// The places of those that touch the scope's span, by their starts.
pub fn by_time(activity: &Activity, timeline: &Timeline, scope: &Scope) -> Vec<u32> {
    let audience = scope.audience(timeline);
    let requests =
        (0..).zip(&activity.disks.requests).take_while(|(_, request)| request.span.from <= scope.span.to);
    let wanted = requests.filter(|(_, one)| {
        one.span.to >= scope.span.from
            && audience.has(Holder { tid: one.tid, thread: one.thread, ..Holder::default() })
    });
    wanted.map(|(place, _)| place).collect()
}

/// No event names the request that a thread waits for, so it is told from when the two ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub request: u32,
    /// One interrupt both completed it and woke the thread. Otherwise the thread issued it, and it ended just before.
    pub is_by_one_interrupt: bool,
}

pub fn ending(activity: &Activity, timeline: &Timeline, thread: ThreadIndex, wait: Span) -> Option<Link> {
    let wake = chain::wake_around(timeline, thread, wait.from).map(|woken| woken.wake);
    let woken_at = wake.map_or(wait.to, |wake| wake.time);
    let shares_an_interrupt = |cpu: Option<u32>, end: Time| {
        let outer = &activity.interrupts.cpus.get(cpu? as usize)?.outer;
        let holds_both = outer
            .iter(outer.touching(Span::new(end, end)))
            .any(|(interrupt, _)| interrupt.contains(woken_at));
        Some(holds_both && wake?.waker.cpu() == cpu)
    };
    let recent = activity
        .disks
        .completed_by(woken_at)
        .take(MAX_SEARCHED)
        .map(|place| (place, &activity.disks.requests[place as usize]));
    let link = |(request, one): (u32, &runlane_model::activity::Request)| {
        let is_by_one_interrupt = shares_an_interrupt(one.cpu, one.span.to) == Some(true);
        let is_own = one.thread == Some(thread);
        let is_just_before = woken_at - one.span.to <= LONGEST_HAND_OVER_NANOS.min(wait.nanos() / 2);
        (is_by_one_interrupt || is_own && is_just_before)
            .then_some((is_own, Link { request, is_by_one_interrupt }))
    };
    let links: Vec<(bool, Link)> =
        recent.take_while(|(_, one)| one.span.to >= wait.from).filter_map(link).collect();
    links.iter().find(|(is_own, _)| *is_own).or(links.first()).map(|&(_, link)| link)
}
