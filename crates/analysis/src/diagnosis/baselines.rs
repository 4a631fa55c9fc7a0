//! Sets each group of a subject's steps against the subject's baseline. A group that is well above it is a *candidate*
//! for a finding. A *walk* is one of the subject's members, or a sampled window of one.

use std::cmp::Reverse;

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::Span;
use rustc_hash::FxHashMap;

use super::Outliers;
use super::account::{Account, Share, Walk};
use super::candidate::Candidate;
use super::groups::{Doing, Group, GroupKey};
use super::hot_code::HotSpot;
use super::running::total;
use super::subjects::{Baseline, Following, Subject, SubjectKind};
use crate::LoadedTrace;
use crate::blind_spots::merged;
use crate::labels::{Cause, Object, ObjectKind};
use crate::policy::POLICY;

/// A subject with its walks.
pub struct Accounted {
    pub subject: Subject,
    pub account: Account,
    pub groups: Vec<Group>,
    /// These two are empty unless the subject's baseline is its typical member.
    pub slow_account: Account,
    pub slow_groups: Vec<Group>,
}

impl Accounted {
    /// The findings of the subject, which has this index.
    pub fn candidates(&self, loaded: &LoadedTrace, index: usize) -> Vec<Candidate> {
        let mut candidates = match self.subject.baseline {
            Baseline::Zero => self.largest_parts(loaded),
            Baseline::Work => self.losses(loaded),
            Baseline::Deadline => self.missed_deadlines(loaded),
            Baseline::Typical { .. } => {
                let mut candidates = self.steady_losses(loaded);
                let mut excesses = self.excesses(loaded);
                excesses
                    .retain(|excess| candidates.iter().all(|steady| steady.group.key != excess.group.key));
                candidates.extend(excesses);
                candidates
            }
        };
        for candidate in &mut candidates {
            candidate.subject = index;
        }
        candidates
    }

    /// Whether the trace says anything of a group's time. With slices alone, it says at least which slice that was in.
    fn is_telling(&self, loaded: &LoadedTrace, key: GroupKey) -> bool {
        key.doing != Doing::Unknown
            || self.subject.is_on_screen()
            || self.subject.kind == SubjectKind::Slices && !loaded.timeline.shows_scheduling()
    }

    /// With a baseline of zero: the largest part, and each other that is worth a fix of its own.
    fn largest_parts(&self, loaded: &LoadedTrace) -> Vec<Candidate> {
        let whole = self.subject.nanos();
        let is_large = |cost: u64| {
            POLICY.is_major(cost, whole) || cost >= POLICY.min_cost.max(whole / POLICY.minor_divisor)
        };
        // Nobody is known to wait for a busy thread, so its pauses are no loss.
        let is_pause = |group: &Group| {
            self.subject.kind == SubjectKind::Running
                && (group.key.doing == Doing::Waiting || group.key.cause == Cause::Dependency)
        };
        let telling =
            self.groups.iter().filter(|group| self.is_telling(loaded, group.key) && !is_pause(group));
        let mut candidates = Vec::new();
        for (rank, group) in telling.enumerate() {
            if rank == 0 || is_large(group.nanos) {
                candidates.extend(self.parts_of(loaded, group));
            }
        }
        join_kernel_time_to_its_waits(&mut candidates);
        candidates.sort_by_key(|candidate| Reverse(candidate.finding.cost));
        let large_count = candidates.partition_point(|candidate| is_large(candidate.finding.cost));
        // A thread that is a subject only because it seemed busy has no running to report if it mostly did not run.
        let only_seemed_busy = self.subject.kind == SubjectKind::Running
            && candidates.first().is_some_and(|first| first.finding.cause == Cause::Interrupts);
        candidates.truncate(if only_seemed_busy { 1 } else { large_count.max(1) });
        candidates
    }

    /// A group as one finding. Running is divided into its hot spots, and the time in the kernel.
    fn parts_of(&self, loaded: &LoadedTrace, group: &Group) -> Vec<Candidate> {
        let whole =
            |cost: u64| Candidate::new(loaded, &self.subject, &self.account, group.clone(), cost, None);
        if !group.is_work() {
            return vec![whole(group.nanos)];
        }
        let running = group.divided_running(loaded);
        let own_nanos = group.nanos - running.other_nanos();
        let mut spots = loaded.code.map(|code| HotSpot::split(code, &running.stacks)).unwrap_or_default();
        // Dividing by weights rounds down, and the first part takes up what that leaves.
        let divided: u64 = spots.iter().map(|spot| spot.nanos).capped_sum();
        if let Some(first) = spots.first_mut() {
            first.nanos += own_nanos.saturating_sub(divided);
        }
        let mut parts: Vec<Candidate> = spots
            .into_iter()
            .map(|spot| Candidate { hot_spot: Some(spot.clone()), ..whole(spot.nanos) })
            .collect();
        if parts.is_empty() && own_nanos > 0 {
            parts.push(whole(own_nanos));
        }
        for (cause, stacks) in &running.overheads {
            let mut part = whole(total(stacks));
            part.finding.cause = *cause;
            part.finding.object = Object::of_overhead(*cause);
            let describe = if *cause == Cause::Imports { HotSpot::of_imports } else { HotSpot::of };
            part.hot_spot = loaded.code.and_then(|code| describe(code, stacks));
            parts.push(part);
        }
        if let Some(kernel) = running.kernel {
            let mut part = whole(kernel.nanos);
            part.finding.object = Some(Object::of(ObjectKind::Kernel));
            if let Some(cause) = kernel.cause {
                part.finding.cause = cause;
                part.finding.kernel = Some(kernel.counts);
                part.hot_spot = loaded.code.and_then(|code| HotSpot::of(code, &kernel.stacks));
            }
            parts.push(part);
        }
        parts
    }

