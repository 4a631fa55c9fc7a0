//! While a command is recorded, signals are its own. Without one, they end the recording.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::iterator::{Handle, SignalsInfo};

use super::{Shared, inheritance};

pub const RELAYED: [c_int; 9] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT, SIGWINCH];
/// A service manager signals its processes one after the other, so the keeper may get its signal a little later.
const WITNESS_DELAY: Duration = Duration::from_millis(20);

/// Closing the handle ends it. `saves`: it is a flight recorder, which any of these signals makes save.
pub fn relay(shared: Arc<Shared>, saves: bool) -> io::Result<Handle> {
    runlane_trace::os::signals::survive_size_limit();
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(RELAYED)?;
    let handle = signals.handle();
    std::thread::spawn(move || {
        for info in signals.forever() {
            let signal = info.si_signo;
            // A script's background jobs ignore SIGINT, and the script still ends a recording with `kill -INT`.
            let is_sent_on_purpose = info.si_code != libc::SI_KERNEL && signal != SIGHUP;
            let is_ignored = signal == SIGWINCH || inheritance::was_ignored(signal) && !is_sent_on_purpose;
            let command = shared.running_command();
            if !is_ignored && (saves || command.is_none()) {
                shared.stop();
            }
            if let Some(command) = command
                && !(saves && signal == SIGUSR1)
                && !has_reached(command, signal, &shared)
                && let Some(signal) = Signal::from_named_raw(signal)
            {
                shared.signal_command(signal);
            }
        }
    });
    Ok(handle)
}

/// Whether the signal went to the whole process group, with the command in it.
fn has_reached(command: Pid, signal: c_int, shared: &Shared) -> bool {
    std::thread::sleep(WITNESS_DELAY);
    let was_for_group = shared.keeper.lock().as_mut().is_some_and(|keeper| keeper.has_witnessed(signal));
    was_for_group && rustix::process::getpgid(Some(command)) == Ok(rustix::process::getpgrp())
}
