//! What runlane's recorder read about the machine: `runlane:found`, `runlane:cgroup`, `runlane:counter` and
//! `runlane:disk`. docs/marks.md specifies their fields, under "Recordings".

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::{Kinds, Level, Sides, ThreadState, WaitReason};
use crate::format::linux::printed::number_after;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{KernelEvent, Switch};
use crate::format::step::ActivityStep;

/// Perfetto has no field numbers for these events.
const NOT_IN_PERFETTO: u32 = 0;
/// The pid or tid of a counter that belongs to no process or thread.
const NO_OWNER: i32 = -1;

/// A thread was waiting when the recording began. It becomes a switch into that wait, which does not count as one.
pub static FOUND: Definition = Definition {
    system: "runlane",
    name: "found",
    perfetto_field: NOT_IN_PERFETTO,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("tid", NOT_IN_PERFETTO), FieldSpec::number("reason", NOT_IN_PERFETTO)],
        from_text: |body| {
            let number = |key: &[u8]| number_after(body, key).map(Value::Number);
            Some(Values::new(&[number(b"tid=")?, number(b"reason=")?]))
        },
        build: |Values([tid, reason, ..]), _| {
            let state = ThreadState::Waiting(match reason.or_zero() {
                1 => WaitReason::SLEEP,
                2 => WaitReason::UNINTERRUPTIBLE,
                _ => WaitReason::BLOCKED,
            });
            let switch = Switch { prev: tid.id(), state, sides: Sides::Implied, ..Switch::BLANK };
            (switch.prev > 0).then_some(KernelEvent::Switch(switch))
        },
    }),
};

pub static CGROUP: Definition = Definition {
    system: "runlane",
    name: "cgroup",
    perfetto_field: NOT_IN_PERFETTO,
    kinds: Kinds::CALLS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::text("path", NOT_IN_PERFETTO)],
        from_text: |body| Some(Values::new(&[Value::Text(body.0.strip_prefix(b"path=")?)])),
        build: |Values([path, ..]), payloads| {
            Some(KernelEvent::Step(ActivityStep::Membership(payloads.add(path.string()))))
        },
    }),
};

pub static COUNTER: Definition = Definition {
    system: "runlane",
    name: "counter",
    perfetto_field: NOT_IN_PERFETTO,
    kinds: Kinds::COUNTERS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("value", NOT_IN_PERFETTO), FieldSpec::text("name", NOT_IN_PERFETTO)],
        from_text: |body| {
            let (value, name) = number_and_rest(body, b"value=", b" name=")?;
            Some(Values::new(&[value, Value::Text(name)]))
        },
        build: |Values([value, name, ..]), payloads| {
            Some(KernelEvent::Step(ActivityStep::Counter {
                name: payloads.add(name.string()),
                pid: NO_OWNER,
                tid: NO_OWNER,
                value: Level::Whole(value.or_zero() as i64),
            }))
        },
    }),
};

pub static DISK: Definition = Definition {
    system: "runlane",
    name: "disk",
    perfetto_field: NOT_IN_PERFETTO,
    kinds: Kinds::DISK,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[
            FieldSpec::number("dev", NOT_IN_PERFETTO),
            FieldSpec::text("name", NOT_IN_PERFETTO),
            FieldSpec::text("mount", NOT_IN_PERFETTO),
        ],
        from_text: |body| {
            let (device, rest) = number_and_rest(body, b"dev=", b" name=")?;
            let name = rest.split(|&byte| byte == b' ').next()?;
            let mount_point = rest[name.len()..].strip_prefix(b" mount=")?;
            Some(Values::new(&[device, Value::Text(name), Value::Text(mount_point)]))
        },
        build: |Values([device, name, mount_point, ..]), payloads| {
            Some(KernelEvent::Step(ActivityStep::DiskName {
                device: device.or_zero(),
                name: payloads.add(name.string()),
                mount_point: payloads.add(mount_point.string()),
            }))
        },
    }),
};

/// The number after `number_key`, and all that follows `text_key`.
fn number_and_rest<'a>(
    body: Scanner<'a>,
    number_key: &[u8],
    text_key: &[u8],
) -> Option<(Value<'a>, &'a [u8])> {
    let text_start = memchr::memmem::find(body.0, text_key)? + text_key.len();
    Some((Value::Number(number_after(body, number_key)?), &body.0[text_start..]))
}
