//! The result of a comparison, in words and figures. It holds no reference to the traces, so the viewer can keep it.
//!
//! Two traces, or two ranges of one, are being compared; each is a *side*. Arrays of two hold the sides, indexed by
//! `BEFORE` and `AFTER`. A change's *subject* is what was measured: a slice name, a *pool* (threads whose names differ
//! only in their numbers), a process, a function or a wait.

mod sentences;
mod writing;

use std::path::Path;

use runlane_analysis::LoadedTrace;
use runlane_analysis::compare::{AFTER, BEFORE, Case, Change, Comparison, Direction, Kind, Metric};
use runlane_analysis::diagnosis::Cause;
use runlane_trace::event::Span;

use super::findings;
use super::text::printable;
use super::{explain, units};

/// What is needed to describe one side of a comparison.
#[derive(Clone, Copy)]
pub struct ComparedSide<'a> {
    pub loaded: &'a LoadedTrace<'a>,
    /// What to call the side: its file's name, or its mark.
    pub name: &'a str,
    pub span: Span,
}

/// One typical occurrence of a change's subject, for the user to look at.
#[derive(Clone)]
pub struct ExampleCase {
    pub case: Case,
    pub tid: Option<u32>,
    /// The example's start and end, in nanoseconds from the trace's time zero.
    pub ends: [i64; 2],
    /// When it happened, and on which thread.
    pub in_words: String,
}

/// One change, with its description and its cause.
pub struct DescribedChange {
    pub change: Change,
    pub subject: String,
    pub cause: Option<Cause>,
    pub remedy: Option<&'static str>,
    /// The trace proves the cause. Otherwise the cause is only likely.
    pub is_shown: bool,
    /// The thread, device or other source that is to blame.
    pub culprit: Option<String>,
    /// The functions involved, most relevant first.
    pub functions: Vec<String>,
    /// Sentences on how much the subject changed, and why.
    pub description: String,
    pub examples: [Option<ExampleCase>; 2],
}

/// A whole comparison.
pub struct Changes {
    /// The printable name of each side.
    pub names: [String; 2],
    /// The length of each side's range.
    pub nanos: [u64; 2],
    /// Every change, with the significant ones first: worse, better, appeared, vanished.
    pub all: Vec<DescribedChange>,
    /// How many metrics were compared.
    pub compared: usize,
    /// How many of the compared metrics have data on both sides.
    pub shared: usize,
    /// Sentences on what could not be compared, and on how the machine's speed differed.
    pub notes: Vec<String>,
}

/// Names the two sides by their file names, or by their whole paths if the names are equal, and by any marks.
pub fn side_names(paths: [&Path; 2], marks: Option<[u32; 2]>) -> [String; 2] {
    let are_alike = paths[BEFORE].file_name() == paths[AFTER].file_name();
    [BEFORE, AFTER].map(|side| {
        let name = match paths[side].file_name() {
            Some(file_name) if !are_alike => Path::new(file_name).display(),
            _ => paths[side].display(),
        };
        match marks {
            Some(ids) if paths[BEFORE] == paths[AFTER] => format!("mark {}", ids[side]),
            Some(ids) => format!("mark {} of {name}", ids[side]),
            None => name.to_string(),
        }
    })
}

pub fn direction_name(direction: Direction) -> &'static str {
    match direction {
        Direction::Worse => "worse",
        Direction::Better => "better",
        Direction::Appeared => "appeared",
        Direction::Vanished => "vanished",
    }
}

pub fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Slice => "slice",
        Kind::Pool => "threads",
        Kind::Wait => "wait",
        Kind::Function => "function",
        Kind::Process => "process",
    }
}

/// A metric's name, and the name of its unit in JSON.
pub fn metric_name_and_unit(metric: Metric) -> (&'static str, &'static str) {
    match metric {
        Metric::Median => ("median", "ns"),
        Metric::Mean => ("mean", "ns"),
        Metric::Slowest => ("slowest", "ns"),
        Metric::Running => ("running", "ns_per_s"),
        Metric::Ready => ("ready", "ns_per_s"),
        Metric::Waiting => ("waiting", "ns_per_s"),
        Metric::Blocked => ("blocked", "ns_per_s"),
        Metric::Count => ("count", "count"),
    }
}

/// Time per second of the trace: `12.0 ms/s`.
pub fn rate(nanos_in_a_second: u64) -> String {
    if nanos_in_a_second == 0 { "0".to_owned() } else { format!("{}/s", units::duration(nanos_in_a_second)) }
}

/// The change's value on one side, formatted in its metric's unit.
pub fn figure(change: &Change, side: usize) -> String {
    let figure = change.figures[side];
    match change.metric {
        Metric::Median | Metric::Mean | Metric::Slowest => units::duration(figure),
        Metric::Running | Metric::Ready | Metric::Waiting | Metric::Blocked => rate(figure),
        Metric::Count => units::count(figure),
    }
}

