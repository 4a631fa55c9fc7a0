//! Sentences about threads' states, delays, wake-ups and wake chains. They say "woken by" and never "blocked by",
//! since a trace cannot see who held a lock.
//!
//! A *delay* is an interval in which a thread was ready but had no CPU; it is *settled* if the thread was then seen to
//! run. Its *contention* says what the CPUs did meanwhile, and its *rivals* are the threads that ran instead. A *wake
//! chain* goes from a thread to its waker, to that thread's waker, and so on.

use runlane_analysis::delays::{Delay, Latencies};
use runlane_analysis::graph::chain::{self, Chain, ChainEnd};
use runlane_analysis::graph::{SAMPLED_ERROR_NANOS, Wait};
use runlane_analysis::ranking::Visibility;
use runlane_model::timeline::{Timeline, Totals};
use runlane_model::tracks::{Owner, TrackKind};
use runlane_trace::base::command_line;
use runlane_trace::event::{
    Contention, CpuSlice, Interval, Mark, Migration, Occupant, OperatingSystem, ReadyCause, Rival, Span,
    State, ThreadIndex, Waker,
};

use super::coverage;
use super::text::{printable, shortened_within};
use super::units::{self, counted, duration, exact_duration};

/// The note for an answer that may be incomplete because the trace is an exported range of another.
pub const CUT_SHORT: &str = "This cut does not hold all that happened around its range, so the trace that it came from may tell more.";

/// The thread's name, or else its process's, made printable.
pub fn short_name(timeline: &Timeline, thread: ThreadIndex) -> String {
    let process = || timeline.process_of(thread)?.name.as_deref();
    printable(whole_name(timeline, thread).or_else(process).unwrap_or("thread"))
}

/// The thread's name. Android gives an app's main thread only the end of the package's name, and this is all of it.
pub fn whole_name(timeline: &Timeline, thread: ThreadIndex) -> Option<&str> {
    const MAX_THREAD_NAME_BYTES: usize = 15;
    let name = timeline.thread(thread).name.as_deref().filter(|name| !name.is_empty())?;
    let process = timeline.process_of(thread).and_then(|process| process.name.as_deref());
    let may_be_an_end = name.len() == MAX_THREAD_NAME_BYTES && timeline.is_main_thread(thread);
    Some(
        process
            .filter(|process| may_be_an_end && process.ends_with(name) && !process.contains('/'))
            .unwrap_or(name),
    )
}

/// The thread's name and tid: `audio 174`.
pub fn thread(timeline: &Timeline, thread: ThreadIndex) -> String {
    format!("{} {}", short_name(timeline, thread), timeline.thread(thread).tid)
}

/// What follows the word "mark": ` on audio 174`, or nothing.
pub fn mark_owner(timeline: &Timeline, mark: &Mark) -> String {
    match mark.thread.map(|tid| (tid, timeline.lifetime_at(tid, mark.time))) {
        Some((_, Some(owner))) => format!(" on {}", thread(timeline, owner)),
        Some((tid, None)) => format!(" on tid {tid}"),
        None => String::new(),
    }
}

/// `1.500000000 to 1.750000000 s`, from time zero.
pub fn span(timeline: &Timeline, span: Span) -> String {
    let resolution_nanos = 1;
    format!(
        "{} to {}",
        units::seconds(timeline.clock.since_zero(span.from), resolution_nanos),
        units::instant(timeline.clock.since_zero(span.to))
    )
}

/// What follows the word "woken": `by flusher 457`.
pub fn waker(timeline: &Timeline, waker: Waker) -> String {
    let on = |cpu: u32| if timeline.cpu_count() > 0 { format!(" on CPU {cpu}") } else { String::new() };
    match waker {
        Waker::Thread(waker) => format!("by {}", thread(timeline, waker)),
        Waker::During(waker) => {
            format!("while {} ran; an interrupt cannot be ruled out", thread(timeline, waker))
        }
        Waker::Interrupt(cpu) => format!("by an interrupt or timer{}", on(cpu)),
        Waker::SoftInterrupt(cpu) => format!("by a soft interrupt or timer{}", on(cpu)),
        Waker::Dpc(cpu) => format!("by a DPC or timer{}", on(cpu)),
        Waker::Idle(cpu) => format!("by an interrupt or timer{}, which was idle", on(cpu)),
        Waker::Unknown => "by something that the trace does not show".to_owned(),
    }
}

