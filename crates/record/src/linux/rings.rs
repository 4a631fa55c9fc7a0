//! Open events, and a ring on each CPU that they all write to.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use perf_event::events::Software;
use perf_event::{Counter, ReadFormat, Sampler};
use runlane_trace::base::bytes::u64_at;
use runlane_trace::format::perf::record;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::events::{self, Event, Powers};
use super::{Target, records, sys};

/// An ordinary user may lock about this much for each CPU, and more only as far as `ulimit -l` goes.
const MIN_RING_BYTES: usize = 32 << 10;

pub struct Opened {
    /// A place among the events.
    pub event: usize,
    pub cpu: u32,
    /// `None` for any.
    pub tid: Option<u32>,
    pub counter: Counter,
}

struct Ring {
    cpu: u32,
    sampler: Sampler,
    /// As far as its records have told.
    lost: u64,
}

pub struct Rings {
    rings: Vec<Ring>,
    pub opened: Vec<Opened>,
}

/// Each belongs to an idle event on this thread, which outlives those that are recorded. Children do not inherit it,
/// and so the kernel never trades their events for this thread's.
fn rings_of(bytes: usize, wakes_at: usize, cpus: &[u32]) -> io::Result<Vec<Ring>> {
    let ring = |&cpu: &u32| {
        let owner =
            events::blank(Software::DUMMY).one_cpu(cpu as usize).wakeup_watermark(wakes_at).build()?;
        Ok(Ring { cpu, sampler: owner.sampled(bytes)?, lost: 0 })
    };
    cpus.iter().map(ring).collect()
}

impl Rings {
    /// As large as is allowed, up to `bytes` each. A ring wakes its reader at the first record if `is_eager`.
    pub fn new(mut bytes: usize, is_eager: bool, cpus: &[u32]) -> Result<Rings> {
        loop {
            match rings_of(bytes, if is_eager { 1 } else { bytes / 8 }, cpus) {
                Ok(rings) => return Ok(Rings { rings, opened: Vec::new() }),
                Err(_) if bytes > MIN_RING_BYTES => bytes /= 2,
                Err(error) => bail!(
                    "no memory can be locked for the kernel's buffers ({error}); raise `ulimit -l` or kernel.perf_event_mlock_kb"
                ),
            }
        }
    }

    /// Opens the events that are on tasks on `tid`, or with `None` all the others. They are not enabled yet.
    pub fn open(
        &mut self,
        events: &[Event],
        tid: Option<u32>,
        starts_at_exec: bool,
        powers: Powers,
    ) -> Result<()> {
        for (place, event) in
            events.iter().enumerate().filter(|(_, event)| event.is_on_tasks == tid.is_some())
        {
            for ring in &self.rings {
                let mut builder = event.builder.clone();
                builder.one_cpu(ring.cpu as usize);
                builder.read_format(if powers.counts_losses {
                    ReadFormat::LOST
                } else {
                    ReadFormat::empty()
                });
                match tid {
                    Some(tid) => builder.observe_pid(tid as i32).inherit(true).enable_on_exec(starts_at_exec),
                    None => builder.any_pid(),
                };
                let counter = match builder.build() {
                    Ok(counter) => counter,
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(()),
                    Err(error) if error.raw_os_error() == Some(libc::EMFILE) => bail!(
                        "each event takes a descriptor for each thread on each CPU, and there are too few; raise `ulimit -n`, or use -a"
                    ),
                    Err(error) => {
                        let message = format!("{} cannot be recorded: {error}", event.name);
                        return Err(io::Error::new(error.kind(), message).into());
                    }
                };
                sys::redirect(&counter, &ring.sampler)
                    .with_context(|| format!("{} cannot share a buffer", event.name))?;
                // Without it there are only more events.
                let _ = event.condition.map(|condition| sys::filter(&counter, condition));
                self.opened.push(Opened { event: place, cpu: ring.cpu, tid, counter });
            }
        }
        Ok(())
    }

    pub fn enable(&mut self, target: &Target) -> io::Result<()> {
        let starts_now = |opened: &&mut Opened| *target != Target::Command || opened.tid.is_none();
        self.opened.iter_mut().filter(starts_now).try_for_each(|opened| opened.counter.enable())
    }

    pub fn disable(&mut self) {
        self.opened.iter_mut().for_each(|opened| _ = opened.counter.disable());
    }

    /// Until a ring wants reading or the time is up. Returns whether `other` can be read.
    pub fn wait(&self, other: Option<BorrowedFd>, patience: Duration) -> bool {
        let all = other.into_iter().chain(self.rings.iter().map(|ring| sys::descriptor(&ring.sampler)));
        let mut watched: Vec<PollFd> =
            all.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN)).collect();
        // A signal ends the wait early, which does no harm.
        let _ = rustix::event::poll(&mut watched, Timespec::try_from(patience).ok().as_ref());
        other.is_some() && !watched[0].revents().is_empty()
    }

    /// Moves their records to `out`. A ring that fills as fast as it is read gets no more than its turn.
    pub fn drain(&mut self, out: &mut Vec<u8>) -> bool {
        const TURN_BYTES: usize = 16 << 20;
        let mut are_empty = true;
        for ring in &mut self.rings {
            let end = out.len() + TURN_BYTES;
            while out.len() < end
                && let Some(raw) = ring.sampler.next_record()
            {
                let start = out.len();
                out.extend(records::header(raw.ty(), raw.misc(), raw.len()));
                raw.data().iter().for_each(|part| out.extend_from_slice(part));
                if raw.ty() == record::LOST {
                    ring.lost += u64_at(out, start + 16).unwrap_or(0);
                }
            }
            are_empty &= out.len() < end;
        }
        are_empty
    }

    /// The kernel tells of a loss only with the next record that fits, which at the end never comes. Returns all losses.
    pub fn add_untold_losses(&mut self, time: u64, out: &mut Vec<u8>) -> u64 {
        for ring in &mut self.rings {
            let own = self.opened.iter_mut().filter(|opened| opened.cpu == ring.cpu);
            let all: u64 = own.filter_map(|opened| opened.counter.read_full().ok()?.lost()).sum();
            if all > ring.lost {
                out.extend(records::lost(all - ring.lost, time, ring.cpu.into()));
                ring.lost = all;
            }
        }
        self.rings.iter().map(|ring| ring.lost).sum()
    }
}
