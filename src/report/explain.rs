//! Sentences about intervals, wake-ups and chains. They say "woken by", since a trace cannot see who held a lock.

use runlane_analysis::chain::{self, Chain, ChainEnd};
use runlane_analysis::delays::{Delay, Latencies};
use runlane_analysis::ranking::Sight;
use runlane_analysis::troubles::{Trouble, TroubleKind};
use runlane_model::timeline::tracks::{Owner, TrackKind};
use runlane_model::timeline::{Timeline, Totals};
use runlane_trace::event::{
    Cause, Contention, CpuSlice, Interval, Mark, Migration, Occupant, OperatingSystem, Rival, Span, State,
    ThreadIndex, Time, Waker,
};

use super::coverage;
use super::text::printable;
use super::units::{self, counted, duration, exact_duration};

pub const CUT_SHORT: &str = "This cut does not hold all that happened around its range, so the trace that it came from may tell more.";

/// Its own name, or else its process's.
pub fn short_name(timeline: &Timeline, thread: ThreadIndex) -> String {
    let process = || timeline.process_of(thread)?.name.as_deref();
    printable(timeline.thread(thread).name.as_deref().or_else(process).unwrap_or("thread"))
}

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

pub fn span(timeline: &Timeline, span: Span) -> String {
    format!(
        "{} to {}",
        units::seconds(timeline.clock.since_zero(span.from), 1),
        units::instant(timeline.clock.since_zero(span.to))
    )
}

/// What follows the word "woken".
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

pub fn end_of_wait(timeline: &Timeline, thread: ThreadIndex, wait: Span) -> Option<String> {
    chain::wake_around(timeline, thread, wait.from)
        .map(|woken| format!("woken {}", waker(timeline, woken.wake.waker)))
}

/// `nice 19`, `RT 10`.
pub fn priority(timeline: &Timeline, priority: i16) -> String {
    match (timeline.os, priority) {
        (OperatingSystem::Linux, -1) => "deadline".to_owned(),
        (OperatingSystem::Linux, 0..100) => format!("RT {}", 99 - priority),
        (OperatingSystem::Linux, 100..140) => format!("nice {}", priority - 120),
        (OperatingSystem::Windows, 16..32) => format!("real-time priority {priority}"),
        _ => format!("priority {priority}"),
    }
}

/// What is going on at an instant.
pub struct Account {
    /// Its length is rounded.
    pub headline: String,
    /// That length to the nanosecond, and both ends.
    pub exact: String,
    pub more: String,
}

pub fn exactly(timeline: &Timeline, nanos: u64, whole: Span) -> String {
    format!("{}, from {}", exact_duration(nanos), span(timeline, whole))
}

pub fn interval(timeline: &Timeline, index: ThreadIndex, part: Interval) -> Account {
    let whole = Delay::around(timeline, index, part);
    let interval = whole.interval;
    let length = duration(whole.nanos(timeline));
    let (doing, more) = match interval.state {
        State::Running { cpu, priority: level, migrated } => {
            let after = timeline.history(index).interval_at(interval.span.to).map(|next| match next.state {
                State::Ready { cause: Cause::Preempted, .. } => "Then it is preempted.".to_owned(),
                State::Waiting(reason) => format!("Then it waits: {reason}."),
                _ => String::new(),
            });
            let on = cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
            let at = level.map(|level| format!(", at {}", priority(timeline, level))).unwrap_or_default();
            let facts = migrated.then(|| "It came from another CPU.".to_owned()).into_iter().chain(after);
            (format!("runs{on} for {length}{at}"), facts.collect::<Vec<_>>().join(" "))
        }
        State::Ready { cause, settled } => {
            let then = match whole.cpu(timeline) {
                _ if !settled => ", and has not run when the trace ends".to_owned(),
                Some(cpu) => format!(", then runs on CPU {cpu}"),
                None => String::new(),
            };
            let level = whole.priority(timeline).filter(|_| settled);
            let at = level.map(|level| format!(" at {}", priority(timeline, level)));
            let why = match cause {
                Cause::Preempted => "Preempted.".to_owned(),
                Cause::Woken(wake) => format!("Woken {}.", waker(timeline, wake.waker)),
            };
            (format!("is ready for {length}{then}{}", at.unwrap_or_default()), why)
        }
        State::Waiting(reason) => {
            let end = end_of_wait(timeline, index, interval.span).map(|woken| format!("Then it is {woken}."));
            let unseen = (timeline.has_wake_ups && !timeline.shows_wake_ups_of(index))
                .then(|| "Its wake-up was not recorded, so this includes any wake latency.".to_owned());
            (format!("waits ({reason}) for {length}"), end.or(unseen).unwrap_or_default())
        }
        State::Unknown => (
            format!("is in an unknown state for {length}"),
            coverage::why_unknown(timeline, index, interval.span),
        ),
    };
    Account {
        headline: format!("{} {doing}", thread(timeline, index)),
        exact: exactly(timeline, whole.nanos(timeline), interval.span),
        more,
    }
}