/// Says who ended `wait`: `woken by flusher 457`. Returns `None` if no wake-up was recorded.
pub fn end_of_wait(timeline: &Timeline, thread: ThreadIndex, wait: Span) -> Option<String> {
    chain::wake_around(timeline, thread, wait.from)
        .map(|woken| format!("woken {}", waker(timeline, woken.wake.waker)))
}

/// A priority as users know it: `nice 19`, `RT 10`. Linux traces hold the kernel's internal number, where lower is
/// more urgent.
pub fn priority(timeline: &Timeline, priority: i16) -> String {
    match (timeline.os, priority) {
        // The kernel's 0 to 99 are the real-time priorities 99 to 0, and its 100 to 139 are nice -20 to 19.
        (OperatingSystem::Linux, -1) => "deadline".to_owned(),
        (OperatingSystem::Linux, 0..100) => format!("RT {}", 99 - priority),
        (OperatingSystem::Linux, 100..140) => format!("nice {}", priority - 120),
        (OperatingSystem::Windows, 16..32) => format!("real-time priority {priority}"),
        _ => format!("priority {priority}"),
    }
}

/// A description of the thing under the viewer's cursor, in three levels of detail.
pub struct Description {
    /// What it is, with its rounded length.
    pub headline: String,
    /// Its length to the nanosecond, and both of its ends.
    pub exact: String,
    /// Further sentences. May be empty.
    pub more: String,
}

/// `60.213456 ms, from 1.500000000 to 1.560213456 s`. `nanos` is given separately because a suspension within the
/// span may not count.
pub fn exact_span(timeline: &Timeline, nanos: u64, whole: Span) -> String {
    format!("{}, from {}", exact_duration(nanos), span(timeline, whole))
}

/// Describes the state that `part` belongs to. A delay that is stored in several parts is described as a whole.
pub fn interval(timeline: &Timeline, index: ThreadIndex, part: Interval) -> Description {
    if timeline.has_sampled_states && part.state != State::Unknown {
        return sampled_interval(timeline, index, part);
    }
    let whole = Delay::around(timeline, index, part);
    let interval = whole.interval;
    let length = duration(whole.nanos(timeline));
    let (doing, more) = match interval.state {
        State::Running { cpu, priority: level, migrated } => {
            let mut facts = Vec::new();
            if migrated {
                facts.push("It came from another CPU.".to_owned());
            }
            if let Some(next) = timeline.history(index).interval_at(interval.span.to) {
                facts.push(match next.state {
                    State::Ready { cause: ReadyCause::Preempted, .. } => "Then it is preempted.".to_owned(),
                    State::Waiting(reason) => format!("Then it waits: {reason}."),
                    _ => String::new(),
                });
            }
            let on = cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
            let at = level.map(|level| format!(", at {}", priority(timeline, level))).unwrap_or_default();
            (format!("runs{on} for {length}{at}"), facts.join(" "))
        }
        State::Ready { cause, settled } => {
            let then = match whole.cpu(timeline) {
                _ if !settled => ", and has not run when the trace ends".to_owned(),
                Some(cpu) => format!(", then runs on CPU {cpu}"),
                None => String::new(),
            };
            let level = if settled { whole.priority(timeline) } else { None };
            let at = level.map(|level| format!(" at {}", priority(timeline, level)));
            let why = match cause {
                ReadyCause::Preempted => "Preempted.".to_owned(),
                ReadyCause::Woken(wake) => format!("Woken {}.", waker(timeline, wake.waker)),
            };
            (format!("is ready for {length}{then}{}", at.unwrap_or_default()), why)
        }
        State::Waiting(reason) => {
            let end = end_of_wait(timeline, index, interval.span).map(|woken| format!("Then it is {woken}."));
            let lacks_its_wake_ups = timeline.has_wake_ups && !timeline.shows_wake_ups_of(index);
            let more = match end {
                Some(end) => end,
                None if lacks_its_wake_ups => {
                    "Its wake-up was not recorded, so this includes any wake latency.".to_owned()
                }
                None => String::new(),
            };
            (format!("waits ({reason}) for {length}"), more)
        }
        State::Unknown => (
            format!("is in an unknown state for {length}"),
            coverage::why_unknown(timeline, index, interval.span),
        ),
    };
    Description {
        headline: format!("{} {doing}", thread(timeline, index)),
        exact: exact_span(timeline, whole.nanos(timeline), interval.span),
        more,
    }
}

