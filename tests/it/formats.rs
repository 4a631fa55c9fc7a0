//! What is particular to each format.

use runlane::{Tid, Trace};

use crate::harness::{File, check_cuts, outline, problem_kinds, project, story};
use crate::support::samples::{self, ping_pong};
use crate::support::script::Leaves::{Asleep, Dead};
use crate::support::script::{EPOCH, Script, Step};
use crate::support::{etl, perfetto, text, tracedat};

#[test]
fn every_variant_takes_marks_gives_them_back_and_cuts() {
    for (name, bytes) in samples::variants(&ping_pong(60)) {
        let file = File::new(&bytes);
        let before = outline(&file.timeline());
        let long = "長".repeat(255);
        let trace = Trace::open(&file.path).unwrap();
        let zero = trace.time_zero().unwrap();
        // Enough to overflow an ETL's buffer, and with a NUL, which ends a native ETL mark.
        let marks = [(4001, "a\0b %00"), (1_234_567, &long), (1_234_567, &long), (5_970_000, "")];
        marks.iter().for_each(|&(at, text)| drop(trace.comment_mark_at(zero + at, None, text).expect(name)));
        trace.comment_mark_range(zero + 1000, zero + 3_000_000, Some(0), "range").unwrap();
        assert_eq!(Trace::open(&file.path).unwrap().marks(), trace.marks(), "{name}");
        assert_eq!(file.mark_texts(), ["range", "a\0b %00", &long, &long, ""], "{name}");
        assert!(outline(&file.timeline()) == before && file.timeline().problems.list().is_empty(), "{name}");

        check_cuts(&file, 1_025_000, 4_060_001, name);
        assert_eq!(
            Trace::open(file.beside("cut")).unwrap().marks(),
            [0, 2, 3].map(|at| trace.marks()[at].clone()),
            "{name}"
        );
        assert_eq!(Trace::open(file.beside("cut")).unwrap().format_name(), trace.format_name(), "{name}");

        file.ok("mark clear trace", &[]);
        assert!(file.mark_texts().is_empty() && outline(&file.timeline()) == before, "{name}");
        let is_repacked = name.starts_with("etl") || name.starts_with("archive") && name != "archive.utf16";
        assert!(is_repacked || file.bytes() == bytes, "{name}");
    }
}

fn compact_file(batches: &[(u64, Vec<u8>)]) -> File {
    let options = etl::Options {
        clock: etl::Clock::Counter { hertz: 1_000_000 },
        first_tick: 5_000_000,
        ..Default::default()
    };
    File::new(
        options.file(&[batches
            .iter()
            .map(|(written, payload)| options.perfinfo(0x0525, 2, 5_000_000 + written, payload))
            .collect()]),
    )
}

/// Slot 0 is tid 40 at base priority 8, and slot 1 is tid 44 at 13.
fn batch(first_tick: u64, entries: &[u8]) -> Vec<u8> {
    let table = [&[40, 0, 0, 0, 44][..], &[0; 59], &[8, 13], &[0; 14]].concat();
    [&(5_000_000 + first_tick).to_le_bytes()[..], &table, entries].concat()
}

