//! What to try about a finding, and how to confirm one that is only likely. Both follow from the evidence and the
//! platform, and not from the cause alone.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::{Mechanism, WaitKind, Weighing};
use runlane_analysis::diagnosis::{Cause, Finding, FindingStack, ObjectKind, Role};
use runlane_analysis::policy::POLICY;
use runlane_trace::event::WaitTarget;

use super::of_crowds::unrecorded_rival;
use super::of_runtimes::runtime_remedy;

/// A wait or a sync that happens at least this often is cheaper to avoid than to speed up.
const MANY_TIMES: u64 = 20;
const MANY_ROUND_TRIPS: u64 = 200;
/// Below this many bytes, a read or a write costs more than its data does.
const SMALL_TRANSFER_BYTES: u64 = 2048;
/// A small read or write takes at most this long. Kernel time beyond that went to other system calls.
const MAX_SMALL_TRANSFER_NANOS: u64 = 20_000;

const READ_AHEAD: &str = "It waits for pages to be read in: give it more memory, or read those files ahead.";
const SYNC_LESS: &str = "Sync less often, as by committing many changes at once, or use a faster device.";

fn stack_of(finding: &Finding, role: Role) -> Option<&FindingStack> {
    finding.stacks.iter().find(|stack| stack.role == role)
}

pub fn remedy(loaded: &LoadedTrace, finding: &Finding) -> &'static str {
    let is_windows = loaded.timeline.is_windows();
    let is_frequent = finding.occurrences >= MANY_TIMES;
    let has_samples = loaded.code.is_some_and(|code| code.has(Weighing::Cpu))
        && (!loaded.timeline.has_sampled_states || stack_of(finding, Role::Loser).is_some());
    let is_own_crowd =
        finding.culprit().is_some_and(|rival| loaded.pools().of(rival) == loaded.pools().of(finding.loser));
    let is_served_here = finding.object.and_then(|object| object.call).is_some_and(|call| {
        loaded.call(call).holder_pid.is_some()
            && loaded.recorded_holder_process(call, finding.worst.middle()).is_none()
    });
    match finding.cause {
        _ if let Some(remedy) = runtime_remedy(loaded, finding) => remedy,
        _ if let Some(remedy) = super::occasions::remedy(loaded, finding) => remedy,
        _ if let Some(remedy) = super::of_mechanisms::remedy(loaded, finding) => remedy,
        _ if let Some(remedy) = super::circumstances::remedy(loaded, finding) => remedy,
        _ if let Some(remedy) = call_remedy(loaded, finding) => remedy,
        Cause::SystemCalls if has_small_transfers(finding) => {
            "Buffer the data, so that each call moves more of it."
        }
        Cause::SystemCalls => "Make fewer of those calls, or move less data through them.",
        Cause::Memory => {
            "Reuse memory instead of freeing it and asking for more, touch less of it, or use huge pages."
        }
        Cause::Gc => "Allocate less, or give it a larger heap.",
        Cause::Imports => {
            "Import those modules only in the functions that need them, or keep the process running."
        }
        Cause::ClassLoading => {
            "Use fewer classes there, or have them compiled ahead, as with a baseline profile."
        }
        Cause::Gpu => "Draw less: fewer layers, less overdraw, and smaller textures.",
        Cause::Spinning => {
            "Wait for the event itself, as on a condition variable, instead of checking in a loop."
        }
        _ if finding.is_on(ObjectKind::Kernel) => {
            "Make fewer system calls, or touch less new memory. Recording as root shows what the kernel did."
        }
        _ if finding.is_on(ObjectKind::RoundTrip) || has_short_round_trips(loaded, finding) => {
            "Batch the round trips: send fewer and larger messages, or do not wait for each reply."
        }
        Cause::Dependency => "Speed up that work, start it earlier, or stop waiting for it here.",
        Cause::Compute if has_samples => {
            "Make that code do less, or spread its work over more CPUs. `runlane stacks` shows all of it."
        }
        Cause::Compute if loaded.timeline.has_sampled_states => {
            "Allow perf_event_open and record again, to see which code that is."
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
        Cause::Deadlock => deadlock_remedy(finding),
        Cause::PriorityInversion if is_windows => "Raise the priority of whatever takes the lock.",
        Cause::PriorityInversion => {
            "Use a mutex with priority inheritance (PTHREAD_PRIO_INHERIT), or raise the priority of whatever takes the lock."
        }
        Cause::Disk => disk_remedy(loaded, finding),
        Cause::Network if is_frequent => "Make fewer requests, or make several at once.",
        Cause::Network if is_served_here => {
            "Record that server too, with `runlane record -p`, or do not wait for it here."
        }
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
        Cause::Overload if finding.culprit().is_none() && unrecorded_rival(loaded, finding).is_some() => {
            "Stop or renice that program, or run the two at different times."
        }
        Cause::Overload if loaded.timeline.has_sampled_states => {
            "Run fewer threads at once, run it on a quieter machine, or check its CPU quota."
        }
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
        Cause::Unknown if loaded.activity.calls.is_empty() => {
            "Record it with `runlane record`, which adds the call, the object and the stack of each wait."
        }
        Cause::Unknown => "Record as root, which adds the kernel's stack and the waker of each wait.",
    }
}

