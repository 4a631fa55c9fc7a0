//! One case of a cause: what a suspect's path lost most to, a convoy's wait, or sustained running.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use runlane_trace::event::{Span, State, ThreadIndex};

use super::convoys::Convoy;
use super::suspects::{MIN_STALL_NANOS, Suspect};
use super::{Blame, Breakdown, Cause, Comparison, LoadedTrace, Step};
use crate::burns::greatest_burn;
use crate::contention::rivals;

/// Running is what a program is for, so it takes this much to be news,
const LONG_BURN_NANOS: u64 = 1_000_000_000;
/// or this much if it is also half of what was asked about.
pub const MIN_BURN_NANOS: u64 = 100_000_000;

const MEMBERS_TRIED: usize = 3;

#[derive(Clone, Debug)]
pub struct Occurrence {
    pub thread: ThreadIndex,
    pub span: Span,
    pub cause: Cause,
    /// Beyond what is usual, where there is a comparison.
    pub cost: u64,
    pub blame: Blame,
    pub is_shown: bool,
    /// The other threads on its path, and those that had a CPU instead.
    pub involved: BTreeSet<ThreadIndex>,
    pub comparison: Option<Arc<Comparison>>,
}

/// The key with the most time.
pub fn heaviest<Key: Ord + Copy>(parts: impl Iterator<Item = (Key, u64)>) -> Option<(Key, u64)> {
    let mut sums: BTreeMap<Key, u64> = BTreeMap::new();
    parts.for_each(|(key, nanos)| *sums.entry(key).or_default() += nanos);
    sums.into_iter().min_by_key(|&(_, nanos)| Reverse(nanos))
}

