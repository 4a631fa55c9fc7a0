//! Stacks, symbols and flame graphs.

mod cuts;
mod output;
mod reading;
mod recorded;
mod servers;
mod symbols;
mod twin;
mod viewer;
mod windows;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::harness::File;
use crate::support::stacks;

const SYMBOLS: &str = "--symbols .";

impl File {
    /// Makes the folders too.
    fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.beside(path).parent().unwrap()).unwrap();
        fs::write(self.beside(path), bytes).unwrap();
    }

    /// The story's program and kernel symbols.
    fn with_symbols(self) -> File {
        self.put("opt/app/server", stacks::program());
        self.put("kallsyms", stacks::kallsyms(stacks::TEXT));
        self
    }

    #[track_caller]
    fn folded(&self, words: &str) -> Vec<String> {
        self.ok(&format!("stacks {words} --format folded"), &[]).lines().map(str::to_owned).collect()
    }

    /// Of a command that succeeds.
    #[track_caller]
    fn notes(&self, words: &str) -> String {
        self.fails(0, words, &[])
    }
}

/// Innermost first, with `module+0x10` or `0x10` for those that have no name.
fn names(frames: &Value) -> Vec<String> {
    let name = |frame: &Value| match (
        frame["function"].as_str(),
        frame["module"].as_str(),
        frame["offset"].as_u64(),
    ) {
        (Some(function), ..) => function.to_owned(),
        (None, Some(module), offset) => format!("{module}+{:#x}", offset.unwrap()),
        (None, None, address) => format!("{:#x}", address.unwrap()),
    };
    frames.as_array().into_iter().flatten().map(name).collect()
}

/// Runs an outside tool, and returns what it prints.
#[track_caller]
fn tool(folder: &Path, words: &str) -> String {
    let mut words = words.split_whitespace();
    let output = Command::new(words.next().unwrap())
        .args(words)
        .current_dir(folder)
        .env("HOME", folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
