//! Writes an explanation as Markdown, to paste into a bug tracker. Names from the trace must not become markup.
//!
//! An *explanation* is a list of *findings*, or causes of slowness.
//! A *lane* is one thread's states, drawn along the time axis.

use std::io::{self, Write};
use std::path::Path;

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Depth;
use runlane_analysis::diagnosis::{Explanation, Finding};
use runlane_symbols::SymbolSources;
use runlane_trace::event::{Span, ThreadIndex, Time};
use unicode_width::UnicodeWidthStr;

use super::text::{advice_and_time, commands_table, legs_table, title};
use super::{breakdown, build_summary, stack_heading, standstill, subjects, summary, thread_name};
use crate::report::code::steps;
use crate::report::profile::text::lines;
use crate::report::text::{padded, printable, shell_path, shortened_within};
use crate::report::{explain, symbols, units};

/// The width of the picture of the lanes, in characters.
const PICTURE_COLUMNS: u64 = 64;
const NAME_WIDTH: usize = 24;
const MAX_FRAMES: usize = 16;

/// Builds the shell command that opens the trace in the viewer at a finding.
#[derive(Default)]
pub struct ViewerCommand {
    /// The trace's path, quoted for a shell.
    trace: String,
    /// The flags that name the symbol files, each with a leading space.
    symbol_flags: String,
}

impl ViewerCommand {
    pub fn new(trace: &Path, sources: &SymbolSources) -> ViewerCommand {
        ViewerCommand { trace: shell_path(trace), symbol_flags: symbols::flags(sources) }
    }

    fn showing(&self, loaded: &LoadedTrace, thread: ThreadIndex, span: Span) -> String {
        let ViewerCommand { trace, symbol_flags } = self;
        let resolution_nanos = 1;
        let [from, to] = [span.from, span.to]
            .map(|time| units::seconds(loaded.timeline.clock.since_zero(time), resolution_nanos));
        let tid = loaded.timeline.thread(thread).tid;
        printable(&format!("runlane {trace} --from={from}s --to={to}s --tid={tid}{symbol_flags}"))
    }
}

/// Escapes a paragraph so that no name in it can start a link, a tag, a mention or other markup.
///
/// GitHub links `\@name` and `\#12` in spite of the backslash, so each risky word is put in a code span instead.
/// Text that is already between backticks stays one code span.
pub fn prose(text: &str) -> String {
    let mut parts: Vec<String> = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let quoted = leading_code_span(rest);
        let quoted_end = quoted.map_or(0, |inside| inside.len() + "``".len());
        let word_end = rest[quoted_end..].find(' ').map_or(rest.len(), |space| quoted_end + space);
        let word = &rest[..word_end];
        let bare = word.trim_end_matches(PUNCTUATION);
        parts.push(match quoted {
            Some(inside) => code_span(inside) + &word[quoted_end..],
            None if parts.is_empty() && could_start_a_block(word) => code_span(word),
            None if could_be_markup(bare) => code_span(bare) + &word[bare.len()..],
            None => word.to_owned(),
        });
        rest = rest[word_end..].trim_start_matches(' ');
    }
    parts.join(" ")
}

/// Punctuation at the end of a word, which stays outside its code span.
const PUNCTUATION: [char; 4] = ['.', ',', ';', ':'];

/// The text between backticks at the start of `text`, if only punctuation follows them in that word.
fn leading_code_span(text: &str) -> Option<&str> {
    let (inside, after) = text.strip_prefix('`')?.split_once('`')?;
    let ends_word = after.split(' ').next()?.trim_end_matches(PUNCTUATION).is_empty();
    if ends_word && !inside.is_empty() { Some(inside) } else { None }
}

fn could_be_markup(word: &str) -> bool {
    let has_sign = word.contains(['\\', '`', '*', '_', '[', ']', '<', '>', '#', '|', '~', '&', '$', '@']);
    let could_be_emoji = word.matches(':').count() > 1 || word.starts_with(':');
    let lowercase = word.to_ascii_lowercase();
    has_sign || could_be_emoji || ["://", "www.", "gh-"].iter().any(|sign| lowercase.contains(sign))
}

/// Whether `word`, at the start of a line, could be a list's marker, a horizontal rule or a heading's underline.
fn could_start_a_block(word: &str) -> bool {
    let is_numbering =
        word.strip_suffix(['.', ')']).is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()));
    is_numbering || word.starts_with(['-', '+', '='])
}

