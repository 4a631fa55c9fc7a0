//! One pass over a trace: records are merged, translated, and trimmed to the span of a cut.

use std::borrow::Cow;
use std::ops::ControlFlow;

use parking_lot::Mutex;

use super::activity::ActivitySource;
use super::trace::{Recording, SkippableChunk, Trace};
use crate::base::error::{Error, Fallible};
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::event::{Clock, Emit, Event, Kinds, Loss, ProblemKind, Problems, Span, Time};
use crate::format::linux::{KernelEvent, LinuxRecord, Translator, WakeKind};
use crate::format::merge::{self, Input, Visited};
use crate::format::payloads::Payloads;
use crate::format::reader::{Body, Chunk, Decoded, Index, Opened, Record, Scratch};

/// A trace with `sched_waking` has one within this many records of its start.
const PROBED_RECORDS: usize = 100_000;

/// Gives `sink` the events of `wanted` kinds, and perhaps others, until it breaks. Returns what went wrong.
pub fn run_pass(
    trace: &Trace,
    wanted: Kinds,
    monitor: &Monitor,
    sink: impl FnMut(Event) -> ControlFlow<()>,
    mut after_chunk: impl FnMut(),
) -> Fallible<Problems> {
    let Opened { index, reader } = trace.opened(monitor)?;
    let has_waking = wanted.any_of(Kinds::WAKE_UPS) && trace.has_waking(monitor)?;
    let mut problems = known_problems(trace, index);
    let (activity, decoded) = ActivitySource::new(trace, &**reader, wanted, &mut problems);
    let mut chunks = Cow::Borrowed(&index.chunks[..]);
    if decoded.any_of(Kinds::ACTIVITY) {
        chunks.to_mut().extend(reader.activity_chunks(index, monitor)?);
    }
    let mut pass = Pass {
        activity,
        translates: wanted.without(Kinds::ACTIVITY | Kinds::NOTICES) != Kinds::NONE,
        translator: Translator::new(has_waking, trace.cut()),
        cut: trace.cut().map(|plan| plan.span),
        now: Time::MIN,
        late: 0,
        outlet: Outlet {
            sink,
            flow: ControlFlow::Continue(()),
            scheduled: None,
            others: None,
            marked: None,
            losses: Problems::default(),
        },
    };
    let skippable_chunks = Mutex::new(Vec::new());
    let decode = |chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded| {
        reader.decode(chunk, decoded, scratch, out)?;
        *trace.seen.lock() |= out.seen;
        if trace.skippable_chunks.get().is_none()
            && let Some((number, span)) = chunks.element_offset(chunk).zip(out.skippable_span)
        {
            skippable_chunks.lock().push(SkippableChunk { number, span });
        }
        Ok(())
    };
    let stage = if pass.translates { "loading" } else { "reading tracks" };
    let input =
        Input { stage, decode: &decode, chunks: &chunks, notices: notices(trace, index), wanted: decoded };
    merge::merge(
        input,
        monitor,
        |Visited { record, payloads, following }| {
            if let Some(Record { body: Body::Linux(coming), .. }) = following {
                pass.translator.prefetch(coming);
            }
            pass.record(record, payloads)
        },
        |found| {
            problems.merge(found);
            after_chunk();
        },
    )?;
    limits::check_threads(pass.translator.task_count())?;
    pass.translator.finish(&mut pass.outlet);
    if let Some(activity) = pass.activity.take() {
        activity
            .finish(trace.recording.get().map_or(pass.now, |recording| recording.span.to), &mut pass.outlet);
    }
    problems.merge(&pass.outlet.losses);
    if pass.late > 0 {
        problems.add(ProblemKind::OutOfOrder, pass.late, || {
            "events lie too far from their place in time, and were left out; the file may be damaged or joined from several".to_owned()
        });
    }
    if pass.outlet.flow.is_continue() && wanted == wanted | Kinds::DATING {
        trace.recording.get_or_init(|| {
            let events = pass.outlet.scheduled.or(pass.outlet.others).unwrap_or_default();
            recording(trace, index, events, pass.outlet.marked)
        });
        trace.skippable_chunks.get_or_init(|| {
            let mut all = skippable_chunks.into_inner();
            all.sort_unstable_by_key(|chunk| chunk.number);
            all
        });
    }
    Ok(problems)
}

