//! The Findings panel: a bar of where the subject's time went, a line for each finding, and the chosen one in full.
//!
//! The *subject* is the time that somebody was waiting for, such as a command's. A *finding* is a cause of slowness,
//! with its victim, its culprit and its cost. A *build* is a run of a tool such as make.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{AccountedSubject, Cause, Explanation, Finding, Limit};

use super::{JumpTarget, Panel, Reply};
use crate::report::findings::{self, subjects};
use crate::report::text::{padded, printable, shortened, shortened_within};
use crate::report::units;
use crate::ui::draw::prose;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;
use crate::ui::theme;

pub const TITLE: &str = "Findings";
/// The subject's headline, its bar, and the bar's legend.
const SUBJECT_LINES: u16 = 3;
/// The list gives way until the chosen finding's text has this many lines.
const MIN_LINES_OF_PROSE: u16 = 5;
const MAX_LISTED_AT_ONCE: usize = 6;
/// On a screen of at least this height, an empty line follows the bar's legend.
const MIN_SCREEN_HEIGHT_FOR_GAP: u16 = 30;
const MAX_BAR_WIDTH: usize = 100;
/// The panel's margins, left and right together.
const MARGINS: u16 = 2;

pub fn panel() -> Box<dyn Panel> {
    Box::new(FindingsPanel::default())
}

#[derive(Default)]
struct FindingsPanel {
    /// The index of the chosen finding.
    row: usize,
    scroll: usize,
    /// How many rows are listed at once, which is 0 only if there are no findings.
    height: usize,
    /// The lines above the rows.
    top: u16,
}

fn finding_count(context: PaneContext) -> usize {
    context.pane.findings.answer().map_or(0, |answer| answer.explanation.findings.len())
}

/// Where a cause is one of the lanes' states, it has that state's colour.
fn colour(cause: Option<Cause>) -> Color {
    match cause {
        Some(
            Cause::Compute
            | Cause::SlowCpu
            | Cause::SystemCalls
            | Cause::Memory
            | Cause::Spinning
            | Cause::Gc
            | Cause::Imports
            | Cause::ClassLoading,
        ) => theme::RUNNING,
        Some(Cause::Dependency | Cause::ProcessStarts) => theme::MARK,
        Some(Cause::Starved | Cause::Affinity | Cause::Overload | Cause::Throttled | Cause::WakeLatency) => {
            theme::READY
        }
        Some(
            Cause::Lock
            | Cause::PriorityInversion
            | Cause::Deadlock
            | Cause::Disk
            | Cause::Network
            | Cause::Gpu,
        ) => theme::BLOCKED,
        Some(Cause::Interrupts) => theme::INTERRUPT,
        Some(Cause::Sleep | Cause::Unknown) | None => theme::WAITING,
    }
}

fn subject_lines(
    loaded: &LoadedTrace,
    subject: &AccountedSubject,
    width: usize,
) -> [Line<'static>; SUBJECT_LINES as usize] {
    let parts = subjects::bar(loaded, subject, width.min(MAX_BAR_WIDTH));
    let bar = parts.iter().map(|part| part.glyph.to_string().repeat(part.columns).fg(colour(part.cause)));
    let mut legend = Line::default();
    for part in &parts {
        let entry = [part.glyph.to_string().fg(colour(part.cause)), format!(" {}", part.caption).into()];
        if legend.width() + Line::from_iter(entry.clone()).width() <= width {
            legend.extend(entry);
            legend.push_span("   ");
        }
    }
    [shortened_within(&subjects::headline(loaded, subject), width).bold().into(), bar.collect(), legend]
}

