//! Sentences about a trace's *activity*: its slices, counters, interrupts and disk requests.
//!
//! A *slice* is a named piece of a program's or the kernel's work. A `Holder` is the thread, process or CPU that owns a
//! track, and a `Level` is a counter's value.

use runlane_analysis::activity::disk::WaitedRequest;
use runlane_analysis::activity::slices::{NameTally, bulk, states_in};
use runlane_model::activity::{Activity, Counter, FlowLink, Frame, Holder, Request, StoredSlice};
use runlane_model::timeline::Timeline;
use runlane_trace::base::secrets;
use runlane_trace::event::{CounterValue, Kinds, Leftover, Level, SliceKind, Span};
use runlane_trace::format::listing::Fields;
use serde_json::Value;

use super::explain::{self, Description};
use super::text::printable;
use super::units::{self, counted, duration};

/// Formats fields as `key=value`, separated by spaces. Null fields are left out.
pub fn fields_text(fields: &Fields) -> String {
    let mut pairs = Vec::new();
    for (name, value) in fields {
        match value {
            Value::Null => {}
            Value::String(text) => pairs.push(format!("{name}={text}")),
            other => pairs.push(format!("{name}={other}")),
        }
    }
    pairs.join(" ")
}

/// A slice's arguments, with secrets masked.
pub fn arguments(slice: &StoredSlice) -> Option<Fields> {
    let mut fields = serde_json::from_str(slice.arguments()?).ok()?;
    secrets::TextKind::Message.mask_members(&mut fields);
    Some(fields)
}

/// Names the thread, process or CPU that owns a track. Empty if the track belongs to the whole machine.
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

/// ` {word} {text}`, or nothing if `text` is empty.
fn with_preposition(word: &str, text: String) -> String {
    if text.is_empty() { text } else { format!(" {word} {text}") }
}

pub fn slice_name(name: &str) -> String {
    if name.is_empty() { "(no name)".to_owned() } else { printable(name) }
}

/// The frame timeline names a frame only by a number.
pub fn frame_name(name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_digit()) { format!("frame {name}") } else { slice_name(name) }
}

/// A sentence about a missed frame.
pub fn lateness(frame: &Frame) -> String {
    format!(
        "The frame took {}, and missed its deadline of {}.",
        duration(frame.span.nanos()),
        duration(frame.deadline_nanos)
    )
}

/// The first flow that arrives at a slice, or at one within it.
pub fn arriving_flow(activity: &Activity, slice: &StoredSlice) -> Option<FlowLink> {
    let before_the_next = Span::new(slice.span.from, slice.span.to.shifted(-1));
    activity.flows_to(slice.track.holder.thread?, before_the_next).first().copied()
}

/// Describes one slice: its length, its thread's states meanwhile, and where most of its time went.
pub fn slice(activity: &Activity, timeline: &Timeline, slice: &StoredSlice) -> Description {
    let missed = activity.frames.missed_by(slice.id);
    let name =
        if slice.label.kind == SliceKind::Frame { frame_name(slice.name) } else { slice_name(slice.name) };
    let owner = with_preposition("on", holder(timeline, slice.track.holder));
    let start = units::instant(timeline.clock.since_zero(slice.span.from));
    let (headline, exact) = match slice.nanos() {
        None => (format!("{name}{owner} has no end in the trace"), format!("from {start}")),
        Some(0) => (format!("{name}{owner} is an instant"), format!("at {start}")),
        Some(nanos) => (
            format!("{name}{owner} takes {}", duration(nanos)),
            explain::exact_span(timeline, nanos, slice.span),
        ),
    };
    // `bulk` finds the deepest nested slice that takes more than half of this slice's time.
    let sentences = [
        missed.map(lateness),
        state_breakdown(activity, timeline, slice),
        bulk(activity, slice)
            .map(|inner| format!("{} of it is in {}.", duration(inner.span.nanos()), slice_name(inner.name))),
        binder_peer(activity, timeline, slice),
        arriving_flow(activity, slice)
            .map(|flow| format!("A flow leads here from {}.", explain::thread(timeline, flow.from))),
        arguments(slice).map(|fields| printable(&fields_text(&fields))),
    ];
    Description { headline, exact, more: sentences.into_iter().flatten().collect::<Vec<_>>().join(" ") }
}

