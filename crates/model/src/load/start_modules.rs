//! Finds the module in which each unnamed Windows thread began, which is the best name that such a thread has.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use runlane_trace::base::error::Error;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Event, Kinds, Module, Pid, StartAddress, ThreadIndex, Tid};
use runlane_trace::stream::{Trace, run_pass};
use rustc_hash::FxHashMap;

use super::{SharedTimeline, sections};

/// The pid under which the kernel's own modules are listed.
const KERNEL: Pid = Pid(0);

/// Fills in the timeline's `start_modules`. It takes a pass of its own, since a trace may list its modules only at its
/// end, and only the viewer needs them.
pub fn add_start_modules(trace: &Trace, shared: &SharedTimeline, monitor: &Monitor) -> Result<(), Error> {
    if !trace.metadata().has_modules {
        return Ok(());
    }
    let names = sections::fetch_or_read(
        trace,
        "modules",
        monitor,
        || read(trace, shared, monitor),
        |_| Default::default(),
    )?;
    shared.write().start_modules = names;
    Ok(())
}

fn read(
    trace: &Trace,
    shared: &SharedTimeline,
    monitor: &Monitor,
) -> Result<FxHashMap<ThreadIndex, String>, Error> {
    let mut modules = Modules::default();
    let mut starts: FxHashMap<(Tid, Pid), Vec<StartAddress>> = FxHashMap::default();
    let mut collect = |event: Event| {
        if let Event::Module(module) = event {
            modules.add(*module);
        } else if let Event::StartAddress(start) = event {
            starts.entry((start.tid, start.pid)).or_default().push(start);
        }
        ControlFlow::Continue(())
    };
    run_pass(trace, Kinds::MODULES | Kinds::START_ADDRESSES, monitor, &mut collect)
        .map_err(|kind| kind.at(trace.path()))?;

    let timeline = shared.read();
    let module_of = |index: ThreadIndex| {
        let thread = timeline.thread(index);
        if thread.name.is_some() {
            return None;
        }
        let candidates = starts.get(&(thread.tid, timeline.process_of(index)?.pid))?;
        let start = candidates.iter().find(|start| Some(start.time) >= thread.started)?;
        let path = &modules.containing(start.pid, start).or_else(|| modules.containing(KERNEL, start))?.path;
        Some((index, path.rsplit('\\').next().filter(|name| !name.is_empty())?.to_owned()))
    };
    Ok(timeline.thread_indices().filter_map(module_of).collect())
}

/// For each process and base address, the modules that were loaded there, in time order.
#[derive(Default)]
struct Modules(BTreeMap<(Pid, u64), Vec<Module>>);

impl Modules {
    fn add(&mut self, module: Module) {
        let same_address = self.0.entry((module.pid, module.addresses.start)).or_default();
        if same_address.last().is_none_or(|last| last.path != module.path) {
            same_address.push(module);
        }
    }

    /// The module of `pid` that held a start address at its time. A module that is only listed later counts too.
    fn containing(&self, pid: Pid, start: &StartAddress) -> Option<&Module> {
        let (_, same_address) = self.0.range((pid, 0)..=(pid, start.address)).next_back()?;
        let module = same_address.iter().rfind(|module| module.time <= start.time).or(same_address.first())?;
        module.addresses.contains(&start.address).then_some(module)
    }
}
