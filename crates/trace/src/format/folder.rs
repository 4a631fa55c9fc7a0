//! Recordings that are folders, as `perf record --threads` writes them: a main file `data`, and beside it the
//! *parts* `data.0`, `data.1` and so on.

use std::fs;
use std::path::{Path, PathBuf};

use super::container::ArchiveEntry;

pub const MAIN_FILE: &str = "data";

/// Returns N if `name` is `main` followed by `.N`.
fn part_number(main: &str, name: &str) -> Option<u32> {
    name.strip_prefix(main)?.strip_prefix('.')?.parse().ok()
}

/// The parts that lie beside `path`, in numerical order. Empty unless `path` is named [`MAIN_FILE`].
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

/// The parts of the recording `main` among an archive's `entries`. Empty unless `main` is named [`MAIN_FILE`].
pub fn parts_among<'a>(
    main: &'a ArchiveEntry,
    entries: &'a [ArchiveEntry],
) -> impl Iterator<Item = &'a ArchiveEntry> {
    let is_main = Path::new(&main.name).ends_with(MAIN_FILE);
    entries.iter().filter(move |entry| is_main && part_number(&main.name, &entry.name).is_some())
}
