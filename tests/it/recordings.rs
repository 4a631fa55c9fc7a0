//! Real recordings, against answers that were worked out without runlane.

use serde_json::Value;

use crate::answers::check_the_plot;
use crate::harness::{File, load, outline, shared};

pub fn expected() -> serde_json::Map<String, Value> {
    serde_json::from_slice(&std::fs::read(shared("expected.json")).unwrap()).unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn every_expected_figure_holds() {
    for (name, expected) in expected() {
        let file = File::copy_of(&shared(&name));
        let info = file.json("info trace");
        let threads = file.rows("threads trace");
        let number = |value: &Value| value.as_u64().unwrap_or(0);
        let is_lossy = expected["lossy"] == true;
        assert!(
            number(&info["switches"]).abs_diff(number(&expected["switches"]))
                <= if is_lossy { number(&expected["switches"]) / 100 } else { 0 },
            "{name}: {info}"
        );
        assert!(
            (number(&expected["exits"][0])..=number(&expected["exits"][1])).contains(&number(&info["exits"])),
            "{name}: {info}"
        );
        assert!(
            !is_lossy
                || info["problems"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|problem| problem["kind"] == "lost_events"),
            "{name}"
        );
        for (tid, figures) in expected["threads"].as_object().into_iter().flatten() {
            let lifetimes = || threads.iter().filter(|row| row["tid"] == tid.parse::<u64>().unwrap());
            for (key, field, slack) in [
                ("running_ns", "running_ns", number(&figures["slices"])),
                ("ready_ns", "ready_ns", number(&figures["slices"])),
                ("slices", "switches", 0),
            ] {
                let found: u64 = lifetimes().map(|row| number(&row[field])).sum();
                assert!(
                    figures[key].is_null() || found.abs_diff(number(&figures[key])) <= slack,
                    "{name}: {key} of {tid} is {found}, not {}",
                    figures[key]
                );
            }
            assert!(
                figures["lifetimes"].is_null()
                    || figures["lifetimes"] == lifetimes().filter(|row| !row["exit_ns"].is_null()).count(),
                "{name}: {tid}"
            );
        }
        if let Some(marks) = expected["marks"].as_array() {
            let brief = |marks: &[Value]| {
                marks.iter().map(|mark| (mark["at_ns"].clone(), mark["text"].clone())).collect::<Vec<_>>()
            };
            assert_eq!(brief(&file.rows("mark list trace")), brief(marks), "{name}");
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn one_buffer_in_three_forms_gives_the_same_lanes() {
    let [text, with_tgid, binary] = [
        "text/linux6-tracefs.txt",
        "text/linux6-tracefs-tgid.txt",
        "trace-dat/linux6-tracefs-same-buffer.dat",
    ]
    .map(|name| outline(&load(&shared(name))));
    assert!(text == with_tgid);
    // The text is rounded to microseconds, which can leave nothing of a short wait.
    let rounded = |(tid, intervals): (u32, Vec<(u64, u64, &'static str)>)| {
        let intervals =
            intervals.into_iter().map(|(from, to, state)| ((from + 500) / 1000, (to + 500) / 1000, state));
        (tid, intervals.filter(|(from, to, _)| from < to).collect::<Vec<_>>())
    };
    assert_eq!(text.len(), binary.len());
    text.into_iter()
        .map(rounded)
        .zip(binary.into_iter().map(rounded))
        .for_each(|(text, binary)| assert_eq!(text, binary));
}

#[test]
#[ignore = "needs ../shared"]
fn a_recording_and_its_text_agree() {
    let [binary, text] =
        ["perf/linux6-sched.data", "text/linux6-sched.perf-script.txt"].map(|name| load(&shared(name)));
    let known = |timeline| {
        outline(timeline)
            .into_iter()
            .map(|(tid, intervals)| {
                (tid, intervals.into_iter().filter(|interval| interval.2 != "unknown").collect::<Vec<_>>())
            })
            .collect::<Vec<_>>()
    };
    assert!(known(&binary) == known(&text));
}

#[test]
#[ignore = "needs ../shared"]
fn the_story_is_found_in_every_recording_of_it() {
    let tells_it_all = |name: &&String| {
        name.contains("linux")
            && !["lost", "overrun", "wrap", "reuse", "switch-events"].iter().any(|word| name.contains(word))
    };
    for name in expected().keys().filter(tells_it_all) {
        let file = File::copy_of(&shared(name));
        let consumer = file.rows("threads trace --filter consumer").remove(0);
        let middle = (consumer["start_ns"].as_u64().unwrap() + consumer["exit_ns"].as_u64().unwrap()) / 2;
        check_the_plot(&file, &format!("--at {middle}ns"), name);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_filtered_etl_claims_no_run_that_it_did_not_see() {
    let timeline = load(&shared("etl/filtrace-etw.etl"));
    let runs = timeline
        .thread_indices()
        .flat_map(|thread| timeline.lane(thread).intervals_in(timeline.span))
        .filter(|interval| interval.state.is_running());
    // One foreign thread would otherwise appear to run for 25 s.
    assert!((1..5_000_000_000).contains(&runs.map(|run| run.span.nanos()).max().unwrap()));
}
