//! Sets each subject's figures against the other side's, and decides which differences are significant.
//!
//! A change must be unlikely under noise (its p-value), and also *material*: large enough, and costly enough. Part of
//! any shift is put down to *drift*, the machine itself running faster or slower. Drift is estimated from *witnesses*:
//! the shifts of the other subjects.
//!
//! Two traces, or two ranges of one, are being compared, and each is a *side*. A *subject* is what is compared: a
//! slice's name, a process, a function, or a *pool* (threads whose names differ only in their numbers). A *work item*
//! is what a thread does between two waits for work. A *series* is one subject's lengths, or its time in equal windows
//! (a *rate*). A *case* is one occurrence or one window of a series.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::figures::SideFigures;
use super::series::{Case, LengthSeries, RateSeries, WINDOWS};
use super::statistics::{self, MIN_COUNT, Shift, percentile};
use super::{AFTER, BEFORE, ComparedSubject, Kind, Reason, Side};

/// The highest probability that a comparison of two runs that do not differ reports a change. Half of it is allotted to
/// the tests of slices, and half to those of all other subjects.
const SIGNIFICANCE_LEVEL: f64 = 0.05;
/// The share of a series' significance level that goes to the test of its typical length. The rest goes to its tails.
const TYPICAL_TEST_SHARE: f64 = 0.8;
/// Two runs differ in ways that neither shows in itself, such as where their memory lies. So a length must change by at
/// least this factor, and a rate by the next.
const MIN_LENGTH_FACTOR: f64 = 1.15;
const MIN_RATE_FACTOR: f64 = 1.25;
/// A machine's speed varies by up to this factor between runs. A larger shift is a change, even if all threads share
/// it.
const MAX_DRIFT_FACTOR: f64 = 1.25;
/// The fewest shifts from which drift is estimated.
const MIN_WITNESSES: usize = 2;
/// The limit in place of `MAX_DRIFT_FACTOR` when there are too few other pools, and drift is estimated from all other
/// subjects. It is lower because those may be the same pool's work, and so share a real slowdown.
const MAX_OWN_DRIFT_FACTOR: f64 = 1.07;
/// A change matters only if it costs at least `MIN_COST_NANOS`, and at least the range's length divided by
/// `MIN_COST_DIVISOR`. There are two exceptions for slices that both sides have: a change in the tail needs only
/// `MIN_COST_NANOS`, and one in the typical length needs only `MIN_SLICE_NANOS`.
const MIN_COST_NANOS: u64 = 25_000_000;
const MIN_COST_DIVISOR: u64 = 50;
/// The least change in a slice's typical length. Writing a marker takes about this long, so less is no change in the
/// program.
const MIN_SLICE_NANOS: u64 = 2000;
/// The most cases that a change keeps from each side, to find its cause from.
const MAX_CASES: usize = 32;
/// A change is reported as one of means, and not of medians, if the logarithm of the medians' ratio is less than this
/// share of the tested shift.
const MIN_MEDIAN_SHARE: f64 = 0.7;
/// A single stall is a change if it lasts this long, and this many times as long as the other side's longest. A shared
/// machine stalls a thread for less by itself.
const MIN_LONE_STALL_NANOS: u64 = 250_000_000;
const MIN_LONE_STALL_FACTOR: u64 = 5;
const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// The figure that changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    /// The median length.
    Median,
    /// The mean length.
    Mean,
    /// The mean length of the slowest cases, taking the same share of cases on each side.
    Slowest,
    /// Nanoseconds of running in each second.
    Running,
    /// Nanoseconds ready in each second.
    Ready,
    /// Nanoseconds in each second of waiting for a lock, the disk or a page.
    Waiting,
    /// Nanoseconds in each second of waiting in the midst of work, for whatever cause.
    Blocked,
    /// The number of occurrences of a slice that only one side has.
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Worse,
    Better,
    Appeared,
    Vanished,
}

