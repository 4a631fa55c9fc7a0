//! What a fix would gain: shortens a finding's intervals, and recomputes the times along the wait-for graph.
//!
//! Each thread's history is cut into *pieces*. A piece starts when the one before it ends. A wait for another thread
//! has no length of its own, and ends when that thread has got as far as it had in the recording. Any other piece
//! keeps its length, unless it is shortened.
//!
//! The result is an upper bound: locks would be taken in another order, and a dependency that never blocked is not in
//! the trace.

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Interval, Span, State, ThreadIndex, Time};
use runlane_trace::stacks::StackRole;
use rustc_hash::{FxHashMap, FxHashSet};

use super::account::{Account, scaled};
use super::candidate::Candidate;
use super::groups::Doing;
use super::path::Step;
use crate::LoadedTrace;
use crate::graph::chain::MAX_HOPS;
use crate::graph::{Proof, Wait};
use crate::labels::{Cause, ObjectKind};
use crate::policy::POLICY;
use crate::pools::PoolId;

/// The share by which a thread's pieces of one kind are shortened.
type Saving<'a> = &'a dyn Fn(ThreadIndex, PieceKind) -> f64;

/// The pieces that one fix shortens alike. A fix to a function or a lock helps every thread of a pool, on the critical
/// path or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PieceKind {
    pool: Option<PoolId>,
    doing: Doing,
    /// Only for a wait.
    cause: Option<Cause>,
}

impl PieceKind {
    fn of_step(loaded: &LoadedTrace, step: &Step) -> PieceKind {
        let doing = Doing::of(step);
        let cause = match step.label.cause {
            _ if doing != Doing::Waiting => None,
            Cause::PriorityInversion => Some(Cause::Lock),
            Cause::ProcessStarts => Some(Cause::Dependency),
            cause => Some(cause),
        };
        PieceKind { pool: loaded.pool(step.loser()), doing, cause }
    }
}

#[derive(Clone, Copy)]
struct Piece {
    span: Span,
    kind: PieceKind,
    /// The thread that the piece waits for, as an index into [`Replay::threads`].
    awaited: Option<usize>,
    /// Whether a fix can shorten the piece although it waits for a thread, as it can a wait for a lock.
    is_avoidable: bool,
}

struct ThreadPieces {
    thread: ThreadIndex,
    pieces: Vec<Piece>,
    /// The thread did its work and ended by itself, so whoever started it is taken to need that work.
    is_needed: bool,
}

/// How far the replay of one thread has come. The ends are those of its last replayed piece.
#[derive(Clone, Copy)]
struct Progress {
    pieces_done: usize,
    old_end: Time,
    new_end: Time,
}

pub struct Replay {
    span: Span,
    threads: Vec<ThreadPieces>,
    /// Each piece as its thread's index and its own, in the order of their ends.
    order: Vec<(usize, usize)>,
}

/// Cuts one thread's history into pieces.
struct Cutter<'a> {
    loaded: &'a LoadedTrace<'a>,
    /// The sorted threads of the replay.
    threads: &'a [ThreadIndex],
    /// The subject's path.
    path: &'a [Step],
    cut: ThreadPieces,
}

