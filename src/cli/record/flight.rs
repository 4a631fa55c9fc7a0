//! The judge of a flight recorder's window: the rules of `check`.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use runlane_analysis::LoadedTrace;
use runlane_analysis::activity::Scope;

use runlane_analysis::filter::Filter;
use runlane_analysis::rules::Rule;
use runlane_model::load::activity::load_activity;
use runlane_record::linux::Judge;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Mark, Span};
use runlane_trace::stream::Trace;

use crate::report::verdicts::Verdict;

/// What the judge has seen.
#[derive(Default)]
pub struct Judgement {
    /// On the stall.
    pub mark: Option<Mark>,
    /// For each rule, whether it ever had anything to measure.
    pub were_measured: Vec<bool>,
}

fn look(path: &Path, rules: &[Rule], scope: &Scope, judgement: &Mutex<Judgement>) -> Option<Span> {
    let trace = Trace::open(path).ok()?;
    let monitor = Monitor::default();
    let timeline = runlane_model::load::load(&trace, &monitor).ok()?;
    let kinds = if rules.iter().any(Rule::is_of_slices) { Kinds::SLICES } else { Kinds::NONE };
    let activity = load_activity(&trace, &timeline, kinds, &monitor).ok()?;
    let loaded = LoadedTrace::new(&timeline, &activity, None);
    let mut judgement = judgement.lock();
    for (place, rule) in rules.iter().enumerate() {
        let Ok(measured) = rule.measure(&loaded, scope) else { continue };
        judgement.were_measured[place] = true;
        let verdict = Verdict { loaded: &loaded, rule, measured, explanation: None };
        if verdict.is_broken() {
            return Some(judgement.mark.insert(verdict.mark()).span());
        }
    }
    None
}

pub fn judge(rules: &[Rule], filter: Filter) -> (Option<Judge>, Arc<Mutex<Judgement>>) {
    let judgement = Arc::new(Mutex::new(Judgement { mark: None, were_measured: vec![false; rules.len()] }));
    let own = Arc::clone(&judgement);
    let rules = rules.to_vec();
    let scope = Scope { filter, ..Scope::of(Span::ALL) };
    let has_rules = !rules.is_empty();
    let judge: Judge = Box::new(move |path| look(path, &rules, &scope, &own));
    (has_rules.then_some(judge), judgement)
}
