//! One pass over a trace: its chunks are decoded and merged into time order, Linux records are translated into events,
//! and in a cut the events are trimmed to its span. A pass reads and decodes only the kinds of event that are wanted.
//!
//! - A *chunk* is a piece of the file that decodes on its own, into *records*. A record is an event, or a Linux event
//!   that has yet to be translated.
//! - A *momentary* record, such as a switch, matters only at its own time, unlike a thread's name. A chunk with only
//!   such records is *skippable*: work on another time range need not read it.
//! - *Activity* is slices, counters, interrupts and disk requests. A Linux *step* is a beginning, an end or a reading
//!   from which activity is paired up.
//! - A *notice* reports lost events, a suspension of the machine, or a *swap*: two threads exchanging tids in an exec.
//! - A *cut* is a time range of a trace, exported as a trace of its own. Its *plan* stores what its events alone cannot
//!   give.
//! - A *recorded* mark is a comment that the recording itself holds. A *stored* mark was added with runlane.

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

/// How many records at the start of a trace are searched for a `sched_waking`. If none of them is one, the trace is
/// taken not to have that event.
const PROBED_RECORDS: usize = 100_000;

/// Gives `sink` the events of the `wanted` kinds, and perhaps others, until it breaks. Returns the problems that were
/// found.
pub fn run_pass(
    trace: &Trace,
    wanted: Kinds,
    monitor: &Monitor,
    sink: &mut dyn FnMut(Event) -> ControlFlow<()>,
) -> Fallible<Problems> {
    run_pass_inlined(trace, wanted, monitor, sink, || {})
}

/// Like [`run_pass`], and calls `after_chunk` whenever a chunk has been decoded. The whole pass is compiled again for
/// each sink, which makes it faster to run and slower to build, so this is only for passes over very many events.
pub fn run_pass_inlined(
    trace: &Trace,
    wanted: Kinds,
    monitor: &Monitor,
    sink: impl FnMut(Event) -> ControlFlow<()>,
    mut after_chunk: impl FnMut(),
) -> Fallible<Problems> {
    let Opened { index, reader } = trace.opened(monitor)?;
    let has_waking = wanted.intersects(Kinds::WAKE_UPS) && trace.has_waking(monitor)?;
    let mut problems = known_problems(trace, index);
    let (activity, decoded_kinds) = ActivitySource::new(trace, &**reader, wanted, &mut problems);
    let mut chunks = Cow::Borrowed(&index.chunks[..]);
    if decoded_kinds.intersects(Kinds::ACTIVITY) {
        chunks.to_mut().extend(reader.activity_chunks(index, monitor)?);
    }
    let mut pass = Pass {
        activity,
        translates: wanted.without(Kinds::ACTIVITY | Kinds::NOTICES) != Kinds::NONE,
        translator: Translator::new(has_waking, trace.cut()),
        cut: trace.cut().map(|plan| plan.span),
        now: Time::MIN,
        late_count: 0,
        outlet: Outlet {
            sink,
            flow: ControlFlow::Continue(()),
            scheduler_span: None,
            fallback_span: None,
            marks_span: None,
            losses: Problems::default(),
        },
    };
    let skippable_chunks = Mutex::new(Vec::new());
    let decode = |chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded| {
        reader.decode(chunk, decoded_kinds, scratch, out)?;
        *trace.seen.lock() |= out.seen;
        // Until the trace knows its skippable chunks, each is noted by its position in `chunks`.
        let knows_skippable_chunks = trace.skippable_chunks.get().is_some();
        if !knows_skippable_chunks
            && let Some(span) = out.skippable_span
            && let Some(number) = chunks.element_offset(chunk)
        {
            skippable_chunks.lock().push(SkippableChunk { number, span });
        }
        Ok(())
    };
    let stage = if pass.translates { "loading" } else { "reading tracks" };
    let input = Input {
        stage,
        decode: &decode,
        chunks: &chunks,
        notices: notices(trace, index),
        wanted: decoded_kinds,
    };
    merge::merge(
        input,
        monitor,
        |Visited { record, payloads, .. }| pass.record(record, payloads),
        |found| {
            problems.merge(found);
            after_chunk();
        },
    )?;
    limits::check_threads(pass.translator.task_count())?;
    pass.translator.finish(&mut pass.outlet);
    if let Some(activity) = pass.activity.take() {
        // Activity that is still open lasts until the recording's end or, if that is not known yet, the latest record.
        let end = trace.recording.get().map_or(pass.now, |recording| recording.span.to);
        activity.finish(end, &mut pass.outlet);
    }
    problems.merge(&pass.outlet.losses);
    if pass.late_count > 0 {
        problems.add(ProblemKind::OutOfOrder, pass.late_count, || {
            "events lie too far from their place in time, and were left out; the file may be damaged or joined from several".to_owned()
        });
    }
    // If the pass ran to the end, and read every kind of event that can set the recording's start or end, it has
    // learned the recording's span and the skippable chunks. The trace keeps both for later.
    if pass.outlet.flow.is_continue() && wanted.contains(Kinds::SPAN_SETTING) {
        trace.recording.get_or_init(|| {
            let events = pass.outlet.scheduler_span.or(pass.outlet.fallback_span).unwrap_or_default();
            recording(trace, index, events, pass.outlet.marks_span)
        });
        trace.skippable_chunks.get_or_init(|| {
            let mut found = skippable_chunks.into_inner();
            found.sort_unstable_by_key(|chunk| chunk.number);
            found
        });
    }
    Ok(problems)
}

