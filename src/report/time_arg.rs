//! Parses the times, ranges and mark ids that users write, and resolves them against a trace.

use std::str::FromStr;
use std::time::Duration;

use runlane_trace::event::{Clock, Mark, Span, Time};

use super::units;

/// Error messages give times to the nanosecond.
const RESOLUTION_NANOS: u64 = 1;

/// A time as the user wrote it, in nanoseconds. It takes a trace's clock to turn it into a `Time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeArg {
    /// From the trace's time zero: `1.5s`.
    FromZero(i128),
    /// On the clock that the trace was recorded with: `@8745.81`.
    TraceClock(i128),
    /// Since the Unix epoch: `2024-05-17T09:30:00.25Z`.
    Unix(i128),
}

/// Parses a decimal count of a unit that is `unit` nanoseconds long, without floating point. Digits below a
/// nanosecond are dropped.
fn parse_nanos(number: &str, unit: i128) -> Option<i128> {
    // More digits could overflow an `i128` once they are multiplied by a second.
    const MAX_DIGITS: usize = 27;
    let (sign, number) = number.strip_prefix('-').map_or((1, number), |number| (-1, number));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat();
    if digits.len() > MAX_DIGITS || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(sign * digits.parse::<i128>().ok()? * unit / 10_i128.pow(fraction.len() as u32))
}

impl FromStr for TimeArg {
    type Err = String;

    fn from_str(text: &str) -> Result<TimeArg, String> {
        const SECOND: i128 = 1_000_000_000;
        let units = [("ns", 1), ("us", 1000), ("µs", 1000), ("μs", 1000), ("ms", 1_000_000), ("s", SECOND)];
        let text = text.trim();
        let parsed = match text.strip_prefix('@') {
            Some(seconds) => {
                parse_nanos(seconds.strip_suffix('s').unwrap_or(seconds), SECOND).map(TimeArg::TraceClock)
            }
            None if text == "0" => Some(TimeArg::FromZero(0)),
            None => units
                .into_iter()
                .find_map(|(name, unit)| parse_nanos(text.strip_suffix(name)?.trim_end(), unit))
                .map(TimeArg::FromZero),
        };
        if let Some(time) = parsed {
            return Ok(time);
        }
        let hint = "write a time as 1.5s, 250ms, 40us or 900ns from time zero, as @8745.81 on the trace's clock, or as 2024-05-17T09:30:00.25Z";
        let wall: jiff::Timestamp = text.parse().map_err(|_| hint.to_owned())?;
        Ok(TimeArg::Unix(wall.as_nanosecond()))
    }
}

impl TimeArg {
    pub fn resolve(self, clock: Clock) -> Result<Time, String> {
        let on_trace_clock = match self {
            TimeArg::FromZero(nanos) => i128::from(clock.zero.nanos()) + nanos,
            TimeArg::TraceClock(nanos) => nanos,
            TimeArg::Unix(nanos) => {
                let hint = "this trace has no wall clock; give the time from its zero, as 1.5s, or on its own clock, as @8745.81";
                nanos - i128::from(clock.wall_offset.ok_or(hint)?)
            }
        };
        Ok(Time::from_wide(on_trace_clock))
    }
}

// The flags that choose a range. A doc comment here would be taken as help text.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Range")]
pub struct RangeArg {
    /// Start: 1.5s, 250ms, 40us or 900ns from time zero; @SECONDS on the trace's clock; or an RFC 3339 time
    #[arg(long, value_name = "TIME")]
    pub from: Option<TimeArg>,
    /// End, written like the start
    #[arg(long, value_name = "TIME")]
    pub to: Option<TimeArg>,
    /// The range of the mark with this id
    #[arg(long, value_name = "ID", conflicts_with_all = ["from", "to"])]
    pub mark: Option<u32>,
}

impl RangeArg {
    pub fn is_given(&self) -> bool {
        self.from.is_some() || self.to.is_some() || self.mark.is_some()
    }