/// The size of a change: `+31%`, `-50%`, `10.9x`, `new` or `gone`.
pub fn ratio([before, after]: [u64; 2]) -> String {
    match after as f64 / before as f64 {
        _ if before == 0 => "new".to_owned(),
        _ if after == 0 => "gone".to_owned(),
        factor @ 99.5.. => format!("{factor:.0}x"),
        factor @ 2.0.. => format!("{factor:.1}x"),
        // Stop at -99%, since -100% would read as gone.
        factor => format!("{:+.0}%", (100.0 * (factor - 1.0)).max(-99.0)),
    }
}

impl DescribedChange {
    fn new(sides: [ComparedSide; 2], change: Change) -> DescribedChange {
        // The cause was diagnosed on the side with the greater value, so the finding refers to that trace.
        let loaded = sides[change.greater()].loaded;
        let finding = change.reason.as_ref().and_then(|reason| reason.finding.as_ref());
        // `grown` is the function that gained the most running time.
        let functions = match change.reason.as_ref().and_then(|reason| reason.grown.clone()) {
            Some(grown) => vec![grown],
            None => finding.map(|finding| findings::function_names(loaded, finding)).unwrap_or_default(),
        };
        let example = |side: usize| {
            let case = *change.cases[side].first()?;
            let timeline = sides[side].loaded.timeline;
            let on_thread = case
                .thread
                .map(|thread| format!(", on {}", explain::thread(timeline, thread)))
                .unwrap_or_default();
            Some(ExampleCase {
                case,
                tid: case.thread.map(|thread| timeline.thread(thread).tid.0),
                ends: [case.span.from, case.span.to].map(|time| timeline.clock.since_zero(time)),
                in_words: format!("{}{on_thread}", explain::span(timeline, case.span)),
            })
        };
        let subject = sentences::subject(loaded, &change);
        let cause = match finding {
            Some(finding) => Some(finding.cause),
            // A function is measured by its CPU samples.
            None if change.subject.kind == Kind::Function => Some(Cause::Compute),
            None => None,
        };
        DescribedChange {
            description: sentences::description(loaded, &change),
            subject,
            cause,
            remedy: finding.map(|finding| findings::remedy(loaded, finding)),
            is_shown: finding.is_none_or(|finding| finding.is_shown),
            culprit: finding.and_then(|finding| findings::culprit_name(loaded, finding)),
            functions,
            examples: [BEFORE, AFTER].map(example),
            change,
        }
    }

    /// The description with the subject before it, for places that do not otherwise name the subject.
    pub fn summary(&self) -> String {
        format!("{}: {}{}", self.subject, self.description[..1].to_lowercase(), &self.description[1..])
    }

    /// The cause and who or what is behind it, for a table's cell: `likely lock ← janitor 457`.
    pub fn why(&self) -> String {
        let Some(cause) = self.cause else { return String::new() };
        let origin = match (&self.culprit, self.functions.first()) {
            (Some(culprit), _) => format!(" ← {culprit}"),
            (None, Some(function)) if *function != self.change.subject.name => {
                format!(" in {}", printable(function))
            }
            (None, _) => String::new(),
        };
        format!("{}{}{origin}", if self.is_shown { "" } else { "likely " }, cause.name().replace('_', " "))
    }
}

impl Changes {
    pub fn new(sides: [ComparedSide; 2], comparison: Comparison) -> Changes {
        let names = sides.map(|side| printable(side.name));
        let notes = sentences::notes(&names, &comparison);
        let compared = comparison.compared;
        let shared = comparison.shared;
        let all = comparison.changes.into_iter().map(|change| DescribedChange::new(sides, change)).collect();
        Changes { names, nanos: sides.map(|side| side.span.nanos()), all, compared, shared, notes }
    }

    /// The changes that are unlikely to be noise.
    pub fn significant(&self) -> &[DescribedChange] {
        &self.all[..self.all.partition_point(|described| described.change.is_significant)]
    }

    /// The significant changes for the worse.
    pub fn regressions(&self) -> &[DescribedChange] {
        &self.all
            [..self.significant().partition_point(|described| described.change.direction == Direction::Worse)]
    }

    /// The overall result: `3 worse and 1 better, of 41 metrics`.
    pub fn verdict(&self) -> String {
        let by_direction =
            self.significant().chunk_by(|previous, next| previous.change.direction == next.change.direction);
        let counts: Vec<String> = by_direction
            .map(|group| format!("{} {}", group.len(), direction_name(group[0].change.direction)))
            .collect();
        let metrics = units::counted(self.compared as u64, "metric");
        match self.significant() {
            [] if self.shared == 0 => "Nothing occurs often enough in both to be compared".to_owned(),
            [] => format!("No significant change in {metrics}"),
            _ => format!("{}, of {metrics}", explain::listed(counts.into_iter(), usize::MAX, ", ", " and ")),
        }
    }

    pub fn heading(&self) -> String {
        let [before, after] = [BEFORE, AFTER]
            .map(|side| format!("{} ({})", self.names[side], units::duration(self.nanos[side])));
        format!("From {before} to {after}")
    }
}