/// The problems that were found before the pass, while the file was opened.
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

/// The records that no chunk yields: those that were found while indexing the file, and the stored marks. In a cut, the
/// losses, tid swaps and recorded marks come from the plan instead of the reader, because they may begin or end outside
/// the cut, where only the plan knows their times.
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

/// The state of a pass, which sees each record in time order.
struct Pass<'a, Sink> {
    activity: Option<ActivitySource<'a>>,
    /// Whether more than activity is wanted, so that Linux records must be translated into events.
    translates: bool,
    translator: Translator,
    /// The span of a trace that is a cut.
    cut: Option<Span>,
    /// The time of the latest momentary record, that is, of one that matters only at its own time.
    now: Time,
    /// How many momentary records were dropped for coming out of order.
    late_count: u64,
    outlet: Outlet<Sink>,
}

impl<Sink: FnMut(Event) -> ControlFlow<()>> Pass<'_, Sink> {
    #[inline]
    fn record(&mut self, record: &Record, payloads: &Payloads) -> ControlFlow<()> {
        if self.activity.is_some() {
            let is_only_for_activity = self.feed_activity(record, payloads);
            if is_only_for_activity {
                return self.outlet.flow;
            }
        }
        if record.is_momentary() {
            if self.cut.is_some_and(|cut| !cut.contains(record.time)) {
                return ControlFlow::Continue(());
            }
            if record.time < self.now {
                self.late_count += 1;
                return ControlFlow::Continue(());
            }
            self.now = record.time;
        } else if self.cut.is_some() && is_replaced_by_plan(&record.body) {
            return ControlFlow::Continue(());
        }
        match &record.body {
            Body::Linux(linux) => self.translator.translate(record.time, linux, payloads, &mut self.outlet),
            // For speed, a switch, the commonest event, is emitted directly, without `clone` or the translator.
            Body::Event(Event::Switch(switch)) => self.outlet.emit(Event::Switch(*switch)),
            Body::Event(event) | Body::Planned(event) => {
                self.translator.observe(event);
                self.outlet.emit(event.clone());
            }
        }
        // Past the limit on threads the pass stops, and `run_pass` reports the error.
        if self.translator.task_count() > limits::THREADS { ControlFlow::Break(()) } else { self.outlet.flow }
    }

    /// Gives the record to the source of activity. Returns whether nothing else needs the record.
    #[inline(never)]
    fn feed_activity(&mut self, record: &Record, payloads: &Payloads) -> bool {
        if let Some(activity) = &mut self.activity {
            activity.record(record, payloads, &mut self.outlet);
        }
        let Body::Linux(linux) = &record.body else { return false };
        !self.translates || matches!(linux.event, KernelEvent::Step(_))
    }
}

/// Hands events to the sink, and notes what the end of the pass needs.
struct Outlet<Sink> {
    sink: Sink,
    /// `Break` once the sink wants no more events.
    flow: ControlFlow<()>,
    /// From the first scheduler event to the last.
    scheduler_span: Option<Span>,
    /// From the first to the last recorded mark or event that describes a thread or a process. It stands in for
    /// `scheduler_span` in a trace with no scheduler events.
    fallback_span: Option<Span>,
    /// From the earliest recorded mark to the latest.
    marks_span: Option<Span>,
    losses: Problems,
}

