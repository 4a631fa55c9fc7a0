//! Makes recordings. `linux` records the kernel's own events into a perf.data, and `driven` drives the system's
//! recorder on Windows and Android. This file has what both need to run the recorded command.
//!
//! The crate knows no timeline. So whoever starts a *flight recorder*, which keeps only the last seconds in memory,
//! also supplies the *judge* that looks for stalls.

pub mod driven;
#[cfg(target_os = "linux")]
pub mod linux;

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, ExitStatus};

/// The exit code that a shell would report for `status`.
pub fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        // Shells report death by a signal as 128 plus the signal's number.
        return 128 + signal as u8;
    }
    // Windows' codes have 32 bits, and a failure must not become 0.
    status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}

/// The command made of a program and its arguments, or `None` if `words` is empty.
pub fn command(words: &[OsString]) -> Option<Command> {
    let (program, arguments) = words.split_first()?;
    // Rust looks only for an .exe, where Windows' shells try each of PATHEXT, and so find npm.cmd.
    #[cfg(windows)]
    let program = which::which(program).map_or_else(|_| program.clone(), Into::into);
    let mut command = Command::new(program);
    command.args(arguments);
    Some(command)
}

/// The command could not be started, so nothing was recorded.
#[derive(Debug, thiserror::Error)]
#[error("{}: {error}", program.display())]
pub struct NotStarted {
    program: OsString,
    error: io::Error,
}

impl NotStarted {
    /// The exit code that a shell would report: 127 if the program was not found, and otherwise 126.
    pub fn exit_code(&self) -> u8 {
        if self.error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

fn spawn(command: &mut Command) -> Result<Child, NotStarted> {
    command.spawn().map_err(|error| NotStarted { program: command.get_program().to_owned(), error })
}
