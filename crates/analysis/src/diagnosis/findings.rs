//! Answering a question with findings, worst first, and with the breakdown of whatever it names.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use runlane_model::activity::SliceId;
use runlane_model::timeline::Timeline;
use runlane_trace::base::parallel;
use runlane_trace::event::{Span, ThreadIndex, Time};
use rustc_hash::FxHashMap;

use super::merging::{grouped, merged};
use super::suspects::{
    MIN_COMPARED, MIN_STALL_NANOS, RANKS, Suspect, is_housekeeper, is_our_recorder, slow_ones,
};
use super::{Blame, Breakdown, Build, Cause, Comparison, LoadedTrace, Occurrence, Route, Scene, Step};
use crate::filter::Filter;

/// Suspects are examined longest first, until their paths have had this many steps,
const MIN_STEPS: usize = 30_000;
/// or one for so many of the switches in scope, which keeps the work below that of loading them.
const SWITCHES_PER_STEP: usize = 80;
/// Of one suspect, so that it leaves steps for others.
pub(super) const MAX_STRETCHES: usize = 4000;
/// Of each rank, which bounds the memory of a search.
const MAX_SUSPECTS: usize = 100_000;
const THREADS_PER_JOB: usize = 8;
/// Of what the user names, a cause must take this part to be a finding.
const NAMED_DIVISOR: u64 = 5;
const MAX_FINDINGS: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Matching(Filter),
    /// The lifetimes of one tid, in order.
    Threads(Vec<ThreadIndex>),
    Slices(Vec<SliceId>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub subject: Subject,
    /// `None` unless the user named a range.
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub cause: Cause,
    pub thread: ThreadIndex,
    /// To that thread, in all its occurrences.
    pub cost: u64,
    pub blame: Blame,
    /// Otherwise it is only likely.
    pub is_shown: bool,
    /// In time order.
    pub occurrences: Vec<Occurrence>,
    pub worst: Occurrence,
    /// The other threads that the same thing held up.
    pub fellows: Vec<ThreadIndex>,
    pub busy_meanwhile: Option<ThreadIndex>,
    pub is_convoy: bool,
    /// The path of the worst, unless that is sustained running.
    pub steps: Vec<Step>,
    pub scenes: Vec<Scene>,
    pub(super) involved: BTreeSet<ThreadIndex>,
    /// When it went on, in order.
    pub(super) spans: Vec<Span>,
}

#[derive(Clone, Debug, Default)]
pub struct Explanation {
    pub findings: Vec<Finding>,
    /// Of a thread or of slices.
    pub route: Option<Route>,
    pub build: Option<Build>,
    /// Some suspects were not examined in full, so costs and counts may be higher.
    pub is_partial: bool,
}

impl Question {
    /// The outermost slice that a thread is in at `time`, or else its turn, or else its wait for work.
    pub fn about_the_work_at(loaded: &LoadedTrace, thread: ThreadIndex, time: Time) -> Question {
        let timeline = loaded.timeline;
        if let Some(slice) = loaded.activity.stack_at(thread, time).iter().find(|slice| slice.label.is_ended)
        {
            return Question { subject: Subject::Slices(vec![slice.id]), span: None };
        }
        let turn = loaded
            .turns(thread, timeline.span)
            .into_iter()
            .map(|turn| turn.span)
            .find(|turn| turn.from <= time && time < turn.to);
        let span = turn.or(timeline.history(thread).interval_at(time).map(|interval| interval.span));
        Question {
            subject: Subject::Threads(vec![thread]),
            span: Some(span.unwrap_or(Span::new(time, time))),
        }
    }
}

impl Finding {
    /// The threads whose lanes tell its story, its own first.
    pub fn cast(&self, timeline: &Timeline) -> Vec<ThreadIndex> {
        const MOST: usize = 6;
        let legs = Route::of(&self.steps).legs();
        let on_its_path =
            legs.iter().filter(|leg| leg.nanos >= self.worst.span.nanos() / 20).map(|leg| leg.thread);
        let others = [self.worst.blame.thread(), self.busy_meanwhile].into_iter().flatten();
        let crowd = self
            .fellows
            .iter()
            .copied()
            .filter(|_| self.is_convoy || matches!(self.cause, Cause::Affinity | Cause::Overload));
        let mut cast = vec![self.thread];
        for thread in on_its_path.chain(others).chain(crowd).filter(|&thread| timeline.has_lane(thread)) {
            cast.extend((!cast.contains(&thread) && cast.len() < MOST).then_some(thread));
        }
        cast
    }
}

