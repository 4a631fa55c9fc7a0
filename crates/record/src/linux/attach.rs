//! Attaches to processes that are already running, and that may start threads and children meanwhile.

use std::collections::BTreeSet;
use std::io;

use anyhow::{Result, bail};
use runlane_trace::base::bytes::u32_at;
use runlane_trace::format::perf::record::{self, RawRecord};
use rustc_hash::{FxHashMap, FxHashSet};

use super::events::{EventRole, SampleLayout};
use super::machine;
use super::own_events::{self, FoundReason};
use super::records::{self, Task};

/// The limit on rounds of attaching, for a process that starts threads without pause. Each round attaches only to the
/// threads that were born during the previous round, and so takes far less time than that round did.
const MAX_ROUNDS: usize = 8;

/// `roots` and all their descendants, without runlane itself.
pub fn process_tree(roots: &[u32]) -> Vec<u32> {
    let mut children: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    for pid in machine::processes().into_iter().filter(|&pid| pid != std::process::id()) {
        if let Some(parent) = machine::parent_of(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut tree = BTreeSet::new();
    let mut unvisited = roots.to_vec();
    while let Some(pid) = unvisited.pop() {
        tree.insert(pid);
        unvisited.extend(children.remove(&pid).unwrap_or_default());
    }
    tree.into_iter().collect()
}

/// What [`attach`] ran into.
#[derive(Default)]
pub struct Attached {
    /// The descendants that belong to another user, and so are not recorded.
    pub refused: BTreeSet<u32>,
    /// Whether a thread was born while attaching. It may have inherited events as well, and would then be reported
    /// twice.
    pub may_report_twice: bool,
}

/// Calls `open_events` for each thread of `roots` and their descendants, until no new one turns up.
pub fn attach(roots: &[u32], mut open_events: impl FnMut(u32) -> Result<()>) -> Result<Attached> {
    let mut attached = Attached::default();
    let mut known_tids = FxHashSet::default();
    for round in 0..MAX_ROUNDS {
        let known_before = known_tids.len();
        for pid in process_tree(roots) {
            for tid in machine::threads_of(pid) {
                let is_new = known_tids.insert(tid);
                if !is_new {
                    continue;
                }
                match open_events(tid) {
                    Err(error) if is_refusal(&error) && roots.contains(&pid) => {
                        bail!(
                            "process {pid} is another user's, or has changed its privileges, so they need sudo"
                        )
                    }
                    Err(error) if is_refusal(&error) => _ = attached.refused.insert(pid),
                    outcome => outcome?,
                }
            }
        }
        if known_tids.len() == known_before {
            break;
        }
        attached.may_report_twice = round > 0;
    }
    Ok(attached)
}

fn is_refusal(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// Adds a record of the state that each existing thread was found in. A thread that hangs or spins never switches, and
/// would otherwise be missing from the recording.
#[derive(Default)]
pub struct FirstStates {
    /// The threads that no record has shown on or off a CPU yet.
    unseen: FxHashSet<u32>,
    /// Whether the switches are those of the scheduler's tracepoint, and not records of single tasks.
    pub is_of_machine: bool,
}

impl FirstStates {
    /// Adds a record to `out` for each thread of `pids` that is blocked now. The events must be enabled already.
    pub fn of_attached(pids: &[u32], out: &mut Vec<u8>) -> FirstStates {
        let mut unseen = FxHashSet::default();
        for &pid in pids {
            for tid in machine::threads_of(pid) {
                let now = machine::now();
                if machine::is_blocked(tid) {
                    out.extend(records::found_blocked(Task { pid, tid }, now));
                }
                unseen.insert(tid);
            }
        }
        FirstStates { unseen, is_of_machine: false }
    }

    /// The same for a recording of the whole machine. The kernel's own threads are left out unless they are stuck.
    pub fn of_machine(pids: &[u32], out: &mut Vec<u8>) -> FirstStates {
        let mut unseen = FxHashSet::default();
        for &pid in pids.iter().filter(|&&pid| pid != std::process::id()) {
            for tid in machine::threads_of(pid) {
                let task = Task { pid, tid };
                let Some(stat) = machine::stat_of(task) else { continue };
                let reason = match stat.state {
                    'D' => FoundReason::Uninterruptible,
                    'S' if !machine::is_kernel_thread(&stat) => FoundReason::Sleep,
                    'T' | 't' => FoundReason::Unknown,
                    _ => continue,
                };
                // The time is taken last, so that the records of any wake-up since the reading come before it.
                out.extend(own_events::found(task, machine::now(), reason));
                unseen.insert(tid);
            }
        }
        FirstStates { unseen, is_of_machine: true }
    }

    /// Takes records in time order, and returns whether to keep `raw`. A record that was made up is stale if a real
    /// record of its thread came before it. If an attached thread's first sign of life is a sample, the thread was found
    /// running, and a record of that is added to `out`.
    pub fn admit(&mut self, raw: &RawRecord, layout: &SampleLayout, out: &mut Vec<u8>) -> bool {
        if self.is_of_machine {
            return self.admit_of_machine(raw, layout);
        }
        if raw.kind == record::SWITCH {
            let was_unseen = !self.unseen.is_empty() && self.unseen.remove(&records::task_of(raw).tid);
            let is_real_switch = raw.misc & record::MISC_FOUND == 0;
            return was_unseen || is_real_switch;
        }
        if raw.kind == record::SAMPLE && layout.role == EventRole::CpuSample {
            let was_unseen = self.unseen.remove(&records::task_of(raw).tid);
            if was_unseen {
                out.extend(records::found_running(raw));
            }
        }
        true
    }

    fn admit_of_machine(&mut self, raw: &RawRecord, layout: &SampleLayout) -> bool {
        if own_events::FOUND.wrote(raw) {
            return self.unseen.remove(&records::task_of(raw).tid);
        }
        if !self.unseen.is_empty()
            && let Some(offset) = layout.next_to_run_offset
            && let Some(next_to_run) = layout.payload(raw).and_then(|payload| u32_at(payload, offset))
        {
            self.unseen.remove(&records::task_of(raw).tid);
            self.unseen.remove(&next_to_run);
        }
        true
    }
}
