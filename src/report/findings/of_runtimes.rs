//! The parts of a finding that a language's runtime supplies: its sentence about the GIL, a collector, imports or
//! goroutines, and that runtime's own remedy.
//!
//! The *loser* is the thread in which the time went.

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{Cause, Finding, MonitorContention, ObjectKind, Role};
use runlane_analysis::policy::POLICY;
use runlane_trace::event::WaitTarget;
use runlane_trace::stacks::Language;

use super::sentences::{Wording, thread_name};
use crate::report::explain::listed;
use crate::report::text::printable;
use crate::report::units::count;

fn language(loaded: &LoadedTrace, finding: &Finding) -> Option<Language> {
    let loser = finding.stacks.iter().find(|stack| stack.role == Role::Loser)?;
    loaded.code?.language(loser.code.stack)
}

/// Whether the time went in a callback of an event loop, which could serve nothing else meanwhile.
pub(super) fn blocks_event_loop(loaded: &LoadedTrace, finding: &Finding) -> bool {
    let is_own_doing = !matches!(finding.cause, Cause::Gc | Cause::Imports) && !finding.cause.is_of_a_crowd();
    let waits_or_runs_long = finding.longest_wait > 0 || finding.worst.nanos() >= POLICY.noticeable;
    let mut own = finding.stacks.iter().filter(|stack| matches!(stack.role, Role::Victim | Role::Loser));
    is_own_doing
        && waits_or_runs_long
        && own.any(|stack| loaded.code.is_some_and(|code| code.holds_up_event_loop(stack.code.stack)))
}

/// The lock in the name of a slice such as `Lock contention on thread list lock (owner tid: 7)`.
fn arts_lock(slice_name: &str) -> Option<&str> {
    slice_name.strip_prefix("Lock contention on ")?.split(" (owner").next()
}

/// `Cart.add (Cart.java:41)` for `void com.shop.Cart.add(int)(Cart.java:41)`.
fn java_method(printed: &str) -> String {
    let qualified = printed.split('(').next().unwrap_or_default().rsplit(' ').next().unwrap_or_default();
    let start = qualified.rmatch_indices('.').nth(1).map_or(0, |(dot, _)| dot + 1);
    let source = printed.rsplit_once(")(").and_then(|(_, source)| source.strip_suffix(')'));
    // A native or obfuscated method has no file, or a negative line.
    match source.filter(|source| !source.starts_with(':') && !source.contains(":-")) {
        Some(source) => format!("{} ({source})", &qualified[start..]),
        None => qualified[start..].to_owned(),
    }
}

