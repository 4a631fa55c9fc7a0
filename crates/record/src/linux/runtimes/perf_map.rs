//! Follows the `perf-PID.map` in which a runtime lists its generated code, while the runtime writes it. Code is freed and
//! its memory used again, so each address is named by the lines that had been written by the time of its stack.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use runlane_trace::base::bytes::text;

use super::frames::{FrameTable, SourceFrame};
use super::host::{self, Host};
use super::{NativeStack, is_made_up};
use crate::linux::machine;

const MAX_BYTES_PER_READ: u64 = 64 << 20;
const MAX_LINE_BYTES: usize = 4096;
/// Older lines cannot be later than any stack that is still to be named.
const MAX_PENDING_NANOS: u64 = 3_000_000_000;

/// The frame for the name on a line, or `None` if that code is no function of a program's.
pub type ParseName = Box<dyn Fn(&str) -> Option<SourceFrame> + Send>;

struct GeneratedCode {
    end: u64,
    name: String,
    /// The frame's made-up address, once a stack has needed it.
    frame: Option<Option<u64>>,
}

pub struct PerfMap {
    /// `None` in tests.
    file: Option<File>,
    parse_name: ParseName,
    frames: Arc<FrameTable>,
    unended_line: Vec<u8>,
    read_at: u64,
    /// Whole lines, each batch with the earliest time at which it can have been written.
    pending: VecDeque<(u64, Vec<u8>)>,
    /// By start. No two overlap.
    code: BTreeMap<u64, GeneratedCode>,
}

/// Parses `START SIZE NAME`, with hexadecimal numbers.
fn parse_line(line: &str) -> Option<(u64, GeneratedCode)> {
    let number = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.split_once(' ')?;
    let (size, name) = rest.split_once(' ')?;
    let start = number(start)?;
    let end = start.checked_add(number(size)?).filter(|&end| end > start)?;
    Some((start, GeneratedCode { end, name: name.to_owned(), frame: None }))
}

impl PerfMap {
    pub fn new(file: Option<File>, parse_name: ParseName, frames: Arc<FrameTable>) -> PerfMap {
        PerfMap {
            file,
            parse_name,
            frames,
            unended_line: Vec::new(),
            read_at: 0,
            pending: VecDeque::new(),
            code: BTreeMap::new(),
        }
    }

    /// The map that the process has open. Going by its descriptor rules out a stale file, or somebody else's.
    /// `should_remove` is asked only if there is one.
    pub fn of(host: &Host, parse_name: ParseName, should_remove: impl FnOnce() -> bool) -> Option<PerfMap> {
        let is_map = |path: &Path| {
            let name = host::file_name(path);
            name.starts_with("perf-") && name.trim_end_matches(" (deleted)").ends_with(".map")
        };
        let (link, path) = host::open_files(host.pid).find(|(link, path)| is_map(path) && link.is_file())?;
        let file = File::open(link).ok()?;
        if should_remove() {
            let _ = std::fs::remove_file(host::from_outside(host.pid, &path));
        }
        Some(PerfMap::new(Some(file), parse_name, Arc::clone(&host.runtimes.frames)))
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
            for (start, code) in text(&lines).lines().filter_map(parse_line) {
                while let Some((&old_start, old)) = self.code.range(..code.end).next_back()
                    && old.end > start
                {
                    self.code.remove(&old_start);
                }
                self.code.insert(start, code);
            }
        }
    }

    /// The made-up address of the function that was at `address` at `time`. Times must not go back.
    pub fn frame_at(&mut self, address: u64, time: u64) -> Option<u64> {
        self.apply_until(time);
        let (_, code) = self.code.range_mut(..=address).next_back().filter(|(_, code)| address < code.end)?;
        *code.frame.get_or_insert_with(|| Some(self.frames.address_of((self.parse_name)(&code.name)?)))
    }

    /// Names the stack's generated functions, and drops the runtime's stubs. Outside the innermost function, a native
    /// frame stays only if `is_worth_keeping`.
    pub fn add_frames(&mut self, stack: &mut NativeStack, is_worth_keeping: impl Fn(u64) -> bool) {
        if stack.time > self.read_at {
            self.read_new_lines();
        }
        let mut is_innermost = true;
        let mut has_function = false;
        let mut named = Vec::new();
        for &address in stack.addresses.iter() {
            // A return address may lie just past the end of its function.
            let instruction =
                if std::mem::take(&mut is_innermost) { address } else { address.wrapping_sub(1) };
            if (stack.is_generated)(instruction) {
                named.extend(self.frame_at(instruction, stack.time));
                has_function |= named.last().is_some_and(|&last| is_made_up(last));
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

    #[test]
    fn an_address_goes_by_the_function_that_was_there_at_the_time() {
        let frames = Arc::new(FrameTable::default());
        let frame = |name: &str| SourceFrame::of_runtime(Language::JavaScript, name);
        let mut map = PerfMap::new(None, Box::new(move |name| Some(frame(name))), Arc::clone(&frames));
        map.add_text(b"1000 100 first\n2000 10 ot", 10);
        map.add_text(b"her\n", 20);
        map.add_text(b"", 30);
        map.add_text(b"0x1080 100 second\n", 40);
        let [first, other, second] =
            ["first", "other", "second"].map(|name| Some(frames.address_of(frame(name))));
        assert_eq!([map.frame_at(0x1090, 25), map.frame_at(0x2000, 25)], [first, other]);
        assert_eq!([map.frame_at(0x1090, 45), map.frame_at(0x1000, 45)], [second, None]);
    }
}
