//! Taking occurrences together, so that one trouble is one finding however many threads it touched.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, ThreadIndex};

use super::occurrences::{MIN_BURN_NANOS, heaviest};
use super::{Blame, Cause, Comparison, Finding, LoadedTrace, Occurrence};

/// With so many of a kind to compare, a thread has a routine, which makes it the best witness of a trouble.
const ROUTINE_COUNT: usize = 10;
/// Shorter turns are housekeeping, which a hiccup of the machine can interval.
const MIN_ROUTINE_NANOS: u64 = 500_000;
/// Twice the least stall, so one hiccup is no finding.
const MIN_COST_NANOS: u64 = 50_000_000;
/// One that costs less than this part of the worst would only distract from it.
const MINOR_DIVISOR: u64 = 20;
/// Each is set against all before it.
const MAX_CANDIDATES: usize = 2000;

/// One thread's occurrences of one cause. A crowd has no one culprit, so theirs go together whoever ran.
pub fn grouped(occurrences: Vec<Occurrence>) -> Vec<Finding> {
    let mut groups: BTreeMap<(Cause, ThreadIndex, Blame), Vec<Occurrence>> = BTreeMap::new();
    for one in occurrences {
        let blame =
            if matches!(one.cause, Cause::Affinity | Cause::Overload) { Blame::Nobody } else { one.blame };
        groups.entry((one.cause, one.thread, blame)).or_default().push(one);
    }
    groups.into_values().filter_map(Finding::of).collect()
}

impl Finding {
    pub(super) fn of(mut occurrences: Vec<Occurrence>) -> Option<Finding> {
        occurrences.sort_by_key(|one| one.span.from);
        let worst = occurrences.iter().min_by_key(|one| Reverse(one.cost))?.clone();
        let cost: u64 = occurrences.iter().map(|one| one.cost).capped_sum();
        let shown: u64 = occurrences.iter().filter(|one| one.is_shown).map(|one| one.cost).capped_sum();
        Some(Finding {
            cause: worst.cause,
            thread: worst.thread,
            cost,
            blame: heaviest(occurrences.iter().map(|one| (one.blame, one.cost)))?.0,
            is_shown: shown > cost / 2,
            involved: occurrences.iter().flat_map(|one| &one.involved).copied().collect(),
            spans: occurrences.iter().map(|one| one.span).collect(),
            worst,
            occurrences,
            fellows: Vec::new(),
            busy_meanwhile: None,
            is_convoy: false,
            steps: Vec::new(),
            scenes: Vec::new(),
        })
    }

    /// A slice is what the user cares about. Anything else must cost more to be news, and a long turn of running is
    /// often just other work, unless the thread has a steady routine.
    pub(super) fn is_telling(&self) -> bool {
        match (self.worst.comparison.as_deref(), self.cause) {
            (Some(Comparison { name: Some(_), .. }), _) => true,
            (Some(turns), Cause::Compute | Cause::SlowCpu) => {
                self.has_routine()
                    && turns.is_steady
                    && turns.median >= MIN_ROUTINE_NANOS
                    && self.cost >= MIN_BURN_NANOS
            }
            _ => self.is_convoy || self.cost >= MIN_COST_NANOS,
        }
    }

    pub(super) fn has_routine(&self) -> bool {
        self.worst.comparison.as_ref().is_some_and(|comparison| comparison.count >= ROUTINE_COUNT)
    }

    /// How much of its time lies within the other's. Of running, only that counts, and not the pauses in it.
    fn share_within(&self, other: &Finding, loaded: &LoadedTrace) -> f64 {
        let nanos = |span: Span| match self.cause {
            Cause::Compute => loaded.timeline.history(self.thread).totals(span).running,
            _ => span.nanos(),
        };
        let overlap = |own: &Span| -> u64 {
            let later = &other.spans[other.spans.partition_point(|span| span.to <= own.from)..];
            later.iter().take_while(|span| span.from < own.to).map(|span| nanos(span.clipped_to(*own))).sum()
        };
        self.spans.iter().map(overlap).sum::<u64>() as f64
            / self.spans.iter().map(|&span| nanos(span)).sum::<u64>().max(1) as f64
    }

    /// Whether `other` is only another side of this one. If so, it takes note of it.
    fn absorb(&mut self, other: &Finding, loaded: &LoadedTrace) -> bool {
        let process = |finding: &Finding| loaded.timeline.thread(finding.thread).process;
        let is_fellow = match (self.cause, other.cause) {
            // These are the machine's.
            (Cause::Overload, Cause::Overload) | (Cause::WakeLatency, Cause::WakeLatency) => true,
            // A thread that is woken while its group is throttled just seems slow to wake.
            (Cause::Throttled, Cause::Throttled | Cause::WakeLatency) => {
                process(self).zip(process(other)).is_none_or(|(own, its)| own == its)
            }
            (own, its) => own == its && self.blame == other.blame && self.blame != Blame::Nobody,
        };
        let is_party = |thread: ThreadIndex| thread == self.thread || self.involved.contains(&thread);
        let is_related = is_party(other.thread) || other.blame.thread().is_some_and(is_party);
        let is_part = is_related && self.cause != Cause::Compute || other.thread == self.thread;
        if is_fellow || is_part && other.share_within(self, loaded) >= 0.5 {
            if (is_fellow || self.cause == other.cause)
                && other.thread != self.thread
                && !self.fellows.contains(&other.thread)
            {
                self.fellows.push(other.thread);
            }
            return true;
        }
        // No event says who caused an interrupt, but a thread that is busy at just those times likely did.
        let coincides = (self.cause, other.cause) == (Cause::Interrupts, Cause::Compute)
            && other.share_within(self, loaded) >= 0.8;
        self.busy_meanwhile = self.busy_meanwhile.or(coincides.then_some(other.thread));
        coincides
    }
}

/// The costliest first.
pub fn merged(mut candidates: Vec<Finding>, loaded: &LoadedTrace) -> Vec<Finding> {
    candidates.retain(Finding::is_telling);
    candidates.sort_by_key(|finding| Reverse(finding.cost));
    candidates.truncate(MAX_CANDIDATES);
    // What explains others comes before them: a lock before its holder's delay, and any stall before running.
    let depth = |finding: &Finding| match finding.cause {
        _ if finding.is_convoy => 0,
        Cause::PriorityInversion => 1,
        Cause::Lock | Cause::Dependency | Cause::Throttled => 2,
        Cause::Compute | Cause::SlowCpu => 4,
        _ => 3,
    };
    let has_slices =
        |finding: &Finding| finding.worst.comparison.as_ref().is_some_and(|own| own.name.is_some());
    candidates.sort_by_key(|finding| (depth(finding), !has_slices(finding), !finding.has_routine()));
    let mut findings: Vec<Finding> = Vec::new();
    for candidate in candidates {
        if !findings.iter_mut().any(|finding| finding.absorb(&candidate, loaded)) {
            findings.push(candidate);
        }
    }
    findings.sort_by_key(|finding| Reverse(finding.cost));
    let least = findings.first().map_or(0, |worst| worst.cost / MINOR_DIVISOR);
    // Running is no loss in itself, so it does not make a stall minor.
    let is_worst_running = findings.first().is_some_and(|worst| worst.cause == Cause::Compute);
    findings.retain(|finding| finding.cost >= least || is_worst_running && finding.cause != Cause::Compute);
    findings
}
