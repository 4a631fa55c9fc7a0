//! Draws a thread's lane: a glyph for its states in each cell, and labels on the intervals that are wide enough.
//!
//! `Shares` are the nanoseconds of one column that the thread spent in each state, and `edges` are the times between
//! columns. *Stolen* time is what interrupts took while it ran. `Code` is a trace's stacks, with the function names
//! that have been found for them. A lane's *figure* is the number to its right.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::{Code, Function, Layer, WaitKind, Weighing};
use runlane_model::timeline::{IntervalKind, Shares};
use runlane_trace::event::{Interval, State, ThreadIndex, Time, WaitReason};
use runlane_trace::stacks::StackId;
use unicode_width::UnicodeWidthStr;

use super::{
    BLANK, CellInputs, ColumnRun, Label, LaneCell, LaneCells, UNKNOWN, cell, runs, samples, share_of,
};
use crate::report::code::function_name;
use crate::report::text::{printable, shortened, shortened_within};
use crate::report::{calls, units};
use crate::ui::pane::groups::ThreadGrouping;
use crate::ui::theme::{self, bar};

/// A ready interval is long if it lasts one part in this many of a cell.
pub const LONG_READY_DIVISOR: u64 = 25;
/// A running or ready interval needs this many cells for a label.
const MIN_LABELLED_RUN: usize = 7;
/// A wait of at least this many cells is always looked up, to label it with its reason. A shorter one is looked up only
/// if the thread ever waits uninterruptibly, or the trace has stacks for waits.
const MIN_WAIT_WITH_REASON: usize = 24;
/// A wait needs this many cells for a label from its stack. A function's name is never shortened to fewer.
const MIN_LABELLED_WAIT: usize = 12;
/// Interrupts show in a thread's lane where they take one part in this many of a cell.
const STOLEN_DIVISOR: u64 = 4;
/// Short ready intervals count as a delay too, if they add up to one part in this many of a cell.
const MUCH_READY_DIVISOR: u64 = 4;

pub fn cells(thread: ThreadIndex, shares: &[Shares], edges: &[Time], inputs: &CellInputs) -> LaneCells {
    let CellInputs { timeline, view, .. } = *inputs;
    let cells = shares.iter().enumerate().map(|(column, &shares)| cell_of(thread, column, shares, inputs));
    let sampled = samples::cells(&[thread], edges, inputs).filter(|lane| !lane.cells.is_empty());
    let mut lane = sampled.unwrap_or_else(|| LaneCells { cells: cells.collect(), ..LaneCells::default() });
    label_intervals(thread, shares, &mut lane, inputs);
    mark_stolen(thread, &mut lane, edges, inputs);
    if let Some(column) = timeline.thread(thread).exited.and_then(|exit| view.column_of(exit)) {
        lane.overwrite(column, cell('×', theme::EXIT));
    }
    if inputs.lanes.arrangement.grouping == ThreadGrouping::Tree {
        lane.labels.extend(command_line(thread, &lane.cells, inputs));
    }
    let sum = |part: fn(&Shares) -> u64| shares.iter().map(part).sum::<u64>();
    let running = sum(|shares| shares.running);
    let ready = sum(|shares| shares.ready);
    let whole = view.span().nanos();
    // The figure is the share of running. For a starved thread, which is ready for longer than it runs and for at least
    // a tenth of the view, it is the share of being ready.
    lane.figure = if ready > running && ready >= whole / 10 {
        Some((format!("▒ {}%", u128::from(ready) * 100 / u128::from(whole.max(1))), theme::READY))
    } else {
        let is_known = running + ready + sum(|shares| shares.waiting) > 0;
        if is_known { share_of(running, whole) } else { lane.figure }
    };
    lane
}

fn cell_of(thread: ThreadIndex, column: usize, shares: Shares, inputs: &CellInputs) -> LaneCell {
    let scale = inputs.view.scale;
    if shares.ready * 2 >= scale && shares.ready > shares.running {
        return cell('▒', theme::READY);
    }
    let long = scale.div_ceil(LONG_READY_DIVISOR);
    // Whether the cell has much ready time in all, or one long ready interval.
    let mut is_held_up = shares.ready >= scale.div_ceil(MUCH_READY_DIVISOR);
    if shares.ready >= long && !is_held_up {
        inputs.timeline.lane(thread).for_each_long(
            IntervalKind::Ready,
            inputs.view.cell(column),
            long,
            |_| {
                is_held_up = true;
                // One interval is enough, and `None` ends the search.
                None
            },
        );
    }
    match shares {
        Shares { running: 1.., .. } if is_held_up => {
            cell(inputs.theme.stalled_bar(bar(shares.running, scale)), theme::READY)
        }
        Shares { running: 1.., .. } => cell(bar(shares.running, scale), theme::RUNNING),
        Shares { ready: 1.., .. } => cell(if is_held_up { '▒' } else { '░' }, theme::READY),
        Shares { unknown: 1.., .. } => UNKNOWN,
        Shares { waiting: 1.., .. } if inputs.timeline.has_sampled_states => {
            cell(theme::SAMPLED_WAIT, theme::WAITING)
        }
        Shares { waiting: 1.., .. } => cell('─', theme::WAITING),
        _ => BLANK,
    }
}

