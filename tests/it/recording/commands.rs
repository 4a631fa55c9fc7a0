//! Recording commands as an ordinary user.

use serde_json::Value;

use crate::harness::{File, project};
use crate::pty::Pty;

const SPIN: &str = "awk 'BEGIN { for (i = 0; i < 20000000; i++); }'";
const UNTIL_RECORDED: &str =
    "until [ -s trace ] && runlane threads trace 2>/dev/null | grep -q sleep; do sleep 0.05; done";

fn nanos(rows: &[Value], key: &str) -> u64 {
    rows.iter().filter_map(|row| row[key].as_u64()).sum()
}

/// What the hypervisor has taken from all CPUs so far.
fn stolen_seconds() -> f64 {
    let statistics = std::fs::read_to_string("/proc/stat").unwrap();
    statistics.split_whitespace().nth(8).unwrap().parse::<f64>().unwrap() / 100.0
}

#[test]
#[ignore = "needs perf_event_open, make and a C compiler"]
fn a_builds_critical_path_is_printed_by_command_line_and_its_running_is_the_kernels() {
    let file = File::studio();
    let long: String = (0..300)
        .map(|n| format!("int f{n}(int x) {{ int s = 0; while (x--) s += x * {n}; return s; }}\n"))
        .collect();
    std::fs::write(file.beside("long.c"), long).unwrap();
    std::fs::write(
        file.beside("Makefile"),
        "all: a.o b.o c.o d.o long.o\nlong.o:\n\t@cc -O2 -c long.c\n%.o:\n\t@cc -xc -c /dev/null -o $@\n",
    )
    .unwrap();
    let stolen_before = stolen_seconds();
    let (code, _, messages) =
        file.shell("runlane record --no-view -o trace -- bash -c 'make -j4; times >times'");
    let stolen = stolen_seconds() - stolen_before;
    assert_eq!((code, messages.matches("left out:").count()), (0, 1), "{messages}");
    assert!(
        messages.contains("These are on its critical path")
            && messages.lines().any(|line| line.contains("cc1 ") && line.contains(" long.c ")),
        "{messages}"
    );
    let seconds = |word: &str| word.trim_start_matches("0m").trim_end_matches('s').parse::<f64>().unwrap();
    let accounted: f64 =
        std::fs::read_to_string(file.beside("times")).unwrap().split_whitespace().map(seconds).sum();
    let recorded = nanos(&file.rows("threads trace"), "running_ns") as f64 / 1e9;
    // The kernel leaves out what the hypervisor took, and counts the freeing of memory after a thread's last record.
    assert!(
        (accounted * 0.9..accounted * 1.1 + stolen).contains(&recorded),
        "{recorded} against {accounted} and {stolen}"
    );
    assert_eq!(file.json("info trace")["problems"], serde_json::json!([]));
}

