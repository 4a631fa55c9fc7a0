//! Worked examples of the rules, and the forms of output.

use serde_json::json;

use super::gist;
use crate::harness::File;
use crate::support::script::Leaves::{Asleep, Blocked, Dead, Preempted};
use crate::support::script::{Script, Step};
use crate::support::{perf, perfetto, tracks};

const MS: u64 = 1000;

/// `cause microseconds`, largest first.
fn breakdown(file: &File, words: &str) -> Vec<String> {
    let answer = file.json(&format!("explain trace {words}"));
    let part = |part: &serde_json::Value| {
        format!("{} {}", part["cause"].as_str().unwrap(), part["duration_ns"].as_u64().unwrap() / 1000)
    };
    answer["breakdown"].as_array().unwrap().iter().map(part).collect()
}

fn file_of(script: &Script) -> File {
    File::new(perfetto::write(script, false))
}

/// Thread 1 is preempted from 10 to 110 ms on CPU 0, which `rival` has meanwhile. `other` has CPU 1 throughout.
fn preempted(rival: u32, other: u32) -> Script {
    let script = Script::new(2).switch(0, 0, 0, Preempted, 1).switch(10 * MS, 0, 1, Preempted, rival);
    let script = script.switch(110 * MS, 0, rival, Asleep, 1).switch(120 * MS, 0, 1, Asleep, 0).wake(
        120 * MS,
        0,
        0,
        9,
    );
    script.switch(0, 1, 3, Asleep, other).switch(120 * MS, 1, other, Asleep, 4)
}

#[test]
fn a_delays_cause_is_in_what_the_cpus_did() {
    for (script, cause, certainty) in [
        (preempted(2, 0), "affinity", "likely"),
        (preempted(2, 5), "overload", "shown"),
        (preempted(0, 0), "throttled", "likely"),
    ] {
        let file = file_of(&script);
        assert_eq!(breakdown(&file, "--tid 1"), [format!("{cause} 100000"), "compute 20000".to_owned()]);
        let first = &file.findings("--filter t1")[0];
        assert_eq!(
            json!([first["cause"], first["cost_ns"], first["certainty"]]),
            json!([cause, 100_000_000, certainty])
        );
        assert_eq!(first["to_be_sure"].is_string(), certainty == "likely");
    }
}

/// For 4 s thread 1 runs for 4 ms, waits 4 ms behind `rival`, and sleeps for 2 ms.
fn often_preempted(rival: u32) -> Script {
    (0..400).fold(Script::new(1).switch(0, 0, 0, Preempted, rival), |script, round| {
        let at = |millis: u64| (round * 10 + millis) * MS;
        let script = script.interrupt(at(1), 0, rival, 1).switch(at(1), 0, rival, Preempted, 1).switch(
            at(3),
            0,
            1,
            Preempted,
            2,
        );
        script.switch(at(7), 0, rival, Preempted, 1).switch(at(9), 0, 1, Asleep, rival)
    })
}

#[test]
fn many_short_delays_add_up_to_a_finding() {
    let first = &file_of(&often_preempted(2)).findings("--filter t1")[0];
    assert_eq!(json!([gist(first), first["cost_ns"]]), json!(["overload t1 t2", 1_600_000_000]));
}

#[test]
fn running_and_delays_that_nobody_can_be_blamed_for_do_not_hide_each_other() {
    let options = perf::Options { switches: perf::Switches::PerTask, ..perf::Options::default() };
    let file = File::new(perf::write(&often_preempted(0), &options));
    assert!(file.ok("explain trace --format markdown", &[]).contains("leaves out\n\n- Only the switches of"));
    let told = |finding: &serde_json::Value| json!([finding["cause"], finding["tid"], finding["cost_ns"]]);
    let findings: Vec<_> = file.findings("").iter().map(told).collect();
    for cause in ["compute", "overload"] {
        assert!(findings.contains(&json!([cause, 1, 1_600_000_000])), "{findings:?}");
    }
}

#[test]
fn a_stretch_that_is_unknown_is_blamed_on_nobody() {
    let file = file_of(&preempted(2, 5).at(60 * MS, 0, Step::Lost(9)));
    assert_eq!(breakdown(&file, "--tid 1")[0], "unknown 100000");
    assert!(file.findings("--filter t1").is_empty());
}

