//! Arranges the groups of threads as a tree, with each process under its parent.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Pid, Time};
use rustc_hash::FxHashMap;

use super::groups::{Group, GroupKey};

/// How far up to look for an ancestor that matches the filter. Reused pids can make a cycle.
const MAX_GENERATIONS: usize = 64;

/// When each process is first seen.
fn starts(timeline: &Timeline) -> Vec<Time> {
    let mut starts = vec![Time::MAX; timeline.processes.len()];
    for thread in &timeline.threads {
        if let Some(process) = thread.process {
            let start = &mut starts[process as usize];
            *start = thread.started.unwrap_or(Time::MIN).min(*start);
        }
    }
    // A process with no threads is taken to have been there from the beginning.
    starts.into_iter().map(|start| if start == Time::MAX { Time::MIN } else { start }).collect()
}

/// The index of each process's parent. A parent is known only by its pid, so it is the last process to have had that
/// pid when the child started.
fn parents(timeline: &Timeline, starts: &[Time]) -> Vec<Option<usize>> {
    let mut by_pid: FxHashMap<Pid, Vec<usize>> = FxHashMap::default();
    for (index, process) in timeline.processes.iter().enumerate() {
        by_pid.entry(process.pid).or_default().push(index);
    }
    // On Windows a parent must also come before its child in the list, which is in the order that processes started.
    // Windows goes on naming a parent that has exited, so its pid may belong to a later process.
    let is_windows = timeline.is_windows();
    let is_older = |parent: usize, child: usize| {
        starts[parent] <= starts[child] && if is_windows { parent < child } else { parent != child }
    };
    let parent_of = |child: usize| {
        let holders = by_pid.get(&timeline.processes[child].origin.parent?)?;
        holders.iter().copied().rfind(|&holder| is_older(holder, child))
    };
    (0..timeline.processes.len()).map(parent_of).collect()
}

/// Puts each group before its descendants, and siblings in the order that they started.
pub fn arrange(timeline: &Timeline, mut groups: Vec<Group>) -> Vec<Group> {
    let starts = starts(timeline);
    let parents = parents(timeline, &starts);
    let process_of = |group: &Group| match group.key {
        GroupKey::Process(process) => process.map(|process| process as usize),
        GroupKey::Name(_) | GroupKey::Cgroup(_) => None,
    };
    groups.sort_by_key(|group| match process_of(group) {
        Some(process) => (starts[process], timeline.processes[process].pid),
        None => (Time::MAX, Pid(0)),
    });
    let group_of_process: FxHashMap<usize, usize> =
        groups.iter().enumerate().filter_map(|(index, group)| Some((process_of(group)?, index))).collect();
    let mut roots = Vec::new();
    let mut children = vec![Vec::new(); groups.len()];
    for (index, group) in groups.iter().enumerate() {
        let lineage = std::iter::successors(process_of(group), |&process| parents[process]);
        match lineage.skip(1).take(MAX_GENERATIONS).find_map(|ancestor| group_of_process.get(&ancestor)) {
            Some(&parent) => children[parent].push(index),
            None => roots.push(index),
        }
    }

    let mut unplaced: Vec<Option<Group>> = groups.into_iter().map(Some).collect();
    let mut placed: Vec<Group> = Vec::with_capacity(unplaced.len());
    // The members of a cycle are under no root, so every group is tried as one.
    for root in roots.into_iter().chain(0..unplaced.len()) {
        let mut to_visit = vec![(root, 0)];
        while let Some((index, depth)) = to_visit.pop() {
            if let Some(group) = unplaced[index].take() {
                placed.push(Group { depth, ..group });
                to_visit.extend(children[index].iter().rev().map(|&child| (child, depth + 1)));
            }
        }
    }
    count_descendants(&mut placed);
    placed
}

/// `groups` are in depth-first order, with their depths set.
fn count_descendants(groups: &mut [Group]) {
    for index in (0..groups.len()).rev() {
        let mut next = index + 1;
        while groups.get(next).is_some_and(|later| later.depth > groups[index].depth) {
            next += 1 + groups[next].descendants;
        }
        groups[index].descendants = next - index - 1;
    }
}
