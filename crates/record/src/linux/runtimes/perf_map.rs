//! Follows the `perf-PID.map` in which a runtime lists its generated code, while the runtime writes it. Code is freed and
//! its memory used again, so each address is named by the lines that had been written by the time of its stack.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use runlane_trace::base::bytes::{text, u64_at};
use rustc_hash::FxHashMap;

use super::NativeStack;
use super::frames::{FrameTable, SourceFrame};
use super::host::{self, Host};
use super::memory::at;
use crate::linux::machine;

const MAX_BYTES_PER_READ: u64 = 64 << 20;
const MAX_LINE_BYTES: usize = 4096;
/// Older lines cannot be later than any stack that is still to be named.
const MAX_PENDING_NANOS: u64 = 3_000_000_000;

/// How far above the stack pointer a frame is searched for, where unwinding was lost.
const MAX_SEARCHED_BYTES: usize = 4096;

/// One function's code, as a line of the map gives it.
pub struct GeneratedCode {
    pub addresses: Range<u64>,
    pub name: String,
    /// Tells it from any other code that has had these addresses.
    pub serial: u64,
}

/// What one runtime makes of its generated code.
pub trait CodeNames: Send {
    /// The frames that an instruction stands for, innermost first. None if the code is no function of a program's.
    fn frames(&mut self, code: &GeneratedCode, instruction: u64) -> Vec<SourceFrame>;
}

struct MappedCode {
    code: GeneratedCode,
    /// The made-up addresses for each instruction that a stack has had.
    frames: FxHashMap<u64, Vec<u64>>,
}

pub struct PerfMap {
    /// `None` in tests.
    file: Option<File>,
    names: Box<dyn CodeNames>,
    frames: Arc<FrameTable>,
    unended_line: Vec<u8>,
    read_at: u64,
    /// Whole lines, each batch with the earliest time at which it can have been written.
    pending: VecDeque<(u64, Vec<u8>)>,
    /// By start. No two overlap.
    code: BTreeMap<u64, MappedCode>,
    line_count: u64,
}

/// Parses `START SIZE NAME`, with hexadecimal numbers.
fn parse_line(line: &str) -> Option<(Range<u64>, &str)> {
    let number = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.split_once(' ')?;
    let (size, name) = rest.split_once(' ')?;
    let start = number(start)?;
    let end = start.checked_add(number(size)?).filter(|&end| end > start)?;
    Some((start..end, name))
}

impl PerfMap {
    pub fn new(file: Option<File>, names: Box<dyn CodeNames>, frames: Arc<FrameTable>) -> PerfMap {
        PerfMap {
            file,
            names,
            line_count: 0,
            frames,
            unended_line: Vec::new(),
            read_at: 0,
            pending: VecDeque::new(),
            code: BTreeMap::new(),
        }
    }

    /// The map that the process has open. Going by its descriptor rules out a stale file, or somebody else's.
    /// `should_remove` is asked only if there is one.
    pub fn of(
        host: &Host,
        names: Box<dyn CodeNames>,
        should_remove: impl FnOnce() -> bool,
    ) -> Option<PerfMap> {
        let is_map = |path: &Path| {
            let name = host::file_name(path);
            name.starts_with("perf-") && name.trim_end_matches(" (deleted)").ends_with(".map")
        };
        let (link, path) = host::open_files(host.pid).find(|(link, path)| is_map(path) && link.is_file())?;
        let file = File::open(link).ok()?;
        if should_remove() {
            let _ = std::fs::remove_file(host::from_outside(host.pid, &path));
        }
        Some(PerfMap::new(Some(file), names, Arc::clone(&host.runtimes.frames)))
    }

    pub fn read_new_lines(&mut self) {
        let now = machine::now();
        let mut bytes = Vec::new();
        if let Some(file) = &self.file {
            // What could be read before an error is still used.
            let _ = file.take(MAX_BYTES_PER_READ).read_to_end(&mut bytes);
        }
        self.add_text(&bytes, now);
        self.apply_until(now.saturating_sub(MAX_PENDING_NANOS));
    }

    /// Takes what was written between the last reading and `time`.
    pub fn add_text(&mut self, bytes: &[u8], time: u64) {
        let earliest = std::mem::replace(&mut self.read_at, time);
        self.unended_line.extend(bytes);
        if let Some(last_end) = memchr::memrchr(b'\n', &self.unended_line) {
            let rest = self.unended_line.split_off(last_end + 1);
            self.pending.push_back((earliest, std::mem::replace(&mut self.unended_line, rest)));
        }
        self.unended_line.truncate(MAX_LINE_BYTES);
    }

