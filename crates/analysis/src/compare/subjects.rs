//! The subjects of a comparison, and what both recordings are able to show. Subjects are matched by name, since ids
//! differ between runs.
//!
//! Two traces, or two ranges of one, are being compared, and each is a *side*. A *subject* is what is compared: a
//! slice's name, a process, a function, or a *pool* (threads whose names differ only in their numbers).

use runlane_model::activity::{Activity, SliceLabel, SliceTrack};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{SliceKind, Span, ThreadIndex};
use rustc_hash::FxHashSet;

use super::statistics::MIN_COUNT;
use super::{AFTER, BEFORE, Side};
use crate::code::Weighing;
use crate::pools::without_numbers;

/// What kind of thing a subject is, in the order of how directly each tells of what a user waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Slice,
    /// The threads of a process whose names differ only in their numbers.
    Pool,
    /// A function in which threads wait for a lock, the disk or a page.
    Wait,
    /// A function in which threads run.
    Function,
    Process,
}

/// Something whose figures are compared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComparedSubject {
    pub kind: Kind,
    /// Empty for the pool of a process's unnamed threads.
    pub name: String,
    /// The process's name. Empty unless both recordings know processes.
    pub process: String,
}

/// Whether each side has something.
pub type OnEachSide = [bool; 2];

/// What each side recorded. What only one side recorded is not compared, or it would seem to have appeared.
#[derive(Clone, Copy, Debug)]
pub struct Common {
    pub switches: OnEachSide,
    pub wake_ups: OnEachSide,
    pub sampled_states: OnEachSide,
    pub slices: OnEachSide,
    pub samples: OnEachSide,
    pub switch_stacks: OnEachSide,
    pub user_stacks: OnEachSide,
    pub processes: OnEachSide,
}

pub const BOTH: OnEachSide = [true, true];

/// Whether a slice is of a kind that is compared: one that the program named, or a frame.
pub fn is_compared(label: SliceLabel) -> bool {
    label.kind.is_named_by_program() || label.kind == SliceKind::Frame
}

/// A track's compared slices that lie wholly within `span`. A slice that has not ended counts with the length that it
/// has reached.
pub fn slices_of(track: &SliceTrack, span: Span) -> impl Iterator<Item = (Span, SliceLabel)> {
    let touching = track.rows.iter().flat_map(move |row| row.spans.iter(row.spans.touching(span)));
    touching.filter(move |&(slice_span, label)| is_compared(label) && span.holds(slice_span))
}

fn all_slices(activity: &Activity, span: Span) -> impl Iterator<Item = (Span, SliceLabel)> {
    activity.tracks.iter().flat_map(move |track| slices_of(track, span))
}

/// Whether at least four threads in five have a known process. By default, ftrace gives few threads' processes.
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
            sampled_states: has(&|side| side.loaded.timeline.has_sampled_states),
            slices: has(&|side| all_slices(side.loaded.activity, Span::ALL).next().is_some()),
            samples: weighs(Weighing::Cpu),
            switch_stacks: weighs(Weighing::OffCpu),
            user_stacks: has(&|side| {
                let Some(code) = side.loaded.code else { return false };
                code.functions.list.iter().any(|function| !function.layer.is_kernel())
            }),
            processes: has(&|side| knows_processes(side.loaded.timeline)),
        }
    }

    /// Whether ready time can be compared. Without wake-ups, the time from a wake-up to the run seems part of the wait,
    /// so both sides must have them or neither. Sampled states have all of the ready time.
    pub fn has_readiness(self) -> bool {
        let is_complete = |side: usize| self.wake_ups[side] || self.sampled_states[side];
        self.switches == BOTH && is_complete(BEFORE) == is_complete(AFTER)
    }

    /// Sampled states do not show where a short work item starts and ends.
    pub fn has_work_items(self) -> bool {
        self.has_readiness() && !self.sampled_states.contains(&true)
    }

    /// Whether both sides have stacks for a weighing, and agree on whether those reach into user code.
    pub fn has_stacks(self, of: Weighing) -> bool {
        let has = if of == Weighing::Cpu { self.samples } else { self.switch_stacks };
        has == BOTH && self.user_stacks[BEFORE] == self.user_stacks[AFTER]
    }

    /// The name by which a process is matched, or an empty string if processes cannot be.
    pub fn process_name(self, timeline: &Timeline, process: Option<u32>) -> String {
        let name = process.and_then(|process| timeline.processes[process as usize].name.as_deref());
        // A kernel worker is a process whose name says what it happens to be doing, so that name identifies nothing.
        match name {
            Some(name) if self.processes == BOTH && !name.starts_with("kworker/") => without_numbers(name),
            _ => String::new(),
        }
    }

    /// The pool that `thread` belongs to.
    pub fn pool(self, timeline: &Timeline, thread: ThreadIndex) -> ComparedSubject {
        let thread = timeline.thread(thread);
        let name = thread.name.as_deref().map(without_numbers).unwrap_or_default();
        ComparedSubject { kind: Kind::Pool, name, process: self.process_name(timeline, thread.process) }
    }
}

/// The slice names that occur often enough on either side to be compared as they are. Such a name is a kind of work, as
/// `phase2` is. In any other, as in `frame 4711`, the numbers only tell occurrences apart.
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
