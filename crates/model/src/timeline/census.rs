//! Counting a trace's threads in a hundredth of the memory that their lanes would take.

use runlane_trace::base::tid_table::TidTable;
use runlane_trace::event::{Event, ThreadState, Tid};

/// How far the latest thread with a tid has come.
const LISTED: u32 = 0;
const ALIVE: u32 = 1;
const DEAD: u32 = 2;

/// It never counts more lifetimes than the builder would make.
#[derive(Default)]
pub struct Census {
    stages: TidTable,
    lifetimes: usize,
}

impl Census {
    pub fn lifetimes(&self) -> usize {
        self.lifetimes
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Switch(switch) => {
                let is_last = switch.outgoing_state == ThreadState::Dead;
                self.see(switch.outgoing, &[DEAD], if is_last { DEAD } else { ALIVE });
                self.see(switch.incoming, &[DEAD], ALIVE);
            }
            Event::ThreadStart(start) => self.see(Some(start.tid), &[ALIVE, DEAD], ALIVE),
            Event::WakeUp(wake_up) => self.list(wake_up.tid),
            Event::ThreadInfo(info) => self.list(info.tid),
            Event::Sighting(sighting) => self.list(sighting.tid),
            Event::TidSwap(swap) => self.stages.exchange(swap.leader.0, swap.caller.0),
            Event::CompactSwitch(_) | Event::ThreadExit(_) | Event::Process(_) | Event::Mark(_) => {}
            Event::Loss(_)
            | Event::Suspension(_)
            | Event::Module(_)
            | Event::StartAddress(_)
            | Event::Activity(_) => {}
        }
    }

    fn list(&mut self, tid: Tid) {
        if self.stages.get(tid.0).is_none() {
            self.see(Some(tid), &[], LISTED);
        }
    }

    /// After any of the stages in `is_new_after`, this is another thread with the same tid.
    fn see(&mut self, tid: Option<Tid>, is_new_after: &[u32], stage: u32) {
        let Some(Tid(tid @ 1..)) = tid else { return };
        self.lifetimes += usize::from(self.stages.get(tid).is_none_or(|last| is_new_after.contains(&last)));
        self.stages.insert(tid, stage);
    }
}
