//! What a trace does not show, and whether a case that breaks a rule could lie hidden there.
//!
//! A *case* is one thing that a rule measures: a ready interval, a wait, a run or a slice. A rule that the visible
//! cases keep is still unsure if gaps or unknown states are long enough to hide one that breaks it.
//!
//! A *rule* is a limit that a trace is checked against, such as `ready.p99 > 5ms`. A *gap* is a span in which a CPU's
//! events are missing. A loss is *unplaced* if the file does not say when it happened.

use runlane_model::activity::Activity;
use runlane_model::timeline::{CpuLane, Timeline};
use runlane_trace::event::{
    CpuSlice, Gap, GapCause, Interval, Leftover, Occupant, ProblemKind, ReadyCause, RecordedSwitches, Span,
    State, ThreadIndex, Time,
};

use super::activity::Scope;
use super::rules::{Metric, Rule, Stat};

/// A recorder starts and stops its CPUs one by one, which leaves *ragged ends*. A gap this short at either end of the
/// trace is taken to be no more than that.
const RAGGED_END_NANOS: u64 = 10_000_000;
/// On a slow machine perf takes longer, so its ragged ends may be this long, but no more than a twentieth of the trace.
const SLOW_RAGGED_END_NANOS: u64 = 250_000_000;
const SLOW_RAGGED_END_DIVISOR: u64 = 20;

/// A comparison of two traces may overlook a change if gaps cover more than a fiftieth of the range. That is the least
/// that most changes must cost to be reported.
const MAX_COMPARED_LOSS_DIVISOR: u64 = 50;

/// Why a rule that the trace does not break cannot be said to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlindSpot {
    /// Events are missing, and the file does not say from what time.
    Unplaced(ProblemKind),
    Gap(Gap),
    /// A thread's state is unknown in this span.
    UnknownState(ThreadIndex, Span),
    /// The trace cannot tell whether this wait is idle or blocked.
    UnsureWait(ThreadIndex, Span),
    /// Some slices were too deep, too many or too far out of order to be read.
    UnreadSlices,
    /// The states were estimated from samples, too roughly to tell on which side of the limit the figure is.
    SampledStates,
}

/// A summary of the cases that the trace does show.
pub struct SeenCases {
    pub count: u64,
    pub count_over_limit: u64,
    /// The sum of their lengths within the range, in nanoseconds.
    pub total: u64,
}

/// Whether a gap comes only from the recorder starting or stopping its CPUs one by one.
fn is_ragged_end(gap: &Gap, first_recorded: Time, timeline: &Timeline) -> bool {
    let nanos = gap.span.clipped_to(Span::new(first_recorded, timeline.span.to)).nanos();
    let slow_nanos = SLOW_RAGGED_END_NANOS.min(timeline.span.nanos() / SLOW_RAGGED_END_DIVISOR);
    let is_short = nanos <= RAGGED_END_NANOS || timeline.starts_cpus_in_turn && nanos <= slow_nanos;
    is_short && matches!(gap.cause, GapCause::LateStart | GapCause::EarlyEnd)
}

