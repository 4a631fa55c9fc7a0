//! Draws the name to the left of each lane, with its indentation, its fold arrow and its id.
//!
//! A track is one kind of data along the time axis, and may have several rows. Its *holder* is the process or thread
//! that it belongs to. *Lifted* lanes are those that the last jump, such as to a delay, put at the top of the list.

use ratatui::style::Style;
use runlane_model::activity::Holder;
use runlane_model::timeline::Timeline;
use runlane_model::tracks::{LaneAddress, Owner};
use unicode_width::UnicodeWidthStr;

use super::canvas::ScreenRow;
use crate::report::cgroups;
use crate::report::text::{printable, shortened_within};
use crate::report::{activity, explain, names, units};
use crate::ui::pane::PaneContext;
use crate::ui::pane::groups::{GroupKey, ThreadGrouping};
use crate::ui::pane::lanes::{Lane, LaneEntry, LaneRole, Lanes};
use crate::ui::theme;

/// Indentation stops where it would leave a name fewer columns than this.
const MIN_ROOM: usize = 18;

struct LaneName {
    /// A sign before the text, such as the arrow of a fold.
    lead: Option<char>,
    text: String,
    /// What to show if `text` does not fit.
    brief: Option<String>,
    /// A tid, a pid or a count, at the right edge.
    id: String,
    style: Style,
}

impl LaneName {
    fn plain(text: String) -> LaneName {
        LaneName { lead: None, text, brief: None, id: String::new(), style: Style::new() }
    }

    fn heading(is_folded: bool, text: String) -> LaneName {
        LaneName {
            lead: Some(if is_folded { '▸' } else { '▾' }),
            style: Style::new().bold(),
            ..LaneName::plain(text)
        }
    }

    fn open_heading(text: String) -> LaneName {
        let is_folded = false;
        LaneName::heading(is_folded, text)
    }

    fn dim(text: String) -> LaneName {
        LaneName { style: Style::new().fg(theme::DIM), ..LaneName::plain(text) }
    }
}

/// The name of the main lane of a thread or a CPU.
fn owner_name(owner: Owner, role: LaneRole, timeline: &Timeline) -> LaneName {
    let thread = match owner {
        Owner::Cpu(cpu) => return LaneName::plain(format!("CPU {cpu}")),
        Owner::Thread(thread) => thread,
    };
    let name = match role {
        LaneRole::InProcess => LaneName::plain(names::within_process(timeline, thread)),
        LaneRole::Parent => LaneName::open_heading(names::alone(timeline, thread)),
        LaneRole::Lifted | LaneRole::Plain => LaneName {
            brief: Some(explain::short_name(timeline, thread)),
            ..LaneName::plain(names::alone(timeline, thread))
        },
    };
    LaneName { id: timeline.thread(thread).tid.to_string(), ..name }
}

/// The name of any other lane of a track. Only a track's first row has one.
fn track_name(entry: LaneEntry, lane: LaneAddress, context: PaneContext) -> LaneName {
    if lane.row > 0 {
        return LaneName::dim(String::new());
    }
    let lanes = &context.pane.lanes;
    let (track, data) = context.track_of(lane);
    let (mut text, holder) = match track.label(data, lane) {
        Some(label) => (printable(&label.name), label.holder),
        None => (lane.kind().name.to_owned(), Holder::default()),
    };
    let is_under_its_holder = match lane.owner {
        Some(_) => lanes.arrangement.lifted_track != Some(lane),
        None => entry.role == LaneRole::InProcess && holder.process.is_some() && holder.tid.is_none(),
    };
    if !is_under_its_holder {
        let holder_name = activity::holder(context.timeline, holder);
        if !holder_name.is_empty() {
            text = format!("{text}, {holder_name}");
        }
    }
    if entry.hidden == 0 {
        // A track at the top level lines up with the headings, whose names follow an arrow.
        let is_top_level = lanes.tracks.top_level().any(|other| other == lane);
        let indent = if is_top_level { "  " } else { " " };
        return LaneName::dim(format!("{indent}{text}"));
    }
    let indent = if lane.owner.is_some() { " " } else { "" };
    if lanes.is_open(entry.lane) {
        LaneName::dim(format!("{indent}▾ {text}"))
    } else {
        LaneName { id: format!("+{}", entry.hidden), ..LaneName::dim(format!("{indent}▸ {text}")) }
    }
}

