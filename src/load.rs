//! The consumer that builds a timeline from a trace, while others may read it.

use std::ops::ControlFlow;
use std::path::Path;

use parking_lot::{RecursiveRwLock, RecursiveRwLockWriteGuard};

use crate::error::Error;
use crate::event::{Event, Kinds};
use crate::limits;
use crate::monitor::Monitor;
use crate::parallel::{self, Pipe};
use crate::stream::run_pass;
use crate::timeline::{Builder, ProcessIndex, Setup, Timeline};
use crate::trace::Trace;

/// Events applied in one hold of the lock: some tens of microseconds.
const BATCH: usize = 256;

/// A reader joins any other at once, ahead of the loader. Behind it, a key would wait for a job to end.
pub type SharedTimeline = RecursiveRwLock<Timeline>;

/// Fills an empty timeline. After a failure it holds what had loaded. Returns the index for folded groups.
pub fn load_into(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Result<ProcessIndex, Error> {
    let index = trace.index();
    let setup = Setup {
        cpus: index.cpus,
        zero: index.zero,
        wall_offset: index.wall_offset,
        watched: index.watched.as_ref(),
        cut: trace.cut(),
    };
    let mut builder = Builder::new(setup, &mut shared.write());
    let outcome = parallel::pipe(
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
        |events: &[Event]| events.chunks(BATCH).try_for_each(|batch| apply(&mut builder, shared, batch)),
    );
    let mut timeline = shared.write();
    let outcome = outcome.and_then(|problems| {
        timeline.problems = problems;
        limits::check_threads(timeline.threads.len())
    });
    builder.finish(&mut timeline);
    outcome.map_err(|kind| kind.at(trace.path()))?;
    Ok(ProcessIndex::build(&RecursiveRwLockWriteGuard::downgrade(timeline)))
}

fn apply(builder: &mut Builder, shared: &SharedTimeline, batch: &[Event]) -> ControlFlow<()> {
    let mut timeline = shared.write();
    builder.apply(&mut timeline, batch);
    let is_too_large = timeline.threads.len() > limits::THREADS;
    // A waiting reader gets the lock next, however soon the loader asks again.
    RecursiveRwLockWriteGuard::unlock_fair(timeline);
    if is_too_large { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

pub fn load(trace: &Trace, monitor: &Monitor) -> Result<(Timeline, ProcessIndex), Error> {
    let shared = SharedTimeline::default();
    let index = load_into(trace, &shared, monitor)?;
    Ok((shared.into_inner(), index))
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path, monitor: &Monitor) -> Result<Trace, Error> {
    match path == Path::new("-") {
        true => Trace::from_pipe(Path::new("standard input"), &mut std::io::stdin().lock(), monitor),
        false => Trace::open_monitored(path, monitor),
    }
}