/// Marks the cells in which interrupts took much of the thread's time.
fn mark_stolen(thread: ThreadIndex, lane: &mut LaneCells, edges: &[Time], inputs: &CellInputs) {
    let Some(activity) = inputs.document.activity() else { return };
    if !activity.interrupts.stole_from(thread) {
        return;
    }
    // An index into `edges`, and the time that was stolen before that edge.
    let probe = |edge: usize| (edge, activity.interrupts.stolen_until(inputs.timeline, thread, edges[edge]));
    let min_nanos = inputs.view.scale.div_ceil(STOLEN_DIVISOR);
    // Few cells lose `min_nanos`, so they are found by bisection: a range of columns that loses less in all is skipped.
    let mut ranges = vec![(probe(0), probe(edges.len() - 1))];
    while let Some((left, right)) = ranges.pop() {
        let (left_edge, stolen_at_left) = left;
        let (right_edge, stolen_at_right) = right;
        if stolen_at_right.saturating_sub(stolen_at_left) < min_nanos {
            continue;
        }
        if right_edge == left_edge + 1 {
            lane.overwrite(left_edge, cell('▓', theme::INTERRUPT));
        } else {
            let middle = probe(left_edge.midpoint(right_edge));
            ranges.extend([(left, middle), (middle, right)]);
        }
    }
}

/// A state that fills a whole cell.
#[derive(Clone, Copy, PartialEq)]
enum FullCellState {
    Running,
    Ready,
    Waiting,
}

/// Labels the intervals that are wide enough, and draws uninterruptible waits as double lines.
fn label_intervals(thread: ThreadIndex, shares: &[Shares], lane: &mut LaneCells, inputs: &CellInputs) {
    let intervals = inputs.timeline.lane(thread);
    let view = inputs.view;
    let is_ever_blocked = intervals.lifetime_totals().waiting_for(WaitReason::UNINTERRUPTIBLE) > 0;
    let code = inputs.document.code().filter(|code| code.has(Weighing::OffCpu));
    let with_calls = inputs.document.activity().filter(|activity| activity.calls.has_sightings_of(thread));
    let loaded = with_calls.map(|activity| LoadedTrace::new(inputs.timeline, activity, code));
    let has_labels = code.is_some() || loaded.is_some();
    let filling = |shares: &Shares| {
        let parts = [
            (shares.running, FullCellState::Running),
            (shares.ready, FullCellState::Ready),
            (shares.waiting, FullCellState::Waiting),
        ];
        parts.into_iter().find(|&(nanos, _)| nanos == view.scale).map(|(_, filling)| filling)
    };
    for ColumnRun { first, length, value } in runs(&shares.iter().map(filling).collect::<Vec<_>>()) {
        let is_wait = value == FullCellState::Waiting;
        let is_worth_looking_up = if is_wait {
            is_ever_blocked || length >= MIN_WAIT_WITH_REASON || length >= MIN_LABELLED_WAIT && has_labels
        } else {
            length >= MIN_LABELLED_RUN
        };
        if !is_worth_looking_up {
            continue;
        }
        let Some(interval) = intervals.interval_at(view.time_at(first)) else { continue };
        let length = length.min(((interval.span.to - view.time_at(first)) / view.scale) as usize);
        if interval.state == State::Waiting(WaitReason::UNINTERRUPTIBLE) {
            lane.cells[first..first + length].fill(cell('═', theme::BLOCKED));
        }
        let call =
            loaded.as_ref().and_then(|loaded| call_label(loaded, thread, view.time_at(first + length / 2)));
        if let Some(text) = wait_label(code, call, thread, interval, length, inputs) {
            lane.labels.push(Label { column: first + (length - text.width()) / 2, text, is_filled: false });
            continue;
        }
        // `margin` is how many cells the interval needs beyond the text's own, to be labelled.
        let (text, margin) = match interval.state {
            State::Running { cpu: Some(cpu), .. } => (format!("CPU {cpu}"), 2),
            State::Ready { .. } if inputs.timeline.has_sampled_states => (" ready ".to_owned(), 2),
            State::Ready { .. } => (format!(" ready {} ", units::duration(interval.span.nanos())), 2),
            State::Waiting(reason) if is_worth_a_label(reason) => (format!(" {reason} "), 12),
            _ => continue,
        };
        if text.width() + margin <= length {
            let column = first + if interval.state.is_running() { 1 } else { (length - text.width()) / 2 };
            lane.labels.push(Label { column, text, is_filled: !is_wait });
        }
    }
}

