//! The documented library: consumers, their schedule, stopping, and marks.

use std::cell::RefCell;
use std::collections::HashMap;

use runlane::{Consumer, ConsumerSchedule, MarkError, ThreadExit, Tid, Trace, Unsaved};

use crate::harness::File;
use crate::support::script::{Script, Step};
use crate::support::simulation::simulate;
use crate::support::{etl, samples};

struct LateCounter(u32);

impl Consumer<ThreadExit> for LateCounter {
    fn consume(&mut self, _: &ThreadExit) {
        self.0 += 1;
    }

    fn schedule(&self) -> ConsumerSchedule {
        ConsumerSchedule::SecondPass
    }
}

#[test]
fn a_second_pass_sees_what_the_first_gathered() {
    let script = Script::new(1).at(10, 0, Step::Exit { tid: 40, pid: 4 }).at(
        90,
        0,
        Step::Rundown { tid: 44, pid: 4, at_end: true },
    );
    let file = File::new(etl::write(&script, &Default::default()));
    let trace = Trace::open(&file.path).unwrap();
    let names = RefCell::new(HashMap::new());
    let mut known_early = Vec::new();
    let mut known_late = Vec::new();
    let mut counter = LateCounter(0);
    let mut stream = trace.stream();
    stream.use_thread_exit_events_in(ConsumerSchedule::SecondPass, |_| {
        known_late.push(names.borrow().contains_key(&Tid(44)))
    });
    stream.use_thread_exit_events(|_| known_early.push(names.borrow().contains_key(&Tid(44))));
    stream.use_thread_info_events(|info| drop(names.borrow_mut().insert(info.tid, info.name.clone())));
    stream.use_thread_exit_consumer(&mut counter);
    assert_eq!(stream.process().unwrap().passes, 2);
    assert_eq!((known_early, known_late, counter.0), (vec![false], vec![true], 1));
}

#[test]
fn only_the_passes_and_kinds_that_are_asked_for() {
    // Its switches are too short to decode, which nobody who does not ask for them should hear of.
    let file = File::new(etl::write(
        &samples::ping_pong(3),
        &etl::Options { switch_bytes: 8, ..Default::default() },
    ));
    let trace = Trace::open(&file.path).unwrap();
    let mut wake_ups = 0;
    assert_eq!(trace.stream().process().unwrap().passes, 0);
    let mut stream = trace.stream();
    stream.use_wake_up_events_in(ConsumerSchedule::SecondPass, |_| wake_ups += 1);
    let outcome = stream.process().unwrap();
    assert_eq!((outcome.passes, outcome.problems.len(), wake_ups), (1, 0, 6));
}

#[test]
fn events_come_in_time_order_with_progress() {
    let script = simulate(5, 30_000).script;
    let expected: Vec<u64> =
        script.steps.iter().filter(|step| matches!(step.2, Step::Switch { .. })).map(|step| step.0).collect();
    for (name, bytes) in [
        script.everywhere(),
        vec![("compact", etl::write(&script, &etl::Options { compact: true, ..Default::default() }))],
    ]
    .concat()
    {
        let file = File::new(bytes);
        let trace = Trace::open(&file.path).unwrap();
        let mut times = Vec::new();
        let mut fractions = Vec::new();
        let mut stream = trace.stream();
        stream
            .use_context_switches(|switch| times.push(switch.time.nanos()))
            .on_progress(|progress| fractions.push(progress.fraction));
        stream.process().unwrap();
        assert!(times == expected, "{name}");
        assert!(fractions.len() > 2 && fractions.is_sorted() && fractions.last() == Some(&1.0), "{name}");
    }
}

#[test]
fn a_consumer_or_another_thread_stops_the_stream() {
    let file = File::demo();
    let trace = Trace::open(&file.path).unwrap();
    for from_thread in [false, true] {
        let mut seen = 0;
        let mut second = 0;
        let mut stream = trace.stream();
        let handle = stream.stop_handle();
        let count = &mut seen;
        stream.use_context_switches(move |_| {
            *count += 1;
            match (*count, from_thread) {
                (10, true) => std::thread::scope(|scope| drop(scope.spawn(|| handle.stop()))),
                (10, false) => handle.stop(),
                _ => {}
            }
        });
        stream.use_marks_in(ConsumerSchedule::SecondPass, |_| second += 1);
        assert!(stream.process().unwrap().stopped);
        assert_eq!((seen, second), (10, 0));
    }
}

#[test]
fn each_refusal_of_a_mark_has_its_own_error() {
    let file = File::demo();
    let trace = Trace::open(&file.path).unwrap();
    let original = file.bytes();
    let at = trace.time_zero().unwrap() + 1000;
    assert!(matches!(
        trace.comment_mark_at(at, None, &"é".repeat(256)),
        Err(MarkError::TextTooLong { chars: 256, .. })
    ));
    assert!(matches!(trace.comment_mark_at(at, Some(1 << 31), ""), Err(MarkError::IdOutOfRange)));
    assert!(matches!(
        trace.comment_mark_at(at + 60_000_000_000, None, ""),
        Err(MarkError::OutsideRecording { .. })
    ));
    assert!(matches!(trace.comment_mark_range(at + 1, at, None, ""), Err(MarkError::EndsBeforeStart)));
    assert_eq!(file.bytes(), original);

    let highest = trace.comment_mark_at(at, Some(runlane::MAX_MARK_ID), "a").unwrap();
    assert_eq!(trace.comment_mark_at(at, None, "b").unwrap().id, Some(1));
    trace.change_mark(&highest, "c").unwrap();
    assert!(matches!(trace.remove_mark(&highest), Err(MarkError::NotFound)));
    assert_eq!(file.mark_texts(), ["b", "c"]);

    let mut permissions = std::fs::metadata(&file.path).unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(&file.path, permissions).unwrap();
    assert!(matches!(
        trace.comment_mark_at(at, None, ""),
        Err(MarkError::Unsaved { reason: Unsaved::ReadOnly, .. })
    ));
}