    /// The chosen range, clipped to `whole`. A mark on an instant gives a span of no length.
    pub fn resolve(&self, clock: Clock, whole: Span, marks: &[Mark]) -> Result<Span, String> {
        if let Some(id) = self.mark {
            let at = None;
            return Ok(find_mark(marks, id, at, clock, "--from and --to")?.span().clipped_to(whole));
        }
        let resolve = |time: Option<TimeArg>| time.map(|time| time.resolve(clock)).transpose();
        let from = resolve(self.from)?.unwrap_or(Time::MIN);
        let to = resolve(self.to)?.unwrap_or(Time::MAX);
        if to < from {
            return Err("the range ends before it starts".to_owned());
        }
        if !whole.touches(Span::new(from, to)) {
            let [start, end] =
                [whole.from, whole.to].map(|time| units::seconds(clock.since_zero(time), RESOLUTION_NANOS));
            return Err(format!("the range is outside the trace, which runs from {start}s to {end}s"));
        }
        Ok(Span::new(from, to).clipped_to(whole))
    }
}

/// Parses a positive length of time for `record`: `250ms`, `10s`, and also `5m` and `2h`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONG_UNITS: [(char, i128); 2] = [('m', 60_000_000_000), ('h', 3_600_000_000_000)];
    // These keep later arithmetic from overflowing.
    const MAX_CHARS: usize = 19;
    const NANOS_LIMIT: u64 = 1 << 60;
    let nanos = match text.parse() {
        Ok(TimeArg::FromZero(nanos)) => Some(nanos),
        _ => LONG_UNITS.into_iter().find_map(|(suffix, unit)| {
            let number = text.trim().strip_suffix(suffix).filter(|number| number.len() <= MAX_CHARS)?;
            parse_nanos(number, unit)
        }),
    };
    match nanos.and_then(|nanos| u64::try_from(nanos).ok()) {
        Some(nanos @ 1..NANOS_LIMIT) => Ok(Duration::from_nanos(nanos)),
        _ => Err("write a length of time as 250ms, 10s, 5m or 2h".to_owned()),
    }
}

/// Parses the ids of two marks: `1,2`.
pub fn mark_ids(text: &str) -> Result<[u32; 2], String> {
    let ids = text
        .split_once(',')
        .and_then(|(first, second)| Some([first.trim().parse().ok()?, second.trim().parse().ok()?]));
    ids.ok_or_else(|| "write the ids of two marks, as 1,2".to_owned())
}

/// Finds the mark with `id`. Ids may repeat, so `at` can narrow the choice, and `remedy` names the flags to suggest
/// if it is still ambiguous.
pub fn find_mark<'a>(
    marks: &'a [Mark],
    id: u32,
    at: Option<Time>,
    clock: Clock,
    remedy: &str,
) -> Result<&'a Mark, String> {
    const MAX_LISTED: usize = 20;
    let with_id: Vec<&Mark> = marks.iter().filter(|mark| mark.id == Some(id)).collect();
    let candidates: Vec<&Mark> =
        with_id.iter().copied().filter(|mark| at.is_none_or(|at| at == mark.time)).collect();
    let describe = |mark: &&Mark| {
        format!(
            "\n  at {}s: {}",
            units::seconds(clock.since_zero(mark.time), RESOLUTION_NANOS),
            super::text::printable(&mark.text)
        )
    };
    let list = || with_id.iter().take(MAX_LISTED).map(describe).collect::<String>();
    match candidates[..] {
        [only] => Ok(only),
        // No flag can tell apart marks with the same id and time, so take the first.
        [first, ..] if at.is_some() => Ok(first),
        [] if with_id.is_empty() => Err(format!("no mark has the id {id}; `runlane mark list` shows them")),
        [] => Err(format!("no mark with the id {id} is at that time; they are:{}", list())),
        _ => Err(format!("{} marks have the id {id}; choose one with {remedy}:{}", candidates.len(), list())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_parse_exactly() {
        let parse = |text: &str| text.parse::<TimeArg>().ok();
        assert_eq!(parse("1.5s"), Some(TimeArg::FromZero(1_500_000_000)));
        assert_eq!(parse(".25 ms"), Some(TimeArg::FromZero(250_000)));
        assert_eq!(parse("40µs"), parse("40us"));
        assert_eq!(parse("@1700000000.123456789"), Some(TimeArg::TraceClock(1_700_000_000_123_456_789)));
        assert_eq!(parse("1970-01-01T01:00:02.5+01:00"), Some(TimeArg::Unix(2_500_000_000)));
        for ambiguous in ["1.5", "s", "1,5s", "1e3s", "2024-05-17T09:30:00", ""] {
            assert_eq!(parse(ambiguous), None, "{ambiguous}");
        }
    }
}
