//! Real programs with known causes, played and graded by `../shared/scenes/play`. They need a quiet machine.

use std::path::PathBuf;
use std::process::Command;

use crate::harness::{File, RUNLANE, project};

fn play(scenes: PathBuf, names: &str) {
    for flags in ["", "--no-perf"] {
        let mut play = Command::new(project("../shared/scenes/play"));
        play.env("RUNLANE", RUNLANE).args(["programs", "--scenes"]).arg(&scenes);
        let output = play.args(flags.split_whitespace()).args(names.split_whitespace()).output().unwrap();
        let [grades, messages] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{flags}\n{grades}\n{messages}");
    }
}

#[test]
#[ignore = "needs ../shared, perf_event_open and the scenes' programs"]
fn the_projects_own_scenes_are_right_with_and_without_perf() {
    play(project("tests/scenes"), "");
}

#[test]
#[ignore = "needs ../shared, perf_event_open and the scenes' programs"]
fn the_shared_scenes_are_right_with_and_without_perf() {
    let of_waits =
        "c-deadlock c-tiny-syscalls curl-slow-backend-outside flock-held-outside sqlite-fsync-per-row";
    let of_runtimes = "go-mutex java-gc-pauses java-monitor node-hot-function ok-java-idle py-gil-two-threads py311-hot-function";
    play(project("../shared/scenes"), &format!("{of_waits} {of_runtimes}"));
}

#[test]
#[ignore = "needs ../shared"]
fn the_stored_recordings_of_servers_are_right() {
    for scenes in ["tests/scenes", "../shared/scenes"] {
        let mut play = Command::new(project("../shared/scenes/play"));
        let output = play
            .env("RUNLANE", RUNLANE)
            .args(["recorded", "--scenes"])
            .arg(project(scenes))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
}

/// Without wake-ups, the waker is inferred only if the woken thread gets a CPU at once.
#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn a_wait_with_no_timeout_is_followed_even_if_its_length_is_round() {
    let file = File::with_waits();
    file.script("runlane record --force -o trace -- waits round");
    let finding = file.findings("").remove(0);
    assert!(finding["functions"].to_string().contains("work_until"), "{finding}");
}
