//! Cases that have tripped other trace readers, each in every format that can express it. Times are microseconds.

use runlane::{Tid, Time};
use runlane_trace::event::{Occupant, State, Waker};

use crate::harness::{File, check_cuts, outline, problem_kinds, screen, story};
use crate::support::kernel::{Kernel, OLD_STATES};
use crate::support::samples::ping_pong;
use crate::support::script::Leaves::{Asleep, Bits, Dead, Preempted};
use crate::support::script::{EPOCH, Script, Step, US, WakeEvent};
use crate::support::text::Style;
use crate::support::tracedat::Version;
use crate::support::{etl, perf, perfetto, text, tracedat};

const A: u32 = 40;
const B: u32 = 44;

fn at(micros: u64) -> Time {
    Time::from_nanos(EPOCH + micros * US)
}

/// With the compact forms, which pair a CPU's switches and so cannot show a hole in them.
fn with_compact(script: &Script) -> Vec<(&'static str, Vec<u8>)> {
    let etl = etl::write(script, &etl::Options { compact: true, ..etl::Options::default() });
    [script.everywhere(), vec![("compact etl", etl), ("compact perfetto", perfetto::write(script, true))]]
        .concat()
}

#[test]
fn a_wake_up_before_the_sleeper_has_left_its_cpu() {
    let start = Script::new(2).switch(0, 0, 0, Preempted, A).run(0, 3000, 1, B, Asleep).wake(100, 1, B, A);
    for (format, bytes) in
        with_compact(&start.clone().switch(101, 0, A, Asleep, 0).run(150, 3000, 0, A, Asleep))
    {
        let timeline = File::new(bytes).timeline();
        assert_eq!(story(&timeline, A), ["running 0-101, ready 101-150, running 150-3000"], "{format}");
        let wake = timeline
            .lane(timeline.lifetimes(Tid(A)).next().unwrap())
            .interval_at(at(120))
            .unwrap()
            .state
            .wake()
            .unwrap();
        assert_eq!(
            (wake.time, wake.waker),
            (at(100), Waker::Thread(timeline.lifetimes(Tid(B)).next().unwrap())),
            "{format}"
        );
    }
    for (format, bytes) in
        with_compact(&start.switch(900, 0, A, Asleep, 0).wake(2000, 1, B, A).run(2050, 3000, 0, A, Asleep))
    {
        assert_eq!(
            story(&File::new(bytes).timeline(), A),
            ["running 0-900, waiting 900-2000, ready 2000-2050, running 2050-3000"],
            "{format}"
        );
    }
}

#[test]
fn state_bits_follow_the_files_own_table() {
    let script = [(A, 0x80), (B, 0x100), (48, 0x40), (52, 0x400), (56, 0x8000)];
    let script = (0..).zip(script).fold(Script::new(1), |script, (turn, (tid, bits))| {
        script.run(10 * turn, 10 * turn + 5, 0, tid, Bits(bits))
    });
    let script = script.run(90, 100, 0, 60, Asleep);
    let new = ["idle kernel thread", "ready", "parked", "state 0x400", "state 0x8000"];
    let old = ["state 0x80", "blocked", "gone", "ready", "state 0x8000"];
    for (kernel, release, expected) in [
        (Kernel::default(), "5.10.0", new),
        (Kernel { states: OLD_STATES, ..Kernel::default() }, "3.10.0", old),
    ] {
        let dat = tracedat::write(&script, &tracedat::Options { kernel, ..Default::default() });
        for bytes in [
            dat,
            perf::write(&script, &perf::Options { kernel, ..Default::default() }),
            perfetto::write_for(&script, false, release),
        ] {
            let timeline = File::new(bytes).timeline();
            let state = |tid| match timeline
                .lane(timeline.lifetimes(Tid(tid)).next().unwrap())
                .interval_at(at(80))
                .map(|interval| interval.state)
            {
                Some(State::Waiting(reason)) => reason.to_string(),
                other => other.map_or("gone", State::name).to_owned(),
            };
            assert_eq!([A, B, 48, 52, 56].map(state), expected);
            assert_eq!(timeline.exits.len(), usize::from(expected == old));
        }
    }
}

