//! Comparing two traces, and checking one against rules.

mod changes;
mod checks;
mod recorded;
mod service;
mod unseen;
mod viewer;

use serde_json::Value;

use crate::harness::File;

impl File {
    /// The first is `trace`, and the second `after`.
    fn pair(before: impl AsRef<[u8]>, after: impl AsRef<[u8]>) -> File {
        let file = File::new(before);
        std::fs::write(file.beside("after"), after).unwrap();
        file
    }

    #[track_caller]
    fn significant(&self, words: &str) -> Vec<Value> {
        let all = self.json(&format!("compare {words}"))["changes"].as_array().unwrap().clone();
        all.into_iter().filter(|change| change["is_significant"] == true).collect()
    }
}

/// `worse slice parse median`
fn gist(change: &Value) -> String {
    ["direction", "kind", "name", "metric"].map(|key| change[key].as_str().unwrap()).join(" ")
}
