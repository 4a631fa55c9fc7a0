//! The list of lanes: grouping, order, filter, pins and folds, and which one is current.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::analysis::filter::Filter;
use crate::event::{ThreadIndex, Time};
use crate::timeline::Timeline;

/// An index into the timeline's processes. `None` gathers the threads of no known process.
pub type GroupKey = Option<u32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Cpus,
    Cpu(u32),
    Pins,
    Group(GroupKey),
    Thread(ThreadIndex),
    /// Stands for the threads that a brief group leaves out.
    More(GroupKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Folded,
    /// Only its first few threads, so that one large process does not fill the first screen.
    Brief,
    Open,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Busiest,
    MostReady,
    Name,
    Id,
}

impl Order {
    pub fn next(self) -> Order {
        match self {
            Order::Busiest => Order::MostReady,
            Order::MostReady => Order::Name,
            Order::Name => Order::Id,
            Order::Id => Order::Busiest,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Order::Busiest => "busiest first",
            Order::MostReady => "longest ready first",
            Order::Name => "by name",
            Order::Id => "by id",
        }
    }
}

pub const BRIEF_THREADS: usize = 6;
const MAX_THREADS_ALL_OPEN: usize = 100;

pub struct Group {
    pub key: GroupKey,
    /// Those that match the filter and are not pinned, in order.
    pub threads: Vec<ThreadIndex>,
    /// The filter or a pin has taken none away.
    pub is_entire: bool,
    /// In time order, each with its thread's place in `threads`.
    pub exits: Vec<(Time, usize)>,
}

#[derive(Default)]
pub struct Lanes {
    pub rows: Vec<Lane>,
    pub current: usize,
    pub scroll: usize,
    pub filter_text: String,
    pub order: Order,
    pub pins: Vec<ThreadIndex>,
    /// Changes whenever the groups' members do.
    pub generation: u64,
    groups: Vec<Group>,
    group_at: FxHashMap<GroupKey, usize>,
    folds: FxHashMap<GroupKey, Fold>,
    all_folded: bool,
    cpus_folded: Option<bool>,
    is_small: bool,
    cpus: u32,
    /// The rows that there is room for.
    pub height: usize,
    pub screen_height: usize,
}

impl Lanes {
    pub fn filter(&self) -> Filter {
        Filter::new(&self.filter_text)
    }

    pub fn lane(&self) -> Option<Lane> {
        self.rows.get(self.current).copied()
    }

    pub fn thread(&self) -> Option<ThreadIndex> {
        if let Some(Lane::Thread(thread)) = self.lane() { Some(thread) } else { None }
    }

    pub fn group(&self, key: GroupKey) -> Option<&Group> {
        self.group_at.get(&key).map(|&at| &self.groups[at])
    }

    pub fn visible(&self) -> &[Lane] {
        &self.rows[self.scroll.min(self.rows.len())..self.rows.len().min(self.scroll + self.height)]
    }

    pub fn cpus_are_folded(&self) -> bool {
        self.cpus_folded.unwrap_or(self.cpus > 4 && self.cpus as usize * 4 > self.screen_height)
    }

    pub fn fold_of(&self, key: GroupKey) -> Fold {
        let default = match () {
            () if self.all_folded => Fold::Folded,
            () if self.is_small || self.groups.len() == 1 => Fold::Open,
            () => Fold::Brief,
        };
        self.folds.get(&key).copied().unwrap_or(default)
    }

    /// A process with one thread needs no heading.
    pub fn has_heading(&self, key: GroupKey) -> bool {
        self.group(key).is_some_and(|group| group.threads.len() > 1 || !group.is_entire && key.is_some())
    }

    pub fn regroup(&mut self, timeline: &Timeline) {
        let mut members: Vec<(usize, Vec<ThreadIndex>)> = vec![(0, Vec::new()); timeline.processes.len() + 1];
        let filter = self.filter();
        for thread in timeline.thread_indices() {
            let (size, shown) =
                &mut members[timeline.thread(thread).process.map_or(0, |process| process as usize + 1)];
            *size += 1;
            shown
                .extend((!self.pins.contains(&thread) && filter.matches(timeline, thread)).then_some(thread));
        }
        let weight = |thread: ThreadIndex| match self.order {
            Order::Busiest => timeline.lane(thread).lifetime_shares().running,
            Order::MostReady => timeline.lane(thread).lifetime_shares().ready,
            Order::Name | Order::Id => 0,
        };
        let name = |name: Option<&String>| {
            name.filter(|_| self.order == Order::Name).map(|name| name.to_lowercase())
        };
        let group = |(slot, (size, mut threads)): (usize, (usize, Vec<ThreadIndex>))| {
            threads.sort_by_cached_key(|&thread| {
                (
                    Reverse(weight(thread)),
                    name(timeline.thread(thread).name.as_ref()),
                    timeline.thread(thread).tid,
                )
            });
            let mut exits: Vec<(Time, usize)> = threads
                .iter()
                .enumerate()
                .filter_map(|(at, &thread)| Some((timeline.thread(thread).exited?, at)))
                .collect();
            exits.sort_unstable();
            Group {
                key: slot.checked_sub(1).map(|process| process as u32),
                is_entire: size == threads.len(),
                threads,
                exits,
            }
        };
        let mut groups: Vec<Group> = members
            .into_iter()
            .enumerate()
            .filter(|(_, (_, threads))| !threads.is_empty())
            .map(group)
            .collect();
        groups.sort_by_cached_key(|group| {
            let process = group.key.map(|process| &timeline.processes[process as usize]);
            let total = group.threads.iter().map(|&thread| weight(thread)).fold(0, u64::saturating_add);
            // Where nothing ran, the processes with most threads have most to show.
            let size = if self.order == Order::Busiest { group.threads.len() } else { 0 };
            (
                Reverse((total, size)),
                name(process.and_then(|process| process.name.as_ref())),
                process.map(|process| process.pid),
            )
        });
        self.is_small = groups.iter().map(|group| group.threads.len()).sum::<usize>() <= MAX_THREADS_ALL_OPEN;
        self.group_at = groups.iter().enumerate().map(|(at, group)| (group.key, at)).collect();
        (self.groups, self.cpus, self.generation) = (
            groups,
            timeline.cpu_count() * u32::from(timeline.switches > 0 || timeline.is_cut),
            self.generation + 1,
        );
        self.lay_out();
    }

