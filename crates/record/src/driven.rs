//! Drives recorders that are programs of their own: Windows' `wpr`, and `perfetto` on Android, through `adb`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use tempfile::TempDir;

const WINDOWS_PROFILE: &str = include_str!("../assets/runlane.wprp");
const ANDROID_CONFIG: &str = include_str!("../assets/android.pbtxt");
/// The standard input for a program that reads none.
const NO_INPUT: &str = "";
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long to wait for perfetto to exit. It writes its buffers out once it is told to end.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

/// A recording that an external recorder is making.
pub enum Driven {
    /// Windows Performance Recorder, with the temporary folder that holds its profile.
    Wpr(TempDir),
    /// perfetto, with its pid and its output file on the device.
    Android { pid: u32, path: String },
}

/// Runs `program` to its end with `input` on its standard input, and returns its trimmed standard output.
fn run(program: &str, arguments: &[&std::ffi::OsStr], input: &str) -> Result<String> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let remedy = if program == "adb" {
        "it is among Android's platform tools"
    } else {
        "it comes with Windows 10 and later"
    };
    let mut child =
        command.spawn().map_err(|error| anyhow!("{program} could not be run: {error}; {remedy}"))?;
    if let Some(mut pipe) = child.stdin.take() {
        // Writing fails if the program has ended at once, and then its own output says why.
        let _ = pipe.write_all(input.as_bytes());
    }
    let output = child.wait_with_output()?;
    let [printed, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
    if !output.status.success() {
        bail!("{program} failed: {}", [printed, errors].join("\n").trim());
    }
    Ok(printed)
}

/// Runs a shell command on the Android device.
fn on_device(line: &str, input: &str) -> Result<String> {
    run("adb", &["shell".as_ref(), line.as_ref()], input)
}

impl Driven {
    /// Starts `wpr`. If `is_in_memory`, it keeps only what its buffers hold, instead of writing to a file as it goes.
    pub fn start_wpr(is_in_memory: bool) -> Result<Driven> {
        let folder = tempfile::tempdir()?;
        let mut profile = folder.path().join("runlane.wprp").into_os_string();
        std::fs::write(&profile, WINDOWS_PROFILE)?;
        profile.push("!Runlane");
        let mut arguments = vec!["-start".as_ref(), profile.as_os_str()];
        if !is_in_memory {
            arguments.push("-filemode".as_ref());
        }
        run("wpr", &arguments, NO_INPUT).map_err(|error| {
            anyhow!("{error}\nIt needs an elevated prompt. If another recording is under way, `wpr -cancel` ends that.")
        })?;
        Ok(Driven::Wpr(folder))
    }

    /// Starts perfetto on the Android device. `ANDROID_SERIAL` chooses among several devices.
    pub fn start_android() -> Result<Driven> {
        // perfetto may write only to this folder, and may read its config only from a pipe.
        let path = format!("/data/misc/perfetto-traces/runlane-{}.pftrace", std::process::id());
        let printed = on_device(&format!("perfetto --background --txt -c - -o {path}"), ANDROID_CONFIG)?;
        let pid = printed.lines().find_map(|line| line.trim().parse().ok());
        Ok(Driven::Android { pid: pid.with_context(|| format!("perfetto did not start: {printed}"))?, path })
    }

    /// Ends the recording and saves it as `output`. With no `output`, the recording is thrown away.
    pub fn stop(self, output: Option<&Path>) -> Result<()> {
        match self {
            Driven::Wpr(_profile) => stop_wpr(output),
            Driven::Android { pid, path } => stop_android(pid, &path, output),
        }
    }
}

fn stop_wpr(output: Option<&Path>) -> Result<()> {
    let Some(output) = output else {
        run("wpr", &["-cancel".as_ref()], NO_INPUT)?;
        return Ok(());
    };
    run("wpr", &["-stop".as_ref(), output.as_ref()], NO_INPUT).map_err(|error| {
        anyhow!(
            "{error}\nIt may still be recording: `wpr -stop FILE` saves that, and `wpr -cancel` drops it."
        )
    })?;
    Ok(())
}

/// `pid` and `path` are perfetto's process and its output file on the device.
fn stop_android(pid: u32, path: &str, output: Option<&Path>) -> Result<()> {
    let asked = Instant::now();
    on_device(&format!("kill -TERM {pid} || true"), NO_INPUT)?;
    let print_if_running = format!("if [ -d /proc/{pid} ]; then echo running; fi");
    while on_device(&print_if_running, NO_INPUT)? == "running" && asked.elapsed() < STOP_TIMEOUT {
        std::thread::sleep(POLL_INTERVAL);
    }
    if let Some(output) = output {
        run("adb", &["pull".as_ref(), path.as_ref(), output.as_ref()], NO_INPUT)
            .map_err(|error| anyhow!("{error}\nThe recording is still on the device, as {path}."))?;
    }
    on_device(&format!("rm -f {path}"), NO_INPUT)?;
    Ok(())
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
