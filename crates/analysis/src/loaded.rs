//! A loaded trace, as analysis and reports see it.

use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;

use crate::code::Code;
use crate::diagnosis::Memo;

/// Everything that was read from a trace. The ids in a finding or a comparison index into these parts.
///
/// A `LoadedTrace` is cheap to make, but remembers what the diagnosis works out, so keep one for a series of questions.
#[derive(Clone)]
pub struct LoadedTrace<'a> {
    pub timeline: &'a Timeline,
    pub activity: &'a Activity,
    /// The stacks and their names, if the trace has stacks.
    pub code: Option<&'a Code>,
    /// Long work reports its progress here, and gives a partial answer once this is stopped.
    pub monitor: Monitor,
    pub(crate) memo: Memo,
}

impl<'a> LoadedTrace<'a> {
    pub fn new(timeline: &'a Timeline, activity: &'a Activity, code: Option<&'a Code>) -> LoadedTrace<'a> {
        LoadedTrace { timeline, activity, code, monitor: Monitor::default(), memo: Memo::default() }
    }

    pub fn with_monitor(self, monitor: &Monitor) -> LoadedTrace<'a> {
        LoadedTrace { monitor: monitor.clone(), ..self }
    }
}
