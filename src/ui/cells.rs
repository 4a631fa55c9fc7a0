//! What each lane shows in each column. Queries happen here, apart from painting, and are kept until the view moves.

use ratatui::style::Color;
use rustc_hash::FxHashMap;
use unicode_width::UnicodeWidthStr;

use super::lanes::{BRIEF_THREADS, Fold, Group, GroupKey, Lane, Lanes};
use super::theme::{self, Theme, bar};
use super::viewport::Viewport;
use crate::base::parallel;
use crate::event::{Occupant, State, ThreadIndex, Time, WaitReason};
use crate::report::text::shortened;
use crate::report::{explain, units};
use crate::timeline::{
    CpuShares, GroupIndex, MAX_THREADS_SUMMED, Running, Shares, Stretch, ThreadLane, Timeline,
};

/// A ready stretch is long if it is this fraction of a cell.
pub const LONG_READY_DIVISOR: u64 = 25;
/// Fewer are not worth a thread.
const GROUPS_PER_JOB: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub glyph: char,
    pub colour: Color,
    /// On a CPU, the thread that has all of it.
    pub thread: Option<ThreadIndex>,
}

const fn cell(glyph: char, colour: Color) -> Cell {
    Cell { glyph, colour, thread: None }
}

const BLANK: Cell = cell(' ', Color::Reset);
const UNKNOWN: Cell = cell(theme::UNKNOWN, theme::WAITING);

pub struct Label {
    pub column: usize,
    pub text: String,
    /// It stands on a full bar, not on a line.
    pub is_filled: bool,
}

#[derive(Default)]
pub struct LaneCells {
    pub cells: Vec<Cell>,
    pub labels: Vec<Label>,
    /// Time on a CPU within the view, and what would be all of it.
    pub usage: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct CellCache {
    valid_for: Option<(Viewport, u64, u64)>,
    lanes: FxHashMap<Lane, LaneCells>,
    /// How many lanes have been queried, for tests.
    pub queries: u64,
}

pub struct Inputs<'a> {
    pub timeline: &'a Timeline,
    pub index: &'a GroupIndex,
    pub lanes: &'a Lanes,
    pub view: Viewport,
    pub version: u64,
    pub theme: Theme,
}

impl CellCache {
    pub fn get(&self, lane: Lane) -> Option<&LaneCells> {
        self.lanes.get(&lane)
    }

    pub fn update(&mut self, inputs: &Inputs) {
        let Inputs { timeline, index, lanes, view, version, .. } = *inputs;
        let key = Some((view, version, lanes.generation));
        if std::mem::replace(&mut self.valid_for, key) != key || self.lanes.len() > 8 * lanes.height {
            self.lanes.clear();
        }
        let has_cells = |lane: &Lane| match *lane {
            Lane::Cpus => lanes.cpus_are_folded(),
            Lane::Group(key) => lanes.fold_of(key) == Fold::Folded,
            Lane::Pins => false,
            _ => true,
        };
        self.lanes.retain(|lane, _| has_cells(lane));
        let missing: Vec<Lane> = lanes
            .visible()
            .iter()
            .copied()
            .filter(|lane| has_cells(lane) && !self.lanes.contains_key(lane))
            .collect();
        self.queries += missing.len() as u64;
        let edges = view.edges();
        let groups =
            missing.iter().filter_map(|lane| if let Lane::Group(key) = *lane { Some(key) } else { None });
        let (indexed, others): (Vec<GroupKey>, Vec<GroupKey>) = groups
            .partition(|&key| index.covers(key) && lanes.group(key).is_some_and(|group| group.is_entire));
        let Running { groups: processes, mut busy_and_unknown } = index.running(timeline, &indexed, &edges);
        let mut sums: FxHashMap<GroupKey, Vec<u64>> = indexed.into_iter().zip(processes).collect();
        sums.extend(inputs.sum_by_thread(&others, &edges));
        for lane in missing {
            let cells = match lane {
                Lane::Thread(thread) => Some(inputs.thread(thread, &edges)),
                Lane::Cpu(cpu) => Some(inputs.cpu(&timeline.cpu(cpu).shares(&edges))),
                Lane::Cpus => Some(inputs.all_cpus(busy_and_unknown.take(), &edges)),
                Lane::Group(key) => lanes.group(key).map(|group| inputs.group(group, sums.remove(&key))),
                Lane::More(key) => lanes
                    .group(key)
                    .map(|group| inputs.with_exits(LaneCells::default(), group, BRIEF_THREADS)),
                Lane::Pins => None,
            };
            self.lanes.insert(lane, cells.unwrap_or_default());
        }
    }
}

/// The runs of equal, present values, as a first column and a length.
fn runs<T: PartialEq + Copy>(values: &[Option<T>]) -> impl Iterator<Item = (usize, usize, T)> {
    let mut next = 0;
    values.chunk_by(|a, b| a == b).filter_map(move |run| {
        next += run.len();
        Some((next - run.len(), run.len(), run[0]?))
    })
}