impl Wording<'_> {
    fn for_a_monitor(&self, monitor: &MonitorContention) -> String {
        let method = |printed: &str| self.short(&printable(&java_method(printed)));
        let owner = self
            .finding
            .culprit()
            .map_or_else(|| printable(monitor.owner), |owner| thread_name(self.loaded, owner));
        let owners_method =
            monitor.owners_method.map(|printed| format!(" in {}", method(printed))).unwrap_or_default();
        format!(" in {} for a monitor held by {owner}{owners_method}", method(monitor.waiters_method))
    }

    /// The predicate of a sentence about the loser, if its runtime has the best words. `amount`, `place` and `likely` are
    /// empty or start with a space or a comma.
    pub(super) fn in_a_runtime(&self, amount: &str, place: &str, likely: &str) -> Option<String> {
        let Wording { loaded, finding, .. } = *self;
        let length = amount.trim_start_matches(" for");
        let object = finding
            .object
            .and_then(|object| object.name)
            .map(|name| printable(loaded.activity.names.get(name)));
        Some(match (finding.cause, finding.target(loaded)) {
            _ if finding.is_on(ObjectKind::Goroutines) => {
                format!("waited{amount}{place}{}", self.of_goroutines(object))
            }
            (Cause::Lock, _)
                if let Some(monitor) = loaded.monitor_contention(finding.object.and_then(|own| own.name)) =>
            {
                format!("waited{amount}{}", self.for_a_monitor(&monitor))
            }
            (Cause::Lock, _) if let Some(lock) = object.as_deref().and_then(arts_lock) => {
                let holder =
                    if finding.culprit().is_some() { self.culprit("held by") } else { String::new() };
                format!("waited{amount}{place} for the runtime's lock '{}'{holder}", self.short(lock))
            }
            (Cause::Lock, Some(WaitTarget::InterpreterLock)) => {
                format!("waited{amount}{place}{likely} for the GIL{}", self.culprit("held by"))
            }
            (Cause::Lock, Some(WaitTarget::RuntimeLock)) => {
                let lock = object.unwrap_or_else(|| "a lock".to_owned());
                format!("waited{amount}{place}{likely} for {}{}", self.short(&lock), self.culprit("held by"))
            }
            (Cause::Gc, _) if finding.longest_wait > 0 => {
                let heap = if object.is_some() { ", with the heap nearly full" } else { "" };
                format!("stood still{amount}{place} for garbage collection{heap}")
            }
            (Cause::Gc, _) if length.is_empty() => format!("collected garbage{place}"),
            (Cause::Gc, _) => {
                format!("spent{length} in garbage collection{}", place.replacen(" in ", ", from ", 1))
            }
            (Cause::Imports, _) => format!("spent{length} importing {}{place}", self.imported()),
            _ => return None,
        })
    }

    fn imported(&self) -> String {
        let modules = self.stack(Role::Loser).map_or(&[][..], |stack| &stack.code.modules);
        let Some(code) = self.loaded.code.filter(|_| !modules.is_empty()) else {
            return "modules".to_owned();
        };
        let with_share = |&(module, percent): &(u32, u64)| {
            format!("{} ({percent}%)", self.short(&printable(&code.functions.modules[module as usize])))
        };
        listed(modules.iter().map(with_share), usize::MAX, ", ", " and ") + ","
    }

    fn of_goroutines(&self, server: Option<String>) -> String {
        let Wording { loaded, finding, .. } = *self;
        let Some(waiters) = self.stack(Role::Loser) else {
            return " with no goroutine to run, and the trace does not show what they waited for".to_owned();
        };
        let goroutines = match loaded.parked_count(finding.loser, finding.worst, waiters.code.stack) {
            0 | 1 => "a goroutine".to_owned(),
            several => format!("about {} goroutines", count(several)),
        };
        match finding.cause {
            Cause::Lock => {
                let holder = self.culprits_doing().replacen(", which", ". Its likely holder", 1);
                format!(", where {goroutines} queued for a mutex{holder}")
            }
            Cause::Sleep => format!(", where {goroutines} slept"),
            Cause::Gc => format!(", where {goroutines} waited for garbage collection"),
            Cause::Network => {
                format!(
                    ", where {goroutines} waited for {}",
                    server.map_or("the network".to_owned(), |own| self.short(&own))
                )
            }
            _ => {
                // A goroutine's innermost frame is Go's own reason, such as `(chan receive)`.
                let reason = loaded.code.and_then(|code| {
                    Some(&code.functions[code.functions_of(waiters.code.stack).next()?].name)
                });
                format!(", where {goroutines} stood parked {}", printable(reason.map_or("", |name| name)))
            }
        }
    }
}

/// The remedy that is particular to the finding's runtime, if there is one.
pub(super) fn runtime_remedy(loaded: &LoadedTrace, finding: &Finding) -> Option<&'static str> {
    let language = language(loaded, finding);
    let is_heap_full = finding.object.is_some_and(|object| object.name.is_some());
    let is_own_work =
        finding.cause == Cause::Compute || finding.cause == Cause::Dependency && finding.longest_wait == 0;
    Some(match (finding.cause, language) {
        _ if finding.is_for_the_gil(loaded) => {
            "Only one thread runs Python at a time: use processes, as with ProcessPoolExecutor, or code that releases the GIL."
        }
        (Cause::Gc, _) if is_heap_full => "Give it a larger heap with -Xmx, or keep less data alive.",
        (Cause::Gc, Some(Language::Java)) => {
            "Allocate less, or give it a larger heap or young generation (-Xmx, -Xmn)."
        }
        (Cause::Gc, Some(Language::Python)) => {
            "Create fewer containers, or collect less often with gc.set_threshold or gc.freeze."
        }
        (Cause::Gc, Some(Language::JavaScript)) => {
            "Allocate less, or give it a larger heap with --max-semi-space-size and --max-old-space-size."
        }
        (Cause::Gc, Some(Language::Go)) => {
            "Allocate less, or let the heap grow further with GOGC or GOMEMLIMIT."
        }
        (Cause::Unknown, _) if finding.is_on(ObjectKind::Goroutines) && finding.stacks.is_empty() => {
            "Build it without `-s -w`, so that runlane can read its goroutines."
        }
        _ if !blocks_event_loop(loaded, finding) => return None,
        (_, Some(Language::Python)) if is_own_work => {
            "Make that code do less, or move it off the loop with run_in_executor and a process pool."
        }
        (_, Some(Language::Python)) => {
            "Await an asynchronous call instead, or move this one off the loop with asyncio.to_thread."
        }
        _ if is_own_work => "Make that code do less, or move it off the loop to a worker thread.",
        _ => "Use the asynchronous form of that call, and await it.",
    })
}
