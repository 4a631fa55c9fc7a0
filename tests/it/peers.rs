//! One check over every real recording: what we mark and cut, as each format's own tools read it.

use std::path::Path;
use std::process::Command;

use crate::harness::{File, check_cuts, project, shared};
use crate::recordings::expected;
use crate::support::kernel::Kernel;
use crate::support::samples::ping_pong;
use crate::support::tracedat;

/// Standard output, unless the tool fails.
fn tool(words: &str, path: &Path) -> Option<String> {
    let mut words = words.split(' ');
    let output = Command::new(words.next().unwrap())
        .args(words)
        .arg(path)
        .current_dir(project("tests"))
        .output()
        .unwrap();
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Every event, a line each. The text format's own tool is any that passes over comments.
fn events(format: &str, path: &Path) -> Option<String> {
    match format {
        "perf" => tool("perf script --ns --show-switch-events -G -F tid,time,event,trace -f -i", path)
            .or_else(|| tool("perf script --ns --show-switch-events -f -i", path)),
        // trace-cmd 3.1 reads past an empty clock option, and so prints another time format about once in
        // 256 runs. Two runs that agree are its answer.
        "trace-dat" => {
            let report = || tool("trace-cmd report -t -i", path);
            let first = report();
            if first == report() { first } else { report() }
        }
        "text" => tool(r"grep -av ^#\|^$", path),
        _ => Some(
            tool(&format!("python3 peers.py {format}"), path)
                .expect("dissect.etl and perfetto are installed, and read it"),
        ),
    }
}

fn switches(events: &str) -> Vec<String> {
    let is_switch = |line: &&str| {
        ["sched_switch:", "RECORD_SWITCH", "switch ", "batch "].iter().any(|sign| line.contains(sign))
    };
    events
        .lines()
        .filter(is_switch)
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

fn conform(name: &str, file: &File) {
    let original = file.bytes();
    let info = file.json("info trace");
    let format = info["format"].as_str().unwrap();
    let [start, end] = ["start_ns", "end_ns"].map(|key| info[key].as_i64().unwrap());
    let from = start + (end - start) * 2 / 5;
    let to = start + (end - start) * 4 / 5;
    let before = events(format, &file.path);
    // Debian 12's perf cannot open what perf 7 writes.
    assert!(before.is_some() || name.starts_with("perf/linux7"), "{name}");
    let has_summary = format == "perf" && before.is_some() && !name.contains("switch-events");
    let summary = |path: &Path| has_summary.then(|| tool("perf sched latency -f -i", path).expect(name));
    let summary_before = summary(&file.path);

    file.ok(&format!("mark add trace --at {from}ns --to {to}ns"), &["a comment: é"]);
    file.ok(&format!("mark add trace --at {}ns", (from + to) / 2), &[&"long".repeat(60)]);
    let marked = events(format, &file.path);
    let others = |events: &Option<String>| {
        events
            .iter()
            .flat_map(|events| events.lines())
            .filter(|line| !line.starts_with("mark "))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    assert!(
        others(&marked) == others(&before) && summary(&file.path) == summary_before,
        "{name}: marking changed the events"
    );
    assert!(
        !["etl", "perfetto"].contains(&format) || marked.unwrap().contains("mark a comment: é"),
        "{name}: the mark does not show"
    );

    check_cuts(file, from, to, name);
    let own_count = |cut: &str| file.json(&format!("info {cut}"))["switches"].as_u64().unwrap() as usize;
    if let Some(before) = &before {
        let all = switches(before);
        let kept = switches(&events(format, &file.beside("cut")).expect(name));
        // A trimmed compact batch is a new event, which runlane's totals have checked above.
        if !name.contains("compact.synthetic") {
            let all: std::collections::HashSet<_> = all.iter().collect();
            assert!(
                kept.iter().all(|switch| all.contains(switch)),
                "{name}: the cut has a switch that the trace has not"
            );
            let most = own_count("cut")
                * if name.contains("switch-events") || name.contains("sched-all") { 4 } else { 1 }
                + 2 * info["cpus"].as_u64().unwrap_or(0) as usize;
            assert!(
                (own_count("cut")..=most).contains(&kept.len()),
                "{name}: {} switches for {}",
                kept.len(),
                own_count("cut")
            );
        }
        assert!(
            !has_summary
                || tool("perf sched timehist -f -i", &file.beside("cut")).is_some()
                || !name.contains("sched"),
            "{name}: timehist"
        );
    }
    let converted = events("perfetto", &file.beside("cut.pftrace")).unwrap();
    // A conversion adds a switch for each run under way, and a compact cut keeps one before each CPU's first.
    let max_added = info["cpus"].as_u64().unwrap_or(0) as usize;
    assert!(
        converted.contains("mark a comment: é")
            && (info["cpus"].is_null()
                || (0..=max_added)
                    .contains(&switches(&converted).len().wrapping_sub(own_count("cut.pftrace")))),
        "{name}"
    );

    file.ok("mark clear trace", &[]);
    // An archive is packed anew, so only its content is the same.
    let is_restored =
        if name.ends_with(".zip") { events(format, &file.path) == before } else { file.bytes() == original };
    assert!(is_restored, "{name}: clearing did not restore it");
}

fn conform_all(folder: &str) {
    for name in expected().keys().filter(|name| name.starts_with(folder)) {
        let file = File::copy_of(&shared(name));
        if name.ends_with(".zst") {
            std::fs::write(&file.path, zstd::decode_all(&file.bytes()[..]).unwrap()).unwrap();
        }
        conform(name, &file);
    }
}

#[test]
#[ignore = "needs ../shared and dissect.etl"]
fn etl() {
    conform_all("etl/");
}

#[test]
#[ignore = "needs ../shared and the perfetto package"]
fn perfetto() {
    conform_all("perfetto/");
}

#[test]
#[ignore = "needs ../shared and perf"]
fn perf() {
    conform_all("perf/");
}

#[test]
#[ignore = "needs ../shared and trace-cmd"]
fn trace_dat() {
    conform_all("trace-dat/");
}

#[test]
#[ignore = "needs ../shared and the perfetto package"]
fn text() {
    conform_all("text/");
}

/// No real big-endian or 32-bit file is at hand, so trace-cmd vouches for the ones that the tests write.
#[test]
#[ignore = "needs trace-cmd"]
fn trace_cmd_reads_a_foreign_trace_dat_and_its_cut() {
    let kernel = Kernel { big_endian: true, long: 4, ..Kernel::default() };
    let file = File::new(tracedat::write(
        &ping_pong(100),
        &tracedat::Options { kernel, page_size: 16384, ..Default::default() },
    ));
    file.ok("export trace --from 1ms --to 2ms -o cut", &[]);
    let count = |trace: &str| switches(&tool("trace-cmd report -R -i", &file.beside(trace)).unwrap()).len();
    assert_eq!((count("trace"), count("cut")), (400, 40));
}

#[test]
#[ignore = "needs trace-cmd"]
fn time_options_give_the_times_that_trace_cmd_prints() {
    let words = |values: &[u64]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>();
    // Two samples of a guest's drift for each of two CPUs, to be interpolated.
    let samples =
        [&2_u32.to_le_bytes()[..], &words(&[4_000_000_000, 6_000_000_000, 1000, 9000, 1, 1])].concat();
    let guest = [words(&[7, 1 | 2 << 32]), samples.clone(), samples].concat();
    for option in
        [(7, b"-1000\0".to_vec()), (1, b"0x10\0".to_vec()), (14, words(&[3 | 1 << 32, 0])), (12, guest)]
    {
        let id = option.0;
        let options = tracedat::Options { options: vec![option], ..Default::default() };
        let file = File::new(tracedat::write(&ping_pong(1), &options));
        let first = file.timeline().span.from.nanos();
        let report = tool("trace-cmd report -t -i", &file.path).unwrap();
        assert!(
            report.contains(&format!(
                " {}.{:09}: sched_waking",
                first / 1_000_000_000,
                first % 1_000_000_000
            )),
            "{id}: {first}\n{report}"
        );
    }
}
