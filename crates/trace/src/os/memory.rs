//! The ceiling on this process's resident size, and how near it is.

use std::sync::OnceLock;

use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// Decoding needs half of this, whatever the trace.
pub const MIN_CEILING: u64 = 64 << 20;

static CEILING: OnceLock<u64> = OnceLock::new();

/// Only the first call counts, and only before anything is loaded.
pub fn set_ceiling(bytes: u64) {
    let _ = CEILING.set(bytes);
}

/// Unless it was set, half of what the machine or our cgroup has.
pub fn ceiling() -> u64 {
    *CEILING.get_or_init(|| {
        let machine = System::new().ok().map(|mut system| {
            system.refresh_memory();
            system.total_memory()
        });
        let cgroup = about_this_process(|process| Some(process.cgroup_limits()?.total_memory));
        let all = machine.into_iter().chain(cgroup).filter(|&bytes| bytes > 0).min();
        all.map_or(u64::MAX, |bytes| (bytes / 2).max(MIN_CEILING))
    })
}

/// From a third of the ceiling on, sealed data goes into files. The rest is for reading it back, and for answers.
pub fn is_short() -> bool {
    resident() > ceiling() / 3
}

/// 0 on a system that does not say.
pub fn resident() -> u64 {
    about_this_process(|process| Some(process.memory())).unwrap_or(0)
}

fn about_this_process(read: impl FnOnce(&Process) -> Option<u64>) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = System::new().ok()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    let _ = system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    read(system.process(pid)?)
}
