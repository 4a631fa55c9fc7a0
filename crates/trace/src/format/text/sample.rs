//! Parses the lines of `perf script` that are CPU samples: `comm tid [cpu] time: period event: address name (path)`.

use super::abridged::{self, UNNAMED_SAMPLE};
use super::line::EventLine;
use crate::format::linux::Comm;
use crate::format::linux::scanner::{Scanner, is_blank};

/// The longest name that Linux gives a task.
const MAX_COMM_BYTES: usize = 15;

pub struct SampleLine<'a> {
    /// How much of the counter the sample stands for.
    pub period: Option<u64>,
    /// The counter as perf printed it, with any modifiers.
    pub event: &'a [u8],
    /// What follows the event's name. If the sample has no call chain, this ends in the sample's one frame.
    pub fields: &'a [u8],
    pub comm: Comm,
}

/// `None` if `line` is no sample: a tracepoint, which perf prints with its system, or any line from ftrace.
pub fn parse<'a>(line: &EventLine<'a>) -> Option<SampleLine<'a>> {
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
        let Scanner(fields) = rest;
        (period, event, fields)
    };
    if period.is_none() && line.flags.len() >= 4 {
        // Only ftrace prints four or more flags, and it has no samples.
        return None;
    }
    let name = line.name.trim_ascii();
    Some(SampleLine { period, event, fields, comm: Comm::new(&name[..name.len().min(MAX_COMM_BYTES)]) })
}

/// Whether `event` is like `sched:sched_switch` rather than `cycles:u`: a counter has only modifiers after its colon.
fn is_tracepoint(event: &[u8]) -> bool {
    let after_colon = event.split(|&byte| byte == b':').nth(1).unwrap_or_default();
    let modifiers = after_colon.split(|&byte| byte == b'/').next().unwrap_or_default();
    !modifiers.iter().all(|letter| b"ukhIGHpPSDWeb".contains(letter))
}