impl<Sink> Outlet<Sink> {
    /// Notes an event that is not the scheduler's. Always inlined, since a call would force the event into memory.
    #[inline(always)]
    fn note(&mut self, event: &Event) {
        if event.dates_the_recording() {
            Span::extend(&mut self.fallback_span, event.time());
        }
        if let Event::Loss(loss) = event {
            count_loss(loss, &mut self.losses);
        }
        if let Event::Mark(mark) = event
            && mark.is_recorded()
        {
            self.marks_span = Some(self.marks_span.unwrap_or(mark.span()).joined(mark.span()));
        }
    }
}

impl<Sink: FnMut(Event) -> ControlFlow<()>> Emit for Outlet<Sink> {
    /// Always inlined, so that where the kind of event is known, the event is built straight into the sink's buffer.
    #[inline(always)]
    fn emit(&mut self, event: Event) {
        if event.kind().intersects(Kinds::SCHEDULER) {
            Span::extend(&mut self.scheduler_span, event.time());
        } else {
            self.note(&event);
        }
        if self.flow.is_continue() {
            self.flow = (self.sink)(event);
        } else {
            event.discard();
        }
    }
}

fn count_loss(loss: &Loss, problems: &mut Problems) {
    let message = || {
        let cpu = loss.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
        let when = if loss.span.to == Time::MAX {
            "at the end".to_owned()
        } else {
            let seconds = loss.span.to.nanos() / 1_000_000_000;
            let nanos = loss.span.to.nanos() % 1_000_000_000;
            format!("before @{seconds}.{nanos:09}")
        };
        format!(
            "events were lost, first{cpu} {when}; what they overlap is unknown, so record with larger buffers"
        )
    };
    // A loss counts as at least one event, even if the trace gives no count.
    problems.add(ProblemKind::LostEvents, loss.count.unwrap_or(1).max(1), message);
}

/// The recording's clock and span, from the span of its `events` and that of its recorded marks.
fn recording(trace: &Trace, index: &Index, events: Span, marked: Option<Span>) -> Recording {
    if let Some(plan) = trace.cut() {
        // A cut keeps its source's clock, and spans the range that was asked for when it was exported.
        return Recording { clock: plan.clock, span: plan.reach() };
    }

    // Time zero is the header's, or else the first event's. The span is widened to hold time zero, the latest event
    // that the reader knows of, and the marks. `events` is the default span if there were no events.
    let zero = index.zero.unwrap_or(events.from);
    let has_events = events != Span::default();
    let from = if has_events { zero.min(events.from) } else { zero };
    let span = Span::new(from, events.to.max(index.last.unwrap_or(zero)));
    Recording {
        clock: Clock { zero, wall_offset: index.wall_offset },
        span: span.joined(marked.unwrap_or(span)),
    }
}

/// Whether a cut's plan has its own version of this record. See [`notices`].
fn is_replaced_by_plan(body: &Body) -> bool {
    match body {
        Body::Event(Event::Mark(mark)) => mark.is_recorded(),
        Body::Event(event) => event.kind() == Kinds::NOTICES,
        Body::Linux(record) => record.event.kind().intersects(Kinds::MARKS | Kinds::NOTICES),
        Body::Planned(_) => false,
    }
}

impl Trace {
    /// Whether Linux wake-ups are taken from `sched_waking`, which they are if the trace has it. Otherwise they are
    /// taken from `sched_wakeup`.
    #[doc(hidden)]
    pub fn has_waking(&self, monitor: &Monitor) -> Fallible<bool> {
        if let Some(known) = self.cut().map(|plan| plan.has_waking).or(self.has_waking.get().copied()) {
            return Ok(known);
        }
        let Opened { index, reader } = self.opened(monitor)?;
        if !reader.may_yield_linux_records() {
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
            // A chunk's weight is roughly its number of records.
            probed += chunk.weight as usize;
            if found || probed > PROBED_RECORDS {
                break;
            }
        }
        Ok(*self.has_waking.get_or_init(|| found))
    }

    /// The recording's clock and span. Takes a pass over the file, unless an earlier pass has found them.
    #[doc(hidden)]
    pub fn recording(&self, monitor: &Monitor) -> Result<Recording, Error> {
        if self.recording.get().is_none() {
            run_pass(self, Kinds::SPAN_SETTING, monitor, &mut |_| ControlFlow::Continue(()))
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
