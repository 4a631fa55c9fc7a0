//! Lines of `perf script` that lack a column: the time, as with `--per-thread`, or the event, as with `-F -event`.
//!
//! A sample's *period* is how much of its counter, such as cycles, the sample stands for.
//! A `Scanner`'s `.0` is the bytes that it has not taken yet. Its `last_` methods take from the end.

use memchr::memmem;

use super::line::EventLine;
use super::{columns, frame};
use crate::event::Time;
use crate::format::linux::NO_CPU;
use crate::format::linux::scanner::{Scanner, is_blank};

/// Stands for the event of a sample whose line does not name it.
pub const UNNAMED_SAMPLE: &[u8] = b"an unnamed event";

/// perf pads a period to ten columns, after a space. It pads a tid to fewer, which tells the two apart.
const PERIOD_COLUMNS: usize = 11;

/// Parses `comm tid [cpu] period event: ...`, in which the CPU and the period are optional. The line gets time zero.
#[cold]
pub fn without_time(text: &[u8]) -> Option<EventLine<'_>> {
    if text.starts_with(b"\t") {
        return None;
    }
    let ends_a_word = |&colon: &usize| text.get(colon + 1).is_none_or(|&next| is_blank(next));
    let colon = memchr::memchr_iter(b':', text).find(ends_a_word)?;
    let mut unparsed = Scanner(&text[..colon]);
    let event_name = unparsed.last_while(|byte| !is_blank(byte));
    let mut before_period = *unparsed.last_spaces();
    let ends_in_number = before_period.last_unsigned().is_some();
    let has_period =
        ends_in_number && unparsed.0.len() - before_period.last_spaces().0.len() >= PERIOD_COLUMNS;
    if has_period {
        unparsed = before_period;
    } else if !measures_time(event_name) {
        return None;
    }
    let after_columns = &text[unparsed.0.len()..];
    let (cpu, flags) = columns::cpu_and_flags(&mut unparsed)?;
    let has_cpu = cpu != NO_CPU;
    let task = columns::task(unparsed.last_spaces(), has_cpu)?;
    let (event, body) = columns::event(after_columns)?;
    Some(EventLine {
        time: Time::MIN,
        time_has_no_unit: false,
        cpu,
        task,
        flags,
        name: unparsed.0,
        after_columns,
        event,
        body,
    })
}

/// Whether `event` is one of perf's counters whose samples stand for CPU time.
pub fn measures_time(event: &[u8]) -> bool {
    [&b"cpu-clock"[..], b"task-clock", b"cycles"].iter().any(|name| memmem::find(event, name).is_some())
}

/// For a line without an event's name: guesses the event from the fields, and returns its name and the fields.
#[cold]
pub fn unnamed_event<'a>(up_to_time: &[u8], after_time: &'a [u8]) -> Option<(&'static [u8], &'a [u8])> {
    // Many other logs have a number and a colon, but few give microseconds or nanoseconds there.
    let fraction = Scanner(up_to_time).last_while(|byte| byte.is_ascii_digit());
    if !matches!(fraction.len(), 6 | 9) || !up_to_time[..up_to_time.len() - fraction.len()].ends_with(b".") {
        return None;
    }
    let fields = after_time.trim_ascii_start();
    let contains = |sign: &[u8]| memmem::find(fields, sign).is_some();
    let event: &[u8] = if fields.starts_with(b"prev_comm=") {
        b"sched_switch"
    } else if fields.starts_with(b"comm=") && contains(b" child_pid=") {
        b"sched_process_fork"
    } else if fields.starts_with(b"comm=") && contains(b" target_cpu=") {
        // The three kinds of wake-up print alike. Of several for one sleep, the first is the one that counts.
        b"sched_waking"
    } else if is_sample(after_time) {
        UNNAMED_SAMPLE
    } else if fields.starts_with(b"comm=") {
        b"unnamed"
    } else {
        return None;
    };
    Some((event, fields))
}

/// Whether `after_time` is what a sample's line ends in: a period, a frame, both or neither.
fn is_sample(after_time: &[u8]) -> bool {
    let (_, rest) = split_period(after_time);
    rest.is_empty() || frame::last_on_line(rest).is_some()
}

/// Takes a leading period off `after_time`. With no event's name in between, only its width tells a period
/// from an address.
pub fn split_period(after_time: &[u8]) -> (Option<u64>, &[u8]) {
    let mut rest = Scanner(after_time);
    let period = rest.spaces().unsigned();
    let is_whole_word = rest.0.first().is_none_or(|&next| is_blank(next));
    if period.is_some() && is_whole_word && after_time.len() - rest.0.len() < frame::ADDRESS_COLUMNS {
        (period, rest.0)
    } else {
        (None, after_time)
    }
}
