//! Traces inside compressors, archives, folders and JSON.

use std::io::{Read, Write};

use crate::harness::{File, case, check_cuts, outline, problem_kinds, project, story};
use crate::support::samples::{self, ping_pong};
use crate::support::text;

fn tar(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in entries {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, name, *bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut writer = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(1)).unwrap();
    writer.write_all(bytes).unwrap();
    writer.finish().unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    bzip2::read::BzEncoder::new(bytes, bzip2::Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

#[test]
fn any_trace_opens_and_takes_marks_in_tar_xz_and_bzip2() {
    for (format, bytes) in ping_pong(20).everywhere() {
        let expected = outline(&File::new(&bytes).timeline());
        let (first, second) = bytes.split_at(500);
        let archive = tar(&[("notes", b"hello"), ("deep/a", &bytes), ("after", b"kept")]);
        let joined = |pack: fn(&[u8]) -> Vec<u8>| [pack(first), pack(second)].concat();
        for packed in [samples::gzip(&archive), xz(&archive), joined(xz), joined(bzip2), archive.clone()] {
            let file = File::new(&packed);
            file.ok("mark add trace --at 5us note", &[]);
            let timeline = file.timeline();
            assert!(outline(&timeline) == expected && problem_kinds(&timeline).is_empty(), "{format}");
            assert_eq!((file.mark_texts(), &file.bytes()[..2]), (vec!["note".to_owned()], &packed[..2]));
        }
    }
}

#[test]
fn marking_a_tar_keeps_its_other_files() {
    let trace = text::write(&ping_pong(2), text::Style::Keyed);
    let original = tar(&[("before", b"one"), ("trace", &trace), ("after", b"two")]);
    let file = File::new(&original);
    file.ok("mark add trace --at 5us", &[&"long".repeat(60)]);
    let bytes = file.bytes();
    let mut archive = tar::Archive::new(&bytes[..]);
    let contents: Vec<String> =
        archive.entries().unwrap().map(|entry| std::io::read_to_string(entry.unwrap()).unwrap()).collect();
    assert!(contents[0] == "one" && contents[1].contains("longlong") && contents[2] == "two");
    file.ok("mark clear trace", &[]);
    assert!(file.bytes() == original);
}

#[test]
fn two_recordings_in_one_archive_are_never_merged() {
    let [small, large] = [2, 5].map(|rounds| text::write(&ping_pong(rounds), text::Style::Keyed));
    let entries: [(&str, &[u8]); 2] = [("small.txt", &small), ("large.txt", &large)];
    for archive in [tar(&entries), samples::zip(&entries)] {
        let info = File::new(archive).json("info trace");
        assert_eq!(info["switches"], 20);
        assert!(
            info["notes"].to_string().contains("holds 2 traces, and only the largest is shown: large.txt")
        );
    }
}

#[test]
fn a_tar_that_is_cut_short_says_so_and_takes_no_marks() {
    let archive = tar(&[("trace", &text::write(&ping_pong(50), text::Style::Keyed))]);
    let file = File::new(&archive[..archive.len() / 2]);
    assert!(problem_kinds(&file.timeline()).contains(&"truncated"));
    assert!(file.fails(1, "mark add trace --at 5us", &[]).contains("archive is damaged"));
}

/// The counts are those of the same traces, unpacked by 7-Zip and zstd.
#[test]
fn deflate64_and_a_long_zstd_window() {
    for (name, switches) in [("deflate64.zip", 5), ("long-window.zst", 2064)] {
        let file = case(name);
        file.ok("mark add trace --at 5us note", &[]);
        let timeline = file.timeline();
        assert_eq!((timeline.switches, problem_kinds(&timeline)), (switches, vec![]), "{name}");
        assert_eq!(file.mark_texts(), ["note"]);
    }
}

#[test]
fn a_perf_folder_opens_by_either_name_and_in_an_archive() {
    let names = ["data", "data.0", "data.1"];
    let parts =
        names.map(|name| std::fs::read(project("tests/fixtures/cases/threads.data").join(name)).unwrap());
    let file = File::new(tar(&[("p/data.1", &parts[2]), ("p/data", &parts[0]), ("p/data.0", &parts[1])]));
    std::fs::create_dir(file.beside("p")).unwrap();
    for (name, bytes) in names.iter().zip(&parts) {
        std::fs::write(file.beside("p").join(name), bytes).unwrap();
    }
    file.ok("export p -o one-file", &[]);
    for name in ["p", "p/data", "trace", "one-file"] {
        file.ok(&format!("mark add {name} --at 1ms"), &[]);
        let info = file.json(&format!("info {name}"));
        assert!(
            info["switches"] == 447 && info["problems"][0].is_null() && info["marks"] != 0,
            "{name}: {info}"
        );
    }
    assert!(file.fails(1, "export p -o p/data.0 --force", &[]).contains("the trace itself"));
    assert!(File::new(&parts[0]).fails(1, "info trace", &[]).contains("open its folder"));
}

#[test]
fn chromes_json_is_read_and_stays_valid_when_marked() {
    let original = String::from_utf8(case("system-trace-events.json").bytes()).unwrap();
    let respelled = original.replace('<', "\\u003C").replace("\"}", "\",\n \"metadata\": {}}");
    for json in [original, respelled] {
        let file = File::new(&json);
        assert_eq!(file.timeline().switches, 3);
        assert_eq!(file.rows("threads trace")[0]["running_ns"], 40_000);
        file.ok("mark add trace --at 5us", &["a \"quoted\" \\n"]);
        assert!(
            serde_json::from_slice::<serde_json::Value>(&file.bytes()).unwrap()["traceEvents"].is_array()
        );
        assert_eq!(file.mark_texts(), ["a \"quoted\" \\n"]);
        check_cuts(&file, 10_000, 70_000, "json");
        file.ok("mark clear trace", &[]);
        assert_eq!(String::from_utf8(file.bytes()).unwrap(), json);
    }
}

#[test]
fn a_json_trace_that_is_cut_short_keeps_its_whole_lines() {
    let text = String::from_utf8(text::write(&ping_pong(3), text::Style::Keyed)).unwrap();
    let json = serde_json::json!({"systemTraceEvents": text}).to_string();
    let timeline = File::new(&json[..json.len() / 2]).timeline();
    assert_eq!(problem_kinds(&timeline), ["truncated"]);
    assert!(story(&timeline, 11)[0].starts_with("ready 0-10, running 10-40"));
}

#[test]
fn a_json_trace_without_ftrace_text_is_read_for_its_own_events() {
    let event = r#"{"name": "a", "ph": "X", "ts": 1, "dur": 2}"#;
    for json in [format!("[{event}]"), format!(r#"{{"traceEvents": [{event}], "systemTraceEvents": ""}}"#)] {
        assert_eq!(File::new(json).rows("slices trace")[0]["duration_ns"], 2000);
    }
}

#[test]
fn a_signature_in_a_name_or_a_comment_does_not_make_a_trace_an_archive() {
    let comment = format!("#{:256}ustar\x0000\n", "");
    let file = File::new([comment.as_bytes(), &text::write(&ping_pong(9), text::Style::Keyed)].concat());
    assert_eq!(file.timeline().switches, 36);

    let file = File::new(crate::support::perfetto::write(&ping_pong(1), true));
    let before = file.bytes();
    assert!(file.fails(1, "mark add trace --at 1us", &["TRACE:\nx"]).contains("another kind of file"));
    assert!(file.bytes() == before);
}
