//! Counts the runs that follow a sleep, with a wake-up and without. A wake-up is recorded on the waker's CPU, so many
//! runs without one suggest that a CPU was not recorded.

/// Even a complete trace has the odd run with no wake-up, when a signal races with a sleep. So it takes at least this
/// many to matter.
const MIN_UNWOKEN: u64 = 3;
/// Runs with no wake-up must also be more than a tenth of all runs after a sleep.
const UNWOKEN_SHARE_DIVISOR: u64 = 10;

/// The numbers of runs after a sleep that did and did not follow a wake-up.
#[derive(Clone, Copy, Default)]
pub struct Resumes {
    pub woken: u64,
    pub unwoken: u64,
}

impl Resumes {
    pub fn since(self, earlier: Resumes) -> Resumes {
        Resumes { woken: self.woken - earlier.woken, unwoken: self.unwoken - earlier.unwoken }
    }

    /// Whether enough runs had no wake-up to conclude that wake-ups are missing.
    pub fn lack_wake_ups(self) -> bool {
        self.unwoken >= MIN_UNWOKEN && self.unwoken * UNWOKEN_SHARE_DIVISOR > self.woken + self.unwoken
    }
}
