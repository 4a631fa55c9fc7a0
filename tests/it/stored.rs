//! Files that released versions wrote. They must open, whole, for good; so never change the fixtures.

use serde_json::Value;

use crate::harness::{File, expect, project};
use crate::support::samples::eventful;
use crate::support::text::Style;

fn fixture(name: &str) -> File {
    File::copy_of(&project("tests/fixtures/v1").join(name))
}

fn check_marks(file: &File, name: &str) {
    let marks: Vec<_> = file
        .rows("mark list trace")
        .iter()
        .map(|mark| format!("{} {} {} {}", mark["id"], mark["at_ns"], mark["end_ns"], mark["text"]))
        .collect();
    assert_eq!(marks, [r#"7 215000 null "café: 50% \"late\"""#, r#"8 330000 745000 """#], "{name}");
}

#[test]
fn version_1_marks() {
    for name in ["marks.etl", "marks.pftrace", "marks.data", "marks-pipe.data", "marks.dat", "marks.txt"] {
        check_marks(&fixture(name), name);
    }
}

#[test]
fn version_1_cuts() {
    for name in ["cut.etl", "cut.pftrace", "cut.data", "cut.dat", "cut.txt"] {
        let file = fixture(name);
        check_marks(&file, name);
        let info = file.json("info trace");
        assert_eq!(
            [&info["start_ns"], &info["end_ns"], &info["switches"]],
            [120_000, 1_035_000, 36],
            "{name}"
        );
        // Ping has 20 µs of its second run, eight whole ones of 30 µs, and 25 µs of the next.
        let totals: Vec<_> = file
            .rows("threads trace")
            .iter()
            .map(|row| {
                ["running_ns", "ready_ns", "waiting_ns", "unknown_ns"]
                    .map(|key| row[key].as_u64().unwrap() / 1000)
            })
            .collect();
        assert_eq!(totals, [[285, 90, 540, 0], [225, 140, 550, 0]], "{name}");
    }
}

/// Fields may have been added, and a 0 that the trace could not give may have become `null`.
fn still_holds(pinned: &Value, now: &Value) -> bool {
    match (pinned, now) {
        (Value::Object(pinned), Value::Object(now)) => {
            pinned.iter().all(|(key, value)| now.get(key).is_some_and(|now| still_holds(value, now)))
        }
        (Value::Array(pinned), Value::Array(now)) => {
            pinned.len() == now.len() && pinned.iter().zip(now).all(|(pinned, now)| still_holds(pinned, now))
        }
        _ => pinned == now || *pinned == 0 && now.is_null(),
    }
}

#[test]
fn version_1_cuts_with_losses_swaps_recorded_marks_and_a_wall_clock() {
    check_pinned_answers("tests/fixtures/v1/eventful");
}

#[test]
fn a_version_3_recording_and_its_cut() {
    check_pinned_answers("tests/fixtures/v3-recorded");
}

fn check_pinned_answers(folder: &str) {
    let answers = std::fs::read_to_string(project(folder).join("answers.jsonl")).unwrap();
    for line in answers.lines() {
        let pinned: Value = serde_json::from_str(line).unwrap();
        let name = pinned["file"].as_str().unwrap();
        let command = pinned["command"].as_str().unwrap();
        let file = File::copy_of(&project(folder).join(name));
        for stage in ["as stored", "after a save"] {
            let now = file.json(&format!("{command} trace"));
            assert!(still_holds(&pinned["answer"], &now), "{command} {name}, {stage}: {now}");
            let start = &file.json("info trace")["start_ns"];
            file.ok(&format!("mark add trace --at {start}ns --id 99"), &[]);
            file.ok("mark remove trace --id 99", &[]);
        }
    }
}

#[test]
fn the_eventful_story_gives_the_totals_of_its_stored_cut() {
    let source = File::new(crate::support::text::write(&eventful(), Style::Keyed));
    let stored = fixture("eventful/cut.txt");
    let running = |rows: Vec<Value>| rows.iter().map(|row| row["running_ns"].clone()).collect::<Vec<_>>();
    assert_eq!(running(stored.rows("threads trace")), [635_000, 285_000, 225_000, 210_000]);
    assert_eq!(
        running(source.rows("threads trace --from 120us --to 1035us")),
        running(stored.rows("threads trace"))
    );
}

/// The end of the feature that lies last in a perf.data, by its header alone.
fn end_of_features(bytes: &[u8]) -> usize {
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let count: u32 = bytes[72..104].iter().map(|byte| byte.count_ones()).sum();
    let entries = (0..count as usize).map(|entry| word(40) + word(48) + 16 * entry);
    entries.map(|at| word(at) + word(at + 8)).max().unwrap()
}

#[test]
fn a_version_1_perf_trailer_moves_into_the_last_feature_on_the_next_save() {
    for name in ["marks.data", "cut.data"] {
        let file = fixture(name);
        assert!(end_of_features(&file.bytes()) < file.bytes().len());
        for words in ["mark add trace --at 500us --id 9", "mark remove trace --id 9"] {
            file.ok(words, &[]);
            assert_eq!(end_of_features(&file.bytes()), file.bytes().len(), "{name}");
        }
        check_marks(&file, name);
        assert_eq!(file.json("info trace")["problems"], serde_json::json!([]));
        file.ok("export trace -o cut", &[]);
        let cut = std::fs::read(file.beside("cut")).unwrap();
        assert_eq!(end_of_features(&cut), cut.len());
    }
}

#[test]
fn a_last_feature_that_is_read_to_its_end_is_not_stretched() {
    let mut original = crate::support::perf::write(&eventful(), &Default::default());
    let word = |at: usize| u64::from_le_bytes(original[at..at + 8].try_into().unwrap());
    // A second feature, as simpleperf's META_INFO: its entry moves the first one on by 16 bytes.
    let table = (word(40) + word(48)) as usize;
    let notes = b"key\0value\0";
    let entries = [word(table) + 16, word(table + 8), original.len() as u64 + 16, notes.len() as u64];
    original.splice(table..table + 16, entries.iter().flat_map(|word| word.to_le_bytes()));
    original.extend(notes);
    original[72 + 129 / 8] |= 1 << (129 % 8);

    let file = File::new(&original);
    for text in ["one", "two"] {
        file.ok("mark add trace --at 5us", &[text]);
        let bytes = file.bytes();
        assert_eq!((end_of_features(&bytes), bytes[table + 24]), (bytes.len(), notes.len() as u8));
    }
    assert_eq!(file.mark_texts(), ["one", "two"]);
    assert_eq!(file.json("threads trace"), File::new(&original).json("threads trace"));
    file.ok("mark clear trace", &[]);
    assert!(file.bytes() == original);
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    bytes[at..at + new.len()].copy_from_slice(new);
    bytes
}

#[test]
fn marks_from_a_newer_version_or_damaged_ones_are_left_intact() {
    let etl =
        File::new(crate::support::etl::write(&crate::support::samples::ping_pong(2), &Default::default()));
    etl.ok("mark add trace --at 1us", &[]);
    let changed = [
        (replaced(&etl.bytes(), b"[runlane v2", b"[runlane v9"), "newer runlane"),
        (
            replaced(
                &fixture("marks.pftrace").bytes(),
                b"runlane_version\x18\x01",
                b"runlane_version\x18\x09",
            ),
            "newer runlane",
        ),
        (replaced(&fixture("marks.dat").bytes(), b"marks v1", b"marks v9"), "newer runlane"),
        (replaced(&fixture("marks-pipe.data").bytes(), b"marks v1", b"marks v9"), "newer runlane"),
        (replaced(&fixture("marks.txt").bytes(), b"id=7", b"id=6"), "is damaged"),
    ];
    for (bytes, reason) in changed {
        let file = File::new(&bytes);
        assert!(file.json("info trace")["problems"][0]["message"].as_str().unwrap().contains(reason));
        for words in ["mark add trace --at 2us", "mark clear trace"] {
            assert!(file.fails(1, words, &[]).contains(reason));
        }
        assert_eq!(file.bytes(), bytes);
    }
}

#[test]
fn a_newer_cut_opens_as_a_plain_trace_and_keeps_its_block() {
    let bytes = replaced(&fixture("cut.txt").bytes(), b"cut v1", b"cut v2");
    let file = File::new(&bytes);
    assert_eq!(file.json("info trace")["problems"][0]["kind"], "unreadable_block");
    file.ok("mark clear trace", &[]);
    assert!(bytes.starts_with(&file.bytes()) && file.bytes().ends_with(b"#-->\n"));
}

#[test]
fn version_2_marks_and_plans_with_sections() {
    for name in ["cut.etl", "cut.pftrace", "cut.data", "cut.dat", "cut.txt", "converted.pftrace"] {
        let file = File::copy_of(&project("tests/fixtures/v2").join(name));
        let marks = file.rows("mark list trace");
        let marks: Vec<_> =
            marks.iter().map(|mark| format!("{} {} {}", mark["at_ns"], mark["tid"], mark["text"])).collect();
        assert_eq!(marks, [r#"410000 5 "on audio""#, r#"420000 null "on no thread""#], "{name}");
        let delay = file.rows("delays trace").remove(0);
        let why = file.json("why trace --tid 5");
        assert_eq!(
            [&delay["duration_ns"], &delay["ran_instead"][1]["running_ns"]],
            [800_000, 100_000],
            "{name}"
        );
        assert_eq!([&why["chain"][2]["tid"], &why["wait_ns"]], [1, 90_000], "{name}");
        assert_eq!(file.json("info trace")["problems"], serde_json::json!([]), "{name}");
    }

    let file = File::copy_of(&project("tests/fixtures/v2/one-cpu.pftrace"));
    assert_eq!(file.json("info trace")["coverage"]["uncovered_cpus"], serde_json::json!([0]));
    let file = File::copy_of(&project("tests/fixtures/v2/suspend.txt"));
    assert_eq!(file.rows("delays trace")[0]["duration_ns"], 25_000);
    let file = File::copy_of(&project("tests/fixtures/v2/switch-records.pftrace"));
    let by_cpu: u64 =
        file.rows("threads trace --by cpu").iter().map(|cpu| cpu["switches"].as_u64().unwrap()).sum();
    assert!(by_cpu > 0 && file.json("info trace")["switches"] == by_cpu);
}

#[test]
fn version_2_plans_with_origins_and_a_scale_of_priorities() {
    let file = File::copy_of(&project("tests/fixtures/v2/origins.txt"));
    let shown = expect(&mut file.viewer((120, 30)), "b b", &["▾ make 10", "cc 11", "/usr/bin/cc"]);
    assert!(!shown.contains("problem"), "{shown}");
    let file = File::copy_of(&project("tests/fixtures/v2/windows-priorities.pftrace"));
    expect(
        &mut file.viewer((120, 30)),
        ": 215us Enter",
        &["thread 11 runs on CPU 0 for 30.0 µs, at priority 8"],
    );
}

#[test]
fn version_4_files() {
    let open = |name: &str| File::copy_of(&project("tests/fixtures/v4").join(name));
    let etl = open("marks.etl");
    assert_eq!(etl.mark_texts(), ["undone"]);
    etl.ok("mark clear trace", &[]);
    assert!(etl.bytes() == crate::harness::case("circular.etl").bytes());
    assert_eq!(open("slow.txt").rows("path trace --tid 10")[0]["cause"], "slow_cpu");
    assert_eq!(open("interrupted.pftrace").mark_texts().len(), 3);
}