/// A difference in one figure of one subject. Its *greater side* is the one with the larger figure.
#[derive(Clone, Debug)]
pub struct Change {
    pub subject: ComparedSubject,
    pub metric: Metric,
    /// The figure before and after.
    pub figures: [u64; 2],
    /// The number of occurrences on each side, or `None` if the metric is a rate.
    pub counts: Option<[u64; 2]>,
    /// For [`Metric::Slowest`], the number of slow cases on the greater side.
    pub slow_count: u64,
    pub direction: Direction,
    /// Adjusted for the several tests of one series, so it can exceed 1. `None` if there are too few occurrences to
    /// test.
    pub p_value: Option<f64>,
    pub is_significant: bool,
    /// The extra nanoseconds on the greater side. For a pool's work items, that is per thread.
    pub cost: u64,
    /// Examples from each side, the most typical first.
    pub cases: [Vec<Case>; 2],
    /// For a pool's work items, the mean time that a thread spent in them on the greater side.
    pub busy: u64,
    pub reason: Option<Reason>,
    /// The change tells of the same trouble as another, which is listed first.
    pub is_consequence: bool,
    /// The length of a stall that only the greater side has. One such is significant with no test.
    pub lone_stall: Option<u64>,
    /// The change is large and costly enough to matter, whatever its p-value.
    is_material: bool,
}

/// The result of [`test_all`]. The fields are those of [`super::Comparison`].
pub struct TestedChanges {
    pub changes: Vec<Change>,
    pub compared: usize,
    pub shared: usize,
    pub drift: Option<f64>,
}

/// The index of the side with the larger figure. The other side's index is `1 - greater`.
fn greater_of(figures: [u64; 2]) -> usize {
    if figures[AFTER] >= figures[BEFORE] { AFTER } else { BEFORE }
}

impl Change {
    fn new(subject: &ComparedSubject, metric: Metric, figures: [u64; 2]) -> Change {
        Change {
            subject: subject.clone(),
            metric,
            figures,
            counts: None,
            slow_count: 0,
            direction: if greater_of(figures) == AFTER { Direction::Worse } else { Direction::Better },
            p_value: None,
            is_significant: false,
            cost: 0,
            cases: Default::default(),
            busy: 0,
            reason: None,
            is_consequence: false,
            lone_stall: None,
            is_material: false,
        }
    }

    /// The side with the larger figure: [`BEFORE`] or [`AFTER`].
    pub fn greater(&self) -> usize {
        greater_of(self.figures)
    }

    fn on_one_side_only(self) -> Change {
        Change {
            direction: if self.greater() == AFTER { Direction::Appeared } else { Direction::Vanished },
            ..self
        }
    }

    /// Whether the change is too rare to test, but too large to pass over in silence.
    pub fn is_large_but_untestable(&self) -> bool {
        const MIN_NANOS: u64 = 100_000_000;
        let smaller = self.figures[1 - self.greater()];
        let larger = self.figures[self.greater()];
        self.p_value.is_none()
            && self.subject.kind != Kind::Pool
            && larger - smaller >= MIN_NANOS.max(smaller / 2)
    }
}

struct ChangeTester<'a> {
    sides: [&'a SideFigures; 2],
    /// The length of each side's range.
    nanos: [u64; 2],
    /// For each subject with enough occurrences, the logarithm of how many times as long those became. Smallest first.
    witnesses: Vec<(f64, &'a ComparedSubject)>,
    /// The part of `witnesses` that are pools.
    pool_witnesses: Vec<(f64, &'a ComparedSubject)>,
    /// The indices of each subject in `witnesses`. A pool has two if only some of its threads were chosen.
    positions: FxHashMap<&'a ComparedSubject, Vec<usize>>,
    /// The indices of each subject in `pool_witnesses`.
    pool_positions: FxHashMap<&'a ComparedSubject, Vec<usize>>,
}

fn positions_in<'a>(witnesses: &[(f64, &'a ComparedSubject)]) -> FxHashMap<&'a ComparedSubject, Vec<usize>> {
    let mut positions: FxHashMap<&ComparedSubject, Vec<usize>> = FxHashMap::default();
    for (position, &(_, subject)) in witnesses.iter().enumerate() {
        positions.entry(subject).or_default().push(position);
    }
    positions
}

