//! Android's frame timeline: when each frame was meant to be made, and when it was.

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::note::{Note, What};
use crate::base::wire::{self, fields};
use crate::event::Time;
use crate::format::listing::{as_arguments, fields_of, text_value};

const END: u32 = 5;
const PRESENTS: [&str; 5] = ["unknown", "on time", "late", "early", "dropped"];
/// By bit.
const JANKS: [&str; 11] = [
    "none",
    "compositor scheduling",
    "prediction error",
    "display",
    "compositor CPU",
    "compositor GPU",
    "app missed its deadline",
    "buffer stuffing",
    "unknown",
    "compositor stuffing",
    "dropped",
];

/// The process and the track of each that has begun, by its cookie. An end has only that.
#[derive(Default)]
pub struct Frames(FxHashMap<u64, (Option<i32>, &'static str)>);

impl Frames {
    /// Takes a `FrameTimelineEvent`.
    pub fn event(&mut self, message: &[u8], time: Time, add: impl FnOnce(&Note)) -> Option<()> {
        let frame = fields(message).next()?;
        let number = |field: u32| wire::number(frame.bytes, field);
        let cookie = number(1)?;
        // The fields of the pid, the layer, the kind of presentation and the jank. A display's frame has no layer.
        let (track, [pid, layer, present, jank]) = match frame.number {
            1 => ("Expected Timeline", [3, 0, 0, 0]),
            2 => ("Actual Timeline", [3, 0, 4, 7]),
            3 => ("Expected Timeline", [4, 5, 0, 0]),
            4 => ("Actual Timeline", [4, 5, 6, 9]),
            END => {
                let (pid, track) = self.0.remove(&cookie).unwrap_or((None, "Actual Timeline"));
                add(&Note {
                    time,
                    what: What::End,
                    track: cookie,
                    frame_track: Some(track),
                    pid,
                    ..Note::default()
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
                number(present).and_then(|kind| PRESENTS.get(kind as usize)).map(|&name| name.into()),
            ),
            ("jank", number(jank).map(|mask| janks(mask).into())),
        ];
        let arguments =
            as_arguments(fields_of(arguments.into_iter().filter_map(|(name, value)| Some((name, value?)))));
        let pid = number(pid).map(|pid| pid as i32);
        let token = number(2).unwrap_or(0).to_string();
        self.0.insert(cookie, (pid, track));
        add(&Note {
            time,
            what: What::Begin,
            track: cookie,
            name: &token,
            arguments: &arguments,
            frame_track: Some(track),
            pid,
            ..Note::default()
        });
        Some(())
    }
}
