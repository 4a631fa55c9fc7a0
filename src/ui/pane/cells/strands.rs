//! The look of slices, disk requests, counters and interrupts.

use ratatui::style::Color;
use runlane_model::activity::{Activity, Bounds, Counter, Spans};
use runlane_trace::event::{CounterValue, Span, ThreadIndex, Time};
use unicode_width::UnicodeWidthStr;

use super::{BLANK, Cell, Inputs, Label, LaneCells, Run, UNKNOWN, cell, runs, share_of};
use crate::report::text::{printable, shortened};
use crate::report::{activity, units};
use crate::ui::pane::lanes::Strand;
use crate::ui::theme::{self, Colours, bar};

/// Interrupts show in a thread's lane where they take this fraction of a cell.
const STOLEN_DIVISOR: u64 = 4;
/// By the lowest and the highest of four levels.
const RANGES: [[char; 4]; 4] =
    [['⣀', '⣤', '⣶', '⣿'], [' ', '⠤', '⠶', '⠿'], [' ', ' ', '⠒', '⠛'], [' ', ' ', ' ', '⠉']];

/// How one item looks.
struct Look {
    text: String,
    /// `None` for one with no end.
    colours: Option<[Color; 2]>,
}

pub fn cells(strand: Strand, all: &Activity, edges: &[Time], inputs: &Inputs) -> LaneCells {
    let colours = |name: &str| {
        theme::SLICES[name
            .bytes()
            .filter(|byte| !byte.is_ascii_digit())
            .fold(0, |sum, byte| (sum * 31 + usize::from(byte)) % 251)
            % theme::SLICES.len()]
    };
    match strand {
        Strand::Slices { track, row } => {
            boxes(&all.tracks[track as usize].rows[row as usize].spans, edges, inputs, |label, wants_text| {
                let name = all.names.get(label.name);
                Look {
                    text: if wants_text { activity::slice_name(name) } else { String::new() },
                    colours: label.is_ended.then(|| colours(&name[..name.floor_char_boundary(24)])),
                }
            })
        }
        Strand::Disk { device, row } => boxes(
            &all.disks.devices[device as usize].rows[row as usize],
            edges,
            inputs,
            |place, wants_text| {
                let request = &all.disks.requests[place as usize];
                let file = request.file.map(|file| {
                    format!(" {}", printable(runlane_trace::stacks::base_name(all.names.get(file))))
                });
                let text = if wants_text {
                    activity::operation(request) + &file.unwrap_or_default()
                } else {
                    String::new()
                };
                Look {
                    text,
                    colours: request.is_complete.then_some(theme::SLICES[request.operation as usize]),
                }
            },
        ),
        Strand::Counter(counter) => curve(all, &all.counters[counter as usize], edges, inputs),
        Strand::Interrupts { cpu } => {
            interrupts(all, &all.interrupts.cpus[cpu as usize].outer, edges, inputs)
        }
    }
}

/// What a row holds in one column.
struct Column {
    covered: u64,
    /// The last item that touches it.
    last: Option<usize>,
    /// An item that fills half of it or more.
    chief: Option<usize>,
}

fn columns<L: runlane_model::activity::Fixed>(spans: &Spans<L>, edges: &[Time]) -> Vec<Column> {
    let started: Vec<usize> = edges.iter().map(|&edge| spans.starting_before(edge)).collect();
    let mut covered = edges.iter().zip(&started).map(|(&edge, &started)| spans.covered_until(edge, started));
    let mut before = covered.next().unwrap_or(0);
    let column = |(at, until): (usize, u64)| {
        let cell = Span::new(edges[at], edges[at + 1]);
        let covered = until - std::mem::replace(&mut before, until);
        let last = started[at + 1].checked_sub(1).filter(|_| covered > 0 || started[at + 1] > started[at]);
        let is_chief = |&place: &usize| 2 * spans.get(place).0.clipped_to(cell).nanos() >= cell.nanos();
        let chief = if 2 * covered >= cell.nanos() {
            started[at].checked_sub(1).into_iter().chain(last).find(is_chief)
        } else {
            None
        };
        Column { covered, last, chief }
    };
    covered.enumerate().map(column).collect()
}

