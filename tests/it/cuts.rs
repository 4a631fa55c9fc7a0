//! What a cut holds at its edges. `twin` and `partial` try random ranges.

use serde_json::{Value, json};

use crate::harness::{File, check_cuts, problem_kinds, screen, shared};
use crate::support::samples::ping_pong;
use crate::support::script::Leaves::{Asleep, Dead, Preempted};
use crate::support::script::{Script, Step};
use crate::support::{etl, text};

fn after_keys(file: &File, keys: &str) -> String {
    let mut viewer = file.viewer((120, 30));
    viewer.press(keys).unwrap();
    screen(&mut viewer)
}

/// Tid 1 wakes tid 2 and exits. Tid 2 wakes audio, which then waits from 100 to 900 µs behind tids 2 and 3.
fn stall() -> Script {
    let script = Script::new(2).named(1, "gone").named(5, "audio").run(0, 10, 0, 5, Asleep);
    let script = script
        .interrupt(20, 1, 0, 1)
        .run(30, 50, 1, 1, Dead)
        .wake(40, 1, 1, 2)
        .switch(60, 0, 0, Preempted, 2);
    script
        .wake(100, 0, 2, 5)
        .switch(200, 0, 2, Dead, 3)
        .switch(900, 0, 3, Preempted, 5)
        .switch(950, 0, 5, Asleep, 3)
}

#[test]
fn a_delay_that_crosses_both_edges_is_whole_with_its_rivals_and_its_chain() {
    for (format, bytes) in stall().everywhere() {
        let file = File::new(bytes);
        file.ok("export trace --from 400us --to 500us -o cut", &[]);
        let delay = file.rows("delays cut").remove(0);
        let rivals: Vec<_> =
            delay["ran_instead"].as_array().unwrap().iter().map(|rival| &rival["tid"]).collect();
        assert_eq!((&delay["duration_ns"], &delay["at_ns"]), (&json!(800_000), &json!(100_000)), "{format}");
        assert_eq!(rivals, [3, 2], "{format}");
        let why = file.json("why cut --tid 5");
        assert_eq!(why, file.json("why trace --tid 5 --from 400us --to 500us"), "{format}");
        assert_eq!([&why["chain"][2]["tid"], &why["ends_at"]], [&json!(1), &json!("interrupt")], "{format}");
        assert_eq!(
            (file.rows("threads cut").len(), &file.json("info cut")["threads"]),
            (2, &json!(2)),
            "{format}"
        );
    }
}

#[test]
fn the_viewer_follows_a_chain_out_of_a_cut() {
    let file = File::new(text::write(&stall(), text::Style::Keyed));
    file.ok("export trace --from 400us --to 500us -o cut", &[]);
    let cut = File::copy_of(&file.beside("cut"));
    assert!(after_keys(&cut, "Tab Tab Enter").contains("audio 5 is ready for 800 µs"));
    let shown = after_keys(&cut, "Tab Tab Enter W Down Down Enter P");
    assert!(shown.contains("gone"), "{shown}");
}

#[test]
fn a_cut_by_the_first_release_says_that_it_may_tell_less() {
    let file = File::copy_of(&crate::harness::project("tests/fixtures/v1/cut.txt"));
    assert!(String::from_utf8(file.run("delays trace", &[]).stderr).unwrap().contains("may tell more"));
}

#[test]
fn a_cut_with_no_events_opens() {
    for (format, bytes) in ping_pong(3).everywhere() {
        check_cuts(&File::new(bytes), 75_000, 95_000, format);
    }
}

#[test]
fn a_mark_outside_the_switches_is_exported_and_reached() {
    let file = File::new(etl::write(&Script::new(1).run(5000, 6000, 0, 11, Asleep), &Default::default()));
    file.ok("mark add trace --at 1ms early", &[]);
    for name in ["cut", "cut.pftrace"] {
        file.ok(&format!("export trace -o {name}"), &[]);
        assert_eq!(file.json(&format!("mark list {name}")), file.json("mark list trace"));
    }
    let shown = after_keys(&file, ": 1 m s Enter");
    assert!(shown.contains("early") && !shown.contains("outside the trace"), "{shown}");
}

