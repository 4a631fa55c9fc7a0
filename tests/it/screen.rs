//! The screen leads to the findings.

use crossterm::event::Event;
use runlane::ui::parse_keys;

use crate::harness::{File, expect, lane, screen, shared};
use crate::support::samples::ping_pong;
use crate::support::script::Leaves::{Asleep, Dead, Preempted};
use crate::support::script::{Script, Step};
use crate::support::{etl, perfetto};

const MS: u64 = 1000;

fn file(script: &Script) -> File {
    File::new(perfetto::write(script, false))
}

/// Between the axis and the tabs.
fn lanes(screen: &str) -> Vec<&str> {
    let below_axis = screen.lines().skip_while(|line| !line.contains("on CPU")).skip(1);
    below_axis.take_while(|line| !line.contains("Details")).filter(|line| !line.is_empty()).collect()
}

/// `culprit` keeps `victim` from the CPU for that long.
fn delay(script: Script, at: u64, micros: u64, cpu: u32, (victim, culprit): (u32, u32)) -> Script {
    script
        .switch(at, cpu, 0, Preempted, victim)
        .switch(at + 10, cpu, victim, Preempted, culprit)
        .switch(at + 10 + micros, cpu, culprit, Asleep, victim)
        .switch(at + 20 + micros, cpu, victim, Asleep, 0)
}

/// Thirty workers run and exit at the start. Then come delays of 90, 60 and 20 ms, on a CPU that the others leave idle.
fn three_delays() -> Script {
    let work = |script: Script, tid: u32| {
        let at = u64::from(tid - 100) * 300;
        script.named(tid, format!("worker-{tid}")).run(at, at + 250, 0, tid, Dead)
    };
    let script = (100..130).fold(Script::new(2), work).named(1, "mixer").named(2, "hog").named(3, "paint");
    let script = delay(script.named(4, "brush"), 100 * MS, 60 * MS, 0, (3, 4)).run(0, 10, 1, 4, Asleep);
    delay(delay(script, 1000 * MS, 90 * MS, 1, (1, 2)), 2000 * MS, 20 * MS, 1, (3, 2)).run(
        2999 * MS,
        3000 * MS,
        0,
        4,
        Asleep,
    )
}

#[test]
fn a_jump_brings_victim_culprit_and_cpu_together_and_folds_the_quiet() {
    let file = file(&three_delays());
    let mut viewer = file.viewer((80, 24));
    let first = expect(&mut viewer, "", &["! shows it"]);
    assert!(lanes(&first).len() >= 10, "{first}");
    let shown = expect(&mut viewer, "!", &["1 of 2", "affinity: 90.0 ms of mixer 1", "… 32 inactive"]);
    let names: Vec<String> = lanes(&shown).iter().map(|line| line.chars().take(8).collect()).collect();
    assert_eq!(names[..3], ["▌╭ mixer", " │ hog  ", " ╰ CPU 1"]);
    expect(&mut viewer, "G Space", &["worker-1"]);
    assert_eq!(lanes(&expect(&mut file.viewer((80, 24)), "! n Backspace Backspace", &[])), lanes(&first));
}

#[test]
fn findings_are_visited_in_the_panels_order_and_follow_the_filter() {
    let file = file(&three_delays());
    let mut viewer = file.viewer((120, 30));
    expect(
        &mut viewer,
        "D",
        &["90.0 ms likely affinity mixer 1 ← hog 2 60.0 ms likely affinity paint 3 ← brush 4"],
    );
    expect(&mut viewer, "! n", &["2 of 2", "paint 3 is ready for 60.0 ms"]);
    expect(&mut viewer, "n", &["That was the last"]);
    expect(&mut viewer, "N", &["1 of 2", "mixer 1 is ready"]);
    expect(&mut viewer, "/ !mixer Enter", &["60.0 ms of paint 3"]);
    expect(&mut viewer, "Esc", &["90.0 ms of mixer 1"]);
    expect(
        &mut viewer,
        "/ paint Enter !",
        &["filter: paint", "1 of 1", "paint 3 is ready for 60.0 ms", "│ brush"],
    );
    expect(&mut viewer, "/ Ctrl-u !paint,!mixer Enter !", &["No findings"]);
}

#[test]
fn rows_stay_put_while_a_key_is_held() {
    let file = file(&three_delays());
    let mut viewer = file.viewer((120, 30));
    let count = lanes(&expect(&mut viewer, "!", &["inactive"])).len();
    for key in parse_keys("s s s s s s s s") {
        viewer.handle(&Event::Key(key));
        viewer.update();
        assert_eq!(lanes(&screen(&mut viewer)).len(), count);
    }
    expect(&mut viewer, "", &["worker-1"]);
}

