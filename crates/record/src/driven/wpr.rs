//! Drives Windows Performance Recorder.

use std::fmt::Write as _;
use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, anyhow, bail};
use tempfile::TempDir;

use super::{Options, Recorder, Tool, detach};

const WPR: Tool = Tool { name: "wpr", source: "it comes with Windows 10 and later" };
const PROFILE: &str = include_str!("../../assets/runlane.wprp");
/// The places in the profile for the user's own providers: their definitions, and the references to those.
const PROVIDERS_PLACE: &str = "<!-- more providers -->";
const REFERENCES_PLACE: &str = "<!-- more provider ids -->";
/// Without this flag, the merge writes symbol files for .NET's libraries, which can take many minutes.
const SKIP_SYMBOLS: &str = "-skipPdbGen";

pub struct Wpr {
    /// Holds the profile.
    _folder: TempDir,
    guard: Child,
    notes: Vec<String>,
}

fn profile_with(providers: &[String]) -> Result<String> {
    let mut definitions = String::new();
    let mut references = String::new();
    for (number, name) in providers.iter().enumerate() {
        if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || "*-._ ".contains(letter))
        {
            bail!("a provider goes by its name or its GUID, without braces");
        }
        write!(definitions, r#"<EventProvider Id="Own{number}" Name="{name}"/>"#)?;
        write!(references, r#"<EventProviderId Value="Own{number}"/>"#)?;
    }
    Ok(PROFILE.replace(PROVIDERS_PLACE, &definitions).replace(REFERENCES_PLACE, &references))
}

/// Starts a process that cancels the recording once its standard input ends. That happens if runlane is
/// killed or its console is closed, and Windows would then go on recording until the disk is full.
fn start_guard() -> io::Result<Child> {
    let words = if cfg!(windows) {
        ["cmd", "/c", "set /p line= & wpr -cancel"]
    } else {
        ["sh", "-c", "read line; wpr -cancel"]
    };
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let keeps_console = false;
    detach(&mut command, keeps_console);
    command.spawn()
}

impl Wpr {
    pub fn start(options: &Options) -> Result<Wpr> {
        let folder = tempfile::tempdir()?;
        let mut profile = folder.path().join("runlane.wprp").into_os_string();
        std::fs::write(&profile, profile_with(&options.providers)?)?;
        profile.push("!Runlane");
        let mut arguments = vec!["-start".as_ref(), profile.as_os_str()];
        let mut notes = Vec::new();
        if options.is_flight_recorder {
            notes.push(
                "Windows keeps its last 512 MiB of events, which may be more or less than --keep".to_owned(),
            );
        } else {
            arguments.push("-filemode".as_ref());
        }
        if options.frequency.is_some() {
            notes.push("--frequency is not used: `wpr -setprofint` sets the whole machine's rate".to_owned());
        }
        WPR.run(&arguments).map_err(|error| {
            anyhow!("{error}\nIt needs an elevated prompt. If another recording is under way, `wpr -cancel` ends that.")
        })?;
        // Only now is the recording ours to cancel.
        let guard = start_guard().inspect_err(|_| drop(WPR.run(&["-cancel".as_ref()])))?;
        Ok(Wpr { _folder: folder, guard, notes })
    }
}

/// Merges the recording into `output`. wpr shows its own progress, on standard error.
fn merge(output: &Path) -> Result<()> {
    let mut command = WPR.command();
    command.arg("-stop").arg(output).stdout(io::stderr()).stderr(io::stderr());
    // Server 2019's wpr does not have the flag, and refuses it.
    let help = WPR.command().args(["-help", "stop"]).output()?.stdout;
    if String::from_utf8_lossy(&help).to_lowercase().contains(&SKIP_SYMBOLS.to_lowercase()) {
        command.arg(SKIP_SYMBOLS);
    }
    if !command.status()?.success() {
        bail!(
            "wpr could not save the recording. It may still be recording: `wpr -stop FILE` saves that, and `wpr -cancel` drops it."
        );
    }
    Ok(())
}

impl Recorder for Wpr {
    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn stop(mut self: Box<Self>, output: Option<&Path>) -> Result<()> {
        let stopped = match output {
            Some(output) => merge(output),
            None => WPR.run(&["-cancel".as_ref()]).map(drop),
        };
        // After a failed merge, the user may still save the recording, so the guard is dismissed then too.
        // Closing the guard's input makes it cancel the recording, so the input is held until the guard is dead.
        let input = self.guard.stdin.take();
        let _ = self.guard.kill();
        let _ = self.guard.wait();
        drop(input);
        stopped
    }
}
