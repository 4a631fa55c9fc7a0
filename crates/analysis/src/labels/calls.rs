//! Waits whose object the trace names: a file, a lock, a socket, a pipe or a child.

use runlane_trace::event::WaitTarget;
use runlane_trace::format::linux::CallShape;

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::code::WaitKind;
use crate::graph::{Expiry, Wait};

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let call = wait.call?;
    let (cause, kind) = match call.target {
        WaitTarget::File if wait.kind == Some(WaitKind::Disk) => (Cause::Disk, ObjectKind::File),
        target if target.is_mutex() || matches!(target, WaitTarget::FileLock | WaitTarget::KernelLock) => {
            let holder = wait.link.map(|link| link.thread).or(call.holder);
            return Some(Label::shown(Cause::Lock, Object::held_by(ObjectKind::Lock, holder)));
        }
        // What the other thread did is the cause, and later sources say so.
        _ if wait.link.is_some() => return None,
        WaitTarget::Server | WaitTarget::Peer | WaitTarget::Listener => (Cause::Network, ObjectKind::Socket),
        WaitTarget::Pipe => (Cause::Dependency, ObjectKind::Pipe),
        WaitTarget::Child | WaitTarget::Join => (Cause::Dependency, ObjectKind::Child),
        WaitTarget::Terminal => (Cause::Sleep, ObjectKind::Terminal),
        _ => return None,
    };
    // An event loop waits for its timers in the same call as for its connections.
    let may_be_for_a_timer =
        call.expiry == Expiry::TimedOut && loaded.call_shape(call.id) == CallShape::Epoll;
    Some(Label { cause, object: Some(Object::of(kind)), is_shown: !may_be_for_a_timer })
}

/// Adds the wait's call to its label.
pub fn with_call(loaded: &LoadedTrace, wait: &Wait, mut label: Label) -> Label {
    let Some(call) = wait.call else { return label };
    let object = label.object.get_or_insert(Object::of(ObjectKind::Call));
    // A wait for a CPU only seemed to be part of the call.
    if object.kind != ObjectKind::Cpu {
        object.call = Some(call.id);
    }
    if !matches!(
        object.kind,
        ObjectKind::Cpu | ObjectKind::Thread | ObjectKind::RoundTrip | ObjectKind::Timer
    ) {
        object.name = object.name.or(loaded.call(call.id).object);
    }
    label
}
