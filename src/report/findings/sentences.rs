//! A finding's summary: what was slow, why, whose fault it was, and in which code.

use super::thread_name;
use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{Blame, Cause, Finding, Part, Scene};

use crate::report::activity::slice_name;
use crate::report::code::{function_name, module_label};
use crate::report::explain::listed;
use crate::report::text::printable;
use crate::report::units::{count, counted, duration};

pub fn summary(loaded: &LoadedTrace, finding: &Finding) -> String {
    let victim = thread_name(loaded, finding.thread);
    let times = finding.occurrences.len() as u64;
    let cost = duration(finding.cost);
    let loss = lost_to(loaded, finding);
    let likely = if finding.is_shown { "" } else { "likely " };
    let sentence = match &finding.worst.comparison {
        _ if finding.is_convoy => format!(
            "{victim} and {} {likely}queue for one lock: they wake each other in turn, and while one waits another is at work. It waited {cost} in {}{}.",
            counted(finding.fellows.len() as u64, "other thread"),
            counted(times, "wait"),
            in_functions(loaded, finding, Part::Victim)
        ),
        Some(comparison) => {
            let kind = match comparison.name {
                Some(name) => {
                    format!("'{}' slices on {victim}", slice_name(loaded.activity.names.get(name)))
                }
                None => format!("turns of work on {victim}"),
            };
            let longest = finding.occurrences.iter().map(|one| one.span.nanos()).max().unwrap_or(0);
            format!(
                "{} of {} {kind} took {}{} against {}. The difference is {likely}{loss}.",
                count(times),
                count(comparison.count as u64),
                if times > 1 { "up to " } else { "" },
                duration(longest),
                duration(comparison.median)
            )
        }
        None if finding.cause == Cause::Compute => {
            format!("{victim} ran for {cost}{}.", in_functions_or_modules(loaded, finding, ", mostly"))
        }
        None => {
            let times = if times > 1 { format!(" in {}", counted(times, "stall")) } else { String::new() };
            format!(
                "{victim} lost {cost}{times}{} to {loss}.",
                if finding.is_shown { "" } else { ", likely" }
            )
        }
    };
    let fellows = Some(finding.fellows.len() as u64).filter(|&others| others > 0 && !finding.is_convoy);
    let fellows = fellows.map(|others| format!(" It held up {} too.", counted(others, "other thread")));
    let busy = finding.busy_meanwhile.map(|thread| {
        format!(" {} was busy at just those times, so it is likely the source.", thread_name(loaded, thread))
    });
    [Some(sentence), fellows, busy].into_iter().flatten().collect()
}

/// What the time went to, as a noun.
pub fn lost_to(loaded: &LoadedTrace, finding: &Finding) -> String {
    let place = in_functions(loaded, finding, Part::Victim);
    let culprit = culprit_name(loaded, finding);
    let scene = |part: Part| finding.scenes.iter().find(|scene| scene.part == part);
    let meanwhile = match (scene(Part::Culprit), in_functions(loaded, finding, Part::Culprit)) {
        (Some(scene), place) if !place.is_empty() => {
            format!(", which {}{place}", if scene.is_running { "ran" } else { "waited" })
        }
        _ => String::new(),
    };
    let by = |words: &str| {
        culprit.as_ref().map(|culprit| format!(" {words} {culprit}{meanwhile}")).unwrap_or_default()
    };
    let behind = |words: &str| {
        culprit.as_ref().map(|culprit| format!(", behind {words}{culprit}{meanwhile}")).unwrap_or_default()
    };
    match finding.cause {
        Cause::Compute => format!("running{}", in_functions_or_modules(loaded, finding, ", mostly")),
        Cause::SlowCpu => format!(
            "running at less than half of the top CPU speed{}",
            in_functions_or_modules(loaded, finding, ", mostly")
        ),
        Cause::Interrupts => {
            format!("interrupts on its CPU{}{}", by("from"), in_functions(loaded, finding, Part::Interrupt))
        }
        Cause::Lock => format!("a wait{place} for a lock{}", by("held by")),
        Cause::PriorityInversion => {
            let holder = finding
                .steps
                .iter()
                .filter(|step| step.verdict.cause == finding.cause)
                .max_by_key(|step| step.span.nanos());
            let holder =
                holder.map(|step| format!(" {}", thread_name(loaded, step.thread))).unwrap_or_default();
            format!(
                "a wait{place} for a lock whose holder{holder} was kept from its CPU{}{}",
                in_functions(loaded, finding, Part::Holder),
                by("by the lower-priority")
            )
        }
        Cause::Dependency => format!("a wait{place}{}", by("for")),
        Cause::Disk => format!(
            "a wait{place} for the disk{}",
            culprit.as_ref().map(|name| format!(" ({name})")).unwrap_or_default()
        ),
        Cause::Starved => format!("waiting for a CPU{}", by("behind the higher-priority")),
        Cause::Affinity => {
            format!("waiting for one busy CPU while others idled{}", behind(""))
        }
        Cause::Overload => {
            format!("waiting while every CPU was busy{}", behind("threads such as "))
        }
        Cause::Throttled => format!("a CPU quota: it was stopped{place} while its CPU went idle"),
        Cause::WakeLatency => "waiting for an idle CPU to wake".to_owned(),
        Cause::Sleep => format!("a sleep{place}, or a wait for input"),
        Cause::Unknown => "something that the trace does not show".to_owned(),
    }
}

pub fn culprit_name(loaded: &LoadedTrace, finding: &Finding) -> Option<String> {
    match finding.blame {
        Blame::Nobody => None,
        Blame::Thread(thread) => Some(thread_name(loaded, thread)),
        Blame::Named(name) => Some(printable(loaded.activity.names.get(name))),
    }
}

/// ` in parse ← handle`, or nothing.
fn in_functions(loaded: &LoadedTrace, finding: &Finding, part: Part) -> String {
    let named = |(code, scene): (_, &Scene)| {
        // The innermost is often a mere wrapper, so its caller is named too.
        let shown = scene.functions.iter().take(2);
        shown.map(|&function| function_name(code, Some(function))).collect::<Vec<_>>().join(" ← ")
    };
    let names = loaded.code.zip(finding.scenes.iter().find(|scene| scene.part == part)).map(named);
    names.filter(|names| !names.is_empty()).map(|names| format!(" in {names}")).unwrap_or_default()
}

/// Where the victim ran: by function, or without symbols by module.
fn in_functions_or_modules(loaded: &LoadedTrace, finding: &Finding, before: &str) -> String {
    let by_module = || {
        let (code, scene) =
            loaded.code.zip(finding.scenes.first().filter(|scene| !scene.modules.is_empty()))?;
        let share = |&(module, percent): &(u32, u64)| {
            format!(
                "{} ({percent}%)",
                printable(module_label(Some(&code.functions.modules[module as usize])))
            )
        };
        Some(format!(" in {}", listed(scene.modules.iter().map(share), usize::MAX, ", ", " and ")))
    };
    let place = Some(in_functions(loaded, finding, Part::Victim))
        .filter(|place| !place.is_empty())
        .or_else(by_module);
    place.map(|place| format!("{before}{place}")).unwrap_or_default()
}
