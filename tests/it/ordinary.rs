//! Ordinary files in unusual dress: other kernels' columns and packets, colours, quotes and joins.

use serde_json::Value;

use crate::harness::{File, case, check_cuts, problem_kinds, shared};
use crate::support::samples::ping_pong;
use crate::support::script::Leaves::{Asleep, Preempted};
use crate::support::script::Script;
use crate::support::text::{self, Style};
use crate::support::{etl, tracks};

fn figure(file: &File, tid: u32, key: &str) -> Value {
    file.rows(&format!("threads trace --filter {tid}")).remove(0)[key].take()
}

fn clean() -> String {
    String::from_utf8(text::write(&ping_pong(50), Style::Keyed)).unwrap()
}

#[track_caller]
fn check_same(changed: &str, label: &str) {
    let file = File::new(changed);
    let clean = File::new(clean());
    for words in ["threads trace", "delays trace", "why trace --tid 12"] {
        assert_eq!(file.json(words), clean.json(words), "{label}: {words}");
    }
    assert_eq!(file.timeline().problems.list(), [], "{label}");
}

#[test]
fn columns_and_fields_of_other_kernels_and_tracers() {
    for (name, tid, key, nanos) in [
        ("wide-flags.txt", 5, "running_ns", 40_000),
        ("event-modifier.txt", 11, "running_ns", 40_000),
        ("function-graph.txt", 11, "running_ns", 40_000),
        ("rtos-no-prio.txt", 7, "ready_ns", 10_000),
    ] {
        let file = case(name);
        assert_eq!(
            (figure(&file, tid, key), problem_kinds(&file.timeline())),
            (nanos.into(), vec![]),
            "{name}"
        );
    }
}

#[test]
fn the_interrupt_flag_is_found_in_any_width_of_flags() {
    for [plain, interrupt] in
        [["d..3", "d.h3"], ["d...3..", "d..h3.."], ["dNL.311", "dNLh311"], ["d....3...", "d..h.3..."]]
    {
        check_same(&clean().replace("d..3.", plain).replace("d.h3.", interrupt), interrupt);
    }
}

#[test]
fn fields_that_are_not_needed_may_be_absent_or_added() {
    let without = |keys: &[&str]| keys.iter().fold(clean(), |text, key| text.replace(key, ""));
    check_same(&without(&[" prio=120", " target_cpu=000"]), "a bare wake-up");
    check_same(&clean().replace("sched_switch:", "sched:sched_switch:k:"), "a modifier");
    check_same(
        &clean().replace(
            "target_cpu=000",
            "target_cpu=000 ffffffff810c1f2e try_to_wake_up+0x4e ([kernel.kallsyms])",
        ),
        "a symbol",
    );
    let bare = File::new(without(&[" prev_prio=120", " next_prio=120"]));
    assert_eq!(bare.json("threads trace"), File::new(clean()).json("threads trace"));
}

#[test]
#[ignore = "needs ../shared"]
fn perf_script_with_a_symbol_after_an_exec() {
    assert_eq!(File::copy_of(&shared("causes/lock.perf-script.txt.zst")).timeline().problems.list(), []);
}

#[test]
fn perfettos_packets_for_windows_and_other_kernels() {
    for name in ["etw-packets.pftrace", "generic-kernel.pftrace"] {
        let file = case(name);
        assert_eq!([8, 12].map(|tid| figure(&file, tid, "running_ns")), [1_000_000; 2], "{name}");
        check_cuts(&file, 500_000, 1_700_000, name);
    }
}

#[test]
fn colours_from_grep() {
    check_same(&clean().replace("sched_", "\x1b[01;31m\x1b[Ksched_\x1b[m\x1b[K"), "colours");
}

#[test]
fn per_cpu_texts_joined_end_to_end() {
    let text = clean();
    let of_cpu = |cpu: &str| {
        text.lines().filter(|line| line.contains(cpu)).map(|line| format!("{line}\n")).collect::<String>()
    };
    check_same(&[of_cpu("[001]"), of_cpu("[000]")].concat(), "joined");
}

#[test]
fn marks_in_text_that_was_indented_or_quoted() {
    let marked = File::new(clean());
    marked.ok("mark add trace --at 5us kept", &[]);
    for prefix in ["    ", "\t", "> ", "> > "] {
        let lines = String::from_utf8(marked.bytes()).unwrap();
        let file = File::new(lines.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>());
        assert_eq!(
            (file.mark_texts(), file.json("threads trace")),
            (vec!["kept".to_owned()], marked.json("threads trace")),
            "{prefix:?}"
        );
        file.ok("mark add trace --at 9us new", &[]);
        assert_eq!(file.mark_texts(), ["kept", "new"], "{prefix:?}");
    }
}

#[test]
fn an_etl_without_the_kernels_events_can_be_viewed_marked_and_cut() {
    let events = [(20, 1), (400, 2)]
        .map(|(micros, opcode)| tracks::trace_logging(micros, 8, "Order", opcode, "tea", 2));
    let file = File::new(etl::Options::default().file(&[events.into()]));
    assert_eq!(file.json("info trace")["end_ns"], 400_000);
    assert!(file.ok("snapshot trace", &[]).contains("Order"));
    file.ok("mark add trace --at 300us late", &[]);
    file.ok("export trace --from 200us --to 400us -o cut", &[]);
    assert_eq!(file.rows("slices cut")[0]["duration_ns"], 380_000);
    assert_eq!(file.rows("mark list cut")[0]["text"], "late");
    assert!(!file.ok("explain trace", &[]).contains("shows its samples"));
}

#[test]
fn one_missing_switch_shows_a_filter_if_one_thread_is_in_all_the_others() {
    let script = Script::new(2)
        .switch(0, 1, 0, Preempted, 70)
        .switch(300, 1, 70, Asleep, 81)
        .switch(1000, 0, 0, Preempted, 70)
        .switch(1500, 0, 70, Asleep, 82)
        .run(8000, 9000, 0, 70, Asleep);
    let file = File::new(text::write(&script, Style::Keyed));
    assert_eq!(figure(&file, 70, "running_ns"), 1_800_000);
    assert_eq!(figure(&file, 81, "running_ns"), Value::Null);
}