/// Describes a state that was estimated from samples. Its ends are not exact, so none are given.
fn sampled_interval(timeline: &Timeline, index: ThreadIndex, interval: Interval) -> Description {
    let doing = match interval.state {
        State::Running { .. } => "runs",
        State::Ready { .. } => "is ready",
        _ => "waits",
    };
    let more = if interval.span.nanos() < SAMPLED_ERROR_NANOS {
        "Only the shares of the states are known at this scale, and not their order."
    } else {
        ""
    };
    Description {
        headline: format!(
            "{} {doing} for about {}",
            thread(timeline, index),
            duration(interval.span.nanos())
        ),
        exact: "estimated from samples".to_owned(),
        more: more.to_owned(),
    }
}

pub fn cpu_slice(timeline: &Timeline, cpu: u32, cpu_slice: CpuSlice) -> Description {
    let doing = match cpu_slice.state {
        Occupant::Thread(occupant) => format!("runs {}", thread(timeline, occupant)),
        Occupant::Idle => "is idle".to_owned(),
        Occupant::Unnamed => "is busy with an unknown thread".to_owned(),
        Occupant::Unknown => "is in an unknown state".to_owned(),
    };
    Description {
        headline: format!("CPU {cpu} {doing} for {}", duration(cpu_slice.span.nanos())),
        exact: exact_span(timeline, cpu_slice.span.nanos(), cpu_slice.span),
        more: String::new(),
    }
}

/// Describes a track with a numeric value, such as a run queue, over an interval in which the value is constant.
pub fn level(
    timeline: &Timeline,
    owner: Owner,
    kind: &TrackKind,
    level: Interval<Option<u64>>,
) -> Description {
    let owner_name = match owner {
        Owner::Cpu(cpu) => format!("CPU {cpu}"),
        Owner::Thread(index) => thread(timeline, index),
    };
    let value =
        level.state.map_or("is unknown".to_owned(), |level| format!("stays at {}", units::count(level)));
    Description {
        headline: format!("The {} of {owner_name} {value} for {}", kind.name, duration(level.span.nanos())),
        exact: exact_span(timeline, level.span.nanos(), level.span),
        more: kind.meaning.to_owned(),
    }
}

/// Joins items as in `0, 1 and 3`. Those beyond `max_items` become a final `5 more`.
pub fn listed(
    items: impl ExactSizeIterator<Item = String>,
    max_items: usize,
    separator: &str,
    last_separator: &str,
) -> String {
    let omitted = items.len().saturating_sub(max_items);
    let mut items: Vec<String> = items.take(max_items).collect();
    if omitted > 0 {
        items.push(format!("{omitted} more"));
    }
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{}{last_separator}{last}", items.join(separator)) }
}

/// The threads that ran instead of the delayed one, longest first, apart from a thread that migrated it.
fn rivals_on_its_cpu(contention: &Contention) -> Vec<&Rival> {
    let migrator = contention.migration.map(|migration| migration.by);
    contention.ran_instead.iter().filter(|rival| Some(rival.thread) != migrator).collect()
}