#[test]
fn compact_entries_worked_out_by_hand() {
    let first = [
        // Short idle, delta 10: 10 << 2.
        &[0x28, 0x00][..],
        // Lite, slot 0, priority + 3, reason 6, delta 20: 2 | 3 << 6 | 6 << 9 | 20 << 15.
        &[0xC2, 0x0C, 0x0A, 0x00],
        // Full, delta 200,000, slot 1, code 41 (Ready, with 40 reasons), priority 15, wait 5.
        &[0x03, 0x35, 0x0C, 0x00, 0x91, 0xBE, 0x02, 0x00],
    ];
    // Long idle, delta 100,000: 1 | 100,000 << 2. Then lite, slot 1, reason 15, delta 1.
    let second = [0x81, 0x1A, 0x06, 0x00, 0x06, 0x9E, 0x00, 0x00];
    let file = compact_file(&[(7_000_000, batch(0, &first.concat())), (8_000_000, batch(200_030, &second))]);

    let trace = Trace::open(&file.path).unwrap();
    let mut entries = Vec::new();
    let mut pairs = Vec::new();
    let mut stream = trace.stream();
    stream.use_compact_context_switch_events(|entry| {
        let state = if let runlane::ThreadState::Waiting(reason) = entry.outgoing_state {
            reason.to_string()
        } else {
            format!("{:?}", entry.outgoing_state)
        };
        entries.push((
            (entry.time.nanos() - EPOCH) / 1000,
            entry.outgoing.0,
            state,
            entry.outgoing_priority,
            entry.incoming_wait_ticks,
        ));
    });
    stream.use_context_switches(|switch| pairs.push(switch.incoming.map(|tid| tid.0)));
    assert_eq!(stream.process().unwrap().problems, []);
    let expected = [
        (10, 0, "Runnable", None, None),
        (30, 40, "UserRequest", Some(11), None),
        (200_030, 44, "Runnable", Some(15), Some(5)),
        (300_030, 0, "Runnable", None, None),
        (300_031, 44, "WrQueue", Some(13), None),
    ];
    assert_eq!(
        entries,
        expected.map(|(at, tid, state, priority, wait)| (at, tid, state.to_owned(), priority, wait))
    );
    assert_eq!(pairs, [Some(40), Some(44), Some(0), Some(44), None]);
}

#[test]
fn a_compact_batch_that_makes_no_sense_is_reported_and_not_drawn() {
    let idle = [0x28, 0x00];
    let lite = [0xC2, 0x0C, 0x0A, 0x00];
    let faults: [(u64, &[u8]); 3] = [(999, &[0x0A, 0x0C, 0x0A, 0x00]), (999, &lite[..3]), (60, &lite)];
    for (written, entries) in faults {
        let timeline = compact_file(&[
            (50, batch(0, &idle)),
            (written, batch(50, entries)),
            (1000, batch(100, &[&lite[..], &idle].concat())),
        ])
        .timeline();
        assert_eq!(
            (problem_kinds(&timeline), story(&timeline, 40)),
            (vec!["compact_mismatch"], vec!["unknown 10-120, waiting 120-130".to_owned()])
        );
    }
}

#[test]
fn the_count_of_wait_reasons_is_learnt_from_an_exit() {
    let script = Script::new(1)
        .run(0, 10, 0, 40, crate::support::script::Leaves::Preempted)
        .at(25, 0, Step::Exit { tid: 40, pid: 4 })
        .run(20, 30, 0, 40, Dead)
        .run(40, 50, 0, 44, Asleep);
    for wait_reasons in [37, 43] {
        let timeline = File::new(etl::write(
            &script,
            &etl::Options { compact: true, wait_reasons, ..Default::default() },
        ))
        .timeline();
        assert_eq!(story(&timeline, 40), ["running 0-10, ready 10-20, running 20-30"]);
    }
}

#[test]
fn a_cut_without_that_exit_has_the_same_count() {
    let preempted =
        |script: Script, at: u64| script.run(at, at + 10, 0, 40, crate::support::script::Leaves::Preempted);
    let script = (0..20).map(|turn| 20 * turn).fold(Script::new(1), preempted);
    let script = script
        .at(405, 0, Step::Exit { tid: 40, pid: 4 })
        .run(400, 410, 0, 40, Dead)
        .run(420, 430, 0, 44, Asleep);
    for wait_reasons in [37, 43] {
        let file = File::new(etl::write(
            &script,
            &etl::Options { compact: true, wait_reasons, ..Default::default() },
        ));
        file.ok("export trace --from 100us --to 300us -o cut.etl", &[]);
        assert_eq!(file.rows("threads cut.etl")[0]["preempted_ns"], 100_000);
    }
}

#[test]
fn an_etl_names_processes_and_reports_loss() {
    for pointer in [4, 8] {
        let options = etl::Options { pointer, events_lost: 3, ..Default::default() };
        let file = File::new(options.file(&[vec![
            options.process(EPOCH, 8, "app.exe"),
            options.thread(0x0502, EPOCH + 5, 40, 8, "工作".as_bytes()),
        ]]));
        let exit = file.rows("exits trace").remove(0);
        let problem = file.json("info trace")["problems"][0].clone();
        assert_eq!([&exit["name"], &exit["process"], &problem["kind"]], ["工作", "app.exe", "lost_events"]);
        assert_eq!([&exit["at_ns"], &problem["count"]], [5, 3]);
        assert!(file.ok("snapshot trace", &[]).contains("Record them with `wpr -start CPU`"));
    }
}

