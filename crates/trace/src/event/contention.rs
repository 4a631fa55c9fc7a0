//! What kept a ready thread from running.
//!
//! A *delay* is a span in which a thread could run, but had no CPU.

use serde::{Deserialize, Serialize};

use super::ThreadIndex;

/// A thread that ran while another thread was ready and waiting for the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rival {
    pub thread: ThreadIndex,
    /// How long the rival ran during the delay.
    pub nanos: u64,
    pub priority: Option<i16>,
}

/// What happened during a scheduling delay on the CPU that the delayed thread finally got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contention {
    pub cpu: u32,
    /// The length of the delay.
    pub nanos: u64,
    /// The nanoseconds of the delay in which the CPU was busy.
    pub busy: u64,
    /// The nanoseconds of the delay in which the CPU was idle.
    pub idle: u64,
    /// The threads that ran instead, the longest-running first.
    pub ran_instead: Vec<Rival>,
    /// Other CPUs that were idle for at least nine tenths of the delay.
    pub idle_cpus: Vec<u32>,
    pub migration: Option<Migration>,
}

/// The kernel stopped a running thread in order to move it to another CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Migration {
    pub from_cpu: u32,
    /// The kernel thread that did the moving. It is listed among the rivals too.
    pub by: ThreadIndex,
}

impl Contention {
    /// Whether the CPU was idle for most of the delay. The delay is then due to the CPU's waking from idle, or to the
    /// move to that CPU, and not to other threads.
    pub fn was_idle(&self) -> bool {
        self.idle.saturating_mul(2) > self.nanos
    }
}
