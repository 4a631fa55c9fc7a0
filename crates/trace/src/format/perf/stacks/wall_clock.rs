//! Converts a trace's times to the wall clock. The time at which a binary with no build id was mapped helps to decide
//! whether the file now on disk is still the one that ran.
//!
//! The trace file's modification time is of no use, since saving a comment in the file or copying it changes that.

use std::cell::OnceCell;

use crate::base::error::ErrorKind;
use crate::event::{Problems, Time};
use crate::format::perf::file::PerfFile;
use crate::format::perf::record;
use crate::os::clock;
use crate::os::source::Window;

/// perf creates its file at most this long before its first event.
const MAX_START_UP_NANOS: u64 = 5_000_000_000;

/// Relates the two clocks on first use, since most traces have build ids and no generated code, and never ask.
pub struct WallClock<'a> {
    perf: &'a PerfFile,
    /// The first event's time on the trace's clock and on the wall clock.
    start: OnceCell<Option<(Time, u64)>>,
}

impl<'a> WallClock<'a> {
    pub fn new(perf: &'a PerfFile) -> WallClock<'a> {
        WallClock { perf, start: OnceCell::new() }
    }

    /// Unix time in nanoseconds. [`Time::MIN`] gives the time of the boot.
    pub fn wall_time(&self, time: Time) -> Option<u64> {
        let (first, wall) = (*self.start.get_or_init(|| self.find_start()))?;
        Some(wall.saturating_add(time.nanos()).saturating_sub(first.nanos()))
    }

    /// Like [`Self::wall_time`], but never before the first event. So what perf lists before it starts, at
    /// [`Time::MIN`], gets the recording's start.
    pub fn wall_time_in_recording(&self, time: Time) -> Option<u64> {
        let wall = self.wall_time(time)?;
        let (_, first_wall) = (*self.start.get()?)?;
        Some(wall.max(first_wall))
    }

    /// The time of the first record in the file that has one.
    fn first_time(&self) -> Option<Time> {
        let perf = self.perf;
        let mut first = None;
        let window = &mut Window::default();
        let problems = &mut Problems::default();
        let _ = record::walk(&perf.records, perf.record_bytes.clone(), window, problems, |_, raw| {
            first = perf.header.attrs.stamp(raw).map(|stamp| stamp.time()).filter(|&time| time > Time::MIN);
            // The error only ends the walk early.
            if first.is_some() { Err(ErrorKind::Stopped) } else { Ok(()) }
        });
        first
    }

    fn find_start(&self) -> Option<(Time, u64)> {
        let first = self.first_time()?;
        if let Some((wall, trace_clock)) = self.perf.header.clock_readings(&self.perf.source).ok()? {
            return Some((first, wall.wrapping_sub(trace_clock).wrapping_add(first.nanos())));
        }
        // Otherwise the trace's clock counts from a boot. If that was the current boot, the time is exact.
        let uptime = clock::perf_clock_now()?;
        let boot = clock::wall_nanos().saturating_sub(uptime);
        let if_in_this_boot = if first.nanos() <= uptime { boot + first.nanos() } else { boot };
        // If the file is older than that, it is from an earlier boot, and its creation time is the best estimate.
        let created =
            self.perf.source.file().metadata().ok().and_then(|metadata| clock::nanos_of(metadata.created()));
        let if_in_earlier_boot = created.filter(|&created| created + MAX_START_UP_NANOS < if_in_this_boot);
        Some((first, if_in_earlier_boot.unwrap_or(if_in_this_boot)))
    }
}
