//! Names for generated code, from the `perf-PID.map` or `jit-PID.dump` that its runtime wrote.

use std::collections::BTreeSet;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use runlane_trace::base::bytes::{text, u32_at, u64_at, until_nul};
use runlane_trace::base::limits;
use runlane_trace::os::{clock, process};
use runlane_trace::stacks::{Frame, Module, StackTable, Symbol, Symbols};
use rustc_hash::FxHashMap;

use super::demangle::demangled;
use super::files::{self, FileFacts, as_local, copies_under};
use super::running::JitProcess;
use super::{MissingSymbols, Symbolizer};

const ROOT_UID: u32 = 0;
/// How long after the recording a map may be created. Some runtimes write their map only when they are asked for it,
/// which may be after the recording.
const GRACE_NANOS: u64 = 600_000_000_000;
/// How far a file's time may lag behind, since files are stamped by a clock that moves only at the kernel's ticks.
const FILE_CLOCK_LAG_NANOS: u64 = 20_000_000;

/// One function that a runtime generated.
struct GeneratedFunction {
    start: u64,
    size: u64,
    name: String,
}

impl Symbolizer {
    /// Names the `frames` of one process's generated code, from the first map or dump that can be read.
    pub(super) fn resolve_generated(
        &self,
        table: &StackTable,
        module: &Module,
        frames: &[&Frame],
    ) -> Result<Vec<Option<Symbols>>, MissingSymbols> {
        let pid = module.pid.ok_or(MissingSymbols::NotFound)?;
        // A runtime announces its dump by mapping it, so the dump is among the process's modules.
        let announced =
            table.modules().iter().filter(|other| other.pid == Some(pid) && other.path.ends_with(".dump"));
        let runtime = self.runtime_of(module, pid);
        let inner_pid = runtime.as_ref().map_or(pid, |runtime| runtime.inner_pid);
        let usual = [format!("/tmp/perf-{inner_pid}.map"), format!("/tmp/jit-{inner_pid}.dump")];
        let container_tmp = runtime.as_ref().and_then(|runtime| runtime.temporary_folder.as_ref());
        let mut candidates: Vec<PathBuf> = Vec::new();
        for path in announced.map(|dump| dump.path.clone()).chain(usual) {
            candidates.extend(self.sources.folders.iter().flat_map(|folder| copies_under(folder, &path)));
            let original = match (container_tmp, path.strip_prefix("/tmp/")) {
                (Some(folder), Some(name)) => Some(folder.path.join(name)),
                (Some(_), None) => Some(process::root_of(pid).join(path.trim_start_matches('/'))),
                (None, _) => as_local(&path),
            };
            if let Some(original) = original
                && self.is_written_by(&original, module, runtime.as_ref())
            {
                candidates.push(original);
            }
        }
        let read = |path: &Path| {
            let is_map = path.extension().is_some_and(|extension| extension == "map");
            if is_map { read_map(path) } else { read_dump(path) }
        };
        let (functions, _) = files::first_that_opens(candidates, read)?;
        Ok(names_of(frames, &functions))
    }

    /// The process that generated the code, as the recorder remembered it or as it runs now. A process that has the
    /// pid now is the recorded process only if it started before the end of the trace.
    fn runtime_of(&self, module: &Module, pid: u32) -> Option<JitProcess> {
        let [_, recorded_until] = module.lifetime?;
        let remembered = self.remembered.as_ref().and_then(|remembered| remembered.runtime(pid));
        remembered.or_else(|| JitProcess::of_running(pid).filter(|runtime| runtime.started <= recorded_until))
    }

    /// Whether the file at `path` can be from the recorded process. Anyone can write to `/tmp` and pids are reused, so
    /// the file must belong to that process's user or to root, and date from its lifetime.
    fn is_written_by(&self, path: &Path, module: &Module, runtime: Option<&JitProcess>) -> bool {
        let Some([started, recorded_until]) = module.lifetime else { return false };
        let Ok(metadata) = path.symlink_metadata() else { return false };
        let Some(file) = FileFacts::of(&metadata) else { return false };
        if !metadata.is_file() {
            return false;
        }
        let has_right_owner = match runtime {
            Some(runtime) => file.owner == runtime.uid,
            // With the process gone, our own user and the trace's owner are trusted.
            None => {
                let our_uid = JitProcess::of_running(std::process::id()).map(|process| process.uid);
                [our_uid, self.trace_owner].contains(&Some(file.owner))
            }
        };
        let started = started.max(runtime.map_or(0, |runtime| runtime.started));
        let written = clock::nanos_of(metadata.modified()).unwrap_or(0);
        let created = clock::nanos_of(metadata.created()).unwrap_or(written);
        // The limit on the time of creation applies only if the process was never seen running.
        let is_process_known = runtime.is_some();
        let is_in_time = is_process_known || created <= recorded_until.saturating_add(GRACE_NANOS);
        (has_right_owner || file.owner == ROOT_UID)
            && written.saturating_add(FILE_CLOCK_LAG_NANOS) >= started
            && is_in_time
    }
}