/// Whether a wait's reason is worth a label. The common reasons are plain from how the line is drawn.
fn is_worth_a_label(reason: WaitReason) -> bool {
    !matches!(
        reason,
        WaitReason::SLEEP
            | WaitReason::BLOCKED
            | WaitReason::IDLE_KERNEL_THREAD
            | WaitReason::UNINTERRUPTIBLE
    )
}

/// The call that the thread waits in at `time`, with its object.
fn call_label(loaded: &LoadedTrace, thread: ThreadIndex, time: Time) -> Option<String> {
    calls::label_of_wait(loaded, &loaded.thread_wait_at(thread, time)?)
}

/// The kind of wait that a thread's stack shows, and the function to name in its label.
fn kind_and_function(code: &Code, stack: StackId, has_call: bool) -> (Option<WaitKind>, Option<String>) {
    let kind = code.wait_kind(stack);
    // A function is named only if it adds something. A library's function adds nothing to a known kind of wait, and an
    // idle kernel thread's adds nothing to the thread's name.
    let is_informative = |function: &Function| {
        function.layer == Layer::Program && (function.is_named || !has_call)
            || function.is_named
                && !has_call
                && (function.layer.is_kernel() || kind.is_none())
                && !code.is_idle(stack)
    };
    let function = code.own_function(stack).filter(|&function| is_informative(&code.functions[function]));
    (kind, function.map(|function| function_name(code, Some(function))))
}

/// A wait's call or kind and the program's own function, or as much of that as fits in `length` cells.
fn wait_label(
    code: Option<&Code>,
    call: Option<String>,
    thread: ThreadIndex,
    interval: Interval,
    length: usize,
    inputs: &CellInputs,
) -> Option<String> {
    let State::Waiting(reason) = interval.state else { return None };
    if length < MIN_LABELLED_WAIT {
        return None;
    }
    let has_call = call.is_some();
    let of_stack = code.and_then(|code| {
        Some(kind_and_function(
            code,
            code.stop_around(inputs.timeline, thread, interval.span)?.stack,
            has_call,
        ))
    });
    if of_stack.is_none() && !has_call {
        return None;
    }
    let (kind, name) = of_stack.unwrap_or_default();
    let kind = match (call, kind) {
        (Some(call), _) => Some(call),
        (None, Some(kind)) => Some(kind.name().to_owned()),
        (None, None) if is_worth_a_label(reason) => Some(reason.to_string()),
        (None, None) => None,
    };
    // The label has a space and a cell of the line on each side.
    let room = length - 4;
    let arrow = " ← ".width();
    let text = match (kind, name) {
        (Some(kind), Some(name)) if kind.width() + arrow + name.width().min(MIN_LABELLED_WAIT) <= room => {
            format!("{kind} ← {}", shortened_within(&name, room - kind.width() - arrow))
        }
        (Some(call), _) if has_call => shortened_within(&call, room),
        (_, Some(name)) if name.width() <= room => name,
        (Some(kind), _) if kind.width() <= room => kind,
        (_, Some(name)) if room >= MIN_LABELLED_WAIT => shortened_within(&name, room),
        _ => return None,
    };
    Some(format!(" {text} "))
}

/// The command line of a process with one thread, in the blank cells after its life, or before if those have more room.
fn command_line(thread: ThreadIndex, cells: &[LaneCell], inputs: &CellInputs) -> Option<Label> {
    const MIN_ROOM: usize = 8;
    let is_only_thread = inputs.lanes.group_of(thread).is_some_and(|group| !group.has_heading());
    if !is_only_thread {
        return None;
    }
    let process = inputs.timeline.process_of(thread)?;
    let text = printable(process.origin.command_line.as_ref()?);
    let is_blank = |cell: &&LaneCell| **cell == BLANK;
    let before = cells.iter().take_while(is_blank).count();
    let after = cells.iter().rev().take_while(is_blank).count();
    let goes_after = after > text.width() || after >= before;
    let room = if goes_after { after } else { before }.checked_sub(1).filter(|&room| room >= MIN_ROOM)?;
    let text = shortened(&text, room);
    let column = if goes_after { cells.len() - room } else { room - text.width() };
    Some(Label { column, text, is_filled: false })
}