    /// Keeps the current lane current, if it is still there.
    pub fn lay_out(&mut self) {
        let (current, mut rows) = (self.lane(), Vec::with_capacity(self.rows.len()));
        if self.cpus > 0 {
            rows.push(Lane::Cpus);
            rows.extend((0..self.cpus).filter(|_| !self.cpus_are_folded()).map(Lane::Cpu));
        }
        rows.extend((!self.pins.is_empty()).then_some(Lane::Pins));
        rows.extend(self.pins.iter().copied().map(Lane::Thread));
        for group in &self.groups {
            let (count, has_heading) = (group.threads.len(), self.has_heading(group.key));
            let shown = match self.fold_of(group.key) {
                Fold::Folded if has_heading => 0,
                Fold::Brief if count > BRIEF_THREADS + 1 => BRIEF_THREADS,
                _ => count,
            };
            rows.extend(has_heading.then_some(Lane::Group(group.key)));
            rows.extend(group.threads[..shown].iter().copied().map(Lane::Thread));
            rows.extend((shown > 0 && shown < count).then_some(Lane::More(group.key)));
        }
        self.rows = rows;
        if !current.is_some_and(|lane| self.select(lane)) {
            self.step(0);
        }
    }

    /// Whether there is such a row.
    pub fn select(&mut self, lane: Lane) -> bool {
        let Some(row) = self.rows.iter().position(|&row| row == lane) else { return false };
        self.current = row;
        if row < self.scroll || row >= self.scroll + self.height {
            self.scroll = if row < self.height { 0 } else { row - self.height / 2 };
        }
        self.step(0);
        true
    }

    pub fn select_first_thread(&mut self) {
        if let Some(&lane) = self.rows.iter().find(|lane| matches!(lane, Lane::Thread(_))) {
            self.select(lane);
        }
    }

    /// Selects a thread, unfolding its group or dropping the filter if they hide it.
    pub fn show_thread(&mut self, timeline: &Timeline, thread: ThreadIndex) {
        if !self.select(Lane::Thread(thread)) {
            if !self.filter().matches(timeline, thread) {
                self.filter_text.clear();
            }
            self.folds.insert(timeline.thread(thread).process, Fold::Open);
            self.regroup(timeline);
            self.select(Lane::Thread(thread));
        }
    }

    pub fn show_cpu(&mut self, cpu: u32) {
        self.cpus_folded = Some(false);
        self.lay_out();
        self.select(Lane::Cpu(cpu));
    }

    pub fn step(&mut self, rows: isize) {
        self.current = self.current.saturating_add_signed(rows).min(self.rows.len().saturating_sub(1));
        let lowest = (self.current + 1).saturating_sub(self.height.max(1));
        self.scroll =
            self.scroll.min(self.rows.len().saturating_sub(self.height)).clamp(lowest, self.current);
    }

    pub fn toggle_fold(&mut self, timeline: &Timeline) {
        let (key, fold) = match self.lane() {
            Some(Lane::Cpus | Lane::Cpu(_)) => {
                self.cpus_folded = Some(!self.cpus_are_folded());
                self.current = 0;
                return self.lay_out();
            }
            Some(Lane::Group(key)) if self.fold_of(key) == Fold::Folded => (key, Fold::Open),
            Some(Lane::More(key)) => (key, Fold::Open),
            Some(Lane::Group(key)) => (key, Fold::Folded),
            Some(Lane::Thread(thread)) if !self.pins.contains(&thread) => {
                (timeline.thread(thread).process, Fold::Folded)
            }
            _ => return,
        };
        if fold == Fold::Folded {
            self.select(Lane::Group(key));
        }
        self.folds.insert(key, fold);
        self.lay_out();
    }

    pub fn toggle_all_folds(&mut self, timeline: &Timeline) {
        if let Some(thread) = self.thread().filter(|thread| !self.all_folded && !self.pins.contains(thread)) {
            self.select(Lane::Group(timeline.thread(thread).process));
        }
        self.all_folded = !self.all_folded;
        self.folds.clear();
        self.lay_out();
    }
}
