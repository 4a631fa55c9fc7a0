//! Lines of `perf script` that lack a column: the time, as with `--per-thread`, or the event, as with `-F -event`.

use memchr::memmem;

use super::frame;
use super::line::{self, Line};
use crate::event::Time;
use crate::format::linux::NO_CPU;
use crate::format::linux::scanner::{Scanner, is_blank};

/// Stands for the event of a sample whose line does not name it.
pub const UNNAMED_SAMPLE: &[u8] = b"an unnamed event";

/// perf pads a period to ten columns, after a space. It pads a tid to fewer.
const PERIOD_COLUMNS: usize = 11;

/// `comm tid [cpu] period event: ...`, where the CPU and the period are optional. Its time is zero.
#[cold]
pub fn without_time(text: &[u8]) -> Option<Line<'_>> {
    if text.starts_with(b"\t") {
        return None;
    }
    let ends_a_word = |&colon: &usize| text.get(colon + 1).is_none_or(|&next| is_blank(next));
    let colon = memchr::memchr_iter(b':', text).find(ends_a_word)?;
    let mut columns = Scanner(&text[..colon]);
    let event_name = columns.last_while(|byte| !is_blank(byte));
    let mut before_period = *columns.last_spaces();
    let has_period = before_period.last_unsigned().is_some()
        && columns.0.len() - before_period.last_spaces().0.len() >= PERIOD_COLUMNS;
    if has_period {
        columns = before_period;
    } else if !measures_time(event_name) {
        return None;
    }
    let after_columns = &text[columns.0.len()..];
    let (cpu, flags) = line::cpu_and_flags(&mut columns)?;
    let task = line::task(columns.last_spaces(), cpu != NO_CPU)?;
    let (event, body) = line::event(after_columns)?;
    Some(Line {
        time: Time::MIN,
        is_bare_count: false,
        cpu,
        task,
        flags,
        name: columns.0,
        after_columns,
        event,
        body,
    })
}

pub fn measures_time(event: &[u8]) -> bool {
    [&b"cpu-clock"[..], b"task-clock", b"cycles"].iter().any(|name| memmem::find(event, name).is_some())
}

/// Tells the event from its fields, and returns it with them. `columns` end in the time.
#[cold]
pub fn unnamed_event<'a>(columns: &[u8], after_time: &'a [u8]) -> Option<(&'static [u8], &'a [u8])> {
    // Many logs have a number and a colon, but few give microseconds there.
    let fraction = Scanner(columns).last_while(|byte| byte.is_ascii_digit());
    if !matches!(fraction.len(), 6 | 9) || !columns[..columns.len() - fraction.len()].ends_with(b".") {
        return None;
    }
    let fields = after_time.trim_ascii_start();
    let has = |sign: &[u8]| memmem::find(fields, sign).is_some();
    let event: &[u8] = if fields.starts_with(b"prev_comm=") {
        b"sched_switch"
    } else if fields.starts_with(b"comm=") && has(b" child_pid=") {
        b"sched_process_fork"
    } else if fields.starts_with(b"comm=") && has(b" target_cpu=") {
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

/// Whether it is a period, a frame, both or neither.
fn is_sample(after_time: &[u8]) -> bool {
    let (_, rest) = split_period(after_time);
    rest.is_empty() || frame::last_on_line(rest).is_some()
}

/// Without the event's name between them, only its width tells a period from an address.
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
