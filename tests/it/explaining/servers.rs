//! Recordings of a whole machine with a known fault. `tests/scenes/servers/jobs` has the script that made each.

use serde_json::{Value, json};

use crate::harness::{File, case, expect, project};

/// Each scene's cause and mechanism, and words that its summary needs.
const SCENES: [(&str, &str, &str, &[&str]); 9] = [
    (
        "container-sync",
        "disk",
        "sync",
        &["container 3f9a0c1d22b4", "vdb (mounted on /slow)", "/data/orders.db"],
    ),
    (
        "evicted-cache",
        "memory",
        "refault",
        &["/narrow/big.db", "memory.max limit of search.service (16 MiB)"],
    ),
    ("inode-lock", "lock", "inode_lock", &["/fast/ledger.log", "likely held by dd", "answer (ledger.py:3)"]),
    ("large-fork", "memory", "fork", &["reports.service"]),
    ("lost-packets", "network", "retransmit", &["127.0.0.1:6379 of redis-server"]),
    ("mmap-lock", "lock", "mmap_lock", &["guard_arena", "mprotect"]),
    ("slow-reader", "sleep", "", &["sip.py", "zero window"]),
    ("swapped-out", "memory", "swap", &["prices.service"]),
    ("two-faults", "lock", "frozen_file_system", &["audit.service", "/fast/audit.log"]),
];

fn scene(name: &str) -> File {
    File::copy_of(&project(&format!("tests/scenes/servers/recorded/{name}.data.zst")))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[test]
fn each_fault_leads_the_answer_and_survives_a_cut() {
    for (name, cause, mechanism, words) in SCENES {
        let file = scene(name);
        assert_eq!(file.json("info trace")["problems"], json!([]), "{name}");
        file.ok("export trace --from 0.5s --with-symbols -o cut", &[]);
        for trace in ["trace", "cut"] {
            let first = &file.json(&format!("explain {trace}"))["findings"][0];
            let summary = text(&first["summary"]);
            assert_eq!(
                [text(&first["cause"]), text(&first["object"]["mechanism"])],
                [cause, mechanism],
                "{name} as {trace}: {summary}"
            );
            assert!(words.iter().all(|word| summary.contains(word)), "{name} as {trace}: {summary}");
        }
    }
}

#[test]
fn two_faults_at_once_are_two_findings_and_the_quota_agrees_with_the_kernels_count() {
    let findings = scene("two-faults").findings("");
    assert_eq!(
        findings.iter().map(|finding| text(&finding["cause"])).collect::<Vec<_>>(),
        ["lock", "throttled"]
    );
    let throttled = &findings[1];
    assert_eq!([&throttled["certainty"], &throttled["cgroup"]["name"]], ["shown", "sessions.service"]);
    assert_eq!(throttled["cgroup"]["cpu_quota_percent"], 1);
    let log = std::fs::read_to_string(project("tests/scenes/servers/recorded/two-faults.log")).unwrap();
    let micros: f64 =
        log.lines().find_map(|line| line.strip_prefix("throttled_usec ")).unwrap().parse().unwrap();
    let ratio = throttled["cost_ns"].as_f64().unwrap() / 1000.0 / micros;
    assert!((0.85..1.15).contains(&ratio), "{ratio}");
}

#[test]
fn the_viewer_groups_lanes_by_cgroup_and_names_disks_and_mechanisms() {
    let file = scene("two-faults");
    let mut viewer = file.viewer_as_it_opens((160, 45));
    expect(&mut viewer, "", &["frozen file system"]);
    expect(&mut viewer, "Esc 0 b", &["by cgroup", "audit.service", "sessions.service"]);
    let file = scene("container-sync");
    assert!(file.ok("disk trace --top 1", &[]).contains("vdb"));
}

/// A session of Postgres holds some rows for 2 s. Three others wait for them, and time out once after a second.
#[test]
fn a_wait_for_a_row_is_one_lock_across_its_timeout_and_an_idle_session_is_no_finding() {
    let findings = case("row-lock.data.zst").findings("");
    assert_eq!(findings.iter().map(|finding| text(&finding["cause"])).collect::<Vec<_>>(), ["lock"]);
    let seconds = findings[0]["cost_ns"].as_f64().unwrap() / 1e9;
    assert!((5.7..6.3).contains(&seconds), "{seconds}");
}

/// Redis is past its memory.high. In one recording ksoftirqd delivers its reply, and the other ends before the reply.
#[test]
fn a_reply_that_no_thread_is_seen_to_send_still_leads_to_its_server() {
    for name in ["deferred-reply.data.zst", "awaited-reply.data.zst"] {
        let findings = case(name).findings("");
        assert_eq!(
            [&findings[0]["name"], &findings[0]["object"]["mechanism"]],
            ["redis-cli", "memory_high"],
            "{name}"
        );
    }
}

/// A Python server is idle in one poll, and the recorder saw Python's frames in only some of those waits.
#[test]
fn an_idle_place_is_one_place_with_and_without_a_runtimes_frames() {
    let findings = case("partly-seen.data.zst").findings("");
    assert_eq!(findings[0]["object"]["mechanism"], "swap");
    assert!(findings.iter().all(|finding| finding["cause"] != "sleep"), "{findings:?}");
}
