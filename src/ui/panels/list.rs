//! A panel that is a table, each row of which leads somewhere.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use runlane_analysis::activity::Scope;
use runlane_trace::event::Span;
use runlane_trace::stacks::Symbol;

use super::{Panel, Reply, Target};
use crate::report::table::{Heading, Row, Table, aligned};
use crate::report::text::printable;
use crate::report::units;
use crate::ui::draw::table::{self, TableView};
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::spotlight::Choice;
use crate::ui::pane::{Context, Pane};

/// Terminals limit what they put on the clipboard.
pub const MAX_COPIED_ROWS: usize = 100;
/// The heading and the columns' titles.
const LINES_ABOVE_ROWS: usize = 2;

/// The name of the action that asks for [`Listing::sought`].
pub const FIND: &str = "find";

/// What one such panel has of its own.
pub trait Listing: Default + 'static {
    const TITLE: &'static str;
    /// Its rows are visited in turn, so a jump does not close it.
    const STAYS_OPEN: bool = false;
    /// It leaves the lines that it does not need to the lanes.
    const SHRINKS: bool = false;
    /// Under the rows, for [`Self::about`].
    const LINES_ABOUT_A_ROW: usize = 0;

    fn is_offered(&self, _: Context) -> bool {
        true
    }

    fn keys(&self) -> Vec<Binding> {
        Vec::new()
    }

    /// One of its keys was bound to [`Action::Own`] with this name.
    fn act(&mut self, _name: &str) {}

    /// The text that its rows' names must have, if the user can set one.
    fn sought(&mut self) -> Option<&mut String> {
        None
    }

    fn update(&mut self, _: Context) {}

    /// Whether it was working.
    fn cancel(&mut self) -> bool {
        false
    }

    /// What to light up in the lanes for a row.
    fn choice(&self, _row: usize) -> Option<Choice> {
        None
    }

    fn symbol(&self, _row: usize) -> Option<Symbol> {
        None
    }

    /// A sentence about the chosen row.
    fn about(&self, _row: usize, _: Context) -> Option<String> {
        None
    }

    fn list<'a>(&'a self, context: Context<'a>) -> List<'a>;
}

type Cells<'a> = Box<dyn Fn(Range<usize>) -> Vec<Vec<String>> + 'a>;

/// A table whose rows are made only when they are on screen.
pub struct List<'a> {
    heading: String,
    headings: Vec<Heading>,
    sorted_by: &'static str,
    /// Under the rows, or in their place.
    footing: Option<String>,
    len: usize,
    cells: Cells<'a>,
    target: Box<dyn Fn(usize) -> Target + 'a>,
}

impl<'a> List<'a> {
    pub fn new<R: Row>(
        heading: String,
        len: usize,
        row: impl Fn(usize) -> R + 'a,
        target: impl Fn(usize) -> Target + 'a,
    ) -> List<'a> {
        List {
            heading,
            headings: Table::of(std::iter::empty::<R>()).headings(),
            sorted_by: "",
            footing: None,
            len,
            cells: Box::new(move |range| Table::of(range.map(&row)).cells().collect()),
            target: Box::new(target),
        }
    }

    /// By the column with this title.
    pub fn sorted_by(self, sorted_by: &'static str) -> List<'a> {
        List { sorted_by, ..self }
    }

    /// Hides the column with this title, where the trace has nothing for it.
    pub fn showing(mut self, title: &str, is_shown: bool) -> List<'a> {
        let Some(hidden) = self.headings.iter().position(|heading| heading.title == title && !is_shown)
        else {
            return self;
        };
        self.headings.remove(hidden);
        let all = self.cells;
        let cells = move |range: Range<usize>| {
            let mut rows = all(range);
            rows.iter_mut().for_each(|row| drop(row.remove(hidden)));
            rows
        };
        List { cells: Box::new(cells), ..self }
    }

    pub fn with_footing(self, footing: Option<String>) -> List<'a> {
        List { footing, ..self }
    }

    /// What to say if it has no rows.
    pub fn or_else(self, is_working: bool, text: &str) -> List<'a> {
        let text = if is_working { "Working… Esc cancels." } else { text };
        if self.len == 0 { self.with_footing(Some(text.to_owned())) } else { self }
    }
}

/// The selection and the filter.
pub fn scope_of(Context { timeline, pane, .. }: Context) -> Scope {
    let span = if timeline.is_cut { pane.scope().clipped_to(timeline.reach) } else { pane.scope() };
    Scope { span, filter: pane.lanes.filter(), tid: None }
}

pub fn range_in_words(pane: &Pane) -> String {
    match pane.scope() {
        Span::ALL => "the whole trace".to_owned(),
        span => format!("the selected {}", units::duration(span.nanos())),
    }
}

