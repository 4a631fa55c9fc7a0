//! One pass over a trace: records are merged, translated, and trimmed to the span of a cut.

use std::ops::ControlFlow;

use super::merge::{self, Input};
use crate::error::{Error, Fallible};
use crate::event::{Clock, Event, Kinds, ProblemKind, Problems, Span, Time};
use crate::format::linux::{Action, LinuxRecord, Translator, WakeKind};
use crate::format::reader::{Body, Decoded, Record, Scratch};
use crate::limits;
use crate::monitor::Monitor;
use crate::trace::{Recording, Trace};

/// A trace with `sched_waking` has one within this many records of its start.
const PROBED_RECORDS: usize = 100_000;

/// Gives `sink` the events of `wanted` kinds, and perhaps others, until it breaks. Returns what went wrong.
pub fn run_pass(
    trace: &Trace,
    wanted: Kinds,
    monitor: &Monitor,
    mut sink: impl FnMut(Event) -> ControlFlow<()>,
    mut after_chunk: impl FnMut(),
) -> Fallible<Problems> {
    let has_waking = wanted.any_of(Kinds::WAKE_UPS) && trace.has_waking()?;
    let mut pass = Pass {
        translator: Translator::new(has_waking, trace.cut()),
        cut: trace.cut().map(|plan| plan.span),
        now: Time::MIN,
        late: 0,
        scheduled: None,
        any: None,
    };
    let mut problems = known_problems(trace);
    let mut flow = ControlFlow::Continue(());
    let mut losses = Problems::default();
    let mut emit = |event: Event, flow: &mut ControlFlow<()>| {
        if let Event::Loss(loss) = &event {
            let place = loss.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
            losses.add(ProblemKind::LostEvents, loss.count.unwrap_or(1).max(1), || {
                let (seconds, nanos) = (loss.span.to.nanos() / 1_000_000_000, loss.span.to.nanos() % 1_000_000_000);
                format!("events were lost, first{place} before @{seconds}.{nanos:09}; what they overlap is unknown, so record with larger buffers")
            });
        }
        if flow.is_continue() {
            *flow = sink(event);
        }
    };
    let input =
        Input { reader: trace.reader(), chunks: &trace.index().chunks, notices: notices(trace), wanted };
    let visit = |record: &Record| {
        pass.record(record, &mut |event| emit(event, &mut flow));
        if pass.translator.task_count() > limits::THREADS { ControlFlow::Break(()) } else { flow }
    };
    merge::merge(input, monitor, visit, |found| {
        problems.merge(found);
        after_chunk();
        Ok(())
    })?;
    limits::check_threads(pass.translator.task_count())?;
    pass.translator.finish(&mut |event| emit(event, &mut flow));
    problems.merge(&losses);
    if pass.late > 0 {
        problems.add(ProblemKind::OutOfOrder, pass.late, || {
            "events lie too far from their place in time, and were left out; the file may be damaged or joined from several".to_owned()
        });
    }
    if flow.is_continue() && wanted == wanted | Kinds::SCHEDULER | Kinds::MARKS {
        trace.recording.get_or_init(|| pass.recording(trace));
    }
    Ok(problems)
}

fn known_problems(trace: &Trace) -> Problems {
    let index = trace.index();
    let mut problems = index.problems.clone();
    let lost = trace.cut().map_or(index.unplaced_loss, |plan| plan.unplaced_loss);
    if lost > 0 {
        problems.add(ProblemKind::LostEvents, lost, || {
            "events were lost, and the trace does not say when; record with larger buffers".to_owned()
        });
    }
    for reason in [&index.stored.unreadable_marks, &index.stored.unreadable_cut].into_iter().flatten() {
        problems.add(ProblemKind::UnreadableBlock, 1, || reason.clone());
    }
    problems
}

