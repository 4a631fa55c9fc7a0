//! Drives recorders that are programs of their own: Windows' `wpr`, and `perfetto` on Android, through `adb`.

mod android;
mod android_config;
mod wpr;

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

pub use android::Android;
pub use wpr::Wpr;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Options {
    /// The recorder keeps only what its buffers hold, instead of writing to a file as it goes.
    pub is_flight_recorder: bool,
    pub duration: Option<Duration>,
    /// CPU samples per second, if the user asked for a rate.
    pub frequency: Option<u64>,
    /// Further providers of Windows events, by name or GUID.
    pub providers: Vec<String>,
}

/// A recording that an external recorder is making.
pub trait Recorder {
    /// What the user should know of how this recorder takes the options.
    fn notes(&self) -> &[String];

    /// Ends the recording and saves it as `output`. With no `output`, the recording is thrown away.
    fn stop(self: Box<Self>, output: Option<&Path>) -> Result<()>;
}

/// Keeps Ctrl-C from reaching a process. On Windows it also outlives the console, unless it `keeps_console`.
fn detach(command: &mut Command, keeps_console: bool) {
    #[cfg(unix)]
    {
        let _ = keeps_console;
        std::os::unix::process::CommandExt::process_group(command, 0);
    }
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        let flags = CREATE_NEW_PROCESS_GROUP | if keeps_console { 0 } else { CREATE_NO_WINDOW };
        std::os::windows::process::CommandExt::creation_flags(command, flags);
    }
}

/// An external program, and where a user who lacks it can get it.
struct Tool {
    name: &'static str,
    source: &'static str,
}

impl Tool {
    /// A second Ctrl-C does not reach the program, which may be saving the recording.
    fn command(&self) -> Command {
        let mut command = Command::new(self.name);
        command.stdin(Stdio::null());
        let keeps_console = true;
        detach(&mut command, keeps_console);
        command
    }

    /// Runs the program to its end, and returns its trimmed standard output.
    fn run(&self, arguments: &[&OsStr]) -> Result<String> {
        let Tool { name, source } = *self;
        let output = self
            .command()
            .args(arguments)
            .output()
            .map_err(|error| anyhow!("{name} could not be run: {error}; {source}"))?;
        let [printed, errors] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
        if !output.status.success() {
            bail!("{name} failed: {}", [printed, errors].join("\n").trim());
        }
        Ok(printed)
    }
}

/// Makes Ctrl-C and SIGTERM set the returned flag instead of ending the program, so that no recorder is left running.
pub fn catch_interruption() -> io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
    }
    Ok(is_interrupted)
}

/// Starts `command`, if any, and waits until it exits, `duration` is over, or the user interrupts. Returns the
/// command's process, which may still be running.
pub fn wait(
    command: Option<Command>,
    duration: Option<Duration>,
    is_interrupted: &Arc<AtomicBool>,
) -> Result<Option<Child>> {
    let started = Instant::now();
    let mut child = command.map(|mut command| super::spawn(&mut command)).transpose()?;
    // A thread that is left reading would take the viewer's first keys, so only an open-ended wait listens for Enter.
    if child.is_none() && duration.is_none() && io::stdin().is_terminal() {
        let pressed_enter = Arc::clone(is_interrupted);
        std::thread::spawn(move || {
            if io::stdin().read_line(&mut String::new()).is_ok() {
                pressed_enter.store(true, Ordering::SeqCst);
            }
        });
    }
    while !is_interrupted.load(Ordering::SeqCst)
        && duration.is_none_or(|duration| started.elapsed() < duration)
        && child.as_mut().is_none_or(|child| matches!(child.try_wait(), Ok(None)))
    {
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(child)
}
