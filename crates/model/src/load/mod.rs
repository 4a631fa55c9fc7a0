//! Loads a trace into memory. This file builds the timeline, while other threads may already read it.
//!
//! Lanes are never revised, so the builder must know the trace's *coverage* ahead: which CPUs, threads and times were
//! recorded. The reader gives what the file states, and a survey of the first 16,000 events adds what they show. Nearly
//! always that is enough. If later events contradict it, all events are surveyed and the timeline is built again.
//!
//! One lock guards the timeline, and readers go first. The loader holds it for 256 events at a time.
//!
//! - `cached`: the same load through the cache. `sections` caches the results of the later passes.
//! - `activity`, `stacks` and `start_modules`: those later passes, each made only when something needs it.
//! - `alignment`: corrects the times of Perfetto's stacks at switches.
//!
//! A *pass* is one read of the trace's events. A *cut* is a range of a trace that was saved as a file of its own. It
//! needs no survey, since its stored *plan* gives the coverage. A *lane* is the intervals of one thread or CPU, and a
//! *survey* reads events only to infer the coverage.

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
use runlane_trace::stream::{CacheUse, Trace, run_pass, run_pass_inlined};

use crate::timeline::{Builder, InferredCoverage, Setup, Survey, ThreadCensus, Timeline};

/// The path that stands for standard input.
const STANDARD_INPUT: &str = "-";
/// Events applied in one hold of the lock, which then lasts some tens of microseconds.
const EVENTS_PER_LOCK: usize = 256;
/// How many events are surveyed before building starts. That is enough for a recorder to have started on every CPU, and
/// about a millisecond's work.
const SURVEYED_EVENTS: usize = 16 << 10;
/// Beyond this many threads, a pass counts all of them before more lanes are made. A trace with too many is then
/// refused before it takes much memory.
const THREADS_BEFORE_CENSUS: usize = 128 << 10;

/// A timeline that can be read while it loads. A new reader joins existing readers at once, even if the loader is
/// waiting. Otherwise a key press would queue behind the loader until some long background job had ended.
pub type SharedTimeline = RecursiveRwLock<Timeline>;

