//! A document's stacks. They are read after its timeline, then named from files, then from servers.
//! Each step is shown as it ends, so nothing waits for a symbol.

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

/// Enough for the widest screen.
const LOAD_COLUMNS: usize = 2048;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Read,
    Name,
    Fetch,
}

/// What a step gives.
pub struct LoadedStacks {
    pub code: Code,
    /// For the page about the trace.
    pub facts: Vec<(&'static str, String)>,
    /// In a trace without switches, samples show how busy it is: for each thread, and for equal parts of its span.
    pub sampled_by_thread: Arc<[u64]>,
    pub sampled_over_time: Vec<u64>,
}

#[derive(Default)]
pub struct CodeLoader {
    pub symbolizer: Arc<Symbolizer>,
    pub loaded: Option<Arc<LoadedStacks>>,
    /// Rises with each step.
    pub version: u64,
    /// Why there are no stacks after all.
    pub failure: Option<String>,
    stage: Stage,
    job: Option<Job<Result<LoadedStacks, Error>>>,
}

impl LoadedStacks {
    fn of(code: Code, timeline: &Timeline) -> LoadedStacks {
        let (sampled_by_thread, sampled_over_time) = match timeline.coverage.lacks_switches {
            true => (code.sampled_by_thread(timeline).into(), code.sampled_over(timeline.span, LOAD_COLUMNS)),
            false => Default::default(),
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

    /// Once the timeline is complete.
    pub fn start(&mut self, trace: &Arc<Trace>, reader: &TimelineReader) {
        let trace = Arc::clone(trace);
        let symbolizer = Arc::clone(&self.symbolizer);
        self.job = load::stacks::has_stacks(&trace).then(|| {
            reader.spawn(move |timeline, monitor| {
                Ok(LoadedStacks::of(naming::load_code(&trace, timeline, &symbolizer, monitor)?, timeline))
            })
        });
    }

    pub fn update(&mut self, trace: &Arc<Trace>, reader: &TimelineReader) {
        let was_stopped = self.job.as_ref().is_some_and(|job| job.monitor.is_stopped());
        let loaded = match Job::finish(&mut self.job, Duration::ZERO) {
            Some(Ok(loaded)) if !loaded.code.stacks.is_empty() => {
                Arc::clone(self.loaded.insert(Arc::new(loaded)))
            }
            Some(Err(error)) if !matches!(error.kind, ErrorKind::Stopped) => {
                return self.failure = Some(error.kind.to_string());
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
            let code = match stage {
                Stage::Read | Stage::Name => naming::named(&loaded.code, &symbolizer, &|_| true, monitor),
                Stage::Fetch => match naming::unwound_further(&trace, &loaded.code, &symbolizer, monitor) {
                    Some(longer) => naming::fetched(
                        &naming::named(&longer, &symbolizer, &|_| true, &Monitor::default()),
                        &symbolizer,
                        &|_| true,
                        monitor,
                    ),
                    None => naming::fetched(&loaded.code, &symbolizer, &|_| true, monitor),
                },
            };
            Ok(LoadedStacks::of(code, timeline))
        }));
    }

    /// It has stacks, or is still reading what may be some.
    pub fn is_expected(&self) -> bool {
        self.loaded.is_some() || self.job.is_some()
    }

    /// Of the step that is under way.
    pub fn monitor(&self) -> Option<&Monitor> {
        self.job.as_ref().map(|job| &job.monitor)
    }

    pub fn is_fetching(&self) -> bool {
        self.stage == Stage::Fetch && self.monitor().is_some_and(|monitor| !monitor.is_stopped())
    }

    /// What has come so far stays.
    pub fn stop(&self) {
        self.monitor().inspect(|monitor| monitor.stop());
    }

    /// It also waits, so that no half-fetched or unpacked file is left behind.
    pub fn close(&mut self) {
        self.job.take().into_iter().for_each(Job::cancel_and_wait);
    }
}
