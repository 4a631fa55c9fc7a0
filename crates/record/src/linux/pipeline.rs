//! From the rings to the file or the window. One thread only empties the rings, so that slow work loses no events.

use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, Sender, SyncSender};
use std::time::{Duration, Instant};

use runlane_trace::format::perf::record::{self, RawRecord};
use rustc_hash::FxHashMap;

use super::attach::FirstStates;
use super::census::Census;
use super::ending::{End, Ending};
use super::escapes::Escapes;
use super::events::{Layout, Role};
use super::order::Order;
use super::rings::Rings;
use super::sieve::Sieve;
use super::unwinding::Unwinding;
use super::watcher::LateMarkers;
use super::{Shared, machine, records};

/// The rings are read this often even if they are nearly empty.
const ROUND: Duration = Duration::from_millis(100);
/// A record is stamped before it is published, and ours come by another thread.
const LATEST_RECORD_NANOS: u64 = 50_000_000;
/// With more than this, the wait for late ones would only fill memory.
const LARGE_ROUND_BYTES: usize = 1 << 19;
const LATEST_UNDER_LOAD_NANOS: u64 = 5_000_000;
/// The file says this often that recording goes on, so that a quiet time is in it even if the recorder is killed.
const HEARTBEAT_NANOS: u64 = 500_000_000;

pub struct Round {
    pub bytes: Vec<u8>,
    /// No earlier record is still to come.
    pub horizon: u64,
}

/// Until the recording ends. If the receiver falls behind, the rings fill, and the kernel counts what is lost.
/// Returns that count.
pub fn drain(
    rings: &mut Rings,
    ending: &mut Ending,
    shared: &Shared,
    rounds: &SyncSender<Round>,
    spare: &Receiver<Vec<u8>>,
) -> u64 {
    let stdin = io::stdin();
    let mut are_empty = true;
    let mut horizon = 0;
    loop {
        let patience = ending
            .deadline
            .map_or(ROUND, |deadline| ROUND.min(deadline.saturating_duration_since(Instant::now())));
        if are_empty && rings.wait(ending.takes_enter.then(|| stdin.as_fd()), patience) {
            let _ = stdin.lock().skip_until(b'\n');
            shared.stop();
        }
        let end = ending.check(shared);
        let began = machine::now();
        if end.is_some() {
            rings.disable();
        }
        let mut bytes = spare.try_recv().unwrap_or_default();
        bytes.clear();
        are_empty = rings.drain(&mut bytes);
        if let Some(end) = end {
            let lost = rings.add_untold_losses(machine::now(), &mut bytes);
            if end == End::Stopped {
                bytes.extend(records::heartbeat(began));
            }
            let _ = rounds.send(Round { bytes, horizon });
            return lost;
        }
        if are_empty {
            let is_loaded = bytes.len() > LARGE_ROUND_BYTES;
            horizon =
                horizon.max(began - if is_loaded { LATEST_UNDER_LOAD_NANOS } else { LATEST_RECORD_NANOS });
        }
        // The receiver has gone only if it could write no more.
        if rounds.send(Round { bytes, horizon }).is_err() {
            shared.stop();
        }
    }
}

/// Turns the kernel's records into the file's.
pub struct Processor<'a> {
    /// By the event's id.
    layouts: &'a FxHashMap<u64, Layout>,
    sieve: Sieve,
    first_states: FirstStates,
    unwinding: Unwinding<'a>,
    census: Census,
    escapes: Escapes,
    late_markers: LateMarkers,
}

impl<'a> Processor<'a> {
    pub fn new(
        layouts: &'a FxHashMap<u64, Layout>,
        sieve: Sieve,
        first_states: FirstStates,
        unwinding: Unwinding<'a>,
    ) -> Processor<'a> {
        Processor {
            layouts,
            sieve,
            first_states,
            unwinding,
            census: Census::default(),
            escapes: Escapes::default(),
            late_markers: LateMarkers::default(),
        }
    }

    /// Takes records in time order, and adds each that belongs in the file to `out`.
    pub fn pass(&mut self, raw: &RawRecord, out: &mut Vec<u8>) {
        let layout = self.layouts.get(&records::event_of(raw)).copied().unwrap_or_default();
        let is_cpu_sample = raw.kind == record::SAMPLE && layout.role == Role::CpuSample;
        if !self.sieve.admit(raw, &layout, &self.census) || !self.first_states.admit(raw, is_cpu_sample, out)
        {
            return;
        }
        let start = out.len();
        match raw.kind {
            record::SAMPLE if layout.has_copy => self.unwinding.rewrite(raw, &layout, &self.census, out),
            record::SAMPLE | record::SWITCH | record::SWITCH_CPU_WIDE => out.extend(raw.bytes),
            _ => {
                self.census.apply(raw);
                self.unwinding.follow(raw, &self.census);
                out.extend(raw.bytes);
            }
        }
        if self.escapes.is_false_exit(raw) {
            records::set_misc(&mut out[start..], record::MISC_ESCAPED);
        }
        if let Some(time) = self.late_markers.better_time(raw) {
            records::set_time(&mut out[start..], time);
        }
    }

    /// Gives `keep` each run of finished records, with the time that it reaches to. Once that has failed, the
    /// recording is stopped, and the rest is still read to know which processes go on.
    pub fn run(
        mut self,
        rounds: Receiver<Round>,
        spare: &Sender<Vec<u8>>,
        shared: &Shared,
        mut keep: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut order = Order::default();
        let mut out = Vec::new();
        let mut kept = Ok(());
        let mut last_heartbeat = machine::now();
        let last = std::iter::once_with(|| Round { bytes: Vec::new(), horizon: u64::MAX });
        for Round { bytes, horizon } in rounds.into_iter().chain(last) {
            order.add(bytes);
            order.add(std::mem::take(&mut shared.own_records.lock()));
            out.clear();
            order.release(horizon, |raw| self.pass(raw, &mut out));
            let pids: Vec<u32> = self.census.pids().collect();
            if (last_heartbeat + HEARTBEAT_NANOS..u64::MAX).contains(&horizon) && !pids.is_empty() {
                out.extend(records::heartbeat(horizon));
                last_heartbeat = horizon;
            }
            if !out.is_empty() {
                out.extend(record::encode(record::FINISHED_ROUND, &[]));
            }
            let reach = horizon.min(machine::now());
            *shared.recorded_pids.lock() = (reach, pids);
            shared.escaped.lock().append(&mut self.escapes.programs);
            kept = kept.and_then(|()| keep(reach, &out));
            if kept.is_err() {
                shared.stop();
            }
            for bytes in order.spare.drain(..).filter(|bytes| bytes.capacity() > LARGE_ROUND_BYTES) {
                let _ = spare.send(bytes);
            }
        }
        kept
    }
}
