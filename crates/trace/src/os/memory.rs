//! The ceiling on this process's resident size, and how near the process is to it. Sizes are in bytes.

use std::sync::OnceLock;

use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// The lowest ceiling. Decoding needs half of this, whatever the trace.
pub const MIN_CEILING: u64 = 64 << 20;

static CEILING: OnceLock<u64> = OnceLock::new();

/// Sets the ceiling. Has no effect once the ceiling has been set or read, so call it before anything is loaded.
pub fn set_ceiling(bytes: u64) {
    let _ = CEILING.set(bytes);
}

/// The ceiling that was set, or else half of the machine's memory or of our cgroup's limit, whichever is less.
pub fn ceiling() -> u64 {
    *CEILING.get_or_init(|| {
        let machine = System::new().ok().map(|mut system| {
            system.refresh_memory();
            system.total_memory()
        });
        let cgroup = query_this_process(|process| Some(process.cgroup_limits()?.total_memory));
        let available = machine.into_iter().chain(cgroup).filter(|&bytes| bytes > 0).min();
        available.map_or(u64::MAX, |bytes| (bytes / 2).max(MIN_CEILING))
    })
}

/// Whether data that will no longer change should go into files, which it does once the resident size is above a third
/// of the ceiling. The other two thirds are for reading that data back, and for the results of queries.
pub fn is_short() -> bool {
    resident() > ceiling() / 3
}

/// The resident size of this process, or 0 on a system that does not report it.
pub fn resident() -> u64 {
    query_this_process(|process| Some(process.memory())).unwrap_or(0)
}

fn query_this_process(read: impl FnOnce(&Process) -> Option<u64>) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = System::new().ok()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    let removes_dead_processes = false;
    let _ =
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), removes_dead_processes, wanted);
    read(system.process(pid)?)
}
