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
