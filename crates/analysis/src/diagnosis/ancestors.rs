//! The processes above one in which time went, and where a script among them waited for it.

use runlane_trace::event::{ThreadIndex, Tid, Time, WaitTarget};
use runlane_trace::stacks::StackId;

use super::candidate::Candidate;
use super::groups::heaviest;
use super::hot_code::{HotSpot, own_functions};
use super::{FindingStack, Role, SubjectKind};
use crate::LoadedTrace;
use crate::code::Code;

/// Parents can form a cycle where pids are reused.
const MAX_GENERATIONS: usize = 64;
/// Bounds the search in a process of very many threads.
const MAX_THREADS_TRIED: usize = 256;

impl LoadedTrace<'_> {
    /// The main thread of the parent of the thread's process, then that of its parent, and so on.
    pub fn ancestors(&self, thread: ThreadIndex) -> impl Iterator<Item = ThreadIndex> {
        let parent = |&child: &ThreadIndex| {
            let pid = self.timeline.process_of(child)?.origin.parent?;
            self.activity.threads.at(Tid(pid.0), self.timeline.thread(child).started?)
        };
        std::iter::successors(parent(&thread), parent).take(MAX_GENERATIONS)
    }
}

/// The thread of an ancestor of `descendant` that waits for that line of processes at `time`, with its stack. Only a
/// runtime's frames count, since a shell's or make's own functions are not the user's.
fn waiting_script(
    loaded: &LoadedTrace,
    code: &Code,
    descendant: ThreadIndex,
    time: Time,
) -> Option<(ThreadIndex, StackId)> {
    let timeline = loaded.timeline;
    let mut line = vec![timeline.thread(descendant).process];
    for ancestor in loaded.ancestors(descendant) {
        let process = timeline.thread(ancestor).process?;
        let stack_if_waiting = |thread: ThreadIndex| {
            let wait = loaded.wait_at(thread, time)?;
            let is_for_the_line = matches!(wait.call?.target, WaitTarget::Child | WaitTarget::Pipe)
                && line.contains(&timeline.thread(wait.link?.thread).process);
            let stack = code.stack_to_name(timeline, &wait);
            let is_in_a_script = own_functions(code, stack).any(|own| code.functions[own].is_from_runtime);
            (is_for_the_line && is_in_a_script).then_some((thread, stack))
        };
        let mut threads = loaded.threads_of(process).iter().copied().take(MAX_THREADS_TRIED);
        if let Some(found) = threads.find_map(stack_if_waiting) {
            return Some(found);
        }
        line.push(Some(process));
    }
    None
}

impl Candidate {
    /// Where the user's script stood while a command that it had started took the time.
    pub(super) fn ancestors_stack(&self, loaded: &LoadedTrace, code: &Code) -> Option<FindingStack> {
        if self.finding.subject_kind != SubjectKind::Command || !code.functions.has_runtime_frames {
            return None;
        }
        let waits = self.longest_shares().into_iter().filter_map(|share| {
            Some((waiting_script(loaded, code, share.step.loser(), share.step.span.middle())?, share.nanos))
        });
        let ((thread, stack), _) = heaviest(waits)?;
        let code = HotSpot::of(code, &[(stack, 1)])?;
        Some(FindingStack { role: Role::Ancestor, thread, is_running: false, is_idle: false, code })
    }
}
