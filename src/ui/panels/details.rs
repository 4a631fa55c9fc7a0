//! The Details panel: exact figures for what is at the cursor.

use ratatui::style::Stylize;
use ratatui::text::{Line, Span as Text};

use crate::analysis::delays::Latencies;
use crate::analysis::ranking::Sight;
use crate::event::{Span, State, ThreadIndex};
use crate::report::text::printable;
use crate::report::{explain, units};
use crate::timeline::{CpuShares, Timeline};
use crate::ui::lanes::{GroupKey, Lane};
use crate::ui::theme;
use crate::ui::viewer::Viewer;

/// This runs for every frame, and a filter that leaves out part of a group shows among its first threads.
const SIGHTED_THREADS: usize = 1000;

fn labelled(label: &str, text: String) -> Line<'static> {
    Line::from(vec![format!("{label}: ").fg(theme::DIM), text.into()])
}

/// A bar for each power of ten from under 1 µs to over 1 s.
fn histogram(latencies: &Latencies) -> [Text<'static>; 3] {
    let tallest = latencies.decades.into_iter().max().unwrap_or(0);
    let bars = latencies.decades.map(|count| {
        if count == 0 { "··".to_owned() } else { theme::bar(count, tallest).to_string().repeat(2) }
    });
    ["   1µs".fg(theme::DIM), bars.concat().fg(theme::READY), "1s".fg(theme::DIM)]
}

fn cpu_totals(timeline: &Timeline, totals: CpuShares, switches: u64) -> String {
    let [busy, idle, unknown] = [totals.busy, totals.idle, totals.unknown].map(units::duration);
    let idle = if timeline.coverage.shows_idle() { &idle } else { "not recorded" };
    format!("running {busy} · idle {idle} · unknown {unknown} · {}", units::counted(switches, "switch"))
}

