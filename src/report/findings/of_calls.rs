//! The parts of a finding's summary that recorded calls and the kernel's counts supply: what was waited on, a
//! deadlock's cycle, and what the kernel did.
//!
//! The *loser* is the thread in which the time went.

use runlane_analysis::code::FunctionId;
use runlane_analysis::diagnosis::{Cause, FindingStack, ObjectKind, Role};
use runlane_analysis::graph::ThreadWait;
use runlane_trace::event::WaitTarget;

use super::sentences::Wording;
use super::thread_name;
use crate::report::calls::CallWords;
use crate::report::explain::listed;
use crate::report::text::printable;
use crate::report::units::{count, counted, duration};

/// A longer cycle is left to the list of threads.
const MAX_NAMED_MEMBERS: usize = 5;

impl<'a> Wording<'a> {
    pub(super) fn call_words(&self) -> Option<CallWords<'a>> {
        let id = self.finding.object?.call?;
        Some(CallWords { loaded: self.loaded, id, max_name_width: self.brevity.max_name_width })
    }

    /// What follows "waited", if the loser's call says it better than the cause does.
    pub(super) fn awaited(&self) -> Option<String> {
        let Wording { loaded, finding, .. } = *self;
        let words = self.call_words()?;
        let target = loaded.call(words.id).target;
        let is_told_by_the_call = match finding.cause {
            Cause::Disk => matches!(target, WaitTarget::File | WaitTarget::PageFault),
            Cause::Lock => {
                !finding.is_convoy && matches!(target, WaitTarget::FileLock | WaitTarget::KernelLock)
            }
            Cause::Network => matches!(target, WaitTarget::Server | WaitTarget::Peer | WaitTarget::Listener),
            Cause::Dependency => {
                finding.is_on(ObjectKind::Pipe)
                    || finding.is_on(ObjectKind::Child) && finding.culprit().is_none()
            }
            Cause::Sleep => {
                !matches!(target, WaitTarget::Timer | WaitTarget::Hidden) && !finding.is_on(ObjectKind::Timer)
            }
            Cause::Unknown => true,
            _ => false,
        };
        if !is_told_by_the_call {
            return None;
        }
        let holder = match finding.culprit() {
            Some(holder) => words.holder_clause(&thread_name(loaded, holder)) + &self.culprits_doing(),
            None => words.holder_process_clause(finding.worst.middle()),
        };
        Some(words.awaited_on_any(&finding.object_names, self.brevity.max_functions.max(2)) + &holder)
    }

    /// Whether `callee` is only the C library's way into a call that the sentence describes.
    pub(super) fn is_said_by_the_call(&self, stack: &FindingStack, callee: FunctionId) -> bool {
        let is_described =
            self.finding.kernel.is_some() || self.finding.object.is_some_and(|object| object.call.is_some());
        let is_innermost = || {
            self.loaded.code.is_some_and(|code| {
                let leaf =
                    code.functions_of(stack.code.stack).find(|&own| !code.functions[own].layer.is_kernel());
                leaf.is_some_and(|leaf| code.functions[leaf].module == code.functions[callee].module)
            })
        };
        (stack.role == Role::Loser || !self.finding.cycle.is_empty()) && is_described && is_innermost()
    }

    fn member(&self, wait: &ThreadWait) -> String {
        let Wording { loaded, finding, .. } = *self;
        let stack = finding.stacks.iter().find(|stack| stack.thread == wait.thread);
        let place = stack.map(|stack| self.place_of(stack)).unwrap_or_default();
        let Some(call) = wait.call else { return place };
        let words = CallWords { loaded, id: call.id, max_name_width: self.brevity.max_name_width };
        let awaited = match call.target {
            WaitTarget::Mutex => "for a lock held by".to_owned(),
            WaitTarget::Child => "for its child".to_owned(),
            WaitTarget::Join => "for the end of".to_owned(),
            _ => (words.awaited() + &words.holder_clause("")).trim_end().to_owned(),
        };
        format!("waits{place} {awaited}")
    }

    /// The whole summary of a deadlock that the trace shows.
    pub(super) fn deadlock(&self) -> String {
        let Wording { loaded, finding, .. } = *self;
        let cycle = &finding.cycle;
        let mut text = format!("A deadlock: {} ", thread_name(loaded, cycle[0].thread));
        for (index, wait) in cycle.iter().enumerate().take(MAX_NAMED_MEMBERS) {
            if index > 0 {
                text += ", which ";
            }
            let next = cycle[(index + 1) % cycle.len()].thread;
            let name = if next == wait.thread { "itself".to_owned() } else { thread_name(loaded, next) };
            text += &format!("{} {name}", self.member(wait));
        }
        if cycle.len() > MAX_NAMED_MEMBERS {
            text += &format!(", and so on through {} threads", count(cycle.len() as u64));
        }
        let length = duration(cycle.iter().map(|wait| wait.span.nanos()).min().unwrap_or(0));
        if finding.is_ongoing {
            format!("{text}. It had lasted {length} when the recording ended.")
        } else {
            format!("{text}. It lasted {length}, until something outside it ended it.")
        }
    }

    /// The predicate for time in the kernel whose cause is known. `amount` and `place` are empty or start with a space.
    pub(super) fn in_the_kernel(&self, amount: &str, place: &str) -> String {
        let finding = self.finding;
        let kernel = finding.kernel.clone().unwrap_or_default();
        let usage = kernel.usage.unwrap_or_default();
        let from = place.strip_prefix(" in ").map(|place| format!(", from {place}")).unwrap_or_default();
        let calls = listed(kernel.calls.iter().map(|name| printable(name)), usize::MAX, ", ", " and ");
        match finding.cause {
            Cause::Memory => {
                format!("ran in the kernel{amount} for {}{from}", about(usage.page_faults, "page fault"))
            }
            Cause::Spinning if calls.is_empty() => format!("spun{amount}{place}, checking in a loop"),
            Cause::Spinning => format!("spun{amount}{place}, calling {calls} in a loop"),
            _ => {
                let named = if calls.is_empty() { String::new() } else { format!(" ({calls})") };
                let mut counts = Vec::new();
                let transfers = usage.reads.saturating_add(usage.writes);
                for (calls, noun) in [(usage.reads, "read"), (usage.writes, "write")] {
                    if calls >= MIN_TOLD_CALLS && calls >= transfers / 10 {
                        counts.push(about(calls, noun));
                    }
                }
                let counts = if counts.is_empty() {
                    String::new()
                } else {
                    format!(
                        ": {}, of {} on average",
                        counts.join(" and "),
                        counted(usage.bytes / transfers, "byte")
                    )
                };
                format!("ran{amount} in system calls{named}{from}{counts}")
            }
        }
    }
}

/// Fewer reads or writes than this are any program's, and explain nothing.
const MIN_TOLD_CALLS: u64 = 100;

/// A count that was scaled to the finding's part of the running, to two digits: `about 4,800,000 reads`.
fn about(number: u64, noun: &str) -> String {
    let unit = 10_u64.pow(number.checked_ilog10().unwrap_or(0).saturating_sub(1));
    format!("about {}", counted(number.saturating_add(unit / 2) / unit * unit, noun))
}
