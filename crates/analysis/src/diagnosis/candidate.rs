//! Describes a group of steps as a finding: who lost the time, how often, and when it was worst.
//!
//! A *share* is a step with the time that it stands for, and a *walk* is one member of a subject or a window of one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, ThreadIndex};

use super::account::{Account, Share, Walk, scaled};
use super::groups::{Group, heaviest};
use super::hot_code::HotSpot;
use super::subjects::{Baseline, Following, Subject, SubjectKind};
use super::{Finding, Outliers, Step};
use crate::LoadedTrace;
use crate::blind_spots::merged;
use crate::graph::Idleness;
use crate::labels::Cause;
use crate::policy::POLICY;

/// A finding before it is ranked, with what the ranking, its stacks and its gain are worked out from.
pub struct Candidate {
    pub finding: Finding,
    /// An index into the list of subjects.
    pub subject: usize,
    /// The steps that are the finding's.
    pub group: Group,
    /// The subject's other groups that turned out to be the same trouble.
    pub absorbed: Vec<Group>,
    /// The walks that it occurred in.
    pub walks: Vec<Walk>,
    /// Set if the group's running was divided by function, and this is one part.
    pub hot_spot: Option<HotSpot>,
    /// When it went on: sorted spans that do not overlap.
    pub spans: Vec<Span>,
    /// The threads on its paths.
    pub involved: BTreeSet<ThreadIndex>,
}

impl Candidate {
    /// `group` must have shares, all of them from `account`.
    pub fn new(
        loaded: &LoadedTrace,
        subject: &Subject,
        account: &Account,
        group: Group,
        cost: u64,
        outliers: Option<Outliers>,
    ) -> Candidate {
        let shares = &group.shares;
        let walk_of = |share: &Share| account.walks[share.walk as usize];
        let heaviest_thread = |thread_of: &dyn Fn(&Share) -> ThreadIndex| {
            heaviest(shares.iter().map(|share| (thread_of(share), share.nanos)))
                .map_or(shares[0].step.thread, |(thread, _)| thread)
        };
        let loser = heaviest_thread(&|share| share.step.loser());
        // A command is all of its threads, and an asynchronous slice has none, so their victim is where the time went.
        let victim_of = |share: &Share| match walk_of(share).member.following {
            Following::Path | Following::Frame(_) | Following::Pause => walk_of(share).member.thread,
            _ if group.key.cause == Cause::ProcessStarts => {
                share.step.label.holder().unwrap_or(share.step.thread)
            }
            _ => share.step.blocked_loop.unwrap_or(share.step.loser()),
        };
        let in_each_walk = || shares.chunk_by(|one, next| one.walk == next.walk);
        let walks: Vec<Walk> = in_each_walk().map(|shares| walk_of(&shares[0])).collect();
        // In a sample a window's own steps say little, so the loss of its whole member is estimated from them.
        let member_loss = |shares: &&[Share]| {
            let walk = walk_of(&shares[0]);
            scaled(shares.iter().map(|share| share.nanos).capped_sum(), walk.member.span.nanos(), walk.nanos)
        };
        let worst_shares = in_each_walk().min_by_key(|shares| Reverse(member_loss(shares))).unwrap_or(shares);
        let worst_member = walk_of(&worst_shares[0]).member;
        let is_by_member = !matches!(subject.baseline, Baseline::Zero);
        let (thread, worst) = if is_by_member {
            (worst_member.thread, worst_member.span)
        } else {
            let victim =
                if subject.occasion.is_some() { worst_member.thread } else { heaviest_thread(&victim_of) };
            let own = shares.iter().filter(|share| victim_of(share) == victim);
            (
                victim,
                if account.is_sampled || subject.occasion.is_some() {
                    worst_member.span
                } else {
                    densest(own.map(|share| share.step.span))
                },
            )
        };
        let occurrences =
            if is_by_member { walks.iter().map(Walk::members).sum() } else { interval_count(shares) };
        let nanos_if = |holds: fn(&Step) -> bool| -> u64 {
            shares.iter().filter(|share| holds(&share.step)).map(|share| share.nanos).capped_sum()
        };
        let spans = if is_by_member || account.is_sampled {
            merged(walks.iter().map(|walk| walk.member.span))
        } else {
            merged(shares.iter().map(|share| share.step.span))
        };
        let victims: BTreeSet<ThreadIndex> =
            shares.iter().map(victim_of).filter(|&other| other != thread).collect();
        let convoy = if group.key.cause == Cause::Lock { convoy_in(loaded, worst_shares) } else { None };
        // A pool's threads are alike, unless one of them waited for another's work.
        let speaks_for_the_loser = group.key.cause == Cause::ProcessStarts
            || loaded.pool(loser) == loaded.pool(thread) && group.key.cause != Cause::Dependency;
        let longest_wait =
            shares.iter().filter_map(|share| share.step.wait).max_by_key(|wait| wait.span.nanos());
        let stuck_sends = shares.iter().filter_map(|share| Some((share.step.stuck_send?, share.nanos)));
        let finding = Finding {
            cause: group.key.cause,
            thread,
            loser: if speaks_for_the_loser { thread } else { loser },
            loser_count: count_with_most_time(shares.iter().map(|share| (share.step.loser(), share.nanos))),
            longest_wait: longest_wait.map_or(0, |wait| wait.span.nanos()),
            object: group.object(loaded),
            object_names: Vec::new(),
            kernel: None,
            kernel_between_waits: 0,
            cycle: Vec::new(),
            // A program that polls with a timeout until its reply comes has not given up.
            has_timed_out: nanos_if(has_timed_out) > group.nanos / 2
                && shares
                    .iter()
                    .max_by_key(|share| share.step.span.to)
                    .is_some_and(|last| has_timed_out(&last.step)),
            cost,
            gain: None,
            is_shown: nanos_if(|step| {
                let is_recorded = step.label.object.is_some_and(|object| object.call.is_some());
                step.label.is_shown && (!step.is_inferred || step.wait.is_none() || is_recorded)
            }) > group.nanos / 2,
            is_ongoing: nanos_if(|step| step.wait.is_some_and(|wait| wait.is_ongoing)) > group.nanos / 2,
            lasts_throughout: longest_wait
                .is_some_and(|wait| loaded.lasts_throughout(wait.thread, wait.span)),
            is_work_on_memory: group.key.cause == Cause::Memory
                && nanos_if(|step| step.wait.is_none()) > group.nanos / 2,
            stuck_send: heaviest(stuck_sends).map(|(call, _)| call),
            occurrences: (occurrences.round() as u64).max(1),
            worst,
            outliers: outliers.map(|outliers| Outliers {
                longest: walks.iter().map(|walk| walk.member.span.nanos()).max().unwrap_or(0),
                ..outliers
            }),
            subject_kind: subject.kind,
            occasion: subject.occasion.clone(),
            slice_name: subject.slice_name,
            subject_nanos: subject.nanos(),
            other_victims: match convoy {
                Some(members) => members.iter().copied().filter(|&member| member != thread).collect(),
                None if subject.kind == SubjectKind::Command || subject.occasion.is_some() => Vec::new(),
                None => victims.into_iter().collect(),
            },
            busy_meanwhile: None,
            is_convoy: convoy.is_some(),
            inner_slice: None,
            small_core: None,
            circumstance: None,
            steps: Vec::new(),
            stacks: Vec::new(),
        };
        let involved = shares
            .iter()
            .flat_map(|share| [Some(share.step.thread), Some(share.step.loser()), share.step.label.holder()]);
        let involved = involved.flatten().collect();
        Candidate { finding, subject: 0, absorbed: Vec::new(), walks, hot_spot: None, spans, involved, group }
    }

