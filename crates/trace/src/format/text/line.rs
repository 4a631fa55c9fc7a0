//! The columns before an event's fields, in each tool's layout.
//!
//! ```text
//! comm-tid  (tgid) [cpu] flags  time: event: ...      tracefs, atrace, trace-cmd; tgid and flags are optional
//! comm-tid  cpuflags  timeus#: event: ...             tracefs with latency-format
//! comm  pid/tid [cpu]  time:  period system:event: ...   perf script; pid, CPU and period are optional
//! ```
//!
//! The function_graph tracer has a layout of its own, in `graph`. Lines of `perf script` that lack the time or
//! the event's name are read in `abridged`.
//!
//! The leading name is never used: it is the tid's last known name, perhaps of a later thread.

use super::stacks::STACK_FOLLOWS;
use super::{abridged, graph};
use crate::event::{Time, WakeContext};
use crate::format::linux::scanner::{Scanner, is_blank};
use crate::format::linux::state::parse_number;
use crate::format::linux::{NO_CPU, Task, wake_context};

/// The columns end within this many bytes, so a long line of something else costs little.
const MAX_COLUMNS: usize = 200;

/// For a fraction of a second with one digit, with two, and so on.
const LAST_DIGIT_NANOS: [u64; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];

/// The bytes that an event's name can have.
static IS_IN_NAMES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        byte += 1;
    }
    table
};

/// Without their endings, the `\n\` of old systrace pages included.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1);
        let line = text.split_off(..length).filter(|line| !line.is_empty())?.trim_ascii_end();
        Some(line.strip_suffix(b"\\n\\").unwrap_or(line))
    })
}

/// The buffer that `trace-cmd report` names before an event. Empty for the main one.
pub fn instance(line: &[u8]) -> &[u8] {
    Scanner(line.trim_ascii_start()).take_while(|byte| byte != b' ').strip_suffix(b":").unwrap_or_default()
}

pub struct Line<'a> {
    pub time: Time,
    /// The time has no unit, so it may not be in nanoseconds.
    pub is_bare_count: bool,
    pub cpu: u32,
    pub task: Task,
    pub flags: &'a [u8],
    /// What precedes the task's id. It is trusted only for a sample.
    pub name: &'a [u8],
    /// All that follows the time, or the CPU if there is no time.
    pub after_columns: &'a [u8],
    pub event: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Line<'a> {
    #[inline]
    pub fn parse(line: &'a [u8]) -> Option<Line<'a>> {
        if line.first() == Some(&b'#') {
            return None;
        }
        // A name can have colons too, so each is tried as the one after the time.
        memchr::memchr_iter(b':', &line[..line.len().min(MAX_COLUMNS)])
            .find_map(|colon| Line::around(&line[..colon], &line[colon + 1..]))
            .or_else(|| graph::parse(line))
            .or_else(|| abridged::without_time(line))
    }

    #[inline]
    fn around(before: &'a [u8], after: &'a [u8]) -> Option<Line<'a>> {
        let mut columns = Scanner(before);
        let (time, is_bare_count) = time(&mut columns)?;
        let (cpu, flags) = cpu_and_flags(columns.last_spaces())?;
        let task = task(columns.last_spaces(), cpu != NO_CPU)?;
        let (event, body) = match event(after) {
            Some(named) => named,
            None => abridged::unnamed_event(before, after)?,
        };
        Some(Line {
            time,
            is_bare_count,
            cpu,
            task,
            flags,
            name: columns.0,
            after_columns: after,
            event,
            body,
        })
    }

    /// One flag tells an interrupt: `h`, `H`, `z` or `Z` a hard one, `s` a soft one. It is the third, or the fourth
    /// after a column for lazy preemption, and no other flag uses those letters.
    pub fn context(&self) -> WakeContext {
        match self.flags {
            [b'-', number @ ..] => str::from_utf8(number)
                .ok()
                .and_then(parse_number)
                .map_or(WakeContext::Unrecorded, wake_context),
            [_, _, rest @ ..] if rest.iter().any(|flag| b"hHzZ".contains(flag)) => WakeContext::Interrupt,
            [_, _, rest @ ..] if rest.contains(&b's') => WakeContext::SoftInterrupt,
            [_, _, _, ..] => WakeContext::Thread,
            _ => WakeContext::Unrecorded,
        }
    }
}

#[inline(always)]
pub fn time(columns: &mut Scanner) -> Option<(Time, bool)> {
    if let [.., b'u', b's', _delay_mark] = columns.0 {
        columns.0 = &columns.0[..columns.0.len() - 3];
        return Some((Time::from_nanos(columns.last_unsigned()?.checked_mul(1000)?), false));
    }
    let whole = *columns;
    let last = columns.last_unsigned()?;
    let digits = whole.0.len() - columns.0.len();
    let after_number = *columns;
    let seconds = columns.last_literal(b".").and_then(Scanner::last_unsigned);
    if let (Some(seconds), 1..=9, Some(b' ' | b'\t' | b']')) = (seconds, digits, columns.0.last()) {
        return Some((
            Time::from_nanos(
                seconds.checked_mul(1_000_000_000)?.checked_add(last * LAST_DIGIT_NANOS[digits - 1])?,
            ),
            false,
        ));
    }
    // A bare count can touch the flags, of which the fourth may be a digit too.
    *columns = after_number;
    let touching = Scanner(columns.0).last_while(|byte| byte != b' ' && byte != b']').len();
    let own_digits = digits.checked_sub(if touching == 3 { 1 } else { 0 })?;
    columns.0 = &whole.0[..whole.0.len() - own_digits];
    Some((Time::from_nanos(Scanner(&whole.0[columns.0.len()..]).unsigned()?), true))
}

