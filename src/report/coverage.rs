//! What a recording covers, in words, and what to record to see the rest.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Gap, GapCause, Span, ThreadFilter, ThreadIndex, Time, Watch};
use serde_json::{Value, json};

use super::explain::{self, listed};
use super::units::{self, counted, duration};

/// Recorders start and stop their CPUs one by one, which is not worth a warning below this share of the trace.
const RAGGED_ENDS_DIVISOR: u64 = 20;

/// Something that the recording leaves out.
struct Limit {
    sentence: String,
    /// It is enough to change what a user would conclude.
    matters: bool,
}

fn matters(sentence: String) -> Option<Limit> {
    Some(Limit { sentence, matters: true })
}

fn cpu_list(cpus: &[u32]) -> String {
    let numbers = listed(cpus.iter().map(u32::to_string), 8, ", ", " and ");
    format!("{} {numbers}", if cpus.len() == 1 { "CPU" } else { "CPUs" })
}

fn omitted_cpus(timeline: &Timeline) -> Option<Limit> {
    let omitted: Vec<u32> = timeline.coverage.omitted_cpus().collect();
    let recorded: Vec<u32> =
        (0..timeline.cpu_count()).filter(|cpu| omitted.binary_search(cpu).is_err()).collect();
    let verb = if omitted.len() == 1 { "is" } else { "are" };
    if omitted.is_empty() {
        return None;
    }
    matters(format!(
        "Only {}: {} {verb} not covered, so a thread that could have been there is unknown. Record all CPUs, with `perf record -a` and no -C, or a full tracing_cpumask.",
        cpu_list(&recorded),
        cpu_list(&omitted)
    ))
}

fn watched_threads(timeline: &Timeline) -> usize {
    timeline.thread_indices().filter(|&thread| timeline.thread(thread).watch != Watch::Neither).count()
}

fn filtered_threads(timeline: &Timeline) -> Option<Limit> {
    let ThreadFilter { watch, .. } = timeline.coverage.filter.as_ref()?;
    let watched = watched_threads(timeline);
    let threads =
        match timeline.thread_indices().find(|&thread| timeline.thread(thread).watch != Watch::Neither) {
            Some(only) if watched == 1 => explain::thread(timeline, only),
            _ => counted(watched as u64, "thread"),
        };
    let recorded = match watch {
        _ if watched == 0 => {
            "Only some switches, and not all of any thread's, so every state is unknown".to_owned()
        }
        Watch::Leaving => format!(
            "Only the switches that take {threads} off a CPU, so most runs and all other threads are unknown"
        ),
        Watch::Entering => format!(
            "Only the switches that put {threads} on a CPU, so most runs and all other threads are unknown"
        ),
        _ => format!("Only the switches of {threads}, so all other threads are unknown"),
    };
    matters(format!("{recorded}. Record the whole machine, with no filter, to see the rest."))
}

fn gaps_of(timeline: &Timeline, is_wanted: fn(GapCause) -> bool) -> impl Iterator<Item = Span> {
    let gaps = timeline
        .coverage
        .gaps
        .iter()
        .filter(move |gap| is_wanted(gap.cause) && gap.span.touches(timeline.span));
    gaps.map(|gap| gap.span.clipped_to(timeline.span))
}

/// How much time spans that are in order of their starts cover together.
fn union_nanos(spans: impl Iterator<Item = Span>) -> u64 {
    let mut nanos = 0;
    let mut end = Time::MIN;
    for span in spans {
        nanos += span.to - span.from.max(end);
        end = end.max(span.to);
    }
    nanos
}

fn ragged_ends(timeline: &Timeline) -> Option<Limit> {
    let whole = timeline.span;
    let from =
        gaps_of(timeline, |cause| cause == GapCause::LateStart).map(|gap| gap.to).max().unwrap_or(whole.from);
    let to =
        gaps_of(timeline, |cause| cause == GapCause::EarlyEnd).map(|gap| gap.from).min().unwrap_or(whole.to);
    let begun = timeline.first_recorded();
    let matters = (from - begun) + (whole.to - to) > whole.nanos() / RAGGED_ENDS_DIVISOR;
    let [start, end] = [from, to].map(|time| units::instant(timeline.clock.since_zero(time)));
    let sentence = match timeline.coverage.omitted_cpus().next() {
        _ if (from, to) == (whole.from, whole.to) => return None,
        _ if to <= from => "At no time are all CPUs covered. Record with larger buffers.".to_owned(),
        Some(_) => format!("The others are covered only from {start} to {end}."),
        None if matters => format!(
            "All CPUs are covered only from {start} to {end}. Where a ring buffer wrapped or filled, record with a larger one."
        ),
        None => format!(
            "All CPUs are covered from {start} to {end}; the recorder starts and stops them one by one."
        ),
    };
    Some(Limit { sentence, matters })
}

fn holes(timeline: &Timeline) -> Option<Limit> {
    let is_hole = |cause: GapCause| matches!(cause, GapCause::Lost(_) | GapCause::MissingSwitches);
    let nanos = Some(union_nanos(gaps_of(timeline, is_hole))).filter(|&nanos| nanos > 0)?;
    matters(format!(
        "Events are missing for {} of its {}, and what they overlap is unknown. Record with larger buffers.",
        duration(nanos),
        duration(timeline.span.nanos())
    ))
}

