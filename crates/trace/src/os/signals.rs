//! Requests from the operating system to end the program.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Calls `notify`, from another thread, in place of ending the program at once.
#[cfg(unix)]
pub fn on_termination(notify: impl Fn() + Send + 'static) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    survive_size_limit();
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    std::thread::spawn(move || signals.forever().for_each(|_| notify()));
    Ok(())
}

/// On Windows the viewer gets Ctrl-C as a key, and a save that is killed leaves the trace whole.
#[cfg(not(unix))]
pub fn on_termination(_notify: impl Fn() + Send + 'static) -> io::Result<()> {
    Ok(())
}

/// Undoes that, and any other handler of ours, for work that may end at any moment.
pub fn end_at_once_again() -> io::Result<()> {
    let always = Arc::new(AtomicBool::new(true));
    signal_hook::consts::TERM_SIGNALS.iter().try_for_each(|&signal| {
        signal_hook::flag::register_conditional_default(signal, always.clone()).map(drop)
    })
}

/// From here on a write past a size limit fails as one to a full disk does.
pub fn survive_size_limit() {
    #[cfg(unix)]
    {
        static CAUGHT: std::sync::Once = std::sync::Once::new();
        let unread = Arc::new(AtomicBool::new(false));
        CAUGHT.call_once(|| _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, unread));
    }
}

/// Calls `notify` in place of stopping the program on SIGTSTP.
#[cfg(unix)]
pub fn on_suspend(notify: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTSTP])?;
    std::thread::spawn(move || signals.forever().for_each(|_| notify()));
    Ok(())
}

#[cfg(not(unix))]
pub fn on_suspend(_notify: impl Fn() + Send + 'static) -> io::Result<()> {
    Ok(())
}

/// Stops the program until the shell continues it. Windows has no such thing.
pub fn suspend() -> io::Result<()> {
    #[cfg(unix)]
    signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGTSTP)?;
    Ok(())
}
