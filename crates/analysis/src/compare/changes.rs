//! Setting each subject's figures against the other side's, and deciding which differences are news.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::series::{Case, Lengths, Rates, WINDOWS};
use super::statistics::{self, MIN_COUNT, Shift, percentile};
use super::tally::Tally;
use super::{AFTER, BEFORE, Kind, Reason, Side, Subject};

/// Of all comparisons of runs that do not differ, at most this share report anything. Slices have half of it.
const LEVEL: f64 = 0.05;
/// Of a series' share of that, this part goes to its typical length, and the rest to its tail.
const TYPICAL_PART: f64 = 0.8;
/// Two runs differ in ways that neither shows in itself, such as where their memory lies. A change must be larger.
const MIN_LENGTH_FACTOR: f64 = 1.15;
const MIN_RATE_FACTOR: f64 = 1.25;
/// A machine's speed varies by up to this much between runs. What all threads share beyond it is a change.
const MAX_DRIFT_FACTOR: f64 = 1.25;
const MIN_WITNESSES: usize = 2;
/// With no other pools to show that, the rest of a pool's own work does. It may have the same fault, so it excuses less.
const MAX_OWN_DRIFT_FACTOR: f64 = 1.07;
/// A slice is what the user cares about. Anything else must cost this much, and this part of the range.
const MIN_COST_NANOS: u64 = 25_000_000;
const MIN_COST_DIVISOR: u64 = 50;
/// Writing a marker takes about this long, so less is no change in the program.
const MIN_SLICE_NANOS: u64 = 2000;
/// So many cases are kept, to find the cause from.
const CASES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    /// These three are lengths.
    Median,
    Mean,
    /// The mean of the same share of the longest on each side.
    Slowest,
    /// These three are nanoseconds in each second.
    Running,
    Ready,
    Waiting,
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Worse,
    Better,
    Appeared,
    Vanished,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub subject: Subject,
    pub metric: Metric,
    pub figures: [u64; 2],
    /// Of occurrences, where it has them.
    pub counts: Option<[u64; 2]>,
    /// For [`Metric::Slowest`], how many of those on its greater side.
    pub slow_count: u64,
    pub direction: Direction,
    /// Of so large a difference if nothing had changed. `None` where there are too few occurrences to tell.
    pub p_value: Option<f64>,
    pub is_significant: bool,
    /// The time that it comes to on its greater side. For a pool's turns, that is for each thread.
    pub cost: u64,
    /// The most typical first.
    pub cases: [Vec<Case>; 2],
    /// For a pool's turns, each thread's time in them on the greater side.
    pub busy: u64,
    pub reason: Option<Reason>,
    /// It tells of the same trouble as an earlier one.
    pub is_consequence: bool,
    is_material: bool,
}

pub struct Judged {
    pub changes: Vec<Change>,
    pub compared: usize,
    pub shared: usize,
    pub drift: Option<f64>,
}

fn greater_of(figures: [u64; 2]) -> usize {
    if figures[AFTER] >= figures[BEFORE] { AFTER } else { BEFORE }
}

impl Change {
    fn new(subject: &Subject, metric: Metric, figures: [u64; 2]) -> Change {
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
            is_material: false,
        }
    }

    /// The side that has more of it.
    pub fn greater(&self) -> usize {
        greater_of(self.figures)
    }

    fn on_one_side_only(self) -> Change {
        Change {
            direction: if self.greater() == AFTER { Direction::Appeared } else { Direction::Vanished },
            ..self
        }
    }

    /// Too rare to test, but too large to pass over in silence.
    pub fn is_worth_a_word(&self) -> bool {
        const MIN_NANOS: u64 = 100_000_000;
        let least = self.figures[1 - self.greater()];
        let most = self.figures[self.greater()];
        self.p_value.is_none() && self.subject.kind != Kind::Pool && most - least >= MIN_NANOS.max(least / 2)
    }
}

struct Judge<'a> {
    tallies: [&'a Tally; 2],
    /// The ranges' lengths.
    nanos: [u64; 2],
    /// For each pool and slice that occurs often enough, the logarithm of how many times as long they became. Least first.
    witnesses: Vec<(f64, &'a Subject)>,
    /// The part of `witnesses` that are pools.
    pool_witnesses: Vec<(f64, &'a Subject)>,
    /// Where each subject is in `witnesses`, and in `pool_witnesses`.
    places: FxHashMap<&'a Subject, Vec<usize>>,
    pool_places: FxHashMap<&'a Subject, Vec<usize>>,
}

fn places_in<'a>(witnesses: &[(f64, &'a Subject)]) -> FxHashMap<&'a Subject, Vec<usize>> {
    let mut places: FxHashMap<&Subject, Vec<usize>> = FxHashMap::default();
    for (place, &(_, subject)) in witnesses.iter().enumerate() {
        places.entry(subject).or_default().push(place);
    }
    places
}

