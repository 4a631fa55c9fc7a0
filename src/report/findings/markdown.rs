//! An explanation to paste into a bug tracker.

use std::io::{self, Write};

use super::build_summary;
use super::sentences::summary;
use super::stack_heading;
use super::text::advice;
use super::text::commands_table;
use super::text::legs_table;
use super::text::title;
use super::thread_name;
use super::why_no_findings;
use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{Explanation, Finding};
use runlane_trace::event::{Span, ThreadIndex, Time};
use unicode_width::UnicodeWidthStr;

use super::{PARTIAL, breakdown};
use crate::report::code::steps;
use crate::report::profile::text::lines;
use crate::report::text::{padded, printable, shortened_within};
use crate::report::{explain, units};

const COLUMNS: u64 = 64;
const NAME_WIDTH: usize = 24;
const MAX_FRAMES: usize = 16;

/// No name in it can start a link, a tag, a mention or any other markup. GitHub links `\@name` and `\#12` in
/// spite of a backslash, so each word that could is put in a code span. Text between backticks stays one.
pub fn prose(text: &str) -> String {
    let mut parts: Vec<String> = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let quoted = quoted_start(rest);
        let word_start = quoted.map_or(0, |inside| inside.len() + 2);
        let length = rest[word_start..].find(' ').map_or(rest.len(), |space| word_start + space);
        let word = &rest[..length];
        let bare = word.trim_end_matches(PUNCTUATION);
        parts.push(match quoted {
            Some(inside) => code_span(inside) + &word[word_start..],
            None if parts.is_empty() && could_start_a_block(word) => code_span(word),
            None if could_be_markup(bare) => code_span(bare) + &word[bare.len()..],
            None => word.to_owned(),
        });
        rest = rest[length..].trim_start_matches(' ');
    }
    parts.join(" ")
}

const PUNCTUATION: [char; 4] = ['.', ',', ';', ':'];

/// What stands between backticks at the start of `text`, if only punctuation follows them in that word.
fn quoted_start(text: &str) -> Option<&str> {
    let (inside, after) = text.strip_prefix('`')?.split_once('`')?;
    let ends_word = after.split(' ').next()?.trim_end_matches(PUNCTUATION).is_empty();
    (ends_word && !inside.is_empty()).then_some(inside)
}

fn could_be_markup(word: &str) -> bool {
    let has_sign = word.contains(['\\', '`', '*', '_', '[', ']', '<', '>', '#', '|', '~', '&', '$', '@']);
    let could_be_emoji = word.matches(':').count() > 1 || word.starts_with(':');
    let lowercase = word.to_ascii_lowercase();
    has_sign || could_be_emoji || ["://", "www.", "gh-"].iter().any(|sign| lowercase.contains(sign))
}

/// As the marker of a list, a rule or the line under a heading.
fn could_start_a_block(word: &str) -> bool {
    let is_numbering =
        word.strip_suffix(['.', ')']).is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()));
    is_numbering || word.starts_with(['-', '+', '='])
}

