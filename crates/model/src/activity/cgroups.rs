//! Which cgroup each process was in.

use runlane_trace::event::Time;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::NameId;

#[derive(Default, Serialize, Deserialize)]
pub struct Cgroups {
    /// By the timeline's index of a process: the path of each cgroup that it came to be in, in time order.
    by_process: FxHashMap<u32, Vec<(Time, NameId)>>,
    first: Option<NameId>,
    are_several: bool,
}

impl Cgroups {
    /// Takes memberships in time order.
    pub(super) fn add(&mut self, process: u32, time: Time, cgroup: NameId) {
        self.are_several |= *self.first.get_or_insert(cgroup) != cgroup;
        let own = self.by_process.entry(process).or_default();
        if own.last().is_none_or(|&(_, last)| last != cgroup) {
            own.push((time, cgroup));
        }
    }

    /// The path of the process's cgroup at `time`. Until a process is first seen in one, it is taken to be there already.
    pub fn of(&self, process: u32, time: Time) -> Option<NameId> {
        let own = self.by_process.get(&process)?;
        let index = own.partition_point(|&(since, _)| since <= time).saturating_sub(1);
        Some(own.get(index)?.1)
    }

    /// Whether the processes are in more than one cgroup, so that a process's cgroup tells something about it.
    pub fn are_several(&self) -> bool {
        self.are_several
    }
}
