//! Measures the figures of docs/performance.md, and prints its tables. `benches/run` prepares for it.
//!
//! Arguments choose parts: `peers`, or any part of a generated trace's name.

mod generate;
#[allow(dead_code)]
#[path = "../../tests/it/support/pty.rs"]
mod pty;
#[allow(dead_code)]
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod viewer;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use generate::Machine;
use runlane::Trace;
use runlane::analysis::{delays, filter::Filter, table};
use runlane::event::Span;
use runlane::monitor::Monitor;
use runlane::timeline::Stretch;

const RUNLANE: &str = env!("CARGO_BIN_EXE_runlane");

fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    std::hint::black_box(work());
    started.elapsed().as_secs_f64() * 1000.0
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}

/// The median wall time in seconds and the peak resident memory in bytes, with a warm cache.
fn measure(words: &[&str], path: &Path, runs: usize) -> (f64, f64) {
    std::io::copy(&mut std::fs::File::open(path).unwrap(), &mut std::io::sink()).unwrap();
    let mut peak: f64 = 0.0;
    let run = |_| {
        let mut command = Command::new("/usr/bin/time");
        command.args(["-f", "%M"]).args(words).arg(path).stdout(Stdio::null());
        let started = Instant::now();
        let output = command.output().unwrap();
        let (seconds, report) = (started.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "{words:?}: {report}");
        peak = peak.max(report.lines().last().unwrap().parse::<f64>().unwrap() * 1024.0);
        seconds
    };
    (percentile((0..runs).map(run).collect(), 50), peak)
}

fn load(path: &Path, runs: usize) -> (f64, f64) {
    measure(&[RUNLANE, "delays", "--top", "10"], path, runs)
}

fn peers(folder: &Path) {
    const WALK: &str = "import sys, dissect.etl; sum(1 for _ in dissect.etl.ETL(open(sys.argv[1], 'rb')))";
    let report =
        ("`trace-cmd report` of v6", measure(&["trace-cmd", "report", "-i"], &folder.join("v6.dat"), 3));
    let timehist = (
        "`perf sched timehist --summary`",
        measure(&["perf", "sched", "timehist", "--summary", "-f", "-i"], &folder.join("perf.data"), 5),
    );
    let dissect = (
        "`dissect.etl` walking its events",
        measure(&["python3", "-c", WALK], &folder.join("slowppt.etl"), 1),
    );
    println!(
        "| Trace | Switches | runlane | A switch | Peer | Peer's figures | Faster |\n|---|--:|--:|--:|---|--:|--:|"
    );
    let rows = [
        ("perf.data", Some(timehist)),
        ("v6.dat", Some(report)),
        ("v7-zstd.dat", Some(report)),
        ("report.txt", Some(report)),
        ("large.pftrace", None),
        ("slowppt.etl", Some(dissect)),
    ];
    for (name, peer) in rows {
        let path = folder.join(name);
        let ((seconds, bytes), size) = (load(&path, 9), path.metadata().unwrap().len() as f64 / 1e6);
        let switches =
            runlane::load::load(&Trace::open(&path).unwrap(), &Monitor::default()).unwrap().0.switches;
        let against = peer.map_or("none at hand | |".to_owned(), |(peer, (time, peak))| {
            format!("{peer} | {time:.2} s, {:.0} MB | {:.1}x", peak / 1e6, time / seconds)
        });
        println!(
            "| {name}, {size:.0} MB | {switches} | {seconds:.3} s, {:.0} MB | {:.0} ns | {against} |",
            bytes / 1e6,
            seconds * 1e9 / switches as f64
        );
    }
    let trace = Trace::open(folder.join("perf.data")).unwrap();
    let zero = trace.time_zero().unwrap();
    let saves =
        (0..10).map(|_| milliseconds(|| trace.comment_mark_at(zero, None, "timed").unwrap())).collect();
    trace.marks().iter().for_each(|mark| trace.remove_mark(mark).unwrap());
    println!("\nThe slowest of ten marks on the open perf.data: {:.1} ms.\n", percentile(saves, 100));
}

