//! The logfile header, which is the first event of the first buffer, and the clock that it defines.
//!
//! *Ticks* are times in the units of the trace's own clock. A *cut* is a time range of a trace, exported as a trace of
//! its own. A *mark* is a user's comment on an instant or a range.

use crate::base::bytes::{u16_at, u32_at, u64_at};
use crate::event::Time;

pub const BUFFER_HEADER_BYTES: usize = 72;

// The file offsets of the fields that a cut or a save of marks changes.
pub const BUFFER_SIZE_OFFSET: usize = PAYLOAD_OFFSET;
pub const END_TIME_OFFSET: usize = PAYLOAD_OFFSET + 16;
pub const MODE_OFFSET: usize = PAYLOAD_OFFSET + 32;
pub const BUFFERS_WRITTEN_OFFSET: usize = PAYLOAD_OFFSET + 36;
/// The header event's payload follows the buffer's header and the event's own 32-byte header.
const PAYLOAD_OFFSET: usize = BUFFER_HEADER_BYTES + 32;

pub const MODE_SEQUENTIAL: u32 = 0x01;
pub const MODE_CIRCULAR: u32 = 0x02;
const MODE_COMPRESSED: u32 = 0x0400_0000;
/// Windows' FILETIME counts units of 100 ns from 1601.
pub const NANOS_FROM_1601_TO_1970: i128 = 11_644_473_600 * NANOS_PER_SECOND;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

// Clock types. Any other is taken to be the performance counter, whose frequency the header gives.
const CLOCK_SYSTEM_TIME: u32 = 2;
const CLOCK_CPU_CYCLES: u32 = 3;

/// An ETL has no signature, but its first event has a system header (type 1 or 2, then the byte 0xC0) and hook 0. A
/// hook is the id of a kernel event's type.
pub fn recognise(head: &[u8]) -> bool {
    let is_header_event =
        matches!(head.get(BUFFER_HEADER_BYTES + 2..BUFFER_HEADER_BYTES + 4), Some([1 | 2, 0xC0]));
    is_header_event && u16_at(head, BUFFER_HEADER_BYTES + 6) == Some(0)
}

pub struct LogfileHeader {
    pub buffer_size: u32,
    /// The build number of Windows.
    pub build: u32,
    pub cpus: u32,
    /// The `MODE_` flags.
    pub mode: u32,
    /// The limit on the file's size, or 0 if there is none.
    max_megabytes: u32,
    pub buffers_written: u32,
    pub events_lost: u32,
    pub buffers_lost: u32,
    pub clock: EtlClock,
    /// The wall time at the clock's zero.
    start_filetime: u64,
}

impl LogfileHeader {
    pub fn parse(head: &[u8]) -> Option<LogfileHeader> {
        let field = |offset: usize| u32_at(head, PAYLOAD_OFFSET + offset);
        // The last fields follow two pointers, which are 64 bits wide if the event's header type is 2.
        let has_64_bit_pointers = *head.get(BUFFER_HEADER_BYTES + 2)? == 2;
        let last_fields_offset = PAYLOAD_OFFSET + if has_64_bit_pointers { 248 } else { 240 };
        let zero_ticks = u64_at(head, BUFFER_HEADER_BYTES + 16)?;
        let clock_type = u32_at(head, last_fields_offset + 24)?;
        let (hertz, epoch_nanos) = match clock_type {
            CLOCK_SYSTEM_TIME => (10_000_000, NANOS_FROM_1601_TO_1970),
            CLOCK_CPU_CYCLES => {
                let megahertz = field(52)?;
                (u64::from(megahertz) * 1_000_000, 0)
            }
            _ => (u64_at(head, last_fields_offset + 8)?, 0),
        };
        Some(LogfileHeader {
            buffer_size: field(0)?,
            build: field(8)?,
            cpus: field(12)?,
            max_megabytes: field(28)?,
            mode: field(32)?,
            buffers_written: field(36)?,
            events_lost: field(48)?,
            buffers_lost: u32_at(head, last_fields_offset + 28)?,
            clock: EtlClock::new(zero_ticks, hertz, epoch_nanos)?,
            start_filetime: u64_at(head, last_fields_offset + 16)?,
        })
    }

