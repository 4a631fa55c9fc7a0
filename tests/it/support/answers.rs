//! What every subcommand answers about a range, for comparing a cut with its source.

use runlane::report::code::frames_json;
use runlane::report::rows::{
    ChainRow, CounterRow, CpuRow, DelayRow, DiskRow, ExitRow, InterruptRow, MarkRow, SliceRow, StolenTimeRow,
    ThreadRow,
};
use runlane::report::table::{Row, Table};
use runlane::{Time, Trace};
use runlane_analysis::LoadedTrace;
use runlane_analysis::activity::{Scope, counters, disk, interrupts, slices};
use runlane_analysis::code::{Code, Depth, ProfileQuery, Weighing, Who};
use runlane_analysis::filter::Filter;
use runlane_analysis::graph::chain;
use runlane_analysis::{delays, ranking};
use runlane_model::load::activity::load_activity;
use runlane_model::timeline::{IntervalKind, Timeline};
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span, ThreadIndex};
use runlane_trace::stacks::StackId;
use serde_json::{Value, json};

/// What programs and people get.
fn shown(rows: impl IntoIterator<Item = impl Row> + Clone) -> Value {
    let table = Table::of(rows);
    json!([table.to_json(), table.cells().collect::<Vec<_>>()])
}

/// Each with the question that it answers.
pub fn answers(trace: &Trace, timeline: &Timeline, span: Span) -> Vec<(String, Value)> {
    let filter = Filter::default();
    let monitor = Monitor::default();
    let mut answers = Vec::new();
    let code = runlane::naming::load_code(trace, timeline, &Symbolizer::default(), &monitor).ok();
    for (of, code) in Weighing::ALL.into_iter().filter_map(|of| Some((of, code.as_ref()?))) {
        let query = ProfileQuery { of, who: Who::Matching(filter.clone()), span, depth: Depth::Whole };
        let profile = code
            .weigh(timeline, &query, &monitor)
            .into_iter()
            .filter(|weighed| weighed.stack != StackId::EMPTY && weighed.weight.total > 0);
        let mut rows: Vec<String> = profile
            .map(|weighed| format!("{:?} {}", weighed.weight, frames_json(code, weighed.stack)))
            .collect();
        rows.sort();
        answers.extend(rows.into_iter().map(|row| (format!("stacks --of {}", of.name()), json!(row))));
    }
    for row in ranking::by_thread(timeline, span, &filter, ranking::Measure::Running, &monitor).iter() {
        answers.push(("threads".to_owned(), shown([ThreadRow::new(timeline, row, span)])));
    }
    for cpu in 0..timeline.cpu_count() {
        answers.push(("threads --by cpu".to_owned(), shown([CpuRow::new(timeline, cpu, span)])));
    }
    for exit in timeline.exits_in(span) {
        answers.push(("exits".to_owned(), shown([ExitRow::new(timeline, exit)])));
    }
    for (question, kind) in [("delays", IntervalKind::Ready), ("delays --waits", IntervalKind::Waiting)] {
        for delay in delays::longest(
            timeline,
            &delays::DelaySearch { kind, span, filter: &filter, count: 40 },
            &monitor,
        ) {
            answers.push((question.to_owned(), shown([DelayRow::new(timeline, code.as_ref(), &delay)])));
        }
    }
    for thread in timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, span)).take(60) {
        answers.extend(why(timeline, code.as_ref(), thread, span));
    }
    answers.extend(tracks(trace, timeline, span));
    let mut marks = Vec::new();
    let mut stream = trace.stream();
    stream.use_marks(|mark| marks.push(mark.clone()));
    stream.process().ok();
    marks.sort();
    for mark in marks.iter().filter(|mark| Span::new(mark.time, mark.end.unwrap_or(mark.time)).touches(span))
    {
        answers.push(("mark list".to_owned(), shown([MarkRow::new(timeline.clock, mark)])));
    }
    answers
}

fn tracks(trace: &Trace, timeline: &Timeline, span: Span) -> Vec<(String, Value)> {
    let scope = Scope::of(span);
    let monitor = Monitor::default();
    let mut answers = Vec::new();
    let Ok(activity) = &load_activity(trace, timeline, Kinds::ACTIVITY, &monitor) else { return answers };
    let mut add = |question: &str, answer: Value| answers.push((question.to_owned(), answer));
    for id in slices::by_time(activity, timeline, &scope, &activity.names.having(""), &monitor) {
        let mut row = Table::of([SliceRow::new(activity, timeline, id)]).to_json()[0].take();
        // A cut does not know what a thread did outside it.
        if activity.slice(id).span.clipped_to(span) != activity.slice(id).span {
            ["running_ns", "ready_ns", "waiting_ns", "unknown_ns"]
                .iter()
                .for_each(|key| row[key] = Value::Null);
        }
        add("slices", row);
    }
    for tally in &counters::tallies(activity, timeline, &scope, &monitor) {
        add("counters", Table::of([CounterRow { activity, timeline, tally }]).to_json());
    }
    for tally in &interrupts::tallies(activity, span, true, &monitor) {
        add("interrupts --by source", Table::of([InterruptRow::<true> { activity, tally }]).to_json());
    }
    for theft in interrupts::thefts(activity, timeline, &scope) {
        add("interrupts --by thread", Table::of([StolenTimeRow::new(timeline, theft)]).to_json());
    }
    for place in disk::by_time(activity, timeline, &scope) {
        add("disk", Table::of([DiskRow::new(activity, timeline, place)]).to_json());
    }
    answers
}

fn why(timeline: &Timeline, code: Option<&Code>, thread: ThreadIndex, span: Span) -> Vec<(String, Value)> {
    let tell = |question: String, woken: Option<chain::Woken>| {
        let chain =
            woken.map(|woken| chain::follow(&LoadedTrace::new(timeline, &Default::default(), code), woken));
        let answer = chain.map(|chain| {
            json!([
                shown(ChainRow::all(timeline, code, &chain)),
                chain.end.name(),
                chain.wait().nanos(),
                chain.first.ready.nanos()
            ])
        });
        (format!("why --tid {} {question}", timeline.thread(thread).tid), json!(answer))
    };
    let at =
        |time: Time| tell(format!("--at @{}ns", time.nanos()), chain::latest_wake(timeline, thread, time));
    let longest = tell(String::new(), chain::after_longest_wait(timeline, thread, span));
    [span.from, span.from + span.nanos() / 16, span.middle(), span.to]
        .into_iter()
        .map(at)
        .chain([longest])
        .collect()
}

/// The first answer of the source that its cut does not give, beside what the cut gives.
pub fn first_difference(source: &[(String, Value)], cut: &[(String, Value)]) -> Option<String> {
    let at = (0..source.len().max(cut.len())).find(|&at| source.get(at) != cut.get(at))?;
    let show = |answer: Option<&(String, Value)>| {
        answer.map(|(question, answer)| format!("{question}: {answer}")).unwrap_or_default()
    };
    Some(format!("\n{}\n{}", show(source.get(at)), show(cut.get(at))))
}
