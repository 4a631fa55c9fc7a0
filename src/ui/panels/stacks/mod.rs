//! The Stacks panel: a flame graph, and tables by function and by module, of the selection and the filter.
//!
//! A stack's *weight* is what the chosen metric, such as CPU time or time off the CPU, sums to for it. A `Weighing` is
//! such a metric, and a *profile* is the weighed stacks as one graph or table. `Code` is a trace's stacks, with the
//! function names that have been found for them.

pub mod difference;
mod graph;
mod paint;
mod profile;
mod view;

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use runlane_analysis::code::{self, Depth, Weighing, Who};
use runlane_trace::event::ThreadIndex;
use runlane_trace::stacks::Symbol;

use super::{Panel, Reply};
use crate::report::code::missing;
use crate::report::explain;
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::{Action, Binding, Direction, bind};
use crate::ui::pane::PaneContext;
use crate::ui::pane::highlight::HighlightedCode;
use crate::ui::pane::lanes::Lane;
use graph::FlameView;
use profile::{Matches, Profile, ProfileQuestion, StacksView};

pub const TITLE: &str = "Stacks";
/// The lines that are not rows: the heading, and the line about the chosen box or the columns' titles.
const OTHER_LINES: u16 = 2;

// The names of the panel's own keys.
const WEIGH: &str = "weigh";
const VIEW: &str = "view";
const INVERT: &str = "invert";
const FIND: &str = "find";
const THREAD: &str = "thread";

pub fn panel() -> Box<dyn Panel> {
    Box::new(StacksPanel::default())
}

#[derive(Default)]
struct StacksPanel {
    /// How stacks are weighed. `None` until the user chooses, which means the trace's usual way.
    weighing: Option<Weighing>,
    view: StacksView,
    /// Whether the flame graph has the innermost functions on top, and their callers below.
    is_inverted: bool,
    /// The threads to show instead of those that match the filter, with a name for them.
    only_threads: Option<(Vec<ThreadIndex>, String)>,
    search: String,
    profiles: BackgroundQuery<ProfileQuestion, Arc<Profile>>,
    /// The last answer, which stays until the next comes, so that a selection can grow without flicker.
    profile: Option<Arc<Profile>>,
    /// Rises each time that `profile` is replaced.
    serial: u64,
    /// The matches of `search`, which are found again whenever `search` or `serial` changes.
    matches: BackgroundQuery<(u64, String), Matches>,
    /// The choice is to move to the heaviest match once the search has an answer.
    seeks_match: bool,
    /// Whether the user has chosen a box or a row. Until then nothing is highlighted in the lanes.
    has_chosen: bool,
    graph: FlameView,
    /// The chosen row of a table, counted among the rows that match the search.
    row: usize,
    scroll: usize,
}

impl StacksPanel {
    fn matches(&self) -> Option<&Matches> {
        if self.search.is_empty() {
            return None;
        }
        self.matches.answer_to(&(self.serial, self.search.clone()))
    }

    fn row_count(&self) -> usize {
        self.matches()
            .map_or(self.profile.as_ref().map_or(0, |profile| profile.len()), |matches| matches.rows.len())
    }

    /// The index in the profile of a table's row, which differs from the row's number during a search.
    fn index_of_row(&self, row: usize) -> Option<usize> {
        match self.matches() {
            Some(matches) => matches.rows.get(row).copied(),
            None => (row < self.row_count()).then_some(row),
        }
    }

    /// The index in the profile of the chosen node or row.
    fn chosen_index(&self) -> Option<usize> {
        if self.profile.as_ref()?.flame().is_some() {
            Some(self.graph.chosen as usize)
        } else {
            self.index_of_row(self.row)
        }
    }

    fn step_in_table(&mut self, rows: isize) {
        self.row = self.row.saturating_add_signed(rows).min(self.row_count().saturating_sub(1));
        self.scroll =
            self.scroll.clamp((self.row + 1).saturating_sub(self.graph.rows.max(1) as usize), self.row);
    }

    /// Shows a new profile, keeping the user's choice in the flame graph where it can.
    fn set_profile(&mut self, new: Arc<Profile>) {
        let old = self.profile.replace(Arc::clone(&new));
        self.serial += 1;
        let Some(flame) = new.flame() else { return };
        match old.as_ref().and_then(|old| Some((old.code(), old.flame()?))) {
            Some(old) if self.has_chosen => self.graph.carry_over(old, (new.code(), flame)),
            _ => {
                self.graph.zoom = 0;
                self.graph.start_at_first_fork(flame);
            }
        }
    }

