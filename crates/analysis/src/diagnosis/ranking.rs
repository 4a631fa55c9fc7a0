//! The one ranking: merges the candidates that tell of one trouble, and puts the rest in order of their *weight*.
//!
//! A candidate weighs the wall time that it took. Time that nobody is known to have waited for weighs less, and
//! time in which a user was looking at the screen weighs more.

use std::cmp::Reverse;

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, ThreadIndex, WaitReason, WaitTarget};

use rustc_hash::FxHashMap;

use super::account::scaled;
use super::baselines::Accounted;
use super::candidate::Candidate;
use super::groups::Doing;
use super::subjects::{Baseline, SubjectKind};
use super::{Cause, Finding};
use crate::LoadedTrace;
use crate::code::Mechanism;
use crate::graph::Wait;
use crate::policy::POLICY;

/// Each candidate is set against all that rank before it, so only this many of the heaviest take part.
const MAX_CANDIDATES: usize = 2000;

/// How directly a candidate answers the question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It is part of what the user named or recorded.
    Asked,
    /// A user was looking at the screen: a frame was missed, an app started or a window froze.
    OnScreen,
    /// A slice, a work item or a thread was held up.
    Stall,
    /// It is work that nobody is known to wait for, or it lies beside what the user asked about.
    Aside,
    /// It is part of the ordinary rounds of what the user asked about, such as a service's waits for work.
    Routine,
}

struct Ranked {
    candidate: Candidate,
    standing: Standing,
    weight: u64,
}

/// Whether a subject goes round and round, so that its largest parts are only what it always does.
fn is_repetitive(accounted: &Accounted, candidates: &[Candidate]) -> bool {
    let subject = &accounted.subject;
    let idling =
        candidates.iter().filter(|own| own.is_idling() && own.finding.occurrences >= POLICY.min_loop_waits);
    subject.kind == SubjectKind::Slices && subject.count() >= POLICY.min_compared
        || idling.map(|own| own.finding.cost).capped_sum() > subject.nanos() / 2
}