impl Inputs<'_> {
    fn thread_cell(&self, thread: ThreadIndex, column: usize, shares: Shares) -> Cell {
        let (scale, long) = (self.view.scale, self.view.scale.div_ceil(LONG_READY_DIVISOR));
        let mut has_long_ready = shares.ready == scale;
        if shares.ready >= long && !has_long_ready {
            self.timeline.lane(thread).for_each_long(Stretch::Ready, self.view.cell(column), long, |_| {
                has_long_ready = true;
                None
            });
        }
        match shares {
            Shares { running: 1.., .. } if has_long_ready => {
                cell(self.theme.stalled_bar(bar(shares.running, scale)), theme::READY)
            }
            Shares { running: 1.., .. } => cell(bar(shares.running, scale), theme::RUNNING),
            Shares { ready: 1.., .. } => cell(if has_long_ready { '▒' } else { '░' }, theme::READY),
            Shares { unknown: 1.., .. } => UNKNOWN,
            Shares { waiting: 1.., .. } => cell('─', theme::WAITING),
            _ => BLANK,
        }
    }

    fn thread(&self, thread: ThreadIndex, edges: &[Time]) -> LaneCells {
        let (lane, view) = (self.timeline.lane(thread), self.view);
        let shares = lane.shares(edges);
        let mut cells: Vec<Cell> = shares
            .iter()
            .enumerate()
            .map(|(column, &shares)| self.thread_cell(thread, column, shares))
            .collect();
        let mut labels = Vec::new();
        let is_ever_blocked = lane.lifetime_totals().waiting_for(WaitReason::UNINTERRUPTIBLE) > 0;
        let whole_state = |shares: &Shares| {
            [shares.running, shares.ready, shares.waiting].iter().position(|&nanos| nanos == view.scale)
        };
        for (first, length, state) in runs(&shares.iter().map(whole_state).collect::<Vec<_>>()) {
            let is_wait = state == 2;
            let is_worth_a_look = if is_wait { is_ever_blocked || length >= 24 } else { length >= 7 };
            let Some(segment) =
                Some(view.time_at(first)).filter(|_| is_worth_a_look).and_then(|time| lane.segment_at(time))
            else {
                continue;
            };
            let length = length.min(((segment.span.to - view.time_at(first)) / view.scale) as usize);
            let (text, room) = match segment.state {
                State::Running { cpu: Some(cpu), .. } => (format!("CPU {cpu}"), 2),
                State::Ready { .. } => (format!(" ready {} ", units::duration(segment.span.nanos())), 2),
                State::Waiting(WaitReason::UNINTERRUPTIBLE) => {
                    cells[first..first + length].fill(cell('═', theme::BLOCKED));
                    continue;
                }
                // Plain sleep is what a line means already.
                State::Waiting(WaitReason::SLEEP | WaitReason::BLOCKED | WaitReason::IDLE_KERNEL_THREAD) => {
                    continue;
                }
                State::Waiting(reason) => (format!(" {reason} "), 12),
                _ => continue,
            };
            if text.width() + room <= length {
                let column = first + if segment.state.is_running() { 1 } else { (length - text.width()) / 2 };
                labels.push(Label { column, text, is_filled: !is_wait });
            }
        }
        if let Some(column) = self.timeline.thread(thread).exited.and_then(|exit| view.column_of(exit)) {
            cells[column] = cell('×', theme::EXIT);
            labels.retain(|label| !(label.column..label.column + label.text.width()).contains(&column));
        }
        let is_known = shares.iter().any(|shares| shares.running + shares.ready + shares.waiting > 0);
        LaneCells {
            cells,
            labels,
            usage: is_known.then(|| (shares.iter().map(|shares| shares.running).sum(), view.span().nanos())),
        }
    }

    fn cpu(&self, shares: &[CpuShares]) -> LaneCells {
        let to_cell = |shares: &CpuShares| match *shares {
            CpuShares { sole: Some(Occupant::Thread(thread)), .. } => Cell {
                thread: Some(thread),
                ..cell('█', theme::TENURES[thread.at() % theme::TENURES.len()])
            },
            CpuShares { busy: 1.., .. } => cell(bar(shares.busy, self.view.scale), theme::RUNNING),
            CpuShares { unknown: 1.., .. } => UNKNOWN,
            _ => BLANK,
        };
        let cells: Vec<Cell> = shares.iter().map(to_cell).collect();
        let label = |(first, length, thread): (usize, usize, ThreadIndex)| {
            let (full, short) =
                (explain::thread(self.timeline, thread), explain::short_name(self.timeline, thread));
            let text = if full.width() < length { full } else { shortened(&short, length) };
            (length >= 6 || !text.ends_with('…')).then(|| Label {
                column: first + usize::from(text.width() < length),
                text,
                is_filled: true,
            })
        };
        let threads: Vec<Option<ThreadIndex>> = cells.iter().map(|cell| cell.thread).collect();
        let labels = runs(&threads).filter(|&(_, length, _)| length >= 3).filter_map(label).collect();
        let is_known = shares.iter().any(|shares| shares.busy + shares.idle > 0);
        LaneCells {
            cells,
            labels,
            usage: is_known
                .then(|| (shares.iter().map(|shares| shares.busy).sum(), self.view.span().nanos())),
        }
    }

    /// `capacity`: how many CPUs' worth of running fills a cell.
    fn summary(&self, running: &[u64], capacity: u64) -> LaneCells {
        let to_cell = |&nanos: &u64| {
            if nanos == 0 {
                BLANK
            } else {
                cell(bar(nanos, self.view.scale.saturating_mul(capacity)), theme::RUNNING)
            }
        };
        let total = running.iter().copied().fold(0, u64::saturating_add);
        LaneCells {
            cells: running.iter().map(to_cell).collect(),
            labels: Vec::new(),
            usage: Some((total, self.view.span().nanos())),
        }
    }

    fn all_cpus(&self, summed: Option<Vec<[u64; 2]>>, edges: &[Time]) -> LaneCells {
        let busy_and_unknown = summed.unwrap_or_else(|| self.timeline.busy_and_unknown(edges));
        let (busy, unknown): (Vec<u64>, Vec<u64>) =
            busy_and_unknown.into_iter().map(<(u64, u64)>::from).unzip();
        let count = u64::from(self.timeline.cpu_count());
        let mut summary = self.summary(&busy, count);
        summary
            .cells
            .iter_mut()
            .zip(unknown)
            .filter(|(cell, unknown)| *unknown > 0 && **cell == BLANK)
            .for_each(|(cell, _)| *cell = UNKNOWN);
        LaneCells { usage: summary.usage.map(|(busy, whole)| (busy, whole.saturating_mul(count))), ..summary }
    }

    /// The running time in each column, of those groups that are small enough.
    fn sum_by_thread(&self, keys: &[GroupKey], edges: &[Time]) -> Vec<(GroupKey, Vec<u64>)> {
        let (timeline, view) = (self.timeline, self.view);
        let limit = if timeline.is_complete { MAX_THREADS_SUMMED } else { 4 };
        let threads_of = |&key: &GroupKey| Some((key, &self.lanes.group(key)?.threads[..]));
        let groups: Vec<_> =
            keys.iter().filter_map(threads_of).filter(|(_, threads)| threads.len() <= limit).collect();
        let sum = |&(key, threads): &(GroupKey, &[ThreadIndex])| {
            let mut sums = vec![0; view.columns];
            let lanes: Vec<ThreadLane> = threads.iter().map(|&thread| timeline.lane(thread)).collect();
            ThreadLane::fetch_ends(&lanes, view.span());
            for lane in lanes.iter().filter(|lane| lane.life().touches(view.span())) {
                lane.add_running(edges, &mut sums);
            }
            (key, sums)
        };
        parallel::in_order(
            &groups.chunks(GROUPS_PER_JOB).collect::<Vec<_>>(),
            |groups, (): &mut ()| groups.iter().map(sum).collect::<Vec<_>>(),
            |sums| sums.flatten().collect(),
        )
    }

    fn group(&self, group: &Group, running: Option<Vec<u64>>) -> LaneCells {
        let cpus = Some(self.timeline.cpu_count() as usize).filter(|&cpus| cpus > 0).unwrap_or(usize::MAX);
        let cells = match running {
            _ if self.timeline.switches == 0 => LaneCells::default(),
            Some(running) => self.summary(&running, group.threads.len().min(cpus) as u64),
            None => {
                let text = if self.timeline.is_complete {
                    "too many threads to sum; Space unfolds them"
                } else {
                    "summed once loaded"
                };
                LaneCells {
                    labels: vec![Label { column: 0, text: text.to_owned(), is_filled: false }],
                    ..LaneCells::default()
                }
            }
        };
        self.with_exits(cells, group, 0)
    }

    /// Adds the exits of the group's threads from place `first` on. Several in a cell show as a count.
    fn with_exits(&self, mut cells: LaneCells, group: &Group, first: usize) -> LaneCells {
        cells.cells.resize(self.view.columns, BLANK);
        let mut exits = &group.exits[group.exits.partition_point(|&(time, _)| time < self.view.start)..];
        for (column, target) in cells.cells.iter_mut().enumerate() {
            let within;
            (within, exits) =
                exits.split_at(exits.partition_point(|&(time, _)| time < self.view.time_at(column + 1)));
            match within.iter().filter(|&&(_, place)| place >= first).take(10).count() as u32 {
                0 => {}
                1 => *target = cell('×', theme::EXIT),
                count => *target = cell(char::from_digit(count, 10).unwrap_or('+'), theme::EXIT),
            }
        }
        cells
    }
}
