//! Parses an event's line in any tool's layout.
//!
//! ```text
//! comm-tid  (tgid) [cpu] flags  time: event: ...         tracefs, atrace, trace-cmd; tgid and flags are optional
//! comm-tid  cpuflags  timeus#: event: ...                tracefs with latency-format
//! comm  pid/tid [cpu]  time:  period system:event: ...   perf script; pid, CPU and period are optional
//! ```
//!
//! The function_graph tracer has a layout of its own, in `graph`. Lines of `perf script` that lack the time or
//! the event's name are read in `abridged`.

use super::line::EventLine;
use super::{abridged, columns, graph};
use crate::format::linux::NO_CPU;
use crate::format::linux::scanner::Scanner;

/// The columns end within this many bytes, so a long line of something else costs little.
const MAX_COLUMN_BYTES: usize = 200;

/// `None` if `line` is not an event.
#[inline]
pub fn parse_line(line: &[u8]) -> Option<EventLine<'_>> {
    if line.first() == Some(&b'#') {
        return None;
    }
    // A task's name can have colons too, so each colon is tried as the one after the time.
    memchr::memchr_iter(b':', &line[..line.len().min(MAX_COLUMN_BYTES)])
        .find_map(|colon| parse_around_colon(&line[..colon], &line[colon + 1..]))
        .or_else(|| graph::parse(line))
        .or_else(|| abridged::without_time(line))
}

/// Parses a line that is split at the colon after its time.
#[inline]
fn parse_around_colon<'a>(before: &'a [u8], after: &'a [u8]) -> Option<EventLine<'a>> {
    let mut unparsed = Scanner(before);
    let (time, time_has_no_unit) = columns::time(&mut unparsed)?;
    let (cpu, flags) = columns::cpu_and_flags(unparsed.last_spaces())?;
    let has_cpu = cpu != NO_CPU;
    let task = columns::task(unparsed.last_spaces(), has_cpu)?;
    let Scanner(name) = unparsed;
    let (event, body) = match columns::event(after) {
        Some(named) => named,
        None => abridged::unnamed_event(before, after)?,
    };
    Some(EventLine { time, time_has_no_unit, cpu, task, flags, name, after_columns: after, event, body })
}
