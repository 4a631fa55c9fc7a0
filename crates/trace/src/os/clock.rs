//! The wall clock, as nanoseconds since 1970, and how perf's own clock relates to it on this machine.

use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

/// Converts a file's time to nanoseconds since 1970. Returns `None` for a time that the file system does not keep.
pub fn nanos_of(time: io::Result<SystemTime>) -> Option<u64> {
    Some(time.ok()?.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64))
}

pub fn wall_nanos() -> u64 {
    nanos_of(Ok(SystemTime::now())).unwrap_or(0)
}

/// Reads the clock that perf uses without `-k`, in nanoseconds. That clock starts at boot, and drifts from every clock
/// that a program can read. So a helper thread renames itself to make the kernel timestamp a perf record. Where perf
/// events are not allowed, the monotonic clock stands in.
#[cfg(target_os = "linux")]
pub fn perf_clock_now() -> Option<u64> {
    use perf_event::events::Software;
    use perf_event::{Builder, SampleFlag};
    const RING_BYTES: usize = 4096;
    let stamp_a_rename = || {
        let mut builder = Builder::new(Software::DUMMY);
        builder.comm(true).sample(SampleFlag::TIME).sample_id_all(true).enabled(true);
        let mut sampler = builder.build().ok()?.sampled(RING_BYTES).ok()?;
        rustix::thread::set_name(c"clock").ok()?;
        let record = sampler.next_record()?.data().concat();
        record.last_chunk().copied().map(u64::from_ne_bytes)
    };
    let stamped = std::thread::spawn(stamp_a_rename).join().ok().flatten();
    let monotonic = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    stamped.or(Some(monotonic.tv_sec as u64 * 1_000_000_000 + monotonic.tv_nsec as u64))
}

#[cfg(not(target_os = "linux"))]
pub fn perf_clock_now() -> Option<u64> {
    None
}
