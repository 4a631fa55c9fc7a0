//! The waits of a *convoy*: threads that take turns at one lock. Each wait may be short, and no slower than the last.

use runlane_trace::event::{Span, State, ThreadIndex};

use super::family::Family;
use super::{Baseline, Member, Subject, SubjectKind};
use crate::LoadedTrace;

pub fn subjects(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for convoy in loaded.convoys() {
        let mut waits = Family::default();
        for &member in convoy.members.iter().filter(|member| threads.binary_search(member).is_ok()) {
            let mut intervals =
                loaded.timeline.history(member).clipped_intervals_in(convoy.span.clipped_to(span)).peekable();
            while let Some(interval) = intervals.next() {
                let waker = intervals.peek().and_then(|next| next.state.wake()?.waker.thread());
                let is_hand_over = waker.is_some_and(|waker| convoy.members.binary_search(&waker).is_ok());
                if is_hand_over && matches!(interval.state, State::Waiting(_)) {
                    waits.add(Member::new(member, interval.span.clipped_to(span)));
                }
            }
        }
        subjects.push(Subject::new(SubjectKind::Stalls, waits.into_members(), Baseline::Work));
    }
    subjects
}
