//! Waits for a garbage collection to end.

use runlane_trace::event::WaitTarget;

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::graph::Wait;

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let is_for_the_collector = match wait.call.map(|call| call.target) {
        Some(WaitTarget::Collector) => true,
        Some(WaitTarget::Scheduler) => false,
        _ => loaded.site(wait.stack).is_collecting,
    };
    is_for_the_collector.then_some(Label::shown(Cause::Gc, Object::of(ObjectKind::Collector)))
}
