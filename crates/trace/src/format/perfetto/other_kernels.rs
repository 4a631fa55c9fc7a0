//! Decodes the scheduler events that are not ftrace's into Linux records: Windows' ETW bundles, and the task states
//! of *generic kernels*, which is Perfetto's term for any other.
//!
//! In a pattern such as `let [_, tid, name] = by_number(bytes)?`, each binding's position is its protobuf field number.

use super::schema::{etw, generic, packet};
use super::values::{comm, id};
use crate::base::wire::{self, Field, by_number, fields};
use crate::event::{ThreadState, Time, WaitReason, WakeContext};
use crate::format::etl;
use crate::format::linux::{
    Comm, KernelEvent, ListedProcess, NO_CPU, NewState, StateChange, Switch, Task, WakeKind,
};
use crate::format::reader::{Body, Decoded, Record};

fn value(field: Option<Field>) -> Option<u64> {
    field.map(|field| field.value)
}

/// Decodes a bundle's switches and wake-ups. `None` if it is damaged.
pub fn etw_bundle(bytes: &[u8], out: &mut Vec<Record>) -> Option<()> {
    let bundle_cpu = wire::number(bytes, etw::CPU);
    let mut walk = fields(bytes);
    for event in walk.by_ref().filter(|field| field.number == etw::EVENT) {
        let [_, time, switch, ready, cpu, running] = by_number(event.bytes)?;
        let kernel_event = match (switch, ready) {
            (Some(switch), _) => etw_switch(switch.bytes)?,
            (_, Some(ready)) => etw_ready(ready.bytes)?,
            _ => continue,
        };
        let cpu = value(cpu).or(bundle_cpu).map_or(NO_CPU, |cpu| cpu as u32);
        Record::push_linux(
            out,
            Time::from_nanos(value(time)?),
            cpu,
            Task::with_tid(id(running)),
            kernel_event,
        );
    }
    walk.finished()
}

/// Decodes a `CSwitch`. Its state and its wait reason are each in one of two fields: an enum, or a plain number for
/// values that the enum lacks.
fn etw_switch(bytes: &[u8]) -> Option<KernelEvent> {
    let [_, next, prev, next_priority, prev_priority, _, reason, _, state, _, _, raw_reason, _, raw_state] =
        by_number(bytes)?;
    let signed =
        |field: Option<Field>| value(field).map(|zigzag| (zigzag >> 1) as i16 ^ -((zigzag & 1) as i16));
    let reason = value(reason.or(raw_reason)).unwrap_or(0) as u8;
    let state = value(state).map(|state| state as u8).or(signed(raw_state).map(|state| state as u8));
    Some(KernelEvent::Switch(Switch {
        prev: id(prev),
        prev_priority: signed(prev_priority),
        state: state.map_or(ThreadState::Unknown, |state| etl::thread_state(state, reason)),
        next: id(next),
        next_priority: signed(next_priority),
        ..Switch::BLANK
    }))
}

/// Decodes a `ReadyThread`, which is a wake-up.
fn etw_ready(bytes: &[u8]) -> Option<KernelEvent> {
    const FROM_DPC: u64 = 1;
    let [_, tid, _, _, flags, _, raw_flags] = by_number(bytes)?;
    let is_from_dpc = value(flags.or(raw_flags)).is_some_and(|flags| flags & FROM_DPC != 0);
    let context = if is_from_dpc { WakeContext::Dpc } else { WakeContext::Thread };
    Some(KernelEvent::Wake {
        kind: WakeKind::Wakeup,
        tid: id(tid),
        comm: Comm::default(),
        context,
        target: None,
    })
}

/// Decodes a generic kernel's packet, which holds one event or a process tree. `None` if it is damaged.
pub fn generic_packet(body: &[u8], out: &mut Decoded) -> Option<()> {
    let time = Time::from_nanos(wire::number(body, packet::TIMESTAMP).unwrap_or(0));
    for field in fields(body) {
        match field.number {
            packet::TASK_STATE => task_state(field.bytes, time, &mut out.records)?,
            packet::TASK_RENAME => {
                let [_, tid, name] = by_number(field.bytes)?;
                Record::push_linux(
                    &mut out.records,
                    time,
                    NO_CPU,
                    Task::UNKNOWN,
                    KernelEvent::Rename { tid: Some(id(tid)), comm: comm(name) },
                );
            }
            packet::GENERIC_PROCESS_TREE => process_tree(field.bytes, time, out)?,
            _ => {}
        }
    }
    Some(())
}

fn task_state(bytes: &[u8], time: Time, out: &mut Vec<Record>) -> Option<()> {
    let [_, cpu, name, tid, state, priority] = by_number(bytes)?;
    let state = match value(state)? {
        generic::CREATED => NewState::Created,
        generic::RUNNING => NewState::Running,
        generic::RUNNABLE => NewState::Off(ThreadState::Runnable),
        generic::SLEEPING => NewState::Off(ThreadState::Waiting(WaitReason::SLEEP)),
        generic::UNINTERRUPTIBLE => NewState::Off(ThreadState::Waiting(WaitReason::UNINTERRUPTIBLE)),
        generic::STOPPED => NewState::Off(ThreadState::Waiting(WaitReason::STOPPED)),
        generic::DEAD | generic::DESTROYED => NewState::Off(ThreadState::Dead),
        _ => NewState::Off(ThreadState::Unknown),
    };
    let change = StateChange {
        tid: id(tid),
        comm: comm(name),
        priority: value(priority).map(|value| value as i16),
        state,
    };
    Record::push_linux(
        out,
        time,
        value(cpu).unwrap_or(0) as u32,
        Task::UNKNOWN,
        KernelEvent::ChangeState(change),
    );
    // A task must leave its CPU before the next enters at the same instant, whichever was written first.
    if let [.., earlier, latest] = &mut out[..]
        && let Body::Linux(record) = &earlier.body
        && let KernelEvent::ChangeState(entering @ StateChange { state: NewState::Running, .. }) =
            record.event
        && matches!(state, NewState::Off(_))
        && (earlier.time == time && entering.tid != change.tid)
    {
        std::mem::swap(earlier, latest);
    }
    Some(())
}

fn process_tree(bytes: &[u8], time: Time, out: &mut Decoded) -> Option<()> {
    for entry in fields(bytes) {
        // A process has its pid and its parent's here, and a thread its tid and its pid.
        let [_, first, second, name] = by_number(entry.bytes)?;
        let kernel_event = match (entry.number, name) {
            (generic::PROCESS, Some(name)) => {
                let name = out.payloads.add(name.bytes);
                KernelEvent::ListedProcess(ListedProcess {
                    pid: id(first),
                    parent: id(second),
                    name,
                    command_line: name,
                })
            }
            (generic::THREAD, _) => {
                KernelEvent::Listed { task: Task { tid: id(first), tgid: id(second) }, comm: comm(name) }
            }
            _ => continue,
        };
        Record::push_linux(&mut out.records, time, NO_CPU, Task::UNKNOWN, kernel_event);
    }
    Some(())
}