/// The median of sorted shifts, without those at the places `left_out`.
fn median_shift(witnesses: &[(f64, &Subject)], mut left_out: Vec<usize>) -> Option<f64> {
    left_out.sort_unstable();
    let count = witnesses.len() - left_out.len();
    let nth = |mut place: usize| {
        for &skipped in &left_out {
            if skipped <= place {
                place += 1;
            }
        }
        witnesses[place].0
    };
    (count >= MIN_WITNESSES).then(|| f64::midpoint(nth((count - 1) / 2), nth(count / 2)))
}

impl<'a> Judge<'a> {
    fn new(sides: &[Side; 2], tallies: [&'a Tally; 2]) -> Judge<'a> {
        let [first, second] = tallies;
        let mut witnesses = Vec::new();
        for (own, others) in [(&first.lengths, &second.lengths), (&first.bystanders, &second.bystanders)] {
            for (subject, before) in own {
                let shift = others
                    .get(subject)
                    .and_then(|after| Shift::of_lengths([&before.sampled_nanos(), &after.sampled_nanos()]));
                witnesses.extend(shift.map(|shift| (shift.amount, subject)));
            }
        }
        witnesses.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mut pool_witnesses = witnesses.clone();
        pool_witnesses.retain(|(_, subject)| subject.kind == Kind::Pool);
        Judge {
            tallies,
            nanos: sides.each_ref().map(|side| side.span.nanos().max(1)),
            places: places_in(&witnesses),
            pool_places: places_in(&pool_witnesses),
            witnesses,
            pool_witnesses,
        }
    }

    /// Of the shift of a subject that is these pools' work.
    fn machines_part(&self, subject: &Subject, pools: &BTreeSet<Subject>) -> f64 {
        let own_pools =
            pools.iter().filter_map(|pool| self.pool_places.get(pool)).flatten().copied().collect();
        let (shift, most) = match median_shift(&self.pool_witnesses, own_pools) {
            Some(shift) => (shift, MAX_DRIFT_FACTOR),
            None => {
                let own = self.places.get(subject).cloned().unwrap_or_default();
                (median_shift(&self.witnesses, own).unwrap_or(0.0), MAX_OWN_DRIFT_FACTOR)
            }
        };
        shift.clamp(-most.ln(), most.ln())
    }

    fn is_costly(&self, cost: u64, side: usize) -> bool {
        cost >= MIN_COST_NANOS.max(self.nanos[side] / MIN_COST_DIVISOR)
    }

    fn typical(&self, subject: &Subject, sides: [&Lengths; 2]) -> Change {
        let samples = sides.map(Lengths::sampled_nanos);
        let shift = Shift::of_lengths([&samples[BEFORE], &samples[AFTER]]);
        let medians = samples.each_ref().map(|own| percentile(own, 50));
        let means = sides.map(Lengths::mean);
        // Where only some got slower, the median hides it.
        let by_medians = (medians[AFTER].max(1) as f64 / medians[BEFORE].max(1) as f64).ln();
        let mut change = match shift {
            Some(shift) if by_medians / shift.amount < 0.7 => Change::new(subject, Metric::Mean, means),
            _ => Change::new(subject, Metric::Median, medians),
        };
        let greater = change.greater();
        let machines = self.machines_part(subject, &sides[AFTER].pools);
        let each = change.figures[AFTER].abs_diff(change.figures[BEFORE]);
        change.cost = each.saturating_mul(sides[greater].count);
        change.p_value = shift.map(|shift| shift.p_value(machines) / TYPICAL_PART);
        let is_large = shift.is_some_and(|shift| {
            shift.beyond(machines) >= MIN_LENGTH_FACTOR.ln() && (shift.amount > 0.0) == (greater == AFTER)
        });
        let matters = if subject.kind == Kind::Slice {
            each >= MIN_SLICE_NANOS
        } else {
            self.is_costly(change.cost, greater)
        };
        let is_seen =
            change.figures[greater] as f64 >= change.figures[1 - greater] as f64 * MIN_LENGTH_FACTOR;
        change.is_material = is_large && is_seen && matters;
        change.cases =
            sides.map(|side| typical_cases(side, if change.metric == Metric::Mean { 75 } else { 50 }));
        change
    }

    /// If the side `slow` has a longer tail.
    fn tail(&self, subject: &Subject, sides: [&Lengths; 2], slow: usize) -> Option<Change> {
        let own = sides[slow];
        let usual = sides[1 - slow];
        if own.sample.len().min(usual.sample.len()) < MIN_COUNT {
            return None;
        }
        let by_count = statistics::more_slow_cases(&usual.sampled_nanos(), &own.sampled_nanos())
            .map(|(p_value, count)| (p_value, count as u64 * own.count / own.sample.len() as u64));
        let by_size = statistics::far_longer_cases(
            (usual.count, &usual.longest_nanos()),
            (own.count, &own.longest_nanos()),
        )
        .map(|(p_value, count)| (p_value, count as u64));

        let (p_value, slow_count) =
            by_count.into_iter().chain(by_size).min_by(|one, other| one.0.total_cmp(&other.0))?;
        let cases = sides.map(|side| slowest_cases(side, slow_count as f64 / own.count as f64));
        let figures = cases.each_ref().map(|all| {
            (all.iter().map(|case| u128::from(case.span.nanos())).sum::<u128>() / all.len().max(1) as u128)
                as u64
        });
        let cost = figures[slow].saturating_sub(figures[1 - slow]).saturating_mul(slow_count);
        let matters =
            if subject.kind == Kind::Slice { cost >= MIN_COST_NANOS } else { self.is_costly(cost, slow) };
        Some(Change {
            slow_count,
            p_value: Some(2.0 * p_value / (1.0 - TYPICAL_PART)),
            cost,
            is_material: matters && figures[slow] / 2 >= figures[1 - slow],
            cases: cases.map(|all| nearest_to(all.len() / 2, &all)),
            ..Change::new(subject, Metric::Slowest, figures)
        })
    }

    /// Its typical length, and either tail.
    fn of_lengths(&self, subject: &Subject) -> Vec<Change> {
        let sides = self.tallies.map(|tally| tally.lengths.get(subject));
        let counts = sides.map(|side| side.map_or(0, |side| side.count));
        let mut found = match sides {
            [Some(before), Some(after)] => {
                let tails =
                    [BEFORE, AFTER].into_iter().filter_map(|slow| self.tail(subject, [before, after], slow));
                [self.typical(subject, [before, after])].into_iter().chain(tails).collect()
            }
            // A pool's or a process's running tells of its coming and going.
            _ if subject.kind != Kind::Slice => Vec::new(),
            _ => {
                let mut change = Change::new(subject, Metric::Count, counts).on_one_side_only();
                let side = change.greater();
                let count = counts[change.greater()];
                let share = self.nanos[side] as f64 / (self.nanos[BEFORE] as f64 + self.nanos[AFTER] as f64);
                change.p_value = Some(statistics::chance_of_count(count, count, share));
                change.cost = sides[side].map_or(0, |own| own.total);
                change.is_material = self.is_costly(change.cost, side);
                change.cases = sides.map(|side| side.map(|side| typical_cases(side, 50)).unwrap_or_default());
                vec![change]
            }
        };
        for change in &mut found {
            change.counts = Some(counts);
            if let Some(side) = sides[change.greater()].filter(|side| side.threads > 0) {
                change.cost = change.cost / side.threads;
                change.busy = side.total / side.threads;
            }
        }
        found
    }

    fn of_rates(&self, key: &(Subject, Metric)) -> Vec<Change> {
        let absent = Rates::default();
        let found = self.tallies.map(|tally| tally.rates.get(key));
        let sides = found.map(|rates| rates.unwrap_or(&absent));
        let per_second = |side: usize| {
            (u128::from(sides[side].total()) * 1_000_000_000 / u128::from(self.nanos[side])) as u64
        };
        let mut change = Change::new(&key.0, key.1, [BEFORE, AFTER].map(per_second));
        let greater = change.greater();
        if !self.is_costly(sides[greater].total(), greater) {
            return Vec::new();
        }
        let machines = self.machines_part(&key.0, &sides[greater].pools).exp();
        let scale = if greater == AFTER { machines.max(1.0) } else { machines.recip().max(1.0) };
        let shares = [BEFORE, AFTER].map(|side| {
            let scale = if side == greater { 1.0 } else { scale };
            sides[side].nanos.map(|nanos| nanos as f64 * WINDOWS as f64 / self.nanos[side] as f64 * scale)
        });
        let p_value = |sides: [&[f64]; 2]| {
            Shift::of_rates(sides).map(|shift| {
                if (shift.amount > 0.0) == (greater == AFTER) { shift.p_value(0.0) } else { 1.0 }
            })
        };
        // A recording that merely starts earlier or ends later is no change, so it must hold without those ends too.
        let whole = p_value([&shares[BEFORE], &shares[AFTER]]).unwrap_or(1.0);
        change.p_value =
            Some(whole.max(p_value(shares.each_ref().map(|own| without_idle_ends(own))).unwrap_or(0.0)));
        let least = change.figures[1 - greater];
        let most = change.figures[greater];
        change.cost = (u128::from(most - least) * u128::from(self.nanos[greater]) / 1_000_000_000) as u64;
        change.is_material =
            most as f64 >= least as f64 * scale * MIN_RATE_FACTOR && self.is_costly(change.cost, greater);
        change.cases = [BEFORE, AFTER].map(|side| sides[side].cases(&self.tallies[side].windows));
        // A new place to wait for a lock is a loss, where a new function or thread may only be an old one renamed.
        match (found, key.1) {
            ([Some(_), Some(_)], _) | (_, Metric::Waiting) => vec![change],
            (_, Metric::Ready) => Vec::new(),
            _ => vec![change.on_one_side_only()],
        }
    }
}

fn without_idle_ends(shares: &[f64]) -> &[f64] {
    let first = shares.iter().position(|&share| share > 0.0).unwrap_or(shares.len());
    &shares[first..shares.iter().rposition(|&share| share > 0.0).map_or(first, |last| last + 1)]
}

/// The one at `place` first.
fn nearest_to(place: usize, sorted: &[Case]) -> Vec<Case> {
    let mut places: Vec<usize> = (0..sorted.len()).collect();
    places.sort_by_key(|at| at.abs_diff(place));
    places.into_iter().take(CASES).map(|at| sorted[at]).collect()
}

fn typical_cases(lengths: &Lengths, percent: usize) -> Vec<Case> {
    let all = lengths.by_length();
    let mut cases = nearest_to((all.len() * percent).div_ceil(100).saturating_sub(1), &all);
    cases.truncate(all.len().div_ceil(2));
    cases
}

/// Longest first.
fn slowest_cases(lengths: &Lengths, share: f64) -> Vec<Case> {
    let of = |count: f64| ((count * share).round() as usize).max(1);
    match lengths.longest.get(..of(lengths.count as f64)) {
        Some(all) => all.to_vec(),
        None => lengths.by_length().into_iter().rev().take(of(lengths.sample.len() as f64)).collect(),
    }
}

/// Of the ways in which one series differs, the significant one that costs most, or else the first.
fn most_telling(ways: Vec<Change>) -> Option<Change> {
    let best = ways
        .iter()
        .filter(|way| way.is_significant)
        .max_by_key(|way| (way.direction == Direction::Worse, way.cost));
    best.or(ways.first()).cloned()
}

pub fn judge(sides: &[Side; 2], tallies: [&Tally; 2]) -> Judged {
    let judge = Judge::new(sides, tallies);
    let with_lengths: BTreeSet<&Subject> = tallies.iter().flat_map(|tally| tally.lengths.keys()).collect();
    let with_rates: BTreeSet<&(Subject, Metric)> =
        tallies.iter().flat_map(|tally| tally.rates.keys()).collect();
    let all = with_lengths
        .into_iter()
        .map(|subject| judge.of_lengths(subject))
        .chain(with_rates.into_iter().map(|key| judge.of_rates(key)));
    let mut all: Vec<Vec<Change>> = all.filter(|ways| !ways.is_empty()).collect();
    let mut compared = 0;
    let p_value = |way: &Change| way.p_value.filter(|_| way.is_material).unwrap_or(1.0);
    for of_slices in [true, false] {
        let is_tested = |ways: &&mut Vec<Change>| {
            (ways[0].subject.kind == Kind::Slice) == of_slices && ways[0].p_value.is_some()
        };
        let family: Vec<&mut Vec<Change>> = all.iter_mut().filter(is_tested).collect();
        let chances: Vec<f64> =
            family.iter().map(|ways| ways.iter().map(p_value).fold(1.0, f64::min)).collect();
        let passes = statistics::passing(&chances, LEVEL / 2.0);
        let passed = chances.iter().zip(&passes).filter(|&(_, &passes)| passes).map(|(&p_value, _)| p_value);
        let bound = passed.fold(LEVEL / 2.0 / chances.len() as f64, f64::max);
        family.into_iter().flatten().for_each(|way| way.is_significant = p_value(way) <= bound);
        compared += chances.len();
    }
    let shared = all.iter().filter(|ways| ways[0].p_value.is_some() && !ways[0].figures.contains(&0)).count();
    let changes = all
        .into_iter()
        .filter_map(most_telling)
        .filter(|change| change.figures[BEFORE] != change.figures[AFTER]);
    Judged {
        changes: changes.collect(),
        compared,
        shared,
        drift: median_shift(&judge.pool_witnesses, Vec::new()).map(f64::exp),
    }
}
