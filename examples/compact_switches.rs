//! Counts an ETL's compact context switches for each CPU: `cargo run --example compact_switches TRACE`

use std::collections::BTreeMap;

use runlane::{CompactContextSwitch, Consumer, Trace};

#[derive(Default)]
struct PerCpu(BTreeMap<u32, u64>);

impl Consumer<CompactContextSwitch> for PerCpu {
    fn consume(&mut self, entry: &CompactContextSwitch) {
        *self.0.entry(entry.cpu).or_default() += 1;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let trace = Trace::open(std::env::args().nth(1).ok_or("usage: compact_switches TRACE")?)?;
    let mut compact = PerCpu::default();
    let mut all = 0_u64;

    let mut stream = trace.stream();
    stream.use_compact_context_switch_consumer(&mut compact).use_context_switches(|_| all += 1);
    stream.process()?;

    for (cpu, count) in &compact.0 {
        println!("CPU {cpu}: {count}");
    }
    println!("{} of {all} switches are in compact batches", compact.0.values().sum::<u64>());
    Ok(())
}
