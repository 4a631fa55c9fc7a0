//! Opens perf events, and reads the ring buffer on each CPU that they all write to.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use perf_event::events::Software;
use perf_event::{Counter, ReadFormat, Sampler};
use runlane_trace::base::bytes::u64_at;
use runlane_trace::format::perf::record;
use rustc_hash::FxHashSet;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::events::{self, Capabilities, PerfEvent, StackUse};
use super::stack_rate::StackAllowance;
use super::{Target, machine, records, sys};

/// The smallest ring to try. An ordinary user may lock about this much for each CPU, and more only up to `ulimit -l`.
const MIN_RING_BYTES: usize = 32 << 10;

/// One copy of an event, opened on one CPU.
pub struct OpenedEvent {
    /// The index of the event in the list that was given to [`Rings::open`].
    pub event: usize,
    pub cpu: u32,
    /// The thread that is observed, or `None` for all threads.
    pub tid: Option<u32>,
    stack_use: StackUse,
    pub counter: Counter,
}

struct Ring {
    cpu: u32,
    sampler: Sampler,
    /// How many records the ring has reported as lost.
    lost: u64,
    allowance: StackAllowance,
}

#[derive(Default)]
pub struct Rings {
    rings: Vec<Ring>,
    pub opened: Vec<OpenedEvent>,
    /// The ids of the events whose stacks are rationed.
    rationed_ids: FxHashSet<u64>,
    /// Whether any CPU has had to pause those.
    pub has_left_out_stacks: bool,
}

/// Creates a ring of `bytes` on each CPU, which wakes its reader once it holds `wakes_at` bytes.
///
/// Each ring belongs to a dummy event on this thread, which outlives the recorded threads. Children do not inherit that
/// event, and so the kernel never swaps their events with this thread's.
fn rings_of(bytes: usize, wakes_at: usize, cpus: &[u32]) -> io::Result<Vec<Ring>> {
    let ring = |&cpu: &u32| {
        let owner =
            events::blank(Software::DUMMY).one_cpu(cpu as usize).wakeup_watermark(wakes_at).build()?;
        Ok(Ring { cpu, sampler: owner.sampled(bytes)?, lost: 0, allowance: StackAllowance::default() })
    };
    cpus.iter().map(ring).collect()
}

/// Has a CPU's rationed events and their stand-ins change places. The new ones are enabled first, so nothing is missed.
fn change_places(opened: &mut [OpenedEvent], cpu: u32, takes_stacks: bool) {
    let [coming, going] = if takes_stacks {
        [StackUse::Rationed, StackUse::StandIn]
    } else {
        [StackUse::StandIn, StackUse::Rationed]
    };
    for event in opened.iter_mut().filter(|event| event.cpu == cpu && event.stack_use == coming) {
        if event.counter.enable().is_err() {
            return;
        }
    }
    for event in opened.iter_mut().filter(|event| event.cpu == cpu && event.stack_use == going) {
        let _ = event.counter.disable();
    }
}

impl Rings {
    /// Creates rings as large as is allowed, up to `bytes` each. If `is_eager`, a ring wakes its reader at the first
    /// record, and otherwise when it is an eighth full.
    pub fn new(mut bytes: usize, is_eager: bool, cpus: &[u32]) -> Result<Rings> {
        loop {
            let wakes_at = if is_eager { 1 } else { bytes / 8 };
            match rings_of(bytes, wakes_at, cpus) {
                Ok(rings) => return Ok(Rings { rings, ..Rings::default() }),
                Err(_) if bytes > MIN_RING_BYTES => bytes /= 2,
                Err(error) => bail!(
                    "no memory can be locked for the kernel's buffers ({error}); raise `ulimit -l` or kernel.perf_event_mlock_kb"
                ),
            }
        }
    }

