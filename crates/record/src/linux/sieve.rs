//! Decides which of the kernel's records belong in a recording of some tasks.
//!
//! Wake-ups and disk requests happen in whichever task is running, so they are taken from the whole machine, and
//! those of other processes are dropped here. So are the duplicates from a thread that has two copies of an event.
//!
//! A thread that was born during attaching has two *copies* of an event if it inherited one and had another opened on
//! it. The *census* is the list of the recorded processes and threads that exist at the current record.

use runlane_trace::base::bytes::{u32_at, u64_at};
use runlane_trace::format::perf::record::{self, RawRecord};
use rustc_hash::{FxHashMap, FxHashSet};

use super::census::{Census, task_and_parent};
use super::events::{DiskStage, EventRole, SampleLayout};
use super::records;

/// The offset, in every tracepoint's payload, of the running thread's tid as the host numbers it.
const HOST_TID_OFFSET: usize = 4;
/// The tid in the records of a dying thread that has already given up its id.
const DYING: u32 = u32::MAX;

/// For one thread, the id of the copy of each event whose records are kept, by the event's index and its CPU.
type ChosenCopies = FxHashMap<(usize, u32), u64>;

#[derive(Default)]
pub struct Sieve {
    own_pid: u32,
    /// Set in a pid namespace, where payloads have the host's tids and everything else has the namespace's.
    host_tids: Option<HostTids>,
    /// The device and first sector of each request that a recorded thread has submitted and that has not ended.
    open_requests: FxHashSet<(u32, u64)>,
    /// The chosen copies, by tid. Set only if a thread may have two copies of an event.
    chosen_copies: Option<FxHashMap<u32, ChosenCopies>>,
}

/// The tids that the host gives the recorded threads.
#[derive(Default)]
struct HostTids {
    recorded: FxHashSet<u32>,
    /// The host's tid for each tid in the namespace.
    by_inner_tid: FxHashMap<u32, u32>,
}

impl Sieve {
    pub fn new(is_in_pid_namespace: bool, may_report_twice: bool) -> Sieve {
        Sieve {
            own_pid: std::process::id(),
            host_tids: is_in_pid_namespace.then(HostTids::default),
            open_requests: FxHashSet::default(),
            chosen_copies: may_report_twice.then(FxHashMap::default),
        }
    }

    /// Returns whether to keep `raw`. Takes records in time order, before `census` does. `layout` is that of the
    /// record's event.
    pub fn admit(&mut self, raw: &RawRecord, layout: &SampleLayout, census: &Census) -> bool {
        // The command inherits its events from one of our threads. Enabling them again after a pause enables them there.
        let is_our_own = layout.on_task.is_some()
            && raw.kind == record::SAMPLE
            && records::task_of(raw).pid == self.own_pid;
        if is_our_own || self.is_second_copy(raw, layout) {
            return false;
        }
        if raw.kind == record::EXIT
            && let Some(tids) = &mut self.host_tids
            && let Some((task, _parent)) = task_and_parent(raw)
        {
            let host_tid = tids.by_inner_tid.remove(&task.tid);
            if let Some(host_tid) = host_tid {
                tids.recorded.remove(&host_tid);
            }
        }
        match layout.payload(raw) {
            Some(payload) => self.admit_tracepoint(records::task_of(raw).tid, payload, layout.role, census),
            None => true,
        }
    }