#[test]
fn the_kernel_trace_is_picked_from_a_diagsession_and_the_rest_is_kept() {
    let kernel = etl::write(&ping_pong(5), &Default::default());
    let other = etl::Options::default().file(&[vec![]]);
    let file = File::new(samples::zip(&[
        ("a/user.etl", &other),
        ("b/kernel.etl", &kernel),
        ("metadata.xml", b"<Package/>"),
    ]));
    file.ok("mark add trace --at 5us", &[]);
    assert_eq!(file.timeline().switches, 20);
    let mut archive = zip::ZipArchive::new(std::fs::File::open(&file.path).unwrap()).unwrap();
    assert_eq!(std::io::read_to_string(archive.by_name("metadata.xml").unwrap()).unwrap(), "<Package/>");
    assert_eq!(archive.by_name("a/user.etl").unwrap().size(), other.len() as u64);
}

#[test]
fn what_is_no_trace_is_refused_with_a_reason() {
    let inputs: [(Vec<u8>, &str); 8] = [
        (b"MIKE\x01\x00 and so on".to_vec(), ".vsp file, whose format is unpublished; record an ETL"),
        (Vec::new(), "it is empty"),
        (b"\n\nDear reader,\n\nthis: is no trace\n".to_vec(), "not a scheduler trace"),
        (samples::gzip(b"{\"traceEvents\": []}"), "this JSON trace has no events"),
        (samples::zip(&[("notes.txt", b"hello")]), "the archive holds no trace"),
        (b"# tracer: nop\n#\n".to_vec(), "no ftrace events"),
        (
            b"# tracer: nop\r a-1 [000] 1.000000: sched_process_exit: comm=a pid=1 prio=120\r".to_vec(),
            "CR alone",
        ),
        (b" a-1 [000] 1.000000: sched_process_exit: comm=a pid=1 prio=120\r".repeat(2), "CR alone"),
    ];
    for (bytes, reason) in inputs {
        let message = File::new(bytes).fails(1, "info trace", &[]);
        assert!(message.starts_with("runlane: trace: ") && message.contains(reason), "{message}");
    }
}

#[test]
fn trace_dat_time_options_and_clocks() {
    let cycles = [&3_u32.to_le_bytes()[..], &1_u32.to_le_bytes(), &[0; 8]].concat();
    let guest = [
        &[0; 12][..],
        &1_u32.to_le_bytes(),
        &1_u32.to_le_bytes(),
        &[0; 8],
        &77_u64.to_le_bytes(),
        &1_u64.to_le_bytes(),
    ]
    .concat();
    let cases = [
        ((7, b"-1000\0".to_vec()), "local", EPOCH - 1000, 30_000, vec![]),
        ((1, b"0x10\0".to_vec()), "local", EPOCH + 16_000, 30_000, vec![]),
        ((14, cycles), "x86-tsc", EPOCH * 3 / 2, 45_000, vec![]),
        ((12, guest), "local", EPOCH + 77, 30_000, vec![]),
        ((999, Vec::new()), "counter", EPOCH, 30_000, vec!["clock"]),
    ];
    for (option, clock, start, running, problems) in cases {
        let timeline = File::new(tracedat::write(
            &ping_pong(1),
            &tracedat::Options { options: vec![option], clock, ..Default::default() },
        ))
        .timeline();
        let ping = timeline.lane(timeline.lifetimes(Tid(11)).next().unwrap()).lifetime_totals();
        assert_eq!(
            (timeline.span.from.nanos(), ping.running, problem_kinds(&timeline)),
            (start, running, problems)
        );
    }
}

#[test]
fn every_column_layout_of_text() {
    let timeline = crate::harness::load(&project("tests/fixtures/layouts.txt"));
    let expected = "running 1-2, waiting 2-3, ready 3-4, running 4-5, waiting 5-6, ready 6-7, running 7-8, ready 8-9, running 9-10, \
                    waiting 10-11, ready 11-12, running 12-13, ready 13-14, running 14-15";
    assert_eq!(story(&timeline, 11), [expected]);
    assert_eq!(
        (timeline.threads.len(), timeline.exits.len(), timeline.processes[0].pid.0, problem_kinds(&timeline)),
        (1, 1, 10, vec![])
    );
}

