//! The indexed timeline against plain sums over a simulated scheduler's true history.

use runlane::{Time, WaitReason};
use runlane_analysis::contention;
use runlane_analysis::delays::{self, DelaySearch};
use runlane_analysis::filter::Filter;
use runlane_analysis::graph::chain;
use runlane_analysis::ranking;
use runlane_model::timeline::{GroupIndex, IntervalKind, Shares, Timeline};
use runlane_model::tracks::{Columns, Item, LaneAddress, Owner, TrackContext, TrackId};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Occupant, Span, ThreadIndex};

use crate::harness::{File, check_cuts, outline, seeds};
use crate::support::script::{EPOCH, Step};
use crate::support::simulation::{Life, Simulation, Truth, simulate};
use crate::support::{etl, perfetto, samples};

struct Case {
    truth: Simulation,
    timeline: Timeline,
    /// For each life.
    threads: Vec<ThreadIndex>,
    random: fastrand::Rng,
}

/// From a few rows to thousands for each lane, so that blocks, tallies and the levels of peaks all come in.
fn cases() -> impl Iterator<Item = Case> {
    (0..12).map(|seed| {
        let truth = simulate(seed, [60, 2000, 40_000][seed as usize % 3]);
        let timeline = File::new(perfetto::write(&truth.script, false)).timeline();
        let thread = |life: &Life| {
            timeline.lifetime_at(runlane::Tid(life.tid), Time::from_nanos(life.changes[0].0)).unwrap()
        };
        Case {
            threads: truth.lives.iter().map(thread).collect(),
            truth,
            timeline,
            random: fastrand::Rng::with_seed(seed),
        }
    })
}

impl Case {
    /// Half of them on an event, where off-by-one errors live.
    fn times(&mut self, count: usize) -> Vec<Time> {
        let steps = &self.truth.script.steps;
        let first = self.random.usize(..steps.len());
        let reach = (1 << self.random.u32(..17)).min(steps.len() - first);
        let mut time = || {
            steps[first + self.random.usize(..reach)].0
                + u64::from(self.random.bool()) * self.random.u64(..5000)
        };
        let mut times: Vec<Time> = (0..count).map(|_| Time::from_nanos(time())).collect();
        times.sort();
        times
    }

    fn span(&mut self) -> Span {
        let times = self.times(2);
        Span::new(times[0], times[1])
    }

    fn sum(&self, life: &Life, span: Span, is_wanted: impl Fn(Truth) -> bool) -> u64 {
        let overlap = |(from, to, _): (u64, u64, Truth)| {
            to.min(span.to.nanos()).saturating_sub(from.max(span.from.nanos()))
        };
        life.intervals(self.truth.end).filter(|interval| is_wanted(interval.2)).map(overlap).sum()
    }
}

fn is_running(state: Truth) -> bool {
    matches!(state, Truth::Running(_))
}

fn is_ready(state: Truth) -> bool {
    matches!(state, Truth::Woken(_) | Truth::Preempted)
}

fn is_waiting(state: Truth) -> bool {
    matches!(state, Truth::Asleep | Truth::Blocked)
}

#[test]
fn threads_are_put_in_the_order_of_their_totals() {
    let filter = Filter::default();
    let monitor = Monitor::default();
    for mut case in cases() {
        for order in ranking::Measure::ALL {
            let span = case.span();
            let timeline = &case.timeline;
            let tallies = ranking::by_thread(timeline, span, &filter, order, &monitor);
            let threads: Vec<_> = tallies.iter().map(|tally| tally.thread).collect();
            assert_eq!(ranking::threads_in_order(timeline, span, &filter, order, &monitor), threads);
        }
    }
}

