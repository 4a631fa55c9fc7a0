//! Worked examples of subjects, baselines and gains.

use serde_json::{Value, json};

use crate::harness::{File, seeds};
use crate::support::script::Leaves::{Asleep, Blocked, Dead, Preempted};
use crate::support::script::{Script, Step};
use crate::support::{perf, perfetto, text};

const MS: u64 = 1000;
const HOG: u32 = 900;

fn file_of(script: &Script) -> File {
    File::new(perfetto::write(script, false))
}

fn millis(value: &Value) -> u64 {
    (value.as_u64().unwrap() + 500_000) / 1_000_000
}

fn sum_of_rows(subject: &Value) -> Value {
    subject["breakdown"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["duration_ns"].as_u64().unwrap())
        .sum::<u64>()
        .into()
}

/// A work item of 2 ms on the only CPU, which the hog interrupts for `stall` microseconds.
fn work_item(script: Script, at: u64, tid: u32, stall: u64) -> Script {
    let script = script.interrupt(at, 0, 0, tid).switch(at + 5, 0, 0, Preempted, tid);
    let script = match stall {
        0 => script,
        _ => script.switch(at + MS, 0, tid, Preempted, HOG).switch(at + MS + stall, 0, HOG, Asleep, tid),
    };
    script.switch(at + 2 * MS + stall, 0, tid, Asleep, 0)
}

#[test]
fn renaming_repeating_or_spreading_a_workload_keeps_its_cause() {
    for seed in seeds(24) {
        let mut random = fastrand::Rng::with_seed(seed);
        let stalls = [3, 4, 5, 30, 120][random.usize(..5)];
        let workers = [1, 2, 7, 40][random.usize(..4)];
        let quiet_items = [0, 1, 9][random.usize(..3)];
        let name = ["worker", "rcu_reader", "kworker", "sleep", "perf", "idle"][random.usize(..6)];
        let mut script = Script::new(1).named(HOG, "hog");
        for tid in 100..100 + workers {
            script =
                script.named(tid, format!("{name}-{tid}")).at(0, 0, Step::Start { by: HOG, tid, pid: 50 });
        }
        for item in 0..stalls * (quiet_items + 1) {
            let stall = if item % (quiet_items + 1) == 0 { 40 * MS } else { 0 };
            script = work_item(script, (item + 1) * 50 * MS, 100 + random.u32(..workers), stall);
        }
        let case =
            format!("seed {seed}: {stalls} stalls, {quiet_items} quiet items each, {workers} x {name}");
        let findings = file_of(&script).findings("");
        assert_eq!(
            json!([findings[0]["cause"], findings[0]["culprit"]["tid"]]),
            json!(["overload", HOG]),
            "{case}"
        );
        assert_eq!(millis(&findings[0]["cost_ns"]), 40 * stalls, "{case}");
    }
}

#[test]
fn a_subject_too_large_to_walk_is_sampled_and_still_adds_up() {
    // Thread 1 runs for 30 µs and is ready for 10 µs, 60,000 times over.
    let mut script = Script::new(1).switch(0, 0, 0, Preempted, 1);
    for round in 0..60_000 {
        script =
            script.switch(40 * round + 30, 0, 1, Preempted, 2).switch(40 * round + 40, 0, 2, Preempted, 1);
    }
    let answer = file_of(&script).json("explain trace --tid 1");
    let subject = &answer["subjects"][0];
    assert_eq!(json!([answer["is_partial"], sum_of_rows(subject)]), json!([true, 2_400_000_000_u64]));
    assert!(answer["limits"][0].as_str().unwrap().contains("sample"));
    assert_eq!(subject["breakdown"][1]["cause"], "overload");
    assert!((570..=630).contains(&millis(&subject["breakdown"][1]["duration_ns"])), "{subject}");
}

