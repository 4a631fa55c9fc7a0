//! Chrome's JSON traces.

use serde_json::{Value, json};

use crate::harness::{File, expect, problem_kinds, project};
use crate::perfetto_ui::{ask, number};

const EVENTS: &str = include_str!("../fixtures/events.json");

/// `name start length self depth`, in microseconds from time zero.
fn slices(file: &File) -> Vec<String> {
    let line = |row: &Value| {
        let micros =
            |field: &str| row[field].as_f64().map_or("-".to_owned(), |nanos| (nanos / 1000.0).to_string());
        let name = row["name"].as_str().unwrap();
        format!("{name} {} {} {} {}", micros("at_ns"), micros("duration_ns"), micros("self_ns"), row["depth"])
    };
    file.rows("slices trace").iter().map(line).collect()
}

fn all_slices() -> [&'static str; 8] {
    [
        "start 0 0 0 0",
        "compile 100 1000 99.5 0",
        "parse 100 300 300 1",
        "fetch 200 1800 1800 0",
        "kernel 300 100 100 0",
        "emit 400 600.5 600.5 1",
        "link 1300 800 600 0",
        "resolve 1400 200 200 1",
    ]
}

#[test]
fn slices_nest_whatever_their_order_and_each_thread_is_its_own() {
    let file = File::new(EVENTS);
    assert_eq!(slices(&file), all_slices());
    let named = |row: &Value| format!("{} {} {}", row["tid"], row["name"], row["process"]).replace('"', "");
    let mut threads: Vec<String> = file.rows("threads trace").iter().map(named).collect();
    threads.sort();
    assert_eq!(threads, ["5 main builder", "6 linker builder", "7 null GPU"]);
    let counters: Vec<Value> =
        file.rows("counters trace").iter().map(|row| json!([row["name"], row["max"]])).collect();
    assert_eq!(counters, [json!(["memory heap", 30]), json!(["memory stack", 1.5])]);
}

#[test]
fn a_file_as_it_is_really_saved_reads_the_same() {
    let bare = &EVENTS[EVENTS.find("[\n").unwrap()..];
    let pretty = serde_json::to_string_pretty(&serde_json::from_str::<Value>(EVENTS).unwrap()).unwrap();
    let unclosed = bare.replace("\n]}\n", ",\n");
    for text in [format!("\u{FEFF}{}", EVENTS.replace('\n', "\r\n\r\n")), pretty, unclosed] {
        let file = File::new(&text);
        assert_eq!(slices(&file), all_slices(), "{text}");
        assert_eq!(problem_kinds(&file.timeline()), [""; 0]);
    }
}

#[test]
fn damage_costs_only_its_own_event() {
    let damaged = EVENTS.replace(r#""ts":2300,"#, r#""ts":2300,,"#);
    let file = File::new(&damaged[..damaged.len() - 12]);
    assert_eq!(slices(&file).len(), 6);
    assert_eq!(problem_kinds(&file.timeline()), ["damaged", "truncated"]);
    assert!(File::new(r#"{"traceEvents":[]}"#).fails(1, "info trace", &[]).contains("no events"));
}

#[test]
fn times_before_zero_and_slices_in_distant_chunks_keep_their_places() {
    let step = |number: i64| json!({"name": "step", "ph": "X", "pid": 1, "tid": 0, "ts": number * 10 - 500, "dur": 10});
    let mut events: Vec<Value> = (0..20_000).map(step).collect();
    events.push(json!({"name": "build", "ph": "X", "pid": 1, "tid": 0, "ts": -500, "dur": 200_001}));
    let file = File::new(Value::from(events).to_string());
    assert_eq!(slices(&file)[..3], ["build 0 200001 1 0", "step 0 10 10 1", "step 10 10 10 1"]);
}

#[test]
fn marks_leave_valid_json_and_go_without_a_trace() {
    let file = File::new(EVENTS);
    file.ok("mark add trace --at 200us --to 900us", &["a \"quoted\" ] mark"]);
    let mut parsed: Value = serde_json::from_slice(&file.bytes()).unwrap();
    assert_eq!(slices(&file), all_slices());

    // Another tool may sort the events and indent them.
    parsed["traceEvents"].as_array_mut().unwrap().rotate_left(1);
    let moved = File::new(serde_json::to_string_pretty(&parsed).unwrap());
    moved.ok("mark add trace --at 1ms second", &[]);
    assert_eq!(moved.mark_texts(), ["a \"quoted\" ] mark", "second"]);
    assert!(serde_json::from_slice::<Value>(&moved.bytes()).is_ok());

    file.ok("mark remove trace --id 1", &[]);
    assert_eq!(file.bytes(), EVENTS.as_bytes());
}

#[test]
fn a_cut_is_a_json_trace_with_the_same_slices_and_no_credentials() {
    let file = File::new(EVENTS);
    file.ok("mark add trace --at 1450us here", &[]);
    for output in ["cut.json", "cut.pftrace"] {
        file.ok(&format!("export trace --from 1350us --to 2100us -o {output}"), &[]);
        let cut = File::copy_of(&file.beside(output));
        assert_eq!(slices(&cut), [all_slices()[3], all_slices()[6], all_slices()[7]], "{output}");
        assert_eq!(cut.mark_texts(), ["here"]);
    }
    let text = std::fs::read_to_string(file.beside("cut.json")).unwrap();
    let events = serde_json::from_str::<Value>(&text).unwrap()["traceEvents"].as_array().unwrap().clone();
    let phases: String =
        events.iter().filter_map(|event| event["ph"].as_str()).filter(|&phase| phase != "M").collect();
    assert!(phases == "XEebB" && !text.contains("hunter2"), "{text}");
}

#[test]
fn the_stored_cut_opens_with_its_marks_and_flows() {
    let cut = File::copy_of(&project("tests/fixtures/v6/cut.json"));
    assert_eq!(cut.mark_texts(), ["linking"]);
    assert_eq!(slices(&cut), [1, 3, 5, 6, 7].map(|index| all_slices()[index]));
    assert!(cut.rows("path trace --tid 6").iter().any(|step| step["tid"] == 5));
}

#[test]
fn a_flow_leads_the_path_and_the_viewer_to_its_source() {
    let file = File::new(EVENTS);
    let step = |row: &Value| format!("{} {}", row["tid"], row["duration_ns"]);
    let path: Vec<String> = file.rows("path trace --tid 6 --from 100us").iter().map(step).collect();
    assert_eq!(path, ["5 800000", "6 1200000"]);
    let viewer = &mut file.viewer((120, 30));
    expect(viewer, "* resolve Enter [", &["The flow came from main 5"]);
}

#[test]
#[ignore = "needs ../shared and chromium"]
fn perfetto_reads_the_same_slices_before_and_after_a_mark() {
    let file = File::new(EVENTS);
    file.ok("mark add trace --at 1ms here", &[]);
    std::fs::write(file.beside("marked.json"), file.bytes()).unwrap();
    let [theirs] =
        ask(&file.beside("marked.json"), ["select name, dur, depth from slice order by ts, depth"]);
    let gist = |row: &Value, length: &str| (row["name"].clone(), number(&row[length]), number(&row["depth"]));
    let ours: Vec<_> = file.rows("slices trace").iter().map(|row| gist(row, "duration_ns")).collect();
    assert_eq!(ours, theirs.iter().map(|row| gist(row, "dur")).collect::<Vec<_>>());
}
