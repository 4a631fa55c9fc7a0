//! A finding's summary: who lost how much, on what, who held that, and in which of the user's functions.
//!
//! The *victim* is the thread that somebody was waiting for. The *loser* is the thread in which the time went: the
//! victim itself, or one that it waited for. A cause is *shown* if the trace proves it, and otherwise only *likely*.

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{
    Cause, Finding, InnerSlice, ObjectKind, Role, SmallCore, SubjectKind, is_profiler,
};
use runlane_analysis::pools::without_numbers;
use runlane_model::activity::NameId;
use runlane_trace::event::{RECORDER_THREAD, ThreadIndex};

use super::circumstances::is_for_a_loops_timer;
use super::of_runtimes::blocks_event_loop;
use super::remedies::{has_short_round_trips, remedy};
use crate::report::activity::slice_name;
use crate::report::text::{printable, shortened_within};
use crate::report::units::{count, counted, duration};
use crate::report::{cgroups, explain};

/// A summary and its remedy together fit in this many characters. Any more would be a dump.
const MAX_CHARACTERS: usize = 600;

/// How much of each stack a sentence names.
#[derive(Clone, Copy)]
pub(super) struct Brevity {
    pub max_functions: usize,
    pub max_name_width: usize,
}

/// Each is tried until the summary fits.
const BREVITIES: [Brevity; 3] = [
    Brevity { max_functions: 3, max_name_width: 70 },
    Brevity { max_functions: 2, max_name_width: 40 },
    Brevity { max_functions: 1, max_name_width: 24 },
];

#[derive(Clone, Copy)]
pub(super) struct Wording<'a> {
    pub loaded: &'a LoadedTrace<'a>,
    pub finding: &'a Finding,
    pub brevity: Brevity,
}

/// The sentences that state a finding.
pub fn summary(loaded: &LoadedTrace, finding: &Finding) -> String {
    let room = MAX_CHARACTERS - 1 - remedy(loaded, finding).chars().count();
    let mut text = String::new();
    for brevity in BREVITIES {
        text = Wording { loaded, finding, brevity }.summary();
        if text.chars().count() <= room {
            break;
        }
    }
    text
}

/// What the victim did in the time that it lost, as a clause: `api 152 waited in flush for a lock held by janitor 457`.
pub fn what_happened(loaded: &LoadedTrace, finding: &Finding) -> String {
    let wording = Wording { loaded, finding, brevity: BREVITIES[0] };
    format!("{} {}", thread_name(loaded, finding.thread), wording.victims_part(None))
}

/// The printable name of the thread, device or other source that is to blame, if any.
pub fn culprit_name(loaded: &LoadedTrace, finding: &Finding) -> Option<String> {
    let object = finding.object?;
    match (object.name, object.holder) {
        (_, Some(holder))
            if holder != finding.thread
                && (object.name.is_none()
                    || object.call.is_some()
                    || object.kind == ObjectKind::Lock
                    || finding.noisy_neighbour().is_some()) =>
        {
            Some(thread_name(loaded, holder))
        }
        (Some(name), _) => Some(printable(loaded.activity.disk_name(name))),
        _ => None,
    }
}

/// A thread's name and tid. A process's main thread also gets its telling argument: `python3 412 (import.py)`. Where
/// several services or a whole server were recorded, a thread also gets its own, and its process: `bio_aof 97 (redis-server, redis.service)`.
pub fn thread_name(loaded: &LoadedTrace, thread: ThreadIndex) -> String {
    let timeline = loaded.timeline;
    let name = explain::thread(timeline, thread);
    let mut details = Vec::from_iter(explain::telling_argument(timeline, thread));
    let is_of_a_server =
        timeline.coverage.filter.is_none() && !timeline.is_windows() && !loaded.activity.calls.is_empty();
    if is_of_a_server || loaded.activity.cgroups.are_several() {
        let process = timeline.process_of(thread).and_then(|process| process.name.as_deref()).map(printable);
        details
            .extend(process.filter(|process| !timeline.is_main_thread(thread) && !name.starts_with(process)));
        details.extend(cgroups::of_thread(loaded, thread));
    }
    if details.is_empty() { name } else { format!("{name} ({})", details.join(", ")) }
}

