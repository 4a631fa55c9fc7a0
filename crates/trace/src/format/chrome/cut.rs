//! Writes a time range of a JSON trace as another. Each event that is kept gets the time, the pid and the tid that
//! runlane gave it, and has its credentials masked.
//!
//! The new file is the *cut*. *Blocks* are runlane's own data within it, such as the user's marks.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::value::RawValue;

use super::event::JsonEvent;
use super::file::JsonTrace;
use super::{array, decode, own_events};
use crate::base::error::Fallible;
use crate::base::secrets::TextKind;
use crate::event::{Span, Time};
use crate::format::listing::Fields;
use crate::format::reader::{Cut, Output};
use crate::format::step::{SlicePhase, SlicePlacement};
use crate::stored::block;

/// The event as the cut has it, after a comma. `text` is the event as the source has it.
fn rewritten(file: &JsonTrace, event: &JsonEvent, text: &str, time: Option<Time>) -> Option<String> {
    let mut members: Fields = serde_json::from_str(text).ok()?;
    TextKind::Message.mask_members(&mut members);
    let task = file.threads.task_of(event);
    for (name, number) in [("pid", task.tgid), ("tid", task.tid)] {
        if number > 0 {
            members.insert(name.to_owned(), number.into());
        }
    }
    // As a float, a time could lose its last digits.
    let micros = time.map(|time| format!("{}.{:03}", time.nanos() / 1000, time.nanos() % 1000));
    let mut spelled: BTreeMap<&str, Box<RawValue>> = BTreeMap::new();
    for (name, value) in &members {
        spelled.insert(name, serde_json::value::to_raw_value(value).ok()?);
    }
    if let Some(micros) = micros {
        spelled.insert("ts", RawValue::from_string(micros).ok()?);
    }
    Some(format!(",\n{}", serde_json::to_string(&spelled).ok()?))
}

struct JsonCutter<'a> {
    file: &'a JsonTrace,
    range: Span,
    /// By thread or process, and by key: the beginnings before the range that have not ended before it.
    open: BTreeMap<(i32, u64), Vec<String>>,
}

impl JsonCutter<'_> {
    /// What to write now for one event of the source.
    fn take(&mut self, text: &str) -> Option<String> {
        let event = JsonEvent::parse(text)?;
        if event.is_metadata() {
            let is_ours = [own_events::MARKS, own_events::CUT].contains(&&*event.name());
            return if is_ours { None } else { rewritten(self.file, &event, text, None) };
        }
        let time = self.file.time_of(&event)?;
        let kept = || rewritten(self.file, &event, text, Some(time));
        if time >= self.range.from {
            return if time <= self.range.to { kept() } else { None };
        }
        let (phase, place) = decode::slice_phase(&event, time)?;
        let task = self.file.threads.task_of(&event);
        let owner = if place == SlicePlacement::Thread { task.tid } else { task.tgid };
        let key = (owner, decode::slice_key(&event, place));
        match phase {
            SlicePhase::Until(end) if end >= self.range.from => return kept(),
            SlicePhase::Begin => self.open.entry(key).or_default().extend(kept()),
            SlicePhase::End => {
                let begun = self.open.get_mut(&key)?;
                begun.pop();
                if begun.is_empty() {
                    self.open.remove(&key);
                }
            }
            _ => {}
        }
        None
    }
}

pub fn write(file: &JsonTrace, cut: &Cut, out: &mut Output) -> Fallible<()> {
    out.write_all(b"{\"traceEvents\":[")?;
    out.write_all(&own_events::encode(own_events::MARKS, &block::encode_marks(cut.marks)))?;
    let blocks = own_events::encode(own_events::CUT, &[cut.large_blocks, cut.block].concat());
    out.write_all(blocks.strip_suffix(b",").unwrap_or(&blocks))?;
    let mut cutter = JsonCutter { file, range: cut.plan.reach(), open: BTreeMap::new() };
    cut.monitor.begin("writing the cut", file.source.len());
    array::for_each_piece(&file.source, file.array_start, cut.monitor, |_, bytes| {
        for range in array::events_in(bytes) {
            let kept = cutter.take(&String::from_utf8_lossy(&bytes[range]));
            out.write_all(kept.unwrap_or_default().as_bytes())?;
        }
        Ok(())
    })?;
    // Viewers sort events by time, so these may come last.
    for beginning in cutter.open.into_values().flatten() {
        out.write_all(beginning.as_bytes())?;
    }
    Ok(out.write_all(b"\n]}\n")?)
}