#[test]
fn a_wait_becomes_the_path_of_whoever_ended_it() {
    // 1 waits for 2, which sleeps until a timer, waits for an idle CPU, and works.
    let script = Script::new(2).run(0, 10, 0, 1, Asleep).run(0, 30, 1, 2, Asleep).interrupt(70, 1, 0, 2);
    let script = script.run(75, 200, 1, 2, Asleep).wake(150, 1, 2, 1).run(152, 200, 0, 1, Blocked);
    for (format, bytes) in script.everywhere() {
        let file = File::new(bytes);
        let row = |row: &serde_json::Value| {
            format!("{} {} {} {}", row["tid"], row["state"], row["cause"], row["duration_ns"])
                .replace('"', "")
        };
        let path: Vec<String> = file.rows("path trace --tid 1").iter().map(row).collect();
        let wanted = [
            "1 running compute 10000",
            "2 running dependency 20000",
            "2 waiting sleep 40000",
            "2 ready wake_latency 5000",
            "2 running dependency 75000",
            "1 ready wake_latency 2000",
            "1 running compute 48000",
        ];
        assert_eq!(path, wanted, "{format}");
    }
}

#[test]
fn interrupts_disks_and_slow_cpus_take_their_parts() {
    let linux = File::new(tracks::kernel_text());
    assert_eq!(breakdown(&linux, "--tid 10 --from @5.00001 --to @5.0001"), ["compute 68", "interrupts 22"]);
    // 800 MHz of a possible 2 GHz, from 12 to 412.
    assert_eq!(breakdown(&linux, "--tid 11"), ["compute 545", "slow_cpu 400"]);
    assert_eq!(
        breakdown(&File::new(tracks::windows()), "--slice Order"),
        ["disk 195", "compute 160", "interrupts 20", "wake_latency 5"]
    );
}

#[test]
fn a_chain_of_any_length_ends() {
    let hand_on = |script: Script, tid: u32| {
        let first = u64::from(tid);
        let at = 1000 + 10 * u64::from(tid);
        script.run(first, first + 1, 0, tid, Asleep).run(at + 1, at + 9, 0, tid, Asleep).wake(
            at + 8,
            0,
            tid,
            tid + 1,
        )
    };
    let file = file_of(&(1..=400).fold(Script::new(1), hand_on));
    let path = file.rows("path trace --tid 400");
    assert_eq!(path.iter().map(|row| row["duration_ns"].as_u64().unwrap()).sum::<u64>(), 5_008_000);
    assert_eq!(path.iter().map(|row| row["tid"].as_u64()).min(), Some(Some(400 - 64)));
}

#[test]
fn without_wake_ups_a_childs_exit_is_an_inferred_link() {
    let script = Script::new(2).run(0, 10, 0, 40, Asleep).at(5, 0, Step::Start { by: 40, tid: 41, pid: 41 });
    let script = script
        .run(8, 500, 1, 41, Dead)
        .at(499, 1, Step::Exit { tid: 41, pid: 41 })
        .run(510, 520, 0, 40, Asleep);
    let file = File::new(perf::write(&script, &perf::Options::default()));
    let path = file.rows("path trace --tid 40");
    assert_eq!(
        json!([path[1]["tid"], path[1]["cause"], path[1]["duration_ns"], path[1]["is_inferred"]]),
        json!([41, "dependency", 490_000, true])
    );
    assert_eq!(path[0]["is_inferred"], false);
}

#[test]
fn an_idle_thread_that_its_processs_exit_wakes_is_not_what_the_parent_waited_for() {
    let script = Script::new(2)
        .run(0, 10, 0, 40, Asleep)
        .at(5, 0, Step::Start { by: 40, tid: 41, pid: 41 })
        .run(8, 90_000, 1, 41, Dead)
        .at(20, 1, Step::Start { by: 41, tid: 42, pid: 41 })
        .run(30, 40, 0, 42, Asleep)
        .at(89_999, 1, Step::Exit { tid: 41, pid: 41 })
        .run(90_100, 90_120, 0, 42, Dead)
        .at(90_119, 0, Step::Exit { tid: 42, pid: 41 })
        .run(90_500, 90_520, 0, 40, Asleep);
    let path = File::new(perf::write(&script, &perf::Options::default())).rows("path trace --tid 40");
    assert!(path.iter().any(|step| step["tid"] == 41), "{path:?}");
    assert!(path.iter().all(|step| step["tid"] != 42), "{path:?}");
}