#[test]
fn a_zombie_ends() {
    let script = Script::new(2)
        .run(0, 105, 0, A, Preempted)
        .at(100, 0, Step::Exit { tid: A, pid: A })
        .run(110, 120, 0, A, Dead)
        .run(900, 1000, 1, B, Asleep);
    for (format, bytes) in
        [with_compact(&script), script.clone().at(300, 1, Step::Free { tid: A }).on_linux()].concat()
    {
        let timeline = File::new(bytes).timeline();
        assert_eq!(story(&timeline, A), ["running 0-105, ready 105-110, running 110-120"], "{format}");
        assert_eq!(timeline.exits.iter().map(|exit| exit.0).collect::<Vec<_>>(), [at(100)], "{format}");
    }
}

#[test]
fn wake_ups_of_either_kind_both_or_neither() {
    let bare = Script::new(1).run(0, 10, 0, A, Asleep).run(50, 60, 0, A, Asleep);
    let wake = |event| Step::Wake { by: 0, tid: A, from_interrupt: true, event, target: 0 };
    let waking = bare.clone().at(40, 0, wake(WakeEvent::Waking));
    let wakeup = bare.clone().at(40, 0, wake(WakeEvent::Wakeup));
    for script in [waking.clone(), wakeup, waking.at(42, 0, wake(WakeEvent::Wakeup))] {
        for (format, bytes) in with_compact(&script) {
            assert_eq!(
                story(&File::new(bytes).timeline(), A),
                ["running 0-10, waiting 10-40, ready 40-50, running 50-60"],
                "{format}"
            );
        }
    }
    for (format, bytes) in bare.everywhere() {
        let file = File::new(bytes);
        let row = &file.rows("threads trace")[0];
        assert!(row["ready_ns"].is_null() && row["wake_latency_ns"].is_null(), "{format}");
        assert!(file.ok("info trace", &[]).contains("wake latency and wakers are unavailable"), "{format}");
    }
}

#[test]
fn a_reused_tid_is_a_new_lane() {
    let leaders = Script::new(1).at(0, 0, Step::Start { by: 0, tid: 7, pid: 7 }).at(
        1,
        0,
        Step::Start { by: 0, tid: 8, pid: 8 },
    );
    let first = leaders.at(5, 0, Step::Start { by: 7, tid: A, pid: 7 }).run(10, 20, 0, A, Asleep).at(
        30,
        0,
        Step::Exit { tid: A, pid: 7 },
    );
    for (format, bytes) in with_compact(
        &first
            .at(50, 0, Step::Start { by: 8, tid: A, pid: 8 })
            .run(60, 90, 0, A, Asleep)
            .run(95, 100, 0, B, Asleep),
    ) {
        let file = File::new(bytes);
        check_cuts(&file, 7000, 97_000, format);
        for trace in ["trace", "cut"] {
            let rows = file.rows(&format!("threads {trace} --filter {A}"));
            let found: Vec<_> = rows
                .iter()
                .map(|row| (row["pid"].as_u64().unwrap(), row["running_ns"].as_u64().unwrap()))
                .collect();
            assert_eq!(found, [(8, 30 * US), (7, 10 * US)], "{format}");
        }
    }
}

#[test]
fn a_rundown_does_not_split_a_thread() {
    let rundown = |at_end| Step::Rundown { tid: A, pid: 4, at_end };
    let script = Script::new(1)
        .at(1, 0, rundown(false))
        .run(10, 20, 0, A, Asleep)
        .at(30, 0, rundown(true))
        .run(40, 50, 0, A, Asleep);
    let timeline = File::new(etl::write(&script, &Default::default())).timeline();
    assert_eq!(story(&timeline, A), ["running 10-20, waiting 20-40, running 40-50"]);
    assert_eq!((timeline.threads[0].started, timeline.exits.len()), (None, 0));
}

