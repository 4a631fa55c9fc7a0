//! `explain`, and `compare` of a trace with itself, beside a plain load.

use std::path::Path;

use crate::{Cost, LOAD, Machine, RUNLANE, USUAL};

const ROUNDS: usize = 5;

pub fn measure(folder: &Path) {
    println!("| Trace | Load | `explain` | Ratio | `compare` | In loads |\n|---|--:|--:|--:|--:|--:|");
    // Each of the last two is the first with ten times the threads, or ten times the switches.
    let generated = [
        ("1M.pftrace", Machine { switches: 1_000_000, ..USUAL }),
        ("1M-50k-threads.pftrace", Machine { switches: 1_000_000, threads: 50_000, ..USUAL }),
        ("10M.pftrace", USUAL),
    ];
    for (name, machine) in generated {
        crate::generate_once(folder, name, machine);
    }
    let recorded = ["perf.data", "v6.dat", "v7-zstd.dat", "large.pftrace"];
    let names = recorded.into_iter().chain(generated.map(|(name, _)| name));
    for name in names.filter(|name| folder.join(name).exists()) {
        let [mut load, mut explain, mut compare] = [Cost::UNMEASURED; 3];
        for _ in 0..ROUNDS {
            load.measure(LOAD, &folder.join(name));
            explain.measure(&[RUNLANE, "explain"], &folder.join(name));
            compare.measure(&[RUNLANE, "compare", &folder.join(name).to_string_lossy()], &folder.join(name));
        }
        println!(
            "| {name} | {:.2} s, {:.0} MB | {:.2} s | {:.1}x | {:.2} s, {:.0} MB | {:.1} |",
            load.seconds,
            load.bytes / 1e6,
            explain.seconds,
            explain.seconds / load.seconds,
            compare.seconds,
            compare.bytes / 1e6,
            compare.seconds / load.seconds
        );
    }
    println!();
}
