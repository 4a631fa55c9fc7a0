//! Files that released versions wrote. They must open, whole, for good; so never change the fixtures.

use crate::harness::{File, project};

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
        (replaced(&etl.bytes(), b"[runlane v1", b"[runlane v2"), "newer runlane"),
        (
            replaced(
                &fixture("marks.pftrace").bytes(),
                b"runlane_version\x18\x01",
                b"runlane_version\x18\x02",
            ),
            "newer runlane",
        ),
        (replaced(&fixture("marks.dat").bytes(), b"marks v1", b"marks v2"), "newer runlane"),
        (replaced(&fixture("marks-pipe.data").bytes(), b"marks v1", b"marks v2"), "newer runlane"),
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
