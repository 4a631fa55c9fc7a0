//! Rules such as `ready.p99 > 5ms`, which fail a check if a trace exceeds them, and measuring a trace against one.
//!
//! A *case* is one thing that a rule measures: a ready interval, a wait, a run, or a slice (a named span of work). The
//! *scope* is the time and the threads that are checked.

use runlane_model::activity::{Holder, SliceId};
use runlane_model::timeline::{IntervalKind, Timeline};
use runlane_trace::event::{Span, ThreadIndex};

use super::activity::Scope;
use super::blind_spots::{self, BlindSpot, SeenCases};
use super::delays;
use super::diagnosis::{self, Question, Topic};
use crate::LoadedTrace;
use crate::graph::{Idleness, SAMPLED_ERROR_NANOS};

/// What a rule measures the lengths of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Metric {
    Ready,
    Waiting,
    /// Waits in the midst of a thread's work, as opposed to its waits for work.
    Blocked,
    Running,
    /// The slices with exactly this name, or if there are none, those whose names contain it.
    Slice(String),
}

/// How the lengths are reduced to one figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stat {
    Max,
    P50,
    P99,
    Total,
}

/// A limit on a figure. The rule is broken if the figure is over the limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The rule as the user wrote it.
    pub text: String,
    pub metric: Metric,
    pub stat: Stat,
    /// In nanoseconds.
    pub limit: u64,
}

/// Why a rule has nothing to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NothingToMeasure {
    /// The trace has no switches.
    Switches,
    /// The trace has no slices.
    Slices,
    /// No thread matches the scope.
    Threads,
    /// The trace has such intervals or slices, but none that fits the name, the threads and the range.
    Cases,
}

/// One interval or slice that a rule measured.
#[derive(Clone, Copy, Debug)]
pub struct MeasuredCase {
    pub thread: Option<ThreadIndex>,
    pub slice: Option<SliceId>,
    pub span: Span,
    /// The case's length. For a ready interval, that leaves out any suspension within `span`.
    pub nanos: u64,
}

/// The result of measuring a rule.
#[derive(Clone, Debug)]
pub struct Measured {
    /// The rule's statistic, in nanoseconds.
    pub figure: u64,
    /// The number of cases.
    pub count: u64,
    /// The longest case, or the earliest of equally long ones.
    pub worst: MeasuredCase,
    /// Set if the rule is not broken, but the trace does not show enough to say that it holds.
    pub blind_spot: Option<BlindSpot>,
}

impl MeasuredCase {
    /// The question that asks the diagnosis to explain this case.
    pub fn question(&self) -> Question {
        match self.slice {
            Some(id) => Question::new(Topic::Slices(vec![id]), None),
            None => Question::new(Topic::Threads(self.thread.into_iter().collect()), Some(self.span)),
        }
    }
}

/// Accumulates cases into a [`Measured`].
#[derive(Clone)]
struct CaseGatherer {
    stat: Stat,
    /// The range that a total is clipped to.
    span: Span,
    limit: u64,
    count: u64,
    count_over_limit: u64,
    total: u64,
    /// Every case's length, kept only if the statistic is a percentile.
    lengths: Vec<u64>,
    worst: Option<MeasuredCase>,
}

impl CaseGatherer {
    fn add(&mut self, case: MeasuredCase) {
        self.count += 1;
        if case.nanos > self.limit {
            self.count_over_limit += 1;
        }
        self.total = self.total.saturating_add(case.nanos.min(case.span.clipped_to(self.span).nanos()));
        if matches!(self.stat, Stat::P50 | Stat::P99) {
            self.lengths.push(case.nanos);
        }
        let is_new_worst = self.worst.is_none_or(|worst| {
            case.nanos > worst.nanos || (case.nanos == worst.nanos && case.span.from < worst.span.from)
        });
        if is_new_worst {
            self.worst = Some(case);
        }
    }