fn name_of(entry: LaneEntry, context: PaneContext) -> LaneName {
    let PaneContext { timeline, pane, .. } = context;
    let lanes = &pane.lanes;
    match entry.lane {
        Lane::Cpus => {
            LaneName::heading(lanes.cpus_are_folded(), units::counted(timeline.cpu_count().into(), "CPU"))
        }
        Lane::ProcessTracks(process) => {
            let text =
                units::counted(entry.hidden as u64, if process.is_some() { "track" } else { "other track" });
            LaneName {
                lead: Some(if lanes.is_open(entry.lane) { '▾' } else { '▸' }), ..LaneName::dim(text)
            }
        }
        Lane::Pins => LaneName { lead: Some('•'), ..LaneName::open_heading("pinned".to_owned()) },
        Lane::More(_) => LaneName::dim(format!("… {} more", units::count(entry.hidden as u64))),
        Lane::Quiet if lanes.arrangement.shows_quiet => LaneName::dim("… hide inactive".to_owned()),
        Lane::Quiet => LaneName::dim(format!("… {} inactive", units::count(entry.hidden as u64))),
        Lane::Group(key) => {
            let is_folded = lanes.group(key).is_some_and(|group| lanes.is_folded(group));
            let (text, id) = match key {
                GroupKey::Process(None) => ("process unknown".to_owned(), String::new()),
                GroupKey::Process(Some(process)) => {
                    let process = &timeline.processes[process as usize];
                    (printable(process.name.as_deref().unwrap_or("process")), process.pid.to_string())
                }
                GroupKey::Cgroup(path) => {
                    let path =
                        lanes.activity.as_ref().zip(path).map(|(activity, path)| activity.names.get(path));
                    (path.map_or("no cgroup".to_owned(), cgroups::name), String::new())
                }
                GroupKey::Name(first) => {
                    let count = lanes.group(key).map_or(0, |group| group.threads.len());
                    (names::family(timeline, first), format!("({count})"))
                }
            };
            LaneName { id, ..LaneName::heading(is_folded, text) }
        }
        Lane::Track(lane) => match lane.owner {
            Some(owner) if lane == LaneAddress::main_lane_of(owner) => {
                owner_name(owner, entry.role, timeline)
            }
            _ => track_name(entry, lane, context),
        },
    }
}

/// The part of the bracket around the lifted lanes that goes beside the entry with this index.
fn bracket(lanes: &Lanes, index: usize) -> char {
    let is_last = lanes.entries.get(index + 1).is_none_or(|next| next.role != LaneRole::Lifted);
    match (index == 0, is_last) {
        (true, true) => '→',
        (true, false) => '╭',
        (false, false) => '│',
        (false, true) => '╰',
    }
}

/// Draws the name of the entry with this index.
pub fn draw(context: PaneContext, index: usize, is_current: bool, row: &mut ScreenRow) {
    let lanes = &context.pane.lanes;
    let dim = Style::new().fg(theme::DIM);
    let entry = lanes.entries[index];
    let name = name_of(entry, context);
    let style = if is_current { name.style.fg(theme::ACCENT).bold() } else { name.style };
    if is_current {
        row.put(0, '▌', style);
    }
    // Column 0 is for the current lane's marker. Each level indents by two columns, and one level is always allowed.
    let mut start = 1 + (2 * entry.depth).min(row.width().saturating_sub(MIN_ROOM).max(2));
    if entry.role == LaneRole::Lifted {
        row.put(start, bracket(lanes, index), Style::new().fg(theme::READY));
        start += 2;
    } else if let Some(lead) = name.lead {
        row.put(start, lead, dim);
        start += 2;
    }
    let room = row.width().saturating_sub(start + if name.id.is_empty() { 0 } else { name.id.len() + 1 });
    let text = match &name.brief {
        Some(brief) if name.text.width() > room => brief,
        _ => &name.text,
    };
    row.write(start, &shortened_within(text, room), style);
    row.write(
        row.width().saturating_sub(name.id.len()).max(start),
        &name.id,
        if is_current { style } else { dim },
    );
}

/// The text that an unfolded heading has instead of cells: in a tree, its process's command line.
pub fn remark(PaneContext { timeline, pane, .. }: PaneContext, lane: Lane) -> String {
    match lane {
        Lane::Group(GroupKey::Process(Some(process)))
            if pane.lanes.arrangement.grouping == ThreadGrouping::Tree =>
        {
            printable(timeline.processes[process as usize].origin.command_line.as_deref().unwrap_or_default())
        }
        _ => String::new(),
    }
}