/// A cut's plan stands in for the losses and marks that its reader would find, since it knows their other ends.
fn notices(trace: &Trace) -> Vec<Record> {
    let stored = trace.marks().into_iter().map(|mark| Event::Mark(Box::new(mark)).into());
    let Some(plan) = trace.cut() else {
        return trace.index().notices.iter().cloned().chain(stored).collect();
    };
    let (losses, swaps) =
        (plan.losses.iter().copied().map(Event::Loss), plan.swaps.iter().copied().map(Event::TidSwap));
    let recorded = plan.recorded_marks.iter().map(|mark| Event::Mark(Box::new(mark.clone())));
    let planned = losses
        .chain(swaps)
        .chain(recorded)
        .map(|event| Record { time: event.time(), body: Body::Planned(event) });
    planned.chain(stored).collect()
}

struct Pass {
    translator: Translator,
    cut: Option<Span>,
    now: Time,
    late: u64,
    /// From the first scheduler event to the last.
    scheduled: Option<Span>,
    /// The same for marks and rundowns.
    any: Option<Span>,
}

fn extend(span: &mut Option<Span>, time: Time) {
    let span = span.get_or_insert(Span::new(time, time));
    span.to = span.to.max(time);
}

impl Pass {
    #[inline]
    fn record(&mut self, record: &Record, emit: &mut impl FnMut(Event)) {
        if record.is_scheduler_event() {
            if self.cut.is_some_and(|cut| !cut.contains(record.time)) {
                return;
            }
            if record.time < self.now {
                self.late += 1;
                return;
            }
            self.now = record.time;
        } else if self.cut.is_some() && is_replaced_by_plan(&record.body) {
            return;
        }
        let mut emit = |event: Event| {
            match &event {
                event if event.kind().any_of(Kinds::SCHEDULER) => extend(&mut self.scheduled, record.time),
                Event::Mark(mark) if mark.id.is_some() => {}
                Event::Loss(_) => {}
                _ if record.time > Time::MIN => extend(&mut self.any, record.time),
                _ => {}
            }
            emit(event);
        };
        match &record.body {
            Body::Linux(linux) => self.translator.translate(record.time, linux, &mut emit),
            Body::Event(event) | Body::Planned(event) => {
                self.translator.observe(event);
                emit(event.clone());
            }
        }
    }

    fn recording(&self, trace: &Trace) -> Recording {
        if let Some(plan) = trace.cut() {
            return Recording { clock: plan.clock, span: plan.span };
        }
        let (index, events) = (trace.index(), self.scheduled.or(self.any).unwrap_or_default());
        let zero = index.zero.unwrap_or(events.from);
        Recording {
            clock: Clock { zero, wall_offset: index.wall_offset },
            span: Span::new(zero.min(events.from), events.to.max(index.last.unwrap_or(zero))),
        }
    }
}

fn is_replaced_by_plan(body: &Body) -> bool {
    match body {
        Body::Event(Event::Mark(mark)) => mark.id.is_none(),
        Body::Event(Event::Loss(_)) | Body::Linux(LinuxRecord { action: Action::Marker(_), .. }) => true,
        _ => false,
    }
}

impl Trace {
    /// Whether Linux wake-ups are taken from `sched_waking`.
    pub(crate) fn has_waking(&self) -> Fallible<bool> {
        if let Some(known) = self.cut().map(|plan| plan.has_waking).or(self.has_waking.get().copied()) {
            return Ok(known);
        }
        let is_waking = |record: &Record| {
            matches!(
                record.body,
                Body::Linux(LinuxRecord { action: Action::Wake { kind: WakeKind::Waking, .. }, .. })
            )
        };
        let (mut scratch, mut probed, mut found) = (Scratch::default(), 0, false);
        for (chunk, _) in merge::in_start_order(&self.index().chunks) {
            let mut decoded = Decoded::default();
            self.reader().decode(chunk, Kinds::WAKE_UPS, &mut scratch, &mut decoded)?;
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
            let wanted = Kinds::SCHEDULER | Kinds::MARKS;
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