pub fn cpu_slice(timeline: &Timeline, cpu: u32, cpu_slice: CpuSlice) -> Account {
    let doing = match cpu_slice.state {
        Occupant::Thread(occupant) => format!("runs {}", thread(timeline, occupant)),
        Occupant::Idle => "is idle".to_owned(),
        Occupant::Unnamed => "is busy with an unknown thread".to_owned(),
        Occupant::Unknown => "is in an unknown state".to_owned(),
    };
    Account {
        headline: format!("CPU {cpu} {doing} for {}", duration(cpu_slice.span.nanos())),
        exact: exactly(timeline, cpu_slice.span.nanos(), cpu_slice.span),
        more: String::new(),
    }
}

pub fn level(timeline: &Timeline, owner: Owner, kind: &TrackKind, level: Interval<Option<u64>>) -> Account {
    let whose = match owner {
        Owner::Cpu(cpu) => format!("CPU {cpu}"),
        Owner::Thread(index) => thread(timeline, index),
    };
    let value =
        level.state.map_or("is unknown".to_owned(), |level| format!("stays at {}", units::count(level)));
    Account {
        headline: format!("The {} of {whose} {value} for {}", kind.name, duration(level.span.nanos())),
        exact: exactly(timeline, level.span.nanos(), level.span),
        more: kind.meaning.to_owned(),
    }
}

pub fn trouble(timeline: &Timeline, trouble: &Trouble) -> String {
    let who = thread(timeline, trouble.thread());
    let (delay, contention) = match &trouble.kind {
        TroubleKind::Delay(delay, contention) => (delay, contention.as_ref()),
        TroubleKind::Burn(burn) => {
            let running = duration(burn.running);
            let whole = duration(burn.span.nanos());
            let within = if running == whole { "on end".to_owned() } else { format!("of {whole}") };
            let total = timeline.lane(burn.thread).lifetime_shares().running;
            let is_most = total - burn.running < total / 10;
            let in_all = if is_most { String::new() } else { format!(", and {} in all", duration(total)) };
            return format!("{who} ran for {running} {within}{in_all}.");
        }
    };
    let meanwhile = match contention.map(|contention| (contention, rivals_on_its_cpu(contention).next())) {
        _ if !delay.is_settled() => ", and had not run when the trace ends".to_owned(),
        Some((contention, _)) if contention.was_idle() && timeline.coverage.shows_idle() => {
            format!(" while CPU {} was idle", contention.cpu)
        }
        Some((contention, Some(rival))) if rival.nanos * 2 >= contention.nanos => {
            format!(" while {} had CPU {}", thread(timeline, rival.thread), contention.cpu)
        }
        Some((contention, Some(_))) if contention.busy * 2 >= contention.nanos => {
            let rivals = rivals_on_its_cpu(contention).len() as u64;
            format!(" while {} had CPU {}", counted(rivals, "other thread"), contention.cpu)
        }
        _ => "; what ran instead is not recorded".to_owned(),
    };
    format!("{who} was ready for {}{meanwhile}.", duration(delay.nanos(timeline)))
}

/// `0, 1 and 3`, with long lists cut short.
pub fn listed(
    items: impl ExactSizeIterator<Item = String>,
    most: usize,
    separator: &str,
    last: &str,
) -> String {
    let hidden = items.len().saturating_sub(most);
    let mut items: Vec<String> =
        items.take(most).chain((hidden > 0).then(|| format!("{hidden} more"))).collect();
    match items.pop() {
        Some(final_item) if !items.is_empty() => format!("{}{last}{final_item}", items.join(separator)),
        only => only.unwrap_or_default(),
    }
}

fn rivals_on_its_cpu(contention: &Contention) -> impl ExactSizeIterator<Item = &Rival> {
    let mover = contention.migration.map(|migration| migration.by);
    let rivals: Vec<&Rival> =
        contention.ran_instead.iter().filter(|rival| Some(rival.thread) != mover).collect();
    rivals.into_iter()
}

