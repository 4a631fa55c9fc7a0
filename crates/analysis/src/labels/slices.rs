//! What the slices of Android's runtime, V8 and .NET say of the time within them: a lock, garbage collection, or the
//! loading of classes. Those runtimes choose the names, and not the traced program.

use std::collections::BTreeMap;

use runlane_model::activity::{NameId, StoredSlice};
use runlane_trace::event::slice_names::GC_PAUSE;
use runlane_trace::event::{SliceKind, Span, ThreadIndex, Tid};

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::blind_spots::merged;
use crate::graph::Wait;
use crate::policy::POLICY;

const MONITOR_PREFIX: &str = "monitor contention with owner ";
const LOCK_PREFIX: &str = "Lock contention on ";

/// What the name of a slice of contention for a Java monitor says. Each method is as Android prints it, with its types.
#[derive(Debug, PartialEq, Eq)]
pub struct MonitorContention<'a> {
    /// The name of the owner's thread.
    pub owner: &'a str,
    pub owners_method: Option<&'a str>,
    pub waiters_method: &'a str,
}

impl MonitorContention<'_> {
    pub fn parse(name: &str) -> Option<MonitorContention<'_>> {
        let (owners_part, rest) = name.strip_prefix(MONITOR_PREFIX)?.split_once(" waiters=")?;
        let (owner, owners_method) = match owners_part.split_once(") at ") {
            Some((owner, method)) => (owner, Some(method)),
            None => (owners_part, None),
        };
        let (_, waiters_method) = rest.split_once(" blocking from ")?;
        Some(MonitorContention { owner: owner.rsplit_once(" (")?.0, owners_method, waiters_method })
    }
}

fn cause_of(name: &str) -> Option<Cause> {
    let is_arts_collection =
        name.ends_with(" GC") && [" concurrent ", " mark "].iter().any(|word| name.contains(word));
    let is_class_name =
        name.starts_with('L') && name.ends_with(';') && name.contains('/') && !name.contains(' ');
    if name.starts_with(MONITOR_PREFIX) || name.starts_with(LOCK_PREFIX) {
        Some(Cause::Lock)
    } else if is_arts_collection
        || [GC_PAUSE, "GC: Wait For Completion", "MinorGC", "MajorGC"].contains(&name)
    {
        Some(Cause::Gc)
    } else if is_class_name || name.starts_with("VerifyClass ") || name.starts_with("OpenDexFilesFromOat") {
        Some(Cause::ClassLoading)
    } else {
        None
    }
}

/// The labels that slices give, as sorted spans that do not overlap.
#[derive(Clone, Default)]
pub struct SliceLabels {
    by_thread: BTreeMap<ThreadIndex, Vec<(Span, Label)>>,
    /// By process, the times at which its runtime had stopped its threads for the collector.
    pauses: BTreeMap<u32, Vec<Span>>,
}

/// The owner that a slice such as `Lock contention on a monitor lock (owner tid: 2970)` gives.
fn owner_in(loaded: &LoadedTrace, slice: &StoredSlice) -> Option<ThreadIndex> {
    let tid = slice.name.strip_suffix(')')?.rsplit_once("(owner tid: ")?.1.parse().ok()?;
    let owner = loaded.activity.threads.at(Tid(tid), slice.span.from)?;
    (loaded.timeline.thread(owner).process == slice.track.holder.process).then_some(owner)
}

impl SliceLabels {
    fn of(loaded: &LoadedTrace) -> SliceLabels {
        let mut labels = SliceLabels::default();
        for slice in loaded.activity.slices_named(|name| cause_of(name).is_some()) {
            let (Some(thread), Some(cause), true) =
                (slice.track.holder.thread, cause_of(slice.name), slice.label.is_ended)
            else {
                continue;
            };
            if let (SliceKind::Pause, Some(process)) = (slice.label.kind, slice.track.holder.process) {
                labels.pauses.entry(process).or_default().push(slice.span);
            }
            let object = match cause {
                Cause::Lock => Some(Object {
                    name: Some(slice.label.name),
                    ..Object::held_by(ObjectKind::Lock, owner_in(loaded, &slice))
                }),
                _ => Object::of_overhead(cause),
            };
            let own = labels.by_thread.entry(thread).or_default();
            match own.last_mut().filter(|(outer, _)| slice.span.from < outer.to) {
                // The outer slice has the methods, and the inner one the owner's tid.
                Some((_, Label { cause: Cause::Lock, object: Some(lock), .. })) => {
                    lock.holder = lock.holder.or(object.and_then(|inner| inner.holder));
                }
                Some(_) => {}
                None => own.push((slice.span, Label { cause, object, is_shown: true })),
            }
        }
        for pauses in labels.pauses.values_mut() {
            *pauses = merged(pauses.iter().copied());
        }
        labels
    }
}

impl LoadedTrace<'_> {
    fn slice_labels(&self) -> &SliceLabels {
        self.label_memo.slices.get_or_init(|| SliceLabels::of(self))
    }

    /// The parts of `span` that the thread's slices give a label, in order.
    pub(crate) fn labelled_by_slices(
        &self,
        thread: ThreadIndex,
        span: Span,
    ) -> impl Iterator<Item = (Span, Label)> {
        let all = self.slice_labels().by_thread.get(&thread).map_or(&[][..], Vec::as_slice);
        let from_start = &all[all.partition_point(|(own, _)| own.to <= span.from)..];
        from_start
            .iter()
            .take_while(move |(own, _)| own.from < span.to)
            .map(move |&(own, label)| (own.clipped_to(span), label))
    }

    /// What the name of a lock says, if it is that of a slice of contention for a monitor.
    pub fn monitor_contention(&self, name: Option<NameId>) -> Option<MonitorContention<'_>> {
        MonitorContention::parse(self.activity.names.get(name?))
    }
}

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let middle = Span::new(wait.span.middle(), wait.span.middle() + 1);
    let (_, mut label) = loaded.labelled_by_slices(wait.thread, middle).next()?;
    if let (Cause::Lock, Some(lock)) = (label.cause, &mut label.object) {
        lock.holder = lock.holder.or(wait.link.map(|link| link.thread));
    }
    // A thread that loads a class may wait for anything, such as the disk.
    (label.cause != Cause::ClassLoading).then_some(label)
}

/// A wait that begins in a pause of the thread's runtime and ends with it. A thread that runs no managed code is not
/// stopped, so the cause is only likely.
pub fn stopped_by_pause(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    let pauses = loaded.slice_labels().pauses.get(&loaded.timeline.thread(wait.thread).process?)?;
    let pause = pauses.get(pauses.partition_point(|pause| pause.to <= wait.span.from))?;
    let ends_with_it = pause.to.nanos().abs_diff(wait.span.to.nanos()) <= POLICY.brief_wait;
    (pause.from <= wait.span.from && ends_with_it)
        .then_some(Label::likely(Cause::Gc, Object::of(ObjectKind::Collector)))
}
