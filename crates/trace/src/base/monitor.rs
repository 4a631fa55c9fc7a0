//! Progress and cancellation, shared between long work and whoever waits for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::error::{ErrorKind, Fallible};

/// A handle to the progress and the stop flag of one piece of work. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<MonitorState>);

#[derive(Debug, Default)]
struct MonitorState {
    stage: Mutex<&'static str>,
    done: AtomicU64,
    total: AtomicU64,
    stopped: AtomicBool,
}

impl Monitor {
    /// Starts a stage of `total` units of work. The user is shown `stage`.
    pub fn begin(&self, stage: &'static str, total: u64) {
        *self.0.stage.lock() = stage;
        self.0.done.store(0, Relaxed);
        self.0.total.store(total, Relaxed);
    }

    /// Reports that `done` units of the stage are complete. Fails if the work should stop.
    pub fn advance_to(&self, done: u64) -> Fallible<()> {
        self.0.done.store(done, Relaxed);
        if self.is_stopped() { Err(ErrorKind::Stopped) } else { Ok(()) }
    }

    pub fn stage(&self) -> &'static str {
        *self.0.stage.lock()
    }

    /// How much of the current stage is done, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        match self.0.total.load(Relaxed) {
            0 => 0.0,
            total => (self.0.done.load(Relaxed) as f64 / total as f64).min(1.0),
        }
    }

    /// Asks the work to stop. Its next call of [`Self::advance_to`] fails.
    pub fn stop(&self) {
        self.0.stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.0.stopped.load(Relaxed)
    }
}
