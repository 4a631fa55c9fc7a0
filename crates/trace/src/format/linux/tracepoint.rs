//! Decodes binary tracepoint payloads into [`KernelEvent`]s. Ids and layouts differ between kernels, so both come
//! from the format descriptions that the file itself carries.
//!
//! The *table of events* is the `events` module's list of the tracepoints that runlane interprets.

use rustc_hash::FxHashMap;

use super::described::TracepointFormat;
use super::events::{self, Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
pub use super::field_layout::field;
use super::field_layout::{FieldLayout, LowBytes, Storage};
use super::record::{Comm, KernelEvent, Switch, WakeKind, wake_context, wake_target};
use super::state::StateTable;
use crate::base::bytes::{Endian, array};
use crate::event::{Kinds, Sides, WakeContext};
use crate::format::payloads::Payloads;

/// The offset in every payload of `common_type`, the tracepoint's id.
const ID_OFFSET: usize = 0;

/// Where a task's name is in a payload.
#[derive(Clone, Copy, Debug)]
enum CommField {
    /// The usual array of 16 bytes, at this offset.
    Array(u32),
    /// A field of any other shape, or `None` if the event has no name.
    Other(Option<FieldLayout>),
}

/// Where the fields that runlane needs are in one tracepoint's payload.
#[derive(Clone)]
enum PayloadLayout {
    Switch(SwitchLayout),
    Wake(WakeLayout),
    Generic {
        decoder: &'static FieldDecoder,
        /// One for each of the decoder's specs. `None` where this kernel lacks the field.
        layouts: Vec<Option<FieldLayout>>,
        event_name: Box<str>,
    },
}

#[derive(Clone, Debug)]
struct SwitchLayout {
    prev: TaskFields,
    prev_priority: Option<LowBytes<i16>>,
    state: LowBytes<u32>,
    next: TaskFields,
    next_priority: Option<LowBytes<i16>>,
    states: StateTable,
}

#[derive(Clone, Debug)]
struct WakeLayout {
    kind: WakeKind,
    woken: TaskFields,
    target: Option<LowBytes<u32>>,
}

/// Where a task's tid and name are in a payload.
#[derive(Clone, Copy, Debug)]
struct TaskFields {
    tid: LowBytes<u32>,
    comm: CommField,
}

/// How to decode one of the tracepoints in the table of events.
#[derive(Clone)]
struct Tracepoint {
    kinds: Kinds,
    layout: PayloadLayout,
    /// `common_flags`, which says whether the event was written in an interrupt.
    flags: Option<LowBytes<u8>>,
    /// `common_pid`, the tid of the task that was running.
    running: LowBytes<u32>,
}

impl Tracepoint {
    /// `None` if the description lacks a field that the definition requires.
    fn parse(
        definition: &'static Definition,
        name: &str,
        description: &str,
        endian: Endian,
    ) -> Option<Tracepoint> {
        let field = |name: &str| field(description, name);
        let number = |name: &str| field(name)?.low_bytes::<u32>(endian);
        let priority = |name: &str| field(name)?.low_bytes::<i16>(endian);
        let task_fields = |tid: &str, comm: &str| {
            let comm = match field(comm) {
                Some(FieldLayout { offset, size: 16.., storage: Storage::Inline, .. }) => {
                    CommField::Array(offset as u32)
                }
                other => CommField::Other(other),
            };
            Some(TaskFields { tid: number(tid)?, comm })
        };
        let layout = match &definition.decoding {
            Decoding::Switch => PayloadLayout::Switch(SwitchLayout {
                prev: task_fields("prev_pid", "prev_comm")?,
                prev_priority: priority("prev_prio"),
                state: number("prev_state")?,
                next: task_fields("next_pid", "next_comm")?,
                next_priority: priority("next_prio"),
                states: description
                    .split_once("print fmt:")
                    .and_then(|(_, format)| StateTable::from_print_format(format))
                    .unwrap_or_else(StateTable::for_any_kernel),
            }),
            &Decoding::Wake(kind) => PayloadLayout::Wake(WakeLayout {
                kind,
                woken: task_fields("pid", "comm")?,
                target: number("target_cpu"),
            }),
            Decoding::Fields(decoder) => {
                let layouts: Vec<Option<FieldLayout>> =
                    decoder.specs.iter().map(|spec| field(spec.name)).collect();
                let lacks_required_field = decoder
                    .specs
                    .iter()
                    .zip(&layouts)
                    .any(|(spec, layout)| layout.is_none() && !spec.is_optional);
                if lacks_required_field {
                    return None;
                }
                PayloadLayout::Generic { decoder, layouts, event_name: name.into() }
            }
        };
        let flags = field("common_flags").and_then(|flags| flags.low_bytes(endian));
        Some(Tracepoint { kinds: definition.kinds, layout, flags, running: number("common_pid")? })
    }
}

/// A file's tracepoints, by id.
#[derive(Default)]
pub struct Tracepoints {
    /// The tracepoints that are in the table of events, indexed by id.
    by_id: Vec<Option<Box<Tracepoint>>>,
    /// Every tracepoint that the file describes.
    described_by_id: FxHashMap<u16, TracepointFormat>,
    pub endian: Endian,
}

impl Tracepoints {
    pub fn new(endian: Endian) -> Tracepoints {
        Tracepoints { endian, ..Tracepoints::default() }
    }

    /// Adds the tracepoint of one format description. `system` is its group, such as `sched`.
    pub fn learn(&mut self, system: &[u8], description: &[u8]) {
        let description = String::from_utf8_lossy(description);
        let value = |key: &str| description.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let (Some(name), Some(Ok(id))) = (value("name:"), value("ID:").map(str::parse::<u16>)) else {
            return;
        };
        self.described_by_id.insert(id, TracepointFormat::new(name, &description));
        let definition = events::named(name.as_bytes())
            .or_else(|| events::activity_named(name.as_bytes()))
            .filter(|event| event.system.as_bytes() == system);
        if let Some(tracepoint) =
            definition.and_then(|event| Tracepoint::parse(event, name, &description, self.endian))
        {
            self.by_id.resize(self.by_id.len().max(usize::from(id) + 1), None);
            self.by_id[usize::from(id)] = Some(Box::new(tracepoint));
        }
    }

    #[inline]
    fn get(&self, id: u64) -> Option<&Tracepoint> {
        self.by_id.get(id as usize)?.as_deref()
    }

    pub fn described(&self, id: u64) -> Option<&TracepointFormat> {
        self.described_by_id.get(&u16::try_from(id).ok()?)
    }

    /// Whether the tracepoint is in the table of events.
    pub fn knows(&self, id: u64) -> bool {
        self.get(id).is_some()
    }

    /// The kinds of event that need this tracepoint. Empty if it is not in the table of events.
    #[inline]
    pub fn kinds(&self, id: u64) -> Kinds {
        self.get(id).map_or(Kinds::NONE, |tracepoint| tracepoint.kinds)
    }

    pub fn is_switch(&self, id: u64) -> bool {
        self.get(id).is_some_and(|tracepoint| matches!(tracepoint.layout, PayloadLayout::Switch(_)))
    }

    pub fn has_switch(&self) -> bool {
        (0..self.by_id.len() as u64).any(|id| self.is_switch(id))
    }

    /// Whether the tracepoint carries `trace_marker` lines.
    pub fn is_marker(&self, id: u64) -> bool {
        self.get(id).is_some_and(|tracepoint| tracepoint.kinds.intersects(Kinds::MARKS))
    }

    /// The tid of the task that wrote an event. `None` if the event is not in the table, or is too short.
    pub fn running_tid(&self, payload: &[u8]) -> Option<i32> {
        let tracepoint = self.get(self.endian.u16_at(payload, ID_OFFSET)?.into())?;
        PayloadReader { bytes: payload, endian: self.endian }.id(tracepoint.running)
    }

    /// Decodes a payload, and calls `take` with the running tid and the event if that is of a `wanted` kind.
    ///
    /// Returns the tracepoint's kinds, wanted or not. `None` if the payload is too short for its own format.
    #[inline(always)]
    pub fn decode(
        &self,
        payload: &[u8],
        wanted: Kinds,
        payloads: &mut Payloads,
        take: impl FnOnce(i32, KernelEvent),
    ) -> Option<Kinds> {
        let Some(tracepoint) = self.get(self.endian.u16_at(payload, ID_OFFSET)?.into()) else {
            return Some(Kinds::NONE);
        };
        if !wanted.intersects(tracepoint.kinds) {
            return Some(tracepoint.kinds);
        }
        let payload = PayloadReader { bytes: payload, endian: self.endian };
        let running = payload.id(tracepoint.running)?;
        // Each arm has its own call to `take`, so that the event is built in its final place without a copy.
        match tracepoint.layout {
            PayloadLayout::Switch(ref layout) => take(running, KernelEvent::Switch(payload.switch(layout)?)),
            PayloadLayout::Wake(WakeLayout { kind, ref woken, target }) => {
                let (tid, comm) = payload.task(woken)?;
                let flags = tracepoint.flags.and_then(|flags| payload.bytes.get(flags.offset as usize));
                take(
                    running,
                    KernelEvent::Wake {
                        kind,
                        tid,
                        comm,
                        target: target.and_then(|target| wake_target(payload.number(target)?.into())),
                        context: flags.map_or(WakeContext::Unrecorded, |&flags| wake_context(flags.into())),
                    },
                );
            }
            PayloadLayout::Generic { decoder, ref layouts, ref event_name } => {
                let values = payload.values(decoder.specs, layouts)?.of_event(event_name.as_bytes());
                if let Some(event) = (decoder.build)(&values, payloads) {
                    take(running, event);
                }
            }
        }
        Some(tracepoint.kinds)
    }
}

/// Reads fields out of one payload.
#[derive(Clone, Copy)]
struct PayloadReader<'a> {
    bytes: &'a [u8],
    endian: Endian,
}