/// Sentences on what the CPUs did during a delay.
pub fn contention(timeline: &Timeline, contention: &Contention) -> String {
    const MAX_RIVALS: usize = 3;
    const MAX_IDLE_CPUS: usize = 8;
    let mut sentences = Vec::new();
    if let Some(Migration { from_cpu, by }) = contention.migration {
        sentences.push(format!("{} moved it from CPU {from_cpu}.", thread(timeline, by)));
    } else if contention.was_idle() {
        sentences.push(format!("CPU {} itself was idle for {}.", contention.cpu, duration(contention.idle)));
    }

    let describe = |rival: &Rival| {
        let level =
            rival.priority.map(|level| format!(", {}", priority(timeline, level))).unwrap_or_default();
        format!("{} ({}{level})", thread(timeline, rival.thread), duration(rival.nanos))
    };
    let rivals = listed(rivals_on_its_cpu(contention).into_iter().map(describe), MAX_RIVALS, ", ", " and ");
    if !rivals.is_empty() {
        sentences.push(format!("{rivals} had CPU {} instead.", contention.cpu));
    }

    let idle_cpus = listed(contention.idle_cpus.iter().map(u32::to_string), MAX_IDLE_CPUS, ", ", " and ");
    match contention.idle_cpus.len() {
        0 => {}
        1 => sentences.push(format!("CPU {idle_cpus} sat nearly idle.")),
        _ => sentences.push(format!("CPUs {idle_cpus} sat nearly idle.")),
    }
    sentences.join(" ")
}

/// What happened during a delay, short enough for a table's cell.
pub fn contention_in_brief(timeline: &Timeline, contention: &Contention) -> String {
    const MAX_RIVALS: usize = 2;
    let ran = |rival: &Rival| format!("{} ran {}", thread(timeline, rival.thread), duration(rival.nanos));
    let rivals = listed(rivals_on_its_cpu(contention).into_iter().map(ran), MAX_RIVALS, ", ", ", ");
    match contention.migration {
        Some(Migration { from_cpu, by }) => {
            let then = if rivals.is_empty() { "" } else { ", then " };
            format!("moved from CPU {from_cpu} by {}{then}{rivals}", thread(timeline, by))
        }
        None if contention.was_idle() => format!("idle CPU, for {}", duration(contention.idle)),
        None if rivals.is_empty() => "unknown".to_owned(),
        None => rivals,
    }
}

/// One line with the time running, ready and waiting. `visibility` says what the recording could have shown.
pub fn totals(timeline: &Timeline, totals: &Totals, visibility: Visibility) -> String {
    if !visibility.states && totals.life() == totals.unknown {
        return "the recording shows none of its states".to_owned();
    }
    let ready = if timeline.has_sampled_states {
        format!("ready {}", duration(totals.ready()))
    } else if visibility.wake_ups || totals.wake_latency > 0 {
        format!(
            "ready {} ({} woken, {} preempted)",
            duration(totals.ready()),
            duration(totals.wake_latency),
            duration(totals.preempted)
        )
    } else {
        format!("preempted {}", duration(totals.preempted))
    };
    format!("running {} · {ready} · {}", duration(totals.running), waiting(totals))
}

/// The time spent waiting, with its main reasons.
pub fn waiting(totals: &Totals) -> String {
    const MAX_REASONS: usize = 3;
    match totals.waits[..] {
        [] => "waiting 0".to_owned(),
        [(reason, nanos)] => format!("waiting {} ({reason})", duration(nanos)),
        _ => {
            let reasons = totals.waits.iter().map(|&(reason, nanos)| format!("{} {reason}", duration(nanos)));
            format!("waiting {} ({})", duration(totals.waiting), listed(reasons, MAX_REASONS, ", ", ", "))
        }
    }
}

/// The line under [`totals`]: any unknown time, and the counts of switches and migrations.
pub fn more_totals(timeline: &Timeline, totals: &Totals) -> String {
    if timeline.has_sampled_states {
        return String::new();
    }
    let unknown =
        if totals.unknown > 0 { format!("unknown {} · ", duration(totals.unknown)) } else { String::new() };
    format!("{unknown}{} · {}", counted(totals.switches, "switch"), counted(totals.migrations, "migration"))
}

