//! How likely a difference is to be chance, given the spread on each side. Each chance is two-sided.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::function::factorial::ln_binomial;
use statrs::statistics::Statistics;

/// With fewer there is no spread to speak of.
pub const MIN_COUNT: usize = 5;
/// Neighbours in time share the machine's moods, so they are taken together in batches, which are nearly independent.
const MAX_BATCHES: usize = 20;
/// What likeness is left between them widens the error. So few batches cannot show more than this.
const MAX_LIKENESS: f64 = 0.5;
const RATE_BATCHES: usize = 12;
/// The longer half, or at most so many, show how fast the tail falls off.
const MAX_IN_TAIL: usize = 32;
/// One long case may be a hiccup of the machine. So many, each this many times the other side's longest, are not.
const BEYOND_HICCUPS: [(usize, u64); 2] = [(3, 2), (2, 5)];

/// By nearest rank.
pub fn percentile(values: &[u64], percent: usize) -> u64 {
    let rank = (values.len() * percent).div_ceil(100).checked_sub(1);
    rank.map_or(0, |rank| *values.to_vec().select_nth_unstable(rank).1)
}

fn batch_means(values: &[f64], batches: usize) -> Vec<f64> {
    let edge = |batch: usize| values.len() * batch / batches;
    (0..batches).map(|batch| values[edge(batch)..edge(batch + 1)].mean()).collect()
}

/// The autocorrelation at a lag of one.
fn likeness_of_neighbours(values: &[f64]) -> f64 {
    let mean = values.mean();
    let products: f64 = values.windows(2).map(|pair| (pair[0] - mean) * (pair[1] - mean)).sum();
    products / values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().max(f64::MIN_POSITIVE)
}

/// The difference of two means, with its error.
#[derive(Clone, Copy, Debug)]
pub struct Shift {
    pub amount: f64,
    error: f64,
    freedom: f64,
}

impl Shift {
    /// Welch's, which lets the spreads differ.
    fn between([first, second]: [&[f64]; 2]) -> Shift {
        let parts =
            [first, second].map(|side| (side.variance() / side.len() as f64, side.len() as f64 - 1.0));
        let variance: f64 = parts.iter().map(|(part, _)| part).sum();
        let freedom = variance.powi(2) / parts.iter().map(|(part, own)| part.powi(2) / own).sum::<f64>();
        let freedom = if freedom.is_finite() { freedom } else { parts[0].1 + parts[1].1 };
        Shift { amount: second.mean() - first.mean(), error: variance.sqrt(), freedom }
    }

    /// In the logarithm of typical lengths, which are in time order. The outer tenths count as their inner edges.
    pub fn of_lengths(sides: [&[u64]; 2]) -> Option<Shift> {
        if sides.iter().any(|side| side.len() < MIN_COUNT) {
            return None;
        }
        let low = percentile(sides[0], 10).min(percentile(sides[1], 10)).max(1);
        let high = percentile(sides[0], 90).max(percentile(sides[1], 90)).max(1);
        let [first, second] = sides.map(|side| {
            let logarithms: Vec<f64> =
                side.iter().map(|&nanos| (nanos.clamp(low, high) as f64).ln()).collect();
            batch_means(&logarithms, (side.len() / 2).clamp(MIN_COUNT, MAX_BATCHES))
        });
        let shift = Shift::between([&first, &second]);
        let likeness = f64::midpoint(likeness_of_neighbours(&first), likeness_of_neighbours(&second))
            .clamp(0.0, MAX_LIKENESS);
        Some(Shift { error: shift.error * ((1.0 + likeness) / (1.0 - likeness)).sqrt(), ..shift })
    }

    pub fn of_rates(sides: [&[f64]; 2]) -> Option<Shift> {
        if sides.iter().any(|side| side.len() < MIN_COUNT) {
            return None;
        }
        let [first, second] = sides.map(|side| batch_means(side, side.len().min(RATE_BATCHES)));
        Some(Shift::between([&first, &second]))
    }

    /// Its size, less a part that something else explains. That never makes it larger.
    pub fn beyond(self, explained: f64) -> f64 {
        (self.amount.abs() - (explained * self.amount.signum()).max(0.0)).max(0.0)
    }

    pub fn p_value(self, explained: f64) -> f64 {
        let score = self.beyond(explained) / self.error.max(1e-9);
        StudentsT::new(0.0, 1.0, self.freedom).map_or(1.0, |distribution| 2.0 * distribution.sf(score))
    }
}

/// That `count` of `all` events, or more, fall on a side that has this share of the chances.
pub fn chance_of_count(count: u64, all: u64, share: f64) -> f64 {
    let distribution = Binomial::new(share, all).ok().filter(|_| count > 0);
    distribution.map_or(1.0, |distribution| (2.0 * distribution.sf(count - 1)).min(1.0))
}

