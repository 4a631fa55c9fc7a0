//! Paths of simulated machines, against a twin that asks about one instant at a time, and against cuts.

use runlane::{Time, Trace};
use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::Step;

use runlane_model::load::activity::load_activity;
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Kinds, Span, State, ThreadIndex};

use crate::harness::{File, seeds};
use crate::support::perfetto;
use crate::support::simulation::simulate;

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

#[test]
fn a_cut_is_explained_as_its_range_was() {
    for seed in seeds(8) {
        let file = File::new(perfetto::write(&simulate(seed, 600).script, false));
        let mut span = Span::ALL;
        let paths = |timeline: &Timeline, loaded: &LoadedTrace, span: Span| {
            let tid = |thread: ThreadIndex| timeline.thread(thread).tid;
            let told = |step: &Step| {
                (step.span, tid(step.thread), step.verdict.cause, step.verdict.blame.thread().map(tid))
            };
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
