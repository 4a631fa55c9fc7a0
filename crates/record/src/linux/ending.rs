//! Decides when a recording ends.
//!
//! The *target* is what is recorded: a command, some running processes, or the whole machine.

use std::os::fd::OwnedFd;
use std::time::Instant;

use super::{SharedState, Target, machine};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EndReason {
    /// The target has exited, so its last event is the end.
    Exited,
    /// The target goes on, and the recording lasts up to this moment.
    Stopped,
}

pub struct EndConditions {
    pub target: Target,
    pub deadline: Option<Instant>,
    /// Whether the Enter key ends the recording.
    pub takes_enter: bool,
    /// Whether the recording goes on until the target's last descendant has exited.
    pub waits_for_children: bool,
    /// Since when all the known recorded processes have been dead, on the events' clock.
    pub all_dead_since: Option<u64>,
    /// A descriptor that becomes readable when the command exits, so that the recording need not wait to notice.
    pub command_exit: Option<OwnedFd>,
}

impl EndConditions {
    pub fn has_target_exited(&self, shared: &SharedState) -> bool {
        match &self.target {
            Target::Command => shared.has_command_exited(),
            Target::Processes(pids) => !pids.iter().any(|&pid| machine::is_alive(pid)),
            Target::Machine => false,
        }
    }

    /// Why the recording should end now, or `None` if it should go on.
    pub fn check(&mut self, shared: &SharedState) -> Option<EndReason> {
        if self.has_target_exited(shared) && (!self.waits_for_children || self.have_children_exited(shared)) {
            return Some(EndReason::Exited);
        }
        let is_past_deadline = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        // With another target, the command only sets the length of the recording.
        let is_time_up = is_past_deadline || (self.target != Target::Command && shared.has_command_exited());
        (is_time_up || shared.is_stopped()).then_some(EndReason::Stopped)
    }

    /// The list of recorded processes lags behind, and its last member may have started another process just before it
    /// died. So this waits for a list from after the moment at which all were found dead.
    fn have_children_exited(&mut self, shared: &SharedState) -> bool {
        let (listed_at, pids) = shared.recorded_pids.lock().clone();
        if pids.into_iter().any(machine::is_alive) {
            self.all_dead_since = None;
            return false;
        }
        let all_dead_since = *self.all_dead_since.get_or_insert_with(machine::now);
        listed_at >= all_dead_since
    }
}
