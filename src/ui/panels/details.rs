//! The Details panel: what is at the cursor, and the totals of its lane.
//!
//! A *delay* is an interval in which a thread was ready but had no CPU, and its *contention* says who ran instead. The
//! pane's *scope* is its selection, or else all time. The *activity* is what a trace holds beside scheduling: slices,
//! counters, interrupts and disk requests.

use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span as Text};
use runlane_analysis::LoadedTrace;
use runlane_analysis::activity::disk;
use runlane_analysis::contention::contention;
use runlane_analysis::delays::{self, Delay, Latencies};
use runlane_analysis::ranking::Visibility;
use runlane_model::activity::StoredSlice;
use runlane_model::timeline::{CpuLane, CpuShares, Timeline, Totals};
use runlane_model::tracks::{LaneAddress, Owner, slices};
use runlane_trace::event::{Contention, Span, State, ThreadIndex};
use runlane_trace::stacks::Symbol;
use unicode_width::UnicodeWidthStr;

use super::item_at_cursor::plain;
use super::stacks_at_cursor::StacksAtCursor;
use super::{Panel, Reply, item_at_cursor};
use crate::report::explain::{self, Description};
use crate::report::text::{printable, shortened_within};
use crate::report::{activity, calls, names, units};
use crate::ui::draw::prose;
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::{Action, Binding, Direction, bind};
use crate::ui::pane::PaneContext;
use crate::ui::pane::groups::GroupKey;
use crate::ui::pane::lanes::Lane;
use crate::ui::theme;

/// With this many lines, the exact figures get a line of their own if they do not fit beside the headline.
const ROOMY_HEIGHT: u16 = 8;

pub fn panel() -> Box<dyn Panel> {
    Box::new(Details::default())
}

#[derive(Default)]
struct Details {
    /// Who ran instead, during the delay at the cursor.
    contention: BackgroundQuery<Delay, Option<Contention>>,
    latencies: BackgroundQuery<(Span, ThreadIndex), Latencies>,
    /// A group's totals, and how fully the trace shows its threads. The `u64` is the revision of the lanes.
    group: BackgroundQuery<(Span, GroupKey, u64), (Totals, Option<Visibility>)>,
}

impl Panel for Details {
    fn title(&self) -> &'static str {
        "Details"
    }

    fn keys(&self) -> Vec<Binding> {
        vec![bind("Tab", Action::Panel(Direction::Next), "next"), bind("Z", Action::FillScreen, "enlarge")]
    }

    fn height(&self, screen: Size, context: PaneContext) -> u16 {
        if StacksAtCursor::of(context).is_some() {
            return (screen.height / 3).min(18);
        }
        // Text wraps more on a narrow screen, so one that is tall enough gives it another line.
        let extra_line = if screen.height >= 30 && screen.width < 130 { 1 } else { 0 };
        (screen.height / 5).min(5) + extra_line
    }

    fn update(&mut self, context: PaneContext, _: Rect) {
        let pane = context.pane;
        let reader = &context.document.reader;
        if let Some(delay) = delay_at_cursor(context) {
            self.contention.ask(delay, reader, |timeline, delay, _| contention(timeline, &delay));
        }
        if let Some(thread) = pane.lanes.thread()
            && !context.timeline.has_sampled_states
        {
            self.latencies.ask((pane.scope(), thread), reader, |timeline, (span, thread), monitor| {
                delays::latencies(timeline, thread, span, monitor)
            });
        }
        if let Some(Lane::Group(key) | Lane::More(key)) = pane.lanes.lane() {
            let threads: Vec<ThreadIndex> =
                pane.lanes.groups_in(key).iter().flat_map(|group| &group.threads).copied().collect();
            self.group.ask(
                (pane.scope(), key, pane.lanes.revision),
                reader,
                move |timeline, (span, ..), monitor| {
                    let mut sum = Totals::default();
                    for &thread in threads.iter().take_while(|_| !monitor.is_stopped()) {
                        sum.add(&timeline.lane(thread).totals(span));
                    }
                    let visibility = threads
                        .iter()
                        .map(|&thread| Visibility::of(timeline, thread))
                        .reduce(Visibility::and);
                    (sum, visibility)
                },
            );
        }
    }

    fn act(&mut self, _: Action, _: PaneContext) -> Reply {
        Reply::Ignored
    }

    fn draw(&self, context: PaneContext, area: Rect, buffer: &mut Buffer) {
        let Some(stacks) = StacksAtCursor::of(context) else {
            prose::draw(self.lines(context, None, area.as_size()), area, buffer);
            return;
        };
        let lines = self.lines(context, stacks.sentence.clone(), Size::new(area.width, 0));
        let wrapped_height = |lines: &[Line]| {
            lines.iter().map(|line| line.width().div_ceil(area.width.max(1).into())).sum::<usize>() as u16
        };
        // A wait's headline and sentence get room first, then its stacks, and then the totals. One sample's stack says
        // less, so it comes after all the text.
        let min_prose_height = match stacks.sentence {
            Some(_) => wrapped_height(&lines[..lines.len().min(2)]).max(area.height / 4),
            None => wrapped_height(&lines).min(area.height * 3 / 5),
        };
        // The text gets what the stacks leave, up to what it needs plus a spare line, and at least its minimum.
        let left_by_stacks = area.height.saturating_sub(stacks.height().min(area.height.into()) as u16);
        let wanted_height = left_by_stacks.min(wrapped_height(&lines) + 1);
        let prose_height = wanted_height.max(min_prose_height).min(area.height);
        prose::draw(lines, Rect { height: prose_height, ..area }, buffer);
        stacks.draw(Rect { y: area.y + prose_height, height: area.height - prose_height, ..area }, buffer);
    }

    fn text(&self, context: PaneContext) -> String {
        let stacks = StacksAtCursor::of(context);
        let lines = self.lines(
            context,
            stacks.as_ref().and_then(|stacks| stacks.sentence.clone()),
            Size::new(u16::MAX, ROOMY_HEIGHT),
        );
        lines.iter().map(|line| format!("{line}\n")).chain(stacks.map(|stacks| stacks.text())).collect()
    }

    fn symbol(&self, context: PaneContext) -> Option<Symbol> {
        StacksAtCursor::of(context)?.symbol()
    }
}

