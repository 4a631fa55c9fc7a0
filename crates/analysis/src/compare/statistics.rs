//! The statistical tests of a comparison. Each p-value is two-sided.
//!
//! Two traces, or two ranges of one, are being compared, and each is a *side*. The tests take each side's *lengths*
//! (the nanoseconds of each occurrence, or *case*, of some work), or its *rates* (the share of time that the work took
//! in each of the range's equal windows).

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::function::factorial::ln_binomial;
use statrs::statistics::Statistics;

/// The fewest values that can be tested. With fewer there is no spread to speak of.
pub const MIN_COUNT: usize = 5;
/// The most batches that lengths are averaged in. Neighbours in time share the machine's ups and downs, whereas the
/// means of batches are nearly independent.
const MAX_BATCHES: usize = 20;
/// Any autocorrelation that is left between batches widens the error. With so few batches, a higher estimate than this
/// cannot be trusted.
const MAX_AUTOCORRELATION: f64 = 0.5;
/// The most batches that a rate's windows are averaged in.
const RATE_BATCHES: usize = 12;
/// A tail is fitted to the longer half of the longest cases, but to no more than this many.
const MAX_IN_TAIL: usize = 32;
/// Pairs `(count, factor)`. A side's longest cases stand out if, for either pair, at least `count` of them are each
/// `factor` times as long as the other side's longest. One case is never enough, as it may be a hiccup of the machine.
const STANDOUT_RULES: [(usize, u64); 2] = [(3, 2), (2, 5)];

/// A percentile by nearest rank, or 0 if there are no values.
pub fn percentile(values: &[u64], percent: usize) -> u64 {
    let Some(index) = (values.len() * percent).div_ceil(100).checked_sub(1) else { return 0 };
    let mut values = values.to_vec();
    let (_, value, _) = values.select_nth_unstable(index);
    *value
}

fn batch_means(values: &[f64], batches: usize) -> Vec<f64> {
    let edge = |batch: usize| values.len() * batch / batches;
    (0..batches).map(|batch| values[edge(batch)..edge(batch + 1)].mean()).collect()
}

/// The autocorrelation at a lag of one.
fn autocorrelation(values: &[f64]) -> f64 {
    let mean = values.mean();
    let products: f64 = values.windows(2).map(|pair| (pair[0] - mean) * (pair[1] - mean)).sum();
    products / values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().max(f64::MIN_POSITIVE)
}

/// The second side's mean less the first's, with what a t-test needs.
#[derive(Clone, Copy, Debug)]
pub struct Shift {
    pub amount: f64,
    standard_error: f64,
    degrees_of_freedom: f64,
}

impl Shift {
    /// Welch's t-test, which lets the two sides' variances differ.
    fn between([first, second]: [&[f64]; 2]) -> Shift {
        // For each side, the variance of its mean and its degrees of freedom.
        let parts =
            [first, second].map(|side| (side.variance() / side.len() as f64, side.len() as f64 - 1.0));
        let variance: f64 = parts.iter().map(|(part, _)| part).sum();
        let welch =
            variance.powi(2) / parts.iter().map(|(part, freedom)| part.powi(2) / freedom).sum::<f64>();
        // Welch's formula gives no number if neither side varies.
        let [(_, first_freedom), (_, second_freedom)] = parts;
        let degrees_of_freedom = if welch.is_finite() { welch } else { first_freedom + second_freedom };
        Shift { amount: second.mean() - first.mean(), standard_error: variance.sqrt(), degrees_of_freedom }
    }

    /// The shift in the logarithm of the typical length. Each side's lengths must be in time order. They are
    /// winsorized: clamped to the lower of the sides' 10th percentiles and the higher of their 90th.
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
        let correlation =
            f64::midpoint(autocorrelation(&first), autocorrelation(&second)).clamp(0.0, MAX_AUTOCORRELATION);
        Some(Shift {
            standard_error: shift.standard_error * ((1.0 + correlation) / (1.0 - correlation)).sqrt(),
            ..shift
        })
    }

    /// The shift in the mean of each side's windows, which must be in time order.
    pub fn of_rates(sides: [&[f64]; 2]) -> Option<Shift> {
        if sides.iter().any(|side| side.len() < MIN_COUNT) {
            return None;
        }
        let [first, second] = sides.map(|side| batch_means(side, side.len().min(RATE_BATCHES)));
        Some(Shift::between([&first, &second]))
    }

    /// The size of the shift, less the signed part `explained` that something else accounts for. An explanation in the
    /// opposite direction is ignored.
    pub fn beyond(self, explained: f64) -> f64 {
        (self.amount.abs() - (explained * self.amount.signum()).max(0.0)).max(0.0)
    }

    /// The p-value of what remains of the shift [beyond](Self::beyond) the part `explained`.
    pub fn p_value(self, explained: f64) -> f64 {
        // The floor avoids a division by 0 where neither side varies.
        let score = self.beyond(explained) / self.standard_error.max(1e-9);
        StudentsT::new(0.0, 1.0, self.degrees_of_freedom)
            .map_or(1.0, |distribution| 2.0 * distribution.sf(score))
    }
}

