//! Commands: what each action, and the end of each piece of background work, does to a pane and its document.
//!
//! A *document* is an open trace, and a *pane* is one view of it. A pane's *dock* holds its panels, of which one is
//! shown below the lanes. The *shell* holds what is outside the panes: the message line, and any open prompt or
//! overlay. A `go_to_awaited` function makes a move that the user asked for before its background search had an answer.
//!
//! A *finding* is a cause of slowness, and the pane's `tour` steps through those. Its `trail` holds
//! the wake-ups that the user is following, and its `finder` the text search.

mod arrange;
mod code;
pub mod compare;
mod findings;
mod frames;
mod items;
mod marks;
pub mod mouse;
mod navigate;
pub mod prompt;
mod search;
pub mod sharing;
mod startup;
mod tour;
mod wakers;

pub use code::follow_panel;

use runlane_model::timeline::Timeline;
use runlane_trace::event::Kinds;

use super::document::Document;
use super::keys::Action;
use super::pane::lanes::Lane;
use super::pane::{ChainUse, Pane, PaneContext, Selection, Startup};
use super::panels;
use super::panels::{Dock, Panel, Reply};
use super::shell::{ComparisonRequest, OverlayPage, PromptPurpose, Shell, TerminalRequest};
use crate::report::activity;

/// All that a command may read or change: one pane with its panels and its document, and the shell around them.
pub struct CommandContext<'a> {
    pub timeline: &'a Timeline,
    pub document: &'a mut Document,
    pub pane: &'a mut Pane,
    pub dock: &'a mut Dock,
    pub shell: &'a mut Shell,
}

impl CommandContext<'_> {
    pub fn pane_context(&self) -> PaneContext<'_> {
        PaneContext { document: self.document, timeline: self.timeline, pane: self.pane }
    }

    /// Lends the dock for changing, together with the pane for reading.
    pub fn with_dock<T>(&mut self, work: impl FnOnce(&mut Dock, PaneContext) -> T) -> T {
        work(self.dock, PaneContext { document: self.document, timeline: self.timeline, pane: self.pane })
    }

    /// Calls `ask` on the panel that is shown, and carries out its reply. Returns whether the panel handled the input.
    fn ask_panel(&mut self, ask: impl FnOnce(&mut dyn Panel, PaneContext) -> Reply) -> bool {
        match self.with_dock(|dock, context| ask(dock.panel_mut(), context)) {
            Reply::Ignored => return false,
            Reply::Handled => {}
            Reply::Cancelled => self.shell.say("Cancelled."),
            Reply::Say(text) => self.shell.say(text),
            Reply::Find(text, advice) => {
                self.shell.open_prompt(PromptPurpose::Find(text.clone(), advice), &text)
            }
            Reply::MarkFinding(index) => findings::keep(self, index),
            Reply::NextOccurrence(direction) => self.pane.highlight.awaited = Some(direction),
            Reply::JumpAndClose(target) => {
                self.dock.close();
                navigate::go_to(self, target);
            }
            Reply::Jump(target) => {
                self.dock.fills_screen = false;
                navigate::go_to(self, target);
            }
        }
        true
    }
}

/// Takes in what the background threads have done. An error ends the viewer.
pub fn catch_up(cx: &mut CommandContext) -> Result<(), String> {
    marks::collect_save(cx);
    sharing::collect_export(cx);
    wakers::collect_search(cx);
    startup::advance(cx)?;
    tour::go_to_awaited(cx);
    search::go_to_awaited(cx);
    if cx.pane.startup == Startup::Over {
        findings::go_to_awaited(cx);
    }
    Ok(())
}

