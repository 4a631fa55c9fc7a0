//! The flight recorder's judge: a callback that tests the window of recent events against the `--until` rules.
//!
//! A flight recorder keeps only the latest events, its *window*, in memory. A *stall* is the interval or slice that
//! breaks a rule, which makes the recorder save the window.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use runlane_analysis::LoadedTrace;
use runlane_analysis::activity::Scope;
use runlane_analysis::blind_spots::BlindSpot;
use runlane_analysis::filter::Filter;
use runlane_analysis::rules::{Metric, Rule};
use runlane_model::load::activity::load_activity;
use runlane_record::linux::Judge;
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Mark, Span};
use runlane_trace::stream::Trace;

use crate::naming;
use crate::report::verdicts::RuleVerdict;

/// What the judge has found so far. The recorder's thread writes it, and the command line reads it at the end.
#[derive(Default)]
pub struct Judgement {
    /// A mark on the stall that broke a rule.
    pub mark: Option<Mark>,
    /// For each rule, whether any window had something for it to measure.
    pub were_measured: Vec<bool>,
    /// The first case that may have broken a rule, in words: a wait that may be idle, or a length that was sampled.
    pub doubt: Option<String>,
}

/// Loads the window saved at `path` and tests each rule. Returns the span of the first stall that breaks one.
fn find_stall(
    path: &Path,
    rules: &[Rule],
    scope: &Scope,
    symbolizer: &Symbolizer,
    judgement: &Mutex<Judgement>,
) -> Option<Span> {
    let trace = Trace::open(path).ok()?;
    let monitor = Monitor::default();
    let timeline = runlane_model::load::load(&trace, &monitor).ok()?;
    // A wait is told to be blocked by its call, by its stack, or by a slice around it.
    let tests_blocking = rules.iter().any(|rule| rule.metric == Metric::Blocked);
    let mut code = None;
    if tests_blocking {
        let unnamed = naming::load_code(&trace, &timeline, symbolizer, &monitor).ok()?;
        code = Some(naming::named(&unnamed, symbolizer, &|_| true, &monitor));
    }
    let kinds = if tests_blocking {
        Kinds::SLICES | Kinds::CALLS
    } else if rules.iter().any(Rule::is_of_slices) {
        Kinds::SLICES
    } else {
        Kinds::NONE
    };
    let activity = load_activity(&trace, &timeline, kinds, &monitor).ok()?;
    let loaded = LoadedTrace::new(&timeline, &activity, code.as_ref());
    let mut judgement = judgement.lock();
    for (index, rule) in rules.iter().enumerate() {
        let Ok(measured) = rule.measure(&loaded, scope) else { continue };
        judgement.were_measured[index] = true;
        let is_unsure =
            matches!(measured.blind_spot, Some(BlindSpot::UnsureWait(..) | BlindSpot::SampledStates));
        let verdict = RuleVerdict { loaded: &loaded, rule, measured, explanation: None };
        if is_unsure && judgement.doubt.is_none() {
            judgement.doubt = verdict.doubt();
        }
        if verdict.is_broken() {
            let mark = verdict.worst_case_mark();
            let stall = mark.span();
            judgement.mark = Some(mark);
            return Some(stall);
        }
    }
    None
}

/// Returns the judge, which is `None` if there are no rules, and the `Judgement` that the judge fills in.
pub fn judge(
    rules: &[Rule],
    filter: Filter,
    symbolizer: Arc<Symbolizer>,
) -> (Option<Judge>, Arc<Mutex<Judgement>>) {
    let judgement =
        Arc::new(Mutex::new(Judgement { were_measured: vec![false; rules.len()], ..Judgement::default() }));
    if rules.is_empty() {
        return (None, judgement);
    }
    let shared = Arc::clone(&judgement);
    let rules = rules.to_vec();
    let scope = Scope { filter, ..Scope::of(Span::ALL) };
    let judge: Judge = Box::new(move |path| find_stall(path, &rules, &scope, &symbolizer, &shared));
    (Some(judge), judgement)
}