    fn own_action(&mut self, name: &str, context: PaneContext) -> Reply {
        match name {
            FIND => return Reply::Find(self.search.clone(), "part of the name of a function or a module"),
            WEIGH => return self.next_weighing(context),
            THREAD if self.only_threads.is_some() => {
                self.only_threads = None;
                return Reply::Handled;
            }
            THREAD => {
                self.only_threads = threads_at_cursor(context);
                if self.only_threads.is_none() {
                    return Reply::Say("Close the panel and move to a thread or a process first.".to_owned());
                }
            }
            INVERT => {
                self.view = StacksView::Flame;
                self.is_inverted = !self.is_inverted;
            }
            VIEW if self.view == StacksView::Flame => self.view = StacksView::Functions,
            VIEW if self.view == StacksView::Functions => self.view = StacksView::Modules,
            VIEW => self.view = StacksView::Flame,
            _ => return Reply::Handled,
        }
        self.row = 0;
        self.scroll = 0;
        self.has_chosen = false;
        self.seeks_match = true;
        Reply::Handled
    }

    /// Goes on to the next way of weighing that the trace has stacks for, or says what to record for another.
    fn next_weighing(&mut self, PaneContext { document, timeline, .. }: PaneContext) -> Reply {
        let Some(code) = document.code() else { return Reply::Handled };
        let now = self.weighing.unwrap_or(code.usual_weighing());
        let later = Weighing::ALL
            .into_iter()
            .cycle()
            .skip_while(|&of| of != now)
            .skip(1)
            .take(Weighing::ALL.len() - 1);
        match later.clone().find(|&of| code.has(of)) {
            Some(of) => {
                self.weighing = Some(of);
                self.row = 0;
            }
            None => {
                return Reply::Say(missing(
                    later.min_by_key(|&of| of as u8).unwrap_or(now),
                    timeline.is_windows(),
                ));
            }
        }
        Reply::Handled
    }

    fn act_in_graph(&mut self, action: Action, profile: &Profile) -> Reply {
        let Some(flame) = profile.flame() else { return Reply::Ignored };
        let is_handled = self.graph.act(action, flame);
        if !is_handled {
            return Reply::Ignored;
        }
        self.has_chosen = true;
        Reply::Handled
    }

    fn act_in_table(&mut self, action: Action, profile: &Profile) -> Reply {
        match action {
            Action::Step(rows) => self.step_in_table(rows),
            Action::Page(pages) => self.step_in_table(pages * self.graph.rows as isize),
            Action::Enter => {
                let name = self.chosen_index().and_then(|index| profile.subject(index)).map(|(_, name)| name);
                self.view = StacksView::Flame;
                self.find(&name.unwrap_or_default());
            }
            _ => return Reply::Ignored,
        }
        self.has_chosen = true;
        Reply::Handled
    }
}

/// The threads of the current lane, which is a thread's or a group's, and a name for them.
fn threads_at_cursor(PaneContext { timeline, pane, .. }: PaneContext) -> Option<(Vec<ThreadIndex>, String)> {
    if let Some(Lane::Group(key) | Lane::More(key)) = pane.lanes.lane() {
        let threads: Vec<ThreadIndex> =
            pane.lanes.groups_in(key).iter().flat_map(|group| &group.threads).copied().collect();
        let name = format!("{} and its group", explain::thread(timeline, *threads.first()?));
        return Some((threads, name));
    }
    pane.lanes.thread().map(|thread| (vec![thread], explain::thread(timeline, thread)))
}

