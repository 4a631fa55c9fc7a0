//! A *subject* is time that somebody was waiting for. It consists of *members*, each a span of one thread, and has a
//! *baseline* that says which of its time is to be expected.
//!
//! Each source of subjects is a file, and a line of [`SOURCES`]. `family` compares members of one kind.

mod command;
mod convoys;
mod family;
mod frames;
mod freezes;
mod goroutines;
mod named;
mod pauses;
mod running;
mod slices;
mod starts;
mod work_items;

use runlane_model::activity::NameId;
use runlane_model::timeline::Timeline;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{RECORDER_THREAD, Span, ThreadIndex};
use runlane_trace::stacks::base_name;
use serde::{Deserialize, Serialize};

pub use command::recorded_command;
pub use named::{named_slices, named_threads};
pub use work_items::WorkItem;

use super::account::scaled;
use super::path::ChainPart;
use crate::LoadedTrace;
use crate::labels::{Cause, Label, Object};
use crate::policy::POLICY;

/// Looks for subjects among some threads, which are sorted, within a span.
type Source = fn(&LoadedTrace, &[ThreadIndex], Span) -> Vec<Subject>;

pub const SOURCES: &[Source] = &[
    starts::subjects,
    frames::subjects,
    freezes::ui_delays,
    freezes::not_responding,
    pauses::subjects,
    slices::subjects,
    work_items::subjects,
    convoys::subjects,
    goroutines::subjects,
    running::subjects,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    Frames,
    /// An app's start.
    Start,
    /// Times in which a Windows thread did not look at its messages or take its input.
    UiDelays,
    /// A runtime's pauses for its garbage collector.
    Pauses,
}

/// What a program's user saw, for a subject that the platform itself marks out. Lengths are in nanoseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Occasion {
    Frames {
        app: Option<String>,
        count: u64,
        missed_count: u64,
        /// These two are of the longest missed frame.
        deadline: u64,
        longest: u64,
        /// The stage of Chrome's pipeline in which the missed frames spent most time, and that time.
        longest_stage: Option<(NameId, u64)>,
    },
    Start {
        package: String,
        /// `cold`, `warm` or `hot`.
        warmth: Option<String>,
        count: u64,
        longest: u64,
    },
    UiDelays {
        count: u64,
        longest: u64,
    },
    NotResponding,
    Pauses {
        count: u64,
        longest: u64,
    },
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
            SubjectKind::Frames => "frames",
            SubjectKind::Start => "start",
            SubjectKind::UiDelays => "ui_delays",
            SubjectKind::Pauses => "pauses",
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
    /// From the UI thread to the render thread, as the frame with this index went.
    Frame(u32),
    /// Not at all, since all of a pause is the collector's.
    Pause,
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
            Following::Path => vec![ChainPart::new(self.thread, self.span)],
            Following::Jobs => loaded.chain(self.thread, self.span, POLICY.brief_wait),
            Following::WakeUps => named::parts_of_asynchronous(loaded, self),
            Following::Frame(index) => {
                frames::parts(loaded, self, &loaded.activity.frames.list[index as usize])
            }
            Following::Pause => {
                let label =
                    Label { cause: Cause::Gc, object: Object::of_overhead(Cause::Gc), is_shown: true };
                vec![ChainPart { label: Some(label), ..ChainPart::new(self.thread, self.span) }]
            }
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

    pub fn longest_nanos(&self) -> u64 {
        self.list.iter().map(|member| member.span.nanos()).max().unwrap_or(0)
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
    /// Each member is a frame, and is expected to take no longer than its deadline.
    Deadline,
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
    pub occasion: Option<Occasion>,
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
            occasion: None,
            members,
            baseline,
            own_threads: Vec::new(),
            is_asked_for: false,
            longest_unsure_wait: None,
        }
    }

    /// Whether the subject is time in which a user was looking at the screen and waiting.
    pub fn is_on_screen(&self) -> bool {
        self.occasion.is_some() && self.kind != SubjectKind::Pauses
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

    /// The ordinary members and the slow ones together.
    pub fn all_members(&self) -> Members {
        let mut list = self.members.list.clone();
        list.extend(self.slow().into_iter().flat_map(|slow| &slow.list));
        list.sort_by_key(|member| (member.span.from, member.thread));
        Members { list, count: self.count(), nanos: self.nanos() }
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

/// Whether the thread belongs to Android's or Windows' own tools for recording, whose work is a cost of that too.
pub fn is_profiler(timeline: &Timeline, thread: ThreadIndex) -> bool {
    const PROGRAMS: [&str; 12] = [
        "traced",
        "traced_probes",
        "traced_perf",
        "heapprofd",
        "perfetto",
        "simpleperf",
        "atrace",
        "perfview.exe",
        "perfview64.exe",
        "wpr.exe",
        "wprui.exe",
        "xperf.exe",
    ];
    let process = timeline.process_of(thread).and_then(|process| process.name.as_deref());
    let program = base_name(process.or(timeline.thread(thread).name.as_deref()).unwrap_or_default());
    PROGRAMS.iter().any(|own| own.eq_ignore_ascii_case(program))
}

/// Whether the thread is one of Linux's own. Its delays matter only where they hold up a program, and are found there.
pub fn is_kernel_thread(timeline: &Timeline, thread: ThreadIndex) -> bool {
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
