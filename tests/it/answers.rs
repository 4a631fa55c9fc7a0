//! `delays`, `why`, `export` and the rest of the command line, on stories whose plot is known.

use serde_json::json;

use crate::harness::{File, RUNLANE};
use crate::support::samples::ping_pong;
use crate::support::script::Leaves::{Asleep, Preempted};
use crate::support::script::Script;
use crate::support::{etl, text};

/// A timer starts a pipeline over four CPUs. Later hog starves audio three times.
fn plot() -> Script {
    let names = [
        (1, "producer"),
        (2, "decode"),
        (3, "encode"),
        (4, "consumer"),
        (5, "audio"),
        (6, "hog"),
        (7, "bystander"),
    ];
    let mut script = Script::new(4);
    for (tid, name) in names {
        script = script.named(tid, name).at(
            0,
            0,
            crate::support::script::Step::Rundown { tid, pid: 1, at_end: false },
        );
    }
    for stage in 0..4 {
        let tid = stage + 1;
        let at = 1000 + 100 * u64::from(stage);
        script = script.run(0, 10, stage, tid, Asleep).run(at + 10, at + 110, stage, tid, Asleep);
        script = if stage == 0 {
            script.run(900, 1005, 0, 7, Asleep).interrupt(at, 0, 7, tid)
        } else {
            script.wake(at, stage - 1, stage, tid)
        };
    }
    (0..3).fold(script, |script, burst| {
        let at = 10_000 + 100_000 * burst;
        let end = 70_000 + 101_000 * burst;
        script.switch(at, 2, 0, Preempted, 6).interrupt(at + 5, 2, 6, 5).switch(end, 2, 6, Asleep, 5).switch(
            end + 100,
            2,
            5,
            Asleep,
            0,
        )
    })
}

pub fn check_the_plot(file: &File, consumer_at: &str, label: &str) {
    let delays = file.rows("delays trace --filter audio --top 3");
    assert_eq!(delays.len(), 3, "{label}");
    for delay in &delays {
        assert_eq!(
            [&delay["name"], &delay["ran_instead"][0]["name"], &delay["cpu"]],
            [&json!("audio"), &json!("hog"), &json!(2)],
            "{label}"
        );
        assert!(delay["duration_ns"].as_u64() > Some(40_000_000), "{label}");
    }
    let why = file.json(&format!(
        "why trace --tid {} {consumer_at}",
        file.rows("threads trace --filter consumer")[0]["tid"]
    ));
    let chain: Vec<_> =
        why["chain"].as_array().unwrap().iter().take(4).map(|hop| hop["name"].as_str().unwrap()).collect();
    assert_eq!(chain, ["consumer", "encode", "decode", "producer"], "{label}");
}

#[test]
fn delays_and_why_find_the_plot_in_every_format() {
    for (format, bytes) in plot().everywhere() {
        let file = File::new(bytes);
        check_the_plot(&file, "--at 1350us", format);
        let why = file.json("why trace --tid 4");
        let column = |key: &str| {
            why["chain"].as_array().unwrap().iter().map(|hop| hop[key].clone()).collect::<serde_json::Value>()
        };
        assert_eq!(column("at_ns"), json!([1_300_000, 1_200_000, 1_100_000, 1_000_000]), "{format}");
        assert_eq!(column("explains_ns"), json!([null, 100_000, 100_000, 100_000]), "{format}");
        assert_eq!(
            [&why["ends_at"], &why["wait_ns"], &why["unexplained_ns"]],
            [&json!("interrupt"), &json!(1_290_000), &json!(990_000)],
            "{format}"
        );
        let worst = &file.rows("delays trace")[0];
        assert_eq!(
            [&worst["at_ns"], &worst["duration_ns"], &worst["cause"], &worst["idle_cpus"]],
            [&json!(210_005_000), &json!(61_995_000), &json!("woken"), &json!([0, 1, 3])]
        );
        assert!(file.ok("delays trace --filter decode", &[]).contains("idle CPU"), "{format}");
    }
}

