//! Chrome's frames. Each is an asynchronous slice, whose argument says whether it was presented or dropped.

use std::collections::BTreeMap;

use runlane_trace::event::{Pid, Span, ThreadIndex, Time};
use serde_json::Value;

use super::{Frame, SIXTY_HERTZ_NANOS, period_of, slices_named};
use crate::activity::{Activity, SliceId, StoredSlice};
use crate::timeline::Timeline;

const MAIN_THREADS: [&str; 2] = ["CrRendererMain", "CrBrowserMain"];

/// Whether the frame was dropped, whole or in part, where the user could see that. `None` if there was nothing to draw.
fn is_dropped(reporter: &StoredSlice) -> Option<bool> {
    let arguments: Value = serde_json::from_str(reporter.arguments()?).ok()?;
    let report = arguments.get("chrome_frame_reporter").or(arguments.get("frame_reporter"))?;
    match report["state"].as_str()? {
        "STATE_NO_UPDATE_DESIRED" => None,
        state => Some(state != "STATE_PRESENTED_ALL" && report["affects_smoothness"] == true),
    }
}

/// A frame's stages follow each other from its start to its end. Frames overlap on one track, so the stages are found
/// backwards from the end, which frames seldom share. Empty if they do not reach the start.
fn stages_of(activity: &Activity, reporter: &StoredSlice) -> Vec<SliceId> {
    let track = reporter.id.track;
    let mut stages = Vec::new();
    let mut time = reporter.span.to;
    while time > reporter.span.from {
        let rows = 0..reporter.track.rows.len() as u32;
        let mut touching = rows.flat_map(|row| activity.slices_in(track, row, Span::new(time, time)));
        let stage = touching.find(|&(_, span, label)| {
            label.depth == reporter.label.depth + 1
                && span.to == time
                && span.nanos() > 0
                && reporter.span.holds(span)
        });
        let Some((id, span, _)) = stage else { return Vec::new() };
        stages.push(id);
        time = span.from;
    }
    stages.reverse();
    stages
}

pub fn frames(timeline: &Timeline, activity: &Activity) -> Vec<Frame> {
    let mut by_process: BTreeMap<Option<Pid>, Vec<StoredSlice>> = BTreeMap::new();
    for slice in slices_named(activity, |name| name == "PipelineReporter") {
        by_process.entry(slice.track.holder.pid).or_default().push(slice);
    }
    let mut frames = Vec::new();
    for (pid, reporters) in by_process {
        let is_its_main = |&thread: &ThreadIndex| {
            timeline.process_of(thread).map(|process| process.pid) == pid
                && timeline.thread(thread).name.as_deref().is_some_and(|name| MAIN_THREADS.contains(&name))
        };
        let thread = timeline.thread_indices().find(is_its_main);
        let starts: Vec<Time> = reporters.iter().map(|reporter| reporter.span.from).collect();
        let deadline_nanos = period_of(&starts).unwrap_or(SIXTY_HERTZ_NANOS);
        frames.extend(reporters.iter().filter_map(|reporter| {
            let is_missed = is_dropped(reporter)?;
            Some(Frame {
                span: reporter.span,
                deadline_nanos,
                is_missed,
                stages: if is_missed { stages_of(activity, reporter) } else { Vec::new() },
                pid,
                thread,
                rendering: None,
                slices: vec![reporter.id],
            })
        }));
    }
    frames
}
