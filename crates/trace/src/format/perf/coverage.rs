//! Works out a perf.data's coverage: on which CPUs and for which tasks its switches were recorded.
//!
//! *Clues* are hints about coverage, which are later weighed against what the events show. A *scope* is the CPU and
//! task that one id of an event was opened on. A *feature* is a numbered section of a perf.data's metadata.

use std::collections::BTreeSet;

use super::attr::Attr;
use super::file::SwitchSource;
use super::header::{Header, feature};
use super::scan::{EventScope, RecordScan};
use crate::base::bytes::{Cursor, Endian, text, u32_at, until_nul};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::event::{FilterClue, Gap, RecordedSwitches, ThreadFilter, Tid};
use crate::format::linux::Namespace;
use crate::format::reader::Index;
use crate::os::source::Source;

/// The parts of a file that show how perf was set up to record it.
pub struct RecordingSetup<'a> {
    pub source: &'a Source,
    pub header: &'a Header,
    pub scan: &'a RecordScan,
    pub switches: SwitchSource,
    /// The events that the switches are taken from.
    pub switch_events: &'a [&'a Attr],
    pub namespace: Option<&'a Namespace>,
}

impl RecordingSetup<'_> {
    /// Fills in the index's CPU count, coverage and clues.
    pub fn describe(&self, index: &mut Index) -> Fallible<()> {
        let seen = self.scan.last_by_cpu.keys().copied().filter(|&cpu| (cpu as usize) < limits::CPUS);
        let seen: BTreeSet<u32> = seen.collect();
        let cpu_counts = self.feature(feature::CPU_COUNT)?;
        // The feature has the number of possible CPUs, then of those online. It is of no use if no record has a CPU.
        let online = if seen.is_empty() { 0 } else { u32_at(&cpu_counts, 4).unwrap_or(0) };
        index.cpus = limits::check_cpus(seen.last().map_or(0, |last| last + 1).max(online).into())?;
        if self.switches == SwitchSource::None {
            return Ok(());
        }
        match self.recorded_cpus(seen, online) {
            Some(recorded) if recorded.len() < online as usize => {
                let omitted = (0..index.cpus).filter(|cpu| !recorded.contains(cpu));
                index.coverage.gaps.extend(omitted.map(Gap::omitted));
            }
            Some(_) => {}
            None => index.clues.may_omit_cpus = Some(index.cpus),
        }
        index.clues.rings_wrapped = self.switch_events.iter().any(|attr| attr.overwrites());
        index.has_sampled_states = self.switch_events.iter().any(|attr| attr.is_own_tracepoint());
        index.coverage.lacks_wait_reasons = self.switches != SwitchSource::Tracepoint;
        index.coverage.idle_is_ambiguous =
            self.switches == SwitchSource::CpuWide && self.scan.has_idle_to_idle;
        match self.switches {
            SwitchSource::PerTask => index.coverage.filter = Some(self.recorded_tasks()),
            SwitchSource::Tracepoint if self.is_on_tasks()? => index.clues.filter = Some(FilterClue::Leaving),
            SwitchSource::Tracepoint if filters_switches(&strings(&self.feature(feature::COMMAND_LINE)?)) => {
                index.clues.filter = Some(FilterClue::Unspecified);
            }
            _ => {}
        }
        Ok(())
    }

    fn feature(&self, bit: u64) -> Fallible<Vec<u8>> {
        self.header.feature(self.source, bit)
    }

    /// The CPU and task that each id of the switch events was opened on, as far as the file lists them.
    fn scopes(&self) -> impl Iterator<Item = &EventScope> {
        let ids = self.switch_events.iter().flat_map(|attr| &attr.ids);
        ids.filter_map(|id| self.scan.scopes.get(id))
    }

    /// The CPUs whose switches were recorded, or `None` if the file does not say. `seen` are the CPUs with any
    /// record.
    fn recorded_cpus(&self, seen: BTreeSet<u32>, online: u32) -> Option<BTreeSet<u32>> {
        let on_cpus: Option<BTreeSet<u32>> = self.scopes().map(|scope| scope.cpu).collect();
        // An event has an id for each CPU that it is opened on, or for each task on each.
        let ids: usize = self.switch_events.iter().map(|attr| attr.ids.len()).sum();
        match on_cpus {
            // An event that was opened on no particular CPU records them all.
            None => Some((0..online).collect()),
            Some(cpus) if !cpus.is_empty() => Some(cpus),
            // From here on the file lists no scopes, so the number of ids has to tell.
            Some(_) if online == 0 || self.switches == SwitchSource::PerTask || self.scan.lists_tasks => None,
            // Fewer ids than online CPUs, yet enough for those seen: only the CPUs seen were recorded.
            Some(_) if (seen.len()..online as usize).contains(&ids) => Some(seen),
            Some(_) => Some((0..online).collect()),
        }
    }

    /// Whether the switch events were opened on particular tasks, and not on whole CPUs.
    fn is_on_tasks(&self) -> Fallible<bool> {
        if self.scopes().next().is_some() {
            return Ok(self.scopes().all(|scope| scope.is_on_a_task));
        }
        let notes = self.feature(feature::SIMPLEPERF_NOTES)?;
        Ok(self.scan.lists_tasks || memchr::memmem::find(&notes, b"system_wide_collection\0false").is_some())
    }

    /// The tasks that a per-task recording followed, by the host's tids.
    fn recorded_tasks(&self) -> ThreadFilter {
        let tids: Vec<i32> = match self.namespace {
            Some(namespace) => namespace.host_tids().collect(),
            None => self.scan.followed_tids.iter().copied().collect(),
        };
        ThreadFilter {
            recorded_switches: RecordedSwitches::Both,
            tids: tids.into_iter().filter(|&tid| tid > 0).map(|tid| Tid(tid as u32)).collect(),
        }
    }
}

/// Parses a feature that is a count followed by that many strings.
fn strings(feature: &[u8]) -> Vec<String> {
    let mut cursor = Cursor::new(feature, Endian::Little);
    let count = cursor.u32().unwrap_or(0);
    (0..count).map_while(|_| cursor.sized32()).map(|string| text(until_nul(string))).collect()
}

/// Whether perf's command line puts a filter on `sched_switch`. Nothing else in the file records that. A `--filter`
/// applies to the events of the `-e` before it.
fn filters_switches(command_line: &[String]) -> bool {
    let mut follows_switches = false;
    let mut words = command_line.iter().take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        let events = match word.as_str() {
            "-e" | "--event" => words.next().map(String::as_str),
            _ => word.strip_prefix("--event=").or(word.strip_prefix("-e")),
        };
        if let Some(events) = events {
            follows_switches =
                events.contains("sched_switch") || events.contains("sched:") && events.contains('*');
        } else if follows_switches && word.starts_with("--filter") {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_belongs_to_the_event_before_it() {
        let check = |line: &str| filters_switches(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
        assert!(check("perf record -e sched:sched_switch --filter prev_pid==7 -e cycles"));
        assert!(check("perf record --event=sched:* -a --filter=common_pid==7"));
        assert!(!check("perf record -e sched:sched_switch -e sched:sched_waking --filter pid==7"));
        assert!(!check("perf record -e sched:sched_switch -- rsync --filter x"));
    }
}
