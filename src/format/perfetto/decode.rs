//! Ftrace bundles and process trees, turned into Linux records.

use super::other_kernels;
use super::schema::{bundle, compact, event, own, packet};
use super::wire::{self, Field, fields, packed, small};
use crate::base::bytes::{text, until_nul};
use crate::event::{Kinds, ThreadState, Time, WaitReason, WakeContext};
use crate::format::linux::state::StateTable;
use crate::format::linux::{
    Comm, KernelEvent, NO_CPU, SuspendStep, Switch, Task, WakeKind, needs_switches, wake_context, wake_target,
};
use crate::format::reader::Record;

pub struct Decoder<'a> {
    pub states: &'a StateTable,
    pub clock_offset: i64,
    pub wanted: Kinds,
    /// It may have fields of our own.
    pub is_cut: bool,
}

/// A compact time column: the first is absolute, and the rest are deltas.
pub fn running_sum(column: &[u8]) -> impl Iterator<Item = u64> {
    packed(column).scan(0_u64, |sum, delta| {
        *sum = sum.wrapping_add(delta);
        Some(*sum)
    })
}

fn id(field: Option<Field>) -> i32 {
    field.map_or(-1, |field| field.value as i32)
}

fn comm(field: Option<Field>) -> Comm {
    field.map(|field| Comm::new(field.bytes)).unwrap_or_default()
}

fn context_of(flags: u64) -> WakeContext {
    if flags & own::DPC_FLAG != 0 { WakeContext::Dpc } else { wake_context(flags) }
}

