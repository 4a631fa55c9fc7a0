//! Waits for one of the kernel's own locks, told by the kernel's stack.

use runlane_trace::event::ThreadIndex;

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::code::Mechanism;
use crate::graph::Wait;

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let mechanism = loaded.site(wait.stack).mechanism.filter(|mechanism| mechanism.is_a_lock())?;
    let (holder, is_holder_likely) = match (mechanism, wait.link) {
        // Whoever thaws a file system need not be who froze it.
        (Mechanism::FrozenFileSystem, _) => (None, false),
        (_, Some(link)) => (Some(link.thread), false),
        (Mechanism::InodeLock, None) if wait.is_ongoing => (only_other_user_of_file(loaded, wait), true),
        _ => (None, false),
    };
    let lock =
        Object { mechanism: Some(mechanism), is_holder_likely, ..Object::held_by(ObjectKind::Lock, holder) };
    Some(Label::shown(Cause::Lock, lock))
}

/// A wait that never ends has no waker. But the holder of a file's lock is in a call on that file, and waits for
/// something else.
fn only_other_user_of_file(loaded: &LoadedTrace, wait: &Wait) -> Option<ThreadIndex> {
    let file = loaded.call(wait.call?.id).object?;
    let uses_it = |&other: &ThreadIndex| {
        loaded.activity.calls.has_sightings_of(other)
            && loaded.thread_wait_at(other, wait.span.middle()).is_some_and(|its| {
                its.call.is_some_and(|call| loaded.call(call.id).object == Some(file))
                    && loaded.site(its.stack).mechanism != Some(Mechanism::InodeLock)
            })
    };
    let mut users = loaded.timeline.thread_indices().filter(uses_it);
    users.next().filter(|_| users.next().is_none())
}