/// Whether the time went to very many waits for a server's replies, each of which was short.
pub(super) fn has_short_round_trips(loaded: &LoadedTrace, finding: &Finding) -> bool {
    if finding.cause != Cause::Network
        || finding.target(loaded) != Some(WaitTarget::Server)
        || finding.has_timed_out
    {
        return false;
    }
    if !loaded.timeline.has_sampled_states {
        return finding.occurrences >= MANY_ROUND_TRIPS
            && finding.cost / finding.occurrences < POLICY.brief_wait;
    }
    // Sampled states join many waits into one. But a wait that is over by the recorder's next look was short.
    let name = finding.object.and_then(|object| object.name);
    let sightings = loaded.activity.calls.sightings_in(finding.loser, loaded.timeline.span);
    let own = || sightings.iter().filter(|seen| loaded.call(seen.call).object == name);
    let brief_count = own().filter(|seen| seen.is_brief).count() as u64;
    let lasting_count = own().count() as u64 - brief_count;
    brief_count >= MANY_TIMES && !POLICY.is_major(lasting_count, brief_count)
}

fn has_small_transfers(finding: &Finding) -> bool {
    let Some(usage) = finding.kernel.as_ref().and_then(|kernel| kernel.usage) else { return false };
    let count = usage.reads.saturating_add(usage.writes);
    usage.bytes < count.saturating_mul(SMALL_TRANSFER_BYTES)
        && finding.cost < count.saturating_mul(MAX_SMALL_TRANSFER_NANOS)
}