#[test]
fn without_interrupt_flags_no_thread_is_blamed() {
    let text = String::from_utf8(text::write(&plot(), text::Style::Keyed))
        .unwrap()
        .replace(" d.h3. ", " ")
        .replace(" d..3. ", " ");
    let file = File::new(text);
    assert!(
        file.ok("why trace --tid 1", &[]).contains("while bystander 7 ran; an interrupt cannot be ruled out")
    );
    assert_eq!(file.json("why trace --tid 1")["ends_at"], "unknown");
}

#[test]
fn latency_percentiles_are_by_nearest_rank() {
    let script = (1..=200).fold(Script::new(1), |script, delay| {
        script.interrupt(1000 * delay, 0, 0, 5).run(1001 * delay, 1001 * delay + 1, 0, 5, Asleep)
    });
    let timeline = File::new(etl::write(&script, &Default::default())).timeline();
    let found = runlane_analysis::delays::latencies(
        &timeline,
        runlane_trace::event::ThreadIndex(0),
        timeline.span,
        &Default::default(),
    );
    assert_eq!(
        (found.median, found.p99, found.max, found.decades),
        (100_000, 198_000, 200_000, [0, 9, 90, 101, 0, 0, 0, 0])
    );
}

#[test]
fn totals_by_process_and_cpu_and_waits_by_reason() {
    let file = File::new(etl::write(&plot(), &Default::default()));
    let process = &file.rows("threads trace --by process --to 2ms")[0];
    assert_eq!(
        [&process["threads"], &process["running_ns"], &process["wake_latency_ns"]],
        [7, 545_000, 40_000]
    );
    assert_eq!(process["waits"][0]["reason"], "UserRequest");
    assert_eq!(
        file.rows("threads trace --by cpu --to 2ms")[0],
        json!({"cpu": 0, "running_ns": 215_000, "idle_ns": 1_785_000, "unknown_ns": 0, "switches": 6})
    );
    assert_eq!(file.rows("threads trace --sort ready --top 1")[0]["name"], "audio");
}

#[test]
fn intervals_export_as_csv_and_json() {
    let file = File::new(text::write(&ping_pong(2), text::Style::Keyed));
    file.ok("export trace --from 120us --to 150us -o out.csv", &[]);
    let expected = "tid,pid,name,process,state,start_ns,end_ns,duration_ns,cpu,priority,reason,waker_tid
11,,ping,,running,120000,140000,20000,0,120,,
11,,ping,,waiting,140000,150000,10000,,,sleep,
12,,pong,,waiting,120000,130000,10000,,,sleep,
12,,pong,,ready,130000,145000,15000,,,woken,11
12,,pong,,running,145000,150000,5000,1,120,,
";
    assert_eq!(std::fs::read_to_string(file.beside("out.csv")).unwrap(), expected);
    file.ok("export trace --from 120us --to 150us -o out --format json", &[]);
    let rows: serde_json::Value =
        serde_json::from_slice(&std::fs::read(file.beside("out")).unwrap()).unwrap();
    assert_eq!(
        [&rows[3]["state"], &rows[3]["waker_tid"], &rows[3]["cpu"], &rows[5]],
        [&json!("ready"), &json!(11), &json!(null), &json!(null)]
    );
}

#[test]
fn an_export_replaces_only_with_force_and_never_its_source() {
    let file = File::demo();
    let original = file.bytes();
    std::fs::hard_link(&file.path, file.beside("link")).unwrap();
    std::fs::write(file.beside("taken"), "mine").unwrap();
    assert!(file.fails(1, "export trace -o taken", &[]).contains("--force"));
    assert_eq!(std::fs::read(file.beside("taken")).unwrap(), b"mine");
    for name in if cfg!(unix) { &["./trace", "link"][..] } else { &["./trace"] } {
        assert!(file.fails(1, "export trace --force -o", &[name]).contains("the trace itself"));
    }
    assert!(file.fails(1, "export trace -o cut.etl", &[]).contains("only an ETL"));
    file.ok("export trace -o taken --force", &[]);
    assert_eq!((file.bytes(), file.json("info taken")["switches"].as_u64()), (original, Some(2074)));
}

