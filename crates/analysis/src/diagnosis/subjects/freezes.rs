//! The times in which a program's window was frozen: Windows' UI delays, and Android's "application not responding".

use runlane_model::activity::Counter;
use runlane_trace::event::{SliceKind, Span, ThreadIndex, Tid};

use super::{Baseline, Member, Members, Occasion, Subject, SubjectKind};
use crate::LoadedTrace;
use crate::blind_spots::merged;

/// Android gives an app at least this long before it reports that the app is not responding.
const MIN_ANR_NANOS: i64 = 5_000_000_000;

pub fn ui_delays(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    let subject = |&thread: &ThreadIndex| {
        let delays = loaded
            .activity
            .slices_beside(thread, SliceKind::UiDelay)
            .filter(|delay| delay.span.overlaps(span));
        let mut spans: Vec<Span> = delays.map(|delay| delay.span.clipped_to(span)).collect();
        spans.sort_unstable_by_key(|span| span.from);
        // A thread that takes no messages takes no input either, and Windows reports both.
        let members = Members::of(
            merged(spans.into_iter()).into_iter().map(|span| Member::new(thread, span)).collect(),
        );
        let occasion = Occasion::UiDelays { count: members.count, longest: members.longest_nanos() };
        let subject = Subject::new(SubjectKind::UiDelays, members, Baseline::Zero);
        (subject.count() > 0).then_some(Subject { occasion: Some(occasion), ..subject })
    };
    threads.iter().filter_map(subject).collect()
}

/// The system reports each as a counter that is called `ErrorId:PROCESS PID#UUID`, in older releases without the pid.
pub fn not_responding(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    let LoadedTrace { timeline, activity, .. } = *loaded;
    let subject = |counter: &Counter| {
        let (process, _) = activity.names.get(counter.name).strip_prefix("ErrorId:")?.split_once('#')?;
        let time = counter.values.extent()?.from;
        let is_its_main = |&thread: &ThreadIndex| {
            timeline.is_main_thread(thread)
                && timeline.process_of(thread).and_then(|own| own.name.as_deref()) == Some(process)
        };
        let thread = match process.rsplit_once(' ').and_then(|(_, pid)| pid.parse().ok()) {
            Some(pid) => activity.threads.at(Tid(pid), time)?,
            None => timeline.thread_indices().filter(is_its_main).last()?,
        };
        let frozen = Span::new(time.shifted(-MIN_ANR_NANOS), time).clipped_to(span);
        let subject =
            Subject::new(SubjectKind::Hang, Members::of(vec![Member::new(thread, frozen)]), Baseline::Zero);
        let is_asked_about = threads.binary_search(&thread).is_ok() && frozen.nanos() > 0;
        is_asked_about.then_some(Subject { occasion: Some(Occasion::NotResponding), ..subject })
    };
    activity.counters.iter().filter_map(subject).collect()
}
