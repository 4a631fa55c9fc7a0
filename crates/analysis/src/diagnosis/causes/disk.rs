//! It waited for block I/O, or for a page to be read.

use runlane_trace::event::{Span, WaitReason};

use super::{Advice, Blame, Cause, LoadedTrace, Verdict, Wait};
use crate::activity::disk::ending;
use crate::code::WaitKind;

pub static ADVICE: Advice = Advice {
    name: "disk",
    remedy: "Read or write less, do it on another thread, or check the device for saturation and rate limits.",
    to_be_sure: "Record block events, and stacks at switches.",
};

const WINDOWS_PAGING: [&str; 4] = ["PageIn", "WrPageIn", "WrPageOut", "WrPhysicalFault"];

pub fn is_for_a_page_by_reason(reason: WaitReason) -> bool {
    reason.is_any_of(&WINDOWS_PAGING)
}

pub fn judge(loaded: &LoadedTrace, wait: &Wait) -> Option<Verdict> {
    let LoadedTrace { activity, timeline, .. } = *loaded;
    // A timer can fire within the interrupt that completes some other thread's request.
    let may_be_for_disk = wait.reason == WaitReason::UNINTERRUPTIBLE || wait.reason.is_any_of(&["Executive"]);
    let is_named = wait.kind == Some(WaitKind::Disk) || is_for_a_page_by_reason(wait.reason);
    let link =
        (may_be_for_disk || is_named).then(|| ending(activity, timeline, wait.thread, wait.span)).flatten();
    let blame = link.map_or(Blame::Nobody, |link| {
        let request = &activity.disks.requests[link.request as usize];
        Blame::Named(request.file.unwrap_or(request.device))
    });
    // A fault can also wait for the lock on its address space, and then a thread ends the wait.
    let is_paging =
        wait.kind == Some(WaitKind::PageFault) && wait.link.is_none() || is_in_hard_fault(loaded, wait);
    let is_shown = is_named || is_paging || link.is_some_and(|link| link.is_by_one_interrupt);
    (is_shown || link.is_some()).then_some(Verdict { cause: Cause::Disk, blame, is_shown })
}

fn is_in_hard_fault(loaded: &LoadedTrace, wait: &Wait) -> bool {
    let is_windows = loaded.timeline.is_windows();
    let around = |time| loaded.activity.stack_at(wait.thread, time);
    let is_it = |span: Span| {
        around(span.middle())
            .iter()
            .any(|slice| slice.label.kind == runlane_trace::event::SliceKind::HardFault)
    };
    is_windows && is_it(wait.span)
}
