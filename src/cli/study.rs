//! A trace with all that it holds, as the subcommands that look for causes need it.

use std::path::Path;

use anyhow::Result;
use runlane_analysis::code::Code;
use runlane_analysis::diagnosis::Evidence;
use runlane_model::activity::Activity;
use runlane_symbols::{Sources, Symbolizer};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::Kinds;

use super::progress::with_progress;
use super::session::{Loaded, tell};
use super::{activity, code};
use crate::naming;
use crate::report::findings::Teller;
use crate::report::{coverage, info};

pub struct Study {
    pub loaded: Loaded,
    pub activity: Activity,
    pub code: Option<Code>,
    pub symbolizer: Symbolizer,
}

impl Study {
    /// Rules read the names of functions, so all are looked for.
    pub fn load(path: &Path, symbols: &Sources) -> Result<Study> {
        let symbolizer = code::symbolizer(symbols, path)?;
        let loaded = Loaded::with_warnings(path)?;
        let activity = activity::read(&loaded, Kinds::ACTIVITY)?;
        let monitor = Monitor::default();
        let name = |unnamed: Code| {
            with_progress(&monitor, || naming::fully_named(&unnamed, &symbolizer, &|_| true, &monitor))
        };
        let code = code::read(&loaded, &symbolizer)?.map(name);
        Ok(Study { loaded, activity, code, symbolizer })
    }

    /// What the recording leaves out.
    pub fn limits(&self) -> Vec<String> {
        let Loaded { trace, timeline } = &self.loaded;
        coverage::warnings(timeline)
            .into_iter()
            .chain(info::missing_switches_or_wake_ups(trace, timeline))
            .collect()
    }

    pub fn noting_limits(self) -> Study {
        self.limits().iter().for_each(|note| tell(&format!("note: {note}")));
        self
    }

    pub fn evidence<'a>(&'a self, monitor: &'a Monitor) -> Evidence<'a> {
        Evidence::new(&self.loaded.trace, &self.loaded.timeline, &self.activity, self.code.as_ref(), monitor)
    }

    pub fn teller(&self) -> Teller<'_> {
        Teller { timeline: &self.loaded.timeline, activity: &self.activity, code: self.code.as_ref() }
    }
}