    pub fn is_compressed(&self) -> bool {
        self.mode & MODE_COMPRESSED != 0
    }

    pub fn is_circular(&self) -> bool {
        self.mode & MODE_CIRCULAR != 0
    }

    /// Whether old events may have been overwritten. A circular file that is well short of its limit has lost none.
    pub fn may_have_wrapped(&self, file_bytes: u64) -> bool {
        // "Well short" means with room for two more buffers. A compressed file's size proves nothing.
        let has_room = file_bytes + 2 * u64::from(self.buffer_size) <= u64::from(self.max_megabytes) << 20;
        self.is_circular() && (!has_room || self.is_compressed())
    }

    /// The mode for a rewritten file, whose buffers are in order and so no longer circular.
    pub fn sequential_mode(&self) -> u32 {
        if self.is_circular() { self.mode & !MODE_CIRCULAR | MODE_SEQUENTIAL } else { self.mode }
    }

    /// Nanoseconds to add to a time in the trace to get Unix time. `None` if the header has no plausible start time.
    pub fn wall_offset(&self) -> Option<i64> {
        let start = i128::from(self.start_filetime) * 100 - NANOS_FROM_1601_TO_1970;
        if start <= 0 {
            return None;
        }
        (start - i128::from(self.clock.zero.nanos())).try_into().ok()
    }

    /// The wall time at `time`, as a FILETIME.
    pub fn filetime(&self, time: Time) -> u64 {
        self.start_filetime.saturating_add((time - self.clock.zero).div_ceil(100))
    }
}

/// Converts between ticks and nanoseconds. It counts from the header event's stamp, so that time zero is exact.
#[derive(Clone, Copy)]
pub struct EtlClock {
    /// The time of the header event.
    pub zero: Time,
    zero_ticks: u64,
    hertz: u64,
    /// Set if a tick is a whole number of nanoseconds, which saves a 128-bit division for each event.
    nanos_per_tick: Option<i128>,
}

impl EtlClock {
    /// `epoch_nanos` is how far the clock's own zero lies before 1970, or 0 if it is no wall clock.
    fn new(zero_ticks: u64, hertz: u64, epoch_nanos: i128) -> Option<EtlClock> {
        let nanos = (i128::from(zero_ticks) * NANOS_PER_SECOND).checked_div(hertz.into())?;
        let nanos = if nanos >= epoch_nanos { nanos - epoch_nanos } else { nanos };
        // Time zero wraps at 2^61 ns, so that the times after it cannot overflow, however large the first stamp is.
        let zero = Time::from_wide(nanos % (1 << 61));
        let nanos_per_tick =
            (NANOS_PER_SECOND % i128::from(hertz) == 0).then(|| NANOS_PER_SECOND / i128::from(hertz));
        Some(EtlClock { zero, zero_ticks, hertz, nanos_per_tick })
    }

    #[inline]
    pub fn time(&self, ticks: u64) -> Time {
        let elapsed = i128::from(ticks.wrapping_sub(self.zero_ticks) as i64);
        let nanos = match self.nanos_per_tick {
            Some(nanos) => elapsed * nanos,
            None => self.nanos_in(elapsed),
        };
        Time::from_wide(i128::from(self.zero.nanos()) + nanos)
    }

    /// At a usual frequency the first hour of a trace fits in 64 bits, which avoids a 128-bit division.
    #[inline]
    fn nanos_in(&self, ticks: i128) -> i128 {
        match u64::try_from(ticks * NANOS_PER_SECOND) {
            Ok(narrow) => (narrow / self.hertz).into(),
            Err(_) => (ticks * NANOS_PER_SECOND).div_euclid(self.hertz.into()),
        }
    }

    /// The last tick that is not after `time`.
    pub fn ticks(&self, time: Time) -> u64 {
        let elapsed = i128::from(time.nanos()) - i128::from(self.zero.nanos());
        let ticks =
            ((elapsed + 1).saturating_mul(self.hertz.into()).saturating_sub(1)).div_euclid(NANOS_PER_SECOND);
        self.zero_ticks.wrapping_add(ticks as u64)
    }
}
