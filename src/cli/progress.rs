//! A progress bar on a terminal, for work that turns out to be long.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use runlane_trace::base::monitor::Monitor;

/// Work that ends sooner than this shows no bar.
const INITIAL_DELAY: Duration = Duration::from_millis(300);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const BAR_STEPS: u64 = 1000;

/// Runs `work`. If standard error is a terminal, shows `monitor`'s progress there meanwhile.
pub fn with_progress<T>(monitor: &Monitor, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    // Nothing is ever sent. Dropping the sender, even in a panic, ends the drawing thread.
    let (sender, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let style = ProgressStyle::with_template("{msg} [{bar:30}] {percent}%")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(BAR_STEPS).with_style(style.progress_chars("=> "));
            let mut wait = INITIAL_DELAY;
            while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                wait = REDRAW_INTERVAL;
                bar.set_position((monitor.fraction() * BAR_STEPS as f64) as u64);
                bar.set_message(monitor.stage());
            }
            bar.finish_and_clear();
        });
        let _sender = sender;
        work()
    })
}
