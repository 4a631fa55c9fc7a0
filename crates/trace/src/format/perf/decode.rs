//! Decodes a chunk into Linux records: tracepoint samples, and the kernel's *side-band* records, which describe tasks
//! and switches and are not samples.
//!
//! A *chunk* is a piece of the file that decodes on its own. A record's *stamp* gives its event, task, time and CPU.

use rustc_hash::FxHashMap;

use super::attr::RecordStamp;
use super::file::{PerfFile, SwitchSource};
use super::purpose;
use super::record::{self, RawRecord};
use crate::base::bytes::{u32_at, until_nul};
use crate::event::{Kinds, Sides, ThreadState, Time, WaitReason};
use crate::format::linux::{Comm, KernelEvent, LinuxRecord, ListedProcess, Switch, Task};
use crate::format::payloads::Payload;
use crate::format::reader::{Body, Decoded, Record};
use crate::format::step::ActivityStep;

/// The value of `Chunk::detail`, a number for the reader's own use, that has the chunk decoded by [`facts_of_samples`].
pub const FACTS_OF_SAMPLES: u32 = 1;
/// From this value on, `Chunk::detail` numbers the pieces of a sketch of the index, which are indexed as they are decoded.
pub const FIRST_UNSCANNED: u32 = 2;

/// Yields what samples tell beside their stacks: their threads' cgroups, and a `ProfilerTick` for each that a profiler's
/// timer took. The ticks show which of the recorded interrupts the profiler itself caused.
pub fn facts_of_samples(perf: &PerfFile, bytes: &[u8], wanted: Kinds, out: &mut Decoded) {
    let mut cgroup_by_pid: FxHashMap<i32, u64> = FxHashMap::default();
    for raw in record::all_in(bytes) {
        let Some(stamp) = perf.header.attrs.sample_stamp(&raw) else { continue };
        let mut push = |task: Task, step: ActivityStep| {
            Record::push_step(&mut out.records, stamp.time(), stamp.cpu(), task, step)
        };
        if wanted.intersects(Kinds::INTERRUPTS) && purpose::is_timer(stamp.attr) {
            push(Task::UNKNOWN, ActivityStep::ProfilerTick);
        }
        if wanted.intersects(Kinds::CALLS)
            && stamp.task().tid > 0
            && let Some(id) = stamp.attr.cgroup(&raw)
            && cgroup_by_pid.insert(stamp.task().tgid, id) != Some(id)
            && let Some(path) = perf.cgroups.get(&id)
        {
            push(perf.on_host(stamp.task(), stamp.time()), ActivityStep::Membership(out.payloads.add(path)));
        }
    }
}

/// Decodes the records in `bytes`. `start` is their offset in the file, for reporting damage.
pub fn decode(perf: &PerfFile, bytes: &[u8], start: u64, wanted: Kinds, out: &mut Decoded) {
    let mut rest = bytes;
    while let Some(raw) = RawRecord::parse(rest) {
        let is_intact = match perf.header.attrs.stamp(&raw) {
            Some(stamp) if raw.kind == record::SAMPLE => sample(perf, &raw, stamp, wanted, out).is_some(),
            Some(stamp) => side_band(perf, raw, stamp, out).is_some(),
            None => true,
        };
        if !is_intact {
            out.problems.damaged("the record", start + (bytes.len() - rest.len()) as u64);
        }
        rest = rest.get(raw.extent() as usize..).unwrap_or_default();
    }
}

/// Decodes a sample, if it is of a wanted tracepoint. `None` if it is damaged.
#[inline(always)]
pub fn sample(
    perf: &PerfFile,
    raw: &RawRecord,
    stamp: RecordStamp,
    wanted: Kinds,
    out: &mut Decoded,
) -> Option<()> {
    let is_used = |id: u64| {
        perf.tracepoints.kinds(id).intersects(wanted)
            && (perf.switches == SwitchSource::Tracepoint || !perf.tracepoints.is_switch(id))
    };
    if !stamp.attr.tracepoint.is_some_and(is_used) {
        return Some(());
    }
    let first_new = out.records.len();
    tracepoint(perf, stamp.attr.payload(raw)?, stamp, wanted, out)?;
    if perf.namespace.is_some() && stamp.attr.is_own_tracepoint() {
        out.records[first_new..].iter_mut().for_each(|record| translate_own_ids(perf, stamp, record));
    }
    Some(())
}

/// Decodes a sample's payload. If this were inlined into the loop over the records, each record would be built on the
/// stack and then copied.
#[inline(never)]
fn tracepoint(
    perf: &PerfFile,
    payload: &[u8],
    stamp: RecordStamp,
    wanted: Kinds,
    out: &mut Decoded,
) -> Option<()> {
    let stamped = perf.on_host(stamp.task(), stamp.time());
    perf.tracepoints
        .decode(
            payload,
            wanted,
            &mut out.payloads,
            #[inline(always)]
            |running, event| {
                // The payload's tid wins, since the sample's is -1 for a dying thread.
                let task = if stamped.tid == running { stamped } else { Task::with_tid(running) };
                Record::push_linux(&mut out.records, stamp.time(), stamp.cpu(), task, event);
            },
        )
        .map(drop)
}

