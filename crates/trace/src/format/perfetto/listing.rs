//! Lists a Perfetto trace's raw kernel events, with their fields: ftrace's, ETW's and generic kernels'.
//!
//! A *bundle* is a packet with a batch of one CPU's kernel events, where switches and wake-ups can be *compact*: stored
//! as columns. A *generic kernel* is Perfetto's term for one other than Linux and Windows.

use serde_json::Value;

use super::file::PerfettoFile;
use super::ftrace_names::NamedField;
use super::schema::{TRACE_PACKET, bundle, compact, etw, event, generic, packet};
use super::values::running_sum;
use crate::base::bytes::text;
use crate::base::limits;
use crate::base::wire::{self, Field, fields, packed};
use crate::event::{Kinds, Time};
use crate::format::linux::events;
use crate::format::listing::{
    Fields, ListedEvent, ShownIn, Visit, bytes_value, fields_of, hex_value, text_value,
};

/// The names of the fields that hold a kernel function, as its address or its interned id.
const FUNCTION_FIELDS: [&[u8]; 5] = [b"caller", b"function", b"func", b"call_site", b"ip"];

/// Calls `visit` for each event of one chunk.
pub struct EventLister<'a> {
    pub trace: &'a PerfettoFile,
    /// Which generation of interned kernel symbols the chunk refers to.
    pub generation: u32,
    pub visit: Visit<'a>,
}

/// A field's value, going by its wire type alone.
fn plain_value(field: Field, is_signed: bool) -> Value {
    match field.fixed() {
        Some(bits) => hex_value(bits),
        None if !field.is_bytes() && is_signed => (field.value as i64).into(),
        None if !field.is_bytes() => field.value.into(),
        None if str::from_utf8(field.bytes).is_ok() => text_value(field.bytes.trim_ascii_end()),
        None => bytes_value(field.bytes),
    }
}

/// A message's fields. `names` has their names from field 1 on, between spaces, and later fields go by their numbers.
fn numbered_fields(message: &[u8], names: &str) -> Fields {
    let name = |field: &Field| {
        names.split(' ').nth(field.number as usize - 1).map_or(field.number.to_string(), str::to_owned)
    };
    let is_signed = false;
    fields_of(fields(message).map(|field| (name(&field), plain_value(field, is_signed))))
}

