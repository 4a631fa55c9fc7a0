//! Answers a question: chooses its subjects, accounts for each, and ranks what stands out.

use std::cmp::Reverse;

use parking_lot::Mutex;
use runlane_model::activity::NameId;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::base::{parallel, workers};
use runlane_trace::event::{Span, ThreadIndex, WaitTarget};
use serde::{Deserialize, Serialize};

use super::account::{Account, scaled};
use super::baselines::Accounted;
use super::candidate::Candidate;
use super::groups::{Doing, groups};
use super::path::{ChainPart, Walker};
use super::subjects::{
    self, Baseline, Following, Members, Occasion, Subject, SubjectKind, is_our_recorder, is_profiler,
};
use super::{
    BreakdownRow, Build, ByCause, Cause, Finding, Question, Route, Standstill, Topic, breakdown,
    inner_slices, ranking, replay,
};
use crate::LoadedTrace;
use crate::policy::POLICY;

const MAX_FINDINGS: usize = 50;
/// The most subjects that are reported.
const MAX_SUBJECTS: usize = 8;
/// Up to this many switches, a range has [`FULL_STEPS`] to spend, which is seldom exceeded.
const MAX_SWITCHES_IN_FULL: u64 = 100_000;
const FULL_STEPS: usize = 200_000;
/// A longer range has only this many steps, so that explaining it takes no longer than loading it.
const SAMPLED_STEPS: usize = 16_000;
/// Every subject has at least this many steps, however many subjects there are.
const MIN_STEPS: usize = 256;
/// The most steps that are kept of a finding's worst occurrence, to be drawn.
const MAX_DRAWN_STEPS: usize = 4000;

/// A subject and where its time went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AccountedSubject {
    pub kind: SubjectKind,
    /// The thread of its longest member.
    pub thread: ThreadIndex,
    pub slice_name: Option<NameId>,
    pub occasion: Option<Occasion>,
    /// The number of its members.
    pub count: u64,
    pub nanos: u64,
    /// The span of its longest member.
    pub longest: Span,
    /// Largest first. The rows add up to `nanos`.
    pub rows: Vec<BreakdownRow>,
    /// For a start, for frames, and for slices in a trace with no switches: the time by innermost slice, the largest
    /// first. `None` stands for no slice.
    pub slices: Vec<(Option<NameId>, u64)>,
}

impl AccountedSubject {
    pub fn by_cause(&self) -> ByCause {
        let mut sums = ByCause::default();
        for row in &self.rows {
            sums.add(row.cause, row.nanos);
        }
        sums
    }
}

/// Something that the answer does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    /// Only a sample of some subject was walked, so its figures are estimates.
    Sampled,
    /// The trace does not show the threads' states for this many nanoseconds of the chief subject.
    UnknownStates(u64),
    /// Waits could not be told as idle or blocked, and so were not judged. This is the longest.
    UnsureWaits(ThreadIndex, Span),
    /// The threads' states were estimated from samples.
    SampledStates,
    /// The recorder was not allowed to read the calls and stacks of this thread's waits.
    HiddenCalls(ThreadIndex),
    /// A hypervisor took this many nanoseconds from the CPUs, of all that they had in the range.
    Stolen { nanos: u64, of_all: u64 },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Explanation {
    /// The chief subject first: what the user named or recorded, or else that of the first finding.
    pub subjects: Vec<AccountedSubject>,
    pub findings: Vec<Finding>,
    /// The path of the threads or slices that the user named.
    pub route: Option<Route>,
    pub build: Option<Build>,
    /// For a hang, or for a process that was attached to and stood still: what each thread was waiting in.
    pub standstill: Option<Standstill>,
    pub limits: Vec<Limit>,
}

impl Explanation {
    pub fn is_partial(&self) -> bool {
        self.limits.contains(&Limit::Sampled)
    }
}

