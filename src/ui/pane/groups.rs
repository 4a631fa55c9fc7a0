//! Sorting the threads that match the filter into groups, and those into order.

use std::cmp::Reverse;

use runlane_analysis::filter::Filter;
use runlane_model::timeline::Timeline;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{ThreadIndex, Time};
use rustc_hash::FxHashMap;

use super::tree;
use crate::report::names;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Process,
    Name,
    Tree,
}

impl Grouping {
    pub fn next(self) -> Grouping {
        match self {
            Grouping::Process => Grouping::Name,
            Grouping::Name => Grouping::Tree,
            Grouping::Tree => Grouping::Process,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Grouping::Process => "by process",
            Grouping::Name => "by name, whatever its numbers",
            Grouping::Tree => "as a tree of processes, in the order that they started",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Busiest,
    MostReady,
    Name,
    Id,
}

impl Order {
    pub fn next(self) -> Order {
        match self {
            Order::Busiest => Order::MostReady,
            Order::MostReady => Order::Name,
            Order::Name => Order::Id,
            Order::Id => Order::Busiest,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Order::Busiest => "busiest first",
            Order::MostReady => "longest ready first",
            Order::Name => "by name",
            Order::Id => "by id",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GroupKey {
    /// An index into the timeline's processes. `None` gathers the threads of no known process.
    Process(Option<u32>),
    /// The first thread with a name like theirs.
    Name(ThreadIndex),
}

#[derive(Clone)]
pub struct Group {
    pub key: GroupKey,
    /// Those that match the filter, in order.
    pub threads: Vec<ThreadIndex>,
    /// The filter has taken none away.
    pub is_entire: bool,
    /// In time order.
    pub exits: Vec<(Time, ThreadIndex)>,
    /// In a tree: how many groups are above it, and how many of those that follow it are below it.
    pub depth: usize,
    pub descendants: usize,
}

impl Group {
    /// A process with one thread needs none.
    pub fn has_heading(&self) -> bool {
        self.threads.len() > 1 || !self.is_entire && matches!(self.key, GroupKey::Process(Some(_)))
    }
}

pub fn gather(
    timeline: &Timeline,
    filter: &Filter,
    grouping: Grouping,
    order: Order,
    sampled: &[u64],
) -> Vec<Group> {
    let mut groups = partition(timeline, filter, grouping);
    let weight = |thread: ThreadIndex| {
        let shares = timeline.lane(thread).lifetime_shares();
        match order {
            // A starved thread is as busy as it is allowed to be.
            Order::Busiest => {
                (shares.running + shares.ready).max(sampled.get(thread.at()).copied().unwrap_or(0))
            }
            Order::MostReady => shares.ready,
            Order::Name | Order::Id => 0,
        }
    };
    let by_name =
        |name: Option<&String>| name.filter(|_| order == Order::Name).map(|name| name.to_lowercase());
    for group in &mut groups {
        group.threads.sort_by_cached_key(|&index| {
            let thread = timeline.thread(index);
            (Reverse(weight(index)), by_name(thread.name.as_ref()), thread.tid)
        });
        group.exits.sort_unstable();
    }
    if grouping == Grouping::Tree {
        return tree::arrange(timeline, groups);
    }
    groups.sort_by_cached_key(|group| {
        let total = group.threads.iter().map(|&thread| weight(thread)).capped_sum();
        // Where nothing ran, the groups with most threads have most to show.
        let size = if order == Order::Busiest { group.threads.len() } else { 0 };
        let (name, id) = match group.key {
            GroupKey::Process(None) => (None, 0),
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

fn partition(timeline: &Timeline, filter: &Filter, grouping: Grouping) -> Vec<Group> {
    let mut groups = Vec::new();
    let mut places = FxHashMap::default();
    let mut first_named: FxHashMap<String, ThreadIndex> = FxHashMap::default();
    for index in timeline.thread_indices() {
        let thread = timeline.thread(index);
        let key = match grouping {
            Grouping::Process | Grouping::Tree => GroupKey::Process(thread.process),
            Grouping::Name => {
                GroupKey::Name(*first_named.entry(names::family(timeline, index)).or_insert(index))
            }
        };
        let place = *places.entry(key).or_insert_with(|| {
            groups.push(Group {
                key,
                threads: Vec::new(),
                is_entire: true,
                exits: Vec::new(),
                depth: 0,
                descendants: 0,
            });
            groups.len() - 1
        });
        let group = &mut groups[place];
        if filter.matches(timeline, index) {
            group.threads.push(index);
            group.exits.extend(thread.exited.map(|exit| (exit, index)));
        } else {
            group.is_entire = false;
        }
    }
    groups.retain(|group| !group.threads.is_empty());
    groups
}