/// Carries out an action, unless the panel that is shown takes it.
pub fn run(cx: &mut CommandContext, action: Action) {
    // Opening a panel or regrouping the lanes does not pause a live view.
    let is_watching = cx.document.options.is_live
        && matches!(
            action,
            Action::Findings
                | Action::Stacks
                | Action::Slices
                | Action::Group
                | Action::FoldAll
                | Action::Tracks
        );
    if !is_watching && !matches!(action, Action::Help | Action::Info | Action::Panel(_) | Action::Escape) {
        cx.pane.touch();
    }
    if cx.ask_panel(|panel, context| panel.act(action, context)) {
        return;
    }
    if cx.dock.panel().closes_on_lane_keys() && acts_on_lanes(action) {
        cx.dock.close();
    }
    let pane = &mut *cx.pane;
    let is_on_events = pane.lanes.lane().is_some_and(Lane::shows_events);
    match action {
        Action::Scrub(cells) => {
            pane.move_cursor(pane.cursor.shifted(cells.saturating_mul(pane.view.scale as i64)))
        }
        Action::Step(lines) => pane.lanes.step(lines),
        Action::Page(pages) => pane.lanes.step(pages * pane.lanes.height.max(1) as isize),
        Action::ZoomIn | Action::ZoomOut => pane.view.zoom(action == Action::ZoomIn, pane.cursor),
        // One press pans by an eighth of the view.
        Action::Pan(direction) => pane.pan(direction * (pane.view.columns as i64 / 8).max(1)),
        Action::ToStart => pane.move_cursor(pane.view.whole.from),
        // A live pane that is loading and untouched follows the end of the recording.
        Action::ToEnd if cx.document.options.is_live => {
            pane.startup = Startup::Loading { is_untouched: true }
        }
        Action::ToEnd => pane.move_cursor(pane.view.whole.to),
        Action::Fit => navigate::fit(cx),
        Action::FitWhole => pane.view.show(pane.view.whole),
        Action::StateChange(direction) => navigate::go_to_neighbour(cx, direction),
        Action::Exit(direction) => navigate::go_to_exit(cx, direction),
        Action::MissedFrame(direction) => frames::go_to_missed(cx, direction),
        Action::NearMark(direction) => marks::go_to_mark(cx, direction),
        Action::GoTo => cx.shell.open_prompt(PromptPurpose::GoTo, ""),
        Action::Enter if is_on_events => items::select_at_cursor(cx),
        Action::Enter => navigate::zoom_at_cursor(cx),
        Action::FirstFinding => {
            pane.finder = Default::default();
            tour::go_to_first(cx);
        }
        Action::Findings => findings::toggle_panel(cx),
        Action::Explain => findings::explain_this(cx),
        Action::Search => cx.shell.open_prompt(PromptPurpose::Search, ""),
        Action::Events => cx.dock.toggle(panels::EVENTS),
        Action::Slices if cx.document.has_slices() => cx.dock.toggle(panels::SLICES),
        Action::Slices => {
            let is_windows = cx.timeline.is_windows();
            cx.shell.say(activity::missing(Kinds::SLICES, is_windows))
        }
        Action::Neighbour(direction) if !pane.finder.text.is_empty() => search::step(cx, direction),
        Action::Neighbour(direction) => tour::go_to_neighbour(cx, direction),
        Action::ToWaker => {
            if !items::follow_link(cx) {
                wakers::find_waker(cx);
            }
        }
        Action::ToWoken => wakers::find_woken(cx),
        Action::Back => navigate::go_back(cx),
        Action::Chain => wakers::find_chain(cx, ChainUse::Show),
        Action::PinChain => wakers::find_chain(cx, ChainUse::Pin),
        Action::MarkChain => wakers::find_chain(cx, ChainUse::Mark),
        Action::Stacks => code::toggle_stacks(cx),
        Action::Source => {
            if let Err(reason) = code::show_source(cx) {
                cx.shell.say(reason);
            }
        }
        Action::Edit => {
            if let Err(reason) = code::edit(cx) {
                cx.shell.say(reason);
            }
        }
        Action::Select => toggle_selection(pane),
        Action::FetchSymbols => code::fetch_symbols(cx),
        Action::Escape => escape(cx),
        Action::Mark => marks::start_mark(cx),
        Action::ChangeMark => marks::start_changing(cx),
        Action::RemoveMark => marks::remove(cx),
        Action::Undo => marks::undo(cx),
        Action::SaveCopy => marks::start_copy(cx),
        Action::Export => sharing::start_export(cx),
        Action::Copy => sharing::copy(cx),
        Action::Filter => arrange::start_filter(cx),
        Action::Pin => arrange::toggle_pin(cx),
        Action::Fold => pane.lanes.toggle_fold(cx.timeline),
        Action::FoldAll => pane.lanes.toggle_all_folds(cx.timeline),
        Action::Order => arrange::next_order(cx),
        Action::Group => arrange::next_grouping(cx),
        Action::Tracks => arrange::toggle_tracks(cx),
        Action::Panel(direction) => cx.with_dock(|dock, context| dock.turn(direction, context)),
        Action::FillScreen => cx.dock.fills_screen = !cx.dock.fills_screen,
        Action::Compare => compare::start(cx),
        Action::LineUp => cx.shell.comparison_request = Some(ComparisonRequest::LineUp),
        Action::Tie => cx.shell.comparison_request = Some(ComparisonRequest::Tie),
        Action::EndRecording if cx.document.options.is_live => {
            pane.startup = Startup::Loading { is_untouched: true };
            if let Some(recording) = &cx.document.recording {
                recording.monitor.stop();
            }
        }
        Action::EndRecording => {}
        Action::Info => cx.shell.show(OverlayPage::Info),
        Action::Help => cx.shell.show(OverlayPage::Help),
        Action::Suspend => cx.shell.requests.push(TerminalRequest::Suspend),
        Action::Redraw => cx.shell.requests.push(TerminalRequest::Redraw),
        // The app handles the actions that concern more than one pane, and each panel handles its own keys.
        Action::Split | Action::OtherPane | Action::Quit | Action::PanelKey(_) => {}
    }
}

