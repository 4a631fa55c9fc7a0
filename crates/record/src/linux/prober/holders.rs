//! Finds the processes that have a file open, such as the other end of a pipe. Only a search through their descriptors
//! tells, so the answers are remembered for a while, and searches of the whole machine are rationed.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use runlane_trace::base::bytes::text;
use runlane_trace::base::command_line::{telling_argument, title};
use rustc_hash::FxHashMap;

use super::MILLISECOND;
use super::descriptors::Access;
use super::waits::{BlockedCall, Effort};
use crate::linux::machine;

/// How long an answer is trusted for a brief wait.
const REMEMBERED_NANOS: u64 = 250 * MILLISECOND;
/// How long it is trusted for a wait that lasts, at most. A pipe's ends change hands while a pipeline starts.
const FRESH_NANOS: u64 = 20 * MILLISECOND;
/// All answers are dropped when there are more than this.
const MAX_REMEMBERED: usize = 4096;
/// After a search of the whole machine, there is none for this many times as long as it took.
const REST_FACTOR: u64 = 100;
/// A search is given up after this long, and then names nobody.
const MAX_SEARCH_NANOS: u64 = 30 * MILLISECOND;
/// Parents can seem to form a cycle while pids are reused.
const MAX_GENERATIONS: usize = 64;
/// A longer title would crowd a finding's sentence.
const MAX_TITLE_BYTES: usize = 100;

/// Who has a lock, or is at the other end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub pid: u32,
    /// The thread, if that is certain.
    pub tid: Option<u32>,
    /// `python3 (backup.py)`. It is empty for a thread of the waiter's own process.
    pub name: String,
    pub is_one_of_several: bool,
}

/// `None` if the process is gone, or is hidden.
pub fn process(pid: u32) -> Option<Holder> {
    let program = machine::name_of(pid)?;
    let line = text(&machine::command_line(pid));
    let short_title = title(&line).filter(|title| title.len() <= MAX_TITLE_BYTES);
    let name = match short_title.or_else(|| telling_argument(&line)) {
        Some(argument) if argument != program => format!("{program} ({argument})"),
        _ => program,
    };
    let tid = (machine::thread_count(pid) == Some(1)).then_some(pid);
    Some(Holder { pid, tid, name, is_one_of_several: false })
}

/// What to search for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct OpenFile {
    /// What a descriptor's link reads.
    pub link: String,
    /// If set, a descriptor matches only if it was opened with this access.
    pub access: Option<Access>,
}

impl OpenFile {
    /// The process's descriptors for the file.
    pub fn descriptors_in(&self, pid: u32) -> impl Iterator<Item = String> {
        const OWNER_READS: u32 = 0o400;
        const OWNER_WRITES: u32 = 0o200;
        let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        let matching = entries.filter(move |entry| {
            // The permissions of the link itself say how the file was opened.
            let allows = |access: Access| {
                let bit = if access == Access::Read { OWNER_READS } else { OWNER_WRITES };
                entry.metadata().is_ok_and(|link| link.permissions().mode() & bit != 0)
            };
            std::fs::read_link(entry.path())
                .is_ok_and(|link| link.as_os_str().as_bytes() == self.link.as_bytes())
                && self.access.is_none_or(allows)
        });
        matching.map(|entry| entry.file_name().to_string_lossy().into_owned())
    }
}

fn lineage(pid: u32) -> Vec<u32> {
    std::iter::successors(Some(pid), |&child| machine::parent_of(child)).take(MAX_GENERATIONS).collect()
}

/// The one of `pids` to name as the holder. A child inherits its parent's descriptors, so if one of them is the
/// ancestor of all the others, it stands for them.
pub fn choose(waiter: u32, mut pids: Vec<u32>) -> Option<Holder> {
    if let [only] = pids[..] {
        return process(only);
    }
    // The waiter's own ancestors only passed the descriptor on.
    let own_lineage = lineage(waiter);
    pids.retain(|pid| !own_lineage.contains(pid));
    let lineages: Vec<Vec<u32>> = pids.iter().take(MAX_GENERATIONS).map(|&pid| lineage(pid)).collect();
    let &eldest = pids.iter().find(|pid| lineages.iter().all(|lineage| lineage.contains(pid)))?;
    Some(Holder { is_one_of_several: true, ..process(eldest)? })
}

struct Answer {
    /// `None` if the file was met once, and no search was made yet.
    found_at: Option<u64>,
    holder: Option<Holder>,
}

#[derive(Default)]
pub struct Holders {
    recorded: Vec<u32>,
    /// By the waiter's pid and the file.
    answers: FxHashMap<(u32, OpenFile), Answer>,
    next_wide_search: u64,
}

impl Holders {
    pub fn set_recorded(&mut self, pids: impl Iterator<Item = u32>) {
        self.recorded.clear();
        self.recorded.extend(pids);
    }

    /// The process that has `file` open. Brief waits get a search only once they recur on one file.
    pub fn of(&mut self, call: &BlockedCall, file: OpenFile) -> Option<Holder> {
        let now = machine::now();
        if self.answers.len() >= MAX_REMEMBERED {
            self.answers.clear();
        }
        let key = (call.task.pid, file);
        let max_age = if call.effort == Effort::Quick { REMEMBERED_NANOS } else { FRESH_NANOS };
        match self.answers.get(&key) {
            Some(Answer { found_at: Some(time), holder }) if now < time + max_age => return holder.clone(),
            None if call.effort == Effort::Quick => {
                self.answers.insert(key, Answer { found_at: None, holder: None });
                return None;
            }
            _ => {}
        }
        let (waiter, file) = &key;
        let has_it = |pid: u32| file.descriptors_in(pid).next().is_some();
        let earlier = self.answers.get(&key).and_then(|answer| answer.holder.clone());
        let holder = match earlier {
            Some(holder) if !holder.is_one_of_several && has_it(holder.pid) => process(holder.pid),
            _ => choose(*waiter, self.search(&has_it)),
        };
        self.answers.insert(key, Answer { found_at: Some(now), holder: holder.clone() });
        holder
    }

    /// The recorded processes that are wanted, or if there are none, the machine's others.
    pub fn search(&mut self, is_wanted: &dyn Fn(u32) -> bool) -> Vec<u32> {
        let began = machine::now();
        let among = |pids: &[u32]| {
            let mut found = Vec::new();
            for &pid in pids {
                if machine::now() > began + MAX_SEARCH_NANOS {
                    return Vec::new();
                }
                if is_wanted(pid) {
                    found.push(pid);
                }
            }
            found
        };
        let recorded = among(&self.recorded);
        if !recorded.is_empty() || began < self.next_wide_search {
            return recorded;
        }
        let mut others = machine::processes();
        others.retain(|pid| self.recorded.binary_search(pid).is_err() && *pid != std::process::id());
        let found = among(&others);
        let now = machine::now();
        self.next_wide_search =
            now + (now - began) * if found.is_empty() { REST_FACTOR } else { REST_FACTOR / 10 };
        found
    }
}