    /// Returns whether to keep a tracepoint that fired in the thread `running`.
    fn admit_tracepoint(&mut self, running: u32, payload: &[u8], role: EventRole, census: &Census) -> bool {
        let is_by_recorded_thread = census.has_thread(running);
        if is_by_recorded_thread
            && let Some(tids) = &mut self.host_tids
            && let Some(host) = u32_at(payload, HOST_TID_OFFSET)
        {
            tids.by_inner_tid.insert(running, host);
            tids.recorded.insert(host);
        }
        match role {
            EventRole::CpuSample | EventRole::Other => true,
            EventRole::WakeUp { woken_offset, is_first } => {
                let Some(woken) = u32_at(payload, woken_offset) else { return false };
                match &mut self.host_tids {
                    None => census.has_thread(woken),
                    // A thread that a recorded thread starts is recorded too, and has had no event of its own yet.
                    Some(tids) if is_first && is_by_recorded_thread => {
                        tids.recorded.insert(woken);
                        true
                    }
                    Some(tids) => tids.recorded.contains(&woken),
                }
            }
            EventRole::DiskRequest { device_offset, sector_offset, stage } => {
                let Some(device) = u32_at(payload, device_offset) else { return false };
                let Some(sector) = u64_at(payload, sector_offset) else { return false };
                // The kernel completes a flush at the highest sector, having issued it at 0.
                let request = (device, if sector == u64::MAX { 0 } else { sector });
                if is_by_recorded_thread && stage != DiskStage::Completion {
                    self.open_requests.insert(request);
                }
                match stage {
                    // A submission only tells whose the request is, so the file does not need its record.
                    DiskStage::Submission => false,
                    DiskStage::Issue => self.open_requests.contains(&request),
                    DiskStage::Completion => self.open_requests.remove(&request),
                }
            }
        }
    }

    /// Whether `raw` is a duplicate. Of a thread's copies of an event, the first that writes a record is chosen.
    fn is_second_copy(&mut self, raw: &RawRecord, layout: &SampleLayout) -> bool {
        let Some(chosen) = &mut self.chosen_copies else { return false };
        let Some(event_and_cpu) = layout.on_task else { return false };
        let tid = records::task_of(raw).tid;
        if tid == DYING || raw.kind == record::LOST {
            return false;
        }
        let id = records::event_of(raw);
        let chosen_id = *chosen.entry(tid).or_default().entry(event_and_cpu).or_insert(id);
        if id != chosen_id {
            return true;
        }
        // The child's tid may have belonged to an earlier thread, which had other copies.
        if raw.kind == record::FORK
            && let Some((child, _)) = task_and_parent(raw)
        {
            chosen.remove(&child.tid);
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linux::records::Task;

    fn census_of(tid: u32) -> Census {
        let mut census = Census::default();
        census.apply(&RawRecord::parse(&records::listed_name(Task::main_of(tid), b"own")).unwrap());
        census
    }

    fn payload(host_tid: u32, field: u32, sector: u64) -> Vec<u8> {
        [&[0; 4][..], &host_tid.to_le_bytes(), &field.to_le_bytes(), &sector.to_le_bytes()].concat()
    }

    #[test]
    fn in_a_pid_namespace_wake_ups_go_by_the_hosts_tids() {
        let mut sieve = Sieve::new(true, false);
        let census = census_of(7);
        let waking = EventRole::WakeUp { woken_offset: 8, is_first: false };
        assert!(sieve.admit_tracepoint(7, &payload(5007, 0, 0), EventRole::Other, &census));
        assert!(sieve.admit_tracepoint(0, &payload(0, 5007, 0), waking, &census));
        assert!(!sieve.admit_tracepoint(0, &payload(0, 7, 0), waking, &census));
        let first = EventRole::WakeUp { woken_offset: 8, is_first: true };
        assert!(sieve.admit_tracepoint(7, &payload(5007, 5008, 0), first, &census));
        assert!(!sieve.admit_tracepoint(0, &payload(99, 100, 0), first, &census));
    }

    #[test]
    fn only_the_recorded_threads_disk_requests_are_kept() {
        let mut sieve = Sieve::new(false, false);
        let census = census_of(7);
        let mut admit = |running: u32, sector: u64, stage: DiskStage| {
            let role = EventRole::DiskRequest { device_offset: 8, sector_offset: 12, stage };
            sieve.admit_tracepoint(running, &payload(running, 1, sector), role, &census)
        };
        use DiskStage::{Completion, Issue, Submission};
        assert_eq!([admit(7, 100, Issue), admit(9, 200, Issue)], [true, false]);
        assert_eq!(
            [admit(7, 200, Completion), admit(9, 100, Completion), admit(9, 100, Completion)],
            [false, true, false]
        );
        // A kernel worker issues this one for the recorded thread.
        assert_eq!(
            [admit(7, 300, Submission), admit(9, 300, Issue), admit(0, 300, Completion)],
            [false, true, true]
        );
    }
}
