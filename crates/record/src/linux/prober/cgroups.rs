//! Follows which cgroup each watched process is in, and reads the files of the cgroups in which something happens.
//!
//! A counter gets a record only once it tells of trouble, so a healthy machine has none. Under cgroup v1, or where a
//! file is missing, only those figures are left out.

use std::collections::{BTreeMap, BTreeSet};

use procfs::{CurrentSI, KernelStats, ProcessCGroups};
use runlane_trace::event::{CgroupFigure, ROOT_CGROUP, STOLEN_COUNTER, cgroup_and_ancestors};
use rustc_hash::FxHashMap;

use super::pacing::ReadingSchedule;
use super::process::WatchedProcess;
use super::{MILLISECOND, files};
use crate::linux::records::Task;
use crate::linux::{Target, machine, own_events};

/// The usual period of a CPU quota.
const INTERVAL_NANOS: u64 = 100 * MILLISECOND;
/// After a reading there is none for this many times as long as it took, which bounds its share of a CPU.
const REST_FACTOR: u64 = 100;
/// How often a process that moves is asked for its cgroup again, and how long its cgroup is read after it last moved.
const MEMBERSHIP_NANOS: u64 = 1000 * MILLISECOND;
/// Stalls and stolen time are trouble from one part in this many of the time between two readings.
const TROUBLE_DIVISOR: u64 = 10;

struct Member {
    cgroup: String,
    read_at: u64,
}

/// One of the kernel's totals.
struct Total {
    first: u64,
    last: u64,
    read_at: u64,
    has_record: bool,
}

pub struct CgroupWatch {
    /// Pressure and refaults may be other programs', so a recording of one command leaves them out.
    reads_pressure: bool,
    reads_stolen_time: bool,
    /// By pid.
    members: FxHashMap<u32, Member>,
    /// By the name of the total's counter.
    totals: FxHashMap<String, Total>,
    /// The last value that was recorded for each limit, by the name of its counter.
    written_limits: FxHashMap<String, u64>,
    schedule: ReadingSchedule,
}

/// The process's cgroup in the unified hierarchy, or else in the one that systemd keeps under cgroup v1.
fn cgroup_of(pid: u32) -> Option<String> {
    let ProcessCGroups(mut all) = files::parse(Task::main_of(pid), "cgroup")?;
    all.retain(|own| own.pathname != ROOT_CGROUP);
    let unified = all.iter().find(|own| own.hierarchy == 0);
    let chosen = unified.or_else(|| all.iter().find(|own| own.controllers == ["name=systemd"]));
    Some(chosen.map_or(ROOT_CGROUP, |own| &own.pathname).to_owned())
}

fn read(cgroup: &str, file: &str) -> Option<String> {
    std::fs::read_to_string(format!("{}{cgroup}/{file}", machine::CGROUP_FOLDER)).ok()
}

/// The number of the first line `KEY NUMBER` that has one of `keys`.
fn keyed(text: &str, keys: &[&str]) -> Option<u64> {
    let (_, number) =
        text.lines().filter_map(|line| line.split_once(' ')).find(|(key, _)| keys.contains(key))?;
    number.parse().ok()
}

/// The quota in `cpu.max`, which reads `QUOTA PERIOD`, in percent of one CPU. `None` for `max`.
fn quota_percent(text: &str) -> Option<u64> {
    let (quota, period) = text.trim().split_once(' ')?;
    (quota.parse::<u64>().ok()? * 100).checked_div(period.parse().ok()?)
}

/// The microseconds in a pressure file's first line, `some avg10=… total=NUMBER`.
fn stalled_micros(text: &str) -> Option<u64> {
    text.lines().next()?.rsplit_once("total=")?.1.parse().ok()
}

impl CgroupWatch {
    pub fn new(target: &Target) -> CgroupWatch {
        CgroupWatch {
            reads_pressure: *target != Target::Command,
            reads_stolen_time: *target == Target::Machine,
            members: FxHashMap::default(),
            totals: FxHashMap::default(),
            written_limits: FxHashMap::default(),
            schedule: ReadingSchedule::new(INTERVAL_NANOS, REST_FACTOR),
        }
    }

    /// Takes a reading if one is due, and adds its records to `out`.
    pub fn follow(&mut self, processes: &BTreeMap<u32, WatchedProcess>, is_last: bool, out: &mut Vec<u8>) {
        if !self.schedule.is_due() && !is_last {
            return;
        }
        self.schedule.begin();
        for cgroup in self.active_cgroups(processes, out) {
            self.read_limits(&cgroup, out);
            if self.reads_pressure {
                self.read_pressure(&cgroup, out);
            }
        }
        if self.reads_stolen_time
            && let Ok(KernelStats { total, cpu_time, .. }) = KernelStats::current()
            && let Some(stolen) = total.steal_duration()
        {
            let min_rise = |micros: u64| micros * cpu_time.len() as u64 / TROUBLE_DIVISOR;
            self.add_total(STOLEN_COUNTER.to_owned(), stolen.as_micros() as u64, min_rise, out);
        }
        self.schedule.end();
    }

