//! What a *lane*, the history of one thread or CPU, is made of: intervals of a thread's life, and CPU slices.
//!
//! Some of the encodings here are stored in *cuts*: time ranges of a trace that were exported as traces of their own.

use serde::{Deserialize, Serialize};

use super::{Span, Time, WaitReason};

/// Identifies one lifetime of a thread. Unlike a tid, an index is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadIndex(pub u32);

impl ThreadIndex {
    /// The index as a `usize`.
    pub fn at(self) -> usize {
        self.0 as usize
    }
}

/// An interval of a lane in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval<S = State> {
    pub span: Span,
    pub state: S,
}

/// The time for which a CPU has one occupant.
pub type CpuSlice = Interval<Occupant>;

/// What a thread is doing during an interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Running {
        cpu: Option<u32>,
        priority: Option<i16>,
        /// Whether the thread's previous run was on another CPU.
        migrated: bool,
    },
    Ready {
        cause: ReadyCause,
        /// Whether the thread was seen to run next. Until it is, a later wake-up could disprove the interval.
        settled: bool,
    },
    Waiting(WaitReason),
    Unknown,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Running { .. } => "running",
            State::Ready { .. } => "ready",
            State::Waiting(_) => "waiting",
            State::Unknown => "unknown",
        }
    }

    pub fn is_running(self) -> bool {
        matches!(self, State::Running { .. })
    }

    /// The wake-up that began a ready interval.
    pub fn wake(self) -> Option<Wake> {
        match self {
            State::Ready { cause: ReadyCause::Woken(wake), .. } => Some(wake),
            _ => None,
        }
    }
}

/// Why a thread became ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReadyCause {
    Preempted,
    Woken(Wake),
}

impl ReadyCause {
    pub fn name(self) -> &'static str {
        match self {
            ReadyCause::Preempted => "preempted",
            ReadyCause::Woken(_) => "woken",
        }
    }
}

/// When a thread was woken, and by whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wake {
    /// This is earlier than the start of the ready interval if the thread had not left its CPU yet.
    pub time: Time,
    pub waker: Waker,
}

/// Who woke a thread. The variants with a `u32` give the CPU on which that happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Waker {
    Unknown,
    Thread(ThreadIndex),
    /// This thread was running, but the trace has no interrupt flags, so the waker may have been an interrupt.
    During(ThreadIndex),
    Interrupt(u32),
    SoftInterrupt(u32),
    /// A Windows deferred procedure call.
    Dpc(u32),
    /// The CPU was idle, so the waker was no thread.
    Idle(u32),
}

impl Waker {
    pub fn thread(self) -> Option<ThreadIndex> {
        match self {
            Waker::Thread(thread) | Waker::During(thread) => Some(thread),
            _ => None,
        }
    }

    /// The CPU of a waker that is no thread.
    pub fn cpu(self) -> Option<u32> {
        match self {
            Waker::Interrupt(cpu) | Waker::SoftInterrupt(cpu) | Waker::Dpc(cpu) | Waker::Idle(cpu) => {
                Some(cpu)
            }
            Waker::Unknown | Waker::Thread(_) | Waker::During(_) => None,
        }
    }

    /// The same kind of waker, with its thread replaced.
    pub fn with_thread(self, replace: impl FnOnce(ThreadIndex) -> ThreadIndex) -> Waker {
        match self {
            Waker::Thread(thread) => Waker::Thread(replace(thread)),
            Waker::During(thread) => Waker::During(replace(thread)),
            other => other,
        }
    }

    /// Encodes the waker as a tag below 14, and a thread's index or a CPU. Cuts store both, so the tags never change.
    pub fn to_parts(self) -> (u8, u32) {
        match self {
            Waker::Unknown => (0, 0),
            Waker::Thread(thread) => (1, thread.0),
            Waker::During(thread) => (2, thread.0),
            Waker::Interrupt(cpu) => (3, cpu),
            Waker::SoftInterrupt(cpu) => (4, cpu),
            Waker::Dpc(cpu) => (5, cpu),
            Waker::Idle(cpu) => (6, cpu),
        }
    }

    pub fn from_parts(tag: u8, number: u32) -> Waker {
        match tag {
            1 => Waker::Thread(ThreadIndex(number)),
            2 => Waker::During(ThreadIndex(number)),
            3 => Waker::Interrupt(number),
            4 => Waker::SoftInterrupt(number),
            5 => Waker::Dpc(number),
            6 => Waker::Idle(number),
            _ => Waker::Unknown,
        }
    }
}

/// What a CPU is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupant {
    Unknown,
    Idle,
    /// Busy, with a thread that the trace does not name.
    Unnamed,
    Thread(ThreadIndex),
}

impl Occupant {
    /// Encodes the occupant as one number. Cuts store these codes, so they never change.
    pub fn code(self) -> u64 {
        match self {
            Occupant::Unknown => 0,
            Occupant::Idle => 1,
            Occupant::Unnamed => 2,
            Occupant::Thread(thread) => 3 + u64::from(thread.0),
        }
    }

    pub fn from_code(code: u64) -> Occupant {
        match code {
            0 => Occupant::Unknown,
            1 => Occupant::Idle,
            2 => Occupant::Unnamed,
            _ => Occupant::Thread(ThreadIndex((code - 3) as u32)),
        }
    }

    pub fn is_busy(self) -> bool {
        matches!(self, Occupant::Unnamed | Occupant::Thread(_))
    }
}
