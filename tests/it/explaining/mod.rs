//! Critical paths, breakdowns and findings.

mod accounting;
pub mod recorded;
mod rules;
mod servers;
mod twin;
mod viewer;

use serde_json::Value;

use crate::harness::{File, project};

impl File {
    fn shop() -> File {
        File::copy_of(&project("assets/shop.pftrace"))
    }

    #[track_caller]
    pub fn findings(&self, words: &str) -> Vec<Value> {
        self.json(&format!("explain trace {words}"))["findings"].as_array().unwrap().clone()
    }
}

/// `lock api sweeper`: its cause, its victim and any culprit.
fn gist(finding: &Value) -> String {
    let words = [&finding["cause"], &finding["name"], &finding["culprit"]["name"]];
    words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}
