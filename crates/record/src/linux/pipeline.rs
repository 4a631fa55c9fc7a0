//! Carries records from the rings to the file or the window, on two threads. [`drain`] only empties the rings, so that
//! slow work loses no events, and hands each *round* of records to the [`Processor`].
//!
//! A *ring* is the buffer that the kernel writes one CPU's records to. A *round* is one reading of all rings. The
//! *window* is the last seconds of records, which a flight recorder keeps in memory instead of writing a file.
//!
//! The *sieve* drops duplicates and the records of other processes. The *census* lists the recorded processes. A task
//! *escapes* when the kernel stops recording it at an exec. A *heartbeat* is a record that says only that recording was
//! under way.

use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, Sender, SyncSender};
use std::time::{Duration, Instant};

use runlane_trace::format::perf::record::{self, RawRecord};
use rustc_hash::FxHashMap;

use super::attach::FirstStates;
use super::census::Census;
use super::ending::{EndConditions, EndReason};
use super::escapes::Escapes;
use super::events::SampleLayout;
use super::order::Sorter;
use super::own_events;
use super::rings::Rings;
use super::sieve::Sieve;
use super::stack_rate::{Overlaps, STACKS_PER_SECOND};
use super::unwinding::Unwinding;
use super::watcher::LateMarkers;
use super::{SharedState, machine, prober, records};

/// The rings are read this often even if they are nearly empty.
const ROUND_INTERVAL: Duration = Duration::from_millis(100);
/// The same while unwinding reads a process's memory, which is gone once that process has ended.
const PROMPT_ROUND_INTERVAL: Duration = Duration::from_millis(25);
/// How late a record may arrive. The kernel stamps a record before publishing it, and our own come by another thread.
const MAX_LATENESS_NANOS: u64 = 50_000_000;
/// A round larger than this means heavy load. The wait for late records is then shortened, since a long wait would only
/// fill memory.
const LARGE_ROUND_BYTES: usize = 1 << 19;
const MAX_LATENESS_UNDER_LOAD_NANOS: u64 = 5_000_000;
/// How long the end of a recording waits for the prober's last look at every thread.
const LAST_LOOK_TIMEOUT: Duration = Duration::from_millis(500);
/// How often the file notes that recording goes on, so that a quiet time is in it even if the recorder is killed.
const HEARTBEAT_NANOS: u64 = 500_000_000;

/// The records from one reading of all rings.
pub struct Round {
    pub bytes: Vec<u8>,
    /// No record earlier than this time is still to come.
    pub horizon: u64,
}

/// Empties the rings into `rounds` until the recording ends, reusing the buffers from `spare`. If the receiver falls
/// behind, the rings fill, and the kernel counts the records that are lost. Returns that count.
pub fn drain(
    rings: &mut Rings,
    ending: &mut EndConditions,
    shared: &SharedState,
    rounds: &SyncSender<Round>,
    spare: &Receiver<Vec<u8>>,
) -> u64 {
    let stdin = io::stdin();
    let mut are_rings_empty = true;
    let mut horizon = 0;
    loop {
        let is_prompt = shared.runtimes.needs_prompt_unwinding();
        let interval = if is_prompt { PROMPT_ROUND_INTERVAL } else { ROUND_INTERVAL };
        let timeout = ending
            .deadline
            .map_or(interval, |deadline| interval.min(deadline.saturating_duration_since(Instant::now())));
        if are_rings_empty {
            let enter_key = if ending.takes_enter { Some(stdin.as_fd()) } else { None };
            let watched: Vec<_> =
                enter_key.into_iter().chain(ending.command_exit.as_ref().map(AsFd::as_fd)).collect();
            let are_ready = rings.wait(&watched, timeout);
            if ending.takes_enter && are_ready[0] {
                let _ = stdin.lock().skip_until(b'\n');
                shared.stop();
            }
            // The descriptor stays readable from now on, and the recording may go on.
            ending.command_exit.take_if(|_| are_ready.last() == Some(&true));
        }
        let end = ending.check(shared);
        if end.is_some() {
            shared.is_ending.set();
            shared.is_probed.wait(LAST_LOOK_TIMEOUT);
        }
        let began = machine::now();
        if end.is_some() {
            rings.disable();
        }
        let mut bytes = spare.try_recv().unwrap_or_default();
        bytes.clear();
        are_rings_empty = rings.drain(&mut bytes);
        if let Some(end) = end {
            let lost = rings.add_unreported_losses(machine::now(), &mut bytes);
            if rings.has_left_out_stacks {
                let note = format!(
                    "Switches came so fast that only about {STACKS_PER_SECOND} a second on each CPU have stacks. All their times are exact."
                );
                bytes.extend(own_events::note(records::Task::main_of(0), began, &note));
            }
            if end == EndReason::Stopped {
                bytes.extend(own_events::heartbeat(began));
            }
            let _ = rounds.send(Round { bytes, horizon });
            return lost;
        }
        if are_rings_empty {
            // The horizon advances only once all rings are empty, since until then they may hold older records.
            let is_loaded = bytes.len() > LARGE_ROUND_BYTES;
            let lateness =
                if is_loaded || is_prompt { MAX_LATENESS_UNDER_LOAD_NANOS } else { MAX_LATENESS_NANOS };
            let probed_until =
                shared.probed_until.load(SeqCst).max(began.saturating_sub(prober::MAX_LAG_NANOS));
            horizon = horizon.max(probed_until.min(began - lateness));
        }
        // The receiver is gone only if it could not go on writing.
        if rounds.send(Round { bytes, horizon }).is_err() {
            shared.stop();
        }
    }
}

