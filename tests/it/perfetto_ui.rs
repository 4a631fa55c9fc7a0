//! What we mark, cut and convert, in the real Perfetto UI and its trace processor.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{File, case, project, shared};

const FIGURES: &str =
    "select (select count(*) from sched) slices, (select sum(dur) from sched where dur > 0) nanos,
    (select count(*) from perf_sample) samples, (select count(*) from thread_state) states";
const ERRORS: &str =
    "select name from stats where severity in ('error', 'data_loss') and value > 0 group by name";
const TWICE_LISTED: &str = "select pid from process where pid > 0 group by pid having count(*) > 1";
/// From when every CPU has switched to when the first stops, or else the samples' extent.
const WINDOW: &str = "select coalesce(max(first), (select min(ts) from perf_sample)) lo,
    coalesce(min(last), (select max(ts) from perf_sample)) hi
    from (select min(ts) first, max(ts) last from sched group by cpu having count(*) > 20)";

/// The rows of each query. It panics if Perfetto refuses the file.
#[track_caller]
pub fn ask<const N: usize>(trace: &Path, queries: [&str; N]) -> [Vec<Value>; N] {
    let mut command = Command::new("python3");
    let output =
        command.arg(project("../shared/peers/perfetto-ui")).arg(trace).args(queries).output().unwrap();
    assert!(output.status.success(), "{}: {}", trace.display(), String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Vec<Vec<Value>>>(&output.stdout).unwrap().try_into().unwrap()
}

/// Large numbers come as text.
pub fn number(value: &Value) -> i64 {
    value.as_i64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}

/// Of the slices and samples that lie wholly in the window that `bounds` selects.
fn figures_within(bounds: &str) -> String {
    format!(
        "select (select count(*) from sched where ts >= lo and ts + dur <= hi and dur > 0) slices,
        (select sum(dur * tid) % 1000000007 from sched join thread using (utid) where ts >= lo and ts + dur <= hi and dur > 0) checksum,
        (select count(*) from perf_sample where ts between lo and hi) samples from ({bounds})"
    )
}

/// The recordings of the demo's program have their exits and an exec in it, and their CPUs stop after it.
fn late_range(file: &File) -> String {
    let info = file.json("info trace");
    let [start, end] = ["start_ns", "end_ns"].map(|key| info[key].as_i64().unwrap());
    format!("--from {}ns --to {}ns", start + (end - start) * 3 / 5, start + (end - start) * 99 / 100)
}

#[track_caller]
fn check_no_new(found: &[Value], known: &[Value], label: &str) {
    assert!(found.iter().all(|row| known.contains(row)), "{label}: {found:?}, and before {known:?}");
}

fn check_marked_and_cut(file: &File, name: &str) {
    let original = file.beside("original");
    let range = late_range(file);
    std::fs::copy(&file.path, &original).unwrap();
    file.ok(&format!("mark add trace {} comment", range.replace("--from", "--at")), &[]);
    file.ok(&format!("export trace {range} -o cut"), &[]);

    let [window, in_cut, cut_errors, cut_twice] =
        ask(&file.beside("cut"), [WINDOW, &figures_within(WINDOW), ERRORS, TWICE_LISTED]);
    let bounds = format!("select {} lo, {} hi", number(&window[0]["lo"]), number(&window[0]["hi"]));
    let [before, errors, in_range, twice] =
        ask(&original, [FIGURES, ERRORS, &figures_within(&bounds), TWICE_LISTED]);
    assert!(number(&in_cut[0]["slices"]) + number(&in_cut[0]["samples"]) > 0, "{name}: {in_cut:?}");
    assert_eq!(in_cut, in_range, "{name}: the cut");
    check_no_new(&cut_errors, &errors, &format!("{name}: the cut's errors"));
    check_no_new(&cut_twice, &twice, &format!("{name}: the cut's processes"));

    let [after, marked_errors] = ask(&file.path, [FIGURES, ERRORS]);
    assert_eq!(after, before, "{name}: marked");
    check_no_new(&marked_errors, &errors, &format!("{name}: errors when marked"));
}

fn check_shared(names: &[&str]) {
    names.iter().for_each(|name| check_marked_and_cut(&File::copy_of(&shared(name)), name));
}

#[test]
#[ignore = "needs ../shared, chromium and playwright"]
fn perf_data() {
    check_shared(&["perf/linux6-sched-g.data", "perf/linux6-sched-all.data"]);
}

#[test]
#[ignore = "needs ../shared, chromium and playwright"]
fn perfetto_traces() {
    check_shared(&[
        "perfetto/linux7-compact.pftrace",
        "perfetto/linux7-deflate.pftrace",
        "perfetto/api32_startup_warm.perfetto-trace",
    ]);
}

#[test]
#[ignore = "needs ../shared, chromium and playwright"]
fn text_and_pages() {
    check_shared(&["text/linux6-tracefs-tgid.txt", "text/trappy-trace_surfaceflinger.html"]);
}

#[test]
#[ignore = "needs ../shared, chromium and playwright"]
fn other_packets_and_json_keep_their_figures_when_marked() {
    for name in ["etw-packets.pftrace", "generic-kernel.pftrace", "system-trace-events.json"] {
        let file = case(name);
        let before = ask(&file.path, [FIGURES, ERRORS]);
        file.ok("mark add trace --at 5us comment", &[]);
        assert_eq!(ask(&file.path, [FIGURES, ERRORS]), before, "{name}");
    }
}

#[test]
#[ignore = "needs ../shared, chromium and playwright"]
fn a_cut_has_the_slices_that_are_open_at_its_start() {
    let file = File::copy_of(&shared("perfetto/api32_startup_warm.perfetto-trace"));
    file.ok("export trace --from 300ms --to 390ms -o cut", &[]);
    let count = |pattern: &str| format!("select 1 from slice where name glob '{pattern}'");
    let [launching, resume, twice] =
        ask(&file.beside("cut"), [&count("launching*"), &count("activityResume"), TWICE_LISTED]);
    assert!(!launching.is_empty() && !resume.is_empty() && twice.is_empty());
}

fn check_converted(name: &str) {
    let file = File::copy_of(&shared(name));
    let range = late_range(&file);
    file.ok(&format!("mark add trace {} comment", range.replace("--from", "--at")), &[]);
    file.ok(&format!("export trace {range} -o cut.pftrace"), &[]);
    let timeline = crate::harness::load(&file.beside("cut.pftrace"));
    let [lo, hi] = [timeline.span.from, timeline.span.to].map(|time| time.nanos());
    let running = format!(
        "select sum(iif(dur < 0, {hi}, ts + dur) - max(ts, {lo})) nanos from sched join thread using (utid) where tid > 0"
    );
    let counts = "select (select count(*) from ftrace_event where name is null or name = '') nameless,
        (select count(*) from thread_state where irq_context = 1) interrupts,
        (select count(*) from thread where start_ts is not null and tid > 0) starts,
        (select count(*) from thread where end_ts is not null) ends,
        (select count(*) from slice where name = 'comment') marks";
    let [running, counts, errors, twice] =
        ask(&file.beside("cut.pftrace"), [&running, counts, ERRORS, TWICE_LISTED]);
    assert!(errors.is_empty() && twice.is_empty(), "{name}: {errors:?} {twice:?}");
    let ours: i64 =
        file.rows(&format!("threads trace {range}")).iter().map(|row| number(&row["running_ns"])).sum();
    assert_eq!(number(&running[0]["nanos"]), ours, "{name}");

    let threads = file.rows("threads cut.pftrace");
    let start = file.json("info cut.pftrace")["start_ns"].as_i64();
    let starts = threads.iter().filter(|row| row["start_ns"].as_i64() >= start).count();
    let ends = threads.iter().filter(|row| !row["exit_ns"].is_null()).count();
    let found = ["nameless", "starts", "ends", "marks"].map(|key| number(&counts[0][key]));
    assert_eq!(json!(found), json!([0, starts, ends, 1]), "{name}");
    assert_eq!(number(&counts[0]["interrupts"]) > 0, timeline.has_wake_ups, "{name}");
}

#[test]
#[ignore = "needs ../shared, chromium and playwright"]
fn conversions_have_our_figures_with_interrupts_starts_and_ends() {
    for name in [
        "etl/slowppt.etl.zip",
        "perf/linux6-sched.data",
        "trace-dat/linux7-v7-zstd.dat",
        "text/linux6-tracefs.txt",
    ] {
        check_converted(name);
    }
}

#[test]
#[ignore = "needs ../shared and Chromium"]
fn perfetto_has_the_stacks_of_a_converted_cut_for_its_flame_graph() {
    // The tables that its flame graph is drawn from.
    const LEAVES: &str = "select f.name, count(*) samples from perf_sample s join thread using (utid)
        join stack_profile_callsite c on s.callsite_id = c.id join stack_profile_frame f on c.frame_id = f.id
        where tid = TID group by 1 order by 2 desc, 1 limit 2";
    let symbols = format!("--symbols {}", shared("causes/symbols").display());
    for (path, tid, range) in [
        ("causes/lock.data.zst", 163, "--from 0.2s --to 1.1s"),
        ("etl/slowppt.etl.zip", 3308, "--from 5s --to 8s"),
    ] {
        let file = File::copy_of(&shared(path));
        file.ok(&format!("export trace {range} {symbols} -o cut.pftrace"), &[]);
        let [leaves, errors] =
            ask(&file.beside("cut.pftrace"), [&LEAVES.replace("TID", &tid.to_string()), ERRORS]);
        let ours = file.rows(&format!("stacks trace {range} {symbols} --tid {tid} --by function --top 2"));
        let theirs: Vec<Value> =
            leaves.iter().map(|row| json!([row["name"], number(&row["samples"])])).collect();
        assert_eq!(
            theirs,
            ours.iter().map(|row| json!([row["function"], row["self_count"]])).collect::<Vec<_>>(),
            "{path}"
        );
        check_no_new(&errors, &[], path);
    }
}

/// Those with an end, as `name, start, length, tid or pid, depth`, sorted. Only a thread's slices nest alike in both.
fn check_same_slices(file: &File, min_nanos: usize) {
    const SLICES: &str = "select s.name, ts, dur, t.tid, p.pid, depth from slice s
        left join thread_track tt on s.track_id = tt.id left join thread t on tt.utid = t.utid
        left join process_track pt on s.track_id = pt.id left join process p on pt.upid = p.upid where dur >= 0";
    let line = |name: &Value, start: i64, length: &Value, row: &Value| {
        let owner = match row["tid"].is_null() {
            true => format!("pid {}", number(&row["pid"])),
            false => format!("tid {} depth {}", number(&row["tid"]), number(&row["depth"])),
        };
        format!(
            "{} at {start} for {} on {owner}",
            name.as_str().unwrap().replace("[empty slice name]", ""),
            number(length)
        )
    };
    let [theirs] = ask(&file.path, [SLICES]);
    let zero = number(&file.json("info trace")["zero_clock_ns"]);
    let ours = file.rows("slices trace");
    let mut theirs: Vec<String> =
        theirs.iter().map(|row| line(&row["name"], number(&row["ts"]), &row["dur"], row)).collect();
    let ended = ours.iter().filter(|row| !row["duration_ns"].is_null());
    let mut ours: Vec<String> =
        ended.map(|row| line(&row["name"], zero + number(&row["at_ns"]), &row["duration_ns"], row)).collect();
    theirs.sort();
    ours.sort();
    let only = |own: &[String], other: &[String]| -> Vec<String> {
        own.iter().filter(|line| other.binary_search(line).is_err()).cloned().collect()
    };
    assert!(
        ours == theirs,
        "only ours: {:#?}\nonly theirs: {:#?}",
        only(&ours, &theirs),
        only(&theirs, &ours)
    );
    assert!(ours.len() >= min_nanos);
}

#[test]
#[ignore = "needs ../shared, chromium and playwright"]
fn slices_equal_the_trace_processors_on_android() {
    check_same_slices(&File::copy_of(&shared("perfetto/api32_startup_warm.perfetto-trace")), 9000);
}

#[test]
#[ignore = "needs ../shared, chromium, playwright and Perfetto's Python package"]
fn slices_equal_the_trace_processors_on_track_events() {
    let script = Command::new("python3").arg(project("tests/it/tracks/track_events.py")).output().unwrap();
    assert!(script.status.success(), "{}", String::from_utf8_lossy(&script.stderr));
    let file = File::new(script.stdout);
    check_same_slices(&file, 400);
    let [theirs] = ask(&file.path, ["select count(*) n, min(value) least, max(value) greatest from counter"]);
    let ours = &file.rows("counters trace")[0];
    assert_eq!(
        ["count", "min", "max"].map(|key| number(&ours[key])),
        ["n", "least", "greatest"].map(|key| number(&theirs[0][key]))
    );
    check_same_slices(&File::new(crate::support::tracks::track_events()), 3);
}

#[test]
#[ignore = "needs ../shared, chromium and playwright"]
fn a_converted_etl_has_its_slices_interrupts_and_disk_requests() {
    const BY_TRACK: &str = "select iif(t.name glob 'CPU * interrupts', 'interrupts', iif(t.name glob 'disk * requests', 'disk', 'slices')) kind,
        count(*) count, sum(dur) nanos from slice s join track t on s.track_id = t.id where dur >= 0 group by 1";
    for (path, kinds) in [("etl/slowppt.etl.zip", 3), ("etl/net.4.5.2.x64.etl", 2)] {
        let file = File::copy_of(&shared(path));
        file.ok("export trace -o all.pftrace", &[]);
        let [theirs, errors] = ask(&file.beside("all.pftrace"), [BY_TRACK, ERRORS]);
        check_no_new(&errors, &[], path);
        assert_eq!(theirs.len(), kinds, "{path}: {theirs:?}");
        for found in theirs {
            let rows = file.rows(&format!("{} trace", found["kind"].as_str().unwrap()));
            let each = rows.iter().filter_map(|row| {
                Some((
                    row["count"].as_i64().unwrap_or(1),
                    row["total_ns"].as_i64().or(row["duration_ns"].as_i64())?,
                ))
            });
            let ours = each.fold((0, 0), |(count, nanos), own| (count + own.0, nanos + own.1));
            assert_eq!((number(&found["count"]), number(&found["nanos"])), ours, "{path}: {found}");
        }
    }
}