fn known_problems(trace: &Trace, index: &Index) -> Problems {
    let mut problems = index.problems.clone();
    let lost = trace.cut().map_or(index.unplaced_loss, |plan| plan.unplaced_loss);
    if lost > 0 {
        problems.add(ProblemKind::LostEvents, lost, || {
            "events were lost, and the trace does not say when; record with larger buffers".to_owned()
        });
    }
    for reason in [&trace.stored().unreadable_marks, &trace.stored().unreadable_cut].into_iter().flatten() {
        problems.add(ProblemKind::UnreadableBlock, 1, || reason.clone());
    }
    problems
}

/// A cut's plan stands in for the losses and marks that its reader would find, since it knows their other ends.
fn notices(trace: &Trace, index: &Index) -> Vec<Record> {
    let stored = trace.marks().into_iter().map(|mark| Event::Mark(Box::new(mark)).into());
    let Some(plan) = trace.cut() else {
        return index.notices.iter().cloned().chain(stored).collect();
    };
    let losses = plan.losses.iter().copied().map(Event::Loss);
    let swaps = plan.swaps.iter().copied().map(Event::TidSwap);
    let recorded = plan.recorded_marks.iter().map(|mark| Event::Mark(Box::new(mark.clone())));
    let planned = losses
        .chain(swaps)
        .chain(recorded)
        .map(|event| Record { time: event.time(), body: Body::Planned(event) });
    planned.chain(stored).collect()
}

struct Pass<'a, Sink> {
    activity: Option<ActivitySource<'a>>,
    /// Whether more than activity is wanted.
    translates: bool,
    translator: Translator,
    cut: Option<Span>,
    now: Time,
    late: u64,
    outlet: Outlet<Sink>,
}

impl<Sink: FnMut(Event) -> ControlFlow<()>> Pass<'_, Sink> {
    #[inline]
    fn record(&mut self, record: &Record, payloads: &Payloads) -> ControlFlow<()> {
        if self.activity.is_some() && self.is_only_for_activity(record, payloads) {
            return self.outlet.flow;
        }
        if record.is_momentary() {
            if self.cut.is_some_and(|cut| !cut.contains(record.time)) {
                return ControlFlow::Continue(());
            }
            if record.time < self.now {
                self.late += 1;
                return ControlFlow::Continue(());
            }
            self.now = record.time;
        } else if self.cut.is_some() && is_replaced_by_plan(&record.body) {
            return ControlFlow::Continue(());
        }
        match &record.body {
            Body::Linux(linux) => self.translator.translate(record.time, linux, payloads, &mut self.outlet),
            Body::Event(Event::Switch(switch)) => self.outlet.emit(Event::Switch(*switch)),
            Body::Event(event) | Body::Planned(event) => {
                self.translator.observe(event);
                self.outlet.emit(event.clone());
            }
        }
        if self.translator.task_count() > limits::THREADS { ControlFlow::Break(()) } else { self.outlet.flow }
    }

    /// Gives it to the source of activity in any case.
    #[inline(never)]
    fn is_only_for_activity(&mut self, record: &Record, payloads: &Payloads) -> bool {
        self.activity.iter_mut().for_each(|activity| activity.record(record, payloads, &mut self.outlet));
        matches!(&record.body, Body::Linux(linux) if !self.translates || matches!(linux.event, KernelEvent::Step(_)))
    }
}

/// Hands events to the sink, and notes what the end of the pass needs.
struct Outlet<Sink> {
    sink: Sink,
    flow: ControlFlow<()>,
    /// From the first scheduler event to the last.
    scheduled: Option<Span>,
    /// The same for marks and rundowns.
    others: Option<Span>,
    /// From the earliest recorded mark to the latest.
    marked: Option<Span>,
    losses: Problems,
}

impl<Sink> Outlet<Sink> {
    /// A call would need the event in memory.
    #[inline(always)]
    fn note(&mut self, event: &Event) {
        if event.dates_the_recording() {
            Span::extend(&mut self.others, event.time());
        }
        if let Event::Loss(loss) = event {
            count_loss(loss, &mut self.losses);
        }
        if let Event::Mark(mark) = event
            && mark.id.is_none()
        {
            self.marked = Some(self.marked.map_or(mark.span(), |marked| marked.joined(mark.span())));
        }
    }
}