/// Its fence is longer than any run of backticks in it.
fn code_span(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Indented, since no text can close such a block.
pub fn write_block(text: &str, out: &mut dyn Write) -> io::Result<()> {
    text.lines().try_for_each(|line| writeln!(out, "    {line}"))?;
    writeln!(out)
}

/// Its reader has not seen the notes that its author got.
pub fn write_limits(limits: &[String], out: &mut dyn Write) -> io::Result<()> {
    if !limits.is_empty() {
        writeln!(out, "## What the recording leaves out\n")?;
    }
    limits.iter().try_for_each(|limit| writeln!(out, "- {}", prose(limit)))
}

fn lanes_picture(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> String {
    let edge = |column: u64| {
        span.from + (u128::from(span.nanos()) * u128::from(column) / u128::from(COLUMNS)) as u64
    };
    let edges: Vec<Time> = (0..=COLUMNS).map(edge).collect();
    let names: Vec<String> =
        threads.iter().map(|&thread| shortened_within(&thread_name(loaded, thread), NAME_WIDTH)).collect();
    let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
    let lane = |(&thread, name): (&ThreadIndex, &String)| {
        let cells = loaded.timeline.lane(thread).shares(&edges).into_iter().map(|own| {
            // Brief running would otherwise vanish in a wait.
            let weights =
                [(0, ' '), (own.unknown, '?'), (own.waiting / 4, '─'), (own.ready, '▒'), (own.running, '█')];
            weights
                .into_iter()
                .filter(|&(nanos, glyph)| nanos > 0 || glyph == ' ')
                .max_by_key(|&(nanos, _)| nanos)
                .map_or(' ', |(_, glyph)| glyph)
        });
        format!("{}  {}\n", padded(name, width, false), cells.collect::<String>().trim_end())
    };
    let lanes: String = threads.iter().zip(&names).map(lane).collect();
    format!(
        "{lanes}{}  █ running  ▒ ready  ─ waiting, {}",
        " ".repeat(width),
        explain::span(loaded.timeline, span)
    )
}

/// `command` opens the trace. `flags` name its symbols.
pub fn write_finding(
    loaded: &LoadedTrace,
    finding: &Finding,
    [command, flags]: [&str; 2],
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{}\n", prose(&summary(loaded, finding)))?;
    advice(loaded, finding)
        .iter()
        .try_for_each(|(label, text)| writeln!(out, "- **{label}:** {}", prose(text)))?;
    let worst = finding.worst.span;
    let margin = finding.worst.span.nanos() / 10;
    let span =
        Span::new(worst.from.shifted(-(margin as i64)), worst.to + margin).clipped_to(loaded.timeline.span);
    writeln!(out, "\nIn the lanes:\n")?;
    write_block(&lanes_picture(loaded, &finding.cast(loaded.timeline), span), out)?;
    for (code, scene) in finding.scenes.iter().filter_map(|scene| Some((loaded.code?, scene))) {
        let frames: Vec<_> =
            steps(code, code.folded(scene.stack, runlane_analysis::code::Depth::Folded)).collect();
        let more = (frames.len() > MAX_FRAMES).then(|| format!("    … {} more", frames.len() - MAX_FRAMES));
        let shown: Vec<String> =
            lines(code, &frames[..frames.len().min(MAX_FRAMES)]).into_iter().chain(more).collect();
        writeln!(out, "{}:\n\n{}\n", prose(&stack_heading(loaded, scene)), shown.join("\n"))?;
    }
    let time = |time: Time| format!("{}s", units::seconds(loaded.timeline.clock.since_zero(time), 1));
    let tid = loaded.timeline.thread(finding.thread).tid;
    writeln!(out, "To see it:\n")?;
    write_block(
        &printable(&format!(
            "{command} --from={} --to={} --tid={tid}{flags}",
            time(span.from),
            time(span.to)
        )),
        out,
    )
}

pub fn write_markdown(
    loaded: &LoadedTrace,
    name: &str,
    explanation: &Explanation,
    opening: [&str; 2],
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "# Findings in {}\n", prose(&printable(name)))?;
    if explanation.findings.is_empty() {
        writeln!(out, "{}\n", why_no_findings(loaded,))?;
    }
    for (number, finding) in (1..).zip(&explanation.findings) {
        writeln!(out, "## {number}. {}\n", prose(&title(loaded, finding)))?;
        write_finding(loaded, finding, opening, out)?;
    }
    if let Some(route) = &explanation.route {
        writeln!(out, "## Critical path\n\n{}\n", prose(&breakdown(&route.breakdown)))?;
        write_block(&legs_table(loaded, route), out)?;
    }
    if let Some(build) = &explanation.build {
        let [heading, parallelism] = build_summary(loaded, build);
        writeln!(out, "## Commands\n\n{}\n", prose(&heading))?;
        write_block(&(commands_table(loaded, build) + &parallelism), out)?;
    }
    if explanation.is_partial { writeln!(out, "{PARTIAL}\n") } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::prose;

    #[test]
    fn words_that_could_be_markup_become_code() {
        for (text, expected) in [
            ("server (172) waited 5 ms, twice.", "server (172) waited 5 ms, twice."),
            ("held by @admin, see #12.", "held by `@admin`, see `#12`."),
            ("1. x (172) waited", "`1.` x (172) waited"),
            ("- x and :tada: at http://a.b", "`-` x and `:tada`: at `http://a.b`"),
            ("Run `runlane stacks`. Then a`b", "Run `runlane stacks`. Then `` a`b ``"),
            ("`a`@b <img>", "`` `a`@b `` `<img>`"),
        ] {
            assert_eq!(prose(text), expected);
        }
    }
}
