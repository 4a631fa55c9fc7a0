use super::{WAYS, installed, line_of};
use crate::harness::File;

fn compilers() -> [String; 2] {
    ["/usr/bin/go".to_owned(), installed("go-nocgo-1.26/bin/go")]
}

impl File {
    /// The builds share one cache, since each release would else compile its standard library every time.
    fn build_go(&self, go: &str, flags: &str) {
        self.script(&format!(
            "GOCACHE=/tmp/runlane-go-cache-$UID GOPATH=$PWD CGO_ENABLED=0 {go} build {flags} -o work work.go"
        ));
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn a_stripped_program_has_the_functions_and_lines_of_its_debug_information() {
    let file = File::with_program("work.go");
    for go in compilers() {
        for flags in ["", "-ldflags='-s -w'"] {
            file.build_go(&go, flags);
            file.script("runlane record --force -o trace -- work shares");
            let stacks = file.rows("stacks trace");
            let inlined =
                stacks.iter().find(|stack| stack["frames"][0]["function"] == "main.mix").expect(flags);
            let lines: Vec<u64> =
                (0..3).map(|depth| inlined["frames"][depth]["line"].as_u64().unwrap()).collect();
            let expected = ["func mix", "total = mix", "sink +="].map(|text| line_of("work.go", text) as u64);
            assert_eq!(lines, expected, "{go} {flags}");
        }
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn goroutines_that_queue_for_a_mutex_are_found_with_its_likely_holder() {
    let file = File::with_program("work.go");
    let place = format!("main.postEntries (work.go:{})", line_of("work.go", "ledger.Lock"));
    for go in compilers() {
        file.build_go(&go, "");
        for way in WAYS {
            file.script(&format!("{way} runlane record --force -o trace -- work queue"));
            file.assert_finding(
                &format!("{go} {way}"),
                "lock",
                &[&place, "goroutines queued", "main.flushLedger"],
            );
            // One of the ten has the mutex, and the main goroutine waits for all of them.
            assert!(file.share_with("goroutines", "Mutex).Lock") > 0.5, "{go} {way}");
        }
        file.script("work serve & sleep 0.3; runlane record --force -o trace -p $! --for 700ms; kill $!");
        file.assert_finding(&go, "lock", &[&place, "about 9 goroutines"]);
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn without_debug_information_the_idle_threads_are_not_blamed() {
    let file = File::with_program("work.go");
    file.build_go("go", "-ldflags='-s -w'");
    file.script("runlane record -o trace -- work queue");
    file.assert_finding("", "unknown", &["no goroutine to run", "-s -w"]);
}
