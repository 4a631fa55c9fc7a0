//! Waits that no thread ended: for the network, for a timer, or for input.

use runlane_trace::event::{WaitReason, Waker};

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::code::WaitKind;
use crate::graph::{Expiry, Wait, has_round_length};

/// Packets are received in a soft interrupt, whereas the timeouts of polls fire in a hard one.
pub fn network(_: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let is_on_a_socket = matches!(wait.kind, Some(WaitKind::PipeOrSocket | WaitKind::Poll));
    let is_by_a_packet = matches!(wait.waker, Waker::SoftInterrupt(_));
    (is_on_a_socket && is_by_a_packet)
        .then_some(Label::likely(Cause::Network, Object::of(ObjectKind::Socket)))
}

pub fn sleep(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let timer = Object::of(ObjectKind::Timer);
    let expiry = wait.call.map_or(Expiry::Unknown, |call| call.expiry);
    if wait.kind == Some(WaitKind::Timer)
        || expiry == Expiry::TimedOut
        || wait.reason.is_any_of(&["DelayExecution", "WrDelayExecution"])
    {
        return Some(Label::shown(Cause::Sleep, timer));
    }
    // An uninterruptible wait may be for any device.
    if wait.reason == WaitReason::UNINTERRUPTIBLE {
        return None;
    }
    if wait.waker.cpu().is_some() {
        // An interrupt ended the wait, but that may have been a timer's or an input device's.
        return Some(Label { cause: Cause::Sleep, object: None, is_shown: true });
    }
    let seems_timed = expiry == Expiry::Unknown
        && !loaded.timeline.has_sampled_states
        && wait.waker == Waker::Unknown
        && !wait.is_ongoing
        && has_round_length(wait.span);
    seems_timed.then_some(Label::likely(Cause::Sleep, timer))
}
