//! Puts a recording's *coverage* into words: which CPUs, threads and times it leaves out, and what to record to see
//! them.
//!
//! A *gap* is a span in which a CPU's events are missing. A *filtered* recording has the switches of only some threads,
//! the *watched* ones. A *cut* is a time range that was exported as a trace of its own.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Gap, GapCause, RecordedSwitches, Span, ThreadFilter, ThreadIndex, Time};
use serde_json::{Value, json};

use super::explain::{self, listed};
use super::units::{self, counted, duration};

/// Recorders start and stop their CPUs one by one, so a trace's two ends cover only some CPUs. Those ends get a warning
/// only if together they last longer than the trace's length divided by this.
const RAGGED_ENDS_DIVISOR: u64 = 20;

/// Something that the recording leaves out.
struct Omission {
    sentence: String,
    /// The omission could change what a user concludes, so it gets a warning.
    is_serious: bool,
}

impl Omission {
    fn serious(sentence: String) -> Omission {
        Omission { sentence, is_serious: true }
    }
}

/// `CPU 3`, or `CPUs 0, 1 and 3`.
fn cpu_list(cpus: &[u32]) -> String {
    const MAX_LISTED: usize = 8;
    let numbers = listed(cpus.iter().map(u32::to_string), MAX_LISTED, ", ", " and ");
    format!("{} {numbers}", if cpus.len() == 1 { "CPU" } else { "CPUs" })
}

fn omitted_cpus(timeline: &Timeline) -> Option<Omission> {
    let omitted: Vec<u32> = timeline.coverage.omitted_cpus().collect();
    let recorded: Vec<u32> =
        (0..timeline.cpu_count()).filter(|cpu| omitted.binary_search(cpu).is_err()).collect();
    let verb = if omitted.len() == 1 { "is" } else { "are" };
    if omitted.is_empty() {
        return None;
    }
    Some(Omission::serious(format!(
        "Only {}: {} {verb} not covered, so a thread that could have been there is unknown. Record all CPUs, with `perf record -a` and no -C, or a full tracing_cpumask.",
        cpu_list(&recorded),
        cpu_list(&omitted)
    )))
}

/// Counts the threads whose switches a filtered recording includes.
fn watched_threads(timeline: &Timeline) -> usize {
    timeline
        .thread_indices()
        .filter(|&thread| timeline.thread(thread).recorded_switches != RecordedSwitches::Neither)
        .count()
}

fn sampled_states(timeline: &Timeline) -> Option<Omission> {
    if !timeline.has_sampled_states {
        return None;
    }
    Some(Omission::serious(format!(
        "The states of {} were sampled from /proc: totals are the kernel's, but times are good only to some milliseconds, and short processes are missing. Allow perf_event_open for exact switches and CPU samples.",
        counted(watched_threads(timeline) as u64, "thread")
    )))
}

fn filtered_threads(timeline: &Timeline) -> Option<Omission> {
    // The note on sampled states counts the threads.
    if timeline.has_sampled_states {
        return None;
    }
    let ThreadFilter { recorded_switches, .. } = timeline.coverage.filter.as_ref()?;
    let watched = watched_threads(timeline);
    let threads = match timeline
        .thread_indices()
        .find(|&thread| timeline.thread(thread).recorded_switches != RecordedSwitches::Neither)
    {
        Some(only) if watched == 1 => explain::thread(timeline, only),
        _ => counted(watched as u64, "thread"),
    };
    let recorded = match recorded_switches {
        _ if watched == 0 => {
            "Only some switches, and not all of any thread's, so every state is unknown".to_owned()
        }
        RecordedSwitches::Leaving => format!(
            "Only the switches that take {threads} off a CPU, so most runs and all other threads are unknown"
        ),
        RecordedSwitches::Entering => format!(
            "Only the switches that put {threads} on a CPU, so most runs and all other threads are unknown"
        ),
        _ => format!("Only the switches of {threads}, so all other threads are unknown"),
    };
    Some(Omission::serious(format!("{recorded}. Record the whole machine, with no filter, to see the rest.")))
}

