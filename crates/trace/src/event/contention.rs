//! What kept a ready thread from running.

use serde::{Deserialize, Serialize};

use super::ThreadIndex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rival {
    pub thread: ThreadIndex,
    pub nanos: u64,
    pub priority: Option<i16>,
}

/// What the CPU that a ready thread finally got did until then.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contention {
    pub cpu: u32,
    /// The length of the delay.
    pub nanos: u64,
    pub busy: u64,
    pub idle: u64,
    /// Longest first.
    pub ran_instead: Vec<Rival>,
    /// Other CPUs that were idle for at least nine tenths of the interval.
    pub idle_cpus: Vec<u32>,
    pub migration: Option<Migration>,
}

/// The kernel stopped a running thread in order to move it to another CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Migration {
    pub from_cpu: u32,
    /// It is among the rivals too.
    pub by: ThreadIndex,
}

impl Contention {
    /// The CPU's own wake-up from idle, or the move to it, took longer than other threads did.
    pub fn was_idle(&self) -> bool {
        self.idle.saturating_mul(2) > self.nanos
    }
}
