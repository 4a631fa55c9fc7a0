//! Recordings that are folders, as `perf record --threads` writes them: `data`, then `data.0`, `data.1` and so on.

use std::fs;
use std::path::{Path, PathBuf};

use super::container::Entry;

pub const MAIN_FILE: &str = "data";

/// The number of a part, if `name` is one of the recording whose main file is `main`.
fn part_number(main: &str, name: &str) -> Option<u32> {
    name.strip_prefix(main)?.strip_prefix('.')?.parse().ok()
}

/// In order. Only a file with the main file's name has any.
pub fn parts_beside(path: &Path) -> Vec<PathBuf> {
    if !path.ends_with(MAIN_FILE) {
        return Vec::new();
    }
    let files = fs::read_dir(path.with_file_name(".")).into_iter().flatten().flatten();
    let numbered =
        |file: fs::DirEntry| Some((part_number(MAIN_FILE, file.file_name().to_str()?)?, file.path()));
    let mut parts: Vec<(u32, PathBuf)> = files.filter_map(numbered).collect();
    parts.sort();
    parts.into_iter().map(|(_, path)| path).filter(|path| path.is_file()).collect()
}

/// The same within an archive.
pub fn parts_among<'a>(main: &'a Entry, entries: &'a [Entry]) -> impl Iterator<Item = &'a Entry> {
    let is_main = Path::new(&main.name).ends_with(MAIN_FILE);
    entries.iter().filter(move |entry| is_main && part_number(&main.name, &entry.name).is_some())
}