/// A command that starts two children, which run for so many milliseconds side by side, and waits for both.
fn two_children(long: u64, short: u64) -> File {
    let child = |script: Script, tid: u32, cpu: u32, millis: u64| {
        let end = 100 + millis * MS;
        script
            .at(10 + u64::from(cpu), 0, Step::Start { by: 40, tid, pid: tid })
            .run(100, end, cpu, tid, Dead)
            .at(end - 1, cpu, Step::Exit { tid, pid: tid })
    };
    let end = 200 + long * MS;
    let script = Script::new(3).named(41, "link").named(42, "pack").run(0, 50, 0, 40, Asleep);
    let script = child(child(script, 41, 1, long), 42, 2, short).run(end, end + 10, 0, 40, Dead);
    let options =
        perf::Options { switches: perf::Switches::PerTask, has_lifetimes: true, ..perf::Options::default() };
    File::new(perf::write(&script.at(end + 9, 0, Step::Exit { tid: 40, pid: 40 }), &options))
}

#[test]
fn a_gain_ends_where_another_path_becomes_critical() {
    for (short, gain) in [(100, 900), (600, 400), (998, 2)] {
        let answer = two_children(1000, short).json("explain trace");
        let first = &answer["findings"][0];
        assert_eq!(
            json!([first["cause"], first["name"], millis(&first["cost_ns"]), millis(&first["gain_ns"])]),
            json!(["compute", "link", 1000, gain])
        );
        assert_eq!(sum_of_rows(&answer["subjects"][0]), answer["subjects"][0]["duration_ns"]);
    }
}

/// A worker does 20 items. If `hangs`, it then stops for good in an uninterruptible wait. A ticker goes on for 3 s.
fn service(hangs: bool) -> File {
    let script = (0..20).fold(Script::new(1), |script, item| work_item(script, item * 10 * MS, 1, 0));
    let last_wait = if hangs { Blocked } else { Asleep };
    let script = script.interrupt(200 * MS, 0, 0, 1).run(200 * MS + 5, 201 * MS, 0, 1, last_wait);
    file_of(&(1..=6).fold(script, |script, tick| work_item(script, tick * 500 * MS, 2, 0)).named(2, "ticker"))
}

#[test]
fn a_wait_that_never_ends_is_found_by_every_subcommand() {
    let hung = service(true);
    let answer = hung.json("explain trace");
    let first = &answer["findings"][0];
    assert_eq!(
        json!([
            answer["subjects"][0]["kind"],
            first["tid"],
            first["cause"],
            first["is_ongoing"],
            first["gain_ns"]
        ]),
        json!(["hang", 1, "unknown", true, null])
    );
    assert_eq!(millis(&first["cost_ns"]), 2801);
    assert!(hung.ok("why trace --tid 1 --at 2s", &[]).contains("still does when the trace ends"));
    hung.fails(3, "check trace --fail-if blocked>1s", &[]);

    std::fs::copy(&service(false).path, hung.beside("healthy")).unwrap();
    let worst = &hung.json("compare healthy trace")["changes"][0];
    assert_eq!(
        json!([worst["metric"], worst["direction"], worst["is_significant"]]),
        json!(["blocked", "worse", true])
    );
    hung.fails(3, "check trace --baseline healthy", &[]);
}

#[test]
fn a_wait_that_may_be_idle_is_neither_an_alarm_nor_passed() {
    let file = service(false);
    let answer = file.json("explain trace");
    assert_eq!(answer["findings"], json!([]));
    assert!(answer["limits"][0].as_str().unwrap().contains("The longest is 2.80 s of t1 1"), "{answer}");
    assert!(file.fails(1, "check trace --fail-if blocked>1s", &[]).contains("may have been idle or blocked"));
    assert!(file.ok("check trace --fail-if blocked>4s", &[]).contains("no blocked wait"));
}

