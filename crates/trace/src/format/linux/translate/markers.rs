//! Turns `trace_marker` lines into marks: instants for plain lines, and ranges for the pairs of beginning and end in
//! Android's atrace convention.
//!
//! A *mark* is a comment on an instant or a range of the trace.

use rustc_hash::FxHashMap;

use super::tasks::{Tasks, UNKNOWN_ID, tid};
use crate::event::{Emit, Event, Mark, Time};
use crate::format::linux::{Task, atrace};

/// Deeper nesting than this means that the ends were never written.
const MAX_DEPTH: usize = 512;

/// What an end has in common with the beginning that it closes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum RangeKey {
    /// `B|pid|name` and `E|pid` nest within a thread.
    Thread(i32),
    /// `S|pid|name|id` and `F|pid|name|id` can be written by different threads.
    Async(String),
}

/// A mark that the thread with the raw tid `thread` wrote. It is an instant if it has no `end`.
fn mark(time: Time, end: Option<Time>, text: String, thread: i32) -> Event {
    Event::Mark(Box::new(Mark { time, id: None, end, text, thread: tid(thread) }))
}

/// The start time and name of each range that has begun and not ended, innermost last.
#[derive(Default)]
pub struct OpenRanges {
    by_key: FxHashMap<RangeKey, Vec<(Time, String)>>,
}

impl OpenRanges {
    /// Handles a line that `thread` wrote. A beginning also gives the thread's process, which goes into `tasks`.
    pub fn marker(&mut self, time: Time, thread: i32, line: &str, tasks: &mut Tasks, out: &mut impl Emit) {
        let mut parts = line.splitn(3, '|');
        let phase = parts.next().unwrap_or("");
        let process = parts.next();
        let name = parts.next().unwrap_or("");
        let process = process.and_then(|process| process.parse::<i32>().ok());
        // The key is the line without its first letter, which is all that `S` and `F` differ in.
        let async_key = || RangeKey::Async(line[1..].to_owned());
        match (phase, process) {
            ("B", Some(tgid)) => {
                if thread > 0 {
                    tasks.learn_pid(time, Task { tid: thread, tgid }, out);
                }
                self.begin_range(RangeKey::Thread(thread), time, name, thread, out);
            }
            ("E", _) => self.end_range(&RangeKey::Thread(thread), time, thread, out),
            ("S", Some(_)) => {
                let name = name.rsplit_once('|').map_or(name, |(name, _)| name);
                self.begin_range(async_key(), time, name, thread, out);
            }
            ("F", Some(_)) => self.end_range(&async_key(), time, thread, out),
            // A counter's values are not marks.
            ("C", Some(_)) => {}
            ("I", Some(_)) => out.emit(mark(time, None, name.to_owned(), thread)),
            _ if atrace::is_clock_sync(line) => {}
            _ => out.emit(mark(time, None, line.to_owned(), thread)),
        }
    }

    fn begin_range(&mut self, key: RangeKey, time: Time, name: &str, thread: i32, out: &mut impl Emit) {
        let open = self.by_key.entry(key).or_default();
        if open.len() < MAX_DEPTH {
            open.push((time, name.to_owned()));
        } else {
            out.emit(mark(time, None, name.to_owned(), thread));
        }
    }

    fn end_range(&mut self, key: &RangeKey, end: Time, thread: i32, out: &mut impl Emit) {
        let Some(open) = self.by_key.get_mut(key) else { return };
        if let Some((time, name)) = open.pop() {
            out.emit(mark(time, Some(end), name, thread));
        }
        if open.is_empty() {
            self.by_key.remove(key);
        }
    }

    /// Emits the ranges that never ended, as instants.
    pub fn finish(&mut self, out: &mut impl Emit) {
        let mut open: Vec<_> = self.by_key.drain().collect();
        open.sort();
        for (key, ranges) in open {
            let thread = if let RangeKey::Thread(thread) = key { thread } else { UNKNOWN_ID };
            for (time, name) in ranges {
                out.emit(mark(time, None, name, thread));
            }
        }
    }
}
