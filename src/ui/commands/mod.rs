//! What actions, and the ends of background work, do to a pane and its document.

mod arrange;
pub mod both;
mod code;
mod findings;
pub mod handover;
mod marks;
pub mod mouse;
mod navigate;
mod opening;
pub mod prompt;
mod search;
mod strands;
mod troubles;
mod wakers;

pub use code::follow_panel;

use runlane_model::timeline::Timeline;
use runlane_trace::event::Kinds;

use super::document::Document;
use super::keys::Action;
use super::pane::lanes::Lane;
use super::pane::{ChainUse, Context, Opening, Pane, Selection};
use super::panels;
use super::panels::{Dock, Panel, Reply};
use super::shell::{ForBoth, Page, Purpose, Request, Shell};
use crate::report::activity;

/// All that a command may change.
pub struct Desk<'a> {
    pub timeline: &'a Timeline,
    pub document: &'a mut Document,
    pub pane: &'a mut Pane,
    pub dock: &'a mut Dock,
    pub shell: &'a mut Shell,
}

impl Desk<'_> {
    pub fn context(&self) -> Context<'_> {
        Context { document: self.document, timeline: self.timeline, pane: self.pane }
    }

    pub fn with_dock<T>(&mut self, use_it: impl FnOnce(&mut Dock, Context) -> T) -> T {
        use_it(self.dock, Context { document: self.document, timeline: self.timeline, pane: self.pane })
    }

    /// Does what the panel that is shown replies. Returns whether it took any notice.
    fn ask_panel(&mut self, ask: impl FnOnce(&mut dyn Panel, Context) -> Reply) -> bool {
        match self.with_dock(|dock, context| ask(dock.panel_mut(), context)) {
            Reply::Passed => return false,
            Reply::Taken => {}
            Reply::Cancelled => self.shell.say("Cancelled."),
            Reply::Say(text) => self.shell.say(text),
            Reply::Find(text, advice) => self.shell.ask(Purpose::Find(text.clone(), advice), &text),
            Reply::Keep(place) => findings::keep(self, place),
            Reply::Walk(direction) => self.pane.spotlight.awaited = Some(direction),
            Reply::Leave(target) => {
                self.dock.close();
                navigate::go_to(self, target);
            }
            Reply::Visit(target) => {
                self.dock.fills_screen = false;
                navigate::go_to(self, target);
            }
        }
        true
    }
}

/// Takes in what the background threads have done. An error ends the viewer.
pub fn catch_up(desk: &mut Desk) -> Result<(), String> {
    marks::collect_save(desk);
    handover::collect_export(desk);
    wakers::collect_search(desk);
    opening::advance(desk)?;
    troubles::go_to_awaited(desk);
    search::go_to_awaited(desk);
    if desk.pane.opening == Opening::Over {
        findings::go_to_awaited(desk);
    }
    Ok(())
}

