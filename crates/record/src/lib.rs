//! Making a recording: on Linux from the kernel's own events, and elsewhere by driving the system's recorder.
//!
//! It knows no timeline. Whoever starts a flight recorder also gives it the judge of its window.

pub mod driven;
#[cfg(target_os = "linux")]
pub mod linux;

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, ExitStatus};

/// As a shell would give it.
pub fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    // Windows' codes have 32 bits, and a failure must not become 0.
    status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}

/// `None` for no words.
pub fn command(words: &[OsString]) -> Option<Command> {
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments);
    Some(command)
}

/// It could not be started, so nothing was recorded.
#[derive(Debug, thiserror::Error)]
#[error("{}: {error}", program.display())]
pub struct NotStarted {
    program: OsString,
    error: io::Error,
}

impl NotStarted {
    /// As a shell would give it.
    pub fn exit_code(&self) -> u8 {
        if self.error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

fn spawn(command: &mut Command) -> Result<Child, NotStarted> {
    command.spawn().map_err(|error| NotStarted { program: command.get_program().to_owned(), error })
}