    fn finish(mut self) -> Result<Measured, NothingToMeasure> {
        let worst = self.worst.ok_or(NothingToMeasure::Cases)?;
        let mut percentile = |percent: u64| {
            let index = (self.count * percent).div_ceil(100) as usize - 1;
            let (_, nanos, _) = self.lengths.select_nth_unstable(index);
            *nanos
        };
        let figure = match self.stat {
            Stat::Max => worst.nanos,
            Stat::P50 => percentile(50),
            Stat::P99 => percentile(99),
            Stat::Total => self.total,
        };
        Ok(Measured { figure, count: self.count, worst, blind_spot: None })
    }
}

impl Rule {
    pub fn is_of_slices(&self) -> bool {
        matches!(self.metric, Metric::Slice(_))
    }

    pub fn is_broken_by(&self, measured: &Measured) -> bool {
        measured.figure > self.limit && measured.blind_spot != Some(BlindSpot::SampledStates)
    }

    /// Whether states that were estimated from samples leave it open if the rule is broken.
    fn is_too_fine_for_samples(&self, measured: &Measured) -> bool {
        let error = 2 * SAMPLED_ERROR_NANOS;
        match self.stat {
            Stat::Max | Stat::Total => measured.figure.abs_diff(self.limit) < error,
            // The number of short intervals is unknown, so only the longest one bounds a percentile.
            Stat::P50 | Stat::P99 => measured.worst.nanos.saturating_add(error) > self.limit,
        }
    }

    /// Measures the rule in `scope`. A case that touches the scope's span counts whole, except in a total. A case that
    /// has not ended counts with the length that it has reached.
    pub fn measure(&self, loaded: &LoadedTrace, scope: &Scope) -> Result<Measured, NothingToMeasure> {
        let mut measured = self.measure_as_shown(loaded, scope)?;
        if loaded.timeline.has_sampled_states
            && !self.is_of_slices()
            && self.is_too_fine_for_samples(&measured)
        {
            measured.blind_spot = Some(BlindSpot::SampledStates);
        }
        Ok(measured)
    }

    fn measure_as_shown(&self, loaded: &LoadedTrace, scope: &Scope) -> Result<Measured, NothingToMeasure> {
        let timeline = loaded.timeline;
        let in_scope = scope.audience(timeline);
        let is_chosen = |&thread: &ThreadIndex| {
            in_scope.has(Holder {
                tid: Some(timeline.thread(thread).tid),
                thread: Some(thread),
                ..Holder::default()
            })
        };
        let threads: Vec<ThreadIndex> = timeline.thread_indices().filter(is_chosen).collect();
        let mut cases = CaseGatherer {
            stat: self.stat,
            span: scope.span,
            limit: self.limit,
            count: 0,
            count_over_limit: 0,
            total: 0,
            lengths: Vec::new(),
            worst: None,
        };
        match &self.metric {
            Metric::Slice(_) if loaded.activity.tracks.is_empty() => return Err(NothingToMeasure::Slices),
            _ if threads.is_empty() && (scope.tid.is_some() || !scope.filter.is_empty()) => {
                return Err(NothingToMeasure::Threads);
            }
            Metric::Slice(name) => gather_slices(loaded, scope, name, &mut cases),
            _ if timeline.coverage.lacks_switches => return Err(NothingToMeasure::Switches),
            Metric::Blocked => return self.measure_blocked(loaded, scope, &threads, cases),
            _ => {
                for &thread in &threads {
                    self.gather_intervals(timeline, thread, &mut cases);
                }
            }
        }
        let seen =
            SeenCases { count: cases.count, count_over_limit: cases.count_over_limit, total: cases.total };
        let mut measured = cases.finish()?;
        if !self.is_broken_by(&measured) {
            measured.blind_spot = blind_spots::find(self, &seen, scope, &threads, timeline, loaded.activity);
        }
        Ok(measured)
    }

