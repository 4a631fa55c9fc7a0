//! Counts the compact context switches on each CPU of an ETL: `cargo run --example compact_switches TRACE`
//!
//! Windows can log switches one by one, or packed into compact batches. This shows both kinds of consumer: an object
//! and a closure.

use std::collections::BTreeMap;

use runlane::{CompactContextSwitch, Consumer, Trace};

#[derive(Default)]
struct SwitchesPerCpu(BTreeMap<u32, u64>);

impl Consumer<CompactContextSwitch> for SwitchesPerCpu {
    fn consume(&mut self, entry: &CompactContextSwitch) {
        *self.0.entry(entry.cpu).or_default() += 1;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let trace = Trace::open(std::env::args().nth(1).ok_or("usage: compact_switches TRACE")?)?;
    let mut compact = SwitchesPerCpu::default();
    let mut total = 0_u64;

    let mut stream = trace.stream();
    stream.use_compact_context_switch_consumer(&mut compact).use_context_switches(|_| total += 1);
    stream.process()?;

    for (cpu, count) in &compact.0 {
        println!("CPU {cpu}: {count}");
    }
    println!("{} of {total} switches are in compact batches", compact.0.values().sum::<u64>());
    Ok(())
}