#[test]
fn totals_of_any_range() {
    for mut case in cases() {
        for _ in 0..30 {
            let span = case.span();
            for (life, &thread) in case.truth.lives.iter().zip(&case.threads) {
                let lane = case.timeline.lane(thread);
                let totals = lane.totals(span);
                let shares = lane.shares_in(span);
                assert_eq!(
                    [shares.running, shares.ready, shares.waiting, shares.unknown],
                    [totals.running, totals.ready(), totals.waiting, totals.unknown]
                );
                let kinds: [fn(Truth) -> bool; 6] = [
                    is_running,
                    |state| matches!(state, Truth::Woken(_)),
                    |state| state == Truth::Preempted,
                    is_waiting,
                    |state| state == Truth::Blocked,
                    |state| state == Truth::Unknown,
                ];
                let blocked = totals.waiting_for(WaitReason::UNINTERRUPTIBLE);
                assert_eq!(
                    [
                        totals.running,
                        totals.wake_latency,
                        totals.preempted,
                        totals.waiting,
                        blocked,
                        totals.unknown
                    ],
                    kinds.map(|kind| case.sum(life, span, kind))
                );

                let runs: Vec<_> =
                    life.intervals(case.truth.end).filter(|interval| is_running(interval.2)).collect();
                let starts_within = |from: u64| span.contains(Time::from_nanos(from));
                let switches = runs
                    .iter()
                    .filter(|run| {
                        starts_within(run.0) || run.0 < span.from.nanos() && run.1 > span.from.nanos()
                    })
                    .count();
                let migrations =
                    runs.windows(2).filter(|pair| pair[0].2 != pair[1].2 && starts_within(pair[1].0)).count();
                assert_eq!((totals.switches, totals.migrations), (switches as u64, migrations as u64));
            }
        }
    }
}

#[test]
fn cells_of_threads_cpus_and_processes() {
    for mut case in cases() {
        let processes: Vec<_> = case.timeline.threads.iter().map(|thread| thread.process).collect();
        let index = GroupIndex::with_min_blocks(&case.timeline, &processes, 0);
        for _ in 0..6 {
            let edges = case.times(25);
            let cells = || edges.windows(2).map(|pair| Span::new(pair[0], pair[1]));
            let timeline = &case.timeline;
            let lives = &case.truth.lives;
            for (life, &thread) in lives.iter().zip(&case.threads) {
                let sum = |cell, kind: fn(Truth) -> bool| case.sum(life, cell, kind);
                let shares = |cell| Shares {
                    running: sum(cell, is_running),
                    ready: sum(cell, is_ready),
                    waiting: sum(cell, is_waiting),
                    unknown: sum(cell, |state| state == Truth::Unknown),
                };
                assert_eq!(timeline.lane(thread).shares(&edges), cells().map(shares).collect::<Vec<_>>());
                let mut running = vec![7; edges.len() - 1];
                timeline.lane(thread).add_running(&edges, &mut running);
                assert_eq!(running, cells().map(|cell| 7 + sum(cell, is_running)).collect::<Vec<_>>());
            }
            for (cell, [busy, unknown]) in cells().zip(timeline.busy_and_unknown(&edges)) {
                assert_eq!(busy, lives.iter().map(|life| case.sum(life, cell, is_running)).sum::<u64>());
                assert_eq!(unknown, timeline.cpus().map(|lane| lane.totals(cell).unknown).sum::<u64>());
            }
            for cpu in 0..timeline.cpu_count() {
                for (cell, shares) in cells().zip(timeline.cpu(cpu).shares(&edges)) {
                    let held: Vec<u64> = lives
                        .iter()
                        .map(|life| case.sum(life, cell, |state| state == Truth::Running(cpu)))
                        .collect();
                    assert_eq!(shares.busy, held.iter().sum::<u64>());
                    if let Some(Occupant::Thread(sole)) = shares.sole {
                        assert_eq!(
                            held[case.threads.iter().position(|&thread| thread == sole).unwrap()],
                            cell.nanos()
                        );
                    }
                }
            }
            let covered: Vec<Option<u32>> = (0..timeline.processes.len() as u32)
                .map(Some)
                .chain([None])
                .filter(|&process| index.covers(process))
                .collect();
            for some in [&covered[..], &covered[covered.len() / 2..]] {
                let expected = (!some.is_empty()).then(|| timeline.busy_and_unknown(&edges));
                assert_eq!(index.running(timeline, some, &edges).busy_and_unknown, expected);
            }
            for (process, running) in covered.iter().zip(index.running(timeline, &covered, &edges).groups) {
                let members = || {
                    lives
                        .iter()
                        .zip(&case.threads)
                        .filter(|(_, thread)| timeline.thread(**thread).process == *process)
                };
                assert_eq!(
                    running,
                    cells()
                        .map(|cell| members().map(|(life, _)| case.sum(life, cell, is_running)).sum::<u64>())
                        .collect::<Vec<_>>()
                );
            }
        }
    }
}