/// The text under the list: the finding at `row` with its advice, any build's summary, and the answer's limits.
fn prose_lines(loaded: &LoadedTrace, explanation: &Explanation, row: usize) -> Vec<Line<'static>> {
    let mut lines: Vec<Line> = Vec::new();
    match explanation.findings.get(row) {
        Some(finding) => {
            lines.push(findings::summary(loaded, finding).into());
            for (label, text) in findings::text::advice(loaded, finding) {
                lines.push(Line::from_iter([format!("{label}: ").fg(theme::DIM), text.into()]));
            }
        }
        None => lines.push(subjects::why_no_findings(loaded, explanation).into()),
    }
    if let Some(build) = &explanation.build {
        let [_, parallelism] = findings::build_summary(loaded, build);
        lines.push(parallelism.fg(theme::DIM).into());
    }
    // What was not judged matters most where nothing was found, and elsewhere would crowd out the lanes.
    let is_shown =
        |limit: &&Limit| explanation.findings.is_empty() || !matches!(limit, Limit::UnsureWaits(..));
    for &limit in explanation.limits.iter().filter(is_shown) {
        lines.push(subjects::limit(loaded, explanation, limit).fg(theme::DIM).into());
    }
    lines
}

/// ` in parse`, which tells apart the findings about one thread's running.
fn hot_function(loaded: &LoadedTrace, finding: &Finding) -> Option<String> {
    let stack = finding.stacks.first().filter(|stack| stack.is_running)?;
    let name = &loaded.code?.functions[*stack.code.functions.first()?].name;
    Some(format!(" in {}", printable(name)))
}

impl FindingsPanel {
    fn step(&mut self, rows: isize, context: PaneContext) {
        self.row = self.row.saturating_add_signed(rows).min(finding_count(context).saturating_sub(1));
        // Scrolls just enough to keep the chosen row on screen.
        self.scroll = self.scroll.clamp((self.row + 1).saturating_sub(self.height.max(1)), self.row);
    }

    /// The lines that the longest of the listed findings fills, so that choosing another does not move the lanes.
    fn filled_height(&self, context: PaneContext, width: u16) -> u16 {
        let Some(answer) = context.pane.findings.answer() else { return 1 };
        let explanation = &answer.explanation;
        let loaded = answer.loaded(context.timeline);
        let listed = explanation.findings.len().min(MAX_LISTED_AT_ONCE);
        let prose_height = |row: usize| prose::height(prose_lines(&loaded, explanation, row), width);
        let prose = (0..listed).chain([self.row]).map(prose_height).max().unwrap_or(0);
        let subject = if explanation.subjects.is_empty() { 0 } else { SUBJECT_LINES };
        subject + listed as u16 + prose
    }

    fn rows(&self, loaded: &LoadedTrace, explanation: &Explanation, width: usize) -> Vec<Line<'static>> {
        let ranked = &explanation.findings;
        let cause_width =
            ranked.iter().map(|finding| findings::cause_label(finding).len()).max().unwrap_or(0);
        let line = |(index, finding): (usize, _)| {
            let align_right = true;
            let cause = padded(&findings::cause_label(finding), cause_width, !align_right);
            let cost = padded(&units::duration(finding.cost), 7, align_right);
            let culprit = findings::culprit_name(loaded, finding).map(|culprit| format!(" ← {culprit}"));
            let who = findings::thread_name(loaded, finding.thread)
                + &culprit.or_else(|| hot_function(loaded, finding)).unwrap_or_default();
            // 12 columns are kept for the marker and the position, as in `3 of 21`.
            let text = shortened(&format!("{cost}  {cause}  {who}"), width.saturating_sub(12));
            let mut parts: Vec<Span> = Vec::new();
            if index == self.row {
                parts.extend(["▌".fg(theme::ACCENT), text.fg(theme::ACCENT).bold()]);
                if ranked.len() > self.height {
                    parts.push(format!("  {} of {}", index + 1, ranked.len()).fg(theme::DIM));
                }
            } else {
                parts.extend([" ".into(), text.into()]);
            }
            Line::from(parts)
        };
        ranked.iter().enumerate().skip(self.scroll).take(self.height).map(line).collect()
    }
}

