//! Two panes as the sides of a comparison: working out the changes, and keeping the panes lined up.
//!
//! While the panes are *tied*, the other pane follows the focused one at a fixed offset in time.
//!
//! Two traces, or two marked ranges of one trace, are being compared. Each is a *side*, before or after, with a pane of
//! its own. A *change* is a difference between the sides, and a *case* is one occurrence of it on one side. Arrays of
//! two are indexed by side.

use std::sync::Arc;

use runlane_analysis::LoadedTrace;
use runlane_analysis::compare::{self, AFTER, BEFORE, Difference, Side};
use runlane_analysis::filter::Filter;
use runlane_trace::event::{Span, Time};

use super::App;
use crate::report::changes::{Changes, ComparedSide, side_names};
use crate::report::time_arg::RangeArg;
use crate::ui::commands::compare as side_commands;
use crate::ui::document::Options;
use crate::ui::jobs::BackgroundQuery;
use crate::ui::pane::Pane;
use crate::ui::pane::paired::{Compared, Paired};
use crate::ui::panels::{self, Dock};
use crate::ui::shell::ComparisonRequest;

#[derive(Default)]
pub struct Pairing {
    /// The id of a mark on each side. A mark on a range limits the comparison to that range. A mark on an instant only
    /// gives the time at which the panes are lined up.
    marks: Option<[u32; 2]>,
    /// The range to compare on each side. `None` until both have loaded.
    spans: Option<[Span; 2]>,
    /// How much later the second pane's times are, while the two are tied.
    offset: Option<i64>,
    /// The user has not moved yet, so the panes may still go to the first change.
    pub is_untouched: bool,
    /// Works out the changes, and does so again when the filter or the version of either side's stacks changes.
    query: BackgroundQuery<(Filter, [u64; 2]), Arc<Compared>>,
}

/// The nanoseconds from `before` to `after`, which are negative if `after` is the earlier time.
fn offset([before, after]: [Time; 2]) -> i64 {
    after.nanos().wrapping_sub(before.nanos()) as i64
}

impl App {
    fn pane(&self, side: usize) -> &Pane {
        let (pane, _) = &self.panes[side];
        pane
    }

    /// Starts a comparison with the trace `after`, or else between two marks of the trace that is open.
    pub fn compare(&mut self, after: Option<Options>, marks: Option<[u32; 2]>) {
        self.panes.truncate(1);
        match after {
            Some(options) => self.open_beside(options),
            None => self.panes.push((self.pane(BEFORE).duplicate(), Dock::default())),
        }
        for (side, (pane, dock)) in self.panes.iter_mut().enumerate() {
            pane.paired = Some(Paired { side, is_tied: true, is_stopped: false, compared: None });
            pane.findings.is_awaited = false;
            dock.show(panels::CHANGES);
        }
        self.pairing = Some(Pairing { marks, is_untouched: true, ..Pairing::default() });
        self.focus = AFTER;
    }

    pub(super) fn stop_comparing(&mut self) {
        if self.pairing.is_some() {
            self.pairing = None;
            for (pane, dock) in &mut self.panes {
                pane.paired = None;
                dock.close();
            }
        }
    }

    /// The range of a side to compare, and the time to line it up on.
    fn range_of(&self, side: usize, mark: Option<u32>) -> Result<(Span, Time), String> {
        self.with_context(side, |context| {
            let whole = context.timeline.span;
            let path = context.document.options.path.display();
            let range = RangeArg { mark, ..RangeArg::default() };
            let span = range.resolve(context.timeline.clock, whole, &context.document.book.marks);
            match span.map_err(|reason| format!("{path}: {reason}"))? {
                span if span.nanos() > 0 => Ok((span, span.from)),
                span if self.documents.len() > 1 => Ok((whole, span.from)),
                _ => Err(format!("{path}: mark {} is on an instant, so it has no range", mark.unwrap_or(0))),
            }
        })
    }