    /// Opens, on the thread `tid`, those of `events` that are for tasks. With no `tid`, opens all the others on the
    /// whole machine. The events are not enabled yet, but if `starts_at_exec`, a thread's exec enables them.
    pub fn open(
        &mut self,
        events: &[PerfEvent],
        tid: Option<u32>,
        starts_at_exec: bool,
        capabilities: Capabilities,
    ) -> Result<()> {
        let is_on_task = tid.is_some();
        for (index, event) in events.iter().enumerate().filter(|(_, event)| event.is_on_tasks == is_on_task) {
            for ring in &self.rings {
                let mut builder = event.builder.clone();
                builder.one_cpu(ring.cpu as usize);
                builder.read_format(if capabilities.counts_losses {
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
                    // The thread has exited.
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
                if let Some(condition) = event.condition {
                    // If the filter fails, there are only more events.
                    let _ = sys::filter(&counter, condition);
                }
                let stack_use = event.stack_use;
                if stack_use == StackUse::Rationed {
                    self.rationed_ids.insert(counter.id());
                }
                self.opened.push(OpenedEvent { event: index, cpu: ring.cpu, tid, stack_use, counter });
            }
        }
        Ok(())
    }

    /// Enables the events, except those of a command, which its exec enables.
    pub fn enable(&mut self, target: &Target) -> io::Result<()> {
        for opened in &mut self.opened {
            let is_machine_wide = opened.tid.is_none();
            if (*target != Target::Command || is_machine_wide) && opened.stack_use != StackUse::StandIn {
                opened.counter.enable()?;
            }
        }
        Ok(())
    }

    pub fn disable(&mut self) {
        // With no more stacks counted, no CPU pauses, and none that has paused can go on.
        self.rationed_ids.clear();
        for opened in &mut self.opened {
            let _ = opened.counter.disable();
        }
    }

    /// Waits until a ring or one of `others` is ready to be read, or for `timeout`. Returns which of `others` are.
    pub fn wait(&self, others: &[BorrowedFd], timeout: Duration) -> Vec<bool> {
        let descriptors =
            others.iter().copied().chain(self.rings.iter().map(|ring| sys::descriptor(&ring.sampler)));
        let mut watched: Vec<PollFd> =
            descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN)).collect();
        // A signal ends the wait early, which does no harm.
        let _ = rustix::event::poll(&mut watched, Timespec::try_from(timeout).ok().as_ref());
        watched[..others.len()].iter().map(|other| !other.revents().is_empty()).collect()
    }

    /// Moves the rings' records to `out`, and returns whether all rings were emptied. Only so much is taken from each,
    /// so that a ring that fills as fast as it is read cannot starve the others.
    pub fn drain(&mut self, out: &mut Vec<u8>) -> bool {
        const MAX_BYTES_PER_RING: usize = 16 << 20;
        /// In a LOST record, the count follows the header and the event's id.
        const LOST_COUNT_OFFSET: usize = records::HEADER_BYTES + 8;
        let mut are_empty = true;
        for ring in &mut self.rings {
            let end = out.len() + MAX_BYTES_PER_RING;
            let mut stack_count = 0;
            while out.len() < end
                && let Some(raw) = ring.sampler.next_record()
            {
                let start = out.len();
                out.extend(records::header(raw.ty(), raw.misc(), raw.len()));
                // A record that wraps around the ring's end comes in two parts.
                for part in raw.data() {
                    out.extend_from_slice(part);
                }
                if raw.ty() == record::LOST {
                    ring.lost += u64_at(out, start + LOST_COUNT_OFFSET).unwrap_or(0);
                }
                // Every sample starts with its event's id.
                let id = u64_at(out, start + records::HEADER_BYTES).unwrap_or(0);
                stack_count += u64::from(raw.ty() == record::SAMPLE && self.rationed_ids.contains(&id));
            }
            are_empty &= out.len() < end;
            if !self.rationed_ids.is_empty()
                && let Some(takes_stacks) = ring.allowance.spend(stack_count, machine::now())
            {
                change_places(&mut self.opened, ring.cpu, takes_stacks);
                self.has_left_out_stacks = true;
            }
        }
        are_empty
    }

    /// Adds a LOST record to `out` for the losses that a ring has not reported, and returns the total of all losses.
    /// The kernel reports a loss only with the next record that fits, which at the end of a recording never comes.
    pub fn add_unreported_losses(&mut self, time: u64, out: &mut Vec<u8>) -> u64 {
        for ring in &mut self.rings {
            let on_this_cpu = self.opened.iter_mut().filter(|opened| opened.cpu == ring.cpu);
            let total: u64 = on_this_cpu.filter_map(|opened| opened.counter.read_full().ok()?.lost()).sum();
            if total > ring.lost {
                out.extend(records::lost(total - ring.lost, time, ring.cpu.into()));
                ring.lost = total;
            }
        }
        self.rings.iter().map(|ring| ring.lost).sum()
    }
}
