//! The Waits panel: time off the CPU, with all the waits in one stack summed as one row.
//!
//! `Code` is a trace's stacks, with the function names that have been found for them. An *idle* wait is a thread's wait
//! for more work.

use std::sync::Arc;

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::{self, Code, CodeTarget, Depth, Weighed, Weighing, Who, by_path};
use runlane_analysis::delays::Delay;
use runlane_analysis::graph::Idleness;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{State, ThreadIndex};
use runlane_trace::stacks::{StackId, Symbol};

use super::list::{List, ListPanel, Listing, scope_in_words};
use super::{JumpTarget, Panel};
use crate::report::code::{function_name, own_symbol};
use crate::report::rows::WaitRow;
use crate::ui::document::LoadedStacks;
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::{Action, Binding, Direction, bind};
use crate::ui::pane::PaneContext;
use crate::ui::pane::highlight::HighlightedCode;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Waits>::boxed()
}

#[derive(Default)]
struct Waits {
    lists_idle_ones: bool,
    ranking: BackgroundQuery<WaitsQuestion, WaitRanking>,
}

/// All that the rows depend on.
#[derive(Clone, PartialEq)]
struct WaitsQuestion {
    query: code::ProfileQuery,
    lists_idle_ones: bool,
    /// The stacks in which the findings' threads waited. They are listed even if they look idle.
    slow_stacks: Vec<StackId>,
    stacks_version: u64,
}

/// Whether the row's heaviest wait was for work, or shows no code.
fn is_idle(loaded: &LoadedTrace, code: &Code, row: &Weighed) -> bool {
    let wait = row.heaviest.thread.and_then(|thread| loaded.wait_at(thread, row.heaviest.span.from));
    match wait.map(|wait| wait.idleness) {
        _ if row.stack == StackId::EMPTY => true,
        Some(Idleness::Idle) => true,
        Some(Idleness::Blocked) => false,
        Some(Idleness::Unsure) | None => code.is_idle(row.stack),
    }
}

struct WaitRanking {
    stacks: Arc<LoadedStacks>,
    query: code::ProfileQuery,
    rows: Vec<Weighed>,
    /// Whether any idle or stackless rows were left out.
    hides_any: bool,
}

/// Where a row leads: the longest wait or ready interval within its longest time off the CPU.
fn target(timeline: &Timeline, weighed: &Weighed) -> JumpTarget {
    let thread = weighed.heaviest.thread.unwrap_or(ThreadIndex(0));
    let span = weighed.heaviest.span;
    let intervals = timeline
        .lane(thread)
        .intervals_in(span)
        .filter(|interval| matches!(interval.state, State::Waiting(_) | State::Ready { .. }));
    let longest = intervals.max_by_key(|interval| interval.span.clipped_to(span).nanos());
    longest.map_or(JumpTarget::Thread(thread, Some(span.from)), |interval| {
        JumpTarget::Delay(Delay::around(timeline, thread, interval))
    })
}

impl Listing for Waits {
    const TITLE: &'static str = "Waits";

    fn has_tab(&self, context: PaneContext) -> bool {
        context.document.code().is_some_and(|code| code.has(Weighing::OffCpu))
    }

    fn keys(&self) -> Vec<Binding> {
        vec![
            bind("o", Action::PanelKey("idle"), if self.lists_idle_ones { "hide idle" } else { "show idle" }),
            bind("n", Action::Neighbour(Direction::Next), "next case"),
            bind("C", Action::Source, "source"),
        ]
    }

    fn act(&mut self, _: &str) {
        self.lists_idle_ones = !self.lists_idle_ones;
    }

    fn update(&mut self, PaneContext { document, pane, .. }: PaneContext) {
        let Some(stacks) = document.stacks.loaded.clone() else { return };
        let query = code::ProfileQuery {
            of: Weighing::OffCpu,
            who: Who::Matching(pane.lanes.filter()),
            span: pane.scope(),
            depth: Depth::Folded,
        };
        let findings = pane.findings.overall_answer().map_or(&[][..], |answer| &answer.explanation.findings);
        let waiters = findings.iter().flat_map(|finding| &finding.stacks).filter(|stack| !stack.is_running);
        let question = WaitsQuestion {
            query,
            lists_idle_ones: self.lists_idle_ones,
            slow_stacks: waiters.map(|waiter| waiter.code.stack).collect(),
            stacks_version: document.stacks.version,
        };
        let activity = document.activity_loader.loaded.clone().unwrap_or_default();
        self.ranking.ask(
            question,
            &document.reader,
            move |timeline, WaitsQuestion { query, lists_idle_ones, slow_stacks, .. }, monitor| {
                let code = &stacks.code;
                let loaded =
                    LoadedTrace::new(timeline, &activity, Some(code)).with_monitor(monitor).near(query.span);
                let mut rows = by_path(code, &code.weigh(timeline, &query, monitor));
                let count = rows.len();
                let is_informative = |row: &Weighed| {
                    slow_stacks.iter().any(|&slow| loaded.is_same_site(slow, row.stack))
                        || !is_idle(&loaded, code, row)
                };
                if !lists_idle_ones && rows.iter().any(is_informative) {
                    rows.retain(is_informative);
                }
                WaitRanking { hides_any: rows.len() < count, rows, query, stacks }
            },
        );
    }

    fn cancel(&mut self) -> bool {
        self.ranking.cancel()
    }

    fn highlighted_code(&self, row: usize) -> Option<HighlightedCode> {
        let WaitRanking { stacks, query, rows, .. } = self.ranking.answer()?;
        let stack = rows.get(row)?.stack;
        let name = function_name(&stacks.code, stacks.code.own_function(stack));
        Some(HighlightedCode {
            stacks: Arc::clone(stacks),
            query: query.clone(),
            subject: CodeTarget::Stack(stack),
            name,
        })
    }

    fn symbol(&self, row: usize) -> Option<Symbol> {
        let ranking = self.ranking.answer()?;
        own_symbol(&ranking.stacks.code, ranking.rows.get(row)?.stack)
    }

    fn list<'a>(&'a self, PaneContext { timeline, pane, .. }: PaneContext<'a>) -> List<'a> {
        let ranking = self.ranking.answer();
        let rows = ranking.map_or(&[][..], |ranking| &ranking.rows);
        let exclusion =
            if ranking.is_some_and(|ranking| ranking.hides_any) { ", excluding waits for work" } else { "" };
        let row = move |index: usize| WaitRow {
            code: &ranking.expect("only a ranking has rows").stacks.code,
            timeline,
            weighed: &rows[index],
        };
        List::new(
            format!("Time off the CPU in {}{exclusion}", scope_in_words(pane)),
            rows.len(),
            row,
            |index| target(timeline, &rows[index]),
        )
        .sorted_by("total")
        .if_empty(self.ranking.is_working(), "None.")
    }
}
