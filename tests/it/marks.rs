//! `runlane mark`.

use serde_json::json;

use crate::harness::File;
use crate::support::samples;

fn added(file: &File) -> Vec<String> {
    let own = file.rows("mark list trace").into_iter().filter(|mark| !mark["id"].is_null());
    own.map(|mark| {
        format!("{} {} {} {}", mark["id"], mark["at_ns"], mark["end_ns"], mark["text"].as_str().unwrap())
    })
    .collect()
}

#[test]
fn add_edit_remove_and_clear() {
    let file = File::demo();
    let original = file.bytes();
    file.ok("mark add trace --at 1.5s first", &[]);
    file.ok("mark add trace --at 250ms --to 300ms", &[]);
    file.ok("mark add trace --at 2s --id 1 again", &[]);
    assert_eq!(
        added(&file),
        ["2 250000000 300000000 ", "1 1500000000 null first", "1 2000000000 null again"]
    );
    assert_eq!(file.json("threads trace --mark 2"), file.json("threads trace --from 250ms --to 300ms"));

    let ambiguous = file.fails(1, "mark edit trace --id 1 changed", &[]);
    assert!(
        ambiguous.contains("--at")
            && ambiguous.contains("at 1.500000000s: first")
            && ambiguous.contains("at 2.000000000s: again"),
        "{ambiguous}"
    );
    file.ok("mark edit trace --id 1 --at 2s changed", &[]);
    file.ok("mark remove trace --id 2", &[]);
    assert!(file.fails(1, "mark add trace --at 1s", &[&"x".repeat(256)]).contains("256 characters"));
    assert!(file.fails(1, "mark add trace --at -1ms", &[]).contains("outside the recording"));
    assert_eq!(added(&file), ["1 1500000000 null first", "1 2000000000 null changed"]);
    file.ok("mark clear trace", &[]);
    assert_eq!(file.bytes(), original);
}

#[test]
fn import_reads_what_list_prints() {
    let file = File::demo();
    file.ok("mark add trace --at 1s --to 2s --id 9 kept", &[]);
    let listed = file.ok("mark list trace --format json", &[]);
    for saved in [
        listed.clone().into_bytes(),
        samples::utf16(listed.replace('\n', "\r\n").as_bytes()),
        format!("\u{FEFF}{listed}").into_bytes(),
    ] {
        std::fs::write(file.beside("marks.json"), saved).unwrap();
        file.ok("mark clear trace", &[]);
        for _ in 0..2 {
            file.ok("mark import trace marks.json", &[]);
            assert_eq!(file.ok("mark list trace --format json", &[]), listed);
        }
    }
}

#[test]
fn import_takes_every_form_of_time_and_is_all_or_nothing() {
    let file = File::demo();
    let info = file.json("info trace");
    let own = info["zero_clock_ns"].as_u64().unwrap() + 7;
    let own = format!("@{}.{:09}", own / 1_000_000_000, own % 1_000_000_000);
    let mut entries = vec![
        json!({"at": "1.5s", "to": "1600ms", "text": "a"}),
        json!({"at": own, "id": 5}),
        json!({"at": info["zero_wall_clock"], "text": "c"}),
    ];
    entries.push(json!({"at": 1.5}));
    std::fs::write(file.beside("marks.json"), json!(entries).to_string()).unwrap();
    assert!(file.fails(1, "mark import trace marks.json", &[]).contains("marks.json: mark 4: at is 1.5;"));
    assert!(added(&file).is_empty());
    std::fs::write(file.beside("marks.json"), json!(entries[..3]).to_string()).unwrap();
    file.ok("mark import trace marks.json", &[]);
    assert_eq!(added(&file), ["6 0 null c", "5 7 null ", "1 1500000000 1600000000 a"]);
}

#[test]
fn a_mark_can_belong_to_a_thread() {
    for (format, bytes) in samples::variants(&samples::ping_pong(3)) {
        let file = File::new(bytes);
        file.ok("mark add trace --at 20us --tid 11 mine", &[]);
        file.ok("mark add trace --at 30us --to 150us anyone's", &[]);
        std::fs::write(file.beside("marks.json"), r#"[{"at": "50us", "tid": 12, "text": "imported"}]"#)
            .unwrap();
        file.ok("mark import trace marks.json", &[]);
        file.ok("mark edit trace --id 1 changed", &[]);
        file.ok("export trace --from 15us -o cut", &[]);
        for trace in ["trace", "cut"] {
            let tids: Vec<_> =
                file.rows(&format!("mark list {trace}")).iter().map(|mark| mark["tid"].as_u64()).collect();
            assert_eq!(tids, [Some(11), None, Some(12)], "{format}");
        }
        assert!(file.fails(1, "mark add trace --at 20us --tid 13", &[]).contains("no thread has the tid 13"));
    }
}

#[test]
fn list_takes_a_range_a_text_and_a_thread() {
    let file = File::new(crate::support::perfetto::write(&samples::ping_pong(3), false));
    for words in ["--at 10us --to 100us Slow-start", "--at 100us --tid 11 slow-reply", "--at 200us fine"] {
        file.ok(&format!("mark add trace {words}"), &[]);
    }
    let ids = |words: &str| {
        json!(
            file.rows(&format!("mark list trace {words}")).iter().map(|mark| &mark["id"]).collect::<Vec<_>>()
        )
    };
    assert_eq!(ids("--from 100us --to 199us"), json!([1, 2]));
    assert_eq!(ids("--from 100001ns"), json!([3]));
    assert_eq!(ids("--filter SLOW --to 50us"), json!([1]));
    assert_eq!([ids("--tid 11"), ids("--mark 1"), ids("--top 1")], [json!([2]), json!([1, 2]), json!([1])]);
}

#[test]
fn import_names_the_keys_that_it_does_not_know() {
    let file = File::demo();
    let import = |entry: serde_json::Value| {
        std::fs::write(file.beside("marks.json"), json!([entry]).to_string()).unwrap();
        let output = file.run("mark import trace marks.json", &[]);
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let (is_taken, message) = import(json!({"at": "1.1s", "Text": "GC"}));
    assert!(!is_taken && message.contains(r#"the key "Text" is unknown; write "text""#), "{message}");
    let (is_taken, message) = import(json!({"time": "1.1s"}));
    assert!(!is_taken && message.contains(r#""time""#), "{message}");
    let (is_taken, message) = import(json!({"at": "1.1s", "text": "GC", "host": "a"}));
    assert!(is_taken && message.contains(r#"the key "host" was ignored"#), "{message}");
    assert_eq!(file.mark_texts(), ["GC"]);
}

#[test]
fn ids_fill_the_holes_once_the_highest_is_taken() {
    let file = File::demo();
    let taken = [json!({"at": "1s", "id": 2_147_483_647}), json!({"at": "1s", "id": 3})];
    let entries: Vec<_> =
        taken.into_iter().chain((0..20_000).map(|at| json!({"at_ns": at, "end_ns": 30_000}))).collect();
    std::fs::write(file.beside("marks.json"), json!(entries).to_string()).unwrap();
    let ids: Vec<u64> = file.rows("mark import trace marks.json")[2..]
        .iter()
        .map(|mark| mark["id"].as_u64().unwrap())
        .collect();
    assert!(ids.into_iter().eq((1..=20_001).filter(|&id| id != 3)));
    assert_eq!(file.mark_texts().len(), 20_002);
}
