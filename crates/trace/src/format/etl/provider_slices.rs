//! Turns providers' events into slices: any provider's starts, stops and marks, and those of Windows and .NET that have a
//! meaning of their own.
//!
//! A *provider* is a source of Windows events, identified by a GUID. A *slice* is a named piece of work, and a *step* is
//! its beginning or its end. An *activity id* is Windows' own term: it ties a start event to its stop.

use serde_json::Value;

use super::providers::{ProviderEvent, Providers, START, STOP, Schema};
use super::record::{DOTNET, DOTNET_RUNDOWN, Guid};
use crate::base::bytes::u32_at;
use crate::event::{SliceKind, Time, slice_names};
use crate::format::listing::{Fields, as_arguments};
use crate::format::payloads::Payloads;
use crate::format::step::{SlicePhase, SlicePlacement, SliceStep, key_of};

/// 22fb2cd6-0e7b-422b-a0c7-2fad1fd0e716: the Kernel-Process provider. Its starts and stops are of other threads and
/// processes than the one that writes them, so they make no slices.
const KERNEL_PROCESS: Guid = *b"\xd6\x2c\xfb\x22\x7b\x0e\x2b\x42\xa0\xc7\x2f\xad\x1f\xd0\xe7\x16";
/// 8c416c79-d49b-4f01-a467-e56d3aa8234c: the window manager.
const WIN32K: Guid = *b"\x79\x6c\x41\x8c\x9b\xd4\x01\x4f\xa4\x67\xe5\x6d\x3a\xa8\x23\x4c";
/// e7ef96be-969f-414f-97d7-3ddb7b558ccc: the same on Windows 7.
const OLD_WIN32K: Guid = *b"\xbe\x96\xef\xe7\x9f\x96\x4f\x41\x97\xd7\x3d\xdb\x7b\x55\x8c\xcc";
/// ca11c036-0102-4a2d-a6ad-f03cfed5d3c9
const DXGI: Guid = *b"\x36\xc0\x11\xca\x02\x01\x2d\x4a\xa6\xad\xf0\x3c\xfe\xd5\xd3\xc9";
/// 783aca0a-790e-4d7f-8451-aa850511c6b9
const DIRECT3D_9: Guid = *b"\x0a\xca\x3a\x78\x0e\x79\x7f\x4d\x84\x51\xaa\x85\x05\x11\xc6\xb9";

// The ids of the .NET runtime's events.
const GC_START: u16 = 1;
const GC_END: u16 = 2;
const RESTART_END: u16 = 3;
const SUSPEND_BEGIN: u16 = 9;
/// It has the opcode of a start, and there is no stop.
const RUNTIME_INFORMATION: u16 = 187;
/// The reasons for suspending the runtime that are the collector's: a collection, and the preparation for one.
const GC_REASONS: [u32; 2] = [1, 6];

/// Opcodes from this one on are a provider's own, and one of them may be called Mark.
const FIRST_OWN_OPCODE: u8 = 10;

/// Whether an event may be part of a slice, as far as that can be told without its description.
pub fn may_make_slice(provider: Guid, opcode: u8) -> bool {
    let is_telling = matches!(opcode, START | STOP | FIRST_OWN_OPCODE..)
        || matches!(provider, WIN32K | OLD_WIN32K | DOTNET);
    is_telling && provider != KERNEL_PROCESS
}

/// A step, with its texts not yet stored.
struct Described {
    phase: SlicePhase,
    kind: SliceKind,
    place: SlicePlacement,
    key: u64,
    name: String,
    track: &'static str,
}

impl Described {
    fn on_thread(phase: SlicePhase, name: &str) -> Described {
        let place = SlicePlacement::Thread;
        Described {
            phase,
            kind: SliceKind::Provider,
            place,
            key: key_of(name),
            name: name.to_owned(),
            track: "",
        }
    }
}

