//! The panels under the lanes. Each owns its state, its keys and its background query.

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

/// In the order of their tabs. The first is the one that Esc goes back to.
const PANELS: [fn() -> Box<dyn Panel>; 18] = [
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

    /// Whether it has a tab.
    fn is_available(&self, _: PaneContext) -> bool {
        true
    }

    /// Whether it closes at a key for the lanes. One that opens unasked must, or that key's result would be hidden.
    fn closes_on_lane_keys(&self) -> bool {
        false
    }

    /// They are asked before the global key map, and shown beside the tabs.
    fn keys(&self) -> Vec<Binding>;

    fn height(&self, screen: Size, context: PaneContext) -> u16;

    /// Before each frame that it is shown in. It starts its query here.
    fn update(&mut self, context: PaneContext, area: Rect);

    /// It is offered every action first.
    fn act(&mut self, action: Action, context: PaneContext) -> Reply;

    /// `at` counts from its top left corner.
    fn click(&mut self, _at: Position, _: PaneContext) -> Reply {
        Reply::Ignored
    }

    /// The wheel.
    fn scroll(&mut self, lines: isize, context: PaneContext) -> Reply {
        self.act(Action::Step(lines), context)
    }

    /// What has been typed, after it replied [`Reply::Find`].
    fn find(&mut self, _text: &str) {}

    /// What to light up in the lanes.
    fn highlighted_code(&self, _: PaneContext) -> Option<HighlightedCode> {
        None
    }

    /// The place in the source that it is at.
    fn symbol(&self, _: PaneContext) -> Option<Symbol> {
        None
    }

    /// What its chosen row is about.
    fn chosen(&self, _: PaneContext) -> Option<JumpTarget> {
        None
    }

    fn draw(&self, context: PaneContext, area: Rect, buffer: &mut Buffer);

    /// For the clipboard.
    fn text(&self, context: PaneContext) -> String;
}

pub enum Reply {
    /// The action has its usual meaning.
    Ignored,
    Handled,
    Cancelled,
    Say(String),
    /// Ask for a text to find, starting with this, and with this advice.
    Find(String, &'static str),
    /// Go to the next place of its choice.
    NextOccurrence(Direction),
    /// Keep the finding at this place as a mark.
    MarkFinding(usize),
    /// Go there, and close the panel.
    JumpAndClose(JumpTarget),
    /// Go there, and leave the panel open.
    Jump(JumpTarget),
}

/// Where a row leads.
pub enum JumpTarget {
    Thread(ThreadIndex, Option<Time>),
    Cpu(u32),
    Delay(Delay),
    Mark(Mark),
    Slice(SliceId),
    /// A place among the disk requests.
    Request(u32),
    /// An item on a lane of events. It is selected, and the view is fitted to it.
    Item(LaneAddress, Span),
    /// A time on a lane of events.
    Instant(LaneAddress, Time),
    /// With its thread and its CPU.
    Event(Time, Option<Tid>, Option<u32>),
    /// A place among what the pane's search has found.
    Hit(usize),
    /// A place among the pane's findings.
    Finding(usize),
    /// A place among a comparison's changes.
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
    pub fn panel(&self) -> &dyn Panel {
        self.panels[self.shown].as_ref()
    }

    pub fn panel_mut(&mut self) -> &mut dyn Panel {
        self.panels[self.shown].as_mut()
    }

    pub fn titles(&self, context: PaneContext) -> Vec<&'static str> {
        let titles = self
            .panels
            .iter()
            .filter(|panel| panel.is_available(context) || panel.title() == self.panel().title());
        titles.map(|panel| panel.title()).collect()
    }

    pub fn show(&mut self, title: &str) {
        self.shown = self.panels.iter().position(|panel| panel.title() == title).unwrap_or(0);
    }

    /// Shows it, or closes it if it is shown.
    pub fn toggle(&mut self, title: &str) {
        if self.panel().title() == title { self.close() } else { self.show(title) }
    }

    /// Round to the first again.
    pub fn turn(&mut self, direction: Direction, context: PaneContext) {
        let titles = self.titles(context);
        let at = titles.iter().position(|&title| title == self.panel().title()).unwrap_or(0);
        let step = if direction == Direction::Next { 1 } else { titles.len() - 1 };
        self.show(titles[(at + step) % titles.len()]);
    }

    pub fn is_closed(&self) -> bool {
        self.shown == 0 && !self.fills_screen
    }

    pub fn close(&mut self) {
        self.shown = 0;
        self.fills_screen = false;
    }
}