/// `candidates` has a list for each of `subjects`. Returns those that are left, the heaviest first.
pub fn rank(loaded: &LoadedTrace, subjects: &[Accounted], candidates: Vec<Vec<Candidate>>) -> Vec<Candidate> {
    let standings: Vec<Standing> = (subjects.iter().zip(&candidates))
        .map(|(accounted, own)| match &accounted.subject {
            subject if subject.is_asked_for && is_repetitive(accounted, own) => Standing::Routine,
            subject if subject.is_asked_for => Standing::Asked,
            subject if subject.is_on_screen() => Standing::OnScreen,
            subject if matches!(subject.kind, SubjectKind::Running | SubjectKind::Command) => Standing::Aside,
            _ => Standing::Stall,
        })
        .collect();
    // In a recording of the whole machine, another program's stall may be what the user is after.
    let is_of_one_command = loaded.timeline.coverage.filter.is_some();
    let is_named = |own: &Accounted| own.subject.kind != SubjectKind::Command;
    let has_asked = standings.first() == Some(&Standing::Asked)
        && (is_of_one_command || subjects.first().is_some_and(is_named));
    let process = |thread: ThreadIndex| loaded.timeline.thread(thread).process;
    let neighbours: Vec<Option<u32>> =
        candidates.iter().flatten().filter_map(|own| own.finding.noisy_neighbour()).map(process).collect();
    // A program that fills a disk waits for that disk too, but is not its victim.
    let is_noisy_neighbour = |finding: &Finding| {
        finding.cause == Cause::Disk
            && finding.noisy_neighbour().is_none()
            && neighbours.contains(&process(finding.loser))
    };
    let weighed = |candidate: Candidate| {
        let mut standing = standings[candidate.subject];
        let is_own_doing =
            is_self_inflicted(loaded, &candidate.finding) || is_noisy_neighbour(&candidate.finding);
        if standing == Standing::Stall && (has_asked || is_own_doing) {
            standing = Standing::Aside;
        }
        if standing == Standing::OnScreen && has_asked {
            standing = Standing::Aside;
        }
        let is_by_member = !matches!(subjects[candidate.subject].subject.baseline, Baseline::Zero);
        let nanos = wall_nanos(&candidate, is_by_member);
        let weight = match standing {
            Standing::OnScreen => nanos.saturating_mul(POLICY.minor_divisor),
            Standing::Asked | Standing::Stall => nanos,
            Standing::Aside => nanos / POLICY.major_divisor,
            Standing::Routine => nanos / POLICY.minor_divisor,
        };
        Ranked { weight, standing, candidate }
    };
    // A command's running either is on its path, and found there, or does not make it slow.
    let is_told_by_command = |candidate: &Candidate| {
        has_asked
            && candidate.finding.subject_kind == SubjectKind::Running
            && subjects[0].subject.own_threads.binary_search(&candidate.finding.loser).is_ok()
    };
    // A device with a screen has hundreds of threads that wait for a timer or for something unknown. Where that holds
    // up the screen, it is found there.
    let has_a_screen = standings.contains(&Standing::OnScreen);
    let is_background_wait = |candidate: &Candidate| {
        has_a_screen
            && standings[candidate.subject] == Standing::Stall
            && matches!(candidate.finding.cause, Cause::Sleep | Cause::Unknown)
    };
    let telling = candidates.into_iter().flatten().filter(|own| {
        !is_told_by_command(own)
            && !is_background_wait(own)
            && (has_asked || !may_await_news(loaded, &own.finding))
    });
    let mut all: Vec<Ranked> = telling.map(weighed).collect();
    if !is_of_one_command {
        put_victims_first(&mut all);
        put_waiters_before_holders(&mut all);
    }
    lead_with_the_worst_program(&mut all);
    all.sort_by_key(|ranked| Reverse(ranked.weight));
    all.truncate(MAX_CANDIDATES);
    all.sort_by_key(|ranked| precedence(loaded, ranked));
    let mut kept: Vec<Ranked> = Vec::new();
    for ranked in all.into_iter().take_while(|_| !loaded.monitor.is_stopped()) {
        let Some(earlier) = kept.iter_mut().find(|kept| kept.covers(&ranked, loaded)) else {
            kept.push(ranked);
            continue;
        };
        earlier.absorb(ranked, loaded);
    }
    kept.sort_by_key(|ranked| Reverse(ranked.weight));
    put_the_gil_first(loaded, &mut kept);
    let min_weight = kept.first().map_or(0, |first| first.weight / POLICY.minor_divisor);
    // Once something stands out from a subject's rounds, the rounds themselves are no news, unless they are a command's.
    let is_first_routine = kept.first().is_some_and(|first| first.standing == Standing::Routine);
    let is_news = |ranked: &Ranked| {
        is_first_routine
            || ranked.standing != Standing::Routine
            || ranked.candidate.finding.subject_kind == SubjectKind::Command
    };
    kept.retain(|ranked| ranked.weight >= min_weight && is_news(ranked));
    kept.into_iter().map(|ranked| ranked.candidate).collect()
}

/// Whether a thread of a whole machine waited from before the recording for something that may never be meant to come
/// soon, as a subscriber does for its server. The trace has no request of it that is still unanswered.
fn may_await_news(loaded: &LoadedTrace, finding: &Finding) -> bool {
    let is_interruptible = |wait: Wait| wait.reason != WaitReason::UNINTERRUPTIBLE;
    finding.lasts_throughout
        && loaded.timeline.coverage.filter.is_none()
        && matches!(finding.cause, Cause::Network | Cause::Dependency | Cause::Sleep | Cause::Unknown)
        && finding.mechanism().is_none()
        && finding.stuck_send.is_none()
        && finding.target(loaded) != Some(WaitTarget::Stopped)
        && loaded.wait_at(finding.loser, finding.worst.middle()).is_some_and(is_interruptible)
}

/// On a whole machine, a process that was merely busy weighs less than the worst that anybody waited for, however long
/// it ran.
fn put_victims_first(all: &mut [Ranked]) {
    let stalls = all.iter().filter(|own| own.standing == Standing::Stall);
    let Some(worst) = stalls.map(|own| own.weight).max().filter(|&worst| worst >= POLICY.min_cost) else {
        return;
    };
    let is_busy = |own: &Ranked| {
        own.standing == Standing::Aside && own.candidate.finding.subject_kind == SubjectKind::Running
    };
    let busiest = all.iter().filter(|own| is_busy(own)).map(|own| own.weight).max().unwrap_or(0);
    if busiest >= worst {
        for busy in all.iter_mut().filter(|own| is_busy(own)) {
            busy.weight = scaled(busy.weight, worst - 1, busiest);
        }
    }
}

