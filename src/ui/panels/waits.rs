//! The Waits panel: time off the CPU, with all the waits in one stack, or on one object, summed as one row.
//!
//! `Code` is a trace's stacks, with the function names that have been found for them. An *idle* wait is a thread's wait
//! for more work.

use std::sync::Arc;

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::{self, Code, CodeTarget, Depth, Weighed, Weighing, Who, by_path};
use runlane_analysis::delays::Delay;
use runlane_analysis::filter::Filter;
use runlane_analysis::graph::Idleness;
use runlane_analysis::objects::{ObjectWaits, by_object};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, State, ThreadIndex};
use runlane_trace::stacks::{StackId, Symbol};

use super::list::{List, ListPanel, Listing, scope_in_words};
use super::{JumpTarget, Panel};
use crate::report::code::{function_name, own_symbol};
use crate::report::rows::{ObjectRow, WaitRow};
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
    /// Whether the rows are objects, and not stacks. Without stacks they always are.
    is_by_object: bool,
    has_both_rankings: bool,
    /// The `bool`s say whether idle waits are listed, and whether any were left out.
    objects: BackgroundQuery<(Span, Filter, bool), (Vec<ObjectRow>, bool)>,
}

/// Making a row takes a look at its longest wait, and nobody reads further than this.
const MAX_OBJECTS: usize = 1000;
const BY_OBJECT: &str = "by object";

fn has_stacks(context: PaneContext) -> bool {
    context.document.code().is_some_and(|code| code.has(Weighing::OffCpu))
}

fn has_calls(context: PaneContext) -> bool {
    context.document.activity().is_some_and(|activity| !activity.calls.is_empty())
}

impl Waits {
    fn update_objects(&mut self, PaneContext { document, pane, .. }: PaneContext) {
        let stacks = document.stacks.loaded.clone();
        let activity = document.activity_loader.loaded.clone().unwrap_or_default();
        let question = (pane.scope(), pane.lanes.filter(), self.lists_idle_ones);
        self.objects.ask(
            question,
            &document.reader,
            move |timeline, (span, filter, lists_idle_ones), monitor| {
                let code = stacks.as_ref().map(|stacks| &stacks.code);
                let loaded = LoadedTrace::new(timeline, &activity, code).with_monitor(monitor).near(span);
                let mut objects = by_object(&loaded, span, &filter);
                objects.truncate(MAX_OBJECTS);
                let count = objects.len();
                let is_informative = |waits: &ObjectWaits| {
                    let longest = loaded.wait_at(waits.thread, waits.longest.from);
                    longest.is_none_or(|wait| wait.idleness != Idleness::Idle)
                };
                if !lists_idle_ones && objects.iter().any(is_informative) {
                    objects.retain(is_informative);
                }
                let hides_any = objects.len() < count;
                (objects.into_iter().map(|waits| ObjectRow::new(&loaded, waits)).collect(), hides_any)
            },
        );
    }

    fn list_objects<'a>(&'a self, PaneContext { timeline, pane, .. }: PaneContext<'a>) -> List<'a> {
        let (rows, hides_any) =
            self.objects.answer().map_or((&[][..], false), |(rows, hides_any)| (rows, *hides_any));
        List::new(
            format!("Waits by object in {}{}", scope_in_words(pane), exclusion(hides_any)),
            rows.len(),
            |index| rows[index].clone(),
            |index| target(timeline, rows[index].waits.thread, rows[index].waits.longest),
        )
        .sorted_by("total")
        .if_empty(self.objects.is_working(), "None.")
    }
}

fn exclusion(hides_any: bool) -> &'static str {
    if hides_any { ", excluding waits for work" } else { "" }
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
fn target(timeline: &Timeline, thread: ThreadIndex, span: Span) -> JumpTarget {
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
        has_stacks(context) || has_calls(context)
    }

    fn keys(&self) -> Vec<Binding> {
        let mut keys = Vec::new();
        if self.has_both_rankings {
            keys.push(bind(
                "Space",
                Action::PanelKey(BY_OBJECT),
                if self.is_by_object { "by stack" } else { BY_OBJECT },
            ));
        }
        keys.push(bind(
            "o",
            Action::PanelKey("idle"),
            if self.lists_idle_ones { "hide idle" } else { "show idle" },
        ));
        if !self.is_by_object {
            keys.push(bind("n", Action::Neighbour(Direction::Next), "next case"));
            keys.push(bind("C", Action::Source, "source"));
        }
        keys
    }

    fn act(&mut self, name: &str) {
        if name == BY_OBJECT {
            self.is_by_object = !self.is_by_object;
        } else {
            self.lists_idle_ones = !self.lists_idle_ones;
        }
    }

    fn update(&mut self, context: PaneContext) {
        let PaneContext { document, pane, .. } = context;
        self.has_both_rankings = has_stacks(context) && has_calls(context);
        if !self.has_both_rankings {
            self.is_by_object = has_calls(context);
        }
        if self.is_by_object {
            return self.update_objects(context);
        }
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
        if self.is_by_object { self.objects.cancel() } else { self.ranking.cancel() }
    }

    fn highlighted_code(&self, row: usize) -> Option<HighlightedCode> {
        if self.is_by_object {
            return None;
        }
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
        if self.is_by_object {
            return None;
        }
        let ranking = self.ranking.answer()?;
        own_symbol(&ranking.stacks.code, ranking.rows.get(row)?.stack)
    }

    fn list<'a>(&'a self, context: PaneContext<'a>) -> List<'a> {
        if self.is_by_object {
            return self.list_objects(context);
        }
        let PaneContext { timeline, pane, .. } = context;
        let ranking = self.ranking.answer();
        let rows = ranking.map_or(&[][..], |ranking| &ranking.rows);
        let exclusion = exclusion(ranking.is_some_and(|ranking| ranking.hides_any));
        let row = move |index: usize| WaitRow {
            code: &ranking.expect("only a ranking has rows").stacks.code,
            timeline,
            weighed: &rows[index],
        };
        List::new(
            format!("Time off the CPU in {}{exclusion}", scope_in_words(pane)),
            rows.len(),
            row,
            |index| {
                let heaviest = rows[index].heaviest;
                target(timeline, heaviest.thread.unwrap_or(ThreadIndex(0)), heaviest.span)
            },
        )
        .sorted_by("total")
        .if_empty(self.ranking.is_working(), "None.")
    }
}
