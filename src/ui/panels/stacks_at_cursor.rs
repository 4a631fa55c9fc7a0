//! The stacks that Details shows: where a thread stands, beside its waker, or where it was last sampled.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use runlane_analysis::code::{Code, Depth, FunctionId, Layer};
use runlane_trace::event::{Span, State, ThreadIndex};
use runlane_trace::stacks::{Role, StackId, Symbol};
use unicode_width::UnicodeWidthStr;

use crate::report::code::{Step, Whereabouts, function_name, steps};
use crate::report::text::{padded, shortened_within};
use crate::report::units;
use crate::ui::draw::canvas::ScreenRow;
use crate::ui::pane::PaneContext;
use crate::ui::theme;

/// With more, the two stacks would be hard to see together.
const WIDEST_COLUMN: u16 = 72;

struct StackColumn<'a> {
    heading: String,
    steps: Vec<Step<'a>>,
    /// The one that says most.
    own: Option<FunctionId>,
}

pub struct StacksAtCursor<'a> {
    code: &'a Code,
    pub sentence: Option<String>,
    columns: Vec<StackColumn<'a>>,
}

impl<'a> StacksAtCursor<'a> {
    pub fn of(context: PaneContext<'a>) -> Option<StacksAtCursor<'a>> {
        let PaneContext { document, timeline, pane } = context;
        let code = document.code()?;
        let thread = pane.lanes.lane()?.state_owner()?.thread()?;
        let interval = timeline.lane(thread).interval_at(pane.cursor)?;
        let (sentence, mut columns) = match interval.state {
            State::Running { .. } => (None, vec![nearest_sample(code, thread, interval.span, context)?]),
            State::Unknown => (None, vec![nearest_sample(code, thread, pane.cursor_cell(), context)?]),
            State::Waiting(_) | State::Ready { .. } => {
                let place = Whereabouts::of(code, timeline, thread, interval.span);
                let [own, wakers] = place.headings(code, timeline, thread);
                let columns = vec![
                    StackColumn {
                        heading: own,
                        steps: place.own_steps(code, Depth::Folded),
                        own: place.stack.and_then(|stack| code.own_function(stack)),
                    },
                    StackColumn {
                        heading: wakers,
                        steps: place.waker_steps(code, Depth::Folded),
                        own: place.waker_function(code),
                    },
                ];
                (place.sentence(code, timeline, thread), columns)
            }
        };
        columns.retain(|column| !column.steps.is_empty());
        (!columns.is_empty()).then_some(StacksAtCursor { code, sentence, columns })
    }

    pub fn symbol(&self) -> Option<Symbol> {
        let column = self.columns.first()?;
        column.steps.iter().find(|step| Some(step.function) == column.own)?.symbol.cloned()
    }

    /// With nothing left out.
    pub fn height(&self) -> usize {
        1 + self.columns.iter().map(|column| column.steps.len()).max().unwrap_or(0)
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let width =
            (area.width / self.columns.len() as u16).min(WIDEST_COLUMN * (3 - self.columns.len() as u16));
        for (number, column) in (0..).zip(&self.columns) {
            let area = Rect { x: area.x + number * width, width: width.saturating_sub(2), ..area };
            ScreenRow::of(area, 0, buffer).write(0, &column.heading, Style::new().fg(theme::ACCENT));
            for (row, line) in column
                .lines(self.code, area.width.into(), usize::from(area.height).saturating_sub(1))
                .iter()
                .enumerate()
            {
                ScreenRow::of(area, 1 + row, buffer).line(0, line);
            }
        }
    }

    pub fn text(&self) -> String {
        let of_column = |column: &StackColumn| {
            let lines = column
                .lines(self.code, usize::MAX, usize::MAX)
                .into_iter()
                .map(|line| format!("{}\n", line.to_string().trim_end()));
            format!("\n{}\n{}", column.heading, lines.collect::<String>())
        };
        self.columns.iter().map(of_column).collect()
    }
}

fn nearest_sample<'a>(
    code: &'a Code,
    thread: ThreadIndex,
    within: Span,
    PaneContext { timeline, pane, .. }: PaneContext,
) -> Option<StackColumn<'a>> {
    let cursor = pane.cursor;
    let cell = pane.cursor_cell();
    let first_in =
        |span: Span| code.occurrences(timeline, Role::Sample, thread, span.clipped_to(within)).next();
    // Looking back from the cursor to the start of a long run would take as long as the run has samples.
    let earlier =
        || (0..40).find_map(|power| first_in(Span::new(cell.from.shifted(-(1000 << power)), cursor)));
    let sample = first_in(Span::new(cursor, within.to))
        .or_else(earlier)
        .filter(|sample| sample.stack != StackId::EMPTY)?;
    let place = if sample.in_interrupt { ", in an interrupt" } else { "" };
    let heading = format!("Sampled at {}{place}", units::instant(timeline.clock.since_zero(sample.time)));
    Some(StackColumn {
        heading,
        steps: steps(code, sample.stack).collect(),
        own: code.own_function(sample.stack),
    })
}

impl StackColumn<'_> {
    /// Where they do not fit, the frames between the innermost and the program's own give way first.
    fn lines(&self, code: &Code, width: usize, height: usize) -> Vec<Line<'static>> {
        let own_at = self.steps.iter().position(|step| Some(step.function) == self.own).unwrap_or(0);
        let excess = self.steps.len().saturating_sub(height);
        let hidden = if height < 4 { 0..own_at.min(excess) } else { 1..(excess + 2).min(own_at).max(1) };
        let hidden = if excess == 0 || height >= 4 && hidden.len() < 2 { 0..0 } else { hidden };
        let shown = || self.steps.iter().enumerate().filter(|(at, _)| !hidden.contains(at));
        let widest = |text: &dyn Fn(&Step) -> String| {
            shown().take(height).map(|(_, step)| text(step).width()).max().unwrap_or(0)
        };
        let name = |step: &Step| function_name(code, Some(step.function));
        let name_width =
            widest(&name).min(width.saturating_sub(4 + widest(&|step| step.origin(code)).min(width / 4)));
        let line = |(at, step): (usize, &Step)| {
            let name =
                format!("  {}  ", padded(&shortened_within(&name(step), name_width), name_width, false));
            let name = match code.functions[step.function].layer {
                _ if at == own_at => name.bold(),
                Layer::Program => name.into(),
                _ => name.fg(theme::DIM),
            };
            Line::from(vec![name, step.origin(code).fg(theme::DIM)])
        };
        let mut lines: Vec<Line> = shown().map(line).collect();
        let more = |count: usize| Line::from(format!("  … {count} more").fg(theme::DIM));
        if hidden.start > 0 {
            lines.insert(1, more(hidden.len()));
        }
        if lines.len() > height && height >= 4 {
            let count = lines.drain(height - 1..).count();
            lines.push(more(count));
        }
        lines
    }
}