pub fn explain(loaded: &LoadedTrace, question: &Question) -> Explanation {
    let timeline = loaded.timeline;
    // Slices and samples may lie beyond the scheduler's events, or be all that the trace has.
    let whole = if timeline.shows_scheduling() { timeline.span } else { timeline.reach };
    let span = question.span.map_or(whole, |span| span.clipped_to(whole));
    let near = question.span.map(|_| loaded.near(span));
    let loaded = near.as_ref().unwrap_or(loaded);
    loaded.convoys();
    let max_steps = if loaded.switches_in(span) <= MAX_SWITCHES_IN_FULL { FULL_STEPS } else { SAMPLED_STEPS };

    let mut explanation = Explanation::default();
    let threads = threads_of(loaded, &question.topic, span);
    let mut command = None;
    let mut longest_unsure_wait = None;
    // A command is one long walk, which cannot be divided among the cores as the other subjects are.
    let account_for_command = || {
        let subject = subjects::recorded_command(loaded, &threads, span);
        command = subject.map(|subject| account_for(loaded, subject, max_steps / 2));
    };
    let mut accounted = workers::beside(account_for_command, || {
        let mut subjects = choose_subjects(loaded, question, &threads, span);
        let unsure_waits = subjects.iter().filter_map(|subject| subject.longest_unsure_wait);
        longest_unsure_wait = unsure_waits.min_by_key(|wait| Reverse(wait.span.nanos()));
        keep_promising(&mut subjects);
        account_for_all(loaded, subjects, max_steps)
    });
    if let Some(command) = command {
        explanation.build = Build::of(loaded, &command.subject, &command.account);
        if matches!(question.topic, Topic::Matching(_)) && !only_sets_the_length(loaded, &command) {
            accounted.insert(0, command);
        }
    }
    if !matches!(question.topic, Topic::Matching(_)) {
        explanation.route =
            Some(accounted.first().map(|named| Route::of_shares(&named.account.shares)).unwrap_or_default());
    }

    let mut ranked = rank_all(loaded, question, &mut accounted);
    ranked.truncate(MAX_FINDINGS);
    add_gains(loaded, &accounted, &mut ranked, max_steps as u64 / 2);
    let shown = shown_subjects(&accounted, &ranked);
    explanation.subjects = shown.iter().filter_map(|&index| summarized(loaded, &accounted[index])).collect();
    explanation.findings = ranked.into_iter().map(|candidate| candidate.into_finding(loaded)).collect();

    if shown
        .iter()
        .any(|&index| accounted[index].account.is_sampled || accounted[index].slow_account.is_sampled)
    {
        explanation.limits.push(Limit::Sampled);
    }
    if let Some(chief) = shown.first().map(|&index| &accounted[index]) {
        let all_groups = chief.groups.iter().chain(&chief.slow_groups);
        let unknown = all_groups
            .filter(|group| group.key.doing == Doing::Unknown)
            .map(|group| group.nanos)
            .capped_sum();
        if unknown > chief.subject.nanos() / POLICY.minor_divisor {
            explanation.limits.push(Limit::UnknownStates(unknown));
        }
    }
    let is_asked_for = accounted.first().is_some_and(|first| first.subject.is_asked_for);
    let is_on_screen = shown.first().is_some_and(|&chief| accounted[chief].subject.is_on_screen());
    if !is_asked_for
        && !is_on_screen
        && let Some(wait) = longest_unsure_wait.filter(|wait| wait.span.nanos() >= POLICY.min_cost)
    {
        explanation.limits.push(Limit::UnsureWaits(wait.thread, wait.span));
    }
    explanation.standstill = Standstill::of(loaded, &explanation.findings, span);
    explanation.limits.extend(thread_with_hidden_calls(loaded, &explanation).map(Limit::HiddenCalls));
    let stolen = loaded.stolen_nanos(span);
    let of_all_cpus = span.nanos().saturating_mul(timeline.cpu_count().max(1).into());
    if stolen > of_all_cpus / POLICY.minor_divisor {
        explanation.limits.push(Limit::Stolen { nanos: stolen, of_all: of_all_cpus });
    }
    if timeline.has_sampled_states {
        explanation.limits.push(Limit::SampledStates);
    }
    explanation
}