/// The blind spot that could hide a breach of `rule`, or `None` if the rule surely holds. `threads` are those that the
/// scope chooses.
pub fn find(
    rule: &Rule,
    seen: &SeenCases,
    scope: &Scope,
    threads: &[ThreadIndex],
    timeline: &Timeline,
    activity: &Activity,
) -> Option<BlindSpot> {
    let unplaced_loss_of_slices = || {
        if !rule.is_of_slices() {
            return None;
        }
        activity.problems.list().iter().map(|problem| problem.kind).find(|kind| kind.leaves_events_unread())
    };
    if let Some(kind) =
        unplaced_loss(timeline, scope.span, rule.is_of_slices()).or_else(unplaced_loss_of_slices)
    {
        return Some(BlindSpot::Unplaced(kind));
    }
    let first_recorded = timeline.first_recorded();
    let (ragged, gaps): (Vec<Gap>, Vec<Gap>) =
        timeline.coverage.gaps.iter().partition(|gap| is_ragged_end(gap, first_recorded, timeline));
    if rule.is_of_slices() {
        return hidden_slices(&gaps, scope, activity);
    }
    let late_starts = ragged.iter().filter(|gap| gap.cause == GapCause::LateStart);
    let early_ends = ragged.iter().filter(|gap| gap.cause == GapCause::EarlyEnd);
    let all_started = late_starts.map(|gap| gap.span.to).max().unwrap_or(timeline.span.from);
    let first_stopped = early_ends.map(|gap| gap.span.from).min().unwrap_or(Time::MAX);
    let mut hidden =
        HiddenTime { rule, seen, all_started, first_stopped, total: 0, max_long_cases: 0, longest: None };
    let names_threads = scope.tid.is_some() || !scope.filter.is_empty();
    if !names_threads {
        // A thread that was never seen may have lived in a gap.
        for gap in &gaps {
            let span = gap.span.clipped_to(timeline.span).clipped_to(scope.span);
            hidden.add(span.nanos(), span.nanos(), BlindSpot::Gap(*gap));
        }
    }
    let gap_spans = merged(gaps.iter().map(|gap| gap.span));
    let is_followed =
        |thread: ThreadIndex| timeline.thread(thread).recorded_switches != RecordedSwitches::Neither;
    // If the recording follows only some threads, the others are skipped, unless the user chose threads explicitly.
    let skips_others = !names_threads && threads.iter().any(|&thread| is_followed(thread));
    for &thread in threads {
        if is_followed(thread) || !skips_others {
            hidden.add_unknown_states(timeline, thread, scope.span, &gap_spans);
        }
    }
    if !hidden.could_break_rule() {
        return None;
    }
    let (_, spot) = hidden.longest?;
    // If a gap overlaps the unknown state, report the gap, which tells the user the cause and what to change.
    if let BlindSpot::UnknownState(_, span) = spot
        && let Some(&gap) = gaps.iter().find(|gap| gap.span.overlaps(span))
    {
        return Some(BlindSpot::Gap(gap));
    }
    Some(spot)
}

/// Whether so much of `range` is missing that a comparison could overlook a change. Any loss of unknown size counts.
pub fn has_lost_much(timeline: &Timeline, range: Span) -> bool {
    let range = timeline.span.clipped_to(range);
    let first_recorded = timeline.first_recorded();
    let gaps = timeline
        .coverage
        .gaps
        .iter()
        .filter(|gap| gap.cause != GapCause::Omitted && !is_ragged_end(gap, first_recorded, timeline));
    let missing: u64 = merged(gaps.map(|gap| gap.span)).iter().map(|gap| gap.clipped_to(range).nanos()).sum();
    let is_of_slices = false;
    missing > range.nanos() / MAX_COMPARED_LOSS_DIVISOR
        || unplaced_loss(timeline, range, is_of_slices).is_some()
}

/// Whether part of the file could not be read that may have held events of `range`.
pub fn has_unread_events(timeline: &Timeline, range: Span) -> bool {
    let is_of_slices = false;
    unplaced_loss(timeline, range, is_of_slices).is_some_and(|kind| kind != ProblemKind::LostEvents)
}

/// The kind of a problem by which events are missing from somewhere in the trace, and so perhaps from `range`.
fn unplaced_loss(timeline: &Timeline, range: Span, is_of_slices: bool) -> Option<ProblemKind> {
    if timeline.source_had_unread_events {
        return Some(ProblemKind::Damaged);
    }
    let hides_something = |kind: &ProblemKind| match kind {
        ProblemKind::LostEvents => !timeline.coverage.gaps.iter().any(|gap| gap.as_loss().is_some()),
        ProblemKind::Truncated => range.to >= timeline.span.to,
        // This problem affects only context switches.
        ProblemKind::CompactMismatch => !is_of_slices,
        other => other.leaves_events_unread(),
    };
    timeline.problems.list().iter().map(|problem| problem.kind).find(hides_something)
}

