//! Stored recordings of Python, Java and Go. `recording::runtimes` records the real runtimes.

use serde_json::json;

use crate::harness::{File, expect, project};

fn stored(name: &str) -> File {
    File::copy_of(&project("tests/fixtures/v5").join(name))
}

#[test]
fn runtimes_frames_names_and_labels_survive_cuts_and_conversions() {
    for (name, words) in [
        ("python.data", ["hasher-with-a-long-name-", "hash_rows (work.py:", "for the GIL"]),
        ("java.data", ["debit-thread-with-a-long-name", "Work.debit (Work.java:", "a ReentrantLock"]),
        ("go.data", ["goroutines queued for a mutex", "main.postEntries (work.go:", "main.flushLedger"]),
    ] {
        let file = stored(name);
        assert_eq!(file.json("info trace")["problems"], json!([]), "{name}");
        for output in ["cut", "cut.pftrace"] {
            file.ok(&format!("export trace --from 300ms --to 600ms --with-symbols -o {output}"), &[]);
        }
        for trace in ["trace", "cut", "cut.pftrace"] {
            let findings = file.json(&format!("explain {trace}"))["findings"].to_string();
            assert!(words.iter().all(|word| findings.contains(word)), "{name} as {trace}: {findings}");
        }
    }
}

#[test]
fn parked_goroutines_are_a_profile() {
    let file = stored("go.data");
    let rows = file.rows("stacks trace --of goroutines --by function");
    let total = |function: &str| {
        rows.iter().find(|row| row["function"] == function).expect(function)["total_ns"].as_f64().unwrap()
    };
    // Ten goroutines share the mutex, and the main one waits for them throughout.
    assert!((8.0..10.5).contains(&(total("main.postEntries") / total("main.main"))), "{rows:?}");
    expect(&mut file.viewer((140, 40)), "Esc F o o", &["Parked goroutines", "main.postEntries"]);
}

#[test]
fn a_runtimes_own_threads_are_idle_and_no_subjects() {
    let answer = stored("java.data").json("explain trace");
    let waits = answer["standstill"]["waits"].as_array().unwrap();
    let target_of =
        |name: &str| &waits.iter().find(|wait| wait["name"] == name).expect(name)["call"]["target"];
    assert_eq!([target_of("Finalizer"), target_of("C1 CompilerThread0")], ["background"; 2]);
    assert_eq!(answer["findings"].as_array().unwrap().len(), 1, "{answer}");
}

#[test]
fn a_deadlock_through_a_monitor_lasts_across_its_rechecks_and_shows_in_a_cut() {
    let file = stored("java.data");
    file.ok("export trace --from 300ms --to 600ms --with-symbols -o cut", &[]);
    assert_eq!(file.json("explain cut")["findings"][0]["cause"], "deadlock");
    // Both threads are stuck from about 35 ms to the end at 801 ms.
    let answer = file.json("explain trace");
    let waits = answer["findings"][0]["cycle"].as_array().unwrap();
    assert!(
        waits.len() == 2 && waits.iter().all(|wait| wait["duration_ns"].as_u64() > Some(700_000_000)),
        "{waits:?}"
    );
}
