//! Panels that are tables, in which each row leads somewhere. A [`Listing`] supplies the rows, and [`ListPanel`] adds
//! the choosing, scrolling, drawing and copying.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use runlane_analysis::activity::Scope;
use runlane_trace::event::Span;
use runlane_trace::stacks::Symbol;

use super::{JumpTarget, Panel, Reply};
use crate::report::table::{Heading, Row, Table, aligned};
use crate::report::text::printable;
use crate::report::units;
use crate::ui::draw::table::{self, TableView};
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::highlight::HighlightedCode;
use crate::ui::pane::{Pane, PaneContext};

/// Only this many rows are copied, since terminals limit what they put on the clipboard.
pub const MAX_COPIED_ROWS: usize = 100;
/// The lines of the heading and of the columns' titles.
const LINES_ABOVE_ROWS: usize = 2;

/// The name of the panel key that prompts for [`Listing::search_text`].
pub const FIND: &str = "find";

/// What one table panel has of its own. The methods that [`Panel`] has too mean the same here.
pub trait Listing: Default + 'static {
    const TITLE: &'static str;
    /// Whether the panel stays open after a jump, so that its rows can be visited in turn.
    const STAYS_OPEN: bool = false;
    /// How many lines to keep under the rows, for [`Self::row_summary`].
    const ROW_SUMMARY_LINES: usize = 0;

    fn has_tab(&self, _: PaneContext) -> bool {
        true
    }

    fn keys(&self) -> Vec<Binding> {
        Vec::new()
    }

    /// Handles a key that [`Self::keys`] bound to [`Action::PanelKey`] with this name.
    fn act(&mut self, _name: &str) {}

    /// The text that the rows' names must contain, if the user can set one.
    fn search_text(&mut self) -> Option<&mut String> {
        None
    }

    fn update(&mut self, _: PaneContext) {}

    /// Stops the background query. Returns whether any work was under way.
    fn cancel(&mut self) -> bool {
        false
    }

    /// What to light up in the lanes for a row.
    fn highlighted_code(&self, _row: usize) -> Option<HighlightedCode> {
        None
    }

    fn symbol(&self, _row: usize) -> Option<Symbol> {
        None
    }

    /// A sentence about the chosen row, shown under the table.
    fn row_summary(&self, _row: usize, _: PaneContext) -> Option<String> {
        None
    }

    fn list<'a>(&'a self, context: PaneContext<'a>) -> List<'a>;
}

/// Makes the cells of a range of rows.
type Cells<'a> = Box<dyn Fn(Range<usize>) -> Vec<Vec<String>> + 'a>;

/// A table whose rows are made only when they are on screen.
pub struct List<'a> {
    heading: String,
    headings: Vec<Heading>,
    sorted_by: &'static str,
    /// Text under the rows, or instead of them.
    footer: Option<String>,
    len: usize,
    cells: Cells<'a>,
    target: Box<dyn Fn(usize) -> JumpTarget + 'a>,
}

impl<'a> List<'a> {
    /// `row` makes the row with an index below `len`, and `target` says where it leads.
    pub fn new<R: Row>(
        heading: String,
        len: usize,
        row: impl Fn(usize) -> R + 'a,
        target: impl Fn(usize) -> JumpTarget + 'a,
    ) -> List<'a> {
        List {
            heading,
            headings: Table::of(std::iter::empty::<R>()).headings(),
            sorted_by: "",
            footer: None,
            len,
            cells: Box::new(move |range| Table::of(range.map(&row)).cells().collect()),
            target: Box::new(target),
        }
    }

    /// Marks the column with this title as the one that the rows are sorted by.
    pub fn sorted_by(self, sorted_by: &'static str) -> List<'a> {
        List { sorted_by, ..self }
    }

    /// Hides the column with this title, unless `is_shown`.
    pub fn with_column_if(mut self, title: &str, is_shown: bool) -> List<'a> {
        if is_shown {
            return self;
        }
        let Some(hidden) = self.headings.iter().position(|heading| heading.title == title) else {
            return self;
        };
        self.headings.remove(hidden);
        let all_cells = self.cells;
        let cells = move |range: Range<usize>| {
            let mut rows = all_cells(range);
            for row in &mut rows {
                row.remove(hidden);
            }
            rows
        };
        List { cells: Box::new(cells), ..self }
    }

    pub fn with_footer(self, footer: Option<String>) -> List<'a> {
        List { footer, ..self }
    }

    /// If there are no rows, shows `text`, or a note that they are coming.
    pub fn if_empty(self, is_working: bool, text: &str) -> List<'a> {
        let text = if is_working { "Working… Esc cancels." } else { text };
        if self.len == 0 { self.with_footer(Some(text.to_owned())) } else { self }
    }
}

/// The pane's selection and filter, as the scope of a query on slices, counters, interrupts or disk requests. In a cut,
/// which is a range exported from a longer trace, it is clipped to that range.
pub fn scope_of(PaneContext { timeline, pane, .. }: PaneContext) -> Scope {
    let span = if timeline.is_cut { pane.scope().clipped_to(timeline.reach) } else { pane.scope() };
    Scope { span, filter: pane.lanes.filter(), tid: None }
}

pub fn range_in_words(pane: &Pane) -> String {
    match pane.scope() {
        Span::ALL => "the whole trace".to_owned(),
        span => format!("the selected {}", units::duration(span.nanos())),
    }
}