/// A thread in the answer whose calls the recorder was not allowed to read.
fn thread_with_hidden_calls(loaded: &LoadedTrace, explanation: &Explanation) -> Option<ThreadIndex> {
    let of_findings =
        explanation.findings.iter().filter_map(|finding| Some((finding.loser, finding.object?.call?)));
    let waits = explanation.standstill.iter().flat_map(|standstill| &standstill.waits);
    let mut calls = of_findings.chain(waits.filter_map(|wait| Some((wait.thread, wait.call?.id))));
    calls.find(|&(_, call)| loaded.call(call).target == WaitTarget::Hidden).map(|(thread, _)| thread)
}

/// The sorted threads among which a topic's subjects are looked for.
fn threads_of(loaded: &LoadedTrace, topic: &Topic, span: Span) -> Vec<ThreadIndex> {
    let timeline = loaded.timeline;
    let lives = |&thread: &ThreadIndex| timeline.lives_in(thread, span) || !timeline.shows_scheduling();
    match topic {
        Topic::Slices(_) => Vec::new(),
        Topic::Threads(threads) => threads.iter().copied().filter(lives).collect(),
        Topic::Matching(filter) => {
            let recorders = timeline.thread_indices().filter(|&thread| is_our_recorder(timeline, thread));
            let recorders: Vec<u32> =
                recorders.filter_map(|thread| timeline.thread(thread).process).collect();
            let is_ours = |&thread: &ThreadIndex| {
                is_our_recorder(timeline, thread)
                    || filter.is_empty()
                        && timeline.coverage.filter.is_none()
                        && is_profiler(timeline, thread)
                    || timeline.thread(thread).process.is_some_and(|process| recorders.contains(&process))
            };
            filter
                .threads(timeline)
                .filter(lives)
                .filter(|thread| !is_ours(thread) && !loaded.serves_runtime(*thread))
                .collect()
        }
    }
}

/// The subjects of a question, but for the recorded command. Any that the user named come first.
fn choose_subjects(
    loaded: &LoadedTrace,
    question: &Question,
    threads: &[ThreadIndex],
    span: Span,
) -> Vec<Subject> {
    let mut chosen = match &question.topic {
        Topic::Slices(ids) => return subjects::named_slices(loaded, ids),
        Topic::Threads(_) => vec![subjects::named_threads(loaded, threads, span)],
        Topic::Matching(_) => Vec::new(),
    };
    chosen.extend(subjects::SOURCES.iter().flat_map(|source| source(loaded, threads, span)));
    if let Some(at) = question.at {
        // Only the thread that was busy then is of interest, and not the rest of its pool.
        for busy in chosen.iter_mut().filter(|subject| subject.kind == SubjectKind::Running) {
            busy.members =
                Members::of(busy.members.list.iter().copied().filter(|own| own.span.contains(at)).collect());
        }
    }
    chosen
}

/// Drops the subjects that are too short to have a finding, but for the longest, which is told of if nothing else is.
fn keep_promising(subjects: &mut Vec<Subject>) {
    let max_nanos = subjects.iter().map(Subject::nanos).max().unwrap_or(0);
    let min_nanos = POLICY.noticeable.min(max_nanos).max(1);
    subjects.retain(|subject| subject.is_asked_for || subject.is_on_screen() || subject.nanos() >= min_nanos);
}

