//! A load that indexes a perf.data as it goes, against one that indexes it first.

use runlane::Trace;
use runlane_model::load::cached::load_in_one_pass;
use runlane_trace::base::monitor::Monitor;

use crate::harness::{File, load, shared};
use crate::support::answers::{answers, first_difference};
use crate::support::perf::{self, Options, Switches};
use crate::support::script::{EPOCH, Script, Step};
use crate::support::simulation::simulate_queues;

const PIECE_BYTES: u64 = 2048;

/// Whether the file loads in one pass. If it does, it must answer as it does when it is indexed first, and its index
/// must serve a later load.
#[track_caller]
fn loads_in_one_pass(file: &File, piece_bytes: u64, label: &str) -> bool {
    let monitor = Monitor::default();
    let Some((trace, timeline)) = load_in_one_pass(&file.path, piece_bytes, &monitor) else { return false };
    let indexed = load(&file.path);
    let twin = Trace::open(&file.path).unwrap();
    let weight = |trace: &Trace| trace.opened(&monitor).unwrap().index.weight();
    assert_eq!(weight(&trace), weight(&twin), "{label}");
    let expected = answers(&twin, &indexed, indexed.span);
    for timeline in [timeline, runlane_model::load::load(&trace, &monitor).unwrap()] {
        assert_eq!(first_difference(&expected, &answers(&trace, &timeline, timeline.span)), None, "{label}");
        assert_eq!(timeline.problems, indexed.problems, "{label}");
        assert_eq!(timeline.coverage, indexed.coverage, "{label}");
    }
    true
}

/// Steps on two or more CPUs, spread over seconds.
fn story(seed: u64) -> Script {
    let mut script = simulate_queues(seed, 4000).script;
    let factor = 1 + 5_000_000_000 / (script.steps.last().unwrap().0 - EPOCH);
    script.steps.iter_mut().for_each(|step| step.0 = EPOCH + (step.0 - EPOCH) * factor);
    script
}

fn long_rounds(switches: Switches) -> Options {
    Options { switches, round_steps: Some(1500), ..Options::default() }
}

#[test]
fn simulated_machines_load_the_same() {
    for seed in 0..12 {
        let switches = if seed % 3 == 0 { Switches::CpuWide } else { Switches::Tracepoints };
        let file = File::new(perf::write(&story(seed), &long_rounds(switches)));
        assert!(loads_in_one_pass(&file, PIECE_BYTES, &format!("seed {seed}")), "seed {seed}");
    }
}

#[test]
fn marks_and_cuts_load_the_same() {
    let file = File::new(perf::write(&story(2), &long_rounds(Switches::Tracepoints)));
    let trace = Trace::open(&file.path).unwrap();
    trace.comment_mark_at(trace.time_zero().unwrap() + 1000, None, "here").unwrap();
    assert!(loads_in_one_pass(&file, PIECE_BYTES, "marked"));
    let (marked, _) = load_in_one_pass(&file.path, PIECE_BYTES, &Monitor::default()).unwrap();
    assert_eq!(marked.marks(), trace.marks());
    marked.comment_mark_at(marked.time_zero().unwrap() + 2000, None, "there").unwrap();
    assert_eq!(file.mark_texts(), ["here", "there"]);

    let nanos = file.timeline().span.nanos();
    file.ok(&format!("export trace --from {}ns --to {}ns -o cut", nanos / 50, nanos / 10 * 9), &[]);
    assert!(loads_in_one_pass(&File::copy_of(&file.beside("cut")), PIECE_BYTES, "cut"));
}

#[test]
fn what_a_sketch_cannot_foresee_is_left_to_a_load_with_the_index() {
    let mut early = story(1);
    early.steps[700].0 = EPOCH;
    let mut lossy = story(1);
    lossy.steps[700].2 = Step::Lost(9);
    for (label, script, switches) in [
        ("a record far out of order", early, Switches::Tracepoints),
        ("a loss", lossy, Switches::Tracepoints),
        ("of some tasks", story(1), Switches::PerTask),
    ] {
        let file = File::new(perf::write(&script, &long_rounds(switches)));
        assert!(!loads_in_one_pass(&file, PIECE_BYTES, label), "{label}");
    }
}

#[test]
fn a_damaged_file_loads_the_same_or_not_in_one_pass() {
    let bytes = perf::write(&story(1), &long_rounds(Switches::Tracepoints));
    let mut random = fastrand::Rng::with_seed(1);
    let mut in_one_pass = 0;
    for round in 0..60 {
        let mut damaged = bytes.clone();
        for _ in 0..4 {
            damaged[random.usize(bytes.len() / 4..bytes.len() * 3 / 4)] = random.u8(..);
        }
        in_one_pass +=
            u32::from(loads_in_one_pass(&File::new(damaged), PIECE_BYTES, &format!("round {round}")));
    }
    assert!((10..60).contains(&in_one_pass), "{in_one_pass}");
}

#[test]
#[ignore = "needs ../shared"]
fn real_recordings_load_the_same() {
    let mut folders = vec![shared("")];
    let mut in_one_pass = 0;
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "data") {
                let file = File::copy_of(&path);
                in_one_pass += u32::from(loads_in_one_pass(&file, PIECE_BYTES, &path.to_string_lossy()));
            }
        }
    }
    assert!(in_one_pass >= 3, "{in_one_pass}");
}
