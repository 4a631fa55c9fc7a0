//! Sentences about slices, counters, interrupts and disk requests.

use runlane_analysis::activity::disk::Link;
use runlane_analysis::activity::slices::{NameTally, bulk, states_in};
use runlane_model::activity::{Activity, Counter, Holder, Request, StoredSlice};
use runlane_model::timeline::Timeline;
use runlane_trace::base::secrets;
use runlane_trace::event::{CounterValue, Leftover, Level, SliceKind, Span};
use runlane_trace::format::listing::Fields;
use serde_json::Value;

use super::explain::{self, Account};
use super::text::printable;
use super::units::{self, counted, duration};

/// `key=value`, between spaces.
pub fn fields_text(fields: &Fields) -> String {
    let one = |(name, value): (&String, &Value)| {
        format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    fields.iter().filter(|(_, value)| !value.is_null()).map(one).collect::<Vec<_>>().join(" ")
}

pub fn arguments(slice: &StoredSlice) -> Option<Fields> {
    let mut fields = serde_json::from_str(slice.arguments()?).ok()?;
    secrets::Text::Message.mask_members(&mut fields);
    Some(fields)
}

/// Empty for what is the whole machine's.
pub fn holder(timeline: &Timeline, holder: Holder) -> String {
    let process_name =
        holder.process.and_then(|process| timeline.processes[process as usize].name.as_deref());
    match holder {
        Holder { thread: Some(thread), .. } => explain::thread(timeline, thread),
        Holder { tid: Some(tid), .. } => format!("thread {tid}"),
        Holder { pid: Some(pid), .. } => format!("{} {pid}", printable(process_name.unwrap_or("process"))),
        Holder { cpu: Some(cpu), .. } => format!("CPU {cpu}"),
        _ => String::new(),
    }
}

fn after(word: &str, text: String) -> String {
    if text.is_empty() { text } else { format!(" {word} {text}") }
}

pub fn slice_name(name: &str) -> String {
    if name.is_empty() { "(no name)".to_owned() } else { printable(name) }
}

pub fn slice(activity: &Activity, timeline: &Timeline, slice: &StoredSlice) -> Account {
    let name = slice_name(slice.name);
    let whose = after("on", holder(timeline, slice.track.holder));
    let start = units::instant(timeline.clock.since_zero(slice.span.from));
    let (headline, exact) = match slice.nanos() {
        None => (format!("{name}{whose} has no end in the trace"), format!("from {start}")),
        Some(0) => (format!("{name}{whose} is an instant"), format!("at {start}")),
        Some(nanos) => (
            format!("{name}{whose} takes {}", duration(nanos)),
            explain::exactly(timeline, nanos, slice.span),
        ),
    };
    let sentences = [
        states(activity, timeline, slice),
        bulk(activity, slice)
            .map(|inner| format!("{} of it is in {}.", duration(inner.span.nanos()), slice_name(inner.name))),
        peer(activity, timeline, slice),
        arguments(slice).map(|fields| printable(&fields_text(&fields))),
    ];
    Account { headline, exact, more: sentences.into_iter().flatten().collect::<Vec<_>>().join(" ") }
}

fn states(activity: &Activity, timeline: &Timeline, slice: &StoredSlice) -> Option<String> {
    let totals = states_in(timeline, slice).filter(|_| slice.span.nanos() > 0)?;
    let stolen = activity.interrupts.stolen(timeline, slice.track.holder.thread?, slice.span);
    let stolen = if stolen > 0 { format!(" ({} in interrupts)", duration(stolen)) } else { String::new() };
    let unknown =
        if totals.unknown > 0 { format!(" · unknown {}", duration(totals.unknown)) } else { String::new() };
    Some(format!(
        "Of that: running {}{stolen} · ready {} · {}{unknown}.",
        duration(totals.running),
        duration(totals.ready()),
        explain::waiting(&totals)
    ))
}

fn peer(activity: &Activity, timeline: &Timeline, slice: &StoredSlice) -> Option<String> {
    let (tid, time) = slice.peer().filter(|_| slice.label.kind == SliceKind::Binder)?;
    let who = holder(
        timeline,
        Holder { tid: Some(tid), thread: activity.threads.at(tid, time), ..Holder::default() },
    );
    Some(if time >= slice.span.from { format!("{who} served it.") } else { format!("It serves {who}.") })
}

/// Empty if all are as long as each other.
pub fn histogram(tally: &NameTally) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let highest = tally.histogram.into_iter().max().unwrap_or(0);
    let bar = |count: u64| if count == 0 { '·' } else { BARS[(count * 8).div_ceil(highest) as usize - 1] };
    if tally.shortest == tally.longest {
        String::new()
    } else {
        tally.histogram.into_iter().map(bar).collect()
    }
}