pub fn run(desk: &mut Desk, action: Action) {
    if !matches!(action, Action::Help | Action::Info | Action::Panel(_) | Action::Escape) {
        desk.pane.touch();
    }
    if desk.ask_panel(|panel, context| panel.act(action, context)) {
        return;
    }
    if desk.dock.panel().gives_way() && is_for_the_lanes(action) {
        desk.dock.close();
    }
    let pane = &mut *desk.pane;
    let strand = pane.lanes.lane().and_then(Lane::strand);
    match action {
        Action::Scrub(cells) => {
            pane.move_cursor(pane.cursor.shifted(cells.saturating_mul(pane.view.scale as i64)))
        }
        Action::Step(lines) => pane.lanes.step(lines),
        Action::Page(pages) => pane.lanes.step(pages * pane.lanes.height.max(1) as isize),
        Action::ZoomIn => pane.view.zoom(true, pane.cursor),
        Action::ZoomOut => pane.view.zoom(false, pane.cursor),
        Action::Pan(direction) => pane.pan(direction * (pane.view.columns as i64 / 8).max(1)),
        Action::ToStart => pane.move_cursor(pane.view.whole.from),
        Action::ToEnd if desk.document.options.is_live => {
            pane.opening = Opening::Loading { is_untouched: true }
        }
        Action::ToEnd => pane.move_cursor(pane.view.whole.to),
        Action::Fit => navigate::fit(desk),
        Action::FitWhole => pane.view.show(pane.view.whole),
        Action::StateChange(direction) if let Some(strand) = strand => strands::step(desk, strand, direction),
        Action::StateChange(direction) => navigate::go_to_change(desk, direction),
        Action::Exit(direction) => navigate::go_to_exit(desk, direction),
        Action::NearMark(direction) => marks::go_to_mark(desk, direction),
        Action::GoTo => desk.shell.ask(Purpose::GoTo, ""),
        Action::Enter if let Some(strand) = strand => strands::choose(desk, strand),
        Action::Enter => navigate::zoom_to_what_matters(desk),
        Action::WorstTrouble => {
            pane.finder = Default::default();
            troubles::go_to_worst(desk);
        }
        Action::Findings => findings::toggle_panel(desk),
        Action::Explain => findings::explain_this(desk),
        Action::Search => desk.shell.ask(Purpose::Search, ""),
        Action::Events => desk.dock.toggle(panels::EVENTS),
        Action::Slices if desk.document.has_slices() => desk.dock.toggle(panels::SLICES),
        Action::Slices => {
            let is_windows = desk.timeline.is_windows();
            desk.shell.say(activity::missing(Kinds::SLICES, is_windows))
        }
        Action::Trouble(direction) if !pane.finder.text.is_empty() => search::step(desk, direction),
        Action::Trouble(direction) => troubles::go_to_neighbour(desk, direction),
        Action::ToWaker => {
            if !strands::follow_link(desk) {
                wakers::find_waker(desk);
            }
        }
        Action::ToWoken => wakers::find_woken(desk),
        Action::Back => navigate::go_back(desk),
        Action::Chain => wakers::find_chain(desk, ChainUse::Show),
        Action::PinChain => wakers::find_chain(desk, ChainUse::Pin),
        Action::MarkChain => wakers::find_chain(desk, ChainUse::Mark),
        Action::Stacks => code::toggle_stacks(desk),
        Action::Source => code::show_source(desk).unwrap_or_else(|reason| desk.shell.say(reason)),
        Action::Edit => code::edit(desk).unwrap_or_else(|reason| desk.shell.say(reason)),
        Action::Select => toggle_selection(pane),
        Action::FetchSymbols => code::fetch_symbols(desk),
        Action::Escape => escape(desk),
        Action::Mark => marks::start_mark(desk),
        Action::ChangeMark => marks::start_changing(desk),
        Action::RemoveMark => marks::remove(desk),
        Action::Undo => marks::undo(desk),
        Action::SaveCopy => marks::start_copy(desk),
        Action::Export => handover::start_export(desk),
        Action::Copy => handover::copy(desk),
        Action::Filter => arrange::start_filter(desk),
        Action::Pin => arrange::toggle_pin(desk),
        Action::Fold => pane.lanes.toggle_fold(),
        Action::FoldAll => pane.lanes.toggle_all_folds(),
        Action::Order => arrange::next_order(desk),
        Action::Group => arrange::next_grouping(desk),
        Action::Tracks => arrange::toggle_tracks(desk),
        Action::Panel(direction) => desk.with_dock(|dock, context| dock.turn(direction, context)),
        Action::FillScreen => desk.dock.fills_screen = !desk.dock.fills_screen,
        Action::Compare => both::start(desk),
        Action::LineUp => desk.shell.for_both = Some(ForBoth::LineUp),
        Action::Tie => desk.shell.for_both = Some(ForBoth::Tie),
        Action::EndRecording if desk.document.options.is_live => {
            pane.opening = Opening::Loading { is_untouched: true };
            desk.document.monitor.stop();
        }
        Action::EndRecording => {}
        Action::Info => desk.shell.show(Page::Info),
        Action::Help => desk.shell.show(Page::Help),
        Action::Suspend => desk.shell.requests.push(Request::Suspend),
        Action::Redraw => desk.shell.requests.push(Request::Redraw),
        // The app takes those that concern more than one pane, and a panel its own.
        Action::Split | Action::OtherPane | Action::Quit | Action::Own(_) => {}
    }
}

fn is_for_the_lanes(action: Action) -> bool {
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

/// Undoes one thing at a time, the most fleeting first.
fn escape(desk: &mut Desk) {
    let pane = &mut *desk.pane;
    if let Some(export) = &desk.document.export {
        export.monitor.stop();
    } else if pane.finder.stop() {
        desk.shell.say("The search was stopped. What it had found stays.");
    } else if desk.document.stacks.is_fetching() {
        desk.document.stacks.stop();
        desk.shell.say("No more symbols are fetched. Those that came are used.");
    } else if pane.trail.search.take().is_some() || pane.tour.awaited.take().is_some() {
        desk.shell.say("Cancelled.");
    } else if pane.inquiry.stop() {
        desk.shell.say("The search for findings was stopped. D starts it again.");
    } else if !desk.dock.is_closed() {
        desk.dock.close();
    } else if pane.selection != Selection::None
        || !pane.trail.links.is_empty()
        || !pane.finder.text.is_empty()
    {
        pane.finder = Default::default();
        pane.inquiry.ask(None);
        pane.selection = Selection::None;
        pane.trail.links.clear();
    } else if !pane.lanes.arrangement.filter_text.is_empty() {
        pane.set_filter("", desk.timeline);
    } else {
        pane.lanes.disperse();
    }
}