impl<Sink: FnMut(Event) -> ControlFlow<()>> Emit for Outlet<Sink> {
    /// Inlined where the kind of event is known, an event is built straight into the sink's buffer.
    #[inline(always)]
    fn emit(&mut self, event: Event) {
        if event.kind().any_of(Kinds::SCHEDULER) {
            Span::extend(&mut self.scheduled, event.time());
        } else {
            self.note(&event);
        }
        if self.flow.is_continue() {
            self.flow = (self.sink)(event);
        }
    }
}

fn count_loss(loss: &Loss, problems: &mut Problems) {
    problems.add(ProblemKind::LostEvents, loss.count.unwrap_or(1).max(1), || {
        let place = loss.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
let seconds = loss.span.to.nanos() / 1_000_000_000;
let nanos = loss.span.to.nanos() % 1_000_000_000;
        let when = if loss.span.to == Time::MAX { "at the end".to_owned() } else { format!("before @{seconds}.{nanos:09}") };
        format!("events were lost, first{place} {when}; what they overlap is unknown, so record with larger buffers")
    });
}

fn recording(trace: &Trace, index: &Index, events: Span, marked: Option<Span>) -> Recording {
    if let Some(plan) = trace.cut() {
        return Recording { clock: plan.clock, span: plan.reach() };
    }

    let zero = index.zero.unwrap_or(events.from);
    let from = if events == Span::default() { zero } else { zero.min(events.from) };
    let span = Span::new(from, events.to.max(index.last.unwrap_or(zero)));
    Recording {
        clock: Clock { zero, wall_offset: index.wall_offset },
        span: span.joined(marked.unwrap_or(span)),
    }
}

fn is_replaced_by_plan(body: &Body) -> bool {
    match body {
        Body::Event(Event::Mark(mark)) => mark.id.is_none(),
        Body::Event(event) => event.kind() == Kinds::NOTICES,
        Body::Linux(record) => record.event.kind().any_of(Kinds::MARKS | Kinds::NOTICES),
        Body::Planned(_) => false,
    }
}

impl Trace {
    /// Whether Linux wake-ups are taken from `sched_waking`.
    #[doc(hidden)]
    pub fn has_waking(&self, monitor: &Monitor) -> Fallible<bool> {
        if let Some(known) = self.cut().map(|plan| plan.has_waking).or(self.has_waking.get().copied()) {
            return Ok(known);
        }
        let Opened { index, reader } = self.opened(monitor)?;
        if !reader.may_be_of_linux() {
            return Ok(false);
        }
        let is_waking = |record: &Record| {
            matches!(
                record.body,
                Body::Linux(LinuxRecord { event: KernelEvent::Wake { kind: WakeKind::Waking, .. }, .. })
            )
        };
        let mut scratch = Scratch::default();
        let mut probed = 0;
        let mut found = false;
        for (chunk, _) in merge::in_start_order(&index.chunks, Kinds::WAKE_UPS) {
            let mut decoded = Decoded::default();
            reader.decode(chunk, Kinds::WAKE_UPS, &mut scratch, &mut decoded)?;
            found = decoded.records.iter().any(is_waking);
            probed += chunk.weight as usize;
            if found || probed > PROBED_RECORDS {
                break;
            }
        }
        Ok(*self.has_waking.get_or_init(|| found))
    }

    /// Takes a pass over the file, unless one has been made.
    #[doc(hidden)]
    pub fn recording(&self, monitor: &Monitor) -> Result<Recording, Error> {
        if self.recording.get().is_none() {
            let wanted = Kinds::DATING;
            run_pass(self, wanted, monitor, |_| ControlFlow::Continue(()), || {})
                .map_err(|kind| kind.at(self.path()))?;
        }
        Ok(self.recording.get().copied().unwrap_or_default())
    }

    /// The instant that users count from: an ETL header's stamp, or else the earliest scheduler event.
    ///
    /// The first call may read the whole file.
    pub fn time_zero(&self) -> Result<Time, Error> {
        Ok(self.recording(&Monitor::default())?.clock.zero)
    }
}
