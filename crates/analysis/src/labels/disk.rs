//! Waits for block I/O, or for a page to be read.

use runlane_trace::event::{SliceKind, WaitReason};

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::activity::disk::ending;
use crate::code::WaitKind;
use crate::graph::{Wait, is_for_a_page};

/// Whether the wait's own stack, call or reason says that it is for a disk.
pub(super) fn is_for_a_disk(wait: &Wait) -> bool {
    matches!(wait.kind, Some(WaitKind::Disk | WaitKind::PageFault)) || is_for_a_page(wait.reason)
}

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let LoadedTrace { activity, timeline, .. } = *loaded;
    let is_said_to_be = wait.kind == Some(WaitKind::Disk) || is_for_a_page(wait.reason);
    // A timer can fire within the interrupt that completes another thread's request, so not every wait is matched.
    let may_be =
        is_said_to_be || wait.reason == WaitReason::UNINTERRUPTIBLE || wait.reason.is_any_of(&["Executive"]);
    let waited = if may_be { ending(activity, timeline, wait.thread, wait.span) } else { None };
    // A fault can also wait for the lock on its address space, and then a thread ends the wait.
    let is_paging =
        wait.kind == Some(WaitKind::PageFault) && wait.link.is_none() || is_in_hard_fault(loaded, wait);
    let is_shown = is_said_to_be || is_paging || waited.is_some_and(|waited| waited.is_by_one_interrupt);
    if !is_shown && waited.is_none() {
        return None;
    }
    let request = waited.map(|waited| &activity.disks.requests[waited.request as usize]);
    let object = match request.and_then(|request| request.file) {
        Some(file) => Object { name: Some(file), ..Object::of(ObjectKind::File) },
        None => Object { name: request.map(|request| request.device), ..Object::of(ObjectKind::Device) },
    };
    Some(Label { cause: Cause::Disk, object: Some(object), is_shown })
}

fn is_in_hard_fault(loaded: &LoadedTrace, wait: &Wait) -> bool {
    loaded.timeline.is_windows()
        && loaded
            .activity
            .stack_at(wait.thread, wait.span.middle())
            .iter()
            .any(|slice| slice.label.kind == SliceKind::HardFault)
}
