//! How many threads were running and ready over the whole trace, for the overview.
//!
//! Sums are kept in equal buckets. When the trace outgrows them, neighbours merge.

use runlane_trace::event::{Span, Time};
use serde::{Deserialize, Serialize};

const BUCKETS: usize = 8192;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Bucket {
    /// From intervals that start or end in it.
    nanos: u64,
    /// The change, from the bucket before, in the number of intervals that cover all of it.
    covering: i64,
}

impl Bucket {
    #[inline(always)]
    fn add(&mut self, nanos: u64, covering: i64) {
        self.nanos = self.nanos.saturating_add(nanos);
        self.covering += covering;
    }

    /// `covering` is carried from one bucket to the next.
    #[inline]
    fn sum(&self, covering: &mut i64, length: u64) -> u64 {
        *covering += self.covering;
        self.nanos.saturating_add((*covering as u64).saturating_mul(length))
    }
}

#[derive(Serialize, Deserialize)]
pub struct LoadCurve {
    start: Time,
    /// A bucket is `1 << shift` nanoseconds.
    shift: u32,
    /// Running, then ready.
    buckets: Vec<[Bucket; 2]>,
}

/// Mean numbers of threads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub running: f64,
    pub ready: f64,
}

impl LoadCurve {
    pub fn new(start: Time) -> LoadCurve {
        LoadCurve { start, shift: 0, buckets: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, span: Span, is_ready: bool) {
        let (from, to, kind) = (span.from - self.start, span.to - self.start, usize::from(is_ready));
        if to >> self.shift >= self.buckets.len() as u64 {
            self.reach(to);
        }
        let first = (from >> self.shift) as usize;
        let last = (to >> self.shift) as usize;
        if first == last {
            self.buckets[first][kind].add(to - from, 0);
        } else {
            self.buckets[first][kind].add(((first as u64 + 1) << self.shift) - from, 0);
            self.buckets[first + 1][kind].add(0, 1);
            self.buckets[last][kind].add(to - ((last as u64) << self.shift), -1);
        }
    }

    /// Running, then ready, in each bucket.
    fn sums(&self) -> impl Iterator<Item = [u64; 2]> {
        let mut covering = [0; 2];
        let length = 1 << self.shift;
        self.buckets.iter().map(move |[running, ready]| {
            [running.sum(&mut covering[0], length), ready.sum(&mut covering[1], length)]
        })
    }

    /// Makes room for an interval that ends `nanos` after the start.
    #[cold]
    fn reach(&mut self, nanos: u64) {
        let shift = (u64::BITS - nanos.leading_zeros()).saturating_sub(BUCKETS.ilog2()).max(self.shift);
        if shift > self.shift {
            let mut merged = vec![[Bucket::default(); 2]; BUCKETS / 2];
            for (number, [running, ready]) in (0_u64..).zip(self.sums()) {
                let into = &mut merged[(number >> (shift - self.shift)) as usize];
                into[0].add(running, 0);
                into[1].add(ready, 0);
            }
            self.buckets = merged;
            self.shift = shift;
        }
        self.buckets.resize((nanos >> shift) as usize + 1, Default::default());
    }

    /// For each of `columns` equal parts of `whole`, widened to whole buckets. The curve ends at `end`.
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
            let end = (bucket_at(column + 1) + usize::from(edge(column + 1) >= end)).max(first + 1);
            let nanos =
                ((end as u64) << self.shift).min(length).saturating_sub((first as u64) << self.shift).max(1);
            let mean = |kind: usize| {
                sums.iter().take(end).skip(first).map(|sum| sum[kind] as f64).sum::<f64>() / nanos as f64
            };
            Load { running: mean(0), ready: mean(1) }
        };
        (0..columns).map(load).collect()
    }
}
