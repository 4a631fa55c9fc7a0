//! Does all that the product can do with a file of any content. The mutation tests and the fuzzers share it.

use std::ops::ControlFlow;
use std::path::Path;

use runlane::Trace;
use runlane::export::{CutSymbols, Export, ExportFormat, ExportTarget};
use runlane::naming;
use runlane::report::changes::{Changes, ComparedSide};
use runlane::report::findings::markdown::{ViewerCommand, write_markdown};
use runlane_analysis::LoadedTrace;

use runlane::report::profile::{pprof, svg, text};
use runlane::report::rows::{ChainRow, DelayRow, Scale};
use runlane::report::{activity, explain, info};
use runlane_analysis::activity::{Scope, slices};
use runlane_analysis::code::{Code, Depth, Flame, ProfileQuery, Weighing, Who, by_function};
use runlane_analysis::compare::{self, Difference, Side};
use runlane_analysis::diagnosis::{self, Question, Topic, slices_named};
use runlane_analysis::filter::Filter;
use runlane_analysis::graph::chain;
use runlane_analysis::{delays, ranking};
use runlane_model::load::activity::load_activity;
use runlane_model::load::cached::load_in_one_pass;
use runlane_model::timeline::{IntervalKind, Timeline};
use runlane_symbols::{SymbolSources, Symbolizer};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span};

use super::answers::{answers, first_difference};

const SKETCH_PIECE_BYTES: u64 = 1024;

/// Errors are fine. It panics if the product does, if a save changes what the trace says, or if a cut of a
/// trace with no problems answers otherwise than its range.
pub fn exercise(bytes: &[u8], folder: &Path) {
    let path = folder.join("trace");
    let cut = folder.join("cut");
    let monitor = Monitor::default();
    std::fs::write(&path, bytes).unwrap();
    let Ok(trace) = Trace::open(&path) else { return };
    let Ok(timeline) = runlane_model::load::load(&trace, &monitor) else { return };
    let whole = timeline.span;
    if let Some((sketched, same)) = load_in_one_pass(&path, SKETCH_PIECE_BYTES, &monitor) {
        let difference =
            first_difference(&answers(&trace, &timeline, whole), &answers(&sketched, &same, whole));
        assert_eq!(difference, None, "a load in one pass differs");
    }
    let filter = Filter::default();
    let span = Span::new(whole.from + whole.nanos() / 3, whole.middle());
    let code = stacks(&trace, &timeline, folder);
    info::json(&trace, &timeline, code.as_ref());
    let has_sound_tracks = tracks(&trace, &timeline, code.as_ref());
    timeline.load(timeline.reach, 50);
    for row in ranking::by_thread(&timeline, span, &filter, ranking::Measure::Ready, &monitor).iter().take(8)
    {
        let lane = timeline.lane(row.thread);
        assert_eq!(row.totals.life(), lane.life().clipped_to(span).nanos());
        lane.shares(&[whole.from, span.from, span.to, whole.to]);
        lane.interval_at(span.from).map(|interval| explain::interval(&timeline, row.thread, interval));
        chain::after_longest_wait(&timeline, row.thread, whole).map(|woken| {
            ChainRow::all(
                &timeline,
                code.as_ref(),
                &chain::follow(&LoadedTrace::new(&timeline, &Default::default(), code.as_ref()), woken),
            )
        });
        chain::next_woken(&timeline, row.thread, span.from, &monitor);
    }
    for delay in delays::longest(
        &timeline,
        &delays::DelaySearch { kind: IntervalKind::Ready, span, filter: &filter, count: 2 },
        &monitor,
    ) {
        DelayRow::new(&timeline, code.as_ref(), &delay);
    }

    let format = if bytes.len().is_multiple_of(4) { ExportFormat::Perfetto } else { ExportFormat::Native };
    let export = Export {
        symbols: CutSymbols { symbolizer: &Symbolizer::default(), are_stored: false },
        trace: &trace,
        timeline: &timeline,
        marks: &trace.marks(),
        span,
        filter: &filter,
        monitor: &monitor,
    };
    if export.write(&ExportTarget::new(&cut, Some(format), true).unwrap()).is_ok() {
        let cut = Trace::open(&cut).expect("a cut opens");
        let part = runlane_model::load::load(&cut, &monitor).expect("a cut loads");
        let difference = first_difference(&answers(&trace, &timeline, span), &answers(&cut, &part, span));
        // Damage can put events where no cut finds them again.
        let is_sound = has_sound_tracks
            && timeline.problems.list().is_empty()
            && code.is_none_or(|code| code.stacks.problems.list().is_empty());
        assert!(difference.is_none() || !is_sound, "the cut differs: {}", difference.unwrap_or_default());
    }
    if let Ok(mark) = trace.comment_mark_at(span.from, None, "a mark") {
        let marked = Trace::open(&path).expect("a marked trace opens");
        assert!(marked.marks().contains(&mark), "the mark was saved but is not there");
        let again = runlane_model::load::load(&marked, &monitor).expect("a marked trace loads");
        assert_eq!(again.switches, timeline.switches, "marking changed the switches");
    }
}

