//! The waits that began before a flight recorder's window, and last into it.
//!
//! A *flight recorder* keeps only a *window* of the last seconds. A thread that is stuck has no record in it, so the
//! switch and the sample that told of its wait are kept, and put at the window's start.

use std::collections::BTreeMap;

use runlane_trace::format::perf::record::{self, RawRecord};

use super::census::task_and_parent;
use super::own_events::{self, FoundReason, OwnEvent};
use super::records::{self, Task};

pub struct LastingWaits {
    /// For each tid whose last switch was into a wait: its task, and the last sample of that wait, if it has one.
    by_tid: BTreeMap<u32, (Task, Vec<u8>)>,
    /// The time up to which records have been dropped from the window.
    pub until: u64,
    /// Whether the switches are samples of the scheduler's tracepoint. A thread has then waited since it was last seen
    /// in a wait, unless the kernel has written a sample in it.
    is_of_machine: bool,
}

impl LastingWaits {
    pub fn new(is_of_machine: bool) -> LastingWaits {
        LastingWaits { by_tid: BTreeMap::new(), until: 0, is_of_machine }
    }

    /// Takes each record that is dropped from the window, in time order.
    pub fn apply(&mut self, raw: &RawRecord) {
        let task = records::task_of(raw);
        let is_into_a_wait =
            raw.misc & (record::MISC_OUT_OR_EXEC | record::MISC_PREEMPTED) == record::MISC_OUT_OR_EXEC;
        match raw.kind {
            record::SWITCH if is_into_a_wait => _ = self.by_tid.insert(task.tid, (task, Vec::new())),
            record::SWITCH => _ = self.by_tid.remove(&task.tid),
            record::EXIT => _ = task_and_parent(raw).map(|(exited, _)| self.by_tid.remove(&exited.tid)),
            record::SAMPLE if self.is_of_machine && own_events::WAIT.wrote(raw) => {
                self.by_tid.insert(task.tid, (task, raw.bytes.to_vec()));
            }
            record::SAMPLE if self.is_of_machine && !OwnEvent::wrote_any(raw) => {
                _ = self.by_tid.remove(&task.tid)
            }
            record::SAMPLE if own_events::WAIT.wrote(raw) => {
                if let Some((_, sample)) = self.by_tid.get_mut(&task.tid) {
                    *sample = raw.bytes.to_vec();
                }
            }
            _ => {}
        }
    }

    /// The records that show each such thread to be waiting as the window starts.
    pub fn records(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (task, sample) in self.by_tid.values().filter(|(_, sample)| !sample.is_empty()) {
            out.extend(if self.is_of_machine {
                own_events::found(*task, self.until, FoundReason::Unknown)
            } else {
                records::found_blocked(*task, self.until)
            });
            let start = out.len();
            out.extend(sample);
            records::set_time(&mut out[start..], self.until);
        }
        out
    }
}