impl EventLister<'_> {
    pub fn packet(&mut self, body: &[u8]) {
        for field in fields(body) {
            match field.number {
                packet::FTRACE_EVENTS => self.bundle(field.bytes),
                packet::ETW_EVENTS => self.etw_bundle(field.bytes),
                packet::TASK_STATE | packet::TASK_RENAME => self.task_event(body, field),
                _ => {}
            }
        }
    }

    /// Lists a run of packets, each with its tag and length.
    pub fn packets(&mut self, run: &[u8]) {
        for packet in fields(run).filter(|field| field.number == TRACE_PACKET) {
            self.packet(packet.bytes);
        }
    }

    fn time(&self, nanos: u64) -> Time {
        Time::from_nanos(nanos).shifted(self.trace.clock_offset)
    }

    fn bundle(&mut self, bytes: &[u8]) {
        let cpu = Some(wire::number(bytes, bundle::CPU).unwrap_or(0) as u32);
        for field in fields(bytes) {
            match field.number {
                bundle::EVENT => _ = self.event(field.bytes, cpu),
                bundle::COMPACT_SCHED => self.compact(field.bytes, cpu),
                _ => {}
            }
        }
    }

    /// Lists one `FtraceEvent`. `None` if it has no payload or no time.
    fn event(&mut self, bytes: &[u8], cpu: Option<u32>) -> Option<()> {
        let payload = fields(bytes).find(Field::is_bytes)?;
        let trace = self.trace;
        let generation = self.generation;
        let name = trace.ftrace_names.name(payload);
        let fallback_name = if name.is_none() { format!("ftrace#{}", payload.number) } else { String::new() };
        let definition =
            events::numbered_by_perfetto(payload.number).or_else(|| events::activity_named(name?));
        let value = |member: &NamedField| {
            let is_function =
                member.name.is_some_and(|name| FUNCTION_FIELDS.contains(&name)) && !member.field.is_bytes();
            if is_function {
                let function = trace.ftrace_names.function(generation, member.field.value);
                function.map_or(hex_value(member.field.value), Value::from)
            } else {
                plain_value(member.field, member.is_signed)
            }
        };
        let all_fields = || {
            let mut values = Fields::new();
            for member in trace.ftrace_names.members(payload).take(limits::FIELDS) {
                let key = member.name.map_or(member.field.number.to_string(), text);
                // A field that is repeated becomes an array.
                match values.entry(key).or_insert(Value::Null) {
                    absent @ Value::Null => *absent = value(&member),
                    Value::Array(list) => list.push(value(&member)),
                    first => *first = Value::Array(vec![first.take(), value(&member)]),
                }
            }
            values
        };
        let time = self.time(wire::number(bytes, event::TIMESTAMP)?);
        (self.visit)(&ListedEvent {
            time,
            cpu,
            tid: wire::number(bytes, event::PID).map(|tid| tid as u32).filter(|&tid| tid != u32::MAX),
            name: name.unwrap_or(fallback_name.as_bytes()),
            shown: if payload.number == event::BLOCKED_REASON {
                ShownIn::Stacks
            } else {
                ShownIn::of(definition.map_or(Kinds::NONE, |event| event.kinds))
            },
            fields: &all_fields,
        });
        Some(())
    }

    /// Lists compact events. Each is given the task that the bundle's last switch before it brought in.
    fn compact(&mut self, bytes: &[u8], cpu: Option<u32>) {
        let raw = |number: u32| wire::find(bytes, number).map_or(&[][..], |field| field.bytes);
        let names: Vec<&[u8]> = fields(bytes)
            .filter(|field| field.number == compact::INTERN_TABLE)
            .map(|field| field.bytes)
            .collect();
        let columns: [Vec<u64>; compact::COLUMN_LIMIT as usize] =
            std::array::from_fn(|number| packed(raw(number as u32)).collect());
        let cell = |column: u32, row: usize| columns[column as usize].get(row).copied();
        let number = |column: u32, row: usize| cell(column, row).map(|value| value as i64).into();
        let name = |column: u32, row: usize| {
            cell(column, row)
                .and_then(|index| names.get(index as usize))
                .map_or(Value::Null, |name| text_value(name))
        };
        let running = |switches_before: usize| {
            Some(cell(compact::SWITCH_NEXT_PID, switches_before.checked_sub(1)?)? as u32)
        };
        let switches: Vec<u64> = running_sum(raw(compact::SWITCH_TIMESTAMP)).collect();
        for (row, &nanos) in switches.iter().enumerate() {
            let fields = || {
                fields_of([
                    ("prev_state", number(compact::SWITCH_PREV_STATE, row)),
                    ("next_comm", name(compact::SWITCH_NEXT_COMM, row)),
                    ("next_pid", number(compact::SWITCH_NEXT_PID, row)),
                    ("next_prio", number(compact::SWITCH_NEXT_PRIO, row)),
                ])
            };
            let time = self.time(nanos);
            (self.visit)(&ListedEvent {
                time,
                cpu,
                tid: running(row),
                name: b"sched_switch",
                shown: ShownIn::Lanes,
                fields: &fields,
            });
        }
        for (row, nanos) in running_sum(raw(compact::WAKING_TIMESTAMP)).enumerate() {
            let fields = || {
                fields_of([
                    ("comm", name(compact::WAKING_COMM, row)),
                    ("pid", number(compact::WAKING_PID, row)),
                    ("prio", number(compact::WAKING_PRIO, row)),
                    ("target_cpu", number(compact::WAKING_TARGET, row)),
                ])
            };
            let time = self.time(nanos);
            let tid = running(switches.partition_point(|&switch| switch < nanos));
            (self.visit)(&ListedEvent {
                time,
                cpu,
                tid,
                name: b"sched_waking",
                shown: ShownIn::Lanes,
                fields: &fields,
            });
        }
    }

    fn etw_bundle(&mut self, bytes: &[u8]) {
        for event in fields(bytes).filter(|field| field.number == etw::EVENT).map(|field| field.bytes) {
            let Some(payload) = fields(event).find(Field::is_bytes) else { continue };
            let Some(nanos) = wire::number(event, etw::TIMESTAMP) else { continue };
            let (name, members, shown) = match payload.number {
                etw::CONTEXT_SWITCH => ("CSwitch".to_owned(), "NewThreadId OldThreadId", ShownIn::Lanes),
                etw::READY_THREAD => ("ReadyThread".to_owned(), "TThreadId", ShownIn::Lanes),
                // The fields of other events have no names, so the first is called "1", and the rest go by number too.
                other => (format!("etw#{other}"), "1", ShownIn::OnlyListed),
            };
            (self.visit)(&ListedEvent {
                time: Time::from_nanos(nanos),
                cpu: wire::number(event, etw::EVENT_CPU)
                    .or(wire::number(bytes, etw::CPU))
                    .map(|cpu| cpu as u32),
                tid: wire::number(event, etw::TID).map(|tid| tid as u32),
                name: name.as_bytes(),
                shown,
                fields: &|| numbered_fields(payload.bytes, members),
            });
        }
    }

    /// Lists a generic kernel's state change or rename.
    fn task_event(&mut self, body: &[u8], event: Field) {
        let (members, cpu, tid) = match event.number {
            packet::TASK_STATE => (
                "cpu comm tid state prio",
                wire::number(event.bytes, generic::STATE_CPU),
                wire::number(event.bytes, generic::STATE_TID),
            ),
            _ => ("tid comm", None, wire::number(event.bytes, generic::RENAME_TID)),
        };
        (self.visit)(&ListedEvent {
            time: Time::from_nanos(wire::number(body, packet::TIMESTAMP).unwrap_or(0)),
            cpu: cpu.map(|cpu| cpu as u32),
            tid: tid.map(|tid| tid as u32),
            name: if event.number == packet::TASK_STATE { b"task_state" } else { b"task_rename" },
            shown: ShownIn::Lanes,
            fields: &|| numbered_fields(event.bytes, members),
        });
    }
}
