//! Stacks, on a recording of a made-up program, beside perf and inferno.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use runlane::Trace;
use runlane::naming;
use runlane_analysis::code::{Depth, Flame, ProfileQuery, Weighing, Who};
use runlane_analysis::filter::Filter;
use runlane_symbols::{SymbolSources, Symbolizer};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::Span;
use runlane_trace::stacks::StackRole;

use crate::{Cost, RUNLANE, milliseconds, percentile};

const LEVELS: usize = 16;
const FUNCTIONS_PER_LEVEL: usize = 128;
const MIN_STACKS: usize = 1_000_000;

/// Eight threads call down through 16 levels, each time along one of 20,000 paths, and then nap. Some paths are far
/// commoner than others, as in a real program.
fn program() -> String {
    let mut text = String::from(
        "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\ntypedef unsigned long U;\n",
    );
    text +=
        "static volatile U sink;\ntypedef void F(U);\n#define OWN __attribute__((noinline, noipa)) static\n";
    text += "OWN void spin(U path) { for (int i = 0; i < 600; i++) sink += path; if (path % 61 == 0) usleep(1); }\n";
    let _ = writeln!(text, "static F *level{LEVELS}[] = {{{}}};", ["spin"; FUNCTIONS_PER_LEVEL].join(","));
    for level in (0..LEVELS).rev() {
        let names: Vec<String> =
            (0..FUNCTIONS_PER_LEVEL).map(|number| format!("stage{level}_step{number}")).collect();
        for (number, name) in names.iter().enumerate() {
            let callee =
                format!("level{}[({number} * 3 + (path >> {level} & 1)) % {FUNCTIONS_PER_LEVEL}]", level + 1);
            let _ = writeln!(text, "OWN void {name}(U path) {{ {callee}(path); sink++; }}");
        }
        let _ = writeln!(text, "static F *level{level}[] = {{{}}};", names.join(","));
    }
    text + "OWN void *work(void *seed) { for (U x = (U)seed;;) { x = x * 6364136223846793005 + 1;
          U a = (x >> 40) % 20000, b = (x >> 20) % 20000; level0[0]((a * b / 20000 * b / 20000) * 40503 % 65536); } }
        int main(int n, char **words) { pthread_t t; for (U i = 1; i <= 8; i++) pthread_create(&t, 0, work, (void *)i); 
          usleep(atof(words[1]) * 1e6); }\n"
}

/// Records as an ordinary user, who may be unable to enter `folder`. So the program runs in a temporary folder, and a
/// copy of it is kept in `symbols`.
fn record(folder: &Path, name: &str, seconds: f64) {
    let scratch = tempfile::tempdir().unwrap();
    std::fs::write(scratch.path().join("busy.c"), program()).unwrap();
    let script = format!(
        "chmod 777 . && cc -O1 -g -fno-omit-frame-pointer -pthread busy.c -o busy &&
        if [ $(id -u) = 0 ]; then as_user='setpriv --reuid 65534 --regid 65534 --clear-groups'; fi &&
        $as_user perf record -q -N -g --user-callchains -e cpu-clock:u -c 30000 --switch-events --sample-cpu -o recorded ./busy {seconds} &&
        perf --buildid-dir $0/symbols buildid-cache -a busy && mv recorded $0/{name}"
    );
    let mut command = Command::new("sh");
    command.args(["-c", &script]).arg(folder).current_dir(scratch.path());
    assert!(command.status().unwrap().success());
}

