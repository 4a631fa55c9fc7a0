//! Opens perf's events for a recording, if they are allowed.
//!
//! A *ring* is the buffer that the kernel writes one CPU's records to. The *watcher* is the thread that reads new
//! programs' arguments and the command's markers.

use anyhow::Result;

use super::attach::{self, Attached};
use super::events::{Capabilities, PerfEvent};
use super::rings::Rings;
use super::{Target, watcher};

/// Ring size for each CPU, reduced to fit `ALL_RINGS_BYTES`.
const RING_BYTES: usize = 8 << 20;
const ALL_RINGS_BYTES: usize = 256 << 20;
const WATCHER_RING_BYTES: usize = 32 << 10;

/// The opened events. The default has none, and the recording then comes from `/proc` alone.
#[derive(Default)]
pub struct PerfSource {
    pub capabilities: Option<Capabilities>,
    pub events: Vec<PerfEvent>,
    pub rings: Rings,
    /// Small rings that wake the watcher at each exec.
    pub exec_rings: Rings,
    pub attached: Attached,
}

impl PerfSource {
    /// The calling thread must live until the recording has ended, since it owns the rings. The error says why there
    /// can be no events, and what would allow them.
    pub fn open(target: &Target, frequency: u64, cpus: &[u32]) -> Result<PerfSource, String> {
        let &cpu = cpus.first().ok_or("they need sysfs, mounted at /sys")?;
        let capabilities = Capabilities::probe(target, cpu)?;
        PerfSource::open_with(capabilities, target, frequency, cpus).map_err(|error| format!("{error:#}"))
    }

    fn open_with(
        capabilities: Capabilities,
        target: &Target,
        frequency: u64,
        cpus: &[u32],
    ) -> Result<PerfSource> {
        let events = capabilities.events(target, frequency);
        let execs = [watcher::exec_event(target)];
        let is_eager = true;
        let mut exec_rings = Rings::new(WATCHER_RING_BYTES, is_eager, cpus)?;
        let ring_bytes = RING_BYTES.min(ALL_RINGS_BYTES / cpus.len().next_power_of_two());
        let mut rings = Rings::new(ring_bytes, !is_eager, cpus)?;
        let starts_at_exec = *target == Target::Command;
        let mut open_on = |tid: Option<u32>| {
            rings.open(&events, tid, starts_at_exec, capabilities)?;
            exec_rings.open(&execs, tid, starts_at_exec, capabilities)
        };
        let whole_machine = None;
        open_on(whole_machine)?;
        let attached = match target {
            Target::Processes(pids) => attach::attach(pids, |tid| open_on(Some(tid)))?,
            // The command inherits this thread's events, which its exec then enables.
            Target::Command => {
                open_on(Some(rustix::thread::gettid().as_raw_nonzero().get() as u32))?;
                Attached::default()
            }
            Target::Machine => Attached::default(),
        };
        Ok(PerfSource { capabilities: Some(capabilities), events, rings, exec_rings, attached })
    }
}