/// A thread that was busy while it held a lock matters for those that it kept waiting, so they come first.
fn put_waiters_before_holders(all: &mut [Ranked]) {
    let mut waits_by_holder: FxHashMap<ThreadIndex, (u64, Span)> = FxHashMap::default();
    for own in
        all.iter().filter(|own| own.standing == Standing::Stall && own.candidate.finding.cause == Cause::Lock)
    {
        if let Some(holder) = own.candidate.finding.culprit() {
            let wait = (own.weight, own.candidate.finding.worst);
            let worst = waits_by_holder.entry(holder).or_insert(wait);
            if wait.0 > worst.0 {
                *worst = wait;
            }
        }
    }
    for own in
        all.iter_mut().filter(|own| own.standing == Standing::Stall && own.candidate.finding.is_running())
    {
        let finding = &own.candidate.finding;
        if let Some(&(weight, wait)) = waits_by_holder.get(&finding.thread)
            && weight >= POLICY.min_cost
            && wait.overlaps(finding.worst)
        {
            own.weight = own.weight.min(weight - 1);
        }
    }
}

/// The first finding about a program's frames tells of all that it missed, so it weighs as much as all their causes.
fn lead_with_the_worst_program(all: &mut [Ranked]) {
    for own in all.chunk_by_mut(|one, next| one.candidate.subject == next.candidate.subject) {
        let weight = own.iter().map(|ranked| ranked.weight).capped_sum();
        let of_frames =
            own.iter_mut().filter(|ranked| ranked.candidate.finding.subject_kind == SubjectKind::Frames);
        if let Some(heaviest) = of_frames.max_by_key(|ranked| ranked.weight) {
            heaviest.weight = weight;
        }
    }
}

/// Two threads that share the GIL each wait for it as long as they run, so chance would decide which of the two comes
/// first. The wait is what the user cannot know, and its finding names the code that ran as well.
fn put_the_gil_first(loaded: &LoadedTrace, kept: &mut [Ranked]) {
    let Some(index) = kept.iter().position(|own| own.candidate.finding.is_for_the_gil(loaded)) else {
        return;
    };
    let process = |ranked: &Ranked| loaded.timeline.thread(ranked.candidate.finding.loser).process;
    let is_its_running = |other: &&Ranked| {
        other.candidate.group.is_work()
            && process(other) == process(&kept[index])
            && kept[index].weight >= other.weight / 2
    };
    let passed_count = kept[..index].iter().rev().take_while(is_its_running).count();
    kept[index - passed_count..=index].rotate_right(1);
}

/// The candidate's cost, less the part in which its threads lost time side by side.
fn wall_nanos(candidate: &Candidate, is_by_member: bool) -> u64 {
    let covered: u64 = candidate.spans.iter().map(|span| span.nanos()).capped_sum();
    let mut members: Vec<_> =
        candidate.walks.iter().map(|walk| (walk.member.thread, walk.member.span)).collect();
    members.dedup();
    let summed: u64 = members.iter().map(|(_, span)| span.nanos()).capped_sum();
    if is_by_member {
        scaled(candidate.finding.cost, covered, summed)
    } else {
        candidate.finding.cost.min(covered)
    }
}

/// Whether the time was lost by choice: in a sleep that is nothing unusual, or by a pool that only queued behind itself,
/// as batch work does that uses all of a machine.
fn is_self_inflicted(loaded: &LoadedTrace, finding: &Finding) -> bool {
    let is_own_crowd =
        finding.culprit().is_some_and(|rival| loaded.pool(rival) == loaded.pool(finding.thread));
    finding.cause == Cause::Sleep && finding.outliers.is_none() && finding.stuck_send.is_none()
        || finding.cause.is_of_a_crowd() && is_own_crowd
}

