//! Finds *torn* stacks, in which a function is shown under a caller that never called it.
//!
//! From Python 3.11 on, each call reuses the memory of the last one that returned. Frames are read one at a time, so in
//! code of very short calls each may be of another moment. Reading again does not show that, since the same accident
//! repeats. The source does: a call is torn if the caller never names the function, while another caller does.
//!
//! In any version, a generator that yields while it is read loses its caller, and seems to be the outermost frame. That
//! can happen in any number of readings in a row, so here too the source decides.

use std::hash::BuildHasher;
use std::io::Read;
use std::path::Path;

use py_spy::Frame;
use runlane_trace::base::bytes::text;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::linux::runtimes::host;

const MAX_SOURCE_BYTES: u64 = 2 << 20;
const MAX_SOURCES: usize = 1000;
const MAX_CALLS: usize = 100_000;
/// A call that the source does not name is real, as through a callback, once it has been read twice in a row this often
/// with no failure between.
const CONFIRMATIONS: u8 = 6;

/// The outermost frame of a thread that Python started itself.
const ROOTS: [&str; 3] = ["<module>", "_bootstrap", "_run_module_as_main"];

/// Stands for the frames that were dropped. Its file makes it a library's.
const GAP: &str = "(changed while read)";
const GAP_FILE: &str = "<frozen runtime>";

/// A hash of a function's file and name.
type Function = u64;

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Named,
    /// With the number of times in a row that a second reading agreed.
    Unnamed(u8),
}

pub struct TearFinder {
    pid: u32,
    can_tear: bool,
    /// The lines of each file. Empty if it cannot be read.
    sources: FxHashMap<String, Vec<String>>,
    /// By caller and callee.
    calls: FxHashMap<(Function, Function), Call>,
    /// The functions that some caller names.
    named: FxHashSet<Function>,
    /// The callers and callees of the stacks that were sound.
    sound_calls: FxHashSet<(Function, Function)>,
    sound_callees: FxHashSet<Function>,
}

fn function_of(frame: &Frame) -> Function {
    FxBuildHasher.hash_one((&frame.filename, &frame.name))
}

pub fn has_usual_root(frames: &[Frame]) -> bool {
    frames.last().is_none_or(|outermost| ROOTS.contains(&bare(&outermost.name)))
}

pub fn have_same_root(one: &[Frame], other: &[Frame]) -> bool {
    one.last().map(function_of) == other.last().map(function_of)
}

fn indentation(line: &str) -> Option<usize> {
    let code = line.trim_start();
    // A signature that takes several lines ends with a bracket under its `def`.
    (!code.is_empty() && !code.starts_with(['#', ')'])).then_some(line.len() - code.len())
}

/// The lines of the function that is called `name` and holds the line with the index `index`.
fn body<'a>(lines: &'a [String], name: &str, index: usize) -> Option<&'a [String]> {
    let is_its_start = |line: &String| {
        let code = line.trim_start().trim_start_matches("async ");
        code.strip_prefix("def ")
            .and_then(|rest| rest.strip_prefix(name))
            .is_some_and(|rest| rest.starts_with(['(', '[']))
    };
    let start = lines.get(..=index)?.iter().rposition(is_its_start)?;
    let depth = indentation(&lines[start]);
    let length =
        lines[index + 1..].iter().position(|line| indentation(line).is_some_and(|own| Some(own) <= depth));
    Some(&lines[start..length.map_or(lines.len(), |length| index + 1 + length)])
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

