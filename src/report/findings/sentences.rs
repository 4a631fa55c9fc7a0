//! A finding's summary: what was slow, why, whose fault it was, and in which code.
//!
//! A *finding* is one cause of slowness, with the thread that it delayed (the *victim*), its culprit and its cost. Its
//! *fellows* are the other threads that the same thing held up, and its *scenes* are the stacks of the threads
//! involved. It is *shown* if the trace proves its cause, and otherwise only *likely*.

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{Blame, Cause, Finding, Part};

use super::thread_name;
use crate::report::activity::slice_name;
use crate::report::code::{function_name, module_label};
use crate::report::explain::listed;
use crate::report::text::printable;
use crate::report::units::{count, counted, duration};

/// The sentences that state a finding.
pub fn summary(loaded: &LoadedTrace, finding: &Finding) -> String {
    let mut text = main_sentences(loaded, finding);
    let other_victims = finding.fellows.len() as u64;
    // A lock convoy's sentence already counts the other threads.
    if other_victims > 0 && !finding.is_convoy {
        text += &format!(" It held up {} too.", counted(other_victims, "other thread"));
    }
    if let Some(thread) = finding.busy_meanwhile {
        let name = thread_name(loaded, thread);
        text += &format!(" {name} was busy at just those times, so it is likely the source.");
    }
    text
}

/// Says what the victim lost, and to what.
fn main_sentences(loaded: &LoadedTrace, finding: &Finding) -> String {
    let victim = thread_name(loaded, finding.thread);
    let occurrences = finding.occurrences.len() as u64;
    let cost = duration(finding.cost);
    let loss = lost_to(loaded, finding);
    let likely = if finding.is_shown { "" } else { "likely " };
    if finding.is_convoy {
        format!(
            "{victim} and {} {likely}queue for one lock: they wake each other in turn, and while one waits another is at work. It waited {cost} in {}{}.",
            counted(finding.fellows.len() as u64, "other thread"),
            counted(occurrences, "wait"),
            in_functions(loaded, finding, Part::Victim)
        )
    } else if let Some(comparison) = &finding.worst.comparison {
        // The occurrences are outliers among slices of one name, or among the thread's work items.
        let kind = match comparison.name {
            Some(name) => format!("'{}' slices", slice_name(loaded.activity.names.get(name))),
            None => "work items (busy periods)".to_owned(),
        };
        let longest = finding.occurrences.iter().map(|occurrence| occurrence.span.nanos()).max().unwrap_or(0);
        format!(
            "{} of {} {kind} on {victim} took {}{}; the median is {}. The extra time {likely}went to {loss}.",
            count(occurrences),
            count(comparison.count as u64),
            if occurrences > 1 { "up to " } else { "" },
            duration(longest),
            duration(comparison.median)
        )
    } else if finding.cause == Cause::Compute {
        format!("{victim} ran for {cost}{}.", mostly_in(loaded, finding))
    } else {
        let stalls =
            if occurrences > 1 { format!(" in {}", counted(occurrences, "stall")) } else { String::new() };
        let likely = if finding.is_shown { "" } else { ", likely" };
        format!("{victim} lost {cost}{stalls}{likely} to {loss}.")
    }
}

