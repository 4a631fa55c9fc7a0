//! The panels under the lanes. Each owns its state, its keys and its background query.
//!
//! To add a panel, write one file and add a line to [`PANELS`]. A table needs only a [`list::Listing`], as in
//! `exits.rs`; anything else implements [`Panel`]. The panel that is shown is offered every action first, and its keys
//! are looked up before the global ones. In `update` it asks a `BackgroundQuery`, which runs on another thread and is
//! asked again when the question changes or the trace grows.
//!
//! The *question* is the inputs that the answer depends on. A *jump* is a move of the cursor and the view that
//! Backspace undoes.

mod chain;
mod changes;
mod counters;
mod delays;
mod details;
mod disk;
mod events;
mod exits;
mod findings;
mod found;
mod interrupts;
mod item_at_cursor;
mod list;
mod marks;
mod path;
mod slices;
mod stacks;
mod stacks_at_cursor;
mod threads;
mod waits;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use runlane_analysis::delays::Delay;
use runlane_model::activity::SliceId;
use runlane_model::tracks::LaneAddress;
use runlane_trace::event::{Mark, Span, ThreadIndex, Tid, Time};
use runlane_trace::stacks::Symbol;

use super::keys::{Action, Binding, Direction};
use super::pane::PaneContext;
use super::pane::highlight::HighlightedCode;

/// Every panel, in the order of the tabs. The first is the one that Esc goes back to.
const PANELS: &[fn() -> Box<dyn Panel>] = &[
    details::panel,
    changes::panel,
    stacks::difference::panel,
    findings::panel,
    path::panel,
    stacks::panel,
    waits::panel,
    threads::panel,
    delays::panel,
    chain::panel,
    exits::panel,
    marks::panel,
    slices::panel,
    counters::panel,
    interrupts::panel,
    disk::panel,
    events::panel,
    found::panel,
];

pub use chain::TITLE as CHAIN;
pub use changes::TITLE as CHANGES;
pub use events::TITLE as EVENTS;
pub use findings::TITLE as FINDINGS;
pub use slices::TITLE as SLICES;
pub use stacks::TITLE as STACKS;

pub trait Panel {
    fn title(&self) -> &'static str;

    /// Whether the panel has a tab for this trace.
    fn has_tab(&self, _: PaneContext) -> bool {
        true
    }

    /// Whether a key that acts on the lanes closes the panel. A panel that opens unasked must close, or it would hide
    /// that key's result.
    fn closes_on_lane_keys(&self) -> bool {
        false
    }

    /// Whether the panel lies between the title and the lanes, and not below the lanes.
    fn is_above_lanes(&self) -> bool {
        false
    }

    /// The panel's own keys, which override the global ones and are shown beside the tabs.
    fn keys(&self) -> Vec<Binding>;

    fn height(&self, screen: Size, context: PaneContext) -> u16;

    /// Starts or collects the panel's query. It is called before each frame that shows the panel.
    fn update(&mut self, context: PaneContext, area: Rect);

    /// Handles an action, or replies [`Reply::Ignored`] to leave it its usual meaning.
    fn act(&mut self, action: Action, context: PaneContext) -> Reply;

    /// `position` counts from the panel's top left corner.
    fn click(&mut self, _position: Position, _: PaneContext) -> Reply {
        Reply::Ignored
    }

    /// Handles a turn of the mouse wheel.
    fn scroll(&mut self, lines: isize, context: PaneContext) -> Reply {
        self.act(Action::Step(lines), context)
    }

    /// Takes the text that has been typed so far, after a reply of [`Reply::Find`].
    fn find(&mut self, _text: &str) {}

    /// What to light up in the lanes.
    fn highlighted_code(&self, _: PaneContext) -> Option<HighlightedCode> {
        None
    }

    /// The function and the source line that the panel has chosen.
    fn symbol(&self, _: PaneContext) -> Option<Symbol> {
        None
    }

