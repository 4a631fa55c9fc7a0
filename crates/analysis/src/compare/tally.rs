//! Every subject's figures on one side.

use std::collections::BTreeMap;

use runlane_model::activity::NameId;
use runlane_trace::event::{Span, ThreadIndex};
use runlane_trace::stacks::StackId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::glossary::Terms;
use super::series::{Case, Lengths, Rates, Windows};
use super::subjects::{BOTH, slices_of};
use super::{Common, Kind, Metric, Side, Subject};
use crate::LoadedTrace;
use crate::code::{Code, Depth, Query, WaitKind, Weighing, Who};
use crate::pools::without_numbers;

pub struct Tally {
    /// Of slices, of pools' turns of work, and of processes from start to exit.
    pub lengths: BTreeMap<Subject, Lengths>,
    /// The turns of the threads that were not asked about.
    pub bystanders: BTreeMap<Subject, Lengths>,
    pub rates: BTreeMap<(Subject, Metric), Rates>,
    pub windows: Windows,
}

impl Tally {
    pub fn of(side: &Side, common: Common, recurring: &FxHashSet<&str>, terms: Terms) -> Tally {
        let LoadedTrace { timeline, activity, code, ref monitor, .. } = side.loaded;
        let mut tally = Tally {
            lengths: BTreeMap::new(),
            bystanders: BTreeMap::new(),
            rates: BTreeMap::new(),
            windows: Windows::of(side.span),
        };
        // Stacks decide where a turn ends, so they are used on both sides or on neither.
        let shared_code = if common.switch_stacks == BOTH { code } else { None };
        let alike = LoadedTrace::new(timeline, activity, shared_code).with_monitor(monitor);
        let living = timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, side.span));
        for thread in living.take_while(|_| !monitor.is_stopped()) {
            let pool = common.pool(timeline, thread);
            let is_chosen = side.threads.binary_search(&thread).is_ok();
            if common.has_readiness() {
                let all = if is_chosen { &mut tally.lengths } else { &mut tally.bystanders };
                add_turns(all.entry(pool.clone()).or_default(), &pool, &alike, thread, side.span);
            }
            if is_chosen && common.switches == BOTH {
                tally.add_states(side, common, &pool, thread);
                tally.add_life(side, &pool, thread);
            }
            for of in [Weighing::Cpu, Weighing::OffCpu] {
                if let Some(code) = code.filter(|_| is_chosen && common.has_stacks(of)) {
                    tally.add_stacks(side, (code, terms), of, &pool, thread);
                }
            }
        }
        if common.slices == BOTH {
            tally.add_slices(side, common, recurring);
        }
        tally.lengths.retain(|_, lengths| lengths.count > 0);
        tally.lengths.values_mut().chain(tally.bystanders.values_mut()).for_each(Lengths::seal);
        tally
    }

    fn rates(&mut self, subject: Subject, metric: Metric, pool: &Subject) -> &mut Rates {
        let rates = self.rates.entry((subject, metric)).or_default();
        if !rates.pools.contains(pool) {
            rates.pools.insert(pool.clone());
        }
        rates
    }

    fn add_states(&mut self, side: &Side, common: Common, pool: &Subject, thread: ThreadIndex) {
        let shares = side.loaded.timeline.history(thread).shares(&self.windows.0);
        let figures = [(Some(pool.clone()), Metric::Running), (process_of(pool), Metric::Running)];
        let readiness = (common.has_readiness().then(|| pool.clone()), Metric::Ready);
        for (subject, metric) in figures.into_iter().chain([readiness]) {
            let Some(rates) = subject.map(|subject| self.rates(subject, metric, pool)) else { continue };
            for (window, share) in shares.iter().enumerate() {
                rates.add(window, thread, if metric == Metric::Ready { share.ready } else { share.running });
            }
        }
    }

    fn add_life(&mut self, side: &Side, pool: &Subject, thread: ThreadIndex) {
        let timeline = side.loaded.timeline;
        let own = side.loaded.timeline.thread(thread);
        let is_main = timeline.process_of(thread).is_some_and(|process| process.pid.0 == own.tid.0);
        let life = own.started.zip(own.exited).map(|(from, to)| Span::new(from, to));
        if let Some((process, span)) =
            process_of(pool).zip(life.filter(|&life| is_main && side.span.holds(life)))
        {
            let lengths = self.lengths.entry(process).or_default();
            lengths.add(Case { thread: Some(thread), span });
            lengths.pools.insert(pool.clone());
        }
    }

    /// Samples, or the waits that cannot be for work.
    fn add_stacks(
        &mut self,
        side: &Side,
        (code, terms): (&Code, Terms),
        of: Weighing,
        pool: &Subject,
        thread: ThreadIndex,
    ) {
        let query = Query { of, who: Who::Threads(Vec::new()), span: side.span, depth: Depth::Folded };
        let is_counted = |stack: StackId| {
            of == Weighing::Cpu
                || matches!(
                    code.wait_kind(stack),
                    Some(WaitKind::Lock | WaitKind::Disk | WaitKind::PageFault)
                )
        };
        let mut names: FxHashMap<StackId, Option<&str>> = FxHashMap::default();
        let mut sums: FxHashMap<(&str, usize), u64> = FxHashMap::default();
        code.visit_places(side.loaded.timeline, &query, thread, &side.loaded.monitor, |place| {
            let name = names
                .entry(place.stack)
                .or_insert_with(|| terms.own(code, place.stack).filter(|_| is_counted(place.stack)));
            let Some(name) = *name else { return };
            for window in self.windows.holding(place.span.from)..=self.windows.holding(place.span.to) {
                let within = place.span.clipped_to(self.windows.span(window)).nanos();
                let sum = sums.entry((name, window)).or_default();
                *sum = sum.saturating_add(if place.is_off_cpu { within } else { place.weight });
            }
        });
        let (kind, metric) = if of == Weighing::Cpu {
            (Kind::Function, Metric::Running)
        } else {
            (Kind::Wait, Metric::Waiting)
        };
        for ((name, window), nanos) in sums {
            let subject = Subject { kind, name: name.to_owned(), process: pool.process.clone() };
            self.rates(subject, metric, pool).add(window, thread, nanos);
        }
    }

    fn add_slices(&mut self, side: &Side, common: Common, recurring: &FxHashSet<&str>) {
        let LoadedTrace { timeline, activity, ref monitor, .. } = side.loaded;
        let chosen: FxHashSet<Option<u32>> =
            side.threads.iter().map(|&thread| timeline.thread(thread).process).collect();
        let (mut places, mut all): (FxHashMap<Subject, usize>, Vec<Lengths>) = Default::default();
        for track in activity.tracks.iter().take_while(|_| !monitor.is_stopped()) {
            let thread = track.holder.thread;
            let is_chosen = match thread {
                Some(thread) => side.threads.binary_search(&thread).is_ok(),
                None => {
                    side.threads.len() == timeline.thread_indices().count()
                        || chosen.contains(&track.holder.process)
                }
            };
            if !is_chosen {
                continue;
            }
            let pool = thread.map(|thread| common.pool(timeline, thread));
            let process = common.process_name(timeline, track.holder.process);
            let mut known: FxHashMap<NameId, usize> = FxHashMap::default();
            for (span, label) in slices_of(track, side.span) {
                let place = *known.entry(label.name).or_insert_with(|| {
                    let name = activity.names.get(label.name);
                    let name = if recurring.contains(name) { name.to_owned() } else { without_numbers(name) };
                    let subject = Subject { kind: Kind::Slice, name, process: process.clone() };
                    let place = *places.entry(subject).or_insert(all.len());
                    all.resize_with(all.len().max(place + 1), Lengths::default);
                    all[place].pools.extend(pool.clone());
                    place
                });
                all[place].add(Case { thread, span });
            }
        }
        self.lengths
            .extend(places.into_iter().map(|(subject, place)| (subject, std::mem::take(&mut all[place]))));
    }
}

fn process_of(pool: &Subject) -> Option<Subject> {
    let process = Some(&pool.process).filter(|name| !name.is_empty())?;
    Some(Subject { kind: Kind::Process, name: process.clone(), process: process.clone() })
}

fn add_turns(lengths: &mut Lengths, pool: &Subject, loaded: &LoadedTrace, thread: ThreadIndex, span: Span) {
    let earlier = lengths.count;
    for turn in loaded.turns(thread, span).into_iter().filter(|turn| turn.is_whole) {
        lengths.add(Case { thread: Some(thread), span: turn.span });
    }
    lengths.threads += u64::from(lengths.count > earlier);
    if lengths.pools.is_empty() {
        lengths.pools.insert(pool.clone());
    }
}
