//! A Windows program's frames, each from the end of one call of Direct3D's `Present` to the end of the next.

use std::collections::BTreeMap;

use runlane_trace::event::slice_names::PRESENT;
use runlane_trace::event::{Span, ThreadIndex, Time};

use super::{Frame, period_of, slices_named};
use crate::activity::{Activity, StoredSlice};
use crate::timeline::Timeline;

/// Whether the thread mostly waited for a message. A program that draws only when something changes does so between its
/// frames.
fn has_nothing_to_draw(timeline: &Timeline, thread: ThreadIndex, span: Span) -> bool {
    let waits = timeline.history(thread).totals(span).waits;
    waits.iter().any(|&(reason, nanos)| reason.is_any_of(&["WrUserRequest"]) && nanos > span.nanos() / 2)
}

fn of_thread(timeline: &Timeline, thread: ThreadIndex, presents: &[StoredSlice]) -> Vec<Frame> {
    let ends: Vec<Time> = presents.iter().map(|present| present.span.to).collect();
    let Some(period) = period_of(&ends) else { return Vec::new() };
    let frame = |pair: &[StoredSlice]| {
        let span = Span::new(pair[0].span.to, pair[1].span.to);
        // A frame that is half a period late is nearer to the next refresh than to its own.
        let is_late = span.nanos() > period + period / 2;
        if is_late && has_nothing_to_draw(timeline, thread, span) {
            return None;
        }
        Some(Frame {
            span,
            deadline_nanos: period,
            is_missed: is_late,
            pid: pair[1].track.holder.pid,
            thread: Some(thread),
            rendering: None,
            stages: Vec::new(),
            slices: vec![pair[1].id],
        })
    };
    let frames: Vec<Frame> = presents.windows(2).filter_map(frame).collect();
    // A thread that presents at any time has no period to keep.
    let keeps_a_period = 2 * frames.iter().filter(|frame| frame.is_missed).count() < frames.len();
    if keeps_a_period { frames } else { Vec::new() }
}

pub fn frames(timeline: &Timeline, activity: &Activity) -> Vec<Frame> {
    let mut by_thread: BTreeMap<ThreadIndex, Vec<StoredSlice>> = BTreeMap::new();
    // DXGI may call Direct3D 9, whose slice then lies within its own.
    for slice in slices_named(activity, |name| name == PRESENT) {
        let Some(thread) = slice.track.holder.thread else { continue };
        let presents = by_thread.entry(thread).or_default();
        if presents.last().is_none_or(|last| last.span.to <= slice.span.from) {
            presents.push(slice);
        }
    }
    by_thread.iter().flat_map(|(&thread, presents)| of_thread(timeline, thread, presents)).collect()
}
