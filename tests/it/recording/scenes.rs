//! Real programs with known causes, played and graded by `../shared/scenes/play`. They need a quiet machine.

use std::path::PathBuf;
use std::process::Command;

use crate::harness::{RUNLANE, project};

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
