//! How many threads were running and how many ready, over the whole trace, for the viewer's overview.
//!
//! Thread time is summed in buckets of equal length. When the trace outgrows the buckets, neighbours merge. Adding an
//! interval takes constant time, however many buckets it covers.

use runlane_trace::event::{Span, Time};
use serde::{Deserialize, Serialize};

const MAX_BUCKETS: usize = 8192;

// The indices in each pair of sums.
const RUNNING: usize = 0;
const READY: usize = 1;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Bucket {
    /// The time from intervals that start or end in this bucket.
    nanos: u64,
    /// The change, since the previous bucket, in the number of intervals that cover a whole bucket.
    covering: i64,
}

impl Bucket {
    #[inline(always)]
    fn add(&mut self, nanos: u64, covering: i64) {
        self.nanos = self.nanos.saturating_add(nanos);
        self.covering += covering;
    }

    /// All the thread time in this bucket, which lasts `length`. `covering` carries the number of covering intervals
    /// from one bucket to the next.
    #[inline]
    fn sum(&self, covering: &mut i64, length: u64) -> u64 {
        *covering += self.covering;
        self.nanos.saturating_add((*covering as u64).saturating_mul(length))
    }
}

#[derive(Serialize, Deserialize)]
pub struct LoadCurve {
    start: Time,
    /// A bucket lasts `1 << shift` nanoseconds.
    shift: u32,
    /// For each bucket of time, the sums of running and of ready intervals.
    buckets: Vec<[Bucket; 2]>,
}

/// The mean numbers of running and of ready threads in a range.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub running: f64,
    pub ready: f64,
}

impl LoadCurve {
    pub fn new(start: Time) -> LoadCurve {
        LoadCurve { start, shift: 0, buckets: Vec::new() }
    }

    /// Adds a ready interval, or else a run.
    #[inline(always)]
    pub fn add(&mut self, span: Span, is_ready: bool) {
        let from = span.from - self.start;
        let to = span.to - self.start;
        let kind = if is_ready { READY } else { RUNNING };
        if to >> self.shift >= self.buckets.len() as u64 {
            self.grow_to(to);
        }
        let first = (from >> self.shift) as usize;
        let last = (to >> self.shift) as usize;
        if first == last {
            self.buckets[first][kind].add(to - from, 0);
        } else {
            // The interval covers each bucket between `first` and `last` whole. So the number of covering intervals
            // rises by 1 after `first`, and falls by 1 at `last`.
            self.buckets[first][kind].add(((first as u64 + 1) << self.shift) - from, 0);
            self.buckets[first + 1][kind].add(0, 1);
            self.buckets[last][kind].add(to - ((last as u64) << self.shift), -1);
        }
    }

    /// The running and the ready nanoseconds in each bucket.
    fn sums(&self) -> impl Iterator<Item = [u64; 2]> {
        let mut covering = [0; 2];
        let length = 1 << self.shift;
        self.buckets.iter().map(move |[running, ready]| {
            [running.sum(&mut covering[RUNNING], length), ready.sum(&mut covering[READY], length)]
        })
    }

    /// Adds buckets, and merges them if there would be too many, to hold an interval that ends `nanos` after the start.
    #[cold]
    fn grow_to(&mut self, nanos: u64) {
        // The least shift that puts `nanos` in one of the first `MAX_BUCKETS` buckets. Buckets never get shorter.
        let shift = (u64::BITS - nanos.leading_zeros()).saturating_sub(MAX_BUCKETS.ilog2()).max(self.shift);
        if shift > self.shift {
            let mut merged = vec![[Bucket::default(); 2]; MAX_BUCKETS / 2];
            for (number, [running, ready]) in (0_u64..).zip(self.sums()) {
                let into = &mut merged[(number >> (shift - self.shift)) as usize];
                into[RUNNING].add(running, 0);
                into[READY].add(ready, 0);
            }
            self.buckets = merged;
            self.shift = shift;
        }
        self.buckets.resize((nanos >> shift) as usize + 1, Default::default());
    }

    /// The load in each of `columns` equal parts of `whole`, each widened to whole buckets. The curve ends at `end`.
    pub fn columns(&self, end: Time, whole: Span, columns: usize) -> Vec<Load> {
        let sums: Vec<[u64; 2]> = self.sums().collect();
        let length: u64 = end - self.start;
        let edge = |column: usize| {
            whole.from + (u128::from(whole.nanos()) * column as u128 / columns as u128) as u64
        };
        let bucket_at = |column: usize| ((edge(column).min(end) - self.start) >> self.shift) as usize;
        let load = |column: usize| {
            if edge(column + 1) < self.start || edge(column) > end {
                return Load::default();
            }
            let first = bucket_at(column);
            let is_last = edge(column + 1) >= end;
            // The bucket that holds a column's right edge belongs to the next column, unless the curve ends there.
            let past_last = if is_last { bucket_at(column + 1) + 1 } else { bucket_at(column + 1) };
            let past_last = past_last.max(first + 1);
            let from_nanos = (first as u64) << self.shift;
            let to_nanos = ((past_last as u64) << self.shift).min(length);
            let nanos = to_nanos.saturating_sub(from_nanos).max(1);
            let mean = |kind: usize| {
                let buckets = sums.iter().take(past_last).skip(first);
                buckets.map(|sum| sum[kind] as f64).sum::<f64>() / nanos as f64
            };
            Load { running: mean(RUNNING), ready: mean(READY) }
        };
        (0..columns).map(load).collect()
    }
}
