//! Simulated runs with CPUs, threads or intervals of time left out, against the complete runs.

use runlane::WaitReason;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Interval, Occupant, ReadyCause, Span, State};

use crate::harness::{File, check_cuts, seeds};
use crate::support::script::{EPOCH, Script, Step};
use crate::support::simulation::{Simulation, Truth, simulate_queues};

const STEPS: usize = 1500;

fn agrees(state: State, truth: Truth) -> bool {
    match (state, truth) {
        (State::Unknown, _) => true,
        (State::Running { cpu, .. }, Truth::Running(real)) => cpu == Some(real),
        (State::Ready { cause, .. }, Truth::Preempted) => cause == ReadyCause::Preempted,
        (State::Ready { cause, .. }, Truth::Woken(_)) => cause != ReadyCause::Preempted,
        (State::Waiting(reason), Truth::Asleep) => reason != WaitReason::UNINTERRUPTIBLE,
        (State::Waiting(reason), Truth::Blocked) => reason != WaitReason::SLEEP,
        _ => false,
    }
}

/// Each true interval of a tid, or of all, that shares time with `span`.
fn truths(truth: &Simulation, tid: Option<u32>, span: Span) -> impl Iterator<Item = (u32, u64, Truth)> {
    let lives = truth.lives.iter().filter(move |life| tid.is_none_or(|tid| tid == life.tid));
    let intervals = lives.flat_map(|life| life.intervals(truth.end).map(|interval| (life.tid, interval)));
    let shared = move |(tid, (from, to, state)): (u32, (u64, u64, Truth))| {
        (tid, to.min(span.to.nanos()).saturating_sub(from.max(span.from.nanos())), state)
    };
    intervals.map(shared).filter(|&(_, nanos, _)| nanos > 0)
}

/// Returns how much thread time is known.
#[track_caller]
fn check_agreement(truth: &Simulation, timeline: &Timeline, label: &str) -> u64 {
    let mut known = 0;
    for thread in timeline.thread_indices() {
        let tid = timeline.thread(thread).tid.0;
        let intervals = timeline.lane(thread).intervals_in(Span::ALL);
        for Interval { span, state } in intervals.filter(|interval| interval.state != State::Unknown) {
            let agreeing = truths(truth, Some(tid), span).filter(|&(.., real)| agrees(state, real));
            let agreed: u64 = agreeing.map(|(_, nanos, _)| nanos).sum();
            let real = || truths(truth, Some(tid), span).collect::<Vec<_>>();
            assert!(
                agreed == span.nanos(),
                "{label}: tid {tid} is {state:?} in {span:?}, not {:?}; {:?}",
                real(),
                timeline.coverage
            );
            known += agreed;
        }
    }
    for (cpu, lane) in (0..).zip(timeline.cpus()) {
        for Interval { span, state } in lane.cpu_slices_from(timeline.span.from).step_by(3) {
            let runs = truths(truth, None, span).filter(|&(.., real)| real == Truth::Running(cpu));
            let runs: Vec<(u32, u64)> = runs.map(|(tid, nanos, _)| (tid, nanos)).collect();
            let is_right = match state {
                Occupant::Idle => runs.is_empty(),
                Occupant::Thread(thread) => {
                    runs == [(timeline.thread(thread).tid.0, span.nanos())] || span.nanos() == 0
                }
                Occupant::Unknown | Occupant::Unnamed => true,
            };
            assert!(
                is_right,
                "{label}: CPU {cpu} has {state:?} in {span:?}, not {runs:?}; {:?}",
                timeline.coverage
            );
        }
    }
    known
}

