//! What is compared, by name since ids change, and what both recordings are able to show.

use runlane_model::activity::{Activity, SliceLabel, SliceTrack};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{SliceKind, Span, ThreadIndex};
use rustc_hash::FxHashSet;

use super::Side;
use super::statistics::MIN_COUNT;
use crate::code::Weighing;
use crate::pools::without_numbers;

/// In the order of how directly each tells of what a user waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Slice,
    Pool,
    Wait,
    Function,
    Process,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub kind: Kind,
    /// Empty for a process's threads that have none.
    pub name: String,
    /// Empty unless both recordings know processes.
    pub process: String,
}

/// Whether each side has something.
pub type Has = [bool; 2];

/// What only one side recorded is not compared, or it would seem to have appeared.
#[derive(Clone, Copy, Debug)]
pub struct Common {
    pub switches: Has,
    pub wake_ups: Has,
    pub slices: Has,
    pub samples: Has,
    pub switch_stacks: Has,
    pub user_stacks: Has,
    pub processes: Has,
}

pub const BOTH: Has = [true, true];

/// One that has not ended counts with the length that it has reached.
pub fn is_compared(label: SliceLabel) -> bool {
    label.kind.is_the_programs() || label.kind == SliceKind::Frame
}

pub fn slices_of(track: &SliceTrack, span: Span) -> impl Iterator<Item = (Span, SliceLabel)> {
    let touching = track.rows.iter().flat_map(move |row| row.spans.iter(row.spans.touching(span)));
    touching.filter(move |&(own, label)| is_compared(label) && span.holds(own))
}

fn all_slices(activity: &Activity, span: Span) -> impl Iterator<Item = (Span, SliceLabel)> {
    activity.tracks.iter().flat_map(move |track| slices_of(track, span))
}

/// ftrace knows the process of only a few threads, unless it is asked to.
fn knows_processes(timeline: &Timeline) -> bool {
    timeline.threads.iter().filter(|thread| thread.process.is_some()).count() * 5
        >= timeline.threads.len() * 4
}

impl Common {
    pub fn of(sides: &[Side; 2]) -> Common {
        let has = |holds: &dyn Fn(&Side) -> bool| sides.each_ref().map(holds);
        let weighs = |of: Weighing| {
            has(&|side| side.loaded.code.is_some_and(|code| code.has(of) && code.weighs_time(of)))
        };
        Common {
            switches: has(&|side| !side.loaded.timeline.coverage.lacks_switches),
            wake_ups: has(&|side| side.loaded.timeline.has_wake_ups),
            slices: has(&|side| all_slices(side.loaded.activity, Span::ALL).next().is_some()),
            samples: weighs(Weighing::Cpu),
            switch_stacks: weighs(Weighing::OffCpu),
            user_stacks: has(&|side| {
                side.loaded
                    .code
                    .is_some_and(|code| code.functions.list.iter().any(|own| !own.layer.is_kernel()))
            }),
            processes: has(&|side| knows_processes(side.loaded.timeline)),
        }
    }

    /// Without wake-ups, the time from one to the run seems part of the wait.
    pub fn has_readiness(self) -> bool {
        self.switches == BOTH && self.wake_ups[0] == self.wake_ups[1]
    }

    pub fn has_stacks(self, of: Weighing) -> bool {
        let has = if of == Weighing::Cpu { self.samples } else { self.switch_stacks };
        has == BOTH && self.user_stacks[0] == self.user_stacks[1]
    }

    pub fn process_name(self, timeline: &Timeline, process: Option<u32>) -> String {
        let name = process.and_then(|process| timeline.processes[process as usize].name.as_deref());
        // A kernel worker is a process whose name says what it happens to be doing.
        let name = name.filter(|name| self.processes == BOTH && !name.starts_with("kworker/"));
        name.map(without_numbers).unwrap_or_default()
    }

    pub fn pool(self, timeline: &Timeline, thread: ThreadIndex) -> Subject {
        let thread = timeline.thread(thread);
        let name = thread.name.as_deref().map(without_numbers).unwrap_or_default();
        Subject { kind: Kind::Pool, name, process: self.process_name(timeline, thread.process) }
    }
}

/// Such a name is a kind of work, as `phase2` is. In any other, as in `frame 4711`, the numbers tell occurrences apart.
pub fn recurring_slice_names<'a>(sides: &'a [Side; 2]) -> FxHashSet<&'a str> {
    let mut recurring = FxHashSet::default();
    for Side { loaded, span, .. } in sides {
        let mut counts = vec![0; loaded.activity.names.count()];
        for (_, label) in all_slices(loaded.activity, *span) {
            counts[label.name.at()] += 1;
            if counts[label.name.at()] == MIN_COUNT {
                recurring.insert(loaded.activity.names.get(label.name));
            }
        }
    }
    recurring
}
