//! The result of one rule of `runlane check`: whether the trace breaks it, and if so, the worst case and its cause.
//!
//! A rule limits a length of time, as in `ready > 50ms`. A *case* is one interval or slice that it measures. A *blind
//! spot* is a part of the trace where a broken rule could have gone unseen, and a *finding* is one diagnosed cause of
//! slowness. A loss of events is *unplaced* if the file does not say when it happened. A *route* is a critical path.

use std::io::{self, Write};

use runlane_analysis::LoadedTrace;
use runlane_analysis::blind_spots::BlindSpot;
use runlane_analysis::diagnosis::{Explanation, Finding};
use runlane_analysis::graph::SAMPLED_ERROR_NANOS;
use runlane_analysis::rules::{Measured, Metric, NothingToMeasure, Rule, Stat};
use runlane_trace::event::{GapCause, Kinds, Mark, ProblemKind};
use serde_json::Value;

use super::activity::{self, slice_name};
use super::findings::markdown::{ViewerCommand, prose};
use super::findings::{self, breakdown};
use super::rows::FindingRow;
use super::rule_arg::{RULE_SYNTAX, stat_name};
use super::table::{Column, Row, Table};
use super::text::{printable, write_wrapped};
use super::{explain, units};

/// A rule together with what was measured for it.
pub struct RuleVerdict<'a> {
    pub loaded: &'a LoadedTrace<'a>,
    pub rule: &'a Rule,
    pub measured: Measured,
    /// The diagnosis of the worst case. It is made only for a broken rule.
    pub explanation: Option<Explanation>,
}

/// What one measured case of `metric` is called.
fn noun(metric: &Metric) -> &'static str {
    match metric {
        Metric::Ready => "ready interval",
        Metric::Waiting => "wait",
        Metric::Blocked => "blocked wait",
        Metric::Running => "run",
        Metric::Slice(_) => "slice",
    }
}

/// The message for a rule that has nothing to measure in the trace.
pub fn why_unmeasurable(rule: &Rule, missing: NothingToMeasure, is_windows: bool) -> String {
    let reason = match (missing, &rule.metric) {
        (NothingToMeasure::Switches, _) => {
            "the trace has no context switches; `runlane info` says how to record them".to_owned()
        }
        (NothingToMeasure::Slices, _) => activity::missing(Kinds::SLICES, is_windows).to_owned(),
        (NothingToMeasure::Threads, _) => "no thread matches; `runlane threads` lists them".to_owned(),
        (NothingToMeasure::Cases, Metric::Slice(name)) => {
            // A dot in the name may be a mistyped statistic, such as `.p95`.
            let syntax_hint = if name.contains('.') { format!(", and {RULE_SYNTAX}") } else { String::new() };
            format!(
                "no slice has '{}' in its name there; `runlane slices --by name` lists them{syntax_hint}",
                printable(name)
            )
        }
        (NothingToMeasure::Cases, metric) => {
            format!("the trace shows no {} of those threads in that range", noun(metric))
        }
    };
    format!("'{}' has nothing to measure: {reason}", printable(&rule.text))
}