/// `threads` hand on to each other in this order, each after 1 ms of running, 100 times over.
fn circle(threads: &[u32]) -> File {
    let turn = |script: Script, number: u64| {
        let [own, next] = [number, number + 1].map(|number| threads[number as usize % threads.len()]);
        script.run(number * MS + 5, (number + 1) * MS, 0, own, Asleep).wake(
            (number + 1) * MS - 1,
            0,
            own,
            next,
        )
    };
    file_of(&(0..100 * threads.len() as u64).fold(Script::new(1), turn))
}

#[test]
fn threads_that_queue_for_each_other_are_one_finding_and_a_dispatcher_is_none() {
    let convoy = circle(&[1, 2, 3, 4]).findings("");
    assert_eq!(
        json!([convoy.len(), convoy[0]["cause"], convoy[0]["certainty"]]),
        json!([1, "lock", "likely"])
    );
    assert_eq!(convoy[0]["other_tids"].as_array().unwrap().len(), 3);
    assert!(circle(&[1, 2, 1, 3, 1, 4]).findings("").iter().all(|finding| finding["cause"] != "lock"));
}

#[test]
fn the_demo_has_its_three_planted_causes() {
    let findings = File::shop().findings("");
    assert_eq!(
        findings.iter().map(gist).collect::<Vec<_>>(),
        ["lock api sweeper", "starved mixer backup", "compute thumbnail"]
    );
    let planted = [&["load_cart", "expire_carts"][..], &["compress_block"], &["scale_picture"]];
    for ((finding, functions), times) in findings.iter().zip(planted).zip([3, 2, 2]) {
        assert!(
            functions.iter().all(|name| finding["functions"].as_array().unwrap().contains(&json!(name))),
            "{finding}"
        );
        assert_eq!(finding["occurrences"], times);
    }
}

#[test]
fn a_time_picks_out_a_finding_a_slice_or_a_threads_work() {
    let file = File::shop();
    let worst = &file.findings("")[0];
    let at = format!("--at {}ns", worst["at_ns"].as_i64().unwrap() + 20_000_000);
    for words in [at.clone(), format!("{at} --slice checkout"), format!("{at} --tid {}", worst["tid"])] {
        assert_eq!(
            file.findings(&words).iter().map(gist).collect::<Vec<_>>(),
            ["lock api sweeper"],
            "{words}"
        );
    }
    assert!(
        file.fails(1, "explain trace --slice nowhere", &[]).contains("`runlane slices --by name` lists them")
    );
    assert!(file.fails(1, "path trace --tid 7777", &[]).contains("no thread has the tid 7777"));
}

#[test]
fn a_second_run_saves_no_doubles() {
    let file = File::shop();
    let before = file.findings("--save-marks");
    let bytes = file.bytes();
    assert!(file.fails(0, "explain trace --save-marks", &[]).contains("3 had one already"));
    assert_eq!((file.bytes(), file.findings("")), (bytes, before.clone()));
    assert!(breakdown(&file, "--mark 1")[0].starts_with("lock"), "a mark asks about its thread");
    let marks = file.rows("mark list trace");
    let is_marked = |finding: &serde_json::Value| {
        marks.iter().any(|mark| ["at_ns", "end_ns", "tid"].iter().all(|&key| mark[key] == finding[key]))
    };
    assert!(marks.len() == 3 && before.iter().all(is_marked));
}

#[test]
fn markdown_has_stacks_lanes_and_a_command_that_works() {
    let file = File::shop();
    let report = file.ok("explain trace --format markdown --top 1", &[]);
    for text in ["## 1. lock", "`load_cart`", "    expire_carts ", "shop.c:", "█ running"] {
        assert!(report.contains(text), "no {text} in {report}");
    }
    let command = report.lines().find_map(|line| line.strip_prefix("    runlane ")).unwrap();
    assert!(file.ok(&format!("snapshot {command}"), &[]).contains("api"));
}

#[test]
fn names_stay_text() {
    let file = file_of(&preempted(2, 5).named(1, "<b>[a](b)\x1b[2J").named(2, "```\n# =x"));
    for format in ["table", "markdown", "csv", "json"] {
        assert!(
            !file.ok(&format!("explain trace --tid 1 --format {format}"), &[]).contains('\x1b'),
            "{format}"
        );
    }
    let report = file.ok("explain trace --format markdown", &[]);
    let prose: String = report.lines().filter(|line| !line.starts_with("    ")).collect();
    let outside_code = prose.replace(r"`<b>[a](b)\x1b[2J`", "").replace(r"```` ```\n# ````", "");
    assert!(outside_code.len() < prose.len() && !outside_code.contains(['<', '[', '`']), "{report}");
}