/// The p-value for `count` or more of `total` events falling on a side that would get `share` of them by chance.
pub fn binomial_p_value(count: u64, total: u64, share: f64) -> f64 {
    match Binomial::new(share, total) {
        Ok(distribution) if count > 0 => (2.0 * distribution.sf(count - 1)).min(1.0),
        _ => 1.0,
    }
}

/// Tests whether `slow` has slow cases more often than `usual` does. Both are lengths in time order. Returns the
/// p-value and the number of slow cases in `slow`, or `None` unless they are at least twice as frequent there.
pub fn more_slow_cases(usual: &[u64], slow: &[u64]) -> Option<(f64, usize)> {
    // A case counts as slow if it is at least twice the greater of `usual`'s 90th percentile and `slow`'s median.
    let threshold = percentile(usual, 90).max(percentile(slow, 50)).max(1).saturating_mul(2);
    // Consecutive slow cases probably share a cause, so each run of them counts once.
    let runs = |side: &[u64]| {
        side.chunk_by(|one, next| (*one >= threshold) == (*next >= threshold))
            .filter(|run| run[0] >= threshold)
            .count() as u64
    };
    let slow_runs = runs(slow);
    let usual_runs = runs(usual);
    let is_twice_as_often =
        slow_runs > 0 && slow_runs * usual.len() as u64 >= 2 * usual_runs * slow.len() as u64;
    let share = slow.len() as f64 / (slow.len() + usual.len()) as f64;
    let count = slow.iter().filter(|&&nanos| nanos >= threshold).count();
    if !is_twice_as_often {
        return None;
    }
    Some((binomial_p_value(slow_runs, slow_runs + usual_runs, share), count))
}

/// Tests whether the longest cases of `slow` are too long to come from the tail of `usual`. Each argument is a side's
/// number of cases, and its longest lengths in falling order. Returns the p-value and how many cases stand out.
///
/// Counting cannot tell three stalls from none, but their size can. The tail is taken to be a power law, which is
/// heavier than most real ones, and the p-value allows for the doubt about its exponent.
pub fn far_longer_cases(
    (usual_count, usual): (u64, &[u64]),
    (slow_count, slow): (u64, &[u64]),
) -> Option<(f64, usize)> {
    // The power law is fitted to the `fitted` longest usual cases, by how far each exceeds the next longest.
    let fitted = (usual.len() / 2).clamp(MIN_COUNT - 1, MAX_IN_TAIL);
    let threshold = (*usual.get(fitted)?).max(1) as f64;
    let log_excess = |nanos: u64| (nanos as f64 / threshold).ln().max(0.0);
    let spread: f64 = usual[..fitted].iter().map(|&nanos| log_excess(nanos)).sum();
    // The ways to choose `cases` cases, times the probability that all lie in the tail, and that all lie so far out.
    let log_p_value = |cases: usize| {
        let in_tail: f64 =
            (1..=cases).map(|nth| ((fitted + nth) as f64 / (usual_count as f64 + nth as f64)).ln()).sum();
        let so_high =
            -(fitted as f64) * (cases as f64 * log_excess(slow[cases - 1]) / spread.max(1e-9)).ln_1p();
        ln_binomial(slow_count, cases as u64) + in_tail + so_high
    };
    let stands_out = |&cases: &usize| {
        let holds = |&(min_cases, factor): &(usize, u64)| {
            cases >= min_cases && slow[cases - 1] / factor >= usual[0].max(1)
        };
        STANDOUT_RULES.iter().any(holds)
    };
    // The number of cases is chosen after the fact, so each number gets a part of the significance level: 1/2, 1/6,
    // 1/12 and so on.
    let adjusted_p_value =
        |cases: usize| (2.0 * log_p_value(cases).exp() * (cases * (cases - 1)) as f64, cases);
    (2..=slow.len())
        .filter(stands_out)
        .map(adjusted_p_value)
        .min_by(|(p_value, _), (other_p_value, _)| p_value.total_cmp(other_p_value))
}

/// Which of `p_values` pass Holm's method. The probability that any passes by mere chance is at most `level`.
pub fn holm_passes(p_values: &[f64], level: f64) -> Vec<bool> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&one, &other| p_values[one].total_cmp(&p_values[other]));
    let mut passes = vec![false; p_values.len()];
    for (rank, &index) in order.iter().enumerate() {
        if p_values[index] * (p_values.len() - rank) as f64 > level {
            break;
        }
        passes[index] = true;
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
        assert_eq!(holm_passes(&[0.04, 0.01, 0.03, 0.005], 0.05), [false, true, false, true]);
    }

    #[test]
    fn one_stall_is_a_hiccup_and_three_are_not() {
        let usual: Vec<u64> = (0..60).rev().map(|step| 8000 + 100 * step).collect();
        let with = |stalls: usize| [&vec![150_000; stalls], &usual[stalls..]].concat();
        assert_eq!(far_longer_cases((60, &usual), (60, &with(1))), None);
        assert!(matches!(far_longer_cases((60, &usual), (60, &with(3))), Some((..1e-6, 3))));
    }
}
