//! Counts a trace's threads without building the timeline, which would take a hundred times the memory. A trace with
//! too many threads can then be refused cheaply.

use runlane_trace::base::tid_table::TidTable;
use runlane_trace::event::{Event, ThreadState, Tid};

// The stages that the latest thread with a tid can be in. `LISTED` means that an event has named the thread, but it
// has not been seen to start or to switch.
const LISTED: u32 = 0;
const ALIVE: u32 = 1;
const DEAD: u32 = 2;

/// Counts thread lifetimes, of which a reused tid has several. It never counts more than the builder would make.
#[derive(Default)]
pub struct ThreadCensus {
    /// For each tid, the stage of its latest thread.
    stages: TidTable,
    lifetimes: usize,
}

impl ThreadCensus {
    pub fn lifetimes(&self) -> usize {
        self.lifetimes
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Switch(switch) => {
                let has_died = switch.outgoing_state == ThreadState::Dead;
                self.set_stage(switch.outgoing, &[DEAD], if has_died { DEAD } else { ALIVE });
                self.set_stage(switch.incoming, &[DEAD], ALIVE);
            }
            Event::ThreadStart(start) => self.set_stage(Some(start.tid), &[ALIVE, DEAD], ALIVE),
            Event::WakeUp(wake_up) => self.note_mention(wake_up.tid),
            Event::ThreadInfo(info) => self.note_mention(info.tid),
            Event::Sighting(sighting) => self.note_mention(sighting.tid),
            Event::TidSwap(swap) => self.stages.exchange(swap.leader.0, swap.caller.0),
            Event::CompactSwitch(_) | Event::ThreadExit(_) | Event::Process(_) | Event::Mark(_) => {}
            Event::Loss(_)
            | Event::Suspension(_)
            | Event::Module(_)
            | Event::StartAddress(_)
            | Event::Activity(_) => {}
        }
    }

    /// Counts a tid that an event only names, unless the tid is known already.
    fn note_mention(&mut self, tid: Tid) {
        if self.stages.get(tid.0).is_none() {
            let new_lifetime_after: &[u32] = &[];
            self.set_stage(Some(tid), new_lifetime_after, LISTED);
        }
    }

    /// Moves a tid to `stage`. That counts as a new lifetime if the tid was unknown, or was in one of the stages
    /// `new_lifetime_after`.
    fn set_stage(&mut self, tid: Option<Tid>, new_lifetime_after: &[u32], stage: u32) {
        // The idle thread, tid 0, is not counted.
        let Some(Tid(tid @ 1..)) = tid else { return };
        if self.stages.get(tid).is_none_or(|last| new_lifetime_after.contains(&last)) {
            self.lifetimes += 1;
        }
        self.stages.insert(tid, stage);
    }
}
