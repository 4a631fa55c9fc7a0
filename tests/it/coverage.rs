//! Incomplete recordings, real and written: each state that they do not show is unknown, and `info` says why.

use serde_json::{Value, json};

use crate::harness::{File, case, check_cuts, problem_kinds, project, screen, shared};
use crate::support::perf::{self, Switches};
use crate::support::samples::ping_pong;
use crate::support::script::Leaves::{Asleep, Preempted};
use crate::support::script::Script;
use crate::support::text;

const MS: u64 = 1_000_000;

/// A recording of the demo's program, in which `hog` keeps `audio` from CPU 2 for about 60 ms.
fn partial(name: &str) -> File {
    File::copy_of(&project("tests/fixtures/partial").join(name))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn thread(file: &File, filter: &str) -> Value {
    file.rows(&format!("threads trace --filter {filter}")).remove(0)
}

fn longest_delay(file: &File) -> u64 {
    file.rows("delays trace").first().map_or(0, |delay| number(&delay["duration_ns"]))
}

fn summary(file: &File) -> String {
    file.json("info trace")["coverage"]["summary"].as_str().unwrap().to_owned()
}

fn check_a_cut(file: &File, label: &str) {
    let info = file.json("info trace");
    let [start, end] = ["start_ns", "end_ns"].map(|key| info[key].as_i64().unwrap());
    check_cuts(file, start + (end - start) / 3, end - (end - start) / 5, label);
}

#[test]
fn dropped_packets_are_lost_events() {
    let file = case("dropped-packets.pftrace.zst");
    assert_eq!(problem_kinds(&file.timeline()), ["lost_events"]);
    assert!(summary(&file).contains("missing for 11.6 s of the trace's 14.1 s"));
    assert!((1..1000 * MS).contains(&longest_delay(&file)));
    check_a_cut(&file, "dropped packets");
}

#[test]
fn a_cpu_that_was_left_out_is_named() {
    let file = case("one-cpu.data.zst");
    assert_eq!(file.json("info trace")["coverage"]["uncovered_cpus"], json!([0]));
    assert!(summary(&file).contains("CPU 0 is not covered") && summary(&file).contains("perf record -a"));
    assert!(number(&thread(&file, "207")["wake_latency_ns"]) < MS && longest_delay(&file) < 10 * MS);
    assert_eq!(file.rows("threads trace --by cpu")[0]["idle_ns"], Value::Null);
    assert!(screen(&mut file.viewer((120, 30))).contains("partial recording"));
    check_a_cut(&file, "one CPU");
}

#[test]
fn one_cpu_still_shows_its_own_delays() {
    for name in ["one-cpu.data.zst", "cpumask.txt.zst"] {
        let file = partial(name);
        assert_eq!(file.json("info trace")["coverage"]["uncovered_cpus"], json!([0, 1, 3]), "{name}");
        let worst = file.rows("delays trace").remove(0);
        assert_eq!([&worst["name"], &worst["ran_instead"][0]["name"]], ["audio", "hog"], "{name}");
        assert!((55 * MS..65 * MS).contains(&number(&worst["duration_ns"])), "{name}");
        check_a_cut(&file, name);
    }
}

#[test]
fn a_wrapped_ring_hides_what_it_overwrote() {
    let file = case("circular.etl");
    assert_eq!(longest_delay(&file), 0);
    let hidden = file.rows("threads trace --filter 12 --from 2ms --to 900ms").remove(0);
    assert_eq!(hidden["unknown_ns"], 898 * MS);
    assert!(summary(&file).contains("only from 0.900000000 s"));

    let file = partial("overwrite.data.zst");
    assert!(summary(&file).contains("ring buffer wrapped") && longest_delay(&file) < 65 * MS);
    check_a_cut(&file, "overwrite");
}

#[track_caller]
fn check_bystanders(file: &File, is_watched: impl Fn(&Value) -> bool) {
    let bystanders: Vec<Value> =
        file.rows("threads trace").into_iter().filter(|row| !is_watched(row)).collect();
    assert!(!bystanders.is_empty() && summary(file).contains("no filter"));
    for row in bystanders {
        assert!(["running_ns", "ready_ns", "waiting_ns"].iter().all(|key| row[key].is_null()), "{row}");
    }
    assert!(file.rows("delays trace --top 1000").iter().all(is_watched));
}

#[test]
fn the_bystanders_of_a_filter_are_unknown() {
    check_bystanders(&case("one-task-only.txt"), |row| row["tid"] == 11);
    let is_a_kernel_thread = |row: &Value| {
        let name = row["name"].as_str().unwrap_or_default();
        name.contains('/') || name.starts_with("rcu")
    };
    check_bystanders(&partial("command.data.zst"), |row| !is_a_kernel_thread(row));
    check_bystanders(&partial("event-pid.txt.zst"), |row| row["tid"] == 251);
    for name in ["filter.data.zst", "filter.txt.zst"] {
        let file = partial(name);
        check_bystanders(&file, |row| row["name"] == "audio");
        assert!((55 * MS..65 * MS).contains(&longest_delay(&file)), "{name}");
        check_a_cut(&file, name);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn simpleperf_records_only_its_own_task() {
    let file = File::copy_of(&shared("perf/simpleperf-offcpu-old.data"));
    assert_eq!((thread(&file, "migration/0")["running_ns"].clone(), longest_delay(&file)), (Value::Null, 0));
    assert_eq!(File::copy_of(&shared("perf/simpleperf-tracepoint.data")).timeline().problems.list(), []);
}

#[test]
fn a_suspension_is_no_delay() {
    let file = case("suspend.txt");
    let delays = file.rows("delays trace");
    assert_eq!((delays.len(), &delays[0]["tid"], &delays[0]["duration_ns"]), (1, &json!(12), &json!(25_000)));
    assert_eq!([&thread(&file, "12")["ready_ns"], &thread(&file, "11")["running_ns"]], [25_000, 30_000]);
    assert_eq!(file.json("info trace")["coverage"]["suspended_ns"], 60_000 * MS);
    for (from, to) in [(7_000, 60_000_035_000), (1_000, 9_000), (60_000_020_000, 60_000_040_000)] {
        check_cuts(&file, from, to, "suspend");
    }
}

#[test]
fn a_containers_ids_are_never_mixed_with_the_hosts() {
    let file = case("pid-namespace.txt");
    let mut tids: Vec<u64> = file.rows("threads trace").iter().map(|row| number(&row["tid"])).collect();
    tids.sort();
    assert_eq!(tids, [8, 9001, 9002]);
    assert_eq!(file.json("why trace --tid 9002")["chain"][1]["tid"], 9001);

    let file = case("container.data.zst");
    let rows = file.rows("threads trace");
    let tids: std::collections::BTreeSet<u64> = rows.iter().map(|row| number(&row["tid"])).collect();
    assert_eq!(tids.len(), rows.len());
    // The container's first pids are those of the host's kernel threads.
    assert!(rows.iter().filter(|row| number(&row["tid"]) < 100).all(|row| row["pid"].is_null()));
    assert_eq!(file.timeline().problems.list(), []);
    check_a_cut(&file, "container");
}

#[test]
fn a_cpu_outside_a_container_is_not_known_to_be_idle() {
    let file = case("container-switch-events.data.zst");
    assert!(!file.ok("delays trace", &[]).contains("idle CPU"));
    assert!(file.rows("threads trace --by cpu").iter().all(|cpu| cpu["idle_ns"].is_null()));
    check_a_cut(&file, "container's switch records");
}

#[test]
fn a_reused_tid_does_not_change_what_compact_switches_mean() {
    for name in ["compact-control.etl", "compact-reuse.etl"] {
        let file = case(name);
        assert_eq!(
            (file.rows("exits trace").len(), &thread(&file, "12")["preempted_ns"]),
            (1, &json!(50 * MS))
        );
    }
}

#[test]
fn a_figure_that_the_trace_cannot_give_is_null() {
    let file = partial("cs-samples.data.zst");
    assert!(file.rows("threads trace").iter().all(|row| row["running_ns"].is_null()));
    let advice = file.ok("info trace", &[]);
    assert!(advice.contains("only samples of cs") && advice.contains("--switch-events"));

    for switches in [Switches::CpuWide, Switches::PerTask] {
        let file = File::new(perf::write(&ping_pong(5), &perf::Options { switches, ..Default::default() }));
        assert!(file.rows("threads trace").iter().all(|row| row["uninterruptible_ns"].is_null()));
    }
}

#[test]
fn a_command_that_was_never_switched_out_ran_throughout() {
    let file = File::new(perf::undisturbed_command(7, 5000 * MS, 5003 * MS, 0));
    let row = &file.rows("threads trace")[0];
    assert_eq!([&row["running_ns"], &row["waiting_ns"], &row["preempted_ns"]], [3 * MS, 0, 0]);
    assert!(!file.ok("info trace", &[]).contains("no context switches"));
    file.ok("check trace --fail-if", &["running > 4ms"]);
    file.fails(3, "check trace --fail-if", &["running > 2ms"]);
}

#[test]
fn a_task_that_the_kernel_stopped_recording_is_unknown_from_then_on() {
    let task = 8 << 32 | 8;
    let another_enters = perf::record(14, 0, &[&perf::words(&[task, 5010 * MS])]);
    let file =
        File::new([perf::undisturbed_command(7, 5000 * MS, 5003 * MS, 0x4000), another_enters].concat());
    let row = &file.rows("threads trace")[0];
    assert_eq!([&row["running_ns"], &row["unknown_ns"]], [3 * MS, 7 * MS]);
    assert!(row["exit_ns"].is_null());
}

fn check_switches_add_up(file: &File, label: &str) {
    let by_cpu: u64 = file.rows("threads trace --by cpu").iter().map(|cpu| number(&cpu["switches"])).sum();
    assert_eq!(file.json("info trace")["switches"], by_cpu, "{label}");
}

#[test]
fn the_switches_of_the_cpus_add_up() {
    for (format, bytes) in ping_pong(5).everywhere() {
        check_switches_add_up(&File::new(bytes), format);
    }
    for name in ["container-switch-events.data.zst", "one-cpu.data.zst", "dropped-packets.pftrace.zst"] {
        check_switches_add_up(&case(name), name);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_switch_records_and_an_etl_with_none() {
    for name in ["perf/linux6-switch-events.data", "perf/linux6-sched-all.data"] {
        check_switches_add_up(&File::copy_of(&shared(name)), name);
    }
    let per_task = File::copy_of(&shared("perf/linux6-switch-events-process.data"));
    assert!(per_task.rows("threads trace --by cpu").iter().all(|cpu| cpu["idle_ns"].is_null()));
    let rows = File::copy_of(&shared("etl/vs-gconly.etl")).rows("threads trace");
    assert!(!rows.is_empty() && rows.iter().all(|row| row["running_ns"].is_null()));
}

#[test]
fn switches_with_no_times_say_so() {
    let info = partial("per-thread.data.zst").json("info trace");
    assert!(info["switches"] == 0 && info["problems"][0]["message"].as_str().unwrap().contains("no times"));
}

#[test]
fn a_move_by_the_kernels_migration_thread_is_no_idle_cpu() {
    let script =
        Script::new(2).named(9, "migration/0").run(0, 5, 1, 12, Asleep).switch(0, 0, 0, Preempted, 11);
    let script =
        script.switch(10, 0, 11, Preempted, 9).switch(30, 0, 9, Asleep, 0).run(300, 400, 1, 11, Asleep);
    let delay = File::new(text::write(&script, text::Style::Keyed)).rows("delays trace").remove(0);
    assert_eq!([&delay["cause"], &delay["ran_instead"][0]["name"]], ["migration", "migration/0"]);
}

#[test]
#[ignore = "needs ../shared"]
fn the_top_delay_of_lisas_trace_is_a_migration() {
    let table = File::copy_of(&shared("trace-dat/lisa-rtapp.dat")).ok("delays trace --top 1", &[]);
    assert!(table.contains(" migration ") && table.contains("by migration/0") && !table.contains("idle"));
}

#[test]
fn a_quiet_cpu_in_a_complete_recording_is_covered() {
    // A CPU quota holds tid 11 back for 50 ms, while CPU 2 does nothing at all.
    let script =
        Script { cpus: 3, ..ping_pong(5) }.interrupt(990, 0, 0, 11).run(1000, 2000, 0, 11, Preempted);
    for (format, bytes) in script.run(52_000, 53_000, 0, 11, Asleep).everywhere() {
        let file = File::new(bytes);
        assert_eq!(
            (longest_delay(&file), &file.json("info trace")["coverage"]["is_complete"]),
            (50 * MS, &json!(true)),
            "{format}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn complete_recordings_are_not_called_partial() {
    let is_whole = |name: &&String| {
        name.contains("linux")
            && !["lost", "overrun", "wrap", "process"].iter().any(|word| name.contains(word))
    };
    for name in crate::recordings::expected().keys().filter(is_whole) {
        let coverage = &File::copy_of(&shared(name)).json("info trace")["coverage"];
        // There perf took half a second to get to its last CPU.
        assert!(coverage["is_complete"] == true || name.contains("linux7-sched-z"), "{name}: {coverage}");
    }
}

#[test]
fn function_graph_from_a_real_kernel() {
    let info = partial("function-graph.txt.zst").json("info trace");
    assert_eq!((&info["switches"], &info["problems"]), (&json!(29), &json!([])));
}
