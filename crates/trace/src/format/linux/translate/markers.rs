//! `trace_marker` lines: plain instants, and the ranges of Android's atrace convention.

use super::{Translator, tid};
use crate::event::{Emit, Event, Mark, Time};
use crate::format::linux::{Task, atrace};

/// Deeper nesting than this means that the ends were never written.
const MAX_DEPTH: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum RangeKey {
    /// `B|pid|name` and `E|pid` nest within a thread.
    Thread(i32),
    /// `S|pid|name|id` and `F|pid|name|id` can be written by different threads.
    Async(String),
}

fn mark(time: Time, end: Option<Time>, text: String, thread: i32) -> Event {
    Event::Mark(Box::new(Mark { time, id: None, end, text, thread: tid(thread) }))
}

impl Translator {
    pub(super) fn marker(&mut self, time: Time, thread: i32, line: &str, out: &mut impl Emit) {
        let mut parts = line.splitn(3, '|');
        let phase = parts.next().unwrap_or("");
        let process = parts.next();
        let name = parts.next().unwrap_or("");
        let process = process.and_then(|process| process.parse::<i32>().ok());
        let asynchronous = || RangeKey::Async(line[1..].to_owned());
        match (phase, process) {
            ("B", Some(tgid)) => {
                if thread > 0 {
                    self.learn_pid(time, Task { tid: thread, tgid }, out);
                }
                self.begin_range(RangeKey::Thread(thread), time, name, thread, out);
            }
            ("E", _) => self.end_range(&RangeKey::Thread(thread), time, thread, out),
            ("S", Some(_)) => {
                let name = name.rsplit_once('|').map_or(name, |(name, _)| name);
                self.begin_range(asynchronous(), time, name, thread, out);
            }
            ("F", Some(_)) => self.end_range(&asynchronous(), time, thread, out),
            // A counter's samples are no comment on anything.
            ("C", Some(_)) => {}
            ("I", Some(_)) => out.emit(mark(time, None, name.to_owned(), thread)),
            _ if atrace::is_clock_sync(line) => {}
            _ => out.emit(mark(time, None, line.to_owned(), thread)),
        }
    }

    fn begin_range(&mut self, key: RangeKey, time: Time, name: &str, thread: i32, out: &mut impl Emit) {
        match self.open_ranges.entry(key).or_default() {
            open if open.len() < MAX_DEPTH => open.push((time, name.to_owned())),
            _ => out.emit(mark(time, None, name.to_owned(), thread)),
        }
    }

    fn end_range(&mut self, key: &RangeKey, end: Time, thread: i32, out: &mut impl Emit) {
        let Some(open) = self.open_ranges.get_mut(key) else { return };
        if let Some((time, name)) = open.pop() {
            out.emit(mark(time, Some(end), name, thread));
        }
        if open.is_empty() {
            self.open_ranges.remove(key);
        }
    }

    /// Ranges that never ended become instants.
    pub fn finish(&mut self, out: &mut impl Emit) {
        let mut open: Vec<_> = self.open_ranges.drain().collect();
        open.sort();
        for (key, ranges) in open {
            let thread = if let RangeKey::Thread(thread) = key { thread } else { -1 };
            ranges.into_iter().for_each(|(time, name)| out.emit(mark(time, None, name, thread)));
        }
    }
}