/// The ready interval that the current thread is in at the cursor, if it ends in a run.
fn delay_at_cursor(PaneContext { timeline, pane, .. }: PaneContext) -> Option<Delay> {
    let thread = pane.lanes.thread()?;
    let interval = timeline.lane(thread).interval_at(pane.cursor)?;
    Some(Delay::around(timeline, thread, interval)).filter(Delay::is_settled)
}

/// A sentence on the call that the current thread waits in at the cursor.
fn call_at_cursor(PaneContext { document, timeline, pane }: PaneContext) -> Option<String> {
    let thread = pane.lanes.lane()?.state_owner()?.thread()?;
    let loaded = LoadedTrace::new(timeline, document.activity()?, document.code());
    calls::sentence_of_wait(&loaded, &loaded.thread_wait_at(thread, pane.cursor)?, pane.cursor)
}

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

/// Labels totals with the range that they cover.
fn over_scope(context: PaneContext, text: String) -> Line<'static> {
    labelled(if context.pane.scope() == Span::ALL { "Whole trace" } else { "Selection" }, text)
}

impl Details {
    /// The panel's text. `stack_sentence` says where in its code the thread stopped.
    fn lines(&self, context: PaneContext, stack_sentence: Option<String>, room: Size) -> Vec<Line<'static>> {
        let PaneContext { document, timeline, pane } = context;
        let Some(lane) = pane.lanes.lane() else {
            return if document.is_growing() { Vec::new() } else { vec!["There is nothing to show.".into()] };
        };
        let description = self.describe(lane, context);
        let state_thread = lane.state_owner().and_then(Owner::thread);
        let interval = state_thread.and_then(|thread| timeline.lane(thread).interval_at(pane.cursor));
        let is_ready = matches!(interval.map(|interval| interval.state), Some(State::Ready { .. }));
        let fits = description.headline.width() + description.exact.width() + 3 <= room.width.into();
        // A headline ends with its duration, which a long name must not push out of sight.
        let headline = shortened_within(&description.headline, room.width.into());
        let headline = headline.bold();
        let mut lines = vec![Line::from(if is_ready { headline.fg(theme::READY) } else { headline })];
        if fits {
            lines[0].push_span(format!("   {}", description.exact).fg(theme::DIM));
        } else if room.height >= ROOMY_HEIGHT {
            lines.push(description.exact.fg(theme::DIM).into());
        }
        lines.extend(call_at_cursor(context).map(Line::from));
        // For a wait, the stack's sentence replaces the description's. For a ready interval, it adds to it.
        if is_ready || stack_sentence.is_none() {
            lines.push(description.more.into());
        }
        lines.extend(stack_sentence.map(Line::from));
        if let (Some(thread), Some(interval), Some(activity)) = (state_thread, interval, document.activity())
            && matches!(interval.state, State::Waiting(_))
            && let Some(link) = disk::ending(activity, timeline, thread, interval.span)
        {
            lines.push(format!("{} [ goes there.", activity::link(activity, link)).into());
        }
        if let Some(mark) = pane.mark_at_cursor(document) {
            let label = format!("Mark {}{}", mark.id.unwrap_or(0), explain::mark_owner(timeline, mark));
            lines.push(labelled(&label, printable(&mark.text)));
        }
        lines.extend(self.totals(lane, context, room));
        lines.extend(lane.address().and_then(|address| enclosing_slices(address, context)));
        lines.extend(pane.lanes.thread().and_then(|thread| origin(timeline, thread)));
        lines.retain(|line| line.width() > 0);
        lines
    }

    /// The headline and the sentences about what `lane` has at the cursor.
    fn describe(&self, lane: Lane, context: PaneContext) -> Description {
        let PaneContext { timeline, pane, .. } = context;
        match lane {
            Lane::Track(address) => {
                let contention = delay_at_cursor(context).and_then(|delay| self.contention.answer_to(&delay));
                item_at_cursor::describe(address, contention.and_then(Option::as_ref), context)
            }
            Lane::ProcessTracks(Some(_)) => plain(
                "The process's asynchronous slices and its counters".to_owned(),
                "Space shows or hides them.",
            ),
            Lane::ProcessTracks(None) => plain(
                "Slices and counters of no process that has a lane".to_owned(),
                "Space shows or hides them.",
            ),
            Lane::Cpus => {
                let is_busy = |lane: &CpuLane| {
                    lane.cpu_slice_at(pane.cursor).is_some_and(|cpu_slice| cpu_slice.state.is_busy())
                };
                let busy = timeline.cpus().filter(is_busy).count();
                let cpus = units::counted(timeline.cpu_count().into(), "CPU");
                plain(format!("{busy} of {cpus} busy at the cursor"), "")
            }
            Lane::Group(key) | Lane::More(key) => describe_group(key, context),
            Lane::Pins => plain(
                "Pinned threads".to_owned(),
                "They stay here, whatever the filter. p on this line unpins them all.",
            ),
            Lane::Quiet => plain(
                "Quiet threads".to_owned(),
                "In this view they are not seen to run, be ready, wait uninterruptibly or exit. Space shows or hides them.",
            ),
        }
    }

    /// The totals of the lane's thread, CPU or group, over the selection or the whole trace.
    fn totals(&self, lane: Lane, context: PaneContext, room: Size) -> Vec<Line<'static>> {
        let timeline = context.timeline;
        let scope = context.pane.scope();
        match (lane, lane.state_owner()) {
            (_, Some(Owner::Thread(thread))) => {
                let totals = timeline.lane(thread).totals(scope);
                let stolen = context
                    .document
                    .activity()
                    .map_or(0, |activity| activity.interrupts.stolen(timeline, thread, scope));
                let stolen = if stolen > 0 {
                    format!("{} of the running in interrupts · ", units::duration(stolen))
                } else {
                    String::new()
                };
                let mut counts = Line::from(stolen + &explain::more_totals(timeline, &totals));
                if let Some(latencies) =
                    self.latencies.answer_to(&(scope, thread)).filter(|found| found.count > 0)
                {
                    counts.extend(labelled("   Delays", explain::latencies(latencies)));
                    let histogram = Line::from_iter(histogram(latencies));
                    if counts.width() + histogram.width() <= room.width.into() || room.height >= ROOMY_HEIGHT
                    {
                        counts.extend(histogram);
                    }
                }
                vec![
                    over_scope(context, explain::totals(timeline, &totals, Visibility::of(timeline, thread))),
                    counts,
                ]
            }
            (_, Some(Owner::Cpu(cpu))) => vec![cpu_totals([timeline.cpu(cpu)].into_iter(), context)],
            (Lane::Cpus, _) => vec![cpu_totals(timeline.cpus(), context)],
            (Lane::Group(key) | Lane::More(key), _) => {
                match self.group.answer_to(&(scope, key, context.pane.lanes.revision)) {
                    Some((totals, Some(visibility))) => {
                        vec![
                            over_scope(context, explain::totals(timeline, totals, *visibility)),
                            explain::more_totals(timeline, totals).into(),
                        ]
                    }
                    _ => Vec::new(),
                }
            }
            (Lane::Pins | Lane::Quiet | Lane::Track(_) | Lane::ProcessTracks(_), _) => Vec::new(),
        }
    }
}