#[test]
#[ignore = "needs perf_event_open, perf and a C compiler"]
fn stacks_reach_the_program_through_libc_and_need_no_binaries() {
    let file = File::studio();
    std::fs::copy(project("tests/fixtures/recording/work.c"), file.beside("work.c")).unwrap();
    let (_, script, messages) = file.shell(
        "cc -O1 -g work.c -o work && runlane record -o trace -- work >&2 && perf script -i trace && rm work",
    );
    let samples = file.json("info trace")["stacks"]["samples"].as_u64().unwrap();
    assert_eq!(script.matches("cpu-clock").count() as u64, samples, "{messages}");
    let rows = File::copy_of(&file.path).rows("stacks trace --by function");
    let own = rows.iter().find(|row| row["function"] == "format_numbers").unwrap();
    assert!(samples > 20 && own["total_count"].as_u64().unwrap() * 10 >= samples * 9, "{own} of {samples}");
    assert!(script.matches("format_numbers").count() as u64 * 10 >= samples * 9);

    let took: u64 = messages.lines().find_map(|line| line.strip_prefix("took ")).unwrap().parse().unwrap();
    let slice = &file.rows("slices trace")[0];
    assert!(
        slice["name"] == "formatting"
            && (took..took * 3 / 2).contains(&slice["duration_ns"].as_u64().unwrap()),
        "{slice}"
    );
    std::fs::write(file.beside("text"), script).unwrap();
    assert_eq!(file.rows("slices text")[0]["name"], "formatting");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_shell_marks_its_steps_up_to_its_last_moment() {
    let file = File::studio();
    file.shell(r#"runlane record -o trace -- sh -c 'echo "B|$$|nap" >$RUNLANE_MARKER; sleep 0.5; echo "E|$$" >$RUNLANE_MARKER'"#);
    let slice = &file.rows("slices trace")[0];
    assert!(slice["name"] == "nap" && slice["waiting_ns"].as_u64() > Some(250_000_000), "{slice}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn markers_after_the_recording_has_ended_are_taken_and_harm_nothing() {
    let file = File::studio();
    let job = "until [ -e over ]; do echo mark >$RUNLANE_MARKER; done; seq 400000 >$RUNLANE_MARKER";
    let (code, _, _) = file.shell(&format!(
        "runlane record -o trace --for 50ms -- sh -ec '{job}' 2>log &
        until grep -q 'goes on' log || ! kill -0 $!; do sleep 0.05; done; cp trace whole; touch over; wait $!"
    ));
    assert!(code == 0 && file.bytes() == std::fs::read(file.beside("whole")).unwrap());
}

#[test]
#[ignore = "needs perf_event_open"]
fn the_command_keeps_its_input_output_signals_and_exit_code() {
    let file = File::studio();
    let (code, printed, messages) = file.shell("echo in | runlane record -- sh -c 'cat; echo err >&2; ulimit -n; exit 7'; code=$?; ulimit -n; exit $code");
    assert!(code == 7 && printed.starts_with("in\n") && messages.contains("\nerr\n"), "{printed}{messages}");
    assert_eq!(file.shell("runlane record -- sh -c 'kill -KILL $$'").0, 137);
    let (code, _, messages) = file.shell("runlane record -- no-such-program");
    assert!(code == 127 && messages.contains("no-such-program"), "{messages}");
    let trapping = "sh -c 'trap \"exit 9\" TERM; while :; do sleep 0.05; done'";
    assert_eq!(
        file.shell(&format!("runlane record -o trace -- {trapping} & {UNTIL_RECORDED}; kill $!; wait $!")).0,
        9
    );
    assert_eq!(file.names_in_folder(), ["runlane", "runlane-2.data", "runlane.data", "trace"]);
}

#[test]
#[ignore = "needs perf, and perf_event_open"]
fn a_program_that_the_kernel_stops_recording_is_named_and_given_no_exit() {
    let file = File::studio();
    // One that cannot be read is treated as a set-user-ID one is.
    file.shell("cp /bin/sleep secret; chmod 111 secret");
    let (code, _, messages) = file.shell("runlane record -o trace -- sh -c 'secret 0.2; sleep 0'");
    assert!(code == 0 && messages.contains("nothing of secret; put sudo"), "{messages}");
    let row = |name: &str| file.rows(&format!("threads trace --filter {name}")).remove(0);
    assert!(row("secret")["exit_ns"].is_null() && row("secret")["unknown_ns"].as_u64() >= Some(200_000_000));
    assert!(row("sleep")["exit_ns"].is_u64());
    assert_eq!(file.shell("runlane record -- secret 0").0, 0);

    // In perf's own recordings such an exit is recognised unless the task was preempted just at its exec. perf's
    // list of the records says which happened. On one CPU, that list has the order of the file.
    let record = "taskset 1 perf record -q -N --switch-events --sample-cpu -e dummy -o trace --";
    assert_eq!(file.shell(&format!("{record} sh -c 'secret 0.01; sleep 0'")).0, 0);
    let records =
        file.shell("perf script -i trace --show-task-events --show-switch-events --show-mmap-events").1;
    let after_exec = records.lines().skip_while(|line| !line.contains("COMM exec: secret")).nth(1).unwrap();
    assert_eq!(row("secret")["exit_ns"].is_null(), after_exec.contains("PERF_RECORD_EXIT"), "{records}");
    assert!(row("sleep")["exit_ns"].is_u64());
}

#[test]
#[ignore = "needs perf_event_open"]
fn an_existing_file_is_never_silently_destroyed() {
    let file = File::studio();
    let (code, _, messages) = file.shell("echo precious >trace; runlane record -o trace -- touch ran");
    assert!(code == 1 && messages.contains("--force") && !file.beside("ran").exists(), "{messages}");
    assert_eq!(
        (file.shell("runlane record -o trace --force -- no-such-program").0, file.bytes()),
        (127, b"precious\n".to_vec())
    );
    assert_eq!(file.shell("runlane record -o trace --force -- true").0, 0);
    assert_eq!(file.rows("threads trace")[0]["name"], "true");
}

#[test]
#[ignore = "needs perf_event_open"]
fn after_a_kill_or_a_full_disk_what_was_written_opens() {
    let file = File::studio();
    file.shell(&format!("runlane record -o trace -- sh -c 'sleep 0.1; exec sleep 2' >&- 2>&- & {UNTIL_RECORDED}; kill -KILL $!"));
    assert_eq!(file.json("info trace")["problems"][0]["kind"], "truncated");
    assert_eq!(file.names_in_folder(), ["runlane", "trace"]);
    // An empty recording takes 15 KB, mostly for its events' formats.
    let (code, _, messages) = file.shell(&format!("ulimit -f 24; runlane record -o small -- {SPIN}"));
    assert!(code == 0 && messages.contains("ulimit -f"), "{messages}");
    assert!(file.json("info small")["stacks"]["samples"].as_u64() > Some(10));
}

#[test]
#[ignore = "needs perf_event_open"]
fn lost_events_are_recorded_as_lost() {
    let file = File::studio();
    // The command stops the recorder, outruns its buffers, and ends before it goes on.
    let script = format!("kill -STOP \\$PPID; {SPIN}; (sleep 0.2; kill -CONT \\$PPID) &");
    let (_, _, messages) =
        file.shell(&format!("runlane record -o trace --frequency 10000 -- sh -c \"{script}\" | cat"));
    assert!(messages.contains("were lost"), "{messages}");
    assert_eq!(file.json("info trace")["problems"][0]["kind"], "lost_events");
}

#[test]
#[ignore = "needs perf_event_open"]
fn attaching_names_what_was_already_there() {
    let file = File::studio();
    let (code, _, messages) = file.shell("awk 'BEGIN { while (1); }' & sleep 0.2; runlane record -o trace -p $! --for 500ms; code=$?; kill $!; exit $code");
    assert_eq!(code, 0, "{messages}");
    assert_eq!(file.rows("threads trace")[0]["name"], "awk");
    assert!(file.rows("stacks trace --by module")[0]["module"].as_str().unwrap().contains("awk"));
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_flight_recorder_saves_only_the_time_around_a_stall() {
    let file = File::studio();
    let step = r#"step() { echo "B|$$|step" >$RUNLANE_MARKER; sleep $1; echo "E|$$" >$RUNLANE_MARKER; }"#;
    std::fs::write(file.beside("job"), format!("{step}; for n in $(seq 150); do step 0.02; done; step $1; until [ -e trace ] || [ $1 = 0 ]; do step 0.02; done")).unwrap();
    let (code, _, messages) =
        file.shell("runlane record -o trace --keep 1500ms --until 'slice:step > 700ms' -- sh job 0.8");
    assert!(code == 0 && messages.contains("caught slice:step > 700ms"), "{messages}");
    let mark = &file.rows("mark list trace --filter 700ms")[0];
    let info = file.json("info trace");
    let at = |value: &Value| value.as_i64().unwrap() / 1_000_000;
    assert!(
        at(&mark["end_ns"]) - at(&mark["at_ns"]) >= 700
            && at(&mark["at_ns"]) > 200
            && at(&info["end_ns"]) - at(&mark["end_ns"]) > 200,
        "{mark} {info}"
    );
    assert!(
        at(&info["end_ns"]) < 3500
            && file.rows("threads trace").iter().all(|thread| thread["name"].is_string()),
        "{info}"
    );

    let (code, _, messages) = file.shell("rm trace; runlane record -o trace --until 'running > 5s' -- true");
    assert!(code == 0 && messages.contains("no rule was broken") && !file.path.exists(), "{messages}");
    assert_eq!(file.shell("runlane record -o trace --until 'slice:typo > 5s' -- true").0, 1);
    file.shell("runlane record -o trace --until 'running > 5s' -- sh -c 'sleep 0.3; kill -USR1 $PPID; until [ -e trace ]; do sleep 0.05; done'");
    assert!(file.rows("threads trace").len() > 1);
}

fn live(file: &File, command: &str) -> Pty {
    let words = file.ordinary_shell(&format!(
        "runlane record --live -o trace -- sh -c '{command}'; echo code $?; read _"
    ));
    Pty::spawn(&words.iter().map(String::as_str).collect::<Vec<_>>(), file.folder.path(), (140, 40))
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_live_view_pauses_while_the_recording_goes_on_and_its_marks_land_in_the_file() {
    let file = File::studio();
    let mut pty = live(
        &file,
        "echo hel${NOTHING}lo; until [ -e go ]; do sleep 0.05; done; seq 100000 | sort >/dev/null; exit 5",
    );
    pty.expect("", "sleep");
    pty.expect("h", "End follow");
    pty.expect("mseen live\r", "when the recording ends");
    assert!(pty.screen().contains("● recording") && !pty.screen().contains("hello"));
    std::fs::write(file.beside("go"), "").unwrap();
    pty.expect("", "Saved into trace");
    pty.expect("0/sort\r", "▌");
    pty.expect("q", "code 5");
    assert!(pty.screen().contains("hello") && file.mark_texts() == ["seen live"]);
    assert!(!file.rows("threads trace --filter sort").is_empty());

    let file = File::studio();
    let mut pty = live(&file, "until [ -e go ]; do sleep 0.05; done; exit 6");
    pty.expect("", "sleep");
    pty.expect("mat the end\rq", "goes on");
    std::fs::write(file.beside("go"), "").unwrap();
    pty.expect("", "code 6");
    assert_eq!(
        (file.mark_texts(), &file.json("info trace")["problems"]),
        (vec!["at the end".to_owned()], &serde_json::json!([]))
    );
}

#[test]
fn wrong_usage_is_refused_before_anything_is_recorded() {
    let file = File::new("");
    for (words, reason) in [
        ("record", "name what to record"),
        ("record --live -- true", "needs a terminal"),
        ("record --until ready -- true", "METRIC[.STAT] > TIME"),
        ("record --for 5 -- true", "250ms, 10s, 5m or 2h"),
        ("record -o - -- true", "regular file"),
        ("record --keep 1s --until ready>2s -- true", "--keep"),
    ] {
        assert!(file.fails(2, words, &[]).contains(reason), "{words}");
    }
    assert!(file.fails(1, "record -o missing/trace -- true", &[]).contains("cannot be written there"));
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_live_view_has_findings_with_their_calls_before_the_recording_ends() {
    let file = File::studio();
    let mut pty = live(&file, "mkfifo orders; cat orders");
    pty.expect("D", "named pipe orders");
    assert!(pty.screen().contains("● recording"));
    std::fs::write(file.beside("orders"), "").unwrap();
    pty.expect("q", "code 0");
}