impl Panel for FindingsPanel {
    fn title(&self) -> &'static str {
        TITLE
    }

    /// The panel has a key of its own, so Tab passes it over.
    fn has_tab(&self, _: PaneContext) -> bool {
        false
    }

    fn closes_on_lane_keys(&self) -> bool {
        true
    }

    fn is_above_lanes(&self) -> bool {
        true
    }

    fn keys(&self) -> Vec<Binding> {
        if self.height == 0 {
            return vec![bind("Esc", Action::Escape, "close")];
        }
        vec![
            bind("Enter", Action::Enter, "show"),
            bind("K", Action::PanelKey("mark"), "mark"),
            bind("Esc", Action::Escape, "close"),
        ]
    }

    fn height(&self, screen: Size, context: PaneContext) -> u16 {
        let gap = if screen.height >= MIN_SCREEN_HEIGHT_FOR_GAP { 1 } else { 0 };
        (self.filled_height(context, screen.width.saturating_sub(MARGINS)) + gap).min(screen.height / 2)
    }

    fn update(&mut self, context: PaneContext, area: Rect) {
        let has_subject =
            context.pane.findings.answer().is_some_and(|answer| !answer.explanation.subjects.is_empty());
        // On a very small screen, a finding says more than the bar.
        self.top = if has_subject && area.height > SUBJECT_LINES { SUBJECT_LINES } else { 0 };
        let filled = self.filled_height(context, area.width);
        if area.height > filled {
            self.top += 1;
        }
        let room = if area.height >= filled {
            MAX_LISTED_AT_ONCE
        } else {
            usize::from(area.height.saturating_sub(self.top + MIN_LINES_OF_PROSE))
        };
        self.height = finding_count(context).min(room.clamp(1, MAX_LISTED_AT_ONCE));
        self.step(0, context);
    }

    fn act(&mut self, action: Action, context: PaneContext) -> Reply {
        match action {
            // With nothing to choose from, these keys are for the lanes.
            _ if finding_count(context) == 0 => return Reply::Ignored,
            Action::Step(rows) => self.step(rows, context),
            Action::Page(pages) => self.step(pages * self.height.max(1) as isize, context),
            Action::Enter => return Reply::JumpAndClose(JumpTarget::Finding(self.row)),
            Action::PanelKey(_) => return Reply::MarkFinding(self.row),
            _ => return Reply::Ignored,
        }
        Reply::Handled
    }

    fn click(&mut self, position: Position, _: PaneContext) -> Reply {
        if let Some(row) = position.y.checked_sub(self.top).map(usize::from)
            && row < self.height
        {
            self.row = self.scroll + row;
        }
        Reply::Handled
    }

    fn draw(&self, PaneContext { timeline, pane, document }: PaneContext, area: Rect, buffer: &mut Buffer) {
        let Some(answer) = pane.findings.answer() else {
            let is_loading_stacks = document.stacks.monitor().is_some();
            let is_coming =
                pane.findings.is_working() || document.activity_loader.loaded.is_none() || is_loading_stacks;
            let text = if is_coming {
                "Looking for causes… Esc stops."
            } else {
                "The search was stopped. D starts it again."
            };
            prose::draw(vec![text.into()], area, buffer);
            return;
        };
        let loaded = &answer.loaded(timeline);
        let explanation = &answer.explanation;
        let mut lines: Vec<Line> = Vec::new();
        if self.top >= SUBJECT_LINES
            && let Some(chief) = explanation.subjects.first()
        {
            lines.extend(subject_lines(loaded, chief, area.width.into()));
        }
        lines.resize(self.top.into(), Line::default());
        lines.extend(self.rows(loaded, explanation, area.width.into()));
        let used = (lines.len() as u16).min(area.height);
        for (y, line) in (area.y..area.y + used).zip(lines) {
            buffer.set_line(area.x, y, &line, area.width);
        }
        let below = Rect { y: area.y + used, height: area.height - used, ..area };
        prose::draw(prose_lines(loaded, explanation, self.row), below, buffer);
    }

    fn text(&self, PaneContext { timeline, pane, .. }: PaneContext) -> String {
        let mut text = Vec::new();
        if let Some(answer) = pane.findings.answer() {
            // Writing into memory cannot fail.
            let _ = findings::text::write_text(&answer.loaded(timeline), &answer.explanation, &mut text);
        }
        String::from_utf8_lossy(&text).into_owned()
    }
}