pub fn measure(folder: &Path) {
    let folder = &folder.canonicalize().unwrap();
    let symbols = folder.join("symbols").to_string_lossy().into_owned();
    let by_function = [RUNLANE, "stacks", "--symbols", &symbols, "--by", "function"];
    let folded = [RUNLANE, "stacks", "--symbols", &symbols, "--format", "folded"];
    let report =
        ["perf", "--buildid-dir", &symbols, "report", "--stdio", "--no-children", "-g", "none", "-f", "-i"];
    // With `--no-children` perf walks no stack, and so prints no totals.
    let report_with_totals =
        ["perf", "--buildid-dir", &symbols, "report", "--stdio", "-g", "none", "-f", "-i"];
    let pipe = format!("perf --buildid-dir {symbols} script -f -i $0 | inferno-collapse-perf");
    println!("| `stacks` | Recording | runlane | The peer | Faster |\n|---|---|--:|--:|--:|");
    let compare = |title: &str, name: &str, words: [&[&str]; 2], rounds: usize| {
        let mut costs = [Cost::UNMEASURED; 2];
        for _ in 0..rounds {
            for (cost, words) in costs.iter_mut().zip(words) {
                cost.measure(words, &folder.join(name));
            }
        }
        let [ours, theirs] = costs.map(|cost| format!("{:.2} s, {:.0} MB", cost.seconds, cost.bytes / 1e6));
        println!("| `{title}` | {name} | {ours} | {theirs} | {:.1}x |", costs[1].seconds / costs[0].seconds);
    };
    for (name, seconds, rounds) in [("few-stacks.data", 4.0, 15), ("stacks.data", 45.0, 5)] {
        if !folder.join(name).exists() {
            record(folder, name, seconds);
        }
        compare("--by function", name, [&by_function, &report], rounds);
        compare("--by function, beside totals", name, [&by_function, &report_with_totals], 2);
    }
    compare("--format folded", "stacks.data", [&folded, &["sh", "-c", &pipe]], 1);
}

/// Needs the recording that [`measure`] makes.
pub fn flames(folder: &Path) {
    let path = &folder.join("stacks.data");
    let trace = Trace::open(path).unwrap();
    let monitor = Monitor::default();
    let symbolizer =
        Symbolizer::new(SymbolSources { folders: vec![folder.join("symbols")], ..Default::default() }, path);
    let timeline = runlane_model::load::load(&trace, &monitor).unwrap();
    let code = naming::named(
        &naming::load_code(&trace, &timeline, &symbolizer, &monitor).unwrap(),
        &symbolizer,
        &|_| true,
        &monitor,
    );
    let series =
        || StackRole::ALL.into_iter().flat_map(|role| code.stacks.all(role)).map(|(_, series)| series);
    let count: usize = series().map(|series| series.len()).sum();
    let bytes: usize = series().map(|series| series.heap_bytes()).sum();
    assert!(
        code.stacks.count(StackRole::Sample) >= MIN_STACKS,
        "the kernel throttled the samples; delete {}",
        path.display()
    );
    let whole = timeline.span;
    let flame = |of: Weighing, step: u64, is_inverted: bool| {
        let span = Span::new(whole.from + whole.nanos() / 29 * step, whole.to);
        let query = ProfileQuery { of, who: Who::Matching(Filter::default()), span, depth: Depth::Folded };
        milliseconds(|| Flame::new(&code, &code.weigh_range(&timeline, &query, &monitor), is_inverted))
    };
    let table = &code.stacks.table;
    let size = path.metadata().unwrap().len() as f64 / 1e6;
    println!(
        "\n{size:.0} MB, {count} stacks, {} distinct frames and {} calls.",
        table.frames().len(),
        table.stack_count()
    );
    println!("An occurrence takes {:.1} B.\n", bytes as f64 / count as f64);
    println!(
        "| Flame graph | The first | The slowest of five later ranges | The same, inverted |\n|---|--:|--:|--:|"
    );
    for of in [Weighing::Cpu, Weighing::OffCpu, Weighing::Wall] {
        let first = flame(of, 0, false);
        let [upright, inverted] = [false, true]
            .map(|is_inverted| percentile((0..5).map(|step| flame(of, step, is_inverted)).collect(), 100));
        println!("| {} | {first:.0} ms | {upright:.0} ms | {inverted:.0} ms |", of.name());
    }
}