/// Replaces a container's ids with the host's, in a record that runlane's recorder wrote. It knows only its own
/// namespace's ids, so unlike the kernel's its payloads lack the host's.
#[cold]
fn translate_own_ids(perf: &PerfFile, stamp: RecordStamp, record: &mut Record) {
    let Body::Linux(LinuxRecord { task, event, .. }) = &mut record.body else { return };
    *task = perf.on_host(stamp.task(), stamp.time());
    // An id that is unknown on the host becomes 0, which means none.
    let on_host = |id: u32| perf.on_host(Task::with_tid(id as i32), stamp.time()).tid.max(0) as u32;
    match event {
        KernelEvent::ListedProcess(process) => process.pid = task.tgid,
        KernelEvent::Step(ActivityStep::SeenCall { numbers, .. }) => {
            numbers.holder_pid = on_host(numbers.holder_pid);
            numbers.holder_tid = on_host(numbers.holder_tid);
        }
        _ => {}
    }
}

/// Decodes a kernel record other than a sample. `None` if it is too short.
#[inline(never)]
fn side_band(perf: &PerfFile, raw: RawRecord, stamp: RecordStamp, out: &mut Decoded) -> Option<()> {
    let time = stamp.time();
    let running = perf.on_host(stamp.task(), stamp.time());
    // These records start with 32-bit ids. COMM has pid and tid, FORK and EXIT have pid, parent's pid, tid and
    // parent's tid, and SWITCH_CPU_WIDE has the other task's pid and tid.
    let id = |index: usize| u32_at(raw.body(), 4 * index).map(|id| id as i32);
    let task_at = |tgid_index: usize, tid_index: usize| {
        Some(perf.on_host(Task { tgid: id(tgid_index)?, tid: id(tid_index)? }, time))
    };
    let mut push =
        |task: Task, event: KernelEvent| Record::push_linux(&mut out.records, time, stamp.cpu(), task, event);
    let is_out_or_exec = raw.misc & record::MISC_OUT_OR_EXEC != 0;
    // If the record is a switch out, the state in which its task leaves. A dying task is stamped with tid -1.
    let state = match stamp.task().tid {
        -1 => ThreadState::Dead,
        _ if raw.misc & record::MISC_PREEMPTED != 0 => ThreadState::Runnable,
        _ => ThreadState::Waiting(WaitReason::BLOCKED),
    };
    let enters = |tid: i32| KernelEvent::Switch(Switch { next: tid, sides: Sides::In, ..Switch::BLANK });
    match (raw.kind, perf.switches) {
        // Only the OUT record is used. It names both tasks, so the IN record that follows says nothing more.
        (record::SWITCH_CPU_WIDE, SwitchSource::CpuWide) if is_out_or_exec => {
            let next = id(1)?;
            push(running, KernelEvent::Switch(Switch { prev: running.tid, state, next, ..Switch::BLANK }));
        }
        (record::SWITCH, SwitchSource::PerTask) if is_out_or_exec => {
            // `MISC_FOUND` marks a switch that runlane's recorder made up, to give the state it found a thread in.
            let sides = if raw.misc & record::MISC_FOUND != 0 { Sides::Implied } else { Sides::Out };
            push(running, KernelEvent::Switch(Switch { prev: running.tid, state, sides, ..Switch::BLANK }));
        }
        (record::SWITCH, SwitchSource::PerTask) => push(running, enters(running.tid)),
        (record::COMM, _) => {
            let task = task_at(0, 1)?;
            let name = until_nul(raw.body().get(8..)?);
            // A record without a time is perf's listing of a task that was there before it started.
            if time == Time::MIN {
                push(Task::UNKNOWN, KernelEvent::Listed { task, comm: Comm::new(name) });
                // perf's child is called `perf-exec` until its exec, which a recording of only some CPUs can miss.
                if task.tid == task.tgid && name != b"perf-exec" {
                    let process =
                        ListedProcess { pid: task.tgid, name: out.payloads.add(name), ..Default::default() };
                    push(Task::UNKNOWN, KernelEvent::ListedProcess(process));
                }
                return Some(());
            }
            // The launched command is running at its exec, though no switch says so, so one is made up.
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
            if time == Time::MIN {
                push(Task::UNKNOWN, KernelEvent::Listed { task: child, comm: Comm::default() });
                if child.tid == child.tgid {
                    let process =
                        ListedProcess { pid: child.tgid, parent: parent.tgid, ..Default::default() };
                    push(Task::UNKNOWN, KernelEvent::ListedProcess(process));
                }
            } else {
                push(parent, KernelEvent::Fork { child, comm: Comm::default(), is_thread: None });
            }
        }
        // After these EXIT records the task lives on, and only its recording ends.
        (record::EXIT, SwitchSource::PerTask)
            if raw.misc & record::MISC_ESCAPED != 0 || perf.false_exits.binary_search(&time).is_ok() =>
        {
            let task = task_at(0, 2)?;
            push(
                task,
                KernelEvent::Switch(Switch { prev: task.tid, sides: Sides::Implied, ..Switch::BLANK }),
            );
        }
        // With `sched_switch`, exits come from the tracepoints, so that they match what `perf script` prints.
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