/// Where its holder is known already.
pub fn counter_name(activity: &Activity, counter: &Counter) -> String {
    match (counter.holder.cpu, activity.names.get(counter.name)) {
        (Some(_), CounterValue::FREQUENCY) => "frequency".to_owned(),
        (Some(_), CounterValue::IDLE_STATE) => "idle state".to_owned(),
        (_, name) => printable(name),
    }
}

pub fn counter_value(activity: &Activity, counter: &Counter, value: Level) -> String {
    match (counter.holder.cpu, activity.names.get(counter.name), value) {
        (Some(_), CounterValue::FREQUENCY, _) => format!("{} MHz", units::number(value.as_f64() / 1000.0)),
        (Some(_), CounterValue::IDLE_STATE, Level::Whole(-1)) => "awake".to_owned(),
        (.., Level::Whole(whole)) => units::signed(whole),
        (.., real) => units::number(real.as_f64()),
    }
}

pub fn counter(
    activity: &Activity,
    timeline: &Timeline,
    counter: &Counter,
    step: Option<(Span, Level)>,
) -> Account {
    let subject =
        format!("{}{}", counter_name(activity, counter), after("of", holder(timeline, counter.holder)));
    match step {
        Some((span, value)) => Account {
            headline: format!(
                "{subject} is {} for {}",
                counter_value(activity, counter, value),
                duration(span.nanos())
            ),
            exact: explain::exactly(timeline, span.nanos(), span),
            more: String::new(),
        },
        None => Account {
            headline: format!("{subject} is unknown before its first value"),
            exact: String::new(),
            more: String::new(),
        },
    }
}

/// The innermost of those at one time comes last.
pub fn interrupts(
    activity: &Activity,
    timeline: &Timeline,
    cpu: u32,
    nested: &[(Span, u16)],
) -> Option<Account> {
    let name = |&(_, place): &(Span, u16)| {
        let source = activity.interrupts.sources[usize::from(place)];
        format!("{} {}", source.kind.name(), printable(activity.names.get(source.name)))
    };
    let (outer, inner) = nested.split_first()?;
    Some(Account {
        headline: format!("CPU {cpu} is in {} for {}", name(outer), duration(outer.0.nanos())),
        exact: explain::exactly(timeline, outer.0.nanos(), outer.0),
        more: inner
            .iter()
            .map(|one| format!("Within it: {}, for {}. ", name(one), duration(one.0.nanos())))
            .collect(),
    })
}

/// `write of 4 KiB`
pub fn operation(request: &Request) -> String {
    let size = if request.bytes > 0 { format!(" of {}", units::bytes(request.bytes)) } else { String::new() };
    format!("{}{size}", request.operation.name())
}

pub fn request(activity: &Activity, timeline: &Timeline, request: &Request) -> Account {
    let length = if request.is_complete {
        format!("takes {}", duration(request.span.nanos()))
    } else {
        "has no end in the trace".to_owned()
    };
    let issuer = holder(timeline, Holder { tid: request.tid, thread: request.thread, ..Holder::default() });
    let file = request.file.map(|file| format!(" File: {}", printable(activity.names.get(file))));
    Account {
        headline: format!(
            "A {} on {} {length}",
            operation(request),
            printable(activity.names.get(request.device))
        ),
        exact: if request.is_complete {
            explain::exactly(timeline, request.span.nanos(), request.span)
        } else {
            String::new()
        },
        more: format!(
            "At byte {}{}.{}",
            units::count(request.offset),
            after("by", issuer).replacen(" by", ", issued by", 1),
            file.unwrap_or_default()
        ),
    }
}

