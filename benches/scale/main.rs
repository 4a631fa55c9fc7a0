//! Measures the figures of docs/performance.md, and prints its tables. `benches/run` prepares for it.
//!
//! Arguments choose parts: `peers`, `baseline`, `stacks`, `tracks`, `explain`, `record`, `second`, `findings`,
//! `ceiling`, or any part of a generated trace's name.

mod baseline;
mod explain;
mod large;
#[allow(dead_code)]
#[path = "../../tests/it/support/pty.rs"]
mod pty;
mod record;
mod stacks;
#[allow(dead_code)]
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod tracks;
mod viewer;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use runlane::Trace;
use runlane_analysis::delays;
use runlane_analysis::filter::Filter;
use runlane_analysis::ranking::{self, Measure};
use runlane_model::timeline::IntervalKind;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::Span;

use support::generate::{self, Machine};

const RUNLANE: &str = env!("CARGO_BIN_EXE_runlane");
const LOAD: &[&str] = &[RUNLANE, "delays", "--top", "10"];
const USUAL: Machine = Machine { switches: 10_000_000, threads: 5000, cpus: 16 };
const ROUNDS: usize = 15;
const GENERATED_ROUNDS: usize = 3;

fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    std::hint::black_box(work());
    started.elapsed().as_secs_f64() * 1000.0
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}

/// The shortest wall time and the largest peak resident memory of some runs, with a warm cache.
#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    bytes: f64,
}

impl Cost {
    const UNMEASURED: Cost = Cost { seconds: f64::INFINITY, bytes: 0.0 };

    /// Of a first look, which includes writing the cache.
    fn measure(&mut self, words: &[&str], path: &Path) {
        large::empty_the_cache();
        self.measure_again(words, path);
    }

    fn measure_again(&mut self, words: &[&str], path: &Path) {
        std::io::copy(&mut std::fs::File::open(path).unwrap(), &mut std::io::sink()).unwrap();
        let mut command = Command::new("/usr/bin/time");
        command.args(["-f", "%M"]).args(words).arg(path).stdout(Stdio::null());
        let started = Instant::now();
        let output = command.output().unwrap();
        self.seconds = self.seconds.min(started.elapsed().as_secs_f64());
        let report = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{words:?}: {report}");
        self.bytes = self.bytes.max(report.lines().last().unwrap().parse::<f64>().unwrap() * 1024.0);
    }
}

fn peers(folder: &Path) {
    const WALK: &str = "import sys, dissect.etl; sum(1 for _ in dissect.etl.ETL(open(sys.argv[1], 'rb')))";
    let peers: [(&str, &[&str], &str); 3] = [
        (
            "`perf sched timehist --summary`",
            &["perf", "sched", "timehist", "--summary", "-f", "-i"],
            "perf.data",
        ),
        ("`trace-cmd report` of v6", &["trace-cmd", "report", "-i"], "v6.dat"),
        ("`dissect.etl` walking its events", &["python3", "-c", WALK], "slowppt.etl"),
    ];
    let rows = [
        ("perf.data", Some(0)),
        ("v6.dat", Some(1)),
        ("v7-zstd.dat", Some(1)),
        ("report.txt", Some(1)),
        ("large.pftrace", None),
        ("slowppt.etl", Some(2)),
    ];
    // In turns, so that a slow spell of the machine falls on both sides.
    let mut theirs = peers.map(|_| Cost::UNMEASURED);
    let mut ours = rows.map(|_| Cost::UNMEASURED);
    // A run that follows another program's is slower, so each side runs twice.
    let twice = |cost: &mut Cost, words: &[&str], name: &str| {
        (0..2).for_each(|_| cost.measure(words, &folder.join(name)))
    };
    for _ in 0..ROUNDS.div_ceil(2) {
        for (cost, (name, _)) in ours.iter_mut().zip(rows).rev() {
            twice(cost, LOAD, name);
        }
        for (cost, (_, words, name)) in theirs.iter_mut().zip(peers) {
            twice(cost, words, name);
        }
    }
    println!(
        "| Trace | Switches | runlane | A switch | Peer | Peer's figures | Faster |\n|---|--:|--:|--:|---|--:|--:|"
    );
    for ((name, peer), Cost { seconds, bytes }) in rows.into_iter().zip(ours) {
        let path = folder.join(name);
        let size = path.metadata().unwrap().len() as f64 / 1e6;
        let switches =
            runlane_model::load::load(&Trace::open(&path).unwrap(), &Monitor::default()).unwrap().switches;
        let against = peer.map_or("none at hand | |".to_owned(), |peer| {
            let Cost { seconds: time, bytes: peak } = theirs[peer];
            format!("{} | {time:.2} s, {:.0} MB | {:.1}x", peers[peer].0, peak / 1e6, time / seconds)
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

/// The slowest of ten selections: for the worst delays, and to rank all threads by a cheap measure and by a dear one.
fn queries(path: &Path) -> [f64; 3] {
    let monitor = Monitor::default();
    let filter = Filter::default();
    let timeline = runlane_model::load::load(&Trace::open(path).unwrap(), &monitor).unwrap();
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
                &delays::DelaySearch { kind: IntervalKind::Ready, span, filter: &filter, count: 100 },
                &monitor,
            )
        })
    };
    let ranked = |order: Measure| {
        let time =
            |span| milliseconds(|| ranking::threads_in_order(&timeline, span, &filter, order, &monitor));
        percentile(spans().map(time).collect(), 100)
    };
    [percentile(spans().map(worst).collect(), 100), ranked(Measure::Running), ranked(Measure::Switches)]
}

