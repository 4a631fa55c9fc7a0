//! Handles signals during a recording. While a command runs they are passed on to it, and otherwise they end the
//! recording.
//!
//! The *keeper* is a helper process in our process group. If it got a signal too, the signal went to the whole group. A
//! *flight recorder* keeps only the last seconds in memory, and saves them when it is stopped.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::iterator::{Handle, SignalsInfo};

use super::{SharedState, inheritance};

/// The signals that are passed on to the command.
pub const RELAYED: [c_int; 9] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT, SIGWINCH];
/// How long to wait before asking the keeper about a signal. A service manager signals its processes one after the
/// other, so the keeper may get the signal a little later than we do.
const WITNESS_DELAY: Duration = Duration::from_millis(20);

/// Handles signals on a thread of its own, until the returned handle is closed. A signal also stops a flight recorder
/// whose command still runs, which makes it save. A flight recorder keeps SIGUSR1 to itself.
pub fn relay(shared: Arc<SharedState>, is_flight_recorder: bool) -> io::Result<Handle> {
    runlane_trace::os::signals::survive_size_limit();
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(RELAYED)?;
    let handle = signals.handle();
    std::thread::spawn(move || {
        for info in signals.forever() {
            let signal = info.si_signo;
            // A signal that was ignored when runlane started still counts if a process sent it, unless it is SIGHUP. A
            // script's background jobs ignore SIGINT, and yet the script may end a recording with `kill -INT`.
            let is_sent_on_purpose = info.si_code != libc::SI_KERNEL && signal != SIGHUP;
            let is_ignored = signal == SIGWINCH || (inheritance::was_ignored(signal) && !is_sent_on_purpose);
            let command = shared.running_command();
            if !is_ignored && (is_flight_recorder || command.is_none()) {
                shared.stop();
            }
            if let Some(command) = command
                && !(is_flight_recorder && signal == SIGUSR1)
                && !has_reached(command, signal, &shared)
                && let Some(signal) = Signal::from_named_raw(signal)
            {
                shared.signal_command(signal);
            }
        }
    });
    Ok(handle)
}

/// Whether the command has got the signal already, because it went to our whole process group with the command in it.
fn has_reached(command: Pid, signal: c_int, shared: &SharedState) -> bool {
    std::thread::sleep(WITNESS_DELAY);
    let was_for_group = shared.keeper.lock().as_mut().is_some_and(|keeper| keeper.has_witnessed(signal));
    was_for_group && rustix::process::getpgid(Some(command)) == Ok(rustix::process::getpgrp())
}