pub fn explain(loaded: &LoadedTrace, question: &Question) -> Explanation {
    let timeline = loaded.timeline;
    let span = question.span.map_or(timeline.span, |span| span.clipped_to(timeline.span));
    let near = question.span.map(|_| loaded.near(span));
    let loaded = near.as_ref().unwrap_or(loaded);
    let mut explanation = Explanation::default();
    match &question.subject {
        Subject::Matching(filter) => {
            let threads: Vec<ThreadIndex> = filter
                .threads(timeline)
                .filter(|&thread| timeline.lives_in(thread, span) && !is_our_recorder(timeline, thread))
                .collect();
            explanation.search(loaded, &threads, span);
        }
        Subject::Threads(threads) => {
            let mut route = Route::default();
            threads.iter().for_each(|&thread| loaded.walk(thread, span, &mut |step| route.add(step)));
            let living: Vec<ThreadIndex> =
                threads.iter().copied().filter(|&thread| timeline.lives_in(thread, span)).collect();
            explanation.search(loaded, &living, span);
            if question.span.is_some() || timeline.is_cut {
                let paths = living.iter().map(|&thread| (thread, span, loaded.path(thread, span)));
                explanation.findings = named(loaded, paths, &route.breakdown, false);
            }
            explanation.route = Some(route);
        }
        Subject::Slices(ids) => explanation.of_slices(loaded, ids),
    }
    explanation.findings.truncate(MAX_FINDINGS);
    for finding in &mut explanation.findings {
        if finding.steps.is_empty() && (finding.cause != Cause::Compute || finding.worst.comparison.is_some())
        {
            finding.steps = loaded.path(finding.thread, finding.worst.span);
        }
        finding.scenes = loaded.scenes(finding, &finding.steps);
    }
    explanation
}

/// Each cause that took a good part of what the user named. For a thread, sleep is only its waiting for work.
fn named(
    loaded: &LoadedTrace,
    paths: impl Iterator<Item = (ThreadIndex, Span, Vec<Step>)>,
    all: &Breakdown,
    has_sleep: bool,
) -> Vec<Finding> {
    let is_large = |&(cause, nanos): &(Cause, u64)| {
        nanos >= (all.total() / NAMED_DIVISOR).max(1)
            && cause != Cause::Unknown
            && (has_sleep || cause != Cause::Sleep)
    };
    let causes: Vec<(Cause, u64)> = all.largest_first().into_iter().filter(is_large).collect();
    let paths: Vec<_> = paths.collect();
    let of_cause = |&(cause, _): &(Cause, u64)| {
        let each = paths.iter().map(|(thread, span, steps)| {
            // An asynchronous slice's time is lost on whichever thread its path was on.
            let own = steps.iter().filter(|step| step.verdict.cause == cause);
            let is_off_its_thread =
                has_sleep && !matches!(cause, Cause::Lock | Cause::PriorityInversion | Cause::Dependency);
            let chief = super::occurrences::heaviest(own.map(|step| (step.thread, step.span.nanos())))
                .filter(|_| is_off_its_thread);
            loaded.occurrence(chief.map_or(*thread, |(chief, _)| chief), *span, cause, steps)
        });
        let mut finding = Finding::of(each.filter(|one| one.cost > 0).collect())?;
        finding.steps = paths.iter().find(|(_, span, _)| *span == finding.worst.span)?.2.clone();
        Some(finding)
    };
    causes.iter().filter_map(of_cause).collect()
}

impl LoadedTrace<'_> {
    pub fn path(&self, thread: ThreadIndex, span: Span) -> Vec<Step> {
        let mut steps = Vec::new();
        self.walk(thread, span, &mut |step| steps.push(step));
        steps
    }
}

impl Explanation {
    /// `threads` are in order.
    fn search(&mut self, loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) {
        let batches: Vec<&[ThreadIndex]> =
            threads.chunks(threads.len().div_ceil(64).clamp(1, THREADS_PER_JOB)).collect();
        let of_batch = |batch: &&[ThreadIndex], (): &mut ()| {
            let each = || batch.iter().take_while(|_| !loaded.monitor.is_stopped());
            let suspects: Vec<Suspect> = each()
                .filter(|&&thread| threads.len() == 1 || !is_housekeeper(loaded.timeline, thread))
                .flat_map(|&thread| loaded.suspects_of(thread, span))
                .collect();
            (suspects, each().filter_map(|&thread| loaded.burn(thread, span)).collect::<Vec<_>>())
        };
        let convoys = loaded.convoys();
        let mut suspects = loaded.slow_slices(threads, span);
        let mut burns = Vec::new();
        parallel::in_order(&batches, of_batch, |all| {
            for (more, own) in all {
                suspects.extend(more);
                burns.extend(own);
                if suspects.len() > (RANKS + 1) * MAX_SUSPECTS {
                    self.put_in_order(&mut suspects);
                }
            }
        });
        let mut candidates = grouped(self.examine(loaded, suspects));
        candidates.retain(Finding::is_telling);
        for burn in burns {
            // Its slow turns say more, unless they are the lesser part of it.
            let is_same = |finding: &Finding| (finding.thread, finding.cause) == (burn.thread, burn.cause);
            if !candidates
                .iter()
                .any(|finding| is_same(finding) && finding.has_routine() && finding.cost > burn.cost / 2)
            {
                candidates.retain(|finding| !is_same(finding));
                candidates.extend(Finding::of(vec![burn]));
            }
        }
        for convoy in convoys {
            let waits = Finding::of(loaded.occurrences_in(convoy, threads, span))
                .filter(|finding| finding.cost >= MIN_STALL_NANOS);
            candidates.extend(waits.map(|finding| {
                let fellows: Vec<ThreadIndex> =
                    convoy.members.iter().copied().filter(|&member| member != finding.thread).collect();
                Finding {
                    is_convoy: true,
                    involved: fellows.iter().copied().collect(),
                    fellows,
                    spans: vec![convoy.span],
                    ..finding
                }
            }));
        }
        self.findings = merged(candidates, loaded);
        self.build = loaded.build(threads, span);
    }

