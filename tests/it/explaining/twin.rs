//! Paths of simulated machines, against a twin that asks about one instant at a time, and against cuts.

use std::collections::BTreeMap;

use runlane::{Time, Trace};
use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{Cause, Question, Replay, Step, Topic, explain};

use runlane_model::load::activity::load_activity;
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span, State, ThreadIndex};

use crate::harness::{File, seeds};
use crate::support::simulation::simulate;
use crate::support::{perf, perfetto};

/// Whose time it is at an instant, and in what state, found by reading whole lanes.
fn twin(timeline: &Timeline, mut thread: ThreadIndex, time: Time) -> (ThreadIndex, &'static str) {
    for _ in 0..64 {
        let lane: Vec<_> = timeline.lane(thread).intervals_in(timeline.span).collect();
        let Some(at) = lane.iter().position(|own| own.span.from <= time && time < own.span.to) else {
            let is_unborn = timeline.thread(thread).started.is_some_and(|born| time < born);
            match lane
                .iter()
                .take(2)
                .find_map(|first| first.state.wake()?.waker.thread())
                .filter(|_| is_unborn)
            {
                Some(creator) => thread = creator,
                None => return (thread, "unknown"),
            }
            continue;
        };
        let waker = lane.get(at + 1).and_then(|next| next.state.wake()?.waker.thread());
        match (lane[at].state, waker.filter(|&waker| waker != thread)) {
            (State::Waiting(_), Some(waker)) => thread = waker,
            (state, _) => return (thread, state.name()),
        }
    }
    panic!("no simulated chain is so long")
}

fn with_paths(file: &File, name: &str, use_them: impl FnOnce(&Timeline, &LoadedTrace)) {
    let trace = Trace::open(file.beside(name)).unwrap();
    let monitor = Monitor::default();
    let timeline = runlane_model::load::load(&trace, &monitor).unwrap();
    let activity = load_activity(&trace, &timeline, Kinds::ACTIVITY, &monitor).unwrap();
    use_them(&timeline, &LoadedTrace::new(&timeline, &activity, None));
}

fn some_range(whole: Span, random: &mut fastrand::Rng) -> Span {
    let from = whole.from + random.u64(..whole.nanos() / 2);
    Span::new(from, from + random.u64(whole.nanos() / 9..whole.nanos() / 2))
}

#[test]
fn paths_tile_their_range_and_equal_the_twins() {
    let mut followed = 0;
    for seed in seeds(16) {
        let file = File::new(perfetto::write(&simulate(seed, 600).script, false));
        with_paths(&file, "trace", |timeline, loaded| {
            let mut random = fastrand::Rng::with_seed(seed);
            for thread in timeline.thread_indices() {
                let span = some_range(timeline.span, &mut random);
                let path = loaded.path(thread, span);
                let life = timeline.lane(thread).life().clipped_to(span);
                let end = path.iter().try_fold(life.from, |from, step| {
                    (step.span.from == from && from < step.span.to).then_some(step.span.to)
                });
                assert_eq!(end, Some(life.to), "seed {seed}");
                for step in path.iter().filter(|step| !step.is_inferred) {
                    for time in [step.span.from, step.span.from + (step.span.nanos() - 1)] {
                        assert_eq!(
                            (step.thread, step.state.name()),
                            twin(timeline, thread, time),
                            "seed {seed}: {step:?}"
                        );
                    }
                    followed += usize::from(step.thread != thread);
                }
            }
        });
    }
    assert!(followed > 100, "only {followed} steps were on other threads");
}

/// The twin's time for each thread and state, found by asking about every span between two changes of any lane.
fn twin_sums(
    timeline: &Timeline,
    thread: ThreadIndex,
    span: Span,
) -> BTreeMap<(ThreadIndex, &'static str), u64> {
    let all = timeline.thread_indices().flat_map(|thread| timeline.lane(thread).intervals_in(timeline.span));
    let mut edges: Vec<Time> =
        all.flat_map(|own| [own.span.from, own.span.to]).map(|time| span.clamp(time)).collect();
    edges.extend([span.from, span.to]);
    edges.sort();
    edges.dedup();
    let mut sums = BTreeMap::new();
    for pair in edges.windows(2) {
        *sums.entry(twin(timeline, thread, pair[0])).or_default() += pair[1] - pair[0];
    }
    sums
}