impl Cutter<'_> {
    fn cut(mut self, span: Span) -> ThreadPieces {
        let thread = self.cut.thread;
        let mut from = span.from;
        for Interval { span: whole, state } in self.loaded.timeline.history(thread).intervals_in(span) {
            let part = whole.clipped_to(span);
            if part.nanos() == 0 || part.from < from {
                continue;
            }
            if part.from > from {
                let absence = self.piece(Span::new(from, part.from), Doing::Unknown);
                let creator = if self.cut.pieces.is_empty() { self.loaded.creator(thread) } else { None };
                match creator {
                    Some(creator) => self.push_awaiting(absence, creator.thread),
                    None => self.push_unexplained(absence),
                }
            }
            match state {
                State::Running { .. } => self.cut.pieces.push(self.piece(part, Doing::Running)),
                State::Ready { .. } => self.cut.pieces.push(self.piece(part, Doing::Ready)),
                State::Unknown => self.push_unexplained(self.piece(part, Doing::Unknown)),
                State::Waiting(reason) => self.push_wait(&self.loaded.wait(thread, whole, reason), part),
            }
            from = part.to;
        }
        self.cut
    }

    fn piece(&self, span: Span, doing: Doing) -> Piece {
        let kind = PieceKind { pool: self.loaded.pool(self.cut.thread), doing, cause: None };
        Piece { span, kind, awaited: None, is_avoidable: false }
    }

    fn push_wait(&mut self, wait: &Wait, part: Span) {
        let label = self.loaded.label_of_wait(wait);
        let mut piece = self.piece(part, Doing::Waiting);
        piece.kind.cause = Some(label.cause);
        piece.is_avoidable = !label.is_on(ObjectKind::Thread);
        let is_for_a_thread = matches!(label.cause, Cause::Lock | Cause::Dependency);
        let keeps_its_length = match label.cause {
            Cause::Unknown => false,
            Cause::Sleep => label.is_shown || self.cut.is_needed,
            _ => label.is_shown,
        };
        match wait.link {
            Some(link) if is_for_a_thread && link.proof != Proof::Coincidence => {
                self.push_awaiting(piece, link.thread)
            }
            _ if keeps_its_length => self.cut.pieces.push(piece),
            _ => self.push_unexplained(piece),
        }
    }

    fn push_awaiting(&mut self, piece: Piece, awaited: ThreadIndex) {
        match self.threads.binary_search(&awaited) {
            Ok(index) => self.cut.pieces.push(Piece { awaited: Some(index), ..piece }),
            Err(_) => self.push_unexplained(piece),
        }
    }

    /// Adds a piece whose end the trace does not explain. If that kept its length, it could hold the other threads back
    /// and the gain would be no upper bound. So it waits for the last other thread that the path was on during it.
    fn push_unexplained(&mut self, piece: Piece) {
        let begun = &self.path[..self.path.partition_point(|step| step.span.from < piece.span.to)];
        let mut during = begun.iter().rev().take_while(|step| step.span.to > piece.span.from);
        let mut rest = piece.span;
        if let Some(other) = during.find(|step| step.thread != self.cut.thread)
            && let Ok(index) = self.threads.binary_search(&other.thread)
        {
            rest.from = other.span.to.min(piece.span.to);
            self.cut.pieces.push(Piece {
                span: Span::new(piece.span.from, rest.from),
                awaited: Some(index),
                ..piece
            });
        }
        if rest.nanos() > 0 {
            self.cut.pieces.push(Piece { span: rest, ..piece });
        }
    }
}

impl Replay {
    /// `threads` must be sorted. `own` are those of them that belong to the subject, and `path` is the subject's.
    pub fn new(
        loaded: &LoadedTrace,
        threads: &[ThreadIndex],
        own: &[ThreadIndex],
        path: &[Step],
        span: Span,
    ) -> Replay {
        let mut replay = Replay { span, threads: Vec::new(), order: Vec::new() };
        for &thread in threads {
            let is_needed = own.binary_search(&thread).is_ok() && has_finished_its_work(loaded, thread, span);
            let cut =
                Cutter { loaded, threads, path, cut: ThreadPieces { thread, pieces: Vec::new(), is_needed } }
                    .cut(span);
            replay.order.extend((0..cut.pieces.len()).map(|index| (replay.threads.len(), index)));
            replay.threads.push(cut);
        }
        let threads = &replay.threads;
        replay.order.sort_by_key(|&(thread, index)| threads[thread].pieces[index].span.to);
        replay
    }

    /// When each thread's last piece ends.
    fn ends(&self, saving: Saving) -> Vec<Time> {
        let mut progress = vec![
            Progress { pieces_done: 0, old_end: self.span.from, new_end: self.span.from };
            self.threads.len()
        ];
        for &(thread, index) in &self.order {
            let old_end = self.threads[thread].pieces[index].span.to;
            let new_end = self.new_time(&progress, saving, thread, old_end, &mut Vec::new());
            progress[thread] = Progress { pieces_done: index + 1, old_end, new_end };
        }
        progress.into_iter().map(|progress| progress.new_end).collect()
    }

