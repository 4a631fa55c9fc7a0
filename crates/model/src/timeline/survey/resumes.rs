//! Runs after a sleep, with a wake-up and without. A CPU that is not recorded takes its wake-ups with it.

/// Even a complete trace has the odd thread that runs after a sleep with no wake-up, when a signal races with it.
const FEWEST_UNWOKEN: u64 = 3;
const SPARSEST_UNWOKEN: u64 = 10;

#[derive(Clone, Copy, Default)]
pub struct Resumes {
    pub woken: u64,
    pub unwoken: u64,
}

impl Resumes {
    pub fn since(self, earlier: Resumes) -> Resumes {
        Resumes { woken: self.woken - earlier.woken, unwoken: self.unwoken - earlier.unwoken }
    }

    pub fn lack_wake_ups(self) -> bool {
        self.unwoken >= FEWEST_UNWOKEN && self.unwoken * SPARSEST_UNWOKEN > self.woken + self.unwoken
    }
}