/// The remedy that follows from the call that was waited in, if that says more than the cause.
fn call_remedy(loaded: &LoadedTrace, finding: &Finding) -> Option<&'static str> {
    let call = loaded.call(finding.object?.call?);
    let name = call.name.map_or("", |name| loaded.activity.names.get(name));
    let is_in_a_lookup = stack_of(finding, Role::Loser)
        .zip(loaded.code)
        .is_some_and(|(waiter, code)| code.is_in_name_lookup(waiter.code.stack));
    let is_name_server =
        call.object.is_some_and(|object| loaded.activity.names.get(object).ends_with(":53 (UDP)"));
    Some(match (finding.cause, call.target) {
        (Cause::Disk, WaitTarget::File) if name.contains("sync") => SYNC_LESS,
        (Cause::Disk, WaitTarget::File) if name.contains("write") && finding.occurrences >= MANY_TIMES => {
            "Write larger blocks, check for O_SYNC, O_DSYNC and O_DIRECT, or use a faster device."
        }
        (Cause::Disk, WaitTarget::PageFault) => READ_AHEAD,
        (Cause::Network, WaitTarget::Server) if is_name_server || is_in_a_lookup => {
            "That is a name lookup: check the servers in resolv.conf, or cache the answers."
        }
        (Cause::Network, WaitTarget::Server) if finding.has_timed_out => {
            "Find out why that server does not answer, or give up on it sooner."
        }
        (Cause::Network, WaitTarget::Server) if name == "connect" => {
            "Check that the server can be reached, and that it accepts connections fast enough."
        }
        (Cause::Network, WaitTarget::Listener) => {
            "It had nothing to do, so look at the program that calls it."
        }
        (Cause::Lock, WaitTarget::FileLock) => {
            "Have the holder release the lock sooner, or run the two at different times."
        }
        (Cause::Dependency, WaitTarget::Pipe) if name.starts_with("open") => {
            "Start the program at the other end of that pipe sooner."
        }
        (Cause::Dependency, WaitTarget::Pipe) if finding.is_on(ObjectKind::Pipe) && call.is_write => {
            "Speed up the reader at the other end, or write less."
        }
        (Cause::Dependency, WaitTarget::Pipe) if finding.is_on(ObjectKind::Pipe) => {
            "Speed up the writer at the other end, and record it too, to see why it is slow."
        }
        (_, WaitTarget::Terminal) if call.is_write => "Print less, or send the output to a file.",
        (_, WaitTarget::Terminal) => "Give it its input from a file, or a flag that keeps it from asking.",
        (_, WaitTarget::Stopped) => "Look for what stopped it, such as Ctrl-Z, SIGSTOP or a debugger.",
        _ => return None,
    })
}

fn deadlock_remedy(finding: &Finding) -> &'static str {
    let has = |target: WaitTarget| {
        finding.cycle.iter().any(|wait| wait.call.is_some_and(|call| call.target == target))
    };
    if has(WaitTarget::Pipe) {
        "Keep reading each pipe while you write to another or wait for the child, as from a second thread."
    } else if has(WaitTarget::Child) || has(WaitTarget::Join) {
        "Release the lock before waiting for something that needs it."
    } else if finding.cycle.len() == 1 {
        "Release the lock before taking it again, or make it recursive."
    } else {
        "Take the locks in the same order everywhere."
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
    if matches!(finding.mechanism(), Some(Mechanism::Sync | Mechanism::Journal)) {
        return SYNC_LESS;
    }
    if let (Some(code), Some(waiter)) = (loaded.code, stack_of(finding, Role::Loser)) {
        if code.wait_kind(waiter.code.stack) == Some(WaitKind::PageFault) {
            return READ_AHEAD;
        }
        if code
            .kernel_names(waiter.code.stack)
            .any(|name| name.contains("sync_file") || name.contains("fsync"))
        {
            return SYNC_LESS;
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
        _ if finding.is_on(ObjectKind::Goroutines) => {
            "The recording does not show which goroutine waited for which. Go's execution tracer does."
        }
        Cause::Memory if finding.mechanism().is_some() => {
            "The kernel counts refaults for a whole cgroup, so see whether the reads stop with more memory."
        }
        Cause::Affinity => {
            "A trace does not hold affinity masks, so check them with `taskset -p` or in Task Manager."
        }
        Cause::Throttled => {
            "See whether nr_throttled rises in the cgroup's cpu.stat. `runlane record` reads that file."
        }
        Cause::Deadlock => {
            "A wait that never ends shows no holder, so check the locks' owners in a debugger."
        }
        Cause::Network if finding.object.is_some_and(|object| object.call.is_some()) => {
            "An event loop's wait also ends for its own timers, so check whether a request was outstanding."
        }
        Cause::Network => {
            "The trace shows only that a soft interrupt ended the wait. `ss -tp` lists the connections."
        }
        Cause::Gpu => "Record the GPU's own work, as Android GPU Inspector does.",
        Cause::Overload => "Record the whole machine, with wake-ups.",
        Cause::SystemCalls | Cause::Memory | Cause::Spinning => {
            "Record as root, which samples the kernel too."
        }
        _ if !loaded.timeline.has_wake_ups && loaded.timeline.is_windows() => {
            "Record ReadyThread events, as `runlane record` does."
        }
        _ if !loaded.timeline.has_wake_ups => "Record wake-ups, which takes root.",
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
