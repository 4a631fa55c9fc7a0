//! What stands to the left of a lane.

use ratatui::style::Style;
use runlane_model::activity::{Activity, Holder};
use runlane_model::timeline::tracks::Owner;
use unicode_width::UnicodeWidthStr;

use super::canvas::Strip;
use crate::report::text::{printable, shortened_within};
use crate::report::{activity, explain, names, units};
use crate::ui::pane::Context;
use crate::ui::pane::groups::{GroupKey, Grouping};
use crate::ui::pane::lanes::{Entry, Lane, Lanes, Place, Strand};
use crate::ui::theme;

/// Indentation stops where it would leave a name less than this.
const MIN_ROOM: usize = 18;

struct Name {
    /// A sign before it, such as the arrow of a fold.
    lead: Option<char>,
    text: String,
    /// What to show instead if that does not fit.
    brief: Option<String>,
    /// At the right edge.
    id: String,
    style: Style,
}

impl Name {
    fn plain(text: String) -> Name {
        Name { lead: None, text, brief: None, id: String::new(), style: Style::new() }
    }

    fn heading(is_folded: bool, text: String) -> Name {
        Name {
            lead: Some(if is_folded { '▸' } else { '▾' }),
            style: Style::new().bold(),
            ..Name::plain(text)
        }
    }

    fn dim(text: String) -> Name {
        Name { style: Style::new().fg(theme::DIM), ..Name::plain(text) }
    }
}

fn strand_name(
    entry: Entry,
    strand: Strand,
    all: &Activity,
    Context { timeline, pane, .. }: Context,
) -> Name {
    let (text, holder) = match strand {
        _ if strand.row() > 0 => return Name::dim(String::new()),
        Strand::Slices { track, .. } => {
            let track = &all.tracks[track as usize];
            let own = if track.holder.tid.is_some() { "slices" } else { "async slices" };
            (printable(track.name.map_or(own, |name| all.names.get(name))), track.holder)
        }
        Strand::Disk { device, .. } => {
            let name = printable(all.names.get(all.disks.devices[device as usize].name));
            (if name.starts_with("disk") { name } else { format!("disk {name}") }, Holder::default())
        }
        Strand::Counter(counter) => (
            activity::counter_name(all, &all.counters[counter as usize]),
            all.counters[counter as usize].holder,
        ),
        Strand::Interrupts { cpu } => {
            ("interrupts".to_owned(), Holder { cpu: Some(cpu), ..Holder::default() })
        }
    };
    let is_under_its_holder = match entry.lane.owner() {
        Some(_) => pane.lanes.arrangement.featured != Some(strand),
        None => entry.place == Place::InProcess && holder.process.is_some() && holder.tid.is_none(),
    };
    let whose = if is_under_its_holder { String::new() } else { activity::holder(timeline, holder) };
    let fold = match (entry.hidden, pane.lanes.is_open(entry.lane)) {
        (0, _) if matches!(strand, Strand::Disk { .. }) => "  ",
        (0, _) => " ",
        (_, true) => "▾ ",
        (_, false) => "▸ ",
    };
    let indent = if entry.hidden > 0 && entry.lane.owner().is_some() { " " } else { "" };
    let text = if whose.is_empty() {
        format!("{indent}{fold}{text}")
    } else {
        format!("{indent}{fold}{text}, {whose}")
    };
    let id = if entry.hidden > 0 && !pane.lanes.is_open(entry.lane) {
        format!("+{}", entry.hidden)
    } else {
        String::new()
    };
    Name { id, ..Name::dim(text) }
}