#[test]
fn text_as_people_save_it_reads_the_same_with_its_marks() {
    let clean = File::new(text::write(&ping_pong(5), text::Style::Keyed));
    clean.ok("mark add trace --at 5us kept", &[]);
    let text = String::from_utf8(clean.bytes()).unwrap();
    let saved = [
        text.replace('\n', "\r\n").into_bytes(),
        format!("\u{FEFF}{}", text.trim_start_matches("# tracer: nop\n#\n")).into_bytes(),
        samples::utf16(text.replace('\n', "\r\n").as_bytes()),
        format!("\n\nroot@box:~# cat trace\n{text}root@box:~# exit\n").into_bytes(),
        text.lines().map(str::trim_start).collect::<Vec<_>>().join("\n").into_bytes(),
    ];
    for (number, bytes) in saved.iter().enumerate() {
        let file = File::new(bytes);
        assert_eq!(
            (file.json("threads trace"), file.mark_texts()),
            (clean.json("threads trace"), clean.mark_texts()),
            "{number}"
        );
        file.ok("mark add trace --at 9us new", &[]);
        assert_eq!(file.mark_texts(), ["kept", "new"], "{number}");
        file.ok("mark clear trace", &[]);
        assert!(
            file.mark_texts().is_empty() && (number != 3 || file.bytes().ends_with(b"# exit\n")),
            "{number}"
        );
    }
}

#[test]
fn lines_that_are_not_understood_are_counted_and_the_first_is_named() {
    let text = String::from_utf8(text::write(&ping_pong(2), text::Style::Keyed))
        .unwrap()
        .replace("next_pid=12", "next_pid=twelve");
    let problem = File::new(text).json("info trace")["problems"][0].clone();
    assert_eq!((problem["kind"].as_str(), problem["count"].as_u64()), (Some("unparsed_lines"), Some(2)));
    assert!(problem["message"].as_str().unwrap().starts_with("line 7 "), "{problem}");
}

#[test]
fn markers_become_recorded_marks() {
    let lines = [
        (1, "B|11|outer"),
        (2, "B|11|inner"),
        (3, "E|11"),
        (4, "C|11|queue|5"),
        (5, "plain note"),
        (6, "S|11|load|9"),
        (7, "E"),
        (8, "F|11|load|9"),
        (9, "I|11|tick"),
    ];
    let script = lines.into_iter().fold(ping_pong(1), |script, (at, text)| {
        script.at(at, 0, Step::Marker { by: 11, text: text.to_owned() })
    });
    for (format, bytes) in [script.on_linux(), vec![("compact", perfetto::write(&script, true))]].concat() {
        let file = File::new(bytes);
        let list = |trace: &str| {
            file.rows(&format!("mark list {trace}"))
                .iter()
                .map(|mark| format!("{} {} {} {}", mark["id"], mark["at_ns"], mark["end_ns"], mark["text"]))
                .collect::<Vec<_>>()
        };
        let expected = [
            "null 1000 7000 \"outer\"",
            "null 2000 3000 \"inner\"",
            "null 5000 null \"plain note\"",
            "null 6000 8000 \"load\"",
            "null 9000 null \"tick\"",
        ];
        assert_eq!(list("trace"), expected, "{format}");
        file.ok("export trace --from 4us --to 6500ns -o cut", &[]);
        assert_eq!(list("cut"), [expected[0], expected[2], expected[3]], "{format}");
    }
}

#[test]
fn standard_input_is_read_but_takes_no_marks() {
    let file = File::new(samples::gzip(&text::write(&ping_pong(2), text::Style::Plugin)));
    let piped = |words: &str| {
        file.command(words, &[]).stdin(std::fs::File::open(&file.path).unwrap()).output().unwrap()
    };
    assert_eq!(String::from_utf8(piped("threads -").stdout).unwrap(), file.ok("threads trace", &[]));
    assert!(
        String::from_utf8(piped("mark add - --at 1us").stderr)
            .unwrap()
            .contains("cannot be saved into a pipe")
    );
}
