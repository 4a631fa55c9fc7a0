//! What to try about a finding, and how to confirm one that is only likely. Both follow from the evidence and the
//! platform, and not from the cause alone.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::{WaitKind, Weighing};
use runlane_analysis::diagnosis::{Cause, Finding, FindingStack, ObjectKind, Role};

/// A wait or a sync that happens at least this often is cheaper to avoid than to speed up.
const MANY_TIMES: u64 = 20;

fn stack_of(finding: &Finding, role: Role) -> Option<&FindingStack> {
    finding.stacks.iter().find(|stack| stack.role == role)
}

pub fn remedy(loaded: &LoadedTrace, finding: &Finding) -> &'static str {
    let is_windows = loaded.timeline.is_windows();
    let is_frequent = finding.occurrences >= MANY_TIMES;
    let has_samples = loaded.code.is_some_and(|code| code.has(Weighing::Cpu));
    let is_own_crowd =
        finding.culprit().is_some_and(|rival| loaded.pools().of(rival) == loaded.pools().of(finding.loser));
    match finding.cause {
        _ if finding.is_on(ObjectKind::Kernel) => {
            "Make fewer system calls, as by buffering, or touch less new memory. `strace -c` counts the calls."
        }
        Cause::Dependency if finding.is_on(ObjectKind::RoundTrip) => {
            "Batch the round trips: send fewer and larger messages, or do not wait for each reply."
        }
        Cause::Dependency => "Speed up that work, start it earlier, or stop waiting for it here.",
        Cause::Compute if has_samples => {
            "Make that code do less, or spread its work over more CPUs. `runlane stacks` shows all of it."
        }
        Cause::Compute => "Record CPU samples with stacks, to see which code that is.",
        Cause::SlowCpu if is_windows => "Try the high-performance power plan.",
        Cause::SlowCpu => {
            "Try the performance governor, or raise the minimum utilisation of the thread or its cpuset."
        }
        Cause::Interrupts if is_windows => {
            "Update or remove that driver, or steer its interrupts to another CPU with RSS."
        }
        Cause::Interrupts => {
            "Steer that source to another CPU (IRQ affinity or RPS), move the thread, or lower the rate of interrupts."
        }
        Cause::ProcessStarts => {
            "Start each program once with all the inputs, or do the work within the script."
        }
        Cause::Lock => lock_remedy(finding),
        Cause::Deadlock => "Take the locks in the same order everywhere.",
        Cause::PriorityInversion if is_windows => "Raise the priority of whatever takes the lock.",
        Cause::PriorityInversion => {
            "Use a mutex with priority inheritance (PTHREAD_PRIO_INHERIT), or raise the priority of whatever takes the lock."
        }
        Cause::Disk => disk_remedy(loaded, finding),
        Cause::Network if is_frequent => "Make fewer requests, or make several at once.",
        Cause::Network => "Look at the other end of that connection, or do not wait for it here.",
        Cause::Starved => {
            "Raise its priority, lower that of the other thread, or let the two run on different CPUs."
        }
        Cause::Affinity if is_windows => {
            "Let these threads use more CPUs: check the affinity of the process and its job."
        }
        Cause::Affinity => {
            "Let these threads use more CPUs: check taskset, cpusets and calls that set affinity."
        }
        Cause::Overload if is_own_crowd => "Run fewer threads at once, about one for each CPU, or add CPUs.",
        Cause::Overload if finding.culprit().is_none() => {
            "Run it on a quieter machine, or check its CPU quota."
        }
        Cause::Overload => "Run less beside it, give it a higher priority, or add CPUs.",
        Cause::Throttled if is_windows => "Raise or remove the CPU rate limit of its job.",
        Cause::Throttled => {
            "Raise or remove the CPU limit of its cgroup or container, or spread its work out."
        }
        Cause::WakeLatency => {
            "Keep CPUs out of deep idle states. In a virtual machine, check whether the host is overcommitted."
        }
        Cause::Sleep if is_frequent => {
            "If it polls, wait for the event itself. Otherwise sleep less, or do other work meanwhile."
        }
        Cause::Sleep => "Remove or shorten the sleep, or look at what it stands in for.",
        Cause::Unknown if !loaded.timeline.shows_scheduling() => {
            "Record context switches too, to see whether it ran or waited."
        }
        Cause::Unknown if stack_of(finding, Role::Loser).is_some() => "Look at what that code waits for.",
        Cause::Unknown if is_windows => {
            "Record ReadyThread events and stacks at switches, to see what it waits for."
        }
        Cause::Unknown => {
            "Record as root, which adds the stack and the waker of each wait, or run it under `strace -T`."
        }
    }
}

fn lock_remedy(finding: &Finding) -> &'static str {
    match stack_of(finding, Role::Culprit) {
        _ if finding.is_convoy => "Split the lock, hold it for less time, or run fewer threads that need it.",
        Some(holder) if holder.is_idle => {
            "Release the lock before waiting for more input, as by ending the transaction."
        }
        Some(holder) if !holder.is_running => "Do not sleep or wait for I/O while holding the lock.",
        _ => "Hold the lock for less time: do slow work outside it, or split it.",
    }
}

fn disk_remedy(loaded: &LoadedTrace, finding: &Finding) -> &'static str {
    if let (Some(code), Some(waiter)) = (loaded.code, stack_of(finding, Role::Loser)) {
        if code.wait_kind(waiter.code.stack) == Some(WaitKind::PageFault) {
            return "It waits for pages to be read in: give it more memory, or read those files ahead.";
        }
        if code
            .kernel_names(waiter.code.stack)
            .any(|name| name.contains("sync_file") || name.contains("fsync"))
        {
            return "Sync less often, as by committing many changes at once, or use a faster device.";
        }
    }
    "Read or write less, do it on another thread, or check the device for saturation and rate limits."
}

/// What to record or check, if the finding's cause is only likely.
pub fn how_to_confirm(loaded: &LoadedTrace, finding: &Finding) -> Option<&'static str> {
    if finding.is_shown {
        return None;
    }
    let waits_in_a_poll = stack_of(finding, Role::Loser).is_some_and(|waiter| {
        loaded.code.is_some_and(|code| code.wait_kind(waiter.code.stack) == Some(WaitKind::Poll))
    });
    Some(match finding.cause {
        Cause::Affinity => {
            "A trace does not hold affinity masks, so check them with `taskset -p` or in Task Manager."
        }
        Cause::Throttled => {
            "Linux has no event for it, so see whether nr_throttled rises in the cgroup's cpu.stat."
        }
        Cause::Deadlock => {
            "A wait that never ends shows no holder, so check the locks' owners in a debugger."
        }
        Cause::Network => {
            "The trace shows only that a soft interrupt ended the wait. `ss -tp` lists the connections."
        }
        Cause::Overload => "Record the whole machine, with wake-ups.",
        _ if !loaded.timeline.has_wake_ups => "Record wake-ups and stacks at switches, which takes root.",
        Cause::Lock if waits_in_a_poll => {
            "Only who ended the wait suggests a lock, so check the program's own statistics of its locks."
        }
        Cause::Lock | Cause::PriorityInversion => {
            "Record stacks at switches and give the C library's symbols, which tell a mutex from a condition variable."
        }
        Cause::Disk => "Record block events, and stacks at switches.",
        _ => "Record stacks at wake-ups.",
    })
}