/// The spans of the gaps whose cause `is_wanted` accepts, clipped to the trace, in order of their starts.
fn gap_spans(timeline: &Timeline, is_wanted: fn(GapCause) -> bool) -> impl Iterator<Item = Span> {
    let gaps = timeline
        .coverage
        .gaps
        .iter()
        .filter(move |gap| is_wanted(gap.cause) && gap.span.touches(timeline.span));
    gaps.map(|gap| gap.span.clipped_to(timeline.span))
}

/// The total time that `spans` cover, counting overlaps once. They must be sorted by start.
fn union_nanos(spans: impl Iterator<Item = Span>) -> u64 {
    let mut nanos = 0;
    let mut end = Time::MIN;
    for span in spans {
        // Count only the part after `end`, the latest end so far. Subtracting times saturates at 0.
        nanos += span.to - span.from.max(end);
        end = end.max(span.to);
    }
    nanos
}

/// The times at the start and the end of the trace when only some CPUs were being recorded.
fn ragged_ends(timeline: &Timeline) -> Option<Omission> {
    let whole = timeline.span;
    let from = gap_spans(timeline, |cause| cause == GapCause::LateStart)
        .map(|gap| gap.to)
        .max()
        .unwrap_or(whole.from);
    let to = gap_spans(timeline, |cause| cause == GapCause::EarlyEnd)
        .map(|gap| gap.from)
        .min()
        .unwrap_or(whole.to);
    if from == whole.from && to == whole.to {
        return None;
    }
    let first_recorded = timeline.first_recorded();
    let is_serious = (from - first_recorded) + (whole.to - to) > whole.nanos() / RAGGED_ENDS_DIVISOR;
    let [start, end] = [from, to].map(|time| units::instant(timeline.clock.since_zero(time)));
    let sentence = if to <= from {
        "At no time are all CPUs covered. Record with larger buffers.".to_owned()
    } else if timeline.coverage.omitted_cpus().next().is_some() {
        format!("The recorded CPUs are all covered only from {start} to {end}.")
    } else if is_serious {
        format!(
            "All CPUs are covered only from {start} to {end}. Where a ring buffer wrapped or filled, record with a larger one."
        )
    } else {
        format!("All CPUs are covered from {start} to {end}; the recorder starts and stops them one by one.")
    };
    Some(Omission { sentence, is_serious })
}

fn missing_events(timeline: &Timeline) -> Option<Omission> {
    let is_hole = |cause: GapCause| matches!(cause, GapCause::Lost(_) | GapCause::MissingSwitches);
    let nanos = union_nanos(gap_spans(timeline, is_hole));
    if nanos == 0 {
        return None;
    }
    Some(Omission::serious(format!(
        "Events are missing for {} of the trace's {}, so states during that time are unknown. Record with larger buffers.",
        duration(nanos),
        duration(timeline.span.nanos())
    )))
}

fn partial_wake_ups(timeline: &Timeline) -> Option<Omission> {
    let affected = timeline.thread_indices().filter(|&thread| {
        timeline.thread(thread).recorded_switches != RecordedSwitches::Neither
            && timeline.has_wake_ups
            && !timeline.shows_wake_ups_of(thread)
    });
    let count = affected.count() as u64;
    if count == 0 {
        return None;
    }
    let threads = counted(count, "thread");
    Some(Omission::serious(format!(
        "Wake-ups of {threads} are missing, and so is their wake latency. Record all wake-ups to see it."
    )))
}

fn container(timeline: &Timeline) -> Option<Omission> {
    let sentence = "Only a container's threads: a CPU that ran anything else is not known to be idle. Record on the host to see the rest.";
    if timeline.coverage.idle_is_ambiguous { Some(Omission::serious(sentence.to_owned())) } else { None }
}

fn suspended_nanos(timeline: &Timeline) -> u64 {
    timeline.span.nanos() - timeline.coverage.awake_nanos(timeline.span)
}

fn suspensions(timeline: &Timeline) -> Option<Omission> {
    let nanos = suspended_nanos(timeline);
    if nanos == 0 {
        return None;
    }
    Some(Omission::serious(format!(
        "The machine was suspended for {}, which counts as neither running time nor delay.",
        duration(nanos)
    )))
}