impl Decoder<'_> {
    /// `None` if any of it is damaged. What could be read is kept.
    pub fn packet(&self, body: &[u8], start: Time, out: &mut Vec<Record>) -> Option<()> {
        let mut walk = fields(body);
        for field in &mut walk {
            match field.number {
                packet::FTRACE_EVENTS => self.bundle(field.bytes, out)?,
                packet::ETW_EVENTS => other_kernels::etw_bundle(field.bytes, out)?,
                packet::PROCESS_TREE => process_tree(field.bytes, start, out)?,
                _ => {}
            }
        }
        walk.finished()
    }

    fn time(&self, nanos: u64) -> Time {
        Time::from_nanos(nanos).shifted(self.clock_offset)
    }

    fn bundle(&self, bytes: &[u8], out: &mut Vec<Record>) -> Option<()> {
        let cpu = wire::number(bytes, bundle::CPU).unwrap_or(0) as u32;
        let (mut walk, mut is_sound) = (fields(bytes), true);
        for field in &mut walk {
            is_sound &= match field.number {
                bundle::EVENT => self.event(field.bytes, cpu, out).is_some(),
                bundle::COMPACT_SCHED => self.compact(field.bytes, cpu, out).is_some(),
                _ => true,
            };
        }
        walk.finished().filter(|()| is_sound)
    }

    fn event(&self, bytes: &[u8], cpu: u32, out: &mut Vec<Record>) -> Option<()> {
        let (mut time, mut running, mut flags, mut payload) = (None, -1, None, None);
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
        let own_field = |number: u32| self.is_cut.then(|| wire::number(payload.bytes, number)).flatten();
        let wake = |kind: WakeKind| {
            let [_, name, tid, _, _, target] = small(payload.bytes)?;
            let flags = flags.or_else(|| own_field(own::FLAGS));
            Some(KernelEvent::Wake {
                target: target.and_then(|target| wake_target(target.value)),
                kind,
                tid: id(tid),
                comm: comm(name),
                context: flags.map_or(WakeContext::Unrecorded, context_of),
            })
        };
        let wants_wakes = self.wanted.any_of(Kinds::WAKE_UPS);
        let kernel_event = match payload.number {
            event::SWITCH if needs_switches(self.wanted) && own_field(own::IS_RENUMBERING).is_none() => {
                let [_, prev_comm, prev, prev_priority, state, next_comm, next, next_priority] =
                    small(payload.bytes)?;
                let reason = own_field(own::WAIT_REASON).and_then(|code| WaitReason::from_code(code as u32));
                let state = state.map_or(ThreadState::Unknown, |field| self.states.decode(field.value));
                KernelEvent::Switch(Switch {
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
            event::WAKING if wants_wakes => wake(WakeKind::Waking)?,
            event::WAKEUP if wants_wakes => wake(WakeKind::Wakeup)?,
            event::WAKEUP_NEW => wake(WakeKind::New)?,
            event::NEW_TASK => {
                let [_, tid, name, clone_flags] = small(payload.bytes)?;
                KernelEvent::new_task(id(tid), comm(name), clone_flags.map_or(0, |field| field.value))
            }
            event::FORK => {
                let [_, _, _, name, child] = small(payload.bytes)?;
                KernelEvent::Fork { child: Task::with_tid(id(child)), comm: comm(name), is_thread: None }
            }
            event::RENAME => {
                let [_, tid, _, name] = small(payload.bytes)?;
                KernelEvent::Rename {
                    tid: Some(id(tid)).filter(|&tid| tid > 0).unwrap_or(running),
                    comm: comm(name),
                }
            }
            event::EXEC => small(payload.bytes)
                .map(|[_, _, tid, old]| KernelEvent::Exec { tid: id(tid), old_tid: id(old) })?,
            event::EXIT => small(payload.bytes)
                .map(|[_, name, tid]| KernelEvent::Exit { tid: id(tid), comm: comm(name) })?,
            event::SUSPEND => {
                let [_, name, _, start] = small(payload.bytes)?;
                let begins = start.is_some_and(|start| start.value != 0);
                let Some(step) = KernelEvent::suspend(name.map_or(&[], |name| name.bytes), begins) else {
                    return walk.finished();
                };
                step
            }
            event::SUSPEND_MINIMAL => KernelEvent::Suspend(SuspendStep {
                begins: wire::number(payload.bytes, 1) > Some(0),
                is_named: true,
            }),
            event::PRINT => {
                KernelEvent::marker(wire::find(payload.bytes, 2).map_or(&[], |field| field.bytes))
            }
            _ => return walk.finished(),
        };
        Record::push_linux(out, self.time(time?), cpu, Task::with_tid(running), kernel_event);
        walk.finished()
    }

    /// Parallel arrays. The outgoing task and the waker are whichever task the CPU is running.
    fn compact(&self, bytes: &[u8], cpu: u32, out: &mut Vec<Record>) -> Option<()> {
        let (mut columns, mut names) = ([&[][..]; 13], Vec::new());
        let mut walk = fields(bytes);
        for field in &mut walk {
            match field.number {
                compact::INTERN_TABLE => names.push(Comm::new(field.bytes)),
                number @ ..13 => columns[number as usize] = field.bytes,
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

        let (mut woken, mut woken_comms) = (column(compact::WAKING_PID), column(compact::WAKING_COMM));
        let (mut flags, mut states) = (column(compact::WAKING_FLAGS), column(compact::SWITCH_PREV_STATE));
        let (mut tids, mut comms) = (column(compact::SWITCH_NEXT_PID), column(compact::SWITCH_NEXT_COMM));
        let (mut priorities, mut targets) =
            (column(compact::SWITCH_NEXT_PRIO), column(compact::WAKING_TARGET));
        let own_wakers = self.is_cut.then(|| wire::find(bytes, own::WAKER)).flatten();
        let mut wakers = packed(own_wakers.map_or(&[], |column| column.bytes));
        let mut wakings = times(compact::WAKING_TIMESTAMP, self.wanted.any_of(Kinds::WAKE_UPS)).peekable();
        // The two chains are interleaved here, which is cheaper than sorting afterwards.
        for switch_time in
            times(compact::SWITCH_TIMESTAMP, needs_switches(self.wanted)).map(Some).chain([None])
        {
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
                Record::push_linux(out, self.time(time), cpu, task, wake);
            }
            let Some(time) = switch_time else { break };
            let switch = Switch {
                state: self.states.decode(states.next()?),
                next: tids.next()? as i32,
                next_comm: name(comms.next()),
                next_priority: priorities.next().map(|priority| priority as i16),
                ..Switch::BLANK
            };
            Record::push_linux(out, self.time(time), cpu, Task::UNKNOWN, KernelEvent::Switch(switch));
        }
        walk.finished()
    }
}

fn process_tree(bytes: &[u8], time: Time, out: &mut Vec<Record>) -> Option<()> {
    let mut push =
        |kernel_event: KernelEvent| Record::push_linux(out, time, NO_CPU, Task::UNKNOWN, kernel_event);
    for entry in fields(bytes) {
        match entry.number {
            1 => {
                let pid = id(wire::find(entry.bytes, 1));
                push(KernelEvent::Listed { task: Task { tid: pid, tgid: pid }, comm: Comm::default() });
                if let Some(command) = wire::find(entry.bytes, 3).map(|field| text(until_nul(field.bytes))) {
                    // Only a path is shortened: kernel threads have slashes in their names.
                    let program =
                        command.strip_prefix('/').and_then(|path| path.split(' ').next()?.rsplit('/').next());
                    push(KernelEvent::ProcessName { pid, name: program.unwrap_or(&command).into() });
                }
            }
            2 => {
                let [_, tid, name, tgid] = small(entry.bytes)?;
                push(KernelEvent::Listed { task: Task { tid: id(tid), tgid: id(tgid) }, comm: comm(name) });
            }
            _ => {}
        }
    }
    Some(())
}