/// Fills an empty timeline. After a failure, the timeline holds whatever had loaded.
pub fn load_into(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Result<(), Error> {
    fill(trace, shared, monitor).map(drop).map_err(|kind| kind.at(trace.path()))
}

/// How [`fill`] arrived at its timeline.
#[derive(PartialEq)]
enum FillOutcome {
    /// The first try succeeded, so the timeline only ever grew.
    InPlace,
    /// What readers saw during the load has been thrown away.
    Replaced,
}

/// Builds the timeline, and builds it again after a full survey if the first try's coverage proves wrong.
fn fill(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Fallible<FillOutcome> {
    let mut first_try = Loader::new(trace, shared, monitor)?;
    if let Some(plan) = trace.cut() {
        let is_final = true;
        first_try.begin(Setup::for_cut(plan, &first_try.index.coverage), is_final);
    }
    if first_try.run(monitor)? == PassOutcome::Built {
        return Ok(FillOutcome::InPlace);
    }
    // Readers hold indices of threads. The new timeline numbers them alike, but must not be seen while it has fewer, so
    // it is built aside.
    let rebuilt = SharedTimeline::default();
    let mut second_try = Loader::new(trace, &rebuilt, monitor)?;
    let is_final = true;
    second_try.begin_with_survey(survey_all(trace, second_try.survey(), monitor)?, is_final);
    second_try.run(monitor)?;
    *shared.write() = rebuilt.into_inner();
    Ok(FillOutcome::Replaced)
}

/// Surveys every event, in a pass of its own.
fn survey_all(trace: &Trace, mut survey: Survey, monitor: &Monitor) -> Fallible<InferredCoverage> {
    let mut observe = |event: Event| {
        survey.observe(&event);
        if survey.thread_count() > limits::THREADS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    run_pass(trace, Kinds::TIMELINE, monitor, &mut observe)?;
    // The survey's count can include the idle thread, which does not count towards the limit.
    limits::check_threads(survey.thread_count().saturating_sub(1))?;
    let is_whole = true;
    Ok(survey.conclude(is_whole))
}

/// Counts the threads in a pass of its own, and fails if there are too many.
fn count_threads(trace: &Trace, monitor: &Monitor) -> Fallible<()> {
    let mut census = ThreadCensus::default();
    let mut count = |event: Event| {
        census.observe(&event);
        let goes_on = census.lifetimes() <= limits::THREADS && !monitor.is_stopped();
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    run_pass(trace, Kinds::TIMELINE, &Monitor::default(), &mut count)?;
    limits::check_threads(census.lifetimes())
}

/// How one try at building the timeline ended.
#[derive(PartialEq)]
enum PassOutcome {
    Built,
    /// The coverage that the try started with cannot be trusted, so all events must be surveyed first.
    NeedsSurvey,
}

/// One try at building the timeline, in one pass over the trace.
struct Loader<'a> {
    trace: &'a Trace,
    index: &'a Index,
    shared: &'a SharedTimeline,
    /// The trace's wake-ups are `sched_waking` events.
    has_waking: bool,
    /// The first events, which are held back until their survey has given the coverage.
    held: Vec<Event>,
    /// `None` until the coverage is known.
    builder: Option<Builder<'a>>,
    /// The coverage comes from all the events or from a cut's plan, so no event can force another try.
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
            held: Vec::with_capacity(SURVEYED_EVENTS),
            builder: None,
            is_final: false,
            has_counted_threads: false,
        })
    }

    /// A survey that has seen no events yet.
    fn survey(&self) -> Survey<'a> {
        let index = self.index;
        Survey::new(&index.coverage, &index.clues, index.cpus, self.has_waking)
    }

    /// Makes the builder. `is_final` says that no event can force another try.
    fn begin(&mut self, setup: Setup<'a>, is_final: bool) {
        let mut timeline = self.shared.write();
        let sections = self.trace.cut().map(|plan| &plan.sections);
        timeline.os = sections.and_then(|sections| sections.os).unwrap_or(self.index.os);
        timeline.source_had_unread_events =
            sections.is_some_and(|sections| sections.has_unread_events == Some(true));
        timeline.has_sampled_states = sections
            .and_then(|sections| sections.has_sampled_states)
            .unwrap_or(self.index.has_sampled_states);
        timeline.source_top_frequency = sections.and_then(|sections| sections.top_frequency);
        timeline.starts_cpus_in_turn = self.trace.format_name() == "perf" && !self.index.clues.rings_wrapped;
        self.builder = Some(Builder::new(setup, &mut timeline));
        self.is_final = is_final;
    }

    fn begin_with_survey(&mut self, inferred: InferredCoverage, is_final: bool) {
        let index = self.index;
        let setup = Setup {
            cpus: index.cpus,
            zero: index.zero,
            wall_offset: index.wall_offset,
            coverage: inferred.coverage,
            has_wake_ups: inferred.has_wake_ups,
            has_waking: self.has_waking,
            trusts_target_cpus: true,
            cut: None,
        };
        self.begin(setup, is_final);
    }

    /// Makes the pass: another thread reads and merges the events, and this one builds the lanes.
    fn run(mut self, monitor: &Monitor) -> Fallible<PassOutcome> {
        let trace = self.trace;
        let mut ended_early = None;
        let problems = parallel::pipe(
            |pipe: &mut Pipe<Event>| {
                run_pass_inlined(
                    trace,
                    Kinds::TIMELINE,
                    monitor,
                    #[inline(always)]
                    |event| pipe.push(event),
                    || {},
                )
            },
            |events| {
                let flow = self.consume(events.as_slice(), monitor);
                events.for_each(Event::discard);
                flow.map_break(|ending| ended_early = Some(ending))
            },
        );
        // A short trace ends while all its events are still held.
        if ended_early.is_none() && self.builder.is_none() {
            let is_whole = true;
            ended_early = self.survey_and_build_held(is_whole, monitor).break_value();
        }
        let mut timeline = self.shared.write();
        let Some(builder) = self.builder else { return ended_early.unwrap_or(Ok(PassOutcome::NeedsSurvey)) };
        let outcome = match (ended_early, problems) {
            (Some(ending), _) => ending,
            (None, Err(kind)) => Err(kind),
            (None, Ok(_)) if !self.is_final && builder.contradicts_coverage_at_end(&timeline) => {
                Ok(PassOutcome::NeedsSurvey)
            }
            (None, Ok(problems)) => {
                timeline.problems = problems;
                Ok(PassOutcome::Built)
            }
        };
        if !matches!(outcome, Ok(PassOutcome::NeedsSurvey)) {
            builder.finish(&mut timeline);
            timeline.reach =
                trace.recording.get().map_or(timeline.span, |recording| recording.span).joined(timeline.span);
        }
        outcome
    }

    /// Takes the next events of the pass. Breaks with the try's result if it must end early.
    fn consume(&mut self, events: &[Event], monitor: &Monitor) -> ControlFlow<Fallible<PassOutcome>> {
        if self.builder.is_some() {
            return self.build(events, monitor);
        }
        self.held.extend_from_slice(events);
        if self.held.len() < SURVEYED_EVENTS {
            ControlFlow::Continue(())
        } else {
            let is_whole = false;
            self.survey_and_build_held(is_whole, monitor)
        }
    }

    /// Surveys the held events, makes the builder, and applies them. `is_whole` says that the trace has no other
    /// events.
    fn survey_and_build_held(
        &mut self,
        is_whole: bool,
        monitor: &Monitor,
    ) -> ControlFlow<Fallible<PassOutcome>> {
        let held = std::mem::take(&mut self.held);
        let mut survey = self.survey();
        for event in &held {
            survey.observe(event);
        }
        let inferred = survey.conclude(is_whole);
        if !is_whole && !inferred.holds_for_the_rest {
            return ControlFlow::Break(Ok(PassOutcome::NeedsSurvey));
        }
        self.begin_with_survey(inferred, is_whole);
        self.build(&held, monitor)
    }

    /// Applies events to the timeline, and lets readers in between batches.
    fn build(&mut self, events: &[Event], monitor: &Monitor) -> ControlFlow<Fallible<PassOutcome>> {
        let Some(builder) = &mut self.builder else { return ControlFlow::Continue(()) };
        let mut thread_count = 0;
        for batch in events.chunks(EVENTS_PER_LOCK) {
            let mut timeline = self.shared.write();
            builder.apply(&mut timeline, batch);
            thread_count = timeline.threads.len();
            // A waiting reader gets the lock next, however soon the loader asks again.
            RecursiveRwLockWriteGuard::unlock_fair(timeline);
        }
        if !self.is_final && builder.contradicts_coverage() {
            return ControlFlow::Break(Ok(PassOutcome::NeedsSurvey));
        }
        match self.check_arena().and_then(|()| self.check_thread_count(thread_count, monitor)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(refusal) => ControlFlow::Break(Err(refusal)),
        }
    }

    /// Fails if memory ran short and the arena could not move to a temporary file.
    fn check_arena(&self) -> Fallible<()> {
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

/// Loads a timeline that nobody reads meanwhile. It does not use the cache.
pub fn load(trace: &Trace, monitor: &Monitor) -> Result<Timeline, Error> {
    let shared = SharedTimeline::default();
    load_into(trace, &shared, monitor)?;
    Ok(shared.into_inner())
}

/// A timeline with no threads. It has the problems that are known without decoding the scheduler's events, such as
/// lost events.
pub fn problems_only(trace: &Trace) -> Result<Timeline, Error> {
    let problems = run_pass(trace, Kinds::NONE, &Monitor::default(), &mut |_| ControlFlow::Continue(()));
    let mut timeline = Timeline::default();
    timeline.problems = problems.map_err(|kind| kind.at(trace.path()))?;
    Ok(timeline)
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path, monitor: &Monitor) -> Result<Trace, Error> {
    if path == Path::new(STANDARD_INPUT) {
        Trace::from_pipe(Path::new("standard input"), &mut std::io::stdin().lock(), monitor)
    } else {
        Trace::open_with(path, CacheUse::Allowed, monitor)
    }
}
