//! The sentences on what surrounded a finding's time, and the remedies that follow from that.
//!
//! The *loser* is the thread in which the time went.

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{
    Cause, Circumstance, Finding, FindingStack, ObjectKind, Role, SubjectKind,
};
use runlane_trace::event::ThreadIndex;
use runlane_trace::format::linux::CallShape;

use super::sentences::{Brevity, Wording, thread_name};
use crate::report::explain;
use crate::report::units::{count, counted};

/// Whether the time was an event loop's wait for its next timer.
pub(super) fn is_for_a_loops_timer(loaded: &LoadedTrace, finding: &Finding) -> bool {
    let call = finding.object.and_then(|object| object.call);
    finding.cause == Cause::Sleep
        && finding.is_on(ObjectKind::Timer)
        && call.is_some_and(|call| loaded.call_shape(call) == CallShape::Epoll)
}

impl Wording<'_> {
    /// A sentence after a space, or nothing.
    pub(super) fn circumstance(&self) -> String {
        let Wording { loaded, finding, brevity } = *self;
        match &finding.circumstance {
            Some(Circumstance::Turns { working_count, queued_count, queue }) => {
                let stack = FindingStack {
                    role: Role::Victim,
                    thread: finding.loser,
                    is_running: false,
                    is_idle: false,
                    code: queue.clone(),
                };
                let briefer = Wording { brevity: Brevity { max_functions: 1, ..brevity }, ..*self };
                format!(
                    " Only about {} worked at a time, while {} waited their turn{}.",
                    counted(*working_count as u64, "thread"),
                    count(*queued_count as u64),
                    briefer.place_of(&stack)
                )
            }
            Some(Circumstance::ChildExitedThen(child)) => {
                format!(" Its child {} did not exit until then.", thread_name(loaded, *child))
            }
            Some(Circumstance::DelayedAcks) => {
                " Nearly every wait took just over 40 ms, as one does when Nagle's algorithm meets a delayed ACK."
                    .to_owned()
            }
            None => String::new(),
        }
    }

    /// A sentence, after a space, on the programs between the recorded command and the loser, or nothing.
    pub(super) fn lineage(&self) -> String {
        let Wording { loaded, finding, brevity } = *self;
        let timeline = loaded.timeline;
        if finding.subject_kind != SubjectKind::Command
            || finding.thread != finding.loser
            || self.names_the_pool()
        {
            return String::new();
        }
        // The last of them is the command itself, which the user knows.
        let mut ancestors: Vec<ThreadIndex> = loaded.ancestors(finding.loser).collect();
        ancestors
            .retain(|&ancestor| timeline.has_lane(ancestor) && timeline.thread(ancestor).exited.is_some());
        ancestors.pop();
        let mut names: Vec<String> =
            ancestors.iter().map(|&ancestor| explain::short_name(timeline, ancestor)).collect();
        names.dedup();
        names.truncate(brevity.max_functions);
        if names.is_empty() { String::new() } else { format!(" It ran under {}.", names.join(" ← ")) }
    }

    /// A sentence, after a space, on where the user's script waited for the loser's process, or nothing.
    pub(super) fn waiting_ancestor(&self) -> String {
        let Some(stack) = self.stack(Role::Ancestor) else { return String::new() };
        format!(" {} waited for that{}.", thread_name(self.loaded, stack.thread), self.place_of(stack))
    }
}

pub(super) fn remedy(loaded: &LoadedTrace, finding: &Finding) -> Option<&'static str> {
    Some(match finding.circumstance {
        Some(Circumstance::Turns { .. }) => {
            "Let more in at once, as with a larger connection pool or semaphore, or make each turn shorter."
        }
        Some(Circumstance::ChildExitedThen(_)) => {
            "If it was waiting for that child, find out why the child took so long to exit. Otherwise sleep less."
        }
        Some(Circumstance::DelayedAcks) => {
            "Unless the server really needs that long, send each message in one write, or set TCP_NODELAY at both ends."
        }
        None if is_for_a_loops_timer(loaded, finding) => {
            "Shorten that timer, or cancel it if nothing needs it any more."
        }
        None => return None,
    })
}
