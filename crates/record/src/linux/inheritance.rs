//! The ignored signals and closed streams that runlane inherited from its caller, kept so that the command inherits the
//! same.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` on any closed standard stream. So the inherited
//! state is read earlier, as the program is loaded, which takes `unsafe`.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{Resource, Rlimit};

const SIGNALS: std::ops::RangeInclusive<c_int> = 1..=64;
const STANDARD_STREAMS: std::ops::RangeInclusive<c_int> = 0..=2;

/// The signals that were ignored when runlane started. Bit 0 stands for signal 1.
static IGNORED_SIGNALS: AtomicU64 = AtomicU64::new(0);
/// One bit for each standard stream, by its descriptor.
static CLOSED_STREAMS: AtomicU64 = AtomicU64::new(0);

// SAFETY: the loader calls each pointer in this section once, and the function needs nothing of Rust's runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static READ_AT_LOAD: extern "C" fn() = read_inheritance;

extern "C" fn read_inheritance() {
    for signal in SIGNALS {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
        let is_ignored = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        };
        IGNORED_SIGNALS.fetch_or(u64::from(is_ignored) << (signal - 1), Relaxed);
    }
    for stream in STANDARD_STREAMS {
        // SAFETY: asking for a descriptor's flags touches no memory.
        let is_closed = unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1;
        CLOSED_STREAMS.fetch_or(u64::from(is_closed) << stream, Relaxed);
    }
}

/// Whether the signal was ignored when runlane started.
pub fn was_ignored(signal: c_int) -> bool {
    IGNORED_SIGNALS.load(Relaxed) >> (signal - 1) & 1 == 1
}

/// Restores SIGCHLD's default action. While that signal is ignored, the kernel throws children's exit codes away.
pub fn keep_exit_codes() {
    // SAFETY: the default action involves no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Makes the child undo our changes to signals, standard streams and the limit on descriptors, before it runs the
/// program.
///
/// The program is then started by `execvp`, which gives a script without `#!` to the shell, as `env` does.
pub fn pass_on(command: &mut Command, descriptor_limit: Rlimit) {
    let restore = move || {
        for signal in SIGNALS {
            let action = if was_ignored(signal) { libc::SIG_IGN } else { libc::SIG_DFL };
            // SAFETY: neither action involves a handler. For SIGKILL and SIGSTOP the call fails, and does nothing.
            unsafe { libc::signal(signal, action) };
        }
        for stream in STANDARD_STREAMS.filter(|stream| CLOSED_STREAMS.load(Relaxed) >> stream & 1 == 1) {
            // SAFETY: nothing in the child uses the descriptor between here and the exec.
            unsafe { libc::close(stream) };
        }
        Ok(rustix::process::setrlimit(Resource::Nofile, descriptor_limit)?)
    };
    // SAFETY: the closure makes only system calls that are safe after a fork, and allocates nothing.
    unsafe { command.pre_exec(restore) };
}

/// Closes the descriptors above the standard streams that our caller passed on. Only the command should hold them,
/// since a pipe's reader or a lock's next taker waits until every copy is closed.
pub fn close_extra_descriptors() {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<c_int> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| !STANDARD_STREAMS.contains(descriptor)) {
        // SAFETY: every descriptor that runlane opens is close-on-exec, so one with no flags has no owner here.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
}
