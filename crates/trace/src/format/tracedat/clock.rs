//! The options that shift and scale a trace.dat's times, applied in trace-cmd's order.

use super::metadata::{Metadata, option};
use crate::base::bytes::{Cursor, text, until_nul};
use crate::event::Time;
use crate::format::linux::state::parse_number;

const NANOSECOND_CLOCKS: [&str; 8] = ["", "local", "global", "perf", "mono", "mono_raw", "boot", "tai"];

/// A measurement of a guest's clock against its host's.
#[derive(Clone, Copy)]
struct Sample {
    ticks: u64,
    offset: i64,
    scale: u64,
    fraction_bits: u32,
}

#[derive(Default)]
pub struct Clock {
    /// For each CPU, in time order.
    host_samples: Vec<Vec<Sample>>,
    interpolates: bool,
    /// A multiplier and a shift, from cycles to nanoseconds.
    cycles: Option<(u32, u32)>,
    offset: i64,
    pub is_wall_clock: bool,
}

impl Clock {
    pub fn new(metadata: &Metadata) -> Clock {
        let number = |data: &[u8]| {
            let digits = text(until_nul(data));
            let (sign, digits) =
                digits.trim().strip_prefix('-').map_or((1, digits.trim()), |digits| (-1, digits));
            parse_number(digits).map(|value| (value as i64).wrapping_mul(sign))
        };
        let dates =
            || metadata.option(option::DATE).filter_map(number).map(|micros| micros.wrapping_mul(1000));
        let cycles = metadata
            .option(option::TSC_TO_NANOS)
            .find_map(|data| metadata.endian.u32_at(data, 0).zip(metadata.endian.u32_at(data, 4)));
        let shift = metadata
            .option(option::TIME_SHIFT)
            .find_map(|data| host_samples(&mut Cursor::new(data, metadata.endian)));
        let (interpolates, host_samples) = shift.unwrap_or_default();
        Clock {
            host_samples,
            interpolates,
            cycles: cycles.filter(|&(multiplier, shift)| multiplier != 0 && shift < 64),
            offset: dates()
                .chain(metadata.option(option::OFFSET).filter_map(number))
                .fold(0, i64::wrapping_add),
            is_wall_clock: dates().next().is_some(),
        }
    }

    pub fn counts_nanoseconds(&self, name: &str) -> bool {
        self.cycles.is_some() || NANOSECOND_CLOCKS.contains(&name)
    }

    #[inline]
    pub fn time(&self, mut ticks: u64, cpu: u32) -> Time {
        if let Some(samples) = self.host_samples.get(cpu as usize) {
            ticks = self.on_host(ticks, samples);
        }
        if let Some((multiplier, shift)) = self.cycles {
            ticks = ((u128::from(ticks) * u128::from(multiplier)) >> shift) as u64;
        }
        Time::from_nanos(ticks.saturating_add_signed(self.offset))
    }

    #[inline(never)]
    fn on_host(&self, ticks: u64, samples: &[Sample]) -> u64 {
        let first = samples
            .partition_point(|sample| sample.ticks <= ticks)
            .saturating_sub(1)
            .min(samples.len().saturating_sub(2));
        match samples[first..] {
            [] => ticks,
            [only] => ticks.wrapping_add_signed(only.offset),
            [before, after, ..] => {
                let period = i128::from(after.ticks) - i128::from(before.ticks);
                let drift = (i128::from(ticks) - i128::from(before.ticks))
                    .saturating_mul(i128::from(after.offset) - i128::from(before.offset));
                let correction = drift
                    .saturating_add(period / 2)
                    .checked_div(period)
                    .filter(|_| self.interpolates)
                    .unwrap_or(0);
                let scaled = ticks.wrapping_mul(before.scale).unbounded_shr(before.fraction_bits);
                scaled.wrapping_add_signed(before.offset).wrapping_add_signed(correction as i64)
            }
        }
    }
}

/// A peer's id, flags and a CPU count; each CPU's times, offsets and scales; then, if present, its fractions.
fn host_samples(cursor: &mut Cursor) -> Option<(bool, Vec<Vec<Sample>>)> {
    let interpolates = cursor.u64().and(cursor.u32())? & 1 != 0;
    let mut cpus = Vec::new();
    for _ in 0..cursor.u32()? {
        let count = cursor.u32()?;
        let mut column = || (0..count).map(|_| cursor.u64()).collect::<Option<Vec<u64>>>();
        let times = column()?;
        let offsets = column()?;
        let scales = column()?;
        let sample = |at: usize| Sample {
            ticks: times[at],
            offset: offsets[at] as i64,
            scale: scales[at],
            fraction_bits: 0,
        };
        cpus.push((0..times.len()).map(sample).collect::<Vec<Sample>>());
    }
    cpus.iter_mut().flatten().for_each(|sample| sample.fraction_bits = cursor.u64().unwrap_or(0) as u32);
    cpus.iter_mut().for_each(|samples| samples.sort_by_key(|sample| sample.ticks));
    Some((interpolates, cpus))
}
