//! The forms that `perf script` and simpleperf give to one profile, and what people's editors then do to them.

use crate::harness::File;
use crate::support::profile::{Event, USER};
use crate::support::samples::ping_pong;
use crate::support::script::{EPOCH, US};
use crate::support::stacks::{self, PARSE, SERVER};
use crate::support::text;

/// Three samples. In `head`, `T` stands for the time.
fn profile(head: &str, frames: &str) -> String {
    let sample = |number: u32| format!("{}\n{frames}\n", head.replace('T', &format!("500.00{number}000")));
    (0..3).map(sample).collect()
}

const HEAD: &str = "my app  4100 [002] T:    1000000 cpu-clock:u: ";
const FRAMES: &str = "\t            1177 add+0x10 (/opt/app)\n\t            1058 main+0x10 (/opt/app)\n";

#[track_caller]
fn folded(text: &str) -> String {
    File::new(text).ok("stacks trace --format folded", &[])
}

#[test]
fn every_form_of_a_chain_gives_the_same_stacks() {
    let usual = profile(HEAD, FRAMES);
    for (form, text) in [
        ("usual", usual.clone()),
        ("spaces for tabs", usual.replace('\t', "    ")),
        ("unindented", usual.lines().map(|line| format!("{}\n", line.trim_start())).collect()),
        ("double spaced, with CRLF", usual.replace('\n', "\r\n\r\n")),
        ("quoted", usual.lines().map(|line| format!("> {line}\n")).collect()),
        (
            "simpleperf",
            profile(
                "my app\t4100 [002] T:\t\t1000000 task-clock:u:",
                "            1177\tadd (/opt/app)\n            1058\tmain (/opt/app)\n",
            ),
        ),
        ("+misc", profile("my app  4100 U     T:    1000000 cpu-clock:u: ", FRAMES)),
        ("+addr", profile(&format!("{HEAD}    7fa7093a2550 [unknown] (//anon)"), FRAMES)),
        ("+srcline", profile(HEAD, &FRAMES.replace(")\n", ")\n  app.c:14\n"))),
        ("-dso", profile(HEAD, &FRAMES.replace(" (/opt/app)", ""))),
        ("-time", profile("my app  4100 [002]    1000000 cpu-clock:u: ", FRAMES)),
        ("--per-thread", profile("my app  4100    1000000 cpu-clock:u: ", FRAMES)),
        ("-event", profile("my app  4100 T:    1000000 ", FRAMES)),
    ] {
        assert_eq!(folded(&text), "main;add 3000000\n", "{form}");
    }
}

#[test]
fn a_sample_without_a_chain_has_the_last_frame_of_its_line() {
    for (fields, expected) in [
        ("cpu-clock:      557f1555d135 add+0xc (/opt/app)", "add"),
        ("cpu-clock:                0     557f1555d135 add (/opt/app)", "add"),
        ("cpu-clock:     7fa7093a2550 table+0x8 (/opt/app)     557f1555d135 add+0xc (/opt/app)", "add"),
        ("     557f1555d135 add+0xc (/opt/app)", "add"),
        ("cpu-clock:      557f1555d135 (/opt/app)", "app+0x557f1555d135"),
    ] {
        assert_eq!(
            folded(&profile(&format!("app  4100 T:    1000000 {fields}"), "")),
            format!("{expected} 3000000\n"),
            "{fields}"
        );
    }
}

#[test]
fn source_lines_are_kept_and_tell_what_was_inlined() {
    let frames = "\t 1177 add+0x1\n  add.h:3 (inlined)\n\t 1177 main+0x1 (/opt/app)\n  app.c:14\n\t 2724a start+0x7a (/lib/libc.so)\n  libc.so[2724a]\n";
    let rows = File::new(profile(HEAD, frames)).rows("stacks trace");
    let describe = |frame: &serde_json::Value| {
        format!("{} {} {} {}", frame["function"], frame["module"], frame["file"], frame["line"])
            .replace('"', "")
    };
    let described: Vec<String> = rows[0]["frames"].as_array().unwrap().iter().map(describe).collect();
    assert_eq!(described, ["add app add.h 3", "main app app.c 14", "start libc.so null null"]);
}

#[test]
fn events_that_never_count_at_once_add_up_to_one_profile() {
    for (events, count) in [
        (["cpu_atom/cycles:Pu/", "cpu_core/cycles:Pu/"], 6),
        (["cpu_atom/cycles/P", "cpu_core/cycles/P"], 6),
        (["cpu-clock:k", "cpu-clock:u"], 6),
        (["cpu-clock", "cpu-clock:u"], 3),
        (["cpu-clock", "cache-misses"], 3),
    ] {
        let text = events.map(|event| profile(&HEAD.replace("cpu-clock:u", event), FRAMES)).concat();
        assert_eq!(File::new(text).rows("stacks trace")[0]["count"], count, "{events:?}");
    }
}

#[test]
fn cycles_become_time_only_where_samples_come_as_fast_as_a_cpu_runs() {
    let total = |step_micros: u32| {
        let sample =
            |number: u32| format!("app 7 500.{:06}: 4000000 cycles:\n{FRAMES}\n", number * step_micros);
        File::new((0..10).map(sample).collect::<String>()).rows("stacks trace")[0]["total_ns"].clone()
    };
    assert_eq!([total(2000), total(100_000)], [20_000_000.into(), serde_json::Value::Null]);
}

#[test]
fn tracepoints_are_told_by_their_fields_where_their_names_are_left_out() {
    let named = String::from_utf8(text::write(&ping_pong(20), text::Style::Keyed)).unwrap();
    let unnamed = named.replace(" sched_switch:", "").replace(" sched_waking:", "");
    assert_eq!(File::new(unnamed).json("delays trace"), File::new(named).json("delays trace"));
}

#[test]
fn an_event_that_wrote_no_sample_is_not_the_one_that_is_used() {
    let profile =
        stacks::mapped().raw_sample(Event::PageFaults, (EPOCH + US, 0), SERVER, 7, &[USER, PARSE], &[]);
    assert_eq!(File::new(profile.bytes(false)).rows("stacks trace")[0]["total_events"], 7);
}
