//! Parsers for the single columns of an event's line: the time, the CPU and flags, the task, and the event's name.
//!
//! A task's name can contain anything, so the columns before the event are read from right to left. Each of those
//! parsers takes its column off the end of `columns`.
//!
//! A `Scanner`'s `.0` is the bytes that it has not taken yet. Its `last_` methods take from the end, and the others
//! from the start. `literal` and `last_literal` take the given bytes and return `Some`, or take nothing.

use super::line::STACK_FOLLOWS;
use crate::event::Time;
use crate::format::linux::scanner::{Scanner, is_blank};
use crate::format::linux::{NO_CPU, Task};

/// What the last digit of a fraction of a second is worth in nanoseconds, for one digit, for two, and so on.
const LAST_DIGIT_NANOS: [u64; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];

/// The bytes that an event's name can have.
static IS_EVENT_NAME_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        byte += 1;
    }
    table
};

/// Takes a time: `12.345678` in seconds, `391619us#` in the latency format, or a plain count. The flag is true for a
/// plain count, which has no unit.
#[inline(always)]
pub fn time(columns: &mut Scanner) -> Option<(Time, bool)> {
    const NOT_A_PLAIN_COUNT: bool = false;
    const PLAIN_COUNT: bool = true;
    if let [.., b'u', b's', _delay_mark] = columns.0 {
        columns.0 = &columns.0[..columns.0.len() - 3];
        return Some((Time::from_nanos(columns.last_unsigned()?.checked_mul(1000)?), NOT_A_PLAIN_COUNT));
    }
    let with_time = *columns;
    let last = columns.last_unsigned()?;
    let digits = with_time.0.len() - columns.0.len();
    let after_number = *columns;
    let seconds = columns.last_literal(b".").and_then(Scanner::last_unsigned);
    if let (Some(seconds), 1..=9, Some(b' ' | b'\t' | b']')) = (seconds, digits, columns.0.last()) {
        let nanos = seconds.checked_mul(1_000_000_000)?.checked_add(last * LAST_DIGIT_NANOS[digits - 1])?;
        return Some((Time::from_nanos(nanos), NOT_A_PLAIN_COUNT));
    }
    // A plain count can touch the flags. If only three flags come before its digits, the first digit is the
    // fourth flag.
    *columns = after_number;
    let touching_bytes = Scanner(columns.0).last_while(|byte| byte != b' ' && byte != b']').len();
    let time_digits = digits.checked_sub(if touching_bytes == 3 { 1 } else { 0 })?;
    columns.0 = &with_time.0[..with_time.0.len() - time_digits];
    Some((Time::from_nanos(Scanner(&with_time.0[columns.0.len()..]).unsigned()?), PLAIN_COUNT))
}

/// Whether `word` can be ftrace's column of flags, of which a kernel prints four or more.
pub fn are_flags(word: &[u8]) -> bool {
    word.len() >= 4 && word.iter().all(|&byte| byte == b'.' || byte.is_ascii_alphanumeric())
}

/// Whether `word` can be the column of `perf script -F +misc`, such as `U` for user mode.
fn is_misc(word: &[u8]) -> bool {
    (1..=3).contains(&word.len()) && word.iter().all(|letter| b"KUHGgMESp".contains(letter))
}

/// Whether `word` looks like `411`, `410/411` or `-1`.
#[inline]
fn is_task_id(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'/' | b'-'))
}

