//! A comparison in words and figures, which no longer need its traces.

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

/// One side, for telling of it.
#[derive(Clone, Copy)]
pub struct Telling<'a> {
    pub loaded: &'a LoadedTrace<'a>,
    /// Its file, or its mark.
    pub name: &'a str,
    pub span: Span,
}

/// A typical case.
#[derive(Clone)]
pub struct Example {
    pub case: Case,
    pub tid: Option<u32>,
    /// From time zero.
    pub ends: [i64; 2],
    pub in_words: String,
}

pub struct Told {
    pub change: Change,
    pub subject: String,
    pub cause: Option<Cause>,
    pub is_shown: bool,
    pub culprit: Option<String>,
    pub functions: Vec<String>,
    /// By how much, and why.
    pub account: String,
    pub examples: [Option<Example>; 2],
}

pub struct Changes {
    pub names: [String; 2],
    pub nanos: [u64; 2],
    pub all: Vec<Told>,
    pub compared: usize,
    /// Of those, how many are on both sides.
    pub shared: usize,
    /// What was left out, and how the machine differed.
    pub notes: Vec<String>,
}

/// The files' names, or their whole paths where those are alike, with any marks.
pub fn side_names(paths: [&Path; 2], marks: Option<[u32; 2]>) -> [String; 2] {
    let are_alike = paths[BEFORE].file_name() == paths[AFTER].file_name();
    [BEFORE, AFTER].map(|side| {
        let name = paths[side].file_name().filter(|_| !are_alike).map_or(paths[side], Path::new).display();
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

/// Its name, and its unit in JSON.
pub fn metric_words(metric: Metric) -> (&'static str, &'static str) {
    match metric {
        Metric::Median => ("median", "ns"),
        Metric::Mean => ("mean", "ns"),
        Metric::Slowest => ("slowest", "ns"),
        Metric::Running => ("running", "ns_per_s"),
        Metric::Ready => ("ready", "ns_per_s"),
        Metric::Waiting => ("waiting", "ns_per_s"),
        Metric::Count => ("count", "count"),
    }
}

pub fn rate(nanos_in_a_second: u64) -> String {
    if nanos_in_a_second == 0 { "0".to_owned() } else { format!("{}/s", units::duration(nanos_in_a_second)) }
}

pub fn figure(change: &Change, side: usize) -> String {
    let figure = change.figures[side];
    match change.metric {
        Metric::Median | Metric::Mean | Metric::Slowest => units::duration(figure),
        Metric::Running | Metric::Ready | Metric::Waiting => rate(figure),
        Metric::Count => units::count(figure),
    }
}

/// `+31%`, `-50%`, `10.9x`
pub fn ratio([before, after]: [u64; 2]) -> String {
    match after as f64 / before as f64 {
        _ if before == 0 => "new".to_owned(),
        _ if after == 0 => "gone".to_owned(),
        factor @ 99.5.. => format!("{factor:.0}x"),
        factor @ 2.0.. => format!("{factor:.1}x"),
        factor => format!("{:+.0}%", (100.0 * (factor - 1.0)).max(-99.0)),
    }
}

impl Told {
    fn new(sides: [Telling; 2], change: Change) -> Told {
        let loaded = sides[change.greater()].loaded;
        let finding = change.reason.as_ref().and_then(|reason| reason.finding.as_ref());
        let functions = match change.reason.as_ref().and_then(|reason| reason.grown.clone()) {
            Some(grown) => vec![grown],
            None => finding.map(|finding| findings::function_names(loaded, finding)).unwrap_or_default(),
        };
        let example = |side: usize| {
            let case = *change.cases[side].first()?;
            let timeline = sides[side].loaded.timeline;
            let whose = case
                .thread
                .map(|thread| format!(", on {}", explain::thread(timeline, thread)))
                .unwrap_or_default();
            Some(Example {
                case,
                tid: case.thread.map(|thread| timeline.thread(thread).tid.0),
                ends: [case.span.from, case.span.to].map(|time| timeline.clock.since_zero(time)),
                in_words: format!("{}{whose}", explain::span(timeline, case.span)),
            })
        };
        let subject = sentences::subject(loaded, &change);
        let is_running = change.subject.kind == Kind::Function;
        Told {
            account: sentences::account(loaded, &change),
            subject,
            cause: finding.map(|finding| finding.cause).or(is_running.then_some(Cause::Compute)),
            is_shown: finding.is_none_or(|finding| finding.is_shown),
            culprit: finding.and_then(|finding| findings::culprit_name(loaded, finding)),
            functions,
            examples: [BEFORE, AFTER].map(example),
            change,
        }
    }

    /// Its account, for where nothing else names its subject.
    pub fn summary(&self) -> String {
        format!("{}: {}{}", self.subject, self.account[..1].to_lowercase(), &self.account[1..])
    }

    /// `likely lock ← janitor 457`
    pub fn why(&self) -> String {
        let Some(cause) = self.cause else { return String::new() };
        let whence = match (&self.culprit, self.functions.first()) {
            (Some(culprit), _) => format!(" ← {culprit}"),
            (None, Some(function)) if *function != self.change.subject.name => {
                format!(" in {}", printable(function))
            }
            (None, _) => String::new(),
        };
        format!("{}{}{whence}", if self.is_shown { "" } else { "likely " }, cause.name().replace('_', " "))
    }
}

impl Changes {
    pub fn new(sides: [Telling; 2], comparison: Comparison) -> Changes {
        let names = sides.map(|side| printable(side.name));
        let notes = sentences::notes(&names, &comparison);
        let Comparison { compared, shared, .. } = &comparison;
        let compared = *compared;
        let shared = *shared;
        let all = comparison.changes.into_iter().map(|change| Told::new(sides, change)).collect();
        Changes { names, nanos: sides.map(|side| side.span.nanos()), all, compared, shared, notes }
    }

    /// They come first.
    pub fn significant(&self) -> &[Told] {
        &self.all[..self.all.partition_point(|told| told.change.is_significant)]
    }

    pub fn regressions(&self) -> &[Told] {
        &self.all[..self.significant().partition_point(|told| told.change.direction == Direction::Worse)]
    }

    /// `3 worse and 1 better, of 41 figures`
    pub fn verdict(&self) -> String {
        let runs = self.significant().chunk_by(|one, next| one.change.direction == next.change.direction);
        let counts: Vec<String> =
            runs.map(|run| format!("{} {}", run.len(), direction_name(run[0].change.direction))).collect();
        let figures = units::counted(self.compared as u64, "figure");
        match self.significant() {
            [] if self.shared == 0 => "Nothing occurs often enough in both to be compared".to_owned(),
            [] => format!("No significant change in {figures}"),
            _ => format!("{}, of {figures}", explain::listed(counts.into_iter(), usize::MAX, ", ", " and ")),
        }
    }

    pub fn heading(&self) -> String {
        let [before, after] = [BEFORE, AFTER]
            .map(|side| format!("{} ({})", self.names[side], units::duration(self.nanos[side])));
        format!("From {before} to {after}")
    }
}