struct Counter(usize);

impl<E> Consumer<E> for Counter {
    fn consume(&mut self, _: &E) {
        self.0 += 1;
    }
}

/// Each way to ask for a kind of event delivers as many as the trace has.
macro_rules! expect_of_each_method {
    ($trace:expr, $($count:literal $event:ident: $plain:ident, $scheduled:ident, $object:ident;)*) => {$({
let mut counts = [0; 4];
let mut counters = [Counter(0), Counter(0)];
let [plain, scheduled, on, on_in] = &mut counts;
let [object, on_consumer] = &mut counters;
        let mut stream = $trace.stream();
        stream.$plain(|_| *plain += 1).$scheduled(ConsumerSchedule::SecondPass, |_| *scheduled += 1).$object(object);
        stream.on::<runlane::$event>(|_| *on += 1).on_consumer::<runlane::$event>(on_consumer);
        stream.on_in::<runlane::$event>(ConsumerSchedule::SecondPass, |_| *on_in += 1);
        assert_eq!(stream.process().unwrap().passes, 2);
        assert_eq!((counts, counters.map(|counter| counter.0)), ([$count; 4], [$count; 2]), stringify!($event));
    })*};
}

#[test]
fn every_method_delivers_its_kind_of_event() {
    let script = samples::ping_pong(3)
        .at(400, 0, Step::Start { by: 0, tid: 40, pid: 4 })
        .at(410, 0, Step::Start { by: 0, tid: 44, pid: 4 })
        .at(420, 0, Step::Exit { tid: 40, pid: 4 })
        .at(430, 0, Step::Marker { by: 0, text: "here".to_owned() });
    let file = File::new(etl::write(&script, &etl::Options { compact: true, ..Default::default() }));
    let trace = Trace::open(&file.path).unwrap();
    expect_of_each_method! {
        trace,
        12 ContextSwitch: use_context_switches, use_context_switches_in, use_context_switch_consumer;
        12 CompactContextSwitch:
            use_compact_context_switch_events, use_compact_context_switch_events_in, use_compact_context_switch_consumer;
        6 WakeUp: use_wake_up_events, use_wake_up_events_in, use_wake_up_consumer;
        2 ThreadStart: use_thread_start_events, use_thread_start_events_in, use_thread_start_consumer;
        1 ThreadExit: use_thread_exit_events, use_thread_exit_events_in, use_thread_exit_consumer;
        3 ThreadInfo: use_thread_info_events, use_thread_info_events_in, use_thread_info_consumer;
        1 Mark: use_marks, use_marks_in, use_mark_consumer;
    }
    let options = etl::Options::default();
    let file = File::new(options.file(&[vec![options.process(options.first_tick, 4, "a.exe")]]));
    let trace = Trace::open(&file.path).unwrap();
    expect_of_each_method!(trace, 1 Process: use_process_events, use_process_events_in, use_process_consumer;);
}

#[test]
fn every_released_json_key_is_there() {
    const WHO: &str = "tid pid name process";
    const TOTALS: &str = "running_ns ready_ns wake_latency_ns preempted_ns waiting_ns uninterruptible_ns unknown_ns \
                          switches migrations waits";
    const INFO: &str = "format cpus threads switches exits marks recorded_marks start_ns end_ns covered_from_ns \
                        zero_clock_ns zero_wall_clock has_wake_ups is_cut coverage notes problems stacks tracks contents";
    let file = File::demo();
    file.ok("mark add trace --at 1s here", &[]);
    let reports: [(&str, &str, &[&str]); 13] = [
        ("info trace", "", &[INFO]),
        (
            "info trace",
            "/coverage",
            &["summary is_complete uncovered_cpus watched_threads gap_ns suspended_ns"],
        ),
        ("threads trace", "/0", &[WHO, TOTALS, "start_ns exit_ns"]),
        ("threads trace", "/0/waits/0", &["reason waiting_ns"]),
        ("threads trace --by process", "/0", &["pid process threads", TOTALS]),
        ("threads trace --by cpu", "/0", &["cpu running_ns idle_ns unknown_ns switches"]),
        ("exits trace", "/0", &[WHO, "at_ns lifetime_ns"]),
        ("delays trace", "/0", &[WHO, "duration_ns at_ns cpu cause ran_instead idle_ns idle_cpus"]),
        ("delays trace --filter audio", "/0/ran_instead/0", &["tid name process running_ns priority"]),
        ("why trace --tid 199", "", &["chain wait_ns unexplained_ns ends_at"]),
        ("why trace --tid 199", "/chain/0", &[WHO, "at_ns explains_ns running_ns ready_ns woken_by"]),
        ("mark list trace", "/0", &["id at_ns end_ns tid text"]),
        (
            "export trace -o -",
            "/0",
            &[WHO, "state start_ns end_ns duration_ns cpu priority reason waker_tid"],
        ),
    ];
    for (command, place, keys) in reports {
        let answer = file.json(command);
        for key in keys.iter().flat_map(|keys| keys.split_whitespace()) {
            assert!(answer.pointer(&format!("{place}/{key}")).is_some(), "{command} has no {place}/{key}");
        }
    }
}