/// What the time went to, as a noun phrase: `a wait in flush for a lock held by janitor 457`.
pub fn lost_to(loaded: &LoadedTrace, finding: &Finding) -> String {
    let in_code = in_functions(loaded, finding, Part::Victim);
    let culprit = culprit_name(loaded, finding);
    let scene = |role: Part| finding.scenes.iter().find(|scene| scene.part == role);
    let what_culprit_did = match (scene(Part::Culprit), in_functions(loaded, finding, Part::Culprit)) {
        (Some(scene), in_code) if !in_code.is_empty() => {
            format!(", which {}{in_code}", if scene.is_running { "ran" } else { "waited" })
        }
        _ => String::new(),
    };
    // Both closures give a clause that names the culprit after `words`, or nothing if there is no culprit.
    let by = |words: &str| {
        culprit.as_ref().map(|culprit| format!(" {words} {culprit}{what_culprit_did}")).unwrap_or_default()
    };
    let behind = |words: &str| {
        culprit
            .as_ref()
            .map(|culprit| format!(", behind {words}{culprit}{what_culprit_did}"))
            .unwrap_or_default()
    };
    match finding.cause {
        Cause::Compute => format!("running{}", mostly_in(loaded, finding)),
        Cause::SlowCpu => {
            format!("running at less than half of the top CPU speed{}", mostly_in(loaded, finding))
        }
        Cause::Interrupts => {
            format!("interrupts on its CPU{}{}", by("from"), in_functions(loaded, finding, Part::Interrupt))
        }
        Cause::Lock => format!("a wait{in_code} for a lock{}", by("held by")),
        Cause::PriorityInversion => {
            // The steps are the intervals of the victim's critical path.
            let holder = finding
                .steps
                .iter()
                .filter(|step| step.verdict.cause == finding.cause)
                .max_by_key(|step| step.span.nanos());
            let holder =
                holder.map(|step| format!(" {}", thread_name(loaded, step.thread))).unwrap_or_default();
            format!(
                "a wait{in_code} for a lock whose holder{holder} was kept from its CPU{}{}",
                in_functions(loaded, finding, Part::Holder),
                by("by the lower-priority")
            )
        }
        Cause::Dependency => format!("a wait{in_code}{}", by("for")),
        Cause::Disk => format!(
            "a wait{in_code} for the disk{}",
            culprit.as_ref().map(|name| format!(" ({name})")).unwrap_or_default()
        ),
        Cause::Starved => format!("waiting for a CPU{}", by("behind the higher-priority")),
        Cause::Affinity => {
            format!("waiting for one busy CPU while others idled{}", behind(""))
        }
        Cause::Overload => {
            format!("waiting while every CPU was busy{}", behind("threads such as "))
        }
        Cause::Throttled => format!("a CPU quota: it was stopped{in_code} while its CPU went idle"),
        Cause::WakeLatency => "waiting for an idle CPU to wake".to_owned(),
        Cause::Sleep => format!("a sleep{in_code}, or a wait for input"),
        Cause::Unknown => "something that the trace does not show".to_owned(),
    }
}

/// The printable name of the thread, device or other source that is to blame, if any.
pub fn culprit_name(loaded: &LoadedTrace, finding: &Finding) -> Option<String> {
    match finding.blame {
        Blame::Nobody => None,
        Blame::Thread(thread) => Some(thread_name(loaded, thread)),
        Blame::Named(name) => Some(printable(loaded.activity.names.get(name))),
    }
}

/// ` in parse ← handle` for the stack of the thread with this role in the finding, or nothing.
fn in_functions(loaded: &LoadedTrace, finding: &Finding, role: Part) -> String {
    let scene = finding.scenes.iter().find(|scene| scene.part == role);
    let (Some(code), Some(scene)) = (loaded.code, scene) else { return String::new() };
    // The innermost function is often a mere wrapper, so its caller is named too.
    let innermost = scene.functions.iter().take(2);
    let names =
        innermost.map(|&function| function_name(code, Some(function))).collect::<Vec<_>>().join(" ← ");
    if names.is_empty() { names } else { format!(" in {names}") }
}

/// `, mostly in parse ← handle`: where the victim ran. Without symbols it names modules, and without samples it is
/// empty.
fn mostly_in(loaded: &LoadedTrace, finding: &Finding) -> String {
    let functions = in_functions(loaded, finding, Part::Victim);
    if !functions.is_empty() {
        return format!(", mostly{functions}");
    }
    match (loaded.code, finding.scenes.first()) {
        (Some(code), Some(scene)) if !scene.modules.is_empty() => {
            let with_share = |&(module, percent): &(u32, u64)| {
                let name = module_label(Some(&code.functions.modules[module as usize]));
                format!("{} ({percent}%)", printable(name))
            };
            format!(", mostly in {}", listed(scene.modules.iter().map(with_share), usize::MAX, ", ", " and "))
        }
        _ => String::new(),
    }
}
