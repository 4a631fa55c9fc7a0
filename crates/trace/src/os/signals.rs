//! The signals that end or suspend the program.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Makes a request to terminate call `notify`, on another thread, instead of ending the program.
#[cfg(unix)]
pub fn on_termination(notify: impl Fn() + Send + 'static) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    survive_size_limit();
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    std::thread::spawn(move || {
        for _ in signals.forever() {
            notify();
        }
    });
    Ok(())
}

/// Does nothing. On Windows the viewer gets Ctrl-C as a key. Outside the viewer Ctrl-C kills the program, and a file
/// that is being saved survives that.
#[cfg(not(unix))]
pub fn on_termination(_notify: impl Fn() + Send + 'static) -> io::Result<()> {
    Ok(())
}

/// Makes termination signals end the program at once again, whatever handlers we have installed. For work that is safe
/// to kill at any moment.
pub fn restore_default_termination() -> io::Result<()> {
    let always = Arc::new(AtomicBool::new(true));
    for &signal in signal_hook::consts::TERM_SIGNALS {
        signal_hook::flag::register_conditional_default(signal, always.clone())?;
    }
    Ok(())
}

/// Catches SIGXFSZ, so that a write past the limit on file size returns an error instead of killing the program.
pub fn survive_size_limit() {
    #[cfg(unix)]
    {
        static CAUGHT: std::sync::Once = std::sync::Once::new();
        let unread = Arc::new(AtomicBool::new(false));
        CAUGHT.call_once(|| _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, unread));
    }
}

/// Makes SIGTSTP call `notify`, on another thread, instead of stopping the program.
#[cfg(unix)]
pub fn on_suspend(notify: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTSTP])?;
    std::thread::spawn(move || {
        for _ in signals.forever() {
            notify();
        }
    });
    Ok(())
}

#[cfg(not(unix))]
pub fn on_suspend(_notify: impl Fn() + Send + 'static) -> io::Result<()> {
    Ok(())
}

/// Stops the program until the shell continues it. Does nothing on Windows.
pub fn suspend() -> io::Result<()> {
    #[cfg(unix)]
    signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGTSTP)?;
    Ok(())
}
