//! The interrupts that each CPU is in.

use rustc_hash::FxHashMap;

use crate::base::limits;
use crate::event::{ActivityEvent, Emit, Interrupt, InterruptKind, Leftover, Tid, Time};
use crate::format::step::InterruptLayer;

#[derive(Default)]
struct Cpu {
    /// For each layer, when it was entered and by what.
    open: [Option<(Time, String)>; 3],
    /// The last sample that no interrupt has claimed.
    profiler_tick: Option<Time>,
    /// Newer ARM kernels report a signal from another CPU twice, one within the other.
    is_in_duplicate: bool,
}

#[derive(Default)]
pub struct Interrupts(FxHashMap<u32, Cpu>);

impl Interrupts {
    pub fn enter(
        &mut self,
        time: Time,
        cpu: u32,
        layer: InterruptLayer,
        source: String,
        out: &mut impl Emit,
    ) {
        let cpu = self.0.entry(cpu).or_default();
        if layer == InterruptLayer::Vector && cpu.open[InterruptLayer::Handler as usize].is_some() {
            cpu.is_in_duplicate = true;
        } else if cpu.open[layer as usize].replace((time, source)).is_some() {
            out.emit_activity(ActivityEvent::Leftover(time, Leftover::UnmatchedHalf));
        }
    }

    pub fn leave(
        &mut self,
        end: Time,
        cpu: u32,
        layer: InterruptLayer,
        running: Option<Tid>,
        out: &mut impl Emit,
    ) {
        let state = self.0.entry(cpu).or_default();
        if layer == InterruptLayer::Vector && std::mem::take(&mut state.is_in_duplicate) {
            return;
        }
        let kind = if layer == InterruptLayer::Soft { InterruptKind::SoftIrq } else { InterruptKind::Irq };
        match state.open[layer as usize].take() {
            Some((time, source)) => {
                self.whole(Interrupt { time, end, cpu, kind, source, running, is_threaded: false }, out)
            }
            None => out.emit_activity(ActivityEvent::Leftover(end, Leftover::UnmatchedHalf)),
        }
    }

    pub fn whole(&mut self, mut interrupt: Interrupt, out: &mut impl Emit) {
        // Without a CPU, entries and exits cannot be told from another CPU's.
        if interrupt.cpu as usize >= limits::CPUS {
            return out.emit_activity(ActivityEvent::Leftover(interrupt.end, Leftover::UnmatchedHalf));
        }
        let is_hard = matches!(interrupt.kind, InterruptKind::Irq | InterruptKind::Isr);
        let tick = &mut self.0.entry(interrupt.cpu).or_default().profiler_tick;
        if tick.take_if(|tick| is_hard && *tick >= interrupt.time).is_some() {
            interrupt.source = format!("profiler's timer ({})", interrupt.source);
        }
        out.emit_activity(ActivityEvent::Interrupt(interrupt));
    }

    pub fn profiler_tick(&mut self, time: Time, cpu: u32) {
        self.0.entry(cpu).or_default().profiler_tick = Some(time);
    }

    /// After a loss on one CPU, or on all.
    pub fn forget(&mut self, cpu: Option<u32>) {
        self.0.retain(|&own, _| cpu.is_some_and(|lossy| lossy != own));
    }
}