impl<'a> PayloadReader<'a> {
    #[inline]
    fn number(self, field: LowBytes<u32>) -> Option<u32> {
        self.endian.u32_at(self.bytes, field.offset as usize)
    }

    #[inline]
    fn id(self, field: LowBytes<u32>) -> Option<i32> {
        self.number(field).map(|id| id as i32)
    }

    #[inline]
    fn string(self, field: FieldLayout) -> Option<&'a [u8]> {
        field.bytes_in(self.bytes, self.endian)
    }

    #[inline(always)]
    fn task(self, fields: &TaskFields) -> Option<(i32, Comm)> {
        // The task's name is handled as a `u128`, which the compiler keeps in registers. An array would go through memory.
        let word = match fields.comm {
            CommField::Array(offset) => array(self.bytes, offset as usize).map_or(0, u128::from_le_bytes),
            CommField::Other(field) => self.unusual_comm(field).to_word(),
        };
        Some((self.id(fields.tid)?, Comm::new(&word.to_le_bytes())))
    }

    #[inline(never)]
    fn unusual_comm(self, field: Option<FieldLayout>) -> Comm {
        field.and_then(|field| self.string(field)).map(Comm::new).unwrap_or_default()
    }

    #[inline]
    fn priority(self, field: Option<LowBytes<i16>>) -> Option<i16> {
        Some(self.endian.u16_at(self.bytes, field?.offset as usize)? as i16)
    }

    #[inline(always)]
    fn switch(self, layout: &SwitchLayout) -> Option<Switch> {
        let (prev, prev_comm) = self.task(&layout.prev)?;
        let (next, next_comm) = self.task(&layout.next)?;
        Some(Switch {
            prev,
            prev_comm,
            prev_priority: self.priority(layout.prev_priority),
            state: layout.states.decode(self.number(layout.state)?.into()),
            next,
            next_comm,
            next_priority: self.priority(layout.next_priority),
            sides: Sides::Both,
        })
    }

    /// Reads the field of each spec. `None` if a number lies beyond the payload's end.
    #[inline(never)]
    fn values(self, specs: &[FieldSpec], layouts: &[Option<FieldLayout>]) -> Option<Values<'a>> {
        let mut values = Values::default();
        for ((value, spec), layout) in values.0.iter_mut().zip(specs).zip(layouts) {
            *value = match *layout {
                None => Value::Absent,
                Some(field) if spec.is_text && field.is_pointer => Value::Absent,
                Some(field) if spec.is_text => self.string(field).map_or(Value::Absent, Value::Text),
                Some(field) => Value::Number(self.endian.sized_at(self.bytes, field.offset, field.size)?),
            };
        }
        Some(values)
    }
}
