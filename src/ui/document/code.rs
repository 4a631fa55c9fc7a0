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
use crate::ui::jobs::{Job, Reading};

/// Enough for the widest screen.
const LOAD_COLUMNS: usize = 2048;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Step {
    #[default]
    Read,
    Name,
    Fetch,
}

/// What a step gives.
pub struct Known {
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
    pub known: Option<Arc<Known>>,
    /// Rises with each step.
    pub version: u64,
    /// Why there are no stacks after all.
    pub failure: Option<String>,
    step: Step,
    job: Option<Job<Result<Known, Error>>>,
}

impl Known {
    fn of(code: Code, timeline: &Timeline) -> Known {
        let (sampled_by_thread, sampled_over_time) = match timeline.coverage.lacks_switches {
            true => (code.sampled_by_thread(timeline).into(), code.sampled_over(timeline.span, LOAD_COLUMNS)),
            false => Default::default(),
        };
        Known { facts: symbols::facts(&code), sampled_by_thread, sampled_over_time, code }
    }
}

impl CodeLoader {
    pub fn new(symbolizer: Symbolizer) -> CodeLoader {
        CodeLoader { symbolizer: Arc::new(symbolizer), ..CodeLoader::default() }
    }

    pub fn replace_symbolizer(&mut self, symbolizer: Symbolizer) {
        self.symbolizer = Arc::new(symbolizer);
        self.step = Step::Read;
    }

    /// Once the timeline is complete.
    pub fn start(&mut self, trace: &Arc<Trace>, reading: &Reading) {
        let trace = Arc::clone(trace);
        let symbolizer = Arc::clone(&self.symbolizer);
        self.job = load::stacks::has_stacks(&trace).then(|| {
            reading.spawn(move |timeline, monitor| {
                Ok(Known::of(naming::load_code(&trace, timeline, &symbolizer, monitor)?, timeline))
            })
        });
    }

    pub fn update(&mut self, trace: &Arc<Trace>, reading: &Reading) {
        let was_stopped = self.job.as_ref().is_some_and(|job| job.monitor.is_stopped());
        let known = match Job::finish(&mut self.job, Duration::ZERO) {
            Some(Ok(known)) if !known.code.stacks.is_empty() => {
                Arc::clone(self.known.insert(Arc::new(known)))
            }
            Some(Err(error)) if !matches!(error.kind, ErrorKind::Stopped) => {
                return self.failure = Some(error.kind.to_string());
            }
            _ => return,
        };
        self.version += 1;
        self.step = match self.step {
            Step::Read => Step::Name,
            Step::Name if self.symbolizer.sources.has_servers() && !was_stopped => Step::Fetch,
            Step::Name | Step::Fetch => return,
        };
        let trace = Arc::clone(trace);
        let symbolizer = Arc::clone(&self.symbolizer);
        let step = self.step;
        self.job = Some(reading.spawn(move |timeline, monitor| {
            let code = match step {
                Step::Read | Step::Name => naming::named(&known.code, &symbolizer, &|_| true, monitor),
                Step::Fetch => match naming::unwound_further(&trace, &known.code, &symbolizer, monitor) {
                    Some(longer) => naming::fetched(
                        &naming::named(&longer, &symbolizer, &|_| true, &Monitor::default()),
                        &symbolizer,
                        &|_| true,
                        monitor,
                    ),
                    None => naming::fetched(&known.code, &symbolizer, &|_| true, monitor),
                },
            };
            Ok(Known::of(code, timeline))
        }));
    }

    /// It has stacks, or is still reading what may be some.
    pub fn is_expected(&self) -> bool {
        self.known.is_some() || self.job.is_some()
    }

    /// Of the step that is under way.
    pub fn monitor(&self) -> Option<&Monitor> {
        self.job.as_ref().map(|job| &job.monitor)
    }

    pub fn is_fetching(&self) -> bool {
        self.step == Step::Fetch && self.monitor().is_some_and(|monitor| !monitor.is_stopped())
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