/// How the slice's time divides into its thread's states. `None` for an instant, or a slice on no thread.
fn state_breakdown(activity: &Activity, timeline: &Timeline, slice: &StoredSlice) -> Option<String> {
    if slice.span.nanos() == 0 {
        return None;
    }
    let totals = states_in(timeline, slice)?;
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

/// Names the thread on the other side of a Binder transaction.
fn binder_peer(activity: &Activity, timeline: &Timeline, slice: &StoredSlice) -> Option<String> {
    if slice.label.kind != SliceKind::Binder {
        return None;
    }
    let (tid, time) = slice.peer()?;
    let who = holder(
        timeline,
        Holder { tid: Some(tid), thread: activity.threads.at(tid, time), ..Holder::default() },
    );
    Some(if time >= slice.span.from { format!("{who} served it.") } else { format!("It serves {who}.") })
}

/// Draws the lengths of the slices of one name as bars. Empty if all have the same length.
pub fn histogram(tally: &NameTally) -> String {
    if tally.shortest == tally.longest {
        return String::new();
    }
    let highest = tally.histogram.into_iter().max().unwrap_or(0);
    tally.histogram.into_iter().map(|count| units::bar(count, highest).unwrap_or('·')).collect()
}

/// A counter's name without its owner, for places that already show the owner.
pub fn counter_name(activity: &Activity, counter: &Counter) -> String {
    printable(runlane_model::tracks::counters::short_name(activity, counter))
}

/// Formats a value. A CPU's frequency is recorded in kHz, and its idle state is -1 while it is not idle.
pub fn counter_value(activity: &Activity, counter: &Counter, value: Level) -> String {
    match (counter.holder.cpu, activity.names.get(counter.name), value) {
        (Some(_), CounterValue::FREQUENCY, _) => format!("{} MHz", units::number(value.as_f64() / 1000.0)),
        (Some(_), CounterValue::IDLE_STATE, Level::Whole(-1)) => "awake".to_owned(),
        (.., Level::Whole(whole)) => units::signed(whole),
        (.., real) => units::number(real.as_f64()),
    }
}

/// Describes a counter at one time. `step` is the value then and the span over which it holds, or `None` before the
/// first value.
pub fn counter(
    activity: &Activity,
    timeline: &Timeline,
    counter: &Counter,
    step: Option<(Span, Level)>,
) -> Description {
    let subject = format!(
        "{}{}",
        counter_name(activity, counter),
        with_preposition("of", holder(timeline, counter.holder))
    );
    match step {
        Some((span, value)) => Description {
            headline: format!(
                "{subject} is {} for {}",
                counter_value(activity, counter, value),
                duration(span.nanos())
            ),
            exact: explain::exact_span(timeline, span.nanos(), span),
            more: String::new(),
        },
        None => Description {
            headline: format!("{subject} is unknown before its first value"),
            exact: String::new(),
            more: String::new(),
        },
    }
}

/// Describes the interrupts that `cpu` is in at one time. `nested` has each one's span and source index, outermost
/// first.
pub fn interrupts(
    activity: &Activity,
    timeline: &Timeline,
    cpu: u32,
    nested: &[(Span, u16)],
) -> Option<Description> {
    let source_name = |index: u16| {
        let source = activity.interrupts.sources[usize::from(index)];
        format!("{} {}", source.kind.name(), printable(activity.names.get(source.name)))
    };
    let (&(outer_span, outer_source), inner) = nested.split_first()?;
    Some(Description {
        headline: format!(
            "CPU {cpu} is in {} for {}",
            source_name(outer_source),
            duration(outer_span.nanos())
        ),
        exact: explain::exact_span(timeline, outer_span.nanos(), outer_span),
        more: inner
            .iter()
            .map(|&(span, source)| {
                format!("Within it: {}, for {}. ", source_name(source), duration(span.nanos()))
            })
            .collect(),
    })
}

/// A disk request's operation and size: `write of 4 KiB`.
pub fn operation(request: &Request) -> String {
    let size = if request.bytes > 0 { format!(" of {}", units::bytes(request.bytes)) } else { String::new() };
    format!("{}{size}", request.operation.name())
}

/// Describes one disk request.
pub fn request(activity: &Activity, timeline: &Timeline, request: &Request) -> Description {
    let length = if request.is_complete {
        format!("takes {}", duration(request.span.nanos()))
    } else {
        "has no end in the trace".to_owned()
    };
    let issuer = holder(timeline, Holder { tid: request.tid, thread: request.thread, ..Holder::default() });
    let issued_by = if issuer.is_empty() { String::new() } else { format!(", issued by {issuer}") };
    let file = request.file.map(|file| format!(" File: {}", printable(activity.names.get(file))));
    Description {
        headline: format!(
            "A {} on {} {length}",
            operation(request),
            printable(activity.disk_name(request.device))
        ),
        exact: if request.is_complete {
            explain::exact_span(timeline, request.span.nanos(), request.span)
        } else {
            String::new()
        },
        more: format!("At byte {}{issued_by}.{}", units::count(request.offset), file.unwrap_or_default()),
    }
}

/// Names the disk request that appears to have ended a thread's wait.
pub fn link(activity: &Activity, link: WaitedRequest) -> String {
    let request = &activity.disks.requests[link.request as usize];
    let target =
        printable(request.file.map_or(activity.disk_name(request.device), |file| activity.names.get(file)));
    let described =
        format!("{} on {target}, which took {}", operation(request), duration(request.span.nanos()));
    if link.is_by_one_interrupt {
        format!("The interrupt that woke it completed a {described}.")
    } else {
        format!("It ends just after its own {described}.")
    }
}

/// A phrase for each kind of activity that the trace has, such as `12 slices`.
pub fn counts(activity: &Activity) -> Vec<String> {
    let values: usize = activity.counters.iter().map(|counter| counter.values.len()).sum();
    let counts = [
        (activity.slice_count(), "slice"),
        (activity.counters.len(), "counter"),
        (activity.interrupts.count(), "interrupt"),
        (activity.disks.requests.len(), "disk request"),
    ];
    let text = |(count, noun): (usize, &str)| match noun {
        "counter" => format!("{} with {}", counted(count as u64, noun), counted(values as u64, "value")),
        _ => counted(count as u64, noun),
    };
    counts.into_iter().filter(|&(count, _)| count > 0).map(text).collect()
}

/// Counts the slices whose end was not recorded.
pub fn slices_left_open(activity: &Activity) -> u64 {
    activity
        .tracks
        .iter()
        .flat_map(|track| &track.rows)
        .flat_map(|row| row.spans.labels())
        .filter(|label| !label.is_ended)
        .count() as u64
}

/// For a kind of event that fits in no track: its key in JSON, and its description for people.
pub fn leftover_labels(kind: Leftover) -> (&'static str, &'static str) {
    match kind {
        Leftover::UnmatchedEnd => ("unmatched_ends", "ends of slices whose beginnings were not recorded"),
        Leftover::MalformedMarker => ("malformed_markers", "malformed markers"),
        Leftover::TooDeep => ("too_deep", "slices beyond 512 open at once on a track"),
        Leftover::UnmatchedHalf => {
            ("unmatched_halves", "interrupts or disk requests of which only one end was recorded")
        }
        Leftover::OutOfOrder => ("out_of_order", "events too far out of time order"),
        Leftover::BeyondLimit => ("beyond_limits", "events beyond the limits on names and tracks"),
    }
}

/// A sentence that counts the events that fit in no track, if there are any.
pub fn leftovers_note(activity: &Activity) -> Option<String> {
    let mut parts = Vec::new();
    for (&kind, &count) in &activity.leftovers {
        let (_, description) = leftover_labels(kind);
        parts.push(format!("{description}: {}", units::count(count)));
    }
    if parts.is_empty() { None } else { Some(format!("Left out of the tracks are {}.", parts.join("; "))) }
}

/// Says how to record a kind of activity that the trace lacks. Any other `kinds` than slices, counters or interrupts
/// means disk requests.
pub fn missing(kinds: Kinds, is_windows: bool) -> &'static str {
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
