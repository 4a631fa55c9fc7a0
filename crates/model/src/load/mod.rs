//! The consumer that builds a timeline from a trace, while others may read it.
//!
//! Lanes are never revised, so the builder must know the trace's coverage ahead. The first events are surveyed
//! for it, and nearly always that is enough. If later ones say otherwise, all are surveyed and built again.

pub mod activity;
mod alignment;
pub mod cached;
pub mod sections;
pub mod stacks;
mod start_modules;

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use parking_lot::{RecursiveRwLock, RecursiveRwLockWriteGuard};
pub use start_modules::add_start_modules;

use runlane_trace::base::error::{Error, Fallible};
use runlane_trace::base::limits;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::parallel::{self, Pipe};
use runlane_trace::event::{Event, Kinds};
use runlane_trace::format::reader::Index;
pub use runlane_trace::os::memory::set_ceiling;
use runlane_trace::stream::{CacheUse, Trace, run_pass};

use crate::timeline::{Builder, Census, Findings, Setup, Survey, Timeline};

/// Events applied in one hold of the lock: some tens of microseconds.
const BATCH: usize = 256;
/// Enough for a recorder to have started on every CPU, and about a millisecond's work.
const SURVEYED_AHEAD: usize = 16 << 10;
/// Beyond this many threads, all are counted before more lanes are made, so that too many cost little memory.
const THREADS_BEFORE_CENSUS: usize = 128 << 10;

/// A reader joins any other at once, ahead of the loader. Behind it, a key would wait for a job to end.
pub type SharedTimeline = RecursiveRwLock<Timeline>;