/// The order in which candidates may stand for others. What explains comes before what it explains: a lock before its
/// holder's delay, and any stall before running. Then a comparison with the typical tells a trouble better than none, a slice better than a work item, a thread
/// that waits for another better than that other, and a busy thread better than one with little to do.
fn precedence(loaded: &LoadedTrace, Ranked { candidate, standing, .. }: &Ranked) -> impl Ord + use<> {
    let finding = &candidate.finding;
    let depth = match finding.cause {
        _ if finding.is_convoy => 0,
        Cause::PriorityInversion | Cause::Deadlock => 1,
        Cause::Lock | Cause::Dependency | Cause::Throttled => 2,
        Cause::Disk if finding.noisy_neighbour().is_some() => 2,
        _ if finding.is_running() => 4,
        _ => 3,
    };
    // A convoy has no typical member to compare with, since all of its threads queue all the time.
    let is_uncompared = finding.outliers.is_none() != finding.is_convoy;
    let pool_size = loaded.pools().peers_of(finding.thread).len().max(1) as u64;
    let items_per_thread = finding.outliers.map_or(0, |outliers| outliers.family_count / pool_size);
    // Of the threads that queue for one lock, none is nearer to the user than another.
    let waits_for_another = finding.thread != finding.loser && finding.cause != Cause::Lock;
    (
        *standing,
        depth,
        is_uncompared,
        finding.slice_name.is_none(),
        !waits_for_another,
        Reverse(items_per_thread),
    )
}

fn is_in_deadlock_with(loaded: &LoadedTrace, finding: &Finding, other: ThreadIndex) -> bool {
    let wait = loaded.thread_wait_at(finding.loser, finding.worst.to.shifted(-1));
    let cycle = wait.and_then(|wait| loaded.deadlock(wait.thread, wait.span));
    cycle.is_some_and(|cycle| cycle.iter().any(|member| member.thread == other))
}

/// Whether two findings have one cause and one object, whichever threads they held up and when.
pub fn is_same_trouble(loaded: &LoadedTrace, one: &Finding, other: &Finding) -> bool {
    let process = |finding: &Finding| loaded.timeline.thread(finding.loser).process;
    let pool = |thread: Option<ThreadIndex>| loaded.pool(thread?);
    match (one.cause, other.cause) {
        // These are the whole machine's.
        (Cause::Overload, Cause::Overload) | (Cause::WakeLatency, Cause::WakeLatency) => true,
        (Cause::Gc, Cause::Gc) => process(one) == process(other),
        (Cause::Memory, Cause::Memory) if one.mechanism().is_some() && other.mechanism().is_some() => {
            let cgroup = |finding: &Finding| loaded.cgroup_of(finding.loser, finding.worst.from);
            match (one.mechanism(), other.mechanism()) {
                (Some(Mechanism::Fork), _) | (_, Some(Mechanism::Fork)) => {
                    one.mechanism() == other.mechanism() && process(one) == process(other)
                }
                // Reclaim, refaults and swap are sides of one shortage.
                _ => cgroup(one) == cgroup(other),
            }
        }
        (Cause::Lock, Cause::Lock) if one.mechanism() == Some(Mechanism::FrozenFileSystem) => {
            one.mechanism() == other.mechanism() && one.worst.overlaps(other.worst)
        }
        (Cause::Disk, Cause::Disk) if one.noisy_neighbour().is_some() => {
            pool(one.culprit()) == pool(other.culprit())
        }
        (Cause::Lock, Cause::Lock) if one.is_for_the_gil(loaded) && other.is_for_the_gil(loaded) => {
            process(one) == process(other)
        }
        (Cause::Deadlock, Cause::Deadlock) if is_in_deadlock_with(loaded, one, other.loser) => true,
        // A thread that is woken while its group is throttled just seems slow to wake.
        (Cause::Throttled, Cause::Throttled | Cause::WakeLatency) | (Cause::Deadlock, Cause::Deadlock) => {
            process(one) == process(other) || process(one).is_none() || process(other).is_none()
        }
        _ => match (one.object, other.object) {
            (Some(object), Some(other_object)) if object.name.is_some() || object.holder.is_some() => {
                one.cause == other.cause
                    && (object.kind, object.name) == (other_object.kind, other_object.name)
                    && pool(object.holder) == pool(other_object.holder)
            }
            _ => false,
        },
    }
}