#[test]
fn a_missing_tid_is_not_idle() {
    let script = Script::new(1).switch(0, 0, 0, Preempted, A).at(
        10,
        0,
        Step::Switch { prev: A, leaves: Asleep, next: None },
    );
    let script = script.switch(20, 0, B, Asleep, 0).run(30, 40, 0, A, Asleep);
    for bytes in [
        perfetto::write(&script, false),
        etl::write(&script, &Default::default()),
        perf::write(&script, &Default::default()),
    ] {
        let timeline = File::new(bytes).timeline();
        assert_eq!(
            [15, 25].map(|micros| timeline.cpu(0).cpu_slice_at(at(micros)).unwrap().state),
            [Occupant::Unnamed, Occupant::Idle]
        );
    }
}

#[test]
fn the_last_switch_of_a_dying_thread_has_no_owner() {
    let script = Script::new(1).run(0, 10, 0, A, Asleep).run(20, 35, 0, A, Dead).run(40, 50, 0, B, Asleep);
    let rows = File::new(perf::write(&script, &Default::default())).rows("threads trace");
    assert_eq!(rows.len(), 2);
    assert_eq!(
        ["tid", "pid", "running_ns", "exit_ns"].map(|key| rows[0][key].as_u64().unwrap()),
        [40, 40, 25 * US, 35 * US]
    );
}

#[test]
fn rings_begin_at_different_times() {
    let script =
        Script::new(2).run(0, 100, 0, A, Preempted).switch(810, 1, A, Asleep, 0).run(900, 1000, 0, B, Asleep);
    for (format, bytes) in script.everywhere() {
        let file = File::new(bytes);
        let timeline = file.timeline();
        assert_eq!(story(&timeline, A), ["running 0-100, unknown 100-810, waiting 810-1000"], "{format}");
        assert_eq!(timeline.cpu(1).cpu_slice_at(at(500)).unwrap().state, Occupant::Unknown, "{format}");
        assert!(file.rows("delays trace").is_empty(), "{format}");
        assert!(
            file.ok("info trace", &[]).contains("covered only from 0.000810000 s to 0.001000000 s"),
            "{format}"
        );
    }
}

#[test]
fn a_wrapped_etl_names_threads_that_it_never_introduced() {
    let script = Script::new(2)
        .run(0, 5, 1, 48, Asleep)
        .switch(10, 0, A, Asleep, B)
        .switch(20, 0, B, Asleep, 0)
        .at(30, 0, Step::Rundown { tid: B, pid: 4, at_end: true });
    let timeline =
        File::new(etl::write(&script, &etl::Options { circular: true, ..Default::default() })).timeline();
    assert_eq!(
        [story(&timeline, A), story(&timeline, B)],
        [["unknown 0-10, waiting 10-20"], ["unknown 0-10, running 10-20"]]
    );
    let name = |tid| timeline.thread(timeline.lifetimes(Tid(tid)).next().unwrap()).name.as_deref();
    assert_eq!([A, B].map(name), [None, Some("t44")]);
}

#[test]
fn a_cut_keeps_the_evidence_of_loss() {
    let script = Script::new(2)
        .run(100, 900, 0, A, Asleep)
        .run(0, 480, 1, B, Asleep)
        .at(520, 1, Step::Lost(7))
        .run(520, 1000, 1, B, Asleep)
        .named(A, "worker");
    for (format, bytes) in script.on_linux() {
        let file = File::new(bytes);
        assert_eq!(
            story(&file.timeline(), B),
            ["running 0-480, unknown 480-520, running 520-1000"],
            "{format}"
        );
        check_cuts(&file, 400_000, 600_000, format);
        for cut in ["cut", "cut.pftrace"] {
            let problems = file.json(&format!("info {cut}"))["problems"].clone();
            let row = file.rows(&format!("threads {cut}")).remove(0);
            assert_eq!(
                (problems[0]["kind"].as_str(), problems[0]["count"].as_u64()),
                (Some("lost_events"), Some(7)),
                "{format}"
            );
            assert_eq!(
                (row["name"].as_str(), row["running_ns"].as_u64()),
                (Some("worker"), Some(200 * US)),
                "{format}"
            );
        }
    }
}

