//! A second look from the cache, and loads under a ceiling on memory.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::pty::Pty;
use crate::{Cost, LOAD, Machine, RUNLANE, USUAL, milliseconds, viewer};

/// A process has one ceiling, so the benchmark runs itself again with this word.
pub const FRAMES: &str = "frames-under";
const ROUNDS: usize = 5;
const EARLY_SECOND: [&str; 4] = ["--from", "1s", "--to", "2s"];

fn cache_folder() -> PathBuf {
    PathBuf::from(std::env::var_os("XDG_CACHE_HOME").expect("benches/run sets it")).join("runlane")
}

pub fn empty_the_cache() {
    let _ = std::fs::remove_dir_all(cache_folder());
}

pub fn second_look(folder: &Path) {
    for name in ["100M.etl", "100M.pftrace"] {
        crate::generate_once(folder, name, Machine { switches: 100_000_000, ..USUAL });
    }
    let [cut, converted] =
        ["cut", "cut.pftrace"].map(|name| folder.join(name).to_string_lossy().into_owned());

    println!(
        "| Trace | First load | `delays` again | Overview | Report of 1 s | Cut of 1 s | As Perfetto |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for name in ["perf.data", "v6.dat", "report.txt", "100M.etl", "100M.pftrace"]
        .into_iter()
        .filter(|name| folder.join(name).exists())
    {
        let path = folder.join(name).canonicalize().unwrap();
        let mut first = Cost::UNMEASURED;
        first.measure(LOAD, &path);
        // In the long ones it is late, so that no walk from the start is cheap.
        let second = if name.starts_with("100M") { ["--from", "300s", "--to", "301s"] } else { EARLY_SECOND };
        let report = [&[RUNLANE, "threads"], &second[..]].concat();
        let [export, convert] =
            [&cut, &converted].map(|to| [&[RUNLANE, "export", "--force", "-o", to], &second[..]].concat());
        let [delays, report, export, convert] =
            [LOAD, &report, &export, &convert].map(|words| fastest_again(words, &path));
        let open = || Pty::spawn(&[RUNLANE, path.to_str().unwrap()], folder, (160, 45)).expect("", "/cell");
        let overview = (0..ROUNDS).map(|_| milliseconds(open) / 1000.0).fold(f64::INFINITY, f64::min);
        println!(
            "| {name} | {:.2} s | {delays:.2} s | {overview:.2} s | {report:.2} s | {export:.2} s | {convert:.2} s |",
            first.seconds
        );
    }
    println!("\n| Report of 1 s | First | Again |\n|---|--:|--:|");
    let details = [
        (["slices", "--by", "name"], crate::tracks::trace(folder)),
        (["stacks", "--by", "function"], folder.join("stacks.data")),
    ];
    for (command, path) in details.iter().filter(|(_, path)| path.exists()) {
        let words = [&[RUNLANE], &command[..], &EARLY_SECOND[..]].concat();
        let mut first = Cost::UNMEASURED;
        first.measure(&words, path);
        println!(
            "| `{}` | {:.2} s | {:.2} s |",
            command.join(" "),
            first.seconds,
            fastest_again(&words, path)
        );
    }
    println!();
}

/// What the cache has to do beyond giving back the timeline.
pub fn ties_and_findings(folder: &Path) {
    crate::generate_once(folder, "60M-periodic.pftrace", Machine { switches: 60_000_000, ..USUAL });
    crate::generate_once(folder, "100M.pftrace", Machine { switches: 100_000_000, ..USUAL });
    println!("| Command | Trace | First | Again |\n|---|---|--:|--:|");
    let cases: [(&[&str], &str); 4] = [
        (LOAD, "60M-periodic.pftrace"),
        (LOAD, "100M.pftrace"),
        (&[RUNLANE, "explain"], "100M.pftrace"),
        (&[RUNLANE, "snapshot"], "100M.pftrace"),
    ];
    for (words, name) in cases {
        let mut first = Cost::UNMEASURED;
        first.measure(words, &folder.join(name));
        let again = fastest_again(words, &folder.join(name));
        println!("| `{}` | {name} | {:.1} s | {again:.2} s |", words[1..].join(" "), first.seconds);
    }
    println!();
}

fn fastest_again(words: &[&str], path: &Path) -> f64 {
    let mut cost = Cost::UNMEASURED;
    (0..ROUNDS).for_each(|_| cost.measure_again(words, path));
    cost.seconds
}

/// Prints the frames, and the peak memory of loading and drawing them.
pub fn print_frames(ceiling: u64, path: &Path) {
    runlane_model::load::set_ceiling(ceiling);
    let [open, folded] = viewer::cached_frames(path, ["0", "z 0"]);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    print!("{open:.1} ms | {folded:.1} ms | {:.0} MB", peak.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6);
}

pub fn under_a_ceiling(folder: &Path, name: &str, switches: u64, ceiling: u64) {
    crate::generate_once(folder, name, Machine { switches, ..USUAL });
    let path = folder.join(name);
    let bytes = ceiling.to_string();
    let mut load = Cost::UNMEASURED;
    load.measure(&[LOAD, &["--no-cache", "--memory", &bytes]].concat(), &path);
    let frames =
        Command::new(std::env::current_exe().unwrap()).args([FRAMES, &bytes]).arg(&path).output().unwrap();
    assert!(frames.status.success(), "{frames:?}");
    println!("| Trace | Ceiling | Load | Frame | Folded | The viewer's peak |\n|---|--:|--:|--:|--:|--:|");
    println!(
        "| {name} | {} MB | {:.1} s, {:.0} MB | {} |\n",
        ceiling / 1_000_000,
        load.seconds,
        load.bytes / 1e6,
        String::from_utf8_lossy(&frames.stdout)
    );
}

/// Stacks, tracks and findings, with and without a ceiling that they do not fit under.
pub fn beyond_the_timeline(folder: &Path) {
    crate::generate_once(folder, "10M.pftrace", USUAL);
    let cases: [(&[&str], PathBuf, &str); 3] = [
        (&["slices", "--by", "name"], crate::tracks::trace(folder), "200M"),
        (&["stacks", "--by", "function"], folder.join("stacks.data"), "128M"),
        (&["explain"], folder.join("10M.pftrace"), "128M"),
    ];
    println!("| Command | With no ceiling | Ceiling | Under it |\n|---|--:|--:|--:|");
    for (words, path, ceiling) in cases.iter().filter(|(_, path, _)| path.exists()) {
        let [free, bounded] = [&[][..], &["--memory", ceiling]].map(|flags| {
            let mut cost = Cost::UNMEASURED;
            cost.measure(&[&[RUNLANE], *words, &["--no-cache"], flags].concat(), path);
            format!("{:.1} s, {:.0} MB", cost.seconds, cost.bytes / 1e6)
        });
        println!("| `{}` | {free} | {ceiling} | {bounded} |", words.join(" "));
    }
    println!();
}
