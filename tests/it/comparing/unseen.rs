//! `check` never passes what it could not see.

use crate::harness::{File, shared};
use crate::support::script::Leaves::{Asleep, Preempted};
use crate::support::script::{Script, Step};
use crate::support::{etl, text, tracks};

fn code(file: &File, words: &str) -> i32 {
    file.run(&format!("check trace {words}"), &[]).status.code().unwrap()
}

/// Thread 1 runs for 100 µs in each millisecond of these.
fn ticking(script: Script, millis: std::ops::Range<u64>) -> Script {
    millis.fold(script, |script, milli| {
        let start = milli * 1000;
        script.interrupt(start, 0, 0, 1).run(start + 10, start + 110, 0, 1, Asleep)
    })
}

#[test]
fn what_still_goes_on_at_the_end_counts_with_the_length_that_it_has_reached() {
    let starved = Script::new(2).switch(0, 1, 0, Preempted, 2).switch(100, 1, 2, Preempted, 3);
    let markers = [(20, 2, "B|2|request"), (30, 2, "E|2"), (40, 2, "B|2|request")];
    let markers = markers.into_iter().fold(starved, |script, (micros, by, text)| {
        script.at(micros, 1, Step::Marker { by, text: text.to_owned() })
    });
    for (format, bytes) in ticking(markers, 0..200).on_linux() {
        let file = File::new(bytes);
        for figure in
            ["ready", "ready.total", "running", "slice:request", "slice:request.p99", "slice:request.total"]
        {
            let codes = ["150ms", "250ms"].map(|limit| code(&file, &format!("--fail-if {figure}>{limit}")));
            assert_eq!(codes, [3, 0], "{format}: {figure}");
        }
    }
}

#[test]
fn slices_of_no_length_count_towards_a_percentile() {
    let mut markers = vec![(20, 10, "B|10|step"), (90, 10, "E|10")];
    markers.extend((400..403).flat_map(|micros| [(micros, 10, "B|10|step"), (micros, 10, "E|10")]));
    let file = File::new(&tracks::marked(tracks::two_threads(), &markers).on_linux()[0].1);
    assert_eq!(["p50", "max"].map(|stat| code(&file, &format!("--fail-if slice:step.{stat}>1us"))), [0, 3]);
}

#[test]
fn a_loss_that_could_hide_a_broken_rule_is_an_error_in_every_format() {
    let script = ticking(ticking(Script::new(1), 0..50).at(350_000, 0, Step::Lost(900)), 350..400);
    for (format, bytes) in script.on_linux() {
        let file = File::new(bytes);
        for output in ["table", "json", "csv", "markdown"] {
            let answer = file.run(&format!("check trace --fail-if ready>100ms --format {output}"), &[]);
            let printed = String::from_utf8(answer.stdout).unwrap();
            assert!(answer.status.code() == Some(1) && printed.contains("lost"), "{format}: {printed}");
        }
        assert_eq!(code(&file, "--fail-if ready>1s"), 0, "{format}: the gap is shorter than the limit");
        assert_eq!(code(&file, "--fail-if ready>100ms --to 40ms"), 0, "{format}: it lies outside the range");
        assert_eq!(code(&file, "--fail-if ready>1us"), 3, "{format}: a broken rule is broken all the same");
        assert_eq!(code(&file, "--baseline trace"), 1, "{format}");
    }
    let options = etl::Options { events_lost: 5, ..Default::default() };
    assert_eq!(
        code(&File::new(etl::write(&ticking(Script::new(1), 0..50), &options)), "--fail-if ready>1s"),
        1
    );
}

#[test]
#[ignore = "needs ../shared"]
fn whole_recordings_pass_in_spite_of_their_ragged_ends() {
    for name in [
        "causes/healthy.data.zst",
        "causes/healthy.dat",
        "perf/linux6-sched.data",
        "perf/linux6-sched-pipe.data",
        "perf/linux7-sched.data",
        "perf/linux7-sched-z.data",
        "perf/linux6-switch-events.data",
        "perf/linux6-switch-events-process.data",
        "perfetto/linux7-plain.pftrace",
        "text/linux6-tracefs.txt",
        "etl/slowppt.etl.zip",
    ] {
        let file = File::copy_of(&shared(name));
        // Just over the longest that is seen, a limit leaves the least room for doubt.
        let output = file.run("check trace --format json --fail-if ready>1ns", &[]);
        let longest =
            serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["rules"][0]["value_ns"]
                .clone();
        file.ok(&format!("check trace --fail-if ready>{longest}ns"), &[]);
    }
    let wrapped = File::copy_of(&shared("perfetto/linux7-ring-wrap.pftrace"));
    assert_eq!(code(&wrapped, "--fail-if ready>70ms"), 1, "a wrapped ring is no ragged start");
}

#[test]
fn events_that_could_not_be_read_make_a_baseline_and_a_cut_unsure_too() {
    let mut text = text::write(&ticking(Script::new(1), 0..50), text::Style::Keyed);
    text.extend(b"t1-1 [000] d..2. 5.060000: sched_switch: garbled\n");
    let file = File::new(text);
    assert_eq!(code(&file, "--baseline trace"), 1);
    file.ok("export trace -o cut.pftrace", &[]);
    file.fails(1, "check cut.pftrace --fail-if ready>1s", &[]);
}