#[test]
fn a_group_of_quiet_threads_stays_while_it_is_current() {
    let file = file(&three_delays());
    let mut viewer = file.viewer((120, 30));
    expect(&mut viewer, "/ worker Enter b : 200ms Enter w w w Space", &["▌▾ worker-*", "30 inactive"]);
}

#[test]
fn seconds_of_running_outrank_a_small_delay() {
    let script =
        delay(Script::new(2), 0, 1500, 0, (1, 2)).named(7, "render").run(MS, 2001 * MS, 1, 7, Asleep);
    let file = file(&script);
    let mut viewer = file.viewer_as_it_opens((120, 30));
    expect(&mut viewer, "", &["render 7 was busy for 2.00 s", "render 7 ran for 2.00 s.", "▌→ render"]);
    expect(&mut viewer, "! n", &["That was the last"]);
}

#[test]
fn a_delay_counts_though_its_preemptor_is_not_recorded() {
    let script = Script::new(1)
        .switch(0, 0, 0, Preempted, 1)
        .at(10, 0, Step::Switch { prev: 1, leaves: Preempted, next: None })
        .switch(70_010, 0, u32::MAX, Asleep, 1)
        .switch(70_020, 0, 1, Asleep, 0);
    let file = File::new(etl::write(&script, &Default::default()));
    let told = "waited for 70.0 ms, likely for a CPU, which something that was not recorded had";
    expect(&mut file.viewer_as_it_opens((120, 30)), "", &[told]);
}

#[test]
fn a_thread_that_never_gets_its_cpu_back_is_a_finding() {
    let script = Script::new(1).switch(0, 0, 0, Preempted, 1).switch(10, 0, 1, Preempted, 2);
    let file = file(&script.switch(50 * MS + 10, 0, 2, Asleep, 3));
    expect(
        &mut file.viewer((120, 30)),
        "!",
        &["overload: 50.0 ms of t1 1", "has not run when the trace ends"],
    );
}

/// Each of `threads` runs 10 µs in its turn, and is ready for the rest.
fn round_robin(cpus: u32, threads: u32, turns: u32) -> Script {
    let turn = |script: Script, turn: u32| {
        script.switch(u64::from(turn) * 10, 0, 1 + turn % threads, Preempted, 1 + (turn + 1) % threads)
    };
    (0..turns).fold(Script::new(cpus), turn)
}

#[test]
fn a_starved_thread_looks_starved_and_the_overview_states_its_scale() {
    // A cell is 1 ms, so no single ready interval is long in it.
    let file = file(&round_robin(64, 4, 7000).switch(69_999, 63, 0, Preempted, 0));
    let shown = expect(&mut file.viewer((103, 30)), "", &["1.00 ms/cell", "running 0-1", "ready 0-3"]);
    assert!(lane(&shown, "t2").contains(&"▒".repeat(60)) && lane(&shown, "t2").contains("▒ 74%"), "{shown}");
    assert!(lane(&shown, "running").contains(&"█".repeat(60)), "{shown}");
}

#[test]
fn a_run_queue_lies_under_its_cpu() {
    let file = file(&round_robin(1, 4, 7000));
    let mut viewer = file.viewer((103, 30));
    let shown = expect(&mut viewer, "t g j j : 30ms Enter", &["The run queue of CPU 0 stays at 3 for"]);
    assert!(lane(&shown, "run queue").contains(&"█".repeat(60)) && shown.contains("0-3\n"), "{shown}");
    assert!(!expect(&mut viewer, "t", &[]).contains("run queue"));
}

#[test]
fn workers_fold_by_name_into_one_line() {
    let work = |script: Script, round: u32| {
        let at = 100 * u64::from(round);
        let tid = 1 + round % 200;
        script.named(tid, format!("pool-{tid}-io")).run(at, at + 25, 0, tid, Asleep)
    };
    let file = file(&(0..700).fold(Script::new(1), work).interrupt(69_999, 0, 0, 1));
    let mut viewer = file.viewer((103, 30));
    let shown = expect(&mut viewer, "b", &["pool-*-io: 200 threads"]);
    assert!(lane(&shown, "▸ pool-*-io").contains(&"▂".repeat(69)) && !shown.contains("pool-1-io"), "{shown}");
    expect(&mut viewer, "Space", &["pool-1-io"]);
}