    fn apply_until(&mut self, time: u64) {
        while let Some((_, lines)) = self.pending.pop_front_if(|(earliest, _)| *earliest <= time) {
            for (addresses, name) in text(&lines).lines().filter_map(parse_line) {
                while let Some((&old_start, old)) = self.code.range(..addresses.end).next_back()
                    && old.code.addresses.end > addresses.start
                {
                    self.code.remove(&old_start);
                }
                self.line_count += 1;
                let code = GeneratedCode { addresses, name: name.to_owned(), serial: self.line_count };
                self.code.insert(code.addresses.start, MappedCode { code, frames: FxHashMap::default() });
            }
        }
    }

    /// The made-up addresses of the functions that were at `instruction` at `time`. Times must not go back.
    pub fn frames_at(&mut self, instruction: u64, time: u64) -> &[u64] {
        self.apply_until(time);
        match self.code.range_mut(..=instruction).next_back() {
            Some((_, MappedCode { code, frames })) if instruction < code.addresses.end => {
                frames.entry(instruction).or_insert_with(|| {
                    let named = self.names.frames(code, instruction);
                    named.into_iter().map(|frame| self.frames.address_of(frame)).collect()
                })
            }
            _ => &[],
        }
    }

    /// Hand-written assembly, as in OpenSSL, can hide its caller. Generated code and its runtime keep frame pointers, so
    /// this takes the first chain of those that leads through a listed function to the end of the copy.
    fn recover_callers(&mut self, stack: &mut NativeStack) {
        let (start, bytes) = stack.copy;
        let word = |address: u64| u64_at(bytes, usize::try_from(address.checked_sub(start)?).ok()?);
        let end = at(start, bytes.len() as u64);
        for first in (start..end).step_by(8).take(MAX_SEARCHED_BYTES / 8) {
            let mut callers = Vec::new();
            let mut frame = first;
            while let Some((next, caller)) = word(frame).zip(word(at(frame, 8)))
                && (stack.is_code)(caller)
                && next > frame
            {
                callers.push(caller);
                frame = next;
            }
            let is_listed = |&caller: &u64| !self.frames_at(caller.wrapping_sub(1), stack.time).is_empty();
            // The outermost frames of a thread keep no frame pointers.
            let has_ended = word(at(frame, 8)).is_none_or(stack.is_code);
            if has_ended && let Some(first_listed) = callers.iter().position(is_listed) {
                // The native frames before that one may be left over from earlier calls.
                stack.addresses.extend(&callers[first_listed..]);
                stack.is_whole = word(at(frame, 8)).is_some();
                return;
            }
        }
    }

    /// Names the stack's generated functions, and drops the runtime's stubs. Outside the innermost function, a native
    /// frame stays only if `is_worth_keeping`.
    pub fn add_frames(&mut self, stack: &mut NativeStack, is_worth_keeping: impl Fn(u64) -> bool) {
        if stack.time > self.read_at {
            self.read_new_lines();
        }
        if !stack.is_whole && !stack.addresses.iter().any(|&address| (stack.is_generated)(address)) {
            self.recover_callers(stack);
        }
        let mut has_function = false;
        let mut named = Vec::new();
        for (depth, &address) in stack.addresses.iter().enumerate() {
            // A return address may lie just past the end of its function.
            let instruction = if depth == 0 { address } else { address.wrapping_sub(1) };
            if (stack.is_generated)(instruction) {
                let frames = self.frames_at(instruction, stack.time);
                has_function |= !frames.is_empty();
                named.extend(frames);
            } else if !has_function || is_worth_keeping(address) {
                named.push(address);
            }
        }
        if !named.is_empty() {
            *stack.addresses = named;
        }
    }
}

#[cfg(test)]
mod tests {
    use runlane_trace::stacks::Language;

    use super::*;

    struct Verbatim;

    impl CodeNames for Verbatim {
        fn frames(&mut self, code: &GeneratedCode, _: u64) -> Vec<SourceFrame> {
            vec![SourceFrame::of_runtime(Language::JavaScript, &code.name)]
        }
    }

    #[test]
    fn an_address_goes_by_the_function_that_was_there_at_the_time() {
        let frames = Arc::new(FrameTable::default());
        let mut map = PerfMap::new(None, Box::new(Verbatim), Arc::clone(&frames));
        map.add_text(b"1000 100 first\n2000 10 ot", 10);
        map.add_text(b"her\n", 20);
        map.add_text(b"", 30);
        map.add_text(b"0x1080 100 second\n", 40);
        let frame = |name: &str| [frames.address_of(SourceFrame::of_runtime(Language::JavaScript, name))];
        assert_eq!(map.frames_at(0x1090, 25), frame("first"));
        assert_eq!(map.frames_at(0x2000, 25), frame("other"));
        assert_eq!(map.frames_at(0x1090, 45), frame("second"));
        assert!(map.frames_at(0x1000, 45).is_empty());
    }
}