impl RuleVerdict<'_> {
    pub fn is_broken(&self) -> bool {
        self.rule.is_broken_by(&self.measured)
    }

    /// If the trace does not break the rule but has a gap where it could have, says so.
    pub fn doubt(&self) -> Option<String> {
        let reason = self.reason_for_doubt()?;
        Some(format!(
            "'{}' may be broken where the trace cannot show it: {reason}",
            printable(&self.rule.text)
        ))
    }

    fn reason_for_doubt(&self) -> Option<String> {
        let timeline = self.loaded.timeline;
        let reason = match self.measured.blind_spot? {
            BlindSpot::Unplaced(ProblemKind::LostEvents) => {
                "events were lost, and the trace does not say when; record with larger buffers".to_owned()
            }
            BlindSpot::Unplaced(ProblemKind::Truncated) => {
                "the file ends early, so the rest of the recording is missing; check what is there with --to"
                    .to_owned()
            }
            BlindSpot::Unplaced(_) => "part of the file could not be read, so events are missing".to_owned(),
            BlindSpot::Gap(gap) => {
                let cpu = gap.cpu.map_or("every CPU".to_owned(), |cpu| format!("CPU {cpu}"));
                let when = explain::span(timeline, gap.span.clipped_to(timeline.span));
                match gap.cause {
                    GapCause::Omitted => {
                        format!("{cpu} was not recorded, so its events are missing; record all CPUs")
                    }
                    GapCause::Lost(_) => format!(
                        "events of {cpu} were lost, {when}; record with larger buffers, or check another range"
                    ),
                    _ => format!(
                        "events of {cpu} are missing, {when}; check another range with --from and --to"
                    ),
                }
            }
            BlindSpot::UnknownState(thread, span) => format!(
                "the state of {} is unknown for {}, {}; check another range or other threads, or record all CPUs with no loss",
                explain::thread(timeline, thread),
                units::duration(span.nanos()),
                explain::span(timeline, span)
            ),
            BlindSpot::UnsureWait(thread, span) => format!(
                "{} waited for {}, {}, and may have been idle or blocked; record stacks at switches, add slices, or check `waiting`",
                explain::thread(timeline, thread),
                units::duration(span.nanos()),
                explain::span(timeline, span)
            ),
            BlindSpot::SampledStates => format!(
                "states were sampled from /proc, so lengths are good to about {} and short intervals are not counted; check a longer limit or a total, or allow perf_event_open",
                units::duration(2 * SAMPLED_ERROR_NANOS)
            ),
            BlindSpot::UnreadSlices => "some slices could not be read; `runlane info` counts them".to_owned(),
        };
        Some(reason)
    }

    fn findings(&self) -> &[Finding] {
        self.explanation.as_ref().map_or(&[], |explanation| &explanation.findings)
    }

    /// `BROKEN 'ready > 50ms': the longest of 310 ready intervals is 64.2 ms.`
    fn headline(&self) -> String {
        let stat = match self.rule.stat {
            Stat::Max => "longest",
            Stat::P50 => "median",
            Stat::P99 => "99th percentile",
            Stat::Total => "total",
        };
        let figure = self.measured.figure;
        let limit = self.rule.limit;
        let rounds_to_limit = units::duration(figure) == units::duration(limit);
        let status = if self.is_broken() {
            "BROKEN"
        } else if self.measured.blind_spot.is_some() {
            "UNSURE"
        } else {
            "ok    "
        };
        if self.measured.count == 0 {
            return format!(
                "{status} '{}': the trace shows no {}.",
                printable(&self.rule.text),
                noun(&self.rule.metric)
            );
        }
        format!(
            "{status} '{}': the {stat} of {} is {}.",
            printable(&self.rule.text),
            units::counted(self.measured.count, noun(&self.rule.metric)),
            if rounds_to_limit { units::exact_duration(figure) } else { units::duration(figure) },
        )
    }

    /// A mark on the worst case.
    pub fn worst_case_mark(&self) -> Mark {
        let worst = self.measured.worst;
        let includes_time = false;
        let text = format!("{}: {}", printable(&self.rule.text), self.worst_in_words(includes_time));
        findings::mark_on(self.loaded, worst.thread, worst.span, &text)
    }

    fn worst_in_words(&self, includes_time: bool) -> String {
        let LoadedTrace { timeline, activity, .. } = *self.loaded;
        let worst = self.measured.worst;
        let length = units::duration(worst.nanos);
        let when =
            if includes_time { format!(", {}", explain::span(timeline, worst.span)) } else { String::new() };
        let thread = worst.thread.map(|thread| explain::thread(timeline, thread)).unwrap_or_default();
        match (worst.slice.map(|id| activity.slice(id)), &self.rule.metric) {
            (Some(slice), _) => format!(
                "'{}' of {} {} {length}{when}.",
                slice_name(slice.name),
                activity::holder(timeline, slice.track.holder),
                if slice.label.is_ended { "took" } else { "had not ended after" }
            ),
            (None, Metric::Ready) => format!("{thread} was ready for {length}{when}."),
            (None, Metric::Waiting) => format!("{thread} waited for {length}{when}."),
            (None, Metric::Blocked) => format!("{thread} was blocked for {length}{when}."),
            (None, _) => format!("{thread} ran for {length}{when}."),
        }
    }

    /// The labelled lines under the headline.
    fn details(&self) -> Vec<(&'static str, String)> {
        let Some(explanation) = &self.explanation else {
            return Vec::from_iter(self.reason_for_doubt().map(|reason| ("But", reason)));
        };
        let includes_time = true;
        let mut lines = vec![("Worst", self.worst_in_words(includes_time))];
        for finding in self.findings() {
            lines.push(("Why", findings::summary(self.loaded, finding)));
            lines.push(("Try", findings::remedy(self.loaded, finding).to_owned()));
            if let Some(text) = findings::how_to_confirm(self.loaded, finding) {
                lines.push(("To be sure", text.to_owned()));
            }
        }
        if let Some(route) = &explanation.route
            && route.by_cause.total() > 0
        {
            lines.push(("Its time", breakdown(&route.by_cause)));
        }
        lines
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", self.headline())?;
        for (label, text) in self.details() {
            write_wrapped(&format!("{label}: {text}"), "       ", out)?;
        }
        Ok(())
    }

    pub fn write_markdown(&self, viewer: &ViewerCommand, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "## {}\n", prose(&self.headline()))?;
        if self.is_broken() {
            let includes_time = true;
            writeln!(out, "{}\n", prose(&self.worst_in_words(includes_time)))?;
        }
        for finding in self.findings() {
            findings::markdown::write_finding(self.loaded, finding, viewer, out)?;
        }
        Ok(())
    }

    fn since_zero(&self, time: runlane_trace::event::Time) -> Value {
        self.loaded.timeline.clock.since_zero(time).into()
    }
}

impl Row for &RuleVerdict<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_programs("rule", |row| row.rule.text.clone().into()),
            Column::for_programs("is_broken", |row| row.is_broken().into()),
            Column::for_programs("stat", |row| stat_name(row.rule.stat).into()),
            Column::for_programs("limit_ns", |row| row.rule.limit.into()),
            Column::for_programs("value_ns", |row| row.measured.figure.into()),
            Column::for_programs("count", |row| row.measured.count.into()),
            Column::for_programs("tid", |row| {
                row.measured.worst.thread.map(|thread| row.loaded.timeline.thread(thread).tid.0).into()
            }),
            Column::for_programs("at_ns", |row| row.since_zero(row.measured.worst.span.from)),
            Column::for_programs("end_ns", |row| row.since_zero(row.measured.worst.span.to)),
            Column::for_programs("findings", |row| {
                Table::of(row.findings().iter().map(|finding| FindingRow { loaded: row.loaded, finding }))
                    .to_json()
            }),
            Column::for_programs("doubt", |row| row.doubt().into()),
        ]
    }
}
