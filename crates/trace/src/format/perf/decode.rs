//! Samples and the kernel's own task and switch records, turned into Linux records.

use super::attr::Stamp;
use super::record::{self, RawRecord};
use super::{Perf, SwitchSource, purpose};
use crate::base::bytes::{u32_at, until_nul};
use crate::base::prefetch;
use crate::event::{Kinds, Sides, ThreadState, Time, WaitReason};
use crate::format::linux::{Comm, KernelEvent, ListedProcess, Switch, Task};
use crate::format::payloads::Payload;
use crate::format::reader::{Decoded, Record};
use crate::format::step::Step;

/// The `detail` of a chunk that is read only for the times of its samples.
pub const PROFILER_TICKS: u32 = 1;

pub fn profiler_ticks(perf: &Perf, bytes: &[u8], out: &mut Decoded) {
    let samples = record::all_in(bytes).filter(|raw| raw.kind == record::SAMPLE);
    for stamp in
        samples.filter_map(|raw| perf.header.attrs.stamp(&raw)).filter(|stamp| purpose::is_timer(stamp.attr))
    {
        Record::push_step(&mut out.records, stamp.time(), stamp.cpu(), Task::UNKNOWN, Step::ProfilerTick);
    }
}

pub fn decode(perf: &Perf, bytes: &[u8], start: u64, wanted: Kinds, out: &mut Decoded) {
    let mut rest = bytes;
    while let Some(raw) = RawRecord::parse(rest) {
        prefetch::after(rest, record::USUAL_BYTES);
        let is_sound = match perf.header.attrs.stamp(&raw) {
            Some(stamp) if raw.kind == record::SAMPLE => sample(perf, &raw, stamp, wanted, out).is_some(),
            Some(stamp) => side_band(perf, raw, stamp, out).is_some(),
            None => true,
        };
        if !is_sound {
            out.problems.damaged("the record", start + (bytes.len() - rest.len()) as u64);
        }
        rest = rest.get(raw.extent() as usize..).unwrap_or_default();
    }
}

impl Perf {
    #[inline]
    pub(super) fn on_host(&self, task: Task, time: Time) -> Task {
        self.namespace.as_ref().map_or(task, |namespace| namespace.on_host(task, time))
    }
}

#[inline(always)]
fn sample(perf: &Perf, raw: &RawRecord, stamp: Stamp, wanted: Kinds, out: &mut Decoded) -> Option<()> {
    let is_used = |id: u64| {
        perf.tracepoints.kinds(id).any_of(wanted)
            && (perf.switches == SwitchSource::Tracepoint || !perf.tracepoints.is_switch(id))
    };
    if !stamp.attr.tracepoint.is_some_and(is_used) {
        return Some(());
    }
    tracepoint(perf, stamp.attr.payload(raw)?, stamp, wanted, out)
}

/// Inlined into the walk over the records, it would build each one on the stack and then copy it.
#[inline(never)]
fn tracepoint(perf: &Perf, payload: &[u8], stamp: Stamp, wanted: Kinds, out: &mut Decoded) -> Option<()> {
    let stamped = perf.on_host(stamp.task(), stamp.time());
    perf.tracepoints
        .decode(
            payload,
            wanted,
            &mut out.payloads,
            #[inline(always)]
            |running, mut event| {
                // The payload's tid stands: the sample's is -1 for a dying thread.
                let mut task = if stamped.tid == running { stamped } else { Task::with_tid(running) };
                // The recorder knows only its own namespace's ids.
                if perf.namespace.is_some() && stamp.attr.is_own_tracepoint() {
                    task = stamped;
                    if let KernelEvent::ListedProcess(process) = &mut event {
                        process.pid = stamped.tgid;
                    }
                }
                Record::push_linux(&mut out.records, stamp.time(), stamp.cpu(), task, event);
            },
        )
        .map(drop)
}

