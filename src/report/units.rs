//! Formats durations, times, counts and sizes for people to read.

const SECOND: u64 = 1_000_000_000;

/// How many decimals give three significant figures, for a value from 1 to 1000.
fn decimals_for(value: f64) -> usize {
    // The limits are where rounding would add a digit: 9.995 becomes 10.0.
    if value < 9.995 {
        2
    } else if value < 99.95 {
        1
    } else {
        0
    }
}

/// A length of time to three figures: `60.2 ms`.
pub fn duration(nanos: u64) -> String {
    // A value that would round to 1000 gets the next unit.
    let (unit, name) = match nanos {
        0 => return "0".to_owned(),
        1..1000 => return format!("{nanos} ns"),
        1000..999_500 => (1e3, "µs"),
        999_500..999_500_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = nanos as f64 / unit;
    let decimals = decimals_for(value);
    format!("{value:.decimals$} {name}")
}

/// A length of time to the nanosecond: `60.213456 ms`.
pub fn exact_duration(nanos: u64) -> String {
    let (unit, name) = match nanos {
        ..1000 => return format!("{nanos} ns"),
        1000..1_000_000 => (1000, "µs"),
        1_000_000..SECOND => (1_000_000, "ms"),
        _ => (SECOND, "s"),
    };
    let digits = format!("{}.{:0width$}", nanos / unit, nanos % unit, width = unit.ilog10() as usize);
    format!("{} {name}", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// Seconds without a unit, with enough decimals to tell apart times that differ by `resolution` nanoseconds.
pub fn seconds(nanos: i64, resolution: u64) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    let nanos = nanos.unsigned_abs();
    let dropped_digits = resolution.max(1).ilog10().min(9);
    match 9 - dropped_digits as usize {
        0 => format!("{sign}{}", nanos / SECOND),
        decimals => {
            format!("{sign}{}.{:0decimals$}", nanos / SECOND, nanos % SECOND / 10_u64.pow(dropped_digits))
        }
    }
}

/// A time to the nanosecond: `1.500000000 s`.
pub fn instant(nanos: i64) -> String {
    let resolution = 1;
    format!("{} s", seconds(nanos, resolution))
}

/// With thousands separators: `2,074`.
pub fn count(value: u64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A count with its noun, plural if need be: `1 thread`, `2 switches`.
pub fn counted(value: u64, noun: &str) -> String {
    let ending = match value {
        1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(value))
}

/// A percentage that never rounds to 0% or 100% unless it is exactly that.
pub fn percent(part: u64, whole: u64) -> String {
    let value = 100.0 * part as f64 / whole.max(1) as f64;
    match value {
        _ if part == 0 => "0%".to_owned(),
        ..0.05 => "<0.1%".to_owned(),
        _ if part < whole => format!("{:.1}%", value.min(99.9)),
        _ => format!("{value:.0}%"),
    }
}

/// A size to three figures, or a whole number of its unit: `1.50 MiB`, `4 KiB`.
pub fn bytes(count: u64) -> String {
    // The power of 1024, up to TiB.
    let power = (count.max(1).ilog2() / 10).min(4);
    let value = count as f64 / (1_u64 << (10 * power)) as f64;
    let decimals = if value.fract() == 0.0 { 0 } else { decimals_for(value) };
    format!("{value:.decimals$} {}", ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

/// A counter's value in few characters: `1.80G`.
pub fn brief(value: f64) -> String {
    // The power of 1000, up to exa.
    let power = (value.abs().max(1.0).log10() as usize / 3).min(6);
    let scaled = value / 1000_f64.powi(power as i32);
    let decimals = if scaled.fract() == 0.0 { 0 } else { decimals_for(scaled.abs()) };
    if scaled.abs() >= 1000.0 {
        format!("{value:.0e}")
    } else {
        format!("{scaled:.decimals$}{}", ["", "k", "M", "G", "T", "P", "E"][power])
    }
}

/// Any number, with thousands separators and up to three decimals. Very large and very small ones get an exponent.
pub fn number(value: f64) -> String {
    if value.abs() >= 1e18 || (value != 0.0 && value.abs() < 0.001) {
        return format!("{value:.3e}");
    }
    let digits = format!("{:.*}", if value.abs() < 1000.0 { 3 } else { 0 }, value.abs());
    let (whole, decimals) = digits.split_once('.').unwrap_or((&digits, ""));
    let text =
        format!("{}{}.{decimals}", if value < 0.0 { "-" } else { "" }, count(whole.parse().unwrap_or(0)));
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// One bar of a sparkline, at full height for `max`. Returns `None` for 0. `value` must not exceed `max`.
pub fn bar(value: u64, max: u64) -> Option<char> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    if value == 0 {
        return None;
    }
    let eighths = (u128::from(value) * 8).div_ceil(max.into());
    Some(BARS[eighths as usize - 1])
}

/// Like [`count`], for a number that may be negative.
pub fn signed(value: i64) -> String {
    format!("{}{}", if value < 0 { "-" } else { "" }, count(value.unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!(
            [999, 1000, 999_499, 999_500, 60_249_000].map(duration),
            ["999 ns", "1.00 µs", "999 µs", "1.00 ms", "60.2 ms"]
        );
        assert_eq!(
            [10_000, 60_213_450, 1_000_000_001].map(exact_duration),
            ["10 µs", "60.21345 ms", "1.000000001 s"]
        );
        assert_eq!(
            [seconds(1_565_999_999, 5_000_000), seconds(-1500, 1), seconds(7_000_000_000, SECOND)],
            ["1.565", "-0.000001500", "7"]
        );
        assert_eq!([counted(1, "switch"), counted(2074, "switch")], ["1 switch", "2,074 switches"]);
        assert_eq!(
            [0, 1, 99_999, 100_000].map(|part| percent(part, 100_000)),
            ["0%", "<0.1%", "99.9%", "100%"]
        );
    }
}
