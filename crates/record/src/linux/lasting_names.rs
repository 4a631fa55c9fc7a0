//! What was given before a flight recorder's window, and holds within it: the names of frames and threads, processes'
//! cgroups, and counters' values.

use std::collections::BTreeMap;

use runlane_trace::format::perf::record::{self, RawRecord};

use super::census::task_and_parent;
use super::{own_events, records};

#[derive(Default)]
pub struct LastingNames {
    frames: Vec<u8>,
    /// By tid.
    threads: BTreeMap<u32, Vec<u8>>,
    /// By pid.
    cgroups: BTreeMap<u32, Vec<u8>>,
    /// By name.
    counters: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl LastingNames {
    /// Takes each record that is dropped from the window, in time order.
    pub fn apply(&mut self, raw: &RawRecord) {
        if own_events::FRAME.wrote(raw) {
            self.frames.extend(raw.bytes);
        } else if own_events::THREAD_NAME.wrote(raw) {
            self.threads.insert(records::task_of(raw).tid, raw.bytes.to_vec());
        } else if own_events::CGROUP.wrote(raw) {
            self.cgroups.insert(records::task_of(raw).pid, raw.bytes.to_vec());
        } else if let Some(name) = own_events::COUNTER.text_in(raw) {
            self.counters.insert(name.to_vec(), raw.bytes.to_vec());
        } else if raw.kind == record::EXIT
            && let Some((exited, _)) = task_and_parent(raw)
        {
            self.threads.remove(&exited.tid);
            self.cgroups.remove(&exited.tid);
        }
    }

    /// The records, moved to `time`, at which the window starts.
    pub fn records(&self, time: u64) -> Vec<u8> {
        let mut out = Vec::new();
        let frames = record::all_in(&self.frames).map(|raw| raw.bytes);
        let others = self.threads.values().chain(self.cgroups.values()).chain(self.counters.values());
        for sample in frames.chain(others.map(Vec::as_slice)) {
            let start = out.len();
            out.extend(sample);
            records::set_time(&mut out[start..], time);
        }
        out
    }
}
