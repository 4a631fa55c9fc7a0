//! The Events panel: the file's own events around the cursor. Only those near it are ever decoded.
//!
//! The *anchor* is the time around which they are decoded. A *scope* is the time range and the threads that a query
//! covers.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use runlane_analysis::activity::Scope;
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_trace::base::error::Fallible;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, Tid, Time};
use runlane_trace::stream::{EventQuery, RawEvent, Toward, Trace};

use super::list::scope_of;
use super::{JumpTarget, Panel, Reply};
use crate::report::activity::fields_text;
use crate::report::rows::EventRow;
use crate::report::table::{Table, aligned};
use crate::report::text::printable;
use crate::ui::draw::table::{self, TableView};
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;

pub const TITLE: &str = "Events";
/// How many events are decoded on each side of the anchor.
const DECODED: usize = 200;
/// The lines that are not rows: the heading, the columns' titles, and two for all the fields of the chosen row.
const OTHER_LINES: usize = 4;
const FIND: &str = "find";

pub fn panel() -> Box<dyn Panel> {
    Box::new(EventsPanel::default())
}

#[derive(Clone, PartialEq)]
struct EventsQuestion {
    scope: Scope,
    text: String,
    anchor: Time,
}

#[derive(Default)]
struct EventsPanel {
    /// What an event's name or fields must contain.
    text: String,
    /// The only thread to list, if the user has chosen one.
    only_thread: Option<Tid>,
    /// Where the pane's cursor was last seen.
    cursor: Option<Time>,
    /// The time of the chosen event, and how many events of that same time come before it.
    chosen: (Time, usize),
    /// The time around which events are decoded. It moves to the chosen event when that nears an end of the list.
    anchor: Time,
    asked: Option<EventsQuestion>,
    query: BackgroundQuery<EventsQuestion, Result<Vec<RawEvent>, String>>,
    /// The last answer, which stays on screen until the next comes.
    shown: Option<(EventsQuestion, Result<Vec<RawEvent>, String>)>,
    /// The chosen row's line among the rows on screen.
    line: usize,
    /// How many rows fit.
    height: usize,
}

/// Decodes the matching events that are nearest the question's anchor, in time order.
fn events_around(
    trace: &Trace,
    timeline: &Timeline,
    activity: &Activity,
    question: &EventsQuestion,
    monitor: &Monitor,
) -> Fallible<Vec<RawEvent>> {
    let audience = question.scope.audience(timeline);
    let whole = question.scope.span;
    let text = question.text.to_lowercase();
    let is_of = |tid: Option<Tid>, time: Time| audience.has_tid(activity, tid, time);
    let nearest = |span: Span, toward: Toward| {
        trace.nearest_events(
            &EventQuery { span, name: "", text: &text, is_of: &is_of },
            toward,
            DECODED,
            monitor,
        )
    };
    let anchor = whole.clamp(question.anchor);
    let mut events = if anchor > whole.from {
        nearest(Span::new(whole.from, anchor.shifted(-1)), Toward::End)?
    } else {
        Vec::new()
    };
    events.extend(nearest(Span::new(anchor, whole.to), Toward::Start)?);
    Ok(events)
}

impl EventsPanel {
    fn events(&self) -> &[RawEvent] {
        self.shown.as_ref().and_then(|(_, events)| events.as_deref().ok()).unwrap_or_default()
    }

    /// The index of the chosen event.
    fn row(&self) -> usize {
        let events = self.events();
        let (time, ties) = self.chosen;
        (events.partition_point(|event| event.time < time) + ties).min(events.len().saturating_sub(1))
    }

    /// Moves the choice by `rows`. The extreme values go to the first or the last event of the trace.
    fn step(&mut self, rows: isize) {
        if let isize::MIN | isize::MAX = rows {
            self.anchor = if rows < 0 { Time::MIN } else { Time::MAX };
            self.chosen = (self.anchor, 0);
            self.line = if rows < 0 { 0 } else { self.height };
            return;
        }
        let events = self.events();
        let before = self.row();
        let row = before.saturating_add_signed(rows).min(events.len().saturating_sub(1));
        let Some(time) = events.get(row).map(|event| event.time) else { return };
        let ties = row - events.partition_point(|event| event.time < time);
        let is_near_an_end = row.min(events.len() - row) < DECODED / 2;
        self.line = (self.first_shown(before)..row).len().min(self.height.saturating_sub(1));
        self.chosen = (time, ties);
        if is_near_an_end {
            self.anchor = time;
        }
    }

    /// The index of the top row on screen, when `row` is chosen.
    fn first_shown(&self, row: usize) -> usize {
        row.saturating_sub(self.line.min(self.height.saturating_sub(1)))
    }

    fn heading(&self, PaneContext { timeline, pane, .. }: PaneContext) -> String {
        let whose = match (self.only_thread, pane.lanes.arrangement.filter_text.as_str()) {
            (Some(tid), _) => format!(
                " of {}",
                timeline
                    .lifetime_at(tid, pane.cursor)
                    .map_or(tid.to_string(), |thread| crate::report::explain::thread(timeline, thread))
            ),
            (None, "") => String::new(),
            (None, filter) => format!(" of '{}'", printable(filter)),
        };
        let having =
            if self.text.is_empty() { String::new() } else { format!(" with '{}'", printable(&self.text)) };
        format!("Events{whose}{having}, around the cursor")
    }
}

