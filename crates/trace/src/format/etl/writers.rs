//! The threads that wrote providers' events. A trace without kernel events gets its lanes and its length from them.
//!
//! A *provider* is a source of events other than the kernel. A *lane* is a thread's row in the timeline. A *sighting*
//! says only that a thread existed at some time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::header::EtlClock;
use super::record::EtlEvent;
use crate::base::bytes::u32_at;
use crate::event::{Event, Pid, Sighting, ThreadInfo, Tid};
use crate::format::reader::Record;

/// For each tid and pid, the ticks of the thread's first and last event.
#[derive(Default, Serialize, Deserialize)]
pub struct WriterThreads(BTreeMap<(u32, u32), [u64; 2]>);

impl WriterThreads {
    pub fn add(&mut self, event: &EtlEvent) {
        const PID_OFFSET: usize = 12;
        if let (Some(tid), Some(pid), Some(ticks)) =
            (event.running_tid(), u32_at(event.bytes, PID_OFFSET), event.ticks())
        {
            self.widen((tid, pid), [ticks, ticks]);
        }
    }

    pub fn merge(&mut self, others: WriterThreads) {
        for (ids, ticks) in others.0 {
            self.widen(ids, ticks);
        }
    }

    fn widen(&mut self, ids: (u32, u32), [first, last]: [u64; 2]) {
        let known = self.0.entry(ids).or_insert([first, last]);
        *known = [known[0].min(first), known[1].max(last)];
    }

    /// Records that show each thread to exist from its first event to its last.
    pub fn sightings(&self, clock: &EtlClock) -> Vec<Record> {
        let mut events = Vec::new();
        for (&(tid, pid), ticks) in &self.0 {
            let tid = Tid(tid);
            let [first, last] = ticks.map(|ticks| clock.time(ticks));
            events.push(Event::Sighting(Sighting { time: first, tid }));
            events.push(Event::ThreadInfo(ThreadInfo { time: first, tid, pid: Some(Pid(pid)), name: None }));
            events.push(Event::Sighting(Sighting { time: last, tid }));
        }
        events.into_iter().map(Record::from).collect()
    }
}