#[test]
fn a_breakdown_adds_up_and_equals_the_twins() {
    let mut compared = 0;
    for seed in seeds(6) {
        let file = File::new(perfetto::write(&simulate(seed, 300).script, false));
        with_paths(&file, "trace", |timeline, loaded| {
            let span = some_range(timeline.span, &mut fastrand::Rng::with_seed(seed));
            for thread in timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, span)) {
                let life = timeline.lane(thread).life().clipped_to(span);
                let explanation = explain(loaded, &Question::new(Topic::Threads(vec![thread]), Some(span)));
                let sums = explanation.subjects[0].by_cause();
                assert_eq!(sums.total(), life.nanos(), "seed {seed}");
                for subject in &explanation.subjects {
                    assert_eq!(subject.by_cause().total(), subject.nanos, "seed {seed}");
                }
                // The twin infers nothing, and knows no locks.
                if explanation.route.unwrap().steps.iter().any(|step| step.is_inferred)
                    || sums.of(Cause::Lock) > 0
                {
                    continue;
                }
                let twin = twin_sums(timeline, thread, life);
                let in_twin = |is_wanted: &dyn Fn(ThreadIndex, &str) -> bool| -> u64 {
                    twin.iter()
                        .filter(|((own, state), _)| is_wanted(*own, state))
                        .map(|(_, nanos)| nanos)
                        .sum()
                };
                let ready =
                    [Cause::Starved, Cause::Affinity, Cause::Overload, Cause::Throttled, Cause::WakeLatency];
                assert_eq!(
                    [
                        sums.of(Cause::Compute) + sums.of(Cause::Dependency),
                        ready.map(|cause| sums.of(cause)).iter().sum(),
                        sums.of(Cause::Sleep) + sums.of(Cause::Unknown)
                    ],
                    [
                        in_twin(&|_, state| state == "running"),
                        in_twin(&|_, state| state == "ready"),
                        in_twin(&|_, state| matches!(state, "waiting" | "unknown"))
                    ],
                    "seed {seed}"
                );
                assert_eq!(
                    sums.of(Cause::Compute),
                    timeline.lane(thread).totals(life).running,
                    "seed {seed}"
                );
                compared += 1;
            }
        });
    }
    assert!(compared >= 20, "only {compared} threads were compared");
}

#[test]
fn a_replay_with_nothing_shortened_gives_the_recording_back() {
    for seed in seeds(16) {
        let script = simulate(seed, 600).script;
        let without_wake_ups =
            perf::Options { switches: perf::Switches::PerTask, ..perf::Options::default() };
        for bytes in [perfetto::write(&script, false), perf::write(&script, &without_wake_ups)] {
            with_paths(&File::new(bytes), "trace", |timeline, loaded| {
                let span = some_range(timeline.span, &mut fastrand::Rng::with_seed(seed));
                let life = |thread: ThreadIndex| timeline.lane(thread).life().clipped_to(span);
                let threads: Vec<ThreadIndex> =
                    timeline.thread_indices().filter(|&own| life(own).nanos() > 0).collect();
                let replay = Replay::new(loaded, &threads, &threads, &loaded.path(threads[0], span), span);
                let recorded: Vec<_> = threads.iter().map(|&thread| (thread, life(thread).to)).collect();
                assert_eq!(replay.unchanged_ends(), recorded, "seed {seed}");
            });
        }
    }
}

#[test]
fn a_cut_is_explained_as_its_range_was() {
    for seed in seeds(8) {
        let file = File::new(perfetto::write(&simulate(seed, 600).script, false));
        let mut span = Span::ALL;
        let paths = |timeline: &Timeline, loaded: &LoadedTrace, span: Span| {
            let tid = |thread: ThreadIndex| timeline.thread(thread).tid;
            let told =
                |step: &Step| (step.span, tid(step.thread), step.label.cause, step.label.holder().map(tid));
            let all = timeline
                .thread_indices()
                .map(|thread| (tid(thread), loaded.path(thread, span).iter().map(told).collect::<Vec<_>>()));
            let mut all: Vec<_> = all.filter(|(_, path)| !path.is_empty()).collect();
            all.sort_by_key(|(tid, path)| (*tid, path[0].0.from));
            all
        };
        let mut wanted = Vec::new();
        with_paths(&file, "trace", |timeline, loaded| {
            span = some_range(timeline.span, &mut fastrand::Rng::with_seed(seed));
            wanted = paths(timeline, loaded, span);
        });
        let range = [span.from, span.to]
            .map(|time| format!("@{}.{:09}", time.nanos() / 1_000_000_000, time.nanos() % 1_000_000_000));
        file.ok(&format!("export trace --from {} --to {} -o cut", range[0], range[1]), &[]);
        with_paths(&file, "cut", |timeline, loaded| {
            let found = paths(timeline, loaded, span);
            assert_eq!(found.len(), wanted.len(), "seed {seed}");
            for ((tid, found), (_, wanted)) in found.iter().zip(&wanted) {
                assert_eq!(
                    found.iter().zip(wanted).find(|(one, other)| one != other),
                    None,
                    "seed {seed}, tid {tid}"
                );
            }
        });
    }
}

#[test]
fn a_cut_of_the_demo_has_the_findings_of_its_range() {
    let file = File::shop();
    let range = "--from 0.3s --to 1.3s";
    file.ok(&format!("export trace {range} --with-symbols -o cut"), &[]);
    assert_eq!(file.json("explain cut"), file.json(&format!("explain trace {range}")));
    assert_eq!(file.json("explain cut")["findings"][0]["cause"], "lock");
}
