//! A scheduling story in no format, and every format to write it in.

use std::collections::BTreeMap;

use super::{etl, perf, perfetto, text, tracedat};

/// Stories are told from here, so that time zero is not the clock's zero.
pub const EPOCH: u64 = 5_000_000_000;
pub const US: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leaves {
    Preempted,
    Asleep,
    Blocked,
    Dead,
    /// Raw Linux state bits.
    Bits(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WakeEvent {
    Waking,
    Wakeup,
}

#[derive(Clone, Debug)]
pub enum Step {
    Switch {
        prev: u32,
        leaves: Leaves,
        next: Option<u32>,
    },
    Wake {
        by: u32,
        tid: u32,
        from_interrupt: bool,
        event: WakeEvent,
        /// The CPU whose queue it joins.
        target: u32,
    },
    Start {
        by: u32,
        tid: u32,
        pid: u32,
    },
    Exit {
        tid: u32,
        pid: u32,
    },
    Free {
        tid: u32,
    },
    /// Windows only.
    Rundown {
        tid: u32,
        pid: u32,
        at_end: bool,
    },
    /// Just before this CPU's next event. Linux only.
    Lost(u32),
    Marker {
        by: u32,
        text: String,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub cpus: u32,
    /// Nanoseconds of the trace's clock, a CPU, and what happens. In time order.
    pub steps: Vec<(u64, u32, Step)>,
    pub names: BTreeMap<u32, Vec<u8>>,
}

impl Script {
    pub fn new(cpus: u32) -> Script {
        Script { cpus, ..Script::default() }
    }

    pub fn at(mut self, micros: u64, cpu: u32, step: Step) -> Script {
        let time = EPOCH + micros * US;
        self.steps.insert(self.steps.partition_point(|step| step.0 <= time), (time, cpu, step));
        self
    }

    pub fn switch(self, micros: u64, cpu: u32, prev: u32, leaves: Leaves, next: u32) -> Script {
        self.at(micros, cpu, Step::Switch { prev, leaves, next: Some(next) })
    }

    /// From an idle CPU and back to it.
    pub fn run(self, from: u64, to: u64, cpu: u32, tid: u32, leaves: Leaves) -> Script {
        self.switch(from, cpu, 0, Leaves::Preempted, tid).switch(to, cpu, tid, leaves, 0)
    }

    pub fn wake(self, micros: u64, cpu: u32, by: u32, tid: u32) -> Script {
        self.at(
            micros,
            cpu,
            Step::Wake { by, tid, from_interrupt: false, event: WakeEvent::Waking, target: 0 },
        )
    }

    pub fn interrupt(self, micros: u64, cpu: u32, during: u32, tid: u32) -> Script {
        self.at(
            micros,
            cpu,
            Step::Wake { by: during, tid, from_interrupt: true, event: WakeEvent::Waking, target: 0 },
        )
    }

    pub fn named(mut self, tid: u32, name: impl AsRef<[u8]>) -> Script {
        self.names.insert(tid, name.as_ref().to_vec());
        self
    }

    pub fn name(&self, tid: u32) -> Vec<u8> {
        self.names
            .get(&tid)
            .cloned()
            .unwrap_or_else(|| if tid == 0 { b"swapper".to_vec() } else { format!("t{tid}").into_bytes() })
    }

    /// The name and the bytes of the story in each format.
    pub fn everywhere(&self) -> Vec<(&'static str, Vec<u8>)> {
        let mut files = vec![("etl", etl::write(self, &etl::Options::default()))];
        files.extend(self.on_linux());
        files
    }

    pub fn on_linux(&self) -> Vec<(&'static str, Vec<u8>)> {
        vec![
            ("perfetto", perfetto::write(self, false)),
            ("perf", perf::write(self, &perf::Options::default())),
            ("trace-dat", tracedat::write(self, &tracedat::Options::default())),
            ("text", text::write(self, text::Style::Keyed)),
        ]
    }
}

impl Leaves {
    /// As kernels since 4.14 write it.
    pub fn linux_bits(self) -> u64 {
        match self {
            Leaves::Preempted => 256,
            Leaves::Asleep => 1,
            Leaves::Blocked => 2,
            Leaves::Dead => 32,
            Leaves::Bits(bits) => bits,
        }
    }
}
