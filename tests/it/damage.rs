//! Files that are cut short, corrupted, or past the limits.

use std::fs;

use runlane::Trace;

use crate::harness::{File, problem_kinds, project};
use crate::support::exercise::exercise;
use crate::support::samples::{self, ping_pong};
use crate::support::{etl, perf, perfetto};

#[test]
fn a_file_cut_short_opens_with_what_it_has_and_says_so() {
    for (name, bytes) in samples::variants(&ping_pong(3000)) {
        // A zip's directory and zstd's last block go with the end, and a text cut at a line's end is a whole text.
        let may_fail = ["archive.vspx", "archive.zstd", "perfetto.deflated", "perfetto.zstd"].contains(&name);
        let mut most = 0;
        for percent in [55, 70, 85, 99] {
            let file = File::new(&bytes[..bytes.len() * percent / 100 + 1]);
            let Ok(trace) = Trace::open(&file.path).inspect_err(|error| assert!(may_fail, "{name}: {error}"))
            else {
                continue;
            };
            let timeline = runlane_model::load::load(&trace, &Default::default()).unwrap();
            let is_text = trace.format_name() == "text";
            assert!(
                is_text || problem_kinds(&timeline).contains(&"truncated"),
                "{name} at {percent}%: {:?}",
                timeline.problems
            );
            assert!(timeline.switches >= most, "{name} at {percent}%");
            most = timeline.switches;
        }
        assert!(may_fail || most > 6000, "{name}: {most}");
    }
}

#[test]
fn a_recording_killed_before_its_header_was_finished() {
    let mut bytes = perf::write(&ping_pong(50), &Default::default());
    let field = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    bytes.truncate(field(40) + field(48));
    etl::put(&mut bytes, 48, &[0; 8]);
    let timeline = File::new(bytes).timeline();
    assert_eq!(
        (timeline.switches, timeline.has_wake_ups, timeline.threads[0].name.as_deref()),
        (200, true, Some("ping"))
    );
    assert!(timeline.problems.list()[0].message.contains("killed"));

    let mut bytes = etl::write(&ping_pong(50), &Default::default());
    etl::put(&mut bytes, 0x8C, &[0; 4]);
    assert_eq!(File::new(bytes).timeline().switches, 200);
}

#[test]
fn one_bad_stretch_costs_only_itself() {
    // Each of these is one compressed stream, which cannot go on after damage.
    let is_stream = |name: &str| {
        name.starts_with("archive")
            || name.contains("packed")
            || ["perfetto.deflated", "perfetto.zstd"].contains(&name)
    };
    for (name, mut bytes) in
        samples::variants(&ping_pong(3000)).into_iter().filter(|(name, _)| !is_stream(name))
    {
        let middle = bytes.len() * 2 / 5;
        bytes[middle..middle + 1100].fill(0x99);
        let timeline = File::new(bytes).timeline();
        assert!(timeline.switches > 11_000 && timeline.switches <= 12_000, "{name}: {}", timeline.switches);
        assert!(timeline.switches == 12_000 || !timeline.problems.list().is_empty(), "{name}");
    }
}

#[test]
fn seeded_mutations_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let folder = tempfile::tempdir().unwrap();
    for (_, seed) in samples::seeds() {
        for _ in 0..25 {
            let mut bytes = seed.clone();
            for _ in 0..random.u32(1..6) {
                // Padding is most of some files, and changing it shows nothing.
                let at = (0..20)
                    .map(|_| random.usize(..bytes.len()))
                    .find(|&at| !matches!(bytes[at], 0 | 0xFF))
                    .unwrap_or(0);
                match random.u32(..8) {
                    0 => bytes.truncate(at + 1),
                    1 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xFF),
                    2 => bytes.insert(at, random.u8(..)),
                    _ => bytes[at] = random.u8(..),
                }
            }
            exercise(&bytes, folder.path());
        }
    }
}

#[test]
fn what_the_fuzzers_found() {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(project("tests/fixtures/fuzz")).unwrap() {
        exercise(&zstd::decode_all(fs::File::open(entry.unwrap().path()).unwrap()).unwrap(), folder.path());
    }
}

