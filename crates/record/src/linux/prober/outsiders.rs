//! Finds out which programs outside the recording have the CPUs for which its threads queue.
//!
//! Other processes are read only while a recorded thread queues for a CPU. Only the recording user's own are read, so
//! that a recording which is handed over names no other user's programs.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use runlane_trace::event::OUTSIDER_COUNTER_PREFIX;
use rustc_hash::FxHashMap;
use rustix::process::Pid;
use rustix::thread::sched_getaffinity;

use super::MILLISECOND;
use super::pacing::ReadingSchedule;
use super::process::WatchedProcess;
use super::thread::STAT_TICK_NANOS;
use crate::linux::{machine, own_events};

const INTERVAL_NANOS: u64 = 100 * MILLISECOND;
/// After a reading there is none for this many times as long as it took, which bounds its share of a CPU.
const REST_FACTOR: u64 = 200;
/// A thread queues, and a program is busy, from one part in this many of the time between two readings.
const BUSY_DIVISOR: u64 = 4;

pub struct OutsiderWatch {
    read_at: u64,
    schedule: ReadingSchedule,
    /// By tid, each watched thread's total of ready time at the last reading.
    ready: FxHashMap<u32, u64>,
    /// By pid, each outsider's total of CPU time at the last reading. Empty if no thread queued then.
    used: FxHashMap<u32, u64>,
    /// By program, the CPU time that has been recorded.
    totals: FxHashMap<String, u64>,
}

impl OutsiderWatch {
    pub fn new() -> OutsiderWatch {
        OutsiderWatch {
            read_at: 0,
            schedule: ReadingSchedule::new(INTERVAL_NANOS, REST_FACTOR),
            ready: FxHashMap::default(),
            used: FxHashMap::default(),
            totals: FxHashMap::default(),
        }
    }

    /// Takes a reading if one is due, and adds its records to `out`.
    pub fn follow(&mut self, processes: &BTreeMap<u32, WatchedProcess>, out: &mut Vec<u8>) {
        if !self.schedule.is_due() {
            return;
        }
        self.schedule.begin();
        let now = machine::now();
        let min_rise = (now - self.read_at) / BUSY_DIVISOR;
        match self.longest_in_queue(processes).filter(|&(ready, _)| ready >= min_rise) {
            Some((_, tid)) => self.read_outsiders(processes, tid, min_rise, out),
            None => self.used.clear(),
        }
        self.read_at = now;
        self.schedule.end();
    }

    /// The most that a thread was ready for since the last reading, and its tid.
    fn longest_in_queue(&mut self, processes: &BTreeMap<u32, WatchedProcess>) -> Option<(u64, u32)> {
        let totals = processes.values().flat_map(WatchedProcess::ready_totals).collect();
        let earlier = std::mem::replace(&mut self.ready, totals);
        let rise = |(&tid, &total): (&u32, &u64)| Some((total.saturating_sub(*earlier.get(&tid)?), tid));
        self.ready.iter().filter_map(rise).max()
    }

    /// Records the programs that ran for `min_rise` or more on the CPUs that `queueing_tid` may use.
    fn read_outsiders(
        &mut self,
        processes: &BTreeMap<u32, WatchedProcess>,
        queueing_tid: u32,
        min_rise: u64,
        out: &mut Vec<u8>,
    ) {
        let earlier = std::mem::take(&mut self.used);
        let Ok(allowed_cpus) = sched_getaffinity(Pid::from_raw(queueing_tid as i32)) else { return };
        let user = rustix::process::geteuid().as_raw();
        let is_outsider = |&pid: &u32| {
            !processes.contains_key(&pid)
                && pid != std::process::id()
                && std::fs::metadata(format!("/proc/{pid}")).is_ok_and(|folder| folder.uid() == user)
        };
        let mut rises: BTreeMap<String, u64> = BTreeMap::new();
        for pid in machine::processes().into_iter().filter(is_outsider) {
            let Some(stat) = machine::stat_of_process(pid) else { continue };
            let used = (stat.utime + stat.stime) * STAT_TICK_NANOS;
            self.used.insert(pid, used);
            let is_on_those_cpus = stat.processor.is_some_and(|cpu| allowed_cpus.is_set(cpu as usize));
            if is_on_those_cpus && let Some(&before) = earlier.get(&pid) {
                *rises.entry(stat.comm).or_default() += used.saturating_sub(before);
            }
        }
        for (program, rise) in rises.into_iter().filter(|&(_, rise)| rise >= min_rise) {
            let name = format!("{OUTSIDER_COUNTER_PREFIX}{program}");
            let total = self.totals.entry(program).or_default();
            *total += rise;
            out.extend(own_events::counter(machine::now(), &name, *total / 1000));
        }
    }
}
