//! What leaves runlane is no more open than its source, and holds no credential and nothing from another time.

use std::fs;

use crate::harness::File;
use crate::support::perfetto::{self, nested, number};
use crate::support::script::Leaves::{Asleep, Dead};
use crate::support::script::{EPOCH, Script, US};
use crate::support::{etl, stacks, text, tracks};

const SECRET: &str = "hunter2x";

fn has(bytes: &[u8], text: &str) -> bool {
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.as_bytes(), &wide].iter().any(|form| memchr::memmem::find(bytes, form).is_some())
}

fn marked_with_secrets() -> Vec<(&'static str, Vec<u8>)> {
    let markers = [
        (20, 10, "B|10|GET https://shop/cart?session=hunter2x"),
        (400, 10, "E|10"),
        (410, 10, "login password=hunter2x done"),
        (420, 10, "C|10|Authorization: Bearer hunter2x|3"),
    ];
    tracks::marked(tracks::two_threads(), &markers).on_linux()
}

fn started_with_secrets() -> [(&'static str, Vec<u8>); 2] {
    let words: Vec<Vec<u8>> =
        ["server", "--password", SECRET, "-v"].map(|word| nested(3, &[word.as_bytes()])).into();
    let tree = nested(
        2,
        &[
            &nested(1, &[&number(1, 10_u32), &words.concat()]),
            &nested(2, &[&number(1, 10_u32), &number(3, 10_u32)]),
        ],
    );
    let android = [perfetto::packet(&tree), perfetto::write(&tracks::two_threads(), false)].concat();

    let options = etl::Options::default();
    let mut process = options.process(EPOCH, 4, "server.exe");
    process.truncate(process.len() - 6);
    process.extend("server.exe --password hunter2x -v\0".encode_utf16().flat_map(u16::to_le_bytes));
    let size = process.len() as u16;
    etl::put(&mut process, 4, &size.to_le_bytes());
    let switch = |micros: u64, next: u32, prev: u32| {
        let payload =
            [&next.to_le_bytes()[..], &prev.to_le_bytes(), &[8, 8, 0, 0, 0, 1, 5, 0], &[0; 8]].concat();
        options.perfinfo(0x0524, 2, EPOCH + micros * US, &payload)
    };
    let events =
        vec![process, options.thread(0x0503, EPOCH, 8, 4, b"main"), switch(10, 8, 0), switch(900, 0, 8)];
    [("perfetto", android), ("etl", options.file(&[events]))]
}

#[test]
fn credentials_reach_no_report_and_no_cut_unless_they_are_asked_for() {
    let reports =
        ["events", "slices", "counters", "mark list", "threads", "snapshot", "explain --format json"];
    for (format, bytes) in marked_with_secrets().into_iter().chain(started_with_secrets()) {
        let file = File::new(bytes);
        let all_reports = |name: &str, flag: &str| {
            reports.map(|report| file.ok(&format!("{report} {name} {flag}"), &[])).concat()
        };
        assert!(!all_reports("trace", "").contains(SECRET), "{format}: {}", all_reports("trace", ""));
        for name in ["cut", "cut.pftrace"] {
            file.ok(&format!("export trace --from 100us --to 500us -o {name}"), &[]);
            assert!(!has(&fs::read(file.beside(name)).unwrap(), SECRET), "{format}: {name}");
            // Our own blocks are compressed, so they are searched by reading them.
            assert!(!all_reports(name, "--keep-secrets").contains(SECRET), "{format}: {name}");
            assert_eq!(
                file.json(&format!("info {name}"))["problems"],
                serde_json::json!([]),
                "{format}: {name}"
            );
        }
        file.ok("export trace --from 100us --to 500us -o kept --keep-secrets", &[]);
        assert!(has(&fs::read(file.beside("kept")).unwrap(), SECRET), "{format}");
    }
}

fn cut_of(bytes: impl AsRef<[u8]>, range: &str) -> (File, Vec<u8>) {
    let file = File::new(bytes);
    file.ok(&format!("export trace {range} -o cut"), &[]);
    let cut = fs::read(file.beside("cut")).unwrap();
    (file, cut)
}

#[test]
fn a_texts_cut_has_no_line_of_an_event_outside_it_and_no_other_section_of_its_page() {
    let events =
        [(20, 0, 10, "tracing_mark_write: query\nEARLY"), (400, 0, 10, "tracing_mark_write: query\nWITHIN")];
    let mut text = String::from_utf8(tracks::text_with(&events)).unwrap();
    text.insert_str(0, "# cmdline : perf record -- server --token hunter2x\n");
    let section = |content: &str| {
        format!("<script class=\"trace-data\" type=\"application/text\">\n{content}\n</script>\n")
    };
    let page = format!(
        "<!DOCTYPE html>\n{}{}</html>\n",
        section(&text),
        section(r#"{"traceEvents":[{"name":"OTHER"}]}"#)
    );
    for source in [&text, &page] {
        let (_, cut) = cut_of(source, "--from 300us --to 500us");
        assert_eq!(
            ["EARLY", "WITHIN", "OTHER", SECRET].map(|text| has(&cut, text)),
            [false, true, false, false]
        );
        assert_eq!(["</script>", "</html>"].map(|tag| has(&cut, tag)), [source == &page; 2]);
    }
    let page = File::new(page);
    crate::harness::expect(&mut page.viewer((120, 30)), "e", &["trace-cut.html"]);
}

#[test]
fn track_events_on_their_own_clock_are_cut_like_the_rest() {
    // `layout` lies outside the range. `draw` is interned there too, but recurs inside it.
    let (file, cut) = cut_of(tracks::track_events(), "--from @5.00045 --to @5.00060");
    assert_eq!(["layout", "draw"].map(|name| has(&cut, name)), [false, true]);
    let listed = |words: &str| file.json(&format!("events {words} --name draw"));
    assert_eq!(listed("cut"), listed("trace --from @5.00045 --to @5.00060"));
    assert_eq!(listed("cut").as_array().unwrap().len(), 1);
    assert!(!has(&cut_of(tracks::track_events(), "--from @5.00060 --to @5.00080").1, "draw"));
}

#[test]
fn a_cut_says_nothing_of_a_process_that_had_ended() {
    let story = Script::new(1).run(10, 50, 0, 77, Dead).run(100, 900, 0, 100, Asleep);
    let profile = stacks::mapped().map(5, 77, [0x1000, 0x1000, 0], "/home/kim/private-tool", None);
    let profile =
        profile
            .scheduling(&Script { steps: story.steps[..2].to_vec(), ..story.clone() }, 77, |_, _| Vec::new());
    let profile =
        profile.scheduling(&Script { steps: story.steps[2..].to_vec(), ..story.clone() }, 100, |_, _| {
            Vec::new()
        });
    let has_it = |range: &str| has(&cut_of(profile.bytes(true), range).1, "private-tool");
    assert_eq!([has_it("--from 0us --to 500us"), has_it("--from 200us --to 500us")], [true, false]);
}

#[test]
fn a_cut_judges_a_slow_cpu_by_the_fastest_of_the_whole_trace() {
    let speed = |micros: u64, kilohertz: &'static str| (micros, 0, 0, kilohertz);
    let events = [
        speed(8, "cpu_frequency: state=3000000 cpu_id=0"),
        speed(200, "cpu_frequency: state=400000 cpu_id=0"),
    ];
    let (file, _) = cut_of(tracks::text_with(&events), "--from 400us --to 800us");
    for name in ["trace", "cut"] {
        assert_eq!(
            file.rows(&format!("path {name} --tid 10 --from 400us --to 800us"))[0]["cause"],
            "slow_cpu",
            "{name}"
        );
    }
}

#[cfg(unix)]
#[test]
fn an_output_is_no_more_open_than_its_source_or_the_file_that_it_replaces() {
    use std::os::unix::fs::PermissionsExt;
    let file = File::demo();
    let set_mode = |name: &str, mode: u32| {
        fs::set_permissions(file.beside(name), fs::Permissions::from_mode(mode)).unwrap()
    };
    let mode_of = |name: &str| fs::metadata(file.beside(name)).unwrap().permissions().mode() & 0o777;
    fs::write(file.beside("usual"), "").unwrap();
    let usual = mode_of("usual");
    for mode in [0o600, 0o640, 0o444] {
        set_mode("trace", mode);
        let names = ["cut", "cut.csv", "cut.pftrace.gz"].map(|name| format!("{mode}{name}"));
        for name in &names {
            file.ok("export trace --to 10ms -o", &[name]);
        }
        file.run(&format!("check trace --fail-if running>1ns --save-cut {mode}worst"), &[]);
        let trace = runlane::Trace::open(&file.path).unwrap();
        runlane_trace::marks::save_copy(&trace, &[], &file.beside(&format!("{mode}copy"))).unwrap();
        for name in names.into_iter().chain(["worst", "copy"].map(|name| format!("{mode}{name}"))) {
            assert_eq!(mode_of(&name), (mode | 0o600) & usual, "{name}");
        }
    }
    set_mode("usual", 0o600);
    file.ok("export trace --to 10ms -o usual --force", &[]);
    assert_eq!(mode_of("usual"), 0o600);
}

#[cfg(target_os = "linux")]
#[test]
fn a_reports_command_reopens_a_trace_of_any_name() {
    use std::os::unix::ffi::OsStrExt;
    let file = File::copy_of(&crate::harness::project("assets/shop.pftrace"));
    for name in ["hot ❤️.txt".as_bytes(), b"caf\xe9", b"-x", b"info", b"it's\n$HOME\\"] {
        let name = std::ffi::OsStr::from_bytes(name);
        fs::copy(&file.path, file.folder.path().join(name)).unwrap();
        let report =
            file.command("explain --format markdown --top 1 --", &[]).arg(name).output().unwrap().stdout;
        let report = String::from_utf8(report).unwrap();
        let words = report.lines().find_map(|line| line.strip_prefix("    runlane ")).unwrap();
        let mut shell = std::process::Command::new("bash");
        shell.args(["-c", &format!("\"$0\" snapshot {words}"), crate::harness::RUNLANE]);
        assert!(shell.current_dir(file.folder.path()).output().unwrap().status.success(), "{words}");
        assert!(!words.starts_with("info"));
    }
}

#[test]
fn a_thread_that_is_named_like_a_credential_keeps_its_switches() {
    let script = tracks::two_threads().named(10, "passwd");
    let file = File::new(text::write(&script, text::Style::Plugin));
    crate::harness::check_cuts(&file, 50_000, 900_000, "passwd");
}

#[test]
fn annotations_are_masked_by_their_names_and_unused_tracks_are_left_out() {
    let packet = |parts: &[&[u8]]| nested(1, &[&parts.concat(), &number(10, 5_u32)]);
    let track =
        |uuid: u32, name: &str| packet(&[&nested(60, &[&number(1, uuid), &nested(2, &[name.as_bytes()])])]);
    let instant = |micros: u64, track: u32, rest: &[u8], interned: &[u8]| {
        packet(&[
            &number(8, EPOCH + micros * US),
            &nested(11, &[&number(9, 3_u32), &number(11, track), rest]),
            interned,
        ])
    };
    let entry = |table: u64, text: &str| nested(table, &[&number(1, 1_u32), &nested(2, &[text.as_bytes()])]);
    let given = nested(4, &[&nested(10, &[b"Authorization"]), &nested(6, &[SECRET.as_bytes()])]);
    let interned = nested(4, &[&number(1, 1_u32), &number(17, 1_u32)]);
    let (_, cut) = cut_of(
        [
            perfetto::write(&tracks::two_threads(), false),
            track(1, "USED"),
            track(2, "LATER"),
            instant(20, 1, &interned, &nested(12, &[&entry(3, "password"), &entry(29, SECRET)])),
            instant(300, 1, &[given, interned].concat(), &[]),
            instant(900, 2, &[], &[]),
        ]
        .concat(),
        "--from 200us --to 400us",
    );
    assert_eq!(["USED", "password", "LATER", SECRET].map(|text| has(&cut, text)), [true, true, false, false]);
}
