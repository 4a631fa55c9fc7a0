//! Turns Linux records, in time order, into events. This is where tasks get their names, processes and exits.
//!
//! This file dispatches each record. From the bottom up:
//!
//! - `tasks`, `markers` and `suspend` keep what is known of tasks, open atrace ranges and the machine's sleep.
//! - `translator` holds all that state.
//! - `lives` handles forks, exits and names, and `exec` the exchange of tids in an exec.
//! - `scheduling` handles switches and wake-ups, and `states` makes those from other kernels' state changes.

mod exec;
mod lives;
mod markers;
mod scheduling;
mod states;
mod suspend;
mod tasks;
mod translator;

use self::tasks::tid;
pub use self::translator::Translator;
use self::translator::UNKNOWN_CPU;
use super::record::{Comm, KernelEvent, LinuxRecord, StateChange, Task, WakeKind};
use crate::base::limits;
use crate::event::{Emit, Event, Sighting, Tid, Time, WakeContext, WakeUp};
use crate::format::payloads::Payloads;

impl Translator {
    /// Updates the state for an event that needs no translation. After a loss, what a CPU runs is unknown.
    pub fn observe(&mut self, event: &Event) {
        if let Event::Loss(loss) = event {
            match loss.cpu {
                Some(cpu) => {
                    if let Some(state) = self.cpus.get_mut(cpu as usize) {
                        *state = UNKNOWN_CPU;
                    }
                }
                None => self.cpus.fill(UNKNOWN_CPU),
            }
        }
        if let Event::TidSwap(swap) = event {
            self.exchange_tids(swap.leader.0 as i32, swap.caller.0 as i32);
        }
    }

    /// Emits the events that follow from one record.
    #[inline]
    pub fn translate(&mut self, time: Time, record: &LinuxRecord, payloads: &Payloads, out: &mut impl Emit) {
        let cpu = Some(record.cpu).filter(|&cpu| (cpu as usize) < limits::CPUS);
        if self.sleep_detector.is_within_step() {
            self.sleep_detector.observe(time, out);
        }
        match record.event {
            KernelEvent::Switch(ref switch) => self.switch(time, cpu, record.task, switch, out),
            KernelEvent::Wake { kind, tid: woken, comm, context, target } => {
                self.has_waking |= kind == WakeKind::Waking;
                // In a trace with `sched_waking`, `sched_wakeup` reports the same wake-up again.
                let is_duplicate = kind == WakeKind::Wakeup && self.has_waking;
                if woken > 0 && !is_duplicate {
                    let names_running = record.task.tid >= 0;
                    let running = if names_running { record.task.tid } else { self.current(cpu) };
                    // A new task is always woken by the thread that forked it, even if the trace has no context
                    // flags.
                    let context = if kind == WakeKind::New { WakeContext::Thread } else { context };
                    let wake_up = WakeUp {
                        time,
                        cpu,
                        tid: Tid(woken as u32),
                        running: tid(running),
                        context,
                        target,
                        names_running,
                    };
                    self.wake(wake_up, kind, comm, out);
                }
            }
            // `translate_rare` has no wildcard arm, so the compiler points there when an event is added.
            _ => self.translate_rare(time, cpu, record, payloads, out),
        }
    }

    #[inline(never)]
    #[deny(clippy::wildcard_enum_match_arm)]
    fn translate_rare(
        &mut self,
        time: Time,
        cpu: Option<u32>,
        record: &LinuxRecord,
        payloads: &Payloads,
        out: &mut impl Emit,
    ) {
        let running = record.task.tid;
        if running > 0 && !matches!(record.event, KernelEvent::Sampled(_)) {
            let is_dying = false;
            self.detect_swap(time, cpu, running, is_dying, out);
            self.tasks.learn_pid(time, record.task, out);
        }
        match record.event {
            // Events about an unknown task are dropped, and so are most about the idle task.
            KernelEvent::Fork { child: Task { tid: ..=0, .. }, .. }
            | KernelEvent::Exit { tid: ..=0, .. }
            | KernelEvent::Exec { tid: ..=0, .. }
            | KernelEvent::Listed { task: Task { tid: ..=0, .. }, .. }
            | KernelEvent::ChangeState(StateChange { tid: ..0, .. }) => {}
            KernelEvent::Fork { child, comm, is_thread } => {
                self.fork(time, running, child, comm, is_thread, out)
            }
            KernelEvent::Exit { tid, comm } => self.exit(time, tid, comm, out),
            KernelEvent::Exec { tid, old_tid, program } => {
                self.exec(time, tid, old_tid, payloads.text(program), out)
            }
            KernelEvent::Rename { tid, comm } => self.rename(time, tid.unwrap_or(running), comm, out),
            KernelEvent::WholeName(name) => self.give_whole_name(time, running, payloads.text(name), out),
            KernelEvent::Listed { task, comm } => self.list(time, task, comm, out),
            KernelEvent::ListedProcess(process) => lives::list_process(time, process, payloads, out),
            KernelEvent::ChangeState(change) => self.change_state(time, cpu, change, out),
            KernelEvent::Suspend(step) => self.sleep_detector.begin_or_end_step(time, step),
            KernelEvent::Sampled(comm) => self.sampled(time, record.task, comm, out),
            KernelEvent::Marker(text) => {
                let line = String::from_utf8_lossy(payloads.get(text));
                self.open_ranges.marker(time, running, &line, &mut self.tasks, out);
            }
            // `translate` handles switches and wake-ups itself.
            KernelEvent::Switch(_) | KernelEvent::Wake { .. } => {}
            // The caller passes steps, which are parts of slices, counters and the like, to `stream::pairing`.
            KernelEvent::Step(_) => {}
        }
    }

    /// Handles a CPU sample in a trace without switches. It emits a *sighting*, which says only that the thread existed
    /// then.
    fn sampled(&mut self, time: Time, task: Task, comm: Comm, out: &mut impl Emit) {
        out.emit(Event::Sighting(Sighting { time, tid: tid(task.tid).unwrap_or(Tid::IDLE) }));
        if task.tid > 0 {
            self.tasks.entry(task.tid).update_and_announce(time, task.tid, comm, task.tgid, out);
        }
    }

    /// Emits what is still pending at the end of the trace.
    pub fn finish(&mut self, out: &mut impl Emit) {
        self.open_ranges.finish(out);
    }
}
