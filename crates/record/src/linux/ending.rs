//! When a recording ends.

use std::time::Instant;

use super::{Shared, Target, machine};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// What was recorded has exited, so its last event is the end.
    Exited,
    /// It goes on, and the recording lasts up to this moment.
    Stopped,
}

pub struct Ending {
    pub target: Target,
    pub deadline: Option<Instant>,
    pub takes_enter: bool,
    pub waits_for_children: bool,
    /// Since when all the processes that are known have been dead.
    pub all_dead_since: Option<u64>,
}

impl Ending {
    pub fn has_target_exited(&self, shared: &Shared) -> bool {
        match &self.target {
            Target::Command => shared.has_command_exited(),
            Target::Processes(pids) => !pids.iter().any(|&pid| machine::is_alive(pid)),
            Target::Machine => false,
        }
    }

    pub fn check(&mut self, shared: &Shared) -> Option<End> {
        if self.has_target_exited(shared) && (!self.waits_for_children || self.have_children_exited(shared)) {
            return Some(End::Exited);
        }
        let is_time_up = self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.target != Target::Command && shared.has_command_exited();
        (is_time_up || shared.is_stopped()).then_some(End::Stopped)
    }

    /// The list of processes lags behind, and its last member may have started another just before it died.
    fn have_children_exited(&mut self, shared: &Shared) -> bool {
        let (listed_at, pids) = shared.recorded_pids.lock().clone();
        if pids.into_iter().any(machine::is_alive) {
            self.all_dead_since = None;
            return false;
        }
        listed_at >= *self.all_dead_since.get_or_insert_with(machine::now)
    }
}
