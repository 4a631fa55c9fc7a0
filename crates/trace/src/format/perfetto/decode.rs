//! Decodes the packets with ftrace bundles and process trees into Linux records.
//!
//! In a pattern such as `let [_, name, tid] = by_number(bytes)?`, each binding's position is its protobuf field number.
//!
//! A *bundle* is a packet with a batch of one CPU's kernel events, where switches and wake-ups can be *compact*: stored
//! as columns. A *generation* numbers one set of interned kernel symbols, since a writer reuses their ids after
//! clearing its state.

use super::ftrace_names::FtraceNames;
use super::other_kernels;
use super::schema::{bundle, compact, event, own, packet, tree};
use super::values::{comm, id, running_sum};
use crate::base::bytes::until_nul;
use crate::base::wire::{self, Field, by_number, fields, packed};
use crate::event::{Kinds, ThreadState, Time, WaitReason, WakeContext};
use crate::format::linux::events::{self, Decoding, FieldSpec, Value, Values};
use crate::format::linux::state::StateTable;
use crate::format::linux::{
    Comm, KernelEvent, ListedProcess, NO_CPU, Switch, Task, WakeKind, wake_context, wake_target,
};
use crate::format::payloads::Payloads;
use crate::format::reader::{Decoded, Record};

pub struct PacketDecoder<'a> {
    pub states: &'a StateTable,
    /// Nanoseconds to add to an ftrace time to get the boot clock's.
    pub clock_offset: i64,
    pub wanted: Kinds,
    /// runlane wrote the file, so its events may have the extra fields of `schema::own`.
    pub is_cut: bool,
    pub ftrace_names: &'a FtraceNames,
    /// Which generation of interned kernel symbols the packet refers to.
    pub generation: u32,
}

/// Whether an export of another time range can skip a packet: it has only compact events, which matter only at their
/// own time, and nothing that other packets could need.
pub fn is_skippable(body: &[u8]) -> bool {
    let is_only_compact = |bundle: &[u8]| {
        fields(bundle).filter(Field::is_bytes).all(|field| field.number == bundle::COMPACT_SCHED)
    };
    fields(body)
        .filter(Field::is_bytes)
        .all(|field| field.number == packet::FTRACE_EVENTS && is_only_compact(field.bytes))
}

/// A wake-up's context from its `common_flags`, including the flag that runlane adds for a Windows DPC.
fn context_of(flags: u64) -> WakeContext {
    if flags & own::DPC_FLAG != 0 { WakeContext::Dpc } else { wake_context(flags) }
}

