//! Real programs with known causes, played and graded by `benches/scenes/play`. They need a quiet machine.

use std::process::Command;

use crate::harness::{File, RUNLANE, project};

fn play(words: &[&str]) {
    let output = Command::new(project("benches/scenes/play")).arg(RUNLANE).args(words).output().unwrap();
    let [grades, messages] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{words:?}\n{grades}\n{messages}");
}

#[test]
#[ignore = "needs perf_event_open and the scenes' programs"]
fn the_scenes_are_right_with_and_without_perf() {
    // Only the benchmark plays these. They need Redis, ninja or tokio, or both cores to themselves.
    let skipped = [
        "--skip=git-spawn-storm",
        "--skip=ok-ninja-parallel",
        "--skip=ok-redis-light",
        "--skip=omp-oversubscribed",
        "--skip=pipeline-slow-stage",
        "--skip=redis-n-plus-one",
        "--skip=tokio-blocking-call",
    ];
    play(&[&["programs"], &skipped[..]].concat());
    play(&[&["programs", "--no-perf"], &skipped[..]].concat());
}

#[test]
#[ignore = "needs Python and a C compiler"]
fn the_stored_recordings_of_servers_are_right() {
    play(&["recorded"]);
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

#[test]
#[ignore = "needs perf_event_open"]
fn a_neighbour_that_was_not_recorded_is_named() {
    play(&["blind", "gzip-busy-neighbour"]);
    play(&["blind", "gzip-busy-neighbour", "--no-perf"]);
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn threads_at_a_barrier_do_not_wait_their_turn() {
    let file = File::with_waits();
    file.script("runlane record --force -o trace -- waits barrier");
    let findings = file.findings("");
    assert_eq!(findings[0]["cause"], "sleep", "{findings:?}");
    assert!(!findings[0]["summary"].as_str().unwrap().contains("their turn"), "{findings:?}");
}

#[test]
#[ignore = "needs perf_event_open and Perl"]
fn a_servers_title_is_that_of_most_of_the_wait() {
    let file = File::studio();
    let server = r#"use IO::Socket::UNIX; $0 = "db: idle";
        $listener = IO::Socket::UNIX->new(Local => "db.sock", Listen => 1); $client = $listener->accept;
        select undef, undef, undef, 0.1; $0 = "db: waiting"; sleep 1; print $client "done\n";"#;
    std::fs::write(file.beside("server"), server).unwrap();
    file.script(
        r#"perl server & until [ -S db.sock ]; do sleep 0.02; done
        runlane record -o trace -- perl -MIO::Socket::UNIX -e 'readline IO::Socket::UNIX->new(Peer => "db.sock")'; wait"#,
    );
    let first = file.findings("").remove(0);
    assert!(first["summary"].as_str().unwrap().contains("(waiting), which was not recorded"), "{first}");
}