/// Everything that the recording leaves out, most important first. To add a kind, add its function to the list.
fn omissions(timeline: &Timeline) -> Vec<Omission> {
    if timeline.coverage.lacks_switches {
        return Vec::new();
    }
    let checks = [
        sampled_states,
        omitted_cpus,
        filtered_threads,
        container,
        missing_events,
        ragged_ends,
        partial_wake_ups,
        suspensions,
    ];
    checks.into_iter().filter_map(|check| check(timeline)).collect()
}

/// What the recording covers, for the `covers` line of `info`.
pub fn summary(timeline: &Timeline) -> String {
    if timeline.coverage.lacks_switches {
        return "No thread's switches.".to_owned();
    }
    let sentences: Vec<String> = omissions(timeline).into_iter().map(|omission| omission.sentence).collect();
    let events = if timeline.has_wake_ups { "switches and wake-ups" } else { "switches" };
    let cpus = timeline.cpu_count();
    if !warnings(timeline).is_empty() {
        sentences.join(" ")
    } else if !sentences.is_empty() {
        format!("Every thread's {events}. {}", sentences.join(" "))
    } else if cpus <= 1 {
        format!("Every thread's {events}, throughout.")
    } else {
        format!("Every thread's {events}, on all {cpus} CPUs, throughout.")
    }
}

/// The omissions that a user should hear of without asking.
pub fn warnings(timeline: &Timeline) -> Vec<String> {
    omissions(timeline)
        .into_iter()
        .filter(|omission| omission.is_serious)
        .map(|omission| omission.sentence)
        .collect()
}

pub fn json(timeline: &Timeline) -> Value {
    let coverage = &timeline.coverage;
    let is_filtered = coverage.filter.is_some();
    let watched = if is_filtered { Some(watched_threads(timeline)) } else { None };
    json!({
        "summary": summary(timeline),
        "is_complete": !coverage.lacks_switches && warnings(timeline).is_empty(),
        "has_sampled_states": timeline.has_sampled_states,
        "uncovered_cpus": coverage.omitted_cpus().collect::<Vec<u32>>(),
        "watched_threads": watched,
        "gap_ns": union_nanos(gap_spans(timeline, |cause| cause != GapCause::Omitted)),
        "suspended_ns": suspended_nanos(timeline),
    })
}

fn gap_in_words(gap: &Gap) -> String {
    let cpus = gap.cpu.map_or("every CPU".to_owned(), |cpu| format!("CPU {cpu}"));
    match gap.cause {
        GapCause::Lost(_) => format!("Events were lost meanwhile, on {cpus}."),
        GapCause::Omitted => format!("It may have been on {cpus}, which was not recorded."),
        GapCause::LateStart => format!("The recording of {cpus} had not begun, or was overwritten."),
        GapCause::EarlyEnd => format!("The recording of {cpus} had ended."),
        GapCause::MissingSwitches => format!("Switches are missing meanwhile, on {cpus}."),
    }
}

/// Explains why `thread`'s state during `span` is unknown. The most specific reason wins.
pub fn why_unknown(timeline: &Timeline, thread: ThreadIndex, span: Span) -> String {
    let coverage = &timeline.coverage;
    let gap = coverage.gaps.iter().find(|gap| gap.span.from <= span.to && gap.span.to > span.from);
    let reason = match (timeline.thread(thread).recorded_switches, gap) {
        _ if coverage.lacks_switches => "The trace has no context switches.",
        (RecordedSwitches::Neither, _) => "The recording was filtered, and has only some of its switches.",
        _ if coverage.awake_nanos(span) == 0 => "The machine was suspended.",
        (_, Some(gap)) if gap.cause == GapCause::Omitted => return gap_in_words(gap),
        _ if span.from == timeline.lane(thread).life().from && !timeline.is_cut => {
            "This is before its first switch or wake-up."
        }
        (_, Some(gap)) => return gap_in_words(gap),
        (RecordedSwitches::Leaving, _) => "The recording shows when it leaves a CPU, but not when it enters.",
        (RecordedSwitches::Entering, _) => {
            "The recording shows when it enters a CPU, but not when it leaves."
        }
        _ => "One of its switches or wake-ups is missing from the trace.",
    };
    reason.to_owned()
}