#[test]
fn exit_codes_tell_usage_from_failure() {
    let file = File::demo();
    for usage in [
        "threads",
        "threads trace --from 5",
        "threads trace --from 2s --to 1s",
        "why trace",
        "snapshot trace --size 0x0",
        "mark add trace --at 1s --id 2147483648",
    ] {
        file.fails(2, usage, &[]);
    }
    let failures = [
        ("info absent", "absent: "),
        ("threads trace --from 99s", "runs from 0.000000000s to"),
        ("why trace --tid 9999", "no thread"),
        ("threads trace --mark 4", "no mark"),
        ("trace", "runlane snapshot ./trace"),
    ];
    for (words, reason) in failures {
        assert!(file.fails(1, words, &[]).contains(reason), "{words}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let file = File::demo();
    for words in [
        "threads trace --format csv",
        "info trace --format json",
        "snapshot trace",
        "completions bash",
        "man",
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = file.command(words, &[]).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{words}");
    }
}

#[test]
fn help_completions_and_the_man_page_come_from_the_definitions() {
    for words in [&["--help"][..], &["completions", "zsh"], &["man"]] {
        let text =
            String::from_utf8(std::process::Command::new(RUNLANE).args(words).output().unwrap().stdout)
                .unwrap();
        assert!(
            text.contains("snapshot")
                && text.contains("Follow a thread")
                && (words.len() == 2 || text.contains("runlane delays trace.etl")),
            "{words:?}"
        );
    }
}

#[test]
fn a_filter_can_exclude() {
    let file = File::demo();
    let names = |filter: &str| -> Vec<String> {
        let rows = file.rows(&format!("threads trace --filter {filter}"));
        rows.iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
    };
    assert_eq!(names("audio,hog,!HOG"), ["audio"]);
    assert_eq!(names("!convoy").len() + names("convoy").len(), file.rows("threads trace").len());
}

#[test]
fn why_explains_the_wait_at_the_time() {
    // Ping is woken at 100 µs, sleeps from 140 µs, and is woken again at 200 µs.
    let file = File::new(crate::support::perfetto::write(&crate::support::samples::ping_pong(5), false));
    for (at, woken_at) in [("120us", 100_000), ("150us", 200_000), ("200us", 200_000)] {
        assert_eq!(
            file.json(&format!("why trace --tid 11 --at {at}"))["chain"][0]["at_ns"],
            woken_at,
            "{at}"
        );
    }
    assert!(file.ok("why trace --tid 11 --at 150us", &[]).starts_with("ping 11 waited 60.0 µs"));
}

#[test]
fn words_in_the_wrong_place_get_advice() {
    let file = File::demo();
    assert_eq!(
        file.ok("--memory 1G --no-cache threads trace --top 1", &[]),
        file.ok("threads trace --top 1", &[])
    );
    assert!(file.fails(2, "explian trace", &[]).contains("'explain'"));
    assert!(file.fails(2, "trace threads", &[]).contains("A subcommand goes before it"));
    assert!(file.fails(2, "trace trace", &[]).contains("compare BEFORE AFTER --view"));
}

#[test]
fn an_interrupt_that_wakes_the_thread_that_it_interrupts_leaves_no_wake_up_for_the_next_sleep() {
    let script = Script::new(2)
        .run(0, 10, 1, 2, Asleep)
        .switch(0, 0, 0, Preempted, 1)
        .interrupt(20, 0, 1, 1)
        .switch(50, 0, 1, Asleep, 0)
        .run(900, 1000, 1, 2, Asleep);
    for (format, bytes) in script.on_linux() {
        assert_eq!(
            crate::harness::story(&File::new(bytes).timeline(), 1),
            ["running 0-50, waiting 50-1000"],
            "{format}"
        );
    }
}