/// Accounts for each subject. They share `max_steps` by their lengths, after half for one that the user named.
fn account_for_all(loaded: &LoadedTrace, subjects: Vec<Subject>, max_steps: usize) -> Vec<Accounted> {
    let all_nanos: u64 = subjects.iter().map(Subject::nanos).capped_sum();
    let even_steps = max_steps / subjects.len().max(1);
    let account = |job: &Mutex<Option<Subject>>, (): &mut ()| {
        let subject = job.lock().take()?;
        let by_length = scaled(max_steps as u64, subject.nanos(), all_nanos) as usize;
        let steps = match &subject {
            _ if subject.is_asked_for => max_steps / 2,
            // These come first in the answer, and are short beside a whole machine's other subjects.
            _ if subject.is_on_screen() => max_steps / MAX_SUBJECTS,
            _ => by_length.midpoint(even_steps) / 2,
        };
        Some(account_for(loaded, subject, steps.max(MIN_STEPS)))
    };
    // Each job takes its subject, since a copy of all its members can take many megabytes.
    let jobs: Vec<Mutex<Option<Subject>>> = subjects.into_iter().map(Some).map(Mutex::new).collect();
    parallel::in_order(&jobs, account, |all| {
        all.flatten().take_while(|_| !loaded.monitor.is_stopped()).collect()
    })
}

fn account_for(loaded: &LoadedTrace, subject: Subject, max_steps: usize) -> Accounted {
    let account_of = |members: &Members| Account::of(loaded, members, &subject.own_threads, max_steps);
    let account = account_of(&subject.members);
    let slow_account = subject.slow().map(account_of).unwrap_or_default();
    Accounted {
        groups: groups(loaded, &account),
        slow_groups: groups(loaded, &slow_account),
        account,
        slow_account,
        subject,
    }
}

/// In a recording of the whole machine, a command that mostly sleeps only says how long to record.
fn only_sets_the_length(loaded: &LoadedTrace, command: &Accounted) -> bool {
    let asleep = command
        .groups
        .iter()
        .filter(|group| group.key.cause == Cause::Sleep)
        .map(|group| group.nanos)
        .capped_sum();
    loaded.timeline.coverage.filter.is_none() && asleep > command.subject.nanos() / 2
}

fn rank_all(loaded: &LoadedTrace, question: &Question, accounted: &mut [Accounted]) -> Vec<Candidate> {
    let rank = |accounted: &[Accounted]| {
        let mut candidates: Vec<Vec<Candidate>> =
            accounted.iter().enumerate().map(|(index, own)| own.candidates(loaded, index)).collect();
        if let Some(at) = question.at {
            for own in &mut candidates {
                own.retain(|candidate| candidate.spans.iter().any(|span| span.contains(at)));
            }
        }
        ranking::rank(loaded, accounted, candidates)
    };
    let ranked = rank(accounted);
    if !ranked.is_empty()
        || loaded.timeline.shows_scheduling()
        || accounted.iter().any(|own| own.subject.is_on_screen())
    {
        return ranked;
    }
    // Slices alone cannot show a stall, so the answer is where the time of the longest family went.
    if let Some(longest) = accounted.iter_mut().min_by_key(|own| Reverse(own.subject.nanos())) {
        let members = longest.subject.all_members();
        let whole = Subject { members, baseline: Baseline::Zero, ..longest.subject.clone() };
        *longest = account_for(loaded, whole, SAMPLED_STEPS);
    }
    rank(accounted)
}

/// A subject that is one span is replayed. A family's members are each bounded by their own paths, so a finding gains
/// no more than it cost them.
fn add_gains(loaded: &LoadedTrace, accounted: &[Accounted], ranked: &mut [Candidate], max_switches: u64) {
    // Beside a command or what the user named, mere running is not known to make anything slow.
    let has_asked = accounted.first().is_some_and(|first| first.subject.is_asked_for);
    let has_gain = |finding: &Finding| {
        !(finding.is_ongoing || has_asked && finding.subject_kind == SubjectKind::Running)
    };
    for candidate in ranked.iter_mut().filter(|candidate| has_gain(&candidate.finding)) {
        candidate.finding.gain = Some(candidate.finding.cost);
    }
    let is_one_whole =
        |first: &&Accounted| first.subject.is_asked_for || first.subject.kind == SubjectKind::Command;
    let Some(Accounted { subject, account, .. }) = accounted.first().filter(is_one_whole) else {
        return;
    };
    let own: Vec<&Candidate> = ranked.iter().filter(|candidate| candidate.subject == 0).collect();
    // Sampled states lack most of the waits between threads, so a replay would keep the others at their slow pace.
    if own.is_empty() || !loaded.timeline.shows_scheduling() || loaded.timeline.has_sampled_states {
        return;
    }
    let Some(gains) = replay::gains_of_whole(loaded, &subject.own_threads, account, &own, max_switches)
    else {
        return;
    };
    for (candidate, gain) in ranked.iter_mut().filter(|candidate| candidate.subject == 0).zip(gains) {
        // Go moves work between its threads with no wait that the replay could follow.
        if candidate.involved.iter().any(|&thread| loaded.runs_goroutines(thread)) {
            continue;
        }
        // The replay shortens only the waits.
        let gain = gain.saturating_add(candidate.finding.kernel_between_waits);
        candidate.finding.gain = candidate.finding.gain.map(|cost| cost.min(gain));
    }
}

