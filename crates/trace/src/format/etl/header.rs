//! The logfile header, which is the first event of the first buffer, and the clock that it defines.

use crate::base::bytes::{u16_at, u32_at, u64_at};
use crate::event::Time;

pub const BUFFER_HEADER_BYTES: usize = 72;

/// File offsets of the fields that writing changes.
pub const BUFFER_SIZE_AT: usize = PAYLOAD_AT;
pub const END_TIME_AT: usize = PAYLOAD_AT + 16;
pub const MODE_AT: usize = PAYLOAD_AT + 32;
pub const BUFFERS_WRITTEN_AT: usize = PAYLOAD_AT + 36;
const PAYLOAD_AT: usize = BUFFER_HEADER_BYTES + 32;

pub const MODE_SEQUENTIAL: u32 = 0x01;
pub const MODE_CIRCULAR: u32 = 0x02;
const MODE_COMPRESSED: u32 = 0x0400_0000;
pub const NANOS_FROM_1601_TO_1970: i128 = 11_644_473_600 * NANOS;
const NANOS: i128 = 1_000_000_000;

pub fn recognise(head: &[u8]) -> bool {
    let is_header_event =
        matches!(head.get(BUFFER_HEADER_BYTES + 2..BUFFER_HEADER_BYTES + 4), Some([1 | 2, 0xC0]));
    is_header_event && u16_at(head, BUFFER_HEADER_BYTES + 6) == Some(0)
}

pub struct Logfile {
    pub buffer_size: u32,
    pub build: u32,
    pub cpus: u32,
    pub mode: u32,
    /// 0 if there is no limit.
    max_megabytes: u32,
    pub buffers_written: u32,
    pub events_lost: u32,
    pub buffers_lost: u32,
    pub clock: EtlClock,
    start_filetime: u64,
}

impl Logfile {
    pub fn parse(head: &[u8]) -> Option<Logfile> {
        let field = |offset: usize| u32_at(head, PAYLOAD_AT + offset);
        // Two pointers come first, as wide as the event's own.
        let tail = PAYLOAD_AT + if *head.get(BUFFER_HEADER_BYTES + 2)? == 2 { 248 } else { 240 };
        let first = u64_at(head, BUFFER_HEADER_BYTES + 16)?;
        let (hertz, epoch) = match u32_at(head, tail + 24)? {
            2 => (10_000_000, NANOS_FROM_1601_TO_1970),
            3 => (u64::from(field(52)?) * 1_000_000, 0),
            _ => (u64_at(head, tail + 8)?, 0),
        };
        Some(Logfile {
            buffer_size: field(0)?,
            build: field(8)?,
            cpus: field(12)?,
            max_megabytes: field(28)?,
            mode: field(32)?,
            buffers_written: field(36)?,
            events_lost: field(48)?,
            buffers_lost: u32_at(head, tail + 28)?,
            clock: EtlClock::new(first, hertz, epoch)?,
            start_filetime: u64_at(head, tail + 16)?,
        })
    }

    pub fn is_compressed(&self) -> bool {
        self.mode & MODE_COMPRESSED != 0
    }

    pub fn is_circular(&self) -> bool {
        self.mode & MODE_CIRCULAR != 0
    }

    /// A circular file that is well short of its limit has overwritten nothing.
    pub fn may_have_wrapped(&self, file_bytes: u64) -> bool {
        let has_room = file_bytes + 2 * u64::from(self.buffer_size) <= u64::from(self.max_megabytes) << 20;
        self.is_circular() && (!has_room || self.is_compressed())
    }

    pub fn sequential_mode(&self) -> u32 {
        if self.is_circular() { self.mode & !MODE_CIRCULAR | MODE_SEQUENTIAL } else { self.mode }
    }

    pub fn wall_offset(&self) -> Option<i64> {
        let start = i128::from(self.start_filetime) * 100 - NANOS_FROM_1601_TO_1970;
        (start - i128::from(self.clock.zero.nanos())).try_into().ok().filter(|_| start > 0)
    }

    pub fn filetime(&self, time: Time) -> u64 {
        self.start_filetime.saturating_add((time - self.clock.zero).div_ceil(100))
    }
}

/// Converts ticks to nanoseconds. Ticks are counted from the header's stamp, so zero is exact.
#[derive(Clone, Copy)]
pub struct EtlClock {
    pub zero: Time,
    first: u64,
    hertz: u64,
    /// Where a tick is a whole number of nanoseconds, which saves a 128-bit division an event.
    nanos_per_tick: Option<i128>,
}

impl EtlClock {
    fn new(first: u64, hertz: u64, epoch: i128) -> Option<EtlClock> {
        let nanos = (i128::from(first) * NANOS).checked_div(hertz.into())?;
        let nanos = if nanos >= epoch { nanos - epoch } else { nanos };
        // However large the first stamp is, there must be room for a trace after it.
        let zero = Time::from_wide(nanos % (1 << 61));
        let nanos_per_tick = (NANOS % i128::from(hertz) == 0).then(|| NANOS / i128::from(hertz));
        Some(EtlClock { zero, first, hertz, nanos_per_tick })
    }

    #[inline]
    pub fn time(&self, ticks: u64) -> Time {
        let elapsed = i128::from(ticks.wrapping_sub(self.first) as i64);
        let nanos = match self.nanos_per_tick {
            Some(nanos) => elapsed * nanos,
            None => self.nanos_in(elapsed),
        };
        Time::from_wide(i128::from(self.zero.nanos()) + nanos)
    }

    /// The first hour of a usual clock needs no 128-bit division.
    #[inline]
    fn nanos_in(&self, ticks: i128) -> i128 {
        match u64::try_from(ticks * NANOS) {
            Ok(narrow) => (narrow / self.hertz).into(),
            Err(_) => (ticks * NANOS).div_euclid(self.hertz.into()),
        }
    }

    /// The last tick that is not after `time`.
    pub fn ticks(&self, time: Time) -> u64 {
        let elapsed = i128::from(time.nanos()) - i128::from(self.zero.nanos());
        let ticks = ((elapsed + 1).saturating_mul(self.hertz.into()).saturating_sub(1)).div_euclid(NANOS);
        self.first.wrapping_add(ticks as u64)
    }
}