    /// Whether most of the time is waits for work, or sleeps that may be such.
    pub fn is_idling(&self) -> bool {
        let may_be_idle = |share: &&Share| match share.step.wait.map(|wait| wait.idleness) {
            // Most of such a wait lay between the wake-up and the run.
            Some(Idleness::Idle) => !share.step.label.cause.is_of_a_crowd(),
            Some(Idleness::Unsure) => share.step.label.cause == Cause::Sleep,
            Some(Idleness::Blocked) | None => false,
        };
        self.group.shares.iter().filter(may_be_idle).map(|share| share.nanos).capped_sum()
            > self.group.nanos / 2
    }
}

fn has_timed_out(step: &Step) -> bool {
    step.wait.is_some_and(|wait| wait.has_timed_out)
}

/// The number of waits, runs or ready intervals that the shares stand for.
fn interval_count(shares: &[Share]) -> f64 {
    let is_same_interval = |one: &Share, next: &Share| match (one.step.wait, next.step.wait) {
        (Some(wait), Some(next_wait)) => wait == next_wait && one.walk == next.walk,
        _ => one.step.span.to == next.step.span.from,
    };
    let stands_for = |shares: &[Share]| {
        let Share { step, nanos, .. } = shares[0];
        // A window of a sample may hold only part of a wait.
        let whole = step.wait.map_or(step.span, |wait| wait.span).nanos();
        let walked: u64 = shares.iter().map(|share| share.step.span.nanos()).capped_sum();
        let weight = nanos as f64 / step.span.nanos() as f64;
        if weight > 1.0 { weight * (walked as f64 / whole as f64).min(1.0) } else { 1.0 }
    };
    shares.chunk_by(is_same_interval).map(stands_for).sum()
}

/// The span in which `spans`, which are in order, exceed the gaps between them by the most.
fn densest(spans: impl Iterator<Item = Span>) -> Span {
    // Kadane's search for the maximum subarray.
    let mut best = (0, Span::default());
    let mut current: Option<(u64, Span)> = None;
    for span in spans {
        let carried = current.and_then(|(excess, run)| {
            // The spans of another member may start earlier.
            if span.from < run.to {
                return None;
            }
            Some((excess.checked_sub(span.from - run.to)?, run.from))
        });
        let (excess, from) = carried.unwrap_or((0, span.from));
        let extended = (excess.saturating_add(span.nanos()), Span::new(from, span.to));
        if extended.0 > best.0 {
            best = extended;
        }
        current = Some(extended);
    }
    best.1
}

/// The members of the convoy that the longest of the shares' waits is in, if it is in one.
fn convoy_in<'a>(loaded: &'a LoadedTrace, shares: &[Share]) -> Option<&'a [ThreadIndex]> {
    let wait = shares.iter().filter_map(|share| share.step.wait).max_by_key(|wait| wait.span.nanos())?;
    loaded.convoy_of(&loaded.wait_at(wait.thread, wait.span.from)?)
}

/// The number of threads, leaving out those that have next to none of the time of the thread with most.
fn count_with_most_time(parts: impl Iterator<Item = (ThreadIndex, u64)>) -> usize {
    let mut sums: BTreeMap<ThreadIndex, u64> = BTreeMap::new();
    for (thread, nanos) in parts {
        let sum = sums.entry(thread).or_default();
        *sum = sum.saturating_add(nanos);
    }
    let max_nanos = sums.values().copied().max().unwrap_or(0);
    sums.values().filter(|&&nanos| nanos >= max_nanos / POLICY.minor_divisor).count()
}
