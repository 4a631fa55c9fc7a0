//! Opens a line of a file in the user's editor.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::Command;

/// Returns once the editor has ended. An error is a sentence for the user.
pub fn open(path: &Path, line: u32) -> Result<(), String> {
    let editor = ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|value| !value.trim().is_empty())
        .ok_or("Set EDITOR to open source files. C shows them here.")?;
    // A path with spaces in it is one word, and anything else is a program and its options.
    let words: Vec<&str> =
        if Path::new(&editor).is_file() { vec![&editor] } else { editor.split_whitespace().collect() };
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).args(location_arguments(words[0], path, line));
    // The trace may have come through standard input.
    if !io::stdin().is_terminal()
        && let Ok(terminal) = File::open("/dev/tty")
    {
        command.stdin(terminal);
    }
    command.status().map(drop).map_err(|error| format!("{} did not start: {error}. Check EDITOR.", words[0]))
}

/// The arguments that make `program` open `path` at `line`.
fn location_arguments(program: &str, path: &Path, line: u32) -> Vec<OsString> {
    let joined = || [path.as_os_str(), format!(":{line}").as_ref()].into_iter().collect::<OsString>();
    match Path::new(program).file_stem().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "code" | "codium" | "cursor" => vec!["--goto".into(), joined()],
        "subl" | "zed" | "hx" => vec![joined()],
        "notepad" => vec![path.into()],
        _ => vec![format!("+{line}").into(), path.into()],
    }
}