impl Panel for EventsPanel {
    fn title(&self) -> &'static str {
        TITLE
    }

    /// A trace of the scheduler alone has nothing more to tell here, so it has no tab, and only the panel's key opens it.
    fn has_tab(&self, context: PaneContext) -> bool {
        context.document.activity().is_some_and(|activity| !activity.is_empty())
    }

    fn keys(&self) -> Vec<Binding> {
        let thread = bind(
            "t",
            Action::PanelKey("thread"),
            if self.only_thread.is_some() { "all threads" } else { "this thread" },
        );
        vec![bind("Enter", Action::Enter, "go"), bind("f", Action::PanelKey(FIND), "find"), thread]
    }

    fn height(&self, screen: Size, _: PaneContext) -> u16 {
        (screen.height * 2 / 5).clamp(5, 24)
    }

    fn update(&mut self, context: PaneContext, area: Rect) {
        let PaneContext { document, timeline, pane } = context;
        let (Some(activity), Some(trace)) = (document.activity_loader.loaded.clone(), document.trace.clone())
        else {
            return;
        };
        self.height = usize::from(area.height).saturating_sub(OTHER_LINES).max(1);
        // The list follows the cursor, unless it was the list that moved the cursor.
        let has_cursor_moved = self.cursor != Some(pane.cursor);
        self.cursor = Some(pane.cursor);
        let (chosen_time, _) = self.chosen;
        if has_cursor_moved && chosen_time != pane.cursor {
            self.chosen = (pane.cursor, 0);
            self.anchor = pane.cursor;
            self.line = self.height / 3;
        }
        // A cut, which is a range exported from a longer trace, may hold events from outside that range. Only the
        // range itself, `reach`, is listed.
        let scope = Scope {
            span: if timeline.is_cut { timeline.reach } else { Span::ALL },
            tid: self.only_thread,
            ..scope_of(context)
        };
        let question = EventsQuestion { scope, text: self.text.clone(), anchor: self.anchor };
        // The first query counts the whole file's events. Its question is kept until it ends, or each key would start
        // the count again.
        let is_counting = self.shown.is_none() && self.query.is_working();
        let question = match &self.asked {
            Some(earlier) if is_counting => earlier.clone(),
            _ => question,
        };
        self.asked = Some(question.clone());
        self.query.ask(question.clone(), &document.reader, move |timeline, question, monitor| {
            events_around(&trace, timeline, &activity, &question, monitor).map_err(|kind| kind.to_string())
        });
        if let Some(answer) = self.query.answer_to(&question)
            && self.shown.as_ref().is_none_or(|(old, _)| *old != question)
        {
            self.shown = Some((question, answer.clone()));
        }
    }

    fn act(&mut self, action: Action, context: PaneContext) -> Reply {
        match action {
            Action::Step(rows) => self.step(rows),
            Action::Page(pages) => self.step(pages * self.height as isize),
            Action::Enter => {
                self.step(0);
                return self.chosen(context).map_or(Reply::Handled, Reply::Jump);
            }
            Action::Escape if self.query.cancel() => return Reply::Cancelled,
            Action::Escape if !self.text.is_empty() => self.text.clear(),
            Action::PanelKey(FIND) => {
                return Reply::Find(self.text.clone(), "part of an event's name or of a field's value");
            }
            Action::PanelKey(_) if self.only_thread.is_some() => self.only_thread = None,
            Action::PanelKey(_) => match context.pane.lanes.thread() {
                Some(thread) => self.only_thread = Some(context.timeline.thread(thread).tid),
                None => return Reply::Say("Close the panel and move to a thread first.".to_owned()),
            },
            _ => return Reply::Ignored,
        }
        Reply::Handled
    }

    fn click(&mut self, position: Position, context: PaneContext) -> Reply {
        // The heading and the columns' titles take the first two lines.
        let Some(line) = usize::from(position.y).checked_sub(2).filter(|&line| line < self.height) else {
            return Reply::Handled;
        };
        self.step((self.first_shown(self.row()) + line) as isize - self.row() as isize);
        self.act(Action::Enter, context)
    }

    fn find(&mut self, text: &str) {
        text.clone_into(&mut self.text);
    }

    fn chosen(&self, _: PaneContext) -> Option<JumpTarget> {
        self.events().get(self.row()).map(|event| JumpTarget::Event(event.time, event.tid, event.cpu))
    }

    fn draw(&self, context: PaneContext, area: Rect, buffer: &mut Buffer) {
        let events = self.events();
        let row = self.row();
        let first = self.first_shown(row);
        let rows = Table::of(
            events
                .iter()
                .skip(first)
                .take(self.height)
                .map(|event| EventRow { clock: context.timeline.clock, event }),
        );
        let footer = match (&self.shown, events.get(row)) {
            (_, Some(event)) => printable(&fields_text(&event.fields)),
            (Some((_, Err(reason))), _) => format!("The events were not read: {}", printable(reason)),
            (Some(_), _) if !self.query.is_working() => "None.".to_owned(),
            _ if context.document.activity().is_none() => {
                "Events are listed once the trace has loaded.".to_owned()
            }
            _ => String::new(),
        };
        let progress = self
            .query
            .monitor()
            .map(|monitor| format!("{} {:.0}%, Esc stops", monitor.stage(), monitor.fraction() * 100.0));
        let view = TableView {
            heading: &self.heading(context),
            position: progress,
            headings: &rows.headings(),
            sorted_by: "",
            rows: rows.cells().collect(),
            chosen: row - first,
            footer: Some(&footer),
        };
        table::draw(&view, area, buffer);
    }

    fn text(&self, context: PaneContext) -> String {
        let shown = self.events().iter().skip(self.first_shown(self.row())).take(self.height);
        let rows = Table::of(shown.map(|event| EventRow { clock: context.timeline.clock, event }));
        [self.heading(context)]
            .into_iter()
            .chain(aligned(rows.headings(), || rows.cells()))
            .map(|line| line + "\n")
            .collect()
    }
}