    fn of_slices(&mut self, loaded: &LoadedTrace, ids: &[SliceId]) {
        let activity = loaded.activity;
        let mut route = Route::default();
        for &id in ids {
            let before = route.breakdown.total();
            loaded.walk_slice(id, &mut |step| route.add(step));
            let unexplained =
                activity.slice(id).span.nanos().saturating_sub(route.breakdown.total() - before);
            if unexplained > 0 {
                route.breakdown.add(Cause::Unknown, unexplained);
            }
        }
        let on_threads = ids
            .iter()
            .filter_map(|&id| Some((activity.slice(id).track.holder.thread?, activity.slice(id).span)));
        let slow = slow_ones(ids.first().map(|&id| activity.slice(id).label.name), on_threads.collect());
        self.findings = merged(grouped(self.examine(loaded, slow)), loaded);
        if ids.len() < MIN_COMPARED {
            let path = |&id: &SliceId| {
                let mut steps = Vec::new();
                loaded.walk_slice(id, &mut |step| steps.push(step));
                Some((loaded.thread_of(id)?, activity.slice(id).span, steps))
            };
            self.findings = named(loaded, ids.iter().filter_map(path), &route.breakdown, true);
        }
        self.route = Some(route);
    }

    /// As they are examined, and without the shortest of too many.
    fn put_in_order(&mut self, suspects: &mut Vec<Suspect>) {
        suspects.sort_by_key(|suspect| {
            (suspect.rank(), Reverse(suspect.span.nanos()), suspect.span.from, suspect.thread)
        });
        let mut counts = [0; RANKS];
        suspects.retain(|suspect| {
            counts[suspect.rank()] += 1;
            counts[suspect.rank()] <= MAX_SUSPECTS
        });
        self.is_partial |= counts.iter().any(|&count| count > MAX_SUSPECTS);
    }

    /// Where suspects of a thread overlap, a slice is preferred to a turn, and the longer to the shorter.
    fn examine(&mut self, loaded: &LoadedTrace, mut suspects: Vec<Suspect>) -> Vec<Occurrence> {
        let timeline = loaded.timeline;
        self.put_in_order(&mut suspects);
        let budget = MIN_STEPS.max(loaded.switches_in_scope() as usize / SWITCHES_PER_STEP) / RANKS;
        let mut found = Vec::new();
        let mut steps_taken = [0; RANKS];
        let mut taken: BTreeMap<(ThreadIndex, Time), Time> = BTreeMap::new();
        let mut usual: FxHashMap<*const Comparison, Breakdown> = FxHashMap::default();
        for mut suspect in suspects.into_iter().take_while(|_| !loaded.monitor.is_stopped()) {
            let Suspect { thread, span, .. } = suspect;
            if taken
                .range((thread, Time::MIN)..(thread, span.to))
                .next_back()
                .is_some_and(|(_, &to)| to > span.from)
            {
                continue;
            }
            if steps_taken[suspect.rank()] > budget {
                self.is_partial = true;
                continue;
            }
            let beyond = timeline.history(thread).clipped_intervals_in(span).nth(MAX_STRETCHES);
            suspect.span.to = beyond.map_or(span.to, |beyond| beyond.span.from);
            let steps = loaded.path(thread, suspect.span);
            // A run that interrupts split is quick to judge.
            steps_taken[suspect.rank()] +=
                steps.chunk_by(|one, next| one.state.is_running() && one.state == next.state).count();
            let comparison = suspect.comparison.as_ref();
            let usual = usual.entry(comparison.map_or(std::ptr::null(), Arc::as_ptr));
            let usual = usual
                .or_insert_with(|| comparison.map(|own| own.usual_breakdown(loaded)).unwrap_or_default());
            if let Some(occurrence) = loaded.judge(&suspect, &steps, usual) {
                // Sustained running is counted in full without its path.
                self.is_partial |= beyond.is_some() && occurrence.cause != Cause::Compute;
                taken.insert((thread, span.from), span.to);
                found.push(occurrence);
            }
        }
        found
    }
}