impl Panel for StacksPanel {
    fn title(&self) -> &'static str {
        TITLE
    }

    fn has_tab(&self, context: PaneContext) -> bool {
        context.document.stacks.is_expected()
    }

    fn keys(&self) -> Vec<Binding> {
        let next_view = match self.view {
            StacksView::Flame => "functions",
            StacksView::Functions => "modules",
            StacksView::Modules => "flames",
        };
        vec![
            bind("Enter", Action::Enter, if self.view == StacksView::Flame { "zoom" } else { "show" }),
            bind("o", Action::PanelKey(WEIGH), "metric"),
            bind("Space", Action::PanelKey(VIEW), next_view),
            bind("f", Action::PanelKey(FIND), "find"),
            bind("n", Action::Neighbour(Direction::Next), "next case"),
            bind("r", Action::PanelKey(INVERT), "invert"),
            bind(
                "t",
                Action::PanelKey(THREAD),
                if self.only_threads.is_some() { "all threads" } else { "this thread" },
            ),
            bind("C", Action::Source, "source"),
        ]
    }

    fn height(&self, screen: Size, _: PaneContext) -> u16 {
        (screen.height * 9 / 20).clamp(4, 32)
    }

    fn update(&mut self, PaneContext { document, pane, .. }: PaneContext, area: Rect) {
        let Some(stacks) = document.stacks.loaded.clone() else { return };
        let rows: u32 = area.height.saturating_sub(OTHER_LINES).into();
        let is_resized = self.graph.rows != rows;
        self.graph.rows = rows;
        self.graph.columns = area.width.into();
        let who = self
            .only_threads
            .as_ref()
            .map_or_else(|| Who::Matching(pane.lanes.filter()), |(threads, _)| Who::Threads(threads.clone()));
        let query = code::ProfileQuery {
            of: self.weighing.unwrap_or(stacks.code.usual_weighing()),
            who,
            span: pane.scope(),
            depth: Depth::Folded,
        };
        let question = ProfileQuestion {
            query,
            view: self.view,
            is_inverted: self.is_inverted,
            version: document.stacks.version,
        };
        self.profiles.ask(question, &document.reader, |timeline, question, monitor| {
            Arc::new(Profile::new(stacks, timeline, question, monitor))
        });
        if let Some(new) = self
            .profiles
            .answer()
            .filter(|&new| self.profile.as_ref().is_none_or(|old| !Arc::ptr_eq(old, new)))
        {
            self.set_profile(Arc::clone(new));
        }
        let Some(profile) = self.profile.clone() else { return };
        if !self.search.is_empty() {
            let searched = Arc::clone(&profile);
            self.matches.ask((self.serial, self.search.clone()), &document.reader, move |_, (_, text), _| {
                searched.search(&text)
            });
        }
        let mut heaviest_match = None;
        if self.seeks_match
            && !self.profiles.is_working()
            && let Some(matches) = self.matches()
        {
            heaviest_match = matches.rows.first().copied();
            self.seeks_match = false;
        }
        match (profile.flame(), heaviest_match) {
            (Some(flame), Some(node)) => {
                self.graph.choose(flame, node as u32);
                self.has_chosen = true;
            }
            (Some(flame), None) if is_resized => {
                self.graph.top = flame.node(self.graph.zoom).depth.saturating_sub(1);
                self.graph.reveal(flame);
            }
            (Some(_), None) => {}
            (None, _) => self.step_in_table(0),
        }
    }

    fn act(&mut self, action: Action, context: PaneContext) -> Reply {
        match (action, self.profile.clone()) {
            (Action::Escape, _) if self.profiles.cancel() => Reply::Cancelled,
            (Action::Escape, _) if !self.search.is_empty() => {
                self.search.clear();
                Reply::Handled
            }
            (Action::PanelKey(name), _) => self.own_action(name, context),
            (Action::Neighbour(direction), _) => {
                self.has_chosen = true;
                Reply::NextOccurrence(direction)
            }
            (_, Some(profile)) if profile.flame().is_some() => self.act_in_graph(action, &profile),
            (_, Some(profile)) => self.act_in_table(action, &profile),
            (_, None) => Reply::Ignored,
        }
    }

    fn click(&mut self, position: Position, _: PaneContext) -> Reply {
        let Some(profile) = self.profile.clone() else { return Reply::Handled };
        // A graph starts under the heading, and a table's rows under the columns' titles too.
        match (profile.flame(), usize::from(position.y)) {
            (Some(flame), line @ 1..) => self.graph.click(flame, position.x.into(), line - 1),
            (None, line @ 2..) => {
                self.row = self.scroll + line - 2;
                self.step_in_table(0);
            }
            _ => return Reply::Handled,
        }
        self.has_chosen = true;
        Reply::Handled
    }

    fn scroll(&mut self, lines: isize, context: PaneContext) -> Reply {
        let Some(flame) = self.profile.as_ref().and_then(|profile| profile.flame()) else {
            return self.act(Action::Step(lines), context);
        };
        if lines < 0 || self.graph.goes_on_below(flame) {
            self.graph.top = self.graph.top.saturating_add_signed(lines as i32);
        }
        Reply::Handled
    }

    fn find(&mut self, text: &str) {
        text.clone_into(&mut self.search);
        self.seeks_match = true;
        self.row = 0;
    }

    fn highlighted_code(&self, _: PaneContext) -> Option<HighlightedCode> {
        if !self.has_chosen {
            return None;
        }
        let profile = self.profile.as_ref()?;
        let (subject, name) = profile.subject(self.chosen_index()?)?;
        Some(HighlightedCode {
            stacks: Arc::clone(&profile.stacks),
            query: profile.query.clone(),
            subject,
            name,
        })
    }

    fn symbol(&self, _: PaneContext) -> Option<Symbol> {
        self.profile.as_ref()?.symbol(self.chosen_index()?)
    }

    fn draw(&self, context: PaneContext, area: Rect, buffer: &mut Buffer) {
        view::draw(self, context, area, buffer);
    }

    fn text(&self, context: PaneContext) -> String {
        view::text(self, context)
    }
}
