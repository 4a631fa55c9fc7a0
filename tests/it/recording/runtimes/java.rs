use super::{WAYS, installed, line_of};
use crate::harness::File;

fn javas() -> [String; 3] {
    [installed("openjdk-11/bin/java"), "/usr/bin/java".to_owned(), installed("openjdk-25/bin/java")]
}

fn compiled() -> File {
    let file = File::with_program("Work.java");
    file.script("javac -encoding UTF-8 --release 11 Work.java");
    file
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn compiled_and_interpreted_methods_have_whole_stacks_and_the_jvm_prints_nothing() {
    let file = compiled();
    for java in javas() {
        let (printed, messages) =
            file.script(&format!("runlane record --force -o trace -- {java} Work shares"));
        assert!(printed.is_empty() && !messages.contains("Picked up"), "{printed}{messages}");
        let shares = ["Work.main;Work.hashRows", "Work.main;Work.countPrimes"]
            .map(|stack| file.share_with("cpu", stack));
        assert!(shares[0] > 0.2 && shares[1] > 0.1 && shares[0] + shares[1] > 0.85, "{java}: {shares:?}");

        file.record_hung_command(&format!(
            "runlane record --force -o trace --for 1s -- {java} -Xint Work shares"
        ));
        file.assert_finding(&java, "compute", &["Work.hashRows ← Work.main"]);
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn a_deadlock_goes_through_a_monitor_and_a_reentrant_lock() {
    let file = compiled();
    let place = format!("Work.debit (Work.java:{})", line_of("Work.java", "            LEDGER.lock()"));
    let compact = installed("openjdk-25/bin/java -XX:+UseCompactObjectHeaders");
    for java in javas().into_iter().chain([compact, "java -XX:-UseCompressedOops".to_owned()]) {
        for way in WAYS {
            file.record_hung_command(&format!(
                "{way} runlane record --force -o trace --for 1500ms -- {java} Work deadlock"
            ));
            let words = [
                "debit-thread-with-a-long-name",
                "crédit-线程",
                "monitor of one Work$Account",
                "a ReentrantLock",
                &place,
            ];
            file.assert_finding(&format!("{java} {way}"), "deadlock", &words);
        }
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn a_running_jvm_is_only_read() {
    let file = compiled();
    let (printed, _) = file.script(
        "java -XX:+DisableAttachMechanism Work deadlock & until grep -qs debit /proc/$!/task/*/comm; do sleep 0.05; done
        sleep 0.5; runlane record -o trace -p $! --for 1s; kill $!",
    );
    assert_eq!(printed, "");
    file.assert_finding("", "deadlock", &["Work.credit", "Work.debit"]);
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn pauses_are_garbage_collection_and_the_collectors_threads_are_no_subjects() {
    let file = compiled();
    for java in javas() {
        for way in WAYS {
            file.script(&format!(
                "{way} runlane record --force -o trace -- {java} -XX:+UseG1GC Work garbage"
            ));
            file.assert_finding(&format!("{java} {way}"), "gc", &["main ", "stood still", "Work.keepOrders"]);
            let findings = file.json("explain trace")["findings"].to_string();
            assert!(!findings.contains("GC Thread") && !findings.contains("nearly full"), "{findings}");
        }
    }
}