#[test]
fn tracepoint_fields_at_unusual_offsets() {
    let script = ping_pong(2);
    let kernel = Kernel { fields_at: 12, ..Kernel::default() };
    let usual = outline(&File::new(tracedat::write(&script, &Default::default())).timeline());
    for bytes in [
        tracedat::write(&script, &tracedat::Options { kernel, ..Default::default() }),
        perf::write(&script, &perf::Options { kernel, ..Default::default() }),
    ] {
        assert_eq!(outline(&File::new(bytes).timeline()), usual);
    }
}

#[test]
fn a_perf_switch_counts_once() {
    for switches in [perf::Switches::CpuWide, perf::Switches::Both] {
        let script = Script::new(1).switch(100, 0, A, Asleep, B);
        let timeline =
            File::new(perf::write(&script, &perf::Options { switches, ..Default::default() })).timeline();
        assert_eq!(
            (timeline.switches, timeline.threads.iter().map(|thread| thread.tid.0).collect::<Vec<_>>()),
            (1, vec![A, B])
        );
    }
}

#[test]
fn switch_records_without_a_cpu() {
    let script = Script::new(1).run(0, 100, 0, A, Asleep).run(200, 300, 0, A, Preempted);
    let file = File::new(perf::write(
        &script,
        &perf::Options { switches: perf::Switches::PerTask, ..Default::default() },
    ));
    assert_eq!(story(&file.timeline(), A), ["running 0-100, waiting 100-200, running 200-300"]);
    assert!(
        file.json("info trace")["cpus"].is_null()
            && file.ok("info trace", &[]).contains("CPU lanes are unavailable")
    );
    assert!(!screen(&mut file.viewer((100, 30))).contains("CPU 0"));
    check_cuts(&file, 50_000, 250_000, "per task");
}

#[test]
fn newer_trace_dat_containers() {
    let script = ping_pong(40);
    let unknown = vec![(999, b"from the future".to_vec())];
    let usual = outline(&File::new(tracedat::write(&script, &Default::default())).timeline());
    for version in [Version::Six, Version::Seven("none"), Version::Seven("zstd")] {
        let bytes = tracedat::write(
            &script,
            &tracedat::Options { version, options: unknown.clone(), ..Default::default() },
        );
        let file = File::new(&bytes);
        file.ok("mark add trace --at 1us", &[]);
        assert_eq!(outline(&file.timeline()), usual);
        assert!(file.bytes().starts_with(&bytes));
    }
}

#[test]
fn newer_etw_event_versions() {
    let script = Script::new(1).run(0, 100, 0, A, Asleep);
    let read = |switch_version, switch_bytes| {
        File::new(etl::write(&script, &etl::Options { switch_version, switch_bytes, ..Default::default() }))
            .timeline()
    };
    for (version, bytes, problems) in
        [(1, 16, vec![]), (2, 24, vec![]), (4, 24, vec![]), (9, 40, vec!["unknown_version"])]
    {
        let timeline = read(version, bytes);
        assert_eq!(
            (story(&timeline, A), problem_kinds(&timeline)),
            (vec!["running 0-100".to_owned()], problems)
        );
    }
    let short = read(2, 20);
    assert_eq!(
        (short.switches, problem_kinds(&short), short.problems.list()[0].count),
        (0, vec!["damaged"], 2)
    );
}

#[test]
fn etw_times_come_from_the_right_clock() {
    let script = Script::new(1).run(1000, 1100, 0, A, Asleep);
    let clocks = [
        (etl::Clock::Counter { hertz: 3_000_000 }, 1 << 60),
        (etl::Clock::SystemTime, etl::START_FILETIME),
        (etl::Clock::Cycles { megahertz: 2600 }, 1 << 50),
    ];
    for (clock, first_tick) in clocks {
        let file = File::new(etl::write(&script, &etl::Options { clock, first_tick, ..Default::default() }));
        let info = file.json("info trace");
        assert_eq!(
            [&file.rows("threads trace")[0]["running_ns"], &info["start_ns"], &info["end_ns"]],
            [100_000, 1_000_000, 1_100_000]
        );
        assert_eq!(info["zero_wall_clock"], "2020-01-01T00:00:00Z");
        assert_eq!(file.rows("mark add trace --at 2020-01-01T00:00:00.001050007Z")[0]["at_ns"], 1_050_007);
        assert_eq!(file.rows("mark list trace")[0]["at_ns"], 1_050_007);
    }
}

