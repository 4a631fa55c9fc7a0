//! Turns Android's frame timeline into slices: when each frame was expected to be drawn, and when it was. Also reads
//! what became of Chrome's frames.
//!
//! A *slice* is a named span on a track. A frame's *cookie* pairs its beginning with its end, and its *token* is the
//! number that names the slice. *Jank* is Android's word for a frame that was not smooth.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::resolved::{ResolvedEvent, ResolvedKind};
use crate::base::wire::{self, fields};
use crate::event::Time;
use crate::event::slice_names::{ACTUAL_FRAMES, APP_MISSED, COMPOSITOR_CPU, COMPOSITOR_GPU, EXPECTED_FRAMES};
use crate::format::listing::{as_arguments, fields_of, text_value};
use crate::format::perfetto::schema::track_event;

// The fields of `FrameTimelineEvent`, of which each event has one.
const EXPECTED_DISPLAY_FRAME: u32 = 1;
const ACTUAL_DISPLAY_FRAME: u32 = 2;
const EXPECTED_SURFACE_FRAME: u32 = 3;
const ACTUAL_SURFACE_FRAME: u32 = 4;
const END: u32 = 5;
// Within a frame. An end has only the cookie.
const COOKIE: u32 = 1;
const TOKEN: u32 = 2;

/// How a frame was presented, by the enum's value.
const PRESENTATIONS: [&str; 5] = ["unknown", "on time", "late", "early", "dropped"];
/// Why a frame was not smooth, by bit of the mask.
const JANKS: [&str; 11] = [
    "none",
    "compositor scheduling",
    "prediction error",
    "display",
    COMPOSITOR_CPU,
    COMPOSITOR_GPU,
    APP_MISSED,
    "buffer stuffing",
    "unknown",
    "compositor stuffing",
    "dropped",
];

/// The argument that says what became of a frame, if the track event has that. It is as in Chrome's JSON traces.
pub fn of_chrome(event: &[u8]) -> Option<(String, Value)> {
    const STATES: [&str; 4] =
        ["STATE_NO_UPDATE_DESIRED", "STATE_PRESENTED_ALL", "STATE_PRESENTED_PARTIAL", "STATE_DROPPED"];
    let reporter = fields(event).find(|field| track_event::FRAME_REPORTERS.contains(&field.number))?.bytes;
    let state = STATES.get(wire::number(reporter, track_event::FRAME_STATE)? as usize)?;
    let affects_smoothness = wire::number(reporter, track_event::AFFECTS_SMOOTHNESS).map(|flag| flag != 0);
    Some((
        "chrome_frame_reporter".to_owned(),
        json!({"state": state, "affects_smoothness": affects_smoothness}),
    ))
}

/// The pid and track name of each frame that has begun, by the cookie that its end will give.
#[derive(Default)]
pub struct OpenFrames(FxHashMap<u64, (Option<i32>, &'static str)>);

impl OpenFrames {
    /// Calls `add` with the beginning or end that a `FrameTimelineEvent` stands for. `None` if it is not understood.
    pub fn event(&mut self, message: &[u8], time: Time, add: impl FnOnce(&ResolvedEvent)) -> Option<()> {
        let frame = fields(message).next()?;
        let number = |field: u32| wire::number(frame.bytes, field);
        let cookie = number(COOKIE)?;
        // The field numbers of the pid, the layer, the presentation and the jank, with 0 for a field that it lacks.
        let (track, [pid, layer, present, jank]) = match frame.number {
            EXPECTED_DISPLAY_FRAME => (EXPECTED_FRAMES, [3, 0, 0, 0]),
            ACTUAL_DISPLAY_FRAME => (ACTUAL_FRAMES, [3, 0, 4, 7]),
            EXPECTED_SURFACE_FRAME => (EXPECTED_FRAMES, [4, 5, 0, 0]),
            ACTUAL_SURFACE_FRAME => (ACTUAL_FRAMES, [4, 5, 6, 9]),
            END => {
                let (pid, track) = self.0.remove(&cookie).unwrap_or((None, ACTUAL_FRAMES));
                add(&ResolvedEvent {
                    time,
                    kind: ResolvedKind::End,
                    track: cookie,
                    frame_track: Some(track),
                    pid,
                    ..ResolvedEvent::default()
                });
                return Some(());
            }
            _ => return None,
        };
        let janks = |mask: u64| {
            (0..)
                .zip(JANKS)
                .filter(|(bit, _)| mask >> bit & 1 == 1)
                .map(|(_, name)| name)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let arguments: [(&str, Option<Value>); 3] = [
            ("layer", wire::find(frame.bytes, layer).map(|name| text_value(name.bytes))),
            (
                "present",
                number(present).and_then(|kind| PRESENTATIONS.get(kind as usize)).map(|&name| name.into()),
            ),
            ("jank", number(jank).map(|mask| janks(mask).into())),
        ];
        let arguments =
            as_arguments(fields_of(arguments.into_iter().filter_map(|(name, value)| Some((name, value?)))));
        let pid = number(pid).map(|pid| pid as i32);
        let token = number(TOKEN).unwrap_or(0).to_string();
        self.0.insert(cookie, (pid, track));
        add(&ResolvedEvent {
            time,
            kind: ResolvedKind::Begin,
            track: cookie,
            name: &token,
            arguments: &arguments,
            frame_track: Some(track),
            pid,
            ..ResolvedEvent::default()
        });
        Some(())
    }
}