/// `the selected 5 ms, matching 'audio'`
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
    row: usize,
    scroll: usize,
    /// The rows that there is room for.
    height: usize,
}

impl<L: Listing> ListPanel<L> {
    pub fn boxed() -> Box<dyn Panel> {
        Box::new(Self::default())
    }

    fn go(&self, context: Context) -> Reply {
        self.chosen(context).map_or(Reply::Taken, if L::STAYS_OPEN { Reply::Visit } else { Reply::Leave })
    }

    fn step(&mut self, rows: isize, context: Context) {
        let len = self.listing.list(context).len;
        self.row = self.row.saturating_add_signed(rows).min(len.saturating_sub(1));
        self.scroll = self.scroll.clamp((self.row + 1).saturating_sub(self.height.max(1)), self.row);
    }
}

impl<L: Listing> Panel for ListPanel<L> {
    fn title(&self) -> &'static str {
        L::TITLE
    }

    fn is_offered(&self, context: Context) -> bool {
        self.listing.is_offered(context)
    }

    fn keys(&self) -> Vec<Binding> {
        [bind("Enter", Action::Enter, "go")].into_iter().chain(self.listing.keys()).collect()
    }

    fn height(&self, screen: Size, context: Context) -> u16 {
        let most = (screen.height / 3).clamp(3, 16);
        let needed =
            || self.listing.list(context).len.min(most.into()) + LINES_ABOVE_ROWS + L::LINES_ABOUT_A_ROW;
        if L::SHRINKS { most.min(needed() as u16) } else { most }
    }

    fn update(&mut self, context: Context, area: Rect) {
        self.listing.update(context);
        let has_footing = self.listing.list(context).footing.is_some();
        self.height = usize::from(area.height)
            .saturating_sub(LINES_ABOVE_ROWS + usize::from(has_footing) + L::LINES_ABOUT_A_ROW);
        self.step(0, context);
    }

    fn act(&mut self, action: Action, context: Context) -> Reply {
        match action {
            Action::Step(rows) => self.step(rows, context),
            Action::Page(pages) => self.step(pages * self.height.max(1) as isize, context),
            Action::Enter => return self.go(context),
            Action::Escape if self.listing.cancel() => return Reply::Cancelled,
            Action::Trouble(direction) if self.listing.choice(self.row).is_some() => {
                return Reply::Walk(direction);
            }
            Action::Escape if self.listing.sought().is_some_and(|text| !std::mem::take(text).is_empty()) => {}
            Action::Own(FIND) if let Some(text) = self.listing.sought() => {
                return Reply::Find(text.clone(), "part of a name");
            }
            Action::Own(name) => {
                self.listing.act(name);
                self.row = 0;
            }
            _ => return Reply::Passed,
        }
        Reply::Taken
    }

    fn find(&mut self, text: &str) {
        self.listing.sought().into_iter().for_each(|own| text.clone_into(own));
        self.row = 0;
    }

    fn click(&mut self, at: Position, context: Context) -> Reply {
        let Some(line) = usize::from(at.y).checked_sub(LINES_ABOVE_ROWS) else { return Reply::Taken };
        self.row = self.scroll + line;
        self.go(context)
    }

    fn chosen(&self, context: Context) -> Option<Target> {
        let list = self.listing.list(context);
        (self.row < list.len).then(|| (list.target)(self.row))
    }

    fn choice(&self, _: Context) -> Option<Choice> {
        self.listing.choice(self.row)
    }

    fn symbol(&self, _: Context) -> Option<Symbol> {
        self.listing.symbol(self.row)
    }

    fn draw(&self, context: Context, area: Rect, buffer: &mut Buffer) {
        let list = self.listing.list(context);
        let about = self.listing.about(self.row, context);
        let view = TableView {
            heading: &list.heading,
            position: (list.len > self.height).then(|| format!("{} of {}", self.row + 1, list.len)),
            headings: &list.headings,
            sorted_by: list.sorted_by,
            rows: (list.cells)(self.scroll..list.len.min(self.scroll + self.height)),
            chosen: self.row.saturating_sub(self.scroll),
            footing: list.footing.as_deref().or(about.as_deref()),
        };
        table::draw(&view, area, buffer);
    }

    fn text(&self, context: Context) -> String {
        let list = self.listing.list(context);
        let rows = (list.cells)(0..list.len.min(MAX_COPIED_ROWS));
        let table = aligned(list.headings, || rows.iter().cloned());
        [list.heading]
            .into_iter()
            .chain(table)
            .chain(list.footing)
            .chain(self.listing.about(self.row, context))
            .map(|line| line + "\n")
            .collect()
    }
}