#[test]
fn the_overview_sums_to_the_whole() {
    for case in cases() {
        let load = case.timeline.load(case.timeline.span, 1)[0];
        let span = case.timeline.span;
        for (mean, kind) in [(load.running, is_running as fn(Truth) -> bool), (load.ready, is_ready)] {
            let total: u64 = case.truth.lives.iter().map(|life| case.sum(life, span, kind)).sum();
            assert!((mean - total as f64 / span.nanos() as f64).abs() < 1e-9);
        }
    }
}

#[test]
fn rankings_and_who_ran_instead() {
    for mut case in cases() {
        for round in 0..10 {
            let span = if round == 0 { Span::ALL } else { case.span() };
            let count = case.random.usize(1..15);
            for (kind, is_of_kind) in
                [(IntervalKind::Ready, is_ready as fn(Truth) -> bool), (IntervalKind::Waiting, is_waiting)]
            {
                let mut expected = Vec::new();
                for (life, &thread) in case.truth.lives.iter().zip(&case.threads) {
                    let ranked = life.changes.len() - usize::from(kind == IntervalKind::Ready);
                    let overlapping =
                        life.intervals(case.truth.end).take(ranked).filter(|&(from, to, state)| {
                            is_of_kind(state) && from < span.to.nanos() && to > span.from.nanos().max(from)
                        });
                    expected.extend(
                        overlapping.map(|(from, to, _)| (std::cmp::Reverse(to - from), from, thread)),
                    );
                }
                expected.sort();
                expected.truncate(count);
                let found = delays::longest(
                    &case.timeline,
                    &DelaySearch { kind, span, filter: &Filter::default(), count },
                    &Monitor::default(),
                );
                let ranking: Vec<_> = found
                    .iter()
                    .map(|delay| {
                        (
                            std::cmp::Reverse(delay.interval.span.nanos()),
                            delay.interval.span.from.nanos(),
                            delay.thread,
                        )
                    })
                    .collect();
                assert_eq!(ranking, expected);

                for delay in found.iter().filter(|_| kind == IntervalKind::Ready).take(2) {
                    let contention = contention::contention(&case.timeline, delay).unwrap();
                    let held = |(life, &thread)| {
                        (
                            std::cmp::Reverse(case.sum(life, delay.interval.span, |state| {
                                state == Truth::Running(contention.cpu)
                            })),
                            thread,
                        )
                    };
                    let mut rivals: Vec<_> = case
                        .truth
                        .lives
                        .iter()
                        .zip(&case.threads)
                        .map(held)
                        .filter(|rival| rival.0.0 > 0)
                        .collect();
                    rivals.sort();
                    assert_eq!(
                        contention
                            .ran_instead
                            .iter()
                            .map(|rival| (std::cmp::Reverse(rival.nanos), rival.thread))
                            .collect::<Vec<_>>(),
                        rivals
                    );
                }
            }
        }
    }
}

#[test]
fn wakers_in_both_directions() {
    for mut case in cases().take(8) {
        let timeline = &case.timeline;
        let mut wakes = Vec::new();
        for (life, &thread) in case.truth.lives.iter().zip(&case.threads) {
            let expected = life.changes.iter().filter_map(|change| {
                if let Truth::Woken(by) = change.1 { Some(by.map(|life| case.threads[life])) } else { None }
            });
            let found: Vec<_> = timeline
                .lane(thread)
                .intervals_in(Span::ALL)
                .filter_map(|interval| interval.state.wake())
                .collect();
            assert_eq!(
                found.iter().map(|wake| wake.waker.thread()).collect::<Vec<_>>(),
                expected.collect::<Vec<_>>()
            );
            wakes.extend(found);
        }
        for time in case.times(20) {
            let waker = case.threads[case.random.usize(..case.threads.len())];
            let expected = wakes
                .iter()
                .filter(|wake| wake.waker.thread() == Some(waker) && wake.time >= time)
                .map(|wake| wake.time)
                .min();
            assert_eq!(
                chain::next_woken(&case.timeline, waker, time, &Monitor::default())
                    .map(|woken| woken.wake.time),
                expected
            );
        }
    }
}

