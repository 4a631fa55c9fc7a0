//! The times in which a Go program's goroutines queued for a mutex. Its threads are idle then, so no other source sees
//! those.

use runlane_trace::event::{Span, ThreadIndex};
use runlane_trace::stacks::StackRole;

use super::{Baseline, Member, Members, Subject, SubjectKind};
use crate::LoadedTrace;

pub fn subjects(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    if !loaded.code.is_some_and(|code| code.stacks.has(StackRole::Parked)) {
        return Vec::new();
    }
    let main_threads = threads.iter().copied().filter(|&thread| loaded.timeline.is_main_thread(thread));
    let queues = main_threads.map(|thread| {
        let members = loaded.go_lock_queues(thread, span).into_iter().map(|queue| Member::new(thread, queue));
        Members::of(members.collect())
    });
    queues
        .filter(|members| members.count > 0)
        .map(|members| Subject::new(SubjectKind::Stalls, members, Baseline::Work))
        .collect()
}