/// Takes the CPU and the flags: `[003] d..2`, `[003]`, or `3d..2` in the latency format. If the line has neither, the
/// result is `NO_CPU` and no flags.
#[inline]
pub fn cpu_and_flags<'a>(columns: &mut Scanner<'a>) -> Option<(u32, &'a [u8])> {
    let before = *columns;
    let word = columns.last_while(|byte| !is_blank(byte) && byte != b']');
    let has_closing_bracket = columns.last_spaces().last_literal(b"]").is_some();
    if has_closing_bracket {
        let mut bracket = *columns;
        let number = bracket.last_unsigned();
        let is_unknown = bracket.last_literal(b"-").is_some();
        // In `a [2] 411  1.5:` the brackets belong to a name, and the word is the tid.
        if let Some(number) = number
            && bracket.last_literal(b"[").is_some()
            && !is_task_id(word)
        {
            *columns = bracket;
            return Some((if is_unknown { NO_CPU } else { u32::try_from(number).ok()? }, word));
        }
    }
    let mut cpu_then_flags = Scanner(word);
    match cpu_then_flags.unsigned() {
        Some(cpu) if are_flags(cpu_then_flags.0) => {
            columns.0 = &before.0[..before.0.len() - word.len()];
            Some((u32::try_from(cpu).ok()?, cpu_then_flags.0))
        }
        _ if is_misc(word) => Some((NO_CPU, &[])),
        _ => {
            *columns = before;
            Some((NO_CPU, &[]))
        }
    }
}

/// Takes the task's ids: ftrace's `comm-tid` with an optional `(tgid)`, or perf's `comm tid` or `comm pid/tid`. The
/// name stays in `columns`. ftrace's form is accepted only if the line `has_cpu`.
#[inline(always)]
pub fn task(columns: &mut Scanner, has_cpu: bool) -> Option<Task> {
    const UNKNOWN_TGID: i32 = -1;
    let mut tgid = None;
    let has_tgid_column = columns.last_literal(b")").is_some();
    if has_tgid_column {
        tgid = columns.last_unsigned();
        columns.last_while(|byte| byte == b' ' || byte == b'-');
        columns.last_literal(b"(")?.last_spaces();
    }
    let tid = columns.last_unsigned()? as i32;
    match columns.0 {
        // perf's unknown task is -1. That wins over ftrace's tid 1 with a name that ends in a space.
        [.., b' ' | b'\t' | b'/', b'-'] if tid == 1 => return Some(Task::UNKNOWN),
        [.., b'/'] => tgid = columns.last_literal(b"/")?.last_unsigned(),
        [.., b'-'] if has_cpu => {}
        [.., b' ' | b'\t'] | [] => {}
        _ => return None,
    }
    Some(Task { tid, tgid: tgid.map_or(UNKNOWN_TGID, |tgid| tgid as i32) })
}

/// Splits the text after the time into the event's name, without its system, and its fields.
#[inline(always)]
pub fn event(after_time: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_name = |byte: u8| IS_EVENT_NAME_BYTE[usize::from(byte)];
    let mut rest = Scanner(after_time);
    let leading_blanks = rest.take_while(is_blank);
    if leading_blanks.is_empty() {
        return None;
    }
    let mut name = rest.take_while(is_name);
    if name.is_empty() {
        let is_stack = matches!(rest.0, b"<stack trace>" | b"<user stack trace>");
        return is_stack.then_some((STACK_FOLLOWS, &[]));
    }
    // perf prints a sample's period before the event's name.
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
    // A name right after the colon means that the first name was the system's, as in `sched:sched_switch:`.
    if rest.literal(b":")?.0.first().is_some_and(|&byte| is_name(byte)) {
        name = rest.take_while(is_name);
        if rest.literal(b": ").is_none() {
            skip_modifiers(&mut rest)?;
        }
    }
    Some((name, rest.spaces().0))
}

/// Moves past what perf prints between an event's name and its fields. It prints an event as it was asked for:
/// `sched:sched_switch/call-graph=no/:` or `sched:sched_switch:k:`.
#[cold]
fn skip_modifiers(rest: &mut Scanner) -> Option<()> {
    if rest.literal(b"/").is_some() {
        rest.take_while(|byte| byte != b'/');
        rest.literal(b"/")?.take_while(|byte| byte.is_ascii_alphabetic());
    }
    rest.literal(b":")?;
    let mut after_modifiers = *rest;
    after_modifiers.take_while(|byte| byte.is_ascii_alphabetic());
    if after_modifiers.literal(b":").is_some() {
        *rest = after_modifiers;
    }
    Some(())
}
