//! Recorders that are programs of their own: Windows' `wpr`, and `perfetto` on Android, through `adb`.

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
const LOOKS_EVERY: Duration = Duration::from_millis(50);
/// perfetto writes its buffers out once it is told to end.
const LONGEST_ENDING: Duration = Duration::from_secs(60);

pub enum Driven {
    /// With the folder of its profile.
    Wpr(TempDir),
    Android {
        pid: u32,
        path: String,
    },
}

/// Returns what it printed.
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
    // One that ends at once says why on its own.
    let _ = child.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    let [printed, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
    if !output.status.success() {
        bail!("{program} failed: {}", [printed, errors].join("\n").trim());
    }
    Ok(printed)
}

fn on_device(line: &str, input: &str) -> Result<String> {
    run("adb", &["shell".as_ref(), line.as_ref()], input)
}

impl Driven {
    /// In memory, it keeps only what its buffers hold.
    pub fn start_wpr(is_in_memory: bool) -> Result<Driven> {
        let folder = tempfile::tempdir()?;
        let mut profile = folder.path().join("runlane.wprp").into_os_string();
        std::fs::write(&profile, WINDOWS_PROFILE)?;
        profile.push("!Runlane");
        let arguments = ["-start".as_ref(), profile.as_os_str(), "-filemode".as_ref()];
        run("wpr", &arguments[..if is_in_memory { 2 } else { 3 }], "").map_err(|error| {
            anyhow!("{error}\nIt needs an elevated prompt. If another recording is under way, `wpr -cancel` ends that.")
        })?;
        Ok(Driven::Wpr(folder))
    }

    /// `ANDROID_SERIAL` chooses among several devices.
    pub fn start_android() -> Result<Driven> {
        // perfetto may write nowhere else, and may read its config only from a pipe.
        let path = format!("/data/misc/perfetto-traces/runlane-{}.pftrace", std::process::id());
        let printed = on_device(&format!("perfetto --background --txt -c - -o {path}"), ANDROID_CONFIG)?;
        let pid = printed.lines().find_map(|line| line.trim().parse().ok());
        Ok(Driven::Android { pid: pid.with_context(|| format!("perfetto did not start: {printed}"))?, path })
    }

    /// With no path, the recording is thrown away.
    pub fn stop(self, output: Option<&Path>) -> Result<()> {
        match (self, output) {
            (Driven::Wpr(_profile), Some(output)) => run("wpr", &["-stop".as_ref(), output.as_ref()], "")
                .map_err(|error| anyhow!("{error}\nIt may still be recording: `wpr -stop FILE` saves that, and `wpr -cancel` drops it.")),
            (Driven::Wpr(_profile), None) => run("wpr", &["-cancel".as_ref()], ""),
            (Driven::Android { pid, path }, output) => {
let asked = Instant::now();
let is_there = format!("if [ -d /proc/{pid} ]; then echo running; fi");
                on_device(&format!("kill -TERM {pid} || true"), "")?;
                while on_device(&is_there, "")? == "running" && asked.elapsed() < LONGEST_ENDING {
                    std::thread::sleep(LOOKS_EVERY);
                }
                if let Some(output) = output {
                    run("adb", &["pull".as_ref(), path.as_ref(), output.as_ref()], "")
                        .map_err(|error| anyhow!("{error}\nThe recording is still on the device, as {path}."))?;
                }
                on_device(&format!("rm -f {path}"), "")
            }
        }
        .map(drop)
    }
}

/// From here on Ctrl-C only sets it, so that no recorder is left running.
pub fn catch_interruption() -> io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
    }
    Ok(is_interrupted)
}

/// Until the command or the time is over, or the user says. Returns the command, which may still be running.
pub fn wait(
    command: Option<Command>,
    duration: Option<Duration>,
    is_interrupted: &Arc<AtomicBool>,
) -> Result<Option<Child>> {
    let started = Instant::now();
    let mut child = command.map(|mut command| super::spawn(&mut command)).transpose()?;
    // A thread that is left reading would take the viewer's first keys, so only an open-ended wait has one.
    if child.is_none() && duration.is_none() && io::stdin().is_terminal() {
        let is_entered = Arc::clone(is_interrupted);
        std::thread::spawn(move || {
            is_entered.fetch_or(io::stdin().read_line(&mut String::new()).is_ok(), Ordering::SeqCst)
        });
    }
    while !is_interrupted.load(Ordering::SeqCst)
        && duration.is_none_or(|duration| started.elapsed() < duration)
        && child.as_mut().is_none_or(|child| matches!(child.try_wait(), Ok(None)))
    {
        std::thread::sleep(LOOKS_EVERY);
    }
    Ok(child)
}