fn partial_wake_ups(timeline: &Timeline) -> Option<Limit> {
    let lacking = timeline.thread_indices().filter(|&thread| {
        timeline.thread(thread).watch != Watch::Neither
            && timeline.has_wake_ups
            && !timeline.shows_wake_ups_of(thread)
    });
    let threads = counted(Some(lacking.count() as u64).filter(|&count| count > 0)?, "thread");
    matters(format!(
        "Wake-ups of {threads} are missing, and so is their wake latency. Record all wake-ups to see it."
    ))
}

fn container(timeline: &Timeline) -> Option<Limit> {
    let sentence = "Only a container's threads: a CPU that ran anything else is not known to be idle. Record on the host to see the rest.";
    timeline.coverage.idle_is_ambiguous.then(|| matters(sentence.to_owned())).flatten()
}

fn suspended_nanos(timeline: &Timeline) -> u64 {
    timeline.span.nanos() - timeline.coverage.awake_nanos(timeline.span)
}

fn suspensions(timeline: &Timeline) -> Option<Limit> {
    let nanos = Some(suspended_nanos(timeline)).filter(|&nanos| nanos > 0)?;
    matters(format!(
        "The machine was suspended for {}, which is no thread's running time or delay.",
        duration(nanos)
    ))
}

/// The greatest first. A new kind is a function in this list.
fn limits(timeline: &Timeline) -> Vec<Limit> {
    let kinds =
        [omitted_cpus, filtered_threads, container, holes, ragged_ends, partial_wake_ups, suspensions];
    kinds
        .into_iter()
        .filter_map(|kind| kind(timeline))
        .filter(|_| !timeline.coverage.lacks_switches)
        .collect()
}

pub fn summary(timeline: &Timeline) -> String {
    let sentences: Vec<String> = limits(timeline).into_iter().map(|limit| limit.sentence).collect();
    let events = if timeline.has_wake_ups { "switches and wake-ups" } else { "switches" };
    match timeline.cpu_count() {
        _ if timeline.coverage.lacks_switches => "No thread's switches.".to_owned(),
        _ if !warnings(timeline).is_empty() => sentences.join(" "),
        _ if !sentences.is_empty() => format!("Every thread's {events}. {}", sentences.join(" ")),
        0 | 1 => format!("Every thread's {events}, throughout."),
        cpus => format!("Every thread's {events}, on all {cpus} CPUs, throughout."),
    }
}

/// The limits that a user should hear of without asking.
pub fn warnings(timeline: &Timeline) -> Vec<String> {
    limits(timeline).into_iter().filter(|limit| limit.matters).map(|limit| limit.sentence).collect()
}

pub fn json(timeline: &Timeline) -> Value {
    let coverage = &timeline.coverage;
    json!({
        "summary": summary(timeline),
        "is_complete": !coverage.lacks_switches && warnings(timeline).is_empty(),
        "uncovered_cpus": coverage.omitted_cpus().collect::<Vec<u32>>(),
        "watched_threads": coverage.filter.as_ref().map(|_| watched_threads(timeline)),
        "gap_ns": union_nanos(gaps_of(timeline, |cause| cause != GapCause::Omitted)),
        "suspended_ns": suspended_nanos(timeline),
    })
}

fn gap_in_words(gap: &Gap) -> String {
    let place = gap.cpu.map_or("every CPU".to_owned(), |cpu| format!("CPU {cpu}"));
    match gap.cause {
        GapCause::Lost(_) => format!("Events were lost meanwhile, on {place}."),
        GapCause::Omitted => format!("It may have been on {place}, which was not recorded."),
        GapCause::LateStart => format!("The recording of {place} had not begun, or was overwritten."),
        GapCause::EarlyEnd => format!("The recording of {place} had ended."),
        GapCause::MissingSwitches => format!("Switches are missing meanwhile, on {place}."),
    }
}

/// Why an interval of a thread's life is unknown.
pub fn why_unknown(timeline: &Timeline, thread: ThreadIndex, span: Span) -> String {
    let coverage = &timeline.coverage;
    let gap = coverage.gaps.iter().find(|gap| gap.span.from <= span.to && gap.span.to > span.from);
    let reason = match (timeline.thread(thread).watch, gap) {
        _ if coverage.lacks_switches => "The trace has no context switches.",
        (Watch::Neither, _) => "The recording was filtered, and has only some of its switches.",
        _ if coverage.awake_nanos(span) == 0 => "The machine was suspended.",
        (_, Some(gap)) if gap.cause == GapCause::Omitted => return gap_in_words(gap),
        _ if span.from == timeline.lane(thread).life().from && !timeline.is_cut => {
            "This is before its first switch or wake-up."
        }
        (_, Some(gap)) => return gap_in_words(gap),
        (Watch::Leaving, _) => "The recording shows when it leaves a CPU, but not when it enters.",
        (Watch::Entering, _) => "The recording shows when it enters a CPU, but not when it leaves.",
        _ => "One of its switches or wake-ups is missing from the trace.",
    };
    reason.to_owned()
}
