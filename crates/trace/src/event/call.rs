//! What a thread was blocked in, and what it used of the kernel while it ran.
//!
//! The numbers here are stored in recordings and in *cuts*: time ranges that were exported as traces of their own.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::{Pid, Span, Tid, Time};

/// What a blocked call waits on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum WaitTarget {
    /// The call is known, but it does not tell.
    #[default]
    Unknown = 0,
    /// The recorder was not allowed to read the call. The name is that of a kernel function, or is empty.
    Hidden = 1,
    File = 2,
    Pipe = 3,
    /// A connection that the process made itself, to a server.
    Server = 4,
    /// Any other connection, such as one that the process accepted.
    Peer = 5,
    /// A socket that listens for connections or datagrams.
    Listener = 6,
    /// Several different things at once, or the descriptors by which an event loop wakes itself.
    Events = 7,
    Child = 8,
    /// The end of another thread.
    Join = 9,
    FileLock = 10,
    /// A mutex or a read-write lock of the C library, whose owner was confirmed.
    Mutex = 11,
    /// Any other futex, which may be a lock or a condition.
    Futex = 12,
    KernelLock = 13,
    Timer = 14,
    Terminal = 15,
    Signal = 16,
    PageFault = 17,
    /// A signal or a debugger has stopped the thread.
    Stopped = 18,
    /// Python's GIL.
    InterpreterLock = 19,
    /// A lock that a runtime describes, such as a Java monitor. The object says which, in words.
    RuntimeLock = 20,
    /// The end of a garbage collection. It has an object only if the heap is nearly full.
    Collector = 21,
    /// One of a runtime's own threads, such as a compiler's, waits for work.
    Background = 22,
    /// One of Go's threads has no goroutine to run.
    Scheduler = 23,
}

impl WaitTarget {
    /// Every target, indexed by its stored number. Those numbers never change.
    const ALL: [WaitTarget; 24] = [
        WaitTarget::Unknown,
        WaitTarget::Hidden,
        WaitTarget::File,
        WaitTarget::Pipe,
        WaitTarget::Server,
        WaitTarget::Peer,
        WaitTarget::Listener,
        WaitTarget::Events,
        WaitTarget::Child,
        WaitTarget::Join,
        WaitTarget::FileLock,
        WaitTarget::Mutex,
        WaitTarget::Futex,
        WaitTarget::KernelLock,
        WaitTarget::Timer,
        WaitTarget::Terminal,
        WaitTarget::Signal,
        WaitTarget::PageFault,
        WaitTarget::Stopped,
        WaitTarget::InterpreterLock,
        WaitTarget::RuntimeLock,
        WaitTarget::Collector,
        WaitTarget::Background,
        WaitTarget::Scheduler,
    ];

    /// A number that a later release added is `Unknown`.
    pub fn from_number(number: u64) -> WaitTarget {
        WaitTarget::ALL.get(number as usize).copied().unwrap_or_default()
    }

    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            WaitTarget::Unknown => "unknown",
            WaitTarget::Hidden => "hidden",
            WaitTarget::File => "file",
            WaitTarget::Pipe => "pipe",
            WaitTarget::Server => "server",
            WaitTarget::Peer => "peer",
            WaitTarget::Listener => "listener",
            WaitTarget::Events => "events",
            WaitTarget::Child => "child",
            WaitTarget::Join => "join",
            WaitTarget::FileLock => "file_lock",
            WaitTarget::Mutex => "mutex",
            WaitTarget::Futex => "futex",
            WaitTarget::KernelLock => "kernel_lock",
            WaitTarget::Timer => "timer",
            WaitTarget::Terminal => "terminal",
            WaitTarget::Signal => "signal",
            WaitTarget::PageFault => "page_fault",
            WaitTarget::Stopped => "stopped",
            WaitTarget::InterpreterLock => "gil",
            WaitTarget::RuntimeLock => "runtime_lock",
            WaitTarget::Collector => "collector",
            WaitTarget::Background => "background",
            WaitTarget::Scheduler => "scheduler",
        }
    }

    /// Whether it is a lock that the threads of one process take.
    pub fn is_mutex(self) -> bool {
        matches!(self, WaitTarget::Mutex | WaitTarget::InterpreterLock | WaitTarget::RuntimeLock)
    }
}

/// When a call gives up waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timeout {
    #[default]
    Never,
    /// This many nanoseconds after the call began.
    After(u64),
    At(Time),
    /// The call may have a timeout.
    Unknown,
}

/// Why a TCP connection makes no progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TcpTrouble {
    /// A packet was lost, and is sent again after a timeout.
    Retransmit = 1,
    /// The server's queue of connections to accept is full, so it drops new ones.
    FullListenQueue = 2,
    /// The peer has not read what it was sent, and takes no more.
    ZeroWindow = 3,
}

/// The facts of a blocking call that are no text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallFacts {
    pub target: WaitTarget,
    /// The thread waits to write or to connect, and not to read.
    pub is_write: bool,
    /// The wait was over at the recorder's next look. It then also stands for the short waits near it, which no look
    /// caught.
    pub is_brief: bool,
    /// Other processes than the holder could end the wait too.
    pub has_other_holders: bool,
    pub tcp_trouble: Option<TcpTrouble>,
    pub timeout: Timeout,
    /// The process that has the lock, or that is at the other end.
    pub holder_pid: Option<Pid>,
    /// The holder's thread, if that is certain.
    pub holder_tid: Option<Tid>,
}