/// The selection and the filter for a heading, as in `the selected 5 ms, matching 'audio'`.
pub fn scope_in_words(pane: &Pane) -> String {
    let range = range_in_words(pane);
    match pane.lanes.arrangement.filter_text.as_str() {
        "" => range,
        filter => format!("{range}, matching '{}'", printable(filter)),
    }
}

#[derive(Default)]
pub struct ListPanel<L> {
    listing: L,
    /// The index of the chosen row.
    row: usize,
    scroll: usize,
    /// How many rows fit.
    height: usize,
}

impl<L: Listing> ListPanel<L> {
    pub fn boxed() -> Box<dyn Panel> {
        Box::new(Self::default())
    }

    /// Jumps to where the chosen row leads.
    fn go(&self, context: PaneContext) -> Reply {
        self.chosen(context)
            .map_or(Reply::Handled, if L::STAYS_OPEN { Reply::Jump } else { Reply::JumpAndClose })
    }

    /// Moves the choice by `rows`. With 0, it only clamps the choice and scrolls to it.
    fn step(&mut self, rows: isize, context: PaneContext) {
        let len = self.listing.list(context).len;
        self.row = self.row.saturating_add_signed(rows).min(len.saturating_sub(1));
        // Scrolls just enough to keep the chosen row on screen.
        self.scroll = self.scroll.clamp((self.row + 1).saturating_sub(self.height.max(1)), self.row);
    }
}

impl<L: Listing> Panel for ListPanel<L> {
    fn title(&self) -> &'static str {
        L::TITLE
    }

    fn has_tab(&self, context: PaneContext) -> bool {
        self.listing.has_tab(context)
    }

    fn keys(&self) -> Vec<Binding> {
        [bind("Enter", Action::Enter, "go")].into_iter().chain(self.listing.keys()).collect()
    }

    fn height(&self, screen: Size, context: PaneContext) -> u16 {
        let max_height = (screen.height / 3).clamp(3, 16);
        let list = self.listing.list(context);
        // A footer may wrap onto a second line.
        let footer_lines = if list.footer.is_some() { 2 } else { 0 };
        let needed = list.len.min(max_height.into()) + LINES_ABOVE_ROWS + footer_lines + L::ROW_SUMMARY_LINES;
        max_height.min(needed as u16)
    }

    fn update(&mut self, context: PaneContext, area: Rect) {
        self.listing.update(context);
        let has_footer = self.listing.list(context).footer.is_some();
        let footer_lines = if has_footer { 1 } else { 0 };
        self.height =
            usize::from(area.height).saturating_sub(LINES_ABOVE_ROWS + footer_lines + L::ROW_SUMMARY_LINES);
        self.step(0, context);
    }

    fn act(&mut self, action: Action, context: PaneContext) -> Reply {
        match action {
            Action::Step(rows) => self.step(rows, context),
            Action::Page(pages) => self.step(pages * self.height.max(1) as isize, context),
            Action::Enter => return self.go(context),
            Action::Escape if self.listing.cancel() => return Reply::Cancelled,
            Action::Neighbour(direction) if self.listing.highlighted_code(self.row).is_some() => {
                return Reply::NextOccurrence(direction);
            }
            Action::Escape
                if let Some(text) = self.listing.search_text()
                    && !text.is_empty() =>
            {
                text.clear()
            }
            Action::PanelKey(FIND) if let Some(text) = self.listing.search_text() => {
                return Reply::Find(text.clone(), "part of a name");
            }
            Action::PanelKey(name) => {
                self.listing.act(name);
                self.row = 0;
            }
            _ => return Reply::Ignored,
        }
        Reply::Handled
    }

    fn find(&mut self, text: &str) {
        if let Some(search_text) = self.listing.search_text() {
            text.clone_into(search_text);
        }
        self.row = 0;
    }

    fn click(&mut self, position: Position, context: PaneContext) -> Reply {
        let Some(line) = usize::from(position.y).checked_sub(LINES_ABOVE_ROWS) else { return Reply::Handled };
        self.row = self.scroll + line;
        self.go(context)
    }

    fn chosen(&self, context: PaneContext) -> Option<JumpTarget> {
        let list = self.listing.list(context);
        (self.row < list.len).then(|| (list.target)(self.row))
    }

    fn highlighted_code(&self, _: PaneContext) -> Option<HighlightedCode> {
        self.listing.highlighted_code(self.row)
    }

    fn symbol(&self, _: PaneContext) -> Option<Symbol> {
        self.listing.symbol(self.row)
    }

    fn draw(&self, context: PaneContext, area: Rect, buffer: &mut Buffer) {
        let list = self.listing.list(context);
        let row_summary = self.listing.row_summary(self.row, context);
        let view = TableView {
            heading: &list.heading,
            position: (list.len > self.height).then(|| format!("{} of {}", self.row + 1, list.len)),
            headings: &list.headings,
            sorted_by: list.sorted_by,
            rows: (list.cells)(self.scroll..list.len.min(self.scroll + self.height)),
            chosen: self.row.saturating_sub(self.scroll),
            footer: list.footer.as_deref().or(row_summary.as_deref()),
        };
        table::draw(&view, area, buffer);
    }

    fn text(&self, context: PaneContext) -> String {
        let list = self.listing.list(context);
        let rows = (list.cells)(0..list.len.min(MAX_COPIED_ROWS));
        let table = aligned(list.headings, || rows.iter().cloned());
        [list.heading]
            .into_iter()
            .chain(table)
            .chain(list.footer)
            .chain(self.listing.row_summary(self.row, context))
            .map(|line| line + "\n")
            .collect()
    }
}