/// `look` is told whether the text is needed.
fn boxes<L: runlane_model::activity::Fixed>(
    spans: &Spans<L>,
    edges: &[Time],
    inputs: &Inputs,
    look: impl Fn(L, bool) -> Look,
) -> LaneCells {
    let columns = columns(spans, edges);
    let narrow = |column: &Column| match column.last.filter(|_| column.chief.is_none()) {
        Some(last) => cell(
            if column.covered == 0 { '◇' } else { '▪' },
            look(spans.label(last), false).colours.map_or(theme::DIM, |colours| colours[0]),
        ),
        None => BLANK,
    };
    let mut lane = LaneCells { cells: columns.iter().map(narrow).collect(), ..LaneCells::default() };
    for Run { first, length, value: place } in
        runs(&columns.iter().map(|column| column.chief).collect::<Vec<_>>())
    {
        let Look { text, colours } = look(spans.label(place), length >= 3);
        let own = &mut lane.cells[first..first + length];
        // Without many colours, a filled box would look like running.
        let is_filled = colours.is_some() && inputs.theme.colours == Colours::Many;
        let colour = colours.map_or(theme::DIM, |colours| colours[place % 2]);
        own.fill(cell(
            if is_filled {
                '█'
            } else if colours.is_some() {
                '━'
            } else {
                '─'
            },
            colour,
        ));
        match own {
            _ if is_filled => {}
            [only] => only.glyph = '▪',
            [start, .., end] => {
                (start.glyph, end.glyph) = if colours.is_some() { ('┣', '┫') } else { ('├', '…') }
            }
            [] => {}
        }
        let room = length.saturating_sub(if is_filled { 0 } else { 2 });
        let text = shortened(&text, room);
        let margin = usize::from(!is_filled || text.width() < room);
        lane.labels.extend((room >= 3).then_some(Label { column: first + margin, text, is_filled }));
    }
    lane
}

/// Each cell runs from the least value in it to the greatest, between the bounds of all that is in view.
fn curve(all: &Activity, counter: &Counter, edges: &[Time], inputs: &Inputs) -> LaneCells {
    let end = inputs.view.whole.to;
    let bounds: Vec<Option<Bounds>> = edges
        .windows(2)
        .map(|pair| counter.values.bounds_in(Span::new(pair[0], pair[1])).filter(|_| pair[0] <= end))
        .collect();
    let Some(whole) = bounds.iter().flatten().copied().reduce(Bounds::joined) else {
        return LaneCells::default();
    };
    let low = whole.least.as_f64();
    let range = whole.greatest.as_f64() - whole.least.as_f64();
    let level = |value: f64| if range > 0.0 { ((value - low) / range * 3.0).round() as usize } else { 1 };
    let to_cell = |(own, &edge): (&Option<Bounds>, &Time)| {
        let Some(own) = own else { return if edge <= end { UNKNOWN } else { BLANK } };
        let [least, greatest] = [own.least, own.greatest].map(|value| level(value.as_f64()).min(3));
        let glyph = match inputs.theme.ascii {
            false => RANGES[least][greatest],
            true if least == greatest => ['_', '.', '-', '"'][least],
            true => '|',
        };
        cell(glyph, theme::COUNTER)
    };
    let is_frequency = counter.holder.cpu.is_some() && all.names.get(counter.name) == CounterValue::FREQUENCY;
    let top = if is_frequency {
        format!("{}Hz", units::brief(whole.greatest.as_f64() * 1000.0))
    } else {
        units::brief(whole.greatest.as_f64())
    };
    LaneCells {
        cells: bounds.iter().zip(edges).map(to_cell).collect(),
        figure: Some((top, theme::DIM)),
        ..LaneCells::default()
    }
}

fn interrupts(all: &Activity, outer: &Spans<u16>, edges: &[Time], inputs: &Inputs) -> LaneCells {
    let columns = columns(outer, edges);
    let to_cell = |column: &Column| {
        column.last.map_or(BLANK, |_| cell(bar(column.covered, inputs.view.scale), theme::INTERRUPT))
    };
    let label = |Run { first, length, value: place }: Run<usize>| {
        let name = printable(all.names.get(all.interrupts.sources[usize::from(outer.label(place))].name));
        (length >= 5).then(|| Label {
            column: first + 1,
            text: shortened(&name, length - 2),
            is_filled: true,
        })
    };
    LaneCells {
        cells: columns.iter().map(to_cell).collect(),
        labels: runs(&columns.iter().map(|column| column.chief).collect::<Vec<_>>())
            .filter_map(label)
            .collect(),
        figure: share_of(columns.iter().map(|column| column.covered).sum(), inputs.view.span().nanos()),
        is_provisional: false,
    }
}

/// Marks the cells of a thread's lane in which interrupts took much of the time.
pub fn mark_stolen(thread: ThreadIndex, lane: &mut LaneCells, edges: &[Time], inputs: &Inputs) {
    let Some(interrupts) = inputs
        .document
        .activity()
        .map(|all| &all.interrupts)
        .filter(|interrupts| interrupts.has_struck(thread))
    else {
        return;
    };
    let until = |edge: usize| (edge, interrupts.stolen_until(inputs.timeline, thread, edges[edge]));
    let least = inputs.view.scale.div_ceil(STOLEN_DIVISOR);
    const STOLEN: Cell = cell('▓', theme::INTERRUPT);
    // Few cells are, so it halves only the ranges that lose enough.
    let mut ranges = vec![(until(0), until(edges.len() - 1))];
    while let Some((left, right)) = ranges.pop() {
        if right.1.saturating_sub(left.1) >= least && right.0 == left.0 + 1 {
            lane.cells[left.0] = STOLEN;
            lane.labels.retain(|label| !(label.column..label.column + label.text.width()).contains(&left.0));
        } else if right.1.saturating_sub(left.1) >= least {
            let middle = until(left.0.midpoint(right.0));
            ranges.extend([(left, middle), (middle, right)]);
        }
    }
}
