//! Waits for one of the kernel's own locks, told by the kernel's stack.

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::code::Mechanism;
use crate::graph::Wait;

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let mechanism = loaded.site(wait.stack).mechanism.filter(|mechanism| mechanism.is_a_lock())?;
    // Whoever thaws a file system need not be who froze it.
    let link = if mechanism == Mechanism::FrozenFileSystem { None } else { wait.link };
    let lock = Object::held_by(ObjectKind::Lock, link.map(|link| link.thread));
    Some(Label::shown(Cause::Lock, Object { mechanism: Some(mechanism), ..lock }))
}