    /// When `thread` gets as far as it had at `time` in the recording. `time` must not lie beyond its next piece.
    /// `waiters` are the threads that are asking, each waiting for the next.
    fn new_time(
        &self,
        progress: &[Progress],
        saving: Saving,
        thread: usize,
        time: Time,
        waiters: &mut Vec<usize>,
    ) -> Time {
        let Progress { pieces_done, old_end, new_end } = progress[thread];
        let since = Span::new(old_end, time).nanos();
        // A thread that has ended wakes its parent a little later.
        let Some(piece) = self.threads[thread].pieces.get(pieces_done) else { return new_end + since };
        let shortened = |nanos: u64| {
            nanos - ((nanos as f64 * saving(self.threads[thread].thread, piece.kind)) as u64).min(nanos)
        };
        let Some(awaited) = piece.awaited else { return new_end + shortened(since) };
        if since == 0 {
            return new_end;
        }
        waiters.push(thread);
        let woken = if waiters.contains(&awaited) || waiters.len() > MAX_HOPS {
            // Inferred links can form a cycle. It holds nobody back, so it goes on with its most advanced thread.
            let lead =
                |&waiter: &usize| Span::new(progress[waiter].new_end, progress[waiter].old_end).nanos();
            time.shifted(-(waiters.iter().map(lead).max().unwrap_or(0) as i64))
        } else {
            self.new_time(progress, saving, awaited, time, waiters)
        };
        waiters.pop();
        let waited = Span::new(new_end, woken).nanos();
        new_end + if piece.is_avoidable { shortened(waited) } else { waited }
    }

    /// When each thread's last piece ends if nothing is shortened, which must be when it did in the recording.
    pub fn unchanged_ends(&self) -> Vec<(ThreadIndex, Time)> {
        self.threads.iter().map(|own| own.thread).zip(self.ends(&|_, _| 0.0)).collect()
    }

    /// By how much the span of `last`, the thread that ends the subject, would be shorter.
    fn gain(&self, last: ThreadIndex, saving: Saving) -> u64 {
        let ends = self.ends(saving);
        let old_end = |own: &ThreadPieces| own.pieces.last().map_or(self.span.from, |piece| piece.span.to);
        let new_ends = self.threads.iter().zip(ends).filter_map(|(own, end)| {
            if own.thread == last {
                // Any time after the thread's last piece stays as it is.
                Some(end + (self.span.to - old_end(own)))
            } else {
                own.is_needed.then_some(end)
            }
        });
        Span::new(new_ends.max().unwrap_or(self.span.to), self.span.to).nanos()
    }

    /// The running that would be left of the threads whose work the subject needs, and of those that are `on_path`.
    fn running(&self, on_path: &FxHashSet<ThreadIndex>, saving: Saving) -> u64 {
        let left_of = |own: &ThreadPieces| -> u64 {
            let runs = own.pieces.iter().filter(|piece| piece.kind.doing == Doing::Running);
            runs.map(|run| (run.span.nanos() as f64 * (1.0 - saving(own.thread, run.kind))) as u64)
                .capped_sum()
        };
        self.threads
            .iter()
            .filter(|own| own.is_needed || on_path.contains(&own.thread))
            .map(left_of)
            .capped_sum()
    }
}

/// Whether a thread ended by itself before `span` does. One that polls until it is told to stop, or that goes down with
/// its process, would end sooner if the others did.
fn has_finished_its_work(loaded: &LoadedTrace, thread: ThreadIndex, span: Span) -> bool {
    let timeline = loaded.timeline;
    let Some(exit) = timeline.thread(thread).exited.filter(|&exit| exit <= span.to) else { return false };
    let process = timeline.thread(thread).process;
    let outlived_its_main_thread = timeline
        .exits_in(Span::new(exit.shifted(-(POLICY.noticeable as i64)), exit))
        .iter()
        .any(|&(_, other)| {
            other != thread && timeline.is_main_thread(other) && timeline.thread(other).process == process
        });
    let totals = timeline.history(thread).totals(span);
    if totals.waiting < totals.life() / 2 {
        return !outlived_its_main_thread;
    }
    let nearby = Span::new(exit.shifted(-(POLICY.noticeable as i64)), exit + POLICY.noticeable);
    let ends_its_process = |&(_, other): &(Time, ThreadIndex)| {
        other != thread && timeline.is_main_thread(other) && timeline.thread(other).process == process
    };
    totals.switches < POLICY.min_loop_waits && !timeline.exits_in(nearby).iter().any(ends_its_process)
}