    /// Where the chosen row leads.
    fn chosen(&self, _: PaneContext) -> Option<JumpTarget> {
        None
    }

    fn draw(&self, context: PaneContext, area: Rect, buffer: &mut Buffer);

    /// The panel as text, for the clipboard.
    fn text(&self, context: PaneContext) -> String;
}

/// What a panel asks the viewer to do after an action or a click.
pub enum Reply {
    /// The action has its usual meaning.
    Ignored,
    Handled,
    /// The panel stopped its background work.
    Cancelled,
    /// Show this message.
    Say(String),
    /// Prompt for a text to find, given the text to start with and a hint on what to type.
    Find(String, &'static str),
    /// Go to the next or previous occurrence of the highlighted code.
    NextOccurrence(Direction),
    /// Keep the finding with this index as a mark.
    MarkFinding(usize),
    JumpAndClose(JumpTarget),
    /// Go to the target, and leave the panel open.
    Jump(JumpTarget),
}

/// Where a row leads.
pub enum JumpTarget {
    /// A thread at a time, or with `None` at the time in its life that is nearest the cursor.
    Thread(ThreadIndex, Option<Time>),
    Cpu(u32),
    Delay(Delay),
    Mark(Mark),
    Slice(SliceId),
    /// An index into the disk requests.
    Request(u32),
    /// An item on a lane of events. It is selected, and the view is fitted to it.
    Item(LaneAddress, Span),
    /// A time on a lane of events.
    Instant(LaneAddress, Time),
    /// A raw event's time, thread and CPU.
    Event(Time, Option<Tid>, Option<u32>),
    /// An index into the hits of the pane's search.
    Hit(usize),
    /// An index into the pane's findings.
    Finding(usize),
    /// An index into a comparison's changes.
    Change(usize),
}

/// A pane's panels, of which one is shown.
pub struct Dock {
    panels: Vec<Box<dyn Panel>>,
    shown: usize,
    pub fills_screen: bool,
}

impl Default for Dock {
    fn default() -> Dock {
        Dock { panels: PANELS.iter().map(|make| make()).collect(), shown: 0, fills_screen: false }
    }
}

impl Dock {
    /// A dock that shows the same panel, but has nothing in it yet.
    pub fn emptied(&self) -> Dock {
        Dock { shown: self.shown, fills_screen: self.fills_screen, ..Dock::default() }
    }

    pub fn panel(&self) -> &dyn Panel {
        self.panels[self.shown].as_ref()
    }

    pub fn panel_mut(&mut self) -> &mut dyn Panel {
        self.panels[self.shown].as_mut()
    }

    /// The titles of the tabs: the available panels, and the one that is shown.
    pub fn titles(&self, context: PaneContext) -> Vec<&'static str> {
        let titles = self
            .panels
            .iter()
            .filter(|panel| panel.has_tab(context) || panel.title() == self.panel().title());
        titles.map(|panel| panel.title()).collect()
    }

    pub fn show(&mut self, title: &str) {
        self.shown = self.panels.iter().position(|panel| panel.title() == title).unwrap_or(0);
    }

    /// Shows the panel with this title, or closes it if it is shown.
    pub fn toggle(&mut self, title: &str) {
        if self.panel().title() == title { self.close() } else { self.show(title) }
    }

    /// Shows the next or the previous tab, wrapping round at the ends.
    pub fn turn(&mut self, direction: Direction, context: PaneContext) {
        let titles = self.titles(context);
        let index = titles.iter().position(|&title| title == self.panel().title()).unwrap_or(0);
        let step = if direction == Direction::Next { 1 } else { titles.len() - 1 };
        self.show(titles[(index + step) % titles.len()]);
    }

    /// Whether the dock is back at Details, in its usual size.
    pub fn is_closed(&self) -> bool {
        self.shown == 0 && !self.fills_screen
    }

    pub fn close(&mut self) {
        self.shown = 0;
        self.fills_screen = false;
    }
}