/// A blind spot that could hide a slice. However short a gap is, the start of a slice of any length may lie in it. A
/// gap that only lacks switches hides none.
fn hidden_slices(gaps: &[Gap], scope: &Scope, activity: &Activity) -> Option<BlindSpot> {
    let hides_markers = |gap: &&Gap| gap.cause != GapCause::MissingSwitches && gap.span.touches(scope.span);
    let unread = [Leftover::TooDeep, Leftover::OutOfOrder, Leftover::BeyondLimit];
    if let Some(&gap) = gaps.iter().find(hides_markers) {
        return Some(BlindSpot::Gap(gap));
    }
    let has_unread_slices = unread.iter().any(|kind| activity.leftovers.contains_key(kind));
    if has_unread_slices { Some(BlindSpot::UnreadSlices) } else { None }
}

/// Joins the spans that touch each other. `spans` must be sorted by start.
pub(crate) fn merged(spans: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut merged: Vec<Span> = Vec::new();
    for span in spans {
        match merged.last_mut() {
            Some(last) if last.touches(span) => *last = last.joined(span),
            _ => merged.push(span),
        }
    }
    merged
}

/// The most that unknown time could add to a rule's figure.
struct HiddenTime<'a> {
    rule: &'a Rule,
    seen: &'a SeenCases,
    /// When the recorder had started every CPU.
    all_started: Time,
    /// When the recorder stopped its first CPU.
    first_stopped: Time,
    /// The nanoseconds of the range that could hide the measured state.
    total: u64,
    /// How many more cases over the limit there could be.
    max_long_cases: u64,
    /// The longest case that could be hidden: its length, and where it would be.
    longest: Option<(u64, BlindSpot)>,
}