    /// Where work is expected: each other group, in the members of which it is a major part.
    fn losses(&self, loaded: &LoadedTrace) -> Vec<Candidate> {
        let lost = self.groups.iter().filter(|group| !group.is_work() && group.key.doing != Doing::Unknown);
        let losses = lost.filter_map(|group| {
            let counted =
                in_walks(group, |walk, nanos| POLICY.is_major(nanos, self.account.walks[walk].nanos));
            (counted.nanos >= POLICY.min_cost).then(|| {
                let cost = counted.nanos;
                Candidate::new(loaded, &self.subject, &self.account, counted, cost, None)
            })
        });
        losses.collect()
    }

    /// For frames: each missed one is put down to the group that has most of its time. It costs that group's time, up to
    /// how late the frame was.
    fn missed_deadlines(&self, loaded: &LoadedTrace) -> Vec<Candidate> {
        // For each walk, the time and the index of its largest group.
        let mut largest = vec![(0_u64, 0); self.account.walks.len()];
        for (index, group) in self.groups.iter().enumerate() {
            for shares in group.shares.chunk_by(|one, next| one.walk == next.walk) {
                let so_far = &mut largest[shares[0].walk as usize];
                *so_far = (shares.iter().map(|share| share.nanos).capped_sum(), index).max(*so_far);
            }
        }
        let mut costs = vec![0_u64; self.groups.len()];
        for (walk, &(nanos, index)) in self.account.walks.iter().zip(&largest) {
            let Following::Frame(frame) = walk.member.following else { continue };
            let frame = &loaded.activity.frames.list[frame as usize];
            if frame.is_missed {
                // A frame that began late or was dropped may be shorter than its deadline.
                let late = frame.span.nanos().checked_sub(frame.deadline_nanos).unwrap_or(frame.span.nanos());
                costs[index] = costs[index].saturating_add(nanos.min((late as f64 * walk.members()) as u64));
            }
        }
        let with_costs = self.groups.iter().zip(costs).enumerate().filter(|&(_, (_, cost))| cost > 0);
        let candidate = |(index, (group, cost)): (usize, (&Group, u64))| {
            let counted = in_walks(group, |walk, _| largest[walk].1 == index);
            Candidate::new(loaded, &self.subject, &self.account, counted, cost, None)
        };
        with_costs.map(candidate).collect()
    }

    /// In a family: what the ordinary members lose over a third of their time to, unless that is work. Its baseline is zero.
    fn steady_losses(&self, loaded: &LoadedTrace) -> Vec<Candidate> {
        let is_loss = |group: &&Group| {
            !group.is_work()
                && group.key.doing != Doing::Unknown
                && group.nanos > self.subject.members.nanos / 3
        };
        let Some(group) = self.groups.iter().find(is_loss) else { return Vec::new() };
        let mut account = self.account.clone();
        let mut shares = group.shares.clone();
        let first_slow_walk = account.walks.len() as u32;
        let renumbered = |share: &Share| Share { walk: share.walk + first_slow_walk, ..*share };
        account.walks.extend(&self.slow_account.walks);
        account.shares.extend(self.slow_account.shares.iter().map(renumbered));
        for slow in self.slow_groups.iter().filter(|slow| slow.key == group.key) {
            shares.extend(slow.shares.iter().map(renumbered));
        }
        let group = Group::new(group.key, shares);
        // Rare and tiny work items are mostly the latency of their own wake-ups, which delays nobody.
        let extent =
            account.walks.iter().map(|walk| walk.member.span).reduce(Span::joined).unwrap_or_default();
        let is_noticeable = group.nanos / self.subject.count().max(1) >= POLICY.noticeable;
        if group.nanos < POLICY.min_cost || !is_noticeable && !POLICY.is_major(group.nanos, extent.nanos()) {
            return Vec::new();
        }
        let cost = group.nanos;
        vec![Candidate::new(loaded, &self.subject, &account, group, cost, None)]
    }