#[test]
fn slices_alone_give_an_answer_and_overlapping_ones_count_once() {
    let marker = |script: Script, (millis, text): (u64, &str)| {
        script.at(millis * MS, 0, Step::Marker { by: 1, text: text.to_owned() })
    };
    let markers = [
        (0, "B|1|load 1"),
        (10, "B|1|load 2"),
        (20, "B|1|decode"),
        (90, "E|1"),
        (95, "E|1"),
        (100, "E|1"),
        (200, "S|1|fetch|1"),
        (250, "S|1|fetch|1"),
        (300, "F|1|fetch|1"),
        (350, "F|1|fetch|1"),
    ];
    let file = File::new(text::write(&markers.into_iter().fold(Script::new(1), marker), text::Style::Keyed));
    let answer = file.json("explain trace");
    assert_eq!(
        json!([answer["subjects"][0]["count"], millis(&answer["subjects"][0]["duration_ns"])]),
        json!([1, 100])
    );
    assert!(
        answer["findings"][0]["summary"].as_str().unwrap().contains("Most of it was in 'decode'"),
        "{answer}"
    );
    for (name, length) in [("load", 100), ("fetch", 150)] {
        let answer = file.json(&format!("explain trace --slice {name}"));
        assert_eq!(millis(&answer["subjects"][0]["duration_ns"]), length, "{name}");
    }
}

#[test]
fn a_findings_mark_and_its_report_agree_with_it() {
    let file = File::shop();
    let findings = file.findings("--save-marks");
    let report = file.ok("explain trace --format markdown", &[]);
    for finding in &findings {
        let marks = file.rows("mark list trace");
        let mark = marks.iter().find(|mark| mark["at_ns"] == finding["at_ns"]).unwrap();
        let again = &file.findings(&format!("--mark {}", mark["id"]))[0];
        for key in ["cause", "tid", "culprit", "object"] {
            assert_eq!(again[key], finding[key], "{key}");
        }
        assert!(report.contains(finding["remedy"].as_str().unwrap().split('`').next().unwrap()));
        assert!(finding["summary"].as_str().unwrap().len() + finding["remedy"].as_str().unwrap().len() < 600);
    }
}

/// A command whose child works from the start, and is still at it when the command ends after a wait of `micros`.
fn beside_background_work(micros: u64) -> File {
    let script = Script::new(2)
        .named(41, "indexer")
        .run(0, 50, 0, 40, Asleep)
        .at(10, 0, Step::Start { by: 40, tid: 41, pid: 41 })
        .switch(20, 1, 0, Preempted, 41)
        .run(50 + micros, 100 + micros, 0, 40, Dead)
        .at(99 + micros, 0, Step::Exit { tid: 40, pid: 40 })
        .switch(110 + micros, 1, 41, Preempted, 0);
    let options =
        perf::Options { switches: perf::Switches::PerTask, has_lifetimes: true, ..perf::Options::default() };
    File::new(perf::write(&script, &options))
}

#[test]
fn work_that_nobody_waits_for_is_not_blamed_and_limits_no_gain() {
    for (micros, cause) in [(2_000_100, "sleep"), (2_000_900, "sleep"), (2_034_400, "unknown")] {
        let file = beside_background_work(micros);
        let told = |finding: &Value| json!([finding["cause"], finding["tid"], millis(&finding["gain_ns"])]);
        let findings: Vec<Value> = file.findings("").iter().map(told).collect();
        assert_eq!(findings, [json!([cause, 40, (micros + 500) / MS])]);
        assert_eq!(file.json("why trace --tid 40")["wait_ns"], micros * 1000);
    }
}

#[test]
fn slices_whose_ends_were_not_recorded_have_no_length_to_report() {
    let begin = |script: Script, round: u64| {
        let script = work_item(script, round * 100 * MS, 1, 0);
        script.at(round * 100 * MS + MS, 0, Step::Marker { by: 1, text: "B|1|collect".to_owned() })
    };
    let file = File::new(text::write(&(1..=20).fold(Script::new(1), begin), text::Style::Keyed));
    assert_eq!(file.findings(""), [] as [Value; 0]);
}

#[test]
fn a_thread_that_waits_for_one_of_its_pool_is_not_said_to_have_run() {
    let script = Script::new(2).named(1, "worker-1").named(2, "worker-2").run(0, 10, 0, 1, Asleep);
    let script = script.run(0, 300 * MS, 1, 2, Asleep).wake(299 * MS, 1, 2, 1).run(
        299 * MS + 5,
        300 * MS,
        0,
        1,
        Asleep,
    );
    let summary = file_of(&script).findings("--tid 1")[0]["summary"].clone();
    assert_eq!(summary, "worker-1 1 waited 299 ms for worker-2 2, which ran.");
}
