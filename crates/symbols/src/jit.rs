//! Names for generated code, from the `perf-PID.map` or `jit-PID.dump` that its runtime wrote.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use runlane_trace::base::bytes::{text, u32_at, u64_at, until_nul};
use runlane_trace::base::limits;
use runlane_trace::os::{clock, process};
use runlane_trace::stacks::{Frame, Module, StackTable, Symbol, Symbols};

use super::demangle::demangled;
use super::files::{self, FileFacts, as_local, copies_under};
use super::running::Runtime;
use super::{Lack, Symbolizer};

const ROOT: u32 = 0;
/// A runtime that is asked for its map writes it just after the recording.
const GRACE_NANOS: u64 = 600_000_000_000;
/// Files are stamped by a clock that moves only at the kernel's ticks.
const FILE_CLOCK_LAG_NANOS: u64 = 20_000_000;

/// The first address, the size and the name, in the order written.
type Piece = (u64, u64, String);

impl Symbolizer {
    pub(super) fn resolve_generated(
        &self,
        table: &StackTable,
        module: &Module,
        frames: &[&Frame],
    ) -> Result<Vec<Option<Symbols>>, Lack> {
        let pid = module.pid.ok_or(Lack::NotFound)?;
        let announced =
            table.modules().iter().filter(|other| other.pid == Some(pid) && other.path.ends_with(".dump"));
        let runtime = self.runtime_of(module, pid);
        let inner_pid = runtime.as_ref().map_or(pid, |runtime| runtime.inner_pid);
        let usual = |pid: u32| [format!("/tmp/perf-{pid}.map"), format!("/tmp/jit-{pid}.dump")];
        let mut places: Vec<PathBuf> = Vec::new();
        for path in announced.map(|dump| dump.path.clone()).chain(usual(inner_pid)) {
            places.extend(self.sources.folders.iter().flat_map(|folder| copies_under(folder, &path)));
            let own_folder = runtime.as_ref().and_then(|runtime| runtime.temporary_folder.as_ref());
            let written_at = match (own_folder, path.strip_prefix("/tmp/")) {
                (Some(folder), Some(name)) => Some(folder.path.join(name)),
                (Some(_), None) => Some(process::root_of(pid).join(path.trim_start_matches('/'))),
                (None, _) => as_local(&path),
            };
            places.extend(written_at.filter(|place| self.is_written_by(place, module, runtime.as_ref())));
        }
        let mut lack = Lack::NotFound;
        for place in places {
            let is_map = place.extension().is_some_and(|extension| extension == "map");
            match if is_map { read_map(&place) } else { read_dump(&place) } {
                Ok(pieces) => return Ok(names_of(frames, pieces)),
                Err(reason) => lack = lack.max(reason),
            }
        }
        Err(lack)
    }

    /// A process that has the pid now is the recorded one if it is older than the end of the trace.
    fn runtime_of(&self, module: &Module, pid: u32) -> Option<Runtime> {
        let [_, recorded_until] = module.lifetime?;
        let remembered = self.remembered.as_ref().and_then(|remembered| remembered.runtime(pid));
        remembered.or_else(|| Runtime::of_running(pid).filter(|runtime| runtime.started <= recorded_until))
    }

    /// Anyone can write to `/tmp`, and pids are reused. So the file must be its user's, and of its lifetime.
    fn is_written_by(&self, path: &Path, module: &Module, runtime: Option<&Runtime>) -> bool {
        let Some(([started, recorded_until], metadata)) = module.lifetime.zip(path.symlink_metadata().ok())
        else {
            return false;
        };
        let Some(file) = FileFacts::of(&metadata).filter(|_| metadata.is_file()) else { return false };
        let is_its_users = match runtime {
            Some(runtime) => file.owner == runtime.uid,
            None => {
                let own_user = Runtime::of_running(std::process::id()).map(|own| own.uid);
                [own_user, self.trace_owner].contains(&Some(file.owner))
            }
        };
        let started = started.max(runtime.map_or(0, |runtime| runtime.started));
        let written = clock::nanos_of(metadata.modified()).unwrap_or(0);
        let created = clock::nanos_of(metadata.created()).unwrap_or(written);
        let is_in_time = runtime.is_some() || created <= recorded_until.saturating_add(GRACE_NANOS);
        (is_its_users || file.owner == ROOT)
            && written.saturating_add(FILE_CLOCK_LAG_NANOS) >= started
            && is_in_time
    }
}

/// Where code has replaced other code, the last that was written wins.
fn names_of(frames: &[&Frame], pieces: Vec<Piece>) -> Vec<Option<Symbols>> {
    let mut unnamed: std::collections::BTreeSet<(u64, usize)> =
        frames.iter().enumerate().filter_map(|(at, frame)| Some((frame.instruction()?, at))).collect();
    let mut names = vec![None; frames.len()];
    for (start, size, name) in pieces.iter().rev().filter(|(.., name)| !name.is_empty()) {
        for (_, at) in unnamed.extract_if((*start, 0)..(start.saturating_add(*size), 0), |_| true) {
            names[at] = Some(Symbol::alone(&demangled(name)));
        }
    }
    names
}

fn read_map(path: &Path) -> Result<Vec<Piece>, Lack> {
    let number = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let piece = |line: &str| {
        let (start, rest) = line.trim().split_once(' ')?;
        let (size, name) = rest.trim_start().split_once(' ')?;
        Some((number(start)?, number(size)?, name.trim().to_owned()))
    };
    let pieces: Vec<Piece> = files::read_text(path)?.lines().filter_map(piece).collect();
    if pieces.is_empty() {
        Err(Lack::unreadable(path, "no line in it is `START SIZE NAME`"))
    } else {
        Ok(pieces)
    }
}

fn read_dump(path: &Path) -> Result<Vec<Piece>, Lack> {
    const LOAD: u32 = 0;
    const MOVE: u32 = 1;
    let mut file = BufReader::new(files::open(path, limits::SYMBOL_FILE_BYTES)?);
    let mut next = |count: u64| {
        let mut bytes = Vec::new();
        file.by_ref()
            .take(count.min(limits::RECORD_BYTES))
            .read_to_end(&mut bytes)
            .ok()
            .filter(|&read| read as u64 == count)
            .map(|_| bytes)
    };
    let header = next(12)
        .filter(|header| header.starts_with(b"DTiJ"))
        .and_then(|header| next(u32_at(&header, 8)?.checked_sub(12)?.into()));
    header.ok_or_else(|| Lack::unreadable(path, "it is not a jitdump"))?;
    let mut pieces: Vec<Piece> = Vec::new();
    let mut by_index = rustc_hash::FxHashMap::default();
    // One that is still being written ends within a record.
    let mut record = || {
        let head = next(16)?;
        let body = next(u32_at(&head, 4)?.checked_sub(16)?.into())?;
        match u32_at(&head, 0)? {
            LOAD => {
                by_index.insert(u64_at(&body, 32)?, pieces.len());
                pieces.push((u64_at(&body, 16)?, u64_at(&body, 24)?, text(until_nul(&body[40..]))));
            }
            MOVE if let Some(&moved) = by_index.get(&u64_at(&body, 40)?) => {
                pieces.push((u64_at(&body, 24)?, u64_at(&body, 32)?, pieces[moved].2.clone()));
            }
            _ => {}
        }
        Some(())
    };
    while record().is_some() {}
    Ok(pieces)
}
