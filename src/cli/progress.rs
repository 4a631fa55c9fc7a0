//! A progress bar on a terminal, for work that turns out to be long.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use runlane_trace::base::monitor::Monitor;

const QUIET_START: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

pub fn with_progress<T>(monitor: &Monitor, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (is_working, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let style = ProgressStyle::with_template("{msg} [{bar:30}] {percent}%")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(STEPS).with_style(style.progress_chars("=> "));
            let mut wait = QUIET_START;
            while finished.recv_timeout(std::mem::replace(&mut wait, TICK)) == Err(RecvTimeoutError::Timeout)
            {
                bar.set_position((monitor.fraction() * STEPS as f64) as u64);
                bar.set_message(monitor.stage());
            }
            bar.finish_and_clear();
        });
        let _is_working = is_working;
        work()
    })
}