    /// Starts or collects the comparison, and passes its result to both panes. Call this for each frame.
    pub(super) fn follow_pairing(&mut self) -> Result<(), String> {
        let Some(mut pairing) = self.pairing.take() else { return Ok(()) };
        if pairing.spans.is_none() && !self.documents.iter().any(|document| document.is_growing()) {
            let [before, after] =
                [BEFORE, AFTER].map(|side| self.range_of(side, pairing.marks.map(|ids| ids[side])));
            let (before_span, before_anchor) = before?;
            let (after_span, after_anchor) = after?;
            pairing.spans = Some([before_span, after_span]);
            pairing.offset = Some(offset([before_anchor, after_anchor]));
            let longest = before_span.nanos().max(after_span.nanos());
            let (pane, _) = &mut self.panes[AFTER];
            pane.view.show(Span::new(after_span.from, after_span.from + longest));
            pane.move_cursor(after_anchor);
        }
        self.ask_for_changes(&mut pairing);
        let compared = pairing.query.answer().cloned();
        let is_loading = pairing.spans.is_none();
        let is_tied = pairing.offset.is_some() || is_loading;
        let shows_first_change = compared.is_some() && pairing.is_untouched;
        if shows_first_change {
            pairing.is_untouched = false;
        }
        for paired in self.panes.iter_mut().filter_map(|(pane, _)| pane.paired.as_mut()) {
            paired.compared = compared.clone();
            paired.is_tied = is_tied;
            if compared.is_some() || pairing.query.is_working() {
                paired.is_stopped = false;
            }
        }
        self.pairing = Some(pairing);
        if shows_first_change {
            self.show_change(0);
        }
        Ok(())
    }

    fn ask_for_changes(&mut self, pairing: &mut Pairing) {
        let documents = [BEFORE, AFTER].map(|side| &self.documents[self.pane(side).document]);
        let [Some(before), Some(after)] = documents.map(|document| document.activity_and_stacks()) else {
            return;
        };
        let Some(spans) = pairing.spans else { return };
        let names = side_names(documents.map(|document| document.options.path.as_path()), pairing.marks);
        let question =
            (self.pane(self.focus).lanes.filter(), documents.map(|document| document.stacks.version));
        let earlier = Arc::clone(&documents[BEFORE].reader.timeline);
        pairing.query.ask(question, &documents[AFTER].reader, move |later, (filter, _), monitor| {
            let earlier = earlier.read();
            let data = [&before, &after];
            let timelines = [&*earlier, later];
            let sides = [BEFORE, AFTER].map(|side| {
                let (activity, stacks) = data[side];
                let code = stacks.as_ref().map(|stacks| &stacks.code);
                Side {
                    loaded: LoadedTrace::new(timelines[side], activity, code).with_monitor(monitor),
                    span: spans[side],
                    threads: filter.threads(timelines[side]).collect(),
                }
            });
            let compared_side = |side: usize| ComparedSide {
                loaded: &sides[side].loaded,
                name: &names[side],
                span: spans[side],
            };
            let changes = Changes::new([BEFORE, AFTER].map(compared_side), compare::compare(&sides));
            Arc::new(Compared { changes, differences: Difference::all(&sides) })
        });
    }

    /// Gives the other pane the focused one's filter and, while they are tied, its view and cursor.
    pub(super) fn keep_lined_up(&mut self) {
        let Some(pairing) = &self.pairing else { return };
        let focused_pane = self.pane(self.focus);
        let offset = pairing.offset;
        let view = focused_pane.view;
        let cursor = focused_pane.cursor;
        let filter = focused_pane.lanes.arrangement.filter_text.clone();
        let sign = if self.focus == BEFORE { 1 } else { -1 };
        self.with_command_context(1 - self.focus, |cx| {
            if cx.pane.lanes.arrangement.filter_text != filter {
                cx.pane.lanes.clear_lifted(cx.timeline);
                cx.pane.set_filter(&filter, cx.timeline);
            }
            if let Some(shift) = offset.map(|offset| offset.saturating_mul(sign)) {
                cx.pane.view.start = view.start.shifted(shift);
                cx.pane.view.scale = view.scale;
                cx.pane.cursor = cx.pane.view.whole.clamp(cursor.shifted(shift));
            }
        });
    }

