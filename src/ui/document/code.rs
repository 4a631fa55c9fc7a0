//! Loads a document's stacks in stages: they are read after its timeline, named from local files, and then named from
//! symbol servers. Each stage's result is shown as it ends, so nothing waits for a symbol.
//!
//! A *document* is an open trace. `Code` is a trace's stacks, with the function names that have been found for them.

use std::sync::Arc;
use std::time::Duration;

use runlane_analysis::code::Code;
use runlane_model::load;
use runlane_model::timeline::Timeline;
use runlane_symbols::Symbolizer;
use runlane_trace::base::error::{Error, ErrorKind};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stream::Trace;

use crate::naming;
use crate::report::symbols;
use crate::ui::jobs::{Job, TimelineReader};

/// The number of parts in [`LoadedStacks::sampled_over_time`]. It is enough for the widest screen.
const LOAD_COLUMNS: usize = 2048;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Read,
    Name,
    Fetch,
}

/// The result of one stage.
pub struct LoadedStacks {
    pub code: Code,
    /// Labelled lines for the page about the trace.
    pub facts: Vec<(&'static str, String)>,
    /// The weight of each thread's samples. Only a trace without switches has it, to show which threads are busy.
    pub sampled_by_thread: Arc<[u64]>,
    /// The weight of the samples in equal parts of the trace. It too is empty if the trace has switches.
    pub sampled_over_time: Vec<u64>,
}

#[derive(Default)]
pub struct CodeLoader {
    pub symbolizer: Arc<Symbolizer>,
    pub loaded: Option<Arc<LoadedStacks>>,
    /// Rises each time that `loaded` is replaced.
    pub version: u64,
    /// Why the stacks could not be read.
    pub failure: Option<String>,
    /// The stage that `job` is working on, or that ended last.
    stage: Stage,
    job: Option<Job<Result<LoadedStacks, Error>>>,
}

impl LoadedStacks {
    fn of(code: Code, timeline: &Timeline) -> LoadedStacks {
        let (sampled_by_thread, sampled_over_time) = if timeline.coverage.lacks_switches {
            (code.sampled_by_thread(timeline).into(), code.sampled_over(timeline.span, LOAD_COLUMNS))
        } else {
            Default::default()
        };
        LoadedStacks { facts: symbols::facts(&code), sampled_by_thread, sampled_over_time, code }
    }
}

impl CodeLoader {
    pub fn new(symbolizer: Symbolizer) -> CodeLoader {
        CodeLoader { symbolizer: Arc::new(symbolizer), ..CodeLoader::default() }
    }

    pub fn replace_symbolizer(&mut self, symbolizer: Symbolizer) {
        self.symbolizer = Arc::new(symbolizer);
        self.stage = Stage::Read;
    }

    /// Call this once the timeline is complete.
    pub fn start(&mut self, trace: &Arc<Trace>, reader: &TimelineReader) {
        let trace = Arc::clone(trace);
        let symbolizer = Arc::clone(&self.symbolizer);
        if !load::stacks::has_stacks(&trace) {
            self.job = None;
            return;
        }
        self.job = Some(reader.spawn(move |timeline, monitor| {
            Ok(LoadedStacks::of(naming::load_code(&trace, timeline, &symbolizer, monitor)?, timeline))
        }));
    }

    /// If a stage has ended, takes in its result and starts the next.
    pub fn update(&mut self, trace: &Arc<Trace>, reader: &TimelineReader) {
        let was_stopped = self.job.as_ref().is_some_and(|job| job.monitor.is_stopped());
        let loaded = match Job::finish(&mut self.job, Duration::ZERO) {
            Some(Ok(loaded)) if !loaded.code.stacks.is_empty() => {
                Arc::clone(self.loaded.insert(Arc::new(loaded)))
            }
            Some(Err(error)) if !matches!(error.kind, ErrorKind::Stopped) => {
                self.failure = Some(error.kind.to_string());
                return;
            }
            _ => return,
        };
        self.version += 1;
        self.stage = match self.stage {
            Stage::Read => Stage::Name,
            Stage::Name if self.symbolizer.sources.has_servers() && !was_stopped => Stage::Fetch,
            Stage::Name | Stage::Fetch => return,
        };
        let trace = Arc::clone(trace);
        let symbolizer = Arc::clone(&self.symbolizer);
        let stage = self.stage;
        self.job = Some(reader.spawn(move |timeline, monitor| {
            // `|_| true` asks for the names of all frames.
            let code = if stage != Stage::Fetch {
                naming::named(&loaded.code, &symbolizer, &|_| true, monitor)
            } else if let Some(unwound_further) =
                naming::unwind_with_fetched_binaries(&trace, &loaded.code, &symbolizer, monitor)
            {
                // A fresh monitor keeps the local names complete even if the user stops the fetching.
                let named = naming::named(&unwound_further, &symbolizer, &|_| true, &Monitor::default());
                naming::fetched(&named, &symbolizer, &|_| true, monitor)
            } else {
                naming::fetched(&loaded.code, &symbolizer, &|_| true, monitor)
            };
            Ok(LoadedStacks::of(code, timeline))
        }));
    }

    /// Whether the trace has stacks, or they are still being read.
    pub fn is_expected(&self) -> bool {
        self.loaded.is_some() || self.job.is_some()
    }

    /// The progress of the stage that is under way.
    pub fn monitor(&self) -> Option<&Monitor> {
        self.job.as_ref().map(|job| &job.monitor)
    }

    pub fn is_fetching(&self) -> bool {
        self.stage == Stage::Fetch && self.monitor().is_some_and(|monitor| !monitor.is_stopped())
    }

    /// Stops the current stage. The names that have been found stay.
    pub fn stop(&self) {
        if let Some(monitor) = self.monitor() {
            monitor.stop();
        }
    }

    /// Stops the current stage and waits for it, so that no half-fetched or unpacked file is left behind.
    pub fn close(&mut self) {
        if let Some(job) = self.job.take() {
            job.cancel_and_wait();
        }
    }
}
