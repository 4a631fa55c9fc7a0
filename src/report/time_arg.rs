//! Times and ranges as users write them.

use std::str::FromStr;
use std::time::Duration;

use runlane_trace::event::{Clock, Mark, Span, Time};

use super::units;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeArg {
    FromZero(i128),
    OwnClock(i128),
    Unix(i128),
}

/// A decimal number of some unit, exactly. Digits below a nanosecond are dropped.
fn nanos(number: &str, unit: i128) -> Option<i128> {
    let (sign, number) = number.strip_prefix('-').map_or((1, number), |number| (-1, number));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat();
    if digits.len() > 27 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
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
                nanos(seconds.strip_suffix('s').unwrap_or(seconds), SECOND).map(TimeArg::OwnClock)
            }
            None if text == "0" => Some(TimeArg::FromZero(0)),
            None => units
                .into_iter()
                .find_map(|(name, unit)| nanos(text.strip_suffix(name)?.trim_end(), unit))
                .map(TimeArg::FromZero),
        };
        parsed.or_else(|| text.parse::<jiff::Timestamp>().ok().map(|wall| TimeArg::Unix(wall.as_nanosecond()))).ok_or_else(|| {
            "write a time as 1.5s, 250ms, 40us or 900ns from time zero, as @8745.81 on the trace's clock, or as 2024-05-17T09:30:00.25Z".to_owned()
        })
    }
}

impl TimeArg {
    pub fn resolve(self, clock: Clock) -> Result<Time, String> {
        let own = match self {
            TimeArg::FromZero(nanos) => i128::from(clock.zero.nanos()) + nanos,
            TimeArg::OwnClock(nanos) => nanos,
            TimeArg::Unix(nanos) => {
                nanos - i128::from(clock.wall_offset.ok_or("this trace has no wall clock; give the time from its zero, as 1.5s, or on its own clock, as @8745.81")?)
            }
        };
        Ok(Time::from_wide(own))
    }
}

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

    /// Within `whole`. The span of a mark on an instant is that instant.
    pub fn resolve(&self, clock: Clock, whole: Span, marks: &[Mark]) -> Result<Span, String> {
        if let Some(id) = self.mark {
            return Ok(find_mark(marks, id, None, clock, "--from and --to")?.span().clipped_to(whole));
        }
        let resolve = |time: Option<TimeArg>| time.map(|time| time.resolve(clock)).transpose();
        let from = resolve(self.from)?.unwrap_or(Time::MIN);
        let to = resolve(self.to)?.unwrap_or(Time::MAX);
        if to < from {
            return Err("the range ends before it starts".to_owned());
        }
        if !whole.touches(Span::new(from, to)) {
            let [start, end] = [whole.from, whole.to].map(|time| units::seconds(clock.since_zero(time), 1));
            return Err(format!("the range is outside the trace, which runs from {start}s to {end}s"));
        }
        Ok(Span::new(from, to).clipped_to(whole))
    }
}

/// `10s`, `250ms`, or for a recording also `5m` and `2h`
pub fn length(text: &str) -> Result<Duration, String> {
    let long = [('m', 60_000_000_000), ('h', 3_600_000_000_000)];
    let nanos = match text.parse() {
        Ok(TimeArg::FromZero(nanos)) => Some(nanos),
        _ => long.into_iter().find_map(|(name, unit)| {
            nanos(text.trim().strip_suffix(name).filter(|number| number.len() < 20)?, unit)
        }),
    };
    let nanos =
        nanos.and_then(|nanos| u64::try_from(nanos).ok()).filter(|nanos| (1..1 << 60).contains(nanos));
    nanos.map(Duration::from_nanos).ok_or_else(|| "write a length of time as 250ms, 10s, 5m or 2h".to_owned())
}

/// `1,2`
pub fn mark_ids(text: &str) -> Result<[u32; 2], String> {
    let ids = text
        .split_once(',')
        .and_then(|(first, second)| Some([first.trim().parse().ok()?, second.trim().parse().ok()?]));
    ids.ok_or_else(|| "write the ids of two marks, as 1,2".to_owned())
}

/// Ids may repeat. `remedy` names the flags that tell such marks apart.
pub fn find_mark<'a>(
    marks: &'a [Mark],
    id: u32,
    at: Option<Time>,
    clock: Clock,
    remedy: &str,
) -> Result<&'a Mark, String> {
    let with_id: Vec<&Mark> = marks.iter().filter(|mark| mark.id == Some(id)).collect();
    let candidates: Vec<&Mark> =
        with_id.iter().copied().filter(|mark| at.is_none_or(|at| at == mark.time)).collect();
    let describe = |mark: &&Mark| {
        format!(
            "\n  at {}s: {}",
            units::seconds(clock.since_zero(mark.time), 1),
            super::text::printable(&mark.text)
        )
    };
    let list = || with_id.iter().take(20).map(describe).collect::<String>();
    match candidates[..] {
        [only] => Ok(only),
        // Nothing could tell these apart, so the first goes first.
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
        assert_eq!(parse("@1700000000.123456789"), Some(TimeArg::OwnClock(1_700_000_000_123_456_789)));
        assert_eq!(parse("1970-01-01T01:00:02.5+01:00"), Some(TimeArg::Unix(2_500_000_000)));
        for ambiguous in ["1.5", "s", "1,5s", "1e3s", "2024-05-17T09:30:00", ""] {
            assert_eq!(parse(ambiguous), None, "{ambiguous}");
        }
    }
}