#[test]
fn every_variant_of_every_format_gives_the_same_lanes() {
    let truth = simulate(20, 12_000);
    let expected = outline(&File::new(perfetto::write(&truth.script, false)).timeline());
    for (name, bytes) in samples::variants(&truth.script) {
        let timeline = File::new(bytes).timeline();
        assert!(outline(&timeline) == expected, "{name}");
        assert_eq!(timeline.problems.list(), [], "{name}");
    }
}

#[test]
fn a_cut_of_any_range_answers_as_the_range_does() {
    for seed in seeds(6) {
        let mut script = simulate(100 + seed, 700).script;
        let mut random = fastrand::Rng::with_seed(seed);
        // Odd seeds have a coarse clock, and so many ties, and lose a run of one CPU's events.
        if seed % 2 == 1 {
            script.steps.iter_mut().for_each(|step| step.0 = step.0 / 20_000 * 20_000);
            let mut number = 0;
            script.steps.retain(|step| (number += 1, step.1 != 0 || !(300..340).contains(&number)).1);
            let resumes = (300..).find(|&at| script.steps[at].1 == 0).unwrap();
            script.steps.insert(resumes, (script.steps[resumes].0, 0, Step::Lost(9)));
        }
        let compact =
            etl::write(&script, &etl::Options { compact: true, buffer_size: 2048, ..Default::default() });
        for (name, bytes) in [
            script.everywhere(),
            vec![("compact etl", compact), ("compact perfetto", perfetto::write(&script, true))],
        ]
        .concat()
        {
            let file = File::new(bytes);
            let first = random.usize(..400);
            let trace = runlane::Trace::open(&file.path).unwrap();
            for _ in 0..3 {
                let [from, to] =
                    [0, 40].map(|later| Time::from_nanos(script.steps[first + later + random.usize(..40)].0));
                trace.comment_mark_range(from, to + 1, None, "a range").unwrap();
            }
            let [from, to] = [first, first + random.usize(1..250)]
                .map(|step| (script.steps[step].0 - EPOCH + random.u64(..2)) as i64);
            check_cuts(&file, from, to.max(from + 10), &format!("{name}, seed {seed}"));
        }
    }
}

#[test]
fn run_queues() {
    let id = TrackId::all().find(|id| id.kind().name == "run queue").unwrap();
    let derive = id.kind().derive.unwrap();
    for mut case in cases() {
        let track = derive(&case.timeline, &Monitor::default());
        let edges = case.times(25);
        let context = TrackContext { timeline: &case.timeline, activity: None };
        for cpu in 0..case.timeline.cpu_count() {
            let lane = LaneAddress { track: id, instance: 0, row: 0, owner: Some(Owner::Cpu(cpu)) };
            let mut queued = Vec::new();
            for life in &case.truth.lives {
                let intervals: Vec<_> = life.intervals(case.truth.end).collect();
                let ends_there =
                    |pair: &&[(u64, u64, Truth)]| is_ready(pair[0].2) && pair[1].2 == Truth::Running(cpu);
                queued.extend(intervals.windows(2).filter(ends_there).map(|pair| (pair[0].0, pair[0].1)));
            }
            let Columns::Levels(means) = track.columns(context, lane, &edges) else { panic!() };
            for (pair, mean) in edges.windows(2).zip(means) {
                let cell = Span::new(pair[0], pair[1]).clipped_to(case.timeline.span);
                let from = cell.from.nanos();
                let to = cell.to.nanos();
                let area: u64 =
                    queued.iter().map(|&(start, end)| end.min(to).saturating_sub(start.max(from))).sum();
                assert_eq!((mean.unwrap_or(0.0) * cell.nanos() as f64).round() as u64, area);
                if let Some(Item::Level(level)) = track.item_at(context, lane, cell.from, cell) {
                    let depth = queued.iter().filter(|&&(start, end)| (start..end).contains(&from)).count();
                    assert_eq!(level.state.unwrap_or(0), depth as u64);
                }
            }
        }
    }
}