/// The share of each kind of piece that is the candidate's, going by the account that the candidate is from.
fn savings(loaded: &LoadedTrace, candidate: &Candidate, account: &Account) -> FxHashMap<PieceKind, f64> {
    let mut sums: FxHashMap<PieceKind, [u64; 2]> = FxHashMap::default();
    let groups = || [&candidate.group].into_iter().chain(&candidate.absorbed);
    let nanos: u64 = groups().map(|group| group.nanos).capped_sum();
    let cost = candidate.finding.cost - candidate.finding.kernel_between_waits;
    for share in groups().flat_map(|group| &group.shares) {
        let [own, _] = sums.entry(PieceKind::of_step(loaded, &share.step)).or_default();
        *own = own.saturating_add(scaled(share.nanos, cost, nanos));
    }
    for share in &account.shares {
        if let Some([_, all]) = sums.get_mut(&PieceKind::of_step(loaded, &share.step)) {
            *all = all.saturating_add(share.nanos);
        }
    }
    sums.into_iter().map(|(kind, [own, all])| (kind, (own as f64 / all.max(1) as f64).min(1.0))).collect()
}

/// If the candidate is running in one function: the share of each thread's running that its samples put there. Threads
/// of one name need not run the same code.
fn shares_in_function(
    loaded: &LoadedTrace,
    candidate: &Candidate,
    threads: &[ThreadIndex],
    span: Span,
) -> FxHashMap<ThreadIndex, f64> {
    let function = candidate.hot_spot.as_ref().and_then(|spot| spot.functions.first());
    let (Some(code), Some(function)) = (loaded.code, function) else { return FxHashMap::default() };
    let share_of = |&thread: &ThreadIndex| {
        let samples = || code.occurrences(loaded.timeline, StackRole::Sample, thread, span);
        let all: u64 = samples().map(|sample| sample.weight).capped_sum();
        let within = samples().filter(|sample| code.functions_of(sample.stack).any(|own| own == *function));
        (all > 0).then(|| (thread, within.map(|sample| sample.weight).capped_sum() as f64 / all as f64))
    };
    threads.iter().filter_map(share_of).collect()
}

/// The gain of each of `candidates`, which are all of one subject with a baseline of zero, and of `account`. `None` if
/// the replay would take more than `max_switches`, and then a candidate's cost is the only bound.
pub fn gains_of_whole(
    loaded: &LoadedTrace,
    own: &[ThreadIndex],
    account: &Account,
    candidates: &[&Candidate],
    max_switches: u64,
) -> Option<Vec<u64>> {
    let timeline = loaded.timeline;
    let all_savings: Vec<_> =
        candidates.iter().map(|candidate| savings(loaded, candidate, account)).collect();
    let mut gains = vec![0_u64; candidates.len()];
    let mut switches_left = max_switches;
    if account.is_sampled {
        return None;
    }
    for (index, walk) in (0..).zip(&account.walks) {
        let span = walk.member.span;
        let path: Vec<Step> = account.shares_of(index).iter().map(|share| share.step).collect();
        let on_path: FxHashSet<ThreadIndex> =
            path.iter().flat_map(|step| [step.thread, step.loser()]).collect();
        let mut threads: Vec<ThreadIndex> =
            on_path.iter().chain(own).copied().chain([walk.member.thread]).collect();
        threads.sort_unstable();
        threads.dedup();
        threads.retain(|&thread| timeline.has_lane(thread));
        let switches: u64 =
            threads.iter().map(|&thread| timeline.history(thread).totals(span).switches).sum();
        switches_left = switches_left.checked_sub(switches)?;
        let replay = Replay::new(loaded, &threads, own, &path, span);
        for ((gain, candidate), savings) in gains.iter_mut().zip(candidates).zip(&all_savings) {
            let in_function = shares_in_function(loaded, candidate, &threads, span);
            let saving = |thread: ThreadIndex, kind: PieceKind| match savings.get(&kind) {
                Some(&of_pool) => in_function.get(&thread).copied().unwrap_or(of_pool),
                None => 0.0,
            };
            let mut own_gain = replay.gain(walk.member.thread, &saving);
            // The running that is left still needs CPUs, unless the fix is to give it more of them.
            if candidate.group.key.doing != Doing::Ready && !loaded.used_cpus().is_empty() {
                let min_nanos = replay.running(&on_path, &saving) / loaded.used_cpus().len() as u64;
                own_gain = own_gain.min(span.nanos().saturating_sub(min_nanos));
            }
            *gain = gain.saturating_add(own_gain);
        }
    }
    Some(gains)
}
