//! Runs the diagnosis through the cache. Explaining a whole trace reads every lane, so a large trace keeps that answer.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Code;
use runlane_analysis::diagnosis::{self, Explanation, Question};
use runlane_model::load::sections;
use runlane_trace::Trace;

const SECTION: &str = "findings";

/// `loaded` must have all of `trace`'s activity.
pub fn explain(trace: &Trace, loaded: &LoadedTrace, question: &Question) -> Explanation {
    if !question.is_about_everything() || !sections::are_kept(trace) {
        return diagnosis::explain(loaded, question);
    }
    // The diagnosis goes by the names of functions, which depend on the symbol files at hand.
    let names = loaded.code.map(Code::fingerprint);
    let cached: Option<(Option<u64>, Explanation)> = sections::fetch(trace, SECTION, &loaded.monitor);
    if let Some((cached_names, explanation)) = cached
        && cached_names == names
    {
        return explanation;
    }
    let explanation = diagnosis::explain(loaded, question);
    if !loaded.monitor.is_stopped() {
        sections::store(trace, SECTION, &(names, &explanation), &loaded.timeline.problems);
    }
    explanation
}
