//! Pairs the entry into each interrupt with its exit, for each CPU.
//!
//! An interrupt's *layer* is the kind of event that reports it: a CPU's vector, a device's handler or a soft interrupt.
//! A CPU can be in one interrupt of each layer at once. A *leftover* reports an entry or an exit that could not be
//! paired.

use rustc_hash::FxHashMap;

use crate::base::limits;
use crate::event::{ActivityEvent, Emit, Interrupt, InterruptKind, Leftover, Tid, Time};
use crate::format::step::InterruptLayer;

#[derive(Default)]
struct CpuState {
    /// For each [`InterruptLayer`] that the CPU is in: when it was entered, and the interrupt's source.
    open: [Option<(Time, String)>; 3],
    /// The time of the last profiler sample that no interrupt has claimed yet.
    profiler_tick: Option<Time>,
    /// Whether a duplicate entry is being ignored. Newer ARM kernels report an interrupt from another CPU twice, one
    /// report within the other.
    is_in_duplicate: bool,
}

#[derive(Default)]
pub struct OpenInterrupts(FxHashMap<u32, CpuState>);

impl OpenInterrupts {
    pub fn enter(
        &mut self,
        time: Time,
        cpu: u32,
        layer: InterruptLayer,
        source: String,
        out: &mut impl Emit,
    ) {
        let state = self.0.entry(cpu).or_default();
        let is_in_handler = state.open[InterruptLayer::Handler as usize].is_some();
        if layer == InterruptLayer::Vector && is_in_handler {
            state.is_in_duplicate = true;
            return;
        }
        let entry_without_exit = state.open[layer as usize].replace((time, source));
        if entry_without_exit.is_some() {
            out.emit_activity(ActivityEvent::Leftover(time, Leftover::UnmatchedHalf));
        }
    }

    /// Handles the exit from an interrupt. `running` is the thread that was interrupted.
    pub fn leave(
        &mut self,
        end: Time,
        cpu: u32,
        layer: InterruptLayer,
        running: Option<Tid>,
        out: &mut impl Emit,
    ) {
        let state = self.0.entry(cpu).or_default();
        if layer == InterruptLayer::Vector && state.is_in_duplicate {
            state.is_in_duplicate = false;
            return;
        }
        let kind = if layer == InterruptLayer::Soft { InterruptKind::SoftIrq } else { InterruptKind::Irq };
        match state.open[layer as usize].take() {
            Some((time, source)) => {
                self.emit_whole(Interrupt { time, end, cpu, kind, source, running, is_threaded: false }, out)
            }
            None => out.emit_activity(ActivityEvent::Leftover(end, Leftover::UnmatchedHalf)),
        }
    }

    /// Emits an interrupt whose start and end are both known.
    pub fn emit_whole(&mut self, mut interrupt: Interrupt, out: &mut impl Emit) {
        // In a trace without CPU numbers, one CPU's entries and exits cannot be told from another's.
        if interrupt.cpu as usize >= limits::CPUS {
            out.emit_activity(ActivityEvent::Leftover(interrupt.end, Leftover::UnmatchedHalf));
            return;
        }
        // A hardware interrupt during which a sample was taken is the profiler's own.
        let is_hard = matches!(interrupt.kind, InterruptKind::Irq | InterruptKind::Isr);
        let tick = &mut self.0.entry(interrupt.cpu).or_default().profiler_tick;
        let took_a_sample = tick.is_some_and(|sampled_at| sampled_at >= interrupt.time);
        if is_hard && took_a_sample {
            *tick = None;
            interrupt.source = format!("profiler's timer ({})", interrupt.source);
        }
        out.emit_activity(ActivityEvent::Interrupt(interrupt));
    }

    pub fn profiler_tick(&mut self, time: Time, cpu: u32) {
        self.0.entry(cpu).or_default().profiler_tick = Some(time);
    }

    /// Forgets the open interrupts after a loss of events on `cpu`, or on all CPUs if that is `None`.
    pub fn forget(&mut self, cpu: Option<u32>) {
        match cpu {
            Some(cpu) => _ = self.0.remove(&cpu),
            None => self.0.clear(),
        }
    }
}
