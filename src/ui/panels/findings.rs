//! The Findings panel: a line for each finding, and under those the full text of the chosen one.
//!
//! A *finding* is a cause of slowness, with its victim, its culprit and its cost. A *build* is a run of a tool such as
//! make, which gets a summary of its commands.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::{JumpTarget, Panel, Reply};
use crate::report::findings;
use crate::report::text::{padded, shortened};
use crate::report::{explain, units};
use crate::ui::draw::prose;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;
use crate::ui::pane::findings::FindingsAnswer;
use crate::ui::theme;
use runlane_analysis::LoadedTrace;

pub const TITLE: &str = "Findings";
/// The lines under the list, for the text of the chosen finding.
const LINES_OF_PROSE: u16 = 6;
const MAX_LISTED_AT_ONCE: usize = 8;
/// The further lines that a build's summary gets.
const LINES_FOR_A_BUILD: u16 = 12;
const COST_WIDTH: usize = 7;
// The values of the last argument of `padded`.
const ALIGN_LEFT: bool = false;
const ALIGN_RIGHT: bool = true;

pub fn panel() -> Box<dyn Panel> {
    Box::new(FindingsPanel::default())
}

#[derive(Default)]
struct FindingsPanel {
    /// The index of the chosen finding.
    row: usize,
    scroll: usize,
    /// How many rows fit.
    height: usize,
}

fn finding_count(context: PaneContext) -> usize {
    context.pane.findings.answer().map_or(0, |answer| answer.explanation.findings.len())
}

impl FindingsPanel {
    fn step(&mut self, rows: isize, context: PaneContext) {
        self.row = self.row.saturating_add_signed(rows).min(finding_count(context).saturating_sub(1));
        // Scrolls just enough to keep the chosen row on screen.
        self.scroll = self.scroll.clamp((self.row + 1).saturating_sub(self.height.max(1)), self.row);
    }

    fn rows(&self, loaded: &LoadedTrace, answer: &FindingsAnswer, width: usize) -> Vec<Line<'static>> {
        let ranked = &answer.explanation.findings;
        let cause_width =
            ranked.iter().map(|finding| findings::cause_label(finding).len()).max().unwrap_or(0);
        let line = |(index, finding): (usize, _)| {
            let cause = padded(&findings::cause_label(finding), cause_width, ALIGN_LEFT);
            let is_chosen = index == self.row;
            let culprit = findings::culprit_name(loaded, finding)
                .map(|culprit| format!(" ← {culprit}"))
                .unwrap_or_default();
            let times = match finding.occurrences.len() {
                0 | 1 => String::new(),
                times => format!(", {times} times"),
            };
            let who = format!("{}{culprit}{times}", explain::thread(loaded.timeline, finding.thread));
            let text = format!(
                "{}  {cause}  {who}",
                padded(&units::duration(finding.cost), COST_WIDTH, ALIGN_RIGHT)
            );
            // 12 columns are kept for the marker and the position, as in `3 of 21`.
            let text = shortened(&text, width.saturating_sub(12));
            let position = (is_chosen && ranked.len() > self.height)
                .then(|| format!("  {} of {}", index + 1, ranked.len()).fg(theme::DIM));
            let parts: [Span; 2] = if is_chosen {
                ["▌".fg(theme::ACCENT), text.fg(theme::ACCENT).bold()]
            } else {
                [" ".into(), text.into()]
            };
            parts.into_iter().chain(position).collect()
        };
        ranked.iter().enumerate().skip(self.scroll).take(self.height).map(line).collect()
    }

    /// The text under the list: the chosen finding, advice, and any build's summary. If the user asked about one thing,
    /// it also breaks down that thing's critical path, the explanation's `route`.
    fn prose(&self, loaded: &LoadedTrace, answer: &FindingsAnswer) -> Vec<Line<'static>> {
        let explanation = &answer.explanation;
        let mut lines = Vec::new();
        let labelled = |(label, text): (&str, String)| {
            Line::from_iter([format!("{label}: ").fg(theme::DIM), text.into()])
        };
        match explanation.findings.get(self.row) {
            Some(finding) => lines.push(findings::summary(loaded, finding).bold().into()),
            None if explanation.route.is_none() => lines.push(findings::why_no_findings(loaded).into()),
            None => {}
        }
        if let Some(route) = &explanation.route {
            lines.push(findings::breakdown(&route.breakdown).into());
        }
        if let Some(finding) = explanation.findings.get(self.row) {
            lines.extend(findings::text::advice(loaded, finding).into_iter().map(labelled));
        }
        if let Some(build) = &explanation.build {
            let [heading, parallelism] = findings::build_summary(loaded, build);
            lines.extend([heading.bold().into(), parallelism.into()]);
            // No-break spaces keep the wrapping from trimming the table's padding.
            lines.extend(
                findings::text::commands_table(loaded, build)
                    .lines()
                    .map(|line| Line::from(line.replace(' ', "\u{a0}"))),
            );
        }
        if explanation.is_partial {
            lines.push(findings::PARTIAL_NOTE.fg(theme::DIM).into());
        }
        lines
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

    fn keys(&self) -> Vec<Binding> {
        vec![
            bind("Enter", Action::Enter, "show"),
            bind("K", Action::PanelKey("mark"), "mark"),
            bind("Esc", Action::Escape, "close"),
        ]
    }

    fn height(&self, screen: Size, context: PaneContext) -> u16 {
        let has_build =
            context.pane.findings.answer().is_some_and(|answer| answer.explanation.build.is_some());
        let wanted = finding_count(context).min(MAX_LISTED_AT_ONCE) as u16
            + LINES_OF_PROSE
            + if has_build { LINES_FOR_A_BUILD } else { 0 };
        wanted.min(screen.height * 2 / 5).max(3)
    }

    fn update(&mut self, context: PaneContext, area: Rect) {
        self.height =
            finding_count(context).min(usize::from(area.height.saturating_sub(LINES_OF_PROSE)).max(1));
        self.step(0, context);
    }

    fn act(&mut self, action: Action, context: PaneContext) -> Reply {
        match action {
            Action::Step(rows) => self.step(rows, context),
            Action::Page(pages) => self.step(pages * self.height.max(1) as isize, context),
            Action::Enter if finding_count(context) > 0 => {
                return Reply::JumpAndClose(JumpTarget::Finding(self.row));
            }
            Action::PanelKey(_) => return Reply::MarkFinding(self.row),
            _ => return Reply::Ignored,
        }
        Reply::Handled
    }

    fn click(&mut self, position: Position, _: PaneContext) -> Reply {
        if usize::from(position.y) < self.height {
            self.row = self.scroll + usize::from(position.y);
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
        let used = (self.height as u16).min(area.height);
        for (y, line) in (area.y..area.y + used).zip(self.rows(loaded, answer, area.width.into())) {
            buffer.set_line(area.x, y, &line, area.width);
        }
        prose::draw(
            self.prose(loaded, answer),
            Rect { y: area.y + used, height: area.height - used, ..area },
            buffer,
        );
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