/// Fills an empty timeline. After a failure it holds what had loaded.
pub fn load_into(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Result<(), Error> {
    fill(trace, shared, monitor).map(drop).map_err(|kind| kind.at(trace.path()))
}

/// For a file that has grown. Readers hold indices, so a timeline is replaced only by one that has them all.
pub fn load_again(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Result<(), Error> {
    let mut new = load(trace, monitor)?;
    let mut old = shared.write();
    if new.threads.len() >= old.threads.len()
        && new.processes.len() >= old.processes.len()
        && new.cpu_count() >= old.cpu_count()
    {
        std::mem::swap(&mut new, &mut old);
    }
    Ok(())
}

#[derive(PartialEq)]
enum Filled {
    InPlace,
    /// What readers saw during the load has been thrown away.
    Replaced,
}

fn fill(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Fallible<Filled> {
    let mut first_try = Loader::new(trace, shared, monitor)?;
    if let Some(plan) = trace.cut() {
        first_try.begin(Setup::for_cut(plan, &first_try.index.coverage), true);
    }
    if first_try.run(monitor)? == Outcome::Built {
        return Ok(Filled::InPlace);
    }
    // Readers hold indices of threads. The new timeline numbers them alike, but must not be seen with fewer.
    let rebuilt = SharedTimeline::default();
    let mut second_try = Loader::new(trace, &rebuilt, monitor)?;
    second_try.begin_after(survey_all(trace, second_try.survey(), monitor)?, true);
    second_try.run(monitor)?;
    *shared.write() = rebuilt.into_inner();
    Ok(Filled::Replaced)
}

fn survey_all(trace: &Trace, mut survey: Survey, monitor: &Monitor) -> Fallible<Findings> {
    let observe = |event: Event| {
        survey.observe(&event);
        if survey.thread_count() > limits::THREADS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    run_pass(trace, Kinds::TIMELINE, monitor, observe, || {})?;
    limits::check_threads(survey.thread_count().saturating_sub(1))?;
    Ok(survey.conclude(true))
}

fn count_threads(trace: &Trace, monitor: &Monitor) -> Fallible<()> {
    let mut census = Census::default();
    let count = |event: Event| {
        census.observe(&event);
        let goes_on = census.lifetimes() <= limits::THREADS && !monitor.is_stopped();
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    run_pass(trace, Kinds::TIMELINE, &Monitor::default(), count, || {})?;
    limits::check_threads(census.lifetimes())
}

#[derive(PartialEq)]
enum Outcome {
    Built,
    NeedsSurvey,
}

struct Loader<'a> {
    trace: &'a Trace,
    index: &'a Index,
    shared: &'a SharedTimeline,
    has_waking: bool,
    /// The events that wait for a builder.
    held: Vec<Event>,
    builder: Option<Builder<'a>>,
    /// The coverage comes from all the events, so none can surprise.
    is_final: bool,
    has_counted_threads: bool,
}

impl<'a> Loader<'a> {
    fn new(trace: &'a Trace, shared: &'a SharedTimeline, monitor: &Monitor) -> Fallible<Loader<'a>> {
        Ok(Loader {
            index: &trace.opened(monitor)?.index,
            trace,
            shared,
            has_waking: trace.has_waking(monitor)?,
            held: Vec::with_capacity(SURVEYED_AHEAD),
            builder: None,
            is_final: false,
            has_counted_threads: false,
        })
    }

    fn survey(&self) -> Survey<'a> {
        let index = self.index;
        Survey::new(&index.coverage, &index.clues, index.cpus, self.has_waking)
    }

    fn begin(&mut self, setup: Setup<'a>, is_final: bool) {
        let mut timeline = self.shared.write();
        let planned = self.trace.cut().and_then(|plan| plan.sections.os);
        timeline.os = planned.unwrap_or(self.index.os);
        timeline.source_had_unread_events =
            self.trace.cut().is_some_and(|plan| plan.sections.has_unread_events == Some(true));
        timeline.source_top_frequency = self.trace.cut().and_then(|plan| plan.sections.top_frequency);
        timeline.starts_cpus_in_turn = self.trace.format_name() == "perf" && !self.index.clues.rings_wrapped;
        self.builder = Some(Builder::new(setup, &mut timeline));
        self.is_final = is_final;
    }

    fn begin_after(&mut self, findings: Findings, is_final: bool) {
        let index = self.index;
        let setup = Setup {
            cpus: index.cpus,
            zero: index.zero,
            wall_offset: index.wall_offset,
            coverage: findings.coverage,
            has_wake_ups: findings.has_wake_ups,
            has_waking: self.has_waking,
            knows_queues: true,
            cut: None,
        };
        self.begin(setup, is_final);
    }

    fn run(mut self, monitor: &Monitor) -> Fallible<Outcome> {
        let trace = self.trace;
        let mut ended_early = None;
        let problems = parallel::pipe(
            |pipe: &mut Pipe<Event>| {
                run_pass(
                    trace,
                    Kinds::TIMELINE,
                    monitor,
                    #[inline(always)]
                    |event| pipe.push(event),
                    || {},
                )
            },
            |events| self.take(events, monitor).map_break(|ending| ended_early = Some(ending)),
        );
        if ended_early.is_none() && self.builder.is_none() {
            ended_early = self.release_held(true, monitor).break_value();
        }
        let mut timeline = self.shared.write();
        let Some(builder) = self.builder else { return ended_early.unwrap_or(Ok(Outcome::NeedsSurvey)) };
        let outcome = match (ended_early, problems) {
            (Some(ending), _) => ending,
            (None, Err(kind)) => Err(kind),
            (None, Ok(_)) if !self.is_final && builder.is_surprised_at_end(&timeline) => {
                Ok(Outcome::NeedsSurvey)
            }
            (None, Ok(problems)) => {
                timeline.problems = problems;
                Ok(Outcome::Built)
            }
        };
        if !matches!(outcome, Ok(Outcome::NeedsSurvey)) {
            builder.finish(&mut timeline);
            timeline.reach =
                trace.recording.get().map_or(timeline.span, |recording| recording.span).joined(timeline.span);
        }
        outcome
    }

    fn take(&mut self, events: &[Event], monitor: &Monitor) -> ControlFlow<Fallible<Outcome>> {
        if self.builder.is_some() {
            return self.build(events, monitor);
        }
        self.held.extend_from_slice(events);
        if self.held.len() < SURVEYED_AHEAD {
            ControlFlow::Continue(())
        } else {
            self.release_held(false, monitor)
        }
    }

    /// `is_whole`: the trace has no other events.
    fn release_held(&mut self, is_whole: bool, monitor: &Monitor) -> ControlFlow<Fallible<Outcome>> {
        let held = std::mem::take(&mut self.held);
        let mut survey = self.survey();
        held.iter().for_each(|event| survey.observe(event));
        let findings = survey.conclude(is_whole);
        if !is_whole && !findings.hold_for_the_rest {
            return ControlFlow::Break(Ok(Outcome::NeedsSurvey));
        }
        self.begin_after(findings, is_whole);
        self.build(&held, monitor)
    }

    fn build(&mut self, events: &[Event], monitor: &Monitor) -> ControlFlow<Fallible<Outcome>> {
        let Some(builder) = &mut self.builder else { return ControlFlow::Continue(()) };
        let mut threads = 0;
        for batch in events.chunks(BATCH) {
            let mut timeline = self.shared.write();
            builder.apply(&mut timeline, batch);
            threads = timeline.threads.len();
            let bytes_to_come = timeline.arena.byte_count() as f64 * (1.0 / monitor.fraction() - 1.0);
            timeline.arena.prepare_for(bytes_to_come as usize);
            // A waiting reader gets the lock next, however soon the loader asks again.
            RecursiveRwLockWriteGuard::unlock_fair(timeline);
        }
        if !self.is_final && builder.is_surprised() {
            return ControlFlow::Break(Ok(Outcome::NeedsSurvey));
        }
        match self.check_room().and_then(|()| self.check_thread_count(threads, monitor)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(refusal) => ControlFlow::Break(Err(refusal)),
        }
    }

    fn check_room(&self) -> Fallible<()> {
        match &self.shared.read().arena.failure {
            Some(failure) => Err(io::Error::new(failure.kind(), failure.to_string()).into()),
            None => Ok(()),
        }
    }

    fn check_thread_count(&mut self, so_far: usize, monitor: &Monitor) -> Fallible<()> {
        if so_far > THREADS_BEFORE_CENSUS && !self.has_counted_threads {
            self.has_counted_threads = true;
            count_threads(self.trace, monitor)?;
        }
        limits::check_threads(so_far)
    }
}

pub fn load(trace: &Trace, monitor: &Monitor) -> Result<Timeline, Error> {
    let shared = SharedTimeline::default();
    load_into(trace, &shared, monitor)?;
    Ok(shared.into_inner())
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path, monitor: &Monitor) -> Result<Trace, Error> {
    match path == Path::new("-") {
        true => Trace::from_pipe(Path::new("standard input"), &mut std::io::stdin().lock(), monitor),
        false => Trace::open_with(path, CacheUse::Allowed, monitor),
    }
}