    /// Updates the processes' cgroups. Returns those in which one is new or has moved lately, and their ancestors.
    fn active_cgroups(
        &mut self,
        processes: &BTreeMap<u32, WatchedProcess>,
        out: &mut Vec<u8>,
    ) -> BTreeSet<String> {
        let now = machine::now();
        self.members.retain(|pid, _| processes.contains_key(pid));
        let mut active = BTreeSet::new();
        for (&pid, process) in processes {
            let known = self.members.get(&pid);
            if known.is_some() && now >= process.moved_at() + MEMBERSHIP_NANOS {
                continue;
            }
            if known.is_none_or(|known| now >= known.read_at + MEMBERSHIP_NANOS)
                && let Some(cgroup) = cgroup_of(pid)
            {
                if cgroup != known.map_or(ROOT_CGROUP, |known| &known.cgroup) {
                    out.extend(own_events::cgroup(Task::main_of(pid), machine::now(), &cgroup));
                }
                self.members.insert(pid, Member { cgroup, read_at: now });
            }
            if let Some(member) = self.members.get(&pid).filter(|member| !active.contains(&member.cgroup)) {
                active.extend(cgroup_and_ancestors(&member.cgroup).map(str::to_owned));
            }
        }
        active
    }

    /// Adds the time that the cgroup was throttled for, and each limit that it has run into.
    fn read_limits(&mut self, cgroup: &str, out: &mut Vec<u8>) {
        if let Some(percent) = read(cgroup, "cpu.max").and_then(|text| quota_percent(&text))
            && let Some(micros) = read(cgroup, "cpu.stat").and_then(|text| keyed(&text, &["throttled_usec"]))
        {
            let was_throttled =
                self.add_total(CgroupFigure::Throttled.counter_name(cgroup), micros, |_| 1, out);
            if was_throttled {
                self.add_limit(CgroupFigure::CpuQuota.counter_name(cgroup), percent, out);
            }
        }
        for (figure, key) in [(CgroupFigure::MemoryHigh, "high"), (CgroupFigure::MemoryMax, "max")] {
            if let Some(bytes) =
                read(cgroup, &format!("memory.{key}")).and_then(|text| text.trim().parse().ok())
                && read(cgroup, "memory.events.local").and_then(|text| keyed(&text, &[key])) > Some(0)
            {
                self.add_limit(figure.counter_name(cgroup), bytes, out);
            }
        }
    }

    fn read_pressure(&mut self, cgroup: &str, out: &mut Vec<u8>) {
        for (figure, file) in [
            (CgroupFigure::CpuPressure, "cpu.pressure"),
            (CgroupFigure::MemoryPressure, "memory.pressure"),
            (CgroupFigure::IoPressure, "io.pressure"),
        ] {
            if let Some(micros) = read(cgroup, file).and_then(|text| stalled_micros(&text)) {
                self.add_total(figure.counter_name(cgroup), micros, |elapsed| elapsed / TROUBLE_DIVISOR, out);
            }
        }
        // The key has the second name before Linux 5.9.
        let keys = ["workingset_refault_file", "workingset_refault"];
        if let Some(pages) = read(cgroup, "memory.stat").and_then(|text| keyed(&text, &keys)) {
            self.add_total(
                CgroupFigure::Refaulted.counter_name(cgroup),
                pages * procfs::page_size(),
                |_| 1,
                out,
            );
        }
    }

    /// Takes a reading of a total, and returns whether it added a record. The first record needs a rise of `min_rise`,
    /// which is given the microseconds since the last reading.
    fn add_total(
        &mut self,
        name: String,
        value: u64,
        min_rise: impl Fn(u64) -> u64,
        out: &mut Vec<u8>,
    ) -> bool {
        let now = machine::now();
        let Some(total) = self.totals.get_mut(&name) else {
            self.totals.insert(name, Total { first: value, last: value, read_at: now, has_record: false });
            return false;
        };
        let rise = value.saturating_sub(total.last);
        let is_news = rise > 0 && (total.has_record || rise >= min_rise((now - total.read_at) / 1000));
        *total = Total { last: value, read_at: now, has_record: total.has_record || is_news, ..*total };
        if is_news {
            out.extend(own_events::counter(now, &name, value.saturating_sub(total.first)));
        }
        is_news
    }

    fn add_limit(&mut self, name: String, value: u64, out: &mut Vec<u8>) {
        if self.written_limits.get(&name) != Some(&value) {
            out.extend(own_events::counter(machine::now(), &name, value));
            self.written_limits.insert(name, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_file_gives_its_number() {
        assert_eq!(["150000 100000\n", "max 100000\n", "5 0"].map(quota_percent), [Some(150), None, None]);
        assert_eq!(keyed("nr_throttled 3\nthrottled_usec 912\n", &["throttled_usec"]), Some(912));
        assert_eq!(stalled_micros("some avg10=1.00 total=77\nfull avg10=0.00 total=5\n"), Some(77));
    }
}
