//! The look of a thread's states.

use unicode_width::UnicodeWidthStr;

use super::{BLANK, Cell, Inputs, Label, LaneCells, Run, UNKNOWN, cell, runs, share_of};
use crate::event::{State, ThreadIndex, WaitReason};
use crate::report::text::{printable, shortened};
use crate::report::units;
use crate::timeline::{Shares, Stretch};
use crate::ui::pane::groups::Grouping;
use crate::ui::theme::{self, bar};

/// A ready stretch is long if it is this fraction of a cell.
pub const LONG_READY_DIVISOR: u64 = 25;
/// Short ones that add up to this fraction are as bad.
const MUCH_READY_DIVISOR: u64 = 4;

pub fn cells(thread: ThreadIndex, shares: &[Shares], inputs: &Inputs) -> LaneCells {
    let Inputs { timeline, view, .. } = *inputs;
    let cells = shares.iter().enumerate().map(|(column, &shares)| cell_of(thread, column, shares, inputs));
    let mut lane = LaneCells { cells: cells.collect(), ..LaneCells::default() };
    label_stretches(thread, shares, &mut lane, inputs);
    if let Some(column) = timeline.thread(thread).exited.and_then(|exit| view.column_of(exit)) {
        lane.cells[column] = cell('×', theme::EXIT);
        lane.labels.retain(|label| !(label.column..label.column + label.text.width()).contains(&column));
    }
    if inputs.lanes.arrangement.grouping == Grouping::Tree {
        lane.labels.extend(command_line(thread, &lane.cells, inputs));
    }
    let sum = |part: fn(&Shares) -> u64| shares.iter().map(part).sum::<u64>();
    let (running, ready, whole) =
        (sum(|shares| shares.running), sum(|shares| shares.ready), view.span().nanos());
    lane.figure = if ready > running && ready >= whole / 10 {
        Some((format!("▒ {}%", u128::from(ready) * 100 / u128::from(whole.max(1))), theme::READY))
    } else {
        share_of(running, whole).filter(|_| running + ready + sum(|shares| shares.waiting) > 0)
    };
    lane
}

fn cell_of(thread: ThreadIndex, column: usize, shares: Shares, inputs: &Inputs) -> Cell {
    let scale = inputs.view.scale;
    if shares.ready * 2 >= scale && shares.ready > shares.running {
        return cell('▒', theme::READY);
    }
    let long = scale.div_ceil(LONG_READY_DIVISOR);
    let mut is_held_up = shares.ready >= scale.div_ceil(MUCH_READY_DIVISOR);
    if shares.ready >= long && !is_held_up {
        inputs.timeline.lane(thread).for_each_long(Stretch::Ready, inputs.view.cell(column), long, |_| {
            is_held_up = true;
            None
        });
    }
    match shares {
        Shares { running: 1.., .. } if is_held_up => {
            cell(inputs.theme.stalled_bar(bar(shares.running, scale)), theme::READY)
        }
        Shares { running: 1.., .. } => cell(bar(shares.running, scale), theme::RUNNING),
        Shares { ready: 1.., .. } => cell(if is_held_up { '▒' } else { '░' }, theme::READY),
        Shares { unknown: 1.., .. } => UNKNOWN,
        Shares { waiting: 1.., .. } => cell('─', theme::WAITING),
        _ => BLANK,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Filling {
    Running,
    Ready,
    Waiting,
}

/// Those that are wide enough to be written on.
fn label_stretches(thread: ThreadIndex, shares: &[Shares], lane: &mut LaneCells, inputs: &Inputs) {
    let (stretches, view) = (inputs.timeline.lane(thread), inputs.view);
    let is_ever_blocked = stretches.lifetime_totals().waiting_for(WaitReason::UNINTERRUPTIBLE) > 0;
    let filling = |shares: &Shares| {
        let parts = [
            (shares.running, Filling::Running),
            (shares.ready, Filling::Ready),
            (shares.waiting, Filling::Waiting),
        ];
        parts.into_iter().find(|&(nanos, _)| nanos == view.scale).map(|(_, filling)| filling)
    };
    for Run { first, length, value } in runs(&shares.iter().map(filling).collect::<Vec<_>>()) {
        let is_wait = value == Filling::Waiting;
        let is_worth_a_look = if is_wait { is_ever_blocked || length >= 24 } else { length >= 7 };
        let start = Some(view.time_at(first)).filter(|_| is_worth_a_look);
        let Some(segment) = start.and_then(|time| stretches.segment_at(time)) else { continue };
        let length = length.min(((segment.span.to - view.time_at(first)) / view.scale) as usize);
        let (text, margin) = match segment.state {
            State::Running { cpu: Some(cpu), .. } => (format!("CPU {cpu}"), 2),
            State::Ready { .. } => (format!(" ready {} ", units::duration(segment.span.nanos())), 2),
            State::Waiting(WaitReason::UNINTERRUPTIBLE) => {
                lane.cells[first..first + length].fill(cell('═', theme::BLOCKED));
                continue;
            }
            // Plain sleep is what a line means already.
            State::Waiting(WaitReason::SLEEP | WaitReason::BLOCKED | WaitReason::IDLE_KERNEL_THREAD) => {
                continue;
            }
            State::Waiting(reason) => (format!(" {reason} "), 12),
            _ => continue,
        };
        if text.width() + margin <= length {
            let column = first + if segment.state.is_running() { 1 } else { (length - text.width()) / 2 };
            lane.labels.push(Label { column, text, is_filled: !is_wait });
        }
    }
}

/// In the room after a process's life, or before it if there is more.
fn command_line(thread: ThreadIndex, cells: &[Cell], inputs: &Inputs) -> Option<Label> {
    const LEAST_ROOM: usize = 8;
    let is_only_thread = inputs.lanes.group_of(thread).is_some_and(|group| !group.has_heading());
    let process = inputs.timeline.process_of(thread).filter(|_| is_only_thread)?;
    let text = printable(process.origin.command_line.as_ref()?);
    let is_blank = |cell: &&Cell| **cell == BLANK;
    let (before, after) =
        (cells.iter().take_while(is_blank).count(), cells.iter().rev().take_while(is_blank).count());
    let goes_after = after > text.width() || after >= before;
    let room = if goes_after { after } else { before }.checked_sub(1).filter(|&room| room >= LEAST_ROOM)?;
    let text = shortened(&text, room);
    let column = if goes_after { cells.len() - room } else { room - text.width() };
    Some(Label { column, text, is_filled: false })
}
