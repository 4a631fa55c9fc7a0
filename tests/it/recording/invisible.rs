//! A recorded command cannot tell that it is recorded, and loses nothing by it.

use crate::harness::File;

#[test]
#[ignore = "needs perf_event_open"]
fn the_commands_output_is_its_own_and_it_inherits_what_it_would_without_runlane() {
    let file = File::studio();
    assert_eq!(file.shell("seq 9999 >in; runlane record -- gzip -c in >out; gunzip <out | cmp - in").0, 0);
    // Only the first 32 signals are compared, since the C library keeps the next for itself.
    let probe = "sh -c 'ulimit -a; grep -E \"^Sig(Ign|Blk)|^Umask\" /proc/$$/status | sed -E \"s/[0-9a-f]{8}([0-9a-f]{8})/\\1/\"; ls /proc/$$/fd'";
    for setting in ["", "ulimit -Sn 700; umask 027; trap '' PIPE HUP INT;", "exec <&-;"] {
        let [plain, recorded] =
            ["env", "runlane record --"].map(|runner| file.shell(&format!("{setting} {runner} {probe}")).1);
        assert_eq!(recorded, plain, "{setting}");
    }
    assert_eq!(file.shell("env --ignore-signal=CHLD runlane record -- sh -c 'exit 4'").0, 4);
    assert_eq!(file.shell("echo 'exit 5' >bare; chmod +x bare; runlane record -- ./bare").0, 5);
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn a_signal_arrives_once_whether_it_is_sent_to_runlane_or_to_its_group() {
    let file = File::with_shapes("");
    for target in ["$!", "-$!"] {
        let script = format!(
            "rm -f ready; setsid runlane record -- shapes count & until [ -e ready ]; do sleep 0.05; done; kill -TERM -- {target}; wait"
        );
        assert_eq!(file.shell(&script).1, "1\n", "{target}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn children_that_outlive_the_command_are_named_and_unharmed_or_waited_for() {
    let file = File::studio();
    let child =
        "(until [ -e go ]; do sleep 0.05; done; echo mark >$RUNLANE_MARKER && touch survived) >&- 2>&- &";
    let (_, _, messages) = file.shell(&format!(
        "runlane record -- sh -c '{child} sleep 0.1'; touch go; timeout 20 sh -c 'until [ -e survived ]; do sleep 0.05; done'"
    ));
    assert!(messages.contains("--wait-children") && file.beside("survived").exists(), "{messages}");
    file.shell("runlane record -o trace --wait-children -- sh -c '(sleep 0.5; seq 9 >/dev/null) &'");
    assert_eq!(file.rows("threads trace --filter seq").len(), 1);
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_recording_of_a_hang_lasts_until_it_is_stopped() {
    let file = File::studio();
    let hang = r#"sh -c 'echo "B|$$|request" >$RUNLANE_MARKER; exec sleep 2'"#;
    file.shell(&format!("runlane record -o trace --for 1s -- {hang}"));
    for rule in ["slice:request>700ms", "waiting>700ms"] {
        file.fails(3, "check trace --fail-if", &[rule]);
    }
    let (_, _, messages) = file.shell(&format!("runlane record --until 'slice:request > 500ms' -- {hang}"));
    assert!(messages.contains("caught slice:request"), "{messages}");
    // Within a slice the wait is blocked. Outside one, it may as well be idle.
    let (_, _, messages) =
        file.shell(&format!("runlane record -o caught --until 'blocked > 500ms' -- {hang}"));
    assert!(messages.contains("caught blocked"), "{messages}");
    let (code, _, messages) =
        file.shell("runlane record -o unsure --until 'blocked > 500ms' -- sh -c 'sleep 1 | cat'");
    assert!(code == 1 && messages.contains("may have been idle or blocked"), "{messages}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_mark_is_refused_while_the_recorder_writes() {
    let file = File::studio();
    let (code, _, messages) =
        file.shell("runlane record -o trace -- sh -c 'sleep 0.5; runlane mark add trace --at 1ms'");
    assert!(code == 1 && messages.contains("still writing"), "{messages}");
    file.ok("mark add trace --at 1ms", &[]);
}

#[test]
#[ignore = "needs perf_event_open"]
fn credentials_are_masked_as_they_are_recorded() {
    let file = File::studio();
    let job = r#"sh -c 'echo "GET /?token=$SECRET" >$RUNLANE_MARKER; sh -c "sleep 0.2; :" --password $SECRET' --api-key=$SECRET"#;
    for (flag, is_kept) in [("", false), ("--keep-secrets", true)] {
        file.shell(&format!("export SECRET=hunter2x; runlane record -o trace --force {flag} -- {job}"));
        assert_eq!(memchr::memmem::find(&file.bytes(), b"hunter2x").is_some(), is_kept);
    }
    file.ok("export trace -o cut", &[]);
    assert!(memchr::memmem::find(&std::fs::read(file.beside("cut")).unwrap(), b"hunter2x").is_none());
}

#[test]
#[ignore = "needs perf_event_open, and root for a small file system of its own"]
fn the_recorder_stops_before_the_command_runs_out_of_room() {
    let file = File::studio();
    let job =
        "seq 300000 | sed s/^/mark-/ >$RUNLANE_MARKER; sleep 1; head -c 1000000 /dev/zero >small/result";
    let recorder = file.ordinary_shell(&format!(
        "runlane record -o small/trace -- sh -c '{job}' && runlane info small/trace"
    ));
    let output = std::process::Command::new("unshare")
        .args([
            "-m",
            "sh",
            "-ec",
            "mkdir small; mount -t tmpfs -o size=4m,mode=777 none small; exec \"$@\"",
            "sh",
        ])
        .args(recorder)
        .current_dir(file.folder.path())
        .output()
        .unwrap();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stderr).contains("disk"),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_pipe_that_the_command_closes_is_held_by_nothing_of_runlanes() {
    let job = "sh -c 'exec 3>&-; for turn in $(seq 400); do [ -e closed ] && exit; sleep 0.05; done; exit 1'";
    let script = format!(
        "runlane record -- {job} 3>&1 >/dev/null | {{ cat; touch closed; }}; exit ${{PIPESTATUS[0]}}"
    );
    assert_eq!(File::studio().shell(&script).0, 0);
}