/// The name of each frame. `functions` are in the order written, and where code has replaced other code, the last wins.
fn names_of(frames: &[&Frame], functions: &[GeneratedFunction]) -> Vec<Option<Symbols>> {
    // The address and the index of each frame that has no name yet.
    let mut unnamed: BTreeSet<(u64, usize)> =
        frames.iter().enumerate().filter_map(|(index, frame)| Some((frame.instruction()?, index))).collect();
    let mut names = vec![None; frames.len()];
    for function in functions.iter().rev().filter(|function| !function.name.is_empty()) {
        let end = function.start.saturating_add(function.size);
        for (_, index) in unnamed.extract_if((function.start, 0)..(end, 0), |_| true) {
            names[index] = Some(Symbol::alone(&demangled(&function.name)));
        }
    }
    names
}

/// Reads a `perf-PID.map`, whose lines are `START SIZE NAME` with hexadecimal numbers.
fn read_map(path: &Path) -> Result<Vec<GeneratedFunction>, MissingSymbols> {
    let number = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let parse_line = |line: &str| {
        let (start, rest) = line.trim().split_once(' ')?;
        let (size, name) = rest.trim_start().split_once(' ')?;
        Some(GeneratedFunction { start: number(start)?, size: number(size)?, name: name.trim().to_owned() })
    };
    let functions: Vec<GeneratedFunction> = files::read_text(path)?.lines().filter_map(parse_line).collect();
    if functions.is_empty() {
        return Err(MissingSymbols::unreadable(path, "no line in it is `START SIZE NAME`"));
    }
    Ok(functions)
}

/// Reads a `jit-PID.dump`, as perf's `jitdump-specification.txt` lays it out.
fn read_dump(path: &Path) -> Result<Vec<GeneratedFunction>, MissingSymbols> {
    /// The magic number, the version, and the size of the whole header, in 4 bytes each.
    const HEADER_START_BYTES: u32 = 12;
    /// A record's type and its size, in 4 bytes each, and a timestamp.
    const RECORD_HEAD_BYTES: u32 = 16;
    const CODE_LOAD: u32 = 0;
    const CODE_MOVE: u32 = 1;
    let mut file = BufReader::new(files::open(path, limits::SYMBOL_FILE_BYTES)?);
    let mut read_exactly = |count: u32| {
        let mut bytes = Vec::new();
        file.by_ref().take(u64::from(count).min(limits::RECORD_BYTES)).read_to_end(&mut bytes).ok()?;
        (bytes.len() == count as usize).then_some(bytes)
    };
    let rest_of_header = read_exactly(HEADER_START_BYTES)
        .filter(|header| header.starts_with(b"DTiJ"))
        .and_then(|header| read_exactly(u32_at(&header, 8)?.checked_sub(HEADER_START_BYTES)?));
    if rest_of_header.is_none() {
        return Err(MissingSymbols::unreadable(path, "it is not a jitdump"));
    }
    let mut functions: Vec<GeneratedFunction> = Vec::new();
    let mut by_code_index = FxHashMap::default();
    let mut read_record = || {
        let head = read_exactly(RECORD_HEAD_BYTES)?;
        let body = read_exactly(u32_at(&head, 4)?.checked_sub(RECORD_HEAD_BYTES)?)?;
        // Both types of body start with the pid, the tid and the `vma`, in 16 bytes.
        match u32_at(&head, 0)? {
            CODE_LOAD => {
                let start = u64_at(&body, 16)?;
                let size = u64_at(&body, 24)?;
                let code_index = u64_at(&body, 32)?;
                by_code_index.insert(code_index, functions.len());
                functions.push(GeneratedFunction { start, size, name: text(until_nul(&body[40..])) });
            }
            CODE_MOVE => {
                let start = u64_at(&body, 24)?;
                let size = u64_at(&body, 32)?;
                let code_index = u64_at(&body, 40)?;
                if let Some(&moved) = by_code_index.get(&code_index) {
                    let name = functions[moved].name.clone();
                    functions.push(GeneratedFunction { start, size, name });
                }
            }
            _ => {}
        }
        Some(())
    };
    // A dump that is still being written ends within a record, which is no error.
    while read_record().is_some() {}
    Ok(functions)
}
