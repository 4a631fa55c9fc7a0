//! The fourteen causes. Each file has one's rule and its advice, and this one the order in which rules are tried.

mod affinity;
mod compute;
mod dependency;
pub(super) mod disk;
mod interrupts;
pub(super) mod lock;
mod overload;
mod priority_inversion;
mod sleep;
mod slow_cpu;
mod starved;
mod throttled;
mod unknown;
mod wake_latency;

use runlane_model::activity::NameId;
use runlane_trace::event::{Span, ThreadIndex};

use super::LoadedTrace;
use super::waits::{Queueing, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Compute,
    SlowCpu,
    Interrupts,
    Lock,
    PriorityInversion,
    Dependency,
    Disk,
    Starved,
    Affinity,
    Overload,
    Throttled,
    WakeLatency,
    Sleep,
    Unknown,
}

/// What each cause says for itself.
pub struct Advice {
    /// In JSON.
    pub name: &'static str,
    pub remedy: &'static str,
    /// What would turn a likely case of it into one that is shown.
    pub to_be_sure: &'static str,
}

impl Cause {
    pub fn advice(self) -> &'static Advice {
        match self {
            Cause::Compute => &compute::ADVICE,
            Cause::SlowCpu => &slow_cpu::ADVICE,
            Cause::Interrupts => &interrupts::ADVICE,
            Cause::Lock => &lock::ADVICE,
            Cause::PriorityInversion => &priority_inversion::ADVICE,
            Cause::Dependency => &dependency::ADVICE,
            Cause::Disk => &disk::ADVICE,
            Cause::Starved => &starved::ADVICE,
            Cause::Affinity => &affinity::ADVICE,
            Cause::Overload => &overload::ADVICE,
            Cause::Throttled => &throttled::ADVICE,
            Cause::WakeLatency => &wake_latency::ADVICE,
            Cause::Sleep => &sleep::ADVICE,
            Cause::Unknown => &unknown::ADVICE,
        }
    }

    pub fn name(self) -> &'static str {
        self.advice().name
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Blame {
    Nobody,
    Thread(ThreadIndex),
    /// An interrupt's source, or a disk.
    Named(NameId),
}

impl Blame {
    pub fn thread(self) -> Option<ThreadIndex> {
        if let Blame::Thread(thread) = self { Some(thread) } else { None }
    }

    fn of(thread: Option<ThreadIndex>) -> Blame {
        thread.map_or(Blame::Nobody, Blame::Thread)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub cause: Cause,
    pub blame: Blame,
    /// Otherwise it is inferred.
    pub is_shown: bool,
}

impl Verdict {
    pub const UNKNOWN: Verdict = unknown::VERDICT;

    const fn shown(cause: Cause, blame: Blame) -> Verdict {
        Verdict { cause, blame, is_shown: true }
    }

    const fn likely(cause: Cause, blame: Blame) -> Verdict {
        Verdict { cause, blame, is_shown: false }
    }
}

/// Visits the parts of a run, in order.
pub(super) fn of_run(
    loaded: &LoadedTrace,
    cpu: Option<u32>,
    span: Span,
    visit: &mut dyn FnMut(Span, Verdict),
) {
    let mut from = span.from;
    let taken = cpu.into_iter().flat_map(|cpu| interrupts::within(loaded, cpu, span));
    for (stolen, verdict) in
        taken.map(|(stolen, verdict)| (stolen, Some(verdict))).chain([(Span::new(span.to, span.to), None)])
    {
        while from < stolen.from {
            let (slow, until) = slow_cpu::judge(loaded, cpu, from);
            let own = Span::new(from, until.min(stolen.from));
            visit(own, slow.unwrap_or(compute::VERDICT));
            from = own.to;
        }
        verdict.into_iter().for_each(|verdict| visit(stolen, verdict));
        from = stolen.to;
    }
}

pub(super) fn of_queueing(loaded: &LoadedTrace, queueing: &Queueing) -> Verdict {
    let rules = [throttled::judge, wake_latency::judge, starved::judge, affinity::judge, overload::judge];
    rules.iter().find_map(|rule| rule(loaded, queueing)).unwrap_or(Verdict::UNKNOWN)
}

pub(super) fn of_wait(loaded: &LoadedTrace, wait: &Wait) -> Verdict {
    let rules = [disk::judge, throttled::judge_wait, lock::judge, dependency::judge, sleep::judge];
    rules.iter().find_map(|rule| rule(loaded, wait)).unwrap_or(Verdict::UNKNOWN)
}

pub(super) use priority_inversion::judge as inversion;