fn figures(path: &Path, machine: Machine, Cost { seconds, bytes }: Cost) -> Vec<(&'static str, String)> {
    let [worst, by_running, by_switches] = queries(path);
    let [open, folded] = viewer::frames(path, ["0", "z 0"]);
    let terminal = viewer::on_a_terminal(path);
    vec![
        ("Load", format!("{seconds:.2} s")),
        ("Peak memory", format!("{:.0} MB", bytes / 1e6)),
        ("The same, for a switch", format!("{:.1} B", bytes / machine.switches as f64)),
        ("First frame", format!("{:.0} ms", terminal.first_frame)),
        ("Slowest key while loading", format!("{:.0} ms", terminal.slowest_key)),
        ("Frame, 200 x 60", format!("{open:.1} ms")),
        ("The same, all groups folded", format!("{folded:.1} ms")),
        ("100 worst delays", format!("{worst:.1} ms")),
        ("A selection's threads, by running time", format!("{by_running:.1} ms")),
        ("The same, by switches", format!("{by_switches:.1} ms")),
        ("Largest frame of a pan, 160 x 45", format!("{:.1} KB", terminal.pan_bytes as f64 / 1000.0)),
        (
            "Sent and CPU used in 2 idle seconds",
            format!("{} B, {} ms", terminal.idle_bytes, terminal.idle_cpu),
        ),
    ]
}

fn generate_once(folder: &Path, name: &str, machine: Machine) {
    if !folder.join(name).exists() {
        let unfinished = folder.join("unfinished");
        if name.ends_with(".etl") {
            generate::etl(machine, &unfinished);
        } else if name.contains("periodic") {
            generate::periodic_perfetto(machine, &unfinished);
        } else {
            generate::perfetto(machine, &unfinished);
        }
        std::fs::rename(unfinished, folder.join(name)).unwrap();
    }
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let [part, ceiling, path] = &wanted[..]
        && part == large::FRAMES
    {
        return large::print_frames(ceiling.parse().unwrap(), Path::new(path));
    }
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|part| name.contains(part.as_str()));
    let folder = std::env::var_os("BENCH_DIR").map_or(PathBuf::from("target/bench"), PathBuf::from);
    std::fs::create_dir_all(&folder).unwrap();
    if is_wanted("peers") && folder.join("perf.data").exists() {
        peers(&folder);
    }
    if is_wanted("stacks") {
        stacks::measure(&folder);
    }
    if (is_wanted("stacks") || is_wanted("flames")) && folder.join("stacks.data").exists() {
        stacks::flames(&folder);
    }
    if is_wanted("tracks") {
        tracks::measure(&folder);
    }
    if let Some(earlier) = std::env::var("BASELINE").ok().filter(|_| is_wanted("baseline")) {
        baseline::measure(&folder, &earlier);
    }
    if is_wanted("explain") {
        explain::measure(&folder);
    }
    if is_wanted("second") {
        large::second_look(&folder);
    }
    if is_wanted("findings") {
        large::ties_and_findings(&folder);
    }
    if is_wanted("ceiling") {
        large::under_a_ceiling(&folder, "100M.pftrace", 100_000_000, 500_000_000);
        large::beyond_the_timeline(&folder);
    }
    if wanted.iter().any(|part| part == "billion") {
        large::under_a_ceiling(&folder, "1G.pftrace", 1_000_000_000, 2_000_000_000);
    }
    if is_wanted("record") {
        record::measure();
    }
    let traces = [
        ("10M-compact.etl", USUAL),
        ("10M.pftrace", USUAL),
        ("100M.pftrace", Machine { switches: 100_000_000, ..USUAL }),
        ("100k-threads.pftrace", Machine { threads: 100_000, ..USUAL }),
        ("256-cpus.pftrace", Machine { cpus: 256, ..USUAL }),
    ];
    let traces: Vec<(&str, Machine)> = traces.into_iter().filter(|(name, _)| is_wanted(name)).collect();
    traces.iter().for_each(|&(name, machine)| generate_once(&folder, name, machine));
    // In turns, as with the peers.
    let mut loads = vec![Cost::UNMEASURED; traces.len()];
    for _ in 0..GENERATED_ROUNDS {
        loads.iter_mut().zip(&traces).for_each(|(cost, (name, _))| cost.measure(LOAD, &folder.join(name)));
    }
    let measure = |(&(name, machine), load): (&(&str, Machine), Cost)| {
        eprintln!("measuring {name}");
        (name.to_owned(), figures(&folder.join(name), machine, load))
    };
    let columns: Vec<_> = traces.iter().zip(loads).map(measure).collect();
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
