//! Real recordings whose causes are known.

use std::process::Command;

use serde_json::{Value, json};

use super::gist;
use crate::harness::{File, RUNLANE, project, shared, shared_answers};

/// Each scene's cause, and the functions that were planted in it.
pub fn planted(scene: &str) -> Option<(&'static str, &'static [&'static str])> {
    Some(match scene {
        "lock" => ("lock", &["lookup_session", "flush_cache"]),
        "after" => ("lock", &["lookup_session", "expire_sessions"]),
        "inversion" => ("priority_inversion", &["lookup_session", "update_index", "encode_video"]),
        "throttle" => ("throttled", &["render_reply"]),
        "disk" => ("disk", &["write_journal"]),
        "irq" => ("interrupts", &["net_rx_action"]),
        "affinity" => ("affinity", &[]),
        "overload" => ("overload", &[]),
        "compute" => ("compute", &["parse_json"]),
        _ => return None,
    })
}

#[test]
#[ignore = "needs ../shared"]
fn each_scene_has_its_planted_cause_and_no_other() {
    let symbols = format!("--symbols {0} --kallsyms {0}/kallsyms", shared("causes/symbols").display());
    for (name, truth) in shared_answers("causes/truth.json") {
        let file = File::copy_of(&shared("causes").join(&name));
        let findings = file.findings(&symbols);
        let Some((cause, functions)) = planted(truth["scene"].as_str().unwrap()) else {
            assert!(findings.is_empty(), "{name}: {findings:?}");
            continue;
        };
        // A request is throttled because it runs for far longer than the others, and that running is found too.
        let causes = if cause == "throttled" { vec![cause, "compute"] } else { vec![cause] };
        assert_eq!(
            findings.iter().map(|finding| finding["cause"].as_str().unwrap()).collect::<Vec<_>>(),
            causes,
            "{name}"
        );
        let first = &findings[0];
        let culprits = truth["culprit_tids"].as_array().unwrap();
        assert!(
            first["tid"] == truth["victim_tid"] || culprits.len() > 1 && culprits.contains(&first["tid"]),
            "{name}"
        );
        assert!(
            culprits.contains(&first["culprit"]["tid"]) || culprits.is_empty() && first["culprit"].is_null(),
            "{name}"
        );
        for function in functions.iter().filter(|_| name.contains(".data")) {
            assert!(first["functions"].as_array().unwrap().contains(&json!(function)), "{name}: {function}");
        }

        let slow = &truth["slow"][0];
        let zero = file.json("info trace")["zero_clock_ns"].as_u64().unwrap();
        let [from, to] = ["start_ns", "end_ns"].map(|key| slow[key].as_u64().unwrap() - zero);
        let range = format!("--tid {} --from {from}ns --to {to}ns", truth["victim_tid"]);
        let answer = file.json(&format!("explain trace {symbols} {range}"));
        assert_eq!([&answer["breakdown"][0]["cause"], &answer["findings"][0]["cause"]], [cause; 2], "{name}");
        assert_eq!(
            total(&answer),
            slow["end_ns"].as_u64().unwrap() - slow["start_ns"].as_u64().unwrap(),
            "{name}"
        );
        if let Some(slices) = truth.get("request_slices") {
            let answer = file.json("explain trace --slice request");
            assert_eq!(
                json!([answer["breakdown"][0]["cause"], total(&answer)]),
                json!([cause, slices["total_ns"]]),
                "{name}"
            );
        }
    }
}

fn total(answer: &Value) -> u64 {
    answer["breakdown"].as_array().unwrap().iter().map(|part| part["duration_ns"].as_u64().unwrap()).sum()
}

#[test]
#[ignore = "needs ../shared"]
fn the_story_has_a_starved_thread_and_one_convoy() {
    let perf = ["sched", "sched-all", "sched-g", "sched-pipe", "sched-z"]
        .map(|name| format!("perf/linux6-{name}.data"));
    let others = "perf/linux7-sched.data perfetto/linux7-compact.pftrace perfetto/linux7-plain.pftrace text/linux6-tracefs.txt \
        text/linux7-sched.perf-script.txt trace-dat/linux6-v6.dat trace-dat/linux6-v7-zstd.dat trace-dat/linux7-v7-zstd.dat";
    for path in perf.iter().map(String::as_str).chain(others.split(' ')) {
        let gists: Vec<String> = File::copy_of(&shared(path)).findings("").iter().map(gist).collect();
        assert!(gists.contains(&"starved audio hog".to_owned()), "{path}: {gists:?}");
        assert_eq!(
            gists.iter().filter(|gist| gist.starts_with("lock convoy")).count(),
            1,
            "{path}: {gists:?}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn powerpoint_leads_with_its_frozen_window_and_the_modules_that_ran() {
    let first = &File::copy_of(&shared("etl/slowppt.etl.zip")).findings("")[0];
    assert_eq!(json!([first["tid"], first["culprit"]["tid"]]), json!([5984, 3308]));
    assert!(first["summary"].as_str().unwrap().contains("mostly in WindowsCodecs.dll"), "{first}");
}

#[test]
#[ignore = "needs ../shared"]
fn all_of_an_apps_start_is_accounted_for() {
    let file = File::copy_of(&shared("perfetto/api32_startup_warm.perfetto-trace"));
    for name in ["launching:", "activityResume"] {
        let answer = file.json(&format!("explain trace --slice {name}"));
        assert_eq!(total(&answer), file.rows(&format!("slices trace --name {name}"))[0]["duration_ns"]);
        assert_eq!(
            json!([answer["path"][0]["cause"], answer["path"][0]["tid"]]),
            json!(["sleep", 7663]),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs perf and make"]
fn an_unprivileged_recording_of_a_build_gives_the_commands_that_set_its_time() {
    let rules = "all: a b c d long\n\t@true\na b c d first:\n\t@sleep 0.05\nlong: first\n\t@awk 'BEGIN { for (i = 0; i < 60000000; i++); }'\n";
    let file = File::new(rules);
    std::fs::rename(&file.path, file.beside("Makefile")).unwrap();
    let record = "record -q -N --switch-events --sample-cpu -o trace make -j8".split(' ');
    assert!(Command::new("perf").args(record).current_dir(file.folder.path()).status().unwrap().success());
    let build = &file.json("explain trace")["build"];
    let longest = build["commands"]
        .as_array()
        .unwrap()
        .iter()
        .max_by_key(|command| command["duration_ns"].as_u64())
        .unwrap();
    assert_eq!(json!([longest["command"], longest["is_inferred"]]), json!(["awk", true]), "{build}");
}

#[test]
#[ignore = "needs ../shared and python3"]
fn stored_recordings_of_real_servers_and_apps_are_graded_right() {
    for scenes in ["recorded cpu-hog nginx-upstream pg-idle-txn redis-keys healthy-pg", "apps dotnet-samples"]
    {
        let mut play = Command::new(shared("../scenes/play"));
        let output = play.args(scenes.split(' ')).env("RUNLANE", RUNLANE).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn wake_ups_are_followed_through_loopback_and_a_row_lock_is_blocked_in_the_same_call_as_idling() {
    let scene = |name: &str| File::copy_of(&shared(&format!("../scenes/servers/recorded/{name}.data.zst")));
    let chain = scene("nginx-upstream").json("why trace --tid 565")["chain"].clone();
    assert_eq!(
        json!([chain[0]["name"], chain[1]["name"], chain[2]["name"]]),
        json!(["curl", "nginx", "python3"])
    );
    assert_eq!(chain[0]["object"]["holder_tid"], 560);
    // Postgres logged waits of 1.96 to 1.98 s for the lock, which its deadlock timer splits after one second.
    let locked = scene("pg-idle-txn").fails(3, "check trace --filter 655 --fail-if blocked.total>1.9s", &[]);
    assert!(locked.contains("1 broken rule"), "{locked}");
    scene("healthy-pg").ok("check trace --filter 339,340,341 --from 0.3s --fail-if blocked>100ms", &[]);
    scene("healthy-pg").fails(3, "check trace --filter 339,340,341 --from 0.3s --fail-if waiting>100ms", &[]);
}

/// tests/fixtures/README.md says how these were recorded.
#[test]
fn unprivileged_recordings_of_commands_lead_with_their_causes() {
    for (name, cause, words) in [
        ("pipeline", "compute", &["xz "][..]),
        ("spawns", "process_starts", &["sh ", "started 300 short-lived processes", "basename (300 times)"]),
        ("crowd", "overload", &["32 crowd threads shared 2 CPUs"]),
        ("tiny-reads", "system_calls", &["dd ", "(read and write)"]),
        ("sleeps", "sleep", &["sleep "]),
        ("hang", "unknown", &["had not ended"]),
    ] {
        let file = File::copy_of(&project(&format!("tests/fixtures/commands/{name}.data.zst")));
        let answer = file.json("explain trace");
        let first = &answer["findings"][0];
        assert_eq!(
            json!([answer["subjects"][0]["kind"], first["cause"]]),
            json!(["command", cause]),
            "{name}"
        );
        assert!(words.iter().all(|word| first["summary"].as_str().unwrap().contains(word)), "{first}");
    }
}

/// The programs' sources show each cause. tests/fixtures/README.md says where they are.
#[test]
fn a_finding_tells_its_circumstances_and_blames_no_bystander() {
    let queue =
        "Only about 2 threads worked at a time, while 14 waited their turn in Checkout$StockClient.borrow";
    for (name, wanted, unwanted) in [
        ("curl-dead-mirror", "(127.0.0.1:28504/", "28505"),
        ("git-commit-hook", "It ran under xargs ← pre-commit ← git.", "← run"),
        ("gzip-busy-neighbour", "something that was not recorded", "cat"),
        ("java-small-pool", queue, "several at once"),
        ("make-recursive-variable", "sha256sum (", "It ran under"),
        ("node-leftover-timer.sampled", "until a timer was due", "likely for"),
        ("node-leftover-timer.joined", "until a timer was due", "likely for"),
        ("perl-ignored-stop", "(mailer.pl) did not exit until then", "timer"),
        ("py-split-request", "delayed ACK", "fewer requests"),
        ("python-joined-early", "GIL held by hasher", "for a thread to end"),
        ("python-child", "(report.py) waited for that in revision (report.py:20) ← main", "timer"),
        ("redis-keys-scan", "(keys)", "delayed ACK"),
    ] {
        let file = File::copy_of(&project(&format!("tests/fixtures/commands/{name}.data.zst")));
        let first = file.findings("").remove(0);
        let text = format!("{} {}", first["summary"], first["remedy"]);
        assert!(text.contains(wanted) && !text.contains(unwanted), "{name}: {text}");
    }
}

/// The scene's fix was measured to gain about 0.6 s.
#[test]
fn sampled_states_put_no_low_bound_on_a_gain() {
    let file = File::copy_of(&project("tests/fixtures/commands/pipeline-slow-stage.sampled.data.zst"));
    let first = file.findings("").remove(0);
    assert!(first["name"] == "xz" && first["gain_ns"].as_u64() > Some(600_000_000), "{first}");
}
