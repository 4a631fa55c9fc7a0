//! The names of runtimes' frames and threads that were given before a flight recorder's window, and hold within it.

use std::collections::BTreeMap;

use runlane_trace::format::perf::record::{self, RawRecord};

use super::census::task_and_parent;
use super::{own_events, records};

#[derive(Default)]
pub struct LastingNames {
    frames: Vec<u8>,
    /// By tid.
    threads: BTreeMap<u32, Vec<u8>>,
}

impl LastingNames {
    /// Takes each record that is dropped from the window, in time order.
    pub fn apply(&mut self, raw: &RawRecord) {
        if own_events::FRAME.wrote(raw) {
            self.frames.extend(raw.bytes);
        } else if own_events::THREAD_NAME.wrote(raw) {
            self.threads.insert(records::task_of(raw).tid, raw.bytes.to_vec());
        } else if raw.kind == record::EXIT
            && let Some((exited, _)) = task_and_parent(raw)
        {
            self.threads.remove(&exited.tid);
        }
    }

    /// The records, moved to `time`, at which the window starts.
    pub fn records(&self, time: u64) -> Vec<u8> {
        let mut out = Vec::new();
        let frames = record::all_in(&self.frames).map(|raw| raw.bytes);
        for sample in frames.chain(self.threads.values().map(Vec::as_slice)) {
            let start = out.len();
            out.extend(sample);
            records::set_time(&mut out[start..], time);
        }
        out
    }
}