/// Whether an action's result shows in the lanes, rather than in a panel or an overlay.
fn acts_on_lanes(action: Action) -> bool {
    use Action::{Copy, Escape, Explain, FillScreen, Findings, Help, Info, Panel, Redraw, Suspend};
    !matches!(
        action,
        Copy | Escape | Explain | FillScreen | Findings | Help | Info | Panel(_) | Redraw | Suspend
    )
}

fn toggle_selection(pane: &mut Pane) {
    pane.selection = match pane.selection {
        Selection::Growing(_) => pane.selected_range().map_or(Selection::None, Selection::Fixed),
        Selection::None | Selection::Fixed(_) => Selection::Growing(pane.cursor),
    };
}

/// Cancels or clears one thing for each press: background work first, then the panel, the selection, the filter, and
/// the lanes that the last jump lifted to the top. The `stop` of a search returns whether it was under way.
fn escape(cx: &mut CommandContext) {
    let pane = &mut *cx.pane;
    if let Some(export) = &cx.document.export {
        export.monitor.stop();
    } else if pane.finder.stop() {
        cx.shell.say("The search was stopped. What it had found stays.");
    } else if cx.document.stacks.is_fetching() {
        cx.document.stacks.stop();
        cx.shell.say("No more symbols are fetched. Those that came are used.");
    } else if pane.trail.search.is_some() {
        // Dropping the job stops the search for wake-ups.
        pane.trail.search = None;
        cx.shell.say("Cancelled.");
    } else if pane.tour.awaited.is_some() {
        pane.tour.awaited = None;
        cx.shell.say("Cancelled.");
    } else if pane.findings.stop() {
        cx.shell.say("The search for findings was stopped. D starts it again.");
    } else if !cx.dock.is_closed() {
        cx.dock.close();
    } else if pane.selection != Selection::None
        || !pane.trail.links.is_empty()
        || !pane.finder.text.is_empty()
    {
        pane.finder = Default::default();
        pane.findings.ask(None);
        pane.selection = Selection::None;
        pane.trail.links.clear();
    } else if !pane.lanes.arrangement.filter_text.is_empty() {
        pane.set_filter("", cx.timeline);
    } else {
        pane.lanes.clear_lifted(cx.timeline);
    }
}
