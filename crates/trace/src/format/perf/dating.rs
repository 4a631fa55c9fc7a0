//! When a trace was recorded, on the wall clock. That decides whether a file that has no build id is the one that ran.
//!
//! The trace's own modification time says nothing of it, since a mark or a copy changes that.

use std::cell::OnceCell;

use super::header::feature;
use super::{Perf, record};
use crate::base::bytes::u64_at;
use crate::base::error::ErrorKind;
use crate::event::{Problems, Time};
use crate::os::clock;
use crate::os::source::Window;

/// perf makes its file at most this long before its first event.
const MAX_START_UP_NANOS: u64 = 5_000_000_000;

/// It does its work when it is first asked, since most traces have build ids and no generated code.
pub struct Dating<'a> {
    perf: &'a Perf,
    /// The first event's time, and that on the wall clock.
    start: OnceCell<Option<(Time, u64)>>,
}

impl<'a> Dating<'a> {
    pub fn new(perf: &'a Perf) -> Dating<'a> {
        Dating { perf, start: OnceCell::new() }
    }

    /// [`Time::MIN`] gives the boot.
    pub fn wall_time(&self, time: Time) -> Option<u64> {
        let (first, wall) = (*self.start.get_or_init(|| self.find_start()))?;
        Some(wall.saturating_add(time.nanos()).saturating_sub(first.nanos()))
    }

    /// The same, but what perf lists before it starts is of the recording's start.
    pub fn wall_time_within(&self, time: Time) -> Option<u64> {
        self.wall_time(time).max(self.start.get()?.map(|(_, wall)| wall))
    }

    fn first_time(&self) -> Option<Time> {
        let perf = self.perf;
        let mut first = None;
        let window = &mut Window::default();
        let problems = &mut Problems::default();
        let _ = record::walk(&perf.records, perf.record_bytes.clone(), window, problems, |_, raw| {
            first = perf.header.attrs.stamp(raw).map(|stamp| stamp.time()).filter(|&time| time > Time::MIN);
            if first.is_some() { Err(ErrorKind::Stopped) } else { Ok(()) }
        });
        first
    }

    fn find_start(&self) -> Option<(Time, u64)> {
        let first = self.first_time()?;
        let clocks = self.perf.header.feature(&self.perf.source, feature::CLOCK_DATA).ok()?;
        if let Some((wall, own)) = u64_at(&clocks, 8).zip(u64_at(&clocks, 16)) {
            return Some((first, wall.wrapping_sub(own).wrapping_add(first.nanos())));
        }
        // Otherwise its clock counts from a boot. If that was this one, the time is exact.
        let uptime = clock::perf_clock_now()?;
        let boot = clock::wall_nanos().saturating_sub(uptime);
        let if_in_this_boot = if first.nanos() <= uptime { boot + first.nanos() } else { boot };
        // If its file is older than that, it was an earlier boot.
        let created =
            self.perf.source.file().metadata().ok().and_then(|about| clock::nanos_of(about.created()));
        let if_in_earlier_boot = created.filter(|&created| created + MAX_START_UP_NANOS < if_in_this_boot);
        Some((first, if_in_earlier_boot.unwrap_or(if_in_this_boot)))
    }
}