/// The runtime is matched by ids, since its manifests give a start and its end different names. One thread may begin a
/// collection and another end it.
fn of_dotnet(event: &ProviderEvent) -> Option<Described> {
    let pause = |phase: SlicePhase, name: &str| Described {
        kind: SliceKind::Pause,
        place: SlicePlacement::BesideThread,
        key: 0,
        track: "runtime's pauses",
        ..Described::on_thread(phase, name)
    };
    let first_field = u32_at(event.payload, 0);
    let collection = |phase: SlicePhase| Described {
        place: SlicePlacement::Overlapping,
        key: key_of((DOTNET, first_field)),
        ..Described::on_thread(phase, "Microsoft-Windows-DotNETRuntime/GarbageCollection")
    };
    Some(match event.id {
        GC_START => collection(SlicePhase::Begin),
        GC_END => collection(SlicePhase::End),
        SUSPEND_BEGIN if first_field.is_some_and(|reason| GC_REASONS.contains(&reason)) => {
            pause(SlicePhase::Begin, slice_names::GC_PAUSE)
        }
        SUSPEND_BEGIN => pause(SlicePhase::Begin, "runtime suspended"),
        RESTART_END => pause(SlicePhase::End, ""),
        _ => return None,
    })
}

/// A thread writes these when it at last looks at its messages, or takes its input, and says how late it is.
fn ui_delay(schema: &Schema, event: &ProviderEvent, time: Time) -> Option<Described> {
    let (name, field) = match schema.name.rsplit('/').next()? {
        "MessageCheckDelay" => ("not checking messages", "DelayTimeMs"),
        "InputProcessDelay" => ("not taking input", "TimeSinceOldestInputMs"),
        _ => return None,
    };
    let millis = u32::try_from(schema.fields_of(event).get(field)?.as_u64()?).ok()?;
    Some(Described {
        kind: SliceKind::UiDelay,
        place: SlicePlacement::BesideThread,
        track: "UI delays",
        ..Described::on_thread(SlicePhase::Since(time.shifted(-1_000_000 * i64::from(millis))), name)
    })
}

/// A mark goes by its first text.
fn mark(schema: &Schema, fields: &Fields) -> Described {
    let text = fields.values().filter_map(Value::as_str).map(str::trim).find(|text| !text.is_empty());
    Described::on_thread(SlicePhase::Instant, text.unwrap_or(&schema.name))
}

fn describe(schema: &Schema, event: &ProviderEvent, time: Time) -> Option<Described> {
    let special = match (event.provider, event.id) {
        (DOTNET | DOTNET_RUNDOWN, RUNTIME_INFORMATION) => {
            Some(Described::on_thread(SlicePhase::Instant, &schema.task))
        }
        (DOTNET, _) => of_dotnet(event),
        (WIN32K | OLD_WIN32K, _) => ui_delay(schema, event, time),
        (DXGI, 42) | (DIRECT3D_9, 1) => Some(Described::on_thread(SlicePhase::Begin, slice_names::PRESENT)),
        (DXGI, 43) | (DIRECT3D_9, 2) => Some(Described::on_thread(SlicePhase::End, slice_names::PRESENT)),
        _ => None,
    };
    let phase = match event.opcode {
        _ if special.is_some() => return special,
        START => SlicePhase::Begin,
        STOP => SlicePhase::End,
        _ if schema.name.ends_with("/Mark") => return Some(mark(schema, &schema.fields_of(event))),
        _ => return None,
    };
    // A slice with an activity id can end on another thread.
    let has_activity_id = event.activity != Guid::default();
    Some(Described {
        place: if has_activity_id { SlicePlacement::Overlapping } else { SlicePlacement::Thread },
        key: key_of((event.provider, &schema.task, event.activity)),
        ..Described::on_thread(phase, &schema.task)
    })
}

/// Whether `event` is part of a slice.
pub fn makes_slice(schema: &Schema, event: &ProviderEvent) -> bool {
    may_make_slice(event.provider, event.opcode) && describe(schema, event, Time::MIN).is_some()
}

/// The step of a slice that `event` records at `time`, if any.
pub fn step(
    providers: &Providers,
    event: &ProviderEvent,
    time: Time,
    payloads: &mut Payloads,
) -> Option<SliceStep> {
    if !may_make_slice(event.provider, event.opcode) {
        return None;
    }
    let schema = providers.schema(event);
    let Described { phase, kind, place, key, name, track } = describe(&schema, event, time)?;
    let arguments = as_arguments(schema.fields_of(event));
    let [name, track, arguments] = [&name, track, &arguments].map(|text| payloads.add(text.as_bytes()));
    Some(SliceStep { phase, kind, place, pid: event.pid as i32, key, name, track, arguments })
}