/// Reads them and every event's fields, and explains, compares and checks the trace. Returns whether it met no problem.
fn tracks(trace: &Trace, timeline: &Timeline, code: Option<&Code>) -> bool {
    let monitor = Monitor::default();
    trace.raw_events(|_| ControlFlow::Continue(())).ok();
    let Ok(all) = load_activity(trace, timeline, Kinds::ACTIVITY, &monitor) else { return false };
    let scope = Scope::of(Span::ALL);
    for tally in slices::by_name(&all, timeline, &scope, &monitor) {
        activity::histogram(&tally);
    }
    for id in slices::by_time(&all, timeline, &scope, &all.names.having(""), &monitor) {
        activity::slice(&all, timeline, &all.slice(id));
    }
    let loaded = LoadedTrace::new(timeline, &all, code);
    let threads = timeline.thread_indices().take(2).map(|thread| Topic::Threads(vec![thread]));
    for topic in
        threads.chain([Topic::Matching(Filter::default()), Topic::Slices(slices_named(&loaded, &scope, ""))])
    {
        let explanation = diagnosis::explain(&loaded, &Question::new(topic, Some(timeline.span)));
        write_markdown(&loaded, "", &explanation, &ViewerCommand::default(), &mut std::io::sink()).unwrap();
    }
    compare_halves(&loaded);
    all.problems.list().is_empty()
}

fn compare_halves(loaded: &LoadedTrace) {
    let timeline = loaded.timeline;
    let whole = timeline.span;
    let sides = [Span::new(whole.from, whole.middle()), Span::new(whole.middle(), whole.to)]
        .map(|span| Side { loaded: loaded.clone(), span, threads: timeline.thread_indices().collect() });
    let tellings = sides.each_ref().map(|side| ComparedSide { loaded, name: "", span: side.span });
    Changes::new(tellings, compare::compare(&sides)).write_markdown("", &mut std::io::sink()).unwrap();
    Difference::all(&sides);
    for rule in ["ready.p99 > 0", "waiting.total > 0", "running > 0", "slice:e > 0"] {
        runlane::report::rule_arg::parse_rule(rule)
            .unwrap()
            .measure(&sides[0].loaded, &Scope::of(Span::ALL))
            .ok();
    }
}

/// Weighs and writes them in every way, with the symbols in `folder`.
pub fn stacks(trace: &Trace, timeline: &Timeline, folder: &Path) -> Option<Code> {
    let monitor = Monitor::default();
    let sources = SymbolSources { folders: vec![folder.to_owned()], ..SymbolSources::default() };
    let symbolizer = Symbolizer::new(sources, trace.path());
    let unnamed = naming::load_code(trace, timeline, &symbolizer, &monitor).ok()?;
    let code = naming::named(&unnamed, &symbolizer, &|_| true, &monitor);
    for of in Weighing::ALL.into_iter().filter(|&of| code.has(of)) {
        let query =
            ProfileQuery { of, who: Who::Matching(Filter::default()), span: Span::ALL, depth: Depth::Folded };
        let profile = code.weigh(timeline, &query, &monitor);
        let sums = code.weigh_by_blocks(timeline, &query, 5, &monitor);
        let scale = Scale::new(&code, &sums, true);
        let out = &mut std::io::sink();
        let flame = Flame::new(&code, &sums, of == Weighing::Wall);
        assert_eq!(flame.node(0).weight.total, scale.whole);
        assert_eq!(
            by_function(&code, &sums).iter().fold(0, |sum: u64, row| sum.saturating_add(row.own.total)),
            scale.whole
        );
        svg::write(scale, &flame, "", out).and(text::write_blocks(scale, of, &profile, out)).unwrap();
        pprof::write(&code, &profile, ["", ""], 0, out).unwrap();
    }
    Some(code)
}
