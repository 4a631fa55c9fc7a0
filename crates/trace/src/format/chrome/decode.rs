//! Turns a JSON trace's events into *steps*, the beginnings, ends and readings that tracks are made of, or lists them.

use serde_json::Value;

use super::array;
use super::event::JsonEvent;
use super::file::JsonTrace;
use crate::event::{Level, SliceKind, Time};
use crate::format::linux::{NO_CPU, Task};
use crate::format::listing::{ListedEvent, ShownIn, Visit, as_arguments};
use crate::format::reader::{Decoded, Record};
use crate::format::step::{ActivityStep, FlowPhase, SlicePhase, SlicePlacement, SliceStep, key_of};

/// Visits the events in a chunk's bytes that have a place in time. Indexing has reported any that are damaged.
fn for_each_event(file: &JsonTrace, bytes: &[u8], mut visit: impl FnMut(&JsonEvent, Time)) {
    for range in array::events_in(bytes) {
        let text = String::from_utf8_lossy(&bytes[range]);
        if let Some(event) = JsonEvent::parse(&text).filter(|event| !matches!(event.phase(), 0 | b'M'))
            && let Some(time) = file.time_of(&event)
        {
            visit(&event, time);
        }
    }
}

/// Which part of a slice an event records, and where the slice goes. `None` for an event of any other kind.
pub fn slice_phase(event: &JsonEvent, time: Time) -> Option<(SlicePhase, SlicePlacement)> {
    Some(match event.phase() {
        b'X' => (
            event.length().map_or(SlicePhase::Begin, |nanos| SlicePhase::Until(time + nanos)),
            SlicePlacement::Thread,
        ),
        b'B' => (SlicePhase::Begin, SlicePlacement::Thread),
        b'E' => (SlicePhase::End, SlicePlacement::Thread),
        b'I' | b'i' | b'R' => (SlicePhase::Until(time), SlicePlacement::Thread),
        b'b' | b'S' => (SlicePhase::Begin, SlicePlacement::Process),
        b'e' | b'F' => (SlicePhase::End, SlicePlacement::Process),
        b'n' | b'T' | b'p' => (SlicePhase::Instant, SlicePlacement::Process),
        _ => return None,
    })
}

/// What a slice's end shares with its beginning, beside its track.
pub fn slice_key(event: &JsonEvent, place: SlicePlacement) -> u64 {
    match (place, event.phase()) {
        // No end closes a whole slice that lacks its length.
        (SlicePlacement::Thread, b'X') => 1,
        (SlicePlacement::Thread, _) => 0,
        (_, b'S' | b'F' | b'T' | b'p') => key_of((event.category(), event.id(), event.name())),
        _ => key_of((event.category(), event.id())),
    }
}

fn flow_step(event: &JsonEvent) -> Option<ActivityStep> {
    if let Some((id, arrives, leaves)) = event.bound_flow() {
        return Some(ActivityStep::Flow { id: key_of(id), phase: FlowPhase::of(arrives, leaves)? });
    }
    let phase = match event.phase() {
        b's' => FlowPhase::Start,
        b't' => FlowPhase::Step,
        b'f' if event.binds_to_enclosing() => FlowPhase::End,
        b'f' => FlowPhase::EndAtNextSlice,
        _ => return None,
    };
    Some(ActivityStep::Flow { id: key_of((event.category(), event.name(), event.id())), phase })
}

/// Bazel writes its counters' values as strings.
fn level_of(value: &Value) -> Option<Level> {
    match value {
        Value::String(text) => Level::of_real(text.parse().ok()?),
        _ => value.as_i64().map(Level::Whole).or_else(|| Level::of_real(value.as_f64()?)),
    }
}

pub fn decode(file: &JsonTrace, bytes: &[u8], out: &mut Decoded) {
    for_each_event(file, bytes, |event, time| {
        let task = file.threads.task_of(event);
        let mut push = |step: ActivityStep| Record::push_step(&mut out.records, time, NO_CPU, task, step);
        if let Some((phase, place)) = slice_phase(event, time) {
            let name = out.payloads.add(event.name().as_bytes());
            push(ActivityStep::Slice(SliceStep {
                place,
                key: slice_key(event, place),
                arguments: out.payloads.add(as_arguments(event.arguments()).as_bytes()),
                ..SliceStep::on_thread(phase, SliceKind::TrackEvent, name)
            }));
        }
        if let Some(step) = flow_step(event) {
            push(step);
        }
        if event.phase() == b'C' {
            for (series, value) in event.arguments() {
                let Some(value) = level_of(&value) else { continue };
                let words = [event.name(), event.id(), series.into()];
                let name: Vec<&str> =
                    words.iter().map(|word| &**word).filter(|word| !word.is_empty()).collect();
                let name = out.payloads.add(name.join(" ").as_bytes());
                push(ActivityStep::Counter { name, pid: task.tgid, tid: Task::UNKNOWN.tid, value });
            }
        }
    });
}

pub fn list(file: &JsonTrace, bytes: &[u8], visit: Visit) {
    for_each_event(file, bytes, |event, time| {
        let shown = match event.phase() {
            b'C' => ShownIn::Counters,
            _ if slice_phase(event, time).is_some() || flow_step(event).is_some() => ShownIn::Slices,
            _ => ShownIn::OnlyListed,
        };
        let fields = || {
            let mut fields = event.arguments();
            fields.insert("phase".to_owned(), char::from(event.phase()).to_string().into());
            if !event.category().is_empty() {
                fields.insert("category".to_owned(), event.category().into());
            }
            fields
        };
        let tid = u32::try_from(file.threads.task_of(event).tid).ok();
        visit(&ListedEvent { time, cpu: None, tid, name: event.name().as_bytes(), shown, fields: &fields });
    });
}
