//! Each program's frames. Its members are those that missed their deadlines, or all of them if none did.

use std::collections::BTreeMap;

use runlane_model::activity::Frame;
use runlane_trace::event::{Span, State, ThreadIndex, Time};

use super::family::Family;
use super::{Baseline, Following, Member, Occasion, Subject, SubjectKind};
use crate::LoadedTrace;
use crate::diagnosis::groups::heaviest;
use crate::diagnosis::path::ChainPart;
use crate::labels::{Cause, Label};
use crate::policy::POLICY;

pub fn subjects(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    let mut by_thread: BTreeMap<ThreadIndex, Vec<(u32, &Frame)>> = BTreeMap::new();
    for (index, frame) in (0..).zip(&loaded.activity.frames.list) {
        if let Some(thread) = frame.thread.filter(|thread| threads.binary_search(thread).is_ok())
            && span.holds(frame.span)
        {
            by_thread.entry(thread).or_default().push((index, frame));
        }
    }
    by_thread.into_iter().filter_map(|(thread, frames)| subject_of(loaded, thread, &frames)).collect()
}

fn subject_of(loaded: &LoadedTrace, thread: ThreadIndex, frames: &[(u32, &Frame)]) -> Option<Subject> {
    let missed_count = frames.iter().filter(|(_, frame)| frame.is_missed).count() as u64;
    if missed_count == 0 && (frames.len() as u64) < POLICY.min_compared {
        return None;
    }
    let chosen = || frames.iter().filter(|(_, frame)| frame.is_missed || missed_count == 0);
    let mut family = Family::default();
    for &(index, frame) in chosen() {
        family.add(Member { thread, span: frame.span, following: Following::Frame(index) });
    }
    let (_, longest) = chosen().max_by_key(|(_, frame)| frame.span.nanos())?;
    let stages = chosen().flat_map(|(_, frame)| &frame.stages).map(|&id| loaded.activity.slice(id));
    let occasion = Occasion::Frames {
        app: loaded
            .timeline
            .process_of(thread)
            .and_then(|process| process.name.clone())
            .or_else(|| package_of(loaded, longest)),
        count: frames.len() as u64,
        missed_count,
        deadline: longest.deadline_nanos,
        longest: longest.span.nanos(),
        longest_stage: heaviest(stages.map(|stage| (stage.label.name, stage.span.nanos()))),
    };
    Some(Subject {
        occasion: Some(occasion),
        ..Subject::new(SubjectKind::Frames, family.into_members(), Baseline::Deadline)
    })
}

/// The package in the name of a frame's layer, such as `TX - com.example.app/com.example.app.Main#50`.
fn package_of(loaded: &LoadedTrace, frame: &Frame) -> Option<String> {
    let (_, layer) = loaded.activity.slice(frame.slices[0]).arguments()?.split_once("TX - ")?;
    let (package, _) = layer.split('"').next()?.split_once('/')?;
    Some(package.to_owned())
}

/// Where a trace has no slices of the render thread: that thread, and the UI thread's wake-up of it before which the UI
/// thread and after which the render thread were busiest.
fn inferred_hand_over(loaded: &LoadedTrace, ui: ThreadIndex, span: Span) -> Option<(ThreadIndex, Time)> {
    let timeline = loaded.timeline;
    let is_render_thread =
        |&&other: &&ThreadIndex| timeline.thread(other).name.as_deref() == Some("RenderThread");
    let &render = loaded.threads_of(timeline.thread(ui).process?).iter().find(is_render_thread)?;
    let busy = |thread: ThreadIndex, span: Span| {
        let (running, ready) = timeline.history(thread).running_and_ready(span);
        running + ready
    };
    let wakes = timeline.history(render).intervals_in(span).filter_map(|own| State::wake(own.state));
    let times = wakes
        .filter(|wake| wake.waker.thread() == Some(ui) && span.contains(wake.time))
        .map(|wake| wake.time);
    let time = times
        .max_by_key(|&time| busy(ui, Span::new(span.from, time)) + busy(render, Span::new(time, span.to)))?;
    Some((render, time))
}

/// A frame is the UI thread's, and then the render thread's. Once that has finished, only the GPU is left to wait for.
pub fn parts(loaded: &LoadedTrace, member: Member, frame: &Frame) -> Vec<ChainPart> {
    let span = member.span;
    let mut parts = match frame.rendering {
        Some((render, rendering)) => {
            let rendering = rendering.clipped_to(span);
            let gpu = Label { cause: Cause::Gpu, object: None, is_shown: false };
            vec![
                ChainPart::new(member.thread, Span::new(span.from, rendering.from)),
                ChainPart::new(render, rendering),
                ChainPart { label: Some(gpu), ..ChainPart::new(render, Span::new(rendering.to, span.to)) },
            ]
        }
        None => match inferred_hand_over(loaded, member.thread, span) {
            Some((render, time)) => vec![
                ChainPart::new(member.thread, Span::new(span.from, time)),
                ChainPart { is_inferred: true, ..ChainPart::new(render, Span::new(time, span.to)) },
            ],
            None => vec![ChainPart::new(member.thread, span)],
        },
    };
    parts.retain(|part| part.span.nanos() > 0);
    // A frame does not wait for the next piece of work that happens to come to its threads.
    for part in &mut parts {
        part.follows_flows = false;
    }
    parts
}
