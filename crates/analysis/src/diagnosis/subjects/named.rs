//! The threads or slices that the user names. All of their time is to be explained.

use runlane_model::activity::SliceId;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, ThreadIndex, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::family::Family;
use super::{Baseline, Following, Member, Members, Subject, SubjectKind};
use crate::LoadedTrace;
use crate::diagnosis::path::ChainPart;

pub fn named_threads(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Subject {
    let life =
        |&thread: &ThreadIndex| Member::new(thread, loaded.timeline.history(thread).life().clipped_to(span));
    let members = Members::of(threads.iter().map(life).collect());
    Subject { is_asked_for: true, ..Subject::new(SubjectKind::Thread, members, Baseline::Zero) }
}

/// The slices as one subject, and then as a family if there are enough to compare. `ids` are in the order of their
/// starts. Time in which slices of one thread or one track overlap counts once.
pub fn named_slices(loaded: &LoadedTrace, ids: &[SliceId]) -> Vec<Subject> {
    let mut list = Vec::new();
    let mut family = Family::default();
    // Until when the time is counted, for each thread and for each track of no thread.
    let mut counted_until: FxHashMap<(Option<ThreadIndex>, u32), Time> = FxHashMap::default();
    for &id in ids {
        let slice = loaded.activity.slice(id);
        let own_thread = slice.track.holder.thread;
        let Some(thread) = loaded.thread_of(id) else { continue };
        if let Some(member) = frame_of(loaded, id) {
            list.push(member);
            continue;
        }
        let key = (own_thread, if own_thread.is_some() { 0 } else { id.track });
        let until = counted_until.entry(key).or_insert(Time::MIN);
        let span = Span::new(slice.span.from.max(*until), slice.span.to);
        *until = span.to;
        let following = if own_thread.is_some() { Following::Path } else { Following::WakeUps };
        list.push(Member { thread, span, following });
        family.add(Member { thread, span: slice.span, following });
    }
    let mut subjects = vec![Subject {
        is_asked_for: true,
        ..Subject::new(SubjectKind::Slices, Members::of(list), Baseline::Zero)
    }];
    if family.is_comparable() {
        subjects.push(family.into_subject(SubjectKind::Slices));
    }
    for subject in &mut subjects {
        subject.slice_name = ids.first().map(|&id| loaded.activity.slice(id).label.name);
    }
    subjects
}

/// The frame that an asynchronous slice stands for, which says better than wake-ups whose time it was.
fn frame_of(loaded: &LoadedTrace, id: SliceId) -> Option<Member> {
    let slice = loaded.activity.slice(id);
    if slice.track.holder.thread.is_some() {
        return None;
    }
    let frames = &loaded.activity.frames.list;
    let first = frames.partition_point(|frame| frame.span.from < slice.span.from);
    let mut at_its_start =
        (first as u32..).zip(&frames[first..]).take_while(|(_, frame)| frame.span.from == slice.span.from);
    let (index, frame) = at_its_start.find(|(_, frame)| frame.slices.contains(&id))?;
    Some(Member { thread: frame.thread?, span: frame.span, following: Following::Frame(index) })
}

/// Wake-ups alone lead to whichever timer came last, such as a display's. So where they pass a thread whose own slices
/// fill most of the time before, that time is taken to be this thread's.
pub fn parts_of_asynchronous(loaded: &LoadedTrace, member: Member) -> Vec<ChainPart> {
    let activity = loaded.activity;
    let mut parts = loaded.chain(member.thread, member.span, 0);
    let mut tried = FxHashSet::default();
    for (index, &part) in parts.iter().enumerate().rev() {
        if !tried.insert(part.thread) {
            continue;
        }
        let before = Span::new(member.span.from, part.span.to);
        let outermost =
            activity.tracks_of(part.thread).flat_map(|track| activity.slices_in(track, 0, before));
        let own = outermost.filter(|(_, own, label)| {
            before.holds(*own) && label.is_ended && label.kind.is_named_by_program()
        });
        if own.map(|(_, own, _)| own.nanos()).capped_sum() > before.nanos() / 2 {
            parts.splice(..=index, [ChainPart { is_inferred: true, ..ChainPart::new(part.thread, before) }]);
            break;
        }
    }
    parts
}

impl LoadedTrace<'_> {
    /// The slice's own thread. For an asynchronous slice, the thread that recorded its end, or else one of its process.
    pub fn thread_of(&self, id: SliceId) -> Option<ThreadIndex> {
        let slice = self.activity.slice(id);
        let end = slice.span.to;
        let is_of_its_process =
            |&thread: &ThreadIndex| self.timeline.thread(thread).process == slice.track.holder.process;
        let thread = slice.track.holder.thread;
        thread
            .or_else(|| self.activity.threads.at(slice.ended_by()?, end))
            .or_else(|| self.running_at(end).find(is_of_its_process))
            .or_else(|| self.timeline.thread_indices().find(is_of_its_process))
    }
}
