//! The frames and labels of real runtimes, in two or more versions each: Debian's, and those that `.ci/runtimes`
//! installs.

mod dotnet;
mod go;
mod java;
mod node;
mod python;

use serde_json::Value;

use crate::harness::{File, project};

/// What goes before `runlane record`, for each way to record.
const WAYS: [&str; 2] = ["", "container"];

/// The path of a program among the runtimes that `.ci/runtimes` installs.
fn installed(path: &str) -> String {
    let folder = std::env::var("RUNLANE_RUNTIMES").unwrap_or("/var/tmp/runlane-runtimes".to_owned());
    format!("{folder}/{path}")
}

/// The number of the line of a fixture that has `text`.
fn line_of(name: &str, text: &str) -> usize {
    let source = std::fs::read_to_string(project("tests/fixtures/runtimes").join(name)).unwrap();
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

impl File {
    fn with_program(name: &str) -> File {
        let file = File::with_waits();
        std::fs::copy(project("tests/fixtures/runtimes").join(name), file.beside(name)).unwrap();
        file
    }

    /// The first finding that is not about the machine's load, which other tests cause.
    fn own_finding(&self) -> Value {
        let findings = self.json("explain trace")["findings"].clone();
        let is_own = |finding: &&Value| finding["cause"] != "overload" && finding["cause"] != "affinity";
        findings.as_array().unwrap().iter().find(is_own).unwrap_or_else(|| panic!("{findings}")).clone()
    }

    /// Fails unless that finding has the cause, and all of `words` in its summary and its remedy.
    #[track_caller]
    fn assert_finding(&self, context: &str, cause: &str, words: &[&str]) {
        let finding = self.own_finding();
        let told =
            format!("{} {}", finding["summary"].as_str().unwrap(), finding["remedy"].as_str().unwrap());
        assert!(
            finding["cause"] == cause && words.iter().all(|word| told.contains(word)),
            "{context}: {}: {told}",
            finding["cause"]
        );
    }

    /// The share of the weight of `of` whose folded stacks have `text`.
    fn share_with(&self, of: &str, text: &str) -> f64 {
        let folded = self.ok(&format!("stacks trace --of {of} --format folded"), &[]);
        let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        folded.lines().filter(|line| line.contains(text)).map(weight).sum::<f64>()
            / folded.lines().map(weight).sum::<f64>()
    }
}
