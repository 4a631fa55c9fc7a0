//! Putting each process under its parent.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Pid, Time};
use rustc_hash::FxHashMap;

use super::groups::{Group, GroupKey};

/// How far to look for an ancestor that the filter has left. Reused pids can make a ring.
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
    // One that is only listed was there from the beginning.
    starts.into_iter().map(|start| if start == Time::MAX { Time::MIN } else { start }).collect()
}

/// A parent is known only by its pid, so it is the last process to have had that when the child started.
fn parents(timeline: &Timeline, starts: &[Time]) -> Vec<Option<usize>> {
    let mut by_pid: FxHashMap<Pid, Vec<usize>> = FxHashMap::default();
    for (at, process) in timeline.processes.iter().enumerate() {
        by_pid.entry(process.pid).or_default().push(at);
    }
    // Windows goes on naming a parent that has exited, but lists processes in the order that they started.
    let is_windows = timeline.is_windows();
    let is_older = |one: usize, other: usize| {
        starts[one] <= starts[other] && if is_windows { one < other } else { one != other }
    };
    let parent_of = |child: usize| {
        let holders = by_pid.get(&timeline.processes[child].origin.parent?)?;
        holders.iter().copied().rfind(|&holder| is_older(holder, child))
    };
    (0..timeline.processes.len()).map(parent_of).collect()
}

/// Each group is followed by its descendants. Siblings are in the order that they started.
pub fn arrange(timeline: &Timeline, mut groups: Vec<Group>) -> Vec<Group> {
    let starts = starts(timeline);
    let parents = parents(timeline, &starts);
    let process_of = |group: &Group| match group.key {
        GroupKey::Process(process) => process.map(|process| process as usize),
        GroupKey::Name(_) => None,
    };
    groups.sort_by_key(|group| match process_of(group) {
        Some(process) => (starts[process], timeline.processes[process].pid),
        None => (Time::MAX, Pid(0)),
    });
    let places: FxHashMap<usize, usize> =
        groups.iter().enumerate().filter_map(|(at, group)| Some((process_of(group)?, at))).collect();
    let mut roots = Vec::new();
    let mut children = vec![Vec::new(); groups.len()];
    for (at, group) in groups.iter().enumerate() {
        let line = std::iter::successors(process_of(group), |&process| parents[process]);
        match line.skip(1).take(MAX_GENERATIONS).find_map(|ancestor| places.get(&ancestor)) {
            Some(&parent) => children[parent].push(at),
            None => roots.push(at),
        }
    }

    let mut unplaced: Vec<Option<Group>> = groups.into_iter().map(Some).collect();
    let mut placed: Vec<Group> = Vec::with_capacity(unplaced.len());
    // The members of a ring are under no root, so every group is tried as one.
    for root in roots.into_iter().chain(0..unplaced.len()) {
        let mut to_visit = vec![(root, 0)];
        while let Some((at, depth)) = to_visit.pop() {
            if let Some(group) = unplaced[at].take() {
                placed.push(Group { depth, ..group });
                to_visit.extend(children[at].iter().rev().map(|&child| (child, depth + 1)));
            }
        }
    }
    count_descendants(&mut placed);
    placed
}

fn count_descendants(groups: &mut [Group]) {
    for at in (0..groups.len()).rev() {
        let mut next = at + 1;
        while groups.get(next).is_some_and(|later| later.depth > groups[at].depth) {
            next += 1 + groups[next].descendants;
        }
        groups[at].descendants = next - at - 1;
    }
}