impl Wording<'_> {
    fn summary(&self) -> String {
        let Wording { loaded, finding, .. } = *self;
        let victim = thread_name(loaded, finding.thread);
        let mut text = match finding.outliers {
            _ if let Some(occasion) = &finding.occasion => self.of_occasion(occasion),
            Some(outliers) if finding.cycle.is_empty() => format!(
                "{} of {} {} of {victim} took {}{}; the median is {}. For an extra {} it {}.",
                count(finding.occurrences),
                count(outliers.family_count),
                self.members(),
                if finding.occurrences > 1 { "up to " } else { "" },
                duration(outliers.longest),
                duration(outliers.median),
                duration(finding.cost),
                self.victims_part(None)
            ),
            _ if !finding.cycle.is_empty() => return self.deadlock(),
            None if finding.cause == Cause::ProcessStarts => self.process_starts(),
            _ => {
                let in_slices = match finding.slice_name {
                    Some(name) if finding.subject_kind == SubjectKind::Slices => {
                        format!("In '{}', ", self.short(&slice_name(loaded.activity.names.get(name))))
                    }
                    _ => String::new(),
                };
                let fellows = finding.other_victims.iter().filter(|&&other| self.is_fellow_victim(other));
                let who = match fellows.count() {
                    _ if finding.thread == finding.loser => self.loser(),
                    0 => victim,
                    more => format!("{victim} and {} more", count(more as u64)),
                };
                format!("{in_slices}{who} {}.", self.victims_part(Some(self.amount())))
            }
        };
        text += &self.inner_slice();
        if let Some(SmallCore { own_top, top }) = finding.small_core {
            let gigahertz = |kilohertz: u64| kilohertz as f64 / 1e6;
            text += &format!(
                " That was likely on a small core: it never passed {:.1} GHz, where others reach {:.1}.",
                gigahertz(own_top),
                gigahertz(top)
            );
        }
        if blocks_event_loop(loaded, finding) {
            text += " That blocked its event loop.";
        }
        if finding.kernel_between_waits > 0 {
            text += &format!(
                " Between the waits it ran in the kernel for {}.",
                duration(finding.kernel_between_waits)
            );
        }
        if loaded.timeline.has_sampled_states && has_short_round_trips(loaded, finding) {
            text += " The waits were very many short round trips.";
        }
        if finding.has_timed_out && finding.cause != Cause::Sleep {
            text += if finding.occurrences > 1 { " The waits timed out." } else { " The wait timed out." };
        }
        text += &self.stuck_send();
        text += &self.circumstance();
        text += &self.lineage();
        text += &self.waiting_ancestor();
        // A command runs in the cgroup of whoever recorded it, which says nothing.
        let is_attached = loaded.timeline.thread(finding.thread).started.is_none()
            && finding.subject_kind != SubjectKind::Command;
        if is_attached
            && let Some(service) =
                cgroups::service_of(loaded, finding.thread).filter(|name| !text.contains(name))
        {
            text += &format!(" It runs in {service}.");
        }
        if finding.lasts_throughout {
            text += " It was stuck there for all of the recording.";
        } else if finding.is_ongoing {
            text += " The wait had not ended when the recording did, so it may be a hang.";
        }
        let is_counted_above = |victim: ThreadIndex| {
            finding.is_convoy
                || self.is_fellow_victim(victim)
                || finding.subject_kind == SubjectKind::Pauses
                || self.names_the_pool() && loaded.pools().of(victim) == loaded.pools().of(finding.loser)
        };
        let others = finding.other_victims.iter().filter(|&&victim| !is_counted_above(victim)).count();
        if others > 0 {
            text += &format!(" It held up {} too.", counted(others as u64, "other thread"));
        }
        if let Some(thread) = finding.busy_meanwhile {
            text += &format!(
                " {} was busy at just those times, so it is likely the source.",
                thread_name(loaded, thread)
            );
        }
        text
    }

    pub(super) fn short(&self, name: &str) -> String {
        shortened_within(name, self.brevity.max_name_width)
    }

    /// A sentence, after a space, on the slice that the time went in. It is empty if the rest has said that.
    fn inner_slice(&self) -> String {
        let Wording { loaded, finding, .. } = *self;
        let family = |name: NameId| without_numbers(loaded.activity.names.get(name));
        let is_news = |name: NameId| finding.slice_name.map(family) != Some(family(name));
        let quoted = |name: NameId| format!("'{}'", self.short(&slice_name(loaded.activity.names.get(name))));
        let Some(InnerSlice { name, percent, within }) = finding.inner_slice else { return String::new() };
        let within = within.filter(|&outer| is_news(outer));
        let is_contention =
            finding.cause == Cause::Lock && loaded.activity.names.get(name).contains(" contention ");
        match within {
            Some(outer) if is_contention && Some(outer) != finding.object.and_then(|object| object.name) => {
                format!(" Most of it was in {}.", quoted(outer))
            }
            _ if is_contention || !is_news(name) => String::new(),
            Some(outer) => format!(" Most of it was in {}, within {}.", quoted(name), quoted(outer)),
            None if percent >= 50 => format!(" Most of it was in {}.", quoted(name)),
            None => format!(" Its largest part, {percent}%, was in {}.", quoted(name)),
        }
    }

    fn members(&self) -> String {
        match self.finding.slice_name {
            Some(name) => {
                format!("'{}' slices", self.short(&slice_name(self.loaded.activity.names.get(name))))
            }
            None => "work items".to_owned(),
        }
    }

    /// Whether `other` is of the victim's pool, and its stalls behind the loser are summed in the cost.
    fn is_fellow_victim(&self, other: ThreadIndex) -> bool {
        let Wording { loaded, finding, .. } = *self;
        finding.thread != finding.loser
            && finding.occasion.is_none()
            && matches!(finding.subject_kind, SubjectKind::Stalls | SubjectKind::Hang)
            && loaded.pools().of(other) == loaded.pools().of(finding.thread)
    }

    /// Whether the sentence speaks of several threads together.
    pub(super) fn names_the_pool(&self) -> bool {
        self.finding.loser_count > 1 && self.finding.outliers.is_none()
    }

    pub(super) fn was(&self) -> &'static str {
        if self.names_the_pool() { "were" } else { "was" }
    }

    fn loser(&self) -> String {
        let name = thread_name(self.loaded, self.finding.loser);
        if self.names_the_pool() {
            format!("{name} and {} more", count(self.finding.loser_count as u64 - 1))
        } else {
            name
        }
    }

    /// `3.05 s`, or for many waits `3,204 times, 3.05 s in all,`.
    fn amount(&self) -> String {
        let Finding { occurrences, cause, .. } = *self.finding;
        let cost = self.finding.cost - self.finding.kernel_between_waits;
        // Neither the waits for the GIL nor those between looks at goroutines are the program's own.
        let is_uncounted = self.finding.is_running()
            || self.finding.is_work_on_memory
            || self.finding.is_on(ObjectKind::Goroutines)
            || self.finding.is_for_the_gil(self.loaded)
            || self.finding.longest_wait == 0 && cause == Cause::Gc
            || matches!(cause, Cause::Interrupts | Cause::Dependency) && !self.is_round_trip();
        let is_mostly_one_wait = self.finding.longest_wait >= cost - cost / 5;
        let are_waits_counted = !self.has_no_states() && !self.loaded.timeline.has_sampled_states;
        if occurrences > 1 && !is_uncounted && !is_mostly_one_wait && are_waits_counted {
            format!("{} times, {} in all,", count(occurrences), duration(cost))
        } else {
            format!("for {}", duration(cost))
        }
    }

    fn is_round_trip(&self) -> bool {
        self.finding.is_on(ObjectKind::RoundTrip)
    }

    pub(super) fn has_no_states(&self) -> bool {
        self.finding.cause == Cause::Unknown && !self.loaded.timeline.shows_scheduling()
    }

    /// The predicate of a sentence about the victim. `amount` says for how long, unless the sentence has done so.
    pub(super) fn victims_part(&self, amount: Option<String>) -> String {
        let finding = self.finding;
        let amount = amount.map(|amount| format!(" {amount}")).unwrap_or_default();
        if finding.thread == finding.loser {
            return self.losers_part(&amount);
        }
        let amount = if amount.is_empty() { amount } else { format!(" {}", duration(finding.cost)) };
        let likely = if finding.cause == Cause::Dependency && !finding.is_shown { ", likely" } else { "" };
        format!(
            "waited{amount}{}{likely} for {}, which {}",
            self.place(Role::Victim),
            self.loser(),
            self.losers_part("")
        )
    }

    /// The predicate of a sentence about the loser. `amount` is empty or starts with a space.
    pub(super) fn losers_part(&self, amount: &str) -> String {
        let finding = self.finding;
        let place = self.place(Role::Loser);
        let mostly = if place.is_empty() { place.clone() } else { format!(", mostly{place}") };
        let likely = if finding.is_shown { "" } else { ", likely" };
        let was = self.was();
        // An amount that counts the waits ends in a comma, which must not be doubled or end the clause.
        let clause = match finding.cause {
            _ if let Some(clause) = self.in_a_runtime(amount, &place, likely) => clause,
            _ if let Some(clause) = self.by_mechanism(amount, &place, likely) => clause,
            _ if let Some(awaited) = self.awaited() => format!("waited{amount}{place}{likely} {awaited}"),
            Cause::SystemCalls | Cause::Memory | Cause::Spinning => self.in_the_kernel(amount, &place),
            _ if finding.is_on(ObjectKind::Kernel) && self.loaded.timeline.has_sampled_states => {
                format!(
                    "ran{amount} in the kernel, in system calls or page faults{}",
                    place.replacen(" in ", ", from ", 1)
                )
            }
            Cause::Compute | Cause::Dependency if finding.is_on(ObjectKind::Kernel) => {
                let around = if place.is_empty() { place } else { format!("; its samples are{place}") };
                format!(
                    "ran{amount} with no samples, which is likely time in the kernel, in system calls or page faults{around}"
                )
            }
            Cause::Dependency if self.is_round_trip() => {
                format!("waited{amount}{place}{likely} in round trips{}", self.culprit("to"))
            }
            Cause::Dependency if finding.culprit() != Some(finding.loser) => {
                format!("waited{amount}{place}{likely}{}", self.culprit("for"))
            }
            Cause::Compute | Cause::Dependency => format!("ran{amount}{mostly}"),
            Cause::SlowCpu => format!("ran{amount} at less than half of the top CPU speed{mostly}"),
            Cause::Interrupts => {
                format!("{was} interrupted{amount}{}{}", self.culprit("by"), self.place(Role::Interrupt))
            }
            Cause::Gc | Cause::Imports => format!("ran{amount}{mostly}"),
            Cause::ClassLoading => format!("loaded classes{amount}"),
            Cause::Gpu => format!("had finished, and so likely waited{amount} for the GPU"),
            Cause::ProcessStarts => "was one of very many short-lived processes".to_owned(),
            Cause::Lock if finding.is_convoy => format!(
                "waited{amount}{place}{likely} for one lock, at which {} queue: they wake each other in turn, and while one waits another is at work",
                counted(finding.other_victims.len() as u64 + 1, "thread")
            ),
            Cause::Lock => format!("waited{amount}{place}{likely} for a lock{}", self.culprit("held by")),
            Cause::Deadlock => {
                format!("waited{amount}{place} for a lock, likely in a deadlock{}", self.culprit("with"))
            }
            Cause::PriorityInversion => {
                let holder = finding.steps.iter().filter(|step| step.label.cause == finding.cause);
                let holder = holder.max_by_key(|step| step.span.nanos());
                format!(
                    "waited{amount}{place}{likely} for a lock whose holder{} was kept from its CPU{}{}",
                    holder
                        .map(|step| format!(" {}", thread_name(self.loaded, step.thread)))
                        .unwrap_or_default(),
                    self.place(Role::Holder),
                    self.culprit("by the lower-priority")
                )
            }
            Cause::Disk => {
                let name = culprit_name(self.loaded, finding).map(|name| format!(" ({})", self.short(&name)));
                format!("waited{amount}{place}{likely} for the disk{}", name.unwrap_or_default())
            }
            Cause::Network => format!("waited{amount}{place}{likely} for the network"),
            Cause::Starved => {
                format!("waited{amount} for a CPU{}", self.culprit("behind the higher-priority"))
            }
            Cause::Affinity => {
                format!("waited{amount} for one busy CPU{}, while others idled", self.culprit("behind"))
            }
            Cause::Overload => format!("waited{amount}{likely} for a CPU{}", self.crowd()),
            Cause::Throttled => {
                format!("{was} stopped{amount}{place} while its CPU went idle{likely} by a CPU quota")
            }
            Cause::WakeLatency => format!("waited{amount} for an idle CPU to wake"),
            Cause::Sleep if !finding.is_shown => {
                format!(
                    "waited{amount} and the length is round, so it likely slept, or waited for something that did"
                )
            }
            Cause::Sleep if is_for_a_loops_timer(self.loaded, finding) => {
                format!("slept{amount}{place}, with nothing for its event loop to do until a timer was due")
            }
            Cause::Sleep if finding.is_on(ObjectKind::Timer) => format!("slept{amount}{place}"),
            Cause::Sleep => format!("waited{amount}{place} for a timer or for input"),
            Cause::Unknown if self.has_no_states() => {
                format!("{was} at work{amount}, in states that the trace does not show")
            }
            Cause::Unknown => {
                format!("{was} blocked{amount}{place} on something that the trace does not show")
            }
        };
        clause.replace(",,", ",").trim_end_matches([',', ' ']).to_owned()
    }

    /// A clause that names the culprit after `words` and says what it did, or nothing if there is none.
    pub(super) fn culprit(&self, words: &str) -> String {
        let Some(name) = culprit_name(self.loaded, self.finding) else { return String::new() };
        let is_ours = |thread: ThreadIndex| {
            self.loaded.timeline.thread(thread).name.as_deref() == Some(RECORDER_THREAD)
        };
        if self.finding.culprit().is_some_and(is_ours) {
            return format!(" {words} runlane's own recorder, which is a cost of recording");
        }
        if self.finding.culprit().is_some_and(|culprit| is_profiler(self.loaded.timeline, culprit)) {
            return format!(" {words} the profiler's own {name}, which is a cost of recording");
        }
        format!(" {words} {name}{}", self.culprits_doing())
    }

    /// `, which ran in flush`, or nothing.
    pub(super) fn culprits_doing(&self) -> String {
        match self.stack(Role::Culprit) {
            Some(stack) if stack.is_idle => format!(", which sat idle{}", self.place(Role::Culprit)),
            Some(stack) if !self.place(Role::Culprit).is_empty() => {
                format!(
                    ", which {}{}",
                    if stack.is_running { "ran" } else { "waited" },
                    self.place(Role::Culprit)
                )
            }
            _ => String::new(),
        }
    }
}
