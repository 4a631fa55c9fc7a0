//! Follows wake-ups through loopback TCP.
//!
//! Linux delivers a local packet in a soft interrupt that runs within the sender's own system call. The wake-up is
//! then flagged as the soft interrupt's, but it is the sender's. On a busy CPU the kernel leaves that
//! work to its thread `ksoftirqd`, which then runs after the sender.

use runlane_trace::event::{InterruptKind, Occupant, Span, ThreadIndex, Time};

use super::{Link, Proof};
use crate::LoadedTrace;

/// A soft interrupt that a hard one raised starts within this time of that one's end.
const MAX_NANOS_AFTER_HARD_INTERRUPT: i64 = 100_000;
/// A few other threads may get the CPU between a sender and `ksoftirqd`.
const MAX_RUNS_SINCE_SENDING: usize = 5;

/// The thread whose call woke `woken` at `time`, from a soft interrupt on `cpu`.
pub fn sender(loaded: &LoadedTrace, woken: ThreadIndex, time: Time, cpu: u32) -> Option<Link> {
    let timeline = loaded.timeline;
    if cpu >= timeline.cpu_count() {
        return None;
    }
    let Occupant::Thread(thread) = timeline.cpu(cpu).cpu_slice_at(time)?.state else { return None };
    if timeline.thread(thread).name.as_deref().is_some_and(|name| name.starts_with("ksoftirqd/")) {
        return deferred_sender(loaded, woken, time, cpu);
    }
    if let Some(code) = loaded.code
        && let Some(stack) = code.waker_stack(timeline, woken, time)
        && code.kernel_names(stack).next().is_some()
    {
        // The soft interrupt must come straight from the sending of a packet, and not from a hard interrupt's exit.
        let callers = code.kernel_names(stack).skip_while(|name| *name != "net_rx_action");
        let mut in_own_call = callers.take_while(|name| !name.contains("irq_exit"));
        let is_sending = in_own_call.any(|name| name.contains("_xmit") || name.starts_with("ip_output"));
        return is_sending.then_some(Link { thread, proof: Proof::WakeUp });
    }
    is_raised_by_thread(loaded, time, cpu).then_some(Link { thread, proof: Proof::Lifetime })
}

/// The thread that had `cpu` before `ksoftirqd`, if its process has the other end of the socket that `woken` waited on.
fn deferred_sender(loaded: &LoadedTrace, woken: ThreadIndex, time: Time, cpu: u32) -> Option<Link> {
    let timeline = loaded.timeline;
    let wait = timeline.history(woken).interval_at(time.shifted(-1))?.span;
    let call = loaded.activity.calls.of_wait(woken, wait, time)?.call;
    let peer = loaded.recorded_holder_process(call, time)?;
    let lane = timeline.cpu(cpu);
    let earlier = std::iter::successors(lane.cpu_slice_at(time), |slice| {
        lane.cpu_slice_at(slice.span.from.shifted(-1))
    });
    earlier.take(MAX_RUNS_SINCE_SENDING).take_while(|slice| slice.span.to > wait.from).find_map(|slice| {
        match slice.state {
            Occupant::Thread(thread) if timeline.thread(thread).process == Some(peer) => {
                Some(Link { thread, proof: Proof::Lifetime })
            }
            _ => None,
        }
    })
}

/// Whether the CPU was receiving packets at `time`, in a soft interrupt that no hard interrupt came just before.
fn is_raised_by_thread(loaded: &LoadedTrace, time: Time, cpu: u32) -> bool {
    let interrupts = &loaded.activity.interrupts;
    let Some(on_cpu) = interrupts.cpus.get(cpu as usize) else { return false };
    let name = |source: u16| loaded.activity.names.get(interrupts.sources[usize::from(source)].name);
    let mut at_time = on_cpu.outer.iter(on_cpu.outer.touching(Span::new(time, time)));
    let Some((receiving, _)) = at_time.find(|&(_, source)| name(source) == "NET_RX") else { return false };
    // A trace without hard interrupts cannot rule out a network card.
    let has_hard_interrupts = interrupts.sources.iter().any(|source| source.kind == InterruptKind::Irq);
    let just_before = Span::new(receiving.from.shifted(-MAX_NANOS_AFTER_HARD_INTERRUPT), receiving.from);
    let mut earlier = on_cpu.outer.iter(on_cpu.outer.touching(just_before));
    has_hard_interrupts && earlier.all(|(span, _)| span == receiving)
}
