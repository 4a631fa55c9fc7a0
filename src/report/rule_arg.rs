//! Parses the rules of `check --fail-if` and `record --until`: `METRIC[.STAT] > TIME`.

use runlane_analysis::rules::{Metric, Rule, Stat};

use super::text::printable;
use super::time_arg::TimeArg;

/// The description of the syntax that is added to error messages.
pub const RULE_SYNTAX: &str = "a rule is METRIC[.STAT] > TIME, in quotes, as in 'ready > 50ms' or 'slice:request.p99 > 20ms'. \
    METRIC is ready, waiting, blocked, running or slice:NAME. STAT is max, p50, p99 or total";

const STATS: [(&str, Stat); 4] =
    [("max", Stat::Max), ("p50", Stat::P50), ("p99", Stat::P99), ("total", Stat::Total)];

pub fn stat_name(stat: Stat) -> &'static str {
    STATS.iter().find(|&&(_, candidate)| candidate == stat).map_or("", |&(name, _)| name)
}

fn parse(text: &str) -> Result<Rule, String> {
    // A slice's name may contain `>` or `.`, so both the limit and the statistic are split off from the right.
    let (left_side, limit) = text.rsplit_once('>').ok_or("it has no >")?;
    let limit = match limit.parse() {
        Ok(TimeArg::FromZero(nanos)) => u64::try_from(nanos).ok(),
        _ => None,
    }
    .ok_or_else(|| format!("'{}' is not a length of time, such as 50ms or 1.5s", printable(limit.trim())))?;
    let with_stat =
        |&(name, stat): &(&str, Stat)| Some((left_side.trim().strip_suffix(name)?.strip_suffix('.')?, stat));
    let (metric, stat) = STATS.iter().find_map(with_stat).unwrap_or((left_side.trim(), Stat::Max));
    let metric = match (metric, metric.strip_prefix("slice:").map(str::trim)) {
        (_, Some("")) => return Err("the slice has no name".to_owned()),
        (_, Some(name)) => Metric::Slice(name.to_owned()),
        ("ready", _) => Metric::Ready,
        ("waiting", _) => Metric::Waiting,
        ("blocked", _) => Metric::Blocked,
        ("running", _) => Metric::Running,
        _ => return Err(format!("'{}' is not a known metric", printable(left_side.trim()))),
    };
    Ok(Rule { text: text.trim().to_owned(), metric, stat, limit })
}

pub fn parse_rule(text: &str) -> Result<Rule, String> {
    parse(text).map_err(|reason| format!("{reason}; {RULE_SYNTAX}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_dots_and_angles() {
        let read = |text: &str| parse(text).ok().map(|rule| (rule.metric, rule.stat, rule.limit));
        assert_eq!(read("ready>50ms"), Some((Metric::Ready, Stat::Max, 50_000_000)));
        assert_eq!(read(" running.total > 1.5 s"), Some((Metric::Running, Stat::Total, 1_500_000_000)));
        assert_eq!(read("slice:a.b<T>.p99 > 0"), Some((Metric::Slice("a.b<T>".to_owned()), Stat::P99, 0)));
        for wrong in [
            "ready",
            "ready < 5ms",
            "ready >= 5ms",
            "ready > 5",
            "ready.p95 > 5ms",
            "slice: > 1s",
            "ready > -1s",
            "ready > @5",
        ] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}
