//! The translator's state. The files beside this one add its methods, one subject to a file.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. Its *plan* stores what its events alone cannot
//! give, such as the threads and their states at its start. A *swap* is the exchange of tids between a process's leader
//! and another of its threads that calls exec.

use super::markers::OpenRanges;
use super::suspend::SleepDetector;
use super::tasks::Tasks;
use crate::event::{CutPlan, Time};

#[derive(Clone, Copy)]
pub(super) struct CpuState {
    /// The tid that is running, or -1 if it is unknown.
    pub current: i32,
    /// The time, outgoing tid and incoming tid of the last switch. perf repeats a few records when it loses others,
    /// and an identical switch is dropped.
    pub last_switch: (Time, i32, i32),
}

pub(super) const UNKNOWN_CPU: CpuState = CpuState { current: -1, last_switch: (Time::MIN, -1, -1) };

/// Turns Linux records into events. It must be given the records in time order.
#[derive(Default)]
pub struct Translator {
    pub(super) tasks: Tasks,
    /// Indexed by CPU number.
    pub(super) cpus: Vec<CpuState>,
    /// The trace has `sched_waking`, so `sched_wakeup` is ignored.
    pub(super) has_waking: bool,
    /// The trace is a cut, which lists its tid swaps, since it may lack the events by which they are detected.
    pub(super) swaps_are_given: bool,
    /// A task has turned up on a CPU without a switch to it, and no exec explained that.
    pub(super) has_missed_switches: bool,
    pub(super) sleep_detector: SleepDetector,
    pub(super) open_ranges: OpenRanges,
}

impl Translator {
    /// `has_waking` says that the trace has `sched_waking`, so `sched_wakeup` would count each wake-up twice.
    /// If the trace is a cut, its plan gives the state at its start.
    pub fn new(has_waking: bool, cut: Option<&CutPlan>) -> Translator {
        let mut translator =
            Translator { has_waking, swaps_are_given: cut.is_some(), ..Translator::default() };
        if let Some(plan) = cut {
            for cpu in 0..plan.cpus.len() {
                let current = plan.first_on_cpu(cpu).map_or(-1, |tid| tid.0 as i32);
                translator.cpus.push(CpuState { current, ..UNKNOWN_CPU });
            }
            for thread in &plan.threads {
                if thread.exited.is_some_and(|exit| exit < plan.span.from) {
                    translator.tasks.entry(thread.first_tid.0 as i32).has_exited = true;
                }
            }
        }
        translator
    }

    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// The tid that is running on `cpu`, or -1 if either is unknown.
    #[inline]
    pub(super) fn current(&self, cpu: Option<u32>) -> i32 {
        cpu.and_then(|cpu| self.cpus.get(cpu as usize)).map_or(-1, |cpu| cpu.current)
    }
}
