//! The stacks that the Details panel shows: where a waiting thread stopped, beside its waker's stack, or a running
//! thread's nearest sample.
//!
//! `Code` is a trace's stacks, with the function names that have been found for them. A *step* is one function of a
//! stack, and takes one line.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use runlane_analysis::code::{Code, Depth, FunctionId, Layer};
use runlane_trace::event::{Span, State, ThreadIndex};
use runlane_trace::stacks::{StackId, StackRole, Symbol};
use unicode_width::UnicodeWidthStr;

use crate::report::code::{StackFunction, WaitStacks, function_name, steps};
use crate::report::text::{padded, shortened_within};
use crate::report::units;
use crate::ui::draw::canvas::ScreenRow;
use crate::ui::pane::PaneContext;
use crate::ui::theme;

/// The width of each of two stacks is limited to this, so that they can be seen together. One alone gets twice as much.
const WIDEST_COLUMN: u16 = 72;
/// With fewer rows than this, no row is spent on saying how many frames are left out.
const MIN_HEIGHT_FOR_COUNTS: usize = 4;

struct StackColumn<'a> {
    heading: String,
    /// The frames, the innermost first.
    steps: Vec<StackFunction<'a>>,
    /// The function that says most, usually the innermost of the program's own.
    key_function: Option<FunctionId>,
}

pub struct StacksAtCursor<'a> {
    code: &'a Code,
    /// Says where in its code a waiting or ready thread stopped.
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
                let stop = WaitStacks::of(code, timeline, thread, interval.span);
                let [thread_heading, waker_heading] = stop.headings(code, timeline, thread);
                let columns = vec![
                    StackColumn {
                        heading: thread_heading,
                        steps: stop.thread_steps(code, Depth::Folded),
                        key_function: stop.stack.and_then(|stack| code.own_function(stack)),
                    },
                    StackColumn {
                        heading: waker_heading,
                        steps: stop.waker_steps(code, Depth::Folded),
                        key_function: stop.waker_function(code),
                    },
                ];
                (stop.sentence(code, timeline, thread), columns)
            }
        };
        columns.retain(|column| !column.steps.is_empty());
        (!columns.is_empty()).then_some(StacksAtCursor { code, sentence, columns })
    }

    /// The source line of the thread's key function.
    pub fn symbol(&self) -> Option<Symbol> {
        let column = self.columns.first()?;
        column.steps.iter().find(|step| Some(step.function) == column.key_function)?.symbol.cloned()
    }

    /// The rows that it takes to show every frame.
    pub fn height(&self) -> usize {
        1 + self.columns.iter().map(|column| column.steps.len()).max().unwrap_or(0)
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let max_width = if self.columns.len() == 1 { 2 * WIDEST_COLUMN } else { WIDEST_COLUMN };
        let width = (area.width / self.columns.len() as u16).min(max_width);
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

/// The thread's next sample from the cursor on, or else a recent one before it, in the range `within`.
fn nearest_sample<'a>(
    code: &'a Code,
    thread: ThreadIndex,
    within: Span,
    PaneContext { timeline, pane, .. }: PaneContext,
) -> Option<StackColumn<'a>> {
    let cursor = pane.cursor;
    let cell = pane.cursor_cell();
    let first_in =
        |span: Span| code.occurrences(timeline, StackRole::Sample, thread, span.clipped_to(within)).next();
    // The look back doubles each time, since scanning from the start of a long run would read all its samples.
    // It starts at 1 µs, and 40 doublings reach back for days.
    let earlier =
        || (0..40).find_map(|power| first_in(Span::new(cell.from.shifted(-(1000 << power)), cursor)));
    let sample = first_in(Span::new(cursor, within.to))
        .or_else(earlier)
        .filter(|sample| sample.stack != StackId::EMPTY)?;
    let remark = if sample.in_interrupt { ", in an interrupt" } else { "" };
    let heading = format!("Sampled at {}{remark}", units::instant(timeline.clock.since_zero(sample.time)));
    Some(StackColumn {
        heading,
        steps: steps(code, sample.stack).collect(),
        key_function: code.own_function(sample.stack),
    })
}

impl StackColumn<'_> {
    /// A line for each frame. If they do not fit, those between the innermost and the key function are left out first,
    /// and then the key function's callers that have no names.
    fn lines(&self, code: &Code, width: usize, height: usize) -> Vec<Line<'static>> {
        let key_index =
            self.steps.iter().position(|step| Some(step.function) == self.key_function).unwrap_or(0);
        let excess = self.steps.len().saturating_sub(height);
        let hidden = if excess == 0 {
            0..0
        } else if height < MIN_HEIGHT_FOR_COUNTS {
            0..key_index.min(excess)
        } else {
            // The innermost frame stays. The count takes a row, so hiding a single frame would gain nothing.
            let between = 1..(excess + 2).min(key_index).max(1);
            if between.len() < 2 { 0..0 } else { between }
        };
        let still_overflows = excess > 0 && self.steps.len() - hidden.len() >= height;
        let is_nameless_caller = |index: usize, step: &StackFunction| {
            still_overflows && index > key_index && !code.functions[step.function].is_named
        };
        let shown = || {
            let numbered = self.steps.iter().enumerate();
            numbered.filter(|&(index, step)| !hidden.contains(&index) && !is_nameless_caller(index, step))
        };
        let widest = |text: &dyn Fn(&StackFunction) -> String| {
            shown().take(height).map(|(_, step)| text(step).width()).max().unwrap_or(0)
        };
        let name = |step: &StackFunction| function_name(code, Some(step.function));
        let name_width =
            widest(&name).min(width.saturating_sub(4 + widest(&|step| step.origin(code)).min(width / 4)));
        let align_right = false;
        let line = |(index, step): (usize, &StackFunction)| {
            let name = format!(
                "  {}  ",
                padded(&shortened_within(&name(step), name_width), name_width, align_right)
            );
            let name = match code.functions[step.function].layer {
                _ if index == key_index => name.bold(),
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
        let nameless_count = self.steps.len() - hidden.len() - shown().count();
        if (lines.len() > height || nameless_count > 0) && height >= MIN_HEIGHT_FOR_COUNTS {
            let count = lines.drain((height - 1).min(lines.len())..).count() + nameless_count;
            lines.push(more(count));
        }
        lines
    }
}