/// `Cart.add` is defined and called as `add`.
fn bare(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// Whether the caller's source names the callee. `None` if that cannot be told, as of a module or a lambda.
fn names_callee(lines: &[String], caller: &Frame, callee: &Frame) -> Option<bool> {
    let index = usize::try_from(caller.line).ok()?.checked_sub(1)?;
    let wanted = bare(&callee.name);
    let has_it = |line: &String| {
        let line = if line.trim_start().starts_with("def ") {
            line.split_once('(').map_or("", |(_, rest)| rest)
        } else {
            line
        };
        words(line).any(|word| word == wanted)
    };
    if lines.get(index).is_some_and(has_it) {
        return Some(true);
    }
    Some(body(lines, bare(&caller.name), index)?.iter().any(has_it))
}

/// Whether the function of `frame` is a generator or a coroutine. `None` if the source does not tell.
fn can_yield(lines: &[String], frame: &Frame) -> Option<bool> {
    if frame.name.ends_with("<genexpr>") {
        return Some(true);
    }
    let index = usize::try_from(frame.line).ok()?.checked_sub(1)?;
    let body = body(lines, bare(&frame.name), index)?;
    Some(body.iter().flat_map(|line| words(line)).any(|word| ["yield", "await"].contains(&word)))
}

/// Whether any line of a file calls the function by its name.
fn is_called_in(lines: &[String], callee: &Frame) -> bool {
    let call = format!("{}(", bare(&callee.name));
    let is_whole_word = |line: &str, start: usize| {
        !line[..start].ends_with(|letter: char| letter.is_alphanumeric() || letter == '_')
    };
    let calls_it = |line: &String| {
        line.match_indices(&call)
            .any(|(start, _)| is_whole_word(line, start) && !line[..start].ends_with("def "))
    };
    // Python calls special methods by itself, wherever else the source does.
    !call.starts_with("__") && lines.iter().any(calls_it)
}

impl TearFinder {
    pub fn new(pid: u32, can_tear: bool) -> TearFinder {
        TearFinder {
            pid,
            can_tear,
            sources: FxHashMap::default(),
            calls: FxHashMap::default(),
            named: FxHashSet::default(),
            sound_calls: FxHashSet::default(),
            sound_callees: FxHashSet::default(),
        }
    }

    fn source(&mut self, path: &str) -> &[String] {
        if self.sources.len() == MAX_SOURCES {
            self.sources.clear();
        }
        let read = || {
            let path = host::from_outside(self.pid, Path::new(path));
            // The program chooses the path, and opening a pipe or a device could block or do worse.
            if !path.is_file() || path.extension().is_none_or(|extension| extension != "py") {
                return None;
            }
            let mut bytes = Vec::new();
            std::fs::File::open(path).ok()?.take(MAX_SOURCE_BYTES).read_to_end(&mut bytes).ok()?;
            Some(text(&bytes).lines().map(str::to_owned).collect())
        };
        self.sources.entry(path.to_owned()).or_insert_with(|| read().unwrap_or_default())
    }

    fn is_call_torn(&mut self, caller: &Frame, callee: &Frame) -> bool {
        let key = (function_of(caller), function_of(callee));
        let call = match self.calls.get(&key) {
            Some(&call) => call,
            None if self.calls.len() == MAX_CALLS => return false,
            None => match names_callee(self.source(&caller.filename), caller, callee) {
                None => return false,
                Some(true) => {
                    if !bare(&callee.name).starts_with("__") {
                        self.named.insert(key.1);
                    }
                    *self.calls.entry(key).or_insert(Call::Named)
                }
                Some(false) => {
                    if is_called_in(self.source(&caller.filename), callee) {
                        self.named.insert(key.1);
                    }
                    *self.calls.entry(key).or_insert(Call::Unnamed(0))
                }
            },
        };
        matches!(call, Call::Unnamed(count) if count < CONFIRMATIONS) && self.named.contains(&key.1)
    }

    /// `frames` are innermost first.
    pub fn is_torn(&mut self, frames: &[Frame]) -> bool {
        self.can_tear && frames.windows(2).any(|pair| self.is_call_torn(&pair[1], &pair[0]))
    }

    /// Whether the outermost of `frames` may only seem to be that, because it yielded while it was read.
    pub fn may_have_lost_callers(&mut self, frames: &[Frame]) -> bool {
        let Some(outermost) = frames.last() else { return false };
        can_yield(self.source(&outermost.filename), outermost)
            .unwrap_or_else(|| self.sound_callees.contains(&function_of(outermost)))
    }

    /// A torn stack without its torn part. Its innermost frames were read first, and are where the thread was. Its
    /// outermost are those that it shares with all of `nearby`, which were read just before and after it.
    pub fn without_torn_part(&mut self, frames: &[Frame], nearby: &[&[Frame]]) -> Vec<Frame> {
        let torn: Vec<usize> = (1..frames.len())
            .filter(|&caller| self.can_tear && self.is_call_torn(&frames[caller], &frames[caller - 1]))
            .collect();
        let inner = &frames[..torn.first().copied().unwrap_or(frames.len())];
        let beyond_tears = &frames[torn.last().map_or(0, |last| last + 1)..];
        let own_outer = has_usual_root(frames).then_some(beyond_tears);
        let rooted = nearby.iter().copied().filter(|other| !other.is_empty() && has_usual_root(other));
        let outer = own_outer.into_iter().chain(rooted).reduce(|shared, other| {
            let pairs = shared.iter().rev().zip(other.iter().rev());
            &shared[shared.len()
                - pairs.take_while(|(one, other)| function_of(one) == function_of(other)).count()..]
        });
        let gap = inner.first().map(|any| Frame {
            name: GAP.to_owned(),
            filename: GAP_FILE.to_owned(),
            line: 0,
            ..any.clone()
        });
        [inner, gap.as_slice(), outer.unwrap_or_default()].concat()
    }

    pub fn note_sound(&mut self, frames: &[Frame]) {
        if self.sound_calls.len() < MAX_CALLS {
            self.sound_calls
                .extend(frames.windows(2).map(|pair| (function_of(&pair[1]), function_of(&pair[0]))));
            self.sound_callees.extend(frames.windows(2).map(|pair| function_of(&pair[0])));
        }
    }

    /// `rootless` with the callers that it lost, if the `sound` stack that was read next has a function that is known to
    /// call it.
    pub fn rejoined(&self, rootless: &[Frame], sound: &[Frame]) -> Option<Vec<Frame>> {
        let callee = function_of(rootless.last()?);
        let caller =
            sound.iter().position(|frame| self.sound_calls.contains(&(function_of(frame), callee)))?;
        Some([rootless, &sound[caller..]].concat())
    }

    /// Learns from two readings of one thread, the second directly after the first, which unnamed calls last.
    pub fn compare(&mut self, first: &[Frame], second: &[Frame]) {
        let mut has_agreed = true;
        let mut seconds = second.iter().rev().skip(1);
        for pair in first.windows(2).rev() {
            has_agreed &= seconds.next().is_some_and(|own| function_of(own) == function_of(&pair[0]));
            if let Some(Call::Unnamed(count)) =
                self.calls.get_mut(&(function_of(&pair[1]), function_of(&pair[0])))
                && *count < CONFIRMATIONS
            {
                *count = if has_agreed { *count + 1 } else { 0 };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(calls: &[(&str, i32)]) -> Vec<Frame> {
        let frame = |&(name, line): &(&str, i32)| Frame {
            name: name.to_owned(),
            filename: "app.py".to_owned(),
            module: None,
            short_filename: None,
            line,
            locals: None,
            is_entry: false,
            is_shim_entry: false,
        };
        calls.iter().map(frame).collect()
    }

    #[test]
    fn a_call_that_only_another_function_names_is_torn_until_it_is_seen_to_last() {
        let source =
            "def parse(row):\n    n = 1\n    return split(row)\n\ndef apply(step):\n    return step()\n";
        let mut finder = TearFinder::new(0, true);
        finder.sources.insert("app.py".to_owned(), source.lines().map(str::to_owned).collect());
        let callback = stack(&[("split", 9), ("apply", 6)]);
        assert!(!finder.is_torn(&stack(&[("handler", 9), ("apply", 6)])));
        assert!(!finder.is_torn(&stack(&[("split", 9), ("parse", 2)])));
        for _ in 0..CONFIRMATIONS {
            assert!(finder.is_torn(&callback));
            finder.compare(&callback, &callback);
        }
        assert!(!finder.is_torn(&callback));
    }

    #[test]
    fn a_generator_is_not_taken_for_the_outermost_function() {
        let source = "def rows():\n    n = 1\n    yield n\n\nasync def fetch():\n    await get()\n\ndef on_event():\n    pass\n";
        let mut finder = TearFinder::new(0, false);
        finder.sources.insert("app.py".to_owned(), source.lines().map(str::to_owned).collect());
        for (name, line, has_lost) in
            [("rows", 2, true), ("fetch", 6, true), ("main.<genexpr>", 1, true), ("on_event", 9, false)]
        {
            assert_eq!(finder.may_have_lost_callers(&stack(&[(name, line)])), has_lost, "{name}");
        }

        let without_source = stack(&[("compiled", 40)]);
        assert!(!finder.may_have_lost_callers(&without_source));
        finder.note_sound(&stack(&[("compiled", 40), ("<module>", 1)]));
        assert!(finder.may_have_lost_callers(&without_source));
    }
}
