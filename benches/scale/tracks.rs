//! Ten million slices, with counters and interrupts.

use std::path::{Path, PathBuf};

use runlane::Trace;
use runlane_analysis::activity::{Scope, slices};
use runlane_model::load::activity::load_activity;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span};

use crate::support::generate;
use crate::{Cost, RUNLANE, milliseconds, percentile, viewer};

const SLICES: usize = 10_000_000;

pub fn trace(folder: &Path) -> PathBuf {
    let path = folder.join("slices.pftrace");
    if !path.exists() {
        generate::slices(SLICES, &folder.join("unfinished"));
        std::fs::rename(folder.join("unfinished"), &path).unwrap();
    }
    path
}

pub fn measure(folder: &Path) {
    let path = trace(folder);
    let mut cost = Cost::UNMEASURED;
    (0..3).for_each(|_| cost.measure(&[RUNLANE, "slices", "--by", "name"], &path));
    println!("| Tracks | |\n|---|--:|");
    println!("| `slices --by name`, with its load | {:.1} s, {:.0} MB |", cost.seconds, cost.bytes / 1e6);
    in_memory(&path);
    let [open, unfolded] = viewer::frames(&path, ["0", "t 0 * step Enter Esc Esc 0"]);
    println!("| Frame, 200 x 60 | {open:.1} ms |\n| With rows and CPUs unfolded | {unfolded:.1} ms |\n");
}

fn in_memory(path: &Path) {
    let trace = Trace::open(path).unwrap();
    let monitor = Monitor::default();
    let timeline = runlane_model::load::load(&trace, &monitor).unwrap();
    let all = load_activity(&trace, &timeline, Kinds::ACTIVITY, &monitor).unwrap();
    assert_eq!(all.slice_count(), SLICES);
    let each = |what: &str, bytes: usize, count: usize| {
        println!("| Each of {count} {what} | {:.1} B |", bytes as f64 / count as f64)
    };
    let rows = all.tracks.iter().flat_map(|track| &track.rows);
    let counters = || all.counters.iter();
    each("slices", rows.map(|row| row.heap_bytes()).sum(), SLICES);
    each(
        "counter values",
        counters().map(|counter| counter.values.heap_bytes()).sum(),
        counters().map(|counter| counter.values.len()).sum(),
    );
    each(
        "interrupts",
        all.interrupts.heap_bytes(),
        all.interrupts.cpus.iter().map(|cpu| cpu.outer.len()).sum(),
    );
    let rank = |step: u64| {
        let scope =
            Scope::of(Span::new(timeline.span.from + timeline.span.nanos() / 23 * step, timeline.span.to));
        milliseconds(|| slices::by_name(&all, &timeline, &scope, &monitor))
    };
    println!("| Ranking by name | {:.0} ms |", percentile((0..10).map(rank).collect(), 100));
}
