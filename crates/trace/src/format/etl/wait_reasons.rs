//! How many wait reasons the kernel has, which a compact entry's code cannot be read without.
//!
//! It varies with Windows, but an exited thread's last code is that number plus 4.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::buffer::Buffer;
use super::compact::{self, Entry};
use super::record::{Class, Events, hook};
use super::scan::Scan;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::Tid;
use crate::format::reader::Scratch;
use crate::os::source::Source;

const TERMINATED: u8 = 4;
/// Windows 7 has the fewest.
const FEWEST_REASONS: u8 = 37;
/// With fewer, one thread that is only preempted when the trace ends could decide.
const ENOUGH_VOTES: usize = 3;

/// An entry whose code is high enough to be a state.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LastEntry {
    tid: Tid,
    ticks: u64,
    code: u8,
}

impl LastEntry {
    pub fn of(entry: &Entry) -> Option<LastEntry> {
        Some(LastEntry {
            tid: entry.tid,
            ticks: entry.ticks,
            code: entry.code.filter(|&code| code >= FEWEST_REASONS)?,
        })
    }
}

#[derive(Default)]
pub struct Exits {
    /// For each tid, the ticks of its exits and of its starts.
    exits: FxHashMap<Tid, Vec<u64>>,
    starts: FxHashMap<Tid, Vec<u64>>,
    latest: FxHashMap<Tid, LastEntry>,
}

fn keep_later(kept: &mut LastEntry, other: LastEntry) {
    if (other.ticks, other.code) > (kept.ticks, kept.code) {
        *kept = other;
    }
}

impl Exits {
    pub fn add(&mut self, scan: &mut Scan) {
        for (tid, ticks) in std::mem::take(&mut scan.exits) {
            self.exits.entry(tid).or_default().push(ticks);
        }
        for (tid, ticks) in std::mem::take(&mut scan.starts) {
            self.starts.entry(tid).or_default().push(ticks);
        }
        for entry in std::mem::take(&mut scan.last_entries) {
            keep_later(self.latest.entry(entry.tid).or_insert(entry), entry);
        }
    }

    /// The exit that an entry follows, unless another thread has taken the tid since.
    fn exit_before(&self, entry: LastEntry) -> Option<u64> {
        let latest_by_then = |ticks: &FxHashMap<Tid, Vec<u64>>| {
            let ticks = ticks.get(&entry.tid)?;
            ticks[..ticks.partition_point(|&ticks| ticks <= entry.ticks)].last().copied()
        };
        latest_by_then(&self.exits).filter(|&exit| latest_by_then(&self.starts) <= Some(exit))
    }

    pub fn wait_reasons(
        &mut self,
        source: &Source,
        buffers: &[Buffer],
        monitor: &Monitor,
    ) -> Fallible<Option<u8>> {
        self.exits.values_mut().chain(self.starts.values_mut()).for_each(|ticks| ticks.sort_unstable());
        let mut codes: Vec<u8> = self
            .latest
            .values()
            .filter(|&&entry| self.exit_before(entry).is_some())
            .map(|entry| entry.code)
            .collect();
        let is_reused =
            |entry: &LastEntry| self.exits.contains_key(&entry.tid) && self.starts.contains_key(&entry.tid);
        if codes.len() < ENOUGH_VOTES && self.latest.values().any(is_reused) {
            codes = self.last_code_of_each_exit(source, buffers, monitor)?;
        }
        let mut votes = [0_u32; 64];
        codes.into_iter().for_each(|code| votes[usize::from(code)] += 1);
        // The trace may end while an exited thread is only preempted, which has a lower code.
        let winner =
            (0..).zip(votes).filter(|&(_, votes)| votes > 0).max_by_key(|&(code, votes)| (votes, code));
        Ok(winner.map(|(code, _)| code - TERMINATED))
    }

    /// A reused tid's latest entry is a later thread's, so the batches are read again.
    fn last_code_of_each_exit(
        &self,
        source: &Source,
        buffers: &[Buffer],
        monitor: &Monitor,
    ) -> Fallible<Vec<u8>> {
        let mut last: FxHashMap<(Tid, u64), LastEntry> = FxHashMap::default();
        let mut scratch = Scratch::default();
        let mut entries = Vec::new();
        for buffer in buffers {
            monitor.reach(buffer.bytes.end)?;
            let events = Events::new(buffer.events(source, &mut scratch)?.0);
            for batch in events.filter(|event| event.class == Class::Kernel(hook::COMPACT_BATCH)) {
                // One that makes no sense leaves no entries, and the scan has reported it.
                let _ = compact::read(&batch, &mut entries);
                for entry in entries.iter().filter_map(LastEntry::of) {
                    if let Some(exit) = self.exit_before(entry) {
                        keep_later(last.entry((entry.tid, exit)).or_insert(entry), entry);
                    }
                }
            }
        }
        Ok(last.into_values().map(|entry| entry.code).collect())
    }
}