impl PacketDecoder<'_> {
    /// Decodes one packet. `start` is the time to give a process tree's entries. `None` if any of the packet is
    /// damaged, though what could be read is kept.
    pub fn packet(&self, body: &[u8], start: Time, out: &mut Decoded) -> Option<()> {
        let mut walk = fields(body);
        for field in &mut walk {
            match field.number {
                packet::FTRACE_EVENTS => self.bundle(field.bytes, out)?,
                packet::ETW_EVENTS => other_kernels::etw_bundle(field.bytes, &mut out.records)?,
                packet::PROCESS_TREE => process_tree(field.bytes, start, out)?,
                _ => {}
            }
        }
        walk.finished()
    }

    fn time(&self, nanos: u64) -> Time {
        Time::from_nanos(nanos).shifted(self.clock_offset)
    }

    fn bundle(&self, bytes: &[u8], out: &mut Decoded) -> Option<()> {
        let cpu = wire::number(bytes, bundle::CPU).unwrap_or(0) as u32;
        let mut walk = fields(bytes);
        let mut is_intact = true;
        for field in &mut walk {
            is_intact &= match field.number {
                bundle::EVENT => self.event(field.bytes, cpu, out).is_some(),
                bundle::COMPACT_SCHED => self.compact(field.bytes, cpu, out).is_some(),
                _ => true,
            };
        }
        if is_intact { walk.finished() } else { None }
    }

    /// Decodes one `FtraceEvent`, if it is of a wanted kind. `None` if it is damaged.
    fn event(&self, bytes: &[u8], cpu: u32, out: &mut Decoded) -> Option<()> {
        let mut time = None;
        let mut running = Task::UNKNOWN.tid;
        let mut flags = None;
        let mut payload = None;
        let mut walk = fields(bytes);
        for field in &mut walk {
            match field.number {
                event::TIMESTAMP => time = Some(field.value),
                event::PID => running = field.value as i32,
                event::COMMON_FLAGS => flags = Some(field.value),
                _ => payload = Some(field),
            }
        }
        let Some(payload) = payload else { return walk.finished() };
        // An event that Perfetto has no fixed number for is recognised by its name, and so are its fields.
        let is_by_name = payload.number == event::GENERIC || payload.number >= event::FIRST_DESCRIBED;
        let definition = if is_by_name {
            self.ftrace_names.name(payload).and_then(events::activity_named)
        } else {
            events::numbered_by_perfetto(payload.number)
        };
        let Some(definition) = definition else { return walk.finished() };
        out.seen |= definition.kinds;
        if !self.wanted.intersects(definition.kinds) {
            return walk.finished();
        }
        let event = match &definition.decoding {
            // runlane made up this switch for Perfetto's sake, to hand a run over to the tid that an exec gave.
            Decoding::Switch if self.own_field(payload, own::IS_RENUMBERING).is_some() => None,
            Decoding::Switch => Some(KernelEvent::Switch(self.switch(payload)?)),
            &Decoding::Wake(kind) => Some(self.wake(kind, payload, flags)?),
            Decoding::Fields(fields) if is_by_name => {
                (fields.build)(&self.values_by_name(fields.specs, payload)?, &mut out.payloads)
            }
            Decoding::Fields(fields) => {
                let mut values = values(fields.specs, payload.bytes)?.of_event(definition.name.as_bytes());
                // Perfetto gives a work item's function, which is the first value, as the id of an interned name.
                if payload.number == events::work::START.perfetto_field
                    && let Some(name) = self.ftrace_names.function(self.generation, values.0[0].or_zero())
                {
                    values.0[0] = Value::Text(name.as_bytes());
                }
                (fields.build)(&values, &mut out.payloads)
            }
        };
        if let Some(event) = event {
            Record::push_linux(&mut out.records, self.time(time?), cpu, Task::with_tid(running), event);
        }
        walk.finished()
    }

    /// Extracts the fields in `specs` from an event whose fields are matched by name.
    fn values_by_name<'a>(&'a self, specs: &[FieldSpec], payload: Field<'a>) -> Option<Values<'a>> {
        let mut values = Values::default().of_event(self.ftrace_names.name(payload)?);
        for member in self.ftrace_names.members(payload) {
            if let Some(index) = specs.iter().position(|spec| Some(spec.name.as_bytes()) == member.name) {
                values.0[index] = if specs[index].is_text {
                    Value::Text(member.field.bytes)
                } else {
                    Value::Number(member.field.value)
                };
            }
        }
        Some(values)
    }

    /// One of the extra fields that runlane writes. Other traces are not searched for them.
    fn own_field(&self, payload: Field, number: u32) -> Option<u64> {
        if self.is_cut { wire::number(payload.bytes, number) } else { None }
    }

    fn switch(&self, payload: Field) -> Option<Switch> {
        let [_, prev_comm, prev, prev_priority, state, next_comm, next, next_priority] =
            by_number(payload.bytes)?;
        let reason =
            self.own_field(payload, own::WAIT_REASON).and_then(|code| WaitReason::from_code(code as u32));
        let state = state.map_or(ThreadState::Unknown, |field| self.states.decode(field.value));
        Some(Switch {
            prev: id(prev),
            prev_comm: comm(prev_comm),
            prev_priority: prev_priority.map(|field| field.value as i16),
            state: reason.map_or(state, ThreadState::Waiting),
            next: id(next),
            next_comm: comm(next_comm),
            next_priority: next_priority.map(|field| field.value as i16),
            ..Switch::BLANK
        })
    }

    fn wake(&self, kind: WakeKind, payload: Field, flags: Option<u64>) -> Option<KernelEvent> {
        let [_, name, tid, _, _, target] = by_number(payload.bytes)?;
        let flags = flags.or_else(|| self.own_field(payload, own::FLAGS));
        Some(KernelEvent::Wake {
            target: target.and_then(|target| wake_target(target.value)),
            kind,
            tid: id(tid),
            comm: comm(name),
            context: flags.map_or(WakeContext::Unrecorded, context_of),
        })
    }

    /// Decodes a bundle's compact switches and wake-ups, which are stored as columns. They do not name the outgoing
    /// task or the waker, which is whichever task the CPU is running.
    fn compact(&self, bytes: &[u8], cpu: u32, out: &mut Decoded) -> Option<()> {
        let mut columns = [&[][..]; compact::COLUMN_LIMIT as usize];
        let mut names = Vec::new();
        let mut walk = fields(bytes);
        for field in &mut walk {
            match field.number {
                compact::INTERN_TABLE => names.push(Comm::new(field.bytes)),
                number @ ..compact::COLUMN_LIMIT => columns[number as usize] = field.bytes,
                _ => {}
            }
        }
        let column = |number: u32| packed(columns[number as usize]);
        let times = |number: u32, is_wanted: bool| {
            running_sum(if is_wanted { columns[number as usize] } else { &[] })
        };
        let name = |index: Option<u64>| {
            index.and_then(|index| names.get(index as usize).copied()).unwrap_or_default()
        };

        let mut woken = column(compact::WAKING_PID);
        let mut woken_comms = column(compact::WAKING_COMM);
        let mut flags = column(compact::WAKING_FLAGS);
        let mut states = column(compact::SWITCH_PREV_STATE);
        let mut tids = column(compact::SWITCH_NEXT_PID);
        let mut comms = column(compact::SWITCH_NEXT_COMM);
        let mut priorities = column(compact::SWITCH_NEXT_PRIO);
        let mut targets = column(compact::WAKING_TARGET);
        let waker_column = if self.is_cut { wire::find(bytes, own::WAKER) } else { None };
        let mut wakers = packed(waker_column.map_or(&[], |column| column.bytes));
        let mut wakings =
            times(compact::WAKING_TIMESTAMP, self.wanted.intersects(Kinds::WAKE_UPS)).peekable();
        let switch_times = times(compact::SWITCH_TIMESTAMP, self.wanted.intersects(Kinds::OF_TASKS));
        // Switches and wake-ups are interleaved here, which is cheaper than sorting afterwards. The final `None`
        // takes the wake-ups after the last switch.
        for switch_time in switch_times.map(Some).chain([None]) {
            while let Some(time) = wakings.next_if(|&time| switch_time.is_none_or(|switch| time <= switch)) {
                let context = flags.next().map_or(WakeContext::Unrecorded, context_of);
                let wake = KernelEvent::Wake {
                    kind: WakeKind::Waking,
                    tid: woken.next()? as i32,
                    comm: name(woken_comms.next()),
                    context,
                    target: targets.next().and_then(wake_target),
                };
                let task =
                    wakers.next().map_or(Task::UNKNOWN, |tid| Task { tid: tid as i32, ..Task::UNKNOWN });
                Record::push_linux(&mut out.records, self.time(time), cpu, task, wake);
            }
            let Some(time) = switch_time else { break };
            let switch = Switch {
                state: self.states.decode(states.next()?),
                next: tids.next()? as i32,
                next_comm: name(comms.next()),
                next_priority: priorities.next().map(|priority| priority as i16),
                ..Switch::BLANK
            };
            Record::push_linux(
                &mut out.records,
                self.time(time),
                cpu,
                Task::UNKNOWN,
                KernelEvent::Switch(switch),
            );
        }
        walk.finished()
    }
}