impl Viewer {
    pub(in crate::ui) fn details(&self, timeline: &Timeline) -> Vec<Line<'static>> {
        let (scope, label) =
            (self.scope(), if self.scope() == Span::ALL { "Whole trace" } else { "Selection" });
        let mut lines = match self.lanes.lane() {
            Some(Lane::Thread(thread)) => self.thread_details(timeline, thread, label),
            Some(Lane::Cpu(cpu)) => {
                let now = timeline
                    .cpu(cpu)
                    .tenure_at(self.cursor)
                    .map(|tenure| explain::tenure(timeline, cpu, tenure).headline.bold().into());
                now.into_iter()
                    .chain([labelled(
                        label,
                        cpu_totals(
                            timeline,
                            timeline.cpu(cpu).totals(scope),
                            timeline.cpu(cpu).switches(scope),
                        ),
                    )])
                    .collect()
            }
            Some(Lane::Cpus) => {
                let busy = timeline
                    .cpus()
                    .filter(|lane| lane.tenure_at(self.cursor).is_some_and(|tenure| tenure.state.is_busy()))
                    .count();
                let add = |sum: CpuShares, one: CpuShares| CpuShares {
                    busy: sum.busy.saturating_add(one.busy),
                    idle: sum.idle.saturating_add(one.idle),
                    unknown: sum.unknown.saturating_add(one.unknown),
                    sole: None,
                };
                let totals = timeline.cpus().map(|lane| lane.totals(scope)).fold(CpuShares::default(), add);
                vec![
                    format!(
                        "{busy} of {} busy at the cursor",
                        units::counted(timeline.cpu_count().into(), "CPU")
                    )
                    .bold()
                    .into(),
                    labelled(
                        label,
                        cpu_totals(timeline, totals, timeline.cpus().map(|lane| lane.switches(scope)).sum()),
                    ),
                ]
            }
            Some(Lane::Group(key) | Lane::More(key)) => self.group_details(timeline, key, label),
            Some(Lane::Pins) => {
                vec!["Pinned threads stay here, whatever the filter. p on this line unpins them all.".into()]
            }
            None if self.is_loading() => Vec::new(),
            None => vec!["There is nothing to show.".into()],
        };
        let own = self.mark_at_cursor().map(|mark| {
            let label = format!("Mark {}{}", mark.id.unwrap_or(0), explain::mark_owner(timeline, mark));
            labelled(&label, printable(&mark.text))
        });
        lines.splice(lines.len().min(2)..lines.len().min(2), own);
        let ranges: Vec<String> = self
            .recorded_marks(timeline)
            .reaching(self.cursor + 1)
            .map(|mark| printable(&mark.text))
            .collect();
        lines.extend((!ranges.is_empty()).then(|| labelled("Within", ranges.join(" > "))));
        lines
    }

    fn thread_details(&self, timeline: &Timeline, thread: ThreadIndex, label: &str) -> Vec<Line<'static>> {
        let (lane, name) = (timeline.lane(thread), explain::thread(timeline, thread));
        let at = |time| units::instant(timeline.clock.since_zero(time));
        let segment = lane.segment_at(self.cursor);
        let (first, mut second) = match (segment, timeline.thread(thread).exited) {
            (_, Some(exit)) if exit <= self.cursor && (segment.is_none() || exit == self.cursor) => {
                let lived = timeline
                    .thread(thread)
                    .started
                    .map(|start| format!("It lived for {}.", units::exact_duration(exit - start)));
                (
                    format!(
                        "{name} {} at {}",
                        if exit == self.cursor { "exits" } else { "exited" },
                        at(exit)
                    ),
                    lived.unwrap_or_default(),
                )
            }
            (Some(segment), _) => {
                let account = explain::stretch(timeline, thread, segment);
                (format!("{}   {}", account.headline, account.exact), account.more)
            }
            _ if self.cursor < lane.life().from => (
                format!("{name} starts later, at {}", at(lane.life().from)),
                "The . key goes there.".to_owned(),
            ),
            _ if self.is_loading() => (format!("{name} has not loaded this far"), String::new()),
            _ => (format!("{name} is last seen at {}", at(lane.life().to)), String::new()),
        };
        if let Some(delay) = self.ready_stretch_at_cursor(timeline)
            && let Some(Some(contention)) = self.answers.contention.answer_to(&delay)
        {
            second = format!("{second} {}", explain::contention(timeline, contention));
        }
        let is_ready = matches!(segment.map(|segment| segment.state), Some(State::Ready { .. }));
        let mut lines =
            vec![if is_ready { first.bold().fg(theme::READY) } else { first.bold() }.into(), second.into()];
        lines.retain(|line: &Line| line.width() > 0);
        let totals = lane.totals(self.scope());
        let mut counts = Line::from(explain::more_totals(&totals));
        let latencies = self.answers.latencies.answer_to(&(self.scope(), thread));
        if let Some(latencies) = latencies.filter(|latencies| latencies.count > 0) {
            counts.extend(
                labelled("   Delays", explain::latencies(latencies)).into_iter().chain(histogram(latencies)),
            );
        }
        lines.extend([labelled(label, explain::totals(&totals, Sight::of(timeline, thread))), counts]);
        lines
    }

    fn group_details(&self, timeline: &Timeline, key: GroupKey, label: &str) -> Vec<Line<'static>> {
        let Some(group) = self.lanes.group(key) else { return Vec::new() };
        let (threads, exits) = (
            units::counted(group.threads.len() as u64, "thread"),
            units::counted(group.exits.len() as u64, "exit"),
        );
        let heading = match key.map(|process| &timeline.processes[process as usize]) {
            Some(process) => format!(
                "{} {}: {threads}, {exits}",
                printable(process.name.as_deref().unwrap_or("process")),
                process.pid
            ),
            None => format!("{threads} whose process the trace does not give, {exits}"),
        };
        let totals = self.answers.group.answer_to(&(self.scope(), key, self.lanes.generation));
        let sight = group
            .threads
            .iter()
            .take(SIGHTED_THREADS)
            .map(|&thread| Sight::of(timeline, thread))
            .reduce(Sight::and);
        let lines = totals.zip(sight).map(|(totals, sight)| {
            [labelled(label, explain::totals(totals, sight)), explain::more_totals(totals).into()]
        });
        [heading.bold().into()].into_iter().chain(lines.into_iter().flatten()).collect()
    }
}
