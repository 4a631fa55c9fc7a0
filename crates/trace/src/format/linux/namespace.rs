//! Maps the task ids of a pid namespace to the host's.
//!
//! In a container, perf stamps each sample with the container's ids, while the tracepoint's payload has the host's.
//! So each task that wrote a tracepoint reveals both of its tids.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Task;
use crate::event::{Span, Time};

#[derive(Default, Serialize, Deserialize)]
pub struct Namespace {
    /// For each tid in the container, the host's tids that it stood for, and when each was seen.
    hosts: FxHashMap<i32, Vec<(i32, Span)>>,
}

impl Namespace {
    /// Whether a sample's stamped tid and its payload's tid show that there is a namespace. A dying task is stamped
    /// -1, which shows nothing.
    pub fn ids_show_namespace(stamped: i32, host: i32) -> bool {
        stamped >= 0 && host >= 0 && stamped != host
    }

    /// Notes that the tid `stamped` stood for the tid `host` at `time`. Tasks outside the container are stamped 0,
    /// and are ignored.
    pub fn learn(&mut self, time: Time, stamped: i32, host: i32) {
        if stamped <= 0 || host <= 0 {
            return;
        }
        let hosts = self.hosts.entry(stamped).or_default();
        let now = Span::new(time, time);
        match hosts.iter_mut().rfind(|(known, _)| *known == host) {
            Some((_, seen)) => *seen = seen.joined(now),
            None => hosts.push((host, now)),
        }
    }

    pub fn host_tids(&self) -> impl Iterator<Item = i32> {
        self.hosts.values().flatten().map(|&(host, _)| host)
    }

    /// The host's ids for a task at `time`, with -1 for an id that never ran in the trace.
    #[inline(never)]
    pub fn on_host(&self, task: Task, time: Time) -> Task {
        // A reused tid has several candidates, which are told apart by when they were seen.
        let candidates = |id: i32| self.hosts.get(&id).into_iter().flatten();
        // Of the host tids last seen at or after `time`, the one that appeared first.
        let still_to_be_seen =
            |id: i32| candidates(id).filter(|(_, seen)| seen.to >= time).min_by_key(|(_, seen)| seen.from);
        // Of the host tids first seen at or before `time`, the one that appeared last.
        let seen_last =
            |id: i32| candidates(id).filter(|(_, seen)| seen.from <= time).max_by_key(|(_, seen)| seen.from);
        // A tid prefers the candidate still to be seen, since a task is created and named before it runs. A pid prefers
        // the one seen last, since a process lives on while its leader sleeps.
        let tid = still_to_be_seen(task.tid).or(seen_last(task.tid));
        let tgid =
            if task.tgid == task.tid { tid } else { seen_last(task.tgid).or(still_to_be_seen(task.tgid)) };
        let id = |found: Option<&(i32, Span)>| found.map_or(-1, |&(host, _)| host);
        Task { tid: id(tid), tgid: id(tgid) }
    }
}