// The bits of `CallNumbers::flags`. Two of them say which kind of timeout the call has.
const IS_WRITE: u64 = 1;
const IS_BRIEF: u64 = 2;
const HAS_OTHER_HOLDERS: u64 = 4;
const TIMEOUT_AFTER: u64 = 8;
const TIMEOUT_AT: u64 = 16;
const TIMEOUT_UNKNOWN: u64 = TIMEOUT_AFTER | TIMEOUT_AT;
/// The two bits from this one on hold the number of a `TcpTrouble`, or 0.
const TCP_TROUBLE_SHIFT: u32 = 5;

/// [`CallFacts`] as they are stored. An id of 0 means none.
#[derive(Clone, Copy, Debug)]
pub struct CallNumbers {
    pub target: u64,
    pub flags: u64,
    pub timeout: u64,
    pub holder_pid: u32,
    pub holder_tid: u32,
}

impl From<CallFacts> for CallNumbers {
    fn from(facts: CallFacts) -> CallNumbers {
        let (mut flags, timeout) = match facts.timeout {
            Timeout::Never => (0, 0),
            Timeout::After(nanos) => (TIMEOUT_AFTER, nanos),
            Timeout::At(time) => (TIMEOUT_AT, time.nanos()),
            Timeout::Unknown => (TIMEOUT_UNKNOWN, 0),
        };
        for (is_set, flag) in [
            (facts.is_write, IS_WRITE),
            (facts.is_brief, IS_BRIEF),
            (facts.has_other_holders, HAS_OTHER_HOLDERS),
        ] {
            if is_set {
                flags |= flag;
            }
        }
        flags |= facts.tcp_trouble.map_or(0, |trouble| trouble as u64) << TCP_TROUBLE_SHIFT;
        CallNumbers {
            target: facts.target as u64,
            flags,
            timeout,
            holder_pid: facts.holder_pid.map_or(0, |pid| pid.0),
            holder_tid: facts.holder_tid.map_or(0, |tid| tid.0),
        }
    }
}

impl From<CallNumbers> for CallFacts {
    fn from(CallNumbers { target, flags, timeout, holder_pid, holder_tid }: CallNumbers) -> CallFacts {
        CallFacts {
            target: WaitTarget::from_number(target),
            is_write: flags & IS_WRITE != 0,
            is_brief: flags & IS_BRIEF != 0,
            has_other_holders: flags & HAS_OTHER_HOLDERS != 0,
            tcp_trouble: match flags >> TCP_TROUBLE_SHIFT & 0b11 {
                0 => None,
                1 => Some(TcpTrouble::Retransmit),
                2 => Some(TcpTrouble::FullListenQueue),
                _ => Some(TcpTrouble::ZeroWindow),
            },
            timeout: match flags & TIMEOUT_UNKNOWN {
                0 => Timeout::Never,
                TIMEOUT_AFTER => Timeout::After(timeout),
                TIMEOUT_AT => Timeout::At(Time::from_nanos(timeout)),
                _ => Timeout::Unknown,
            },
            holder_pid: (holder_pid != 0).then_some(Pid(holder_pid)),
            holder_tid: (holder_tid != 0).then_some(Tid(holder_tid)),
        }
    }
}

/// A thread is in a call that may block it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockingCall {
    /// The whole call, where a trace has both its ends. It is one instant if runlane's recorder saw the thread in it.
    pub span: Span,
    pub tid: Tid,
    /// The system call, such as `fdatasync`.
    pub name: String,
    /// A path, an address or the like. It may be empty.
    pub object: String,
    /// What the holder is called, since it may not be in the trace. It may be empty.
    pub holder_name: String,
    pub facts: CallFacts,
}

/// How much a thread used, by the kernel's own counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageCounts {
    pub user_nanos: u64,
    pub kernel_nanos: u64,
    /// Calls of `read` and its kin.
    pub reads: u64,
    /// Calls of `write` and its kin.
    pub writes: u64,
    /// The bytes that those calls moved.
    pub bytes: u64,
    pub page_faults: u64,
}

impl UsageCounts {
    /// The counts in the order in which they are stored.
    pub fn to_array(self) -> [u64; 6] {
        [self.user_nanos, self.kernel_nanos, self.reads, self.writes, self.bytes, self.page_faults]
    }

    pub fn from_array(
        [user_nanos, kernel_nanos, reads, writes, bytes, page_faults]: [u64; 6],
    ) -> UsageCounts {
        UsageCounts { user_nanos, kernel_nanos, reads, writes, bytes, page_faults }
    }

    fn combined(self, other: UsageCounts, combine: fn(u64, u64) -> u64) -> UsageCounts {
        let own = self.to_array();
        let others = other.to_array();
        UsageCounts::from_array(std::array::from_fn(|index| combine(own[index], others[index])))
    }

    pub fn since(self, earlier: UsageCounts) -> UsageCounts {
        self.combined(earlier, u64::saturating_sub)
    }

    pub fn scaled(self, factor: f64) -> UsageCounts {
        UsageCounts::from_array(self.to_array().map(|count| (count as f64 * factor) as u64))
    }

    pub fn cpu_nanos(self) -> u64 {
        self.user_nanos.saturating_add(self.kernel_nanos)
    }
}

impl AddAssign for UsageCounts {
    fn add_assign(&mut self, other: UsageCounts) {
        *self = self.combined(other, u64::saturating_add);
    }
}

/// What a thread used within a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadUsage {
    pub span: Span,
    pub tid: Tid,
    pub counts: UsageCounts,
}