/// Kernels have from four to seven or more.
pub fn are_flags(word: &[u8]) -> bool {
    word.len() >= 4 && word.iter().all(|&byte| byte == b'.' || byte.is_ascii_alphanumeric())
}

/// The column of `perf script -F +misc`, such as `U` for user mode.
fn is_misc(word: &[u8]) -> bool {
    (1..=3).contains(&word.len()) && word.iter().all(|letter| b"KUHGgMESp".contains(letter))
}

/// `411`, `410/411` or `-1`.
#[inline]
fn is_task_id(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'/' | b'-'))
}

#[inline]
pub fn cpu_and_flags<'a>(columns: &mut Scanner<'a>) -> Option<(u32, &'a [u8])> {
    let before = *columns;
    let word = columns.last_while(|byte| !is_blank(byte) && byte != b']');
    if columns.last_spaces().last_literal(b"]").is_some() {
        let mut bracket = *columns;
        let number = bracket.last_unsigned();
        let is_unknown = bracket.last_literal(b"-").is_some();
        // In `a [2] 411  1.5:` the brackets belong to a name, and the word is the tid.
        if let (Some(number), Some(_), false) = (number, bracket.last_literal(b"["), is_task_id(word)) {
            *columns = bracket;
            return Some((if is_unknown { NO_CPU } else { u32::try_from(number).ok()? }, word));
        }
    }
    let mut joined = Scanner(word);
    match joined.unsigned() {
        Some(cpu) if are_flags(joined.0) => {
            columns.0 = &before.0[..before.0.len() - word.len()];
            Some((u32::try_from(cpu).ok()?, joined.0))
        }
        _ if is_misc(word) => Some((NO_CPU, &[])),
        _ => {
            *columns = before;
            Some((NO_CPU, &[]))
        }
    }
}

#[inline(always)]
pub fn task(columns: &mut Scanner, has_cpu: bool) -> Option<Task> {
    let mut tgid = None;
    if columns.last_literal(b")").is_some() {
        tgid = columns.last_unsigned();
        columns.last_while(|byte| byte == b' ' || byte == b'-');
        columns.last_literal(b"(")?.last_spaces();
    }
    let tid = columns.last_unsigned()? as i32;
    match columns.0 {
        // perf's unknown task, as opposed to tid 1 of a name that ends in a space.
        [.., b' ' | b'\t' | b'/', b'-'] if tid == 1 => return Some(Task::UNKNOWN),
        [.., b'/'] => tgid = columns.last_literal(b"/")?.last_unsigned(),
        [.., b'-'] if has_cpu => {}
        [.., b' ' | b'\t'] | [] => {}
        _ => return None,
    }
    Some(Task { tid, tgid: tgid.map_or(-1, |tgid| tgid as i32) })
}

/// The event's name without its system, and its fields.
#[inline(always)]
pub fn event(after_time: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_name = |byte: u8| IS_IN_NAMES[usize::from(byte)];
    let mut rest = Scanner(after_time);
    if rest.take_while(is_blank).is_empty() {
        return None;
    }
    let mut name = rest.take_while(is_name);
    if name.is_empty() {
        let is_stack = matches!(rest.0, b"<stack trace>" | b"<user stack trace>");
        return is_stack.then_some((STACK_FOLLOWS, &[]));
    }
    if name[0].is_ascii_digit() && rest.literal(b" ").is_some() {
        name = rest.spaces().take_while(is_name);
    }
    if name.starts_with(b"PERF_RECORD_") {
        return Some((name, rest.spaces().0));
    }
    // tracefs prints system calls as `sys_futex(uaddr: 7f00, …)` and `sys_futex -> 0x0`.
    if matches!(rest.0, [b'(', ..] | [b' ', b'-', b'>', ..]) && name.starts_with(b"sys_") {
        return Some((name, rest.spaces().0));
    }
    // perf prints a counter as it was asked for: `cpu-clock/period=100/:`, `cpu_core/cycles/P:` or `l2.misses:u:`.
    if matches!(rest.0, [b'/' | b'.', ..]) {
        rest.take_while(|byte| byte != b' ').strip_suffix(b":")?;
        return Some((name, rest.spaces().0));
    }
    if rest.literal(b":")?.0.first().is_some_and(|&byte| is_name(byte)) {
        name = rest.take_while(is_name);
        if rest.literal(b": ").is_none() {
            skip_modifiers(&mut rest)?;
        }
    }
    Some((name, rest.spaces().0))
}

/// perf prints an event as it was asked for: `sched:sched_switch/call-graph=no/:` or `sched:sched_switch:k:`.
#[cold]
fn skip_modifiers(rest: &mut Scanner) -> Option<()> {
    if rest.literal(b"/").is_some() {
        rest.take_while(|byte| byte != b'/');
        rest.literal(b"/")?.take_while(|byte| byte.is_ascii_alphabetic());
    }
    rest.literal(b":")?;
    let mut further = *rest;
    further.take_while(|byte| byte.is_ascii_alphabetic());
    if further.literal(b":").is_some() {
        *rest = further;
    }
    Some(())
}
