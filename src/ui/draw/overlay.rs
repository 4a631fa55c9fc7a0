//! Draws the box over the lanes that holds the help, the facts about the trace, or a source file.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::{Style, Styled, Stylize};
use ratatui::text::{Line, Span as Text};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use crate::report::info;
use crate::report::text::{padded, printable, shortened_within};
use crate::ui::keys::{self, Binding, KEY_MAP};
use crate::ui::pane::PaneContext;
use crate::ui::shell::{Overlay, OverlayPage, SourceFile};
use crate::ui::theme::{self, Theme};

/// The width of the keys' names in a line of the help.
const KEYS_WIDTH: usize = 11;
/// The width of one column of the help.
const COLUMN_WIDTH: usize = 44;
/// The room that the border and the padding take.
const FRAME: Size = Size::new(4, 2);
const SEARCH_LABEL: &str = "Find: ";
const SOURCE_WIDTH: usize = 128;
const SHOWN_MATCHES: usize = 12;
/// For `padded`: all text in an overlay is aligned left.
const ALIGN_RIGHT: bool = false;

/// A line of the help: keys or glyphs, and their meaning.
fn entry(keys: Text<'static>, meaning: &str) -> Line<'static> {
    let keys = padded(&keys.content, KEYS_WIDTH, ALIGN_RIGHT).set_style(keys.style);
    Line::from(vec![keys, padded(meaning, COLUMN_WIDTH - KEYS_WIDTH, ALIGN_RIGHT).into()])
}

fn key_entry(binding: &Binding) -> Line<'static> {
    entry(binding.keys.fg(theme::ACCENT), binding.meaning)
}

fn heading(title: &str) -> Line<'static> {
    Line::from(padded(title, COLUMN_WIDTH, ALIGN_RIGHT).bold())
}

fn help(context: PaneContext, theme: Theme, width: usize) -> Vec<Line<'static>> {
    let section = |(title, bindings): (&str, &[Binding])| {
        let entries = bindings.iter().filter(|binding| binding.is_available(context)).map(key_entry);
        [heading(title)].into_iter().chain(entries).chain([heading("")]).collect()
    };
    let mut sections: Vec<Vec<Line>> = KEY_MAP.into_iter().map(section).collect();
    let stalled: String = "▁▃▅".chars().map(|bar| theme.stalled_bar(bar)).collect();
    let mut legend = vec![
        heading("Read a lane"),
        entry("▁▃▅█".fg(theme::RUNNING), "share of the cell spent running"),
        entry(stalled.fg(theme::READY), "the same, with a delay too"),
        entry("▒▒ ░".fg(theme::READY), "ready: waiting for a CPU"),
        entry("──".fg(theme::WAITING), "waiting to be woken"),
        entry("══".fg(theme::BLOCKED), "uninterruptible, often on I/O"),
        entry("∙∙".fg(theme::WAITING), "unknown: the trace cannot tell"),
        entry("× 3".fg(theme::EXIT), "an exit; three in one cell"),
        entry("● ▼ ◆".fg(theme::MARK), "waker, woken; waker not shown"),
        entry("mouse".fg(theme::ACCENT), "click, drag to select, wheel"),
    ];
    if context.document.activity().is_some_and(|activity| !activity.is_empty()) {
        legend.extend([
            entry("▓▓".fg(theme::INTERRUPT), "a quarter or more in interrupts"),
            entry("▪▪ ◇".fg(theme::SLICES[0][0]), "narrow slices; an instant"),
            entry("⣀⠤⠶⠉".fg(theme::COUNTER), "a counter, least to greatest"),
        ]);
    }
    sections.push(legend);
    side_by_side(sections, (width / COLUMN_WIDTH).clamp(1, 3))
}

/// Lays sections out in `count` columns of about the same height, with no section split.
fn side_by_side(sections: Vec<Vec<Line<'static>>>, count: usize) -> Vec<Line<'static>> {
    let lines_per_column = sections.iter().map(Vec::len).sum::<usize>().div_ceil(count);
    let mut columns = vec![Vec::new(); count];
    let mut placed = 0;
    for section in sections {
        let middle = placed + section.len() / 2;
        placed += section.len();
        // A section goes into the column in which its middle line would fall.
        columns[middle / lines_per_column].extend(section);
    }
    let height = columns.iter().map(Vec::len).max().unwrap_or(0);
    for column in &mut columns {
        column.resize(height, heading(""));
    }
    (0..height).map(|line| columns.iter().flat_map(|column| column[line].clone()).collect()).collect()
}

/// The lines of a search of the help. They are padded, so that the box keeps its size as the matches change.
fn matches(text: &str, chosen: usize, context: PaneContext) -> Vec<Line<'static>> {
    let mut lines = vec![Line::from(vec![SEARCH_LABEL.fg(theme::DIM), printable(text).into()])];
    let found = keys::search(text, context);
    let shown = found.iter().enumerate().skip((chosen + 1).saturating_sub(SHOWN_MATCHES)).take(SHOWN_MATCHES);
    lines.extend(shown.map(
        |(index, binding)| if index == chosen { key_entry(binding).reversed() } else { key_entry(binding) },
    ));
    if found.is_empty() {
        lines.push("No key matches.".fg(theme::DIM).into());
    }
    lines.resize(1 + SHOWN_MATCHES, heading(""));
    lines
}