#[test]
fn a_text_cut_keeps_the_beginnings_of_open_slices() {
    let marker = |text: &str| Step::Marker { by: 11, text: text.to_owned() };
    let lines = [
        (11, "B|11|closed"),
        (12, "E|11"),
        (13, "B|11|open"),
        (14, "S|11|launch|7"),
        (620, "E|11"),
        (621, "F|11|launch|7"),
    ];
    let script = lines.into_iter().fold(ping_pong(9), |script, (at, line)| script.at(at, 0, marker(line)));
    for (format, bytes) in
        script.on_linux().into_iter().filter(|(format, _)| ["text", "perfetto"].contains(format))
    {
        let file = File::new(bytes);
        check_cuts(&file, 300_000, 700_000, format);
        let cut = String::from_utf8_lossy(&std::fs::read(file.beside("cut")).unwrap()).into_owned();
        assert_eq!(
            ["B|11|open", "S|11|launch", "B|11|closed"].map(|line| cut.contains(line)),
            [true, true, false],
            "{format}"
        );
    }
}

/// The flush time and sequence number of each buffer after the first.
fn stamps(bytes: &[u8]) -> Vec<(u64, u64)> {
    let word = |buffer: &[u8], at: usize| u64::from_le_bytes(buffer[at..at + 8].try_into().unwrap());
    let size = word(bytes, 0) as u32 as usize;
    bytes.chunks(size).skip(1).map(|buffer| (word(buffer, 0x10), word(buffer, 0x18))).collect()
}

#[test]
fn each_buffer_of_an_etl_cut_has_its_own_sequence_number_and_stamp() {
    let file =
        File::new(etl::write(&ping_pong(200), &etl::Options { buffer_size: 2048, ..Default::default() }));
    file.ok("export trace --from 1ms -o cut", &[]);
    let (times, sequences): (Vec<u64>, Vec<u64>) =
        stamps(&std::fs::read(file.beside("cut")).unwrap()).into_iter().unzip();
    assert!(sequences.len() > 10 && sequences.iter().copied().eq(1..=sequences.len() as u64));
    assert!(
        times.iter().collect::<std::collections::BTreeSet<_>>().len() >= times.len() - 1
            && !times.contains(&0)
    );
}

#[test]
#[ignore = "needs ../shared"]
fn real_cuts_that_once_went_wrong() {
    let cut = |name: &str, range: &str| {
        let file = File::copy_of(&shared(name));
        file.ok(&format!("export trace {range} -o cut"), &[]);
        let cut = File::copy_of(&file.beside("cut"));
        assert_eq!(problem_kinds(&cut.timeline()), [""; 0], "{name}");
        assert_eq!(cut.json("delays trace"), file.json(&format!("delays trace {range}")), "{name}");
        cut
    };
    let worst =
        cut("text/linux7-sched.perf-script.txt", "--from 1.51s --to 1.555s").rows("delays trace").remove(0);
    assert_eq!((&worst["name"], worst["duration_ns"].as_u64().unwrap() / 100_000), (&json!("audio"), 605));
    assert_eq!(
        cut("text/linux6-v6.report.txt", "--from 1.2614s --to 1.2615s").json("info trace")["switches"],
        0
    );
    cut("perf/linux6-sched.data", "--from 777105735ns");
    cut("etl/slowppt.etl.zip", "--from 0s");

    let marked = cut("etl/TraceLoggingTester.etl.zst", "");
    let marks: Vec<Value> = marked.rows("mark list trace");
    assert_eq!(marks.len(), 4);
    let shown = after_keys(&marked, "} } } }");
    assert!(shown.contains("1.211") && !shown.contains("outside the trace"), "{shown}");
}
