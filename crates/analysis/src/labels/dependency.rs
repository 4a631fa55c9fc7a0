//! Waits for another thread's work, by pipe, socket, queue, join or binder.

use std::sync::OnceLock;

use runlane_trace::event::ThreadIndex;

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::graph::{Proof, Wait};
use crate::policy::POLICY;

/// Fewer brief waits than this cannot take a second together.
const MIN_ROUND_TRIPS: u64 = POLICY.long_running / POLICY.brief_wait;

pub fn label(_: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let link = wait.link?;
    let object = Object::held_by(ObjectKind::Thread, Some(link.thread));
    Some(Label { cause: Cause::Dependency, object: Some(object), is_shown: !link.is_inferred() })
}

/// One of very many brief waits for a reply. Their cost is in their number, and not in the other thread's work.
pub fn round_trip(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let link = wait.link?;
    let switches_often = |thread: ThreadIndex| {
        let counts = loaded
            .label_memo
            .switch_counts
            .get_or_init(|| vec![OnceLock::new(); loaded.timeline.threads.len()]);
        let count = || loaded.timeline.history(thread).totals(loaded.scope).switches;
        counts.get(thread.at()).is_some_and(|known| *known.get_or_init(count) >= MIN_ROUND_TRIPS)
    };
    let is_round_trip = wait.span.nanos() < POLICY.brief_wait
        && switches_often(wait.thread)
        && switches_often(link.thread)
        && (matches!(link.proof, Proof::Coincidence | Proof::Holder) || loaded.is_for_a_reply(wait));
    let object = Object::held_by(ObjectKind::RoundTrip, Some(link.thread));
    is_round_trip.then_some(Label {
        cause: Cause::Dependency,
        object: Some(object),
        is_shown: !link.is_inferred(),
    })
}
