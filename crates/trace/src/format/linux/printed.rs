//! Parses the tasks and fields of events, as the kernel and its tools print them.
//!
//! A task's name can contain any separator, so a name is taken to end only where all the expected fields follow.

use super::Comm;
use super::scanner::Scanner;

/// The most bytes in a task's name on a mainline kernel.
pub const LONGEST_NAME: usize = 15;
/// Some vendors' kernels have longer names.
const VENDOR_NAME_LIMIT: usize = 64;

/// Parses a task's name, then `separator`, then whatever `fields` parses, and advances `text` past them all.
///
/// It takes the longest name of up to [`LONGEST_NAME`] bytes after which `fields` succeeds, or else the shortest
/// longer one.
#[inline]
pub fn parse_name_then<'a, T>(
    text: &mut Scanner<'a>,
    separator: u8,
    fields: impl Fn(&mut Scanner<'a>) -> Option<T>,
) -> Option<(Comm, T)> {
    let bytes = text.0;
    let lengths = (0..=LONGEST_NAME).rev().chain(LONGEST_NAME + 1..VENDOR_NAME_LIMIT);
    for length in lengths.filter(|&length| bytes.get(length) == Some(&separator)) {
        let mut rest = Scanner(&bytes[length + 1..]);
        if let Some(found) = fields(&mut rest) {
            *text = rest;
            return Some((Comm::from_start(bytes, length), found));
        }
    }
    None
}

/// Parses `tid [prio]`, which follows a task's name in the output of libtraceevent's plugin.
#[inline(always)]
pub fn parse_tid_and_priority(text: &mut Scanner) -> Option<(i32, i16)> {
    let tid = text.signed()?;
    let priority = text.literal(b" [")?.signed()?;
    text.literal(b"]")?;
    Some((tid, priority as i16))
}

/// Parses `key` and a number at the start of `text`. A space or the end of the text must follow the number.
pub fn number_field(text: &mut Scanner, key: &[u8]) -> Option<i32> {
    let number = text.literal(key)?.signed()?;
    matches!(text.0, [] | [b' ', ..]).then_some(number)
}

/// Parses the name and tid of the task that a wake-up or an exit is about, and advances `body` past them.
#[inline]
pub fn subject(body: &mut Scanner) -> Option<(Comm, i32)> {
    let tid_before_priority = |text: &mut Scanner| {
        let tid = text.literal(b"pid=")?.signed()?;
        text.literal(b" prio=")?;
        Some(tid)
    };
    let mut keyed = *body;
    if let Some(found) =
        keyed.literal(b"comm=").and_then(|text| parse_name_then(text, b' ', tid_before_priority))
    {
        *body = keyed;
        return Some(found);
    }
    parse_name_then(body, b':', |text| parse_tid_and_priority(text).map(|(tid, _priority)| tid))
        .or_else(|| sparse_subject(body))
}

/// Parses the rare forms that have no priority: `comm=NAME pid=7`, or just `pid=7`.
#[cold]
fn sparse_subject(body: &mut Scanner) -> Option<(Comm, i32)> {
    match body.literal(b"comm=") {
        Some(name) => parse_name_then(name, b' ', |text| number_field(text, b"pid=")),
        None => Some((Comm::default(), number_field(body, b"pid=")?)),
    }
}

/// The word after `key`, which may start any word of `text`.
pub fn word_after<'a>(text: Scanner<'a>, key: &[u8]) -> Option<&'a [u8]> {
    let start = memchr::memmem::find_iter(text.0, key)
        .find(|&start| start == 0 || matches!(text.0[start - 1], b' ' | b'['))?;
    Some(Scanner(&text.0[start + key.len()..]).take_while(|byte| byte != b' '))
}

/// The number after `key`, which may start any word of `text`. It is decimal, or hexadecimal after `0x`.
pub fn number_after(text: Scanner, key: &[u8]) -> Option<u64> {
    let word = str::from_utf8(word_after(text, key)?).ok()?;
    super::state::parse_number(word).or_else(|| Some(word.parse::<i64>().ok()? as u64))
}
