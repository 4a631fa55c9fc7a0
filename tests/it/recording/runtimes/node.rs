use super::{WAYS, installed, line_of};
use crate::harness::File;

fn nodes() -> [String; 2] {
    ["/usr/bin/node".to_owned(), installed("nodejs-24/bin/node")]
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn functions_are_named_even_where_they_were_inlined_and_no_file_is_left() {
    let file = File::with_program("work.js");
    for node in nodes() {
        let (pid, messages) = file.script(&format!(
            "runlane record --force -o trace -- sh -c 'echo $$; exec {node} work.js shares'"
        ));
        assert_eq!(
            messages.lines().filter(|line| line.contains("--no-runtime-flags")).count(),
            1,
            "{messages}"
        );
        assert!(
            file.share_with("cpu", "hashRows;mix") > 0.3 && file.share_with("cpu", "countPrimes") > 0.1,
            "{node}"
        );
        file.assert_finding(&node, "compute", &["mix (work.js:"]);
        assert!(!std::fs::exists(format!("/tmp/perf-{}.map", pid.trim())).unwrap(), "{node}");
        assert!(!file.script("ls").0.contains("v8.log"), "{node}");
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn a_wait_in_a_callback_blocks_the_event_loop() {
    let file = File::with_program("work.js");
    for node in nodes() {
        for way in WAYS {
            file.script(&format!(
                "mkfifo orders.fifo; (sleep 1.5; : >orders.fifo) &
                {way} runlane record --force -o trace -- {node} work.js wait; rm orders.fifo"
            ));
            let place = format!("readOrders (work.js:{})", line_of("work.js", "function readOrders"));
            file.assert_finding(
                &format!("{node} {way}"),
                "dependency",
                &[&place, "blocked its event loop", "asynchronous"],
            );
        }
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn garbage_collection_is_a_cause() {
    let file = File::with_program("work.js");
    for node in nodes() {
        file.script(&format!(
            "runlane record --force -o trace -- {node} --max-semi-space-size=1 work.js garbage"
        ));
        file.assert_finding(&node, "gc", &["keepOrders", "--max-semi-space-size"]);
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn the_users_options_and_files_are_kept_and_the_flags_can_be_turned_off() {
    let file = File::with_program("work.js");
    let options = |before: &str, flag: &str| {
        file.script(&format!("{before} runlane record --force -o trace {flag} -- node work.js options")).0
    };
    assert!(options("NODE_OPTIONS=--no-warnings", "").ends_with("-native-stack --no-warnings\n"));
    assert_eq!(options("", "--no-runtime-flags"), "undefined\n");
    let own_map = "sh -c 'echo $$; exec node --perf-basic-prof -e \"setTimeout(() => {}, 200)\"'";
    let (pid, _) = file.script(&format!("runlane record --force -o trace -- {own_map}"));
    std::fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn a_release_that_would_refuse_the_flags_is_not_given_them() {
    let file = File::studio();
    let folder = installed("nodejs-10/bin");
    for command in [format!("{folder}/node -p 6*7"), format!("sh -c '{folder}/node -p 6*7'")] {
        assert_eq!(file.script(&format!("runlane record --force -o trace -- {command}")).0, "42\n");
    }
    assert_eq!(
        file.script(&format!("PATH={folder}:$PATH runlane record --force -o trace -- env node -p 6*7")).0,
        "42\n"
    );
}