/// Extracts the fields in `specs` from an event whose fields are matched by number.
fn values<'a>(specs: &[FieldSpec], message: &'a [u8]) -> Option<Values<'a>> {
    let mut values = Values::default();
    let mut walk = fields(message);
    for field in &mut walk {
        // Of a repeated field, such as a system call's arguments, the first value is taken.
        if let Some(index) = specs.iter().position(|spec| spec.perfetto_field == field.number)
            && matches!(values.0[index], Value::Absent)
        {
            values.0[index] =
                if specs[index].is_text { Value::Text(field.bytes) } else { Value::Number(field.value) };
        }
    }
    walk.finished().map(|()| values)
}

fn process_tree(bytes: &[u8], time: Time, out: &mut Decoded) -> Option<()> {
    let mut push =
        |event: KernelEvent| Record::push_linux(&mut out.records, time, NO_CPU, Task::UNKNOWN, event);
    for entry in fields(bytes) {
        match entry.number {
            tree::PROCESS => {
                let process = listed_process(entry.bytes, &mut out.payloads);
                push(KernelEvent::Listed {
                    task: Task { tid: process.pid, tgid: process.pid },
                    comm: Comm::default(),
                });
                push(KernelEvent::ListedProcess(process));
            }
            tree::THREAD => {
                let [_, tid, name, tgid] = by_number(entry.bytes)?;
                push(KernelEvent::Listed { task: Task { tid: id(tid), tgid: id(tgid) }, comm: comm(name) });
            }
            _ => {}
        }
    }
    Some(())
}

/// Reads a process tree's entry for a process, which is named after the first word of its command line.
fn listed_process(entry: &[u8], payloads: &mut Payloads) -> ListedProcess {
    let words = fields(entry).filter(|field| field.number == tree::COMMAND_WORD);
    let words: Vec<&[u8]> = words.map(|field| until_nul(field.bytes)).collect();
    let mut name = words.first().copied().unwrap_or_default();
    // Only a path is shortened: kernel threads have slashes in their names.
    if name.starts_with(b"/") {
        let path = name.split(|&byte| byte == b' ').next().unwrap_or(name);
        name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    }
    ListedProcess {
        pid: id(wire::find(entry, tree::PID)),
        parent: id(wire::find(entry, tree::PARENT)),
        name: payloads.add(name),
        command_line: payloads.add(&words.join(&b' ')),
    }
}