pub fn contention(timeline: &Timeline, contention: &Contention) -> String {
    let rivals = rivals_on_its_cpu(contention).map(|rival| {
        let level =
            rival.priority.map(|level| format!(", {}", priority(timeline, level))).unwrap_or_default();
        format!("{} ({}{level})", thread(timeline, rival.thread), duration(rival.nanos))
    });
    let rivals = listed(rivals, 3, ", ", " and ");
    let idle_cpus = listed(contention.idle_cpus.iter().map(u32::to_string), 8, ", ", " and ");
    let sentences = [
        contention
            .migration
            .map(|moved| format!("{} moved it from CPU {}.", thread(timeline, moved.by), moved.from_cpu)),
        (contention.was_idle() && contention.migration.is_none())
            .then(|| format!("CPU {} itself was idle for {}.", contention.cpu, duration(contention.idle))),
        (!rivals.is_empty()).then(|| format!("{rivals} had CPU {} instead.", contention.cpu)),
        match contention.idle_cpus.len() {
            0 => None,
            1 => Some(format!("CPU {idle_cpus} sat nearly idle.")),
            _ => Some(format!("CPUs {idle_cpus} sat nearly idle.")),
        },
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub fn contention_in_brief(timeline: &Timeline, contention: &Contention) -> String {
    let ran = |rival: &Rival| format!("{} ran {}", thread(timeline, rival.thread), duration(rival.nanos));
    let rivals = listed(rivals_on_its_cpu(contention).map(ran), 2, ", ", ", ");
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

pub fn totals(totals: &Totals, sight: Sight) -> String {
    if !sight.states && totals.life() == totals.unknown {
        return "the recording shows none of its states".to_owned();
    }
    let ready = match sight.wake_ups || totals.wake_latency > 0 {
        true => format!(
            "ready {} ({} woken, {} preempted)",
            duration(totals.ready()),
            duration(totals.wake_latency),
            duration(totals.preempted)
        ),
        false => format!("preempted {}", duration(totals.preempted)),
    };
    format!("running {} · {ready} · {}", duration(totals.running), waiting(totals))
}

/// With its reasons.
pub fn waiting(totals: &Totals) -> String {
    match totals.waits[..] {
        [] => "waiting 0".to_owned(),
        [(reason, nanos)] => format!("waiting {} ({reason})", duration(nanos)),
        _ => {
            let reasons = totals.waits.iter().map(|&(reason, nanos)| format!("{} {reason}", duration(nanos)));
            format!("waiting {} ({})", duration(totals.waiting), listed(reasons, 3, ", ", ", "))
        }
    }
}

/// What [`totals`] leaves out, for a second line.
pub fn more_totals(totals: &Totals) -> String {
    let unknown =
        if totals.unknown > 0 { format!("unknown {} · ", duration(totals.unknown)) } else { String::new() };
    format!("{unknown}{} · {}", counted(totals.switches, "switch"), counted(totals.migrations, "migration"))
}

pub fn latencies(latencies: &Latencies) -> String {
    let [median, p99, max] = [latencies.median, latencies.p99, latencies.max].map(duration);
    format!("median {median} · p99 {p99} · max {max}")
}

/// For `why --at` inside a wait, which explains the wake-up before it.
pub fn still_waiting(timeline: &Timeline, index: ThreadIndex, at: Time) -> Option<String> {
    let ending = chain::wake_around(timeline, index, at).filter(|woken| woken.wake.time > at)?;
    Some(format!(
        "At that time {} is in a later wait, of {}. To explain that one, use --at {}s.",
        thread(timeline, index),
        duration(ending.wait?.span.nanos()),
        units::seconds(timeline.clock.since_zero(ending.wake.time), 1)
    ))
}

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

pub fn chain_ending(timeline: &Timeline, chain: &Chain) -> String {
    let end = match chain.end {
        ChainEnd::Source(Waker::Idle(_)) => "at an idle CPU, so at an interrupt",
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

/// `consumer ← encode ← decode`
pub fn chain_in_brief(timeline: &Timeline, chain: &Chain) -> String {
    chain.threads().map(|thread| short_name(timeline, thread)).collect::<Vec<_>>().join(" ← ")
}

/// Its process's command line, or else its name. It may hold anything.
pub fn command(timeline: &Timeline, thread: ThreadIndex) -> String {
    let process = timeline.process_of(thread);
    let line = process.and_then(|process| process.origin.command_line.clone().or(process.name.clone()));
    line.unwrap_or_else(|| short_name(timeline, thread))
}
