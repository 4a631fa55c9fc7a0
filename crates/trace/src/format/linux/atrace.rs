//! Parses atrace lines: Android's convention for writing slices and counters to `trace_marker`, which many other
//! programs follow.
//!
//! A *slice* is a named piece of a program's work, and a `Level` is a counter's value.

use crate::event::Level;

/// One `trace_marker` line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atrace<'a> {
    /// `B|pid|name` begins a slice on the writing thread.
    Begin { pid: i32, name: &'a str },
    /// `E`, with anything after a bar, ends the thread's innermost slice.
    End,
    /// `S|pid|name|cookie` or `G|pid|track|name|cookie` begins an asynchronous slice. The cookie pairs it with its
    /// end.
    Start { pid: i32, track: &'a str, name: &'a str, cookie: &'a str },
    /// `F|pid|name|cookie` or `H|pid|track|cookie` ends an asynchronous slice. For `H`, `name` is empty.
    Finish { pid: i32, track: &'a str, name: &'a str, cookie: &'a str },
    /// `C|pid|name|value`
    Counter { pid: i32, name: &'a str, value: Level },
    /// `I|pid|name`
    Instant { pid: i32, name: &'a str },
    /// `N|pid|track|name`
    InstantOnTrack { pid: i32, track: &'a str, name: &'a str },
    /// The line starts like one of the forms above, but its fields do not parse.
    Malformed,
    /// Free text.
    Other,
}

/// Whether a recorder wrote the line only to relate its clock to another. Such a line is not shown as a mark.
pub fn is_clock_sync(line: &str) -> bool {
    line.starts_with("trace_event_clock_sync:")
}

impl Atrace<'_> {
    pub fn parse(line: &str) -> Atrace<'_> {
        match line.as_bytes() {
            [b'E'] | [b'E', b'|', ..] => Atrace::End,
            [form @ (b'B' | b'S' | b'F' | b'G' | b'H' | b'C' | b'I' | b'N'), b'|', ..] => {
                parse_fields(*form, &line[2..]).unwrap_or(Atrace::Malformed)
            }
            _ => Atrace::Other,
        }
    }
}

/// Parses the text after the first bar. `form` is the line's first letter.
fn parse_fields(form: u8, rest: &str) -> Option<Atrace<'_>> {
    let (pid, rest) = rest.split_once('|').unwrap_or((rest, ""));
    let pid = match pid.parse() {
        Ok(pid) => pid,
        // A beginning with a bad pid is kept, with -1 for unknown. If it were dropped, its end would close another
        // slice.
        Err(_) if form == b'B' => -1,
        Err(_) => return None,
    };
    Some(match form {
        b'B' => Atrace::Begin { pid, name: rest },
        b'I' => Atrace::Instant { pid, name: rest },
        b'N' => rest.split_once('|').map(|(track, name)| Atrace::InstantOnTrack { pid, track, name })?,
        b'S' => rest.rsplit_once('|').map(|(name, cookie)| Atrace::Start { pid, track: "", name, cookie })?,
        b'F' => {
            rest.rsplit_once('|').map(|(name, cookie)| Atrace::Finish { pid, track: "", name, cookie })?
        }
        b'G' => {
            let (track, rest) = rest.split_once('|')?;
            rest.rsplit_once('|').map(|(name, cookie)| Atrace::Start { pid, track, name, cookie })?
        }
        b'H' => {
            let (track, rest) = rest.split_once('|')?;
            Atrace::Finish { pid, track, name: "", cookie: rest.rsplit('|').next()? }
        }
        _ => parse_counter(pid, rest)?,
    })
}

/// Parses `name|value`. A name can contain bars and another field can follow the value, so the value is the first
/// field that is a number.
fn parse_counter(pid: i32, rest: &str) -> Option<Atrace<'_>> {
    rest.match_indices('|').find_map(|(bar, _)| {
        let value = rest[bar + 1..].split('|').next()?.trim();
        let value = value.parse().ok().map(Level::Whole).or_else(|| Level::of_real(value.parse().ok()?))?;
        Some(Atrace::Counter { pid, name: &rest[..bar], value })
    })
}