#[inline(never)]
fn side_band(perf: &Perf, raw: RawRecord, stamp: Stamp, out: &mut Decoded) -> Option<()> {
    let time = stamp.time();
    let running = perf.on_host(stamp.task(), stamp.time());
    let id = |index: usize| u32_at(raw.body(), 4 * index).map(|id| id as i32);
    let task_at = |tgid: usize, tid: usize| Some(perf.on_host(Task { tgid: id(tgid)?, tid: id(tid)? }, time));
    let mut push =
        |task: Task, event: KernelEvent| Record::push_linux(&mut out.records, time, stamp.cpu(), task, event);
    let is_out_or_exec = raw.misc & record::MISC_OUT_OR_EXEC != 0;
    let state = match stamp.task().tid {
        -1 => ThreadState::Dead,
        _ if raw.misc & record::MISC_PREEMPTED != 0 => ThreadState::Runnable,
        _ => ThreadState::Waiting(WaitReason::BLOCKED),
    };
    let enters = |tid: i32| KernelEvent::Switch(Switch { next: tid, sides: Sides::In, ..Switch::BLANK });
    match (raw.kind, perf.switches) {
        // The IN record that follows says nothing more.
        (record::SWITCH_CPU_WIDE, SwitchSource::CpuWide) if is_out_or_exec => {
            push(
                running,
                KernelEvent::Switch(Switch { prev: running.tid, state, next: id(1)?, ..Switch::BLANK }),
            );
        }
        (record::SWITCH, SwitchSource::PerTask) if is_out_or_exec => {
            let sides = if raw.misc & record::MISC_FOUND != 0 { Sides::Implied } else { Sides::Out };
            push(running, KernelEvent::Switch(Switch { prev: running.tid, state, sides, ..Switch::BLANK }));
        }
        (record::SWITCH, SwitchSource::PerTask) => push(running, enters(running.tid)),
        (record::COMM, _) => {
            let task = task_at(0, 1)?;
            let name = until_nul(raw.body().get(8..)?);
            if time == Time::MIN {
                push(Task::UNKNOWN, KernelEvent::Listed { task, comm: Comm::new(name) });
                // perf calls its child this until the exec, which a recording of some CPUs can miss.
                if task.tid == task.tgid && name != b"perf-exec" {
                    let process =
                        ListedProcess { pid: task.tgid, name: out.payloads.add(name), ..Default::default() };
                    push(Task::UNKNOWN, KernelEvent::ListedProcess(process));
                }
                return Some(());
            }
            if is_out_or_exec && Some(time) == perf.launch {
                push(task, enters(task.tid));
            }
            push(running, KernelEvent::Rename { tid: Some(task.tid), comm: Comm::new(name) });
            if is_out_or_exec {
                push(
                    task,
                    KernelEvent::Exec { tid: task.tid, old_tid: task.tid, program: Payload::default() },
                );
            }
        }
        (record::FORK, _) => {
            let child = task_at(0, 2)?;
            let parent = task_at(1, 3)?;
            match time {
                Time::MIN => {
                    push(Task::UNKNOWN, KernelEvent::Listed { task: child, comm: Comm::default() });
                    if child.tid == child.tgid {
                        let process =
                            ListedProcess { pid: child.tgid, parent: parent.tgid, ..Default::default() };
                        push(Task::UNKNOWN, KernelEvent::ListedProcess(process));
                    }
                }
                _ => push(parent, KernelEvent::Fork { child, comm: Comm::default(), is_thread: None }),
            }
        }
        (record::EXIT, SwitchSource::PerTask)
            if raw.misc & record::MISC_ESCAPED != 0 || perf.false_exits.binary_search(&time).is_ok() =>
        {
            let task = task_at(0, 2)?;
            push(
                task,
                KernelEvent::Switch(Switch { prev: task.tid, sides: Sides::Implied, ..Switch::BLANK }),
            );
        }
        // Tracepoints give the exits themselves, and so the same ones as the text that `perf script` prints.
        (record::EXIT, switches) if time > Time::MIN && switches != SwitchSource::Tracepoint => {
            let task = task_at(0, 2)?;
            push(task, KernelEvent::Exit { tid: task.tid, comm: Comm::default() });
            if switches == SwitchSource::PerTask {
                push(
                    task,
                    KernelEvent::Switch(Switch {
                        prev: task.tid,
                        state: ThreadState::Dead,
                        sides: Sides::Implied,
                        ..Switch::BLANK
                    }),
                );
            }
        }
        _ => {}
    }
    Some(())
}