impl Ranked {
    /// Whether `other` is only another side of this trouble.
    fn covers(&self, other: &Ranked, loaded: &LoadedTrace) -> bool {
        let own = &self.candidate;
        let its = &other.candidate;
        let is_same = is_same_trouble(loaded, &own.finding, &its.finding);
        // One subject's findings are different time, and each part of its running needs a fix of its own.
        if own.subject == its.subject {
            return is_same && (!own.group.is_work() || own.finding.cause == Cause::Gc);
        }
        // Each program's frames and each start are told of, even if one thing held up several.
        if other.standing == Standing::OnScreen && own.finding.thread != its.finding.thread {
            return false;
        }
        if is_same {
            return true;
        }
        // A thread's own running and its own delays are different time, however closely they alternate.
        if own.finding.loser == its.finding.loser
            && own.finding.cause.is_of_a_crowd()
            && its.finding.is_running()
        {
            return false;
        }
        let is_party = |thread: ThreadIndex| {
            let is_of_culprits_pool =
                own.finding.culprit().is_some_and(|culprit| loaded.pool(culprit) == loaded.pool(thread));
            thread == own.finding.thread || own.involved.contains(&thread) || is_of_culprits_pool
        };
        let is_related = if own.finding.is_running() {
            is_party(its.finding.loser)
        } else {
            is_party(its.finding.thread)
                || is_party(its.finding.loser)
                || its.finding.culprit().is_some_and(is_party)
        };
        // No event says who caused an interrupt, but a thread that is busy at just those times likely did.
        let may_be_its_source = (own.finding.cause, its.finding.cause) == (Cause::Interrupts, Cause::Compute);
        is_related && share_within(loaded, its, own) >= 0.5
            || may_be_its_source && share_within(loaded, its, own) >= 0.8
    }

    fn absorb(&mut self, mut other: Ranked, loaded: &LoadedTrace) {
        let is_same = is_same_trouble(loaded, &self.candidate.finding, &other.candidate.finding);
        // A far larger case of one trouble tells it better, whatever its subject.
        if is_same && self.standing != Standing::Asked && other.weight / POLICY.slow_factor > self.weight {
            std::mem::swap(self, &mut other);
        }
        if self.candidate.subject == other.candidate.subject {
            self.weight = self.weight.saturating_add(other.weight);
            self.candidate.finding.cost =
                self.candidate.finding.cost.saturating_add(other.candidate.finding.cost);
            self.candidate.absorbed.push(other.candidate.group);
        }
        let finding = &mut self.candidate.finding;
        let other = other.candidate.finding;
        if (finding.cause, other.cause) == (Cause::Interrupts, Cause::Compute)
            && other.thread != finding.thread
        {
            finding.busy_meanwhile = finding.busy_meanwhile.or(Some(other.thread));
        } else if is_same || finding.cause == other.cause {
            let neighbour = finding.noisy_neighbour();
            finding.other_victims.extend(other.other_victims.into_iter().chain([other.thread]));
            finding.other_victims.retain(|&victim| {
                ![Some(finding.thread), Some(finding.loser), neighbour].contains(&Some(victim))
            });
            finding.other_victims.sort_unstable();
            finding.other_victims.dedup();
        }
    }
}

/// How much of the time of `inner` lies within that of `outer`. Of running, the pauses in it do not count.
fn share_within(loaded: &LoadedTrace, inner: &Candidate, outer: &Candidate) -> f64 {
    let is_running = inner.group.key.doing == Doing::Running && loaded.timeline.shows_scheduling();
    let nanos = |span: Span| {
        if is_running {
            loaded.timeline.history(inner.finding.loser).totals(span).running
        } else {
            span.nanos()
        }
    };
    let overlap = |own: &Span| -> u64 {
        let later = &outer.spans[outer.spans.partition_point(|span| span.to <= own.from)..];
        later
            .iter()
            .take_while(|span| span.from < own.to)
            .map(|span| nanos(span.clipped_to(*own)))
            .capped_sum()
    };
    let whole: u64 = inner.spans.iter().map(|&span| nanos(span)).capped_sum();
    inner.spans.iter().map(overlap).capped_sum() as f64 / whole.max(1) as f64
}
