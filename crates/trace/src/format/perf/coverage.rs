//! What a perf.data says of the CPUs and tasks that its switches were recorded on.

use std::collections::BTreeSet;

use super::SwitchSource;
use super::attr::Attr;
use super::header::{Header, feature};
use super::scan::Scan;
use crate::base::bytes::{Cursor, Endian, text, u32_at, until_nul};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::event::{FilterClue, Gap, ThreadFilter, Tid, Watch};
use crate::format::linux::Namespace;
use crate::format::reader::Index;
use crate::os::source::Source;

pub struct Evidence<'a> {
    pub source: &'a Source,
    pub header: &'a Header,
    pub scan: &'a Scan,
    pub switches: SwitchSource,
    /// The events that record them.
    pub recorders: &'a [&'a Attr],
    pub namespace: Option<&'a Namespace>,
}

impl Evidence<'_> {
    pub fn describe(&self, index: &mut Index) -> Fallible<()> {
        let seen = self.scan.last_by_cpu.keys().copied().filter(|&cpu| (cpu as usize) < limits::CPUS);
        let seen: BTreeSet<u32> = seen.collect();
        let online = u32_at(&self.feature(feature::CPU_COUNT)?, 4).filter(|_| !seen.is_empty()).unwrap_or(0);
        index.cpus = limits::check_cpus(seen.last().map_or(0, |last| last + 1).max(online).into())?;
        if self.switches == SwitchSource::None {
            return Ok(());
        }
        match self.recorded_cpus(seen, online) {
            Some(recorded) if recorded.len() < online as usize => {
                index
                    .coverage
                    .gaps
                    .extend((0..index.cpus).filter(|cpu| !recorded.contains(cpu)).map(Gap::omitted));
            }
            Some(_) => {}
            None => index.clues.may_omit_cpus = Some(index.cpus),
        }
        index.clues.rings_wrapped = self.recorders.iter().any(|attr| attr.overwrites());
        index.coverage.lacks_wait_reasons = self.switches != SwitchSource::Tracepoint;
        index.coverage.idle_is_ambiguous =
            self.switches == SwitchSource::CpuWide && self.scan.has_idle_to_idle;
        match self.switches {
            SwitchSource::PerTask => index.coverage.filter = Some(self.own_tasks()),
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

    /// Where each recorder was opened, as far as the file lists it.
    fn openings(&self) -> impl Iterator<Item = (Option<u32>, bool)> {
        let ids = self.recorders.iter().flat_map(|attr| &attr.ids);
        ids.filter_map(|id| self.scan.openings.get(id)).map(|opening| (opening.cpu, opening.is_on_a_task))
    }

    /// `None` if the file does not say.
    fn recorded_cpus(&self, seen: BTreeSet<u32>, online: u32) -> Option<BTreeSet<u32>> {
        let on_cpus: Option<BTreeSet<u32>> = self.openings().map(|(cpu, _)| cpu).collect();
        // An event has an id for each CPU that it is opened on, or for each task on each.
        let ids: usize = self.recorders.iter().map(|attr| attr.ids.len()).sum();
        match on_cpus {
            None => Some((0..online).collect()),
            Some(cpus) if !cpus.is_empty() => Some(cpus),
            Some(_) if online == 0 || self.switches == SwitchSource::PerTask || self.scan.lists_tasks => None,
            Some(_) if (seen.len()..online as usize).contains(&ids) => Some(seen),
            Some(_) => Some((0..online).collect()),
        }
    }

    fn is_on_tasks(&self) -> Fallible<bool> {
        if self.openings().next().is_some() {
            return Ok(self.openings().all(|(_, is_on_a_task)| is_on_a_task));
        }
        let notes = self.feature(feature::SIMPLEPERF_NOTES)?;
        Ok(self.scan.lists_tasks || memchr::memmem::find(&notes, b"system_wide_collection\0false").is_some())
    }

    fn own_tasks(&self) -> ThreadFilter {
        let tids: Vec<i32> = match self.namespace {
            Some(namespace) => namespace.host_tids().collect(),
            None => self.scan.own_tasks.iter().copied().collect(),
        };
        ThreadFilter {
            watch: Watch::Both,
            tids: tids.into_iter().filter(|&tid| tid > 0).map(|tid| Tid(tid as u32)).collect(),
        }
    }
}

/// A count, then that many strings.
fn strings(feature: &[u8]) -> Vec<String> {
    let mut cursor = Cursor::new(feature, Endian::Little);
    let count = cursor.u32().unwrap_or(0);
    (0..count).map_while(|_| cursor.sized32()).map(|string| text(until_nul(string))).collect()
}

/// A `--filter` applies to the events of the `-e` before it. Only the command line keeps a record of it.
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

/// The names that perf gives the file's events, in the order of their attributes.
pub fn event_names(header: &Header, source: &Source) -> Fallible<Vec<String>> {
    let descriptions = header.feature(source, feature::EVENT_NAMES)?;
    let mut cursor = Cursor::new(&descriptions, Endian::Little);
    let (count, attr_bytes) = cursor.u32().zip(cursor.u32()).unwrap_or_default();
    let name = |_| {
        cursor.take(attr_bytes as usize)?;
        let ids = cursor.u32()?;
        let name = cursor.sized32()?;
        cursor.take((ids as usize).checked_mul(8)?)?;
        Some(text(until_nul(name)))
    };
    Ok((0..count).map_while(name).collect())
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
