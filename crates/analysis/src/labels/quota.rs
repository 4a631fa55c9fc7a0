//! Waits for a CPU that a cgroup's own count of its throttling accounts for.

use runlane_trace::event::{CgroupFigure, Span, ThreadIndex};

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;

/// A thread is ready for a moment after every wake-up, throttled or not.
const MIN_NANOS: u64 = 1_000_000;

/// `ready` is a whole ready interval of `thread`.
pub fn label(loaded: &LoadedTrace, thread: ThreadIndex, ready: Span) -> Option<Label> {
    if loaded.cgroup_counters().is_empty() || ready.nanos() < MIN_NANOS {
        return None;
    }
    // The count is read only now and then, so it is set against all the thread's ready time between two readings.
    let accounts_for_it = |cgroup: &str| {
        loaded.cgroup_rise(cgroup, CgroupFigure::Throttled, ready).is_some_and(|rise| {
            let (_, all_ready) = loaded.timeline.history(thread).running_and_ready(rise.span);
            rise.amount.saturating_mul(1000) > all_ready / 2
        })
    };
    let is_throttled = loaded.cgroups_around(thread, ready.from).any(accounts_for_it);
    is_throttled.then_some(Label::shown(Cause::Throttled, Object::of(ObjectKind::Cpu)))
}