    /// Ties the panes so that a time on each side lines up, or with `None` unties them.
    fn tie(&mut self, times: Option<[Time; 2]>) {
        if let Some(pairing) = &mut self.pairing {
            pairing.offset = times.map(offset);
        }
    }

    /// Shows a typical case of the change with this index, on each side that has one.
    fn show_change(&mut self, index: usize) {
        let compared = self.pane(AFTER).paired.as_ref().and_then(|paired| paired.compared.clone());
        let Some(row) = compared.as_ref().and_then(|compared| compared.changes.significant().get(index))
        else {
            return;
        };
        let cases = row.examples.each_ref().map(|example| example.as_ref().map(|example| example.case));
        let others = self.with_context(row.change.greater(), |context| {
            side_commands::other_threads(context.timeline, &row.change)
        });
        let longest = cases.iter().flatten().map(|case| case.span.nanos()).max().unwrap_or(0);
        for (side, case) in cases.into_iter().enumerate() {
            if let Some(case) = case {
                self.with_command_context(side, |cx| side_commands::show_case(cx, case, &others, longest));
            }
        }
        match cases {
            [Some(before), Some(after)] => self.tie(Some([before.span.from, after.span.from])),
            _ if cases[self.focus].is_none() => {
                self.focus = 1 - self.focus;
                let (_, dock) = &mut self.panes[self.focus];
                dock.show(panels::CHANGES);
            }
            _ => {}
        }
    }

    /// Ties the panes at the mark or slice at the cursor and its match on the other side.
    fn line_up(&mut self) {
        let is_one_trace = self.documents.len() == 1;
        let found = self.with_context(self.focus, |focused| {
            self.with_context(1 - self.focus, |other| {
                side_commands::counterpart(focused, other, is_one_trace)
            })
        });
        match found {
            Ok((mut times, what)) => {
                let [focused_time, _] = times;
                let (pane, _) = &mut self.panes[self.focus];
                pane.move_cursor(focused_time);
                // The focused pane's time comes first, and `tie` takes them in the order of the sides.
                times.swap(0, self.focus);
                self.tie(Some(times));
                self.shell.say(format!("Lined up on {what}."));
            }
            Err(reason) => self.shell.say(reason),
        }
    }

    fn toggle_tie(&mut self) {
        let is_tied = self.pairing.as_ref().is_some_and(|pairing| pairing.offset.is_some());
        let cursors = [BEFORE, AFTER].map(|side| self.pane(side).cursor);
        self.tie(if is_tied { None } else { Some(cursors) });
        self.shell.say(if is_tied {
            "The panes move apart now. U ties them again, at their cursors."
        } else {
            "The panes move together."
        });
    }

    /// Returns whether any work was under way.
    pub(super) fn cancel_comparison_job(&mut self) -> bool {
        let was_working = self.pairing.as_mut().is_some_and(|pairing| pairing.query.cancel());
        for paired in self.panes.iter_mut().filter_map(|(pane, _)| pane.paired.as_mut()) {
            paired.is_stopped |= was_working;
        }
        was_working
    }

    pub(super) fn handle_comparison_request(&mut self, request: ComparisonRequest) {
        match (request, &mut self.pairing) {
            (ComparisonRequest::CompareMarks(marks), _) => {
                self.panes.swap(0, self.focus);
                self.compare(None, Some(marks))
            }
            (_, None) => self.shell.say("That is for a comparison. B compares two marked ranges."),
            (ComparisonRequest::Resume, Some(pairing))
                if pairing.query.answer().is_none() && !pairing.query.is_working() =>
            {
                pairing.query = BackgroundQuery::default()
            }
            (ComparisonRequest::Resume, _) => {}
            (ComparisonRequest::Show(index), _) => self.show_change(index),
            (ComparisonRequest::LineUp, _) => self.line_up(),
            (ComparisonRequest::Tie, _) => self.toggle_tie(),
        }
    }
}