    /// In a family: what its slow members spend beyond what an ordinary one does.
    fn excesses(&self, loaded: &LoadedTrace) -> Vec<Candidate> {
        let Baseline::Typical { median, is_steady, .. } = self.subject.baseline else { return Vec::new() };
        let ordinary_count = self.subject.members.count.max(1);
        let usual: FxHashMap<GroupKey, u64> =
            self.groups.iter().map(|group| (group.key, group.nanos / ordinary_count)).collect();
        let walks = &self.slow_account.walks;
        let mut candidates = Vec::new();
        for group in self.slow_groups.iter().filter(|group| self.is_telling(loaded, group.key)) {
            let expected =
                |walk: &Walk| (usual.get(&group.key).copied().unwrap_or(0) as f64 * walk.members()) as u64;
            let counted = in_walks(group, |walk, nanos| {
                let whole_excess =
                    walks[walk].nanos.saturating_sub((median as f64 * walks[walk].members()) as u64);
                POLICY.is_major(nanos.saturating_sub(expected(&walks[walk])), whole_excess)
            });
            let in_each_walk = counted.shares.chunk_by(|one, next| one.walk == next.walk);
            let expected: u64 =
                in_each_walk.map(|shares| expected(&walks[shares[0].walk as usize])).capped_sum();
            let cost = counted.nanos.saturating_sub(expected);
            // A slice is what its program cares about. A long work item may well be other work, unless the rest are
            // all alike and do something.
            let min_cost = match self.subject.kind {
                SubjectKind::Slices => POLICY.noticeable,
                _ if !group.key.cause.is_running() => POLICY.min_cost,
                _ if is_steady && median >= POLICY.brief_wait / 2 => 2 * POLICY.min_cost,
                _ => u64::MAX,
            };
            // Without states, nothing tells a short slice that was held up from one that had more to do.
            let is_noticeable =
                |share: &Share| walks[share.walk as usize].member.span.nanos() >= POLICY.noticeable;
            if group.key.doing == Doing::Unknown && !counted.shares.iter().any(is_noticeable) {
                continue;
            }
            if cost >= min_cost {
                let outliers = Outliers { family_count: self.subject.count(), median, longest: 0 };
                candidates.push(Candidate::new(
                    loaded,
                    &self.subject,
                    &self.slow_account,
                    counted,
                    cost,
                    Some(outliers),
                ));
            }
        }
        candidates
    }
}

/// On a fast disk a sync runs in the kernel for about as long as it waits, and one fix removes both. So a thread's time
/// in the kernel that lies between many short waits for files counts with those, unless it has a cause of its own.
fn join_kernel_time_to_its_waits(candidates: &mut Vec<Candidate>) {
    let is_unexplained =
        |own: &Candidate| own.finding.is_on(ObjectKind::Kernel) && own.finding.kernel.is_none();
    let Some(kernel_index) = candidates.iter().position(is_unexplained) else { return };
    let kernel = &candidates[kernel_index];
    let lies_between = |waits: &Candidate| {
        let is_next_to_a_wait = |share: &&Share| {
            let next = waits.spans.partition_point(|wait| wait.to < share.step.span.from);
            share.step.span.nanos() <= POLICY.noticeable
                && waits
                    .spans
                    .get(next)
                    .is_some_and(|wait| wait.from <= share.step.span.to + POLICY.noticeable)
        };
        let between =
            kernel.group.shares.iter().filter(is_next_to_a_wait).map(|share| share.nanos).capped_sum();
        between > kernel.group.nanos / 2
    };
    let Some(waits_index) = candidates.iter().position(|waits| {
        waits.finding.is_on(ObjectKind::File)
            && waits.finding.loser == kernel.finding.loser
            && POLICY.is_major(waits.finding.cost, kernel.finding.cost)
            && lies_between(waits)
    }) else {
        return;
    };
    let nanos = kernel.finding.cost;
    let mut spans = [&kernel.spans[..], &candidates[waits_index].spans].concat();
    spans.sort_unstable_by_key(|span| span.from);
    let waits = &mut candidates[waits_index];
    waits.finding.kernel_between_waits = nanos;
    waits.finding.cost += nanos;
    waits.spans = merged(spans.into_iter());
    candidates.remove(kernel_index);
}

/// The part of `group` that lies in the walks which `counts` picks, given each one's index and the group's time in it.
fn in_walks(group: &Group, counts: impl Fn(usize, u64) -> bool) -> Group {
    let in_each_walk = group.shares.chunk_by(|one, next| one.walk == next.walk);
    let counted = in_each_walk.filter(|shares| {
        counts(shares[0].walk as usize, shares.iter().map(|share| share.nanos).capped_sum())
    });
    Group::new(group.key, counted.flatten().copied().collect())
}
