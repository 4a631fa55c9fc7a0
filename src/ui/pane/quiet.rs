//! Finds the quiet threads: those that do nothing in the view, and that the list of lanes therefore hides.

use std::sync::Arc;

use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, WaitReason};

/// For each thread, whether it neither runs, is ready, waits uninterruptibly nor exits within `span`.
pub fn quiet_threads(timeline: &Timeline, span: Span, monitor: &Monitor) -> Arc<[bool]> {
    let is_quiet = |thread: ThreadIndex| {
        if monitor.is_stopped() || timeline.thread(thread).exited.is_some_and(|exit| span.contains(exit)) {
            return false;
        }
        if !timeline.lives_in(thread, span) {
            return true;
        }
        let totals = timeline.lane(thread).totals(span);
        let is_idle = totals.switches + totals.ready() + totals.waiting_for(WaitReason::UNINTERRUPTIBLE) == 0;
        // With no switches, being alive is all that a thread can be seen to do.
        is_idle && !timeline.coverage.lacks_switches
    };
    timeline.thread_indices().map(is_quiet).collect()
}