/// The median of the sorted `witnesses`, without those at the indices `left_out`. `None` if too few remain.
fn median_shift(witnesses: &[(f64, &ComparedSubject)], mut left_out: Vec<usize>) -> Option<f64> {
    left_out.sort_unstable();
    let count = witnesses.len() - left_out.len();
    let nth = |mut position: usize| {
        for &skipped in &left_out {
            if skipped <= position {
                position += 1;
            }
        }
        let (shift, _) = witnesses[position];
        shift
    };
    if count < MIN_WITNESSES {
        return None;
    }
    Some(f64::midpoint(nth((count - 1) / 2), nth(count / 2)))
}

impl<'a> ChangeTester<'a> {
    fn new(sides: &[Side; 2], figures: [&'a SideFigures; 2]) -> ChangeTester<'a> {
        let [before, after] = figures;
        let mut witnesses = Vec::new();
        // Bystanders are the pools of the threads that the user did not choose to compare.
        for (all_before, all_after) in
            [(&before.lengths, &after.lengths), (&before.bystanders, &after.bystanders)]
        {
            for (subject, series_before) in all_before {
                if let Some(series_after) = all_after.get(subject)
                    && let Some(shift) =
                        Shift::of_lengths([&series_before.sampled_nanos(), &series_after.sampled_nanos()])
                {
                    witnesses.push((shift.amount, subject));
                }
            }
        }
        witnesses.sort_by(|(shift, _), (other_shift, _)| shift.total_cmp(other_shift));
        let mut pool_witnesses = witnesses.clone();
        pool_witnesses.retain(|(_, subject)| subject.kind == Kind::Pool);
        ChangeTester {
            sides: figures,
            nanos: sides.each_ref().map(|side| side.span.nanos().max(1)),
            positions: positions_in(&witnesses),
            pool_positions: positions_in(&pool_witnesses),
            witnesses,
            pool_witnesses,
        }
    }

    /// The logarithm of the factor by which drift may have changed `subject`, which is the work of `pools`. Neither the
    /// subject nor those pools serve as their own witnesses.
    fn drift_for(&self, subject: &ComparedSubject, pools: &BTreeSet<ComparedSubject>) -> f64 {
        let own_pools =
            pools.iter().filter_map(|pool| self.pool_positions.get(pool)).flatten().copied().collect();
        let (shift, max_factor) = match median_shift(&self.pool_witnesses, own_pools) {
            Some(shift) => (shift, MAX_DRIFT_FACTOR),
            None => {
                let own_positions = self.positions.get(subject).cloned().unwrap_or_default();
                (median_shift(&self.witnesses, own_positions).unwrap_or(0.0), MAX_OWN_DRIFT_FACTOR)
            }
        };
        shift.clamp(-max_factor.ln(), max_factor.ln())
    }

    /// Whether `cost`, in nanoseconds, is enough to matter in the range of `side`.
    fn is_costly(&self, cost: u64, side: usize) -> bool {
        cost >= MIN_COST_NANOS.max(self.nanos[side] / MIN_COST_DIVISOR)
    }

    /// Tests whether a subject's typical length changed.
    fn typical(&self, subject: &ComparedSubject, sides: [&LengthSeries; 2]) -> Change {
        let samples = sides.map(LengthSeries::sampled_nanos);
        let shift = Shift::of_lengths([&samples[BEFORE], &samples[AFTER]]);
        let medians = samples.each_ref().map(|sample| percentile(sample, 50));
        let means = sides.map(LengthSeries::mean);
        // If only some occurrences got slower, the medians understate the shift, so the means are reported.
        let by_medians = (medians[AFTER].max(1) as f64 / medians[BEFORE].max(1) as f64).ln();
        let mut change = match shift {
            Some(shift) if by_medians / shift.amount < MIN_MEDIAN_SHARE => {
                Change::new(subject, Metric::Mean, means)
            }
            _ => Change::new(subject, Metric::Median, medians),
        };
        let greater = change.greater();
        let drift = self.drift_for(subject, &sides[AFTER].pools);
        let difference = change.figures[AFTER].abs_diff(change.figures[BEFORE]);
        change.cost = difference.saturating_mul(sides[greater].count);
        change.p_value = shift.map(|shift| shift.p_value(drift) / TYPICAL_TEST_SHARE);
        let is_large = shift.is_some_and(|shift| {
            shift.beyond(drift) >= MIN_LENGTH_FACTOR.ln() && (shift.amount > 0.0) == (greater == AFTER)
        });
        let matters = if subject.kind == Kind::Slice {
            difference >= MIN_SLICE_NANOS
        } else {
            self.is_costly(change.cost, greater)
        };
        let shows_in_figures =
            change.figures[greater] as f64 >= change.figures[1 - greater] as f64 * MIN_LENGTH_FACTOR;
        change.is_material = is_large && shows_in_figures && matters;
        // A mean is reported when only some occurrences changed, so its examples come from the slower half.
        let typical_percent = if change.metric == Metric::Mean { 75 } else { 50 };
        change.cases = sides.map(|side| typical_cases(side, typical_percent));
        change
    }

    /// Tests whether the side `slow` has a longer tail: more slow cases, or far longer ones. Returns `None` if neither
    /// test finds any.
    fn tail(&self, subject: &ComparedSubject, sides: [&LengthSeries; 2], slow: usize) -> Option<Change> {
        let suspect = sides[slow];
        let usual = sides[1 - slow];
        if suspect.sample.len().min(usual.sample.len()) < MIN_COUNT {
            return None;
        }
        let by_count = statistics::more_slow_cases(&usual.sampled_nanos(), &suspect.sampled_nanos())
            .map(|(p_value, count)| (p_value, count as u64 * suspect.count / suspect.sample.len() as u64));
        let by_size = statistics::far_longer_cases(
            (usual.count, &usual.longest_nanos()),
            (suspect.count, &suspect.longest_nanos()),
        )
        .map(|(p_value, count)| (p_value, count as u64));

        let (p_value, slow_count) = by_count
            .into_iter()
            .chain(by_size)
            .min_by(|(p_value, _), (other_p_value, _)| p_value.total_cmp(other_p_value))?;
        let cases = sides.map(|side| slowest_cases(side, slow_count as f64 / suspect.count as f64));
        let figures = cases.each_ref().map(|cases| {
            let total: u128 = cases.iter().map(|case| u128::from(case.span.nanos())).sum();
            (total / cases.len().max(1) as u128) as u64
        });
        let cost = figures[slow].saturating_sub(figures[1 - slow]).saturating_mul(slow_count);
        let matters =
            if subject.kind == Kind::Slice { cost >= MIN_COST_NANOS } else { self.is_costly(cost, slow) };
        Some(Change {
            slow_count,
            // Doubled, since the better of two tests was taken.
            p_value: Some(2.0 * p_value / (1.0 - TYPICAL_TEST_SHARE)),
            cost,
            is_material: matters && figures[slow] / 2 >= figures[1 - slow],
            cases: cases.map(|cases| nearest_to(cases.len() / 2, &cases)),
            ..Change::new(subject, Metric::Slowest, figures)
        })
    }

    /// All the tests of a subject's lengths: first of the typical length, then of either side's tail.
    fn compare_lengths(&self, subject: &ComparedSubject) -> Vec<Change> {
        let sides = self.sides.map(|figures| figures.lengths.get(subject));
        let counts = sides.map(|side| side.map_or(0, |side| side.count));
        let mut found = match sides {
            [Some(before), Some(after)] => {
                let tails =
                    [BEFORE, AFTER].into_iter().filter_map(|slow| self.tail(subject, [before, after], slow));
                [self.typical(subject, [before, after])].into_iter().chain(tails).collect()
            }
            // A pool or a process that only one side has is reported through its running time.
            _ if subject.kind != Kind::Slice => Vec::new(),
            _ => {
                let mut change = Change::new(subject, Metric::Count, counts).on_one_side_only();
                let side = change.greater();
                let count = counts[side];
                let share = self.nanos[side] as f64 / (self.nanos[BEFORE] as f64 + self.nanos[AFTER] as f64);
                change.p_value = Some(statistics::binomial_p_value(count, count, share));
                change.cost = sides[side].map_or(0, |series| series.total);
                change.is_material = self.is_costly(change.cost, side);
                change.cases = sides.map(|side| side.map(|side| typical_cases(side, 50)).unwrap_or_default());
                vec![change]
            }
        };
        for change in &mut found {
            change.counts = Some(counts);
            if let Some(side) = sides[change.greater()].filter(|side| side.threads > 0) {
                change.cost /= side.threads;
                change.busy = side.total / side.threads;
            }
        }
        found
    }

    /// The test of one rate, or nothing if the rate is too small to matter. It returns a list to match
    /// [`Self::compare_lengths`].
    fn compare_rates(&self, key: &(ComparedSubject, Metric)) -> Vec<Change> {
        let (ref subject, metric) = *key;
        let absent = RateSeries::default();
        let found = self.sides.map(|figures| figures.rates.get(key));
        let sides = found.map(|rates| rates.unwrap_or(&absent));
        let per_second = |side: usize| {
            (u128::from(sides[side].total()) * NANOS_PER_SECOND / u128::from(self.nanos[side])) as u64
        };
        let mut change = Change::new(subject, metric, [BEFORE, AFTER].map(per_second));
        let greater = change.greater();
        let stall_nanos = sides[greater].longest_nanos();
        let is_lone_stall = stall_nanos >= MIN_LONE_STALL_NANOS
            && stall_nanos / MIN_LONE_STALL_FACTOR >= sides[1 - greater].longest_nanos();
        if !self.is_costly(sides[greater].total(), greater) && !is_lone_stall {
            return Vec::new();
        }
        // The lesser side is scaled up by any drift in the direction of the change.
        let drift = self.drift_for(subject, &sides[greater].pools).exp();
        let scale = if greater == AFTER { drift.max(1.0) } else { drift.recip().max(1.0) };
        let shares = [BEFORE, AFTER].map(|side| {
            let scale = if side == greater { 1.0 } else { scale };
            sides[side].nanos.map(|nanos| nanos as f64 * WINDOWS as f64 / self.nanos[side] as f64 * scale)
        });
        let p_value = |sides: [&[f64]; 2]| {
            Shift::of_rates(sides).map(|shift| {
                if (shift.amount > 0.0) == (greater == AFTER) { shift.p_value(0.0) } else { 1.0 }
            })
        };
        // A recording that merely starts earlier or ends later is no change, so the test must also pass without the
        // idle windows at the ends.
        // The larger p-value counts. If too few windows remain to test without the ends, the 0 lets `whole` decide.
        let whole = p_value([&shares[BEFORE], &shares[AFTER]]).unwrap_or(1.0);
        let trimmed = p_value(shares.each_ref().map(|side| without_idle_ends(side))).unwrap_or(0.0);
        change.p_value = Some(whole.max(trimmed));
        let smaller = change.figures[1 - greater];
        let larger = change.figures[greater];
        change.cost =
            (u128::from(larger - smaller) * u128::from(self.nanos[greater]) / NANOS_PER_SECOND) as u64;
        change.is_material =
            larger as f64 >= smaller as f64 * scale * MIN_RATE_FACTOR && self.is_costly(change.cost, greater);
        change.cases = [BEFORE, AFTER].map(|side| sides[side].cases(&self.sides[side].windows));
        if is_lone_stall {
            change.lone_stall = Some(stall_nanos);
            change.cost = change.cost.max(stall_nanos);
            change.cases[greater] = Vec::from_iter(sides[greater].longest);
        }
        // For a subject that only one side has, waiting is still reported as worse or better. Running is reported as
        // appeared or vanished, and ready time not at all, since the subject may only have been renamed.
        match (found, metric) {
            ([Some(_), Some(_)], _) | (_, Metric::Waiting | Metric::Blocked) => vec![change],
            (_, Metric::Ready) => Vec::new(),
            _ => vec![change.on_one_side_only()],
        }
    }
}

/// `shares` without the zeros at either end.
fn without_idle_ends(shares: &[f64]) -> &[f64] {
    let first = shares.iter().position(|&share| share > 0.0).unwrap_or(shares.len());
    let end = shares.iter().rposition(|&share| share > 0.0).map_or(first, |last| last + 1);
    &shares[first..end]
}

/// Up to [`MAX_CASES`] cases of `sorted`, ordered by their distance from the index `position`.
fn nearest_to(position: usize, sorted: &[Case]) -> Vec<Case> {
    let mut positions: Vec<usize> = (0..sorted.len()).collect();
    positions.sort_by_key(|index| index.abs_diff(position));
    positions.into_iter().take(MAX_CASES).map(|index| sorted[index]).collect()
}

/// The cases whose lengths are nearest to a percentile, but no more than half of the sample.
fn typical_cases(lengths: &LengthSeries, percent: usize) -> Vec<Case> {
    let sorted = lengths.by_length();
    let mut cases = nearest_to((sorted.len() * percent).div_ceil(100).saturating_sub(1), &sorted);
    cases.truncate(sorted.len().div_ceil(2));
    cases
}

/// The slowest `share` of a series' cases, longest first. If `lengths.longest` holds too few for that, the slowest
/// `share` of the sample is returned instead.
fn slowest_cases(lengths: &LengthSeries, share: f64) -> Vec<Case> {
    let share_of = |count: f64| ((count * share).round() as usize).max(1);
    match lengths.longest.get(..share_of(lengths.count as f64)) {
        Some(longest) => longest.to_vec(),
        None => lengths.by_length().into_iter().rev().take(share_of(lengths.sample.len() as f64)).collect(),
    }
}

/// Of one series' tests, the one to report: a significant one, worse before better and then the costliest. Failing
/// that, the first.
fn choose_test(tests: Vec<Change>) -> Option<Change> {
    let best = tests
        .iter()
        .filter(|test| test.is_significant)
        .max_by_key(|test| (test.direction == Direction::Worse, test.cost));
    best.or(tests.first()).cloned()
}

/// Decides which of a family of series are significant, by Holm's method on each series' best material test.
fn mark_significant(family: &mut [&mut Vec<Change>]) {
    let level = SIGNIFICANCE_LEVEL / 2.0;
    let p_value = |test: &Change| if test.is_material { test.p_value.unwrap_or(1.0) } else { 1.0 };
    let p_values: Vec<f64> =
        family.iter().map(|tests| tests.iter().map(p_value).fold(1.0, f64::min)).collect();
    let passes = statistics::holm_passes(&p_values, level);
    // A series' other tests are significant too if they meet Bonferroni's bound, or are as strong as one that passed.
    let passed = p_values.iter().zip(&passes).filter(|&(_, &passes)| passes).map(|(&p_value, _)| p_value);
    let bound = passed.fold(level / p_values.len() as f64, f64::max);
    for test in family.iter_mut().flat_map(|tests| tests.iter_mut()) {
        test.is_significant = p_value(test) <= bound || test.lone_stall.is_some();
    }
}

/// Tests every series of either side, and returns one change for each that differs.
pub fn test_all(sides: &[Side; 2], figures: [&SideFigures; 2]) -> TestedChanges {
    let tester = ChangeTester::new(sides, figures);
    let with_lengths: BTreeSet<&ComparedSubject> =
        figures.iter().flat_map(|side| side.lengths.keys()).collect();
    let with_rates: BTreeSet<&(ComparedSubject, Metric)> =
        figures.iter().flat_map(|side| side.rates.keys()).collect();
    let length_tests = with_lengths.into_iter().map(|subject| tester.compare_lengths(subject));
    let rate_tests = with_rates.into_iter().map(|key| tester.compare_rates(key));
    // For each series, its tests.
    let mut series: Vec<Vec<Change>> =
        length_tests.chain(rate_tests).filter(|tests| !tests.is_empty()).collect();

    let testable = series.iter_mut().filter(|tests| tests[0].p_value.is_some());
    let (mut slices, mut others): (Vec<_>, Vec<_>) =
        testable.partition(|tests| tests[0].subject.kind == Kind::Slice);
    mark_significant(&mut slices);
    mark_significant(&mut others);
    let compared = slices.len() + others.len();

    let shared =
        series.iter().filter(|tests| tests[0].p_value.is_some() && !tests[0].figures.contains(&0)).count();
    let changes = series
        .into_iter()
        .filter_map(choose_test)
        .filter(|change| change.figures[BEFORE] != change.figures[AFTER]);
    let none_left_out = Vec::new();
    TestedChanges {
        changes: changes.collect(),
        compared,
        shared,
        drift: median_shift(&tester.pool_witnesses, none_left_out).map(f64::exp),
    }
}