/// Wraps `text` in a fence that is longer than any run of backticks in it.
fn code_span(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Writes an indented code block. Unlike a fenced block, it cannot be closed by any text in it.
pub fn write_block(text: &str, out: &mut dyn Write) -> io::Result<()> {
    for line in text.lines() {
        writeln!(out, "    {line}")?;
    }
    writeln!(out)
}

/// Repeats the warnings that otherwise go only to standard error, where the report's reader does not see them.
pub fn write_caveats(caveats: &[String], out: &mut dyn Write) -> io::Result<()> {
    if !caveats.is_empty() {
        writeln!(out, "## What the recording leaves out\n")?;
    }
    caveats.iter().try_for_each(|caveat| writeln!(out, "- {}", prose(caveat)))
}

/// Draws the threads' states over `span` as text, one line for each thread, with a legend below.
fn lanes_picture(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> String {
    let edge = |column: u64| {
        span.from + (u128::from(span.nanos()) * u128::from(column) / u128::from(PICTURE_COLUMNS)) as u64
    };
    let edges: Vec<Time> = (0..=PICTURE_COLUMNS).map(edge).collect();
    let names: Vec<String> =
        threads.iter().map(|&thread| shortened_within(&thread_name(loaded, thread), NAME_WIDTH)).collect();
    let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
    let lane = |(&thread, name): (&ThreadIndex, &String)| {
        let cells = loaded.timeline.lane(thread).shares(&edges).into_iter().map(|shares| {
            // A cell shows its longest state. Waiting counts for a quarter, or brief running would vanish in it.
            let states = [
                (shares.unknown, '?'),
                (shares.waiting / 4, '─'),
                (shares.ready, '▒'),
                (shares.running, '█'),
            ];
            match states.into_iter().max_by_key(|&(nanos, _)| nanos) {
                Some((nanos, glyph)) if nanos > 0 => glyph,
                _ => ' ',
            }
        });
        let align_right = false;
        format!("{}  {}\n", padded(name, width, align_right), cells.collect::<String>().trim_end())
    };
    let lanes: String = threads.iter().zip(&names).map(lane).collect();
    format!(
        "{lanes}{}  █ running  ▒ ready  ─ waiting, {}",
        " ".repeat(width),
        explain::span(loaded.timeline, span)
    )
}

/// Writes a finding's summary, advice, lanes and stacks, and the command that shows it in the viewer.
pub fn write_finding(
    loaded: &LoadedTrace,
    finding: &Finding,
    viewer: &ViewerCommand,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{}\n", prose(&summary(loaded, finding)))?;
    for (label, text) in advice_and_time(loaded, finding) {
        writeln!(out, "- **{label}:** {}", prose(&text))?;
    }
    let worst = finding.worst;
    // Show the worst occurrence with a tenth of its length on each side.
    let margin = worst.nanos() / 10;
    let span =
        Span::new(worst.from.shifted(-(margin as i64)), worst.to + margin).clipped_to(loaded.timeline.span);
    writeln!(out, "\nIn the lanes:\n")?;
    let threads_involved = finding.threads_involved(loaded.timeline);
    write_block(&lanes_picture(loaded, &threads_involved, span), out)?;
    if let Some(code) = loaded.code {
        for stack in &finding.stacks {
            let frames: Vec<_> = steps(code, code.folded(stack.code.stack, Depth::Folded)).collect();
            let mut shown = lines(code, &frames[..frames.len().min(MAX_FRAMES)]);
            if frames.len() > MAX_FRAMES {
                shown.push(format!("    … {} more", frames.len() - MAX_FRAMES));
            }
            writeln!(out, "{}:\n\n{}\n", prose(&stack_heading(loaded, stack)), shown.join("\n"))?;
        }
    }
    writeln!(out, "To see it:\n")?;
    write_block(&viewer.showing(loaded, finding.thread, span), out)
}

/// Writes the whole explanation. `name` is the trace's file name, for the title.
pub fn write_markdown(
    loaded: &LoadedTrace,
    name: &str,
    explanation: &Explanation,
    viewer: &ViewerCommand,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "# Findings in {}\n", prose(&printable(name)))?;
    if let Some(chief) = explanation.subjects.first() {
        writeln!(out, "{}:\n", prose(&subjects::headline(loaded, chief)))?;
        write_block(&subjects::bar_lines(loaded, chief, PICTURE_COLUMNS as usize).join("\n"), out)?;
    }
    if explanation.findings.is_empty() {
        writeln!(out, "{}\n", subjects::why_no_findings(loaded, explanation))?;
    }
    for (number, finding) in (1..).zip(&explanation.findings) {
        writeln!(out, "## {number}. {}\n", prose(&title(loaded, finding)))?;
        write_finding(loaded, finding, viewer, out)?;
    }
    if let Some(stuck) = &explanation.standstill {
        writeln!(out, "## {}\n", standstill::heading(loaded, stuck))?;
        for group in standstill::groups(loaded, stuck) {
            writeln!(out, "{}\n\n{}\n", prose(&group.heading), group.frames.join("\n"))?;
        }
    }
    if let Some(route) = &explanation.route {
        writeln!(out, "## Critical path\n\n{}\n", prose(&breakdown(&route.by_cause)))?;
        write_block(&legs_table(loaded, route), out)?;
    }
    if let Some(build) = &explanation.build {
        let [heading, cpus_busy] = build_summary(loaded, build);
        writeln!(out, "## Commands\n\n{}\n", prose(&heading))?;
        write_block(&(commands_table(loaded, build) + &cpus_busy), out)?;
    }
    for limit in subjects::limits(loaded, explanation) {
        writeln!(out, "{}\n", prose(&limit))?;
    }
    Ok(())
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