#[test]
fn a_build_is_a_tree_with_command_lines() {
    let spawn = |at: u32, parent: u32, child: u32, name: &str| {
        format!(
            "p-{parent} [000] .... 1.{at:03}000: task_newtask: pid={child} comm=make clone_flags=1200000 oom_score_adj=0\n\
             p-{parent} [000] .... 1.{at:03}100: sched_switch: prev_comm= prev_pid={parent} prev_prio=120 prev_state=S \
             ==> next_comm={name} next_pid={child} next_prio=120\n\
             p-{child} [000] .... 1.{at:03}200: sched_process_exec: filename=/usr/bin/{name} pid={child} old_pid={child}\n"
        )
    };
    let steps = [
        spawn(100, 9, 10, "make"),
        spawn(300, 10, 11, "gcc"),
        spawn(500, 11, 12, "cc1"),
        spawn(700, 12, 13, "as"),
    ];
    let file = File::new(steps.concat());
    file.ok("export trace --from 0.1s -o cut", &[]);
    for file in [File::copy_of(&file.beside("cut")), file] {
        let mut viewer = file.viewer((140, 30));
        let shown =
            expect(&mut viewer, "b b G k", &["/usr/bin/cc1", "Main thread of process 13: /usr/bin/as"]);
        let starts = ["11 ", "12 ", "13 "].map(|tid| {
            let line = lanes(&shown).into_iter().find(|line| line.contains(&format!(" {tid}"))).unwrap();
            line.chars().position(char::is_alphabetic).unwrap()
        });
        assert_eq!(starts, [5, 7, 7], "{shown}");
        assert!(
            !expect(&mut viewer, "k k Space", &["11 and 2 descendants: 3 threads"]).contains("/usr/bin/cc1")
        );
    }
}

#[test]
fn stepping_stops_only_at_changes_that_the_zoom_shows() {
    let script =
        ping_pong(20).run(500 * MS, 600 * MS, 0, 11, Asleep).run(1000 * MS, 1001 * MS, 1, 12, Asleep);
    let file = file(&script);
    let mut viewer = file.viewer((120, 30));
    expect(&mut viewer, "/ ping Enter Home .", &["ping 11 runs on CPU 0 for 100 ms"]);
    expect(&mut viewer, ".", &["ping 11 waits"]);
    expect(&mut viewer, ", ,", &["from 0.001940000 to 0.500000000 s"]);
}

#[test]
fn a_trace_with_no_wake_ups_says_so_once_and_offers_no_waker_keys() {
    let file = file(&three_delays());
    let mut viewer = file.viewer((160, 50));
    let shown = expect(&mut viewer, "! . →", &["no wake-ups (i)", "mixer 1 waits"]);
    assert!(shown.matches("wake").count() == 1, "{shown}");
    assert!(!expect(&mut viewer, "?", &["next finding"]).contains("wake chain"));
    expect(&mut viewer, "Esc [", &["The trace has no wake-ups"]);
}

#[test]
fn help_finds_an_action_and_runs_it() {
    let file = File::demo();
    let mut viewer = file.viewer((80, 24));
    assert!(
        !expect(&mut viewer, "/ audio Enter ? / first Space finding", &["the first finding"])
            .contains("zoom in")
    );
    expect(&mut viewer, "Enter", &["1 of", "hog 200 (64.2 ms, RT 10)", "at nice 0"]);
}

#[test]
fn exact_figures_are_one_key_away() {
    let file = File::demo();
    let mut viewer = file.viewer((80, 24));
    let nanos = file.rows("delays trace --filter audio --top 1")[0]["duration_ns"].as_u64().unwrap();
    let exact = format!("{}.{:06} ms", nanos / 1_000_000, nanos % 1_000_000);
    assert!(!expect(&mut viewer, "/ audio Enter !", &["ready for 64.2 ms"]).contains(&exact));
    expect(&mut viewer, "Z", &[&exact]);
    expect(&mut viewer, "Esc", &["╰ CPU 2"]);
}

#[test]
#[ignore = "needs ../shared"]
fn real_traces_open_at_their_findings() {
    let slowppt = File::copy_of(&shared("etl/slowppt.etl.zip"));
    let mut viewer = slowppt.viewer_as_it_opens((160, 45));
    expect(&mut viewer, "", &["POWERPNT.EXE 5984 hung twice"]);
    expect(&mut viewer, "Esc / 3308 Enter", &["Began in MSO.DLL", "Office14\\POWERPNT.EXE"]);

    // The pid of explorer's parent has since gone to WebcamDell2.
    let shown = expect(&mut slowppt.viewer((160, 45)), "/ explorer,webcam Enter b b", &[]);
    assert!(shown.contains("\n ▾ explorer.exe") && !shown.contains("Webcam"), "{shown}");

    let android = File::copy_of(&shared("perfetto/api32_startup_warm.perfetto-trace"));
    assert!(!expect(&mut android.viewer((120, 40)), "/ binder:1858 Enter b", &["binder:*_*"]).contains("_B"));

    // khugepaged was ready for 21 s, but at nice 19.
    let large = File::copy_of(&shared("large/large.perf.data.zst"));
    let mut viewer = large.viewer((120, 30));
    assert!(!expect(&mut viewer, "D", &["overload"]).contains("khugepaged"));
    expect(&mut viewer, "/ 426 Enter", &[&"▒".repeat(15)]);
}
