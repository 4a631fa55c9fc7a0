//! What each wait is on and who holds it, with perf's events and without them.

use serde_json::Value;

use crate::harness::{File, expect};

/// What goes before `runlane record`, for each way to record.
const WAYS: [&str; 2] = ["", "container"];

fn first_finding(file: &File) -> Value {
    file.json("explain trace")["findings"][0].clone()
}

fn texts<'a>(list: &'a Value, pointer: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).unwrap().as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn a_cycle_is_followed_through_a_mutex_a_child_a_file_lock_and_a_pipe() {
    let file = File::with_waits();
    for way in WAYS {
        file.record_hung_command(&format!("{way} runlane record --force -o trace --for 1s -- waits cycle"));
        let finding = first_finding(&file);
        assert_eq!(finding["cause"], "deadlock", "{way}: {finding}");
        let targets = texts(&finding["cycle"], "/call/target");
        assert!(
            ["child", "file_lock", "pipe"].iter().all(|target| targets.contains(target)),
            "{way}: {finding}"
        );
        let answer = file.json("explain trace");
        let mut all = texts(&answer["standstill"]["waits"], "/call/target");
        all.sort_unstable();
        assert_eq!(all, ["child", "file_lock", "mutex", "pipe"], "{way}");
    }
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn attaching_to_a_stuck_process_lists_every_thread_with_its_stack() {
    let file = File::with_waits();
    let stuck = "until [ $(cat /proc/$!/task/*/wchan | grep -o futex | wc -l) -ge 2 ]; do sleep 0.02; done; sleep 0.1";
    for way in WAYS {
        file.script(&format!(
            "waits mutexes & {stuck}; {way} runlane record --force -o trace -p $! --for 500ms; kill $!"
        ));
        let answer = file.json("explain trace");
        assert_eq!(answer["findings"][0]["cause"], "deadlock", "{way}: {answer}");
        let [one, other] = &answer["standstill"]["waits"].as_array().unwrap()[..] else {
            panic!("{way}: {answer}")
        };
        assert_eq!([&one["holder_tid"], &other["holder_tid"]], [&other["tid"], &one["tid"]], "{way}");
        for wait in [one, other] {
            assert!(
                wait["frames"].as_array().unwrap().iter().any(|frame| frame["function"] == "take_both"),
                "{wait}"
            );
        }
    }
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn ctrl_c_on_a_command_that_has_hung_explains_the_hang() {
    let file = File::with_waits();
    for way in WAYS {
        // With job control the recorder and its command are one group, as at a terminal. The tests
        // themselves may have been started with SIGINT ignored.
        file.shell(&format!(
            "set -m; env --default-signal=INT {way} runlane record --force -o trace -- waits mutexes & sleep 2; kill -INT -$!; wait $!"
        ));
        let finding = first_finding(&file);
        assert_eq!(finding["cause"], "deadlock", "{way}: {finding}");
        assert!(finding["summary"].as_str().unwrap().contains("take_both"), "{way}: {finding}");
    }
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn a_process_that_is_not_dumpable_hides_only_its_calls_and_the_answer_says_so() {
    let file = File::with_waits();
    for way in WAYS {
        file.record_hung_command(&format!(
            "{way} runlane record --force -o trace --for 1s -- waits undumpable"
        ));
        let answer = file.ok("explain trace", &[]).replace('\n', " ");
        assert!(
            answer.contains("not allowed to read the calls") && answer.contains("hang"),
            "{way}: {answer}"
        );
        assert!(!answer.contains("held by"), "{way}: {answer}");
    }
}

#[test]
#[ignore = "needs perf_event_open, perf and a C compiler"]
fn a_path_stays_text_and_perf_reads_the_recording() {
    let file = File::with_waits();
    let name = r"$'\e[31m=@evil <b>.lock'";
    for way in WAYS {
        // Through a link, so that the name is in the wait's object and in no recorded command line.
        file.script(&format!(
            "rm -f held; ln -sf {name} link; waits hold-file {name} & until [ -e held ]; do sleep 0.02; done
            {way} runlane record --force -o trace -- sh -c '(sleep 0.7; kill $0) & exec waits take-file link' $!"
        ));
        assert!(
            first_finding(&file)["object"]["name"].as_str().unwrap().ends_with("/\x1b[31m=@evil <b>.lock")
        );
        for words in ["explain trace", "explain trace --format markdown", "delays trace --waits"] {
            let printed = file.ok(words, &[]);
            assert!(printed.contains("x1b[31m") && !printed.contains('\x1b'), "{words}: {printed}");
        }
        let shown = expect(&mut file.viewer((140, 40)), "* evil Enter", &["It waits in flock for a lock on"]);
        assert!(!shown.contains('\x1b'), "{shown}");
        let (events, _) = file.script("perf script -i trace");
        assert!(events.contains("runlane:wait") && events.contains("call=flock"), "{way}: {events}");
    }
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn page_faults_are_counted_and_only_a_few_are_sampled() {
    let file = File::with_waits();
    file.script("runlane record -o trace -- waits faults");
    assert_eq!(file.json("info trace")["problems"], serde_json::json!([]));
    let answer = file.json("explain trace");
    let findings = answer["findings"].as_array().unwrap();
    let finding = findings.iter().find(|finding| finding["cause"] == "memory").expect("a finding");
    assert!((160_000..250_000).contains(&finding["kernel"]["page_faults"].as_u64().unwrap()), "{finding}");
    assert_eq!(finding["functions"][0], "touch_pages");
    assert!(file.bytes().len() < 500_000);
}