#[test]
fn a_file_truncated_under_us_is_an_ordinary_short_file() {
    for (format, bytes) in ping_pong(3000).everywhere() {
        let file = File::new(&bytes);
        let trace = Trace::open(&file.path).unwrap();
        fs::File::options().write(true).open(&file.path).unwrap().set_len(bytes.len() as u64 / 2).unwrap();
        let timeline = runlane_model::load::load(&trace, &Default::default()).unwrap();
        assert!(
            problem_kinds(&timeline).contains(&"truncated") && (1..12_000).contains(&timeline.switches),
            "{format}"
        );
    }
}

/// The program may use 500 MB of address space and 60 s of CPU.
#[cfg(target_os = "linux")]
fn refusal_of(file: &File, words: &str) -> String {
    let script = format!("ulimit -v 500000; ulimit -t 60; exec \"$0\" {words}");
    let output = std::process::Command::new("sh")
        .args(["-c", &script, crate::harness::RUNLANE])
        .current_dir(file.folder.path())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[cfg(target_os = "linux")]
fn refusal_under_a_cap(bytes: &[u8]) -> String {
    refusal_of(&File::new(bytes), "info trace")
}

#[cfg(target_os = "linux")]
#[test]
fn too_many_marks_to_import_are_refused() {
    let file = File::new(etl::write(&ping_pong(1), &Default::default()));
    let marks = vec![r#"{"at":"5us","text":"a garbage collection"}"#; 1_000_000].join(",");
    fs::write(file.beside("marks.json"), format!("[{marks}]")).unwrap();
    assert!(refusal_of(&file, "mark import trace marks.json").contains("100000"));
}

#[cfg(target_os = "linux")]
#[test]
fn input_past_a_limit_is_refused() {
    let small = etl::write(&ping_pong(1), &Default::default());
    let line = b"a-1 [000] 1.000000: print: x\n";
    let with_header_field = |at: usize| {
        let mut bytes = small.clone();
        etl::put(&mut bytes, 0x68 + at, &[0xFF; 4]);
        bytes
    };
    let megabytes =
        |count: usize, byte: u8| zstd::bulk::compress(&vec![byte; 1 << 20], 1).unwrap().repeat(count);
    let start = zstd::bulk::compress(line, 1).unwrap();
    let inputs = [
        (with_header_field(12), "4294967295 CPUs"),
        (with_header_field(0), "a buffer takes 4294967295 bytes"),
        (perfetto::packet(&perfetto::nested(1, &[&perfetto::number(1, 9000_u32)])), "CPU 9000"),
        (b"a-1 [9000] 1.000000: sched_waking: comm=b pid=2 prio=120 target_cpu=000\n".to_vec(), "CPU 9000"),
        (perfetto::packet(&perfetto::nested(133, &[&megabytes(100, 0)])), "a compressed packet takes"),
        ((0..4).fold(small.clone(), |bytes, _| samples::gzip(&bytes)), "nests more than 3 archives"),
        ([start.clone(), megabytes(70, b'x')].concat(), "a line after byte 0"),
        ([start, megabytes(100_000, b'\n')].concat(), "unpacks to more than"),
    ];
    for (bytes, reason) in inputs {
        let message = refusal_under_a_cap(&bytes);
        assert!(message.contains(reason) && message.contains("past runlane's limit"), "{message}");
    }
    assert!(refusal_under_a_cap(&megabytes(100_000, 0)).contains("not a scheduler trace"));
}

#[cfg(target_os = "linux")]
#[test]
fn too_many_threads_are_refused() {
    let mut bundle = perfetto::Bundle::default();
    let mut bytes = perfetto::release("6.1");
    for tid in 1..=1_000_001 {
        bundle.compact_waking(tid.into(), tid, 9, b"t");
        bytes.extend(if bundle.count == 4000 { bundle.close(0) } else { Vec::new() });
    }
    bytes.extend(bundle.close(0));
    assert!(refusal_under_a_cap(&bytes).contains("more than 1000000 threads"));
}