pub fn latencies(latencies: &Latencies) -> String {
    let [median, p99, max] = [latencies.median, latencies.p99, latencies.max].map(duration);
    format!("median {median} · p99 {p99} · max {max}")
}

/// Describes a wait whose end the trace does not show to be anybody's doing.
pub fn wait_without_waker(timeline: &Timeline, wait: &Wait) -> String {
    let ending =
        if wait.is_ongoing { "and still does when the trace ends" } else { "and no wake-up was recorded" };
    let length = duration(wait.span.nanos());
    format!(
        "{} waits ({}) for {length} ({}), {ending}.",
        thread(timeline, wait.thread),
        wait.reason,
        span(timeline, wait.span)
    )
}

/// The sentence above a wake chain's table: the wait that the chain explains.
pub fn chain_heading(timeline: &Timeline, chain: &Chain) -> String {
    let name = thread(timeline, chain.first.thread);
    let ready = duration(timeline.coverage.awake_nanos(chain.first.ready));
    match chain.first.wait {
        Some(wait) => format!(
            "{name} waited {} ({}), then was ready for {ready}.",
            duration(wait.span.nanos()),
            span(timeline, wait.span)
        ),
        None => format!("{name} was woken with no wait that the trace shows, then was ready for {ready}."),
    }
}

/// The sentence below a wake chain's table: why the chain ends, and how much of the wait is unexplained.
pub fn chain_ending(timeline: &Timeline, chain: &Chain) -> String {
    let end = match chain.end {
        ChainEnd::Source(Waker::Idle(_)) => "at an interrupt on an idle CPU",
        ChainEnd::Source(Waker::Unknown) | ChainEnd::Gap => "at a gap in the data",
        ChainEnd::Source(Waker::Dpc(_)) => "at a DPC",
        ChainEnd::Source(_) => "at an interrupt",
        ChainEnd::Explained => "where the wait began",
        ChainEnd::TooLong => "at its length limit",
    };
    let unexplained = chain.unexplained();
    let wait = chain.wait().nanos();
    format!(
        "The chain ends {end}. Unexplained by these threads: {} of {}.{}",
        duration(unexplained),
        duration(wait),
        if chain.may_be_cut_short(timeline) { format!(" {CUT_SHORT}") } else { String::new() }
    )
}

/// The chain's threads, each woken by the next: `consumer ← encode ← decode`.
pub fn chain_in_brief(timeline: &Timeline, chain: &Chain) -> String {
    chain.threads().map(|thread| short_name(timeline, thread)).collect::<Vec<_>>().join(" ← ")
}

/// The command line of the thread's process, or else its name. The text has not been made printable.
pub fn command(timeline: &Timeline, thread: ThreadIndex) -> String {
    let process = timeline.process_of(thread);
    let line = process.and_then(|process| process.origin.command_line.clone().or(process.name.clone()));
    line.unwrap_or_else(|| short_name(timeline, thread))
}

/// A printable command line without the program's folder, and without its middle if it is wider than `width`.
pub fn shortened_command(command_line: &str, width: usize) -> String {
    let program = command_line.split(' ').next().unwrap_or_default();
    let name_start =
        if program.starts_with('/') { program.rfind('/').map_or(0, |slash| slash + 1) } else { 0 };
    shortened_within(&command_line[name_start..], width)
}

/// For a process's main thread, the argument that tells it from other runs of its program, such as a script.
pub fn telling_argument(timeline: &Timeline, thread: ThreadIndex) -> Option<String> {
    const MAX_WIDTH: usize = 40;
    if !timeline.is_main_thread(thread) {
        return None;
    }
    let line = timeline.process_of(thread)?.origin.command_line.as_deref()?;
    let argument = command_line::telling_argument(line).or_else(|| command_line::subcommand(line))?;
    let is_its_name = timeline.thread(thread).name.as_deref() == Some(argument);
    if is_its_name { None } else { Some(shortened_within(&printable(argument), MAX_WIDTH)) }
}