/// The indices of the subjects to report, the chief first.
fn shown_subjects(accounted: &[Accounted], ranked: &[Candidate]) -> Vec<usize> {
    let asked_for = accounted.iter().position(|own| own.subject.is_asked_for);
    let mut shown: Vec<usize> = Vec::new();
    for index in asked_for.into_iter().chain(ranked.iter().map(|candidate| candidate.subject)) {
        if shown.len() < MAX_SUBJECTS && !shown.contains(&index) {
            shown.push(index);
        }
    }
    if shown.is_empty() {
        let rank = |subject: &Subject| Reverse((subject.is_on_screen(), subject.nanos()));
        shown.extend((0..accounted.len()).min_by_key(|&index| rank(&accounted[index].subject)));
    }
    shown
}

fn summarized(loaded: &LoadedTrace, accounted: &Accounted) -> Option<AccountedSubject> {
    let subject = &accounted.subject;
    let longest = subject.longest()?;
    let rows = breakdown::rows(loaded, accounted.groups.iter().chain(&accounted.slow_groups));
    let goes_by_slices = matches!(subject.kind, SubjectKind::Start | SubjectKind::Frames)
        || subject.kind == SubjectKind::Slices && !loaded.timeline.shows_scheduling();
    Some(AccountedSubject {
        kind: subject.kind,
        thread: longest.thread,
        slice_name: subject.slice_name,
        count: subject.count(),
        nanos: subject.nanos(),
        longest: longest.span,
        rows,
        occasion: subject.occasion.clone(),
        slices: if goes_by_slices {
            inner_slices::by_innermost(
                loaded,
                accounted.account.shares.iter().chain(&accounted.slow_account.shares),
            )
        } else {
            Vec::new()
        },
    })
}

impl Candidate {
    /// Adds the finding's code and its worst path, which are worked out only for the findings that are reported.
    pub(super) fn into_finding(self, loaded: &LoadedTrace) -> Finding {
        let mut walker = Walker::new(loaded, &[], MAX_DRAWN_STEPS);
        let worst =
            self.walks.iter().map(|walk| walk.member).find(|member| member.span == self.finding.worst);
        match worst.filter(|worst| matches!(worst.following, Following::Frame(_) | Following::Pause)) {
            Some(worst) => worst.parts(loaded).into_iter().for_each(|part| walker.walk(part)),
            None => walker.walk(ChainPart::new(self.finding.thread, self.finding.worst)),
        }
        let waits = self.group.shares.iter().filter_map(|share| share.step.wait);
        let longest =
            waits.filter(|wait| wait.thread == self.finding.loser).max_by_key(|wait| wait.span.nanos());
        let in_deadlock = longest.filter(|_| self.finding.cause == Cause::Deadlock);
        let cycle = in_deadlock.and_then(|wait| loaded.deadlock(wait.thread, wait.span)).unwrap_or_default();
        Finding {
            stacks: self.stacks(loaded, &cycle),
            cycle,
            object_names: self.group.object_names(),
            inner_slice: self.inner_slice(loaded),
            small_core: self.small_core(loaded),
            circumstance: self.circumstance(loaded),
            steps: walker.steps,
            ..self.finding
        }
    }
}