/// The slowest of ten selections, for the worst delays and for every thread's totals.
fn queries(path: &Path) -> [f64; 2] {
    let (monitor, filter) = (Monitor::default(), Filter::default());
    let (timeline, _) = runlane::load::load(&Trace::open(path).unwrap(), &monitor).unwrap();
    let whole = timeline.span;
    let spans = || {
        (0..10).map(|step| {
            Span::new(
                whole.from + whole.nanos() / 23 * step,
                whole.from + (whole.nanos() - whole.nanos() / 21 * step),
            )
        })
    };
    let worst = |span| {
        milliseconds(|| {
            delays::longest(
                &timeline,
                &delays::Search { stretch: Stretch::Ready, span, filter: &filter, count: 100 },
                &monitor,
            )
        })
    };
    let totals =
        |span| milliseconds(|| table::by_thread(&timeline, span, &filter, table::Measure::Running, &monitor));
    [percentile(spans().map(worst).collect(), 100), percentile(spans().map(totals).collect(), 100)]
}

fn figures(path: &Path, machine: Machine) -> Vec<(&'static str, String)> {
    let ((seconds, bytes), [worst, totals]) = (load(path, 3), queries(path));
    let ([open, folded], terminal) = (viewer::frames(path), viewer::on_a_terminal(path));
    vec![
        ("Load", format!("{seconds:.2} s")),
        ("Peak memory", format!("{:.0} MB", bytes / 1e6)),
        ("The same, for a switch", format!("{:.1} B", bytes / machine.switches as f64)),
        ("First frame", format!("{:.0} ms", terminal.first_frame)),
        ("Slowest key while loading", format!("{:.0} ms", terminal.slowest_key)),
        ("Frame, 200 x 60", format!("{open:.1} ms")),
        ("The same, all groups folded", format!("{folded:.1} ms")),
        ("100 worst delays", format!("{worst:.1} ms")),
        ("Totals of a selection", format!("{totals:.1} ms")),
        ("Largest frame of a pan, 160 x 45", format!("{:.1} KB", terminal.pan_bytes as f64 / 1000.0)),
        (
            "Sent and CPU used in 2 idle seconds",
            format!("{} B, {} ms", terminal.idle_bytes, terminal.idle_cpu),
        ),
    ]
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|part| name.contains(part.as_str()));
    let folder = std::env::var_os("BENCH_DIR").map_or(PathBuf::from("target/bench"), PathBuf::from);
    std::fs::create_dir_all(&folder).unwrap();
    if is_wanted("peers") && folder.join("perf.data").exists() {
        peers(&folder);
    }
    let usual = Machine { switches: 10_000_000, threads: 5000, cpus: 16 };
    let traces = [
        ("10M-compact.etl", usual),
        ("10M.pftrace", usual),
        ("100M.pftrace", Machine { switches: 100_000_000, ..usual }),
        ("100k-threads.pftrace", Machine { threads: 100_000, ..usual }),
        ("256-cpus.pftrace", Machine { cpus: 256, ..usual }),
    ];
    let mut columns = Vec::new();
    for (name, machine) in traces.into_iter().filter(|(name, _)| is_wanted(name)) {
        let (path, unfinished) = (folder.join(name), folder.join("unfinished"));
        if !path.exists() {
            (if name.ends_with(".etl") { generate::etl } else { generate::perfetto })(machine, &unfinished);
            std::fs::rename(unfinished, &path).unwrap();
        }
        columns.push((name, figures(&path, machine)));
    }
    let Some((_, first)) = columns.first() else { return };
    println!(
        "| |{}\n|---|{}",
        columns.iter().map(|(name, _)| format!(" {name} |")).collect::<String>(),
        "--:|".repeat(columns.len())
    );
    for (row, (label, _)) in first.iter().enumerate() {
        println!(
            "| {label} |{}",
            columns.iter().map(|(_, figures)| format!(" {} |", figures[row].1)).collect::<String>()
        );
    }
}
