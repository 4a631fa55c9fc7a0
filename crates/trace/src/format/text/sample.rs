//! The lines of `perf script` that are CPU samples: `comm tid [cpu] time: period event: address name (path)`.

use super::abridged::{self, UNNAMED_SAMPLE};
use super::line::Line;
use crate::format::linux::Comm;
use crate::format::linux::scanner::{Scanner, is_blank};

pub struct SampleLine<'a> {
    pub period: Option<u64>,
    pub event: &'a [u8],
    /// What follows the event's name. It ends in the sample's one frame, if that has no chain.
    pub fields: &'a [u8],
    pub comm: Comm,
}

/// `None` for a tracepoint, which perf prints with its system, and for any line of ftrace's.
pub fn parse<'a>(line: &Line<'a>) -> Option<SampleLine<'a>> {
    let (period, event, fields) = if line.event == UNNAMED_SAMPLE {
        let (period, fields) = abridged::split_period(line.after_columns);
        (period, UNNAMED_SAMPLE, fields)
    } else {
        let mut rest = Scanner(line.after_columns);
        let period = rest.spaces().unsigned();
        let event = rest.spaces().take_while(|byte| !is_blank(byte)).strip_suffix(b":")?;
        if period.is_none() && !abridged::measures_time(event) || is_tracepoint(event) {
            return None;
        }
        (period, event, rest.0)
    };
    if period.is_none() && line.flags.len() >= 4 {
        // Only ftrace prints such flags, and it has no samples.
        return None;
    }
    let name = line.name.trim_ascii();
    Some(SampleLine { period, event, fields, comm: Comm::new(&name[..name.len().min(15)]) })
}

/// A tracepoint has its name after a colon, where a counter has only modifiers.
fn is_tracepoint(event: &[u8]) -> bool {
    let after_colon = event.split(|&byte| byte == b':').nth(1).unwrap_or_default();
    let modifiers = after_colon.split(|&byte| byte == b'/').next().unwrap_or_default();
    !modifiers.iter().all(|letter| b"ukhIGHpPSDWeb".contains(letter))
}