/// What ended a wait.
pub fn link(activity: &Activity, link: Link) -> String {
    let request = &activity.disks.requests[link.request as usize];
    let place = printable(activity.names.get(request.file.unwrap_or(request.device)));
    let what = format!("{} on {place}, which took {}", operation(request), duration(request.span.nanos()));
    if link.is_by_one_interrupt {
        format!("The interrupt that woke it completed a {what}.")
    } else {
        format!("It ends just after its own {what}.")
    }
}

/// What the trace has of each kind.
pub fn counts(activity: &Activity) -> Vec<String> {
    let values: usize = activity.counters.iter().map(|counter| counter.values.len()).sum();
    let all = [
        (activity.slice_count(), "slice"),
        (activity.counters.len(), "counter"),
        (activity.interrupts.count(), "interrupt"),
        (activity.disks.requests.len(), "disk request"),
    ];
    let text = |(count, noun): (usize, &str)| match noun {
        "counter" => format!("{} with {}", counted(count as u64, noun), counted(values as u64, "value")),
        _ => counted(count as u64, noun),
    };
    all.into_iter().filter(|&(count, _)| count > 0).map(text).collect()
}

pub fn left_open(activity: &Activity) -> u64 {
    activity
        .tracks
        .iter()
        .flat_map(|track| &track.rows)
        .flat_map(|row| row.spans.labels())
        .filter(|label| !label.is_ended)
        .count() as u64
}

/// Its name in JSON, and what follows its count.
pub fn leftover(kind: Leftover) -> (&'static str, &'static str) {
    match kind {
        Leftover::UnmatchedEnd => ("unmatched_ends", "ends of slices whose beginnings were not recorded"),
        Leftover::MalformedMarker => ("malformed_markers", "malformed markers"),
        Leftover::TooDeep => ("too_deep", "slices beyond 512 open at once on a track"),
        Leftover::UnmatchedHalf => {
            ("unmatched_halves", "interrupts or disk requests of which one end was recorded")
        }
        Leftover::OutOfOrder => ("out_of_order", "events too far from their place in time"),
        Leftover::BeyondLimit => ("beyond_limits", "events beyond the limits on names and tracks"),
    }
}

pub fn leftovers(activity: &Activity) -> Option<String> {
    let parts: Vec<String> = activity
        .leftovers
        .iter()
        .map(|(&kind, &count)| format!("{}: {}", leftover(kind).1, units::count(count)))
        .collect();
    (!parts.is_empty()).then(|| format!("Left out of the tracks are {}.", parts.join("; ")))
}

/// What to record, for a trace that has none of a kind.
pub fn missing(kinds: runlane_trace::event::Kinds, is_windows: bool) -> &'static str {
    use runlane_trace::event::Kinds;
    match (kinds, is_windows) {
        (Kinds::SLICES, true) => {
            "The trace has no slices. They come from the start and stop events of ETW providers."
        }
        (Kinds::SLICES, false) => {
            "The trace has no slices. Write `B|pid|name` and `E` to trace_marker, or record Perfetto's track events."
        }
        (Kinds::COUNTERS, true) => {
            "The trace has no counters. CPU speeds and idle states need `wpr -start Power`."
        }
        (Kinds::COUNTERS, false) => {
            "The trace has no counters. Record power:cpu_frequency and power:cpu_idle, or write `C|pid|name|value` to trace_marker."
        }
        (Kinds::INTERRUPTS, true) => {
            "The trace has no interrupts. Record them with xperf's INTERRUPT and DPC flags, or `wpr -start GeneralProfile`."
        }
        (Kinds::INTERRUPTS, false) => {
            "The trace has no interrupts. Record the irq and irq_vectors events, with the CPU of each."
        }
        (_, true) => {
            "The trace has no disk requests. Record them with xperf's DISK_IO and FILENAME flags, or `wpr -start DiskIO`."
        }
        (_, false) => {
            "The trace has no disk requests. Record block:block_rq_issue and block:block_rq_complete."
        }
    }
}