fn name_of(entry: Entry, context: Context) -> Name {
    let Context { document, timeline, pane } = context;
    let lanes = &pane.lanes;
    match entry.lane {
        Lane::Cpus => {
            Name::heading(lanes.cpus_are_folded(), units::counted(timeline.cpu_count().into(), "CPU"))
        }
        Lane::Strand(strand, _) => document
            .activity()
            .map_or(Name::dim(String::new()), |all| strand_name(entry, strand, all, context)),
        Lane::Shelf(process) => {
            let text =
                units::counted(entry.hidden as u64, if process.is_some() { "track" } else { "other track" });
            Name { lead: Some(if lanes.is_open(entry.lane) { '▾' } else { '▸' }), ..Name::dim(text) }
        }
        Lane::Pins => Name { lead: Some('•'), ..Name::heading(false, "pinned".to_owned()) },
        Lane::More(_) => Name::dim(format!("… {} more", units::count(entry.hidden as u64))),
        Lane::Quiet if lanes.arrangement.shows_quiet => Name::dim("… hide the quiet".to_owned()),
        Lane::Quiet => Name::dim(format!("… {} quiet here", units::count(entry.hidden as u64))),
        Lane::Group(key) => {
            let is_folded = lanes.group(key).is_some_and(|group| lanes.is_folded(group));
            let (text, id) = match key {
                GroupKey::Process(None) => ("process unknown".to_owned(), String::new()),
                GroupKey::Process(Some(process)) => {
                    let process = &timeline.processes[process as usize];
                    (printable(process.name.as_deref().unwrap_or("process")), process.pid.to_string())
                }
                GroupKey::Name(first) => {
                    let count = lanes.group(key).map_or(0, |group| group.threads.len());
                    (names::family(timeline, first), format!("({count})"))
                }
            };
            Name { id, ..Name::heading(is_folded, text) }
        }
        Lane::Track(track, owner) if entry.lane != Lane::of(owner) => {
            Name::dim(format!(" {}", track.kind().name))
        }
        Lane::Track(_, Owner::Cpu(cpu)) => Name::plain(format!("CPU {cpu}")),
        Lane::Track(_, Owner::Thread(thread)) => {
            let name = match entry.place {
                Place::InProcess => Name::plain(names::within_process(timeline, thread)),
                Place::Parent => Name::heading(false, names::alone(timeline, thread)),
                Place::Together | Place::Elsewhere => Name {
                    brief: Some(explain::short_name(timeline, thread)),
                    ..Name::plain(names::alone(timeline, thread))
                },
            };
            Name { id: timeline.thread(thread).tid.to_string(), ..name }
        }
    }
}

/// The lanes of the last jump are held in a bracket.
fn bracket(lanes: &Lanes, at: usize) -> char {
    let is_last = lanes.entries.get(at + 1).is_none_or(|next| next.place != Place::Together);
    match (at == 0, is_last) {
        (true, true) => '→',
        (true, false) => '╭',
        (false, false) => '│',
        (false, true) => '╰',
    }
}

/// Of the entry at this place in the list.
pub fn draw(context: Context, at: usize, is_current: bool, strip: &mut Strip) {
    let lanes = &context.pane.lanes;
    let dim = Style::new().fg(theme::DIM);
    let entry = lanes.entries[at];
    let name = name_of(entry, context);
    let style = if is_current { name.style.fg(theme::ACCENT).bold() } else { name.style };
    if is_current {
        strip.put(0, '▌', style);
    }
    let mut start = 1 + (2 * entry.depth).min(strip.width().saturating_sub(MIN_ROOM).max(2));
    if entry.place == Place::Together {
        strip.put(start, bracket(lanes, at), Style::new().fg(theme::READY));
        start += 2;
    } else if let Some(lead) = name.lead {
        strip.put(start, lead, dim);
        start += 2;
    }
    let room = strip.width().saturating_sub(start + if name.id.is_empty() { 0 } else { name.id.len() + 1 });
    let text = name.brief.as_ref().filter(|_| name.text.width() > room).unwrap_or(&name.text);
    strip.write(start, &shortened_within(text, room), style);
    strip.write(
        strip.width().saturating_sub(name.id.len()).max(start),
        &name.id,
        if is_current { style } else { dim },
    );
}

/// What stands in the place of an open heading's cells: in a tree, its command line.
pub fn remark(Context { timeline, pane, .. }: Context, lane: Lane) -> String {
    match lane {
        Lane::Group(GroupKey::Process(Some(process)))
            if pane.lanes.arrangement.grouping == Grouping::Tree =>
        {
            printable(timeline.processes[process as usize].origin.command_line.as_deref().unwrap_or_default())
        }
        _ => String::new(),
    }
}
