//! The thresholds that decide what is a finding. docs/explain.md lists the same for users.

const MILLISECOND: u64 = 1_000_000;

/// Times are in nanoseconds. A *member* is one of a family: a slice among those of its name, or a work item of a pool.
pub struct Policy {
    /// A single loss that is shorter than this is within a frame and the jitter of a shared machine.
    pub noticeable: u64,
    /// The least total for a finding that nobody asked about. It is twice `noticeable`, so one hiccup is not enough.
    pub min_cost: u64,
    /// A member is slow at this many times the median. Ordinary work varies by less.
    pub slow_factor: u64,
    /// With fewer members than this, there is no telling what is typical.
    pub min_compared: u64,
    /// A *major* part is at least one in this many of the whole. Lesser parts are noise, and are not summed.
    pub major_divisor: u64,
    /// A *minor* finding weighs less than one in this many of the first, and would only distract from it.
    pub minor_divisor: u64,
    /// Running is what a program is for, so it takes this much to be news if nobody is known to wait for it.
    pub long_running: u64,
    /// A thread with fewer waits than this has no loop that could be told from them.
    pub min_loop_waits: u64,
    /// A wait that is shorter than this goes mostly to the hand-over itself, and matters only by its number.
    pub brief_wait: u64,
    /// From this many on, short-lived processes are a cause of their own.
    pub many_processes: u64,
}

pub const POLICY: Policy = Policy {
    noticeable: 25 * MILLISECOND,
    min_cost: 50 * MILLISECOND,
    slow_factor: 3,
    min_compared: 5,
    major_divisor: 5,
    minor_divisor: 20,
    long_running: 1000 * MILLISECOND,
    min_loop_waits: 8,
    brief_wait: MILLISECOND,
    many_processes: 100,
};

impl Policy {
    pub fn is_major(&self, part: u64, whole: u64) -> bool {
        part >= whole / self.major_divisor && part > 0
    }
}
