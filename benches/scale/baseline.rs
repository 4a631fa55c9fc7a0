//! First looks beside those of an earlier build, on the traces that the other parts have left in the folder.

use std::path::Path;

use crate::{Cost, GENERATED_ROUNDS, ROUNDS, RUNLANE};

const THREADS: &[&str] = &["threads", "--top", "10"];
const EXPLAIN: &[&str] = &["explain"];

pub fn measure(folder: &Path, earlier: &str) {
    let symbols = folder.join("symbols").to_string_lossy().into_owned();
    let by_function = ["stacks", "--symbols", &symbols, "--by", "function"];
    let rows: [(&[&str], &str, usize); 19] = [
        (THREADS, "perf.data", ROUNDS),
        (THREADS, "v6.dat", ROUNDS),
        (THREADS, "v7-zstd.dat", ROUNDS),
        (THREADS, "report.txt", ROUNDS),
        (THREADS, "large.pftrace", ROUNDS),
        (THREADS, "slowppt.etl", ROUNDS),
        (THREADS, "stacks.data", ROUNDS),
        (THREADS, "10M-compact.etl", GENERATED_ROUNDS),
        (THREADS, "10M.pftrace", GENERATED_ROUNDS),
        (THREADS, "100k-threads.pftrace", GENERATED_ROUNDS),
        (THREADS, "256-cpus.pftrace", GENERATED_ROUNDS),
        (EXPLAIN, "perf.data", ROUNDS),
        (EXPLAIN, "v6.dat", ROUNDS),
        (EXPLAIN, "large.pftrace", ROUNDS),
        (EXPLAIN, "10M.pftrace", GENERATED_ROUNDS),
        (&["explain", "--memory", "128M"], "10M.pftrace", GENERATED_ROUNDS),
        (&["slices", "--by", "name"], "slices.pftrace", GENERATED_ROUNDS),
        (&by_function, "few-stacks.data", ROUNDS),
        (&by_function, "stacks.data", ROUNDS),
    ];
    println!("| Command | Trace | Earlier | Now | Time | Memory |\n|---|---|--:|--:|--:|--:|");
    for (words, name, rounds) in rows.into_iter().filter(|(_, name, _)| folder.join(name).exists()) {
        let mut costs = [Cost::UNMEASURED; 2];
        for _ in 0..rounds {
            for (cost, program) in costs.iter_mut().zip([earlier, RUNLANE]) {
                cost.measure(&[&[program], words].concat(), &folder.join(name));
            }
        }
        let [before, now] = costs;
        let [before_text, now_text] =
            costs.map(|cost| format!("{:.3} s, {:.0} MB", cost.seconds, cost.bytes / 1e6));
        println!(
            "| `{}` | {name} | {before_text} | {now_text} | {:+.1}% | {:+.1}% |",
            words[0],
            100.0 * (now.seconds / before.seconds - 1.0),
            100.0 * (now.bytes / before.bytes - 1.0)
        );
    }
}