    /// A wait that may be idle or blocked breaks no rule, but the rule cannot be said to hold if that wait could.
    fn measure_blocked(
        &self,
        loaded: &LoadedTrace,
        scope: &Scope,
        threads: &[ThreadIndex],
        mut blocked: CaseGatherer,
    ) -> Result<Measured, NothingToMeasure> {
        let mut at_worst = blocked.clone();
        let mut longest_unsure: Option<(ThreadIndex, Span)> = None;
        for &thread in threads {
            loaded.for_each_wait(thread, scope.span, 1, &mut |span, idleness| {
                let case = MeasuredCase { thread: Some(thread), slice: None, span, nanos: span.nanos() };
                match idleness {
                    Idleness::Idle => {}
                    Idleness::Blocked => {
                        blocked.add(case);
                        at_worst.add(case);
                    }
                    Idleness::Unsure => {
                        // A short one could only lower a percentile.
                        if self.stat == Stat::Total || case.nanos > self.limit {
                            at_worst.add(case);
                        }
                        if longest_unsure.is_none_or(|(_, longest)| span.nanos() > longest.nanos()) {
                            longest_unsure = Some((thread, span));
                        }
                    }
                }
            });
        }
        let seen = SeenCases {
            count: blocked.count,
            count_over_limit: blocked.count_over_limit,
            total: blocked.total,
        };
        // That no thread was ever blocked is a result, and not a lack of data.
        let start = Span::new(loaded.timeline.span.from, loaded.timeline.span.from);
        let no_case = MeasuredCase { thread: None, slice: None, span: start, nanos: 0 };
        let mut measured =
            blocked.finish().unwrap_or(Measured { figure: 0, count: 0, worst: no_case, blind_spot: None });
        if !self.is_broken_by(&measured) {
            let could_break = at_worst.finish().is_ok_and(|at_worst| self.is_broken_by(&at_worst));
            // An unknown state may hide a blocked wait just as it may hide any wait.
            let of_any_wait = Rule { metric: Metric::Waiting, ..self.clone() };
            measured.blind_spot = match longest_unsure {
                Some((thread, span)) if could_break => Some(BlindSpot::UnsureWait(thread, span)),
                _ => blind_spots::find(&of_any_wait, &seen, scope, threads, loaded.timeline, loaded.activity),
            };
        }
        Ok(measured)
    }

    fn gather_intervals(&self, timeline: &Timeline, thread: ThreadIndex, cases: &mut CaseGatherer) {
        let range = cases.span;
        let case = |span: Span, nanos: u64| MeasuredCase { thread: Some(thread), slice: None, span, nanos };
        if self.metric == Metric::Running {
            let runs = timeline
                .history(thread)
                .intervals_in(range)
                .filter(|run| run.state.is_running() && run.span.overlaps(range));
            for run in runs {
                cases.add(case(run.span, run.span.nanos()));
            }
            return;
        }
        let kind = if self.metric == Metric::Ready { IntervalKind::Ready } else { IntervalKind::Waiting };
        // The closure returns the least length to visit from then on. It stays at 1, so only empty intervals
        // are skipped.
        let min_nanos = 1;
        delays::for_each_long(timeline, thread, kind, range, min_nanos, |delay| {
            cases.add(case(delay.interval.span, delay.nanos(timeline)));
            Some(min_nanos)
        });
        if kind == IntervalKind::Ready
            && let Some(delay) = delays::unfinished(timeline, thread)
            && delay.interval.span.overlaps(range)
        {
            cases.add(case(delay.interval.span, delay.nanos(timeline)));
        }
    }
}

fn gather_slices(loaded: &LoadedTrace, scope: &Scope, name: &str, cases: &mut CaseGatherer) {
    for id in diagnosis::slices_named(loaded, scope, name) {
        let slice = loaded.activity.slice(id);
        cases.add(MeasuredCase {
            thread: slice.track.holder.thread,
            slice: Some(id),
            span: slice.span,
            nanos: slice.span.nanos(),
        });
    }
}
