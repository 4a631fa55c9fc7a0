//! Works out how many wait reasons the traced kernel has. A compact switch's code cannot be read without that number.
//!
//! The number varies with the version of Windows. But the last switch of an exited thread is in state Terminated,
//! so its code is that number plus 4. Each exited thread gets a vote.
//!
//! A compact *batch* is one event that packs many context switches, each naming only the thread that leaves the CPU.
//! Each switch has a *code* for how that thread leaves: a wait reason or, from the number of wait reasons upwards, that
//! number plus a thread state. *Ticks* are times in the units of the trace's own clock.

use rustc_hash::FxHashMap;

use super::buffer::Buffer;
use super::compact::{self, CompactEntry};
use super::record::{Class, EventIter, hook};

use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::Tid;
use crate::format::reader::Scratch;
use crate::os::source::Source;

/// The number of Windows' thread state Terminated.
const TERMINATED: u8 = 4;
/// The number of wait reasons in Windows 7, which has the fewest.
const FEWEST_REASONS: u8 = 37;
/// With fewer votes than this, the earlier threads of reused tids are asked too. Otherwise one exited thread that is
/// only preempted when the trace ends could decide the result.
const ENOUGH_VOTES: usize = 3;

/// A compact switch whose code is high enough to be a thread state, so that it may be an exited thread's last.
#[derive(Clone, Copy)]
pub struct StateEntry {
    tid: Tid,
    ticks: u64,
    code: u8,
}

impl StateEntry {
    pub fn of(entry: &CompactEntry) -> Option<StateEntry> {
        let code = entry.code.filter(|&code| code >= FEWEST_REASONS)?;
        Some(StateEntry { tid: entry.tid, ticks: entry.ticks, code })
    }
}

/// What the scan of one buffer contributes to the vote.
#[derive(Default)]
pub struct ExitEvidence {
    /// Thread starts, each with its ticks.
    pub starts: Vec<(Tid, u64)>,
    /// Thread exits, each with its ticks.
    pub exits: Vec<(Tid, u64)>,
    pub state_entries: Vec<StateEntry>,
}

/// The evidence of all buffers, by tid. A tid can be reused, and so have several starts and exits.
#[derive(Default)]
pub struct WaitReasonVote {
    /// The ticks of each tid's exits.
    exits: FxHashMap<Tid, Vec<u64>>,
    /// The ticks of each tid's starts.
    starts: FxHashMap<Tid, Vec<u64>>,
    /// Each tid's latest state entry.
    latest: FxHashMap<Tid, StateEntry>,
}

fn keep_later(kept: &mut StateEntry, other: StateEntry) {
    if (other.ticks, other.code) > (kept.ticks, kept.code) {
        *kept = other;
    }
}

impl WaitReasonVote {
    pub fn add(&mut self, evidence: ExitEvidence) {
        for (tid, ticks) in evidence.exits {
            self.exits.entry(tid).or_default().push(ticks);
        }
        for (tid, ticks) in evidence.starts {
            self.starts.entry(tid).or_default().push(ticks);
        }
        for entry in evidence.state_entries {
            keep_later(self.latest.entry(entry.tid).or_insert(entry), entry);
        }
    }

    /// The ticks of the exit that `entry` follows. `None` if there is none, or another thread has taken the tid since.
    fn exit_before(&self, entry: StateEntry) -> Option<u64> {
        let latest_by_then = |ticks: &FxHashMap<Tid, Vec<u64>>| {
            let ticks = ticks.get(&entry.tid)?;
            ticks[..ticks.partition_point(|&ticks| ticks <= entry.ticks)].last().copied()
        };
        let exit = latest_by_then(&self.exits)?;
        let is_tid_reused = latest_by_then(&self.starts).is_some_and(|start| start > exit);
        if is_tid_reused { None } else { Some(exit) }
    }

    /// Counts the votes. `None` if there are none.
    pub fn wait_reasons(
        &mut self,
        source: &Source,
        buffers: &[Buffer],
        monitor: &Monitor,
    ) -> Fallible<Option<u8>> {
        for ticks in self.exits.values_mut().chain(self.starts.values_mut()) {
            ticks.sort_unstable();
        }
        let follows_an_exit = |entry: &&StateEntry| self.exit_before(**entry).is_some();
        let mut codes: Vec<u8> =
            self.latest.values().filter(follows_an_exit).map(|entry| entry.code).collect();
        let is_reused =
            |entry: &StateEntry| self.exits.contains_key(&entry.tid) && self.starts.contains_key(&entry.tid);
        if codes.len() < ENOUGH_VOTES && self.latest.values().any(is_reused) {
            codes = self.last_code_of_each_exit(source, buffers, monitor)?;
        }
        // A code has six bits.
        let mut votes = [0_u32; 64];
        for code in codes {
            votes[usize::from(code)] += 1;
        }
        // A tie goes to the higher code, since the trace may end while an exited thread is only preempted, which has a
        // lower one.
        let winner =
            (0..).zip(votes).filter(|&(_, votes)| votes > 0).max_by_key(|&(code, votes)| (votes, code));
        Ok(winner.map(|(code, _)| code - TERMINATED))
    }

    /// The last code after every exit. The latest entry of a reused tid is a later thread's, so this reads
    /// all batches again.
    fn last_code_of_each_exit(
        &self,
        source: &Source,
        buffers: &[Buffer],
        monitor: &Monitor,
    ) -> Fallible<Vec<u8>> {
        let mut last: FxHashMap<(Tid, u64), StateEntry> = FxHashMap::default();
        let mut scratch = Scratch::default();
        let mut entries = Vec::new();
        for buffer in buffers {
            monitor.advance_to(buffer.bytes.end)?;
            let (data, _) = buffer.events(source, &mut scratch)?;
            let events = EventIter::new(data);
            for batch in events.filter(|event| event.class == Class::Kernel(hook::COMPACT_BATCH)) {
                // A damaged batch leaves no entries, and the scan has reported it.
                let _ = compact::read(&batch, &mut entries);
                for entry in entries.iter().filter_map(StateEntry::of) {
                    if let Some(exit) = self.exit_before(entry) {
                        keep_later(last.entry((entry.tid, exit)).or_insert(entry), entry);
                    }
                }
            }
        }
        Ok(last.into_values().map(|entry| entry.code).collect())
    }
}