/// The line that names the slices that the lane's thread is in at the cursor, from the outermost.
fn enclosing_slices(
    lane: LaneAddress,
    PaneContext { document, pane, .. }: PaneContext,
) -> Option<Line<'static>> {
    let stack = document.activity()?.stack_at(lane.thread()?, pane.cursor);
    // On a row of slices, the headline names that row's slice, and the rows below lie within it.
    let shown_track = slices::track_shown_in(lane);
    let encloses = |slice: &&StoredSlice| Some(slice.id.track) != shown_track || slice.id.row < lane.row;
    let names: Vec<String> =
        stack.iter().filter(encloses).map(|slice| activity::slice_name(slice.name)).collect();
    (!names.is_empty()).then(|| labelled("Within", names.join(" > ")))
}

/// The line about a thread's process.
fn origin(timeline: &Timeline, thread: ThreadIndex) -> Option<Line<'static>> {
    let process = timeline.process_of(thread)?;
    let label = match timeline.start_modules.get(&thread) {
        Some(module) => format!("Began in {}, in process {}", printable(module), process.pid),
        None if timeline.is_main_thread(thread) => format!("Main thread of process {}", process.pid),
        None => format!("In process {}", process.pid),
    };
    Some(labelled(&label, printable(process.origin.command_line.as_ref().or(process.name.as_ref())?)))
}