impl LoadedTrace<'_> {
    pub(super) fn occurrence(
        &self,
        thread: ThreadIndex,
        span: Span,
        cause: Cause,
        steps: &[Step],
    ) -> Occurrence {
        let own = || steps.iter().filter(|step| step.verdict.cause == cause);
        let cost: u64 = own().map(|step| step.span.nanos()).sum();
        let shown: u64 = own()
            .filter(|step| step.verdict.is_shown && !step.is_inferred)
            .map(|step| step.span.nanos())
            .sum();
        let blame = heaviest(own().map(|step| (step.verdict.blame, step.span.nanos())))
            .map_or(Blame::Nobody, |(blame, _)| blame);
        let mut involved: BTreeSet<ThreadIndex> =
            own().flat_map(|step| [Some(step.thread), step.verdict.blame.thread()]).flatten().collect();
        if let Some(longest) = own()
            .filter(|step| matches!(step.state, State::Ready { .. }))
            .max_by_key(|step| step.span.nanos())
            && matches!(cause, Cause::Affinity | Cause::Overload)
        {
            let cpus = (0..self.timeline.cpu_count()).filter(|_| cause == Cause::Overload);
            involved.extend(
                cpus.flat_map(|cpu| rivals(self.timeline, cpu, longest.span)).map(|rival| rival.thread),
            );
            let next =
                self.timeline.history(longest.thread).interval_at(longest.span.to).map(|next| next.state);
            if let Some(State::Running { cpu: Some(cpu), .. }) =
                next.filter(|_| self.timeline.cpu_count() > 0)
            {
                involved.extend(rivals(self.timeline, cpu, span).iter().map(|rival| rival.thread));
            }
        }
        involved.remove(&thread);
        Occurrence {
            thread,
            span,
            cause,
            cost,
            blame,
            is_shown: shown > cost / 2,
            involved,
            comparison: None,
        }
    }

    /// `None` unless one cause that can be acted on took a noticeable time, and a third of all that was lost.
    pub(super) fn judge(&self, suspect: &Suspect, steps: &[Step], usual: &Breakdown) -> Option<Occurrence> {
        let mut all = Breakdown::default();
        steps.iter().for_each(|step| all.add(step.verdict.cause, step.span.nanos()));
        let is_compared = suspect.comparison.is_some();
        // With nothing to set it against, running is no loss, and an unproven lock may be a barrier at start-up.
        let is_lost =
            |&(cause, _): &(Cause, u64)| is_compared || !matches!(cause, Cause::Compute | Cause::SlowCpu);
        let excess = all
            .0
            .iter()
            .map(|(&cause, nanos)| (cause, nanos.saturating_sub(usual.of(cause))))
            .filter(is_lost);
        let (cause, cost) = heaviest(excess.clone())?;
        let lost = excess.map(|(_, nanos)| nanos).sum::<u64>();
        let found = self.occurrence(suspect.thread, suspect.span, cause, steps);
        let is_guess = cause == Cause::Lock && !found.is_shown && !is_compared;
        let is_news = !matches!(cause, Cause::Sleep | Cause::Unknown)
            && !is_guess
            && cost >= MIN_STALL_NANOS.max(lost / 3);
        is_news.then(|| Occurrence { cost, comparison: suspect.comparison.clone(), ..found })
    }

    /// Each wait of the member that waited longest for the others.
    pub(super) fn occurrences_in(
        &self,
        convoy: &Convoy,
        threads: &[ThreadIndex],
        span: Span,
    ) -> Vec<Occurrence> {
        let span = convoy.span.clipped_to(span);
        let mut members: Vec<ThreadIndex> =
            convoy.members.iter().copied().filter(|member| threads.binary_search(member).is_ok()).collect();
        members.sort_by_cached_key(|&member| Reverse(self.timeline.history(member).totals(span).waiting));
        // The one that waits most may be a main thread that only sleeps.
        let each = members.iter().take(MEMBERS_TRIED).map(|&member| self.convoy_waits(member, span));
        each.min_by_key(|waits| Reverse(waits.iter().map(|wait| wait.cost).sum::<u64>())).unwrap_or_default()
    }

    fn convoy_waits(&self, thread: ThreadIndex, span: Span) -> Vec<Occurrence> {
        let of_wait = |interval: runlane_trace::event::Interval| {
            let State::Waiting(reason) = interval.state else { return None };
            let wait =
                Some(self.wait(thread, interval.span, reason)).filter(|wait| self.is_in_convoy(wait))?;
            let verdict = super::causes::lock::judge(self, &wait)?;
            let span = interval.span.clipped_to(span);
            let cause = verdict.cause;
            let blame = verdict.blame;
            let is_shown = verdict.is_shown;
            let involved = BTreeSet::new();
            Some(Occurrence {
                thread,
                span,
                cause,
                cost: span.nanos(),
                blame,
                is_shown,
                involved,
                comparison: None,
            })
        };
        self.timeline
            .history(thread)
            .clipped_intervals_in(span)
            .take_while(|_| !self.monitor.is_stopped())
            .filter_map(of_wait)
            .collect()
    }

    pub(super) fn burn(&self, thread: ThreadIndex, span: Span) -> Option<Occurrence> {
        let history = self.timeline.history(thread);
        let least = (span.nanos() / 2).clamp(MIN_BURN_NANOS, LONG_BURN_NANOS);
        let burn =
            (history.totals(span).running >= least).then(|| greatest_burn(self.timeline, thread, span))??;
        let span = burn.span.clipped_to(span);
        let running = history.totals(span).running;
        let stolen = self.activity.interrupts.stolen(self.timeline, thread, span).min(running);
        let (cause, cost) = if stolen > running / 2 {
            (Cause::Interrupts, stolen)
        } else {
            (Cause::Compute, running - stolen)
        };
        let mut steps = Vec::new();
        if cause == Cause::Interrupts {
            self.walk(thread, span, &mut |step| steps.extend((step.verdict.cause == cause).then_some(step)));
        }
        (cost >= least).then(|| Occurrence {
            cost,
            is_shown: true,
            ..self.occurrence(thread, span, cause, &steps)
        })
    }
}
