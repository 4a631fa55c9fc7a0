//! Finds the threads and processes that the watched ones start.
//!
//! The kernel hands out ids in rising order, and `/proc/loadavg` gives the latest. So a search tries only the new ids.
//! Now and then all processes are listed too, since a sandbox may fake that file, and ids wrap around.

use std::collections::BTreeMap;

use procfs::process::Status;
use procfs::{Current, FromRead, LoadAverage};
use rustc_hash::FxHashSet;

use super::MILLISECOND;
use super::process::WatchedProcess;
use crate::linux::records::Task;
use crate::linux::{keeper, machine};

/// With more new ids than this, listing all processes is quicker than trying each id.
const MAX_TRIED_IDS: u32 = 500;
const LISTING_INTERVAL_NANOS: u64 = 500 * MILLISECOND;

pub struct NewTask {
    pub task: Task,
    /// The process that started the task. For a thread, that is its own.
    pub parent: u32,
}

pub struct Discovery {
    latest_id: u32,
    /// The ids that the last search did not find. A task has its id a moment before it is in `/proc`.
    unseen_ids: Vec<u32>,
    searched_until: u64,
    listed: FxHashSet<u32>,
    listed_at: u64,
    watches_everything: bool,
    marker_setting: Option<String>,
}

fn latest_id() -> u32 {
    LoadAverage::current().map_or(0, |load| load.latest_pid)
}

impl Discovery {
    /// Notes which tasks exist now. They will not be found as new.
    pub fn new() -> Discovery {
        let now = machine::now();
        Discovery {
            latest_id: latest_id(),
            unseen_ids: Vec::new(),
            searched_until: now,
            listed: machine::processes().into_iter().collect(),
            listed_at: now,
            watches_everything: false,
            marker_setting: None,
        }
    }

    /// Says which new processes are wanted, beside the children of watched ones: all, or those with `marker_setting` in
    /// their environment. That finds a daemon whose parent was gone before it was seen.
    pub fn of(self, watches_everything: bool, marker_setting: Option<String>) -> Discovery {
        Discovery { watches_everything, marker_setting, ..self }
    }

    /// The time of the last search.
    pub fn searched_until(&self) -> u64 {
        self.searched_until
    }

    /// The tasks that were started since the last search, with parents before their children.
    pub fn search(&mut self, watched: &BTreeMap<u32, WatchedProcess>) -> Vec<NewTask> {
        self.searched_until = machine::now();
        let previous_id = std::mem::replace(&mut self.latest_id, latest_id());
        let are_few = self.latest_id.wrapping_sub(previous_id) <= MAX_TRIED_IDS;
        let new_ids = if are_few { previous_id + 1..self.latest_id + 1 } else { 0..0 };
        let mut ids = std::mem::take(&mut self.unseen_ids);
        ids.extend(new_ids.clone());
        if !are_few || self.searched_until >= self.listed_at + LISTING_INTERVAL_NANOS {
            ids.extend(self.list(watched));
        }
        ids.sort_unstable();
        ids.dedup();
        let mut found: Vec<NewTask> = Vec::new();
        let mut new_pids = FxHashSet::default();
        for id in ids {
            let status = std::fs::read(format!("/proc/{id}/status")).ok();
            let Some(status) =
                status.and_then(|bytes| Status::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok())
            else {
                if new_ids.contains(&id) {
                    self.unseen_ids.push(id);
                }
                continue;
            };
            let task = Task { pid: status.tgid as u32, tid: id };
            let is_process = task.pid == task.tid;
            let parent = if is_process { status.ppid as u32 } else { task.pid };
            let is_known = watched.get(&task.pid).is_some_and(|process| process.has_had(id));
            let is_wanted = watched.contains_key(&parent)
                || new_pids.contains(&parent)
                || is_process && self.is_wanted_alone(id);
            if is_wanted && !is_known {
                new_pids.insert(task.pid);
                found.push(NewTask { task, parent });
            }
        }
        found
    }

    fn is_wanted_alone(&self, pid: u32) -> bool {
        self.watches_everything
            || self.marker_setting.as_ref().is_some_and(|setting| keeper::has_setting(pid, setting))
    }

    /// The processes that were not in the last listing, and the threads that a watched process has beyond the known.
    fn list(&mut self, watched: &BTreeMap<u32, WatchedProcess>) -> Vec<u32> {
        let earlier = std::mem::replace(&mut self.listed, machine::processes().into_iter().collect());
        self.listed_at = self.searched_until;
        let mut ids: Vec<u32> = self.listed.difference(&earlier).copied().collect();
        ids.retain(|pid| !watched.contains_key(pid));
        for (&pid, process) in watched.iter().filter(|(_, process)| process.has_unknown_threads()) {
            ids.extend(machine::threads_of(pid).into_iter().filter(|&tid| !process.has_had(tid)));
        }
        ids
    }
}