/// Every format must agree with the truth, still know something, and cut as it answers.
fn check(truth: &Simulation, files: Vec<(&str, Vec<u8>)>, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let to_cut = random.usize(..files.len());
    for (number, (format, bytes)) in files.into_iter().enumerate() {
        let file = File::new(bytes);
        let label = format!("{format}, seed {seed}");
        let timeline = file.timeline();
        assert!(check_agreement(truth, &timeline, &label) > 0, "{label}");
        if number == to_cut {
            let steps = truth.script.steps.iter().map(|step| step.0);
            let times: Vec<u64> =
                steps.filter(|&time| timeline.span.contains(runlane::Time::from_nanos(time))).collect();
            let first = random.usize(..times.len() / 2);
            let [from, to] =
                [first, first + times.len() / 4].map(|at| (times[at] - timeline.clock.zero.nanos()) as i64);
            check_cuts(&file, from, to, &label);
        }
    }
}

/// A CPU, and a time on it that starts and ends with different threads there. Otherwise nothing would show the loss.
fn lost_range(script: &Script, seed: u64) -> (u32, std::ops::Range<u64>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let cpu = random.u32(..script.cpus);
    let switch = |&(time, on, ref step): &(u64, u32, Step)| match *step {
        Step::Switch { prev, .. } if on == cpu => Some((time, prev)),
        _ => None,
    };
    let switches: Vec<(u64, u32)> = script.steps.iter().filter_map(switch).collect();
    let first = random.usize(switches.len() / 4..switches.len() / 2);
    let later =
        switches[first + switches.len() / 5..].iter().find(|later| later.1 != switches[first].1).unwrap();
    (cpu, switches[first].0..later.0)
}

#[test]
fn a_complete_run_is_never_unknown() {
    for seed in seeds(8) {
        let truth = simulate_queues(seed, STEPS);
        let intervals = truth.lives.iter().flat_map(|life| life.intervals(truth.end));
        let all: u64 =
            intervals.filter(|interval| interval.2 != Truth::Unknown).map(|(from, to, _)| to - from).sum();
        for (format, bytes) in truth.script.everywhere() {
            let file = File::new(bytes);
            assert_eq!(check_agreement(&truth, &file.timeline(), format), all, "{format}, seed {seed}");
        }
    }
}

#[test]
fn with_a_cpu_left_out() {
    for seed in seeds(8) {
        let truth = simulate_queues(seed, STEPS);
        check(&truth, truth.script.without_cpu(seed as u32 % truth.script.cpus).everywhere(), seed);
    }
}

#[test]
fn with_a_loss_that_the_recorder_noted() {
    for seed in seeds(8) {
        let truth = simulate_queues(seed, STEPS);
        let (cpu, times) = lost_range(&truth.script, seed);
        check(&truth, truth.script.losing(cpu, times).on_linux(), seed);
    }
}

#[test]
fn with_a_stretch_silently_missing() {
    for seed in seeds(8) {
        let truth = simulate_queues(seed, STEPS);
        let (cpu, times) = lost_range(&truth.script, seed);
        check(&truth, truth.script.without_stretch(cpu, times).everywhere(), seed);
    }
}

#[test]
fn with_a_cpu_that_starts_late_or_stops_early() {
    for seed in seeds(8) {
        let truth = simulate_queues(seed, STEPS);
        let (cpu, times) = lost_range(&truth.script, seed);
        let times = if seed % 2 == 0 { EPOCH..times.end } else { times.start..u64::MAX };
        check(&truth, truth.script.without_stretch(cpu, times).everywhere(), seed);
    }
}

#[test]
fn with_only_some_threads() {
    for seed in seeds(8) {
        let truth = simulate_queues(seed, STEPS);
        let tids = &[100, 102, 103][..1 + seed as usize % 3];
        check(&truth, truth.script.only_threads(tids).everywhere(), seed);
    }
}

#[test]
fn with_only_what_happens_within_some_threads() {
    for seed in seeds(8) {
        let truth = simulate_queues(seed, STEPS);
        let tids = &[100, 102, 103][..1 + seed as usize % 3];
        for (format, bytes) in truth.script.only_within_threads(tids).on_linux() {
            check_agreement(&truth, &File::new(bytes).timeline(), &format!("{format}, seed {seed}"));
        }
    }
}
