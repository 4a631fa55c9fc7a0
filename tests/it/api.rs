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
    let (names, mut known_early, mut known_late, mut counter) =
        (RefCell::new(HashMap::new()), Vec::new(), Vec::new(), LateCounter(0));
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
    let (trace, mut wake_ups) = (Trace::open(&file.path).unwrap(), 0);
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
        let (trace, mut times, mut fractions) = (Trace::open(&file.path).unwrap(), Vec::new(), Vec::new());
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
        let (mut seen, mut second) = (0, 0);
        let mut stream = trace.stream();
        let (handle, count) = (stream.stop_handle(), &mut seen);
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
    let (trace, original) = (Trace::open(&file.path).unwrap(), file.bytes());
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