/// The page about the trace: labelled facts, each wrapped beside its label.
fn facts(PaneContext { document, timeline, .. }: PaneContext, width: usize) -> Vec<Line<'static>> {
    const LABEL_WIDTH: usize = 11;
    let trace = match &document.trace {
        Some(trace) if !document.is_growing() => trace,
        _ => return vec!["The trace is still loading.".into()],
    };
    let mut lines = Vec::new();
    let stack_facts = document.stacks.loaded.iter().flat_map(|stacks| stacks.facts.clone());
    let failure = document
        .stacks
        .failure
        .iter()
        .map(|failure| ("problem", format!("Its stacks were not read: {}", printable(failure))));
    let unloaded =
        timeline.arena.failure.iter().map(|failure| {
            ("problem", format!("Only its start is loaded: {}", printable(&failure.to_string())))
        });
    for (label, value) in unloaded
        .chain(info::facts(trace, timeline, document.book.marks.len()))
        .chain(stack_facts)
        .chain(failure)
        .chain(document.activity_loader.facts())
    {
        let colour = if label == "problem" { theme::READY } else { theme::DIM };
        let mut line = Line::from(padded(label, LABEL_WIDTH, ALIGN_RIGHT).fg(colour));
        for word in value.split(' ') {
            if line.width() + word.width() >= width.min(100) && line.width() > LABEL_WIDTH {
                lines.push(std::mem::replace(&mut line, " ".repeat(LABEL_WIDTH).into()));
            }
            line.push_span(format!("{word} "));
        }
        lines.push(line);
    }
    lines
}

fn source_lines(source: &SourceFile, width: usize) -> Vec<Line<'static>> {
    // The marker, the line number and the gap after it take 8 columns.
    let line = |(number, text): &(u32, String)| {
        let text = padded(
            &printable(&text.replace('\t', "    ")),
            width.min(SOURCE_WIDTH).saturating_sub(8),
            ALIGN_RIGHT,
        );
        if *number == source.line {
            Line::from(format!("▌{number:>5}  {text}").fg(theme::ACCENT).bold())
        } else {
            Line::from(vec![format!(" {number:>5}  ").fg(theme::DIM), text.into()])
        }
    };
    source.lines.iter().map(line).collect()
}

fn content(
    page: &OverlayPage,
    chosen: usize,
    context: PaneContext,
    theme: Theme,
    screen: Size,
) -> Vec<Line<'static>> {
    let width = usize::from(screen.width.saturating_sub(FRAME.width));
    match page {
        OverlayPage::Help => help(context, theme, width),
        OverlayPage::HelpSearch(input) => matches(input.value(), chosen, context),
        OverlayPage::Info => facts(context, width),
        OverlayPage::Source(source) => source_lines(source, width),
    }
}

/// How many of `count` lines do not fit on the screen.
fn hidden_lines(count: usize, screen: Size) -> usize {
    count.saturating_sub(screen.height.saturating_sub(FRAME.height).into())
}

/// The greatest value that [`Overlay::line`] can have on this page.
pub fn last_line(page: &OverlayPage, context: PaneContext, screen: Size) -> usize {
    match page {
        OverlayPage::HelpSearch(input) => keys::search(input.value(), context).len().saturating_sub(1),
        OverlayPage::Help | OverlayPage::Info | OverlayPage::Source(_) => {
            hidden_lines(content(page, 0, context, Theme::default(), screen).len(), screen)
        }
    }
}

/// Returns where the text cursor is, in a search of the help.
pub fn draw(overlay: &Overlay, context: PaneContext, theme: Theme, buffer: &mut Buffer) -> Option<Position> {
    let screen = buffer.area.as_size();
    let lines = content(&overlay.page, overlay.line, context, theme, screen);
    let width = (lines.iter().map(Line::width).max().unwrap_or(0) + usize::from(FRAME.width))
        .min(screen.width.into()) as u16;
    let height = (lines.len() + usize::from(FRAME.height)).min(screen.height.into()) as u16;
    let area = Rect::new((screen.width - width) / 2, (screen.height - height) / 2, width, height);
    let hidden = hidden_lines(lines.len(), screen);
    let closing = if hidden > 0 { "↑ ↓ scroll, other keys close" } else { "other keys close" };
    let (title, hint, scroll) = match &overlay.page {
        OverlayPage::Help => (" Keys ".to_owned(), format!(" / finds, {closing} "), overlay.line.min(hidden)),
        OverlayPage::HelpSearch(_) => (" Keys ".to_owned(), " Enter runs it, Esc closes ".to_owned(), 0),
        OverlayPage::Source(source) => {
            let location = printable(&format!("{}:{}", source.path.display(), source.line));
            let warning = if source.may_have_changed {
                "changed since the build, so the line may be wrong · "
            } else {
                ""
            };
            (
                format!(
                    " {warning}{} · {} ",
                    source.function,
                    shortened_within(&location, 60 - warning.len() / 2)
                ),
                format!(" E edits, {closing} "),
                overlay.line.min(hidden),
            )
        }
        OverlayPage::Info => {
            (" About this trace ".to_owned(), format!(" {closing} "), overlay.line.min(hidden))
        }
    };
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Style::new().fg(theme::ACCENT))
        .title(title.bold())
        .title_bottom(Line::from(hint).right_aligned())
        .padding(Padding::horizontal(1));
    let inner = block.inner(area);
    Clear.render(area, buffer);
    Paragraph::new(lines).block(block).scroll((scroll as u16, 0)).render(area, buffer);
    let OverlayPage::HelpSearch(input) = &overlay.page else { return None };
    let column = (SEARCH_LABEL.len() + input.visual_cursor()).min(inner.width.into()) as u16;
    let cursor = Position::new(inner.x + column, inner.y);
    if inner.contains(cursor) { Some(cursor) } else { None }
}