/// Turns the kernel's records into the file's.
pub struct Processor<'a> {
    /// The layout of each event's samples, by the event's id.
    layouts: &'a FxHashMap<u64, SampleLayout>,
    overlaps: Overlaps,
    sieve: Sieve,
    first_states: FirstStates,
    unwinding: Unwinding<'a>,
    census: Census,
    /// `None` without perf's events, when no task can escape.
    escapes: Option<Escapes>,
    late_markers: LateMarkers,
}

impl<'a> Processor<'a> {
    pub fn new(
        layouts: &'a FxHashMap<u64, SampleLayout>,
        sieve: Sieve,
        first_states: FirstStates,
        unwinding: Unwinding<'a>,
        has_perf: bool,
    ) -> Processor<'a> {
        Processor {
            layouts,
            overlaps: Overlaps::default(),
            sieve,
            first_states,
            unwinding,
            census: Census::default(),
            escapes: has_perf.then(Escapes::default),
            late_markers: LateMarkers::default(),
        }
    }

    /// Takes records in time order. Adds `raw` to `out`, rewritten as needed, if it belongs in the file.
    pub fn process(&mut self, raw: &RawRecord, out: &mut Vec<u8>) {
        let layout = self.layouts.get(&records::event_of(raw)).copied().unwrap_or_default();
        if self.overlaps.is_repeat(raw, &layout)
            || !self.sieve.admit(raw, &layout, &self.census)
            || !self.first_states.admit(raw, &layout, out)
        {
            return;
        }
        let start = out.len();
        let has_own_chain =
            [own_events::WAIT, own_events::SAMPLE, own_events::GOROUTINES].iter().any(|own| own.wrote(raw));
        let is_from_prober = has_own_chain
            || [own_events::USAGE, own_events::THREAD_NAME, own_events::CGROUP]
                .iter()
                .any(|own| own.wrote(raw));
        match raw.kind {
            // The prober also finds tasks that the kernel does not record.
            _ if is_from_prober && !self.census.has_thread(records::task_of(raw).tid) => {}
            _ if has_own_chain => _ = self.unwinding.rewrite_own(raw, out),
            record::SAMPLE if layout.has_stack_copy => {
                self.unwinding.rewrite(raw, &layout, &self.census, out)
            }
            record::SAMPLE => {
                if !is_from_prober {
                    self.unwinding.note_bare_sample(raw);
                }
                out.extend(raw.bytes);
            }
            record::SWITCH | record::SWITCH_CPU_WIDE => out.extend(raw.bytes),
            _ => {
                self.census.apply(raw);
                self.unwinding.follow(raw, &self.census);
                out.extend(raw.bytes);
            }
        }
        if self.escapes.as_mut().is_some_and(|escapes| escapes.is_false_exit(raw)) {
            records::set_misc(&mut out[start..], record::MISC_ESCAPED);
        }
        if let Some(time) = self.late_markers.better_time(raw) {
            records::set_time(&mut out[start..], time);
        }
    }

    /// Processes all rounds, and gives `keep` each batch of finished records with the time up to which they are
    /// complete. Once `keep` has failed, the recording is stopped. Later rounds are still read, to know which processes
    /// go on.
    pub fn run(
        mut self,
        rounds: Receiver<Round>,
        spare: &Sender<Vec<u8>>,
        shared: &SharedState,
        mut keep: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut sorter = Sorter::default();
        let mut out = Vec::new();
        let mut outcome = Ok(());
        let mut last_heartbeat = machine::now();
        // A last, empty round releases all that is still waiting.
        let last = std::iter::once_with(|| Round { bytes: Vec::new(), horizon: u64::MAX });
        for Round { bytes, horizon } in rounds.into_iter().chain(last) {
            sorter.add_from_rings(bytes);
            sorter.add_own(std::mem::take(&mut shared.own_records.lock()));
            out.clear();
            sorter.release(horizon, |raw| {
                if let Some(line) = own_events::command_line_in(raw) {
                    shared.leftovers.lock().note_command_line(records::task_of(raw).pid, line);
                }
                self.process(raw, &mut out);
            });
            let pids: Vec<u32> = self.census.pids().collect();
            let is_heartbeat_due = horizon != u64::MAX && horizon >= last_heartbeat + HEARTBEAT_NANOS;
            if is_heartbeat_due && !pids.is_empty() {
                out.extend(own_events::heartbeat(horizon));
                last_heartbeat = horizon;
            }
            if !out.is_empty() {
                out.extend(record::encode(record::FINISHED_ROUND, &[]));
            }
            let complete_until = horizon.min(machine::now());
            *shared.recorded_pids.lock() = (complete_until, pids);
            if let Some(escapes) = &mut self.escapes {
                shared.escaped.lock().append(&mut escapes.programs);
            }
            if outcome.is_ok() {
                outcome = keep(complete_until, &out);
            }
            if outcome.is_err() {
                shared.stop();
            }
            for bytes in sorter.spare.drain(..).filter(|bytes| bytes.capacity() > LARGE_ROUND_BYTES) {
                let _ = spare.send(bytes);
            }
        }
        outcome
    }
}
