//! Sorts the threads that match the filter into groups, and puts the groups and their threads in order.

use std::cmp::Reverse;

use runlane_analysis::filter::Filter;
use runlane_model::activity::{Activity, NameId};
use runlane_model::timeline::Timeline;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{ROOT_CGROUP, ThreadIndex, Time};
use rustc_hash::FxHashMap;

use super::tree;
use crate::report::names;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ThreadGrouping {
    #[default]
    Process,
    Name,
    Tree,
    Cgroup,
}

impl ThreadGrouping {
    pub fn next(self, has_cgroups: bool) -> ThreadGrouping {
        match self {
            ThreadGrouping::Process if has_cgroups => ThreadGrouping::Cgroup,
            ThreadGrouping::Process | ThreadGrouping::Cgroup => ThreadGrouping::Name,
            ThreadGrouping::Name => ThreadGrouping::Tree,
            ThreadGrouping::Tree => ThreadGrouping::Process,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            ThreadGrouping::Process => "by process",
            ThreadGrouping::Cgroup => "by cgroup: by service or container",
            ThreadGrouping::Name => "by name, whatever its numbers",
            ThreadGrouping::Tree => "as a tree of processes, in the order that they started",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ThreadOrder {
    #[default]
    Busiest,
    MostReady,
    Name,
    Id,
}

impl ThreadOrder {
    pub fn next(self) -> ThreadOrder {
        match self {
            ThreadOrder::Busiest => ThreadOrder::MostReady,
            ThreadOrder::MostReady => ThreadOrder::Name,
            ThreadOrder::Name => ThreadOrder::Id,
            ThreadOrder::Id => ThreadOrder::Busiest,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            ThreadOrder::Busiest => "busiest first",
            ThreadOrder::MostReady => "longest ready first",
            ThreadOrder::Name => "by name",
            ThreadOrder::Id => "by id",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GroupKey {
    /// An index into the timeline's processes. `None` gathers the threads of no known process.
    Process(Option<u32>),
    /// Threads whose names differ only in their numbers, identified by the first of them.
    Name(ThreadIndex),
    /// The path of a cgroup. `None` gathers the threads of the root and of no known cgroup.
    Cgroup(Option<NameId>),
}

#[derive(Clone)]
pub struct Group {
    pub key: GroupKey,
    /// The group's threads that match the filter, in the order of their lanes.
    pub threads: Vec<ThreadIndex>,
    /// Whether all of the group's threads match the filter.
    pub is_unfiltered: bool,
    /// The exits of `threads`, in time order.
    pub exits: Vec<(Time, ThreadIndex)>,
    /// In a tree, how many ancestors the group has.
    pub depth: usize,
    /// In a tree, how many of the groups that follow this one lie below it.
    pub descendants: usize,
}

impl Group {
    /// A group of one thread needs no heading, unless it is a cgroup, or the filter has hidden others of its process.
    pub fn has_heading(&self) -> bool {
        match self.key {
            GroupKey::Cgroup(_) => true,
            GroupKey::Process(Some(_)) if !self.is_unfiltered => true,
            _ => self.threads.len() > 1,
        }
    }
}

/// The groups, in the order of their lanes. `sampled` is the weight of each thread's samples, if there are no switches.
pub fn gather(
    timeline: &Timeline,
    activity: Option<&Activity>,
    filter: &Filter,
    grouping: ThreadGrouping,
    order: ThreadOrder,
    sampled: &[u64],
) -> Vec<Group> {
    let mut groups = partition(timeline, activity, filter, grouping);
    let weight = |thread: ThreadIndex| {
        let shares = timeline.lane(thread).lifetime_shares();
        match order {
            // Ready time counts as busy, so that a thread that is starved of CPU is not listed last.
            ThreadOrder::Busiest => {
                (shares.running + shares.ready).max(sampled.get(thread.at()).copied().unwrap_or(0))
            }
            ThreadOrder::MostReady => shares.ready,
            ThreadOrder::Name | ThreadOrder::Id => 0,
        }
    };
    let by_name = |name: Option<&String>| {
        if order == ThreadOrder::Name { name.map(|name| name.to_lowercase()) } else { None }
    };
    for group in &mut groups {
        group.threads.sort_by_cached_key(|&index| {
            let thread = timeline.thread(index);
            (Reverse(weight(index)), by_name(thread.name.as_ref()), thread.tid)
        });
        group.exits.sort_unstable();
    }
    if grouping == ThreadGrouping::Tree {
        return tree::arrange(timeline, groups);
    }
    groups.sort_by_cached_key(|group| {
        let total = group.threads.iter().map(|&thread| weight(thread)).capped_sum();
        // Where nothing ran, the groups with most threads have most to show.
        let size = if order == ThreadOrder::Busiest { group.threads.len() } else { 0 };
        let (name, id) = match group.key {
            GroupKey::Process(None) | GroupKey::Cgroup(_) => (None, 0),
            GroupKey::Process(Some(process)) => {
                let process = &timeline.processes[process as usize];
                (process.name.as_ref(), process.pid.0)
            }
            GroupKey::Name(first) => (timeline.thread(first).name.as_ref(), timeline.thread(first).tid.0),
        };
        (Reverse((total, size)), by_name(name), id)
    });
    groups
}

/// The groups that have a matching thread, unsorted.
fn partition(
    timeline: &Timeline,
    activity: Option<&Activity>,
    filter: &Filter,
    grouping: ThreadGrouping,
) -> Vec<Group> {
    let mut groups = Vec::new();
    let mut group_indices = FxHashMap::default();
    let mut first_named: FxHashMap<String, ThreadIndex> = FxHashMap::default();
    for index in timeline.thread_indices() {
        let thread = timeline.thread(index);
        let key = match grouping {
            ThreadGrouping::Process | ThreadGrouping::Tree => GroupKey::Process(thread.process),
            ThreadGrouping::Name => {
                GroupKey::Name(*first_named.entry(names::family(timeline, index)).or_insert(index))
            }
            ThreadGrouping::Cgroup => GroupKey::Cgroup(activity.and_then(|activity| {
                let path = activity.cgroups.of(thread.process?, timeline.span.to)?;
                (activity.names.get(path) != ROOT_CGROUP).then_some(path)
            })),
        };
        let group_index = *group_indices.entry(key).or_insert_with(|| {
            groups.push(Group {
                key,
                threads: Vec::new(),
                is_unfiltered: true,
                exits: Vec::new(),
                depth: 0,
                descendants: 0,
            });
            groups.len() - 1
        });
        let group = &mut groups[group_index];
        if filter.matches(timeline, index) {
            group.threads.push(index);
            if let Some(exit) = thread.exited {
                group.exits.push((exit, index));
            }
        } else {
            group.is_unfiltered = false;
        }
    }
    groups.retain(|group| !group.threads.is_empty());
    groups
}