fn describe_group(key: GroupKey, PaneContext { timeline, pane, .. }: PaneContext) -> Description {
    let groups = pane.lanes.groups_in(key);
    let threads = units::counted(groups.iter().map(|group| group.threads.len() as u64).sum(), "thread");
    let exits = units::counted(groups.iter().map(|group| group.exits.len() as u64).sum(), "exit");
    match key {
        GroupKey::Process(None) => {
            plain(format!("{threads} whose process the trace does not give, {exits}"), "")
        }
        GroupKey::Process(Some(process)) => {
            let process = &timeline.processes[process as usize];
            let name = printable(process.name.as_deref().unwrap_or("process"));
            let below = match groups.len() {
                ..=1 => String::new(),
                count => format!(" and {}", units::counted(count as u64 - 1, "descendant")),
            };
            let command_line = printable(process.origin.command_line.as_deref().unwrap_or_default());
            plain(format!("{name} {}{below}: {threads}, {exits}", process.pid), &command_line)
        }
        GroupKey::Cgroup(path) => match pane.lanes.activity.as_ref().zip(path) {
            Some((activity, path)) => {
                plain(format!("The cgroup {}: {threads}, {exits}", printable(activity.names.get(path))), "")
            }
            None => {
                plain(format!("{threads} in the root cgroup or in none that the trace gives, {exits}"), "")
            }
        },
        GroupKey::Name(first) => plain(format!("{}: {threads}, {exits}", names::family(timeline, first)), ""),
    }
}

fn cpu_totals<'a>(cpus: impl Iterator<Item = CpuLane<'a>>, context: PaneContext) -> Line<'static> {
    let scope = context.pane.scope();
    let mut sum = CpuShares::default();
    let mut switches = 0;
    for lane in cpus {
        let totals = lane.totals(scope);
        sum.busy = sum.busy.saturating_add(totals.busy);
        sum.idle = sum.idle.saturating_add(totals.idle);
        sum.unknown = sum.unknown.saturating_add(totals.unknown);
        switches += lane.switches(scope);
    }
    let [busy, idle, unknown] = [sum.busy, sum.idle, sum.unknown].map(units::duration);
    let idle = if context.timeline.coverage.shows_idle() { &idle } else { "not recorded" };
    let switches = units::counted(switches, "switch");
    over_scope(context, format!("running {busy} · idle {idle} · unknown {unknown} · {switches}"))
}
