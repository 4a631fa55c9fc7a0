//! Numbers the threads and processes of a JSON trace. A file may give any text as a pid or a tid, and may use one tid in
//! several processes. An id stays as it is where it can, and the others get numbers above all of those.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::event::JsonEvent;
use crate::base::bytes::text_up_to;
use crate::base::limits;
use crate::event::{Event, Pid, Process, ProcessChange, Sighting, Span, ThreadInfo, Tid, Time};
use crate::format::linux::Task;

/// Leaves room above for the numbers that are given out.
const MAX_KEPT_ID: i32 = i32::MAX - 2 * limits::THREADS as i32;

#[derive(Default)]
struct Owner {
    number: i32,
    name: Option<String>,
}

#[derive(Default)]
struct JsonThread {
    owner: Owner,
    /// The file's first and last time of the thread. `None` if only metadata names it.
    nanos: Option<(i64, i64)>,
}

#[derive(Default)]
struct JsonProcess {
    owner: Owner,
    threads: BTreeMap<String, JsonThread>,
}

#[derive(Default)]
pub struct ThreadTable {
    processes: BTreeMap<String, JsonProcess>,
    pub thread_count: usize,
}

fn entry<'a, Value: Default>(map: &'a mut BTreeMap<String, Value>, key: &str) -> &'a mut Value {
    // Looking first saves making a string for each event.
    if !map.contains_key(key) {
        map.insert(key.to_owned(), Value::default());
    }
    map.get_mut(key).expect("it was just added")
}

/// Numbers `owners`, which come with their ids in the file. An id that is no number names its owner.
fn give_numbers(owners: Vec<(&String, &mut Owner)>) {
    let kept = |id: &str| id.parse().ok().filter(|number| (1..=MAX_KEPT_ID).contains(number));
    let mut last: i32 = owners.iter().filter_map(|(id, _)| kept(id)).max().unwrap_or(0);
    let mut taken = FxHashSet::default();
    for (id, owner) in owners {
        owner.number = kept(id).filter(|&number| taken.insert(number)).unwrap_or_else(|| {
            last += 1;
            last
        });
        if owner.name.is_none() && !id.is_empty() && id.parse::<i64>().is_err() {
            owner.name = Some(text_up_to(id.as_bytes(), limits::NAME_BYTES));
        }
    }
}

/// An event without a tid is on its process's main thread.
fn tid_of<'a>(event: &JsonEvent<'a>) -> Cow<'a, str> {
    let tid = event.tid();
    if tid.is_empty() { event.pid() } else { tid }
}

impl ThreadTable {
    fn thread(&mut self, event: &JsonEvent) -> &mut JsonThread {
        let threads = &mut entry(&mut self.processes, &event.pid()).threads;
        let tid = tid_of(event);
        self.thread_count += usize::from(!threads.contains_key(&*tid));
        entry(threads, &tid)
    }

    /// Notes that the event's thread was there between these two of the file's times.
    pub fn see(&mut self, event: &JsonEvent, from: i64, to: i64) {
        let nanos = &mut self.thread(event).nanos;
        *nanos = Some(nanos.map_or((from, to), |(first, last)| (first.min(from), last.max(to))));
    }

    /// Takes a name from a metadata event, if it gives one.
    pub fn learn(&mut self, event: &JsonEvent) {
        let arguments = event.arguments();
        let name = arguments.get("name").and_then(|name| name.as_str());
        let name = name.map(|name| text_up_to(name.as_bytes(), limits::NAME_BYTES));
        match &*event.name() {
            "thread_name" => self.thread(event).owner.name = name,
            "process_name" => {
                // Processes count towards the limit on threads too.
                self.thread(event);
                entry(&mut self.processes, &event.pid()).owner.name = name;
            }
            _ => {}
        }
    }

    /// Gives out the numbers. Nothing may be added afterwards.
    pub fn seal(&mut self) {
        give_numbers(self.processes.iter_mut().map(|(id, process)| (id, &mut process.owner)).collect());
        let threads = self.processes.values_mut().flat_map(|process| &mut process.threads);
        let with_events = threads.filter(|(_, thread)| thread.nanos.is_some());
        give_numbers(with_events.map(|(id, thread)| (id, &mut thread.owner)).collect());
    }

    pub fn task_of(&self, event: &JsonEvent) -> Task {
        let Some(process) = self.processes.get(&*event.pid()) else { return Task::UNKNOWN };
        let thread = process.threads.get(&*tid_of(event)).filter(|thread| thread.nanos.is_some());
        Task {
            tid: thread.map_or(Task::UNKNOWN.tid, |thread| thread.owner.number),
            tgid: process.owner.number,
        }
    }

    /// The events that give the trace its threads, its processes and its length.
    pub fn sightings(&self, shift_nanos: i64) -> Vec<Event> {
        let time = |nanos: i64| Time::from_wide(i128::from(nanos) + i128::from(shift_nanos));
        let mut events = Vec::new();
        for process in self.processes.values() {
            let pid = Pid(process.owner.number as u32);
            for thread in process.threads.values() {
                let Some(span) = thread.nanos.map(|(from, to)| Span::new(time(from), time(to))) else {
                    continue;
                };
                let tid = Tid(thread.owner.number as u32);
                let name = thread.owner.name.clone();
                events.extend([span.from, span.to].map(|time| Event::Sighting(Sighting { time, tid })));
                events.push(Event::ThreadInfo(ThreadInfo { time: span.from, tid, pid: Some(pid), name }));
                events.push(Event::Process(Box::new(Process {
                    name: process.owner.name.clone(),
                    ..Process::new(span.from, pid, ProcessChange::Rundown)
                })));
            }
        }
        events
    }
}
