//! Android's frames: from the frame timeline, or in a trace without one, from the UI thread's `Choreographer#doFrame`
//! and the render thread's `DrawFrame`. From Android 12 on, all three have the frame's *token*, a number, in their names.

use std::collections::BTreeMap;

use runlane_trace::event::slice_names::{
    ACTUAL_FRAMES, APP_MISSED, COMPOSITOR_CPU, COMPOSITOR_GPU, EXPECTED_FRAMES,
};
use runlane_trace::event::{Pid, Span, ThreadIndex, Tid, Time};
use serde_json::Value;

use super::{Frame, SIXTY_HERTZ_NANOS, period_of, slices_named};
use crate::activity::{Activity, StoredSlice};
use crate::timeline::Timeline;

/// The counters that flip at each refresh of the display.
const VSYNC_COUNTERS: [&str; 2] = ["VSYNC-app", "VSYNC"];
const VSYNCS_EXAMINED: usize = 1000;

/// The token after one of `prefixes`. It is empty in an older trace, and `None` for any other name.
fn token_after<'a>(name: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    let mut rests = prefixes.iter().filter_map(|prefix| name.strip_prefix(prefix)).map(str::trim_start);
    rests.find(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

fn ui_token(name: &str) -> Option<&str> {
    token_after(name, &["Choreographer#doFrame"])
}

fn render_token(name: &str) -> Option<&str> {
    token_after(name, &["DrawFrames", "DrawFrame"])
}

/// One process's slices, each list in the order of its starts.
#[derive(Default)]
struct AppSlices<'a> {
    ui: Vec<StoredSlice<'a>>,
    render: Vec<StoredSlice<'a>>,
    /// By token. A frame has one slice for each layer that it draws.
    actual: BTreeMap<&'a str, Vec<StoredSlice<'a>>>,
    expected: BTreeMap<&'a str, Span>,
}

/// Whether the frame was late through its own process. Any other frame that is shown late was held up by the compositor,
/// or only by the frame before it.
fn is_own_miss(actual: &StoredSlice) -> bool {
    let arguments: Value = serde_json::from_str(actual.arguments().unwrap_or_default()).unwrap_or_default();
    let is_compositors = arguments.get("layer").is_none();
    let own: &[&str] = if is_compositors { &[COMPOSITOR_CPU, COMPOSITOR_GPU] } else { &[APP_MISSED] };
    arguments["jank"].as_str().is_some_and(|jank| own.iter().any(|kind| jank.contains(kind)))
}

fn vsync_period(activity: &Activity) -> Option<u64> {
    let mut vsyncs =
        activity.counters.iter().filter(|own| VSYNC_COUNTERS.contains(&activity.names.get(own.name)));
    vsyncs.find_map(|counter| {
        let flips = counter.values.around_and_after(Time::MIN).take(VSYNCS_EXAMINED);
        period_of(&flips.map(|(time, _)| time).collect::<Vec<Time>>())
    })
}

impl AppSlices<'_> {
    /// The render thread's part in the frame of `ui`. It begins while the UI thread waits to hand the frame over, and
    /// the UI thread is free once its own slice ends.
    fn rendering_of(&self, ui: &StoredSlice) -> Option<(ThreadIndex, Span)> {
        let begun = &self.render[..self.render.partition_point(|render| render.span.from <= ui.span.to)];
        let last = begun.last().filter(|last| last.span.from >= ui.span.from)?;
        Some((last.track.holder.thread?, Span::new(ui.span.to, last.span.to)))
    }

    fn by_timeline(&self, activity: &Activity, pid: Option<Pid>) -> Vec<Frame> {
        let ui_by_token: BTreeMap<&str, &StoredSlice> =
            self.ui.iter().filter_map(|ui| Some((ui_token(ui.name)?, ui))).collect();
        let frame = |(token, layers): (&&str, &Vec<StoredSlice>)| {
            let chief = layers.iter().max_by_key(|layer| (is_own_miss(layer), layer.span.nanos()))?;
            let ui = ui_by_token.get(token).copied();
            let main_thread = || activity.threads.at(Tid(pid?.0), chief.span.from);
            let others = layers.iter().filter(|layer| layer.id != chief.id && is_own_miss(layer)).chain(ui);
            Some(Frame {
                span: chief.span,
                deadline_nanos: self
                    .expected
                    .get(token)
                    .map_or(SIXTY_HERTZ_NANOS, |expected| expected.nanos()),
                is_missed: is_own_miss(chief),
                pid,
                thread: ui.and_then(|ui| ui.track.holder.thread).or_else(main_thread),
                rendering: ui.and_then(|ui| self.rendering_of(ui)),
                stages: Vec::new(),
                slices: [chief].into_iter().chain(others).map(|slice| slice.id).collect(),
            })
        };
        self.actual.iter().filter_map(frame).collect()
    }

    fn by_slices(&self, pid: Option<Pid>, vsync_nanos: Option<u64>) -> Vec<Frame> {
        let usual_period = || period_of(&self.ui.iter().map(|ui| ui.span.from).collect::<Vec<Time>>());
        // A program that misses most refreshes has a longer period than the display, and never a shorter one.
        let deadline_nanos =
            vsync_nanos.unwrap_or_else(|| usual_period().unwrap_or(u64::MAX).min(SIXTY_HERTZ_NANOS));
        let frame = |ui: &StoredSlice| {
            let rendering = self.rendering_of(ui);
            let span = rendering.map_or(ui.span, |(_, rendering)| ui.span.joined(rendering));
            Frame {
                span,
                deadline_nanos,
                is_missed: span.nanos() > deadline_nanos,
                pid,
                thread: ui.track.holder.thread,
                rendering,
                stages: Vec::new(),
                slices: vec![ui.id],
            }
        };
        self.ui.iter().map(frame).collect()
    }
}

pub fn frames(_: &Timeline, activity: &Activity) -> Vec<Frame> {
    let mut apps: BTreeMap<Option<Pid>, AppSlices> = BTreeMap::new();
    for slice in slices_named(activity, |name| ui_token(name).or(render_token(name)).is_some()) {
        let app = apps.entry(slice.track.holder.pid).or_default();
        if ui_token(slice.name).is_some() { &mut app.ui } else { &mut app.render }.push(slice);
    }
    for (index, track) in (0..).zip(&activity.tracks) {
        let Some(name @ (ACTUAL_FRAMES | EXPECTED_FRAMES)) = track.name.map(|name| activity.names.get(name))
        else {
            continue;
        };
        let app = apps.entry(track.holder.pid).or_default();
        for slice in activity.slices_of(index).filter(|slice| slice.label.is_ended) {
            if name == ACTUAL_FRAMES {
                app.actual.entry(slice.name).or_default().push(slice);
            } else {
                app.expected.insert(slice.name, slice.span);
            }
        }
    }
    let vsync_nanos = vsync_period(activity);
    // Where there is a frame timeline, a `doFrame` that is not in it drew nothing.
    let has_timeline = apps.values().any(|app| !app.actual.is_empty());
    let of_app = |(&pid, app): (&Option<Pid>, &AppSlices)| {
        if has_timeline { app.by_timeline(activity, pid) } else { app.by_slices(pid, vsync_nanos) }
    };
    apps.iter().flat_map(of_app).collect()
}
