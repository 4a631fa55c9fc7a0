//! The threads that wrote providers' events. In a trace without the kernel's events, they give it lanes and a length.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::header::EtlClock;
use super::record::RawEvent;
use crate::base::bytes::u32_at;
use crate::event::{Event, Pid, Sighting, ThreadInfo, Tid};
use crate::format::reader::Record;

/// By tid and pid, the ticks of the first event and of the last.
#[derive(Default, Serialize, Deserialize)]
pub struct Writers(BTreeMap<(u32, u32), [u64; 2]>);

impl Writers {
    pub fn add(&mut self, event: &RawEvent) {
        const PID_AT: usize = 12;
        if let (Some(tid), Some(pid), Some(ticks)) =
            (event.running(), u32_at(event.bytes, PID_AT), event.ticks())
        {
            self.widen((tid, pid), [ticks, ticks]);
        }
    }

    pub fn merge(&mut self, others: Writers) {
        for (ids, ticks) in others.0 {
            self.widen(ids, ticks);
        }
    }

    fn widen(&mut self, ids: (u32, u32), [first, last]: [u64; 2]) {
        let known = self.0.entry(ids).or_insert([first, last]);
        *known = [known[0].min(first), known[1].max(last)];
    }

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
