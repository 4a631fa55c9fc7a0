//! Tasks as the kernel and its tools print them.
//!
//! A name can hold any separator, so it ends where a whole run of numeric fields begins.

use super::Comm;
use super::scanner::Scanner;

pub const LONGEST_NAME: usize = 15;
/// Some vendors' kernels have longer names.
const LONGEST_TOLERATED: usize = 64;

/// Takes the longest possible name after which `fields` match. They start with `separator`.
#[inline]
pub fn name_then<'a, T>(
    text: &mut Scanner<'a>,
    separator: u8,
    fields: impl Fn(&mut Scanner<'a>) -> Option<T>,
) -> Option<(Comm, T)> {
    let bytes = text.0;
    let lengths = (0..=LONGEST_NAME).rev().chain(LONGEST_NAME + 1..LONGEST_TOLERATED);
    for length in lengths.filter(|&length| bytes.get(length) == Some(&separator)) {
        let mut rest = Scanner(&bytes[length + 1..]);
        if let Some(found) = fields(&mut rest) {
            *text = rest;
            return Some((Comm::from_start(bytes, length), found));
        }
    }
    None
}

/// `tid [prio]`, after a name in the style of libtraceevent's plugin.
#[inline(always)]
pub fn plugin_task(text: &mut Scanner) -> Option<(i32, i16)> {
    let tid = text.signed()?;
    let priority = text.literal(b" [")?.signed()?;
    text.literal(b"]").map(|_| (tid, priority as i16))
}

/// The number after `key`, which must be a word of its own.
pub fn number_field(text: &mut Scanner, key: &[u8]) -> Option<i32> {
    let number = text.literal(key)?.signed()?;
    matches!(text.0, [] | [b' ', ..]).then_some(number)
}

/// The task that a wake-up or an exit is about. `body` is left at the fields after its tid.
#[inline]
pub fn subject(body: &mut Scanner) -> Option<(Comm, i32)> {
    let usual =
        |text: &mut Scanner| text.literal(b"pid=")?.signed().filter(|_| text.literal(b" prio=").is_some());
    let mut keyed = *body;
    if let Some(found) = keyed.literal(b"comm=").and_then(|text| name_then(text, b' ', usual)) {
        *body = keyed;
        return Some(found);
    }
    name_then(body, b':', |text| Some(plugin_task(text)?.0)).or_else(|| sparse_subject(body))
}

#[cold]
fn sparse_subject(body: &mut Scanner) -> Option<(Comm, i32)> {
    match body.literal(b"comm=") {
        Some(name) => name_then(name, b' ', |text| number_field(text, b"pid=")),
        None => Some((Comm::default(), number_field(body, b"pid=")?)),
    }
}

/// The word after `key`, wherever that stands.
pub fn word_after<'a>(text: Scanner<'a>, key: &[u8]) -> Option<&'a [u8]> {
    let at = memchr::memmem::find_iter(text.0, key)
        .find(|&at| at == 0 || matches!(text.0[at - 1], b' ' | b'['))?;
    Some(Scanner(&text.0[at + key.len()..]).take_while(|byte| byte != b' '))
}

/// Decimal, or hexadecimal after `0x`.
pub fn number_after(text: Scanner, key: &[u8]) -> Option<u64> {
    let word = str::from_utf8(word_after(text, key)?).ok()?;
    super::state::parse_number(word).or_else(|| Some(word.parse::<i64>().ok()? as u64))
}
