//! Android's convention for `trace_marker` lines, which many other programs follow.

use crate::event::Level;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atrace<'a> {
    /// `B|pid|name`
    Begin {
        pid: i32,
        name: &'a str,
    },
    /// `E`, with anything after a bar.
    End,
    /// `S|pid|name|cookie`, or `G|pid|track|name|cookie`.
    Start {
        pid: i32,
        track: &'a str,
        name: &'a str,
        cookie: &'a str,
    },
    /// `F|pid|name|cookie`, or `H|pid|track|cookie`, which is matched by no name.
    Finish {
        pid: i32,
        track: &'a str,
        name: &'a str,
        cookie: &'a str,
    },
    /// `C|pid|name|value`
    Counter {
        pid: i32,
        name: &'a str,
        value: Level,
    },
    /// `I|pid|name`
    Instant {
        pid: i32,
        name: &'a str,
    },
    /// `N|pid|track|name`
    InstantOnTrack {
        pid: i32,
        track: &'a str,
        name: &'a str,
    },
    Malformed,
    /// Free text.
    Other,
}

/// Recorders write it to relate their clock to another. It is no comment on anything.
pub fn is_clock_sync(line: &str) -> bool {
    line.starts_with("trace_event_clock_sync:")
}

impl Atrace<'_> {
    pub fn parse(line: &str) -> Atrace<'_> {
        match line.as_bytes() {
            [b'E'] | [b'E', b'|', ..] => Atrace::End,
            [form @ (b'B' | b'S' | b'F' | b'G' | b'H' | b'C' | b'I' | b'N'), b'|', ..] => {
                with_pid(*form, &line[2..]).unwrap_or(Atrace::Malformed)
            }
            _ => Atrace::Other,
        }
    }
}

fn with_pid(form: u8, rest: &str) -> Option<Atrace<'_>> {
    let (pid, rest) = rest.split_once('|').unwrap_or((rest, ""));
    // A beginning that was dropped would leave its end to close another slice.
    let pid = pid.parse().ok().or((form == b'B').then_some(-1))?;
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
        _ => counter(pid, rest)?,
    })
}

/// A name can have bars in it, and a further field can follow the value.
fn counter(pid: i32, rest: &str) -> Option<Atrace<'_>> {
    rest.match_indices('|').find_map(|(bar, _)| {
        let value = rest[bar + 1..].split('|').next()?.trim();
        let value = value.parse().ok().map(Level::Whole).or_else(|| Level::of_real(value.parse().ok()?))?;
        Some(Atrace::Counter { pid, name: &rest[..bar], value })
    })
}
