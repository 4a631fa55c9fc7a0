//! Converts a trace.dat's ticks to nanoseconds. The file's options can shift and scale them, and are applied in
//! trace-cmd's order.

use super::metadata::{DatMetadata, option};
use crate::base::bytes::{Cursor, text, until_nul};
use crate::event::Time;
use crate::format::linux::state::parse_number;

/// The names of ftrace's clocks that count nanoseconds. A file that names no clock has the default, `local`.
const NANOSECOND_CLOCKS: [&str; 8] = ["", "local", "global", "perf", "mono", "mono_raw", "boot", "tai"];

/// A measurement of a virtual machine's clock against its host's: host time is
/// `(ticks * scale >> fraction_bits) + offset`.
#[derive(Clone, Copy)]
struct SyncPoint {
    ticks: u64,
    offset: i64,
    scale: u64,
    fraction_bits: u32,
}

#[derive(Default)]
pub struct TraceClock {
    /// For each CPU of a guest, its measurements in time order. Empty for a trace that is not a guest's.
    sync_points: Vec<Vec<SyncPoint>>,
    /// The offset to the host is interpolated between two measurements.
    interpolates: bool,
    /// The multiplier and the right shift that turn CPU cycles into nanoseconds.
    cycles_to_nanos: Option<(u32, u32)>,
    /// Nanoseconds to add last.
    offset: i64,
    /// The times are Unix time, as after `trace-cmd record --date`.
    pub is_wall_clock: bool,
}

impl TraceClock {
    pub fn new(metadata: &DatMetadata) -> TraceClock {
        let endian = metadata.endian;
        let date_micros: Vec<i64> = metadata.option(option::DATE).filter_map(signed_number).collect();
        let date_nanos = date_micros.iter().map(|micros| micros.wrapping_mul(1000));
        let offsets = metadata.option(option::OFFSET).filter_map(signed_number);
        let cycles_to_nanos = metadata.option(option::TSC_TO_NANOS).find_map(|data| {
            let multiplier = endian.u32_at(data, 0)?;
            let shift = endian.u32_at(data, 4)?;
            Some((multiplier, shift))
        });
        let (interpolates, sync_points) = metadata
            .option(option::TIME_SHIFT)
            .find_map(|data| parse_time_shift(&mut Cursor::new(data, endian)))
            .unwrap_or_default();
        TraceClock {
            sync_points,
            interpolates,
            cycles_to_nanos: cycles_to_nanos.filter(|&(multiplier, shift)| multiplier != 0 && shift < 64),
            offset: date_nanos.chain(offsets).fold(0, i64::wrapping_add),
            is_wall_clock: !date_micros.is_empty(),
        }
    }

    /// Whether [`Self::time`] gives real nanoseconds for the ftrace clock with this `name`.
    pub fn counts_nanoseconds(&self, name: &str) -> bool {
        self.cycles_to_nanos.is_some() || NANOSECOND_CLOCKS.contains(&name)
    }

    #[inline]
    pub fn time(&self, mut ticks: u64, cpu: u32) -> Time {
        if let Some(points) = self.sync_points.get(cpu as usize) {
            ticks = self.on_host(ticks, points);
        }
        if let Some((multiplier, shift)) = self.cycles_to_nanos {
            ticks = ((u128::from(ticks) * u128::from(multiplier)) >> shift) as u64;
        }
        Time::from_nanos(ticks.saturating_add_signed(self.offset))
    }

    /// Converts a guest's ticks to its host's, by the two measurements around them, or else the nearest two.
    #[inline(never)]
    fn on_host(&self, ticks: u64, points: &[SyncPoint]) -> u64 {
        let points_passed = points.partition_point(|point| point.ticks <= ticks);
        let start_of_last_pair = points.len().saturating_sub(2);
        let index_before = points_passed.saturating_sub(1).min(start_of_last_pair);
        match points[index_before..] {
            [] => ticks,
            [only] => ticks.wrapping_add_signed(only.offset),
            [before, after, ..] => {
                let period = i128::from(after.ticks) - i128::from(before.ticks);
                let drift = (i128::from(ticks) - i128::from(before.ticks))
                    .saturating_mul(i128::from(after.offset) - i128::from(before.offset));
                let correction = if self.interpolates {
                    drift.saturating_add(period / 2).checked_div(period).unwrap_or(0)
                } else {
                    0
                };
                let scaled = ticks.wrapping_mul(before.scale).unbounded_shr(before.fraction_bits);
                scaled.wrapping_add_signed(before.offset).wrapping_add_signed(correction as i64)
            }
        }
    }
}

/// Parses an option that holds a number as text.
fn signed_number(data: &[u8]) -> Option<i64> {
    let number = text(until_nul(data));
    match number.trim().strip_prefix('-') {
        Some(digits) => Some((parse_number(digits)? as i64).wrapping_neg()),
        None => Some(parse_number(number.trim())? as i64),
    }
}

/// Parses the `TIME_SHIFT` option into whether to interpolate, and each CPU's measurements. It holds the peer's trace
/// id, flags and a CPU count; then each CPU's times, offsets and scales; then, optionally, all fraction bits.
fn parse_time_shift(cursor: &mut Cursor) -> Option<(bool, Vec<Vec<SyncPoint>>)> {
    let _peer_trace_id = cursor.u64()?;
    let interpolates = cursor.u32()? & 1 != 0;
    let mut cpus = Vec::new();
    for _ in 0..cursor.u32()? {
        let count = cursor.u32()?;
        let mut column = || (0..count).map(|_| cursor.u64()).collect::<Option<Vec<u64>>>();
        let times = column()?;
        let offsets = column()?;
        let scales = column()?;
        let point = |index: usize| SyncPoint {
            ticks: times[index],
            offset: offsets[index] as i64,
            scale: scales[index],
            fraction_bits: 0,
        };
        cpus.push((0..times.len()).map(point).collect::<Vec<SyncPoint>>());
    }
    for points in &mut cpus {
        for point in points.iter_mut() {
            point.fraction_bits = cursor.u64().unwrap_or(0) as u32;
        }
        points.sort_by_key(|point| point.ticks);
    }
    Some((interpolates, cpus))
}
