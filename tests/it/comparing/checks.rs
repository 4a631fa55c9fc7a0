//! Rules, baselines and the cut of the worst case.

use serde_json::{Value, json};

use super::service::{Service, USUAL};
use crate::harness::{File, project};
use crate::support::script::Leaves::{Asleep, Preempted};
use crate::support::script::Script;
use crate::support::{perfetto, stacks, tracks};

/// The exit code, and the answer.
fn check(file: &File, words: &str, rule: &str) -> (i32, Value) {
    let output = file.run(&format!("check trace --format json {words} --fail-if"), &[rule]);
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap_or_default())
}

#[test]
fn each_figure_of_a_worked_example_is_right_to_the_nanosecond() {
    // Thread 1 runs for 10, 20, 30 and 5 µs. Between those it is preempted for 40, waits for 100 and 7, and is woken 3 and 1 early.
    let script = Script::new(1)
        .switch(0, 0, 0, Preempted, 1)
        .switch(10, 0, 1, Preempted, 2)
        .switch(50, 0, 2, Asleep, 1);
    let script = script.switch(70, 0, 1, Asleep, 0).interrupt(170, 0, 0, 1).run(173, 203, 0, 1, Asleep);
    let script = script.interrupt(210, 0, 0, 1).run(211, 216, 0, 1, Asleep);
    let figures = [
        ("ready", "", 40),
        ("ready.p50", "", 3),
        ("ready.total", "", 44),
        ("ready.total", "--from 40us --to 172us", 12),
        ("ready.max", "--from 40us --to 172us", 40),
        ("waiting.p99", "", 100),
        ("waiting.p50", "", 7),
        ("running", "", 30),
        ("running", "--from 190us --to 200us", 30),
        ("running.total", "", 65),
    ];
    for (format, bytes) in script.on_linux() {
        let file = File::new(bytes);
        for (figure, range, micros) in figures {
            let words = format!("--tid 1 {range}");
            let (code, answer) = check(&file, &words, &format!("{figure} > {micros}us"));
            assert_eq!(
                (code, &answer["rules"][0]["value_ns"]),
                (0, &json!(micros * 1000)),
                "{format}: {figure} {range}"
            );
            assert_eq!(check(&file, &words, &format!("{figure} > {}ns", micros * 1000 - 1)).0, 3);
        }
    }
}

#[test]
fn a_broken_rule_prints_its_worst_case_with_its_explanation() {
    let file = File::copy_of(&project("assets/shop.pftrace"));
    let output = file
        .run("check --fail-if slice:checkout>50ms trace --fail-if slice:checkout.p50>50ms running>9s", &[]);
    let printed = String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(output.status.code(), Some(3));
    for wanted in [
        "BROKEN 'slice:checkout>50ms'",
        "took 158 ms",
        "held by sweeper",
        "load_cart",
        "ok 'slice:checkout.p50",
        "ok 'running",
    ] {
        assert!(printed.contains(wanted), "{wanted}: {printed}");
    }
}

#[test]
fn nothing_to_measure_is_an_error_and_a_mistyped_rule_shows_the_form() {
    let service = File::new(USUAL.text(1));
    let samples = File::new(stacks::sampled(stacks::mapped()).bytes(false));
    for (file, words, reason) in [
        (&service, "slice:reqest>1s", "no slice has 'reqest'"),
        (&service, "slice:request.p95>1s", "STAT is max, p50, p99 or total"),
        (&service, "ready>1s --filter nobody", "no thread matches"),
        (&service, "slice:request>1s --filter worker", "no slice has"),
        (&service, "ready>1s --fail-if slice:x>1s", "'slice:x>1s' has nothing to measure"),
        (&samples, "ready>1s", "no context switches"),
        (&samples, "slice:request>1s", "no slices"),
    ] {
        let message = file.fails(1, &format!("check trace --fail-if {words}"), &[]);
        assert!(message.contains(reason), "{words}: {message}");
    }
    for rule in ["ready", "redy > 5ms", "ready > 5", "ready < 5ms"] {
        assert!(
            service.fails(2, "check trace --fail-if", &[rule]).contains("METRIC[.STAT] > TIME"),
            "{rule}"
        );
    }
    service.fails(2, "check trace", &[]);
    std::fs::copy(&samples.path, service.beside("samples")).unwrap();
    assert!(service.fails(1, "check trace --baseline samples", &[]).contains("nothing to measure"));
}

#[test]
fn a_slice_that_hangs_breaks_its_rule() {
    let markers = [(20, 10, "B|10|request"), (30, 10, "E|10"), (40, 10, "B|10|request")];
    let file = File::new(perfetto::write(&tracks::marked(tracks::two_threads(), &markers), false));
    let output = file.run("check trace --fail-if slice:request>500us", &[]);
    assert!(
        output.status.code() == Some(3)
            && String::from_utf8_lossy(&output.stdout).contains("had not ended after"),
        "{output:?}"
    );
}

#[test]
fn the_cut_of_the_worst_case_is_small_marked_and_explains_itself() {
    let file = File::copy_of(&project("assets/shop.pftrace"));
    let whole = file.bytes();
    let words = "check trace --fail-if slice:checkout>50ms --save-cut";
    file.ok("check trace --fail-if slice:checkout>1s --save-cut cut", &[]);
    assert_eq!(file.names_in_folder(), ["trace"]);
    file.fails(3, words, &["cut"]);
    let cut = File::copy_of(&file.beside("cut"));
    assert!(cut.bytes().len() < whole.len() / 2);
    assert!(
        matches!(&cut.mark_texts()[..], [text] if text.starts_with("slice:checkout>50ms: 'checkout' of api 152 took 158 ms"))
    );
    assert!(cut.ok("explain trace --mark 1", &[]).contains("expire_carts"));
    assert!(file.fails(1, words, &["cut"]).contains("--force"));
    file.fails(3, words, &["cut", "--force"]);
    assert!(file.fails(1, words, &["trace", "--force"]).contains("never replaces"));
    assert!(file.bytes() == whole);
}

#[test]
fn a_baseline_fails_only_on_a_regression_and_is_never_written() {
    let file = File::pair(USUAL.text(1), Service::slower("query", 1.5).text(2));
    file.ok("check trace --baseline after", &[]);
    file.ok("check trace --baseline trace", &[]);
    assert!(
        file.fails(3, "check after --baseline trace --save-cut cut", &[]).contains("significant regression")
    );
    assert!(File::copy_of(&file.beside("cut")).mark_texts()[0].starts_with("'query' on server"));
    assert!(
        file.fails(1, "check after --baseline trace --save-cut trace --force", &[])
            .contains("never replaces")
    );
    assert!(file.bytes() == USUAL.text(1));
}

#[cfg(unix)]
#[test]
fn a_closed_pipe_does_not_turn_a_failure_into_a_pass() {
    let file = File::new(USUAL.text(1));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = file.command("check trace --fail-if ready>1us", &[]).stdout(writer).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
}
