//! What waits were on: in stored recordings, through cuts and conversions, and in other tools' traces.

use serde_json::{Value, json};

use crate::harness::{File, expect, lane, project, screen};

/// `waits cycle` of `fixtures/recording/waits.c`, in each way that it is stored.
const CYCLES: [&str; 4] = ["exact.data", "sampled.data", "cut.data", "converted.pftrace"];

fn stored(name: &str) -> File {
    File::copy_of(&project("tests/fixtures/v5").join(name))
}

/// Each thread's name, with the system call and the target of its longest wait.
fn longest_calls(file: &File) -> Vec<String> {
    let waits = file.rows("delays trace --waits --top 4");
    let words = |wait: &Value| {
        let call = &wait["object"]["call"];
        [&wait["name"], &call["name"], &call["target"]].map(|word| word.as_str().unwrap_or("-")).join(" ")
    };
    let mut calls: Vec<String> = waits.iter().map(words).collect();
    calls.sort();
    calls
}

#[test]
fn version_5_files_keep_their_calls_and_so_do_their_cuts() {
    let expected = ["locker flock file_lock", "reader read pipe", "reaper wait4 child", "waits futex mutex"];
    for name in CYCLES {
        let file = stored(name);
        assert_eq!(file.json("info trace")["problems"], json!([]), "{name}");
        assert_eq!(longest_calls(&file), expected, "{name}");
        for output in ["again", "again.pftrace"] {
            file.ok(&format!("export trace --from 250ms --to 300ms -o {output}"), &[]);
            let cut = File::copy_of(&file.beside(output));
            assert_eq!(longest_calls(&cut), expected, "{name} as {output}");
            assert_eq!(
                cut.json("info trace")["coverage"]["has_sampled_states"],
                name != "exact.data",
                "{name}"
            );
        }
    }
}

#[test]
fn a_stored_deadlock_is_one_finding_that_names_its_cycle() {
    for name in ["exact.data", "sampled.data"] {
        let findings = stored(name).json("explain trace")["findings"].clone();
        let deadlocks: Vec<&Value> =
            findings.as_array().unwrap().iter().filter(|own| own["cause"] == "deadlock").collect();
        assert!(deadlocks.len() == 1 && findings[0] == *deadlocks[0], "{name}: {findings}");
        let summary = findings[0]["summary"].as_str().unwrap();
        for words in ["its child locker", "state.lock held by reader", "to read from a pipe"] {
            assert!(summary.contains(words), "{name}: {summary}");
        }
    }
}

#[test]
fn stored_counts_explain_a_storm_of_page_faults() {
    let finding = stored("faults.data").json("explain trace")["findings"][0].clone();
    assert_eq!([&finding["cause"], &finding["functions"][0]], ["memory", "touch_pages"]);
    // The program touches 204,800 pages.
    assert!((180_000..230_000).contains(&finding["kernel"]["page_faults"].as_u64().unwrap()), "{finding}");
}

#[test]
fn objects_show_in_the_lanes_details_the_search_and_waits() {
    let file = stored("exact.data");
    let mut viewer = file.viewer((160, 45));
    assert!(lane(&screen(&mut viewer), "locker").contains("flock state.lock ← take_file"));
    expect(
        &mut viewer,
        "* state.lock Enter",
        &["call · flock", "It waits in flock for a lock on", "held by reader"],
    );
    expect(&mut viewer, "Esc Esc Tab Tab Space", &["Waits by object", "state.lock", "reader"]);
}

#[test]
fn sampled_states_look_and_read_as_sampled() {
    let file = stored("sampled.data");
    let shown =
        expect(&mut file.viewer((160, 45)), "* state.lock Enter", &["sampled states", "waits for about"]);
    assert!(lane(&shown, "locker").contains("╌╌") && !shown.contains("switches"), "{shown}");
    let thread = file.rows("threads trace").remove(0);
    assert!(thread["switches"].is_null() && thread["preempted_ns"].is_null(), "{thread}");
    for (rule, status) in [("waiting > 100ms", "BROKEN"), ("waiting > 2s", "ok"), ("running > 1ms", "UNSURE")]
    {
        let verdict = String::from_utf8(file.run("check trace --fail-if", &[rule]).stdout).unwrap();
        assert!(verdict.starts_with(status), "{verdict}");
    }
}

/// A text trace in which `app` waits for 200 ms, in the state `state`, between the two events.
fn around_a_wait(state: char, before: &str, after: &str) -> File {
    let switch = |from: (&str, u32), state: char, to: (&str, u32)| {
        format!(
            "sched_switch: prev_comm={} prev_pid={} prev_prio=120 prev_state={state} ==> next_comm={} next_pid={} next_prio=120",
            from.0, from.1, to.0, to.1
        )
    };
    let idle = ("swapper/0", 0);
    let app = ("app", 10);
    let events = [
        (idle, "5.000000", switch(idle, 'R', app)),
        (app, "5.001000", before.to_owned()),
        (app, "5.002000", switch(app, state, idle)),
        (idle, "5.202000", switch(idle, 'R', app)),
        (app, "5.203000", after.to_owned()),
        (app, "5.204000", switch(app, 'X', idle)),
    ];
    File::new(
        events
            .map(|((name, tid), time, event)| format!("{name}-{tid} [000] .... {time}: {event}\n"))
            .concat(),
    )
}

#[test]
fn other_tools_events_become_the_same_labels() {
    let cases = [
        (
            around_a_wait(
                'D',
                "android_fs_fsync_start: entry_name /data/app.db, cmdline app, pid 10, i_size 9, ino 12",
                "android_fs_fsync_end: ino 12, offset 0, bytes 0",
            ),
            "for the disk, in fsync on /data/app.db",
        ),
        (
            around_a_wait(
                'D',
                "contention_begin: 0xffff8881 (flags=MUTEX)",
                "contention_end: 0xffff8881 (ret=0)",
            ),
            "for a lock of the kernel at 0xffff8881",
        ),
        (around_a_wait('S', "sys_flock(fd: 3, cmd: 2)", "sys_flock -> 0x0"), "for a lock on fd 3"),
    ];
    for (file, expected) in cases {
        let summary = file.json("explain trace --tid 10")["findings"][0]["summary"].clone();
        assert!(summary.as_str().unwrap().contains(expected), "{summary}");
    }
}
