//! The starts of Android apps, from the system's slices for each launch. A start is followed from the app's main thread.

use std::collections::BTreeMap;

use runlane_model::activity::StoredSlice;
use runlane_trace::event::{Span, ThreadIndex};

use super::{Baseline, Member, Members, Occasion, Subject, SubjectKind};
use crate::LoadedTrace;

/// From Android 10 on, this slice begins as soon as the system is asked to launch something.
const REQUEST_PREFIX: &str = "launchingActivity#";
/// This slice begins once the system knows the package.
const LAUNCH_PREFIX: &str = "launching: ";
/// The main thread's first slice in each kind of start, and that kind.
const FIRST_STEPS: [(&str, &str); 3] =
    [("bindApplication", "cold"), ("activityStart", "warm"), ("activityResume", "hot")];

/// The main thread of the package's process, and the kind of start if the thread's slices show it.
fn started_thread(
    loaded: &LoadedTrace,
    package: &str,
    span: Span,
    steps: &[StoredSlice],
) -> Option<(ThreadIndex, Option<&'static str>)> {
    let timeline = loaded.timeline;
    let is_its_main = |&thread: &ThreadIndex| {
        // A process may have a suffix after a colon. Linux keeps only the end of a long name for a thread.
        let process = timeline.process_of(thread).and_then(|process| process.name.as_deref());
        let has_its_name = process.is_some_and(|name| name.split(':').next() == Some(package))
            || timeline
                .thread(thread)
                .name
                .as_deref()
                .is_some_and(|name| name.contains('.') && package.ends_with(name));
        has_its_name && (timeline.is_main_thread(thread) || timeline.process_of(thread).is_none())
    };
    let in_span = || steps.iter().filter(|step| span.contains(step.span.from));
    let stepping = || in_span().filter_map(|step| step.track.holder.thread);
    let living = || {
        timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, span)).filter(is_its_main).last()
    };
    // A process that is born in the trace may still have the name of the one that forked it.
    let thread = stepping().rfind(is_its_main).or_else(living).or_else(|| stepping().next_back())?;
    let has_step =
        |name: &str| in_span().any(|step| step.name == name && step.track.holder.thread == Some(thread));
    Some((thread, FIRST_STEPS.iter().find(|(name, _)| has_step(name)).map(|&(_, warmth)| warmth)))
}

pub fn subjects(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    let activity = loaded.activity;
    let mut launches = activity.slices_named(|name| name.starts_with(LAUNCH_PREFIX));
    launches.retain(|launch| launch.label.is_ended);
    if launches.is_empty() {
        return Vec::new();
    }
    let requests = activity.slices_named(|name| name.starts_with(REQUEST_PREFIX));
    let steps = activity.slices_named(|name| FIRST_STEPS.iter().any(|&(step, _)| step == name));
    let mut starts: BTreeMap<(&str, Option<&'static str>), Vec<Member>> = BTreeMap::new();
    for launch in launches {
        let is_its_request =
            |request: &&StoredSlice| request.label.is_ended && request.span.contains(launch.span.from);
        let whole = requests.iter().rfind(is_its_request).map_or(launch.span, |request| request.span);
        let package = &launch.name[LAUNCH_PREFIX.len()..];
        if span.holds(whole)
            && let Some((thread, warmth)) = started_thread(loaded, package, whole, &steps)
            && threads.binary_search(&thread).is_ok()
        {
            starts.entry((package, warmth)).or_default().push(Member::new(thread, whole));
        }
    }
    let subject = |((package, warmth), list): ((&str, Option<&'static str>), Vec<Member>)| {
        let members = Members::of(list);
        let occasion = Occasion::Start {
            package: package.to_owned(),
            warmth: warmth.map(str::to_owned),
            count: members.count,
            longest: members.longest_nanos(),
        };
        Subject { occasion: Some(occasion), ..Subject::new(SubjectKind::Start, members, Baseline::Zero) }
    };
    starts.into_iter().map(subject).collect()
}
