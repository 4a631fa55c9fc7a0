//! Recording from `/proc` alone, where perf_event_open is forbidden.

use serde_json::Value;

use crate::harness::{File, project};
use crate::pty::Pty;

fn thread_named(file: &File, trace: &str, name: &str) -> Value {
    file.rows(&format!("threads {trace}")).into_iter().find(|thread| thread["name"] == name).expect(name)
}

fn milliseconds(nanos: &Value) -> f64 {
    nanos.as_f64().unwrap() / 1e6
}

#[test]
#[ignore = "needs a C compiler"]
fn the_command_runs_and_one_line_says_what_more_could_be_seen() {
    let file = File::with_waits();
    let (code, printed, messages) =
        file.shell("container runlane record -o trace -- sh -c 'echo hello; exit 7'");
    assert_eq!((code, printed.as_str()), (7, "hello\n"), "{messages}");
    let advice: Vec<&str> = messages.lines().filter(|line| line.contains("sampling /proc")).collect();
    assert!(
        advice.len() == 1 && advice[0].contains("CPU samples") && advice[0].contains("PERFMON"),
        "{messages}"
    );
    assert_eq!(file.json("info trace")["coverage"]["has_sampled_states"], true);
}

/// One run is recorded both ways at once: the exact recorder's command is the sampling one.
#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn totals_are_the_kernels_and_shares_are_an_exact_recordings() {
    let file = File::with_waits();
    let (schedstat, _) =
        file.script("runlane record -o exact -- container runlane record -o trace -- waits mixed");
    let kernel: Vec<f64> =
        schedstat.split_whitespace().map(|number| number.parse::<f64>().unwrap() / 1e6).collect();
    let sampled = thread_named(&file, "trace", "waits");
    for (state, counted) in [("running_ns", kernel[0]), ("ready_ns", kernel[1])] {
        assert!(
            (milliseconds(&sampled[state]) - counted).abs() < 20.0 + counted / 50.0,
            "{state}: {sampled} {kernel:?}"
        );
    }

    // The exact recording counts a thread's time from its wake-up to its run as waiting.
    let life = |thread: &Value| -> f64 {
        ["running_ns", "ready_ns", "waiting_ns"]
            .iter()
            .map(|state| thread[state].as_f64().unwrap_or(0.0))
            .sum()
    };
    let share = |thread: &Value| thread["running_ns"].as_f64().unwrap() / life(thread);
    let exact = thread_named(&file, "exact", "waits");
    assert!((share(&sampled) - share(&exact)).abs() < 0.1, "{sampled} {exact}");

    let folded = file.ok("stacks trace --of off-cpu --format folded", &[]);
    let weight_in = |function: &str| -> f64 {
        let lines = folded.lines().filter(|line| line.contains(function));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    let napping = weight_in(";nap;") / (weight_in(";nap;") + weight_in(";listen_in_vain;"));
    let [.., in_nap, in_poll] = kernel[..] else { panic!("{schedstat}") };
    assert!((napping - in_nap / (in_nap + in_poll)).abs() < 0.1, "{napping}: {schedstat} {folded}");
}

#[test]
#[ignore = "needs a C compiler"]
fn marks_cuts_checks_and_comparisons_work_on_sampled_states() {
    let file = File::with_waits();
    let job = |name: &str, seconds: &str| {
        file.script(&format!(
            "rm -f held; waits hold-file & until [ -e held ]; do sleep 0.02; done
            container runlane record -o {name} -- sh -c \"(sleep {seconds}; kill $!) & waits take-file; sleep 1\""
        ));
    };
    job("quick", "0");
    job("trace", "1");
    file.script(
        "runlane mark add trace --at 500ms here && runlane export trace --from 300ms --to 700ms -o cut",
    );
    let cut = File::copy_of(&file.beside("cut"));
    assert_eq!(cut.mark_texts(), ["here"]);
    assert_eq!(cut.json("info trace")["coverage"]["has_sampled_states"], true);
    assert!(cut.ok("delays trace --waits", &[]).contains("flock state.lock"));

    let (code, verdict, _) = file.shell("runlane check trace --fail-if 'blocked > 500ms' --filter waits");
    assert!(code != 0 && verdict.starts_with("BROKEN") && verdict.contains("state.lock"), "{verdict}");
    let (_, verdict, _) = file.shell("runlane check trace --fail-if 'ready.p99 > 1ms'");
    assert!(verdict.starts_with("UNSURE") && verdict.contains("sampled"), "{verdict}");
    let (_, changes, notes) = file.shell("runlane compare quick trace");
    assert!(changes.contains("waits") && (changes.clone() + &notes).contains("sampled"), "{changes}{notes}");
}

#[test]
#[ignore = "needs a C compiler"]
fn the_flight_recorder_and_the_live_view_work_on_sampled_states() {
    let file = File::with_waits();
    let messages = file.record_hung_command(
        "container runlane record -o trace --for 20s --until 'blocked > 300ms' -- waits mutexes",
    );
    assert!(messages.contains("caught blocked > 300ms"), "{messages}");
    assert_eq!(file.json("explain trace")["findings"][0]["cause"], "deadlock");

    let command = "sh -c 'until [ -e go ]; do sleep 0.2; done'";
    let words = file.ordinary_shell(&format!("container runlane record --live -o live -- {command}; read _"));
    let mut pty =
        Pty::spawn(&words.iter().map(String::as_str).collect::<Vec<_>>(), file.folder.path(), (140, 40));
    pty.expect("", "sleep");
    pty.expect("", "╌");
    std::fs::write(file.beside("go"), "").unwrap();
    pty.expect("", "sampled states");
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn the_readmes_command_to_record_finds_its_tiny_reads() {
    let readme = std::fs::read_to_string(project("README.md")).unwrap();
    let example = readme.lines().find(|line| line.starts_with("runlane record")).unwrap();
    for way in ["", "container"] {
        let file = File::with_waits();
        file.script(&format!("{way} {example}"));
        let finding = file.json("explain runlane.data")["findings"][0].clone();
        assert_eq!([&finding["cause"], &finding["name"]], ["system_calls", "sed"], "{way}: {finding}");
        assert!(finding["summary"].as_str().unwrap().contains("reads, of 1 byte"), "{way}: {finding}");
        // `seq 999999` prints 6,888,888 bytes.
        assert!(
            finding["kernel"]["reads"].as_u64().unwrap().abs_diff(6_888_888) < 700_000,
            "{way}: {finding}"
        );
    }
}