impl HiddenTime<'_> {
    /// Adds a blind spot of which `unknown_nanos` lie in the range. Together with what is known on either side, it
    /// could make one case of `case_nanos`.
    fn add(&mut self, unknown_nanos: u64, case_nanos: u64, spot: BlindSpot) {
        self.total = self.total.saturating_add(unknown_nanos);
        // A case over the limit lasts at least `limit + 1`, so this many of them fit in `case_nanos`.
        self.max_long_cases =
            self.max_long_cases.saturating_add(case_nanos / self.rule.limit.saturating_add(1));
        if self.longest.is_none_or(|(longest, _)| case_nanos > longest) {
            self.longest = Some((case_nanos, spot));
        }
    }

    fn could_break_rule(&self) -> bool {
        let could_move_percentile = |percent: u64| {
            let count = self.seen.count.saturating_add(self.max_long_cases);
            let within_limit = self.seen.count - self.seen.count_over_limit;
            within_limit < count.saturating_mul(percent).div_ceil(100)
        };
        match self.rule.stat {
            Stat::Max => self.max_long_cases > 0,
            Stat::P50 => could_move_percentile(50),
            Stat::P99 => could_move_percentile(99),
            Stat::Total => self.seen.total.saturating_add(self.total) > self.rule.limit,
        }
    }

    /// Whether the rule measures intervals in `state`.
    fn is_measured(&self, state: State) -> bool {
        matches!(
            (&self.rule.metric, state),
            (Metric::Ready, State::Ready { .. })
                | (Metric::Waiting, State::Waiting(_))
                | (Metric::Running, State::Running { .. })
        )
    }

    /// Adds each of a thread's unknown intervals in `range` that could hide the measured state. `gaps` are the
    /// recording's, merged and sorted.
    fn add_unknown_states(&mut self, timeline: &Timeline, thread: ThreadIndex, range: Span, gaps: &[Span]) {
        let history = timeline.history(thread);
        let mut remaining_unknown = history.totals(range).unknown;
        let mut intervals = history.clipped_intervals_in(range).peekable();
        let mut before: Option<Interval> = None;
        // Most lanes have unknown time only at their start, and are not read beyond it.
        while remaining_unknown > 0
            && let Some(interval) = intervals.next()
        {
            if interval.state == State::Unknown {
                let mut unknown = interval.span;
                while let Some(more) = intervals.next_if(|next| next.state == State::Unknown) {
                    unknown = unknown.joined(more.span);
                }
                remaining_unknown = remaining_unknown.saturating_sub(unknown.clipped_to(range).nanos());
                let after = intervals
                    .peek()
                    .copied()
                    .or_else(|| history.intervals_from(unknown.to).find(|next| next.state != State::Unknown));
                let doubtful = self.doubtful_part(timeline, thread, unknown, [before, after], gaps);
                if doubtful.overlaps(range) {
                    let neighbours = [before, after].into_iter().flatten();
                    let known_nanos: u64 = neighbours
                        .filter(|other| self.is_measured(other.state) && other.span.touches(doubtful))
                        .map(|other| other.span.nanos())
                        .sum();
                    let case_nanos = timeline.coverage.awake_nanos(doubtful) + known_nanos;
                    self.add(
                        doubtful.clipped_to(range).nanos(),
                        case_nanos,
                        BlindSpot::UnknownState(thread, doubtful),
                    );
                }
            }
            before = Some(interval);
        }
    }

    /// The part of the span `unknown` in which the thread may have been in the measured state. `before` and `after` are
    /// the intervals next to that span.
    ///
    /// After the last gap in the span, nothing happened to the thread. So its state then is the one that its next event
    /// ends: a wake-up ends a wait, and leaving a CPU ends a run.
    fn doubtful_part(
        &self,
        timeline: &Timeline,
        thread: ThreadIndex,
        unknown: Span,
        [before, after]: [Option<Interval>; 2],
        gaps: &[Span],
    ) -> Span {
        let last_gap = gaps[..gaps.partition_point(|gap| gap.from < unknown.to)]
            .last()
            .filter(|gap| gap.to > unknown.from);
        let metric = &self.rule.metric;
        let may_be_measured_at_end = match after.map(|next| next.state) {
            _ if timeline.thread(thread).recorded_switches != RecordedSwitches::Both => true,
            Some(State::Ready { cause: ReadyCause::Woken(_), .. }) => *metric == Metric::Waiting,
            Some(State::Waiting(_) | State::Ready { .. }) => *metric == Metric::Running,
            Some(State::Running { .. }) => {
                let may_lack_wake_up =
                    !timeline.shows_wake_ups_of(thread) || unknown.to >= self.first_stopped;
                *metric == if may_lack_wake_up { Metric::Waiting } else { Metric::Ready }
            }
            // A thread with no event since the recording began is taken to be waiting, unless a gap may hide more.
            Some(State::Unknown) | None if before.is_none() || unknown.from <= self.all_started => {
                last_gap.is_some() || *metric == Metric::Waiting
            }
            // The thread is never seen again. A run would have been recorded, unless a gap or a thread filter hid it.
            Some(State::Unknown) | None => {
                *metric != Metric::Running || last_gap.is_some() || timeline.coverage.filter.is_some()
            }
        };
        let mut from = unknown.clamp(self.all_started);
        let mut to = unknown.clamp(self.first_stopped).max(from);
        if !may_be_measured_at_end {
            return Span::new(from, last_gap.map_or(from, |gap| gap.to.clamp(from, to)));
        }
        if *metric == Metric::Ready && last_gap.is_none() {
            // A thread does not wait for a CPU that is idle.
            let span = Span::new(from, to);
            if let Some(lane) = cpu_of(after, timeline) {
                from = first_idle(lane.cpu_slices_before(to), span).map_or(from, |idle| idle.to);
            } else if let (Some(lane), None) = (cpu_of(before, timeline), after) {
                to = first_idle(lane.cpu_slices_from(from), span).map_or(to, |idle| idle.from);
            }
        }
        Span::new(from, to)
    }
}

/// The lane of the CPU that `run` was on, if it is a run on a known CPU.
fn cpu_of(run: Option<Interval>, timeline: &Timeline) -> Option<CpuLane<'_>> {
    match run?.state {
        State::Running { cpu: Some(cpu), .. } if cpu < timeline.cpu_count() => Some(timeline.cpu(cpu)),
        _ => None,
    }
}

/// The part within `span` of the first of `cpu_slices` that is idle.
fn first_idle(cpu_slices: impl Iterator<Item = CpuSlice>, span: Span) -> Option<Span> {
    /// Bounds the work for each thread on a machine that is never idle.
    const MAX_CPU_SLICES: usize = 1000;
    let mut within = cpu_slices.take(MAX_CPU_SLICES).take_while(|cpu_slice| cpu_slice.span.touches(span));
    within.find(|cpu_slice| cpu_slice.state == Occupant::Idle).map(|idle| idle.span.clipped_to(span))
}