/// The chance that `slow` has so many more slow cases than `usual`, and how many it has. Both are in time order.
pub fn more_slow_cases(usual: &[u64], slow: &[u64]) -> Option<(f64, usize)> {
    let least = percentile(usual, 90).max(percentile(slow, 50)).max(1).saturating_mul(2);
    let runs = |side: &[u64]| {
        side.chunk_by(|one, next| (*one >= least) == (*next >= least)).filter(|run| run[0] >= least).count()
            as u64
    };
    let own = runs(slow);
    let others = runs(usual);
    let is_twice_as_often = own > 0 && own * usual.len() as u64 >= 2 * others * slow.len() as u64;
    let share = slow.len() as f64 / (slow.len() + usual.len()) as f64;
    let count = slow.iter().filter(|&&nanos| nanos >= least).count();
    is_twice_as_often.then(|| (chance_of_count(own, own + others, share), count))
}

/// The chance of `slow`'s longest cases if it had `usual`'s tail, and how many stand out. Each is a count of all its
/// cases, with the longest of them in falling order.
///
/// Counting cannot tell three stalls from none, but their size can. The tail is taken to be a power law, which is
/// heavier than most real ones, and the doubt about its exponent is part of the chance.
pub fn far_longer_cases((count, usual): (u64, &[u64]), (tries, slow): (u64, &[u64])) -> Option<(f64, usize)> {
    let fitted = (usual.len() / 2).clamp(MIN_COUNT - 1, MAX_IN_TAIL);
    let foot = (*usual.get(fitted)?).max(1) as f64;
    let height = |nanos: u64| (nanos as f64 / foot).ln().max(0.0);
    let spread: f64 = usual[..fitted].iter().map(|&nanos| height(nanos)).sum();
    let log_chance_of = |cases: usize| {
        let in_tail: f64 =
            (1..=cases).map(|nth| ((fitted + nth) as f64 / (count as f64 + nth as f64)).ln()).sum();
        let so_high = -(fitted as f64) * (cases as f64 * height(slow[cases - 1]) / spread.max(1e-9)).ln_1p();
        ln_binomial(tries, cases as u64) + in_tail + so_high
    };
    let stands_out = |&cases: &usize| {
        let holds =
            |&(least, factor): &(usize, u64)| cases >= least && slow[cases - 1] / factor >= usual[0].max(1);
        BEYOND_HICCUPS.iter().any(holds)
    };
    // The number of cases is chosen after the fact, so each number has a part of the chance: 1/2, 1/6, 1/12 and on.
    let weighed = |cases: usize| (2.0 * log_chance_of(cases).exp() * (cases * (cases - 1)) as f64, cases);
    (2..=slow.len()).filter(stands_out).map(weighed).min_by(|one, other| one.0.total_cmp(&other.0))
}

/// Holm's method: of all that it passes, any is mere chance at most `level` of the time.
pub fn passing(chances: &[f64], level: f64) -> Vec<bool> {
    let mut order: Vec<usize> = (0..chances.len()).collect();
    order.sort_by(|&one, &other| chances[one].total_cmp(&chances[other]));
    let mut passes = vec![false; chances.len()];
    for (rank, &at) in order.iter().enumerate() {
        if chances[at] * (chances.len() - rank) as f64 > level {
            break;
        }
        passes[at] = true;
    }
    passes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn welchs_test_agrees_with_scipy() {
        // scipy.stats.ttest_ind(first, second, equal_var=False).pvalue
        let first = [3.0, 5.0, 4.0, 6.0, 2.0];
        let second = [9.0, 4.0, 12.0, 7.0, 10.0, 6.0];
        let p_value = Shift::of_rates([&first, &second]).unwrap().p_value(0.0);
        assert!((p_value - 0.019_985_748).abs() < 1e-6, "{p_value}");
    }

    #[test]
    fn holm_stops_at_the_first_that_fails() {
        assert_eq!(passing(&[0.04, 0.01, 0.03, 0.005], 0.05), [false, true, false, true]);
    }

    #[test]
    fn one_stall_is_a_hiccup_and_three_are_not() {
        let usual: Vec<u64> = (0..60).rev().map(|step| 8000 + 100 * step).collect();
        let with = |stalls: usize| [&vec![150_000; stalls], &usual[stalls..]].concat();
        assert_eq!(far_longer_cases((60, &usual), (60, &with(1))), None);
        assert!(matches!(far_longer_cases((60, &usual), (60, &with(3))), Some((..1e-6, 3))));
    }
}