#[test]
fn names_that_contain_separators() {
    let names: [&[u8]; 9] = [
        b"net: rx 1",
        b"Web Content",
        b"a-1 [2]",
        b"esc\x1b[31m",
        b"caf\xc3",
        b"x ==> next_pid",
        b"p prev_pid=7",
        b"a pid=1 prio=2",
        b"k:1 [5] S ==> ",
    ];
    let add = |script: Script, (turn, name): (u32, &[u8])| {
        let tid = 100 + turn;
        let at = u64::from(turn) * 10;
        script.named(tid, name).interrupt(at, 0, 0, tid).run(at + 1, at + 3, 0, tid, Asleep)
    };
    let script = (0..).zip(names).fold(Script::new(1), add);
    for (format, bytes) in [script.on_linux(), vec![("plugin", text::write(&script, Style::Plugin))]].concat()
    {
        let file = File::new(bytes);
        let timeline = file.timeline();
        let found: Vec<_> =
            timeline.threads.iter().map(|thread| (thread.tid.0, thread.name.clone().unwrap())).collect();
        assert_eq!(
            found,
            (100..).zip(names.map(|name| String::from_utf8_lossy(name).into_owned())).collect::<Vec<_>>(),
            "{format}"
        );
        assert!(timeline.problems.list().is_empty(), "{format}");
        assert!(
            !(file.ok("threads trace", &[]) + &file.ok("snapshot trace", &[])).contains('\x1b'),
            "{format}"
        );
    }
}

#[test]
fn two_spellings_of_one_event() {
    let script = ping_pong(3).named(11, "kworker/1:2");
    let read = |style| File::new(text::write(&script, style)).json("threads trace");
    assert_eq!(read(Style::Keyed)[0]["name"], "kworker/1:2");
    for style in [Style::KeyedWithSuccess, Style::Plugin, Style::PluginWithSuccess] {
        assert_eq!(read(style), read(Style::Keyed));
    }
}

#[test]
fn a_thread_leaves_one_cpu_and_enters_another_in_the_same_tick() {
    let script = Script::new(2)
        .switch(0, 1, 0, Preempted, A)
        .switch(50, 0, 0, Preempted, A)
        .switch(50, 1, A, Preempted, 0)
        .switch(90, 0, A, Asleep, 0);
    for (format, bytes) in script.everywhere() {
        assert_eq!(story(&File::new(bytes).timeline(), A), ["running 0-50, running 50-90"], "{format}");
    }
}

#[test]
fn an_exec_swaps_two_tids() {
    let start = Script::new(2)
        .at(0, 0, Step::Start { by: 0, tid: A, pid: A })
        .switch(1, 0, 0, Preempted, A)
        .at(5, 0, Step::Start { by: A, tid: B, pid: A });
    let exiting = start.switch(10, 1, 0, Preempted, B).at(20, 0, Step::Exit { tid: A, pid: A });
    // The leader's last switch can come before it loses its tid, or after.
    for leader_leaves_as in [A, B] {
        let script = exiting
            .clone()
            .switch(30, 0, leader_leaves_as, Dead, 0)
            .switch(40, 1, A, Asleep, 0)
            .run(60, 70, 1, A, Asleep);
        for (format, bytes) in [script.on_linux(), vec![("compact", perfetto::write(&script, true))]].concat()
        {
            let file = File::new(bytes);
            let timeline = file.timeline();
            assert_eq!(
                story(&timeline, A),
                ["unknown 0-1, running 1-30", "unknown 5-10, running 10-40, waiting 40-60, running 60-70"],
                "{format}"
            );
            assert_eq!((timeline.exits.len(), problem_kinds(&timeline)), (1, vec![]), "{format}");
            check_cuts(&file, 35_000, 65_000, format);
        }
    }
}
