//! Sums threads' waits by their *object*: the file, socket, pipe or lock that the wait's call was on.

use std::cmp::Reverse;

use runlane_model::activity::CallId;
use runlane_model::timeline::IntervalKind;
use runlane_trace::event::{Span, ThreadIndex};
use rustc_hash::FxHashMap;

use crate::filter::Filter;
use crate::{LoadedTrace, delays};

/// All the waits in one system call on one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectWaits {
    /// The call of the longest wait, with the holder that it had.
    pub call: CallId,
    /// Only the parts of waits that lie within the range count.
    pub total: u64,
    pub count: u64,
    /// The thread of the longest wait.
    pub thread: ThreadIndex,
    pub longest: Span,
}

/// The objects that the matching threads waited on within `span`, with most time first. Waits whose call was not
/// recorded are left out. The answer is partial if the trace's monitor is stopped.
pub fn by_object(loaded: &LoadedTrace, span: Span, filter: &Filter) -> Vec<ObjectWaits> {
    let calls = &loaded.activity.calls;
    let mut sums: FxHashMap<CallId, ObjectWaits> = FxHashMap::default();
    for thread in filter.threads(loaded.timeline).filter(|&thread| calls.has_sightings_of(thread)) {
        let min_nanos = 1;
        delays::for_each_long(loaded.timeline, thread, IntervalKind::Waiting, span, min_nanos, |delay| {
            let wait = delay.interval.span;
            if let Some(call) = loaded.call_during(thread, wait, wait.middle()) {
                let first = ObjectWaits { call: call.id, total: 0, count: 0, thread, longest: wait };
                let sum = sums.entry(calls.without_holder(call.id)).or_insert(first);
                if wait.nanos() > sum.longest.nanos() {
                    *sum = ObjectWaits { total: sum.total, count: sum.count, ..first };
                }
                sum.total = sum.total.saturating_add(wait.clipped_to(span).nanos());
                sum.count += 1;
            }
            if loaded.monitor.is_stopped() { None } else { Some(min_nanos) }
        });
    }
    let mut objects: Vec<ObjectWaits> = sums.into_values().collect();
    objects.sort_by_key(|object| (Reverse(object.total), object.call));
    objects
}
