//! A *subject* is time that somebody was waiting for. It consists of *members*, each a span of one thread, and has a
//! *baseline* that says which of its time is to be expected.
//!
//! Each source of subjects is a file, and a line of [`SOURCES`]. `family` compares members of one kind.

mod command;
mod convoys;
mod family;
mod goroutines;
mod named;
mod running;
mod slices;
mod work_items;

use runlane_model::activity::NameId;
use runlane_model::timeline::Timeline;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{RECORDER_THREAD, Span, ThreadIndex};

pub use command::recorded_command;
pub use named::{named_slices, named_threads};
pub use work_items::WorkItem;

use super::account::scaled;
use super::path::ChainPart;
use crate::LoadedTrace;
use crate::policy::POLICY;

/// Looks for subjects among some threads, which are sorted, within a span.
type Source = fn(&LoadedTrace, &[ThreadIndex], Span) -> Vec<Subject>;

pub const SOURCES: &[Source] =
    &[slices::subjects, work_items::subjects, convoys::subjects, goroutines::subjects, running::subjects];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubjectKind {
    /// The recorded command, or a build that did most of the running.
    Command,
    /// A thread that the user named.
    Thread,
    Slices,
    /// What a pool's threads did between their waits for work.
    WorkItems,
    /// Long stops of threads that have no regular work to compare them with.
    Stalls,
    /// Such stops that had not ended when the recording did.
    Hang,
    /// Threads that ran for long.
    Running,
}

impl SubjectKind {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            SubjectKind::Command => "command",
            SubjectKind::Thread => "thread",
            SubjectKind::Slices => "slices",
            SubjectKind::WorkItems => "work_items",
            SubjectKind::Stalls => "stalls",
            SubjectKind::Hang => "hang",
            SubjectKind::Running => "running",
        }
    }
}

/// How the time of a member is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Following {
    /// By its thread's path.
    Path,
    /// By the chain of jobs that led up to its end.
    Jobs,
    /// By the wake-ups that led up to its end, as for an asynchronous slice, whose thread only recorded that end.
    WakeUps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub thread: ThreadIndex,
    pub span: Span,
    pub following: Following,
}

impl Member {
    pub fn new(thread: ThreadIndex, span: Span) -> Member {
        Member { thread, span, following: Following::Path }
    }

    /// The threads that the member's time is followed from, each for a part of it, in order.
    pub fn parts(self, loaded: &LoadedTrace) -> Vec<ChainPart> {
        match self.following {
            Following::Path => vec![ChainPart { thread: self.thread, span: self.span, is_inferred: false }],
            Following::Jobs => loaded.chain(self.thread, self.span, POLICY.brief_wait),
            Following::WakeUps => named::parts_of_asynchronous(loaded, self),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Members {
    /// Every member that is long enough to be noticed, and all the shorter ones or a fair sample of them.
    pub list: Vec<Member>,
    pub count: u64,
    /// The time of all of them, listed or not.
    pub nanos: u64,
}

impl Members {
    pub fn of(list: Vec<Member>) -> Members {
        Members {
            count: list.len() as u64,
            nanos: list.iter().map(|member| member.span.nanos()).capped_sum(),
            list,
        }
    }

    /// The time that each listed member stands for: its own, and a share of the members that are not listed.
    pub fn weights(&self) -> Vec<u64> {
        let lengths = || self.list.iter().map(|member| member.span.nanos());
        let is_short = |&length: &u64| length < POLICY.noticeable;
        let listed_short: u64 = lengths().filter(is_short).capped_sum();
        let all_short = self.nanos.saturating_sub(lengths().filter(|length| !is_short(length)).capped_sum());
        lengths()
            .map(|length| if is_short(&length) { scaled(length, all_short, listed_short) } else { length })
            .collect()
    }
}

#[derive(Clone, Debug)]
pub enum Baseline {
    /// None of the time is expected, so its largest parts are the answer.
    Zero,
    /// Work is expected, and only the time in which nothing ran for the subject is lost.
    Work,
    /// The subject's ordinary members say what is expected of these slow ones.
    Typical {
        slow: Members,
        median: u64,
        /// Four members in five are near the median, so they are one kind of work.
        is_steady: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Subject {
    pub kind: SubjectKind,
    /// The name of the slices, if the members are slices.
    pub slice_name: Option<NameId>,
    /// With a typical baseline, only the ordinary members.
    pub members: Members,
    pub baseline: Baseline,
    /// The sorted threads whose running is the subject's own, beside its members' threads.
    pub own_threads: Vec<ThreadIndex>,
    /// Whether the user named the subject, or recorded it as a command.
    pub is_asked_for: bool,
    /// The longest wait of its threads that could not be told as idle or blocked, and so is in no member.
    pub longest_unsure_wait: Option<Member>,
}

impl Subject {
    pub fn new(kind: SubjectKind, members: Members, baseline: Baseline) -> Subject {
        Subject {
            kind,
            slice_name: None,
            members,
            baseline,
            own_threads: Vec::new(),
            is_asked_for: false,
            longest_unsure_wait: None,
        }
    }

    pub fn slow(&self) -> Option<&Members> {
        if let Baseline::Typical { slow, .. } = &self.baseline { Some(slow) } else { None }
    }

    pub fn count(&self) -> u64 {
        self.members.count + self.slow().map_or(0, |slow| slow.count)
    }

    pub fn nanos(&self) -> u64 {
        self.members.nanos.saturating_add(self.slow().map_or(0, |slow| slow.nanos))
    }

    /// The longest listed member.
    pub fn longest(&self) -> Option<Member> {
        let listed = self.slow().into_iter().flat_map(|slow| &slow.list).chain(&self.members.list);
        listed.min_by_key(|member| std::cmp::Reverse(member.span.nanos())).copied()
    }
}

/// Whether the thread is one of runlane's own. Its work is the cost of recording, which is found only where it holds
/// up another thread.
pub fn is_our_recorder(timeline: &Timeline, thread: ThreadIndex) -> bool {
    timeline.thread(thread).name.as_deref() == Some(RECORDER_THREAD)
}

/// Whether the thread is one of Linux's own. Its delays matter only where they hold up a program, and are found there.
fn is_kernel_thread(timeline: &Timeline, thread: ThreadIndex) -> bool {
    /// The process that starts all kernel threads.
    const KTHREADD: u32 = 2;
    const PREFIXES: [&str; 8] =
        ["kworker/", "ksoftirqd/", "migration/", "jbd2/", "rcu_", "rcuo", "kcompactd", "khugepaged"];
    let process = timeline.process_of(thread);
    // A kernel thread is a process of its own, so a program's thread is none, whatever its name.
    if process.is_some() && !timeline.is_main_thread(thread) {
        return false;
    }
    let name = timeline.thread(thread).name.as_deref().unwrap_or_default();
    match process.map(|process| &process.origin) {
        Some(origin) if origin.parent.is_some() => origin.parent.is_some_and(|parent| parent.0 == KTHREADD),
        Some(origin) if origin.command_line.as_deref().is_some_and(|line| line != name) => false,
        _ => PREFIXES.iter().any(|prefix| name.starts_with(prefix)),
    }
}
