//! What a program's user saw: missed frames, slow starts and frozen windows.

mod android;
mod recorded;
mod windows;

use crate::harness::File;

impl File {
    /// The first finding has this cause, and each of `words` in its summary.
    #[track_caller]
    fn assert_first(&self, cause: &str, words: &[&str]) {
        let findings = self.findings("");
        let summary = findings.first().and_then(|first| first["summary"].as_str()).unwrap_or_default();
        assert!(
            words.iter().all(|word| summary.contains(word)) && findings[0]["cause"] == cause,
            "{findings:#?}"
        );
    }
}
